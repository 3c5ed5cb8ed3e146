"""Gini impurity: the chance that two rows drawn from a node differ in class."""

from typing import ClassVar

from fastforest.grow.criteria.base import Criterion, CriterionSetup
from fastforest.grow.criteria.class_sums import ClassSums
from fastforest.grow.node import Node
from fastforest.grow.search.buckets import Bucket
from fastforest.jit.lane_memory import load
from fastforest.jit.lanes import Lanes
from fastforest.jit.pointers import Pointer


class Gini(ClassSums):
    impurity_label = measure = "gini"
    SKIPS_SECOND_CLASS = True
    TwoClasses: ClassVar[type[Criterion]]

    score = ClassSums.squares_score

    def may_beat(self, node: Node, bucket: Bucket, to_beat: Lanes) -> Lanes:
        """Of two classes, a bucket's best possible cut has all the rows of one on its left, and none of the other."""
        if self.n_channels > 1:
            return self.squares_may_beat(node, bucket, to_beat)
        lowest, highest = self.excess_range(bucket, 0)
        inside = load(bucket.sums_after, 0) - load(bucket.sums_before, 0)
        with_first, with_second = bucket.weight_before + inside, bucket.weight_after - inside
        first_beats = highest * highest > with_first * (node.weight - with_first) * to_beat
        return first_beats | (lowest * lowest > with_second * (node.weight - with_second) * to_beat)

    @classmethod
    def variant_for(cls, setup: CriterionSetup) -> type[Criterion]:
        return cls.TwoClasses if (setup.targets.shape[1], setup.n_classes) == (1, 2) else cls

    def gain_scale(self, node: Node) -> float:
        return node.weight * (1 + self.channel_shift)

    def impurity(self, totals: Pointer, n_classes: int, weight: float) -> float:
        pairs, per_weight = 0.0, 1 / weight
        for label in range(n_classes):
            pairs += totals[label] * per_weight * (weight - totals[label])
        return pairs * per_weight


# These hold in every node that is searched, since a pure node is not.
Gini.add_variant(
    "TwoClasses",
    n_outputs=1,
    is_multilabel=False,
    width=2,
    n_mixed=1,
    cells_per_bucket=2,
    n_channels=1,
    channel_shift=1,
)
