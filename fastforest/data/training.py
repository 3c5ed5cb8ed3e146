"""The training table in the form that trees grow on."""

import zlib
from typing import Any

import numpy as np
from scipy import sparse

from fastforest.data.ranks.dense import checksum, rank_columns
from fastforest.data.ranks.table import Ranks
from fastforest.data.schema import Matrix, Schema
from fastforest.data.targets import Targets
from fastforest.jit.decorators import frozen

_WIDE = 16  # columns for each row


class TrainingSet:
    """Encoded rows and targets, with a dense matrix ranked and a sparse one stored both by column and by row.

    Two kinds of dense matrix get no ranks: one for random cuts, which read the values row by row, and a very wide one
    of which a node draws little, `n_drawn` columns.

    It is one object with a true size, since joblib's Dask backend sends only such arguments once to each worker.
    """

    def __init__(
        self,
        schema: Schema,
        matrix: Matrix,
        targets: Targets,
        n_jobs: int | None,
        n_drawn: int = 0,
        *,
        for_random_cuts: bool = False,
    ) -> None:
        self.n_rows, self.n_features = matrix.shape
        self.n_levels = schema.n_levels
        self.n_classes = None if targets.classes is None else frozen([len(c) for c in targets.classes], np.intp)
        self.targets = frozen(targets.values, np.float64)
        self.ranks: Ranks | None = None
        self.by_row: Any = None
        self.matrix = _as_stored(matrix)
        is_wide = n_drawn and self.n_features >= _WIDE * max(self.n_rows, 2 * n_drawn) and not self.n_levels.any()
        if sparse.issparse(self.matrix):
            self.by_row, self.used_columns = matrix.tocsr(), _expected_columns(self.matrix)
            total = _sparse_checksum(self.matrix)
        elif for_random_cuts or is_wide:
            self.matrix = np.ascontiguousarray(self.matrix) if for_random_cuts else self.matrix
            total = checksum(self.matrix, n_jobs, schema)
        else:
            self.ranks = rank_columns(self.matrix, schema, n_jobs)
            total = self.ranks.checksum
        self._is_incomplete = find_missing(self.matrix) if self.ranks is None else self.ranks.rank_offsets == 0
        self.fingerprint = _combine(total, self.targets)

    @property
    def is_sparse(self) -> bool:
        return self.by_row is not None

    def find_missing(self) -> np.ndarray:
        """Whether each column has a missing value."""
        return self._is_incomplete

    def __sizeof__(self) -> int:
        stored = self.matrix.data if self.is_sparse else self.matrix
        return 2 * stored.nbytes + self.targets.nbytes


def find_missing(matrix: Matrix) -> np.ndarray:
    """Whether each column has a missing value. A sparse matrix cannot have any."""
    if sparse.issparse(matrix) or not np.isnan(matrix.min()):  # One minimum is far quicker than one for each column.
        return np.zeros(matrix.shape[1], bool)
    return np.isnan(matrix.min(axis=0))


def fingerprint(matrix: Matrix, targets: Targets, n_jobs: int | None = None) -> int:
    """`TrainingSet(...).fingerprint`: a number that tells the training data from any other, short of forgery."""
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


def _expected_columns(by_column: Any) -> np.ndarray:
    """How many columns 1, 2, 4, ... random rows are expected to have an entry in."""
    lengths, n_columns = np.unique(np.diff(by_column.indptr), return_counts=True)
    absent, expected = 1 - lengths / by_column.shape[0], []
    for _ in range(by_column.shape[0].bit_length() + 1):
        expected.append(((1 - absent) * n_columns).sum())
        absent = absent * absent
    return np.array(expected)


def _sparse_checksum(matrix: Any) -> int:
    if not matrix.nnz:
        return 0
    starts, rows = frozen(matrix.indptr, np.int64), frozen(matrix.indices, np.int32)
    return checksum(matrix.data[:, None]) + zlib.crc32(rows.data, zlib.crc32(starts.data))


def _combine(matrix_checksum: int, targets: np.ndarray) -> int:
    return (matrix_checksum + (zlib.crc32(targets.data) << 16)) % 2**63
