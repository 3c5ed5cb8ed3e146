"""SciPy sparse input, checked and brought to CSR or CSC."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from fastforest.data.frames.cells import infinity_error
from fastforest.data.frames.columns import float_dtype


def read_sparse(X: Any) -> Any:
    """A CSR or CSC array with sorted, distinct indices inside its shape. It reuses X's arrays where it can."""
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported: the sparse X holds complex numbers.")
    # SciPy's own conversions trust the indices too, so those are checked first.
    if X.format == "coo":
        X = sparse.coo_array((X.data, (X.row, X.col)), shape=X.shape)
    elif X.format == "bsr":
        _check_structure(X, X.shape[0] // X.blocksize[0], X.shape[1] // X.blocksize[1])
    if X.format not in ("csr", "csc"):
        X = X.tocsr()
    container, shape = (sparse.csr_array, X.shape) if X.format == "csr" else (sparse.csc_array, X.shape[::-1])
    _check_structure(X, *shape)
    # The container is new, because X may still be flagged as sorted after its indices were edited.
    arrays = (X.data[: X.indptr[-1]], X.indices[: X.indptr[-1]], X.indptr)
    matrix = container(tuple(map(np.ascontiguousarray, arrays)), shape=X.shape)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    matrix.data = matrix.data.astype(float_dtype(matrix.dtype), copy=False)
    return matrix


def refuse_non_finite(matrix: Any, describe: Callable[[int], str]) -> None:
    """Raise for the first column that stores NaN or infinity."""
    if np.isfinite(matrix.data).all():
        return
    entries = matrix.tocoo()
    bad = ~np.isfinite(entries.data)
    first = np.argmin(entries.col[bad])
    subject = describe(int(entries.col[bad][first]))
    if np.isinf(entries.data[bad][first]):
        raise infinity_error(subject)
    raise ValueError(f"Input X contains NaN, which a sparse matrix may not. {subject} has one: pass X dense instead.")


def _check_structure(X: Any, n_lines: int, line_length: int) -> None:
    starts, indices = X.indptr, X.indices
    if not (
        starts.dtype.kind == indices.dtype.kind == "i"
        and starts.shape == (n_lines + 1,)
        and indices.ndim == 1
        and starts[0] == 0
        and starts[-1] <= min(len(indices), len(X.data))
        and (starts[1:] >= starts[:-1]).all()
    ):
        raise ValueError("The sparse X is damaged: its indptr does not fit its shape, indices and data.")
    used = indices[: starts[-1]]
    if used.size and (used.min() < 0 or used.max() >= line_length):
        raise ValueError(f"The sparse X is damaged: it has indices outside its shape {X.shape}.")
