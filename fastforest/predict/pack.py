"""The packed form of numeric cuts and of the rows that they test, in which a step is one comparison of integers.

A value's key is its float32, rounded down, as a uint32 that sorts alike. A row of keys starts with `LOWEST_KEY`, so
column j is at j + 1. Where values are missing the row is written twice, with those lowest and then highest.

A node is two uint32: the link `first child << column_bits + 1 | missing goes right << column_bits | column + 1`, and
the threshold's key. A leaf links to itself and tests the row's first key, so a row that reaches it stays. In place of
a threshold it has `ZERO_KEY` plus a mark: ~class where it holds one class only, and else its number.
"""

from typing import NamedTuple

import numpy as np

from fastforest.jit.decorators import address_of, frozen, helper, lean_kernel, wide_helper
from fastforest.jit.pointers import Pointer, ahead, bare, choose, pointer_at, single_bits
from fastforest.tree.compact import NO_LEAVES, Compact, leaf_nodes
from fastforest.tree.fields import LEAF_TYPES, TEST_TYPES, Leaves, Tests
from fastforest.tree.tree import Tree

# A forest is a table with one row of addresses for each tree, so that no tree is ever copied. An empty array has 0.
# The columns are the packed nodes, `child`, the fields of `Tests` and those of `Leaves`.
_COLUMNS = ("packed", "child", *Tests._fields, *Leaves._fields)
N_ADDRESSES = len(_COLUMNS)
PACKED, CHILD, THRESHOLD, LEVEL_START, OBLIQUE_START, LEAF_START = map(
    _COLUMNS.index, ("packed", "child", "threshold", "level_start", "oblique_start", "start")
)
_TEST_COLUMN = Tests(*map(_COLUMNS.index, Tests._fields))
_LEAF_COLUMN = Leaves(*map(_COLUMNS.index, Leaves._fields))
_TEST_TYPE = TEST_TYPES._replace(missing_left=np.uint8)  # Numba has no pointer to booleans.
LOWEST_KEY, ZERO_KEY, TOP_KEY = 0, 2**31, 2**32 - 1


class PackedTree(NamedTuple):
    """One tree's row of the address table, and the arrays that it points into."""

    addresses: list[int]
    words: np.ndarray  # the packed nodes; empty if the tree has other splits than numeric cuts, or is too large
    compact: Compact
    leaves: Leaves  # as the walk reads them
    row_steps: int  # an upper bound on the work of walking one row


def prepare(tree: Tree) -> PackedTree:
    """The packed form of a CART tree. It is made once, and then kept with the tree."""
    if tree._packed is None:
        compact, column_bits = tree._two_way(), tree.n_features.bit_length()
        child, tests, leaves = compact.child, compact.tests, _predicting_leaves(compact, tree.is_classifier)
        can_pack = len(child) << column_bits < 1 << 31 and not len(tests.level_start) and not len(tests.oblique_start)
        words = np.empty(2 * len(child) * can_pack, np.uint32)
        addresses = [address_of(array) if len(array) else 0 for array in (words, child, *tests, *leaves)]
        depth = pack(np.array(addresses), len(child), column_bits, np.empty(len(child) // 2 + 1, np.int32))
        n_terms = int(np.diff(tests.oblique_start).max(initial=0)) if len(tests.oblique_start) else 0
        tree._packed = PackedTree(addresses, words, compact, leaves, depth * (1 if can_pack else 3 + n_terms))
    return tree._packed


def leaf_choices(tree: Tree) -> np.ndarray:
    """What each leaf predicts, as floats of shape (leaves, outputs): a number, or the class that it votes for."""
    _, _, compact, leaves, _ = prepare(tree)
    if not tree.is_classifier:
        choices = leaves.value
    elif tree.n_outputs == 1:
        choices = leaves.column[leaves.start[:-1]]
    else:
        choices = compact.value[leaf_nodes(compact.child)].argmax(axis=2)
    return frozen(choices.reshape(-1, tree.n_outputs), np.float64)


def _predicting_leaves(compact: Compact, is_classifier: bool) -> Leaves:
    """The leaves as the walk reads them. Where values are stored, a class entry is its share over a weight of 1."""
    if compact.measure != "stored":
        return compact.leaves
    values = compact.value[leaf_nodes(compact.child)].reshape(len(compact.leaves.weight), -1)
    if not is_classifier:
        return NO_LEAVES._replace(value=values.ravel())
    is_first = np.arange(values.shape[1]) == values.argmax(axis=1)[:, None]
    leaf, column = np.nonzero((values != 0) | is_first)
    column = column[np.lexsort((~is_first[leaf, column], leaf))]
    return NO_LEAVES._replace(
        weight=np.ones(len(values)),
        start=np.searchsorted(leaf, np.arange(len(values) + 1)).astype(np.int32),
        column=column.astype(np.int32),
        value=values[leaf, column],
    )


@helper
def tests_at(tree: Pointer) -> Tests:
    return Tests(
        pointer_at(tree[_TEST_COLUMN.feature], _TEST_TYPE.feature),
        pointer_at(tree[_TEST_COLUMN.threshold], _TEST_TYPE.threshold),
        pointer_at(tree[_TEST_COLUMN.missing_left], _TEST_TYPE.missing_left),
        pointer_at(tree[_TEST_COLUMN.level_start], _TEST_TYPE.level_start),
        pointer_at(tree[_TEST_COLUMN.level_position], _TEST_TYPE.level_position),
        pointer_at(tree[_TEST_COLUMN.oblique_start], _TEST_TYPE.oblique_start),
        pointer_at(tree[_TEST_COLUMN.oblique_feature], _TEST_TYPE.oblique_feature),
        pointer_at(tree[_TEST_COLUMN.oblique_weight], _TEST_TYPE.oblique_weight),
    )


@helper
def leaves_at(tree: Pointer) -> Leaves:
    return Leaves(
        pointer_at(tree[_LEAF_COLUMN.n_samples], LEAF_TYPES.n_samples),
        pointer_at(tree[_LEAF_COLUMN.weight], LEAF_TYPES.weight),
        pointer_at(tree[_LEAF_COLUMN.impurity], LEAF_TYPES.impurity),
        pointer_at(tree[_LEAF_COLUMN.start], LEAF_TYPES.start),
        pointer_at(tree[_LEAF_COLUMN.column], LEAF_TYPES.column),
        pointer_at(tree[_LEAF_COLUMN.value], LEAF_TYPES.value),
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
def pack(addresses: np.ndarray, n_nodes: int, column_bits: int, split_depth: np.ndarray) -> int:
    """Fill the packed nodes of the tree with this row of addresses, if it has room for them, and return its depth.

    `split_depth` is scratch space with one entry for each split, and a last one that all leaves write to.
    """
    tree = bare(addresses)
    if tree[PACKED]:
        _pack(tree, n_nodes, column_bits)
    child, depth_of, deepest = pointer_at(tree[CHILD], np.int32), bare(split_depth), 0
    depth_of[0] = 0
    for node in range(1, n_nodes):
        depth = depth_of[(node - 1) >> 1] + 1
        depth_of[choose(child[node] >= 0, child[node] >> 1, n_nodes >> 1)] = depth
        deepest = max(deepest, depth)
    return deepest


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
