"""The `child` array of a compact tree as one bit a node, which is possible where the numbering is depth first.

In depth-first numbering, splits and leaves are each counted in the order of a walk that takes the left child first.
"""

import numpy as np

from fastforest.jit.decorators import kernel
from fastforest.jit.pointers import choose


@kernel
def children_to_bits(child: np.ndarray, is_split: np.ndarray, stack: np.ndarray) -> bool:
    """Note which steps of the walk meet a split. Returns whether the numbering is depth first."""
    stack[0] = top = n_splits = 0
    for step in range(len(child)):
        target = child[stack[top]]
        is_split[step] = target >= 0
        if target != choose(target >= 0, 2 * n_splits + 1, ~(step - n_splits)):
            return False
        stack[top], stack[top + 1] = target + 1, target
        top += choose(target >= 0, 1, -1)
        n_splits += target >= 0
    return True


@kernel
def bits_to_children(is_split: np.ndarray, child: np.ndarray, stack: np.ndarray) -> bool:
    """Undo `children_to_bits`, and return whether the bits are a whole tree. `stack` needs nodes + 2 entries."""
    stack[0] = top = n_splits = 0
    for step in range(len(child)):
        if (top < 0) | (2 * n_splits >= len(child)):
            return False
        left = 2 * n_splits + 1
        child[stack[top]] = choose(is_split[step], left, ~(step - n_splits))
        stack[top], stack[top + 1] = left + 1, left  # After a leaf, these lie above the top.
        top += choose(is_split[step], 1, -1)
        n_splits += is_split[step]
    return top < 0
