"""Bootstrap samples, as counts on the distinct rows."""

import numpy as np

from fastforest.grow.records import Bag
from fastforest.jit.decorators import lean_kernel


@lean_kernel
def fill_bag(counts: np.ndarray, weights: np.ndarray, targets: np.ndarray, bag: Bag) -> tuple[np.int64, float]:
    """List the rows whose count times weight is positive; empty `weights` are all 1. Returns their number and sum."""
    n, total = np.uint64(0), 0.0
    for row in range(len(counts)):
        weight = counts[row] * weights[row] if len(weights) else counts[row]
        bag.rows[n], bag.weights[n], bag.targets[n] = row, weight, targets[row]
        n += np.uint64(weight > 0)
        total += weight
    return np.int64(n), total
