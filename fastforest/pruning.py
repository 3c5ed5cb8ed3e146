"""Makes a `Tree` smaller. Every function returns a compacted tree, and leaves the given one as it is."""

import numpy as np

from fastforest.compact import LEAF
from fastforest.kernels.complexity import cut_weakest_links, sum_leaves
from fastforest.tree import Tree


def cost_complexity_prune(tree: Tree, alpha: float) -> Tree:
    """The smallest subtree with the least weighted impurity plus `alpha` for each leaf; for 0, the tree itself."""
    if alpha == 0:
        return tree
    nodes = _weakest_links(tree, alpha)[0]
    becomes_leaf = np.zeros(tree.node_count, bool)
    becomes_leaf[nodes] = True
    return tree._collapse(becomes_leaf) if len(nodes) else tree


def cost_complexity_path(tree: Tree) -> tuple[np.ndarray, np.ndarray]:
    """The alphas at which the tree loses a split, after a first 0, and its leaves' weighted impurity at each."""
    return _weakest_links(tree, np.inf)[1:]


def drop_idle_splits(tree: Tree, least_weight: float) -> Tree:
    """Make a leaf of every subtree that gets no more than `least_weight` more of its training rows right."""
    errors = tree.weight * (1 - tree.value[:, 0].max(axis=1))
    return tree._collapse(errors - sum_leaves(tree.ancestry()[0], tree.left, errors) <= least_weight)


def _weakest_links(tree: Tree, limit: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    arrays, parent = tree.arrays(), tree.ancestry()[0]
    left, cost = arrays["left"], arrays["weight"] / arrays["weight"][0] * arrays["impurity"]
    n_extra = sum_leaves(parent, left, np.ones(len(left))) - 1
    saving = cost - sum_leaves(parent, left, cost)
    nodes, alphas, rises = cut_weakest_links(parent, saving, n_extra, float(limit))
    return nodes, np.append(0.0, alphas), np.cumsum(np.append(cost[left == LEAF].sum(), rises))
