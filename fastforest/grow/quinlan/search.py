"""Finds a node's best split, by information gain or by gain ratio."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastforest.grow.quinlan.parcels import Descent, Visit
from fastforest.grow.search.sorting import POSITION, sort_words
from fastforest.jit.decorators import helper
from fastforest.jit.pointers import Pointer, ahead
from fastforest.tree.elementary import log2, x_log2_x

TIE = 1e-10  # gains closer than this differ by rounding only, and the first column or the lowest cut wins
NEARLY = 1 - 1e-9  # fractions that add up to a limit may round below it
LARGE_SIDE = 25.0  # release 8 never asks for more weight than this on a side of a cut
NEAR_AVERAGE = 1e-3  # and it lets a gain fall this far short of the average
NO_SPLIT = -1.0
LOG_TABLE = 1 << 12


class Rules(NamedTuple):
    by_ratio: bool  # as C4.5; otherwise by gain, as ID3
    cut_penalty: bool
    max_depth: int
    min_split_weight: float
    min_branch_weight: float
    min_gain: float
    side_share: float  # the least share of the known weight on each side of a cut
    is_averaged: Pointer  # whether a column's gain counts towards the average


class Cells(NamedTuple):
    """One column's known values in a node, rising. A cell is a parcel, or all those of one value and class."""

    codes: Pointer
    labels: Pointer
    weights: Pointer


class Scratch(NamedTuple):
    """Within a node, the classes that it holds are numbered anew from 0."""

    # By column:
    gains: Pointer
    ratios: Pointer
    thresholds: Pointer
    constant_from: Pointer  # the depth on the current path from which its known values are all the same
    # By class:
    known: Pointer
    passed: Pointer
    terms: Pointer
    is_changed: Pointer
    new_label: Pointer
    # Others:
    changed: Pointer  # a list of classes
    labels: Pointer  # of the node's parcels
    histogram: Pointer  # with room for twice their number
    cells: Cells
    whole_bits: Pointer  # `_bits` of the small whole numbers


class Known(NamedTuple):
    """Sums over the cells."""

    n_cells: int
    weight: float
    missing_weight: float
    class_bits: float


def new_scratch(n_rows: int, n_features: int, n_classes: int) -> Scratch:
    gains, ratios, thresholds = np.empty((3, n_features))
    known, passed, terms = np.empty((3, n_classes))
    is_changed, new_label, changed = np.empty((3, n_classes + 1), np.int64)  # a list is written one past its end
    labels, cell_codes, cell_labels = np.empty((3, n_rows + 1), np.int32)
    return Scratch(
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
        cells=Cells(cell_codes, cell_labels, np.empty(n_rows + 1)),
        whole_bits=x_log2_x(np.arange(LOG_TABLE)),
    )


@helper
def _bits(scratch: Scratch, weight: float) -> float:
    """w log w. A group's weight times its entropy is this for the whole, less this for each of its parts."""
    if 0 <= weight < LOG_TABLE and int(weight) == weight:
        return scratch.whole_bits[int(weight)]
    return weight * log2(weight) if weight > 0 else 0.0


@helper
def _count_cells(
    descent: Descent, scratch: Scratch, visit: Visit, column: Pointer, n_codes: int, n_labels: int
) -> tuple[int, float]:
    """List the cells through a histogram. Returns their number and the missing weight, which has its first row."""
    rows, weights = ahead(descent.parcels.rows, visit.start), ahead(descent.parcels.weights, visit.start)
    histogram, cells, n_cells, missing_weight = scratch.histogram, scratch.cells, 0, 0.0
    for place in range((n_codes + 1) * n_labels):
        histogram[place] = 0.0
    for i in range(visit.end - visit.start):
        histogram[(column[rows[i]] + 1) * n_labels + scratch.labels[i]] += weights[i]
    for label in range(n_labels):
        missing_weight += histogram[label]
    for code in range(n_codes):
        for label in range(n_labels):
            weight = histogram[(code + 1) * n_labels + label]
            cells.codes[n_cells], cells.labels[n_cells], cells.weights[n_cells] = code, label, weight
            n_cells += weight > 0
    return n_cells, missing_weight


