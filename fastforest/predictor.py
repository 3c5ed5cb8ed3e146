"""Runs encoded rows through two-way trees: in blocks on threads, or one row through all trees at once."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastforest.compact import NO_TESTS, Compact, predicting_leaves
from fastforest.kernels import walk
from fastforest.kernels.jit import frozen
from fastforest.kernels.lanes import LANES
from fastforest.kernels.pack import PACKED, pack
from fastforest.kernels.records import Leaves
from fastforest.threads import map_threads, row_blocks

BLOCK_BYTES = 4 << 20  # of X: a block stays in the cache while tree after tree passes over it
THREAD_STEPS = 20_000  # fewer rows times trees than this take less time than starting a thread


class InfiniteInput(ValueError):
    def __init__(self) -> None:
        super().__init__("Input X contains infinity.")


class Walkable(NamedTuple):
    """One tree's row of the address table, and the arrays that it points into."""

    addresses: list[int]
    packed: np.ndarray
    owners: tuple[Compact, Leaves]


def feature_bits(n_features: int) -> int:
    return (n_features - 1).bit_length()


def make_walkable(compact: Compact, n_features: int, is_classifier: bool) -> Walkable:
    child, tests, leaves, bits = (
        compact.child,
        compact.tests,
        predicting_leaves(compact, is_classifier),
        feature_bits(n_features),
    )
    packed = NO_TESTS.feature
    if len(child) << bits < 1 << 31 and not len(tests.level_start) and not len(tests.oblique_start):
        packed = np.empty(2 * len(child), np.int32)
    addresses = [array.ctypes.data if len(array) else 0 for array in (packed, child, *tests, *leaves)]
    if len(packed):
        pack(np.array(addresses), len(child), bits)
    return Walkable(addresses, packed, (compact, leaves))


def dense_blocks(X: Any, rows: slice) -> Iterator[tuple[slice, np.ndarray]]:
    """Some rows of an array or a CSR matrix, as contiguous blocks. A block lasts until the next is asked for."""
    size = max(BLOCK_BYTES // (X.shape[1] * X.dtype.itemsize), 1)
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
        self.trees, self.width, self.bits = trees, width, feature_bits(n_features)
        self.table = frozen([tree.addresses for tree in trees], np.intp)
        self.is_packed = bool(self.table[:, PACKED].all())

    def sums(self, X: Any, mode: int, n_jobs: int | None = None) -> np.ndarray:
        """What the trees predict for each row, added up in their order; `mode` is one of `kernels.walk`."""
        out = np.zeros((X.shape[0], len(self.trees) if mode == walk.LEAVES else self.width))
        if len(out) == 1 and self.is_packed and mode != walk.LEAVES and type(X) is np.ndarray:
            if not walk.walk_one_row(
                self.bits, self.table, X.copy(), mode, out, np.empty(2 * len(self.trees), np.int32)
            ):
                raise InfiniteInput
            return out

        def visit(form: Any, rows: slice, block: np.ndarray, tile: walk.Tile) -> None:
            if not walk.walk_rows(form, self.table, block, np.arange(len(block)), mode, out[rows], tile, True):
                raise InfiniteInput

        self._each_block(X, visit, n_jobs)
        return out

    def add_where(self, X: Any, masks: Sequence[np.ndarray], outs: dict[int, np.ndarray], n_jobs: int | None) -> None:
        """Add each tree's prediction for the rows of its mask to `outs[mode]`, for each mode. X has no infinity."""

        def visit(form: Any, rows: slice, block: np.ndarray, tile: walk.Tile) -> None:
            for number, mask in enumerate(masks):
                listed = np.flatnonzero(mask[rows])
                for mode, out in outs.items():
                    walk.walk_rows(form, self.table[number : number + 1], block, listed, mode, out[rows], tile, False)

        self._each_block(X, visit, n_jobs)

    def leaves(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """The node that each row reaches in each tree."""
        return self.sums(X, walk.LEAVES, n_jobs).astype(np.intp)

    def _each_block(self, X: Any, visit: Callable[..., None], n_jobs: int | None) -> None:
        X = by_rows(X)
        form = (walk.PackedDouble if X.dtype == np.float64 else walk.PackedSingle) if self.is_packed else walk.Unpacked

        def visit_part(part: slice) -> None:
            tile = walk.Tile(*np.empty((4, walk.TILE + LANES), np.int32))
            for rows, block in dense_blocks(X, part):
                visit(form(self.bits), rows, block, tile)

        # Rows, not trees, are shared out, so every sum keeps its order however many threads there are.
        map_threads(visit_part, row_blocks(X.shape[0], n_jobs, least=THREAD_STEPS // len(self.trees) + 1), n_jobs)
