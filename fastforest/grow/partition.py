"""Moves a node's rows to its children, without a branch that depends on a row.

The heavier child's rows close up at the front of the node's stretch. The others wait in spare room, and then follow.
Both keep their order, so every node reads the table from its start to its end, which memory serves fastest.
"""

from typing import NamedTuple

from fastforest.grow.node import HIGHEST_KEY, Node, Split
from fastforest.jit.decorators import helper
from fastforest.jit.lane_memory import chosen_first, gather_near, load, store, store_where
from fastforest.jit.lanes import (
    LANES,
    Lanes,
    count_lanes,
    first_lane,
    lane_bits,
    lane_numbers,
    largest,
    maximum,
    minimum,
    pick,
    smallest,
    where,
)
from fastforest.jit.pointers import Pointer, ahead, choose

Group = tuple[Lanes, Lanes, Lanes]  # `LANES` rows, their weights and their targets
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
    stayers = _read(own, 0, chosen_first(staying))  # The others follow them, so a small node needs nothing more.
    if n > LANES:
        _write_some(_read(own, 0, chosen_first(staying ^ _ALL_LANES)), waiting, 0, is_row)
    _write_some(stayers, own, 0, is_row)
    if n > LANES:
        n_waiting = n_first - front
        for group in range((n - 1) // LANES):
            i = n_first + group * LANES
            keys, rows = load(split.keys, i), load(node.rows, i)
            staying = lane_bits(keys <= cut) ^ flip
            leaving = staying ^ _ALL_LANES
            stayers, leavers = _read(own, i, chosen_first(staying)), _read(own, i, chosen_first(leaving))
            _write(stayers, own, front)
            _write(leavers, waiting, n_waiting)
            front, n_waiting = front + count_lanes(staying), n_waiting + count_lanes(leaving)
            left_keys, right_keys = where(keys <= cut, keys, -1), where(keys <= cut, HIGHEST_KEY, keys)
            below_rows, below_keys = where(left_keys > below_keys, rows, below_rows), maximum(left_keys, below_keys)
            above_rows, above_keys = where(right_keys < above_keys, rows, above_rows), minimum(right_keys, above_keys)
        for group in range((n_waiting + LANES - 1) // LANES):
            i = group * LANES
            leavers = load(waiting.rows, i), load(waiting.weights, i), load(waiting.targets, i)
            _write_some(leavers, own, front + i, lane_numbers() < n_waiting - i)
    split.below_key, split.above_key = largest(below_keys), smallest(above_keys)
    split.below_row = pick(below_rows, first_lane(lane_bits(below_keys == split.below_key)))
    split.above_row = pick(above_rows, first_lane(lane_bits(above_keys == split.above_key)))
    return choose(flip == 0, front, n - front), choose(flip == 0, 0, front), choose(flip == 0, front, 0)


@helper
def _read(bag: _Bag, at: int, order: Lanes) -> Group:
    return gather_near(bag.rows, at, order), gather_near(bag.weights, at, order), gather_near(bag.targets, at, order)


@helper
def _write(group: Group, bag: _Bag, at: int) -> None:
    """Write a whole group. Later groups write over the rows that do not belong there."""
    store(bag.rows, at, group[0])
    store(bag.weights, at, group[1])
    store(bag.targets, at, group[2])


@helper
def _write_some(group: Group, bag: _Bag, at: int, is_row: Lanes) -> None:
    """What lies past the last row is kept, since it is still needed."""
    store_where(bag.rows, at, is_row, group[0])
    store_where(bag.weights, at, is_row, group[1])
    store_where(bag.targets, at, is_row, group[2])
