"""Bootstrap samples, as counts on the distinct rows."""

import numpy as np

from fastforest.kernels.jit import lean_kernel
from fastforest.kernels.records import Bag
from fastforest.kernels.rng import below, uniform


@lean_kernel
def draw_counts(random: np.ndarray, n_draws: int, edges: np.ndarray, guide: np.ndarray, counts: np.ndarray) -> None:
    """Count `n_draws` draws with replacement: evenly if `edges` is empty, and else by the cumulative shares in it.

    `guide[k]` is the first unit whose edge lies past k / len(guide), which leaves a step or two to walk.
    """
    for unit in range(len(counts)):
        counts[unit] = 0
    for _ in range(n_draws):
        if len(edges):
            point = uniform(random)
            unit = guide[int(point * len(guide))]
            while edges[unit] <= point:
                unit += 1
        else:
            unit = below(random, len(counts))
        counts[np.uint64(unit)] += 1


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
