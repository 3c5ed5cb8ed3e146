"""The local model of a causal forest: a line through the outcomes of some rows, whose slope is the treatment's effect.

A leaf has too few rows for a slope of its own. So leaves hold moments, the forest averages those, and its link takes
one slope from the averages.
"""

import numpy as np

from fastforest.forest.leaf_estimates import LocalModel
from fastforest.grow.relabelling import Relabeller
from fastforest.grow.treatment_effect import EffectRelabeller
from fastforest.jit.decorators import frozen, kernel
from fastforest.predict.links import Link
from fastforest.tree.compact import CompactTree
from fastforest.tree.leaves.moments import MOMENTS

_N_MOMENTS = len(MOMENTS)


class LocalSlope(LocalModel):
    def __init__(self, outcomes: np.ndarray, treatments: np.ndarray, least_variance: float) -> None:
        self.targets, self.treatments = frozen(outcomes[:, None], np.float64), frozen(treatments, np.float64)
        self.least_variance = least_variance

    def relabeller(self, n_rows: int) -> Relabeller:
        return EffectRelabeller(n_rows, self.treatments, self.least_variance)

    def fill_leaves(self, compact: CompactTree, ends: np.ndarray, weights: np.ndarray) -> tuple[CompactTree, None]:
        n_leaves, rows = len(compact.leaves.weight), np.flatnonzero(weights > 0)
        moments, counts = np.zeros((n_leaves, _N_MOMENTS)), np.zeros(n_leaves)
        _fill_moments(frozen(compact.child), rows, ends, weights, self.treatments, self.targets, counts, moments)
        return compact._replace(leaves=compact.leaves._replace(value=moments.ravel()), measure="moments"), None


@kernel
def _fill_moments(
    child: np.ndarray,
    rows: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    treatments: np.ndarray,
    outcomes: np.ndarray,
    counts: np.ndarray,
    moments: np.ndarray,
) -> None:
    for row in rows:
        leaf, weight, w, y = ~child[ends[row]], weights[row], treatments[row], outcomes[row, 0]
        counts[leaf] += 1
        moments[leaf, 0] += weight
        moments[leaf, 1] += weight * w
        moments[leaf, 2] += weight * y
        moments[leaf, 3] += weight * w * w
        moments[leaf, 4] += weight * w * y
    for leaf in range(len(counts)):
        for moment in range(_N_MOMENTS):
            moments[leaf, moment] /= max(counts[leaf], 1.0)


class Slope(Link):
    """From (rows, moments) to (rows, 1) effects. The trees were fitted to what `constant_effect` leaves of y.

    Where the treatment varies less than `least_variance`, the rows say next to nothing. The effect then nears
    `constant_effect`, and does not run off to infinity.
    """

    def __init__(self, constant_effect: float, least_variance: float) -> None:
        super().__init__("slope", self._effects)
        self.constant_effect, self.least_variance = constant_effect, least_variance

    def lines(self, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each row's mean w, mean y, variance of w, and slope."""
        w, y, ww, wy = moments[:, 1:].T / np.where(moments[:, 0] == 0, 1, moments[:, 0])
        variance = ww - w * w
        return w, y, variance, (wy - w * y) / np.maximum(variance, self.least_variance)

    def _effects(self, moments: np.ndarray) -> np.ndarray:
        return self.constant_effect + self.lines(moments)[3][:, None]
