"""The kernel that adds up a forest's predictions for a block of rows, tree by tree."""

import numpy as np

from fastforest.jit.decorators import helper, kernel
from fastforest.jit.lane_memory import load, store
from fastforest.jit.lanes import LANES
from fastforest.jit.pointers import Pointer, ahead, bare, pointer_at, prefetch
from fastforest.predict.pack import (
    CHILD,
    N_NODES,
    ROW_LENGTH,
    VOTE_BITS,
    WORDS,
    leaves_at,
    vote_in,
)
from fastforest.predict.steps import packed_leaf_code
from fastforest.predict.walkers import RowTile, Walkers

# What a walk adds up. MAJORITY counts votes only until the remaining trees cannot change the winner. LEAVES notes the
# node that a row reaches, in one column for each tree of the tile's `leaves`.
MEANS, PROBABILITIES, VOTES, MAJORITY, LEAVES = range(5)


@kernel
def walk_rows(
    walkers: Walkers, tile: RowTile, n_trees: int, masks: np.ndarray, mode: int, period: int, out: np.ndarray
) -> None:
    """Add every tree's prediction to `out`. Unless `masks` is empty, it says for each tree which rows to walk.

    In the second half of the trees, a majority vote looks for decided rows once in each `period` trees.
    """
    n, width, sums = len(out), out.shape[1], bare(out)
    for number in range(n_trees):
        has_new_rows = number == 0 or len(masks) > 0
        if len(masks):
            n = _list_selected(ahead(bare(masks), number * len(out)), len(out), tile.active_rows)
        if (mode == MAJORITY) & (2 * number > n_trees) & ((number - n_trees // 2 - 1) % period == period // 3):
            n, has_new_rows = _drop_decided(tile.active_rows, n, sums, width, n_trees - number), True
        if has_new_rows:
            tile.start_rows(n)
        _walk_tree(walkers, tile, number, n, mode, sums, width)


@helper
def _walk_tree(walkers: Walkers, tile: RowTile, number: int, n: int, mode: int, sums: Pointer, width: int) -> None:
    """Walk the first `n` active rows through one tree, a tile at a time, and add its predictions to `sums`."""
    tree = ahead(tile.forest, number * ROW_LENGTH)
    tile_size = tile.start_tree(tree, n)
    if tile.is_labelled and tile.top.is_closed and (mode == LEAVES) | (mode == MEANS) | _is_packed_vote(tree, mode):
        _add_labels(tree, number, tile, n, mode, sums, width)
        return
    for first in range(0, n, tile_size):
        size = n_left = min(tile_size, n - first)
        if tree[WORDS]:
            n_left = walkers.packed.walk(tile, number, first, size)
        else:
            for place in range(size):
                tile.places[place], tile.nodes[place] = place, pointer_at(tree[CHILD], np.int32)[0]
        if n_left:
            walkers.exact.walk(tile, number, first, n_left)
        rows = ahead(tile.active_rows, first)
        if mode == LEAVES:
            for i in range(size):
                tile.leaves[rows[i] * width + number] = tile.words[i] >> 32
        else:
            _add_leaves(tree, tile.words, rows, size, mode, sums, width)


@helper
def _add_labels(tree: Pointer, number: int, tile: RowTile, n: int, mode: int, sums: Pointer, width: int) -> None:
    """Add the predictions for rows whose labels all stand for leaves, so that none needs a step.

    Only a vote may have dropped some of the block's rows.
    """
    top, values = tile.top, leaves_at(tree).value
    labels, words, by_label, leaves = top.labels, top.words, top.values, tile.leaves
    if mode == LEAVES:
        for i in range(n):
            leaves[i * width + number] = words[labels[i]] >> 32
    elif mode != MEANS:
        votes, rows = top.votes, tile.active_rows
        for label in range(top.n_labels):
            votes[label] = vote_in(packed_leaf_code(words[label]), tree[VOTE_BITS])
        for i in range(n):
            sums[rows[i] * width + votes[labels[i]]] += 1.0
    elif width == 1:
        for label in range(top.n_labels):
            by_label[label] = values[packed_leaf_code(words[label])]
        for i in range(n):
            sums[i] += by_label[labels[i]]
    else:
        for i in range(n):
            add_numbers(ahead(values, packed_leaf_code(words[labels[i]]) * width), width, ahead(sums, i * width))


@helper
def add_numbers(leaf: Pointer, width: int, sums: Pointer) -> None:
    """Add a leaf's outputs to one row's sums."""
    for output in range(0, width - LANES + 1, LANES):
        store(sums, output, load(sums, output) + load(leaf, output))
    for output in range(width - width % LANES, width):
        sums[output] += leaf[output]


@helper
def _add_leaves(tree: Pointer, words: Pointer, rows: Pointer, n: int, mode: int, sums: Pointer, width: int) -> None:
    """Add what `n` packed leaves predict to the sums of their rows. The common cases have loops without a branch."""
    values, vote_bits = leaves_at(tree).value, tree[VOTE_BITS]
    if (mode == MEANS) & (width == 1):
        for i in range(n if tree[N_NODES] > 16 * n else 0):  # The leaves of a smaller tree soon are in the cache.
            prefetch(values, packed_leaf_code(words[i]))
        for i in range(n):
            sums[rows[i]] += values[packed_leaf_code(words[i])]
    elif _is_packed_vote(tree, mode):
        for i in range(n):
            sums[rows[i] * width + vote_in(packed_leaf_code(words[i]), vote_bits)] += 1.0
    else:
        for i in range(n):
            prefetch(values, (packed_leaf_code(words[i]) >> vote_bits) * width)
        for i in range(n):
            add_leaf(tree, packed_leaf_code(words[i]), mode, ahead(sums, rows[i] * width), width)


@helper
def _is_packed_vote(tree: Pointer, mode: int) -> bool:
    """Whether the walk counts votes, and every leaf's code holds its own."""
    return (tree[VOTE_BITS] > 0) & ((mode == VOTES) | (mode == MAJORITY))


@helper
def add_leaf(tree: Pointer, leaf_code: int, mode: int, sums: Pointer, width: int) -> None:
    """Add what the leaf with this code predicts to one row's sums."""
    _, weight, _, start, column, value = leaves_at(tree)
    leaf = leaf_code >> tree[VOTE_BITS]
    if _is_packed_vote(tree, mode):
        sums[vote_in(leaf_code, tree[VOTE_BITS])] += 1.0
    elif leaf_code < 0:
        sums[~leaf_code] += 1.0
    elif (mode == MEANS) & (width == 1):
        sums[0] += value[leaf]
    elif mode == MEANS:
        add_numbers(ahead(value, leaf * width), width, sums)
    elif mode == PROBABILITIES:
        for entry in range(start[leaf], start[leaf + 1]):
            sums[column[entry]] += value[entry] / weight[leaf]
    else:
        sums[column[start[leaf]]] += 1.0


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


@helper
def _list_selected(mask: Pointer, n_rows: int, active_rows: Pointer) -> int:
    """List the rows that a mask selects, and return their number."""
    n = 0
    for row in range(n_rows):
        active_rows[n] = row
        n += mask[row]
    return n
