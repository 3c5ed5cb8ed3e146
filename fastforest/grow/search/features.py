"""Draws a node's features from a table of ranks, and hands them to the criterion `LANES` at a time."""

from typing import Any, NamedTuple

from fastforest.data.rank_table import SHORT_ROW, WINDOW, RankTable
from fastforest.grow.criteria.pieces import search_lanes
from fastforest.grow.records import HIGHEST_KEY, NO_SCORE, Cut, Limits, Node, Split
from fastforest.grow.search.sorting import Column, rank_lane, sort_column
from fastforest.grow.splits.paths import spent_lanes
from fastforest.grow.splits.pieces import find_split, keep_lane, learned_lanes, rekey
from fastforest.jit.decorators import helper, piece
from fastforest.jit.lanes import (
    LANES,
    Lanes,
    can_shuffle,
    count_lanes,
    first_lane,
    gather,
    gather_near,
    ints,
    lane_bits,
    load,
    maximum,
    minimum,
    pick,
    store,
    where,
)
from fastforest.jit.pointers import Pointer, Strided, ahead, bit_length, is_raised, prefetch, value_at
from fastforest.jit.random import draw_into_place

AHEAD = 16  # rows between a prefetch and its use


class UnrankedTable(NamedTuple):
    """A table so wide that few of its values are ever read. Each node ranks those that it draws."""

    n_features: int
    matrix: Strided
    column: Column


