"""The exact search for the best cut in `LANES` features at once, for the fast criteria.

A small node sorts all lanes with a network. A large one scores the edges of a histogram's buckets, and then looks
inside only those buckets whose bound says that they could hold a better cut.
"""

from typing import Any, NamedTuple

import numpy as np

from fastforest.grow.criteria.classes import Entropy, Gini
from fastforest.grow.criteria.pieces import (
    channel_term,
    finish_score,
    first_channel,
    left_before,
    may_beat,
    score_buckets,
    score_other_channels,
    search_lanes,
)
from fastforest.grow.criteria.squared_error import SquaredError
from fastforest.grow.records import NO_SCORE, TIE, Cut, Limits, Node
from fastforest.grow.search.block import MAX_BUCKETS, Block, Grid
from fastforest.grow.search.sorting import NETWORK_ROWS, by_position, rest_of, sort_column, sort_lanes
from fastforest.jit.decorators import helper
from fastforest.jit.lanes import (
    LANES,
    Lanes,
    add_at,
    bit_lengths,
    first_lane,
    floats,
    ints,
    lane_bits,
    lane_mask,
    lane_numbers,
    lane_sum,
    largest,
    load,
    maximum,
    pick,
    store,
    where,
)
from fastforest.jit.pointers import ahead, bit_length

ROWS_PER_BUCKET = 2
EXACT_CELLS_PER_ROW = 4  # a histogram of single keys beats sorting while it has no more cells than this


