"""The four public forests, which differ in their parameters only."""

from typing import Any

from fastforest.estimators.voting import ForestClassifier, ForestRegressor


class RandomForestClassifier(ForestClassifier):
    """Breiman's random forest for classes, with exact splits.

    The parameters that scikit-learn's forest has mean the same here. Beyond them:

    voting : "hard" predicts the majority of the trees' votes, "soft" the highest mean share, as scikit-learn does.
    oblique : if True, each candidate split tests a random combination of numeric columns (Breiman's Forest-RC).
    criterion, categorical_features, reuse_features : see `DecisionTreeClassifier`.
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
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        reuse_features: bool = True,
        oblique: bool = False,
        voting: str = "hard",
    ) -> None:
        self._keep_parameters(locals())


class RandomForestRegressor(ForestRegressor):
    """Breiman's random forest for numbers, with exact splits.

    The parameters that scikit-learn's forest has mean the same here. Beyond them:

    keep_targets : if True, the leaves remember their rows' targets, for `predict_quantiles`.
    oblique, categorical_features, reuse_features : see `RandomForestClassifier`.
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
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        reuse_features: bool = True,
        oblique: bool = False,
        keep_targets: bool = False,
    ) -> None:
        self._keep_parameters(locals())


class ExtraTreesClassifier(ForestClassifier):
    """Extremely randomised trees for classes: each drawn feature offers one random cut, and there is no bootstrap.

    For the parameters, see `RandomForestClassifier`.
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
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        reuse_features: bool = True,
        voting: str = "hard",
    ) -> None:
        self._keep_parameters(locals())


class ExtraTreesRegressor(ForestRegressor):
    """Extremely randomised trees for numbers: each drawn feature offers one random cut, and there is no bootstrap.

    For the parameters, see `RandomForestRegressor`.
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
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        reuse_features: bool = True,
        keep_targets: bool = False,
    ) -> None:
        self._keep_parameters(locals())
