"""Squared error of one output. Its one channel sums the residuals about the node's mean."""

from typing import NamedTuple

import numpy as np

from fastforest.kernels.block import Block, Grid
from fastforest.kernels.criteria.pieces import (
    channel_term,
    left_before,
    may_beat,
    record_leaf,
    score_buckets,
    score_sorted,
    summarise,
)
from fastforest.kernels.jit import helper
from fastforest.kernels.lanes import (
    LANES,
    Lanes,
    add_at,
    floats,
    gather,
    lane_numbers,
    load,
    maximum,
    minimum,
    store,
    unzip,
)
from fastforest.kernels.memory import Pointer
from fastforest.kernels.records import Bag, Leaves, Node


class SquaredError(NamedTuple):
    labels: Pointer  # all zero
    residuals: Pointer
    totals: Pointer


def new_squared_error(n_rows: int) -> SquaredError:
    return SquaredError(np.zeros(n_rows, np.int32), np.empty(n_rows), np.zeros(1 + LANES))


@summarise.register(SquaredError)
def _summarise(criterion: SquaredError, number: int, bag: Bag, n: int) -> Node:
    first = lowest = highest = bag.targets[0]
    weight, offset = 0.0, 0.0
    for i in range(n):
        weight += bag.weights[i]
        offset += bag.weights[i] * (bag.targets[i] - first)
        lowest, highest = min(lowest, bag.targets[i]), max(highest, bag.targets[i])
    mean, unit, total, squares = first, 1.0, 0.0, 0.0
    if lowest < highest:
        # Residuals are measured in units of the largest, so that no scale or shift of the target matters.
        mean += offset / weight
        unit = max(highest - mean, mean - lowest, 1e-300)
        per_unit = 1.0 / unit
        for i in range(n):
            residual = (bag.targets[i] - mean) * per_unit
            criterion.residuals[i] = amount = residual * bag.weights[i]
            total += amount
            squares += amount * residual
    criterion.totals[0] = total  # zero but for the rounding of the mean
    impurity = max(squares - total * total / weight, 0.0) / weight * unit * unit
    labels, residuals, totals = criterion
    return Node(
        number,
        bag,
        n,
        weight,
        lowest == highest,
        labels,
        residuals,
        totals,
        4,
        1,
        0.0,
        weight * unit * unit,
        mean,
        impurity,
    )


@record_leaf.register(SquaredError)
def _record_leaf(criterion: SquaredError, node: Node, leaves: Leaves, leaf: int) -> None:
    leaves.value[leaf], leaves.impurity[leaf] = node.value, node.impurity


@score_sorted.register(SquaredError)
def _score_sorted(criterion: SquaredError, node: Node, block: Block, row_mask: int) -> None:
    left_weight = left = floats(0.0)
    total, mean = node.totals[0], node.totals[0] / node.weight
    for i in range(node.n - 1):
        positions = load(block.words, i * LANES) & row_mask
        left_weight += gather(node.bag.weights, positions)
        left += gather(node.amounts, positions)
        store(block.left_weights, i * LANES, left_weight)
        store(block.terms, i * LANES, channel_term(criterion, left, total, mean, left_weight))


@score_buckets.register(SquaredError)
def _score_buckets(criterion: SquaredError, node: Node, block: Block, grid: Grid, n_lanes: int) -> None:
    # A bucket is four rows of lanes: (weight, residual) pairs for the rows above the mean, then for those below.
    cells = block.cells
    for row in range(4 * grid.n_buckets):
        store(cells, row * LANES, floats(0.0))
    for i in range(node.n):
        bucket = (load(block.keys, i * LANES) - grid.low) >> grid.shift
        at = bucket * (4 * LANES) + lane_numbers() * 2 + (node.amounts[i] < 0) * 2 * LANES
        add_at(cells, at, (node.bag.weights[i], node.amounts[i]), n_lanes)

    left_weight = left = floats(0.0)
    total, mean = node.totals[0], node.totals[0] / node.weight
    for bucket in range(grid.n_buckets):
        at = bucket * 4 * LANES
        weight_above, rise = unzip(load(cells, at), load(cells, at + LANES))
        weight_below, fall = unzip(load(cells, at + 2 * LANES), load(cells, at + 3 * LANES))
        store(cells, at, left)
        farthest = maximum(left + rise, 0.0 - left - fall) + abs(total)
        store(block.reaches, bucket * LANES, farthest * farthest)
        left_weight += weight_above + weight_below
        left += rise + fall
        store(block.left_weights, bucket * LANES, left_weight)
        store(block.terms, bucket * LANES, channel_term(criterion, left, total, mean, left_weight))


@left_before.register(SquaredError)
def _left_before(criterion: SquaredError, grid: Grid, bucket: int, channel: int) -> int:
    return 4 * bucket


@helper
def squares_may_beat(reach: Lanes, before: Lanes, after: Lanes, weight: float, score: float, widest: float) -> Lanes:
    """`may_beat` where `reach` bounds sum(d * d), and a row of weight w moves d by at most w * sqrt(widest).

    A cut whose lighter side weighs u scores at most reach / (u * (weight - u)), which falls with u, and at most
    widest * u / (weight - u), which is below `score` for every u under `too_light`.
    """
    score = max(score, 0.0)
    too_light = score * weight / (widest + score)
    lighter = maximum(minimum(before, weight - after), too_light)
    return reach >= lighter * (weight - lighter) * score


@may_beat.register(SquaredError)
def _may_beat(criterion: SquaredError, reach: Lanes, before: Lanes, after: Lanes, node: Node, score: float) -> Lanes:
    widest = 1.0 + abs(node.totals[0]) / node.weight
    return squares_may_beat(reach, before, after, node.weight, score, widest * widest)
