"""The loop that grows trees, node after node.

It is compiled once, and calls the criterion and the search by their addresses.
"""

import math

from fastforest.grow.frontier import DEPTH, IS_SCREENED, LAST_RETIRED, N_FIELDS, N_ROWS, NUMBER, SEED, START
from fastforest.grow.partition import partition, partition_rows
from fastforest.grow.recording import record_leaf, record_single_row, record_split, set_midpoints
from fastforest.grow.workspace import DRAWN, GROWING, IDLE, Workspace
from fastforest.jit.decorators import helper, kernel
from fastforest.jit.lane_memory import chosen_first, gather_near, load, reorder, store
from fastforest.jit.lanes import LANES, Lanes, count_lanes, floats, lane_bits, lane_sum, largest, maximum, where
from fastforest.jit.pointers import Pointer, ahead, bit_length, is_raised, take_number
from fastforest.jit.random import branch_seed

# Why the kernel returned: all trees are grown, the fit was cancelled, an array must be enlarged, the bundle is full,
# Python must compute this sample's class weights, or an idle thread could take over some pending nodes.
GROWN, CANCELLED, OUT_OF_CAPACITY, BUNDLE_FULL, NEEDS_FACTORS, PAUSED = range(6)
_GROWTH_STREAM = 1 << 31  # This sets the draws of features apart from those of the bootstrap.
MIN_HANDOVER_ROWS = 512  # Fewer rows are not worth handing to another thread.


@kernel
def grow_seeds(work: Workspace) -> int:
    """Grow and collect trees until the queue is empty.

    Unless it returned CANCELLED, the next call resumes where this one stopped.
    """
    while True:
        if work.stage == IDLE:
            if work.collector.n_trees == work.collector.max_trees:
                return BUNDLE_FULL
            number = take_number(work.queue.n_taken)
            if number >= work.queue.n_seeds:
                return GROWN
            work.seed, work.stage = work.queue.seeds[number], DRAWN
            work.sampler.draw(work.seed)
            if work.waits_for_factors:
                return NEEDS_FACTORS
        if work.stage == DRAWN:
            _begin_tree(work, (work.seed << 32 | _GROWTH_STREAM) ^ -1 << 63)
        outcome = _grow_pending(work)
        if outcome != GROWN:
            return outcome
        if not work.collector.put(work.seed):
            return BUNDLE_FULL
        work.stage = IDLE


@helper
def _grow_pending(work: Workspace) -> int:
    """Take node after node from the frontier, and split it or make it a leaf. Returns why it stopped."""
    limits, splitter, frontier, node, tree = work.limits, work.splitter, work.frontier, work.node, work.tree
    while frontier.top or frontier.n_waiting:
        if is_raised(limits.cancelled):
            return CANCELLED
        if not frontier.top:
            frontier.resume_best()
        frontier.top -= N_FIELDS
        pending = ahead(frontier.stack, frontier.top)
        start, node_seed = pending[START], pending[SEED]
        if (pending[N_ROWS] == 1) & (not work.criterion.stores_nodes):
            record_single_row(work, pending[NUMBER], start)
            continue
        node.depth, node.random[0], node.is_screened = pending[DEPTH], node_seed, pending[IS_SCREENED] != 0
        if (pending[N_ROWS] == 2) & work.splits_pairs and _split_pair(work, pending):
            continue
        _summarise(work, pending[NUMBER], start, pending[N_ROWS])

        is_large = (node.n >= limits.min_split_rows) & (node.weight >= 2 * limits.min_leaf_weight)
        if is_large & (node.depth < limits.max_depth) & (not node.cannot_improve):
            if not (splitter.draws.return_to(pending[LAST_RETIRED]) & tree.has_capacity()):
                frontier.top += N_FIELDS
                return OUT_OF_CAPACITY
            splitter.find_split(node)
            gain = max(splitter.split.score * node.gain_scale, 0.0)
            if (splitter.split.feature >= 0) & (gain >= limits.min_gain):
                _split(work, start, node_seed)
                if frontier.is_best_first:
                    frontier.defer(tree.n_splits - 1, gain)
                elif node.n >= MIN_HANDOVER_ROWS and is_raised(work.has_idle_thread):
                    return PAUSED
                continue
        record_leaf(work)
    if is_raised(limits.cancelled):  # The last search may have stopped halfway.
        return CANCELLED
    set_midpoints(tree, work.matrix)
    return GROWN


@helper
def _begin_tree(work: Workspace, seed: int) -> None:
    """Reset the workspace for a new tree, and make its root pending."""
    splitter, frontier, node, tree = work.splitter, work.frontier, work.node, work.tree
    tree.n_splits = tree.n_leaves = tree.n_positions = tree.n_terms = frontier.top = frontier.n_waiting = 0
    work.stage, frontier.splits_left = GROWING, frontier.max_splits
    n_rows, node.random[0] = _take_sample(work), branch_seed(seed, 3)
    frontier.push(0, 0, n_rows, 0, seed, -1, True)
    splitter.draws.restart(node.random)
    for number in range(splitter.n_kinds):
        _summarise(work, 0, 0, n_rows)
        splitter.kinds[number].begin_tree(node, splitter.block)


