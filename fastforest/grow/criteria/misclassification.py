"""Misclassification: the fraction of the weight that is not in the heaviest class.

Nearly every cut of a noisy node gains nothing, so Gini impurity breaks ties. Otherwise the first cut would win, and the
tree would split off one row at a time.
"""

from fastforest.grow.criteria.class_sums import ClassSums
from fastforest.grow.node import NO_SCORE, TIE, Node
from fastforest.grow.search.buckets import Bucket
from fastforest.jit.lane_memory import load
from fastforest.jit.lanes import LANES, Lanes, floats, maximum
from fastforest.jit.pointers import Pointer

TIE_BREAK = 2.0**-36  # The weight of Gini's gain in a score is tiny, but still far above rounding.


class Misclassification(ClassSums):
    impurity_label, in_scikit_learn = "error", "gini"

    def gain_scale(self, node: Node) -> float:
        return node.weight

    def impurity(self, totals: Pointer, n_classes: int, weight: float) -> float:
        heaviest = 0.0
        for label in range(n_classes):
            heaviest = max(heaviest, totals[label])
        return 1 - heaviest / weight

    def score(self, node: Node, sums: Pointer, left_weights: Lanes) -> Lanes:
        return self._fraction_gained(node, sums, sums) + TIE_BREAK * self.squares_score(node, sums, left_weights)

    def may_beat(self, node: Node, bucket: Bucket, to_beat: Lanes) -> Lanes:
        shortfall = to_beat - self._fraction_gained(node, bucket.sums_after, bucket.sums_before)
        return self.squares_may_beat(node, bucket, maximum(shortfall, 0.0) / TIE_BREAK)

    def _fraction_gained(self, node: Node, most_left: Pointer, least_left: Pointer) -> Lanes:
        """The fraction of the weight that a cut newly classifies correctly, given bounds on its left sums.

        A cut gains only if its sides choose different classes, so this takes the best such pair in each output.
        """
        gained = floats(0.0)
        for output in range(self.n_mixed):
            best_left = best_right = best_pair = floats(NO_SCORE)
            heaviest = 0.0
            for label in range(self.first_labels[output], self.first_labels[output + 1]):
                left, right = load(most_left, label * LANES), self.totals[label] - load(least_left, label * LANES)
                best_pair = maximum(best_pair, maximum(best_left + right, best_right + left))
                best_left, best_right = maximum(best_left, left), maximum(best_right, right)
                heaviest = max(heaviest, self.totals[label])
            gained += maximum(best_pair - heaviest * (1 + TIE), 0.0)
        return gained * (1 / node.weight)
