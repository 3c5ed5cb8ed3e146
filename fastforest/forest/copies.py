"""Finds copies: rows that are equal in X far more often than chance would make them, as after oversampling or a join.

A copy in a tree's sample gives away its original, so the two must be left out together. Rows of a few discrete values
also repeat, but they will repeat in new data too, and leaving them out together would make every figure too low.

The search hashes the rows, and stops if few hashes repeat. Otherwise it estimates for some of the repeated rows how
often the other rows would have produced them by chance. Those rows are picked by their hashes, so neither the order of
the rows nor the matrix's layout changes which rows are grouped.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse

from fastforest.data.schema import Matrix
from fastforest.jit.decorators import frozen, helper, kernel
from fastforest.jit.pointers import Strided, bits_of, value_at
from fastforest.jit.random import scramble
from fastforest.tree.batches import by_rows

_MIN_FRACTION = 0.12  # If less of the table has a copy, a figure hardly changes.
_MIN_CLASS_FRACTION, _MIN_CLASS_ROWS = 0.5, 40  # A class this large was oversampled if so much of it has a copy.
_TIMES_CHANCE = 20  # A row is a copy if it repeats this many times more often than chance explains.
_USUAL_COPIES = 6  # If the average row is there more often, the table more likely lists all the rows that can occur.
_N_TESTED, _N_REFERENCES, _N_COLUMNS = 16, 256, 32  # The chances of so many rows come from so many rows and columns.
_N_SCREENING = 8  # the reference rows that choose those columns
_COLUMN_KEY, _NAN_BITS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0x7FF8000000000000)
_BLOCK_ROWS = 128  # Rows are hashed in blocks that stay in the cache, whichever way the matrix is stored.


def find_copies(matrix: Matrix, labels: np.ndarray | None = None) -> np.ndarray | None:
    """Group codes from 0 that equal rows have in common, or None if the table has no copies to speak of.

    Missing values equal each other. With `labels`, the class codes of the rows, copies also count if they are a small
    part of the table but a large part of one class. Groups are numbered in the order of their first rows.
    """
    matrix, (n_rows, n_columns) = by_rows(matrix), matrix.shape
    classes = np.zeros(n_rows, np.intp) if labels is None else labels.astype(np.intp)
    class_sizes = np.bincount(classes)
    smallest_class = class_sizes[class_sizes >= _MIN_CLASS_ROWS].min(initial=n_rows)
    fewest_repeats = min(_MIN_FRACTION * n_rows, _MIN_CLASS_FRACTION * smallest_class) / 2
    # Rows that differ in a few columns differ, so most wide tables are cleared without reading all of them.
    steps = [] if sparse.issparse(matrix) else [n_columns // n for n in (8, 128) if n_columns >= 3 * n]
    for step in (*steps, 1):
        hashes = hash_rows(matrix if step == 1 else matrix[:, step // 2 :: step])
        in_order = np.sort(hashes)
        if np.count_nonzero(in_order[1:] == in_order[:-1]) < max(fewest_repeats, 3):
            return None

    order = np.argsort(hashes)
    starts = np.flatnonzero(np.concatenate([[True], in_order[1:] != in_order[:-1]]))
    sizes, first_rows = np.diff(starts, append=n_rows), np.minimum.reduceat(order, starts)
    groups = np.empty(n_rows, np.intp)
    groups[order] = np.repeat(np.arange(len(starts)), sizes)

    candidates = [(sizes, _MIN_FRACTION)]
    if len(class_sizes) > 1:
        repeated = np.bincount(classes, sizes[groups] > 1) / np.maximum(class_sizes, 1)
        most_repeated = np.argmax(repeated * (class_sizes >= _MIN_CLASS_ROWS))
        if class_sizes[most_repeated] >= _MIN_CLASS_ROWS:
            counts = np.bincount(groups[classes == most_repeated], minlength=len(sizes))
            candidates.append((counts, _MIN_CLASS_FRACTION))
    if not any(_has_many_copies(matrix, first_rows, sizes, *candidate) for candidate in candidates):
        return None
    return _confirm_groups(matrix, first_rows[groups])


def hash_rows(matrix: Matrix) -> np.ndarray:
    """A uint64 for each row of an array or a CSR matrix, which depends on the row's values alone."""
    hashes = np.zeros(matrix.shape[0], np.uint64)
    if sparse.issparse(matrix):
        starts, columns = frozen(matrix.indptr, np.int64), frozen(matrix.indices, np.int32)
        _hash_sparse_rows(starts, columns, frozen(matrix.data, np.float64), hashes)
    else:
        _hash_dense_rows(Strided.of(matrix), matrix.shape[1], hashes)
    return hashes


