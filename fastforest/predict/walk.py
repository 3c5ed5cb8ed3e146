"""Prediction: tiles of rows step through one tree together, without a branch that depends on a row."""

from typing import Any, NamedTuple

import numpy as np

from fastforest.jit.decorators import helper, lean_kernel, piece, wide_helper
from fastforest.jit.pointers import Pointer, ahead, bare, is_float64, pointer_at, prefetch
from fastforest.predict.pack import (
    CHILD,
    LEVEL_START,
    N_ADDRESSES,
    OBLIQUE_START,
    PACKED,
    THRESHOLD,
    ZERO_KEY,
    leaf_mark,
    leaves_at,
    pack_rows,
    tests_at,
)
from fastforest.tree.route import goes_right, tested_value

TILE = 256
STEPS = 4  # Rows take this many steps between two sweeps for those that have arrived.

# What a walk adds up. MAJORITY counts votes only until the remaining trees cannot change the winner. LEAVES notes the
# node that a row reaches, in one column for each tree.
MEANS, SHARES, VOTES, MAJORITY, LEAVES = range(5)


class Packed(NamedTuple):
    """Trees of numeric cuts, in the form of `predict.pack`."""

    column_bits: int
    keys: Pointer  # room for the rows


class Unpacked(NamedTuple):
    """Any two-way trees, read from their compact form. Category splits and oblique splits need this."""

    unused: int = 0


class Rows(NamedTuple):
    values: Pointer
    n_features: int
    length: int  # the length of a row as the walk reads it; 0 if a value is infinite
    mask: int  # the bits of a link that say which key of the row to test


class Tile(NamedTuple):
    """The rows still under way: where each is, where its values start, and its place in the tile."""

    nodes: Pointer
    starts: Pointer
    places: Pointer
    ends: Pointer  # by place: the leaf node, once a row has arrived


class Scratch(NamedTuple):
    listed: Pointer  # the rows of the block that still need the trees
    tile: Tile


@piece
def _read_rows(form: Any, X: np.ndarray) -> Rows:
    length, mask = pack_rows(bare(X), X.shape[0], X.shape[1], form.column_bits, form.keys)
    return Rows(bare(X), X.shape[1], length, mask)


@_read_rows.register(Unpacked)
def _read_unpacked_rows(form: Unpacked, X: np.ndarray) -> Rows:
    return Rows(bare(X), X.shape[1], 0 if _has_infinity(bare(X), X.size) else X.shape[1], 0)


