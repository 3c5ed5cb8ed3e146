"""Cuts a pass over many rows into pieces that fit the cache and end soon enough for Ctrl-C to be heard.

Python sees Ctrl-C only between two calls of a kernel, so a kernel must be short or must watch a flag.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from fastforest.jit.decorators import frozen
from fastforest.jit.threads import map_threads, row_blocks

Result = TypeVar("Result")
BLOCK_BYTES = 1 << 20  # A block of X this large stays in the cache while tree after tree passes over it.
BLOCK_ROWS = 64  # A block of fewer rows may take four times the bytes, to spread the cost of a call.
CALL_STEPS = 400_000_000  # the most steps, of about a nanosecond each, that one call of a kernel should take
TABLE_CELLS = 1 << 20  # the largest number of cells in a temporary table of rows by classes


def by_rows(X: Any) -> Any:
    """X in a form whose rows are quick to slice."""
    return X.tocsr() if sparse.issparse(X) else X


def block_rows(X: Any, n_bytes: int = BLOCK_BYTES) -> int:
    """How many rows of X make one block."""
    row_bytes = X.shape[1] * X.dtype.itemsize
    return max(n_bytes // row_bytes, min(4 * BLOCK_BYTES // row_bytes, BLOCK_ROWS), 1)


def dense_blocks(X: Any, rows: slice, n_bytes: int = BLOCK_BYTES) -> Iterator[tuple[slice, np.ndarray]]:
    """Some rows of an array or a CSR matrix, as contiguous blocks. A block lasts until the next is asked for."""
    n_blocks = -(-(rows.stop - rows.start) // block_rows(X, n_bytes)) or 1
    size = -(-(rows.stop - rows.start) // n_blocks) or 1
    buffer = np.zeros((size, X.shape[1]), X.dtype) if sparse.issparse(X) else None
    for start in range(rows.start, rows.stop, size):
        stop = min(start + size, rows.stop)
        if buffer is None:
            yield slice(start, stop), frozen(X[start:stop])
            continue
        stored = slice(X.indptr[start], X.indptr[stop])
        cells = np.repeat(np.arange(stop - start), np.diff(X.indptr[start : stop + 1])), X.indices[stored]
        buffer[cells] = X.data[stored]
        yield slice(start, stop), frozen(buffer[: stop - start])
        buffer[cells] = 0


def short_blocks(n_rows: int, n_jobs: int | None, row_steps: int, *, least: int, most: int = 1 << 15) -> list[slice]:
    """Blocks for threads, of `least` to `most` rows, or of fewer if a row takes so many steps that they would last."""
    most = max(min(most, CALL_STEPS // max(row_steps, 1)), 1)
    return row_blocks(n_rows, n_jobs, least=min(least, most), most=most)


def table_chunks(n_rows: int, width: int) -> list[slice]:
    """Runs of rows for which a table of this width is small."""
    size = max(TABLE_CELLS // width, 1)
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def interruptible(job: Callable[[np.ndarray], Result]) -> Result:
    """Run `job(cancelled)` while the caller listens for Ctrl-C, which raises that flag so that the job can stop."""
    cancelled = np.zeros(1, np.uint8)
    return map_threads(job, [cancelled], 1, cancelled=cancelled, caller_waits=True)[0]
