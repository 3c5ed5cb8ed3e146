"""Squared error: the variance of the targets."""

from fastforest.grow.criteria.number_sums import NumberSums
from fastforest.grow.node import Draft, Node
from fastforest.jit.pointers import Pointer


class SquaredError(NumberSums):
    impurity_label, measure = "squared error", "squared_error"

    score = NumberSums.squares_score
    may_beat = NumberSums.squares_may_beat

    def scale(self, node: Node) -> float:
        return node.weight * self.unit * self.unit

    def describe(self, node: Node, output: int, targets: Pointer) -> float:
        drift = squares = 0.0
        for i in range(node.n if self.lowest[output] < self.highest[output] else 0):
            share, deviation = node.weights[i] / node.weight, targets[i] - self.means[output]
            drift, squares = drift + share * deviation, squares + share * deviation * deviation
        return max(squares - drift * drift, 0.0)

    def record_leaf(self, node: Node, draft: Draft) -> None:
        if not self.stores_nodes:
            draft.value[draft.n_leaves], draft.impurity[draft.n_leaves] = (
                node.value,
                self.describe(node, 0, node.targets),
            )
