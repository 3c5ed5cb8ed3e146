"""Prediction by Quinlan's fractions: a row that lacks the tested value goes down every branch."""

from typing import Any, NamedTuple

import numpy as np

from fastforest.jit.decorators import frozen, helper, kernel
from fastforest.jit.pointers import is_raised
from fastforest.tree.batches import by_rows, dense_blocks, short_blocks
from fastforest.tree.fields import LEAF
from fastforest.tree.route import NodeArrays, next_node
from fastforest.tree.tree import Tree


class FractionalWalk(NamedTuple):
    """A tree, and the nodes that a row has yet to visit, each with the fraction of the row that reaches it."""

    nodes: NodeArrays
    is_split: np.ndarray  # A split that is switched off here predicts as a leaf.
    weight: np.ndarray
    value: np.ndarray  # (nodes, classes); empty for a tree that does not divide rows among branches
    pending: np.ndarray
    fractions: np.ndarray
    cancelled: np.ndarray  # Once this flag is raised, the kernels give up.


def new_walk(tree: Tree, cancelled: np.ndarray) -> FractionalWalk:
    """A walk through all the splits of a tree."""
    return FractionalWalk(
        nodes=tree.node_arrays(),
        is_split=tree._links()[0] != LEAF,
        weight=tree.statistic("weight"),
        value=frozen(tree.value[:, 0] if tree.missing == "share" else np.empty((0, 0))),
        pending=np.empty(tree.node_count, np.intp),
        fractions=np.empty(tree.node_count),
        cancelled=cancelled,
    )


def predict_by_fractions(tree: Tree, matrix: Any) -> np.ndarray:
    """The class probabilities of the leaves that each row reaches, weighted by the fraction that reaches each."""
    matrix, walk = by_rows(matrix), new_walk(tree, np.zeros(1, np.uint8))
    probabilities = np.zeros((matrix.shape[0], tree.max_n_classes))
    for part in short_blocks(len(probabilities), 1, tree.node_count * (10 + tree.max_n_classes), least=64):
        for rows, block in dense_blocks(matrix, part):
            predict_probabilities(walk, block, probabilities[rows])
    return probabilities


@helper
def push_children(walk: FractionalWalk, node: int, fraction: float, row: np.ndarray, n_pending: int) -> int:
    """Add the children of a split that the row goes to. Returns the new number of pending nodes."""
    child = next_node(walk.nodes, node, row)
    if child >= 0:
        walk.pending[n_pending], walk.fractions[n_pending] = child, fraction
        return n_pending + 1
    for child in range(walk.nodes.left[node], walk.nodes.right[node] + 1):
        if walk.weight[child] > 0:
            walk.pending[n_pending], walk.fractions[n_pending] = (
                child,
                fraction * (walk.weight[child] / walk.weight[node]),
            )
            n_pending += 1
    return n_pending


@helper
def add_probabilities(walk: FractionalWalk, node: int, fraction: float, row: np.ndarray, out: np.ndarray) -> None:
    """Add `fraction` times the class probabilities that the subtree at `node` predicts."""
    walk.pending[0], walk.fractions[0], n_pending = node, fraction, 1
    while n_pending and not is_raised(walk.cancelled):
        n_pending -= 1
        node, fraction = walk.pending[n_pending], walk.fractions[n_pending]
        if walk.is_split[node]:
            n_pending = push_children(walk, node, fraction, row, n_pending)
        else:
            for label in range(len(out)):
                out[label] += fraction * walk.value[node, label]


@kernel
def predict_probabilities(walk: FractionalWalk, X: np.ndarray, out: np.ndarray) -> None:
    """Add each row's class probabilities to `out`."""
    for i in range(len(X)):
        add_probabilities(walk, 0, 1.0, X[i], out[i])
