"""The exact search of a large node.

It scores the cuts at the edges of a histogram's buckets. Then it looks inside only those buckets whose upper bound says
that they could hold a better cut.
"""

import math
from typing import Any, NamedTuple

from fastforest.grow.node import NO_SCORE, Node
from fastforest.grow.search.best_cuts import Cuts, keep_better, narrowed_cuts, no_cuts, try_cuts
from fastforest.grow.search.block import MAX_BUCKETS, FeatureBlock
from fastforest.grow.search.restrictions import has_enough_rows, may_be_allowed
from fastforest.grow.search.runs import Run, scan_run, score_staged
from fastforest.grow.search.sorting import sort_keys
from fastforest.jit.decorators import helper
from fastforest.jit.lane_memory import add_at, by_position, chosen_first, gather_near, load, reorder, store
from fastforest.jit.lanes import (
    ALL_LANES,
    HALF_LANES,
    LANES,
    Lanes,
    bit_lengths,
    count_lanes,
    first_lane,
    floats,
    ints,
    lane_bits,
    lane_mask,
    lane_numbers,
    largest,
    maximum,
    narrowed,
    pick,
    where,
)
from fastforest.jit.pointers import Pointer, ahead, bit_length

# A larger node sorts an eighth of its buckets at a time, which bounds the memory for sorting.
MAX_ROWS_SORTED_AT_ONCE = 1 << 17
ROWS_PER_COPIED_CELL = 4  # With more rows than this, a second copy of the histogram pays for itself.
ROW_MARK = 2.0**-26  # With so many bits for the rows and as many for the weight, a float64 holds both exactly.


class BucketGrid(NamedTuple):
    """A key's bucket is `(key - block.low) >> shift`."""

    shift: Lanes  # the base-2 logarithm of the keys in a bucket
    last: Lanes  # the bucket of the highest key
    n_buckets: int


class HistogramLayout(NamedTuple):
    """How a histogram is filled. The active lanes come first here, so that the others cost nothing."""

    lanes: Lanes  # the block's lane for each of these
    n_lanes: int
    stride: int  # of the keys
    low: Lanes
    shift: Lanes
    row_mark: float  # This is added to each row's weight: see `search_histogram`.
    second_copy: int  # Every other row is added this many cells further on, since a sum of floats is slow.


@helper
def buckets_of(keys: Pointer, position: int, layout: HistogramLayout) -> Lanes:
    """The bucket of one row in each lane."""
    return (gather_near(keys, position * layout.stride, layout.lanes) - layout.low) >> layout.shift


@helper
def without_marks(weights: Lanes, has_marks: bool) -> Lanes:
    """A histogram's weights without the `ROW_MARK`s of their rows. Adding 2 ** 52 rounds to a whole number."""
    return (weights + 2.0**52) - 2.0**52 if has_marks else weights


class Bucket(NamedTuple):
    """The sums and the weights on the left of a bucket's two edges."""

    sums_before: Pointer
    sums_after: Pointer
    weight_before: Lanes
    weight_after: Lanes


@helper
def search_histogram(criterion: Any, node: Node, block: FeatureBlock, spans: Lanes, has_few_keys: bool) -> None:
    """Improve the best cut of each active lane.

    `spans` are the ranges of the lanes' keys. With few keys, each gets a bucket of its own, and the edges are all the
    cuts.

    `min_samples_leaf` needs the rows of each bucket too. Whole weights, as of a bootstrap, leave room to count them in
    the same sums: each row adds `ROW_MARK` to its weight, and the fraction of a sum then tells its rows.
    """
    bucket_bits = 31 if has_few_keys else _count_bucket_bits(criterion, node.n, block)
    # Lanes that are not searched get a shift that puts their keys in the first buckets.
    shift = where(lane_mask(block.active), maximum(bit_lengths(spans) - bucket_bits, 0), 31)
    grid = BucketGrid(shift, spans >> shift, largest(spans >> shift) + 1)
    least = block.limits.min_leaf_rows
    has_marks = (least > 1) & block.limits.has_whole_weights & (node.weight < 0.5 / ROW_MARK)
    _fill_histogram(criterion, node, block, grid, ROW_MARK * has_marks)
    if (least > 1) & (not has_marks):
        _count_rows(node, block, grid)
    if block.uses_half():
        keep_better(block, _search_edges(criterion, node, block, grid, has_marks, HALF_LANES))
    else:
        keep_better(block, _search_edges(criterion, node, block, grid, has_marks, ALL_LANES))
    if largest(spans) >> bucket_bits:
        _search_inside_buckets(criterion, node, block, grid)


