"""Draws features in proportion to their weights, without replacement."""

import numpy as np

from fastforest.grow.search.sorting import SortBuffer, sort_column
from fastforest.jit.random import uniform
from fastforest.jit.records import Floats, Int32s, Record, UInt64s, virtual
from fastforest.tree.elementary import log2

_TINY = 1e-300  # This keeps a logarithm finite.


class WeightedDraws(Record):
    """A binary tree of sums: `sums[n_features + j]` is feature j's weight while it can be drawn, and else 0.

    Every other `sums[i]` is `sums[2i] + sums[2i + 1]`. It is added up anew after each change, so no rounding is carried
    from one node to the next. The methods are virtual so that only a fit with `feature_weights` compiles them.
    """

    n_features: int
    weights: Floats
    sums: Floats
    waiting: SortBuffer

    def __init__(self, weights: np.ndarray) -> None:
        n = len(weights)
        sums = np.concatenate([np.zeros(n), weights])
        for level in reversed(range((n - 1).bit_length())):
            parents = np.arange(1 << level, min(2 << level, n))
            sums[parents] = sums[2 * parents] + sums[2 * parents + 1]
        super().__init__(n_features=n, weights=weights, sums=sums, waiting=SortBuffer(n))

    @virtual
    def draw(self, random: UInt64s) -> int:
        """Draw a feature and remove it. At least one must be left."""
        sums, place = self.sums, 1
        point = uniform(random) * sums[1]
        while place < self.n_features:
            left = sums[2 * place]
            goes_right = (point >= left) & (sums[2 * place + 1] > 0)  # Rounding must not lead to an empty side.
            point, place = point - left * goes_right, 2 * place + goes_right
        self._set(place - self.n_features, 0.0)
        return place - self.n_features

    @virtual
    def remove(self, feature: int) -> None:
        self._set(feature, 0.0)

    @virtual
    def put_back(self, feature: int) -> None:
        self._set(feature, self.weights[feature])

    @virtual
    def shuffle(self, random: UInt64s, features: Int32s, count: int) -> None:
        """Put some features in an order in which they might be drawn: by exponential waits at their weights' rates."""
        log_waits, positions = self.waiting.values, self.waiting.positions
        for i in range(count):
            wait = _TINY - log2(1 - uniform(random))
            log_waits[i], positions[i] = log2(wait) - log2(self.weights[features[i]] + _TINY), features[i]
        sort_column(log_waits, positions, count)
        for i in range(count):
            features[i] = positions[i]

    def _set(self, feature: int, weight: float) -> None:
        sums, place = self.sums, self.n_features + feature
        sums[place] = weight
        while place > 1:
            place >>= 1
            sums[place] = sums[2 * place] + sums[2 * place + 1]
