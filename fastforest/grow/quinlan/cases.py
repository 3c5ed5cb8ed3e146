"""Sends the training rows down a tree, depth first. A case is a row with the part of its weight that reaches a node.

A node's cases are sorted by branch, with those that lack the tested value last:

    start            cursor              known_end        end
      | branch 0 ... | branch 3 | branch 4 |    missing    |

A child works on its run in place. Only if some are missing does it get a copy, to which a fraction of each is added.
"""

from typing import Any, NamedTuple

import numpy as np

from fastforest.grow.search.sorting import POSITION, sort_words
from fastforest.jit.decorators import helper
from fastforest.jit.pointers import Pointer

STEPS_PER_CALL = 1 << 21  # After about so many steps a kernel returns to Python, where Ctrl-C is seen.
# The stages of a visit: it has just begun, its children are visited, or a subtree is tried in its place.
ARRIVED, IN_CHILDREN, IN_TRIAL = range(3)

# One node on the path from the root. Cases from `free` on are unused. The last four fields serve pruning.
Visit = Any
VISIT = np.dtype(
    [(name, np.int64) for name in ("node", "stage", "start", "cursor", "known_end", "end", "free")]
    + [("known_weight", np.float64), ("is_trial", np.int64)]
    + [(name, np.float64) for name in ("leaf_errors", "tree_errors", "trial_errors")]
)


class CodedTable(NamedTuple):
    """The training rows. A value's code is its level or its rank, and -1 if it is missing."""

    codes: Pointer  # column after column
    n_levels: Pointer
    values: Pointer  # the distinct values of a numeric column, rising, from `value_start[column]` on
    value_start: Pointer
    labels: Pointer
    n_rows: int
    n_features: int
    n_classes: int


class QuinlanNodes(NamedTuple):
    """A tree that kernels may write to. Its arrays are those of `Tree`, but for the class weights."""

    feature: Pointer
    threshold: Pointer
    left: Pointer
    right: Pointer
    n_samples: Pointer
    class_weights: Pointer  # node after node


class Cases(NamedTuple):
    """The cases on the current path: each one's row, its weight, and its branch at the split that sorted it last."""

    rows: Pointer
    weights: Pointer
    branches: Pointer


class BranchSorter(NamedTuple):
    """The buffers that sort a node's cases by branch."""

    keys: Pointer  # with a capacity of twice a node's cases
    buckets: Pointer
    spare_rows: Pointer
    spare_weights: Pointer


class Traversal(NamedTuple):
    """All that a depth-first pass of the training rows needs."""

    table: CodedTable
    nodes: QuinlanNodes
    cases: Cases
    sorter: BranchSorter


@helper
def weigh_classes(traversal: Traversal, visit: Visit, totals: Pointer) -> float:
    """Write the weight of each class among the node's cases, and return their sum."""
    table, cases, weight = traversal.table, traversal.cases, 0.0
    for label in range(table.n_classes):
        totals[label] = 0.0
    for i in range(visit.start, visit.end):
        totals[table.labels[cases.rows[i]]] += cases.weights[i]
        weight += cases.weights[i]
    return weight


@helper
def sort_by_branch(traversal: Traversal, visit: Visit) -> None:
    """Make the cases of a split node ready for `enter_child`."""
    table, nodes, cases, sorter = traversal
    node, start, n = visit.node, visit.start, visit.end - visit.start
    feature, missing = nodes.feature[node], nodes.right[node] - nodes.left[node] + 1
    n_known, known_weight = 0, 0.0
    for i in range(n):
        row, weight = cases.rows[start + i], cases.weights[start + i]
        branch = np.int64(table.codes[feature * table.n_rows + row])
        if branch < 0:
            branch = missing
        else:
            n_known += 1
            known_weight += weight
            if not table.n_levels[feature]:
                branch = np.int64(table.values[table.value_start[feature] + branch] > nodes.threshold[node])
        sorter.keys[i], sorter.spare_rows[i], sorter.spare_weights[i] = branch << 32 | i, row, weight
    first = sort_words(sorter.keys, sorter.buckets, n, 0, missing)
    for i in range(n):
        key = sorter.keys[first + i]
        cases.rows[start + i] = sorter.spare_rows[key & POSITION]
        cases.weights[start + i] = sorter.spare_weights[key & POSITION]
        cases.branches[start + i] = key >> 32
    visit.stage, visit.cursor, visit.known_end, visit.known_weight = IN_CHILDREN, start, start + n_known, known_weight


@helper
def enter_child(traversal: Traversal, visit: Visit, child: Visit) -> None:
    """Begin the visit to the next child that has rows. One more case of each row must fit in the buffers."""
    rows, weights, branches = traversal.cases
    start, branch, weight = visit.cursor, branches[visit.cursor], 0.0
    end = start
    while end < visit.known_end and branches[end] == branch:
        weight += weights[end]
        end += 1
    visit.cursor = end
    child.node, child.stage = traversal.nodes.left[visit.node] + branch, ARRIVED
    child.start, child.end, child.free = start, end, visit.free
    if visit.known_end < visit.end:
        place, fraction = visit.free, weight / visit.known_weight
        for i in range(start, end):
            rows[place], weights[place] = rows[i], weights[i]
            place += 1
        for i in range(visit.known_end, visit.end):
            rows[place], weights[place] = rows[i], weights[i] * fraction
            place += weights[place] > 0  # A fraction of a fraction may underflow.
        child.start, child.end, child.free = visit.free, place, place