@helper
def _count_bucket_bits(criterion: Any, n: int, block: FeatureBlock) -> int:
    """The base-2 logarithm of the number of buckets.

    Each bucket costs a score, and each row of a promising bucket costs a sort. The sum is least near the square root of
    the number of rows.
    """
    balance = math.sqrt(n * max(128 / (criterion.ROWS_PER_BUCKET * criterion.n_channels), 16))
    wanted = max(min(n // criterion.ROWS_PER_BUCKET, int(balance)), 4)
    return bit_length(min(wanted, MAX_BUCKETS, block.n_cells // criterion.cells_per_bucket - 1)) - 1


@helper
def _sums_before(criterion: Any, block: FeatureBlock, bucket: int) -> Pointer:
    """The histogram starts with an empty bucket, so that the first has sums before it too."""
    return ahead(block.cells, bucket * criterion.cells_per_bucket * LANES)


@helper
def _fill_histogram(criterion: Any, node: Node, block: FeatureBlock, grid: BucketGrid, row_mark: float) -> None:
    n_rows = (grid.n_buckets + 1) * criterion.cells_per_bucket
    second_copy = n_rows * ((node.n > ROWS_PER_COPIED_CELL * n_rows) & (2 * n_rows <= block.n_cells))
    second_copy *= criterion.HISTOGRAM_HOLDS_FLOATS
    for row in range(n_rows + second_copy):
        store(block.cells, row * LANES, floats(0.0))
    lanes = chosen_first(block.active)
    low, shift = reorder(block.low, lanes), reorder(grid.shift, lanes)
    layout = HistogramLayout(lanes, count_lanes(block.active), block.stride, low, shift, row_mark, second_copy * LANES)
    criterion.fill_histogram(node, block.keys, _sums_before(criterion, block, 1), layout)
    for row in range(second_copy):
        total = load(block.cells, row * LANES) + load(block.cells, (second_copy + row) * LANES)
        store(block.cells, row * LANES, total)


@helper
def _search_edges(
    criterion: Any, node: Node, block: FeatureBlock, grid: BucketGrid, has_marks: bool, width: Any
) -> Cuts:
    """Turn the histogram into running sums, and score the cut after each bucket."""
    best, left_weights, left_rows, least = no_cuts(), floats(0.0), floats(0.0), block.limits.min_leaf_rows
    store(block.left_weights, 0, left_weights)
    store(block.left_rows, 0, left_rows)
    for bucket in range(grid.n_buckets):
        sums, at = _sums_before(criterion, block, bucket + 1), (bucket + 1) * LANES
        weights, marks = criterion.accumulate(_sums_before(criterion, block, bucket), sums, has_marks, width)
        left_weights = narrowed(left_weights + weights, width)
        store(block.left_weights, at, left_weights)
        valid = grid.last > bucket
        if least > 1:
            n_rows = marks * (1 / ROW_MARK) if has_marks else load(block.left_rows, at)
            left_rows = narrowed(left_rows + n_rows, width)
            store(block.left_rows, at, left_rows)
            valid &= has_enough_rows(left_rows, node.n, least)
        last_keys = block.low + (ints(bucket + 1) << grid.shift) - 1
        best = narrowed_cuts(try_cuts(best, criterion, node, block, valid, last_keys, sums, left_weights), width)
    return best


@helper
def _count_rows(node: Node, block: FeatureBlock, grid: BucketGrid) -> None:
    """Put the number of rows in each bucket into `block.left_rows`, from its second row of lanes on."""
    for bucket in range(grid.n_buckets + 1):
        store(block.left_rows, bucket * LANES, floats(0.0))
    for i in range(node.n):
        buckets = (load(block.keys, i * block.stride) - block.low) >> grid.shift
        add_at(bit_length(block.active), ((block.left_rows, (buckets + 1) * LANES + lane_numbers(), (1.0,)),))


@helper
def _mark_promising(criterion: Any, node: Node, block: FeatureBlock, grid: BucketGrid) -> int:
    """Set `block.words[bucket]` to the bits of the lanes where it could hold the best cut. Returns all such bits."""
    to_beat = load(block.best_scores, 0)
    if not criterion.compares_ratios:  # A lane's best cut matters only if it beats those of all other lanes.
        adjusted_gains = where(lane_mask(block.active), to_beat * block.discounts, NO_SCORE)
        to_beat = max(largest(adjusted_gains), block.to_beat, 0.0) / block.discounts
    to_beat, wide, every_lane = maximum(to_beat, 0.0), block.active & lane_bits(grid.shift > 0), 0
    for number in range(grid.n_buckets):
        bucket = Bucket(
            _sums_before(criterion, block, number),
            _sums_before(criterion, block, number + 1),
            load(block.left_weights, number * LANES),
            load(block.left_weights, (number + 1) * LANES),
        )
        is_promising = criterion.may_beat(node, bucket, to_beat)
        if block.is_restricted:
            is_promising &= may_be_allowed(criterion, node, block.limits, block.signs, bucket)
        block.words[number] = lanes = lane_bits(is_promising & (grid.last >= number)) & wide
        every_lane |= lanes
    return every_lane


@helper
def _choose_buckets(block: FeatureBlock, lane: int, n_words: int, first: int, stop: int) -> bool:
    """Set a lane's bits in `block.promising`, from word `first` to word `stop`. Returns whether there is one.

    As bits, the marks are few enough to be looked up in registers.
    """
    every_bit = 0
    for word in range(n_words):
        bits = 0
        for bit in range(0, 32, LANES):
            bits |= lane_bits(load(block.words, 32 * word + bit) >> lane & 1 != 0) << bit
        block.promising[word] = bits = bits * (first <= word < stop)
        every_bit |= bits
    return every_bit != 0


@helper
def _sort_promising(node: Node, block: FeatureBlock, lane: int, shift: int, n_words: int) -> int:
    """Put the rows of a lane's promising buckets in `block.column`, in order, and return their number.

    Missing values and zeros pile up at the lowest and highest key. The first needs no sorting, and no cut comes after
    the second.
    """
    values, positions = block.column.values, block.column.positions
    keys, promising = ahead(block.keys, lane), block.promising
    low, high, count, n_lowest = pick(block.low, lane), pick(block.high, lane), 0, 0
    for group in range((node.n + LANES - 1) // LANES):
        at = group * LANES
        own = where(lane_numbers() < node.n - at, block.lane_keys(lane, at), high)
        buckets = own - low >> shift
        chosen = lane_bits((by_position(promising, buckets >> 5, n_words) >> (buckets & 31) & 1 != 0) & (own != high))
        store(positions, count, chosen_first(chosen) + at)
        count += count_lanes(chosen)
    for i in range(count if promising[0] & 1 else 0):
        position = positions[i]
        positions[i], positions[n_lowest] = positions[n_lowest], position
        n_lowest += keys[position * block.stride] == low
    for i in range(count):
        values[i] = keys[positions[i] * block.stride]
    sort_keys(block.column, n_lowest, count - n_lowest)
    return count


@helper
def _search_inside_buckets(criterion: Any, node: Node, block: FeatureBlock, grid: BucketGrid) -> None:
    """Sort and scan the rows of the buckets whose bound beats the best cut so far."""
    lanes_left, n_words = _mark_promising(criterion, node, block, grid), (grid.n_buckets + 31) // 32
    step = n_words if node.n < MAX_ROWS_SORTED_AT_ONCE else (n_words + 7) // 8
    while lanes_left:
        lane = first_lane(lanes_left)
        lanes_left &= lanes_left - 1
        first = 0
        while first < n_words:
            if _choose_buckets(block, lane, n_words, first, first + step):
                count = _sort_promising(node, block, lane, pick(grid.shift, lane), n_words)
                _scan_promising(criterion, node, block, grid, lane, count)
            first += step
    score_staged(criterion, node, block)


@helper
def _scan_promising(criterion: Any, node: Node, block: FeatureBlock, grid: BucketGrid, lane: int, count: int) -> None:
    """Stage the cuts among the `count` sorted rows in `block.column`."""
    values, low, shift, first = block.column.values, pick(block.low, lane), pick(grid.shift, lane), 0
    while first < count:
        # A run goes through neighbouring buckets, starting from the sums before the first of them.
        bucket = end = int(values[first]) - low >> shift
        while end < grid.n_buckets and block.words[end] >> lane & 1:
            end += 1
        stop = first + 1
        while stop < count and values[stop] < low + (end << shift):
            stop += 1
        at = bucket * LANES + lane
        n_before = int(block.left_rows[at]) if block.limits.min_leaf_rows > 1 else 0
        run = Run(first, stop, lane, pick(block.signs, lane), float(pick(block.lowest_cut, lane)))
        sums = ahead(_sums_before(criterion, block, bucket), lane)
        scan_run(criterion, node, block, block.column, run, sums, block.left_weights[at], n_before)
        first = stop
