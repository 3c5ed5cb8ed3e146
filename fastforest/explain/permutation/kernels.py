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


class BinaryTree(NamedTuple):
    """A two-way tree in compact form."""

    child: Pointer
    split_arrays: SplitArrays
    has_levels: bool
    has_oblique: bool


class LossInputs(NamedTuple):
    """The loss is the number of wrong classes, or the squared error. The rows are in their shuffled order."""

    predictions: Pointer  # by leaf and output
    targets: Pointer  # by row and output
    weights: Pointer  # by row
    n_outputs: int
    is_classifier: bool


class Detours(NamedTuple):
    """The walks of rows that leave their own path when one column is taken from the next row."""

    child: Pointer  # the `child` entry of the node where a walk stands: the first child, or ~leaf
    row: Pointer
    column: Pointer  # the column that the walk takes from the next row


class ShuffledRows(NamedTuple):
    """Rows of X in their shuffled order. They are read where they lie, since a tree tests few cells of a wide row."""

    X: Pointer
    starts: Pointer  # where each row starts in X


class WalkBuffers(NamedTuple):
    """Scratch for the `n_rows` rows that step through a tree together."""

    n_rows: int
    n_features: int
    ends: Pointer  # by row: the `child` entry of the node where its own path stands
    detours: Detours
    active: Pointer  # the rows or detours that have not yet reached a leaf
    has_detour: Pointer  # by row and column: whether there is a detour
    mixed: Pointer  # a row, of which only the columns of one oblique test are filled in


def new_buffers(n_features: int, dtype: np.dtype) -> WalkBuffers:
    n_rows = min(max((1 << 16) // n_features, 4), 128)
    cells = n_rows * n_features
    ends, detours, active = np.empty(n_rows, np.int32), np.empty((3, cells + 1), np.int32), np.empty(cells, np.int32)
    return WalkBuffers(
        n_rows, n_features, ends, Detours(*detours), active, np.zeros(cells, bool), np.empty(n_features, dtype)
    )


@helper
def _turn(tree: BinaryTree, split: int, rows: ShuffledRows, row: int) -> int:
    cells = ahead(rows.X, rows.starts[row])
    return goes_right(tree.split_arrays, split, tested_value(tree.split_arrays, split, cells, tree.has_levels, False))


@helper
def _is_oblique(tree: BinaryTree, split: int) -> bool:
    return tree.has_oblique and tree.split_arrays.oblique_start[split] < tree.split_arrays.oblique_start[split + 1]


@helper
def _oblique_turn(tree: BinaryTree, buffers: WalkBuffers, split: int, rows: ShuffledRows, row: int, column: int) -> int:
    for term in range(tree.split_arrays.oblique_start[split], tree.split_arrays.oblique_start[split + 1]):
        feature = tree.split_arrays.oblique_feature[term]
        buffers.mixed[feature] = rows.X[rows.starts[row + (feature == column)] + feature]
    return goes_right(tree.split_arrays, split, tested_value(tree.split_arrays, split, buffers.mixed, False, True))


@helper
def _note_detour(buffers: WalkBuffers, n_detours: int, child: int, row: int, column: int, turns_away: bool) -> int:
    """Write the detour, and keep it if it is the first for this row and column. Returns the new number."""
    cell = row * buffers.n_features + column
    detours = buffers.detours
    detours.child[n_detours], detours.row[n_detours], detours.column[n_detours] = child, row, column
    is_new = turns_away & (buffers.has_detour[cell] == 0)
    buffers.has_detour[cell] |= turns_away
    return n_detours + is_new


@helper
def _walk_rows(tree: BinaryTree, buffers: WalkBuffers, rows: ShuffledRows, n: int) -> int:
    """Step `n` rows to their leaves, and list their detours. Returns how many there are."""
    n_detours = 0
    for row in range(n):
        buffers.ends[row], buffers.active[row] = tree.child[0], row
    while n:
        n_left = 0
        for i in range(n):
            row = buffers.active[i]
            child = buffers.ends[row]
            split = child >> 1
            if _is_oblique(tree, split):
                turn = _oblique_turn(tree, buffers, split, rows, row, -1)
                for term in range(tree.split_arrays.oblique_start[split], tree.split_arrays.oblique_start[split + 1]):
                    column = tree.split_arrays.oblique_feature[term]
                    other = _oblique_turn(tree, buffers, split, rows, row, column)
                    n_detours = _note_detour(buffers, n_detours, tree.child[child + other], row, column, other != turn)
            else:
                turn, other = _turn(tree, split, rows, row), _turn(tree, split, rows, row + 1)
                column = tree.split_arrays.feature[split]
                n_detours = _note_detour(buffers, n_detours, tree.child[child + other], row, column, other != turn)
            child = tree.child[child + turn]
            buffers.ends[row], buffers.active[n_left] = child, row
            n_left += child >= 0
        n = n_left
    return n_detours


@helper
def _walk_detours(tree: BinaryTree, buffers: WalkBuffers, rows: ShuffledRows, n_detours: int) -> None:
    detours, n = buffers.detours, 0
    for detour in range(n_detours):
        buffers.active[n] = detour
        n += detours.child[detour] >= 0
    while n:
        n_left = 0
        for i in range(n):
            detour = buffers.active[i]
            child, column, row = detours.child[detour], detours.column[detour], detours.row[detour]
            split = child >> 1
            if _is_oblique(tree, split):
                turn = _oblique_turn(tree, buffers, split, rows, row, column)
            else:
                turn = _turn(tree, split, rows, row + (tree.split_arrays.feature[split] == column))
            child = tree.child[child + turn]
            detours.child[detour], buffers.active[n_left] = child, detour
            n_left += child >= 0
        n = n_left


@helper
def _row_loss(loss: LossInputs, leaf: int, row: int) -> float:
    total = 0.0
    for output in range(loss.n_outputs):
        error = loss.predictions[leaf * loss.n_outputs + output] - loss.targets[row * loss.n_outputs + output]
        total += min(abs(error), 1.0) if loss.is_classifier else error * error
    return total * loss.weights[row]


@kernel
def add_shuffled_losses(
    tree: BinaryTree,
    inputs: LossInputs,
    X: np.ndarray,
    starts: np.ndarray,
    first: int,
    scratch: WalkBuffers,
    increases: np.ndarray,
) -> None:
    """Add to each column's increase how much the loss grows, for the rows at all of `starts` but the last.

    X is flat, the root is a split, and `first` is the place of the first row among the targets.
    """
    loss, buffers = bare(inputs), bare(scratch)
    for start in range(0, len(starts) - 1, buffers.n_rows):
        rows = ShuffledRows(bare(X), ahead(bare(starts), start))
        n_detours = _walk_rows(bare(tree), buffers, rows, min(buffers.n_rows, len(starts) - 1 - start))
        _walk_detours(bare(tree), buffers, rows, n_detours)
        for detour in range(n_detours):
            row, column = buffers.detours.row[detour], buffers.detours.column[detour]
            place = first + start + row
            shuffled, own = ~buffers.detours.child[detour], ~buffers.ends[row]
            increases[column] += _row_loss(loss, shuffled, place) - _row_loss(loss, own, place)
            buffers.has_detour[row * buffers.n_features + column] = 0
