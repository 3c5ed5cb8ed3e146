"""Passes over a finished tree. Children come after their parents, so a loop does the work of a recursion."""

import numpy as np

from fastforest.jit.decorators import lean_kernel


@lean_kernel
def add_up(left: np.ndarray, rows: np.ndarray) -> None:
    """Make the row of every two-way split the sum of its children's rows."""
    for node in range(len(left) - 1, -1, -1):
        for column in range(rows.shape[1] if left[node] >= 0 else 0):
            rows[node, column] = rows[left[node], column] + rows[left[node] + 1, column]


@lean_kernel
def pool_moments(left: np.ndarray, weight: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> None:
    """Give every two-way split the mean and variance of its children together."""
    for node in range(len(left) - 1, -1, -1):
        a, b = left[node], left[node] + 1
        if a >= 0:
            share_a, share_b, gap = weight[a] / weight[node], weight[b] / weight[node], mean[b] - mean[a]
            mean[node] = mean[a] + share_b * gap if share_b < share_a else mean[b] - share_a * gap
            variance[node] = share_a * variance[a] + share_b * variance[b] + share_a * gap * share_b * gap


@lean_kernel
def trace_parents(left: np.ndarray, right: np.ndarray, parent: np.ndarray, depth: np.ndarray) -> None:
    parent[0], depth[0] = -1, 0
    for node in range(len(left)):
        for child in range(left[node], right[node] + (left[node] >= 0)):
            parent[child], depth[child] = node, depth[node] + 1


@lean_kernel
def list_paths(parent: np.ndarray, ends: np.ndarray, starts: np.ndarray, paths: np.ndarray) -> None:
    """Write the nodes from the root to `ends[i]` into `paths[starts[i] : starts[i + 1]]`."""
    for i in range(len(ends)):
        node = ends[i]
        for place in range(starts[i + 1] - 1, starts[i] - 1, -1):
            paths[place], node = node, parent[node]
