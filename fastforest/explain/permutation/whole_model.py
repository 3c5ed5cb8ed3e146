"""Out-of-bag permutation importance of a whole model.

It serves a weighted sum of forests, whose trees mean something only all together, and any scorer, since a single tree
is too coarse for most: its probabilities are 0 and 1, and so its log loss is infinite.
"""

from typing import Any

import numpy as np
from scipy import sparse

from fastforest.data.schema import Matrix
from fastforest.forest.metrics import name_of, score_rows
from fastforest.forest.out_of_bag import OutOfBag, OutOfBagPrediction
from fastforest.forest.progress import progress
from fastforest.forest.sampling import draw_seeds
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.links import VOTE

N_SHUFFLES = 3


def importances_by_shuffle(
    ensemble: Ensemble, first: OutOfBag, targets: np.ndarray, scoring: Any, random_state: Any, verbose: int
) -> np.ndarray:
    """The decrease of the out-of-bag score, as (features, `N_SHUFFLES`).

    Without `scoring`, it is the increase of the error rate or the squared error. `first` is of the ensemble's first
    forest, whose sampling says how much each row counts.
    """
    forests = _forests_of(ensemble, first) if ensemble.is_weighted_sum else []
    rows = np.flatnonzero(first.has_weight)

    def score(matrix: Matrix) -> float:
        if ensemble.is_weighted_sum:
            scores = ensemble.combine(first.n_rows, (forest.on(matrix).means() for forest in forests))
            has_score, answers = ~np.isnan(scores[:, 0]), ensemble.link(scores)
            decided = ensemble.task.decide(scores if ensemble.task.has_classes else answers, 1)
            prediction = OutOfBagPrediction(decided, has_score, lambda: answers)
        else:
            prediction = first.on(matrix).predict(hard_voting=ensemble.link is VOTE)
            prediction = prediction.through(ensemble.link) if ensemble.is_calibrated else prediction
        if not (is_scored := first.is_scored(prediction)).any():
            raise ValueError(f"No row is out of bag in every forest of this {ensemble.owner}. Grow more trees.")
        if scoring is not None:
            return score_rows(
                scoring,
                targets,
                prediction.predicted,
                is_scored,
                classes=ensemble.classes,
                get_probabilities=prediction.get_means,
                sample_weight=first.score_weights,
            )
        errors = (prediction.predicted - targets)[:, 0]
        return -first.average(np.where(is_scored, errors != 0 if ensemble.task.has_classes else errors**2, np.nan))

    matrix = first.matrix.copy()
    decreases, unshuffled = np.zeros((matrix.shape[1], N_SHUFFLES)), score(matrix)
    if np.isnan(unshuffled):
        raise ValueError(f"The out-of-bag {name_of(scoring)} is NaN: too few rows or classes were ever left out.")
    orders = [_draw_donors(rows, first.score_weights[rows], seed) for seed in draw_seeds(random_state, N_SHUFFLES)]
    with progress(verbose, len(decreases), "column") as advance:
        for j in range(len(decreases)):
            column = matrix[:, [j]].toarray()[:, 0] if sparse.issparse(matrix) else matrix[:, j].copy()
            shuffled = column.copy()
            for number, order in enumerate(orders):
                shuffled[rows] = column[order]
                decreases[j, number] = unshuffled - score(_with_column(matrix, j, shuffled))
            matrix = _with_column(matrix, j, column)
            advance(1)
    return decreases


def _draw_donors(rows: np.ndarray, weights: np.ndarray, seed: int) -> np.ndarray:
    """The rows in a random order, each about as often as its weight says. Equal weights make this a permutation."""
    random = np.random.default_rng(seed)
    order = random.permutation(len(rows))
    edges = np.cumsum(weights)  # The weights have a mean of 1, so that steps of 1 reach the end.
    return rows[np.searchsorted(edges[:-1], order + random.random(), side="right")]


def _forests_of(ensemble: Ensemble, first: OutOfBag) -> list[OutOfBag]:
    groups = [group for _, group in ensemble.parts()]
    if not all(origin and origin.sampling for group in groups for origin in group.origins):
        raise ValueError(f"A tree of this {ensemble.owner} was replaced, so its out-of-bag rows are unknown.")
    return [OutOfBag(Ensemble.of_group(group), first.matrix, first.n_jobs) for group in groups]


def _with_column(matrix: Matrix, j: int, column: np.ndarray) -> Matrix:
    """The matrix with other values in column j. An array is changed in place."""
    if sparse.issparse(matrix):
        return sparse.hstack([matrix[:, :j], type(matrix)(column[:, None]), matrix[:, j + 1 :]], format="csr")
    matrix[:, j] = column
    return matrix
