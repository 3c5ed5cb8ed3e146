"""The rows that share a leaf: grouped by it, and pooled over the trees into quantiles or proximities."""

from typing import NamedTuple

import numpy as np

from fastforest.jit.decorators import helper, lean_kernel
from fastforest.jit.pointers import Pointer, bare, pointer_at
from fastforest.predict.sparse_sums import SparseSums, add, drain

_SLACK = 1 - 1e-12  # shares that add up to a quantile exactly may round to just below it


@lean_kernel
def group_by_node(nodes: np.ndarray, starts: np.ndarray, order: np.ndarray) -> None:
    """A counting sort: `order[starts[node] : starts[node + 1]]` lists where `nodes` holds that node."""
    for node in range(len(starts)):
        starts[node] = 0
    for i in range(len(nodes)):
        starts[nodes[i]] += 1
    for node in range(1, len(starts)):
        starts[node] += starts[node - 1]
    for i in range(len(nodes) - 1, -1, -1):
        starts[nodes[i]] -= 1
        order[starts[nodes[i]]] = i


@lean_kernel
def find_quantiles(
    forest: np.ndarray, leaves: np.ndarray, values: np.ndarray, levels: np.ndarray, scratch: SparseSums, out: np.ndarray
) -> None:
    """For each row of `leaves`, the least of the `values` at which the cumulative share reaches each rising level.

    `forest` has the addresses of each tree's starts, ranks and shares.
    """
    sums = bare(scratch)
    for row in range(len(leaves)):
        for tree in range(len(forest)):
            starts, ranks = pointer_at(forest[tree, 0], np.int32), pointer_at(forest[tree, 1], np.int32)
            for entry in range(starts[leaves[row, tree]], starts[leaves[row, tree] + 1]):
                add(sums, ranks[entry], pointer_at(forest[tree, 2], np.float64)[entry])
        n, cumulative = drain(sums), sums.amounts
        for i in range(1, n):
            cumulative[i] += cumulative[i - 1]
        i = 0
        for column in range(len(levels)):
            # Level 1 is the highest value, however light that is.
            while i < n - 1 and (levels[column] == 1 or cumulative[i] < levels[column] * cumulative[n - 1] * _SLACK):
                i += 1
            out[row, column] = values[sums.places[i]] if n else np.nan


class Mates(NamedTuple):
    """In each tree, the rows in a row's leaf are `rows[tree, first[tree, row] : stop[tree, row]]`."""

    rows: np.ndarray
    first: np.ndarray
    stop: np.ndarray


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
    """Fill a CSR block with each row's `most` commonest leaf mates. Of equals, itself and then the first rows win.

    `histogram` has room for the number of trees plus 2.
    """
    counts, columns, starts = out
    sums, n_trees = bare(scratch), len(mates.rows)
    starts[0] = kept = 0
    for row in range(first_row, first_row + len(starts) - 1):
        add(sums, row, 1.0)  # puts it ahead of its duplicates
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
