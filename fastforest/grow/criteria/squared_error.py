"""Squared error of one output. Its one channel sums the residuals about the node's mean."""

from typing import NamedTuple

import numpy as np

from fastforest.grow.criteria.pieces import (
    channel_term,
    first_channel,
    left_before,
    may_beat,
    record_leaf,
    score_buckets,
    summarise,
)
from fastforest.grow.records import Bag, Node
from fastforest.grow.search.block import Block, Grid
from fastforest.grow.search.sorting import by_position
from fastforest.jit.decorators import helper
from fastforest.jit.lanes import (
    LANES,
    Lanes,
    add_at,
    floats,
    lane_numbers,
    lane_sum,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    store,
    unzip,
    where,
)
from fastforest.jit.pointers import Pointer
from fastforest.tree.fields import Leaves


class SquaredError(NamedTuple):
    labels: Pointer  # all zero
    residuals: Pointer
    totals: Pointer


def new_squared_error(n_rows: int) -> SquaredError:
    return SquaredError(np.zeros(n_rows, np.int32), np.zeros(n_rows + 2 * LANES), np.zeros(1 + LANES))


@helper
def _group(bag: Bag, n: int, start: int, padding: float) -> tuple[Lanes, Lanes]:
    """`LANES` weights and targets. Those past the node's end are 0 and `padding`."""
    present = lane_numbers() < n - start
    return where(present, load(bag.weights, start), 0.0), where(present, load(bag.targets, start), padding)


@summarise.register(SquaredError)
def _summarise(criterion: SquaredError, number: int, bag: Bag, n: int) -> Node:
    labels, residuals, totals = criterion
    mean, weight, unit, is_pure = bag.targets[0], bag.weights[0], 1.0, True
    if n > 1:
        lows = highs = floats(mean)
        weight_sums = offsets = sums = floats(0.0)
        for group in range((n + LANES - 1) // LANES):
            weights, targets = _group(bag, n, group * LANES, mean)
            weight_sums += weights
            offsets += weights * (targets - mean)
            lows, highs = minimum(lows, targets), maximum(highs, targets)
        weight, lowest, highest = lane_sum(weight_sums), smallest(lows), largest(highs)
        # Residuals are measured in units of their range, so that no scale or shift of the target matters.
        mean, unit, is_pure = mean + lane_sum(offsets) / weight, max(highest - lowest, 1e-300), lowest == highest
        for group in range((n + LANES - 1) // LANES):
            weights, targets = _group(bag, n, group * LANES, mean)
            amounts = (targets - mean) * (1.0 / unit) * weights
            store(residuals, group * LANES, amounts)
            sums += amounts
        totals[0] = lane_sum(sums)  # zero but for the rounding of the mean
    return Node(number, bag, n, weight, is_pure, labels, residuals, totals, 4, 1, 0.0, weight * unit * unit, mean)


@record_leaf.register(SquaredError)
def _record_leaf(criterion: SquaredError, node: Node, leaves: Leaves, leaf: int) -> None:
    drift = squares = 0.0
    for i in range(0 if node.is_pure else node.n):
        share, deviation = node.bag.weights[i] / node.weight, node.bag.targets[i] - node.value
        drift, squares = drift + share * deviation, squares + share * deviation * deviation
    leaves.value[leaf], leaves.impurity[leaf] = node.value, max(squares - drift * drift, 0.0)


@first_channel.register(SquaredError)
def _first_channel(criterion: SquaredError, node: Node, positions: Lanes, weights: Lanes) -> Lanes:
    return by_position(node.amounts, positions, node.n)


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
