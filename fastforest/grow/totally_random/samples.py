"""The few rows, and the columns, that an isolation tree sees. Drawing them takes no time that grows with the table.

Saved models draw their samples again from the seeds, so a seed must always give the same rows and columns.
"""

from typing import NamedTuple

import numpy as np

from fastforest.grow.samplers import Sampler, draw_sample
from fastforest.jit.decorators import frozen, helper
from fastforest.jit.pointers import Pointer
from fastforest.jit.random import below, uniform
from fastforest.jit.records import Bytes, Floats, Int32s, UInt64s, aligned_zeros

_COLUMN_STREAM = 1 << 30  # This sets the draws of columns apart from those of rows.


class Subsampler(Sampler):
    """Lists the sample in `rows`. To the grower it is a table of its own, which has each of its rows once."""

    random: UInt64s
    n_table_rows: int
    rows: Int32s
    row_marks: Bytes  # a bit for each row of the table: whether it is in `rows`
    replace: bool
    has_weights: bool
    edges: Floats  # the cumulative chances of the table's rows

    n_table_columns: int
    n_columns: int
    columns: Int32s  # This and `column_marks` are filled only if some columns are left out.
    column_marks: Bytes

    def draw(self, seed: int) -> None:
        random = self.random
        random[0] = seed << 32
        if self.has_weights:
            for i in range(self.n_rows):
                self.rows[i] = _first_above(self.edges, self.n_table_rows, uniform(random))
        elif self.replace:
            for i in range(self.n_rows):
                self.rows[i] = below(random, self.n_table_rows)
        else:
            _draw_distinct(random, self.n_table_rows, self.n_rows, self.rows, self.row_marks)
        if self.n_columns < self.n_table_columns:
            random[0] = seed << 32 | _COLUMN_STREAM
            _draw_distinct(random, self.n_table_columns, self.n_columns, self.columns, self.column_marks)


@helper
def is_marked(marks: Pointer, number: int) -> bool:
    return marks[number >> 3] >> (number & 7) & 1 != 0


@helper
def _draw_distinct(random: Pointer, n: int, count: int, chosen: Pointer, marks: Pointer) -> None:
    """Floyd's algorithm for `count` different numbers below `n`. They replace the last ones in `chosen` and `marks`."""
    for i in range(count):
        marks[chosen[i] >> 3] = 0
    for i in range(count):
        highest = n - count + i
        number = below(random, highest + 1)
        chosen[i] = number = highest if is_marked(marks, number) else number
        marks[number >> 3] |= 1 << (number & 7)


@helper
def _first_above(edges: Pointer, n: int, point: float) -> int:
    """The first of `n` rising edges that exceeds a point. The last one does."""
    first = 0
    while n > 1:
        first += n // 2 * (edges[first + n // 2 - 1] <= point)
        n -= n // 2
    return first


class Subsampling(NamedTuple):
    """How the trees of one fit draw. It stands in for a `forest.sampling.Sampling` while they grow."""

    shape: tuple[int, int]  # of the table
    n_draws: int
    n_columns: int
    replace: bool = False
    edges: np.ndarray | None = None  # from `cumulative_chances`; with them, rows are always replaced
    factors: None = None  # Every row of a sample weighs 1.
    groups: None = None

    def sampler(self, counts: np.ndarray | None = None) -> Subsampler:
        """What kernels draw these samples with. It serves one thread, and has no use for the grower's `counts`."""
        n_rows, n_columns = self.shape
        return Subsampler(
            n_rows=self.n_draws,
            counts=np.ones(self.n_draws, np.int32),
            random=aligned_zeros(1, np.uint64),
            n_table_rows=n_rows,
            rows=aligned_zeros(self.n_draws, np.int32),
            row_marks=aligned_zeros(n_rows // 8 + 1, np.uint8),
            replace=self.replace,
            has_weights=self.edges is not None,
            edges=np.empty(0) if self.edges is None else self.edges,
            n_table_columns=n_columns,
            n_columns=self.n_columns,
            columns=aligned_zeros(self.n_columns, np.int32),
            column_marks=aligned_zeros(n_columns // 8 + 1, np.uint8),
        )

    def draw(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The sorted rows and columns of the tree with this seed."""
        draw_sample(sampler := self.sampler(), seed)
        has_all_columns = self.n_columns == self.shape[1]
        return np.sort(sampler.rows), np.arange(self.n_columns) if has_all_columns else np.sort(sampler.columns)


def cumulative_chances(weights: np.ndarray | None) -> np.ndarray | None:
    if weights is None:
        return None
    edges = np.cumsum(weights)
    return frozen(edges / edges[-1])
