"""Category splits. A column's levels are put in an order, and their positions are then cut like any other keys.

A node may order the levels by its own rows, or use an order that was made once for the tree, which is cheaper to store
and cannot be tailored to the few rows of a rare level.
"""

from typing import Any, NamedTuple

import numpy as np

from fastforest.data.rank_table import RankTable
from fastforest.grow.records import Node
from fastforest.grow.search.features import gather_keys
from fastforest.grow.search.sorting import sort_column
from fastforest.grow.splits.responses import Responses, draw_targets
from fastforest.jit.decorators import frozen, helper
from fastforest.jit.lanes import LANES, load
from fastforest.jit.pointers import Pointer, value_at
from fastforest.jit.random import uniform
from fastforest.tree.fields import Tests

BY_TARGET, AT_RANDOM, N_ORDERS = range(3)
OWN_ORDER = -1
POWER_STEPS = 4
TREE_LEVELS = 256  # a node of a single tree orders this many levels itself, or as many as it has rows
FOREST_LEVELS, ROWS_PER_LEVEL = 64, 8  # a node of a forest orders up to so many, if it has so many rows for each
SMOOTHING = 20.0  # rows of the average target that each level gets in a tree's order


class Levels(NamedTuple):
    """Arrays by key have the missing value at 0, and then the levels."""

    counts: Pointer  # of each column; 0 for a numeric one
    columns: Pointer  # the categorical ones, with `LANES` to spare
    n_columns: int
    in_forest: bool
    is_random: bool
    guided_shares: Pointer  # of each column: how often the tree's order is the one by target, not the random one
    responses: Responses
    # The tree's orders: one column after the other, each with `N_ORDERS` tables of new keys by old key.
    starts: Pointer  # of each column
    tables: Pointer
    recorded: Pointer  # where each order of each column is in `Tests.level_position`, or -1
    # What each lane was keyed by; the row after the last lane is for the best so far.
    orders: Pointer  # a tree's order, or OWN_ORDER
    own: Pointer  # rows of `width`: the number of keys, and then the keys in their order
    width: int
    weights: Pointer  # by key; zero between uses
    sums: Pointer  # by key
    new_keys: Pointer