@helper
def _sort_cells(descent: Descent, scratch: Scratch, visit: Visit, column: Pointer) -> tuple[int, float]:
    """As `_count_cells`, by sorting the parcels."""
    rows, weights = ahead(descent.parcels.rows, visit.start), ahead(descent.parcels.weights, visit.start)
    keys, cells = descent.sorter.keys, scratch.cells
    n_cells, lowest, highest, missing_weight = 0, POSITION, 0, 0.0
    for i in range(visit.end - visit.start):
        code: Any = np.int64(column[rows[i]])
        if code < 0:
            missing_weight += weights[i]
        else:
            keys[n_cells] = code << 32 | i
            n_cells += 1
            lowest, highest = min(lowest, code), max(highest, code)
    first = sort_words(keys, descent.sorter.buckets, n_cells, lowest, highest)
    for cell in range(n_cells):
        code, i = keys[first + cell] >> 32, keys[first + cell] & POSITION
        cells.codes[cell], cells.labels[cell], cells.weights[cell] = code, scratch.labels[i], weights[i]
    return n_cells, missing_weight


@helper
def _add_up(scratch: Scratch, n_cells: int, missing_weight: float, n_labels: int) -> Known:
    """Weigh the classes of the cells, none of which has been passed yet."""
    for label in range(n_labels):
        scratch.known[label], scratch.passed[label], scratch.is_changed[label] = 0.0, 0.0, 0
    for cell in range(n_cells):
        scratch.known[scratch.cells.labels[cell]] += scratch.cells.weights[cell]
    weight = class_bits = 0.0
    for label in range(n_labels):
        scratch.terms[label] = _bits(scratch, scratch.known[label])
        weight += scratch.known[label]
        class_bits += scratch.terms[label]
    return Known(n_cells, weight, missing_weight, class_bits)


@helper
def _pass_cell(scratch: Scratch, cell: int, n_changed: int) -> int:
    """Add a cell to the passed weight of its class, and list that class as changed."""
    label = scratch.cells.labels[cell]
    scratch.passed[label] += scratch.cells.weights[cell]
    scratch.changed[n_changed] = label
    n_changed += 1 - scratch.is_changed[label]
    scratch.is_changed[label] = 1
    return n_changed


@helper
def _note_split(scratch: Scratch, feature: int, known: Known, saved_bits: float, branch_bits: float) -> None:
    """Dividing by the node's whole weight scales the gain by the known share. Missing values count as a branch."""
    weight = known.weight + known.missing_weight
    split_bits = _bits(scratch, weight) - branch_bits - _bits(scratch, known.missing_weight)
    scratch.gains[feature] = max(saved_bits / weight, 0.0)
    scratch.ratios[feature] = saved_bits / split_bits if saved_bits > TIE * weight else 0.0


@helper
def _score_levels(rules: Rules, scratch: Scratch, feature: int, known: Known) -> None:
    codes, n_changed, n_heavy = scratch.cells.codes, 0, 0
    branch_bits = cell_bits = 0.0
    for cell in range(known.n_cells):
        n_changed = _pass_cell(scratch, cell, n_changed)
        if cell + 1 == known.n_cells or codes[cell] != codes[cell + 1]:
            weight = 0.0
            for k in range(n_changed):
                label = scratch.changed[k]
                weight += scratch.passed[label]
                cell_bits += _bits(scratch, scratch.passed[label])
                scratch.passed[label], scratch.is_changed[label] = 0.0, 0
            n_changed = 0
            branch_bits += _bits(scratch, weight)
            n_heavy += weight >= rules.min_branch_weight * NEARLY
    if n_heavy >= 2:
        saved_bits = _bits(scratch, known.weight) - known.class_bits - (branch_bits - cell_bits)
        _note_split(scratch, feature, known, saved_bits, branch_bits)


