"""The exact search for the best cut of each lane, for every criterion that scores a cut by sums over its left side.

A small node sorts all lanes with a network, and scans them. A large one goes to `search.histogram`. `criterion` is a
`criteria.sums.SumsCriterion`, for whose class these functions are compiled.
"""

from typing import Any

from fastforest.grow.node import NO_SCORE, TIE, Node
from fastforest.grow.search.best_cuts import Cuts, keep_better, no_cuts, try_cuts
from fastforest.grow.search.block import MAX_BUCKETS, FeatureBlock
from fastforest.grow.search.histogram import search_histogram
from fastforest.grow.search.restrictions import has_enough_rows
from fastforest.grow.search.sorting_network import NETWORK_ROWS, sort_lanes
from fastforest.jit.decorators import helper
from fastforest.jit.lane_memory import by_position, load, store, store_where
from fastforest.jit.lanes import (
    LANES,
    Lanes,
    count_lanes,
    floats,
    ints,
    lane_bits,
    lane_mask,
    lane_numbers,
    lane_sum,
    largest,
    pick,
    where,
)
from fastforest.jit.pointers import bit_length

EXACT_CELLS_PER_ROW = 4  # A histogram of single keys beats sorting while it has no more cells than this.


def search_lanes(criterion: Any, node: Node, block: FeatureBlock) -> None:
    """Improve the block's best cut in each active lane, wherever that could give the best split."""
    spans = where(lane_mask(block.active), block.high - block.low, 0)
    widest, n_cells = largest(spans), criterion.cells_per_bucket
    has_few_keys = (widest < MAX_BUCKETS) & (widest * n_cells < min(EXACT_CELLS_PER_ROW * node.n, block.n_cells // 2))
    if (widest == 1) | (node.n == 2):
        _search_one_cut(criterion, node, block)
    elif (not has_few_keys) & (node.n <= NETWORK_ROWS) & (bit_length(widest) + bit_length(node.n - 1) < 32):
        keep_better(block, _search_sorted(criterion, node, block))
    else:
        search_histogram(criterion, node, block, spans, has_few_keys)
    if block.needs_score_bound & (2 < node.n <= LANES) & criterion.has_one_response() & (not criterion.compares_ratios):
        block.score_bound = _best_of_all_divisions(criterion, node, block) * (1 - TIE / 2)


@helper
def _best_of_all_divisions(criterion: Any, node: Node, block: FeatureBlock) -> float:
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
    if block.has_values:
        weights, n_left = _add_up_values(criterion, node, block)
    else:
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
def _add_up_values(criterion: Any, node: Node, block: FeatureBlock) -> tuple[Lanes, Lanes]:
    """The same for `block.values`, where each step takes `LANES` rows of one feature."""
    left_weights, left_rows = floats(0.0), ints(0)
    for lane in range(bit_length(block.active)):
        values, threshold, is_own = block.values_of(lane, node.n), pick(block.thresholds, lane), lane_numbers() == lane
        for channel in range(criterion.n_channels):
            weights, sums, n_left, at = floats(0.0), floats(0.0), 0, criterion.row_of(channel) * LANES
            for group in range((node.n + LANES - 1) // LANES):
                goes_left = load(values, group * LANES) <= threshold
                weights = where(goes_left, weights + load(node.weights, group * LANES), weights)
                sums = where(goes_left, sums + criterion.amounts(node, channel, group * LANES), sums)
                n_left += count_lanes(lane_bits(goes_left))
            store_where(block.sums, at, is_own, lane_sum(sums))
            left_weights, left_rows = where(is_own, lane_sum(weights), left_weights), where(is_own, n_left, left_rows)
    return left_weights, left_rows


@helper
def _search_sorted(criterion: Any, node: Node, block: FeatureBlock) -> Cuts:
    """Sort all lanes of a small node by a network, and score the cut after each distinct key."""
    words, row_bits, least = block.words, bit_length(node.n - 1), block.limits.min_leaf_rows
    sort_lanes(block.networks, block.keys, block.low, row_bits, words, node.n)
    best, left_weights = no_cuts(), floats(0.0)
    criterion.clear(block.sums)
    for i in range(node.n - least):
        positions, keys = load(words, i * LANES) & (1 << row_bits) - 1, load(words, i * LANES) >> row_bits
        weights = by_position(node.weights, positions, node.n)
        left_weights += weights
        criterion.add_rows(node, block.sums, positions, weights)
        if i + 1 >= least:
            valid = keys != load(words, (i + 1) * LANES) >> row_bits
            best = try_cuts(best, criterion, node, block, valid, keys + block.low, block.sums, left_weights)
    return best
