"""Moves a node's rows to its children, in place and without a branch that depends on a row.

Three groups of rows are lifted out first, which leaves a gap at each end. Every group is written whole to both gaps,
with its rows in order of their side, and later groups write over those that went to the wrong end. The next group is
read from beside the narrower gap, so that both stay wide enough.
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
    ints,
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
from fastforest.jit.pointers import choose

_ALL_LANES = (1 << LANES) - 1


class _Group(NamedTuple):
    """`LANES` rows, with those that go right at the end."""

    rows: Lanes
    weights: Lanes
    targets: Lanes
    n_left: int
    n_right: int


class _Nearest(NamedTuple):
    """In each lane, the rows that lie closest to the cut on either side."""

    below_keys: Lanes
    below_rows: Lanes
    above_keys: Lanes
    above_rows: Lanes


@helper
def partition(node: Node, split: Split) -> int:
    """Move the rows that go left to the front and the others to the back. Returns how many went left."""
    n, n_first = node.n, (node.n - 1) % LANES + 1  # The first group takes the rows that are left over.
    nearest = _Nearest(ints(-1), ints(0), ints(HIGHEST_KEY), ints(0))
    if n <= LANES:
        lefts, _, nearest = _judge(node, split, 0, n, nearest)
        order, is_row, front = chosen_first(lefts), lane_numbers() < n, count_lanes(lefts)
        store(node.rows, 0, where(is_row, gather_near(node.rows, 0, order), load(node.rows, 0)))
        store(node.weights, 0, where(is_row, gather_near(node.weights, 0, order), load(node.weights, 0)))
        store(node.targets, 0, where(is_row, gather_near(node.targets, 0, order), load(node.targets, 0)))
    else:
        first, nearest = _lift(node, split, 0, n_first, nearest)
        second, nearest = _lift(node, split, n_first, LANES, nearest)
        last, nearest = _lift(node, split, n - LANES, LANES, nearest)
        front, back = _put_down(node, first, 0, n)
        unread, unread_end = n_first + LANES, n - LANES
        for _ in range((n - 1) // LANES - 2):
            is_front_narrow = unread - front <= LANES
            group, nearest = _lift(node, split, choose(is_front_narrow, unread, unread_end - LANES), LANES, nearest)
            unread, unread_end = unread + LANES * is_front_narrow, unread_end - LANES + LANES * is_front_narrow
            front, back = _put_down(node, group, front, back)
        front, back = _put_down(node, second, front, back)
        if n > 2 * LANES:  # Otherwise the second group was the last.
            front, back = _put_down(node, last, front, back)
    split.below_key, split.above_key = largest(nearest.below_keys), smallest(nearest.above_keys)
    split.below_row = pick(nearest.below_rows, first_lane(lane_bits(nearest.below_keys == split.below_key)))
    split.above_row = pick(nearest.above_rows, first_lane(lane_bits(nearest.above_keys == split.above_key)))
    return front


@helper
def _judge(node: Node, split: Split, start: int, count: int, nearest: _Nearest) -> tuple[int, int, _Nearest]:
    """The bits of the rows that go left and of those that go right, among `count` from `start` on."""
    keys, rows, is_row = load(split.keys, start), load(node.rows, start), lane_numbers() < count
    goes_left, goes_right = is_row & (keys <= split.key), is_row & (keys > split.key)
    left_keys, right_keys = where(goes_left, keys, -1), where(goes_right, keys, HIGHEST_KEY)
    nearest = _Nearest(
        maximum(left_keys, nearest.below_keys),
        where(left_keys > nearest.below_keys, rows, nearest.below_rows),
        minimum(right_keys, nearest.above_keys),
        where(right_keys < nearest.above_keys, rows, nearest.above_rows),
    )
    return lane_bits(goes_left), lane_bits(goes_right), nearest


@helper
def _lift(node: Node, split: Split, start: int, count: int, nearest: _Nearest) -> tuple[_Group, _Nearest]:
    _, rights, nearest = _judge(node, split, start, count, nearest)
    order, n_right = chosen_first(rights ^ _ALL_LANES), count_lanes(rights)
    rows, weights = gather_near(node.rows, start, order), gather_near(node.weights, start, order)
    return _Group(rows, weights, gather_near(node.targets, start, order), count - n_right, n_right), nearest


@helper
def _put_down(node: Node, group: _Group, front: int, back: int) -> tuple[int, int]:
    """Write a group to the gaps that start at `front` and end at `back`, and return their new edges."""
    for start in (front, back - LANES):
        store(node.rows, start, group.rows)
        store(node.weights, start, group.weights)
        store(node.targets, start, group.targets)
    return front + group.n_left, back - group.n_right
