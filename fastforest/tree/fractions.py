"""Prediction by Quinlan's fractions: a row that lacks the tested value goes down every branch."""

from typing import Any, NamedTuple

import numpy as np

from fastforest.jit.decorators import frozen, helper, lean_kernel
from fastforest.jit.pointers import is_raised
from fastforest.tree.batches import by_rows, dense_blocks, short_blocks
from fastforest.tree.fields import LEAF
from fastforest.tree.route import Nodes, next_node
from fastforest.tree.tree import Tree


class Walk(NamedTuple):
    """A tree, and the nodes that a row has yet to visit, each with its share of the row."""

    nodes: Nodes
    is_split: np.ndarray  # A split that is switched off here predicts as a leaf.
    weight: np.ndarray
    value: np.ndarray  # (nodes, classes); empty for a tree that shares no rows
    pending: np.ndarray
    shares: np.ndarray
    cancelled: np.ndarray  # Once this flag is raised, the kernels give up.


def new_walk(tree: Tree, cancelled: np.ndarray) -> Walk:
    return Walk(
        nodes=tree._nodes(),
        is_split=tree._links()[0] != LEAF,
        weight=tree._read("weight"),
        value=frozen(tree.value[:, 0] if tree.missing == "share" else np.empty((0, 0))),
        pending=np.empty(tree.node_count, np.intp),
        shares=np.empty(tree.node_count),
        cancelled=cancelled,
    )


def predict_by_fractions(tree: Tree, matrix: Any) -> np.ndarray:
    """The class shares of the leaves that each row reaches, each weighted by the part of the row that reaches it."""
    matrix, walk = by_rows(matrix), new_walk(tree, np.zeros(1, np.uint8))
    shares = np.zeros((matrix.shape[0], tree.max_n_classes))
    for part in short_blocks(len(shares), 1, tree.node_count * (10 + tree.max_n_classes), least=64):
        for rows, block in dense_blocks(matrix, part):
            predict_shares(walk, block, shares[rows])
    return shares


@helper
def push_children(walk: Walk, node: int, share: float, row: np.ndarray, n_pending: int) -> int:
    """Add the children of a split that the row goes to. Returns the new number of pending nodes."""
    child = next_node(walk.nodes, node, row)
    if child >= 0:
        walk.pending[n_pending], walk.shares[n_pending] = child, share
        return n_pending + 1
    for child in range(walk.nodes.left[node], walk.nodes.right[node] + 1):
        if walk.weight[child] > 0:
            walk.pending[n_pending], walk.shares[n_pending] = child, share * (walk.weight[child] / walk.weight[node])
            n_pending += 1
    return n_pending


@helper
def add_shares(walk: Walk, node: int, share: float, row: np.ndarray, out: np.ndarray) -> None:
    """Add `share` times the class shares that the subtree at `node` predicts."""
    walk.pending[0], walk.shares[0], n_pending = node, share, 1
    while n_pending and not is_raised(walk.cancelled):
        n_pending -= 1
        node, share = walk.pending[n_pending], walk.shares[n_pending]
        if walk.is_split[node]:
            n_pending = push_children(walk, node, share, row, n_pending)
        else:
            for label in range(len(out)):
                out[label] += share * walk.value[node, label]


@lean_kernel
def predict_shares(walk: Walk, X: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(X)):
        add_shares(walk, 0, 1.0, X[i], out[i])
