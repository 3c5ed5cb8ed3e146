"""The four public forests. Their methods are in forest_base.py, forest_classifier.py and forest_regressor.py."""

from typing import Any

from fastforest.models.docstrings import public_estimator
from fastforest.models.forest_classifier import ForestClassifier
from fastforest.models.forest_regressor import ForestRegressor


@public_estimator
class RandomForestClassifier(ForestClassifier):
    """Breiman's random forest for classes, with exact splits.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from fastforest import RandomForestClassifier
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(oob_score=True, random_state=0).fit(X, y)
    >>> forest.predict(X[[0, 50, 100]])
    array([0, 1, 2])
    >>> bool(forest.oob_score_ > 0.9)
    True
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        max_samples: int | float | None = None,
        replace: bool = True,
        stratify: str | None = None,
        feature_weights: Any = None,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        reuse_features: bool = True,
        oblique: bool = False,
        voting: str = "hard",
        calibrate: bool = False,
    ) -> None:
        self._keep_parameters(locals())


@public_estimator
class RandomForestRegressor(ForestRegressor):
    """Breiman's random forest for numbers, with exact splits.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from fastforest import RandomForestRegressor
    >>> X, y = [[x] for x in range(100)], [2 * x for x in range(100)]
    >>> RandomForestRegressor(random_state=0).fit(X, y).predict([[50]]).round(-1)
    array([100.])
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        max_samples: int | float | None = None,
        replace: bool = True,
        stratify: str | None = None,
        feature_weights: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        reuse_features: bool = True,
        oblique: bool = False,
        keep_targets: bool = False,
    ) -> None:
        self._keep_parameters(locals())


@public_estimator
class ExtraTreesClassifier(ForestClassifier):
    """Extremely randomised trees for classes: each drawn column offers one random cut, and all rows are used.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from fastforest import ExtraTreesClassifier
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = ExtraTreesClassifier(random_state=0).fit(X, y)
    >>> forest.predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        max_samples: int | float | None = None,
        replace: bool = True,
        stratify: str | None = None,
        feature_weights: Any = None,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        reuse_features: bool = True,
        voting: str = "hard",
        calibrate: bool = False,
    ) -> None:
        self._keep_parameters(locals())


@public_estimator
class ExtraTreesRegressor(ForestRegressor):
    """Extremely randomised trees for numbers: each drawn column offers one random cut, and all rows are used.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from fastforest import ExtraTreesRegressor
    >>> X, y = [[x] for x in range(100)], [2 * x for x in range(100)]
    >>> ExtraTreesRegressor(random_state=0).fit(X, y).predict([[50]]).round(-1)
    array([100.])
    """

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        max_samples: int | float | None = None,
        replace: bool = True,
        stratify: str | None = None,
        feature_weights: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        reuse_features: bool = True,
        keep_targets: bool = False,
    ) -> None:
        self._keep_parameters(locals())
