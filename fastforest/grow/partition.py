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
    lane_bits,
    lane_numbers,
    largest,
    load,
    maximum,
    minimum,
    pick,
    smallest,
    store,
    where,
)
from fastforest.jit.pointers import Pointer


class Bag(NamedTuple):
    """Room for rows, with their weights and targets."""

    rows: Pointer
    weights: Pointer
    targets: Pointer


@helper
def partition(node: Node, split: Split, target: Bag) -> int:
    """Move the rows that go left to the front of `target` and the others to its back. Returns how many went left."""
    # The first group takes the rows that are left over, so the gap between the two ends stays a whole number of groups.
    cut, n, n_first = split.key, node.n, (node.n - 1) % LANES + 1
    keys, rows, is_row = load(split.keys, 0), load(node.rows, 0), lane_numbers() < n_first
    goes_left, goes_right = is_row & (keys <= cut), is_row & (keys > cut)
    below_keys, below_rows = where(goes_left, keys, -1), rows
    above_keys, above_rows = where(goes_right, keys, HIGHEST_KEY), rows
    front, back = count_lanes(lane_bits(goes_left)), n - count_lanes(lane_bits(goes_right))
    if n <= LANES:
        order = chosen_first(lane_bits(goes_left))
        _move_few(node.rows, order, target.rows, is_row)
        _move_few(node.weights, order, target.weights, is_row)
        _move_few(node.targets, order, target.targets, is_row)
    else:
        _move_group(node, 0, chosen_first(lane_bits(goes_right) ^ (1 << LANES) - 1), target, 0, n)
        for group in range((n - 1) // LANES):
            i = n_first + group * LANES
            keys, rows = load(split.keys, i), load(node.rows, i)
            lefts = lane_bits(keys <= cut)
            _move_group(node, i, chosen_first(lefts), target, front, back)
            front += count_lanes(lefts)
            back -= LANES - count_lanes(lefts)
            left_keys, right_keys = where(keys <= cut, keys, -1), where(keys <= cut, HIGHEST_KEY, keys)
            below_rows, below_keys = where(left_keys > below_keys, rows, below_rows), maximum(left_keys, below_keys)
            above_rows, above_keys = where(right_keys < above_keys, rows, above_rows), minimum(right_keys, above_keys)
    split.below_key, split.above_key = largest(below_keys), smallest(above_keys)
    split.below_row = pick(below_rows, first_lane(lane_bits(below_keys == split.below_key)))
    split.above_row = pick(above_rows, first_lane(lane_bits(above_keys == split.above_key)))
    return front


@helper
def _move_few(source: Pointer, order: Lanes, target: Pointer, is_row: Lanes) -> None:
    """What lies past the node's end belongs to other nodes, and is kept."""
    store(target, 0, where(is_row, gather_near(source, 0, order), load(target, 0)))


@helper
def _move_group(node: Node, start: int, order: Lanes, target: Bag, front: int, back: int) -> None:
    """Write a whole group to both ends of the gap. Later groups write over the rows that went to the wrong end."""
    _to_both_ends(node.rows, start, order, target.rows, front, back)
    _to_both_ends(node.weights, start, order, target.weights, front, back)
    _to_both_ends(node.targets, start, order, target.targets, front, back)


@helper
def _to_both_ends(source: Pointer, start: int, order: Lanes, target: Pointer, front: int, back: int) -> None:
    moved = gather_near(source, start, order)
    store(target, front, moved)
    store(target, back - LANES, moved)
