"""What a causal forest says of its training rows together: the average effect, and whether the effects differ."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from fastforest.data.frames.series import as_array
from fastforest.forest.causal.centring import Centring
from fastforest.uncertainty.little_bags import check_coverage

MOST_WITHOUT_OVERLAP = 0.05  # With a larger fraction of such rows, an average is refused.
_FEWEST_UNITS = 2.5  # An arm of two rows counts as a little over 2, and is refused.


class NoOverlap(ValueError):
    """Some rows have nothing, or too little, to be compared with."""


@dataclass(frozen=True)
class AverageEffect:
    """The mean effect of a treatment over some rows, as `CausalForest.average_effect` gives it.

    Attributes
    ----------
    estimate, std_error : float
        The doubly robust estimate, and its standard error.
    degrees_of_freedom : float
        One less than the number of independent rows or groups, which is lower if weights or propensities differ.

    Examples
    --------
    >>> import numpy as np
    >>> from fastforest import CausalForest
    >>> X, treated = np.random.RandomState(0).rand(400, 2), np.arange(400) % 2
    >>> forest = CausalForest(100, random_state=0).fit(X, X[:, 0] + 3 * treated, treatment=treated)
    >>> round(forest.average_effect().estimate, 1)
    3.0
    """

    estimate: float
    std_error: float
    degrees_of_freedom: float

    def interval(self, coverage: float = 0.9) -> tuple[float, float]:
        """A confidence interval for the average, by Student's t.

        Parameters
        ----------
        coverage : float, default=0.9
            The chance that such an interval holds the true average.

        Returns
        -------
        lower, upper : float

        Examples
        --------
        >>> from fastforest.uncertainty.average_effect import AverageEffect
        >>> [round(end, 2) for end in AverageEffect(3.0, 1.0, 1000).interval(0.95)]
        [1.04, 4.96]
        """
        arm = float(stdtrit(self.degrees_of_freedom, (1 + check_coverage(coverage)) / 2)) * self.std_error
        return self.estimate - arm, self.estimate + arm


class Heterogeneity(NamedTuple):
    """The slope of the true effects on the predicted ones, and a one-sided test of whether it is above 0."""

    slope: float
    std_error: float
    p_value: float


class FittedRows:
    """The training rows of a causal forest. `effects` are out of bag, and `groups` are the independent units."""

    def __init__(
        self, centring: Centring, effects: np.ndarray, weights: np.ndarray | None, groups: np.ndarray | None
    ) -> None:
        n_rows = len(effects)
        self.centring, self.effects = centring, np.where(np.isnan(effects), centring.constant_effect, effects)
        self.weights = np.ones(n_rows) if weights is None else weights
        self.groups = np.arange(n_rows) if groups is None else groups

    def fraction_without_overlap(self, weights: np.ndarray) -> float:
        return float(np.average(~self.centring.has_overlap, weights=weights))

    def average(self, subset: Any = None) -> AverageEffect:
        """The mean of the augmented inverse-propensity scores (Robins, Rotnitzky and Zhao, 1994)."""
        centring, weights = self.centring, self.weights * _read_subset(subset, len(self.weights))
        if np.count_nonzero(np.bincount(self.groups, weights)) < 2:
            raise ValueError("subset must hold at least two independent rows or groups that have weight.")
        if (fraction := self.fraction_without_overlap(weights)) > MOST_WITHOUT_OVERLAP:
            raise NoOverlap(
                f"Treated and untreated rows do not overlap: for {fraction:.0%} of these rows, X all but decides the "
                "treatment, so the data do not tell their average effect. Restrict it to the rows that overlap, with "
                "average_effect(subset=forest.has_overlap_), which then says nothing about the others."
            )
        if np.ptp(np.sign(centring.treatment[weights > 0])) == 0:
            raise NoOverlap(
                "The rows of subset do not overlap: they are all treated or all untreated. Choose them by X, and never "
                "by their treatment or outcome."
            )
        inverse_chances = centring.treatment / centring.treatment_variance
        if (n_units := self._count_units(weights * inverse_chances)) < _FEWEST_UNITS:
            raise NoOverlap(
                f"The average would rest on only about {n_units:.0f} of these rows or groups, which gives no standard "
                "error. An arm has too few of them, or a few have nearly all the weight."
            )
        scores = self.effects + inverse_chances * (centring.outcome - self.effects * centring.treatment)
        estimate = float(np.average(scores, weights=weights))
        error = self._std_error(weights / weights.sum() * (scores - estimate), n_units - 1)
        return AverageEffect(estimate, error, n_units - 1)

    def heterogeneity(self) -> Heterogeneity:
        """The best linear predictor of Chernozhukov, Demirer, Duflo and Fernández-Val (2018), out of bag."""
        weights, treatment, outcome = self.weights, self.centring.treatment, self.centring.outcome
        information = weights * np.square(treatment)
        if not information.any() or np.ptp(self.effects[information > 0]) == 0:
            return Heterogeneity(np.nan, np.nan, 1.0)
        predicted = (self.effects - np.average(self.effects, weights=information)) * treatment
        predicted /= (unit := np.abs(predicted).max())
        spread = (weights * np.square(predicted)).sum()
        slope = float((weights * predicted * outcome).sum() / spread)
        errors = outcome - slope * predicted - (weights * treatment * outcome).sum() / information.sum() * treatment
        freedom = max(self._count_units(weights * treatment) - 1, 1.0)
        error = self._std_error(weights * predicted * errors / spread, freedom)
        # Each pair of rows enters twice, once in either's prediction. If no effect differs, that doubles the variance.
        p_value = float(stdtr(freedom, -slope / (error * np.sqrt(2)))) if error else float(slope <= 0)
        return Heterogeneity(float(slope / unit), float(error / unit), p_value)

    def effect_spread(self) -> float:
        """The root of the covariance of the true effects with the predicted ones, or 0 if that is not positive."""
        if not (slope := self.heterogeneity().slope) > 0:
            return 0.0
        deviations = self.effects - np.average(self.effects, weights=self.weights)
        return float(np.sqrt(slope * np.average(np.square(deviations), weights=self.weights)))

    def _count_units(self, factors: np.ndarray) -> float:
        """How many equal rows or groups a sum of outcomes times these factors is worth (Satterthwaite, 1946).

        For a rare arm, this is about the number in that arm.
        """
        sizes = np.bincount(self.groups, np.abs(factors))
        variances = np.square(sizes / sizes.max())
        return float(variances.sum() ** 2 / np.square(variances).sum())

    def _std_error(self, influences: np.ndarray, freedom: float) -> float:
        """The standard error of an estimate that each row moves by so much."""
        return float(np.sqrt(np.square(np.bincount(self.groups, influences)).sum() * (1 + 1 / freedom)))


def _read_subset(subset: Any, n_rows: int) -> np.ndarray:
    """A boolean for each row."""
    if subset is None:
        return np.ones(n_rows, bool)
    given = as_array(subset, "subset")
    if given.dtype == object and all(isinstance(each, bool | np.bool_) for each in given.flat):
        given = given.astype(bool)
    if given.dtype == bool and given.shape == (n_rows,):
        return given
    are_positions = given.dtype.kind in "iu" and given.ndim == 1 and ((given >= 0) & (given < n_rows)).all()
    if are_positions and (counts := np.bincount(given.astype(np.intp), minlength=n_rows)).max() <= 1:
        return counts > 0
    raise ValueError(
        f"subset must be a boolean for each of the {n_rows:,} training rows, or distinct positions of them."
    )
