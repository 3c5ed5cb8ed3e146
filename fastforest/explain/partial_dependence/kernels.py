"""A tree's predictions for many rows at every point of a grid over one or two columns, in one pass over its nodes.

Each node gets a set of rows and a set of points on each axis. A split on one of the two columns divides the points and
keeps all the rows; any other split divides the rows. On an axis of rising numbers a leaf's points are a run, so the
leaf only marks where its value begins and ends, and a running sum along the axis fills in the rest.
"""

from typing import NamedTuple

import numpy as np

from fastforest.data.schema import Matrix
from fastforest.jit.decorators import frozen, helper, kernel
from fastforest.jit.pointers import Pointer, ahead, bare
from fastforest.tree.compact import CLASS_MEASURES, leaf_nodes, leaf_probabilities
from fastforest.tree.fields import SPLIT_TYPES, SplitArrays
from fastforest.tree.route import goes_right
from fastforest.tree.tree import Tree

_NODE, _ROWS, _POINTS, _N_FIELDS = 0, 1, 3, 7  # A pending node has a start and a stop for its rows and for each axis.
_LEAST_EXACT_RATIO = 1e-4  # A sum this much smaller than the largest term still has about 11 right digits.


class GridAxis(NamedTuple):
    """One column's encoded points. A grid over one column has a second axis of one point, whose feature is -1."""

    feature: int
    points: Pointer
    size: int
    is_rising: bool
    order: Pointer  # the points' numbers, which splits move about unless they are rising


class GridTree(NamedTuple):
    """A two-way tree without oblique splits. Leaf i predicts the entries from `start[i]` to `start[i + 1]`."""

    child: Pointer
    split_arrays: SplitArrays
    has_levels: bool
    start: Pointer
    column: Pointer
    value: Pointer
    is_classifier: bool
    largest_value: float  # by magnitude


class _RowBlock(NamedTuple):
    """Some dense rows, and the table to which the leaves add their predictions."""

    X: Pointer
    n_features: int
    rows: Pointer  # the rows' numbers, which splits move about
    steps: Pointer  # by row, first point, second point and column of the prediction
    width: int


def to_grid_tree(tree: Tree) -> GridTree:
    compact = tree.to_compact()
    leaves, n_leaves = compact.leaves, len(compact.leaves.weight)
    if compact.measure in CLASS_MEASURES:
        start, column, value = leaves.start, leaves.column, leaf_probabilities(leaves)
    else:
        value = (compact.value[leaf_nodes(compact.child)] if compact.measure == "stored" else leaves.value).ravel()
        width = len(value) // n_leaves
        start, column = np.arange(n_leaves + 1) * width, np.tile(np.arange(width), n_leaves)
    split_arrays = SplitArrays(*map(frozen, compact.split_arrays, SPLIT_TYPES))
    entries = frozen(start, np.int64), frozen(column, np.int32), frozen(value)
    has_levels, largest_value = len(split_arrays.level_start) > 0, float(np.abs(value).max())
    return GridTree(frozen(compact.child), split_arrays, has_levels, *entries, bool(tree.is_classifier), largest_value)


def sum_over_grid(
    trees: list[GridTree], block: Matrix, n_levels: np.ndarray, grid: dict[int, np.ndarray], sums: np.ndarray
) -> None:
    """Fill `sums`, zeros of shape (rows, first points, second points, width), with the total over the trees.

    `block` holds dense rows, and `grid` each column's sorted points.
    """
    rising = [j for j, points in grid.items() if not n_levels[j] and not np.isnan(points[-1])]
    _sum_trees(trees, block, grid, rising, sums)
    if not rising or trees[0].is_classifier:  # Probabilities have one scale, on which the rounding is negligible.
        return
    # A running sum rounds on the scale of the largest leaf, so a row with far smaller sums is added point by point.
    largest = sum(tree.largest_value for tree in trees)
    is_inexact = np.abs(sums).min(axis=(1, 2, 3)) < _LEAST_EXACT_RATIO * largest
    if is_inexact.any():
        exact = np.zeros((np.count_nonzero(is_inexact), *sums.shape[1:]))
        _sum_trees(trees, block[is_inexact], grid, [], exact)
        sums[is_inexact] = exact


