"""Sends the training rows down a tree, depth first. A parcel is a row with the part of its weight that reaches a node.

A node's parcels are sorted by branch, with those that lack the tested value last:

    start            cursor              known_end        end
      | branch 0 ... | branch 3 | branch 4 |    missing    |

A child works on its run in place. Only if some are missing does it get a copy, to which its share of them is added.
"""

from typing import Any, NamedTuple

import numpy as np

from fastforest.grow.search.sorting import POSITION, sort_words
from fastforest.jit.decorators import helper
from fastforest.jit.pointers import Pointer

EFFORT = 1 << 21  # after about so many cells a kernel returns to Python, where Ctrl-C is seen
ARRIVED, DEALING, TRIED_BRANCH = range(3)

# One node on the path from the root. Parcels from `free` on are unused. The last four fields serve pruning.
Visit = Any
VISIT = np.dtype(
    [(name, np.int64) for name in ("node", "stage", "start", "cursor", "known_end", "end", "free")]
    + [("known_weight", np.float64), ("is_trial", np.int64)]
    + [(name, np.float64) for name in ("leaf_errors", "tree_errors", "trial_errors")]
)


class Table(NamedTuple):
    """The training rows. A value's code is its level or its rank, and -1 if it is missing."""

    codes: Pointer  # column after column
    n_levels: Pointer
    values: Pointer  # the distinct values of a numeric column, rising, from `value_start[column]` on
    value_start: Pointer
    labels: Pointer
    n_rows: int
    n_features: int
    n_classes: int


class Draft(NamedTuple):
    """A tree that kernels may write to. Its arrays are those of `Tree`, but for the class weights."""

    feature: Pointer
    threshold: Pointer
    left: Pointer
    right: Pointer
    n_samples: Pointer
    class_weights: Pointer  # node after node


class Parcels(NamedTuple):
    rows: Pointer
    weights: Pointer
    branches: Pointer


class Sorter(NamedTuple):
    keys: Pointer  # with room for twice a node's parcels
    buckets: Pointer
    spare_rows: Pointer
    spare_weights: Pointer


class Descent(NamedTuple):
    table: Table
    draft: Draft
    parcels: Parcels
    sorter: Sorter


@helper
def weigh_classes(descent: Descent, visit: Visit, totals: Pointer) -> float:
    """Write the weight of each class among the node's parcels, and return their sum."""
    table, parcels, weight = descent.table, descent.parcels, 0.0
    for label in range(table.n_classes):
        totals[label] = 0.0
    for i in range(visit.start, visit.end):
        totals[table.labels[parcels.rows[i]]] += parcels.weights[i]
        weight += parcels.weights[i]
    return weight


@helper
def sort_by_branch(descent: Descent, visit: Visit) -> None:
    """Make the parcels of a split node ready for `enter_child`."""
    table, draft, parcels, sorter = descent
    node, start, n = visit.node, visit.start, visit.end - visit.start
    feature, missing = draft.feature[node], draft.right[node] - draft.left[node] + 1
    n_known, known_weight = 0, 0.0
    for i in range(n):
        row, weight = parcels.rows[start + i], parcels.weights[start + i]
        branch = np.int64(table.codes[feature * table.n_rows + row])
        if branch < 0:
            branch = missing
        else:
            n_known += 1
            known_weight += weight
            if not table.n_levels[feature]:
                branch = np.int64(table.values[table.value_start[feature] + branch] > draft.threshold[node])
        sorter.keys[i], sorter.spare_rows[i], sorter.spare_weights[i] = branch << 32 | i, row, weight
    first = sort_words(sorter.keys, sorter.buckets, n, 0, missing)
    for i in range(n):
        key = sorter.keys[first + i]
        parcels.rows[start + i] = sorter.spare_rows[key & POSITION]
        parcels.weights[start + i] = sorter.spare_weights[key & POSITION]
        parcels.branches[start + i] = key >> 32
    visit.stage, visit.cursor, visit.known_end, visit.known_weight = DEALING, start, start + n_known, known_weight


@helper
def enter_child(descent: Descent, visit: Visit, child: Visit) -> None:
    """Begin the visit to the next child that has rows. There must be room for one more parcel a row."""
    rows, weights, branches = descent.parcels
    start, branch, weight = visit.cursor, branches[visit.cursor], 0.0
    end = start
    while end < visit.known_end and branches[end] == branch:
        weight += weights[end]
        end += 1
    visit.cursor = end
    child.node, child.stage = descent.draft.left[visit.node] + branch, ARRIVED
    child.start, child.end, child.free = start, end, visit.free
    if visit.known_end < visit.end:
        place, share = visit.free, weight / visit.known_weight
        for i in range(start, end):
            rows[place], weights[place] = rows[i], weights[i]
            place += 1
        for i in range(visit.known_end, visit.end):
            rows[place], weights[place] = rows[i], weights[i] * share
            place += weights[place] > 0  # a share of a share may underflow
        child.start, child.end, child.free = visit.free, place, place
