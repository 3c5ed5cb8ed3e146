"""Reads one column at a time, for a node's rows. A sparse table gives just what the same table would give dense."""

from typing import Annotated, Any

import numpy as np
from scipy import sparse

from fastforest.grow.matrix import MatrixView
from fastforest.grow.node import Node
from fastforest.grow.totally_random.samples import Subsampler, is_marked
from fastforest.jit.decorators import frozen, kernel
from fastforest.jit.lane_memory import gather, load, store
from fastforest.jit.lanes import LANES, floats
from fastforest.jit.pointers import Pointer, Strided, ahead, single_bits, value_at
from fastforest.jit.random import below, branch_seed
from fastforest.jit.records import Int32s, Int64s, Record

_LAST = 2**63 - 1  # No column has a later priority.


def round_up_by_column(matrix: np.ndarray) -> np.ndarray:
    """The values rounded up to float32, as (columns, rows). Each stays on its side of any float32 threshold."""
    bits = np.empty(matrix.shape[::-1], np.int32)
    _round_up(Strided.of(matrix), bits)
    return frozen(bits.view(np.float32))


@kernel
def _round_up(matrix: Strided, bits: np.ndarray) -> None:
    for row in range(bits.shape[1]):
        for column in range(len(bits)):
            value = value_at(matrix, row, column)
            nearest = single_bits(np.float32(value))
            # The next float up has bits that are 1 more if it is positive, and 1 less if it is negative.
            bits[column, row] = nearest + (np.float32(value) < value) * (nearest >> 31 | 1)


class TableColumns(Record):
    """A dense or a CSR table, as far as the growing tree may see it."""

    n_columns: int
    matrix: MatrixView  # Of a sparse table, this has the stored values as its one column.
    is_sparse: bool
    row_starts: Int64s
    stored_columns: Int32s
    has_sample: bool  # If so, a node's rows are positions in the sample. If not, `sample` is left out.
    sample: Subsampler
    n_rounded_rows: int  # 0 if there is no `rounded` copy
    rounded: Annotated[Any, np.float32]  # from `round_up_by_column`

    def __init__(self, matrix: Any, rounded: np.ndarray | None) -> None:
        is_sparse = sparse.issparse(matrix)
        values = MatrixView(matrix.data[:, None] if is_sparse else matrix)
        super().__init__(n_columns=matrix.shape[1], matrix=values, is_sparse=is_sparse)
        if rounded is not None:
            self.fill(rounded=rounded, n_rounded_rows=rounded.shape[1])
        if is_sparse:
            self.fill(row_starts=frozen(matrix.indptr, np.int64), stored_columns=frozen(matrix.indices, np.int32))

    def draw_column(self, random: Pointer) -> int:
        """Any of the tree's columns, with equal chances."""
        if self._has_all_columns():
            return below(random, self.n_columns)
        return self.sample.columns[below(random, self.sample.n_columns)]

    def draw_varying_column(self, node: Node, seed: int) -> int:
        """Any of the tree's columns that vary in the node, with equal chances, or -1 if none does.

        The seed gives each column a priority, and the first wins. So the order in which they are found plays no part.
        """
        best = -1, _LAST
        if self.is_sparse:
            for i in range(1, node.n):
                best = self._first_difference(self._table_row(node, 0), self._table_row(node, i), seed, best)
            return best[0]
        for column in range(self.n_columns):
            if self._comes_before(column, seed, best[1]) and self._varies(node, column):
                best = column, branch_seed(seed, column)
        return best[0]

    def read(self, node: Node, column: int, values: Pointer) -> None:
        """Copy the node's values, in the order of its rows."""
        view, rows = self.matrix, node.rows
        matrix = Strided(view.address, view.row_step, view.column_step, view.is_double)  # This stays in registers.
        if self.is_sparse:
            for i in range(node.n):
                values[i] = self._stored_value(self._table_row(node, i), column)
        elif self.has_sample:
            sample = self.sample.rows
            for i in range(node.n):
                values[i] = value_at(matrix, sample[rows[i]], column)
        else:
            for i in range(node.n):
                values[i] = value_at(matrix, rows[i], column)

    def read_rounded(self, node: Node, column: int, values: Pointer) -> None:
        """`read` from the rounded copy, which a large node reads far quicker."""
        source, rows = ahead(self.rounded, column * self.n_rounded_rows), node.rows
        for group in range((node.n + LANES - 1) // LANES):
            store(values, group * LANES, floats(gather(source, load(rows, group * LANES))))

    def _has_all_columns(self) -> bool:
        return not self.has_sample or self.sample.n_columns == self.n_columns

    def _table_row(self, node: Node, position: int) -> int:
        return self.sample.rows[node.rows[position]] if self.has_sample else node.rows[position]

    def _comes_before(self, column: int, seed: int, priority: int) -> bool:
        """Whether a column is one of the tree's, and has an earlier priority than this."""
        is_earlier = branch_seed(seed, column) < priority
        return is_earlier and (self._has_all_columns() or is_marked(self.sample.column_marks, column))

    def _varies(self, node: Node, column: int) -> bool:
        """Whether a column of a dense table has two values in the node, where "missing" counts as one."""
        first = value_at(self.matrix, self._table_row(node, 0), column)
        for i in range(1, node.n):
            value = value_at(self.matrix, self._table_row(node, i), column)
            if (value != first) & ((value == value) | (first == first)):
                return True
        return False

    def _stored_value(self, row: int, column: int) -> float:
        """A cell of a sparse table, by a binary search of its row."""
        entry, n = self.row_starts[row], self.row_starts[row + 1] - self.row_starts[row]
        while n > 1:
            entry += n // 2 * (self.stored_columns[entry + n // 2] <= column)
            n -= n // 2
        return value_at(self.matrix, entry, 0) if n and self.stored_columns[entry] == column else 0.0

    def _first_difference(self, row: int, other: int, seed: int, best: tuple[int, int]) -> tuple[int, int]:
        """Improve a column and its priority by the columns in which two sparse rows differ."""
        entry, stop = self.row_starts[row], self.row_starts[row + 1]
        other_entry, other_stop = self.row_starts[other], self.row_starts[other + 1]
        while (entry < stop) | (other_entry < other_stop):
            own_column = self.stored_columns[entry] if entry < stop else self.n_columns
            other_column = self.stored_columns[other_entry] if other_entry < other_stop else self.n_columns
            column = min(own_column, other_column)
            value = value_at(self.matrix, entry, 0) if own_column == column else 0.0
            other_value = value_at(self.matrix, other_entry, 0) if other_column == column else 0.0
            if value != other_value and self._comes_before(column, seed, best[1]):
                best = column, branch_seed(seed, column)
            entry, other_entry = entry + (own_column == column), other_entry + (other_column == column)
        return best
