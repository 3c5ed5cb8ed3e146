"""Half the Poisson deviance, for counts and rates. A side may not predict 0 unless its node does."""

import math

import numpy as np

from fastforest.grow.criteria.base import Problem
from fastforest.grow.criteria.divergence import cut_divergence, divergence, most_divergence
from fastforest.grow.criteria.number_sums import ROWS, NumberSums, load_rows
from fastforest.grow.node import NO_SCORE, ROUNDING, Node
from fastforest.grow.search.histogram import Bucket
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

_NOISE = 2.0**-40  # A side's sum comes from residuals, so a smaller share of the node's sum cannot be told from 0.


class Poisson(NumberSums):
    impurity_label = "poisson"
    ROWS_PER_BUCKET = 8

    unit_means: Floats  # of each output, in the unit of the residuals
    least_sums: Floats  # of each output, in that unit: a side with less holds only zeros

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.fill(unit_means=aligned_zeros(self.n_outputs), least_sums=aligned_zeros(self.n_outputs))

    @classmethod
    def check_targets(cls, targets: np.ndarray, in_forest: bool) -> None:
        if (targets < 0).any():
            raise ValueError("Some value(s) of y are negative which is not allowed for Poisson regression.")
        if not targets.any():
            wording = "strictly positive" if in_forest else "positive"
            raise ValueError(f"Sum of y is not {wording} which is necessary for Poisson regression.")

    def scale(self, node: Node) -> float:
        return self.unit

    def describe(self, node: Node, output: int, targets: Pointer) -> float:
        mean, self.least_sums[output] = self.means[output], -math.inf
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
            self.least_sums[output] = max(smallest(least) / 2, mean * node.weight * _NOISE) / self.unit
            node.is_settled |= n_positive == 1
        return max(lane_sum(deviances) / node.weight, 0.0)

    def score(self, node: Node, sums: Pointer, left_weights: Lanes) -> Lanes:
        gain, right_weights = floats(0.0), maximum(node.weight - left_weights, node.weight * ROUNDING)
        for output in range(self.n_channels):
            excess, mean = self.excess(sums, ROWS * output, left_weights), self.unit_means[output]
            smaller_sum = minimum(left_weights * mean + excess, right_weights * mean - excess)
            gain += where(
                smaller_sum >= self.least_sums[output],
                cut_divergence(excess, left_weights, right_weights, mean),
                NO_SCORE,
            )
        return gain

    def may_beat(self, node: Node, bucket: Bucket, to_beat: Lanes) -> Lanes:
        most, before, after = floats(0.0), bucket.weight_before, bucket.weight_after
        for output in range(self.n_channels):
            row, mean = ROWS * output, self.unit_means[output]
            lowest, highest = self.excess_range(bucket, row)
            bound = most_divergence(
                lowest, highest, before, node.weight - after, mean, self.highest[output] / self.unit
            )
            most_left = after * mean + self.excess(bucket.sums_after, row, after)
            most_right = (node.weight - before) * mean - self.excess(bucket.sums_before, row, before)
            most += where(minimum(most_left, most_right) >= self.least_sums[output], bound, NO_SCORE)
        return most >= to_beat
