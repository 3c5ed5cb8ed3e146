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
    return packed_from(tree[WORDS], tree[TABLES], tree[POSITION_BITS], tree[LAST_ENTRY], column_bits, is_doubled)


@helper
def packed_from(
    words: int, tables: int, position_bits: int, last_entry: int, column_bits: int, is_doubled: int
) -> PackedNodes:
    """`packed_at`, from the entries of that row."""
    return PackedNodes(
        pointer_at(words, np.int64),
        64 - column_bits - is_doubled & 63,
        (1 << 31 - column_bits) - 1,
        pointer_at(tables, np.uint32),
        position_bits & 63,
        last_entry,
    )


@helper
def key_place(tree: PackedNodes, word: int) -> np.int64:
    """Which key of a row a packed node takes. It is 0 only at a leaf."""
    return np.int64(np.uint64(word) >> np.uint64(tree.key_shift))


@helper
def is_split(tree: PackedNodes, word: int) -> np.bool_:
    """Whether a packed node is no leaf."""
    return np.uint64(word) >= np.uint64(1 << tree.key_shift)


@helper
def first_child(tree: PackedNodes, word: int) -> int:
    """The first child of a packed node. That of a leaf is the leaf itself."""
    return word >> 32 & tree.child_mask


@helper
def packed_leaf_code(word: int) -> int:
    """The `leaf_code_of` that a packed leaf holds."""
    return (word & TOP_KEY) - ZERO_KEY


@helper
def level_key(tree: PackedNodes, word: int, key: int) -> np.uint32:
    """The key that a node compares: a level's goes through the node's table, and a number's stays as it is."""
    entry = ((word & TOP_KEY) >> tree.position_bits) * TABLE_STEP + key
    return np.uint32(key + tree.tables[choose(entry < tree.last_entry, entry, tree.last_entry)])


@helper
def add_key(tree: PackedNodes, keys: Pointer, word: int, has_levels: bool) -> int:
    """A packed node plus a row's key. Its `first_child` is where the row goes, unless it `is_undecided`.

    `has_levels` is a constant, whose code the compiler drops.
    """
    key = keys[key_place(tree, word)]
    return word + (level_key(tree, word, key) if has_levels else key)


@helper
def is_undecided(total: int) -> bool:
    """Whether a rounded key, which `add_key` has added, may lie on either side of the threshold."""
    return total & TOP_KEY == 0


@helper
def packed_step(tree: PackedNodes, keys: Pointer, node: int, has_levels: bool, is_rounded: bool) -> int:
    """The child that a row goes to, or else the node itself. The flags are constants, whose code the compiler drops."""
    total = add_key(tree, keys, tree.words[node], has_levels)
    return choose(is_rounded & is_undecided(total), node, first_child(tree, total))


@helper
def exact_step(tree: Pointer, split_arrays: SplitArrays, values: Pointer, child: int) -> int:
    """Where a row goes from the split that has this first child."""
    split = child >> 1
    value = tested_value(split_arrays, split, values, tree[LEVEL_START] != 0, tree[OBLIQUE_START] != 0)
    return child + goes_right(split_arrays, split, value)
