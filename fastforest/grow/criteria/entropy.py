"""Entropy, in bits, for any weights."""

from fastforest.grow.criteria.class_sums import ClassSums
from fastforest.grow.criteria.divergence import cut_divergence, divergence_bound
from fastforest.grow.node import ROUNDING, Node
from fastforest.grow.search.buckets import Bucket
from fastforest.jit.lanes import Lanes, floats, maximum
from fastforest.jit.pointers import Pointer
from fastforest.tree.elementary import LOG_2, log2


class Entropy(ClassSums):
    impurity_label = measure = "entropy"
    ROWS_PER_BUCKET = 8

    def gain_scale(self, node: Node) -> float:
        return 1 / LOG_2

    def impurity(self, totals: Pointer, n_classes: int, weight: float) -> float:
        impurity = 0.0
        for label in range(n_classes):
            probability = totals[label] / weight
            impurity -= probability * log2(probability) if probability > 0 else 0.0
        return impurity

    def score(self, node: Node, sums: Pointer, left_weights: Lanes) -> Lanes:
        gain, right_weights = floats(0.0), maximum(node.weight - left_weights, node.weight * ROUNDING)
        for label in range(self.n_channels):
            excess = self.excess(sums, label, left_weights)
            gain += cut_divergence(excess, left_weights, right_weights, self.rates[label])
        return gain

    def may_beat(self, node: Node, bucket: Bucket, to_beat: Lanes) -> Lanes:
        most, least_right = floats(0.0), node.weight - bucket.weight_after
        for label in range(self.n_channels):
            lowest, highest = self.excess_range(bucket, label)
            most += divergence_bound(lowest, highest, bucket.weight_before, least_right, self.rates[label], 1.0)
        return most >= to_beat
