"""Prediction: tiles of rows step through one tree together, without a branch that depends on a row."""

from typing import Any, NamedTuple

import numpy as np

from fastforest.kernels.jit import helper, lean_kernel, piece, wide_helper
from fastforest.kernels.lanes import (
    LANES,
    as_float32,
    gather,
    halves,
    ints,
    load,
    store,
    where,
)
from fastforest.kernels.memory import Pointer, ahead, bare, choose, pointer_at
from fastforest.kernels.pack import (
    CHILD,
    LEVEL_START,
    N_ADDRESSES,
    OBLIQUE_START,
    PACKED,
    THRESHOLD,
    leaf_mark,
    leaves_at,
    tests_at,
)
from fastforest.kernels.route import goes_right, tested_value

TILE = 256
STEPS = 4  # between two sweeps for rows that have arrived

# What a walk adds up. MAJORITY is votes, until the trees left cannot change the winner; LEAVES has a column a tree.
MEANS, SHARES, VOTES, MAJORITY, LEAVES = range(5)


class PackedSingle(NamedTuple):
    """Packed trees on float32 rows."""

    feature_bits: int


class PackedDouble(NamedTuple):
    """Packed trees on float64 rows, which need the exact thresholds."""

    feature_bits: int


class Unpacked(NamedTuple):
    """Any two-way trees."""

    feature_bits: int


class Tile(NamedTuple):
    """The rows still under way: where each is, where its values start, and its place in the tile."""

    nodes: Pointer
    starts: Pointer
    places: Pointer
    ends: Pointer  # by place: the leaf node, once a row has arrived


@piece
def _thresholds(form: Any, tree: Pointer, children: Any, high_halves: Any) -> Any:
    return as_float32(high_halves)


@_thresholds.register(PackedDouble)
def _exact_thresholds(form: PackedDouble, tree: Pointer, children: Any, high_halves: Any) -> Any:
    return gather(pointer_at(tree[THRESHOLD], np.float64), children >> 1)


