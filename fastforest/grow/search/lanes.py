"""The search of one block of features, which is compiled for every `criteria.sums.SumsCriterion`.

It sorts a small node by a network and scans it, and hands a large one to `search.histogram`.
"""

from typing import Any

from fastforest.grow.node import NO_SCORE, TIE, Node
from fastforest.grow.search.best_cuts import Cuts, keep_better, narrowed_cuts, no_cuts, try_cuts
from fastforest.grow.search.block import CACHED_BUCKETS, FeatureBlock
from fastforest.grow.search.histogram import search_histogram
from fastforest.grow.search.restrictions import has_enough_rows
from fastforest.grow.search.sorting_network import NETWORK_ROWS, sort_lanes
from fastforest.jit.decorators import helper
from fastforest.jit.lane_memory import by_position, load, store
from fastforest.jit.lanes import (
    ALL_LANES,
    HALF_LANES,
    LANES,
    Lanes,
    floats,
    ints,
    lane_mask,
    lane_numbers,
    largest,
    narrowed,
    where,
)
from fastforest.jit.pointers import bit_length

EXACT_CELLS_PER_ROW = 4  # A histogram of single keys beats sorting while it has no more cells than this.


def search_lanes(criterion: Any, node: Node, block: FeatureBlock) -> None:
    """Improve the block's best cut in each active lane, wherever that could give the best split."""
    ranges = where(lane_mask(block.active), block.high - block.low, 0)
    widest, n_cells = largest(ranges), criterion.cells_per_bucket
    max_cells = min(EXACT_CELLS_PER_ROW * node.n, block.n_cells // 2)
    has_few_keys = (widest < CACHED_BUCKETS) & (widest * n_cells < max_cells)
    if (widest == 1) | (node.n == 2):
        _search_one_cut(criterion, node, block)
    elif (not has_few_keys) & (node.n <= NETWORK_ROWS) & (bit_length(widest) + bit_length(node.n - 1) < 32):
        sort_lanes(block.networks, block.keys, block.low, bit_length(node.n - 1), block.words, node.n)
        if block.uses_half():
            keep_better(block, _search_sorted(criterion, node, block, HALF_LANES))
        else:
            keep_better(block, _search_sorted(criterion, node, block, ALL_LANES))
    else:
        search_histogram(criterion, node, block, ranges, has_few_keys)
    if block.needs_score_bound & (2 < node.n <= LANES) & criterion.has_one_response() & (not criterion.compares_ratios):
        block.score_bound = best_of_all_divisions(criterion, node, block) * (1 - TIE / 2)


@helper
def best_of_all_divisions(criterion: Any, node: Node, block: FeatureBlock) -> float:
    """The highest score of any division of up to `LANES` rows in two.

    The best division is a cut in the order of the rows' targets (Breiman), and each lane tries one such cut.
    """
    cuts, weights, n_left = load(node.targets, 0), floats(0.0), ints(0)
    criterion.clear(block.sums)
    for i in range(node.n):
        goes_left = cuts >= node.targets[i]
        weights, n_left = where(goes_left, weights + node.weights[i], weights), n_left + where(goes_left, ints(1), 0)
        criterion.add_row(node, block.sums, i, goes_left)
    scores = where((lane_numbers() < node.n) & (n_left < node.n), criterion.score(node, block.sums, weights), 0.0)
    # If the criterion forbids one of these cuts, the best that it allows may be of another shape.
    return largest(where(scores < NO_SCORE / 2, -NO_SCORE, scores))


@helper
def _search_one_cut(criterion: Any, node: Node, block: FeatureBlock) -> None:
    """Random cuts, binary features and pairs of rows have one cut in each lane, whose sums take one pass."""
    weights, n_left = _add_up_lowest_keys(criterion, node, block)
    valid = has_enough_rows(n_left, node.n, block.limits.min_leaf_rows)
    keep_better(block, try_cuts(no_cuts(), criterion, node, block, valid, block.low, block.sums, weights))


@helper
def _add_up_lowest_keys(criterion: Any, node: Node, block: FeatureBlock) -> tuple[Lanes, Lanes]:
    """Fill `block.sums` from the rows that have their lane's lowest key. Returns their weight and their number."""
    weights, first_sum, n_left = floats(0.0), floats(0.0), ints(0)
    criterion.clear(block.sums)
    for i in range(node.n):
        goes_left = load(block.keys, i * block.stride) == block.low
        weights, n_left = where(goes_left, weights + node.weights[i], weights), n_left + where(goes_left, ints(1), 0)
        if criterion.n_channels == 1:
            first_sum = where(goes_left, first_sum + criterion.first_amount(node, i), first_sum)
        else:
            criterion.add_row(node, block.sums, i, goes_left)
    if criterion.n_channels == 1:
        store(block.sums, 0, first_sum)
    return weights, n_left


@helper
def _search_sorted(criterion: Any, node: Node, block: FeatureBlock, width: Any) -> Cuts:
    """Score the cut after each distinct key of a small node, whose lanes lie sorted in `block.words`."""
    words, row_bits, least = block.words, bit_length(node.n - 1), block.limits.min_leaf_rows
    best, left_weights, position_mask = no_cuts(), floats(0.0), (1 << row_bits) - 1
    criterion.clear(block.sums)
    for i in range(least - 1):
        left_weights = _add_rows(criterion, node, block, load(words, i * LANES) & position_mask, left_weights, width)
    for i in range(least - 1, node.n - least):
        own = load(words, i * LANES)
        left_weights = _add_rows(criterion, node, block, own & position_mask, left_weights, width)
        valid = load(words, (i + 1) * LANES) > own | position_mask
        keys = (own >> row_bits) + block.low
        best = narrowed_cuts(try_cuts(best, criterion, node, block, valid, keys, block.sums, left_weights), width)
    return best


@helper
def _add_rows(
    criterion: Any, node: Node, block: FeatureBlock, positions: Lanes, left_weights: Lanes, width: Any
) -> Lanes:
    """Add another row to the sums of each lane, and return the new weights on the left."""
    weights = by_position(node.weights, positions, node.n)
    criterion.add_rows(node, block.sums, positions, weights, width)
    return narrowed(left_weights + weights, width)