def _has_many_copies(
    matrix: Matrix, first_rows: np.ndarray, sizes: np.ndarray, counts: np.ndarray, min_fraction: float
) -> bool:
    """Whether this fraction of a part of the table has copies. Of a group's `sizes` rows, `counts` are in that part."""
    repeats = np.where(sizes > 1, counts, 0)
    if np.count_nonzero(repeats) < 3:
        return False
    # One or two very common rows, such as a row of zeros, are a trait of the data, so they count as the third does.
    repeats = np.minimum(repeats, np.partition(repeats, -3)[-3])
    repeated_fraction = repeats.sum() / counts.sum()
    if repeated_fraction < min_fraction:
        return False
    tested, references = _pick_evenly(repeats, _N_TESTED), _pick_evenly(sizes, _N_REFERENCES)
    values = _read_rows(matrix, first_rows[np.concatenate([tested, references])])
    chances = _estimate_chances(values[:_N_TESTED], values[_N_TESTED:], tested, references)
    n_rows = matrix.shape[0]
    saturation = max(n_rows / len(sizes) / _USUAL_COPIES, 1)
    is_copy = sizes[tested] - 1 > _TIMES_CHANCE * saturation * saturation * saturation * n_rows * chances
    return bool(repeated_fraction * is_copy.mean() >= min_fraction)


