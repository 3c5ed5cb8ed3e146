"""Scores the cuts along sorted runs of rows: inside a histogram's buckets, and in a sparse column.

Here the lanes hold successive cuts, of one run or of several, and are scored together whenever they are full.
"""

import math
from typing import Any, NamedTuple

from fastforest.grow.node import NO_SCORE, Node
from fastforest.grow.search.block import FeatureBlock
from fastforest.grow.search.restrictions import has_enough_rows, is_allowed
from fastforest.grow.search.sorting import SortBuffer
from fastforest.jit.decorators import helper
from fastforest.jit.lane_memory import gather, load, store, store_where
from fastforest.jit.lanes import LANES, first_lane, floats, lane_bits, lane_numbers, pick, where
from fastforest.jit.pointers import Pointer, is_raised
from fastforest.jit.records import Floats, Int32s, Int64s, Record

_CACHED_ROWS = 1 << 16  # The weights and targets of a larger node do not stay in a core's own cache.
_AHEAD = 2 * LANES  # the rows between a prefetch and its use. A `SortBuffer` has so many to spare.


class Run(NamedTuple):
    """A range of a sorted buffer's entries, all of one feature."""

    first: int  # the index of its first entry
    stop: int
    slot: int  # the place in `block.best_scores` of the run's feature
    sign: float  # its monotonic constraint
    lowest_cut: float


@helper
def scan_run(
    criterion: Any,
    node: Node,
    block: FeatureBlock,
    column: SortBuffer,
    run: Run,
    sums: Pointer,
    weight: float,
    n_rows: int,
) -> None:
    """Stage the cut after each distinct value of a run. `sums`, `weight` and `n_rows` are those before the run."""
    values = column.values
    _start_from(criterion, block, sums, block.n_staged)
    for i in range(run.first, run.stop):
        position, lane = column.positions[i], block.n_staged
        if node.n > _CACHED_ROWS:
            criterion.prefetch_row(node, column.positions[i + _AHEAD])
        criterion.add_row(node, block.sums, position, lane_numbers() >= lane)
        weight, n_rows = weight + node.weights[position], n_rows + 1
        if (i + 1 < run.stop) & (values[i] == values[i + 1]):
            continue
        block.staged_slots[lane], block.staged_keys[lane] = run.slot, values[i]
        block.staged_weights[lane], block.staged_signs[lane] = weight, run.sign
        block.n_staged += (values[i] >= run.lowest_cut) & has_enough_rows(n_rows, node.n, block.limits.min_leaf_rows)
        if block.n_staged == LANES:
            score_staged(criterion, node, block)
            if is_raised(block.limits.cancelled):
                return
            for channel in range(criterion.n_channels):  # The next cuts go on from the last lane's sums.
                at = criterion.row_of(channel) * LANES
                store(block.sums, at, floats(pick(load(block.sums, at), LANES - 1)))


@helper
def _start_from(criterion: Any, block: FeatureBlock, sums: Pointer, lane: int) -> None:
    for channel in range(criterion.n_channels):
        at = criterion.row_of(channel) * LANES
        store_where(block.sums, at, lane_numbers() >= lane, sums[at])


@helper
def score_staged(criterion: Any, node: Node, block: FeatureBlock) -> None:
    """Score the staged cuts, and keep each that is the best of its owner."""
    if block.n_staged == 0:
        return
    weights, valid = load(block.staged_weights, 0), lane_numbers() < block.n_staged
    if block.is_restricted:
        valid &= is_allowed(criterion, node, block.limits, load(block.staged_signs, 0), block.sums, weights)
    scores = where(valid, criterion.score(node, block.sums, weights), NO_SCORE)
    better, block.n_staged = lane_bits(scores > gather(block.best_scores, load(block.staged_slots, 0))), 0
    while better:
        lane = first_lane(better)
        better &= better - 1
        slot = block.staged_slots[lane]
        if pick(scores, lane) > block.best_scores[slot]:
            block.best_scores[slot] = pick(scores, lane)
            block.best_keys[slot], block.best_weights[slot] = block.staged_keys[lane], block.staged_weights[lane]


class Runs(Record):
    """The stored entries of a sparse node's drawn columns. Each run leads from one end of a column to zero."""

    entries: SortBuffer
    count: int
    firsts: Int64s
    stops: Int64s
    slots: Int32s
    signs: Floats

    def add(self, first: int, stop: int, slot: int, sign: float) -> None:
        """Append a run, unless it is empty."""
        at = self.count
        self.firsts[at], self.stops[at], self.slots[at], self.signs[at] = first, stop, slot, sign
        self.count += first < stop


def search_runs(criterion: Any, node: Node, block: FeatureBlock, runs: Runs) -> None:
    """Improve the best cut of each drawn column of a sparse node."""
    criterion.clear(block.cells)
    for number in range(runs.count):
        run = Run(runs.firsts[number], runs.stops[number], runs.slots[number] + 0, runs.signs[number], -math.inf)
        scan_run(criterion, node, block, runs.entries, run, block.cells, 0.0, 0)
    score_staged(criterion, node, block)
