"""Moves a node's rows to its children, without a branch that depends on a row."""

import numpy as np

from fastforest.grow.records import HIGHEST_KEY, Bag
from fastforest.jit.decorators import helper
from fastforest.jit.lanes import (
    LANES,
    Lanes,
    count_lanes,
    first_lane,
    gather_near,
    ints,
    lane_bits,
    largest,
    load,
    maximum,
    minimum,
    pick,
    smallest,
    store,
    where,
)
from fastforest.jit.pointers import Pointer, bare, choose

# For each set of lanes, as bits: those lanes, and then the others.
_LEFT_FIRST = (
    np.argsort(~np.arange(1 << LANES)[:, None] >> np.arange(LANES) & 1, kind="stable").astype(np.int32).ravel()
)


@helper
def partition(source: Bag, target: Bag, keys: Pointer, n: int, cut: int) -> tuple[int, int, int]:
    """Move rows with keys up to `cut` to the front of `target` and the others to its back.

    Returns how many went left, and the rows on either side of the cut.
    """
    front, back = 0, n
    below, above = 0, 1 << 62  # each a key and its row
    for i in range(n % LANES):
        goes_left, row = keys[i] <= cut, source.rows[i]
        place = choose(goes_left, front, back - 1)
        target.rows[place], target.weights[place], target.targets[place] = row, source.weights[i], source.targets[i]
        front += goes_left
        back -= 1 - goes_left
        keyed_row = keys[i] * (1 << 31) + row
        below, above = max(below, choose(goes_left, keyed_row, 0)), min(above, choose(goes_left, 1 << 62, keyed_row))
    if n >= LANES:
        below_keys, above_keys, below_rows, above_rows = ints(0), ints(HIGHEST_KEY), ints(0), ints(0)
        for group in range(n // LANES):
            # Each group is written whole to both ends of the gap, which is a whole number of groups wide.
            i = n % LANES + group * LANES
            group_keys, rows = load(keys, i), load(source.rows, i)
            lefts = lane_bits(group_keys <= cut)
            order = load(bare(_LEFT_FIRST), lefts * LANES)
            _to_both_ends(source.rows, i, order, target.rows, front, back)
            _to_both_ends(source.weights, i, order, target.weights, front, back)
            _to_both_ends(source.targets, i, order, target.targets, front, back)
            front += count_lanes(lefts)
            back -= LANES - count_lanes(lefts)
            left_keys, right_keys = (
                where(group_keys <= cut, group_keys, 0),
                where(group_keys <= cut, HIGHEST_KEY, group_keys),
            )
            below_rows, below_keys = where(left_keys > below_keys, rows, below_rows), maximum(left_keys, below_keys)
            above_rows, above_keys = where(right_keys < above_keys, rows, above_rows), minimum(right_keys, above_keys)
        below = max(below, _keyed_row(below_keys, below_rows, largest(below_keys)))
        above = min(above, _keyed_row(above_keys, above_rows, smallest(above_keys)))
    return front, below & (1 << 31) - 1, above & (1 << 31) - 1


@helper
def _to_both_ends(source: Pointer, start: int, order: Lanes, target: Pointer, front: int, back: int) -> None:
    moved = gather_near(source, start, order)
    store(target, front, moved)
    store(target, back - LANES, moved)


@helper
def _keyed_row(keys: Lanes, rows: Lanes, key: int) -> int:
    return key * (1 << 31) + pick(rows, first_lane(lane_bits(keys == key)))
