"""The cuts of extremely randomised trees: one threshold a feature, drawn evenly between its ends in the node."""

from typing import Any, NamedTuple

import numpy as np

from fastforest.data.rank_table import RankTable
from fastforest.grow.records import HIGHEST_KEY, Node
from fastforest.grow.splits.pieces import between
from fastforest.jit.decorators import helper
from fastforest.jit.lanes import (
    LANES,
    Lanes,
    first_lane,
    ints,
    lane_bits,
    load,
    maximum,
    minimum,
    pick,
    store,
    where,
)
from fastforest.jit.pointers import Pointer, value_at
from fastforest.jit.random import uniform


class RandomCuts(NamedTuple):
    thresholds: Pointer  # of each lane, and then of the best so far
    last_left: Pointer  # of each lane, the highest key known to go left
    first_right: Pointer


def new_random_cuts() -> RandomCuts:
    return RandomCuts(np.zeros(LANES + 1), *np.zeros((2, LANES), np.int32))


@helper
def key_by_side(
    cuts: RandomCuts, table: RankTable, node: Node, work: Any, features: Lanes, active: int, ordered: int
) -> None:
    """Draw a threshold for each active lane, and replace its keys by 1 for left and 2 for right.

    The keys of the `ordered` lanes are positions of levels, from 1. The others are ranks, which stand for values.
    """
    keys, rows = work.block.keys, node.bag.rows
    low, high, lowest_at, highest_at = ints(HIGHEST_KEY), ints(0), ints(0), ints(0)
    for i in range(node.n):
        key = load(keys, i * LANES)
        known = where(key == 0, HIGHEST_KEY, key)
        lowest_at, highest_at = where(known < low, ints(i), lowest_at), where(key > high, ints(i), highest_at)
        low, high = minimum(low, known), maximum(high, key)
    store(cuts.last_left, 0, low)
    store(cuts.first_right, 0, high)
    for lane in range(LANES):
        if ordered >> lane & 1:
            cuts.thresholds[lane] = between(pick(low, lane) - 1.0, pick(high, lane) - 1.0, uniform(work.random))
            cuts.last_left[lane] = int(cuts.thresholds[lane]) + 1
        elif active >> lane & 1:
            lowest = value_at(table.matrix, rows[pick(lowest_at, lane)], pick(features, lane))
            highest = value_at(table.matrix, rows[pick(highest_at, lane)], pick(features, lane))
            cuts.thresholds[lane] = between(lowest, highest, uniform(work.random))

    # Only a rank between the two bounds needs its value looked up, and each such rank narrows them.
    for i in range(node.n):
        key = load(keys, i * LANES)
        undecided = lane_bits((key > load(cuts.last_left, 0)) & (key < load(cuts.first_right, 0))) & active & ~ordered
        while undecided:
            lane = first_lane(undecided)
            undecided &= undecided - 1
            goes_left = value_at(table.matrix, rows[i], pick(features, lane)) <= cuts.thresholds[lane]
            (cuts.last_left if goes_left else cuts.first_right)[lane] = keys[i * LANES + lane]
    last_left = load(cuts.last_left, 0)
    for i in range(node.n):
        key = load(keys, i * LANES)
        store(keys, i * LANES, where(key > last_left, 2, minimum(key, 1)))
