"""Splits of a sparse matrix, from its stored entries alone."""

import math
from typing import Any, NamedTuple

from fastforest.grow.criteria.general import ABSOLUTE_ERROR, ZEROS, General, scan_column
from fastforest.grow.records import NO_SCORE, Cut, Limits, Node, Split
from fastforest.grow.search.sorting import Column
from fastforest.grow.splits.paths import spent_lanes
from fastforest.grow.splits.pieces import between, find_split, record_test
from fastforest.jit.decorators import helper
from fastforest.jit.lanes import ints
from fastforest.jit.pointers import Pointer, Strided, is_raised, value_at
from fastforest.jit.random import below, uniform
from fastforest.tree.fields import Tests


class SparseTable(NamedTuple):
    column_starts: Pointer
    rows: Pointer  # ascending in each column
    matrix: Strided  # the stored values, as one column
    row_starts: Pointer
    columns: Pointer
    n_features: int
    # The rest is one thread's scratch space.
    position_of: Pointer  # each row's position in the node; stale for other rows
    candidates: Pointer
    is_listed: Pointer  # false between nodes


class SparseCuts(NamedTuple):
    is_random: bool
    around_cut: Pointer  # the values on either side of the best cut


@helper
def _list_used_columns(table: SparseTable, node: Node) -> int:
    """List the columns with an entry in the node as candidates. Returns their number, or -1 if a draw from all columns
    would find them more quickly."""
    n_entries = 0
    for i in range(node.n):
        n_entries += table.row_starts[node.bag.rows[i] + 1] - table.row_starts[node.bag.rows[i]]
        if 2 * n_entries > table.n_features:
            return -1
    count = 0
    for i in range(node.n):
        for entry in range(table.row_starts[node.bag.rows[i]], table.row_starts[node.bag.rows[i] + 1]):
            table.candidates[count] = feature = table.columns[entry]
            count += not table.is_listed[feature]
            table.is_listed[feature] = True
    for i in range(count):
        table.is_listed[table.candidates[i]] = False
    return count


@helper
def _collect(table: SparseTable, node: Node, feature: int, column: Column) -> int:
    """Put the node's nonzero values of a feature in `column`, and return their number."""
    start, stop, count = table.column_starts[feature], table.column_starts[feature + 1], 0
    is_long = stop - start > 16 * node.n
    for step in range(node.n if is_long else stop - start):
        if is_long:  # look the node's rows up in the column, not the other way round
            position, entry, last = step, start, stop - 1
            while entry < last:
                middle = (entry + last) // 2
                entry, last = (middle + 1, last) if table.rows[middle] < node.bag.rows[position] else (entry, middle)
        else:
            entry = start + step
            position = min(table.position_of[table.rows[entry]], node.n - 1)
        column.positions[count], column.values[count] = position, entry
        count += node.bag.rows[position] == table.rows[entry]
    nonzero = 0
    for i in range(count):
        value = value_at(table.matrix, int(column.values[i]), 0)
        column.positions[nonzero], column.values[nonzero] = column.positions[i], value
        nonzero += value != 0
    return nonzero


@helper
def _append_zeros(column: Column, count: int, n: int, one_by_one: bool, marks: Pointer) -> int:
    """Add the rows that `column` lacks, as one entry or one by one. Returns the new count."""
    if not one_by_one:
        column.values[count], column.positions[count] = 0.0, ZEROS
        return count + (count < n)
    for i in range(n):
        marks[i] = 0
    for i in range(count):
        marks[column.positions[i]] = 1
    for i in range(n):
        column.values[count], column.positions[count] = 0.0, i
        count += 1 - marks[i]
    return count


@find_split.register(SparseTable)
def _find_split(
    table: SparseTable, kinds: SparseCuts, criterion: General, node: Node, work: Any, limits: Limits, n_constant: int
) -> Split:
    column = work.block.column
    values, positions = column
    for i in range(node.n):
        table.position_of[node.bag.rows[i]] = i
    order, n_candidates = table.candidates, _list_used_columns(table, node)
    if n_candidates < 0:
        order, n_candidates = work.order, table.n_features

    best, best_feature = Cut(NO_SCORE, 0, 0, 0.0), -1
    wanted = limits.max_features if (node.n > 2) | limits.is_constrained else 1
    for drawn in range(n_candidates):
        other = drawn + below(work.random, n_candidates - drawn)
        order[drawn], order[other] = order[other], order[drawn]
        feature = order[drawn]
        count = _collect(table, node, feature, column)
        count = _append_zeros(column, count, node.n, criterion.measure == ABSOLUTE_ERROR, work.keys)
        lowest = highest = values[0]
        for i in range(count):
            lowest, highest = min(lowest, values[i]), max(highest, values[i])
        if lowest == highest or spent_lanes(work.paths, node.number, ints(feature)):
            continue
        threshold = between(lowest, highest, uniform(work.random)) if kinds.is_random else 0.0
        for i in range(count if kinds.is_random else 0):
            values[i] = values[i] > threshold
        score, entry, left_weight = scan_column(criterion, node, column, count, feature, limits, best.score, -math.inf)
        if entry >= 0:
            best, best_feature = Cut(score, 0, 0, left_weight), feature
            kinds.around_cut[0] = threshold if kinds.is_random else values[entry]
            kinds.around_cut[1] = threshold if kinds.is_random else values[entry + 1]
        wanted -= 1
        if wanted == 0 or is_raised(work.block.cancelled):
            break

    if best_feature >= 0:
        for i in range(node.n):
            work.keys[i] = kinds.around_cut[0] < 0
        for i in range(_collect(table, node, best_feature, column)):
            work.keys[positions[i]] = values[i] > kinds.around_cut[0]
    return Split(best, best_feature, -1, 0)


@record_test.register(SparseCuts)
def _record_test(
    kinds: SparseCuts, table: SparseTable, split: Split, below_row: int, above_row: int, tests: Tests, test: int
) -> float:
    return between(kinds.around_cut[0], kinds.around_cut[1], 0.5)
