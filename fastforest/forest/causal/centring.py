"""Takes from the treatment and the outcome what X predicts of them (Robinson, 1988), which removes the confounding.

Every prediction is out of bag, from forests on halves of the rows or groups. Their trees make only the splits that
noise would rarely give, and each forest is scaled by how well it predicts. So a randomised treatment gets no noise.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastforest.data.treatment import Treatment
from fastforest.forest.fit import ForestData, ForestParameters, plan_forest
from fastforest.forest.out_of_bag import OutOfBag
from fastforest.forest.portable_math import exp, log
from fastforest.forest.sampling import Bagging, Sampling, draw_seeds
from fastforest.predict.links import has_shape

N_TREES = 64  # in each of these forests. Half of them predict a row.
_LEAF_ROWS, _RARER_ARM_ROWS = 5, 10  # the fewest rows in a leaf; the fewest that it should expect of the rarer arm
# A split must lower the sum of squares by so many times the variance. The second is for a forest on residuals.
_LEAST_GAINS, _LEAST_GAIN_OF_ARMS = (5, 8), 7
# A row lacks overlap if its chance of an arm, or the variance of its amount, is below this fraction of the table's.
LEAST_OVERLAP = 1 / 25
_LEAST_VARIANCE = 1 / 200  # With less than this fraction of the treatment's variance, a place has no slope.
_MANY_ROWS = 30
_STEEPEST = 3.0  # The most by which a forest's log odds are stretched. Arms that X separates would ask for no end.
_NEWTON_STEPS = 20


class Centring(NamedTuple):
    """The first five are by row."""

    propensity: np.ndarray  # the expected treatment
    treatment: np.ndarray  # the treatment, less that
    treatment_variance: np.ndarray  # its expected square
    has_overlap: np.ndarray
    outcome: np.ndarray  # the outcome, less its expectation
    constant_effect: float  # the slope of `outcome` on `treatment`
    least_variance: float

    def is_sound(self) -> bool:
        """Whether values from a file have the right types and shapes."""
        n_rows = len(self.outcome)
        by_row = (self.propensity, self.treatment, self.treatment_variance, self.outcome)
        return (
            all(has_shape(each, n_rows) for each in by_row)
            and isinstance(self.has_overlap, np.ndarray)
            and (self.has_overlap.dtype, self.has_overlap.shape) == (bool, (n_rows,))
            and has_shape(np.array([self.constant_effect, self.least_variance]), 2)
            and min(self.least_variance, self.treatment_variance.min()) > 0
        )


def count_forests(treatment: Treatment, propensity: np.ndarray | None, *, centres_outcome: bool) -> int:
    """How many forests `Centrer.run` grows."""
    of_treatment = (propensity is None) if treatment.arms else 1 + len(_LEAST_GAINS) * (propensity is None)
    return of_treatment + len(_LEAST_GAINS) * centres_outcome


class Centrer:
    """`new_tree(**parameters)` gives an unfitted regression tree, and `advance(1)` counts a forest."""

    def __init__(
        self,
        data: ForestData,
        sampling: Sampling,
        new_tree: Callable[..., Any],
        random: np.random.RandomState,
        advance: Callable[[int], None],
    ) -> None:
        self.data, self.sampling, self.new_tree, self.random, self.advance = data, sampling, new_tree, random, advance
        self.weights = np.ones(sampling.n_rows) if data.sample_weight is None else data.sample_weight
        self.n_rows = float(self.weights.sum() ** 2 / np.square(self.weights).sum())  # Kish's effective number

    def run(self, treatment: Treatment, propensity: np.ndarray | None, *, centres_outcome: bool) -> Centring:
        given, outcome = treatment.values, self.data.targets.values[:, 0]
        spread = self._mean(np.square(given - self._mean(given)))
        if treatment.arms is None:
            propensity, variance = self._expect_amounts(given, propensity)
            has_overlap, variance = variance >= LEAST_OVERLAP * spread, np.maximum(variance, LEAST_OVERLAP * spread)
        else:
            propensity, has_overlap, variance = self._expect_arms(given, propensity)
        residuals, outcome = given - propensity, outcome - self._mean(outcome)
        effect = 0.0
        for least_gain in _LEAST_GAINS if centres_outcome else ():
            # A later forest learns from residuals that each row has helped to make. Without the treatment's part in
            # them, that cannot scale the effect.
            outcome = outcome - self._expect(outcome - effect * residuals, least_gain)
            effect = self._slope(residuals, outcome)
        effect = self._slope(residuals, outcome)
        return Centring(propensity, residuals, variance, has_overlap, outcome, effect, _LEAST_VARIANCE * spread)

    def _expect_amounts(self, amounts: np.ndarray, known: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Each row's expected amount, and the variance about that."""
        expected = np.zeros(len(amounts)) if known is None else known
        for least_gain in _LEAST_GAINS if known is None else ():
            expected = expected + self._expect(amounts - expected, least_gain)
        squares = np.square(amounts - expected)
        # Stretching would carry the smallest variances to 0, and squares have outliers that small leaves would follow.
        return expected, self._expect(squares, _LEAST_GAINS[-1], 4 * _LEAF_ROWS, most_stretch=1)

    def _expect_arms(self, arms: np.ndarray, known: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's chance of the treated arm, whether it has overlap, and the variance of its treatment."""
        rate = self._mean(arms)
        lowest, highest = LEAST_OVERLAP * rate, 1 - LEAST_OVERLAP * (1 - rate)
        if known is not None:
            has_overlap = np.ones(len(arms), bool)
            for is_extreme, chances in ((known < lowest, known), (known > highest, 1 - known)):
                # A known chance may be tiny, so long as enough rows get the arm all the same.
                has_overlap[is_extreme] = chances[is_extreme & (self.weights > 0)].sum() >= _MANY_ROWS
            return known, has_overlap, known * (1 - known)
        leaf = int(max(min(_RARER_ARM_ROWS / min(rate, 1 - rate), self.n_rows / 40), _LEAF_ROWS))
        predicted = self._predict(arms, _LEAST_GAIN_OF_ARMS, leaf).clip(lowest / 8, 1 - (1 - highest) / 8)
        chances = self._calibrate(arms, log(predicted / (1 - predicted)))
        bounded = chances.clip(lowest, highest)
        return chances, chances == bounded, bounded * (1 - bounded)

    def _calibrate(self, arms: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
        """A logistic regression of the arms on a forest's log odds, with a slope from 0 to `_STEEPEST`."""
        rate, log_odds = self._mean(arms), log_odds - self._mean(log_odds)
        intercept, slope = log(np.array([rate / (1 - rate)]))[0], 0.0
        for _ in range(_NEWTON_STEPS):
            chances = 1 / (1 + exp(-(intercept + slope * log_odds).clip(-20, 20)))
            errors, curvature = arms - chances, chances * (1 - chances)
            centre = self._mean(curvature * log_odds) / self._mean(curvature)
            spread = self._mean(curvature * np.square(log_odds - centre)) + 1e-9
            step = float(np.clip(self._mean(errors * (log_odds - centre)) / spread, -0.5, 0.5))
            step = min(max(slope + step, 0.0), _STEEPEST) - slope
            intercept += np.clip(self._mean(errors) / self._mean(curvature) - step * centre, -1, 1)
            slope += step
        return chances

    def _expect(
        self, values: np.ndarray, least_gain: float, leaf: int = _LEAF_ROWS, most_stretch: float = 2
    ) -> np.ndarray:
        """A forest's predictions, stretched about the mean by the factor from 0 up that fits best."""
        predicted = self._predict(values, least_gain, leaf)
        predicted -= self._mean(predicted)
        return self._mean(values) + min(max(self._slope(predicted, values), 0.0), most_stretch) * predicted

    def _predict(self, values: np.ndarray, least_gain: float, leaf: int) -> np.ndarray:
        data, variance = self.data.with_residuals(values[:, None]), self._mean(np.square(values - self._mean(values)))
        tree = self.new_tree(min_samples_leaf=leaf, min_impurity_decrease=least_gain * variance / (self.n_rows / 2))
        plan = plan_forest(data, ForestParameters(tree=tree, bagging=Bagging()), self.sampling)
        ensemble = plan.ensemble(plan.grow(draw_seeds(self.random, N_TREES)))
        means = OutOfBag(ensemble, data.matrix, data.n_jobs).means()[:, 0]
        self.advance(1)
        return np.where(np.isnan(means), self._mean(values), means)

    def _mean(self, values: np.ndarray) -> float:
        return float((self.weights * values).sum() / self.weights.sum())

    def _slope(self, x: np.ndarray, y: np.ndarray) -> float:
        x = x - self._mean(x)
        return self._mean(x * y) / spread if (spread := self._mean(x * x)) else 0.0
