"""The sizes and values of a compact tree's nodes, summed up from its leaves."""

import numpy as np

from fastforest.jit.decorators import frozen, kernel
from fastforest.tree.compact import CompactTree
from fastforest.tree.leaves import leaf_model_for


def node_sizes(compact: CompactTree) -> tuple[np.ndarray, np.ndarray]:
    """`n_samples` and `weight`, by node."""
    n_samples, weight = np.empty(len(compact.child), np.int64), np.empty(len(compact.child))
    leaves = compact.leaves
    _add_up_sizes(frozen(compact.child), frozen(leaves.n_samples), frozen(leaves.weight), n_samples, weight)
    return n_samples, weight


def node_values(compact: CompactTree, weight: np.ndarray, n_classes: int) -> np.ndarray:
    """`value`, of shape (nodes, outputs, classes or 1). `weight` is by node, and `n_classes` is 1 for regression."""
    return leaf_model_for(compact.measure, n_classes > 1).node_values(compact, weight, n_classes)


@kernel
def _add_up_sizes(
    child: np.ndarray, leaf_samples: np.ndarray, leaf_weight: np.ndarray, n_samples: np.ndarray, weight: np.ndarray
) -> None:
    for node in range(len(child) - 1, -1, -1):
        left = child[node]
        if left < 0:
            n_samples[node], weight[node] = leaf_samples[~left], leaf_weight[~left]
        else:
            n_samples[node], weight[node] = n_samples[left] + n_samples[left + 1], weight[left] + weight[left + 1]
