"""Writes a node's test or leaf to the draft."""

import math

import numpy as np

from fastforest.grow.growing_tree import MIDPOINT_LAG, Draft
from fastforest.grow.matrix import Matrix, between
from fastforest.grow.workspace import Workspace
from fastforest.jit.decorators import helper
from fastforest.jit.pointers import ahead, value_at


@helper
def record_leaf(work: Workspace) -> None:
    node, draft = work.node, work.draft
    draft.child[node.number] = ~draft.n_leaves
    draft.n_samples[draft.n_leaves], draft.weight[draft.n_leaves] = node.n, node.weight
    work.criterion.record_leaf(node, draft)
    draft.n_leaves += 1


@helper
def record_single_row(work: Workspace, number: int, start: int) -> None:
    """Up to half of all nodes hold one row, and such a leaf is the same for every criterion."""
    draft, leaf, weight, target = work.draft, work.draft.n_leaves, work.weights[start], work.targets[start]
    draft.child[number], draft.n_samples[leaf], draft.weight[leaf], draft.n_leaves = ~leaf, 1, weight, leaf + 1
    if work.criterion.has_classes:
        entry = draft.start[leaf]
        draft.column[entry], draft.value[entry], draft.start[leaf + 1] = target, weight, entry + 1
    else:
        draft.value[leaf], draft.impurity[leaf] = target, 0.0


@helper
def record_test(work: Workspace) -> int:
    """Write the node's split to the draft, and return the number of its left child."""
    node, split, draft, test = work.node, work.splitter.split, work.draft, work.draft.n_splits
    draft.n_splits += 1
    draft.child[node.number] = left = 2 * test + 1
    draft.feature[test] = split.feature
    draft.threshold[test] = math.inf if split.above_key == split.missing_key else split.threshold
    _set_midpoint(draft, work.matrix, test - MIDPOINT_LAG)
    neighbours = ahead(draft.neighbours, 2 * (test % MIDPOINT_LAG))
    neighbours[0], neighbours[1] = split.below_row, split.above_row
    work.matrix.prefetch(split.below_row, split.feature)
    work.matrix.prefetch(split.above_row, split.feature)
    if split.missing_key < 0:  # The node saw no missing value, so any later one follows the heavier child.
        draft.missing_left[test] = 2 * split.left_weight > node.weight
    else:
        draft.missing_left[test] = split.missing_key <= split.key
    return left


@helper
def set_last_midpoints(work: Workspace) -> None:
    for lag in range(MIDPOINT_LAG):
        _set_midpoint(work.draft, work.matrix, work.draft.n_splits - 1 - lag)


@helper
def _set_midpoint(draft: Draft, matrix: Matrix, test: int) -> None:
    if test >= 0 and np.isnan(draft.threshold[test]):
        below = value_at(matrix, draft.neighbours[2 * (test % MIDPOINT_LAG)], draft.feature[test])
        above = value_at(matrix, draft.neighbours[2 * (test % MIDPOINT_LAG) + 1], draft.feature[test])
        draft.threshold[test] = between(below, above, 0.5)
