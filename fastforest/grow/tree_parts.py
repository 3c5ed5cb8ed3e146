"""Concatenates the parts that several threads grew into the arrays of one tree: see `NodeScheduler`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastforest.tree.compact import CompactTree
from fastforest.tree.fields import COMPACT_FIELDS, Arrays, Per


@dataclass(eq=False)
class TreePart:
    """One contiguous range of a tree's depth-first order, with its own numbering of nodes, splits and leaves.

    Its first nodes are its roots, each of which stands for a node of an earlier part. The first part has the tree's
    root.
    """

    roots: dict[int, tuple["TreePart", int]] = field(default_factory=dict)
    n_unused: int = 0  # the placeholder splits at its start, whose children's numbers the roots take
    grown: Any = None  # a `CompactTree`, once the part is finished
    tree_orders: np.ndarray | None = None  # by feature: where the part has recorded the tree's order of its levels

    def hand_over(self, nodes: list[int]) -> "TreePart":
        """The part that grows these pending nodes instead."""
        return TreePart(dict(enumerate(self.roots.pop(node, (self, node)) for node in nodes)), n_unused=len(nodes))


def join_parts(parts: list[TreePart], n_levels: np.ndarray) -> CompactTree:
    """The tree that one thread would have grown. `n_levels` has the number of levels of each column."""
    first: CompactTree = parts[0].grown
    if len(parts) == 1:
        return first
    split_starts = _starts([len(part.grown.split_arrays.feature) - part.n_unused for part in parts])
    leaf_starts = _starts([len(part.grown.leaves.weight) for part in parts])
    shifts = {part: 2 * (start - part.n_unused) for part, start in zip(parts, split_starts, strict=True)}

    def by_node(arrays: list[np.ndarray]) -> np.ndarray:
        own = [array[2 * part.n_unused + 1 :] for part, array in zip(parts, arrays, strict=True)]
        whole = np.concatenate([arrays[0][:1], *own])
        for part, array in zip(parts, arrays, strict=True):
            for root, (earlier, node) in part.roots.items():
                whole[node + shifts[earlier]] = array[root]
        return whole

    children = [
        part.grown.child + (part.grown.child >= 0) * np.int32(shifts[part] + start) - start
        for part, start in zip(parts, leaf_starts, strict=True)
    ]
    arrays = {name: _join_array(parts, name) for name in COMPACT_FIELDS if name != "child"}
    if len(arrays["level_position"]):
        arrays |= _join_level_orders(parts, arrays["level_position"], n_levels)
    joined = CompactTree.from_arrays(arrays | {"child": by_node(children)}, first.measure)
    if first.measure != "stored":
        return joined
    values, impurities = [part.grown.value for part in parts], [part.grown.impurity for part in parts]
    return joined._replace(value=by_node(values), impurity=by_node(impurities))


def _starts(sizes: list[int]) -> list[int]:
    return np.cumsum([0, *sizes[:-1]]).tolist()


def _join_array(parts: list[TreePart], name: str) -> np.ndarray:
    """One of the arrays that are not by node, for the whole tree."""
    if not any(len(part.grown.arrays()[name]) for part in parts):
        return parts[0].grown.arrays()[name]
    arrays = [_own_array(part, name) for part in parts]
    if not COMPACT_FIELDS[name].is_offsets:
        return np.concatenate(arrays)
    starts = _starts([offsets[-1] for offsets in arrays])
    return np.concatenate([arrays[0][:1], *(each[1:] + start for each, start in zip(arrays, starts, strict=True))])


def _own_array(part: TreePart, name: str) -> np.ndarray:
    """A part's array without its unused splits. If the part has no split of the array's kind, it is filled in."""
    array, layout = part.grown.arrays()[name], COMPACT_FIELDS[name]
    if layout.per is not Per.SPLIT:
        return array
    if not len(array):
        length = len(part.grown.split_arrays.feature) + layout.is_offsets
        array = np.full(length, 0 if layout.is_offsets else -1, layout.dtype)
    return array[part.n_unused :]


def _join_level_orders(parts: list[TreePart], positions: np.ndarray, n_levels: np.ndarray) -> Arrays:
    """Several parts may have recorded the tree's order of a column. As with one thread, only the first record stays."""
    first_records, is_kept = np.full(len(n_levels), -1), np.ones(len(positions), bool)
    offsets, all_starts = _starts([len(part.grown.split_arrays.level_position) for part in parts]), []
    for part, offset in zip(parts, offsets, strict=True):
        orders: Any = np.where(n_levels > 0, part.tree_orders, -1)  # type: ignore[arg-type]
        for feature in np.flatnonzero((orders >= 0) & (first_records >= 0)):
            is_kept[offset + orders[feature] :][: n_levels[feature]] = False
        first_records = np.where((orders >= 0) & (first_records < 0), offset + orders, first_records)
        starts, features = _own_array(part, "level_start"), part.grown.split_arrays.feature[part.n_unused :]
        moved = np.where(starts == orders[features], first_records[features], offset + starts)
        all_starts.append(np.where(starts < 0, -1, moved))
    new_places = np.append(np.cumsum(is_kept) - 1, -1)
    return {"level_start": new_places[np.concatenate(all_starts)], "level_position": positions[is_kept]}
