"""The one table of a tree's fields. The attributes, checks, kernel addresses and file sections all follow from it."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from fastforest.jit.pointers import Pointer

LEAF, NO_FEATURE = -1, -2
Arrays = dict[str, np.ndarray]


class Per(IntEnum):
    """What an array of a compact tree has one element for."""

    NODE = 0
    SPLIT = 1
    LEAF = 2
    LEVEL_POSITION = 3  # a level, in each order of levels that a category split uses
    OBLIQUE_TERM = 4
    LEAF_MEAN = 5  # a leaf, if the leaves hold means
    CLASS_ENTRY = 6  # a class that is present in a leaf, if the leaves hold classes
    LEAF_VALUE = 7  # a mean or a class entry, whichever the leaves hold


class CompactField(NamedTuple):
    """One of the arrays of a compact tree. Growing, copying and joining trees all go by these."""

    dtype: Any
    per: Per
    only_with: Per | None = None  # The array is empty in a tree that has none of these.
    is_offsets: bool = False  # whether it holds the starts of runs in another array, and then the end of the last


class TreeField(NamedTuple):
    """One of the arrays by node that a `Tree` shows."""

    dtype: Any
    doc: str
    at_leaf: Any = None  # what a leaf has in an array that describes splits
    is_by_node: bool = True  # whether it always has one number for each node
    is_optional: bool = False  # whether the constructor of a `Tree` can do without it


def _extra(dtype: Any, doc: str, at_leaf: Any = None) -> TreeField:
    """A field that is empty in a tree without its kind of split."""
    return TreeField(dtype, doc, at_leaf, is_by_node=False, is_optional=True)


STRUCTURE = {
    "left": TreeField(np.int32, "The first child; -1 at a leaf.", LEAF),
    "right": TreeField(np.int32, "The last child; -1 at a leaf.", LEAF),
    "many_way": TreeField(np.bool_, "Whether level code c goes to the child `left + c`.", False, is_optional=True),
    "feature": TreeField(np.int32, "The column tested, or one of an oblique split's; -2 at a leaf.", NO_FEATURE),
    "threshold": TreeField(np.float64, "`x <= threshold` goes to `left`.", NO_FEATURE),
    "missing_left": TreeField(np.bool_, "Whether a missing value goes to `left`.", False, is_optional=True),
    "level_start": _extra(np.int64, "Where a category split's run in `level_position` starts; -1 at other nodes.", -1),
    "level_position": _extra(np.int32, "By level code, the number that takes the place of x. -1 counts as missing."),
    "oblique_start": _extra(np.int64, "A node's terms run from here to the next node's. Their sum replaces x."),
    "oblique_feature": _extra(np.int32, "The column of each oblique term."),
    "oblique_weight": _extra(np.float64, "The factor of each oblique term."),
}
STATISTICS = {
    "n_samples": TreeField(np.int64, "The number of distinct training rows that reach the node."),
    "weight": TreeField(np.float64, "The weight of the node's training rows, which includes their bootstrap counts."),
    "value": TreeField(np.float64, "Class probabilities or means: (nodes, outputs, classes or 1).", is_by_node=False),
    "impurity": TreeField(np.float64, "The impurity of the node's training rows under the tree's criterion."),
}
FIELDS = STRUCTURE | STATISTICS


class SplitArrays(NamedTuple):
    """The fields that say which way a row goes, indexed by split in a compact tree and by node otherwise."""

    feature: Pointer
    threshold: Pointer
    missing_left: Pointer
    level_start: Pointer
    level_position: Pointer
    oblique_start: Pointer
    oblique_feature: Pointer
    oblique_weight: Pointer


class LeafArrays(NamedTuple):
    """The leaves of a compact tree.

    A regression leaf has one `value` for each output. A class leaf has the entries from `start[leaf]` to
    `start[leaf + 1]`, each with a class in `column` and its weight in `value`. The class that it votes for is first.
    """

    n_samples: Pointer
    weight: Pointer
    impurity: Pointer
    start: Pointer
    column: Pointer
    value: Pointer


def _of_split(name: str, per: Per = Per.SPLIT, **layout: Any) -> dict[str, CompactField]:
    return {name: CompactField(FIELDS[name].dtype, per, **layout)}


# The order is that of a `CompactTree`: its links, its `SplitArrays` and its `LeafArrays`.
COMPACT_FIELDS = {
    "child": CompactField(np.int32, Per.NODE),
    **_of_split("feature"),
    **_of_split("threshold"),
    **_of_split("missing_left"),
    **_of_split("level_start", only_with=Per.LEVEL_POSITION),
    **_of_split("level_position", Per.LEVEL_POSITION),
    **_of_split("oblique_start", only_with=Per.OBLIQUE_TERM, is_offsets=True),
    **_of_split("oblique_feature", Per.OBLIQUE_TERM),
    **_of_split("oblique_weight", Per.OBLIQUE_TERM),
    "n_samples": CompactField(np.int32, Per.LEAF),
    "weight": CompactField(np.float64, Per.LEAF),
    "impurity": CompactField(np.float64, Per.LEAF_MEAN),
    "start": CompactField(np.int32, Per.LEAF, only_with=Per.CLASS_ENTRY, is_offsets=True),
    "column": CompactField(np.int32, Per.CLASS_ENTRY),
    "value": CompactField(np.float64, Per.LEAF_VALUE),
}
SPLIT_TYPES = SplitArrays(*(COMPACT_FIELDS[name].dtype for name in SplitArrays._fields))
LEAF_TYPES = LeafArrays(*(COMPACT_FIELDS[name].dtype for name in LeafArrays._fields))


def split_arrays_in(arrays: Arrays) -> SplitArrays:
    return SplitArrays(*(arrays[name] for name in SplitArrays._fields))
