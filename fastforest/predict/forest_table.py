"""Runs encoded rows through packed trees: in blocks on threads, or one row through all trees at once."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastforest.jit.decorators import frozen
from fastforest.jit.threads import map_threads
from fastforest.predict import walk
from fastforest.predict.pack import PACKED, prepare
from fastforest.tree.batches import by_rows, dense_blocks, short_blocks
from fastforest.tree.tree import Tree

Masks = Callable[[slice], np.ndarray]  # For some rows, it gives a (trees, rows) table of which tree takes which row.
THREAD_STEPS = 20_000  # Fewer rows times trees than this take less time than starting a thread.
_NO_MASKS = frozen(np.empty((0, 0), np.uint8))


class InfiniteInput(ValueError):
    def __init__(self) -> None:
        super().__init__("Input X contains infinity.")


class ForestTable:
    """The addresses of some CART trees' arrays, one row for each tree, so that a kernel walks them all in one call.

    Nothing is checked here. The trees must agree with each other and with X, as those of an `Ensemble` do.
    """

    def __init__(self, trees: Sequence[Tree]) -> None:
        self.trees = list(map(prepare, trees))  # This keeps the arrays alive.
        self.addresses = frozen([tree.addresses for tree in self.trees], np.intp)
        self.is_packed = bool(self.addresses[:, PACKED].all())
        n_features = trees[0].n_features
        self.width = trees[0].n_outputs * trees[0].max_n_classes
        self.column_bits = n_features.bit_length()
        self.row_keys = n_features + 1 + (1 << self.column_bits)
        self.row_steps = sum(tree.row_steps + self.width for tree in self.trees)

    def sums(self, X: Any, mode: int, n_jobs: int | None = None, masks: Masks | None = None) -> np.ndarray:
        """What the trees predict for each row, added up in their order. `mode` is one of those in `predict.walk`."""
        out = np.zeros((X.shape[0], len(self.trees) if mode == walk.LEAVES else self.width))
        if len(out) == 1 and self.is_packed and mode != walk.LEAVES and masks is None and type(X) is np.ndarray:
            scratch = np.empty(2 * len(self.trees) + self.row_keys, np.uint32)
            if not walk.walk_one_row(self.column_bits, self.addresses, X.copy(), mode, out, scratch):
                raise InfiniteInput
        else:
            self._add_blocks(by_rows(X), mode, out, n_jobs, masks)
        return out

    def leaves(self, X: Any, n_jobs: int | None = None, masks: Masks | None = None) -> np.ndarray:
        """The node that each row reaches in each tree."""
        return self.sums(X, walk.LEAVES, n_jobs, masks).astype(np.intp)

    def _add_blocks(self, X: Any, mode: int, out: np.ndarray, n_jobs: int | None, masks: Masks | None) -> None:
        def visit(part: slice) -> None:
            tile = walk.Tile(*np.empty((4, walk.TILE + 3), np.uint32))
            for rows, block in dense_blocks(X, part):
                keys = np.empty(len(block) * self.row_keys * self.is_packed, np.uint32)
                form = walk.Packed(self.column_bits, keys) if self.is_packed else walk.Unpacked()
                marks = _NO_MASKS if masks is None else frozen(masks(rows), np.uint8)
                scratch = walk.Scratch(np.empty(len(block), np.int32), tile)
                if not walk.walk_rows(form, self.addresses, block, marks, mode, out[rows], scratch):
                    raise InfiniteInput

        # Threads share out rows and not trees, so every sum keeps its order however many threads there are.
        least = THREAD_STEPS // len(self.trees) + 1
        map_threads(visit, short_blocks(X.shape[0], n_jobs, self.row_steps, least=least), n_jobs)
