"""Takes finished trees out of the draft without the GIL, so that one call of the loop can grow several."""

from collections.abc import Iterable
from itertools import repeat

import numpy as np

from fastforest.grow.criteria.base import Criterion
from fastforest.grow.node import Draft
from fastforest.jit.decorators import address_of
from fastforest.jit.pointers import ahead, copy_bytes
from fastforest.jit.records import Bytes, Int64s, Record
from fastforest.tree.compact import NO_LEAVES, NO_TESTS, Compact
from fastforest.tree.fields import Leaves, Tests

# These are the arrays of a `Compact`, in the order of its fields.
_IN_DRAFT = ("child", *Tests._fields, *Leaves._fields)
_EMPTY = (NO_TESTS.feature, *NO_TESTS, *NO_LEAVES, NO_LEAVES.value, NO_LEAVES.impurity)
_ITEM_BYTES = np.array([array.itemsize for array in _EMPTY], np.int64)
N_ARRAYS = len(_EMPTY)
_SPARE = 1.04  # Trees of one forest differ in size by a few per cent.


class Shelf(Record):
    """Some trees' arrays, end to end in one piece of memory. The trees keep views of it, so nothing is copied twice."""

    draft: Draft
    criterion: Criterion
    sources: Int64s  # the address of each array in the draft
    item_bytes: Int64s
    values_per_node: int
    room: Bytes
    n_free: int  # bytes
    n_used: int
    n_wanted: int  # the bytes of the last tree that was offered
    n_trees: int
    spans: Int64s  # for each tree and array: its first element in `room`, and the one past its last

    def __init__(self, draft: Draft, criterion: Criterion, most_trees: int) -> None:
        spans = np.empty((most_trees, N_ARRAYS, 2), np.int64)
        super().__init__(draft=draft, criterion=criterion, item_bytes=_ITEM_BYTES, spans=spans)
        self.values_per_node = criterion.n_outputs * criterion.width
        self.find_sources()

    def find_sources(self) -> None:
        """Call this again whenever the draft gets a larger array."""
        arrays = [getattr(self.draft, name) for name in _IN_DRAFT]
        arrays += [self.criterion.node_values, self.criterion.node_impurities]
        self.sources = np.array([address_of(array) if isinstance(array, np.ndarray) else 0 for array in arrays])

    def make_room(self, n_trees: int) -> None:
        """Start a new piece of memory, for so many trees like the last."""
        n_words = int(self.n_wanted * (1 + (n_trees - 1) * _SPARE)) // 8
        self.room, self.n_free, self.n_used = np.empty(n_words).view(np.uint8), 8 * n_words, 0

    def put(self) -> bool:
        """Copy the draft's tree, if it fits."""
        draft, criterion, spans = self.draft, self.criterion, ahead(self.spans, 2 * N_ARRAYS * self.n_trees)
        n_splits, n_leaves, n_terms, n_nodes = draft.n_splits, draft.n_leaves, draft.n_terms, 2 * draft.n_splits + 1
        n_stored = n_nodes * criterion.stores_nodes
        n_numbers = 0 if criterion.stores_nodes | criterion.has_classes else n_leaves
        has_entries = criterion.has_classes & (not criterion.stores_nodes)
        n_entries = draft.start[n_leaves] * has_entries
        lengths = (
            (n_nodes, n_splits, n_splits, n_splits, n_splits * (draft.n_positions > 0), draft.n_positions)
            + ((n_splits + 1) * (n_terms > 0), n_terms, n_terms)
            + (n_leaves, n_leaves, n_numbers, (n_leaves + 1) * has_entries, n_entries, n_entries + n_numbers)
            + (n_stored * self.values_per_node, n_stored)
        )
        end = self.n_used
        for array in range(N_ARRAYS):
            spans[2 * array] = first = end // self.item_bytes[array]
            spans[2 * array + 1] = first + lengths[array]
            end += lengths[array] * self.item_bytes[array] + 7 & -8
        self.n_wanted = end - self.n_used
        if self.n_wanted > self.n_free:
            return False
        for array in range(N_ARRAYS):
            size = self.item_bytes[array]
            copy_bytes(self.sources[array], self.room, spans[2 * array] * size, lengths[array] * size)
        self.n_used, self.n_free, self.n_trees = end, self.n_free - self.n_wanted, self.n_trees + 1
        return True

    def take(self) -> list[Compact]:
        """The trees that were put here since the last call."""
        n_trees, criterion, self.n_trees = self.n_trees, self.criterion, 0
        if not n_trees:
            return []
        child, *arrays, values, impurities = map(self._views, _EMPTY, self.spans[:n_trees].swapaxes(0, 1).tolist())
        tests, leaves = map(Tests, *arrays[: len(Tests._fields)]), map(Leaves, *arrays[len(Tests._fields) :])
        if not criterion.stores_nodes:
            return list(map(Compact, child, tests, leaves, repeat(criterion.measure)))
        values = (each.reshape(-1, criterion.n_outputs, criterion.width) for each in values)
        return list(map(Compact, child, tests, leaves, repeat("stored"), values, impurities))

    def _views(self, empty: np.ndarray, spans: list[list[int]]) -> Iterable[np.ndarray]:
        """One array of each tree."""
        elements = self.room.view(empty.dtype)
        return [elements[first:stop] if first < stop else empty for first, stop in spans]
