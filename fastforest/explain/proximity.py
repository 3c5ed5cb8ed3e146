"""Breiman's proximity: how often two rows end in the same leaf."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastforest.data.no_target import NO_TARGET
from fastforest.data.schema import Matrix
from fastforest.data.survival import SURVIVAL
from fastforest.exceptions import OutOfBagWarning, warn_at_caller
from fastforest.explain.proximity_trees import defaults_to_out_of_bag, find_honest_trees
from fastforest.forest.progress import map_with_progress
from fastforest.jit.decorators import frozen, helper, kernel
from fastforest.jit.lanes import count_lanes as count_bits
from fastforest.jit.pointers import Pointer, bare
from fastforest.jit.threads import map_threads
from fastforest.models.checks import forest_ensemble
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.leaf_groups import group_by_node
from fastforest.predict.sparse_sums import ADD_STEPS, SparseSums, add, drain, new_sums
from fastforest.tree.batches import short_blocks

_BLOCK_ROWS = 1024
_WORD_BITS = 32


class TableLeaves(NamedTuple):
    """The leaves of one of the two tables. A tree does not count for a row that it drew, if `oob` is set."""

    leaves: np.ndarray  # (trees, rows); -1 where the tree does not count
    tree_bits: np.ndarray  # (rows, words), with a bit for each tree that counts


class LeafNeighbors(NamedTuple):
    """In each tree, the other table's rows in a row's leaf are `rows[tree, first[tree, row] : stop[tree, row]]`."""

    rows: np.ndarray
    first: np.ndarray
    stop: np.ndarray
    tree_bits: np.ndarray
    other_tree_bits: np.ndarray
    all_trees_count: bool
    is_one_table: bool


def proximity(
    forest: Any, X: Any, *, n_neighbors: int | None = None, oob: bool | None = None, other: Any = None, y: Any = None
) -> sparse.csr_matrix:
    """The fraction of the trees in which two rows reach the same leaf.

    On the training table, only the trees that drew neither row count. The others would leak the labels, since a tree
    has parted the rows that it drew by their labels, whether or not the columns say anything about them.

    Parameters
    ----------
    forest : a fitted forest
    X : array, frame or sparse matrix
        Any rows with the columns of the fit.
    n_neighbors : int, optional
        If given, a row keeps only so many of its highest proximities, its own 1 among them, and of equal ones those
        of the earlier rows. Memory is then linear in the rows, and the matrix is no longer symmetric.
    oob : bool, optional
        Whether to count only the trees that drew neither row. That needs X or `other` to be the training data, in the
        same order, and is then the default. Any other table counts as new rows, which no tree drew. A pair that no
        tree left out gets 0.
    other : array, frame or sparse matrix, optional
        The rows to compare those of X with; by default, X's own.
    y : array-like, optional
        The training targets. With them, further trees take the place of the forest's own where those would leak, as
        with copies of rows. They are not needed if the forest predicts every training label rightly.

    Returns
    -------
    CSR matrix of shape (rows of X, rows of `other` or X)

    Examples
    --------
    >>> from fastforest import ExtraTreesClassifier, proximity
    >>> forest = ExtraTreesClassifier().fit([[0], [1]], ["a", "b"])
    >>> proximity(forest, [[0], [-1], [1]]).toarray()
    array([[1., 1., 0.],
           [1., 1., 0.],
           [0., 0., 1.]])
    >>> proximity(forest, [[5]], other=[[0], [1]]).toarray()
    array([[0., 1.]])
    """
    ensemble, n_jobs = forest_ensemble(forest, "proximity", SURVIVAL, NO_TARGET), forest.n_jobs
    if n_neighbors is not None and (
        isinstance(n_neighbors, bool) or not isinstance(n_neighbors, Integral) or n_neighbors < 1
    ):
        raise ValueError(f"n_neighbors must be a positive integer or None, not {n_neighbors!r}.")
    if not (oob is None or isinstance(oob, bool | np.bool_)):
        raise ValueError(f"oob must be True, False or None, not {oob!r}.")
    tables = [X] if other is None else [X, other]
    matrices = list(map(ensemble.encode, tables))
    oob = defaults_to_out_of_bag(ensemble, matrices, n_jobs) if oob is None else oob
    if oob:
        leaves = _out_of_bag_leaves(forest, ensemble, tables, matrices, y)
    else:
        leaves = [TableLeaves(ensemble.ends(matrix, n_jobs).T, np.zeros((0, 0), np.uint32)) for matrix in matrices]
    neighbors = _find_neighbors(leaves, n_jobs, all_trees_count=not oob)
    n_rows, n_others = matrices[0].shape[0], matrices[-1].shape[0]
    most, n_matches = min(int(n_neighbors or n_others), n_others), np.ones(n_rows, np.int64)
    for first, stop in zip(neighbors.first, neighbors.stop, strict=True):
        n_matches += stop - first

    def count_block(rows: slice) -> sparse.csr_matrix:
        capacity = np.minimum(n_matches[rows], most)
        proximities, columns = np.empty(capacity.sum()), np.empty(capacity.sum(), np.int32)
        starts = np.empty(len(capacity) + 1, np.intp)
        fill_proximities(neighbors, rows.start, new_sums(n_others), np.empty(most), (proximities, columns, starts))
        arrays = proximities[: starts[-1]].copy(), columns[: starts[-1]].copy(), starts
        return sparse.csr_matrix(arrays, shape=(len(capacity), n_others))

    blocks = short_blocks(n_rows, n_jobs, ADD_STEPS * int(n_matches.max()), least=64, most=_BLOCK_ROWS)
    return sparse.vstack(map_with_progress(count_block, blocks, n_jobs, forest.verbose, "block"), format="csr")


def _out_of_bag_leaves(
    forest: Any, ensemble: Ensemble, tables: list, matrices: list[Matrix], y: Any
) -> list[TableLeaves]:
    ensemble, masks = find_honest_trees(forest, ensemble, tables, matrices, y)
    if n_unseen := max(np.count_nonzero(~mask.any(axis=0)) for mask in masks if mask is not None):
        message = f"Some inputs do not have OOB scores: {n_unseen} rows were in every sample, and get no neighbours."
        warn_at_caller(OutOfBagWarning(message))
    by_table = []
    for matrix, mask in zip(matrices, masks, strict=True):
        leaves = ensemble.ends(matrix, forest.n_jobs).T
        counts = np.ones(leaves.shape, bool) if mask is None else mask
        by_table.append(TableLeaves(np.where(counts, leaves, -1), _as_bits(counts.T)))
    return by_table


def _as_bits(marks: np.ndarray) -> np.ndarray:
    padded = np.pad(marks, [(0, 0), (0, -marks.shape[1] % _WORD_BITS)])
    return np.ascontiguousarray(np.packbits(padded, axis=1)).view(np.uint32)


def _find_neighbors(tables: list[TableLeaves], n_jobs: int | None, *, all_trees_count: bool) -> LeafNeighbors:
    """Group the rows of the last table by their leaves, and find each leaf of the first among those."""
    own, other = tables[0], tables[-1]
    rows, (first, stop) = np.empty(other.leaves.shape, np.int32), np.empty((2, *own.leaves.shape), np.int32)

    def group(tree: int) -> None:
        nodes, other_nodes = own.leaves[tree] + 1, frozen(other.leaves[tree] + 1)
        starts = np.empty(max(nodes.max(), other_nodes.max()) + 2, np.int32)
        group_by_node(other_nodes, starts, rows[tree])
        starts[0] = starts[1]  # This empties the group of the rows that the tree does not count for.
        first[tree], stop[tree] = starts[nodes], starts[nodes + 1]

    map_threads(group, range(len(rows)), n_jobs)
    return LeafNeighbors(
        rows,
        first,
        stop,
        own.tree_bits,
        other.tree_bits,
        all_trees_count=all_trees_count,
        is_one_table=len(tables) == 1,
    )


@helper
def _replace_top(heap: np.ndarray, value: float) -> None:
    place = 0
    while 2 * place + 1 < len(heap):
        left, right = 2 * place + 1, min(2 * place + 2, len(heap) - 1)
        child = right if heap[right] < heap[left] else left
        if heap[child] >= value:
            break
        heap[place] = heap[child]
        place = child
    heap[place] = value


@helper
def _cut_off(proximities: Pointer, n: int, heap: np.ndarray) -> tuple[float, int]:
    """The least of the `len(heap)` highest proximities, and how many of those have just that value."""
    most = len(heap)
    if n <= most:
        return 0.0, 0
    for place in range(most):
        heap[place] = 0.0
    for i in range(n):
        if proximities[i] > heap[0]:  # The heap holds the highest so far, with the least of them at its top.
            _replace_top(heap, proximities[i])
    n_equal = 0
    for place in range(most):
        n_equal += heap[place] == heap[0]
    return heap[0], n_equal


@helper
def _count_common_trees(neighbors: LeafNeighbors, row: int, other: int) -> int:
    n_trees = 0
    for word in range(neighbors.tree_bits.shape[1]):
        n_trees += count_bits(np.int64(neighbors.tree_bits[row, word] & neighbors.other_tree_bits[other, word]))
    return n_trees


@kernel
def fill_proximities(
    neighbors: LeafNeighbors, first_row: int, scratch: SparseSums, heap: np.ndarray, out: tuple
) -> None:
    """Fill a CSR block with each row's `len(heap)` highest proximities. Ties go to itself, then to earlier rows."""
    proximities, columns, starts = out
    sums, n_trees = bare(scratch), len(neighbors.rows)
    starts[0] = kept = 0
    for row in range(first_row, first_row + len(starts) - 1):
        if neighbors.is_one_table:
            add(sums, row, 1.0)  # This extra match puts a row ahead of its duplicates.
        for tree in range(n_trees):
            rows = bare(neighbors.rows[tree])
            for entry in range(neighbors.first[tree, row], neighbors.stop[tree, row]):
                add(sums, rows[entry], 1.0)
        n = drain(sums)
        for i in range(n):
            n_common = n_trees if neighbors.all_trees_count else _count_common_trees(neighbors, row, sums.places[i])
            sums.amounts[i] /= n_common
        least, n_equal = _cut_off(sums.amounts, n, heap)
        for i in range(n):
            n_equal -= sums.amounts[i] == least
            if sums.amounts[i] > least or sums.amounts[i] == least and n_equal >= 0:
                proximities[kept], columns[kept] = min(sums.amounts[i], 1.0), sums.places[i]
                kept += 1
        starts[row - first_row + 1] = kept
