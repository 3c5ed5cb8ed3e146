"""The four public forests, and what those for classes and those for numbers can predict. `fit` is in bagging.py."""

from typing import Any

import numpy as np
from sklearn.utils._param_validation import StrOptions

from fastforest.estimators.bagging import Forest
from fastforest.estimators.base import Classifier, Regressor, ensemble_of
from fastforest.estimators.cart import DecisionTreeClassifier, DecisionTreeRegressor
from fastforest.estimators.constraints import CLASS_CRITERIA, FOREST_CONSTRAINTS, NUMBER_CRITERIA
from fastforest.estimators.docs import public_estimator, with_shared_docs
from fastforest.estimators.intervals import predict_intervals
from fastforest.estimators.monotonic import read_monotonic_cst
from fastforest.estimators.origins import kept_targets
from fastforest.estimators.out_of_bag import OutOfBagFigure
from fastforest.predict.quantiles import predict_quantiles, read_quantiles
from fastforest.predict.votes import count_votes

_ATTRIBUTES = ("estimators_", "estimator_", "estimators_samples_", "oob_score_", "calibration_")


class ForestClassifier(Classifier, Forest):
    """A forest whose trees vote."""

    oob_decision_function_ = OutOfBagFigure()
    calibration_ = OutOfBagFigure("calibrate=True")
    _tree_class = DecisionTreeClassifier
    _documented_attributes = (*_ATTRIBUTES, "oob_decision_function_", "classes_", "n_classes_")
    _parameter_constraints = FOREST_CONSTRAINTS | {
        "criterion": [CLASS_CRITERIA],
        "class_weight": [StrOptions({"balanced_subsample", "balanced"}), dict, list, None],
        "voting": [StrOptions({"hard", "soft"})],
        "calibrate": ["boolean"],
    }

    @with_shared_docs
    def predict(self, X: Any) -> np.ndarray:
        """The class that most trees vote for. A tie goes to the higher mean share, and then to the first class.

        With `voting="soft"` or `calibrate=True`, it is the class to which `predict_proba` gives the most.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (rows,), or with several outputs (rows, outputs)

        Examples
        --------
        >>> from fastforest import ExtraTreesClassifier
        >>> ExtraTreesClassifier().fit([[0], [1]], ["a", "b"]).predict([[5]]).tolist()
        ['b']
        """
        voting = self.voting
        if voting != "hard" and voting != "soft":
            self._validate_params()
        return self._predict_labels(X, voting == "hard", self.n_jobs)

    @with_shared_docs
    def predict_votes(self, X: Any) -> Any:
        """How many trees vote for each class.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (rows, classes), or with several outputs a list of them

        Examples
        --------
        >>> from fastforest import ExtraTreesClassifier
        >>> ExtraTreesClassifier(7).fit([[0], [1]], ["a", "b"]).predict_votes([[5]])
        array([[0, 7]])
        """
        ensemble = ensemble_of(self)
        return ensemble.by_output(count_votes(ensemble, ensemble.encode(X), self.n_jobs).astype(np.intp))


class ForestRegressor(Regressor, Forest):
    """A forest that predicts the mean of its trees."""

    oob_prediction_ = OutOfBagFigure()
    calibration_ = OutOfBagFigure("keep_targets=True and oob_score=True")
    _tree_class = DecisionTreeRegressor
    _documented_attributes = (*_ATTRIBUTES, "oob_prediction_")
    _parameter_constraints = FOREST_CONSTRAINTS | {"criterion": [NUMBER_CRITERIA], "keep_targets": ["boolean"]}

    @with_shared_docs
    def predict_quantiles(self, X: Any, quantiles: Any) -> np.ndarray:
        """Quantiles of the training targets in each row's leaves, for a forest fitted with `keep_targets=True`.

        A forest with a `monotonic_cst` is refused, since the constraint holds for its means only.

        Parameters
        ----------
        {X}
        quantiles : float or list of float
            The levels, from 0 to 1.

        Returns
        -------
        ndarray of shape (rows, outputs, quantiles)
            It lacks the axis of a single output, and that of a level given as a plain number.

        Examples
        --------
        >>> from fastforest import ExtraTreesRegressor
        >>> forest = ExtraTreesRegressor(keep_targets=True).fit([[0]] * 5, [1, 2, 3, 4, 50])
        >>> forest.predict_quantiles([[0]], [0.1, 0.5, 0.9])
        array([[ 1.,  3., 50.]])
        """
        ensemble = ensemble_of(self)
        levels, kept = read_quantiles(quantiles), kept_targets(ensemble.origins)
        self._refuse_monotonic("predict_quantiles")
        return predict_quantiles(ensemble, kept, ensemble.encode_finite(X), levels, self.n_jobs)

    @with_shared_docs
    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """An interval that holds the target of a new row with the given chance, and is wider where the noise is.

        It is a range of `predict_quantiles` around the median, conformalised on the out-of-bag rows. So the fit needs
        `keep_targets=True` and `oob_score=True`. After a fit with `groups`, the chance holds for rows of new groups.

        Parameters
        ----------
        {X}
        coverage : float, default=0.9
            The chance, on average over rows like those of the fit. Above n / (n + 1) for n rows or groups, the
            intervals are infinite, with a warning.

        Returns
        -------
        ndarray of shape (rows, 2), or with several outputs (rows, outputs, 2)
            The lower and the upper ends.

        Examples
        --------
        >>> import numpy as np
        >>> from fastforest import RandomForestRegressor
        >>> X, y = np.zeros((1000, 1)), np.linspace(0, 100, 1000)
        >>> forest = RandomForestRegressor(keep_targets=True, oob_score=True, random_state=0).fit(X, y)
        >>> forest.predict_interval([[0]], 0.8).round(-1)
        array([[10., 90.]])
        """
        ensemble = ensemble_of(self)
        self._refuse_monotonic("predict_interval")
        return predict_intervals(ensemble, X, coverage, self.n_jobs)

    def _refuse_monotonic(self, method: str) -> None:
        constrained = (member for member in self.estimators_ if member.monotonic_cst is not None)
        if any(np.any(read_monotonic_cst(member.monotonic_cst, member.schema_)) for member in constrained):
            raise ValueError(
                f"{method} cannot keep a monotonic_cst, which binds the leaves' means and not their targets. "
                "Fit the forest for quantiles without it."
            )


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
