"""Makes a `Tree` smaller. Every function leaves the given tree as it is."""

import numpy as np

from fastforest.data.held_out import HeldOut
from fastforest.jit.decorators import frozen
from fastforest.tree.batches import interruptible
from fastforest.tree.complexity import choose_best_first, cut_weakest_links, mark_unprofitable, sum_leaves
from fastforest.tree.fields import LEAF
from fastforest.tree.fractions import FractionalWalk, new_walk, predict_probabilities
from fastforest.tree.reduced_error import (
    DividedRows,
    SplitSavings,
    ValidationLoss,
    add_savings,
    list_visitors,
    switch_off_splits,
    switch_on_splits,
)
from fastforest.tree.tree import Tree


def cost_complexity_prune(tree: Tree, alpha: float) -> Tree:
    """The smallest subtree with the least weighted impurity plus `alpha` for each leaf; for 0, the tree itself."""
    if alpha == 0:
        return tree
    weight, becomes_leaf = tree.statistic("weight"), np.zeros(tree.node_count, bool)
    if tree.compact is None:
        impurity = tree.statistic("impurity")
    else:
        impurity = tree.leaf_model.quick_impurities(tree.compact, weight, tree.max_n_classes)
    cost, below = weight / weight[0] * impurity, np.empty((len(weight), 2))
    if not mark_unprofitable(*tree._links(), cost, float(alpha), below, becomes_leaf):
        # An alpha from the pruning path ties with a split, and must then round exactly as the path did.
        becomes_leaf[:] = False
        becomes_leaf[_weakest_links(tree, alpha)[0]] = True
    return tree.collapse(becomes_leaf) if becomes_leaf.any() else tree


def cost_complexity_path(tree: Tree) -> tuple[np.ndarray, np.ndarray]:
    """The alphas at which the tree loses a split, after a first 0, and its leaves' weighted impurity at each."""
    return _weakest_links(tree, np.inf)[1:]


def stop_early(tree: Tree, held_out: HeldOut) -> Tree:
    """The tree as it would have grown, had each split needed to improve the validation score."""
    parent, ends = tree.ancestry()[0], tree._ends(held_out.matrix)

    def choose_splits(cancelled: np.ndarray) -> np.ndarray:
        walk = new_walk(tree, cancelled)
        savings, divided = _weigh_splits(tree, walk, parent, ends, held_out)
        walk.is_split[:] = False
        if len(divided.X):
            divided.predicted[:] = walk.value[0]
        switch_on_splits(walk, parent, savings, divided)
        return walk.is_split

    return tree.collapse(~interruptible(choose_splits))


def reduced_error_prune(tree: Tree, held_out: HeldOut, strict: bool) -> Tree:
    """Bottom up, make a leaf of each split where that raises the validation score, or unless `strict`, keeps it."""
    parent, ends = tree.ancestry()[0], tree._ends(held_out.matrix)

    def choose_splits(cancelled: np.ndarray) -> np.ndarray:
        walk = new_walk(tree, cancelled)
        savings, divided = _weigh_splits(tree, walk, parent, ends, held_out)
        if len(divided.X):
            predict_probabilities(walk, divided.X, divided.predicted)
        switch_off_splits(walk, parent, savings, divided, strict)
        return walk.is_split

    return tree.collapse(~interruptible(choose_splits))


def keep_best_leaves(tree: Tree, n_leaves: int) -> Tree:
    """The part of a two-way tree that grows first, if the split that lowers the impurity most always comes next."""
    cost, parent = tree.weight * tree.impurity, tree.ancestry()[0]
    gain = cost - np.bincount(parent[1:], cost[1:], len(cost))
    return tree.collapse(~choose_best_first(tree.left, gain, min(n_leaves - 1, len(cost))))


def drop_idle_splits(tree: Tree, least_weight: float) -> Tree:
    """Make a leaf of every subtree that gets no more than `least_weight` more of its training rows right."""
    errors = tree.weight * (1 - tree.value[:, 0].max(axis=1))
    return tree.collapse(errors - sum_leaves(tree.ancestry()[0], tree.left, errors) <= least_weight)


def _weakest_links(tree: Tree, limit: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The nodes that become leaves on the pruning path up to `limit`, and the alphas and impurities along it."""
    left, parent, weight = tree._links()[0], tree.ancestry()[0], tree.statistic("weight")
    cost = weight / weight[0] * tree.statistic("impurity")
    n_extra = sum_leaves(parent, left, np.ones(len(left))) - 1
    saving = cost - sum_leaves(parent, left, cost)
    nodes, alphas, rises = interruptible(lambda flag: cut_weakest_links(parent, saving, n_extra, float(limit), flag))
    return nodes, np.append(0.0, alphas), np.cumsum(np.append(cost[left == LEAF].sum(), rises))


def _weigh_splits(
    tree: Tree, walk: FractionalWalk, parent: np.ndarray, ends: np.ndarray, held_out: HeldOut
) -> tuple[SplitSavings, DividedRows]:
    """What each split does for the rows that take one path, and the other rows, whose predictions are still zero."""
    matrix, targets, weights = held_out
    is_divided = walk.is_split[ends] & (tree.missing == "share")
    validation = ValidationLoss(
        predicted=frozen(tree.node_predictions(), np.float64),
        targets=frozen(targets, np.float64),
        weights=frozen(weights * ~is_divided, np.float64),
        scales=frozen(np.empty(0) if tree.is_classifier else _error_scales(targets, weights)),
    )
    savings = SplitSavings(*np.zeros((2, tree.node_count)))
    add_savings(validation, parent, frozen(ends), savings, walk.cancelled)

    X = frozen(matrix[is_divided] if is_divided.any() else np.empty((0, 0)), np.float64)
    starts, visitors, fractions = _visitors(walk, X)
    return savings, DividedRows(
        X=X,
        labels=targets[is_divided, 0].astype(np.intp),
        weights=weights[is_divided],
        predicted=np.zeros((len(X), tree.max_n_classes)),
        starts=starts,
        visitors=visitors,
        fractions=fractions,
        trial=np.empty(tree.max_n_classes),
    )


def _visitors(walk: FractionalWalk, X: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `starts`, `visitors` and `fractions` of `DividedRows`."""
    counts = np.zeros(len(walk.weight), np.intp)
    if len(X):
        list_visitors(walk, X, counts, np.empty(0, np.int32), np.empty(0))
    starts = np.append(0, np.cumsum(counts))
    visitors, fractions = np.empty(starts[-1], np.int32), np.empty(starts[-1])
    if len(X):
        list_visitors(walk, X, starts[:-1].copy(), visitors, fractions)
    return starts, visitors, fractions


def _error_scales(targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each output's standard deviation, since R² averages the outputs' squared errors over their variances."""
    shifted = targets - targets[weights.argmax()]  # A constant output then has a variance of exactly 0.
    deviations = shifted - np.average(shifted, axis=0, weights=weights)
    scales = np.sqrt(np.average(deviations**2, axis=0, weights=weights))
    return np.where(scales > 0, scales, scales.max() or 1.0)
