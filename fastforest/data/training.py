"""The training table in the form that trees grow on."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fastforest.data.ranks import Ranks, checksum, rank_columns
from fastforest.data.schema import Matrix, Schema
from fastforest.data.targets import Targets
from fastforest.jit.decorators import frozen

_WIDE = 16  # columns for each row


class Training:
    """Encoded rows and targets, with a dense matrix ranked and a sparse one indexed both ways.

    A very wide matrix of which a node draws little, `n_drawn` columns, is not worth the memory of its ranks.

    It is one object with a true size, since joblib's Dask backend sends only such arguments once to each worker.
    """

    def __init__(self, schema: Schema, matrix: Matrix, targets: Targets, n_jobs: int | None, n_drawn: int = 0) -> None:
        self.n_rows, self.n_features = matrix.shape
        self.n_levels = schema.n_levels
        self.n_classes = None if targets.classes is None else frozen([len(c) for c in targets.classes], np.intp)
        self.targets = frozen(targets.values, np.float64)
        self.ranks: Ranks | None = None
        self.by_row: Pattern | None = None
        self.matrix = _as_stored(matrix)
        if sparse.issparse(self.matrix):
            self.by_row = Pattern.of(matrix if matrix.format == "csr" else _without_values(self.matrix).tocsr())
            total = _sparse_checksum(self.matrix)
        elif n_drawn and self.n_features >= _WIDE * max(self.n_rows, 2 * n_drawn) and not self.n_levels.any():
            total = checksum(self.matrix, n_jobs, schema)
        else:
            self.ranks = rank_columns(self.matrix, schema, n_jobs)
            total = self.ranks.checksum
        self.fingerprint = _combine(total, self.targets)

    @property
    def is_sparse(self) -> bool:
        return self.by_row is not None

    def __sizeof__(self) -> int:
        stored = self.matrix.data if self.is_sparse else self.matrix
        return 2 * stored.nbytes + self.targets.nbytes


@dataclass(frozen=True)
class Pattern:
    """Where the entries of a CSR or CSC matrix lie."""

    starts: np.ndarray
    indices: np.ndarray

    @classmethod
    def of(cls, matrix: Any) -> "Pattern":
        return cls(frozen(matrix.indptr, np.int64), frozen(matrix.indices, np.int32))


def fingerprint(matrix: Matrix, targets: Targets, n_jobs: int | None = None) -> int:
    """`Training(...).fingerprint`: a number that tells the training data from any other, short of forgery."""
    matrix = _as_stored(matrix)
    total = _sparse_checksum(matrix) if sparse.issparse(matrix) else checksum(matrix, n_jobs)
    return _combine(total, frozen(targets.values, np.float64))


def _as_stored(matrix: Matrix) -> Matrix:
    if not sparse.issparse(matrix):
        return matrix
    # A matrix that is small, or a fifth full, takes about as much room as an array, on which trees grow faster.
    if matrix.shape[0] * matrix.shape[1] <= max(5 * matrix.nnz, 1 << 16):
        return matrix.toarray()
    return matrix.tocsc()


def _without_values(matrix: Any) -> Any:
    return sparse.csc_array((np.ones(matrix.nnz, bool), matrix.indices, matrix.indptr), matrix.shape)


def _sparse_checksum(matrix: Any) -> int:
    if not matrix.nnz:
        return 0
    pattern = Pattern.of(matrix)
    return checksum(matrix.data[:, None]) + zlib.crc32(pattern.indices.data, zlib.crc32(pattern.starts.data))


def _combine(matrix_checksum: int, targets: np.ndarray) -> int:
    return (matrix_checksum + (zlib.crc32(targets.data) << 16)) % 2**63
