"""The two steps that every walk is made of.

A row takes packed steps until it stops. That is at a leaf or, rarely, at a cut where its rounded key cannot decide.
From there it takes exact steps, which read its values and the compact tree. In a tree that is not packed, all do.
"""

from typing import NamedTuple

import numpy as np

from fastforest.jit.decorators import helper
from fastforest.jit.pointers import Pointer, choose, pointer_at
from fastforest.predict.keys import TOP_KEY, ZERO_KEY
from fastforest.predict.pack import LAST_ENTRY, LEVEL_START, OBLIQUE_START, POSITION_BITS, TABLE_STEP, TABLES, WORDS
from fastforest.tree.fields import SplitArrays
from fastforest.tree.route import goes_right, tested_value


class PackedNodes(NamedTuple):
    """All that a packed step needs of a tree. It is copied from the tree's row, so that it can stay in registers."""

    words: Pointer
    key_shift: int  # Shifting a packed node right by this leaves the place of its key in a row.
    child_mask: int
    tables: Pointer
    position_bits: int
    last_entry: int


@helper
def packed_at(tree: Pointer, column_bits: int, is_doubled: int) -> PackedNodes:
    """What packed steps need of the tree in a row of the forest's table."""
    return PackedNodes(
        pointer_at(tree[WORDS], np.int64),
        64 - column_bits - is_doubled & 63,
        (1 << 31 - column_bits) - 1,
        pointer_at(tree[TABLES], np.uint32),
        tree[POSITION_BITS] & 63,
        tree[LAST_ENTRY],
    )


@helper
def key_place(tree: PackedNodes, node: int) -> np.int64:
    """Which key of a row the node takes. It is 0 only at a leaf."""
    return np.int64(np.uint64(tree.words[node]) >> np.uint64(tree.key_shift))


@helper
def packed_leaf_code(tree: PackedNodes, leaf_node: int) -> int:
    """The `leaf_code_of` that a packed leaf holds."""
    return (tree.words[leaf_node] & TOP_KEY) - ZERO_KEY


@helper
def packed_step(tree: PackedNodes, keys: Pointer, node: int, has_levels: bool, is_rounded: bool) -> int:
    """The child that a row goes to, or else the node itself. The flags are constants, whose code the compiler drops."""
    word, key = tree.words[node], keys[key_place(tree, node)]
    if has_levels:
        entry = ((word & TOP_KEY) >> tree.position_bits) * TABLE_STEP + key
        key = np.uint32(key + tree.tables[choose(entry < tree.last_entry, entry, tree.last_entry)])
    total = word + key
    return choose(is_rounded & (total & TOP_KEY == 0), node, total >> 32 & tree.child_mask)


@helper
def exact_step(tree: Pointer, split_arrays: SplitArrays, values: Pointer, first_child: int) -> int:
    """Where a row goes from the split that has this first child."""
    split = first_child >> 1
    value = tested_value(split_arrays, split, values, tree[LEVEL_START] != 0, tree[OBLIQUE_START] != 0)
    return first_child + goes_right(split_arrays, split, value)
