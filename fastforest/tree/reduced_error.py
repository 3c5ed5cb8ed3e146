"""Judges a tree's splits on validation rows.

A row that follows one path gains or loses at each split on it, whatever happens elsewhere, so such rows are summed up
by split beforehand. A row that C4.5 shares among branches is right or wrong only as a whole, so its class shares are
kept up to date as the tree changes.
"""

from typing import NamedTuple

import numpy as np

from fastforest.jit.decorators import helper, lean_kernel
from fastforest.jit.pointers import is_raised
from fastforest.tree.fractions import Walk, add_shares, push_children

ROUNDING = 1e-12


class Scoring(NamedTuple):
    predicted: np.ndarray  # (nodes, outputs): a class code or a number
    targets: np.ndarray  # (rows, outputs)
    weights: np.ndarray
    scales: np.ndarray  # by output: what its errors are divided by; empty for classes


class Credit(NamedTuple):
    """By node: the loss that its split saves, and the size of the terms in that sum, which bounds its rounding."""

    saved: np.ndarray
    size: np.ndarray


class SharedRows(NamedTuple):
    """The rows that take several paths. A node's visitors are listed from `starts[node]` to `starts[node + 1]`."""

    X: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    predicted: np.ndarray  # (rows, classes), by the tree as it is now
    starts: np.ndarray
    visitors: np.ndarray
    shares: np.ndarray
    trial: np.ndarray  # room for one row's prediction


@helper
def _loss(scoring: Scoring, node: int, row: int) -> float:
    """The squared error; for classes, 1 if any output is wrong."""
    loss = 0.0
    for output in range(scoring.targets.shape[1]):
        error = scoring.predicted[node, output] - scoring.targets[row, output]
        if len(scoring.scales):
            loss += (error / scoring.scales[output]) ** 2
        elif error:
            return 1.0
    return loss


@lean_kernel
def credit_splits(
    scoring: Scoring, parent: np.ndarray, ends: np.ndarray, credit: Credit, cancelled: np.ndarray
) -> None:
    """Credit each split on a row's path with the loss that its child saves on that row."""
    for row in range(len(ends)):
        node = ends[row]
        below = _loss(scoring, node, row)
        while node and not is_raised(cancelled):
            node = parent[node]
            here = _loss(scoring, node, row)
            saved = scoring.weights[row] * (here - below)
            credit.saved[node] += saved
            credit.size[node] += abs(saved)
            below = here


@lean_kernel
def list_visitors(walk: Walk, X: np.ndarray, places: np.ndarray, visitors: np.ndarray, shares: np.ndarray) -> None:
    """Write each visit to a split at that split's place, and move the place on. Without room, only count."""
    for row in range(len(X)):
        walk.pending[0], walk.shares[0], n_pending = 0, 1.0, 1
        while n_pending and not is_raised(walk.cancelled):
            n_pending -= 1
            node, share = walk.pending[n_pending], walk.shares[n_pending]
            if walk.is_split[node]:
                if len(visitors):
                    visitors[places[node]], shares[places[node]] = row, share
                places[node] += 1
                n_pending = push_children(walk, node, share, X[row], n_pending)


@helper
def _winner(shares: np.ndarray) -> int:
    best = 0
    for label in range(1, len(shares)):
        if shares[label] > shares[best] + ROUNDING:
            best = label
    return best


@helper
def _switch(walk: Walk, shared: SharedRows, node: int, sign: float, commits: bool) -> tuple[float, float]:
    """The weight of the shared rows that turn right, and of those that turn wrong, if the subtree at a split is added
    (`sign` 1) or taken away (-1)."""
    won = lost = 0.0
    for visit in range(shared.starts[node], shared.starts[node + 1]):
        if is_raised(walk.cancelled):
            break
        row, share = shared.visitors[visit], sign * shared.shares[visit]
        was_right = _winner(shared.predicted[row]) == shared.labels[row]
        changed = shared.predicted[row] if commits else shared.trial
        for label in range(len(changed)):
            changed[label] = shared.predicted[row, label] - share * walk.value[node, label]
        add_shares(walk, node, share, shared.X[row], changed)
        is_right = _winner(changed) == shared.labels[row]
        won += shared.weights[row] * (is_right and not was_right)
        lost += shared.weights[row] * (was_right and not is_right)
    return won, lost


@lean_kernel
def admit_splits(walk: Walk, parent: np.ndarray, credit: Credit, shared: SharedRows) -> None:
    """From a tree with every split switched off, switch on, top down, those that improve the score."""
    for node in range(len(parent)):
        if walk.nodes.left[node] >= 0 and (node == 0 or walk.is_split[parent[node]]):
            walk.is_split[node] = True
            won, lost = _switch(walk, shared, node, 1.0, False)
            if credit.saved[node] + won - lost > ROUNDING * (credit.size[node] + won + lost):
                _switch(walk, shared, node, 1.0, True)
            else:
                walk.is_split[node] = False


@lean_kernel
def dismiss_splits(walk: Walk, parent: np.ndarray, credit: Credit, shared: SharedRows, strict: bool) -> None:
    """Switch off, bottom up, the splits whose subtrees do harm, or unless `strict`, do no good."""
    for node in range(len(parent) - 1, -1, -1):
        if not walk.is_split[node]:
            continue
        won, lost = _switch(walk, shared, node, -1.0, False)
        improvement, tie = won - lost - credit.saved[node], ROUNDING * (credit.size[node] + won + lost)
        if improvement > tie or (improvement >= -tie and not strict):
            _switch(walk, shared, node, -1.0, True)
            walk.is_split[node] = False
        elif node:
            credit.saved[parent[node]] += credit.saved[node]
            credit.size[parent[node]] += credit.size[node]
