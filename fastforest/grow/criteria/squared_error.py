"""Squared error: the variance of the targets."""

from fastforest.grow.criteria.residual_sums import ResidualSums, load_rows
from fastforest.grow.growing_tree import GrowingTree
from fastforest.grow.node import Node
from fastforest.jit.lanes import LANES, floats, lane_sum
from fastforest.jit.pointers import Pointer


class SquaredError(ResidualSums):
    impurity_label, measure = "squared error", "squared_error"

    score = ResidualSums.squares_score
    may_beat = ResidualSums.squares_may_beat

    def gain_scale(self, node: Node) -> float:
        return node.weight * self.unit * self.unit

    def node_impurity(self, node: Node, output: int, targets: Pointer) -> float:
        if self.lowest[output] == self.highest[output]:
            return 0.0
        mean, per_weight, drifts, squares = self.means[output], 1 / node.weight, floats(0.0), floats(0.0)
        for group in range((node.n + LANES - 1) // LANES):
            weights, values = load_rows(node, targets, group * LANES, mean)
            shifts = weights * per_weight * (values - mean)
            drifts, squares = drifts + shifts, squares + shifts * (values - mean)
        drift = lane_sum(drifts)
        return max(lane_sum(squares) - drift * drift, 0.0)

    def record_leaf(self, node: Node, tree: GrowingTree) -> None:
        if not self.stores_nodes:
            tree.value[tree.n_leaves] = node.value
            tree.impurity[tree.n_leaves] = self.node_impurity(node, 0, node.targets)