@helper
def _shuffle_out(row: Pointer, row_bytes: int, words: Lanes, shifts: Lanes) -> Lanes:
    """The bits of a short row from the `shifts`-th of the `words`-th int32 on."""
    first, second = gather_near(row, 0, words), gather_near(row, 0, words + 1)
    for window in range(1, SHORT_ROW // WINDOW):
        if row_bytes > window * WINDOW:
            start = min(window * LANES, (row_bytes + 3) // 4 - LANES)  # so as not to reach into a cache line too many
            first = where(words >= start, gather_near(row, 4 * start, words - start), first)
            second = where(words + 1 >= start, gather_near(row, 4 * start, words + 1 - start), second)
    return first >> shifts | second << 1 << ints(31) - shifts


@piece
def gather_keys(table: RankTable, rows: Pointer, n: int, features: Lanes, keys: Pointer) -> tuple[Lanes, Lanes]:
    """Fill `keys` with the ranks of some rows, and return the lowest and the highest."""
    ranks, row_bytes = table.ranks, table.row_bytes
    offsets, shifts = gather(table.offsets, features), gather(table.shifts, features)
    masks, lowest = gather(table.masks, features), gather(table.lowest, features)
    low, high, n_uncached = ints(HIGHEST_KEY), ints(0), n - AHEAD if n > table.cached_rows else 0
    if n >= table.by_column.least_rows:
        starts, sizes = gather(table.by_column.starts, features), gather(table.by_column.sizes, features)
        for i in range(n):
            found = (gather(table.by_column.ranks, starts + sizes * rows[i]) & masks) + lowest
            low, high = _keep_keys(found, keys, i, low, high)
    elif can_shuffle(ranks) and row_bytes <= SHORT_ROW:
        words, shifts = offsets >> 2, shifts + (offsets & 3) * 8
        for i in range(n):
            if i < n_uncached:
                prefetch(ranks, rows[i + AHEAD] * row_bytes)
                prefetch(ranks, rows[i + AHEAD] * row_bytes + max(row_bytes, WINDOW) - 1)
            bits = _shuffle_out(ahead(ranks, rows[i] * row_bytes), row_bytes, words, shifts)
            low, high = _keep_keys((bits & masks) + lowest, keys, i, low, high)
    else:
        for i in range(n):
            if i < n_uncached:
                for lane in range(LANES):
                    prefetch(ranks, rows[i + AHEAD] * row_bytes + pick(offsets, lane))
            bits = gather(ahead(ranks, rows[i] * row_bytes), offsets) >> shifts
            low, high = _keep_keys((bits & masks) + lowest, keys, i, low, high)
    return low, high


@helper
def _keep_keys(found: Lanes, keys: Pointer, i: int, low: Lanes, high: Lanes) -> tuple[Lanes, Lanes]:
    store(keys, i * LANES, found)
    return minimum(low, found), maximum(high, found)


@gather_keys.register(UnrankedTable)
def _rank_keys(table: UnrankedTable, rows: Pointer, n: int, features: Lanes, keys: Pointer) -> tuple[Lanes, Lanes]:
    values, positions = table.column
    for lane in range(LANES):
        for i in range(n):
            values[i] = value_at(table.matrix, rows[i], pick(features, lane))
        n_known = 0
        for i in range(n):
            values[n_known], positions[n_known] = values[i], i
            n_known += values[i] == values[i]
        sort_column(table.column, n_known)
        rank_lane(table.column, n_known, keys, n, lane)
    return key_range(keys, n)


@helper
def key_range(keys: Pointer, n: int) -> tuple[Lanes, Lanes]:
    low, high = ints(HIGHEST_KEY), ints(0)
    for i in range(n):
        low, high = minimum(low, load(keys, i * LANES)), maximum(high, load(keys, i * LANES))
    return low, high


@helper
def _move_keys(keys: Pointer, n: int, old: Lanes, new: Lanes) -> Lanes:
    """Replace a key in each lane, and return the lowest keys."""
    low = ints(HIGHEST_KEY)
    for i in range(n):
        moved = load(keys, i * LANES)
        moved = where(moved == old, new, moved)
        store(keys, i * LANES, moved)
        low = minimum(low, moved)
    return low


@find_split.register(RankTable, UnrankedTable)
def _find_split(
    table: Any, kinds: Any, criterion: Any, node: Node, work: Any, limits: Limits, n_constant: int
) -> Split:
    # `order` is [ known to be constant | drawn for this node | not drawn yet ]. Below this node only the part past its
    # constants is ever shuffled, so its sibling still finds the parent's constants in place.
    order, keys = work.order, work.block.keys
    best, best_feature, missing_key = Cut(NO_SCORE, 0, 0, 0.0), -1, -1
    drawn, learned = n_constant, learned_lanes(kinds)
    wanted = limits.max_features
    while not is_raised(work.block.cancelled):
        n_lanes = min(LANES, table.n_features - drawn) if wanted else 0
        if n_lanes:
            draw_into_place(work.random, order, drawn, drawn + n_lanes, table.n_features)
            features = load(order, drawn)
            low, high = gather_keys(table, node.bag.rows, node.n, features, keys)
            filled = (1 << n_lanes) - 1
            varying = lane_bits(low < high) & filled & ~spent_lanes(work.paths, node.number, features)
            constant = filled & ~varying
            while constant:
                i = drawn + first_lane(constant)
                order[i], order[n_constant] = order[n_constant], order[i]
                n_constant += 1
                constant &= constant - 1
            active = varying
            for _ in range(count_lanes(varying) - wanted):
                active &= ~(1 << bit_length(active) - 1)
            wanted -= count_lanes(active)
            drawn += n_lanes
        elif learned:
            features, low, high, active, learned = ints(-1), ints(0), ints(0), learned, 0
        else:
            break
        low, high = rekey(kinds, table, node, work, features, active, low, high)
        # Any cut that parts two rows is as good as the next. The draws go on, as they would for repeated rows.
        active &= lane_bits(low < high) if (node.n > 2) | (best_feature < 0) else 0

        # Missing values are searched as the highest key, and then again as the lowest.
        gaps, stand_in, top = active & lane_bits(low == 0), high + 1, high
        if gaps:
            low, top = _move_keys(keys, node.n, ints(0), stand_in), where(low == 0, stand_in, high)
        while active:
            cut = search_lanes(criterion, node, work.block, features, active, low, top, limits, best)
            # Missing alone on the left repeats missing alone on the right, and could win only by rounding.
            if (cut.score > best.score) & (cut.key != pick(stand_in, cut.lane)):
                best, best_feature = cut, keep_lane(kinds, cut.lane, pick(features, cut.lane))
                missing_key = pick(stand_in, cut.lane) if gaps >> cut.lane & 1 else -1
                for i in range(node.n):
                    work.keys[i] = keys[i * LANES + cut.lane]
            active = gaps & lane_bits((stand_in > high) & (low < high))
            if active:
                lowest = ints(0) if limits.is_constrained else low - 1  # by 0 the scan knows them, and skips that cut
                low, stand_in, top = _move_keys(keys, node.n, stand_in, lowest), lowest, high
    return Split(best, best_feature, missing_key, n_constant)
