"""Gini impurity: the chance that two rows drawn from a node differ in class."""

from typing import ClassVar

from fastforest.grow.criteria.base import Criterion, Problem
from fastforest.grow.criteria.class_sums import ClassSums
from fastforest.grow.node import Node
from fastforest.jit.pointers import Pointer


class Gini(ClassSums):
    impurity_label = measure = "gini"
    SKIPS_SECOND_CLASS = True
    TwoClasses: ClassVar[type[Criterion]]

    score = ClassSums.squares_score
    may_beat = ClassSums.squares_may_beat

    @classmethod
    def variant_for(cls, problem: Problem) -> type[Criterion]:
        return cls.TwoClasses if (problem.targets.shape[1], problem.n_classes) == (1, 2) else cls

    def scale(self, node: Node) -> float:
        return node.weight * (1 + self.channel_shift)

    def impurity(self, totals: Pointer, n_classes: int, weight: float) -> float:
        pairs, per_weight = 0.0, 1 / weight
        for label in range(n_classes):
            pairs += totals[label] * per_weight * (weight - totals[label])
        return pairs * per_weight


# These hold in every node that is searched, since a pure node is not.
Gini.add_variant(
    "TwoClasses", n_outputs=1, has_flags=False, width=2, n_mixed=1, cells_per_bucket=2, n_channels=1, channel_shift=1
)
