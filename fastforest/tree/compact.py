"""How a grown tree is kept: conditions by split and sums by leaf, from which the arrays by node follow."""

from typing import NamedTuple

import numpy as np

from fastforest.jit.decorators import frozen
from fastforest.tree.fields import (
    COMPACT_FIELDS,
    FIELDS,
    LEAF,
    LEAF_TYPES,
    SPLIT_TYPES,
    Arrays,
    LeafArrays,
    Per,
    SplitArrays,
    split_arrays_in,
)

NO_SPLITS = SplitArrays(*(frozen([], dtype) for dtype in SPLIT_TYPES))
NO_LEAVES = LeafArrays(*(frozen([], dtype) for dtype in LEAF_TYPES))
CLASS_MEASURES = ("gini", "entropy")


class CompactTree(NamedTuple):
    """A two-way tree. Split s has the children 2s + 1 and 2s + 2, and `child` holds a node's first child, or ~leaf.

    `measure` names the impurity, which follows from the leaves for the keys of `tree.leaves.LEAF_MODELS`. Otherwise
    it is "stored", `value` and `impurity` hold every node's, and the leaves have only counts and weights.
    """

    child: np.ndarray
    split_arrays: SplitArrays
    leaves: LeafArrays
    measure: str
    value: np.ndarray = NO_LEAVES.value
    impurity: np.ndarray = NO_LEAVES.impurity

    @classmethod
    def from_arrays(cls, arrays: Arrays, measure: str) -> "CompactTree":
        """The tree that has these arrays of `COMPACT_FIELDS`, and no stored values yet."""
        return cls(
            arrays["child"],
            split_arrays_in(arrays),
            LeafArrays(*(arrays[name] for name in LeafArrays._fields)),
            measure,
        )

    def arrays(self) -> Arrays:
        """The arrays of `COMPACT_FIELDS`, by name."""
        return {"child": self.child, **self.split_arrays._asdict(), **self.leaves._asdict()}


def expand_links(compact: CompactTree) -> tuple[np.ndarray, np.ndarray]:
    """`left` and `right`, by node."""
    left = np.maximum(compact.child, LEAF)
    return left, left + (left >= 0)


def expand_structure(compact: CompactTree) -> Arrays:
    """All the fields of `STRUCTURE`, by node."""
    left, right = expand_links(compact)
    split_arrays = take_splits(compact.split_arrays, left >> 1)
    return {"left": left, "right": right, "many_way": np.zeros(len(left), bool), **split_arrays._asdict()}


def take_splits(split_arrays: SplitArrays, places: np.ndarray) -> SplitArrays:
    """The tests at these places, in their order. Place -1 gives what a leaf has."""

    def take(array: np.ndarray, at_leaf: float) -> np.ndarray:
        return np.concatenate([array, np.array([at_leaf], array.dtype)]).take(places)

    names = [
        name
        for name, field in COMPACT_FIELDS.items()
        if field.per is Per.SPLIT
        and not field.is_offsets
        and (field.only_with is None or len(getattr(split_arrays, name)))
    ]
    taken = split_arrays._replace(**{name: take(getattr(split_arrays, name), FIELDS[name].at_leaf) for name in names})
    if not len(split_arrays.oblique_start):
        return taken
    starts, lengths = take(split_arrays.oblique_start[:-1], 0), take(np.diff(split_arrays.oblique_start), 0)
    edges = np.concatenate([[0], np.cumsum(lengths)])
    terms = np.repeat(starts - edges[:-1], lengths) + np.arange(edges[-1])
    return taken._replace(
        oblique_start=edges,
        oblique_feature=split_arrays.oblique_feature[terms],
        oblique_weight=split_arrays.oblique_weight[terms],
    )


def compress(arrays: Arrays) -> CompactTree:
    """The compact form of a two-way tree's arrays, with every node's value and impurity stored."""
    left = arrays["left"]
    is_leaf = left < 0
    node_of_split = np.empty(len(left) // 2, np.intp)
    node_of_split[left[~is_leaf] >> 1] = np.flatnonzero(~is_leaf)
    return CompactTree(
        child=np.where(is_leaf, -np.cumsum(is_leaf, dtype=np.int64), left).astype(np.int32),
        split_arrays=take_splits(split_arrays_in(arrays), node_of_split),
        leaves=NO_LEAVES._replace(
            n_samples=arrays["n_samples"][is_leaf].astype(np.int32), weight=arrays["weight"][is_leaf]
        ),
        measure="stored",
        value=arrays["value"],
        impurity=arrays["impurity"],
    )


def leaf_probabilities(leaves: LeafArrays) -> np.ndarray:
    """Each class entry's probability in its leaf."""
    return leaves.value / np.repeat(leaves.weight, np.diff(leaves.start))


def leaf_nodes(child: np.ndarray) -> np.ndarray:
    """The node of each leaf."""
    found = np.flatnonzero(child < 0)
    nodes = np.empty(len(found), np.intp)
    nodes[~child[found]] = found
    return nodes
