"""Which way a row goes at a split, for every kind of split."""

from typing import Any, NamedTuple

import numpy as np

from fastforest.jit.decorators import helper, kernel
from fastforest.jit.pointers import Pointer
from fastforest.tree.batches import by_rows, dense_blocks, short_blocks
from fastforest.tree.fields import SplitArrays


class NodeArrays(NamedTuple):
    """A whole tree for kernels outside the hot paths; `Tree.node_arrays()` makes it. `split_arrays` are indexed by
    node.
    """

    split_arrays: SplitArrays
    left: Pointer
    right: Pointer
    many_way: Pointer
    routes_missing: bool  # False in ID3 and C4.5, where no single child takes a missing value


@helper
def tested_value(split_arrays: SplitArrays, test: int, row: Pointer, has_levels: bool, has_oblique: bool) -> float:
    """The number that a two-way test compares with its threshold; NaN if it is missing."""
    if has_oblique and split_arrays.oblique_start[test] < split_arrays.oblique_start[test + 1]:
        projection = 0.0
        for term in range(split_arrays.oblique_start[test], split_arrays.oblique_start[test + 1]):
            projection += split_arrays.oblique_weight[term] * row[split_arrays.oblique_feature[term]]
        return projection
    value = np.float64(row[split_arrays.feature[test]])
    if has_levels and split_arrays.level_start[test] >= 0 and value == value:
        position = split_arrays.level_position[split_arrays.level_start[test] + int(value)]
        return position if position >= 0 else np.nan
    return value


@helper
def goes_right(split_arrays: SplitArrays, test: int, value: float) -> bool:
    """Whether a tested value goes to the second child. NaN follows `missing_left`."""
    return (value > split_arrays.threshold[test]) | ((value != value) & (not split_arrays.missing_left[test]))


@helper
def next_node(nodes: NodeArrays, node: int, row: Pointer) -> int:
    """The child of a split node that an encoded row goes to, or -1 if its value is missing and has no one child."""
    split_arrays = nodes.split_arrays
    value = tested_value(
        split_arrays, node, row, len(split_arrays.level_start) > 0, len(split_arrays.oblique_start) > 0
    )
    if value != value and not nodes.routes_missing:
        return -1
    return nodes.left[node] + (int(value) if nodes.many_way[node] else goes_right(split_arrays, node, value))


def ends_by_node(nodes: NodeArrays, matrix: Any, max_depth: int) -> np.ndarray:
    """The node where each row's one path ends: a leaf, or a split that cannot route its missing value."""
    matrix, ends = by_rows(matrix), np.empty(matrix.shape[0], np.intp)
    for part in short_blocks(len(ends), 1, 10 * max_depth, least=64):
        for rows, block in dense_blocks(matrix, part):
            _find_ends(nodes, block, ends[rows])
    return ends


@kernel
def _find_ends(nodes: NodeArrays, X: np.ndarray, ends: np.ndarray) -> None:
    for i in range(len(X)):
        node = 0
        while node >= 0:
            ends[i] = node
            node = next_node(nodes, node, X[i]) if nodes.left[node] >= 0 else -1
