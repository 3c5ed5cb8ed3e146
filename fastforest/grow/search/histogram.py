"""The exact search of a large node, in three rounds that each look more closely at less.

It scores the cuts between spans of `SPAN` buckets of a histogram. Then it scores the cuts between the buckets of only
those spans whose upper bound says that they could hold a better cut. Last, `search.inside_buckets` sorts the
rows of the buckets that could.
"""

import math
from typing import Any

from fastforest.grow.node import NO_SCORE, TIE, Node
from fastforest.grow.search.best_cuts import Cuts, keep_better, narrowed_cuts, no_cuts, try_cuts
from fastforest.grow.search.block import CELLS_PER_BUCKET, FeatureBlock, max_buckets
from fastforest.grow.search.buckets import Bucket, BucketGrid, accumulate_buckets, fill_buckets, sums_before
from fastforest.grow.search.inside_buckets import search_inside_buckets
from fastforest.grow.search.restrictions import may_be_allowed
from fastforest.jit.decorators import helper
from fastforest.jit.lane_memory import load, store
from fastforest.jit.lanes import (
    ALL_LANES,
    HALF_LANES,
    LANES,
    Lanes,
    bit_lengths,
    ints,
    lane_bits,
    lane_mask,
    lane_numbers,
    largest,
    maximum,
    narrowed,
    where,
)
from fastforest.jit.pointers import bit_length, rarely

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
        search_inside_buckets(criterion, node, block, grid, promising_lanes)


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
        for span in range(n_spans + 32 // SPAN):  # The last round reads whole words of 32.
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
