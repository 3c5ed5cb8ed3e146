"""The packed form of numeric cuts and of the rows that they test, in which a step is one comparison of integers.

A value's key is its float32, rounded down, as a uint32 that sorts alike. A row of keys starts with `LOWEST_KEY`, so
column j is at j + 1. Where values are missing the row is written twice, with those lowest and then highest.

A node is two uint32: the link `first child << column_bits + 1 | missing goes right << column_bits | column + 1`, and
the threshold's key. A leaf links to itself and tests the row's first key, so a row that reaches it stays. In place of
a threshold it has `ZERO_KEY` plus a mark: ~class where it holds one class only, and else its number.
"""

import numpy as np

from fastforest.jit.decorators import helper, lean_kernel, wide_helper
from fastforest.jit.pointers import Pointer, ahead, bare, choose, pointer_at, single_bits
from fastforest.tree.fields import Leaves, Tests

# A forest is a table with one row of addresses a tree, 0 for an empty array, so that no tree is ever copied.
# The columns are the packed nodes, `child`, the fields of `Tests` and those of `Leaves`.
PACKED, CHILD, TESTS, LEAVES, N_ADDRESSES = 0, 1, 2, 10, 16
THRESHOLD, LEVEL_START, OBLIQUE_START, LEAF_START = TESTS + 1, TESTS + 3, TESTS + 5, LEAVES + 3
LOWEST_KEY, ZERO_KEY, TOP_KEY = 0, 2**31, 2**32 - 1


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
    if not tree[LEAF_START]:
        return leaf
    _, _, _, start, column, _ = leaves_at(tree)
    return choose(start[leaf + 1] - start[leaf] == 1, ~column[start[leaf]], leaf)


@helper
def _key(value: float) -> np.uint32:
    nearest = np.float32(value)
    bits = single_bits(nearest)
    return np.uint32((bits + ZERO_KEY if bits >= 0 else -bits) - (nearest > value))


@lean_kernel
def pack(addresses: np.ndarray, n_nodes: int, column_bits: int) -> None:
    """Fill the packed nodes of the tree with this row of addresses."""
    _pack(bare(addresses), n_nodes, column_bits)


@helper
def _pack(tree: Pointer, n_nodes: int, column_bits: int) -> None:
    words, child, tests = pointer_at(tree[PACKED], np.uint32), pointer_at(tree[CHILD], np.int32), tests_at(tree)
    words[0], words[1] = 0, ZERO_KEY + leaf_mark(tree, 0)
    for node in range(n_nodes if n_nodes > 1 else 0):
        # Whether a node is a leaf is a coin toss, so both forms are made for every node.
        is_leaf, split, leaf = child[node] < 0, max(child[node], 0) >> 1, max(~child[node], 0)
        link = (2 * child[node] + (not tests.missing_left[split])) << column_bits | tests.feature[split] + 1
        words[2 * node] = choose(is_leaf, 2 * node << column_bits, link)
        words[2 * node + 1] = choose(is_leaf, ZERO_KEY + leaf_mark(tree, leaf), _key(tests.threshold[split]))


@wide_helper
def _write_keys(values: Pointer, n: int, missing_key: int, keys: Pointer) -> np.int32:
    """Returns 1 if a value is missing, plus 2 if one is infinite."""
    found = np.int32(0)
    keys[0] = LOWEST_KEY
    for i in range(n):
        keys[i + 1] = _key(values[i]) if values[i] == values[i] else np.uint32(missing_key)
        found = np.int32(found | (values[i] != values[i]) | 2 * (abs(values[i]) == np.inf))
    return found


@helper
def pack_rows(values: Pointer, n_rows: int, n_features: int, column_bits: int, keys: Pointer) -> tuple[int, int]:
    """Returns the length of a row of keys, or 0 if a value is infinite, and the bits of a link that say where in it."""
    length, mask, row = n_features + 1, (1 << column_bits) - 1, 0
    while row < n_rows:
        found = _write_keys(ahead(values, row * n_features), n_features, LOWEST_KEY, ahead(keys, row * length))
        if found > 1:
            return 0, 0
        if length > n_features + 1:
            again = ahead(keys, row * length + (1 << column_bits))
            _write_keys(ahead(values, row * n_features), n_features, TOP_KEY, again)
        elif found:
            length, mask, row = length + (1 << column_bits), 2 * mask + 1, -1
        row += 1
    return length, mask
