"""Lays the parts that several threads grew end to end, which gives the arrays of one tree: see `grow.crew`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastforest.tree.compact import NO_TESTS, Compact
from fastforest.tree.fields import Leaves, Tests


@dataclass(eq=False)
class Part:
    """One stretch of a tree's depth-first order, in its own numbering.

    Its first nodes are its roots, each of which stands for a node of an earlier part. The first part has the tree's.
    """

    roots: dict[int, tuple["Part", int]] = field(default_factory=dict)
    n_unused: int = 0  # the splits at its start that only make room for the roots
    grown: Any = None  # a `Compact`
    tree_orders: np.ndarray | None = None  # by feature: where the part has recorded the tree's order of its levels

    def give_away(self, nodes: list[int]) -> "Part":
        """The part that grows these pending nodes instead."""
        return Part(dict(enumerate(self.roots.pop(node, (self, node)) for node in nodes)), n_unused=len(nodes))


def join_parts(parts: list[Part], n_levels: np.ndarray) -> Compact:
    first: Compact = parts[0].grown
    if len(parts) == 1:
        return first
    split_starts = _starts([len(part.grown.tests.feature) - part.n_unused for part in parts])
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
    joined = first._replace(child=by_node(children), tests=_join_tests(parts, n_levels), leaves=_join_leaves(parts))
    if first.measure != "stored":
        return joined
    values, impurities = [part.grown.value for part in parts], [part.grown.impurity for part in parts]
    return joined._replace(value=by_node(values), impurity=by_node(impurities))


def _starts(sizes: list[int]) -> list[int]:
    return np.cumsum([0, *sizes[:-1]]).tolist()


def _join_edges(edges: list[np.ndarray]) -> np.ndarray:
    """Each array holds the starts of some runs, from 0, and then the end of the last."""
    starts = _starts([each[-1] for each in edges])
    return np.concatenate([edges[0][:1], *(each[1:] + start for each, start in zip(edges, starts, strict=True))])


def _join_leaves(parts: list[Part]) -> Leaves:
    each = Leaves(*zip(*(part.grown.leaves for part in parts), strict=True))
    joined = Leaves(*map(np.concatenate, each))
    return joined._replace(start=_join_edges(each.start)) if len(joined.start) else joined


def _join_tests(parts: list[Part], n_levels: np.ndarray) -> Tests:
    def joined(name: str, *, is_by_split: bool) -> np.ndarray:
        return np.concatenate([getattr(part.grown.tests, name)[part.n_unused * is_by_split :] for part in parts])

    names = "feature", "threshold", "missing_left"
    tests = NO_TESTS._replace(**{name: joined(name, is_by_split=True) for name in names})
    if len(positions := joined("level_position", is_by_split=False)):
        tests = _with_orders(tests, parts, positions, n_levels)
    if len(weights := joined("oblique_weight", is_by_split=False)):
        edges = [_by_split(part, "oblique_start", 0, n_more=1) for part in parts]
        features = joined("oblique_feature", is_by_split=False)
        tests = tests._replace(oblique_start=_join_edges(edges), oblique_feature=features, oblique_weight=weights)
    return tests


def _by_split(part: Part, name: str, absent: int, n_more: int = 0) -> np.ndarray:
    """An array of one kind of split, which a part that has no such split leaves empty."""
    array, n_splits = getattr(part.grown.tests, name), len(part.grown.tests.feature)
    return (array if len(array) else np.full(n_splits + n_more, absent))[part.n_unused :]


def _with_orders(tests: Tests, parts: list[Part], positions: np.ndarray, n_levels: np.ndarray) -> Tests:
    """Several parts may have recorded the tree's order of a column. As in one draft, only the first record stays."""
    first_records, is_kept = np.full(len(n_levels), -1), np.ones(len(positions), bool)
    offsets, all_starts = _starts([len(part.grown.tests.level_position) for part in parts]), []
    for part, offset in zip(parts, offsets, strict=True):
        orders: Any = np.where(n_levels > 0, part.tree_orders, -1)  # type: ignore[arg-type]
        for feature in np.flatnonzero((orders >= 0) & (first_records >= 0)):
            is_kept[offset + orders[feature] :][: n_levels[feature]] = False
        first_records = np.where((orders >= 0) & (first_records < 0), offset + orders, first_records)
        starts, features = _by_split(part, "level_start", -1), part.grown.tests.feature[part.n_unused :]
        moved = np.where(starts == orders[features], first_records[features], offset + starts)
        all_starts.append(np.where(starts < 0, -1, moved))
    new_places = np.append(np.cumsum(is_kept) - 1, -1)
    return tests._replace(level_start=new_places[np.concatenate(all_starts)], level_position=positions[is_kept])
