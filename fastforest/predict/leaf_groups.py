"""Groups rows by the leaf that they reach, for quantiles and proximities."""

import numpy as np

from fastforest.jit.decorators import kernel


@kernel
def group_by_node(nodes: np.ndarray, starts: np.ndarray, order: np.ndarray) -> None:
    """A counting sort: `order[starts[node] : starts[node + 1]]` lists where `nodes` holds that node."""
    for node in range(len(starts)):
        starts[node] = 0
    for i in range(len(nodes)):
        starts[nodes[i]] += 1
    for node in range(1, len(starts)):
        starts[node] += starts[node - 1]
    for i in range(len(nodes) - 1, -1, -1):
        starts[nodes[i]] -= 1
        order[starts[nodes[i]]] = i
