"""Takes finished trees out of the draft without the GIL, so that one call of the loop can grow several."""

import numpy as np

from fastforest.grow.criteria.base import Criterion
from fastforest.grow.node import Draft
from fastforest.jit.decorators import address_of
from fastforest.jit.pointers import ahead, copy_bytes
from fastforest.jit.records import Bytes, Int64s, Record
from fastforest.tree.bundle import EMPTY_ARRAYS, Bundle, Bundled
from fastforest.tree.fields import Leaves, Tests

_IN_DRAFT = ("child", *Tests._fields, *Leaves._fields)
_ITEM_BYTES = np.array([array.itemsize for array in EMPTY_ARRAYS], np.int64)
N_ARRAYS = len(EMPTY_ARRAYS)
_LEAF_BYTES = 48  # This is about what a leaf and its split take, for a first guess at a tree's size.
_SPARE = 1.25  # Trees of one forest differ in size, and room that is not used is given back.
# Any one tree keeps its whole bundle alive, so there are limits on that. A larger tree gets a bundle of its own.
MOST_TREES, _MOST_BYTES = 64, 1 << 24


class Shelf(Record):
    """Collects the arrays of some trees in one piece of memory, which then becomes their `Bundle`."""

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
    most_trees: int
    seeds: Int64s
    spans: Int64s  # for each tree: the first byte in `room` of each array, and then the length of each

    def __init__(self, draft: Draft, criterion: Criterion, most_trees: int) -> None:
        super().__init__(
            draft=draft,
            criterion=criterion,
            item_bytes=_ITEM_BYTES,
            values_per_node=criterion.n_outputs * criterion.width,
            n_wanted=min(_LEAF_BYTES * len(draft.weight), _MOST_BYTES),
            most_trees=most_trees,
            seeds=np.empty(most_trees, np.int64),
            spans=np.empty((most_trees, 2, N_ARRAYS), np.int64),
        )
        self.find_sources()

    def find_sources(self) -> None:
        """Call this again whenever the draft gets a larger array."""
        arrays = [getattr(self.draft, name) for name in _IN_DRAFT]
        arrays += [self.criterion.node_values, self.criterion.node_impurities]
        self.sources = np.array([address_of(array) if isinstance(array, np.ndarray) else 0 for array in arrays])

    def make_room(self, n_trees: int) -> None:
        """Start a new piece of memory, for up to so many trees like the last."""
        n_trees = max(min(n_trees, self.most_trees, _MOST_BYTES // self.n_wanted), 1)
        self.n_bytes, self.n_used = int(self.n_wanted * n_trees * _SPARE), 0
        self.room = np.empty(self.n_bytes, np.uint8)

    def put(self, seed: int) -> bool:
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
            spans[array], spans[N_ARRAYS + array] = end, lengths[array]
            end += lengths[array] * self.item_bytes[array] + 7 & -8
        self.n_wanted = end - self.n_used
        if end > self.n_bytes:
            return False
        for array in range(N_ARRAYS):
            copy_bytes(self.sources[array], self.room, spans[array], lengths[array] * self.item_bytes[array])
        self.seeds[self.n_trees], self.n_used, self.n_trees = seed, end, self.n_trees + 1
        return True

    def take(self) -> dict[int, Bundled]:
        """The trees that were put here, by seed. The shelf is left without room."""
        n_trees, room, criterion = self.n_trees, self.room, self.criterion
        self.n_trees = self.n_bytes = 0
        if not n_trees:
            return {}
        room.resize(self.n_used, refcheck=False)  # Nothing views it yet.
        measure = "stored" if criterion.stores_nodes else criterion.measure
        bundle = Bundle(room, self.spans[:n_trees, 0], self.spans[:n_trees, 1].copy(), measure, criterion.n_outputs)
        return {seed: Bundled(bundle, number) for number, seed in enumerate(self.seeds[:n_trees].tolist())}
