"""The exact search of a large node, in three rounds that each look more closely at less.

It scores the cuts between spans of `SPAN` buckets of a histogram. Then it scores the cuts between the buckets of only
those spans whose upper bound says that they could hold a better cut. Last it sorts the rows of the buckets that could.
"""

import math
from typing import Any

from fastforest.grow.node import NO_SCORE, TIE, Node
from fastforest.grow.search.best_cuts import Cuts, keep_better, narrowed_cuts, no_cuts, try_cuts
from fastforest.grow.search.block import CELLS_PER_BUCKET, FeatureBlock, max_buckets
from fastforest.grow.search.buckets import Bucket, BucketGrid, accumulate_buckets, fill_buckets, sums_before
from fastforest.grow.search.restrictions import may_be_allowed
from fastforest.grow.search.runs import Run, scan_run, score_staged
from fastforest.grow.search.sorting import sort_keys
from fastforest.jit.decorators import helper
from fastforest.jit.lane_memory import by_position, chosen_first, load, store
from fastforest.jit.lanes import (
    ALL_LANES,
    HALF_LANES,
    LANES,
    Lanes,
    bit_lengths,
    count_lanes,
    first_lane,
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
from fastforest.jit.pointers import ahead, bit_length, rarely

# If much of a larger node has to be sorted, it takes an eighth of its buckets at a time, which bounds the memory.
MAX_ROWS_SORTED_AT_ONCE = 1 << 17
SPAN = LANES  # The numbers of a span's buckets are then one vector.
FEW_BUCKETS = 3 * SPAN  # So few are all scored, without a look at their spans.

Edges = tuple[Lanes, Lanes]  # the buckets after which a cut is valid: the first, and the one past the last


@helper
def search_histogram(criterion: Any, node: Node, block: FeatureBlock, ranges: Lanes, has_few_keys: bool) -> None:
    """Improve the best cut of each lane whose range, its highest less its lowest key, is not 0.

    With few keys, each gets a bucket of its own, and the edges are all the cuts.
    """
    bucket_bits = 31 if has_few_keys else _count_bucket_bits(criterion, node.n, block)
    shift = maximum(bit_lengths(ranges) - bucket_bits, 0)
    grid = BucketGrid(lane_bits(ranges > 0), shift, ranges >> shift, largest(ranges >> shift) + 1)
    has_marks = fill_buckets(criterion, node, block, grid)
    if block.uses_half():
        promising_lanes = _search_edges(criterion, node, block, grid, has_marks, HALF_LANES)
    else:
        promising_lanes = _search_edges(criterion, node, block, grid, has_marks, ALL_LANES)
    if promising_lanes:
        _search_inside_buckets(criterion, node, block, grid, promising_lanes)


@helper
def _count_bucket_bits(criterion: Any, n: int, block: FeatureBlock) -> int:
    """The base-2 logarithm of the number of buckets.

    Each bucket costs a score, and each row of a promising bucket costs a sort. The sum is least near the square root of
    the number of rows.
    """
    balance = math.sqrt(n * max(128 / (criterion.ROWS_PER_BUCKET * criterion.n_channels), 16))
    wanted = max(min(n // criterion.ROWS_PER_BUCKET, int(balance)), 4)
    n_cells = max(block.n_cells, CELLS_PER_BUCKET * max_buckets(n))
    return bit_length(min(wanted, max_buckets(n), n_cells // criterion.cells_per_bucket - 1)) - 1


@helper
def _search_edges(
    criterion: Any, node: Node, block: FeatureBlock, grid: BucketGrid, has_marks: bool, width: Any
) -> int:
    """Keep each lane's best cut between two buckets, wherever that could give the best split.

    Sets `block.words[bucket]` to the bits of the lanes where a bucket could hold a better cut, and returns their union.
    """
    edges = accumulate_buckets(criterion, node, block, grid, has_marks, width)
    listed, n_spans, has_spans = block.listed, (grid.n_buckets + SPAN - 1) // SPAN, grid.n_buckets > FEW_BUCKETS
    between_spans, n_listed = no_cuts(), 0
    if has_spans:
        for span in range(n_spans - 1):
            listed[span] = (span + 1) * SPAN - 1
        between_spans = _best_listed(criterion, node, block, grid, edges, n_spans - 1, width)
        to_beat = _scores_to_beat(criterion, block, maximum(between_spans.scores, load(block.best_scores, 0)))
        for span in range(n_spans):
            first, stop = span * SPAN, min((span + 1) * SPAN, grid.n_buckets)
            store(listed, n_listed, lane_numbers() + first)
            lanes = _promising_lanes(criterion, node, block, edges, first, stop, to_beat, width) & grid.lanes
            n_listed += (stop - first) * (lanes != 0)
    else:
        for span in range(FEW_BUCKETS // SPAN):
            store(listed, span * SPAN, lane_numbers() + span * SPAN)
        n_listed = grid.n_buckets
    keep_better(block, _best_listed(criterion, node, block, grid, edges, n_listed, width))
    keep_better(block, between_spans)  # These come second, so that the lowest of equal cuts wins.

    wide_lanes, every_lane = lane_bits(grid.shift > 0), 0
    if wide_lanes:
        for span in range(n_spans + 32 // SPAN):  # `_choose_buckets` reads whole words of 32.
            store(block.words, span * SPAN, ints(0))
        to_beat = _scores_to_beat(criterion, block, load(block.best_scores, 0))
        for number in range(n_listed):
            bucket = listed[number]
            lanes = _promising_lanes(criterion, node, block, edges, bucket, bucket + 1, to_beat, width) & wide_lanes
            block.words[bucket], every_lane = lanes, every_lane | lanes
    return every_lane


@helper
def _best_listed(
    criterion: Any, node: Node, block: FeatureBlock, grid: BucketGrid, edges: Edges, n_listed: int, width: Any
) -> Cuts:
    """The best of the cuts that come after the buckets in `block.listed`."""
    best = no_cuts()
    for number in range(n_listed):
        bucket = block.listed[number]
        valid, last_keys = (edges[0] <= bucket) & (edges[1] > bucket), block.low + (ints(bucket) + 1 << grid.shift) - 1
        sums, weights = sums_before(criterion, block, bucket + 1), load(block.left_weights, (bucket + 1) * LANES)
        best = narrowed_cuts(try_cuts(best, criterion, node, block, valid, last_keys, sums, weights), width)
    return best


@helper
def _scores_to_beat(criterion: Any, block: FeatureBlock, best_scores: Lanes) -> Lanes:
    """What a cut in each lane must score to matter. One that ties matters, since it may have been drawn first."""
    if not criterion.compares_ratios:  # A lane's best cut matters only if it beats those of all other lanes.
        adjusted_gains = where(lane_mask(block.active), best_scores * block.discounts, NO_SCORE)
        best_scores = max(largest(adjusted_gains), block.to_beat, 0.0) / block.discounts
    return maximum(best_scores, 0.0) * (1 - 2 * TIE)


@helper
def _promising_lanes(
    criterion: Any, node: Node, block: FeatureBlock, edges: Edges, first: int, stop: int, to_beat: Lanes, width: Any
) -> int:
    """A bit for each lane in which the buckets from `first` to `stop` could hold a cut that scores `to_beat`."""
    bucket = Bucket(
        sums_before(criterion, block, first),
        sums_before(criterion, block, stop),
        load(block.left_weights, first * LANES),
        load(block.left_weights, stop * LANES),
    )
    lanes = lane_bits(narrowed(criterion.may_beat(node, bucket, to_beat), width))
    if rarely(block.is_restricted):
        lanes &= lane_bits(may_be_allowed(criterion, node, block.limits, block.signs, bucket))
    return lanes & lane_bits((edges[0] < stop) & (edges[1] >= first))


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
def _promising_weight(block: FeatureBlock, grid: BucketGrid, lane: int) -> float:
    weight, before = 0.0, ahead(block.left_weights, lane)
    for bucket in range(grid.n_buckets):
        weight += (block.words[bucket] >> lane & 1) * (before[(bucket + 1) * LANES] - before[bucket * LANES])
    return weight


@helper
def _search_inside_buckets(criterion: Any, node: Node, block: FeatureBlock, grid: BucketGrid, lanes_left: int) -> None:
    """Sort and scan the rows of the buckets whose bound beats the best cut so far."""
    n_words = (grid.n_buckets + 31) // 32
    while lanes_left:
        lane = first_lane(lanes_left)
        lanes_left &= lanes_left - 1
        has_many = node.n >= MAX_ROWS_SORTED_AT_ONCE and 8 * _promising_weight(block, grid, lane) > node.weight
        first, step = 0, (n_words + 7) // 8 if has_many else n_words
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
        sums = ahead(sums_before(criterion, block, bucket), lane)
        scan_run(criterion, node, block, block.column, run, sums, block.left_weights[at], n_before)
        first = stop