@helper
def _take_sample(work: Workspace) -> int:
    """List the rows that have weight, set the limits that depend on their total, and return their number."""
    n, totals, heaviest, counts, n_rows = 0, floats(0.0), floats(0.0), work.sampler.counts, work.sampler.n_rows
    for group in range(n_rows // LANES):
        at = group * LANES
        weights = floats(load(counts, at)) * (load(work.factors, at) if work.has_factors else floats(1.0))
        order = chosen_first(lane_bits(weights > 0.0))
        store(work.rows, n, order + at)
        store(work.weights, n, reorder(weights, order))
        store(work.targets, n, gather_near(work.table_targets, at, order))
        n, totals = n + count_lanes(lane_bits(weights > 0.0)), totals + weights
        heaviest = maximum(heaviest, _whole_or_infinite(weights))
    total = lane_sum(totals)
    for row in range(n_rows & -LANES, n_rows):
        weight = counts[row] * work.factors[row] if work.has_factors else counts[row]
        work.rows[n], work.weights[n], work.targets[n] = row, weight, work.table_targets[row]
        n, total, heaviest = n + (weight > 0), total + weight, maximum(heaviest, _whole_or_infinite(floats(weight)))
    most = largest(heaviest)
    work.limits.weight_bits = bit_length(int(most)) if (most < 2**31) & (not work.relabels) else 0
    work.limits.min_leaf_weight = work.min_leaf_weight_fraction * total
    work.limits.min_gain = work.min_impurity_decrease * total * (1 - 1e-12)  # An equal gain may round below the limit.
    return n


@helper
def _whole_or_infinite(weights: Lanes) -> Lanes:
    """Infinity in place of each weight that has a fraction. Adding 2 ** 52 rounds to a whole number."""
    return where(weights + 2.0**52 - 2.0**52 == weights, weights, math.inf)


@helper
def _split_pair(work: Workspace, pending: Pointer) -> bool:
    """Split a node of two rows without scoring any cut, which covers up to a third of all splits.

    Returns whether the node was split.
    """
    node, split, start = work.node, work.splitter.split, pending[START]
    if (work.targets[start] == work.targets[start + 1]) | (node.depth >= work.limits.max_depth):
        return False
    node.number, node.n, node.rows = pending[NUMBER], 2, ahead(work.rows, start)
    has_capacity = work.splitter.draws.return_to(pending[LAST_RETIRED]) & work.tree.has_capacity()
    if not (has_capacity and work.splitter.split_pair(node)):
        node.random[0] = pending[SEED]  # The search then draws as if nothing had been tried.
        return False
    below, above = start + split.keys[0], start + 1 - split.keys[0]
    split.below_row, split.above_row = work.rows[below], work.rows[above]
    split.left_weight, node.weight = work.weights[below], work.weights[below] + work.weights[above]
    for number in range(work.splitter.n_kinds):
        work.splitter.kinds[number].record(split, work.tree)
    left = record_split(work)
    record_single_row(work, left, below)
    record_single_row(work, left + 1, above)
    return True


@helper
def _summarise(work: Workspace, number: int, start: int, n: int) -> None:
    """Make the `n` rows from position `start` on the current node, and have the criterion sum up their targets."""
    node = work.node
    node.number, node.start, node.n = number, start, n
    node.rows, node.weights = ahead(work.rows, start), ahead(work.weights, start)
    node.targets = ahead(work.targets, start)
    if work.limits.is_constrained:
        node.lower, node.upper = work.lower[number], work.upper[number]
    if work.relabels:
        work.relabeller.relabel(node)
    work.criterion.summarise(node)


@helper
def _split(work: Workspace, start: int, seed: int) -> None:
    """Record the node's best split, and make its children pending."""
    node, splitter, split, tree = work.node, work.splitter, work.splitter.split, work.tree
    if work.relabels:  # The children get the rows' own weights and targets, and not this node's labels.
        node.weights, node.targets = ahead(work.weights, start), ahead(work.targets, start)
    if work.moves_only_rows:
        n_left, to_left, to_right = partition_rows(node, split)
    else:
        n_left, to_left, to_right = partition(node, split, work.spare, not work.limits.has_unit_weights())
    for number in range(splitter.n_kinds):
        splitter.kinds[number].record(split, tree)
    left = record_split(work)
    n_right, depth, retired = node.n - n_left, node.depth + 1, splitter.draws.last_retired
    work.frontier.push(left + 1, start + to_right, n_right, depth, branch_seed(seed, 2), retired, node.is_screened)
    work.frontier.push(left, start + to_left, n_left, depth, branch_seed(seed, 1), retired, node.is_screened)
    if work.limits.is_constrained:
        _bound_children(work, left, start + to_left, n_left, start + to_right, n_right)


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