def new_levels(
    counts: np.ndarray, n_rows: int, responses: Responses, in_forest: bool, is_random: bool, guided_share: float
) -> Levels:
    columns, sizes, most = np.flatnonzero(counts), np.where(counts, counts + 1, 0) * N_ORDERS, int(counts.max())
    width = min(most, n_rows) + 1
    has_common_levels = (counts <= FOREST_LEVELS) & (counts <= n_rows // ROWS_PER_LEVEL)  # too common to overfit
    return Levels(
        frozen(counts, np.int32),
        frozen(np.pad(columns, (0, LANES)), np.int32),
        len(columns),
        in_forest,
        is_random,
        frozen(np.where(has_common_levels & (not is_random), 1.0, guided_share)),
        responses,
        starts=frozen(np.cumsum(sizes) - sizes, np.int64),
        tables=np.empty(sizes.sum(), np.int32),
        recorded=np.empty(len(counts) * N_ORDERS, np.int64),
        orders=np.zeros(LANES + 1, np.int64),
        own=np.empty((LANES + 1) * width, np.int32),
        width=width,
        weights=np.zeros(most + 1),
        sums=np.zeros(most + 1),
        new_keys=np.zeros(most + 1, np.int32),
    )


@helper
def _add_up_targets(levels: Levels, node: Node, work: Any, lane: int, n_present: int) -> None:
    """Fill `levels.sums` with weight times the deviation from the node's mean, of the target or of a class's score.

    For two classes any two scores give the order that holds the best split (Breiman). For more, the scores converge
    to the first principal component of the levels' class shares (Coppersmith, Hong and Hosking).
    """
    keys, present, weights = work.block.keys, work.block.column.positions, node.bag.weights
    draw_targets(levels.responses, node, work.random)
    targets, scores = levels.responses.drawn, levels.responses.scores
    n_classes = levels.responses.n_classes
    for i in range(node.n if n_classes else 0):
        scores[int(targets[i])] = targets[i] == targets[0] if n_classes == 2 else uniform(work.random)
    for step in range(POWER_STEPS + 1 if n_classes > 2 else 1):
        for i in range(node.n if step else 0):
            scores[int(targets[i])] = 0.0
        for i in range(node.n if step else 0):
            key = keys[i * LANES + lane]
            scores[int(targets[i])] += weights[i] / node.weight * levels.sums[key] / levels.weights[key]
        total = levels.sums[0] = 0.0
        for j in range(n_present):
            levels.sums[present[j]] = 0.0
        for i in range(node.n):
            amount = weights[i] * (scores[int(targets[i])] if n_classes else targets[i] - targets[0])
            levels.sums[keys[i * LANES + lane]] += amount
            total += amount
        levels.sums[0] -= levels.weights[0] / node.weight * total
        for j in range(n_present):
            levels.sums[present[j]] -= levels.weights[present[j]] / node.weight * total


@helper
def _sort_levels(levels: Levels, node: Node, work: Any, lane: int, order: int, smoothing: float) -> int:
    """Leave the keys that a lane holds in `column.positions`, in the given order, and return their number."""
    values, present = work.block.column
    n_present = 0
    for i in range(node.n):
        present[n_present] = key = work.block.keys[i * LANES + lane]
        n_present += (levels.weights[key] == 0) & (key > 0)
        levels.weights[key] += node.bag.weights[i]
    if order == BY_TARGET:
        _add_up_targets(levels, node, work, lane, n_present)
    for j in range(n_present):
        weight = levels.weights[present[j]]
        if order == BY_TARGET:
            values[j] = levels.sums[present[j]] / (weight + smoothing * node.weight / node.n)
        else:
            values[j] = uniform(work.random)
        levels.weights[present[j]] = 0.0
    levels.weights[0] = 0.0
    sort_column(work.block.column, n_present)
    return n_present


@helper
def _table_start(levels: Levels, feature: int, order: int) -> int:
    return levels.starts[feature] + order * (levels.counts[feature] + 1)


@helper
def make_tree_orders(levels: Levels, table: RankTable, root: Node, work: Any) -> None:
    for number in range(levels.n_columns):
        lane, feature = number % LANES, levels.columns[number]
        if lane == 0:
            gather_keys(table, root.bag.rows, root.n, load(levels.columns, number), work.block.keys)
        for order in range(N_ORDERS):
            start = _table_start(levels, feature, order)
            levels.recorded[feature * N_ORDERS + order] = -1
            for key in range(levels.counts[feature] + 1):
                levels.tables[start + key] = 0
            for j in range(_sort_levels(levels, root, work, lane, order, SMOOTHING)):
                levels.tables[start + work.block.column.positions[j]] = j + 1


@helper
def _choose_order(levels: Levels, node: Node, feature: int, random: Pointer) -> int:
    count = levels.counts[feature]
    if levels.in_forest:
        has_own = (count <= FOREST_LEVELS) & (node.n >= ROWS_PER_LEVEL * count)
    else:
        has_own = count <= max(node.n, TREE_LEVELS)
    if has_own:
        return OWN_ORDER
    return BY_TARGET if uniform(random) < levels.guided_shares[feature] else AT_RANDOM


@helper
def key_by_position(levels: Levels, node: Node, work: Any, lane: int, feature: int) -> None:
    """Replace the levels in a lane by their positions in an order, from 1."""
    levels.orders[lane] = order = _choose_order(levels, node, feature, work.random)
    new_keys, start, keys = levels.tables, _table_start(levels, feature, order), work.block.keys
    if order == OWN_ORDER:
        new_keys, start, row = levels.new_keys, 0, lane * levels.width
        levels.own[row] = _sort_levels(levels, node, work, lane, AT_RANDOM if levels.is_random else BY_TARGET, 0.0)
        for j in range(1, levels.own[row] + 1):
            levels.own[row + j] = key = work.block.column.positions[j - 1]
            new_keys[key] = j
    for i in range(node.n):
        keys[i * LANES + lane] = new_keys[start + keys[i * LANES + lane]]


@helper
def keep_order(levels: Levels, lane: int) -> None:
    levels.orders[LANES] = levels.orders[lane]
    for j in range(levels.own[lane * levels.width] + 1 if levels.orders[lane] == OWN_ORDER else 0):
        levels.own[LANES * levels.width + j] = levels.own[lane * levels.width + j]


@helper
def record_order(levels: Levels, feature: int, tests: Tests, test: int, end: int) -> int:
    """Point a test to the positions of the kept order, which are written from `end` if need be. Returns the new end."""
    order, count, row = levels.orders[LANES], levels.counts[feature], LANES * levels.width
    if order != OWN_ORDER and levels.recorded[feature * N_ORDERS + order] >= 0:
        tests.level_start[test] = levels.recorded[feature * N_ORDERS + order]
        return end
    tests.level_start[test] = end
    if order == OWN_ORDER:
        for code in range(count):
            tests.level_position[end + code] = -1
        for j in range(levels.own[row]):
            tests.level_position[end + levels.own[row + 1 + j] - 1] = j
    else:
        levels.recorded[feature * N_ORDERS + order] = end
        for code in range(count):
            tests.level_position[end + code] = levels.tables[_table_start(levels, feature, order) + code + 1] - 1
    return end + count


@helper
def position_at(table: RankTable, row: int, feature: int, tests: Tests, test: int) -> float:
    """The position of a row's level in a recorded test; NaN if it is missing."""
    code = value_at(table.matrix, row, feature)
    return tests.level_position[tests.level_start[test] + int(code)] if code == code else np.nan