@helper
def _score_cuts(rules: Rules, scratch: Scratch, feature: int, known: Known, values: Pointer) -> None:
    codes, n_changed, n_cuts = scratch.cells.codes, 0, 0
    least = max(rules.min_branch_weight, min(rules.side_share * known.weight, LARGE_SIDE)) * NEARLY
    tie = TIE * (known.weight + known.missing_weight)
    left_weight, cell_bits = 0.0, known.class_bits
    best, best_bits, best_branch_bits = -1, math.inf, 0.0
    for cell in range(known.n_cells - 1):
        n_changed = _pass_cell(scratch, cell, n_changed)
        left_weight += scratch.cells.weights[cell]
        if codes[cell] == codes[cell + 1] or left_weight < least or known.weight - left_weight < least:
            continue
        for k in range(n_changed):
            label = scratch.changed[k]
            term = _bits(scratch, scratch.passed[label]) + _bits(scratch, scratch.known[label] - scratch.passed[label])
            cell_bits += term - scratch.terms[label]
            scratch.terms[label], scratch.is_changed[label] = term, 0
        n_changed = 0
        n_cuts += 1
        branch_bits = _bits(scratch, left_weight) + _bits(scratch, known.weight - left_weight)
        if branch_bits - cell_bits < best_bits - tie:
            best, best_bits, best_branch_bits = cell, branch_bits - cell_bits, branch_bits
    if best < 0:
        return
    saved_bits = _bits(scratch, known.weight) - known.class_bits - best_bits
    if rules.cut_penalty:
        saved_bits -= log2(float(n_cuts))  # what it takes to say which cut was chosen
        if saved_bits <= tie:
            return
    _note_split(scratch, feature, known, saved_bits, best_branch_bits)
    below, above = values[codes[best]], values[codes[best + 1]]
    midpoint = below / 2 + above / 2
    scratch.thresholds[feature] = midpoint if below <= midpoint < above else below


@helper
def _best_column(rules: Rules, scratch: Scratch, n_features: int) -> int:
    least_gain, scores, best, best_score = max(rules.min_gain - TIE, 0.0), scratch.gains, -1, NO_SPLIT
    if rules.by_ratio:
        total, count = 0.0, 0
        for feature in range(n_features):
            if scratch.gains[feature] != NO_SPLIT and rules.is_averaged[feature]:
                total += scratch.gains[feature]
                count += 1
        if not count:
            return -1
        least_gain = max(least_gain, total / count - (NEAR_AVERAGE if rules.cut_penalty else TIE))
        scores, best_score = scratch.ratios, 0.0
    for feature in range(n_features):
        if scratch.gains[feature] >= least_gain and scores[feature] > best_score + TIE:
            best, best_score = feature, scores[feature]
    return best


@helper
def choose_column(descent: Descent, rules: Rules, scratch: Scratch, visit: Visit, depth: int) -> int:
    """The column to split a node on whose classes have been weighed, or -1. A cut is left in `scratch.thresholds`.

    A categorical column is never chosen twice on a path: below its split, all its known values are the same.
    """
    table, n, n_labels = descent.table, visit.end - visit.start, 0
    for label in range(table.n_classes):
        scratch.new_label[label] = n_labels
        n_labels += descent.draft.class_weights[visit.node * table.n_classes + label] > 0
    if n_labels < 2:
        return -1
    for i in range(n):
        scratch.labels[i] = scratch.new_label[table.labels[descent.parcels.rows[visit.start + i]]]
    for feature in range(table.n_features):
        scratch.gains[feature] = NO_SPLIT
        if scratch.constant_from[feature] < depth:  # every ancestor has come through here, so this is of one of them
            continue
        column, first_value = ahead(table.codes, feature * table.n_rows), table.value_start[feature]
        n_codes = table.n_levels[feature] + table.value_start[feature + 1] - first_value
        if (n_codes + 1) * n_labels <= 2 * n:
            n_cells, missing_weight = _count_cells(descent, scratch, visit, column, n_codes, n_labels)
        else:
            n_cells, missing_weight = _sort_cells(descent, scratch, visit, column)
        is_constant = not n_cells or scratch.cells.codes[0] == scratch.cells.codes[n_cells - 1]
        scratch.constant_from[feature] = depth if is_constant else table.n_rows
        if is_constant:
            continue
        known = _add_up(scratch, n_cells, missing_weight, n_labels)
        if table.n_levels[feature]:
            _score_levels(rules, scratch, feature, known)
        else:
            _score_cuts(rules, scratch, feature, known, ahead(table.values, first_value))
    return _best_column(rules, scratch, table.n_features)
