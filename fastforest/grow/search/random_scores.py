"""Scores one random cut in each lane, in one pass over the values that `RandomCuts` has copied."""

from typing import Any

import numpy as np

from fastforest.grow.criteria import CRITERIA
from fastforest.grow.criteria.base import Criterion
from fastforest.grow.criteria.class_sums import ClassSums
from fastforest.grow.criteria.sums import SumsCriterion
from fastforest.grow.node import TIE, Node
from fastforest.grow.search.best_cuts import no_cuts, try_cuts
from fastforest.grow.search.block import HALF, FeatureBlock
from fastforest.grow.search.lanes import best_of_all_divisions
from fastforest.grow.search.restrictions import has_enough_rows
from fastforest.grow.splits.random_cuts import RandomCuts
from fastforest.jit.decorators import helper
from fastforest.jit.lane_memory import load, reorder, store
from fastforest.jit.lanes import LANES, Lanes, floats, ints, lane_mask, lane_numbers, rounded_down, where
from fastforest.jit.pointers import Pointer, ahead
from fastforest.jit.records import Int32s, Record, aligned_zeros, virtual

_N_COPIES = 4  # A large node counts its classes in turns in so many copies, so that a row need not wait for the last.
_ROWS_PER_COPIED_COUNT = 16  # With more rows than this for each class, the copies pay for themselves.


class RandomCutScorer(Record):
    """Adds up the left side of each lane's cut, and has the criterion score it.

    Each criterion has a subclass in `SCORERS`, whose field `criterion` has that type, so that its sums and its score
    are compiled in.
    """

    cuts: RandomCuts
    counts: Int32s  # rows of lanes: the rows of each class on the left; all zero between two passes

    def __init__(self, criterion: Criterion, cuts: RandomCuts, n_rows: int) -> None:
        counts = aligned_zeros(_N_COPIES * criterion.max_cells * LANES * (criterion.n_outputs == 1), np.int32)
        super().__init__(criterion=criterion, cuts=cuts, counts=counts)

    @virtual
    def score(self, node: Node, block: FeatureBlock) -> None:
        """Set the block's best score and weight in each lane. An inactive lane gets `NO_SCORE`."""
        criterion: Any = self.criterion  # type: ignore[attr-defined]
        if self.cuts.is_double:
            weights, n_left = self._add_up(criterion, node, block, self.cuts.doubles)
        else:
            weights, n_left = self._add_up(criterion, node, block, self.cuts.singles)
        valid = lane_mask(block.active) & has_enough_rows(n_left, node.n, block.limits.min_leaf_rows)
        scored = try_cuts(no_cuts(), criterion, node, block, valid, ints(0), block.sums, weights)
        store(block.best_scores, 0, scored.scores)
        store(block.best_weights, 0, weights)
        if block.needs_score_bound & (2 < node.n <= LANES) & criterion.has_one_response():
            block.score_bound = best_of_all_divisions(criterion, node, block) * (1 - TIE / 2)

    def _add_up(self, criterion: Any, node: Node, block: FeatureBlock, values: Pointer) -> tuple[Lanes, Lanes]:
        """Fill `block.sums`, and return the weight and the number of the rows on the left."""
        thresholds = rounded_down(block.thresholds, values)
        if block.limits.has_unit_weights() & (criterion.n_outputs == 1):
            n_left = self._count(criterion, node, block.sums, values, thresholds)
            return floats(n_left), n_left
        weights, first_sum, n_left = floats(0.0), floats(0.0), ints(0)
        criterion.clear(block.sums)
        for i in range(node.n):
            goes_left = load(values, i * self.cuts.stride) <= thresholds
            weights += where(goes_left, floats(node.weights[i]), 0.0)
            n_left += where(goes_left, ints(1), 0)
            if criterion.n_channels == 1:
                first_sum += where(goes_left, floats(criterion.first_amount(node, i)), 0.0)
            else:
                criterion.add_row(node, block.sums, i, goes_left)
        if criterion.n_channels == 1:
            store(block.sums, 0, first_sum)
        return weights, n_left

    def _count(self, criterion: Any, node: Node, sums: Pointer, values: Pointer, thresholds: Lanes) -> Lanes:
        """Fill `sums` for one output and rows of weight 1, and return the number of rows on the left."""
        if self.cuts.stride == LANES:  # Each call becomes a loop of its own.
            total, n_left = _add_up_left(values, thresholds, criterion.residuals, floats(0.0), node.n, 1)
        else:
            total, n_left = _add_up_left(values, thresholds, criterion.residuals, floats(0.0), node.n, 2)
        store(sums, 0, total)
        return n_left


