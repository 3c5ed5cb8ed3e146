"""Finds a node's best split, by information gain or by gain ratio."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastforest.grow.quinlan.cases import Traversal, Visit
from fastforest.grow.search.sorting import POSITION, sort_words
from fastforest.jit.decorators import helper
from fastforest.jit.pointers import Pointer, ahead
from fastforest.tree.elementary import log2, x_log2_x

TIE = 1e-10  # gains closer than this differ by rounding only, and the first column or the lowest cut wins
NEARLY = 1 - 1e-9  # fractions that add up to a limit may round below it
LARGE_SIDE = 25.0  # C4.5 release 8 never asks for more weight than this on a side of a cut.
NEAR_AVERAGE = 1e-3  # It lets a gain fall this far short of the average.
NO_SPLIT = -1.0
LOG_TABLE = 1 << 12  # the length of the table of w log w for whole weights


class QuinlanParameters(NamedTuple):
    """How to grow an ID3 or C4.5 tree."""

    by_ratio: bool  # as C4.5; otherwise by gain, as ID3
    cut_penalty: bool  # whether a numeric cut pays for the number of cuts that were tried, as in release 8
    max_depth: int
    min_split_weight: float
    min_branch_weight: float
    min_gain: float
    min_side_fraction: float  # the smallest fraction of the known weight that each side of a cut must have
    is_averaged: Pointer  # whether a column's gain counts towards the average


class ValueCells(NamedTuple):
    """One column's known values in a node, rising. A cell is a case, or all those of one value and class."""

    codes: Pointer
    labels: Pointer
    weights: Pointer


class SearchBuffers(NamedTuple):
    """The buffers of the search. Within a node, the classes that it holds are numbered anew from 0."""

    # By column:
    gains: Pointer
    ratios: Pointer
    thresholds: Pointer
    constant_from: Pointer  # the depth on the current path from which its known values are all the same
    # By class:
    known: Pointer  # its weight among the rows whose value is known
    passed: Pointer  # the part of that which the scan has passed
    terms: Pointer  # its current term in the sum of w log w
    is_changed: Pointer
    new_label: Pointer
    # Others:
    changed: Pointer  # the classes whose passed weight has changed since the last cut
    labels: Pointer  # the new label of each of the node's cases
    histogram: Pointer  # with a capacity of twice the number of cases
    cells: ValueCells
    whole_bits: Pointer  # `_bits` of the small whole numbers


class KnownTotals(NamedTuple):
    """Sums over the rows whose value in one column is known."""

    n_cells: int
    weight: float
    missing_weight: float
    class_bits: float


def new_buffers(n_rows: int, n_features: int, n_classes: int) -> SearchBuffers:
    gains, ratios, thresholds = np.empty((3, n_features))
    known, passed, terms = np.empty((3, n_classes))
    is_changed, new_label, changed = np.empty((3, n_classes + 1), np.int64)  # a list is written one past its end
    labels, cell_codes, cell_labels = np.empty((3, n_rows + 1), np.int32)
    return SearchBuffers(
        gains=gains,
        ratios=ratios,
        thresholds=thresholds,
        constant_from=np.zeros(n_features, np.int64),
        known=known,
        passed=passed,
        terms=terms,
        is_changed=is_changed,
        new_label=new_label,
        changed=changed,
        labels=labels,
        histogram=np.empty(2 * n_rows),
        cells=ValueCells(cell_codes, cell_labels, np.empty(n_rows + 1)),
        whole_bits=x_log2_x(np.arange(LOG_TABLE)),
    )


@helper
def _bits(buffers: SearchBuffers, weight: float) -> float:
    """w log w. A group's weight times its entropy is this for the whole, less this for each of its parts."""
    if 0 <= weight < LOG_TABLE and int(weight) == weight:
        return buffers.whole_bits[int(weight)]
    return weight * log2(weight) if weight > 0 else 0.0


@helper
def _count_cells(
    traversal: Traversal, buffers: SearchBuffers, visit: Visit, column: Pointer, n_codes: int, n_labels: int
) -> tuple[int, float]:
    """List the cells through a histogram. Returns their number and the missing weight, which has its first row."""
    rows, weights = ahead(traversal.cases.rows, visit.start), ahead(traversal.cases.weights, visit.start)
    histogram, cells, n_cells, missing_weight = buffers.histogram, buffers.cells, 0, 0.0
    for place in range((n_codes + 1) * n_labels):
        histogram[place] = 0.0
    for i in range(visit.end - visit.start):
        histogram[(column[rows[i]] + 1) * n_labels + buffers.labels[i]] += weights[i]
    for label in range(n_labels):
        missing_weight += histogram[label]
    for code in range(n_codes):
        for label in range(n_labels):
            weight = histogram[(code + 1) * n_labels + label]
            cells.codes[n_cells], cells.labels[n_cells], cells.weights[n_cells] = code, label, weight
            n_cells += weight > 0
    return n_cells, missing_weight


