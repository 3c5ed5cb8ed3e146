"""Passes over a tree's links. Children come after their parents, so a loop does the work of a recursion."""

import numpy as np

from fastforest.jit.decorators import frozen, kernel


def subtree_order(child: np.ndarray, root: int = 0) -> np.ndarray:
    """The nodes of a compact tree from `root` down. Read backwards, they come left child, right child, parent."""
    order, stack = np.empty(len(child), np.int32), np.empty(len(child), np.int32)
    return order[: _list_subtree(frozen(child), int(root), order, stack)]


@kernel
def _list_subtree(child: np.ndarray, root: int, order: np.ndarray, stack: np.ndarray) -> int:
    stack[0], n_pending, n_listed = root, 1, 0
    while n_pending:
        n_pending -= 1
        order[n_listed] = node = stack[n_pending]
        n_listed += 1
        if child[node] >= 0:
            stack[n_pending], stack[n_pending + 1] = child[node], child[node] + 1
            n_pending += 2
    return n_listed


@kernel
def trace_parents(left: np.ndarray, right: np.ndarray, parent: np.ndarray, depth: np.ndarray) -> None:
    """Fill in each node's parent and depth."""
    parent[0], depth[0] = -1, 0
    for node in range(len(left)):
        for child in range(left[node], right[node] + (left[node] >= 0)):
            parent[child], depth[child] = node, depth[node] + 1


@kernel
def list_paths(parent: np.ndarray, ends: np.ndarray, starts: np.ndarray, paths: np.ndarray) -> None:
    """Write the nodes from the root to `ends[i]` into `paths[starts[i] : starts[i + 1]]`."""
    for i in range(len(ends)):
        node = ends[i]
        for place in range(starts[i + 1] - 1, starts[i] - 1, -1):
            paths[place], node = node, parent[node]
