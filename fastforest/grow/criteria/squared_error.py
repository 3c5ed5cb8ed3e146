"""Squared error: the variance of the targets."""

from fastforest.grow.criteria.number_sums import NumberSums, load_rows
from fastforest.grow.growing_tree import Draft
from fastforest.grow.node import Node
from fastforest.jit.lanes import LANES, floats, lane_sum
from fastforest.jit.pointers import Pointer


class SquaredError(NumberSums):
    impurity_label, measure = "squared error", "squared_error"

    score = NumberSums.squares_score
    may_beat = NumberSums.squares_may_beat

    def scale(self, node: Node) -> float:
        return node.weight * self.unit * self.unit

    def describe(self, node: Node, output: int, targets: Pointer) -> float:
        if self.lowest[output] == self.highest[output]:
            return 0.0
        mean, per_weight, drifts, squares = self.means[output], 1 / node.weight, floats(0.0), floats(0.0)
        for group in range((node.n + LANES - 1) // LANES):
            weights, values = load_rows(node, targets, group * LANES, mean)
            shifts = weights * per_weight * (values - mean)
            drifts, squares = drifts + shifts, squares + shifts * (values - mean)
        drift = lane_sum(drifts)
        return max(lane_sum(squares) - drift * drift, 0.0)

    def record_leaf(self, node: Node, draft: Draft) -> None:
        if not self.stores_nodes:
            draft.value[draft.n_leaves] = node.value
            draft.impurity[draft.n_leaves] = self.describe(node, 0, node.targets)
