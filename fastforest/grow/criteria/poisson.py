"""Half the Poisson deviance, for counts and rates. A side may not predict 0 unless its node does."""

import math

import numpy as np

from fastforest.grow.criteria.base import CriterionSetup
from fastforest.grow.criteria.divergence import cut_divergence, divergence, divergence_bound
from fastforest.grow.criteria.residual_sums import ROWS, ResidualSums, load_rows
from fastforest.grow.node import NO_SCORE, ROUNDING, Node
from fastforest.grow.search.buckets import Bucket
from fastforest.jit.lanes import (
    LANES,
    Lanes,
    count_lanes,
    floats,
    lane_bits,
    lane_sum,
    maximum,
    minimum,
    smallest,
    where,
)
from fastforest.jit.pointers import Pointer
from fastforest.jit.records import Floats, aligned_zeros

_NOISE = 2.0**-40  # A side's sum comes from residuals, so a smaller fraction of the node's cannot be told from 0.


class Poisson(ResidualSums):
    impurity_label = "poisson"
    ROWS_PER_BUCKET = 8

    unit_means: Floats  # by output: the node's mean, in the unit of the residuals
    min_sums: Floats  # by output, in that unit: a side with a smaller sum holds only zeros

    def __init__(self, setup: CriterionSetup) -> None:
        super().__init__(setup)
        self.fill(unit_means=aligned_zeros(self.n_outputs), min_sums=aligned_zeros(self.n_outputs))

    @classmethod
    def check_targets(cls, targets: np.ndarray, in_forest: bool) -> None:
        if (targets < 0).any():
            raise ValueError("Some value(s) of y are negative which is not allowed for Poisson regression.")
        if not targets.any():
            wording = "strictly positive" if in_forest else "positive"
            raise ValueError(f"Sum of y is not {wording} which is necessary for Poisson regression.")

    def gain_scale(self, node: Node) -> float:
        return self.unit

    def node_impurity(self, node: Node, output: int, targets: Pointer) -> float:
        """One output's impurity. This also sets `unit_means` and `min_sums` for the search."""
        mean, self.min_sums[output] = self.means[output], -math.inf
        self.unit_means[output] = mean / self.unit
        if self.lowest[output] == self.highest[output]:
            return 0.0
        deviances, least, n_positive = floats(0.0), floats(math.inf), 0
        for group in range((node.n + LANES - 1) // LANES):
            weights, values = load_rows(node, targets, group * LANES, 0.0)
            deviances += weights * divergence(floats(mean), values - mean)
            least = minimum(least, where(values > 0, weights * values, math.inf))
            n_positive += count_lanes(lane_bits(values > 0))
        if self.lowest[output] == 0:
            self.min_sums[output] = max(smallest(least) / 2, mean * node.weight * _NOISE) / self.unit
            node.cannot_improve |= n_positive == 1
        return max(lane_sum(deviances) / node.weight, 0.0)

    def score(self, node: Node, sums: Pointer, left_weights: Lanes) -> Lanes:
        gain, right_weights = floats(0.0), maximum(node.weight - left_weights, node.weight * ROUNDING)
        for output in range(self.n_channels):
            excess, mean = self.excess(sums, ROWS * output, left_weights), self.unit_means[output]
            smaller_sum = minimum(left_weights * mean + excess, right_weights * mean - excess)
            gain += where(
                smaller_sum >= self.min_sums[output],
                cut_divergence(excess, left_weights, right_weights, mean),
                NO_SCORE,
            )
        return gain

    def may_beat(self, node: Node, bucket: Bucket, to_beat: Lanes) -> Lanes:
        most, before, after = floats(0.0), bucket.weight_before, bucket.weight_after
        for output in range(self.n_channels):
            row, mean = ROWS * output, self.unit_means[output]
            lowest, highest = self.excess_range(bucket, row)
            bound = divergence_bound(
                lowest, highest, before, node.weight - after, mean, self.highest[output] / self.unit
            )
            most_left = after * mean + self.excess(bucket.sums_after, row, after)
            most_right = (node.weight - before) * mean - self.excess(bucket.sums_before, row, before)
            most += where(minimum(most_left, most_right) >= self.min_sums[output], bound, NO_SCORE)
        return most >= to_beat
