"""`RandomSurvivalForest`, for right-censored times."""

from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from fastforest.data.schema import Schema
from fastforest.data.survival import DAYS, SURVIVAL
from fastforest.data.targets import Targets
from fastforest.forest.fit import ForestData, ForestParameters
from fastforest.forest.out_of_bag import OutOfBag
from fastforest.forest.survival import NelsonAalen, TimeGrid
from fastforest.models.base import ensemble_of
from fastforest.models.docstrings import public_estimator, with_shared_docs
from fastforest.models.oob_attributes import OutOfBagAttribute
from fastforest.models.parameter_constraints import FOREST_CONSTRAINTS
from fastforest.models.relabelled import RelabelledForest
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.links import has_shape
from fastforest.uncertainty.survival_curves import StepFunction, predict_curves, read_query_times


@public_estimator
class RandomSurvivalForest(RelabelledForest):
    """A random forest for right-censored times (Ishwaran et al., 2008), with the interface of scikit-survival.

    Its splits approximate the log-rank statistic. It assumes that, among rows with the same X, censoring tells nothing
    about the time of the event. Unless `low_memory=True`, the model holds the times and events of its training rows.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from fastforest import RandomSurvivalForest
    >>> X, y = [[age] for age in range(100)], [(age % 4 > 0, 110 - age) for age in range(100)]
    >>> forest = RandomSurvivalForest(random_state=0).fit(X, y)
    >>> forest.predict_survival_function([[20], [80]], return_array=True, times=[10, 60]).round(1)
    array([[1., 1.],
           [1., 0.]])
    """

    unique_times_: np.ndarray
    is_event_time_: np.ndarray
    time_unit_: str | None
    oob_prediction_ = OutOfBagAttribute()
    _task = SURVIVAL
    _parameter_constraints = FOREST_CONSTRAINTS | {
        "oob_score": ["boolean", callable],
        "min_weight_fraction_leaf": [Real],
        "low_memory": ["boolean"],
    }
    _documented_attributes = (
        *("unique_times_", "is_event_time_", "time_unit_", "estimators_", "estimators_samples_"),
        *("oob_score_", "oob_prediction_", "oob_grouping_"),
    )
    _own_docs = {
        "min_weight_fraction_leaf": ("float", "Only 0 is accepted. Use a fraction as `min_samples_leaf` instead."),
        "oob_score": (
            "bool or callable",
            "Whether to score each row by the trees that did not draw it: by Harrell's C, or by a function of "
            "`(y_true, risk)`, which gets scikit-survival's structured array. It needs `bootstrap=True`.",
        ),
        "low_memory": ("bool", "If True, the leaves do not keep their rows, so the forest gives risks but no curves."),
        "unique_times_": ("ndarray", "The sorted distinct times of the training rows that have weight."),
        "is_event_time_": ("ndarray of bool", "Which of those times had an event."),
        "time_unit_": ('"days" or None', '"days" if the times were durations, and None if they were numbers.'),
        "estimators_": ("list of DecisionTreeRegressor", "The fitted trees, each of which predicts a risk."),
        "oob_prediction_": ("ndarray of shape (rows,)", "Out-of-bag risks; NaN for a row that was in every sample."),
        "feature_importances_": ("ndarray of shape (features,)", "Each column's fraction of the variance of the risk."),
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        min_samples_split: int | float = 6,
        min_samples_leaf: int | float = 10,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        max_samples: int | float | None = None,
        low_memory: bool = False,
        replace: bool = True,
        feature_weights: Any = None,
        categorical_features: Any = None,
    ) -> None:
        self._keep_parameters(locals())

    @with_shared_docs
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:  # type: ignore[override]
        """Grow the trees. After an error or Ctrl-C, the forest is as it was before.

        Parameters
        ----------
        {X}
        y : structured array or frame
            scikit-survival's array, with the event as its first field and the time as its second; a frame with the
            columns "event" and "time"; or pairs `(event, time)`. An event is True or 1, and a censoring False or 0.
            Times are numbers from 0 up, or durations, which become days.
        {sample_weight}
        groups : array-like of shape (rows,), optional
            A label for each row, such as its patient. A sample then draws whole groups.

        Returns
        -------
        self

        Examples
        --------
        >>> from fastforest import RandomSurvivalForest
        >>> RandomSurvivalForest().fit([[50], [60], [70]], [(False, 9), (True, 9), (True, 2)]).unique_times_
        array([2., 9.])
        """
        return super().fit(X, y, sample_weight, groups=groups)

    @with_shared_docs
    def predict(self, X: Any) -> np.ndarray:
        """Each row's risk: its cumulative hazard, added up over the event times of the fit. Higher means sooner.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> from fastforest import RandomSurvivalForest
        >>> RandomSurvivalForest(bootstrap=False).fit([[0]] * 2, [(True, 3), (True, 5)]).predict([[0]])
        array([2.])
        """
        ensemble = ensemble_of(self)
        return ensemble.predict(ensemble.encode(X), self.n_jobs).ravel()

    @with_shared_docs
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Harrell's C of the risks: see `concordance_index`.

        Parameters
        ----------
        {X}
        y : structured array or frame
            The events and times, as for `fit`.
        {sample_weight}

        Returns
        -------
        float

        Examples
        --------
        >>> from fastforest import RandomSurvivalForest
        >>> X, y = [[age] for age in range(100)], [(True, 110 - age) for age in range(100)]
        >>> RandomSurvivalForest(random_state=0).fit(X, y).score([[20], [80]], [(False, 70), (True, 35)])
        1.0
        """
        return SURVIVAL.score(y, self.predict(X), sample_weight)

    @with_shared_docs
    def predict_survival_function(self, X: Any, return_array: bool = False, *, times: Any = None) -> np.ndarray:
        """Each row's chance to be without the event after a time: the mean of its leaves' Kaplan-Meier curves.

        Parameters
        ----------
        {X}
        return_array : bool, default=False
            Whether to give a table, and not a function for each row.
        times : array-like, optional
            The times, by default `unique_times_`. After the last of those, a curve keeps its last value.

        Returns
        -------
        ndarray of shape (rows, times), or of shape (rows,) with a `StepFunction` for each row

        Examples
        --------
        >>> from fastforest import RandomSurvivalForest
        >>> forest = RandomSurvivalForest(bootstrap=False).fit([[0]] * 2, [(True, 3), (True, 5)])
        >>> forest.predict_survival_function([[0]], return_array=True, times=[0, 4, 5])
        array([[1. , 0.5, 0. ]])
        """
        return self._curves(X, return_array, times, is_hazard=False)

    @with_shared_docs
    def predict_cumulative_hazard_function(
        self, X: Any, return_array: bool = False, *, times: Any = None
    ) -> np.ndarray:
        """Each row's cumulative hazard up to a time: the mean of its leaves' Nelson-Aalen curves.

        Parameters
        ----------
        {X}
        return_array : bool, default=False
            Whether to give a table, and not a function for each row.
        times : array-like, optional
            The times, by default `unique_times_`. After the last of those, a curve keeps its last value.

        Returns
        -------
        ndarray of shape (rows, times), or of shape (rows,) with a `StepFunction` for each row

        Examples
        --------
        >>> from fastforest import RandomSurvivalForest
        >>> forest = RandomSurvivalForest(bootstrap=False).fit([[0]] * 2, [(True, 3), (True, 5)])
        >>> forest.predict_cumulative_hazard_function([[0]], return_array=True)
        array([[0.5, 1.5]])
        """
        return self._curves(X, return_array, times, is_hazard=True)

    def _curves(self, X: Any, return_array: bool, times: Any, *, is_hazard: bool) -> np.ndarray:
        ensemble = ensemble_of(forest := self.__copy__())  # A refit on another thread must not mix two models.
        kept: list[Any] = [origin and origin.targets for origin in ensemble.origins]
        if not all(kept):
            raise ValueError(
                "Curves need the rows in every tree's leaves, but this forest was fitted with low_memory=True, or a "
                "tree has been changed since. Fit it again with low_memory=False."
            )
        given = forest.unique_times_ if times is None else read_query_times(times, forest.time_unit_)
        rising, places = np.unique(given, return_inverse=True)
        curves = predict_curves(ensemble, kept, ensemble.encode_finite(X), rising, is_hazard, self.n_jobs)
        if return_array:
            return curves if np.array_equal(given, rising) else curves.take(places, axis=1)
        before = float(not is_hazard) if rising[0] <= forest.unique_times_[forest.is_event_time_][0] else np.nan
        functions = (StepFunction(rising, curve, before, is_hazard, forest.time_unit_) for curve in curves)
        return np.fromiter(functions, object, len(curves))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.min_weight_fraction_leaf:
            raise ValueError(
                "RandomSurvivalForest takes only min_weight_fraction_leaf=0, since its splits weigh rows by their "
                "hazard. Give min_samples_leaf a fraction of the rows instead."
            )

    def _check_parts(self) -> None:
        super()._check_parts()
        times, is_event_time = self.unique_times_, self.is_event_time_
        has_times = has_shape(times, np.size(times)) and (np.diff(times) > 0).all() and self.time_unit_ in (None, DAYS)
        is_mask = isinstance(is_event_time, np.ndarray) and is_event_time.dtype == bool
        if not (has_times and is_mask and is_event_time.shape == times.shape and is_event_time.any()):
            raise ValueError("The unique_times_, is_event_time_ or time_unit_ of this RandomSurvivalForest are wrong.")

    def _like_earlier(self, targets: Targets, earlier: Ensemble) -> Targets:
        return targets

    def _forest_parameters(self, schema: Schema) -> ForestParameters:
        return replace(super()._forest_parameters(schema), local_model=_nelson_aalen)

    def _keeps_targets(self) -> bool:
        return not self.low_memory

    def _target_attributes(self, data: ForestData, has_earlier_trees: bool) -> dict[str, Any]:
        grid = TimeGrid.of(data.targets.values, data.sample_weight)
        attributes: dict[str, Any] = {
            "unique_times_": grid.times,
            "is_event_time_": grid.is_event_time,
            "time_unit_": data.targets.unit,
        }
        if has_earlier_trees and not all(np.array_equal(getattr(self, name), attributes[name]) for name in attributes):
            raise ValueError("With warm_start, y needs the times of the earlier trees, since a risk adds up over them.")
        return attributes

    def _out_of_bag_attributes(self, out_of_bag: OutOfBag, data: ForestData, attributes: dict) -> dict[str, Any]:
        prediction = out_of_bag.predict()
        score = self._oob_score(out_of_bag, data, prediction)
        return {"oob_prediction_": prediction.get_means().ravel(), "oob_score_": score}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required, tags.target_tags.multi_output = True, False
        return tags


def _nelson_aalen(data: ForestData) -> NelsonAalen:
    return NelsonAalen(data.targets.values, data.sample_weight)
