"""How many of its trees each forest of a blend keeps.

A forest of t trees adds c / t to the loss, where c is what the noise of one tree would add at the forest's weight. If
each tree has a price p, the best t is sqrt(c / p). So a light, steady or large forest keeps few trees.
"""

import numpy as np

FEW_TREES = 10  # With fewer, too few rows would be out of bag in every forest.
# The price of any tree, for its time, and what one of the largest costs for its size. Each is a fraction of the loss,
# once it is divided by the square of `n_estimators`. So a forest that grew more trees keeps more in proportion.
_PRICE_OF_TIME, _PRICE_OF_SIZE = 0.2, 0.5
# As multiples of the trees that one forest grew: the most that all keep together, and the most that they keep if each
# counts by its size, as a fraction of one of the largest trees.
_MAX_TREES, _MAX_SIZE = 1.8, 0.9


def count_kept_trees(noises: np.ndarray, sizes: np.ndarray, n_grown: int) -> np.ndarray:
    """`noises` are each forest's c as a fraction of the loss, and `sizes` its trees' as a fraction of the largest."""
    counts = n_grown * np.sqrt(noises / (_PRICE_OF_TIME + _PRICE_OF_SIZE * sizes)).clip(max=1)
    excess = max(counts.sum() / (_MAX_TREES * n_grown), (counts * sizes).sum() / (_MAX_SIZE * n_grown), 1.0)
    return np.ceil(counts / excess).astype(np.intp).clip(min(FEW_TREES, n_grown))
