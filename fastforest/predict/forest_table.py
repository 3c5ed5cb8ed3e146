"""Runs encoded rows through packed trees: in blocks on threads, or one row through all trees at once."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fastforest.jit.decorators import frozen
from fastforest.jit.lanes import LANES
from fastforest.jit.threads import map_threads
from fastforest.predict import walk
from fastforest.predict.keys import DOUBLED, INFINITE, ROUNDED, write_keys
from fastforest.predict.one_row import InfiniteInput as InfiniteInput
from fastforest.predict.one_row import RowWalk
from fastforest.predict.pack import FIRST_STEPS, HAS_FINE_CUTS, IS_PURE, N_NODES, WORDS, prepare
from fastforest.predict.tops import LEAST_ROWS, WHOLE_SPLITS, TreeTop
from fastforest.predict.walkers import RowTile, Walkers, choose_walkers
from fastforest.tree.batches import BLOCK_BYTES, block_rows, by_rows, dense_blocks, short_blocks
from fastforest.tree.tree import Tree

Masks = Callable[[slice], np.ndarray]  # For some rows, it gives a (trees, rows) table of which tree takes which row.
_THREAD_STEPS = 400_000  # Fewer steps take less time than waking a thread.
_KEYS_PER_STEP = 4  # An exact step takes about as much longer than a packed one as it takes to write so many keys.
# The top of one tree saves a row the time that it takes to copy so many keys into their columns.
_KEYS_PER_TOP, _KEYS_PER_WHOLE_TREE = 2, 9
_COPIES_IN_MAJORITY = 1.5  # A majority vote copies the keys of its undecided rows again.
_LEAF_ROWS = 1024  # Each tree writes to every row of a table of leaves, so a block of that must stay in the cache.
_WIDE_ROWS = 2048
_NO_MASKS, _NO_KEYS = frozen(np.empty((0, 0), np.uint8)), frozen([], np.uint32)


class ForestTable:
    """The addresses of some CART trees' arrays, one row for each tree, so that a kernel walks them all in one call.

    Nothing is checked here. The trees must agree with each other and with X, as those of an `Ensemble` do.
    """

    def __init__(self, trees: Sequence[Tree]) -> None:
        self.trees = list(map(prepare, trees))  # This keeps the arrays alive.
        self.table = frozen([tree.row for tree in self.trees], np.int64)
        self.n_packed = np.count_nonzero(self.table[:, WORDS])
        n_features = trees[0].n_features
        self.level_columns = np.flatnonzero(trees[0].n_levels)
        self.n_levels = frozen(trees[0].n_levels, np.int32)
        self.mean_steps = float(self.table[:, FIRST_STEPS].mean())
        self.mean_nodes = int(self.table[:, N_NODES].mean())
        # Each block brings every tree from memory again, so large trees take larger blocks.
        self.block_bytes = min(max(16 * self.mean_nodes, BLOCK_BYTES), 4 * BLOCK_BYTES)
        self.width = trees[0].n_outputs * trees[0].max_n_classes
        self.row_keys = 2 * (n_features + 1)
        self.row_steps = sum(tree.row_steps + self.width for tree in self.trees)
        self.has_pure_leaves = bool(self.table[:, IS_PURE].all())
        self.has_fine_cuts = bool(self.table[:, HAS_FINE_CUTS].any())

    @cached_property
    def row_walk(self) -> RowWalk:
        return RowWalk([self.trees], [self.width], self.n_levels)

    def sums(self, X: Any, mode: int, n_jobs: int | None = None, masks: Masks | None = None) -> np.ndarray:
        """What the trees predict for each row, added up in their order. `mode` is one of those in `predict.walk`."""
        if X.shape[0] == 1 and masks is None and type(X) is np.ndarray:
            out = self.row_walk.sums(X, mode)
            return out.astype(np.intp) if mode == walk.LEAVES else out
        out = (
            np.zeros((X.shape[0], len(self.trees)), np.intp)
            if mode == walk.LEAVES
            else np.zeros((X.shape[0], self.width))
        )
        self._add_blocks(by_rows(X), mode, out, n_jobs, masks)
        return out

    def leaves(self, X: Any, n_jobs: int | None = None, masks: Masks | None = None) -> np.ndarray:
        """The node that each row reaches in each tree."""
        return self.sums(X, walk.LEAVES, n_jobs, masks)

    def _add_blocks(self, X: Any, mode: int, out: np.ndarray, n_jobs: int | None, masks: Masks | None) -> None:
        is_wide = sparse.issparse(X) and X.shape[1] > _KEYS_PER_STEP * (self.mean_steps + 2) * len(self.trees)
        add_block = self._add_block_without_keys if is_wide else self._add_block

        def visit(part: slice) -> None:
            for rows, block in dense_blocks(X, part, self.block_bytes):
                selected = _NO_MASKS if masks is None else frozen(masks(rows), np.uint8)
                add_block(block, selected, mode, out[rows])

        # Threads divide the rows and not trees, so every sum keeps its order however many threads there are.
        least = int(_THREAD_STEPS / (len(self.trees) * (self.mean_steps + 2))) + 1
        # Small blocks let a thread that is ahead take more of them.
        most = min(max(block_rows(X, self.block_bytes), least), self.block_bytes >> 6)
        if is_wide:  # Each part clears a dense block of its own.
            most = max(most, _WIDE_ROWS)
        if mode == walk.LEAVES and self.mean_nodes < _LEAF_ROWS and len(self.trees) >= 8:
            most = min(most, _LEAF_ROWS)
        map_threads(visit, short_blocks(X.shape[0], n_jobs, self.row_steps, least=least, most=most), n_jobs)

    def _add_block(self, block: np.ndarray, selected: np.ndarray, mode: int, out: np.ndarray) -> None:
        if self.n_packed:
            keys = np.empty(len(block) * self.row_keys + LANES, np.uint32)
            report = write_keys(block, self.level_columns, keys)
        else:
            keys, report = _NO_KEYS, INFINITE * bool(np.isinf(block).any())
        if report & INFINITE:
            raise InfiniteInput
        is_doubled, is_rounded = bool(report & DOUBLED), bool(report & ROUNDED) and self.has_fine_cuts
        walkers = choose_walkers(
            has_packed_trees=bool(self.n_packed),
            has_other_trees=self.n_packed < len(self.trees),
            has_levels=bool(len(self.level_columns)),
            is_rounded=is_rounded,
        )
        tile, copied_keys = RowTile(self.table, block, keys, is_doubled), 0
        if len(block) >= LEAST_ROWS and not len(selected) and self._tops_pay(block, is_doubled + is_rounded, mode):
            tile.fill(top=TreeTop(keys, len(block), self.n_levels, is_doubled, is_rounded), has_top=True)
            copied_keys = block.shape[1] << is_doubled
        # A look for decided rows reads their votes and copies their keys. This period weighs that against idle steps.
        period = max(round((10 * (3 * self.width + copied_keys) / (self.mean_steps + 1)) ** 0.5), 2)
        self._walk(walkers, tile, selected, mode, period, out)

    def _tops_pay(self, block: np.ndarray, n_doublings: int, mode: int) -> bool:
        """Whether the trees' tops repay a copy of the keys. Doubled or rounded keys each halve what they gain."""
        saved = _KEYS_PER_WHOLE_TREE if self.mean_nodes // 2 <= WHOLE_SPLITS else _KEYS_PER_TOP
        n_copies = _COPIES_IN_MAJORITY if mode == walk.MAJORITY else 1
        return (block.shape[1] << n_doublings) * n_copies < saved * self.n_packed

    def _add_block_without_keys(self, block: np.ndarray, selected: np.ndarray, mode: int, out: np.ndarray) -> None:
        """A very wide sparse row has many more columns than the trees read, so it takes only exact steps.

        Its encoding has already refused infinity.
        """
        walkers = choose_walkers(has_packed_trees=False, has_other_trees=True, has_levels=False, is_rounded=False)
        self._walk(walkers, RowTile(self._unpacked_table, block, _NO_KEYS, False), selected, mode, 2, out)

    @cached_property
    def _unpacked_table(self) -> np.ndarray:
        return frozen(self.table * (np.arange(self.table.shape[1]) != WORDS))

    def _walk(
        self, walkers: Walkers, tile: RowTile, selected: np.ndarray, mode: int, period: int, out: np.ndarray
    ) -> None:
        if mode == walk.LEAVES:  # The kernel has one signature, in which `out` then only gives the shape.
            tile.leaves, out = out, out.view(np.float64)
        walk.walk_rows(walkers, tile, len(self.trees), selected, mode, period, out)
