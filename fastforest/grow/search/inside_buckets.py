"""The last round of a large node's search: it sorts and scans the rows of the buckets that could hold a better cut.

`search.histogram` has marked those buckets: `block.words[bucket]` has a bit for each lane in which it is *promising*.
"""

from typing import Any

from fastforest.grow.node import Node
from fastforest.grow.search.block import FeatureBlock
from fastforest.grow.search.buckets import BucketGrid, sums_before
from fastforest.grow.search.runs import Run, scan_run, score_staged
from fastforest.grow.search.sorting import sort_keys
from fastforest.jit.decorators import helper
from fastforest.jit.lane_memory import by_position, chosen_first, load, store
from fastforest.jit.lanes import LANES, count_lanes, first_lane, lane_bits, lane_numbers, pick, where
from fastforest.jit.pointers import ahead

# If much of a larger node has to be sorted, it takes an eighth of its buckets at a time, which bounds the memory.
MAX_ROWS_SORTED_AT_ONCE = 1 << 17


@helper
def search_inside_buckets(criterion: Any, node: Node, block: FeatureBlock, grid: BucketGrid, lanes_left: int) -> None:
    """Improve the best cut of each of these lanes by those inside its promising buckets."""
    n_words = (grid.n_buckets + 31) // 32
    while lanes_left:
        lane = first_lane(lanes_left)
        lanes_left &= lanes_left - 1
        has_many = node.n >= MAX_ROWS_SORTED_AT_ONCE and 8 * _promising_weight(block, grid, lane) > node.weight
        first, step = 0, (n_words + 7) // 8 if has_many else n_words
        while first < n_words:
            if _choose_buckets(block, lane, n_words, first, first + step):
                count = _list_chosen_rows(node, block, lane, pick(grid.shift, lane), n_words)
                _sort_listed_rows(block, lane, count)
                _scan_promising(criterion, node, block, grid, lane, count)
            first += step
    score_staged(criterion, node, block)


@helper
def _promising_weight(block: FeatureBlock, grid: BucketGrid, lane: int) -> float:
    weight, before = 0.0, ahead(block.left_weights, lane)
    for bucket in range(grid.n_buckets):
        weight += (block.words[bucket] >> lane & 1) * (before[(bucket + 1) * LANES] - before[bucket * LANES])
    return weight


@helper
def _choose_buckets(block: FeatureBlock, lane: int, n_words: int, first: int, stop: int) -> bool:
    """Set a lane's bits in `block.promising`, from word `first` to word `stop`. Returns whether there is one.

    As bits, the marks of most nodes are few enough to be looked up in registers.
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
def _list_chosen_rows(node: Node, block: FeatureBlock, lane: int, shift: int, n_words: int) -> int:
    """List in `block.column` the rows whose bit is set in `block.promising`, and return their number.

    Missing values and zeros pile up at the highest key. No cut comes after it, so those rows are left out.
    """
    positions, promising = block.column.positions, block.promising
    low, high, count = pick(block.low, lane), pick(block.high, lane), 0
    for group in range((node.n + LANES - 1) // LANES):
        at = group * LANES
        own = where(lane_numbers() < node.n - at, block.lane_keys(lane, at), high)
        buckets = own - low >> shift
        chosen = lane_bits((by_position(promising, buckets >> 5, n_words) >> (buckets & 31) & 1 != 0) & (own != high))
        store(positions, count, chosen_first(chosen) + at)
        count += count_lanes(chosen)
    return count


@helper
def _sort_listed_rows(block: FeatureBlock, lane: int, count: int) -> None:
    """Give the rows in `block.column` their keys, and sort them. Many may have the lowest key, which needs no sort."""
    values, positions, keys = block.column.values, block.column.positions, ahead(block.keys, lane)
    low, n_lowest = pick(block.low, lane), 0
    for i in range(count if block.promising[0] & 1 else 0):
        position = positions[i]
        positions[i], positions[n_lowest] = positions[n_lowest], position
        n_lowest += keys[position * block.stride] == low
    for i in range(count):
        values[i] = keys[positions[i] * block.stride]
    sort_keys(block.column, n_lowest, count - n_lowest)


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
