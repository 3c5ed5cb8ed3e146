"""C4.5's error-based pruning, which judges a leaf by an upper confidence bound on its training errors."""

import math
from typing import NamedTuple

import numpy as np

from fastforest.grow.quinlan.cases import (
    ARRIVED,
    IN_CHILDREN,
    IN_TRIAL,
    STEPS_PER_CALL,
    Traversal,
    Visit,
    enter_child,
    sort_by_branch,
    weigh_classes,
)
from fastforest.grow.quinlan.search import NEARLY
from fastforest.jit.decorators import helper, kernel
from fastforest.jit.pointers import Pointer, ahead, bare
from fastforest.tree.elementary import LOG_2, expm1, log2

MARGIN = 0.1  # the simpler tree wins unless it is expected to make this many more errors


class PruningParameters(NamedTuple):
    """The parameters of error-based pruning."""

    confidence: float
    deviations: float  # how far out a normal distribution leaves that much in its tail
    raises_subtrees: bool


@helper
def _normal_bound(pruning: PruningParameters, weight: float, errors: float) -> float:
    """The upper end of Wilson's interval for the error rate, corrected for continuity, times the weight."""
    errors += 0.5
    if errors >= weight:
        return weight
    z = pruning.deviations
    return (errors + z * z / 2 + z * math.sqrt(errors * (1 - errors / weight) + z * z / 4)) / (1 + z * z / weight)


@helper
def _expected_errors(pruning: PruningParameters, weight: float, class_weights: Pointer, n_classes: int) -> float:
    """The upper confidence bound on the errors that a node would make as a leaf."""
    heaviest = 0.0
    for label in range(n_classes):
        heaviest = max(heaviest, class_weights[label])
    errors = max(weight - heaviest, 0.0)
    if errors >= 1:
        return _normal_bound(pruning, weight, errors)
    # With no error the binomial bound is exact. From there to one error, it is interpolated.
    for_none = -weight * expm1(log2(pruning.confidence) * LOG_2 / weight)
    return for_none + errors * (max(_normal_bound(pruning, weight, 1.0), 1.0) - for_none)


@helper
def _heaviest_child(traversal: Traversal, node: int) -> int:
    """The child with the most weight, and of equals the last."""
    nodes, n_classes = traversal.nodes, traversal.table.n_classes
    heaviest, most = -1, 0.0
    for child in range(nodes.left[node], nodes.right[node] + 1):
        weight = 0.0
        for label in range(n_classes):
            weight += nodes.class_weights[child * n_classes + label]
        if weight >= most * NEARLY:
            heaviest, most = child, weight
    return heaviest


@helper
def _begin_trial(traversal: Traversal, visit: Visit, trial: Visit) -> bool:
    """Send all of a node's cases to its heaviest child, unless that is a leaf, and so no better than the node."""
    trial.node, trial.stage, trial.is_trial = _heaviest_child(traversal, visit.node), ARRIVED, 1
    trial.start, trial.end, trial.free = visit.start, visit.end, visit.free
    return traversal.nodes.left[trial.node] >= 0


@helper
def _decide(traversal: Traversal, visit: Visit) -> None:
    """Make the node a leaf, or keep it, or put its heaviest child in its place and start over with that."""
    nodes, node = traversal.nodes, visit.node
    if visit.leaf_errors <= min(visit.tree_errors, visit.trial_errors) + MARGIN:
        nodes.left[node], visit.tree_errors = -1, visit.leaf_errors
    elif visit.trial_errors <= visit.tree_errors + MARGIN:
        child = _heaviest_child(traversal, node)
        nodes.feature[node], nodes.threshold[node] = nodes.feature[child], nodes.threshold[child]
        nodes.left[node], nodes.right[node] = nodes.left[child], nodes.right[child]
        visit.stage = ARRIVED


@kernel
def resume_pruning(
    arrays: Traversal, pruning: PruningParameters, trial_weights: np.ndarray, path: np.ndarray, depth: int
) -> int:
    """Go on from `path[depth]`, bottom up. Returns the new depth, -1 when the tree is finished.

    A trial counts the errors that a subtree would make if it were raised, and changes nothing.
    """
    traversal, trial_totals = bare(arrays), bare(trial_weights)
    table, nodes, n_steps = traversal.table, traversal.nodes, 0
    last_free = len(arrays.cases.rows) - table.n_rows
    while depth >= 0 and n_steps < STEPS_PER_CALL and path[depth].free <= last_free:
        visit, node = path[depth], path[depth].node
        if visit.stage == ARRIVED:
            n_steps += visit.end - visit.start + table.n_classes
            visit.tree_errors, visit.trial_errors = 0.0, math.inf
            if not visit.is_trial:
                nodes.n_samples[node] = visit.end - visit.start
            if not visit.is_trial or nodes.left[node] < 0:
                totals = trial_totals if visit.is_trial else ahead(nodes.class_weights, node * table.n_classes)
                weight = weigh_classes(traversal, visit, totals)
                visit.leaf_errors = _expected_errors(pruning, weight, totals, table.n_classes)
            if nodes.left[node] >= 0:
                sort_by_branch(traversal, visit)
                continue
            visit.tree_errors = visit.leaf_errors
        elif visit.cursor < visit.known_end:
            enter_child(traversal, visit, path[depth + 1])
            path[depth + 1].is_trial = visit.is_trial
            depth += 1
            continue
        elif not visit.is_trial:
            if (
                visit.stage == IN_CHILDREN
                and pruning.raises_subtrees
                and _begin_trial(traversal, visit, path[depth + 1])
            ):
                visit.stage = IN_TRIAL
                depth += 1
                continue
            _decide(traversal, visit)
            if visit.stage == ARRIVED:
                continue
        depth -= 1
        if depth >= 0 and path[depth].stage == IN_TRIAL:
            path[depth].trial_errors = visit.tree_errors
        elif depth >= 0:
            path[depth].tree_errors += visit.tree_errors
    return depth


@kernel
def mark_reachable(left: np.ndarray, right: np.ndarray, is_reachable: np.ndarray) -> None:
    """Mark the nodes that pruning has left attached to the root."""
    is_reachable[0] = True
    for node in range(len(left)):
        if is_reachable[node] and left[node] >= 0:
            for child in range(left[node], right[node] + 1):
                is_reachable[child] = True