@helper
def _sort_cells(traversal: Traversal, buffers: SearchBuffers, visit: Visit, column: Pointer) -> tuple[int, float]:
    """As `_count_cells`, by sorting the cases."""
    rows, weights = ahead(traversal.cases.rows, visit.start), ahead(traversal.cases.weights, visit.start)
    keys, cells = traversal.sorter.keys, buffers.cells
    n_cells, lowest, highest, missing_weight = 0, POSITION, 0, 0.0
    for i in range(visit.end - visit.start):
        code: Any = np.int64(column[rows[i]])
        if code < 0:
            missing_weight += weights[i]
        else:
            keys[n_cells] = code << 32 | i
            n_cells += 1
            lowest, highest = min(lowest, code), max(highest, code)
    first = sort_words(keys, traversal.sorter.buckets, n_cells, lowest, highest)
    for cell in range(n_cells):
        code, i = keys[first + cell] >> 32, keys[first + cell] & POSITION
        cells.codes[cell], cells.labels[cell], cells.weights[cell] = code, buffers.labels[i], weights[i]
    return n_cells, missing_weight


@helper
def _add_up(buffers: SearchBuffers, n_cells: int, missing_weight: float, n_labels: int) -> KnownTotals:
    """Weigh the classes of the cells, none of which has been passed yet."""
    for label in range(n_labels):
        buffers.known[label], buffers.passed[label], buffers.is_changed[label] = 0.0, 0.0, 0
    for cell in range(n_cells):
        buffers.known[buffers.cells.labels[cell]] += buffers.cells.weights[cell]
    weight = class_bits = 0.0
    for label in range(n_labels):
        buffers.terms[label] = _bits(buffers, buffers.known[label])
        weight += buffers.known[label]
        class_bits += buffers.terms[label]
    return KnownTotals(n_cells, weight, missing_weight, class_bits)


@helper
def _pass_cell(buffers: SearchBuffers, cell: int, n_changed: int) -> int:
    """Add a cell to the passed weight of its class, and list that class as changed."""
    label = buffers.cells.labels[cell]
    buffers.passed[label] += buffers.cells.weights[cell]
    buffers.changed[n_changed] = label
    n_changed += 1 - buffers.is_changed[label]
    buffers.is_changed[label] = 1
    return n_changed


@helper
def _note_split(
    buffers: SearchBuffers, feature: int, known: KnownTotals, saved_bits: float, branch_bits: float
) -> None:
    """Note a column's gain and gain ratio.

    Dividing by the node's whole weight scales the gain by the known fraction. Missing values count as a branch.
    """
    weight = known.weight + known.missing_weight
    split_bits = _bits(buffers, weight) - branch_bits - _bits(buffers, known.missing_weight)
    buffers.gains[feature] = max(saved_bits / weight, 0.0)
    buffers.ratios[feature] = saved_bits / split_bits if saved_bits > TIE * weight else 0.0


@helper
def _score_levels(parameters: QuinlanParameters, buffers: SearchBuffers, feature: int, known: KnownTotals) -> None:
    """Score the split of a categorical column into all its levels."""
    codes, n_changed, n_heavy = buffers.cells.codes, 0, 0
    branch_bits = cell_bits = 0.0
    for cell in range(known.n_cells):
        n_changed = _pass_cell(buffers, cell, n_changed)
        if cell + 1 == known.n_cells or codes[cell] != codes[cell + 1]:
            weight = 0.0
            for k in range(n_changed):
                label = buffers.changed[k]
                weight += buffers.passed[label]
                cell_bits += _bits(buffers, buffers.passed[label])
                buffers.passed[label], buffers.is_changed[label] = 0.0, 0
            n_changed = 0
            branch_bits += _bits(buffers, weight)
            n_heavy += weight >= parameters.min_branch_weight * NEARLY
    if n_heavy >= 2:
        saved_bits = _bits(buffers, known.weight) - known.class_bits - (branch_bits - cell_bits)
        _note_split(buffers, feature, known, saved_bits, branch_bits)


