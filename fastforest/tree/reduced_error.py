"""Judges a tree's splits on validation rows.

A row that follows one path gains or loses at each split on it, whatever happens elsewhere, so such rows are summed up
by split beforehand. A row that C4.5 divides among branches is right or wrong only as a whole, so its probabilities are
kept up to date as the tree changes.
"""

from typing import NamedTuple

import numpy as np

from fastforest.jit.decorators import helper, kernel
from fastforest.jit.pointers import is_raised
from fastforest.tree.fractions import FractionalWalk, add_probabilities, push_children

ROUNDING = 1e-12


class ValidationLoss(NamedTuple):
    """What the loss of a validation row at a node follows from."""

    predicted: np.ndarray  # (nodes, outputs): a class code or a number
    targets: np.ndarray  # (rows, outputs)
    weights: np.ndarray
    scales: np.ndarray  # by output: what its errors are divided by; empty for classes


class SplitSavings(NamedTuple):
    """By node: the loss that its split saves, and the size of the terms in that sum, which bounds its rounding."""

    saved: np.ndarray
    size: np.ndarray


class DividedRows(NamedTuple):
    """The rows that take several paths.

    Those that reach a node are listed in `visitors`, from `starts[node]` to `starts[node + 1]`.
    """

    X: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    predicted: np.ndarray  # (rows, classes), by the tree as it is now
    starts: np.ndarray
    visitors: np.ndarray
    fractions: np.ndarray  # the fraction of each of those rows that reaches the node
    trial: np.ndarray  # a buffer for one row's prediction


@helper
def _loss(validation: ValidationLoss, node: int, row: int) -> float:
    """The squared error; for classes, 1 if any output is wrong."""
    loss = 0.0
    for output in range(validation.targets.shape[1]):
        error = validation.predicted[node, output] - validation.targets[row, output]
        if len(validation.scales):
            loss += (error / validation.scales[output]) ** 2
        elif error:
            return 1.0
    return loss


@kernel
def add_savings(
    validation: ValidationLoss, parent: np.ndarray, ends: np.ndarray, savings: SplitSavings, cancelled: np.ndarray
) -> None:
    """Credit each split on a row's path with the loss that its child saves on that row."""
    for row in range(len(ends)):
        node = ends[row]
        below = _loss(validation, node, row)
        while node and not is_raised(cancelled):
            node = parent[node]
            here = _loss(validation, node, row)
            saved = validation.weights[row] * (here - below)
            savings.saved[node] += saved
            savings.size[node] += abs(saved)
            below = here


@kernel
def list_visitors(
    walk: FractionalWalk, X: np.ndarray, places: np.ndarray, visitors: np.ndarray, fractions: np.ndarray
) -> None:
    """Write each visit to a split at that split's place, and move the place on. With empty arrays, only count."""
    for row in range(len(X)):
        walk.pending[0], walk.fractions[0], n_pending = 0, 1.0, 1
        while n_pending and not is_raised(walk.cancelled):
            n_pending -= 1
            node, fraction = walk.pending[n_pending], walk.fractions[n_pending]
            if walk.is_split[node]:
                if len(visitors):
                    visitors[places[node]], fractions[places[node]] = row, fraction
                places[node] += 1
                n_pending = push_children(walk, node, fraction, X[row], n_pending)


@helper
def _winner(probabilities: np.ndarray) -> int:
    best = 0
    for label in range(1, len(probabilities)):
        if probabilities[label] > probabilities[best] + ROUNDING:
            best = label
    return best


@helper
def _switch(walk: FractionalWalk, divided: DividedRows, node: int, sign: float, commits: bool) -> tuple[float, float]:
    """The weight of the divided rows that turn right, and of those that turn wrong, if a split's subtree is switched.

    `sign` is 1 to add the subtree and -1 to take it away. The predictions change only if `commits`.
    """
    won = lost = 0.0
    for visit in range(divided.starts[node], divided.starts[node + 1]):
        if is_raised(walk.cancelled):
            break
        row, fraction = divided.visitors[visit], sign * divided.fractions[visit]
        was_right = _winner(divided.predicted[row]) == divided.labels[row]
        changed = divided.predicted[row] if commits else divided.trial
        for label in range(len(changed)):
            changed[label] = divided.predicted[row, label] - fraction * walk.value[node, label]
        add_probabilities(walk, node, fraction, divided.X[row], changed)
        is_right = _winner(changed) == divided.labels[row]
        won += divided.weights[row] * (is_right and not was_right)
        lost += divided.weights[row] * (was_right and not is_right)
    return won, lost


@kernel
def switch_on_splits(walk: FractionalWalk, parent: np.ndarray, savings: SplitSavings, divided: DividedRows) -> None:
    """From a tree with every split switched off, switch on, top down, those that improve the score."""
    for node in range(len(parent)):
        if walk.nodes.left[node] >= 0 and (node == 0 or walk.is_split[parent[node]]):
            walk.is_split[node] = True
            won, lost = _switch(walk, divided, node, 1.0, False)
            if savings.saved[node] + won - lost > ROUNDING * (savings.size[node] + won + lost):
                _switch(walk, divided, node, 1.0, True)
            else:
                walk.is_split[node] = False


@kernel
def switch_off_splits(
    walk: FractionalWalk, parent: np.ndarray, savings: SplitSavings, divided: DividedRows, strict: bool
) -> None:
    """Switch off, bottom up, the splits whose subtrees do harm, or unless `strict`, do no good."""
    for node in range(len(parent) - 1, -1, -1):
        if not walk.is_split[node]:
            continue
        won, lost = _switch(walk, divided, node, -1.0, False)
        improvement, tie = won - lost - savings.saved[node], ROUNDING * (savings.size[node] + won + lost)
        if improvement > tie or (improvement >= -tie and not strict):
            _switch(walk, divided, node, -1.0, True)
            walk.is_split[node] = False
        elif node:
            savings.saved[parent[node]] += savings.saved[node]
            savings.size[parent[node]] += savings.size[node]