@search_lanes.register(Gini, Entropy, SquaredError)
def _search_lanes(
    criterion: Any,
    node: Node,
    block: Block,
    features: Lanes,
    active: int,
    low: Lanes,
    high: Lanes,
    limits: Limits,
    best: Cut,
) -> Cut:
    spans = where(lane_mask(active), high - low, 0)
    widest, row_bits = largest(spans), bit_length(node.n - 1)
    most_buckets = min(MAX_BUCKETS, block.n_cells // node.n_labels)
    few_keys = (widest < most_buckets) & (widest * node.n_labels < EXACT_CELLS_PER_ROW * node.n)
    sorts = (not few_keys) & (node.n <= NETWORK_ROWS) & (bit_length(widest) + row_bits < 32)

    if sorts:
        return _search_sorted(criterion, node, block, active, low, limits, best)

    # Lanes that are not searched get a shift that puts every key in bucket 0.
    bucket_bits = bit_length(min(max(node.n // ROWS_PER_BUCKET, 4), most_buckets)) - 1
    shift = where(lane_mask(active), maximum(bit_lengths(spans) - (31 if few_keys else bucket_bits), 0), 31)
    last = spans >> shift
    grid = Grid(low, high, shift, last, largest(last) + 1, few_keys | (widest >> bucket_bits == 0))
    best = _search_edges(criterion, node, block, grid, active, limits, best)
    return best if grid.is_exact else _search_inside_buckets(criterion, node, block, grid, active, limits, best)


class Leaders(NamedTuple):
    """The best cut so far in each lane."""

    scores: Lanes
    keys: Lanes
    left_weights: Lanes


@helper
def _offer(leaders: Leaders, criterion: Any, node: Node, limits: Limits, valid: Lanes, cuts: Leaders) -> Leaders:
    """Keep the valid cuts that beat the leaders. They come with their terms in place of scores."""
    if limits.min_leaf_weight > 0:
        valid &= _leaves_enough(cuts.left_weights, node.weight, limits.min_leaf_weight)
    scores = where(valid, finish_score(criterion, cuts.scores, cuts.left_weights, node.weight, node.base), NO_SCORE)
    is_better = scores > leaders.scores
    return Leaders(
        maximum(scores, leaders.scores),
        where(is_better, cuts.keys, leaders.keys),
        where(is_better, cuts.left_weights, leaders.left_weights),
    )


@helper
def _best_of(leaders: Leaders, active: int, best: Cut) -> Cut:
    scores = where(lane_mask(active), leaders.scores, NO_SCORE)
    top = largest(scores)
    level = top - abs(top) * TIE
    if not level > best.score:
        return best
    lane = first_lane(lane_bits(scores >= level))
    key: Any = np.int64(pick(leaders.keys, lane))
    return Cut(top, lane, key, pick(leaders.left_weights, lane))


@helper
def _search_sorted(criterion: Any, node: Node, block: Block, active: int, low: Lanes, limits: Limits, best: Cut) -> Cut:
    words, row_bits = block.words, bit_length(node.n - 1)
    sort_lanes(block.networks, block.keys, low, row_bits, words, node.n)
    if node.n_channels > 1:
        score_other_channels(criterion, node, block, (1 << row_bits) - 1)
    leaders, left_weight, left = Leaders(floats(NO_SCORE), ints(0), floats(0.0)), floats(0.0), floats(0.0)
    total, share = node.totals[0], node.totals[0] / node.weight
    for i in range(node.n - limits.min_leaf_rows):
        positions, key = load(words, i * LANES) & (1 << row_bits) - 1, load(words, i * LANES) >> row_bits
        weights = by_position(node.bag.weights, positions, node.n)
        left_weight += weights
        left += first_channel(criterion, node, positions, weights)
        if i + 1 >= limits.min_leaf_rows:
            terms = channel_term(criterion, left, total, share, left_weight)
            if node.n_channels > 1:
                terms += load(block.terms, i * LANES)
            valid = key != load(words, (i + 1) * LANES) >> row_bits
            leaders = _offer(leaders, criterion, node, limits, valid, Leaders(terms, key, left_weight))
    return _best_of(Leaders(leaders.scores, leaders.keys + low, leaders.left_weights), active, best)


@helper
def _search_edges(criterion: Any, node: Node, block: Block, grid: Grid, active: int, limits: Limits, best: Cut) -> Cut:
    score_buckets(criterion, node, block, grid, bit_length(active))
    if limits.min_leaf_rows > 1:
        _count_rows(node, block, grid, bit_length(active))
    leaders = Leaders(floats(NO_SCORE), ints(0), floats(0.0))
    for bucket in range(grid.n_buckets - 1):
        valid, at = grid.last > bucket, bucket * LANES
        if limits.min_leaf_rows > 1:
            valid &= _leaves_enough(load(block.left_rows, at), node.n, limits.min_leaf_rows)
        cuts = Leaders(load(block.terms, at), ints(bucket), load(block.left_weights, at))
        leaders = _offer(leaders, criterion, node, limits, valid, cuts)
    last_keys = grid.low + (leaders.keys + 1 << grid.shift) - 1
    return _best_of(Leaders(leaders.scores, last_keys, leaders.left_weights), active, best)


@helper
def _leaves_enough(left: Any, total: Any, least: Any) -> Any:
    return (left >= least) & (total - left >= least)


@helper
def _count_rows(node: Node, block: Block, grid: Grid, n_lanes: int) -> None:
    """Fill `block.left_rows` for the cut after each bucket."""
    counts, running = block.left_rows, floats(0.0)
    for bucket in range(grid.n_buckets):
        store(counts, bucket * LANES, running)
    for i in range(node.n):
        buckets = (load(block.keys, i * LANES) - grid.low) >> grid.shift
        add_at(counts, buckets * LANES + lane_numbers(), (1.0,), n_lanes)
    for bucket in range(grid.n_buckets):
        running += load(counts, bucket * LANES)
        store(counts, bucket * LANES, running)


@helper
def _sort_promising(node: Node, block: Block, grid: Grid, lane: int) -> int:
    """Put the rows of a lane's promising buckets in `block.column`, in order, and return their number.

    Missing values and zeros pile up at the ends, and need no sorting: the lowest key goes first, and one entry past the
    others stands for the highest.
    """
    (values, positions), keys, promising = block.column, ahead(block.keys, lane), block.words
    low, high, shift, count, n_lowest = pick(grid.low, lane), pick(grid.high, lane), pick(grid.shift, lane), 0, 0
    for i in range(node.n):
        positions[count] = i
        count += promising[keys[i * LANES] - low >> shift] >> lane & (keys[i * LANES] != high)
    for i in range(count if promising[0] >> lane & 1 else 0):
        position = positions[i]
        positions[i], positions[n_lowest] = positions[n_lowest], position
        n_lowest += keys[position * LANES] == low
    for i in range(count):
        values[i] = keys[positions[i] * LANES]
    sort_column(rest_of(block.column, n_lowest), count - n_lowest)
    values[count] = high
    return count


@helper
def _search_inside_buckets(
    criterion: Any, node: Node, block: Block, grid: Grid, active: int, limits: Limits, best: Cut
) -> Cut:
    promising, lanes_left, before = block.words, 0, floats(0.0)  # for each bucket, the bits of its promising lanes
    wide = active & lane_bits(grid.shift > 0)
    for bucket in range(grid.n_buckets):
        after = load(block.left_weights, bucket * LANES)
        hopeful = may_beat(criterion, load(block.reaches, bucket * LANES), before, after, node, best.score)
        promising[bucket] = lanes = (
            lane_bits(hopeful & (grid.last >= bucket) & (after >= limits.min_leaf_weight)) & wide
        )
        lanes_left |= lanes
        before = after

    values, positions = block.column
    left = block.spare
    while lanes_left:
        lane = first_lane(lanes_left)
        lanes_left &= lanes_left - 1
        low, shift = pick(grid.low, lane), pick(grid.shift, lane)
        count = _sort_promising(node, block, grid, lane)
        bucket, left_weight, left_rows = -1, 0.0, 0
        for i in range(count):
            key, position = int(values[i]), positions[i]
            if key - low >> shift != bucket:
                bucket = key - low >> shift
                left_weight = block.left_weights[(bucket - 1) * LANES + lane] if bucket else 0.0
                left_rows = (
                    int(block.left_rows[(bucket - 1) * LANES + lane]) if bucket * (limits.min_leaf_rows - 1) else 0
                )
                for channel in range(node.n_channels):
                    left[channel] = block.cells[left_before(criterion, grid, bucket, channel) * LANES + lane]
            left[node.labels[position]] += node.amounts[position]
            left_weight += node.bag.weights[position]
            left_rows += 1
            if (
                (values[i] < values[i + 1])
                & _leaves_enough(left_rows, node.n, limits.min_leaf_rows)
                & ((limits.min_leaf_weight == 0) | _leaves_enough(left_weight, node.weight, limits.min_leaf_weight))
            ):
                score = _score_one_cut(criterion, node, left, left_weight)
                if score > best.score:
                    best = Cut(score, lane, key, left_weight)
    return best


@helper
def _score_one_cut(criterion: Any, node: Node, left: Any, left_weight: float) -> float:
    """The score of a single cut, with the lanes across its channels."""
    per_weight = 1.0 / node.weight
    if node.n_channels == 1:
        terms = channel_term(
            criterion, floats(left[0]), node.totals[0], node.totals[0] * per_weight, floats(left_weight)
        )
        return pick(finish_score(criterion, terms, floats(left_weight), node.weight, node.base), 0)
    terms = floats(0.0)
    for group in range((node.n_channels + LANES - 1) // LANES):
        present = lane_numbers() < node.n_channels - group * LANES
        sums, totals = (
            where(present, load(left, group * LANES), 0.0),
            where(present, load(node.totals, group * LANES), 0.0),
        )
        terms += channel_term(criterion, sums, totals, totals * per_weight, floats(left_weight))
    return pick(finish_score(criterion, floats(lane_sum(terms)), floats(left_weight), node.weight, node.base), 0)
