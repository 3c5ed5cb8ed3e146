"""Takes finished trees out of the draft without the GIL, so that one call of the loop can grow several."""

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
N_ARRAYS, _N_TESTS, _DTYPES = len(_EMPTY), len(Tests._fields), {array.dtype for array in _EMPTY}
_SPARE = 1.04  # Trees of one forest differ in size by a few per cent.


class Shelf(Record):
    """Some trees' arrays, end to end in one piece of memory. The trees keep views of it, so nothing is copied twice."""

    draft: Draft
    criterion: Criterion
    sources: Int64s  # the address of each array in the draft
    item_bytes: Int64s
    values_per_node: int
    room: Bytes
    n_bytes: int  # of `room`
    n_used: int
    n_wanted: int  # the bytes of the last tree that was offered
    n_trees: int
    spans: Int64s  # for each tree: the first element in `room` of each array, and then the one past the last of each

    def __init__(self, draft: Draft, criterion: Criterion, most_trees: int) -> None:
        spans = np.empty((most_trees, 2, N_ARRAYS), np.int64)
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
        self.room, self.n_bytes, self.n_used = np.empty(n_words).view(np.uint8), 8 * n_words, 0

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
            spans[array] = first = end // self.item_bytes[array]
            spans[N_ARRAYS + array] = first + lengths[array]
            end += lengths[array] * self.item_bytes[array] + 7 & -8
        self.n_wanted = end - self.n_used
        if end > self.n_bytes:
            return False
        for array in range(N_ARRAYS):
            size = self.item_bytes[array]
            copy_bytes(self.sources[array], self.room, spans[array] * size, lengths[array] * size)
        self.n_used, self.n_trees = end, self.n_trees + 1
        return True

    def take(self) -> list[Compact]:
        """The trees that were put here since the last call."""
        n_trees, criterion, self.n_trees = self.n_trees, self.criterion, 0
        if not n_trees:
            return []
        typed, trees = {dtype: self.room.view(dtype) for dtype in _DTYPES}, []
        views = [typed[empty.dtype] for empty in _EMPTY]
        for firsts, stops in self.spans[:n_trees].tolist():
            each = zip(views, firsts, stops, _EMPTY, strict=True)
            child, *arrays, value, impurity = [view[a:b] if a < b else empty for view, a, b, empty in each]
            tests, leaves = Tests._make(arrays[:_N_TESTS]), Leaves._make(arrays[_N_TESTS:])
            if len(value):
                value = value.reshape(len(child), criterion.n_outputs, -1)
            trees.append(Compact(child, tests, leaves, "stored" if len(value) else criterion.measure, value, impurity))
        return trees
