"""Out-of-bag permutation importance of a whole model.

It serves a weighted sum of forests, whose trees mean something only all together, and any scorer, since a single tree
is too coarse for most: its probabilities are 0 and 1, and so its log loss is infinite.
"""

from typing import Any

import numpy as np
from scipy import sparse

from fastforest.data.schema import Matrix
from fastforest.explain.permutation.predictors import Predictor
from fastforest.forest.metrics import name_of
from fastforest.forest.out_of_bag import OutOfBag
from fastforest.forest.progress import progress
from fastforest.forest.sampling import draw_seeds

N_SHUFFLES = 3


def importances_by_shuffle(
    predict: Predictor, out_of_bag: OutOfBag, targets: np.ndarray, scoring: Any, random_state: Any, verbose: int
) -> np.ndarray:
    """The decrease of the score of `predict`, as (features, `N_SHUFFLES`).

    Without `scoring`, it is the increase of the error rate or the squared error. `out_of_bag` has the table and the
    classes, and says how much each row counts.
    """
    ensemble, rows = out_of_bag.ensemble, np.flatnonzero(out_of_bag.has_weight)

    def score(matrix: Matrix) -> float:
        prediction = predict(matrix)
        if not (is_scored := out_of_bag.is_scored(prediction)).any():
            raise ValueError("No row is out of bag in every forest of this model. Grow more trees.")
        if scoring is not None:
            return out_of_bag.score(scoring, targets, prediction)
        errors = (prediction.predicted - targets)[:, 0]
        return -out_of_bag.average(np.where(is_scored, errors != 0 if ensemble.task.has_classes else errors**2, np.nan))

    matrix = out_of_bag.matrix.copy()
    decreases, unshuffled = np.zeros((matrix.shape[1], N_SHUFFLES)), score(matrix)
    if np.isnan(unshuffled):
        raise ValueError(f"The out-of-bag {name_of(scoring)} is NaN: too few rows or classes were ever left out.")
    orders = [_draw_donors(rows, out_of_bag.score_weights[rows], seed) for seed in draw_seeds(random_state, N_SHUFFLES)]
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
    edges = np.cumsum(weights[order])  # The weights have a mean of 1, so that steps of 1 reach the end.
    return rows[order[np.searchsorted(edges[:-1], np.arange(len(rows)) + random.random(), side="right")]]


def _with_column(matrix: Matrix, j: int, column: np.ndarray) -> Matrix:
    """The matrix with other values in column j. An array is changed in place."""
    if sparse.issparse(matrix):
        return sparse.hstack([matrix[:, :j], type(matrix)(column[:, None]), matrix[:, j + 1 :]], format="csr")
    matrix[:, j] = column
    return matrix
