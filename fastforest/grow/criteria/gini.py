"""Gini impurity: the chance that two rows drawn from a node differ in class."""

from fastforest.grow.criteria.class_sums import ClassSums
from fastforest.grow.node import Node
from fastforest.jit.pointers import Pointer


class Gini(ClassSums):
    impurity_label = measure = "gini"
    SKIPS_SECOND_CLASS = True

    score = ClassSums.squares_score
    may_beat = ClassSums.squares_may_beat

    def scale(self, node: Node) -> float:
        return node.weight * (1 + self.channel_shift)

    def impurity(self, totals: Pointer, n_classes: int, weight: float) -> float:
        impurity = 0.0
        for label in range(n_classes):
            impurity += totals[label] / weight * (1 - totals[label] / weight)
        return impurity
