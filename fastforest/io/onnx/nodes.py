"""The nodes of all the trees in one set of arrays, so that the export needs no loop over nodes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastforest.tree.tree import Tree


@dataclass(frozen=True)
class Nodes:
    """The arrays of `Tree`, joined. Node numbers and starts run on from tree to tree.

    Only the columns that some split tests are encoded, and `feature`, `term_feature` and `n_levels` count in those.
    """

    columns: np.ndarray
    n_levels: np.ndarray
    missing: str
    roots: np.ndarray
    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray  # It is 0 at a leaf.
    threshold: np.ndarray
    missing_left: np.ndarray
    many_way: np.ndarray
    level_start: np.ndarray  # It is -1 unless the node divides levels into two sets.
    level_position: np.ndarray
    n_terms: np.ndarray  # The terms of the oblique splits follow each other in the order of the nodes.
    term_feature: np.ndarray
    term_weight: np.ndarray
    trees: Sequence[Tree]

    @property
    def can_end(self) -> np.ndarray:
        """Whether a row's path can end at each node. In ID3 it ends at any split whose value is missing."""
        return (self.left < 0) | (self.missing == "stop")

    @property
    def has_only_cuts(self) -> bool:
        return self.missing == "learned" and not len(self.term_feature) and bool(self.level_start.max() < 0)


def tested_columns(trees: Sequence[Tree]) -> np.ndarray:
    """The columns that some split tests. Trees without splits get the first, since the operators need a column."""
    structures = (tree.structure_arrays() for tree in trees)
    tested = [np.union1d(arrays["feature"][arrays["left"] >= 0], arrays["oblique_feature"]) for arrays in structures]
    columns = np.unique(np.concatenate(tested)).astype(np.int64)
    return columns if len(columns) else np.array([0])


def join_trees(trees: Sequence[Tree], columns: np.ndarray) -> Nodes:
    """Join the trees' arrays, and renumber their nodes, columns and level positions."""
    structures, sizes = [tree.structure_arrays() for tree in trees], [tree.node_count for tree in trees]
    roots, n_levels = np.cumsum([0, *sizes[:-1]]), trees[0].n_levels
    # The positions start with the levels' own order, for the splits that cut the codes as they are.
    positions, level_starts, n_terms = [np.arange(n_levels.max(), dtype=np.int32)], [], []
    offset = len(positions[0])
    for arrays, size in zip(structures, sizes, strict=True):
        starts = arrays["level_start"] if len(arrays["level_start"]) else np.full(size, -1)
        level_starts.append(np.where(starts < 0, 0, starts + offset))
        positions.append(arrays["level_position"])
        offset += len(arrays["level_position"])
        n_terms.append(np.diff(arrays["oblique_start"]) if len(arrays["oblique_start"]) else np.zeros(size, np.int64))

    def join(name: str) -> np.ndarray:
        return np.concatenate([arrays[name] for arrays in structures])

    left, feature, many_way, term_feature = map(join, ("left", "feature", "many_way", "oblique_feature"))
    is_split, root_of_node = left >= 0, np.repeat(roots, sizes)
    splits_levels = is_split & ~many_way & (np.concatenate(n_terms) == 0) & (n_levels[feature.clip(0)] > 0)
    return Nodes(
        columns=columns,
        n_levels=n_levels[columns],
        missing=trees[0].missing,
        roots=roots,
        left=np.where(is_split, left + root_of_node, -1),
        right=np.where(is_split, join("right") + root_of_node, -1),
        feature=np.searchsorted(columns, np.where(is_split, feature, 0)),
        threshold=join("threshold"),
        missing_left=join("missing_left"),
        many_way=many_way,
        level_start=np.where(splits_levels, np.concatenate(level_starts), -1),
        level_position=np.concatenate(positions),
        n_terms=np.concatenate(n_terms),
        term_feature=np.searchsorted(columns, term_feature),
        term_weight=join("oblique_weight"),
        trees=trees,
    )
