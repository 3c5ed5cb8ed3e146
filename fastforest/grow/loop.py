"""The loop that grows a tree. It is compiled once, and calls the criterion and the search by their addresses."""

from fastforest.grow.frontier import DEPTH, LAST_RETIRED, N_FIELDS, N_ROWS, NUMBER, SEED, START
from fastforest.grow.partition import partition
from fastforest.grow.recording import record_leaf, record_single_row, record_split, set_last_midpoints
from fastforest.grow.workspace import DRAWN, GROWING, IDLE, Workspace
from fastforest.jit.decorators import helper, kernel
from fastforest.jit.pointers import Pointer, ahead, is_raised, take_number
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
        node.depth, node.random[0] = pending[DEPTH], node_seed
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
    set_last_midpoints(work)
    return GROWN


@helper
def _begin_tree(work: Workspace, seed: int) -> None:
    """Reset the workspace for a new tree, and make its root pending."""
    splitter, frontier, node, tree = work.splitter, work.frontier, work.node, work.tree
    tree.n_splits = tree.n_leaves = tree.n_positions = tree.n_terms = frontier.top = frontier.n_waiting = 0
    work.stage, frontier.splits_left = GROWING, frontier.max_splits
    n_rows, node.random[0] = _take_sample(work), branch_seed(seed, 3)
    frontier.push(0, 0, n_rows, 0, seed, -1)
    splitter.draws.restart(node.random)
    for number in range(splitter.n_kinds):
        _summarise(work, 0, 0, n_rows)
        splitter.kinds[number].begin_tree(node, splitter.block)


@helper
def _take_sample(work: Workspace) -> int:
    """List the rows that have weight, set the limits that depend on their total, and return their number."""
    n, total, counts = 0, 0.0, work.sampler.counts
    for row in range(work.sampler.n_rows):
        weight = counts[row] * work.factors[row] if work.has_factors else counts[row]
        work.rows[n], work.weights[n], work.targets[n] = row, weight, work.table_targets[row]
        n += weight > 0
        total += weight
    work.limits.min_leaf_weight = work.min_leaf_weight_fraction * total
    work.limits.min_gain = work.min_impurity_decrease * total * (1 - 1e-12)  # An equal gain may round below the limit.
    return n


@helper
def _split_pair(work: Workspace, pending: Pointer) -> bool:
    """Split a node of two rows without scoring any cut, which covers up to a third of all splits.

    Returns whether the node was split.
    """
    node, split, start = work.node, work.splitter.split, pending[START]
    if (work.targets[start] == work.targets[start + 1]) | (node.depth >= work.limits.max_depth):
        return False
    node.number, node.n, node.rows = pending[NUMBER], 2, ahead(work.rows, start)
    if not (work.splitter.draws.return_to(pending[LAST_RETIRED]) and work.splitter.split_pair(node)):
        return False
    below, above = start + split.keys[0], start + 1 - split.keys[0]
    split.below_row, split.above_row = work.rows[below], work.rows[above]
    split.left_weight, node.weight = work.weights[below], work.weights[below] + work.weights[above]
    left = record_split(work)
    record_single_row(work, left, below)
    record_single_row(work, left + 1, above)
    return True


@helper
def _summarise(work: Workspace, number: int, start: int, n: int) -> None:
    """Make the `n` rows from position `start` on the current node, and have the criterion sum up their targets."""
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
    node, splitter, split, tree = work.node, work.splitter, work.splitter.split, work.tree
    n_left, to_left, to_right = partition(node, split, work.spare)
    for number in range(splitter.n_kinds):
        splitter.kinds[number].record(split, tree)
    left = record_split(work)
    n_right, depth, retired = node.n - n_left, node.depth + 1, splitter.draws.last_retired
    work.frontier.push(left + 1, start + to_right, n_right, depth, branch_seed(seed, 2), retired)
    work.frontier.push(left, start + to_left, n_left, depth, branch_seed(seed, 1), retired)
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
