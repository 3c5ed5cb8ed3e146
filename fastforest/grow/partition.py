"""Moves a node's rows to its children, without a branch that depends on a row."""

from typing import NamedTuple

from fastforest.grow.node import HIGHEST_KEY, Node, Split
from fastforest.jit.decorators import helper
from fastforest.jit.lanes import (
    LANES,
    Lanes,
    chosen_first,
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
from fastforest.jit.pointers import Pointer, choose

_ROW_MASK = (1 << 31) - 1  # A key above a row's number makes one integer, whose maximum or minimum finds both.


class Bag(NamedTuple):
    """Room for rows, with their weights and targets."""

    rows: Pointer
    weights: Pointer
    targets: Pointer


@helper
def partition(node: Node, split: Split, target: Bag) -> int:
    """Move the rows that go left to the front of `target` and the others to its back. Returns how many went left."""
    keys, cut, n = split.keys, split.key, node.n
    front, back, below, above = 0, n, 0, 1 << 62
    for i in range(n % LANES):
        goes_left, row = keys[i] <= cut, node.rows[i]
        place = choose(goes_left, front, back - 1)
        target.rows[place], target.weights[place], target.targets[place] = row, node.weights[i], node.targets[i]
        front += goes_left
        back -= 1 - goes_left
        keyed_row = keys[i] * (1 << 31) + row
        below, above = max(below, choose(goes_left, keyed_row, 0)), min(above, choose(goes_left, 1 << 62, keyed_row))
    if n >= LANES:
        below_keys, above_keys, below_rows, above_rows = ints(0), ints(HIGHEST_KEY), ints(0), ints(0)
        for group in range(n // LANES):
            # Each group is written whole to both ends of the gap, which is a whole number of groups wide.
            i = n % LANES + group * LANES
            group_keys, rows = load(keys, i), load(node.rows, i)
            lefts = lane_bits(group_keys <= cut)
            order = chosen_first(lefts)
            _to_both_ends(node.rows, i, order, target.rows, front, back)
            _to_both_ends(node.weights, i, order, target.weights, front, back)
            _to_both_ends(node.targets, i, order, target.targets, front, back)
            front += count_lanes(lefts)
            back -= LANES - count_lanes(lefts)
            left_keys = where(group_keys <= cut, group_keys, 0)
            right_keys = where(group_keys <= cut, HIGHEST_KEY, group_keys)
            below_rows, below_keys = where(left_keys > below_keys, rows, below_rows), maximum(left_keys, below_keys)
            above_rows, above_keys = where(right_keys < above_keys, rows, above_rows), minimum(right_keys, above_keys)
        below = max(below, _keyed_row(below_keys, below_rows, largest(below_keys)))
        above = min(above, _keyed_row(above_keys, above_rows, smallest(above_keys)))
    split.below_key, split.below_row = below >> 31, below & _ROW_MASK
    split.above_key, split.above_row = above >> 31, above & _ROW_MASK
    return front


@helper
def _to_both_ends(source: Pointer, start: int, order: Lanes, target: Pointer, front: int, back: int) -> None:
    moved = gather_near(source, start, order)
    store(target, front, moved)
    store(target, back - LANES, moved)


@helper
def _keyed_row(keys: Lanes, rows: Lanes, key: int) -> int:
    return key * (1 << 31) + pick(rows, first_lane(lane_bits(keys == key)))
