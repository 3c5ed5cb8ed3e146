"""Breiman's proximity: how often two rows end in the same leaf."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastforest.analysis.inputs import forest_ensemble
from fastforest.jit.decorators import frozen, helper, lean_kernel
from fastforest.jit.pointers import Pointer, bare
from fastforest.jit.threads import map_threads
from fastforest.predict.leaf_mates import group_by_node
from fastforest.predict.sparse_sums import ADD_STEPS, SparseSums, add, drain, new_sums
from fastforest.tree.batches import short_blocks

_BLOCK_ROWS = 1024


class Mates(NamedTuple):
    """In each tree, the rows in a row's leaf are `rows[tree, first[tree, row] : stop[tree, row]]`."""

    rows: np.ndarray
    first: np.ndarray
    stop: np.ndarray


def proximity(forest: Any, X: Any, *, n_neighbors: int | None = None) -> sparse.csr_matrix:
    """The share of the trees in which two rows of X reach the same leaf.

    Parameters
    ----------
    forest : a fitted forest
    X : array, frame or sparse matrix
        Any rows with the columns of the fit.
    n_neighbors : int, optional
        If given, a row keeps only so many of its highest shares, its own 1 among them, and of equal shares those of
        the earlier rows. Memory is then linear in the rows, and the matrix is no longer symmetric.

    Returns
    -------
    CSR matrix of shape (rows, rows)

    Examples
    --------
    >>> from fastforest import ExtraTreesClassifier, proximity
    >>> forest = ExtraTreesClassifier().fit([[0], [1]], ["a", "b"])
    >>> proximity(forest, [[0], [-1], [1]]).toarray()
    array([[1., 1., 0.],
           [1., 1., 0.],
           [0., 0., 1.]])
    """
    ensemble, n_jobs = forest_ensemble(forest, "proximity"), forest.n_jobs
    if n_neighbors is not None and (
        isinstance(n_neighbors, bool) or not isinstance(n_neighbors, Integral) or n_neighbors < 1
    ):
        raise ValueError(f"n_neighbors must be a positive integer or None, not {n_neighbors!r}.")
    mates = _find_mates(ensemble.ends(ensemble.encode(X), n_jobs).T, n_jobs)
    n_trees, n_rows = mates.rows.shape
    most, n_meetings = min(int(n_neighbors or n_rows), n_rows), np.zeros(n_rows, np.int64)
    for first, stop in zip(mates.first, mates.stop, strict=True):
        n_meetings += stop - first

    def count_block(rows: slice) -> sparse.csr_matrix:
        room = np.minimum(n_meetings[rows], most)
        counts, columns, starts = np.empty(room.sum()), np.empty(room.sum(), np.int32), np.empty(len(room) + 1, np.intp)
        histogram = np.empty(n_trees + 2, np.intp)
        count_meetings(mates, rows.start, most, new_sums(n_rows), histogram, (counts, columns, starts))
        arrays = counts[: starts[-1]] / n_trees, columns[: starts[-1]].copy(), starts
        return sparse.csr_matrix(arrays, shape=(len(room), n_rows))

    blocks = short_blocks(n_rows, n_jobs, ADD_STEPS * int(n_meetings.max()), least=64, most=_BLOCK_ROWS)
    return sparse.vstack(map_threads(count_block, blocks, n_jobs), format="csr")


def _find_mates(leaves: np.ndarray, n_jobs: int | None) -> Mates:
    """Group the rows by their leaves, which are given as (trees, rows)."""
    mates = Mates(*np.empty((3, *leaves.shape), np.int32))

    def group(tree: int) -> None:
        nodes = frozen(leaves[tree])
        starts = np.empty(nodes.max() + 2, np.int32)
        group_by_node(nodes, starts, mates.rows[tree])
        mates.first[tree], mates.stop[tree] = starts[nodes], starts[nodes + 1]

    map_threads(group, range(len(leaves)), n_jobs)
    return mates


@helper
def _cut_off(meetings: Pointer, n: int, most: int, histogram: np.ndarray) -> tuple[int, int]:
    """The least count among the `most` highest, and how many of those have just that count."""
    if n <= most:
        return 0, 0
    for count in range(len(histogram)):
        histogram[count] = 0
    for i in range(n):
        histogram[int(meetings[i])] += 1
    least = len(histogram) - 1
    while histogram[least] < most:
        most -= histogram[least]
        least -= 1
    return least, most


@lean_kernel
def count_meetings(
    mates: Mates, first_row: int, most: int, scratch: SparseSums, histogram: np.ndarray, out: tuple
) -> None:
    """Fill a CSR block with each row's `most` commonest leaf mates. Ties go to itself, then to earlier rows.

    `histogram` has room for the number of trees plus 2.
    """
    counts, columns, starts = out
    sums, n_trees = bare(scratch), len(mates.rows)
    starts[0] = kept = 0
    for row in range(first_row, first_row + len(starts) - 1):
        add(sums, row, 1.0)  # This extra meeting puts a row ahead of its duplicates.
        for tree in range(n_trees):
            rows = bare(mates.rows[tree])
            for entry in range(mates.first[tree, row], mates.stop[tree, row]):
                add(sums, rows[entry], 1.0)
        n = drain(sums)
        least, n_equal = _cut_off(sums.amounts, n, most, histogram)
        for i in range(n):
            n_equal -= sums.amounts[i] == least
            if sums.amounts[i] >= least + (n_equal < 0):
                counts[kept], columns[kept] = min(sums.amounts[i], n_trees), sums.places[i]
                kept += 1
        starts[row - first_row + 1] = kept