def _sum_trees(
    trees: list[GridTree], block: Matrix, grid: dict[int, np.ndarray], rising: list[int], sums: np.ndarray
) -> None:
    """The columns in `rising` are filled in by a running sum."""
    columns = [*grid.items(), (-1, np.zeros(1))][:2]
    axes = [GridAxis(j, frozen(points), len(points), j in rising, np.arange(len(points))) for j, points in columns]
    rows = _RowBlock(frozen(block), block.shape[1], np.arange(len(block), dtype=np.int32), sums, sums.shape[3])
    stack = np.empty(_N_FIELDS * (max(len(tree.child) for tree in trees) // 2 + 2), np.int64)
    for tree in trees:
        _add_tree(tree, axes[0], axes[1], rows, len(block), stack)
    for number, axis in enumerate(axes, start=1):
        if axis.is_rising:
            np.cumsum(sums, axis=number, out=sums)


@helper
def _turns_right(tree: GridTree, split: int, value: float) -> bool:
    if tree.has_levels and tree.split_arrays.level_start[split] >= 0 and value == value:
        position = tree.split_arrays.level_position[tree.split_arrays.level_start[split] + int(value)]
        value = position if position >= 0 else np.nan
    return goes_right(tree.split_arrays, split, value)


@helper
def _divide_rows(tree: GridTree, split: int, block: _RowBlock, start: int, stop: int) -> int:
    """Move the rows that go left to the front, without a branch on their way. Returns where the others start."""
    rows, column, middle = block.rows, ahead(block.X, tree.split_arrays.feature[split]), start
    if tree.has_levels and tree.split_arrays.level_start[split] >= 0:
        for i in range(start, stop):
            row = rows[i]
            rows[i], rows[middle] = rows[middle], row
            middle += 1 - _turns_right(tree, split, np.float64(column[row * block.n_features]))
        return middle
    threshold, missing_left = tree.split_arrays.threshold[split], tree.split_arrays.missing_left[split]
    for i in range(start, stop):
        row = rows[i]
        rows[i], rows[middle] = rows[middle], row
        value = column[row * block.n_features]
        middle += (value <= threshold) | (value != value) & missing_left
    return middle


@helper
def _divide_points(tree: GridTree, split: int, axis: GridAxis, start: int, stop: int) -> int:
    order, middle = axis.order, start
    if axis.is_rising:
        for i in range(start, stop):
            middle += axis.points[i] <= tree.split_arrays.threshold[split]
        return middle
    for i in range(start, stop):
        point = order[i]
        order[i], order[middle] = order[middle], point
        middle += 1 - _turns_right(tree, split, axis.points[point])
    return middle


@helper
def _count_marks(axis: GridAxis, start: int, stop: int) -> int:
    return 1 + (stop < axis.size) if axis.is_rising else stop - start


@helper
def _mark(axis: GridAxis, start: int, stop: int, number: int) -> tuple[int, int]:
    """A point at which a leaf's value counts, and the sign that it counts with."""
    return (start + number * (stop - start), 1 - 2 * number) if axis.is_rising else (axis.order[start + number], 1)


@helper
def _add_leaf(tree: GridTree, leaf: int, first: GridAxis, second: GridAxis, block: _RowBlock, pending: Pointer) -> None:
    a, a_stop, b, b_stop = pending[_POINTS], pending[_POINTS + 1], pending[_POINTS + 2], pending[_POINTS + 3]
    row_size = first.size * second.size * block.width
    for first_mark in range(_count_marks(first, a, a_stop)):
        first_point, first_sign = _mark(first, a, a_stop, first_mark)
        for second_mark in range(_count_marks(second, b, b_stop)):
            second_point, second_sign = _mark(second, b, b_stop, second_mark)
            cell = (first_point * second.size + second_point) * block.width
            for entry in range(tree.start[leaf], tree.start[leaf + 1]):
                steps = ahead(block.steps, cell + tree.column[entry])
                step = tree.value[entry] * first_sign * second_sign
                for i in range(pending[_ROWS], pending[_ROWS + 1]):
                    steps[block.rows[i] * row_size] += step


@kernel
def _add_tree(
    grid_tree: GridTree, first_axis: GridAxis, second_axis: GridAxis, rows: _RowBlock, n_rows: int, stack: np.ndarray
) -> None:
    """Depth first, so that both children can use the same run of rows or points, each in its turn."""
    tree, first, second, block, top = bare(grid_tree), bare(first_axis), bare(second_axis), bare(rows), 0
    for field in range(_N_FIELDS):
        stack[field] = 0
    stack[_ROWS + 1], stack[_POINTS + 1], stack[_POINTS + 3] = n_rows, first.size, second.size
    while top >= 0:
        pending = ahead(bare(stack), top)
        child = tree.child[pending[_NODE]]
        if child < 0:
            _add_leaf(tree, ~child, first, second, block, pending)
            top -= _N_FIELDS
            continue
        split = child >> 1
        feature = tree.split_arrays.feature[split]
        run = _POINTS if feature == first.feature else _POINTS + 2 if feature == second.feature else _ROWS
        start, stop = pending[run], pending[run + 1]
        if run == _ROWS:
            middle = _divide_rows(tree, split, block, start, stop)
        else:
            middle = _divide_points(tree, split, first if run == _POINTS else second, start, stop)
        if start < middle < stop:
            left = ahead(pending, _N_FIELDS)
            for field in range(_N_FIELDS):
                left[field] = pending[field]
            left[_NODE], left[run + 1] = child, middle
            pending[_NODE], pending[run] = child + 1, middle
            top += _N_FIELDS
        else:
            pending[_NODE] = child + (middle == start)
