"""Runs encoded rows through two-way trees: in blocks on threads, or one row through all trees at once."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastforest.jit.decorators import address_of, frozen
from fastforest.jit.threads import map_threads, row_blocks
from fastforest.predict import walk
from fastforest.predict.pack import PACKED, pack
from fastforest.tree.compact import NO_TESTS, Compact, predicting_leaves
from fastforest.tree.fields import Leaves

BLOCK_BYTES = 1 << 20  # of X: a block stays in the cache while tree after tree passes over it
BLOCK_ROWS = 64  # a block of fewer may take four times the bytes, to spread the cost of a call
NO_MASKS = frozen(np.empty((0, 0), np.uint8))
THREAD_STEPS = 20_000  # fewer rows times trees than this take less time than starting a thread


class InfiniteInput(ValueError):
    def __init__(self) -> None:
        super().__init__("Input X contains infinity.")


class Walkable(NamedTuple):
    """One tree's row of the address table, and the arrays that it points into."""

    addresses: list[int]
    packed: np.ndarray
    owners: tuple[Compact, Leaves]


def make_walkable(compact: Compact, n_features: int, is_classifier: bool) -> Walkable:
    child, tests, leaves = compact.child, compact.tests, predicting_leaves(compact, is_classifier)
    packed, bits = NO_TESTS.feature, n_features.bit_length()
    if len(child) << bits < 1 << 31 and not len(tests.level_start) and not len(tests.oblique_start):
        packed = np.empty(2 * len(child), np.uint32)
    addresses = [address_of(array) if len(array) else 0 for array in (packed, child, *tests, *leaves)]
    if len(packed):
        pack(np.array(addresses), len(child), bits)
    return Walkable(addresses, packed, (compact, leaves))


def dense_blocks(X: Any, rows: slice) -> Iterator[tuple[slice, np.ndarray]]:
    """Some rows of an array or a CSR matrix, as contiguous blocks. A block lasts until the next is asked for."""
    row_bytes = X.shape[1] * X.dtype.itemsize
    size = max(BLOCK_BYTES // row_bytes, min(4 * BLOCK_BYTES // row_bytes, BLOCK_ROWS), 1)
    n_blocks = -(-(rows.stop - rows.start) // size) or 1
    size = -(-(rows.stop - rows.start) // n_blocks) or 1
    room = np.zeros((size, X.shape[1]), X.dtype) if sparse.issparse(X) else None
    for start in range(rows.start, rows.stop, size):
        stop = min(start + size, rows.stop)
        if room is None:
            yield slice(start, stop), frozen(X[start:stop])
            continue
        stored = slice(X.indptr[start], X.indptr[stop])
        cells = np.repeat(np.arange(stop - start), np.diff(X.indptr[start : stop + 1])), X.indices[stored]
        room[cells] = X.data[stored]
        yield slice(start, stop), frozen(room[: stop - start])
        room[cells] = 0


def by_rows(X: Any) -> Any:
    return X.tocsr() if sparse.issparse(X) else X


class Predictor:
    """The trees must agree with each other and with X in columns and levels, and have `width` values a leaf."""

    def __init__(self, trees: Sequence[Walkable], n_features: int, width: int) -> None:
        self.trees, self.width, self.bits = trees, width, n_features.bit_length()
        self.table = frozen([tree.addresses for tree in trees], np.intp)
        self.is_packed = bool(self.table[:, PACKED].all())
        self.key_room = n_features + 1 + (1 << self.bits)  # for one row

    def sums(self, X: Any, mode: int, n_jobs: int | None = None) -> np.ndarray:
        """What the trees predict for each row, added up in their order; `mode` is one of `predict.walk`."""
        out = np.zeros((X.shape[0], len(self.trees) if mode == walk.LEAVES else self.width))
        if len(out) == 1 and self.is_packed and mode != walk.LEAVES and type(X) is np.ndarray:
            scratch = np.empty(2 * len(self.trees) + self.key_room, np.uint32)
            if not walk.walk_one_row(self.bits, self.table, X.copy(), mode, out, scratch):
                raise InfiniteInput
        else:
            self.add_where(X, None, {mode: out}, n_jobs)
        return out

    def add_where(
        self, X: Any, masks: Sequence[np.ndarray] | None, outs: dict[int, np.ndarray], n_jobs: int | None
    ) -> None:
        """Add each tree's prediction, for the rows of its mask or for all, to `outs[mode]`, for each mode."""
        X = by_rows(X)

        def visit(part: slice) -> None:
            tile = walk.Tile(*np.empty((4, walk.TILE + 3), np.uint32))
            for rows, block in dense_blocks(X, part):
                keys = np.empty(len(block) * self.key_room * self.is_packed, np.uint32)
                form = walk.Packed(self.bits, keys) if self.is_packed else walk.Unpacked()
                marks = NO_MASKS if masks is None else frozen([mask[rows] for mask in masks], np.uint8)
                scratch = walk.Scratch(np.empty(len(block), np.int32), tile)
                for mode, out in outs.items():
                    if not walk.walk_rows(form, self.table, block, marks, mode, out[rows], scratch):
                        raise InfiniteInput

        # Rows, not trees, are shared out, so every sum keeps its order however many threads there are.
        map_threads(visit, row_blocks(X.shape[0], n_jobs, least=THREAD_STEPS // len(self.trees) + 1), n_jobs)

    def leaves(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """The node that each row reaches in each tree."""
        return self.sums(X, walk.LEAVES, n_jobs).astype(np.intp)