def _pick_evenly(counts: np.ndarray, n_picks: int) -> np.ndarray:
    """The groups of evenly spaced rows. Groups stand in the order of their hashes, so this is a random sample."""
    ends = np.cumsum(counts)
    return np.searchsorted(ends, np.arange(1, 2 * n_picks, 2) * ends[-1] // (2 * n_picks), side="right")


def _read_rows(matrix: Matrix, rows: np.ndarray) -> np.ndarray:
    """These rows as an array, without the columns in which the tested and screening rows all hold 0."""
    values: Any = matrix[rows]
    leading = values[: _N_TESTED + _N_SCREENING]
    if sparse.issparse(matrix):
        return values[:, np.unique(leading.indices[leading.data != 0])].toarray()
    return values[:, (leading != 0).any(axis=0)]


def _are_equal(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left == right) | (np.isnan(left) & np.isnan(right))


def _estimate_chances(
    tested: np.ndarray, references: np.ndarray, tested_groups: np.ndarray, reference_groups: np.ndarray
) -> np.ndarray:
    """For each tested row, the chance that a new row equals it, judged by the references that are other rows.

    It is a product over the row's rarest values. Each is conditioned on the one earlier value that explains it best, as
    in a Chow-Liu tree, so that a column which follows from another does not make the row look rarer than it is.
    """
    is_other = tested_groups[:, None] != reference_groups
    n_agreeing = _are_equal(tested[:, None], references[:_N_SCREENING]).sum(axis=1, dtype=np.uint8)
    columns = np.argsort(n_agreeing, axis=1, kind="stable")[:, :_N_COLUMNS]
    agrees = _are_equal(references.T[columns], np.take_along_axis(tested, columns, axis=1)[:, :, None])
    agrees = (agrees & is_other[:, None]).astype(np.float32)
    # These are sums of a few hundred zeros and ones, which are exact in any order and so on any processor.
    both = (agrees @ agrees.transpose(0, 2, 1)).astype(np.float64)
    single = np.diagonal(both, axis1=1, axis2=2)
    alone = single / np.maximum(is_other.sum(axis=1), 1)[:, None]
    if (is_unseen := single == 0).any():
        unseen_columns, places = np.unique(columns[is_unseen], return_inverse=True)
        distinct = np.unique(reference_groups, return_index=True)[1]
        alone[is_unseen] = _chance_of_unseen_value(references[np.ix_(distinct, unseen_columns)])[places]
    # The best of many estimates is too high, so each is lowered by its standard error.
    given = np.maximum(single, 1)[:, None, :]
    conditional = (both - np.sqrt(both * (1 - both / given))) / (given + 0.5)
    factors = np.maximum(alone, np.tril(conditional, -1).max(axis=2, initial=0))
    return np.array([math.prod(row) for row in factors.tolist()])


def _chance_of_unseen_value(references: np.ndarray) -> np.ndarray:
    """For each column of these distinct rows, the chance of one value that none of them holds.

    Ties among the rows tell how many values there are. Without ties, the range is filled at its finest spacing.
    """
    gaps = np.diff(np.sort(references.astype(np.float64), axis=0) / 2, axis=0)  # Halves cannot overflow.
    finest = np.where(gaps > 0, gaps, np.inf).min(axis=0, initial=np.inf)
    span = np.fmax.reduce(references, axis=0) / 2.0 - np.fmin.reduce(references, axis=0) / 2.0
    n_tied_values = ((gaps[1:] == 0) & (gaps[:-1] > 0)).sum(axis=0)
    by_ties = 2 * n_tied_values / len(references) ** 2
    return np.minimum(np.maximum(by_ties, finest / np.where(span > 0, span, 1)), 1 / _N_REFERENCES)


def _confirm_groups(matrix: Matrix, originals: np.ndarray) -> np.ndarray:
    """Group codes, from the first row with each row's hash. A row that differs from that one stays alone."""
    rows = np.arange(len(originals))
    if sparse.issparse(matrix):
        differing = (matrix != matrix[originals]).nonzero()[0]
        originals[differing] = differing
    else:
        _detach_unequal_rows(Strided.of(matrix), matrix.shape[1], originals)
    return (np.cumsum(originals == rows) - 1)[originals]


@helper
def _hash_cell(value: float, column: int) -> np.uint64:
    """A row's hash is the sum of these. A zero of either sign adds nothing, as in a sparse matrix."""
    bits = np.uint64(bits_of(value)) if value == value else _NAN_BITS
    return scramble(scramble(bits) + np.uint64(column + 1) * _COLUMN_KEY) * np.uint64(value != 0)


@kernel
def _hash_dense_rows(matrix: Strided, n_columns: int, hashes: np.ndarray) -> None:
    for start in range(0, len(hashes), _BLOCK_ROWS):
        for column in range(n_columns):
            for row in range(start, min(start + _BLOCK_ROWS, len(hashes))):
                hashes[row] += _hash_cell(value_at(matrix, row, column), column)


@kernel
def _hash_sparse_rows(starts: np.ndarray, columns: np.ndarray, values: np.ndarray, hashes: np.ndarray) -> None:
    for row in range(len(hashes)):
        for entry in range(starts[row], starts[row + 1]):
            hashes[row] += _hash_cell(values[entry], columns[entry])


@kernel
def _detach_unequal_rows(matrix: Strided, n_columns: int, originals: np.ndarray) -> None:
    for row in range(len(originals)):
        for column in range(n_columns if originals[row] != row else 0):
            own, other = value_at(matrix, row, column), value_at(matrix, originals[row], column)
            if own != other and (own == own or other == other):
                originals[row] = row
                break
