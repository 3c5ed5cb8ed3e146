"""A forest's leaves as the columns of a one-hot code."""

import numpy as np
from scipy import sparse

from fastforest.data.schema import Matrix
from fastforest.jit.decorators import frozen, kernel
from fastforest.jit.threads import map_threads, row_blocks
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.forest_table import InfiniteInput
from fastforest.predict.walk import LEAVES
from fastforest.tree.batches import by_rows

_BLOCK_CELLS = 1 << 18  # The nodes of so many rows times trees stay in the cache until they have become columns.


class LeafColumns:
    """Numbers the leaves of an ensemble of one group: tree after tree, and in a tree by node."""

    def __init__(self, ensemble: Ensemble) -> None:
        is_leaf = [tree.to_compact().child < 0 for tree in ensemble.trees]
        self.leaves = list(map(np.flatnonzero, is_leaf))  # the nodes, for each tree
        self.n_columns = sum(map(len, self.leaves))
        self._first_nodes = frozen(np.cumsum([0, *map(len, is_leaf[:-1])]), np.int64)
        self._columns = frozen(np.cumsum(np.concatenate(is_leaf)) - 1, np.int64)

    def encode(self, ensemble: Ensemble, matrix: Matrix, n_jobs: int | None) -> sparse.csr_matrix:
        """A row has a 1 for the leaf that it reaches in each tree."""
        matrix, n_rows, n_trees = by_rows(matrix), matrix.shape[0], len(self.leaves)
        index_type = np.int32 if max(n_rows * n_trees, self.n_columns) < 2**31 else np.int64
        columns, ones = np.empty((n_rows, n_trees), index_type), np.empty((n_rows, n_trees))
        forest = ensemble.groups[0].packed
        assert forest is not None

        def encode_block(rows: slice) -> None:
            _to_columns(forest.sums(matrix[rows], LEAVES, 1), self._first_nodes, self._columns, columns[rows])
            ones[rows] = 1.0

        try:
            map_threads(encode_block, row_blocks(n_rows, n_jobs, least=256, most=_BLOCK_CELLS // n_trees + 256), n_jobs)
        except InfiniteInput:
            ensemble.schema.refuse_infinity(matrix)  # This error names the column and the row.
            raise
        starts = np.arange(0, columns.size + 1, n_trees, dtype=index_type)
        return sparse.csr_matrix((ones.ravel(), columns.ravel(), starts), shape=(n_rows, self.n_columns))


@kernel
def _to_columns(nodes: np.ndarray, first_nodes: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(nodes)):
        for tree in range(len(first_nodes)):
            out[row, tree] = columns[np.uint64(first_nodes[tree] + nodes[row, tree])]
