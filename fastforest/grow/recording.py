"""Writes a node to the growing tree, as a split or as a leaf."""

import math

import numpy as np

from fastforest.grow.growing_tree import GrowingTree
from fastforest.grow.matrix import MatrixView, between
from fastforest.grow.workspace import Workspace
from fastforest.jit.decorators import helper
from fastforest.jit.pointers import value_at

_AHEAD = 12  # the splits between a prefetch and its use


@helper
def record_leaf(work: Workspace) -> None:
    """Write the current node as a leaf. The criterion adds what it predicts."""
    node, tree = work.node, work.tree
    tree.child[node.number] = ~tree.n_leaves
    tree.n_samples[tree.n_leaves], tree.weight[tree.n_leaves] = node.n, node.weight
    work.criterion.record_leaf(node, tree)
    tree.n_leaves += 1


@helper
def record_single_row(work: Workspace, number: int, start: int) -> None:
    """Write a leaf of one row without summarising it.

    Up to half of all nodes hold one row, and such a leaf is the same for every criterion.
    """
    tree, leaf, weight, target = work.tree, work.tree.n_leaves, work.weights[start], work.targets[start]
    tree.child[number], tree.n_samples[leaf], tree.weight[leaf], tree.n_leaves = ~leaf, 1, weight, leaf + 1
    if work.criterion.has_classes:
        entry = tree.start[leaf]
        tree.column[entry], tree.value[entry], tree.start[leaf + 1] = target, weight, entry + 1
    else:
        tree.value[leaf], tree.impurity[leaf] = target, 0.0


@helper
def record_split(work: Workspace) -> int:
    """Write the current node's split, and return the number of its left child."""
    node, split, tree, number = work.node, work.splitter.split, work.tree, work.tree.n_splits
    tree.n_splits += 1
    tree.child[node.number] = left = 2 * number + 1
    tree.feature[number] = split.feature
    tree.threshold[number] = math.inf if split.above_key == split.missing_key else split.threshold
    tree.neighbours[2 * number], tree.neighbours[2 * number + 1] = split.below_row, split.above_row
    if split.missing_key < 0:  # The node saw no missing value, so any later one follows the heavier child.
        tree.missing_left[number] = 2 * split.left_weight > node.weight
    else:
        tree.missing_left[number] = split.missing_key <= split.key
    return left


@helper
def set_midpoints(tree: GrowingTree, matrix: MatrixView) -> None:
    """Put the threshold of each split that has none halfway between the rows on either side of its cut.

    Those are two reads far into X. This waits until the tree is finished, so that many can be under way at once.
    """
    rows, features = tree.neighbours, tree.feature
    for split in range(tree.n_splits):
        later = min(split + _AHEAD, tree.n_splits - 1)
        if np.isnan(tree.threshold[later]):
            matrix.prefetch(rows[2 * later], features[later])
            matrix.prefetch(rows[2 * later + 1], features[later])
        if np.isnan(tree.threshold[split]):
            below = value_at(matrix, rows[2 * split], features[split])
            tree.threshold[split] = between(below, value_at(matrix, rows[2 * split + 1], features[split]), 0.5)
