"""Moves a node's rows to its children, without a branch that depends on a row.

The heavier child's rows close up at the front of the node's stretch. The others wait in spare room, and then follow.
Both keep their order, so every node reads the table from its start to its end, which memory serves fastest.
"""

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
from fastforest.jit.pointers import Pointer, ahead, choose

_ALL_LANES = (1 << LANES) - 1


class _Bag(NamedTuple):
    """Room for rows, with their weights and targets."""

    rows: Pointer
    weights: Pointer
    targets: Pointer


@helper
def partition(node: Node, split: Split, spare: Pointer) -> tuple[int, int, int]:
    """Returns the left child's number of rows, and the positions where the left and the right child start.

    `spare` has room for `2 * (node.n + LANES)` floats. `split.keys` are written over.
    """
    cut, n, n_first = split.key, node.n, (node.n - 1) % LANES + 1  # The first group takes the rows that are left over.
    flip = choose(2 * split.left_weight >= node.weight, 0, _ALL_LANES)
    own, waiting = _Bag(node.rows, node.weights, node.targets), _Bag(split.keys, spare, ahead(spare, n + LANES))
    keys, rows, is_row = load(split.keys, 0), load(node.rows, 0), lane_numbers() < n_first
    below_keys, below_rows = where(is_row & (keys <= cut), keys, -1), rows
    above_keys, above_rows = where(is_row & (keys > cut), keys, HIGHEST_KEY), rows
    staying = (lane_bits(keys <= cut) ^ flip) & lane_bits(is_row)
    front = count_lanes(staying)
    if n > LANES:
        _copy_some(own, 0, chosen_first(staying ^ _ALL_LANES), waiting, 0, is_row)
    _copy_some(own, 0, chosen_first(staying), own, 0, is_row)
    if n > LANES:
        for group in range((n - 1) // LANES):
            i = n_first + group * LANES
            keys, rows = load(split.keys, i), load(node.rows, i)
            staying = lane_bits(keys <= cut) ^ flip
            _copy(own, i, chosen_first(staying ^ _ALL_LANES), waiting, i - front)
            _copy(own, i, chosen_first(staying), own, front)
            front += count_lanes(staying)
            left_keys, right_keys = where(keys <= cut, keys, -1), where(keys <= cut, HIGHEST_KEY, keys)
            below_rows, below_keys = where(left_keys > below_keys, rows, below_rows), maximum(left_keys, below_keys)
            above_rows, above_keys = where(right_keys < above_keys, rows, above_rows), minimum(right_keys, above_keys)
        for group in range((n - front + LANES - 1) // LANES):
            i = group * LANES
            _copy_some(waiting, i, lane_numbers(), own, front + i, lane_numbers() < n - front - i)
    split.below_key, split.above_key = largest(below_keys), smallest(above_keys)
    split.below_row = pick(below_rows, first_lane(lane_bits(below_keys == split.below_key)))
    split.above_row = pick(above_rows, first_lane(lane_bits(above_keys == split.above_key)))
    return choose(flip == 0, front, n - front), choose(flip == 0, 0, front), choose(flip == 0, front, 0)


@helper
def _copy(source: _Bag, start: int, order: Lanes, target: _Bag, at: int) -> None:
    """Copy a whole group in a new order. Later groups write over the rows that do not belong there."""
    store(target.rows, at, gather_near(source.rows, start, order))
    store(target.weights, at, gather_near(source.weights, start, order))
    store(target.targets, at, gather_near(source.targets, start, order))


@helper
def _copy_some(source: _Bag, start: int, order: Lanes, target: _Bag, at: int, is_row: Lanes) -> None:
    """The same, but what lies past the last row is kept, since it is still needed."""
    store(target.rows, at, where(is_row, gather_near(source.rows, start, order), load(target.rows, at)))
    store(target.weights, at, where(is_row, gather_near(source.weights, start, order), load(target.weights, at)))
    store(target.targets, at, where(is_row, gather_near(source.targets, start, order), load(target.targets, at)))
