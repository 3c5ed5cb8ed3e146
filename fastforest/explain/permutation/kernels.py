"""How much worse a tree does when each row takes one column from the next row, for all columns in one pass.

A row's path changes only from the first split at which the next row's value turns the other way. So each row is walked
once as it is, and then only these detours are. Many walks step together, without a branch that depends on a row.
"""

from typing import NamedTuple

import numpy as np

from fastforest.jit.decorators import helper, kernel
from fastforest.jit.pointers import Pointer, ahead, bare
from fastforest.tree.fields import SplitArrays
from fastforest.tree.route import goes_right, tested_value


class Splits(NamedTuple):
    """A two-way tree in compact form."""

    child: Pointer
    split_arrays: SplitArrays
    has_levels: bool
    has_oblique: bool


class Judge(NamedTuple):
    choices: Pointer  # by leaf and output
    targets: Pointer  # by row and output
    n_outputs: int
    is_classifier: bool


class Walks(NamedTuple):
    child: Pointer  # the `child` entry of the node where a walk stands: the first child, or ~leaf
    row: Pointer
    column: Pointer  # the column that the walk takes from the next row


class Rows(NamedTuple):
    """Rows of X in their shuffled order. They are read where they lie, since a tree tests few cells of a wide row."""

    X: Pointer
    starts: Pointer  # of each row in X


class Tile(NamedTuple):
    n_rows: int
    n_features: int
    ends: Pointer  # by row: the `child` of its own path
    detours: Walks
    under_way: Pointer
    has_left: Pointer  # by row and column: whether there is a detour
    mixed: Pointer  # a row, of which only the columns of one oblique test are filled in


def new_tile(n_features: int, dtype: np.dtype) -> Tile:
    n_rows = min(max((1 << 16) // n_features, 4), 128)
    cells = n_rows * n_features
    ends, detours, under_way = np.empty(n_rows, np.int32), np.empty((3, cells + 1), np.int32), np.empty(cells, np.int32)
    return Tile(
        n_rows, n_features, ends, Walks(*detours), under_way, np.zeros(cells, bool), np.empty(n_features, dtype)
    )


@helper
def _plain_turn(tree: Splits, split: int, rows: Rows, row: int) -> int:
    cells = ahead(rows.X, rows.starts[row])
    return goes_right(tree.split_arrays, split, tested_value(tree.split_arrays, split, cells, tree.has_levels, False))


@helper
def _is_oblique(tree: Splits, split: int) -> bool:
    return tree.has_oblique and tree.split_arrays.oblique_start[split] < tree.split_arrays.oblique_start[split + 1]


@helper
def _oblique_turn(tree: Splits, tile: Tile, split: int, rows: Rows, row: int, column: int) -> int:
    for term in range(tree.split_arrays.oblique_start[split], tree.split_arrays.oblique_start[split + 1]):
        feature = tree.split_arrays.oblique_feature[term]
        tile.mixed[feature] = rows.X[rows.starts[row + (feature == column)] + feature]
    return goes_right(tree.split_arrays, split, tested_value(tree.split_arrays, split, tile.mixed, False, True))


@helper
def _note_detour(tile: Tile, n_detours: int, child: int, row: int, column: int, turns_away: bool) -> int:
    """Write the detour, and keep it if it is the first for this row and column. Returns the new number."""
    cell = row * tile.n_features + column
    tile.detours.child[n_detours], tile.detours.row[n_detours], tile.detours.column[n_detours] = child, row, column
    is_new = turns_away & (tile.has_left[cell] == 0)
    tile.has_left[cell] |= turns_away
    return n_detours + is_new


@helper
def _walk_rows(tree: Splits, tile: Tile, rows: Rows, n: int) -> int:
    """Step `n` rows to their leaves, and list their detours. Returns how many there are."""
    n_detours = 0
    for row in range(n):
        tile.ends[row], tile.under_way[row] = tree.child[0], row
    while n:
        n_left = 0
        for i in range(n):
            row = tile.under_way[i]
            child = tile.ends[row]
            split = child >> 1
            if _is_oblique(tree, split):
                turn = _oblique_turn(tree, tile, split, rows, row, -1)
                for term in range(tree.split_arrays.oblique_start[split], tree.split_arrays.oblique_start[split + 1]):
                    column = tree.split_arrays.oblique_feature[term]
                    other = _oblique_turn(tree, tile, split, rows, row, column)
                    n_detours = _note_detour(tile, n_detours, tree.child[child + other], row, column, other != turn)
            else:
                turn, other = _plain_turn(tree, split, rows, row), _plain_turn(tree, split, rows, row + 1)
                column = tree.split_arrays.feature[split]
                n_detours = _note_detour(tile, n_detours, tree.child[child + other], row, column, other != turn)
            child = tree.child[child + turn]
            tile.ends[row], tile.under_way[n_left] = child, row
            n_left += child >= 0
        n = n_left
    return n_detours


@helper
def _walk_detours(tree: Splits, tile: Tile, rows: Rows, n_detours: int) -> None:
    detours, n = tile.detours, 0
    for detour in range(n_detours):
        tile.under_way[n] = detour
        n += detours.child[detour] >= 0
    while n:
        n_left = 0
        for i in range(n):
            detour = tile.under_way[i]
            child, column, row = detours.child[detour], detours.column[detour], detours.row[detour]
            split = child >> 1
            if _is_oblique(tree, split):
                turn = _oblique_turn(tree, tile, split, rows, row, column)
            else:
                turn = _plain_turn(tree, split, rows, row + (tree.split_arrays.feature[split] == column))
            child = tree.child[child + turn]
            detours.child[detour], tile.under_way[n_left] = child, detour
            n_left += child >= 0
        n = n_left


@helper
def _loss(judge: Judge, leaf: int, row: int) -> float:
    total = 0.0
    for output in range(judge.n_outputs):
        error = judge.choices[leaf * judge.n_outputs + output] - judge.targets[row * judge.n_outputs + output]
        total += min(abs(error), 1.0) if judge.is_classifier else error * error
    return total


@kernel
def add_shuffled_losses(
    tree: Splits, scorer: Judge, X: np.ndarray, starts: np.ndarray, first: int, scratch: Tile, rises: np.ndarray
) -> None:
    """Add to each column's rise how much the loss grows, for the rows at all of `starts` but the last.

    X is flat, the root is a split, and `first` is the place of the first row among the targets.
    """
    judge, tile = bare(scorer), bare(scratch)
    for start in range(0, len(starts) - 1, tile.n_rows):
        rows = Rows(bare(X), ahead(bare(starts), start))
        n_detours = _walk_rows(bare(tree), tile, rows, min(tile.n_rows, len(starts) - 1 - start))
        _walk_detours(bare(tree), tile, rows, n_detours)
        for detour in range(n_detours):
            row, column = tile.detours.row[detour], tile.detours.column[detour]
            place = first + start + row
            rises[column] += _loss(judge, ~tile.detours.child[detour], place) - _loss(judge, ~tile.ends[row], place)
            tile.has_left[row * tile.n_features + column] = 0