class ClassCutScorer(RandomCutScorer):
    """Counts the classes in int32 lanes, which take half the instructions of float64."""

    def _count(self, criterion: Any, node: Node, sums: Pointer, values: Pointer, thresholds: Lanes) -> Lanes:
        labels, n_labels, n_left, stride = criterion.labels, criterion.cells_per_bucket, ints(0), self.cuts.stride
        if n_labels == 2:
            if stride == LANES:
                n_second, n_left = _add_up_left(values, thresholds, labels, ints(0), node.n, 1)
            else:
                n_second, n_left = _add_up_left(values, thresholds, labels, ints(0), node.n, 2)
            store(sums, 0, floats(n_left - n_second))
            store(sums, LANES, floats(n_second))
            return n_left
        counts, n_copies = self.counts, _N_COPIES if node.n > _ROWS_PER_COPIED_COUNT * n_labels else 1
        for i in range(node.n):
            at = (labels[i] * _N_COPIES + (i & n_copies - 1)) * LANES
            store(counts, at, load(counts, at) + where(load(values, i * stride) <= thresholds, ints(1), 0))
        for label in range(n_labels):
            own, count = ahead(counts, label * _N_COPIES * LANES), ints(0)
            for copy in range(n_copies):
                count += load(own, copy * LANES)
                store(own, copy * LANES, ints(0))
            store(sums, label * LANES, floats(count))
            n_left += count
        return n_left


@helper
def _add_up_left(
    values: Pointer, thresholds: Lanes, amounts: Pointer, zeros: Lanes, n: int, step: int
) -> tuple[Lanes, Lanes]:
    """The sum of the amounts on the left of each lane's threshold, and their number. A vector holds `step` rows."""
    total, n_left, is_first = zeros, ints(0), lane_numbers() < HALF
    if step > 1:
        thresholds = reorder(thresholds, lane_numbers() & HALF - 1)
    for i in range(0, n, step):
        goes_left = load(values, i * (LANES // step)) <= thresholds
        own = where(is_first, amounts[i], where(is_first, zeros, amounts[i + step - 1]))  # `zeros` gives the type.
        total, n_left = total + where(goes_left, own, zeros), n_left + where(goes_left, ints(1), 0)
    if step > 1:
        return total + reorder(total, lane_numbers() ^ HALF), n_left + reorder(n_left, lane_numbers() ^ HALF)
    return total, n_left


def _new_scorer(criterion: type[Criterion]) -> type[RandomCutScorer]:
    """The subclass for a criterion. Like a variant, it is an attribute of its base, where pickle finds it."""
    base = ClassCutScorer if issubclass(criterion, ClassSums) else RandomCutScorer
    name = criterion.__qualname__.replace(".", "")
    names = {"__module__": __name__, "__qualname__": f"{base.__qualname__}.{name}"}
    setattr(base, name, scorer := type(name, (base,), names | {"__annotations__": {"criterion": criterion}}))
    return scorer


SCORERS = {
    variant: _new_scorer(variant)
    for criterion in set(CRITERIA.values())
    if issubclass(criterion, SumsCriterion)
    for variant in (criterion, *(each for each in criterion.__subclasses__() if each.is_variant))
}
