"""Moves a node's rows to its children, without a branch that depends on a row.

The heavier child's rows are packed at the front of the node's range. The others wait in a buffer, and then follow.
Both keep their order, so every node reads the table from its start to its end, which memory serves fastest.
"""

from typing import NamedTuple

import numpy as np

from fastforest.grow.node import HIGHEST_KEY, Node, Split
from fastforest.jit.decorators import helper
from fastforest.jit.lane_memory import chosen_first, gather_near, load, store, store_apart, store_where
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


class _RowArrays(NamedTuple):
    """Three parallel arrays: rows, their weights and their targets."""

    rows: Pointer
    weights: Pointer
    targets: Pointer


@helper
def partition(node: Node, split: Split, spare: Pointer, has_weights: bool) -> tuple[int, int, int]:
    """Reorder a node's rows by its split, and note in `split` the rows on either side of the cut.

    Returns the left child's number of rows, and the positions where the left and the right child start.

    `spare` holds at least `2 * (node.n + LANES)` floats. `split.keys` are written over. Without `has_weights`, all
    weights are equal, so they need not move.
    """
    needs_neighbours = np.isnan(split.threshold) | (split.missing_key >= 0)
    cut, n, n_first = split.key, node.n, (node.n - 1) % LANES + 1  # The first group takes the rows that are left over.
    flip = choose(2 * split.left_weight >= node.weight, 0, _ALL_LANES)
    own, waiting = (
        _RowArrays(node.rows, node.weights, node.targets),
        _RowArrays(split.keys, spare, ahead(spare, n + LANES)),
    )
    keys, rows, is_row = load(split.keys, 0), load(node.rows, 0), lane_numbers() < n_first
    below_keys, below_rows = where(is_row & (keys <= cut), keys, -1), rows
    above_keys, above_rows = where(is_row & (keys > cut), keys, HIGHEST_KEY), rows
    staying = (lane_bits(keys <= cut) ^ flip) & lane_bits(is_row)
    front = count_lanes(staying)
    kept_rows = _read(own, 0, chosen_first(staying))  # The others follow them, so a small node needs nothing more.
    if n > LANES:
        _write_some(_read(own, 0, chosen_first(staying ^ _ALL_LANES)), waiting, 0, is_row, has_weights)
    _write_some(kept_rows, own, 0, is_row, has_weights)
    if n > LANES:
        n_waiting, next_keys = n_first - front, load(split.keys, n_first)
        next_staying = lane_bits(next_keys <= cut) ^ flip
        for group in range((n - 1) // LANES):
            i = n_first + group * LANES
            keys, staying, rows = next_keys, next_staying, load(node.rows, i)
            # Some processors hold back every read until they know where the earlier writes go, so this looks ahead.
            next_keys = load(split.keys, i + LANES)
            next_staying = lane_bits(next_keys <= cut) ^ flip
            weights, targets = load(node.weights, i), load(node.targets, i)
            store_apart(rows, staying, ahead(own.rows, front), ahead(waiting.rows, n_waiting))
            if has_weights:
                store_apart(weights, staying, ahead(own.weights, front), ahead(waiting.weights, n_waiting))
            store_apart(targets, staying, ahead(own.targets, front), ahead(waiting.targets, n_waiting))
            front, n_waiting = front + count_lanes(staying), n_waiting + LANES - count_lanes(staying)
            if not needs_neighbours:
                continue
            left_keys, right_keys = where(keys <= cut, keys, -1), where(keys <= cut, HIGHEST_KEY, keys)
            below_rows, below_keys = where(left_keys > below_keys, rows, below_rows), maximum(left_keys, below_keys)
            above_rows, above_keys = where(right_keys < above_keys, rows, above_rows), minimum(right_keys, above_keys)
        n_whole = n_waiting & -LANES
        for group in range(n_waiting // LANES):
            _write(_load(waiting, group * LANES), own, front + group * LANES, has_weights)
        _write_some(_load(waiting, n_whole), own, front + n_whole, lane_numbers() < n_waiting - n_whole, has_weights)
    split.below_key, split.above_key = largest(below_keys), smallest(above_keys)
    split.below_row = pick(below_rows, first_lane(lane_bits(below_keys == split.below_key)))
    split.above_row = pick(above_rows, first_lane(lane_bits(above_keys == split.above_key)))
    return choose(flip == 0, front, n - front), choose(flip == 0, 0, front), choose(flip == 0, front, 0)


@helper
def partition_rows(node: Node, split: Split) -> tuple[int, int, int]:
    """`partition` for a split that has its threshold, and rows whose weights are all 1 and whose targets play no part.

    Only the rows move, the left child's to the front. `split.keys` are written over.
    """
    rows, keys, cut, n, n_left, n_right = node.rows, split.keys, split.key, node.n, 0, 0
    for group in range(n // LANES):
        staying = lane_bits(load(keys, group * LANES) <= cut)
        store_apart(load(rows, group * LANES), staying, ahead(rows, n_left), ahead(keys, n_right))
        n_left, n_right = n_left + count_lanes(staying), n_right + LANES - count_lanes(staying)
    for i in range(n & -LANES, n):
        row, is_left = rows[i], keys[i] <= cut
        rows[n_left], keys[n_right] = row, row
        n_left, n_right = n_left + is_left, n_right + (not is_left)
    for i in range(n_right):
        rows[n_left + i] = keys[i]
    split.above_key = HIGHEST_KEY
    return n_left, 0, n_left


@helper
def _read(arrays: _RowArrays, at: int, order: Lanes) -> Group:
    """The `LANES` rows from `at` on, in the given order."""
    return (
        gather_near(arrays.rows, at, order),
        gather_near(arrays.weights, at, order),
        gather_near(arrays.targets, at, order),
    )


@helper
def _load(arrays: _RowArrays, at: int) -> Group:
    return load(arrays.rows, at), load(arrays.weights, at), load(arrays.targets, at)


@helper
def _write(group: Group, arrays: _RowArrays, at: int, has_weights: bool) -> None:
    store(arrays.rows, at, group[0])
    if has_weights:
        store(arrays.weights, at, group[1])
    store(arrays.targets, at, group[2])


@helper
def _write_some(group: Group, arrays: _RowArrays, at: int, is_row: Lanes, has_weights: bool) -> None:
    """Write only the lanes that hold rows, since what lies past the last row belongs to another node."""
    store_where(arrays.rows, at, is_row, group[0])
    if has_weights:
        store_where(arrays.weights, at, is_row, group[1])
    store_where(arrays.targets, at, is_row, group[2])
