"""Finds a node's best split, by information gain or by gain ratio."""

import math
from typing import NamedTuple

import numpy as np

from fastforest.kernels.jit import helper
from fastforest.kernels.memory import Pointer
from fastforest.kernels.quinlan.parcels import POSITION, Descent, Visit, sort_keys

TIE = 1e-10  # gains closer than this differ by rounding only, and the first column or the lowest cut wins
NEARLY = 1 - 1e-9  # fractions that add up to a limit may round below it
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


class Scratch(NamedTuple):
    # By column, for its best split:
    gains: Pointer
    ratios: Pointer
    thresholds: Pointer
    # By class:
    known: Pointer
    passed: Pointer
    terms: Pointer
    is_changed: Pointer
    # Lists of classes:
    present: Pointer
    changed: Pointer
    # `_bits` of the small whole numbers:
    whole_bits: Pointer


class Known(NamedTuple):
    """The parcels that have a value in one column. Their sorted keys run from `first` to `last`."""

    first: int
    last: int
    weight: float
    missing_weight: float
    class_bits: float


@helper
def _bits(scratch: Scratch, weight: float) -> float:
    """w log w. A group's weight times its entropy is this for the whole, less this for each of its parts."""
    if 0 <= weight < LOG_TABLE and int(weight) == weight:
        return scratch.whole_bits[int(weight)]
    return weight * math.log2(weight) if weight > 0 else 0.0


@helper
def _sort_known(descent: Descent, scratch: Scratch, visit: Visit, feature: int, n_present: int) -> Known:
    """Sort a column's known values, and weigh their classes. If they are all the same, none are listed."""
    table, parcels, keys = descent.table, descent.parcels, descent.sorter.keys
    for i in range(n_present):
        label = scratch.present[i]
        scratch.known[label], scratch.passed[label], scratch.is_changed[label] = 0.0, 0.0, 0
    n, lowest, highest, weight, missing_weight = 0, POSITION, 0, 0.0, 0.0
    for i in range(visit.start, visit.end):
        row = parcels.rows[i]
        code = np.int64(table.codes[feature * table.n_rows + row])
        if code < 0:
            missing_weight += parcels.weights[i]
            continue
        keys[n] = code << 32 | i - visit.start
        n += 1
        lowest, highest = min(lowest, code), max(highest, code)
        weight += parcels.weights[i]
        scratch.known[table.labels[row]] += parcels.weights[i]
    if lowest >= highest:
        return Known(0, -1, weight, missing_weight, 0.0)
    class_bits = 0.0
    for i in range(n_present):
        label = scratch.present[i]
        scratch.terms[label] = _bits(scratch, scratch.known[label])
        class_bits += scratch.terms[label]
    first = sort_keys(descent.sorter, n, lowest, highest)
    return Known(first, first + n - 1, weight, missing_weight, class_bits)


@helper
def _pass_parcel(descent: Descent, scratch: Scratch, parcel: int, n_changed: int) -> int:
    """Add a parcel to the passed weight of its class, and list that class as changed."""
    label = descent.table.labels[descent.parcels.rows[parcel]]
    scratch.passed[label] += descent.parcels.weights[parcel]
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
def _score_levels(descent: Descent, rules: Rules, scratch: Scratch, start: int, feature: int, known: Known) -> None:
    keys, n_changed, n_heavy = descent.sorter.keys, 0, 0
    branch_bits = cell_bits = 0.0
    for i in range(known.first, known.last + 1):
        n_changed = _pass_parcel(descent, scratch, start + (keys[i] & POSITION), n_changed)
        if i == known.last or keys[i] >> 32 != keys[i + 1] >> 32:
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
def _score_cuts(descent: Descent, rules: Rules, scratch: Scratch, start: int, feature: int, known: Known) -> None:
    table, keys, n_changed, n_cuts = descent.table, descent.sorter.keys, 0, 0
    least = max(rules.min_branch_weight, min(rules.side_share * known.weight, 25.0)) * NEARLY
    tie = TIE * (known.weight + known.missing_weight)
    left_weight, cell_bits = 0.0, known.class_bits
    best, best_bits, best_branch_bits = -1, math.inf, 0.0
    for i in range(known.first, known.last):
        parcel = start + (keys[i] & POSITION)
        n_changed = _pass_parcel(descent, scratch, parcel, n_changed)
        left_weight += descent.parcels.weights[parcel]
        if keys[i] >> 32 == keys[i + 1] >> 32 or left_weight < least or known.weight - left_weight < least:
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
            best, best_bits, best_branch_bits = i, branch_bits - cell_bits, branch_bits
    if best < 0:
        return
    saved_bits = _bits(scratch, known.weight) - known.class_bits - best_bits
    if rules.cut_penalty:
        saved_bits -= math.log2(float(n_cuts))  # what it takes to say which cut was chosen
        if saved_bits <= tie:
            return
    _note_split(scratch, feature, known, saved_bits, best_branch_bits)
    below = table.values[table.value_start[feature] + (keys[best] >> 32)]
    above = table.values[table.value_start[feature] + (keys[best + 1] >> 32)]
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
        least_gain = max(least_gain, total / count - (1e-3 if rules.cut_penalty else TIE))
        scores, best_score = scratch.ratios, 0.0
    for feature in range(n_features):
        if scratch.gains[feature] >= least_gain and scores[feature] > best_score + TIE:
            best, best_score = feature, scores[feature]
    return best


@helper
def choose_column(descent: Descent, rules: Rules, scratch: Scratch, visit: Visit, class_weights: Pointer) -> int:
    """The column to split the node on, or -1. A numeric one's cut is in `scratch.thresholds`.

    A categorical column is never chosen twice on a path: below its split, all its known values are the same.
    """
    table, n_present = descent.table, 0
    for label in range(table.n_classes):
        scratch.present[n_present] = label
        n_present += class_weights[label] > 0
    if n_present < 2:
        return -1
    for feature in range(table.n_features):
        scratch.gains[feature] = NO_SPLIT
        known = _sort_known(descent, scratch, visit, feature, n_present)
        if table.n_levels[feature]:
            _score_levels(descent, rules, scratch, visit.start, feature, known)
        else:
            _score_cuts(descent, rules, scratch, visit.start, feature, known)
    return _best_column(rules, scratch, table.n_features)
