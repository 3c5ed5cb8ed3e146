"""Breiman's proximity: how often two rows end in the same leaf."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from fastforest.analysis.inputs import check_forest
from fastforest.jit.decorators import frozen
from fastforest.jit.threads import map_threads, row_blocks
from fastforest.predict.leaf_mates import Mates, count_meetings, group_by_node
from fastforest.predict.sparse_sums import new_sums

_BLOCK_ROWS = 1024


def proximity(forest: Any, X: Any, *, n_neighbors: int | None = None) -> sparse.csr_matrix:
    """The share of the trees in which two rows of X reach the same leaf, as a sparse (rows, rows) matrix.

    With `n_neighbors`, a row keeps only so many of its highest shares, its own 1 among them. Memory is then linear in
    the rows, and the matrix is no longer symmetric. Of equal shares, those of the earlier rows are kept.
    """
    check_forest(forest, "proximity")
    if n_neighbors is not None and (
        isinstance(n_neighbors, bool) or not isinstance(n_neighbors, Integral) or n_neighbors < 1
    ):
        raise ValueError(f"n_neighbors must be a positive integer or None, not {n_neighbors!r}.")
    mates = _find_mates(forest, X)
    n_trees, n_rows = mates.rows.shape
    most = min(int(n_neighbors or n_rows), n_rows)

    def count_block(rows: slice) -> sparse.csr_matrix:
        room = np.minimum((mates.stop[:, rows] - mates.first[:, rows]).sum(axis=0, dtype=np.int64), most)
        counts, columns, starts = np.empty(room.sum()), np.empty(room.sum(), np.int32), np.empty(len(room) + 1, np.intp)
        histogram = np.empty(n_trees + 2, np.intp)
        count_meetings(mates, rows.start, most, new_sums(n_rows), histogram, (counts, columns, starts))
        arrays = counts[: starts[-1]] / n_trees, columns[: starts[-1]].copy(), starts
        return sparse.csr_matrix(arrays, shape=(len(room), n_rows))

    blocks = row_blocks(n_rows, forest.n_jobs, most=_BLOCK_ROWS)
    return sparse.vstack(map_threads(count_block, blocks, forest.n_jobs), format="csr")


def _find_mates(forest: Any, X: Any) -> Mates:
    leaves = forest.apply(X).T
    mates = Mates(*np.empty((3, *leaves.shape), np.int32))

    def group(tree: int) -> None:
        nodes = frozen(leaves[tree])
        starts = np.empty(nodes.max() + 2, np.int32)
        group_by_node(nodes, starts, mates.rows[tree])
        mates.first[tree], mates.stop[tree] = starts[nodes], starts[nodes + 1]

    map_threads(group, range(len(leaves)), forest.n_jobs)
    return mates
