"""`CausalForest`, for the effect of a treatment on each row."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import ndtri
from sklearn.utils import Tags, check_random_state

from fastforest.data.limits import check_target_scale
from fastforest.data.treatment import TREATMENT_EFFECT, Treatment, read_propensity, read_treatment
from fastforest.forest.causal.bags import grow_in_bags
from fastforest.forest.causal.centring import Centrer, Centring, count_forests
from fastforest.forest.causal.effects import LocalSlope, Slope
from fastforest.forest.copies import find_copies
from fastforest.forest.fit import ForestData, plan_forest
from fastforest.forest.out_of_bag import OutOfBag
from fastforest.forest.progress import progress
from fastforest.forest.sampling import plan_sampling
from fastforest.models.base import describe_fit, ensemble_of, note_missing
from fastforest.models.cart import DecisionTreeRegressor
from fastforest.models.docstrings import public_estimator, with_shared_docs
from fastforest.models.oob_attributes import OutOfBagAttribute, is_stale
from fastforest.models.parameter_constraints import FOREST_CONSTRAINTS
from fastforest.models.relabelled import RelabelledForest
from fastforest.predict.links import Link, has_shape
from fastforest.tree.leaves.moments import MOMENTS
from fastforest.uncertainty.average_effect import AverageEffect, FittedRows
from fastforest.uncertainty.little_bags import check_coverage, effects_with_errors

_MIN_UNITS = 4  # A tree needs a quarter of the rows or groups for its splits, and another for its leaves.
_IMPORTANT_LEVELS = 4  # Deeper splits are mostly noise.


@public_estimator
class CausalForest(RelabelledForest):
    """A forest for the effect of a binary or continuous treatment on each row (Athey, Tibshirani and Wager, 2019).

    Its effects are causal only if X holds everything that affects both the treatment and the outcome, and nothing that
    the treatment affects. No data can check that. The model holds the treatments and outcomes of its training rows.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from fastforest import CausalForest
    >>> X, treated = np.random.RandomState(0).rand(1000, 2), np.arange(1000) % 2
    >>> y = X[:, 1] + treated * np.where(X[:, 0] > 0.5, 3, 1)
    >>> CausalForest(100, random_state=0).fit(X, y, treatment=treated).predict([[0.1, 0.5], [0.9, 0.5]]).round()
    array([1., 3.])
    """

    min_samples_leaf: int | float | None
    effect_spread_: float
    centring_: dict[str, Any]
    arms_: tuple[Any, Any] | None
    oob_prediction_ = OutOfBagAttribute("any settings")
    bootstrap, replace, max_samples, oob_score = True, False, 0.5, False
    _task = TREATMENT_EFFECT
    _parameter_constraints = FOREST_CONSTRAINTS | {
        "honest": ["boolean"],
        "center": ["boolean"],
        "min_samples_leaf": [*FOREST_CONSTRAINTS["min_samples_leaf"], None],
    }
    _documented_attributes = (
        *(
            "oob_prediction_",
            "arms_",
            "propensity_",
            "has_overlap_",
            "effect_spread_",
            "centring_",
            "estimators_",
            "estimators_samples_",
        ),
    )
    _own_docs = {
        "n_estimators": ("int", "The number of trees. Intervals need about 1,000, and are wider with fewer."),
        "control": (
            "label or None",
            "Which of two arms is the control. By default it is False, the lower number, or a name that says so, such "
            'as "control", "placebo" or "no e-mail". Other names are refused without it.',
        ),
        "honest": ("bool", "Whether a tree splits on some rows and estimates from others, which intervals need."),
        "center": ("bool", "Whether to take from the outcome what X predicts of it, which lowers noise and bias."),
        "min_samples_leaf": (
            "int, float or None",
            "The fewest rows in a leaf, of those that chose the splits. A float is a fraction of all rows. None is a "
            "quarter of the square root of the number of rows, and at least 5.",
        ),
        "oob_prediction_": (
            "ndarray of shape (rows,)",
            "Each training row's effect, by the trees that did not see it.",
        ),
        "arms_": ("tuple or None", "The control arm and the treated arm; None for a continuous treatment."),
        "propensity_": ("ndarray of shape (rows,)", "Each training row's chance of treatment, or its expected amount."),
        "has_overlap_": ("ndarray of bool", "Which training rows could well have had another treatment."),
        "effect_spread_": ("float", "The standard deviation of the effects, as far as the forest has found them."),
        "centring_": ("dict", 'Among others, the "outcome" and "treatment" of each row, less their expectations.'),
        "estimators_": ("list of DecisionTreeRegressor", "The trees. Each predicts moments, and no effect."),
        "estimators_samples_": ("list of ndarray", "The rows that each tree saw, for its splits or for its leaves."),
        "feature_importances_": (
            "ndarray of shape (features,)",
            "Each column's fraction of the splits in the top four levels, of which level d counts 1 / d**2.",
        ),
        "n_outputs_": ("int", "The number of moments in a leaf."),
    }

    def __init__(
        self,
        n_estimators: int = 1000,
        *,
        control: Any = None,
        honest: bool = True,
        center: bool = True,
        max_depth: int | None = None,
        min_samples_leaf: int | float | None = None,
        max_features: int | float | str | None = 1.0,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        feature_weights: Any = None,
        categorical_features: Any = None,
    ) -> None:
        self._keep_parameters(locals())

    @with_shared_docs
    def fit(  # type: ignore[override]
        self, X: Any, y: Any, sample_weight: Any = None, *, treatment: Any, propensity: Any = None, groups: Any = None
    ) -> Self:
        """Centre the treatment and the outcome, and grow the trees. After an error, the forest is as it was before.

        Parameters
        ----------
        {X}
        y : array-like of shape (rows,)
            The outcome, as numbers or booleans.
        sample_weight : array-like of shape (rows,), optional
            How much of the population each row stands for. Their scale plays no part, so they are not counts of rows.
        treatment : array-like of shape (rows,)
            Two values, of which `control` says which is the control, or amounts. The effect is that of the other arm
            against the control, or of one more unit.
        propensity : float or array-like of shape (rows,), optional
            Each row's known chance of the treated arm, as in a trial, or its expected amount. By default it is
            estimated.
        groups : array-like of shape (rows,), optional
            A label for each row's cluster. Samples draw whole clusters, and standard errors allow for them. Without
            it, copies of rows are found and taken as clusters.

        Returns
        -------
        self

        Examples
        --------
        >>> from fastforest import CausalForest
        >>> X, arms = [[age] for age in range(40)], ["drug", "placebo"] * 20
        >>> CausalForest(100).fit(X, [7, 5] * 20, treatment=arms, propensity=0.5).arms_
        ('placebo', 'drug')
        """
        self._validate_params()
        data, random = self._read_data(X, y, sample_weight, groups), check_random_state(self.random_state)
        check_target_scale(data.targets.values)
        weights = None if data.sample_weight is None else data.sample_weight / data.sample_weight.max()
        has_weight = np.ones(data.matrix.shape[0], bool) if weights is None else weights > 0
        given = read_treatment(treatment, has_weight, self.control)
        known = read_propensity(propensity, given)
        units = _find_clusters(data, given.values) if groups is None else data.groups
        _check_units(np.arange(len(has_weight)) if units is None else units, has_weight, given)
        data = replace(data, sample_weight=weights, groups=units, max_features=0)
        resolved = self.__copy__()
        resolved.min_samples_leaf = self.min_samples_leaf or max(math.isqrt(int(has_weight.sum())) // 4, 5)
        parameters, training = resolved._forest_parameters(data.schema), data.training()
        sampling = plan_sampling(parameters.bagging, data.targets, weights, units, training.fingerprint, weights)

        # Any column may confound, so the centring draws from all, whatever `max_features` and `feature_weights` say.
        new_tree = partial(DecisionTreeRegressor, max_features=math.isqrt(data.schema.n_features) + 20)
        with progress(self.verbose, count_forests(given, known, centres_outcome=self.center), "forest") as advance:
            centring = Centrer(data, sampling, new_tree, random, advance).run(given, known, centres_outcome=self.center)
        outcomes = centring.outcome - centring.constant_effect * centring.treatment
        model = LocalSlope(outcomes, centring.treatment, centring.least_variance)
        plan = plan_forest(data, replace(parameters, local_model=lambda _: model), sampling)
        origins = grow_in_bags(plan, self.n_estimators, random, is_honest=self.honest, verbose=self.verbose)

        description = describe_fit(note_missing(data.schema, training.find_missing()), None, len(MOMENTS))
        attributes = resolved._fitted_attributes(description, [], origins)
        attributes |= {"centring_": centring._asdict(), "arms_": given.arms}
        out_of_bag = OutOfBag(plan.ensemble(origins), data.matrix, self.n_jobs)
        out_of_bag.warn_of_unscored_rows()
        effects = self._link(attributes, None)(out_of_bag.means())[:, 0]
        spread = FittedRows(centring, effects, weights, units).effect_spread()
        return self._become_fitted(attributes | {"oob_prediction_": effects, "effect_spread_": spread})

    @with_shared_docs
    def predict(self, X: Any) -> np.ndarray:
        """The mean effect of the treatment on rows like each of these. For the training rows, use `oob_prediction_`.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> from fastforest import CausalForest
        >>> X, dose = [[age] for age in range(90)], [0, 1, 2] * 30
        >>> CausalForest(100).fit(X, [5, 7, 9] * 30, treatment=dose).predict([[30]]).round()
        array([2.])
        """
        ensemble = ensemble_of(self)
        return ensemble.predict(ensemble.encode(X), self.n_jobs).ravel()

    @with_shared_docs
    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """A confidence interval for each row's `predict`: for the mean effect on such rows, and not for one outcome.

        It allows for the noise of the training rows, and for as much error again from smoothing if the effects differ.
        It covers less where the effect is steep or peaks, and is infinite where the treatment hardly varies.

        Parameters
        ----------
        {X}
        coverage : float, default=0.9
            The chance that is aimed at, for each row on its own.

        Returns
        -------
        ndarray of shape (rows, 2)
            The lower and the upper ends.

        Examples
        --------
        >>> import numpy as np
        >>> from fastforest import CausalForest
        >>> X, treated = np.random.RandomState(0).rand(400, 2), np.arange(400) % 2
        >>> forest = CausalForest(100, random_state=0).fit(X[:, :1], X[:, 1] + 3 * treated, treatment=treated)
        >>> forest.predict_interval([[0.5]]).round()
        array([[3., 3.]])
        """
        ensemble, z = ensemble_of(forest := self.__copy__()), ndtri((1 + check_coverage(coverage)) / 2)
        effects, errors = effects_with_errors(ensemble, ensemble.encode_finite(X), self.n_jobs)
        # Leaves of a good size err about as much by smoothing as by noise. Equal effects lose nothing by smoothing.
        arms = z * np.hypot(errors, np.minimum(errors, forest.effect_spread_))
        return np.column_stack([effects - arms, effects + arms])

    def average_effect(self, subset: Any = None) -> AverageEffect:
        """The doubly robust mean effect over the training rows, by their weights, with its standard error.

        If over 5% of the rows lack overlap, it raises a ValueError. `subset=forest.has_overlap_` leaves those out.

        Parameters
        ----------
        subset : booleans or positions, optional
            The training rows to average over. Choose them by X alone, and not by their treatment, outcome or effect.

        Returns
        -------
        AverageEffect
            It has `estimate`, `std_error` and `interval(coverage)`.

        Examples
        --------
        >>> import numpy as np
        >>> from fastforest import CausalForest
        >>> X, treated = np.random.RandomState(0).rand(1000, 2), np.arange(1000) % 2
        >>> y = treated * np.where(X[:, 0] > 0.5, 3, 1)
        >>> forest = CausalForest(100, random_state=0).fit(X, y, treatment=treated)
        >>> round(forest.average_effect(X[:, 0] > 0.5).estimate)
        3
        """
        return self.__copy__()._fitted_rows().average(subset)

    def summary(self) -> Any:
        """The average effect, the overlap, and a test of whether the effects differ. Print it.

        Returns
        -------
        EffectSummary

        Examples
        --------
        >>> from fastforest import CausalForest
        >>> X, arms = [[age] for age in range(40)], ["drug", "placebo"] * 20
        >>> str(CausalForest(100).fit(X, [7, 5] * 20, treatment=arms).summary()).splitlines()[0]
        'Average effect of drug against placebo, over 40 rows'
        """
        from fastforest.evaluation.effect_summary import summarise_effects

        forest = self.__copy__()  # A refit on another thread must not mix two models.
        return summarise_effects(forest._fitted_rows(), forest.arms_)

    @property
    def propensity_(self) -> np.ndarray:
        """Each training row's chance of the treated arm, or its expected amount."""
        return self._fitted_state()["centring_"]["propensity"].copy()

    @property
    def has_overlap_(self) -> np.ndarray:
        """Which training rows could well have had another treatment."""
        return self._fitted_state()["centring_"]["has_overlap"].copy()

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's fraction of the splits in the top four levels, of which level d counts 1 / d**2."""
        ensemble = ensemble_of(self)
        counts = np.zeros((_IMPORTANT_LEVELS, ensemble.schema.n_features))
        for compact in (tree.to_compact() for tree in ensemble.trees):
            nodes = np.zeros(1, np.intp)
            for own in counts:
                lefts = (children := compact.child[nodes])[children >= 0]
                np.add.at(own, compact.split_arrays.feature[lefts >> 1], 1)
                nodes = np.concatenate([lefts, lefts + 1])
        depths = np.arange(1, _IMPORTANT_LEVELS + 1)[:, None]
        total = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1) / depths**2).sum(axis=0)
        return total / (total.sum() or 1.0)

    @property
    def predict_each(self) -> Any:  # type: ignore[override]
        """It does not exist for this forest."""
        raise AttributeError("predict_each cannot take this CausalForest: a single tree holds moments, and no effect.")

    def _fitted_rows(self) -> FittedRows:
        origins, effects = ensemble_of(self).origins, self.oob_prediction_
        sampling = origins[0].sampling
        return FittedRows(Centring(**self.centring_), effects, sampling.sample_weight, sampling.groups)

    def _check_parts(self) -> None:
        origin, effects = self._ensemble().origins[0], vars(self).get("oob_prediction_")
        n_rows = len((centring := Centring(**self.centring_)).outcome)
        has_arms = self.arms_ is None or isinstance(self.arms_, tuple) and len(self.arms_) == 2
        is_sound = centring.is_sound() and has_arms and has_shape(np.array(self.effect_spread_))
        if effects is not None and not is_stale(self._fitted_state()):  # Only then do averages read the sampling.
            has_rows = bool(origin and origin.sampling and origin.sampling.n_rows == n_rows)
            is_sound = is_sound and has_rows and has_shape(np.nan_to_num(effects), n_rows)
        if not is_sound:
            raise ValueError("The centring_, arms_ or out-of-bag effects of this CausalForest do not fit its rows.")

    def _link(self, state: dict[str, Any], calibration: Any) -> Link:
        return Slope(state["centring_"]["constant_effect"], state["centring_"]["least_variance"])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required, tags.target_tags.multi_output = True, False
        return tags


def _check_units(units: np.ndarray, has_weight: np.ndarray, treatment: Treatment) -> None:
    if (n_units := len(np.unique(units[has_weight]))) < _MIN_UNITS:
        raise ValueError(f"A CausalForest needs at least {_MIN_UNITS} rows or groups with weight, not {n_units}.")
    for code, arm in enumerate(treatment.arms or ()):
        if np.ptp(units[has_weight & (treatment.values == code)]) == 0:
            raise ValueError(
                f"Only one row or group has the treatment {arm!r}, so its effect cannot be told from noise."
            )


def _find_clusters(data: ForestData, treatment: np.ndarray) -> np.ndarray | None:
    """Copies of rows. Where X has few values, only the outcome and the treatment tell copies from chance."""
    if (copies := find_copies(data.matrix)) is not None or sparse.issparse(data.matrix):
        return copies
    return find_copies(np.column_stack([data.matrix, data.targets.values, treatment]))
