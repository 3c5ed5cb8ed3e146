"""Turns splits into leaves, in either form of a tree. The nodes that remain keep their order."""

from typing import NamedTuple

import numpy as np

from fastforest.jit.decorators import frozen, kernel
from fastforest.tree.compact import NO_LEAVES, NO_SPLITS, CompactTree, take_splits
from fastforest.tree.fields import LEAF, STATISTICS, Arrays, SplitArrays, split_arrays_in
from fastforest.tree.leaves.base import LeafModel
from fastforest.tree.statistics import node_sizes
from fastforest.tree.structure import subtree_order


class _Renumbering(NamedTuple):
    new_node: np.ndarray  # by old node: its new number, or -1 if it is dropped
    old_node: np.ndarray  # by new node
    child: np.ndarray  # by new node
    leaf_node: np.ndarray  # by new leaf: its old node
    is_leaf: np.ndarray  # by old node: whether it is a leaf of the new tree


def collapse_compact(
    compact: CompactTree, model: LeafModel, becomes_leaf: np.ndarray, n_levels: np.ndarray, n_classes: int
) -> CompactTree:
    """The compact tree in which the marked nodes are leaves."""
    size = len(compact.child)
    new = _Renumbering(*np.zeros((4, size), np.int32), np.zeros(size, bool))  # type: ignore[call-arg]
    n_nodes = _renumber(frozen(compact.child), frozen(becomes_leaf, bool), subtree_order(compact.child), new)
    n_leaves = n_nodes // 2 + 1
    nodes, leaf_node = new.old_node[:n_nodes], new.leaf_node[:n_leaves]

    n_samples, weight = node_sizes(compact)
    smaller = CompactTree(
        child=new.child[:n_nodes].copy(),
        split_arrays=_drop_unused_levels(take_splits(compact.split_arrays, nodes[1::2] >> 1), n_levels),
        leaves=NO_LEAVES._replace(n_samples=n_samples.take(leaf_node).astype(np.int32), weight=weight.take(leaf_node)),
        measure=compact.measure,
    )
    return model.fill_pruned(smaller, compact, weight, n_classes, nodes)


@kernel
def _renumber(child: np.ndarray, becomes_leaf: np.ndarray, order: np.ndarray, new: _Renumbering) -> int:
    """Fill `new`, which starts as zeros, and return the number of nodes that are kept."""
    n_nodes = n_leaves = 0
    for node in range(len(child)):
        if node and not new.new_node[node]:
            new.new_node[node] = -1
            continue
        new.new_node[node], new.old_node[n_nodes] = n_nodes, node
        n_nodes += 1
        new.is_leaf[node] = child[node] < 0 or becomes_leaf[node]
        if not new.is_leaf[node]:
            new.new_node[child[node]] = new.new_node[child[node] + 1] = 1  # This marks them as kept.
    # Leaves are numbered depth first, which lets a file hold the links in one bit for each node.
    for step in range(len(order) - 1, -1, -1):
        node = order[step]
        if new.is_leaf[node]:
            new.child[new.new_node[node]], new.leaf_node[n_leaves] = ~n_leaves, node
            n_leaves += 1
        elif new.new_node[node] >= 0:
            new.child[new.new_node[node]] = new.new_node[child[node]]
    return n_nodes


def collapse_arrays(arrays: Arrays, becomes_leaf: np.ndarray, parent: np.ndarray, n_levels: np.ndarray) -> Arrays:
    """The arrays by node of the tree in which the marked nodes are leaves."""
    is_split = (arrays["left"] != LEAF) & ~becomes_leaf
    is_kept, ancestor = np.append(True, is_split[parent[1:]]), np.maximum(parent, 0)
    while ancestor.any():  # Each round looks twice as far up.
        is_kept, ancestor = is_kept & is_kept[ancestor], ancestor[ancestor]
    nodes, new_number = np.flatnonzero(is_kept), np.cumsum(is_kept) - 1
    is_split = is_split[nodes]
    split_arrays = _drop_unused_levels(take_splits(split_arrays_in(arrays), np.where(is_split, nodes, -1)), n_levels)
    kept = {name: arrays[name][nodes] for name in STATISTICS} | {"many_way": arrays["many_way"][nodes] & is_split}
    links = {name: np.where(is_split, new_number[arrays[name][nodes]], LEAF) for name in ("left", "right")}
    return kept | links | split_arrays._asdict()


def _drop_unused_levels(split_arrays: SplitArrays, n_levels: np.ndarray) -> SplitArrays:
    """The same tests, with only those runs of `level_position` that they refer to."""
    is_category, size = split_arrays.level_start >= 0, len(split_arrays.level_position) + 1
    if not is_category.any():
        return split_arrays._replace(level_start=NO_SPLITS.level_start, level_position=NO_SPLITS.level_position)
    starts = split_arrays.level_start[is_category]
    stops = starts + n_levels[split_arrays.feature[is_category]]
    is_used = np.cumsum(np.bincount(starts, minlength=size) - np.bincount(stops, minlength=size))[:-1] > 0
    return split_arrays._replace(
        level_start=np.where(is_category, np.cumsum(is_used)[split_arrays.level_start] - 1, -1),
        level_position=split_arrays.level_position[is_used],
    )
