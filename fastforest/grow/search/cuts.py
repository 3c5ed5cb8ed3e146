"""The exact search for the best cut of each lane, for every criterion that scores a cut by sums over its left side.

A small node sorts all lanes with a network, and scans them. A large one scores the edges of a histogram's buckets, and
then looks inside only those buckets whose upper bound says that they could hold a better cut. `criterion` is a
`criteria.sums.SumsCriterion`, for whose class these functions are compiled.
"""

import math
from typing import Any, NamedTuple

from fastforest.grow.node import NO_SCORE, TIE, Node
from fastforest.grow.search.block import MAX_BUCKETS, Block
from fastforest.grow.search.restrictions import is_allowed, leaves_enough, may_be_allowed
from fastforest.grow.search.runs import Run, scan_run, score_staged
from fastforest.grow.search.sorting import NETWORK_ROWS, by_position, sort_keys, sort_lanes
from fastforest.jit.decorators import helper
from fastforest.jit.lanes import (
    LANES,
    Lanes,
    add_at,
    bit_lengths,
    chosen_first,
    count_lanes,
    first_lane,
    floats,
    gather_near,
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
from fastforest.jit.pointers import Pointer, ahead, bit_length

EXACT_CELLS_PER_ROW = 4  # A histogram of single keys beats sorting while it has no more cells than this.
SWEPT_ROWS = 1 << 17  # A larger node sorts an eighth of its buckets at a time, which bounds the memory for that.
ROWS_PER_COPIED_CELL = 4  # With more rows than this, a second copy of the histogram pays for itself.


class Grid(NamedTuple):
    """A key's bucket is `(key - block.low) >> shift`."""

    shift: Lanes
    last: Lanes  # the bucket of the highest key
    n_buckets: int


class Layout(NamedTuple):
    """How a histogram is filled. The active lanes come first here, so that the others cost nothing."""

    lanes: Lanes  # the block's lane for each of these
    n_lanes: int
    stride: int  # of the keys
    low: Lanes
    shift: Lanes
    second_copy: int  # Every other row is added this many cells further on, since a sum of floats is slow.


@helper
def buckets_of(keys: Pointer, position: int, layout: Layout) -> Lanes:
    return (gather_near(keys, position * layout.stride, layout.lanes) - layout.low) >> layout.shift


class Bucket(NamedTuple):
    """The sums and the weights on the left of a bucket's two edges."""

    sums_before: Pointer
    sums_after: Pointer
    weight_before: Lanes
    weight_after: Lanes


class Cuts(NamedTuple):
    """One cut in each lane. Keys up to `keys` go left."""

    scores: Lanes
    keys: Lanes
    left_weights: Lanes


def search_lanes(criterion: Any, node: Node, block: Block) -> None:
    """Improve `block.best_scores` and its fellows in the active lanes, wherever that could give the best split."""
    spans = where(lane_mask(block.active), block.high - block.low, 0)
    widest, n_cells = largest(spans), criterion.cells_per_bucket
    has_few_keys = (widest < MAX_BUCKETS) & (widest * n_cells < min(EXACT_CELLS_PER_ROW * node.n, block.n_cells // 2))
    if (widest == 1) | (node.n == 2):
        _search_one_cut(criterion, node, block)
    elif (not has_few_keys) & (node.n <= NETWORK_ROWS) & (bit_length(widest) + bit_length(node.n - 1) < 32):
        _keep_better(block, _search_sorted(criterion, node, block))
    else:
        bucket_bits = 31 if has_few_keys else _count_bucket_bits(criterion, node.n, block)
        # Lanes that are not searched get a shift that puts their keys in the first buckets.
        shift = where(lane_mask(block.active), maximum(bit_lengths(spans) - bucket_bits, 0), 31)
        grid = Grid(shift, spans >> shift, largest(spans >> shift) + 1)
        _keep_better(block, _search_edges(criterion, node, block, grid))
        if widest >> bucket_bits:
            _search_inside_buckets(criterion, node, block, grid)
    if block.wants_ceiling & (2 < node.n <= LANES) & criterion.has_one_response() & (not criterion.compares_ratios):
        block.ceiling = _best_of_all_divisions(criterion, node, block) * (1 - TIE / 2)


@helper
def _count_bucket_bits(criterion: Any, n: int, block: Block) -> int:
    """Each bucket costs a score, and each row of a promising one a sort. The sum is least near the root of the rows."""
    balance = math.sqrt(n * max(128 / (criterion.ROWS_PER_BUCKET * criterion.n_channels), 16))
    wanted = max(min(n // criterion.ROWS_PER_BUCKET, int(balance)), 4)
    return bit_length(min(wanted, MAX_BUCKETS, block.n_cells // criterion.cells_per_bucket - 1)) - 1


@helper
def _no_cuts() -> Cuts:
    return Cuts(floats(NO_SCORE), ints(0), floats(0.0))


@helper
def _offer(
    best: Cuts, criterion: Any, node: Node, block: Block, valid: Lanes, keys: Lanes, sums: Pointer, weights: Lanes
) -> Cuts:
    """Judge a cut in each lane, by the sums and the weights on its left, and keep the valid ones that are better."""
    if block.is_restricted:
        valid &= (keys >= block.lowest_cut) & is_allowed(criterion, node, block.limits, block.signs, sums, weights)
    scores = where(valid, criterion.score(node, sums, weights), NO_SCORE)
    is_better = scores > best.scores
    return Cuts(
        maximum(scores, best.scores), where(is_better, keys, best.keys), where(is_better, weights, best.left_weights)
    )


@helper
def _keep_better(block: Block, cuts: Cuts) -> None:
    """Put these cuts in `block.best_scores` and its fellows, in the active lanes where they are better."""
    is_better = lane_mask(block.active) & (cuts.scores > load(block.best_scores, 0))
    store(block.best_scores, 0, where(is_better, cuts.scores, load(block.best_scores, 0)))
    store(block.best_keys, 0, where(is_better, floats(cuts.keys), load(block.best_keys, 0)))
    store(block.best_weights, 0, where(is_better, cuts.left_weights, load(block.best_weights, 0)))


@helper
def _best_of_all_divisions(criterion: Any, node: Node, block: Block) -> float:
    """The best division of the rows is a cut in the order of their targets (Breiman), and each lane tries one."""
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
def _search_one_cut(criterion: Any, node: Node, block: Block) -> None:
    """Random cuts, flags and pairs of rows offer one cut in each lane, whose sums take one pass."""
    if block.has_values:
        weights, n_left = _add_up_values(criterion, node, block)
    else:
        weights, n_left = _add_up_lowest_keys(criterion, node, block)
    valid = leaves_enough(n_left, node.n, block.limits.min_leaf_rows)
    _keep_better(block, _offer(_no_cuts(), criterion, node, block, valid, block.low, block.sums, weights))


@helper
def _add_up_lowest_keys(criterion: Any, node: Node, block: Block) -> tuple[Lanes, Lanes]:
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
def _add_up_values(criterion: Any, node: Node, block: Block) -> tuple[Lanes, Lanes]:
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
            store(block.sums, at, where(is_own, lane_sum(sums), load(block.sums, at)))
            left_weights, left_rows = where(is_own, lane_sum(weights), left_weights), where(is_own, n_left, left_rows)
    return left_weights, left_rows


@helper
def _search_sorted(criterion: Any, node: Node, block: Block) -> Cuts:
    words, row_bits, least = block.words, bit_length(node.n - 1), block.limits.min_leaf_rows
    sort_lanes(block.networks, block.keys, block.low, row_bits, words, node.n)
    best, left_weights = _no_cuts(), floats(0.0)
    criterion.clear(block.sums)
    for i in range(node.n - least):
        positions, keys = load(words, i * LANES) & (1 << row_bits) - 1, load(words, i * LANES) >> row_bits
        weights = by_position(node.weights, positions, node.n)
        left_weights += weights
        criterion.add_rows(node, block.sums, positions, weights)
        if i + 1 >= least:
            valid = keys != load(words, (i + 1) * LANES) >> row_bits
            best = _offer(best, criterion, node, block, valid, keys + block.low, block.sums, left_weights)
    return best


@helper
def _sums_before(criterion: Any, block: Block, bucket: int) -> Pointer:
    """The histogram starts with an empty bucket, so that the first has sums before it too."""
    return ahead(block.cells, bucket * criterion.cells_per_bucket * LANES)


@helper
def _fill_histogram(criterion: Any, node: Node, block: Block, grid: Grid) -> None:
    n_rows = (grid.n_buckets + 1) * criterion.cells_per_bucket
    second_copy = n_rows * ((node.n > ROWS_PER_COPIED_CELL * n_rows) & (2 * n_rows <= block.n_cells))
    second_copy *= criterion.ADDS_FLOATS
    for row in range(n_rows + second_copy):
        store(block.cells, row * LANES, floats(0.0))
    lanes = chosen_first(block.active)
    store(block.words, 0, block.low)
    store(block.words, LANES, grid.shift)
    low, shift = gather_near(block.words, 0, lanes), gather_near(block.words, LANES, lanes)
    layout = Layout(lanes, count_lanes(block.active), block.stride, low, shift, second_copy * LANES)
    criterion.fill_histogram(node, block.keys, _sums_before(criterion, block, 1), layout)
    for row in range(second_copy):
        total = load(block.cells, row * LANES) + load(block.cells, (second_copy + row) * LANES)
        store(block.cells, row * LANES, total)


@helper
def _search_edges(criterion: Any, node: Node, block: Block, grid: Grid) -> Cuts:
    """Fill the histogram, turn it into running sums, and score the cut after each bucket."""
    _fill_histogram(criterion, node, block, grid)
    if block.limits.min_leaf_rows > 1:
        _count_rows(node, block, grid)
    best, left_weights = _no_cuts(), floats(0.0)
    store(block.left_weights, 0, left_weights)
    for bucket in range(grid.n_buckets):
        sums = _sums_before(criterion, block, bucket + 1)
        left_weights += criterion.accumulate(_sums_before(criterion, block, bucket), sums)
        store(block.left_weights, (bucket + 1) * LANES, left_weights)
        valid = grid.last > bucket
        if block.limits.min_leaf_rows > 1:
            valid &= leaves_enough(load(block.left_rows, (bucket + 1) * LANES), node.n, block.limits.min_leaf_rows)
        last_keys = block.low + (ints(bucket + 1) << grid.shift) - 1
        best = _offer(best, criterion, node, block, valid, last_keys, sums, left_weights)
    return best


@helper
def _count_rows(node: Node, block: Block, grid: Grid) -> None:
    """Fill `block.left_rows` with the rows before each bucket."""
    counts, running = block.left_rows, floats(0.0)
    for bucket in range(grid.n_buckets + 1):
        store(counts, bucket * LANES, running)
    for i in range(node.n):
        buckets = (load(block.keys, i * block.stride) - block.low) >> grid.shift
        add_at(bit_length(block.active), ((counts, (buckets + 1) * LANES + lane_numbers(), (1.0,)),))
    for bucket in range(grid.n_buckets + 1):
        running += load(counts, bucket * LANES)
        store(counts, bucket * LANES, running)


@helper
def _mark_promising(criterion: Any, node: Node, block: Block, grid: Grid) -> int:
    """Set `block.words[bucket]` to the bits of the lanes where it could hold the best cut. Returns all such bits."""
    to_beat = load(block.best_scores, 0)
    if not criterion.compares_ratios:  # A lane's best cut matters only if it beats those of all other lanes.
        merits = where(lane_mask(block.active), to_beat * block.discounts, NO_SCORE)
        to_beat = max(largest(merits), block.to_beat, 0.0) / block.discounts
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
def _choose_buckets(block: Block, lane: int, n_words: int, first: int, stop: int) -> bool:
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
def _sort_promising(node: Node, block: Block, lane: int, shift: int, n_words: int) -> int:
    """Put the rows of a lane's promising buckets in `block.column`, in order, and return their number.

    Missing values and zeros pile up at the ends. The lowest key needs no sorting, and no cut comes after the highest.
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
def _search_inside_buckets(criterion: Any, node: Node, block: Block, grid: Grid) -> None:
    lanes_left, n_words = _mark_promising(criterion, node, block, grid), (grid.n_buckets + 31) // 32
    step = n_words if node.n < SWEPT_ROWS else (n_words + 7) // 8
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
def _scan_promising(criterion: Any, node: Node, block: Block, grid: Grid, lane: int, count: int) -> None:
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