@helper
def _step(form: Packed, tree: Pointer, words: Pointer, rows: Rows, start: int, node: int) -> int:
    link, threshold = np.int64(words[2 * node]), words[2 * node + 1]
    child, key = link >> (form.column_bits + 1 & 31), form.keys[start + (link & rows.mask)]
    if is_float64(rows.values) and key == threshold:  # The keys are rounded, so the exact values must decide.
        value = rows.values[start // rows.length * rows.n_features + (link & (1 << form.column_bits) - 1) - 1]
        return child + (value > pointer_at(tree[THRESHOLD], np.float64)[child >> 1])
    return child + (key > threshold)


@helper
def _step_all(form: Packed, tree: Pointer, rows: Rows, tile: Tile, n: int) -> None:
    words = pointer_at(tree[PACKED], np.uint32)
    for group in range((n + 3) // 4):
        for i in range(4):
            at = 4 * group + i
            tile.nodes[at] = node = _step(form, tree, words, rows, tile.starts[at], tile.nodes[at])
            prefetch(words, 2 * node)


@piece
def _walk_tile(form: Any, tree: Pointer, rows: Rows, tile: Tile, n: int) -> None:
    nodes, starts, places, ends = tile
    words = pointer_at(tree[PACKED], np.uint32)
    while n:
        for i in range(3):  # Rows step four at a time, so those past the end must stay in bounds.
            nodes[n + i] = starts[n + i] = 0
        for _ in range(STEPS):
            _step_all(form, tree, rows, tile, n)
        under_way = 0
        for i in range(n):
            start, place, node = starts[i], places[i], nodes[i]
            ends[place], nodes[under_way], starts[under_way], places[under_way] = node, node, start, place
            under_way += words[2 * node] & rows.mask != 0
        n = under_way


@_walk_tile.register(Unpacked)
def _walk_unpacked_tile(form: Unpacked, tree: Pointer, rows: Rows, tile: Tile, n: int) -> None:
    nodes, starts, places, ends = tile
    child, values = pointer_at(tree[CHILD], np.int32), rows.values
    tests = tests_at(tree)
    for i in range(n):
        nodes[i], ends[i] = child[0], 0  # Here `nodes` holds the first child, which also names the split.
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
    return pointer_at(tree[PACKED], np.uint32)[2 * node + 1] - ZERO_KEY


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
    """Keep in `rows` only those whose winner the remaining trees could change, and return their number."""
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


@helper
def _walk_tree(
    form: Any, tree: Pointer, rows: Rows, listed: Pointer, n: int, mode: int, sums: Pointer, width: int, tile: Tile
) -> None:
    for tile_number in range((n + TILE - 1) // TILE):
        tile_rows, size = ahead(listed, tile_number * TILE), min(TILE, n - tile_number * TILE)
        for i in range(size):
            tile.nodes[i], tile.starts[i], tile.places[i] = 0, tile_rows[i] * rows.length, i
        _walk_tile(form, tree, rows, tile, size)
        for i in range(size):
            if mode == LEAVES:
                sums[tile_rows[i] * width] = tile.ends[i]
            else:
                _add_leaf(tree, _mark(form, tree, tile.ends[i]), mode, ahead(sums, tile_rows[i] * width), width)


@lean_kernel
def walk_rows(
    form: Any, forest: np.ndarray, X: np.ndarray, masks: np.ndarray, mode: int, out: np.ndarray, scratch: Scratch
) -> bool:
    """Add every tree's prediction to `out`, tree by tree. Returns False at once if a value is infinite.

    Unless `masks` is empty, it says for each tree which rows to walk. X has fewer than 2^29 elements.
    """
    form, (listed, tile), sums = bare(form), bare(scratch), bare(out)
    rows, n, n_trees, width = _read_rows(form, X), len(X), len(forest), out.shape[1]
    for row in range(n):
        listed[row] = row
    for number in range(n_trees if rows.length else 0):
        if len(masks):
            n = _list_marked(ahead(bare(masks), number * len(X)), len(X), listed)
        if (mode == MAJORITY) & (2 * number > n_trees) & ((number - n_trees // 2) % 4 == 1):
            n = _drop_decided(listed, n, sums, width, n_trees - number)
        tree, first = ahead(bare(forest), number * N_ADDRESSES), number if mode == LEAVES else 0
        _walk_tree(form, tree, rows, listed, n, mode, ahead(sums, first), width, tile)
    return rows.length > 0


@helper
def _list_marked(mask: Pointer, n_rows: int, listed: Pointer) -> int:
    n = 0
    for row in range(n_rows):
        listed[n] = row
        n += mask[row]
    return n


@helper
def _walk_trees(form: Packed, table: Pointer, rows: Rows, nodes: Pointer, trees: Pointer, n: int) -> None:
    for number in range(n):
        nodes[number], trees[number] = 0, number
    while n:
        under_way = 0
        for i in range(n):
            trees[under_way] = number = trees[i]
            tree, node = ahead(table, number * N_ADDRESSES), nodes[number]
            words = pointer_at(tree[PACKED], np.uint32)
            nodes[number] = following = _step(form, tree, words, rows, 0, node)
            prefetch(words, 2 * following)
            under_way += following != node
        n = under_way


@lean_kernel
def walk_one_row(
    column_bits: int, forest: np.ndarray, X: np.ndarray, mode: int, out: np.ndarray, scratch: np.ndarray
) -> bool:
    """`walk_rows` for the one row of X and packed trees. The trees step together, so that their cache misses overlap.

    `scratch` has room for two uint32 a tree, and then for the row's keys.
    """
    table, n_trees, nodes = bare(forest), len(forest), bare(scratch)
    form = Packed(column_bits, ahead(nodes, 2 * n_trees))
    rows = _read_rows(form, X)
    if rows.length == 0:
        return False
    _walk_trees(form, table, rows, nodes, ahead(nodes, n_trees), n_trees)
    for number in range(n_trees):
        tree = ahead(table, number * N_ADDRESSES)
        _add_leaf(tree, _mark(form, tree, nodes[number]), mode, bare(out), out.size)
    return True
