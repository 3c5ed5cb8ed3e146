"""The one table of a tree's fields. The attributes, checks, kernel addresses and file sections all follow from it."""

from typing import Any, NamedTuple

import numpy as np

from fastforest.jit.pointers import Pointer

LEAF, NO_FEATURE = -1, -2
Arrays = dict[str, np.ndarray]


class Field(NamedTuple):
    """One of the arrays of a `Tree`."""

    dtype: Any
    doc: str
    at_leaf: Any = None  # what a leaf has in an array that describes splits
    is_by_node: bool = True  # whether it always has one number for each node
    is_optional: bool = False  # whether the constructor of a `Tree` can do without it


def _extra(dtype: Any, doc: str, at_leaf: Any = None) -> Field:
    """A field that is empty in a tree without its kind of split."""
    return Field(dtype, doc, at_leaf, is_by_node=False, is_optional=True)


STRUCTURE = {
    "left": Field(np.int32, "The first child; -1 at a leaf.", LEAF),
    "right": Field(np.int32, "The last child; -1 at a leaf.", LEAF),
    "many_way": Field(np.bool_, "Whether level code c goes to the child `left + c`.", False, is_optional=True),
    "feature": Field(np.int32, "The column tested; -2 at a leaf. Of an oblique split, one of its columns.", NO_FEATURE),
    "threshold": Field(np.float64, "`x <= threshold` goes to `left`.", NO_FEATURE),
    "missing_left": Field(np.bool_, "Whether a missing value goes to `left`.", False, is_optional=True),
    "level_start": _extra(np.int64, "Where a category split's run in `level_position` starts; -1 at other nodes.", -1),
    "level_position": _extra(np.int32, "By level code, the number that takes the place of x. -1 counts as missing."),
    "oblique_start": _extra(np.int64, "A node's terms run from here to the next node's. Their sum replaces x."),
    "oblique_feature": _extra(np.int32, "The column of each oblique term."),
    "oblique_weight": _extra(np.float64, "The factor of each oblique term."),
}
STATISTICS = {
    "n_samples": Field(np.int64, "The number of distinct training rows that reach the node."),
    "weight": Field(np.float64, "The weight of the node's training rows, which includes their bootstrap counts."),
    "value": Field(np.float64, "Class shares or the prediction: (nodes, outputs, classes or 1).", is_by_node=False),
    "impurity": Field(np.float64, "The impurity of the node's training rows under the tree's criterion."),
}
FIELDS = STRUCTURE | STATISTICS


class Tests(NamedTuple):
    """The fields that say which way a row goes, indexed by split in a compact tree and by node otherwise."""

    feature: Pointer
    threshold: Pointer
    missing_left: Pointer
    level_start: Pointer
    level_position: Pointer
    oblique_start: Pointer
    oblique_feature: Pointer
    oblique_weight: Pointer


class Leaves(NamedTuple):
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


TEST_TYPES = Tests(*(FIELDS[name].dtype for name in Tests._fields))
LEAF_TYPES = Leaves(
    n_samples=np.int32, weight=np.float64, impurity=np.float64, start=np.int32, column=np.int32, value=np.float64
)


def tests_in(arrays: Arrays) -> Tests:
    return Tests(*(arrays[name] for name in Tests._fields))
