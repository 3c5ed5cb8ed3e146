"""Copies finished trees out of the workspace without the GIL, so that one call of the loop can grow several."""

import numpy as np

from fastforest.grow.criteria.base import Criterion
from fastforest.grow.growing_tree import GrowingTree
from fastforest.jit.decorators import address_of
from fastforest.jit.pointers import ahead, copy_bytes
from fastforest.jit.records import Bytes, Int64s, Record
from fastforest.tree.bundle import EMPTY_ARRAYS, Bundle, BundledTree
from fastforest.tree.fields import COMPACT_FIELDS, Per

# `put` counts the members of `Per`, and then the stored values and the stored impurities. For each array, a row here
# says which count is its length, what is added to that, and which count must not be 0 for the array to exist.
_LENGTH_RULES = np.array(
    [(field.per, field.is_offsets, field.only_with or field.per) for field in COMPACT_FIELDS.values()]
    + [(count, 0, count) for count in (len(Per), len(Per) + 1)],
    np.int64,
).ravel()
_ITEM_BYTES = np.array([array.itemsize for array in EMPTY_ARRAYS], np.int64)
N_ARRAYS = len(EMPTY_ARRAYS)
_LEAF_BYTES = 48  # This is about what a leaf and its split take, for a first guess at a tree's size.
_SIZE_MARGIN = 1.25  # Trees of one forest differ in size, and memory that is not used is given back.
# Any one tree keeps its whole bundle alive, so there are limits on that. A larger tree gets a bundle of its own.
MAX_BUNDLE_TREES, _MAX_BUNDLE_BYTES = 128, 1 << 24
_COPIED_BYTES = 1 << 18  # Copying so few bytes is quicker than having the system shrink their buffer.


class TreeCollector(Record):
    """Collects the arrays of some trees in one buffer, which then becomes their `Bundle`."""

    tree: GrowingTree
    criterion: Criterion
    sources: Int64s  # the address of each array of the growing tree
    item_bytes: Int64s
    length_rules: Int64s
    values_per_node: int
    buffer: Bytes
    n_bytes: int  # the size of `buffer`
    n_used: int
    n_wanted: int  # the bytes that the last tree needed, whether or not it fitted
    n_trees: int
    max_trees: int
    seeds: Int64s
    spans: Int64s  # for each tree: the first byte in `buffer` of each array, and then the length of each

    def __init__(self, tree: GrowingTree, criterion: Criterion, max_trees: int) -> None:
        super().__init__(
            tree=tree,
            criterion=criterion,
            item_bytes=_ITEM_BYTES,
            length_rules=_LENGTH_RULES,
            values_per_node=criterion.n_outputs * criterion.width,
            n_wanted=min(_LEAF_BYTES * tree.capacity[Per.LEAF], _MAX_BUNDLE_BYTES),
            max_trees=max_trees,
            seeds=np.empty(max_trees, np.int64),
            spans=np.empty((max_trees, 2, N_ARRAYS), np.int64),
        )
        self.find_sources()

    def find_sources(self) -> None:
        """Note the addresses of the arrays to copy. Call this again whenever one has been enlarged."""
        arrays = [self.tree.arrays.get(name) for name in COMPACT_FIELDS]
        arrays += [self.criterion.node_values, self.criterion.node_impurities]
        self.sources = np.array([0 if array is None else address_of(array) for array in arrays])

    def ensure_capacity(self, n_trees: int) -> None:
        """Allocate a new buffer, for up to `n_trees` trees of the last one's size."""
        n_trees = max(min(n_trees, self.max_trees, _MAX_BUNDLE_BYTES // self.n_wanted), 1)
        self.n_bytes, self.n_used = int(self.n_wanted * n_trees * _SIZE_MARGIN), 0
        self.buffer = np.empty(self.n_bytes, np.uint8)

    def put(self, seed: int) -> bool:
        """Copy the finished tree to the buffer. Returns whether it fitted."""
        tree, criterion, spans = self.tree, self.criterion, ahead(self.spans, 2 * N_ARRAYS * self.n_trees)
        n_nodes, n_leaves = 2 * tree.n_splits + 1, tree.n_leaves
        n_stored = n_nodes * criterion.stores_nodes
        n_means = 0 if criterion.stores_nodes | criterion.has_classes else n_leaves
        n_entries = tree.start[n_leaves] * (criterion.has_classes & (not criterion.stores_nodes))
        counts = (n_nodes, tree.n_splits, n_leaves, tree.n_positions, tree.n_terms)
        all_counts = counts + (n_means, n_entries, n_means + n_entries, n_stored * self.values_per_node, n_stored)
        end = self.n_used
        for array in range(N_ARRAYS):
            rule = ahead(self.length_rules, 3 * array)
            length = (all_counts[rule[0]] + rule[1]) * (all_counts[rule[2]] > 0)
            spans[array], spans[N_ARRAYS + array] = end, length
            end += length * self.item_bytes[array] + 7 & -8  # Each array starts at a multiple of 8 bytes.
        self.n_wanted = end - self.n_used
        if end > self.n_bytes:
            return False
        for array in range(N_ARRAYS):
            copy_bytes(self.sources[array], self.buffer, spans[array], spans[N_ARRAYS + array] * self.item_bytes[array])
        self.seeds[self.n_trees], self.n_used, self.n_trees = seed, end, self.n_trees + 1
        return True

    def take(self) -> dict[int, BundledTree]:
        """The collected trees, by seed. They keep the buffer, so the next `put` needs a new one."""
        n_trees, buffer, criterion = self.n_trees, self.buffer, self.criterion
        self.n_trees = self.n_bytes = 0
        if not n_trees:
            return {}
        if self.n_used <= _COPIED_BYTES:
            buffer = buffer[: self.n_used].copy()
        else:
            buffer.resize(self.n_used, refcheck=False)  # Nothing views it yet.
        measure = "stored" if criterion.stores_nodes else criterion.measure
        bundle = Bundle(buffer, self.spans[:n_trees, 0], self.spans[:n_trees, 1].copy(), measure, criterion.n_outputs)
        return {seed: BundledTree(bundle, number) for number, seed in enumerate(self.seeds[:n_trees].tolist())}
