"""The loop that grows a tree. It is compiled once, and calls the criterion and the search by their addresses."""

import math

import numpy as np

from fastforest.grow.criteria.base import Criterion
from fastforest.grow.frontier import DEPTH, LAST_RETIRED, N_FIELDS, N_ROWS, NUMBER, SEED, START, Frontier
from fastforest.grow.matrix import Matrix, between
from fastforest.grow.node import Draft, Limits, Node
from fastforest.grow.partition import partition
from fastforest.grow.search.features import Splitter
from fastforest.grow.shelf import Shelf
from fastforest.jit.decorators import helper, lean_kernel
from fastforest.jit.pointers import Pointer, ahead, is_raised, value_at
from fastforest.jit.random import branch_seed
from fastforest.jit.records import Bytes, Floats, Int32s, Int64s, Record

GROWN, CANCELLED, OUT_OF_ROOM, SHELF_FULL, PAUSED = range(5)
_GROWTH_STREAM = 1 << 31  # This sets the draws of features apart from those of the bootstrap.
MIDPOINT_LAG = 4  # A midpoint takes two reads far into X, so it is set this many splits later, when they have arrived.
LEAST_SHARED = 512  # Fewer rows are not worth handing to another thread.


class Workspace(Record):
    """All that one thread needs to grow tree after tree."""

    limits: Limits
    criterion: Criterion
    splitter: Splitter
    frontier: Frontier
    node: Node
    draft: Draft
    shelf: Shelf
    matrix: Matrix
    help_waits: Bytes  # Another thread raises this flag while it has nothing to do: see `grow.crew`.

    seeds: Int64s
    n_seeds: int
    n_grown: int
    is_growing: bool  # whether the draft holds a tree that is not yet on the shelf

    # A tree's sample: each row of the table weighs its count times its factor, or its count if there are none.
    n_table_rows: int
    counts: Int32s  # seed after seed
    has_factors: bool
    factors: Floats
    table_targets: Floats
    min_leaf_share: float
    min_impurity_decrease: float
    parts_pairs: bool  # whether any split of two rows with different targets is as good as any other

    # Each node owns one stretch of these, which its split divides between its children.
    rows: Int32s
    weights: Floats
    targets: Floats
    spare: Floats  # The partition borrows the memory of the search's keys, which it no longer needs.

    # These are the bounds of each node's prediction, under monotonic constraints.
    lower: Floats
    upper: Floats


@lean_kernel
def grow_seeds(work: Workspace) -> int:
    """Put a tree for each seed on the shelf. Unless it was CANCELLED, another call goes on from where one stopped."""
    while work.n_grown < work.n_seeds:
        if not work.is_growing:
            _begin_tree(work, (work.seeds[work.n_grown] << 32 | _GROWTH_STREAM) ^ -1 << 63)
            work.is_growing = True
        outcome = _grow_pending(work)
        if outcome != GROWN:
            return outcome
        if not work.shelf.put():
            return SHELF_FULL
        work.n_grown, work.is_growing = work.n_grown + 1, False
    return GROWN


@helper
def _grow_pending(work: Workspace) -> int:
    limits, splitter, frontier, node, draft = work.limits, work.splitter, work.frontier, work.node, work.draft
    while frontier.top or frontier.n_waiting:
        if is_raised(limits.cancelled):
            return CANCELLED
        if not frontier.top:
            frontier.resume_best()
        frontier.top -= N_FIELDS
        pending = ahead(frontier.stack, frontier.top)
        start, node_seed = pending[START], pending[SEED]
        if (pending[N_ROWS] == 1) & (not work.criterion.stores_nodes):
            _record_single_row(work, pending[NUMBER], start)
            continue
        node.depth, node.random[0] = pending[DEPTH], node_seed
        if (pending[N_ROWS] == 2) & work.parts_pairs and _part_pair(work, pending):
            continue
        _summarise(work, pending[NUMBER], start, pending[N_ROWS])

        is_large = (node.n >= limits.min_split_rows) & (node.weight >= 2 * limits.min_leaf_weight)
        if is_large & (node.depth < limits.max_depth) & (not node.is_settled):
            if not (splitter.draws.return_to(pending[LAST_RETIRED]) & draft.has_room()):
                frontier.top += N_FIELDS
                return OUT_OF_ROOM
            splitter.find_split(node)
            gain = max(splitter.split.score * node.gain_scale, 0.0)
            if (splitter.split.feature >= 0) & (gain >= limits.min_gain):
                _split(work, start, node_seed)
                if frontier.is_best_first:
                    frontier.defer(draft.n_splits - 1, gain)
                elif node.n >= LEAST_SHARED and is_raised(work.help_waits):
                    return PAUSED
                continue
        draft.child[node.number] = ~draft.n_leaves
        draft.n_samples[draft.n_leaves], draft.weight[draft.n_leaves] = node.n, node.weight
        work.criterion.record_leaf(node, draft)
        draft.n_leaves += 1
    if is_raised(limits.cancelled):  # The last search may have stopped halfway.
        return CANCELLED
    for lag in range(MIDPOINT_LAG):
        _set_midpoint(draft, work.matrix, draft.n_splits - 1 - lag)
    return GROWN


@helper
def _begin_tree(work: Workspace, seed: int) -> None:
    splitter, frontier, node, draft = work.splitter, work.frontier, work.node, work.draft
    draft.n_splits = draft.n_leaves = draft.n_positions = draft.n_terms = frontier.top = frontier.n_waiting = 0
    n_rows, node.random[0] = _take_sample(work), branch_seed(seed, 3)
    frontier.push(0, 0, n_rows, 0, seed, -1)
    splitter.draws.restart(node.random)
    for number in range(splitter.n_kinds):
        _summarise(work, 0, 0, n_rows)
        splitter.kinds[number].begin_tree(node, splitter.block)