@helper
def _score_cuts(
    parameters: QuinlanParameters, buffers: SearchBuffers, feature: int, known: KnownTotals, values: Pointer
) -> None:
    """Find and score the best cut of a numeric column."""
    codes, n_changed, n_cuts = buffers.cells.codes, 0, 0
    least = max(parameters.min_branch_weight, min(parameters.min_side_fraction * known.weight, LARGE_SIDE)) * NEARLY
    tie = TIE * (known.weight + known.missing_weight)
    left_weight, cell_bits = 0.0, known.class_bits
    best, best_bits, best_branch_bits = -1, math.inf, 0.0
    for cell in range(known.n_cells - 1):
        n_changed = _pass_cell(buffers, cell, n_changed)
        left_weight += buffers.cells.weights[cell]
        if codes[cell] == codes[cell + 1] or left_weight < least or known.weight - left_weight < least:
            continue
        for k in range(n_changed):
            label = buffers.changed[k]
            term = _bits(buffers, buffers.passed[label]) + _bits(buffers, buffers.known[label] - buffers.passed[label])
            cell_bits += term - buffers.terms[label]
            buffers.terms[label], buffers.is_changed[label] = term, 0
        n_changed = 0
        n_cuts += 1
        branch_bits = _bits(buffers, left_weight) + _bits(buffers, known.weight - left_weight)
        if branch_bits - cell_bits < best_bits - tie:
            best, best_bits, best_branch_bits = cell, branch_bits - cell_bits, branch_bits
    if best < 0:
        return
    saved_bits = _bits(buffers, known.weight) - known.class_bits - best_bits
    if parameters.cut_penalty:
        saved_bits -= log2(float(n_cuts))  # what it takes to say which cut was chosen
        if saved_bits <= tie:
            return
    _note_split(buffers, feature, known, saved_bits, best_branch_bits)
    below, above = values[codes[best]], values[codes[best + 1]]
    midpoint = below / 2 + above / 2
    buffers.thresholds[feature] = midpoint if below <= midpoint < above else below


@helper
def _best_column(parameters: QuinlanParameters, buffers: SearchBuffers, n_features: int) -> int:
    """The column with the highest gain, or with the highest ratio among those of at least average gain; else -1."""
    required_gain, scores, best, best_score = max(parameters.min_gain - TIE, 0.0), buffers.gains, -1, NO_SPLIT
    if parameters.by_ratio:
        total, count = 0.0, 0
        for feature in range(n_features):
            if buffers.gains[feature] != NO_SPLIT and parameters.is_averaged[feature]:
                total += buffers.gains[feature]
                count += 1
        if not count:
            return -1
        required_gain = max(required_gain, total / count - (NEAR_AVERAGE if parameters.cut_penalty else TIE))
        scores, best_score = buffers.ratios, 0.0
    for feature in range(n_features):
        if buffers.gains[feature] >= required_gain and scores[feature] > best_score + TIE:
            best, best_score = feature, scores[feature]
    return best


@helper
def choose_column(
    traversal: Traversal, parameters: QuinlanParameters, buffers: SearchBuffers, visit: Visit, depth: int
) -> int:
    """The column to split a node on whose classes have been weighed, or -1. A cut is left in `buffers.thresholds`.

    A categorical column is never chosen twice on a path: below its split, all its known values are the same.
    """
    table, n, n_labels = traversal.table, visit.end - visit.start, 0
    for label in range(table.n_classes):
        buffers.new_label[label] = n_labels
        n_labels += traversal.nodes.class_weights[visit.node * table.n_classes + label] > 0
    if n_labels < 2:
        return -1
    for i in range(n):
        buffers.labels[i] = buffers.new_label[table.labels[traversal.cases.rows[visit.start + i]]]
    for feature in range(table.n_features):
        buffers.gains[feature] = NO_SPLIT
        if buffers.constant_from[feature] < depth:  # every ancestor has come through here, so this is of one of them
            continue
        column, first_value = ahead(table.codes, feature * table.n_rows), table.value_start[feature]
        n_codes = table.n_levels[feature] + table.value_start[feature + 1] - first_value
        if (n_codes + 1) * n_labels <= 2 * n:
            n_cells, missing_weight = _count_cells(traversal, buffers, visit, column, n_codes, n_labels)
        else:
            n_cells, missing_weight = _sort_cells(traversal, buffers, visit, column)
        is_constant = not n_cells or buffers.cells.codes[0] == buffers.cells.codes[n_cells - 1]
        buffers.constant_from[feature] = depth if is_constant else table.n_rows
        if is_constant:
            continue
        known = _add_up(buffers, n_cells, missing_weight, n_labels)
        if table.n_levels[feature]:
            _score_levels(parameters, buffers, feature, known)
        else:
            _score_cuts(parameters, buffers, feature, known, ahead(table.values, first_value))
    return _best_column(parameters, buffers, table.n_features)
