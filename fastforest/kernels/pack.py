"""The packed form of a tree of numeric cuts: eight bytes a node, so that a step is one read.

    bits 63..32   the threshold as float32, rounded down; at a leaf, its mark
    bits 31..0    (first child << feature_bits | feature) << 1 | missing goes right; at a leaf, 0

A leaf's mark is ~class where it holds one class only, and else its number.
"""

import numpy as np

from fastforest.kernels.jit import helper, lean_kernel
from fastforest.kernels.memory import Pointer, bare, pointer_at
from fastforest.kernels.records import Leaves, Tests

# A forest is a table with one row of addresses a tree, 0 for an empty array, so that no tree is ever copied.
# The columns are the packed nodes, `child`, the fields of `Tests` and those of `Leaves`.
PACKED, CHILD, TESTS, LEAVES, N_ADDRESSES = 0, 1, 2, 10, 16
THRESHOLD, LEVEL_START, OBLIQUE_START, LEAF_START = TESTS + 1, TESTS + 3, TESTS + 5, LEAVES + 3


@helper
def tests_at(tree: Pointer) -> Tests:
    return Tests(
        pointer_at(tree[TESTS], np.int32),
        pointer_at(tree[TESTS + 1], np.float64),
        pointer_at(tree[TESTS + 2], np.uint8),
        pointer_at(tree[TESTS + 3], np.int64),
        pointer_at(tree[TESTS + 4], np.int32),
        pointer_at(tree[TESTS + 5], np.int64),
        pointer_at(tree[TESTS + 6], np.int32),
        pointer_at(tree[TESTS + 7], np.float64),
    )


@helper
def leaves_at(tree: Pointer) -> Leaves:
    return Leaves(
        pointer_at(tree[LEAVES], np.int32),
        pointer_at(tree[LEAVES + 1], np.float64),
        pointer_at(tree[LEAVES + 2], np.float64),
        pointer_at(tree[LEAVES + 3], np.int32),
        pointer_at(tree[LEAVES + 4], np.int32),
        pointer_at(tree[LEAVES + 5], np.float64),
    )


@helper
def leaf_mark(tree: Pointer, leaf: int) -> int:
    leaves = leaves_at(tree)
    if tree[LEAF_START] and leaves.start[leaf + 1] - leaves.start[leaf] == 1:
        return ~leaves.column[leaves.start[leaf]]
    return leaf


@lean_kernel
def pack(addresses: np.ndarray, n_nodes: int, feature_bits: int) -> None:
    """Fill the packed nodes of the tree with this row of addresses."""
    tree = bare(addresses)
    words, child, tests = pointer_at(tree[PACKED], np.int32), pointer_at(tree[CHILD], np.int32), tests_at(tree)
    for node in range(n_nodes):
        if child[node] < 0:
            words[2 * node], words[2 * node + 1] = 0, leaf_mark(tree, ~child[node])
        else:
            split = child[node] >> 1
            words[2 * node] = (child[node] << feature_bits | tests.feature[split]) << 1 | (
                not tests.missing_left[split]
            )
            pointer_at(tree[PACKED], np.float32)[2 * node + 1] = nearest = np.float32(tests.threshold[split])
            words[2 * node + 1] += (nearest > tests.threshold[split]) * (1 if words[2 * node + 1] < 0 else -1)