@helper
def _take_sample(work: Workspace) -> int:
    """List the rows that have weight, set the limits that depend on their total, and return their number."""
    n, total, counts = 0, 0.0, ahead(work.counts, work.n_grown * work.n_table_rows)
    for row in range(work.n_table_rows):
        weight = counts[row] * work.factors[row] if work.has_factors else counts[row]
        work.rows[n], work.weights[n], work.targets[n] = row, weight, work.table_targets[row]
        n += weight > 0
        total += weight
    work.limits.min_leaf_weight = work.min_leaf_share * total
    work.limits.min_gain = work.min_impurity_decrease * total * (1 - 1e-12)  # An equal gain may round below the limit.
    return n


@helper
def _record_single_row(work: Workspace, number: int, start: int) -> None:
    """Up to half of all nodes hold one row, and such a leaf is the same for every criterion."""
    draft, leaf, weight, target = work.draft, work.draft.n_leaves, work.weights[start], work.targets[start]
    draft.child[number], draft.n_samples[leaf], draft.weight[leaf], draft.n_leaves = ~leaf, 1, weight, leaf + 1
    if work.criterion.has_classes:
        entry = draft.start[leaf]
        draft.column[entry], draft.value[entry], draft.start[leaf + 1] = target, weight, entry + 1
    else:
        draft.value[leaf], draft.impurity[leaf] = target, 0.0


@helper
def _part_pair(work: Workspace, pending: Pointer) -> bool:
    """Up to a third of all splits part two rows, and those need no scores. Returns whether the node was split."""
    node, split, start = work.node, work.splitter.split, pending[START]
    if (work.targets[start] == work.targets[start + 1]) | (node.depth >= work.limits.max_depth):
        return False
    node.number, node.n, node.rows = pending[NUMBER], 2, ahead(work.rows, start)
    if not (work.splitter.draws.return_to(pending[LAST_RETIRED]) and work.splitter.part_pair(node)):
        return False
    below, above = start + split.keys[0], start + 1 - split.keys[0]
    split.below_row, split.above_row = work.rows[below], work.rows[above]
    split.left_weight, node.weight = work.weights[below], work.weights[below] + work.weights[above]
    left = _record_test(work)
    _record_single_row(work, left, below)
    _record_single_row(work, left + 1, above)
    return True


@helper
def _summarise(work: Workspace, number: int, start: int, n: int) -> None:
    node = work.node
    node.number, node.n = number, n
    node.rows, node.weights = ahead(work.rows, start), ahead(work.weights, start)
    node.targets = ahead(work.targets, start)
    if work.limits.is_constrained:
        node.lower, node.upper = work.lower[number], work.upper[number]
    work.criterion.summarise(node)


@helper
def _split(work: Workspace, start: int, seed: int) -> None:
    """Record the node's best split, and make its children pending."""
    node, splitter, split, draft = work.node, work.splitter, work.splitter.split, work.draft
    n_left, to_left, to_right = partition(node, split, work.spare)
    for number in range(splitter.n_kinds):
        splitter.kinds[number].record(split, draft)
    left = _record_test(work)
    n_right, depth, retired = node.n - n_left, node.depth + 1, splitter.draws.last_retired
    work.frontier.push(left + 1, start + to_right, n_right, depth, branch_seed(seed, 2), retired)
    work.frontier.push(left, start + to_left, n_left, depth, branch_seed(seed, 1), retired)
    if work.limits.is_constrained:
        _bound_children(work, left, start + to_left, n_left, start + to_right, n_right)


@helper
def _record_test(work: Workspace) -> int:
    """Write the node's split to the draft, and return the number of its left child."""
    node, split, draft, test = work.node, work.splitter.split, work.draft, work.draft.n_splits
    draft.n_splits += 1
    draft.child[node.number] = left = 2 * test + 1
    draft.feature[test] = split.feature
    draft.threshold[test] = math.inf if split.above_key == split.missing_key else split.threshold
    _set_midpoint(draft, work.matrix, test - MIDPOINT_LAG)
    neighbours = ahead(draft.neighbours, 2 * (test % MIDPOINT_LAG))
    neighbours[0], neighbours[1] = split.below_row, split.above_row
    work.matrix.prefetch(split.below_row, split.feature)
    work.matrix.prefetch(split.above_row, split.feature)
    if split.missing_key < 0:  # The node saw no missing value, so any later one follows the heavier child.
        draft.missing_left[test] = 2 * split.left_weight > node.weight
    else:
        draft.missing_left[test] = split.missing_key <= split.key
    return left


@helper
def _bound_children(work: Workspace, left: int, left_start: int, n_left: int, right_start: int, n_right: int) -> None:
    """Children keep their parent's bounds. Below a constrained split, neither may pass the middle between the two."""
    node, sign = work.node, work.limits.signs[work.splitter.split.feature]
    work.lower[left] = work.lower[left + 1] = node.lower
    work.upper[left] = work.upper[left + 1] = node.upper
    if sign:
        _summarise(work, left, left_start, n_left)
        left_value = node.value
        _summarise(work, left + 1, right_start, n_right)
        middle = min(max(left_value / 2 + node.value / 2, node.lower), node.upper)
        work.upper[left + (sign < 0)] = work.lower[left + (sign > 0)] = middle


@helper
def _set_midpoint(draft: Draft, matrix: Matrix, test: int) -> None:
    if test >= 0 and np.isnan(draft.threshold[test]):
        below = value_at(matrix, draft.neighbours[2 * (test % MIDPOINT_LAG)], draft.feature[test])
        above = value_at(matrix, draft.neighbours[2 * (test % MIDPOINT_LAG) + 1], draft.feature[test])
        draft.threshold[test] = between(below, above, 0.5)
