"""Prediction by Quinlan's fractions: a row that lacks the tested value goes down every branch."""

from typing import NamedTuple

import numpy as np

from fastforest.jit.decorators import helper, lean_kernel
from fastforest.tree.route import Nodes, next_node


class Walk(NamedTuple):
    """A tree, and the nodes that a row has yet to visit, each with its share of the row."""

    nodes: Nodes
    is_split: np.ndarray  # a split that is switched off here predicts as a leaf
    weight: np.ndarray
    value: np.ndarray  # (nodes, classes)
    pending: np.ndarray
    shares: np.ndarray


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
    while n_pending:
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