@piece
def _walk_tile(form: Any, tree: Pointer, values: Pointer, tile: Tile, n: int) -> None:
    nodes, starts, places, ends = tile
    words, halved = pointer_at(tree[PACKED], np.int64), pointer_at(tree[PACKED], np.int32)
    while n:
        store(nodes, n, ints(0))  # lanes past the end walk too, so they must stay in bounds
        store(starts, n, ints(0))
        for _ in range(STEPS if tree[THRESHOLD] else 0):
            for group in range((n + LANES - 1) // LANES):
                here = load(nodes, group * LANES)
                links, high_halves = halves(gather(words, here))
                children = links >> form.feature_bits + 1
                value = gather(values, load(starts, group * LANES) + (links >> 1 & (1 << form.feature_bits) - 1))
                threshold = _thresholds(form, tree, children, high_halves)
                right = where(value == value, where(value > threshold, ints(1), 0), links & 1)
                store(nodes, group * LANES, where(links == 0, here, children + right))
        under_way = 0
        for i in range(n):
            node, place = nodes[i], places[i]
            ends[place] = node
            nodes[under_way], starts[under_way], places[under_way] = node, starts[i], place
            under_way += halved[2 * node] != 0
        n = under_way


@_walk_tile.register(Unpacked)
def _walk_unpacked_tile(form: Unpacked, tree: Pointer, values: Pointer, tile: Tile, n: int) -> None:
    nodes, starts, places, ends = tile
    child = pointer_at(tree[CHILD], np.int32)
    tests = tests_at(tree)
    for i in range(n):
        nodes[i], ends[i] = child[0], 0  # `nodes` holds the first child here, which also names the split
    while n and child[0] >= 0:
        under_way = 0
        for i in range(n):
            split, start, place = nodes[i] >> 1, starts[i], places[i]
            value = tested_value(tests, split, ahead(values, start), tree[LEVEL_START] != 0, tree[OBLIQUE_START] != 0)
            ends[place] = node = nodes[i] + goes_right(tests, split, value)
            nodes[under_way], starts[under_way], places[under_way] = child[node], start, place
            under_way += child[node] >= 0
        n = under_way


@piece
def _mark(form: Any, tree: Pointer, node: int) -> int:
    return pointer_at(tree[PACKED], np.int32)[2 * node + 1]


@_mark.register(Unpacked)
def _unpacked_mark(form: Unpacked, tree: Pointer, node: int) -> int:
    return leaf_mark(tree, ~pointer_at(tree[CHILD], np.int32)[node])


@helper
def _add_leaf(tree: Pointer, mark: int, mode: int, sums: Pointer, width: int) -> None:
    _, weight, _, start, column, value = leaves_at(tree)
    if mark < 0:
        sums[~mark] += 1.0
    elif (mode == MEANS) & (width == 1):
        sums[0] += value[mark]
    elif mode == MEANS:
        for output in range(width):
            sums[output] += value[mark * width + output]
    elif mode == SHARES:
        for entry in range(start[mark], start[mark + 1]):
            sums[column[entry]] += value[entry] / weight[mark]
    else:
        sums[column[start[mark]]] += 1.0


@helper
def _drop_decided(rows: Pointer, n: int, votes: Pointer, width: int, trees_left: int) -> int:
    undecided = 0
    for i in range(n):
        first = second = 0.0
        for column in range(width):
            count = votes[rows[i] * width + column]
            first, second = max(first, count), max(second, min(first, count))
        rows[undecided] = rows[i]
        undecided += first - second <= trees_left
    return undecided


@wide_helper
def _has_infinity(values: Pointer, n: int) -> bool:
    found = False
    for i in range(n):
        found |= abs(values[i]) == np.inf
    return found


@lean_kernel
def walk_rows(
    form: Any,
    forest: np.ndarray,
    X: np.ndarray,
    rows: np.ndarray,
    mode: int,
    out: np.ndarray,
    scratch: Tile,
    checks: bool,
) -> bool:
    """Add every tree's prediction for the listed rows to `out`, tree by tree. `rows` is used up.

    X has fewer than 2^31 elements. With `checks`, returns False at once if one is infinite.
    """
    values, sums, tile, listed = bare(X), bare(out), bare(scratch), bare(rows)
    n, n_trees, n_features, width = len(rows), len(forest), X.shape[1], out.shape[1]
    if checks and _has_infinity(values, X.size):
        return False
    for number in range(n_trees):
        tree = ahead(bare(forest), number * N_ADDRESSES)
        if (mode == MAJORITY) & (2 * number > n_trees) & ((number - n_trees // 2) % 4 == 1):
            n = _drop_decided(listed, n, sums, width, n_trees - number)
        for tile_number in range((n + TILE - 1) // TILE):
            tile_rows, size = ahead(listed, tile_number * TILE), min(TILE, n - tile_number * TILE)
            for i in range(size):
                tile.nodes[i], tile.starts[i], tile.places[i] = 0, tile_rows[i] * n_features, i
            _walk_tile(form, tree, values, tile, size)
            for i in range(size):
                if mode == LEAVES:
                    sums[tile_rows[i] * width + number] = tile.ends[i]
                else:
                    _add_leaf(tree, _mark(form, tree, tile.ends[i]), mode, ahead(sums, tile_rows[i] * width), width)
    return True


@lean_kernel
def walk_one_row(
    feature_bits: int, forest: np.ndarray, X: np.ndarray, mode: int, out: np.ndarray, scratch: np.ndarray
) -> bool:
    """`walk_rows` for the one row of X and packed trees. The trees step together, so that their cache misses overlap.

    `scratch` has room for two int32 a tree.
    """
    values, table, n_trees = bare(X), bare(forest), len(forest)
    nodes, trees = bare(scratch), ahead(bare(scratch), n_trees)
    if _has_infinity(values, X.size):
        return False
    for number in range(n_trees):
        nodes[number], trees[number] = 0, number
    n = n_trees
    while n:
        under_way = 0
        for i in range(n):
            number = trees[i]
            node, address = nodes[number], table[number * N_ADDRESSES + PACKED]
            link = np.int64(pointer_at(address, np.uint32)[2 * node])
            child, value = link >> feature_bits + 1, values[link >> 1 & (1 << feature_bits) - 1]
            rounded = pointer_at(address, np.float32)[2 * node + 1]
            right = (value > rounded) | (value != value) & link
            if (
                (X.itemsize == 8)
                & (value > rounded)
                & (not value > rounded + abs(rounded) * 2.0**-22 + 2.0**-148)
                & (link != 0)
            ):
                # So close to the rounded threshold that only the exact one can tell.
                right = value > pointer_at(table[number * N_ADDRESSES + THRESHOLD], np.float64)[child >> 1]
            nodes[number], trees[under_way] = choose(link == 0, node, child + right), number
            under_way += link != 0
        n = under_way
    for number in range(n_trees):
        tree = ahead(table, number * N_ADDRESSES)
        _add_leaf(tree, pointer_at(tree[PACKED], np.int32)[2 * nodes[number] + 1], mode, bare(out), out.size)
    return True


@lean_kernel
def find_winners(votes: np.ndarray, winners: np.ndarray) -> bool:
    """Note the column with the most votes in each row, or -1 for a tie. Returns whether there was one."""
    any_tie = False
    for i in range(len(votes)):
        most = -1.0
        for column in range(votes.shape[1]):
            winners[i] = choose(votes[i, column] > most, column, choose(votes[i, column] == most, -1, winners[i]))
            most = max(most, votes[i, column])
        any_tie |= winners[i] < 0
    return any_tie
