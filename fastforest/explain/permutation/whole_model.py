"""Out-of-bag permutation importance for a weighted sum of forests, whose trees mean something only all together."""

from typing import Any

import numpy as np

from fastforest.forest.out_of_bag import OutOfBag
from fastforest.forest.progress import progress
from fastforest.forest.sampling import draw_seeds
from fastforest.predict.ensemble import Ensemble

N_SHUFFLES = 3


def importances_by_shuffle(
    ensemble: Ensemble, first: OutOfBag, targets: np.ndarray, random_state: Any, verbose: int
) -> np.ndarray:
    """The increase of the out-of-bag error rate or squared error, as (features, `N_SHUFFLES`).

    `first` is of the ensemble's first forest, whose sampling says which rows count.
    """
    if not isinstance(first.matrix, np.ndarray):
        raise ValueError(f"oob_permutation_importance needs a dense X for a {ensemble.owner}: pass X.toarray().")
    groups, matrix, rows = (
        [group for _, group in ensemble.parts()],
        first.matrix.copy(),
        np.flatnonzero(first.has_weight),
    )
    if not all(origin and origin.sampling for group in groups for origin in group.origins):
        raise ValueError(f"A tree of this {ensemble.owner} was replaced, so its out-of-bag rows are unknown.")
    forests = [OutOfBag(Ensemble.of_group(group), matrix, first.n_jobs) for group in groups]  # They see the shuffles.

    def mean_loss() -> float:
        scores = ensemble.combine(len(matrix), (forest.means() for forest in forests))
        errors = (ensemble.task.decide(scores, 1) - targets)[:, 0]
        losses = errors != 0 if ensemble.task.has_classes else np.square(errors)
        if np.isnan(loss := first.average(np.where(np.isnan(scores[:, 0]), np.nan, losses))):
            raise ValueError(f"No row is out of bag in every forest of this {ensemble.owner}. Grow more trees.")
        return loss

    increases, unshuffled = np.zeros((matrix.shape[1], N_SHUFFLES)), mean_loss()
    orders = [np.random.default_rng(seed).permutation(rows) for seed in draw_seeds(random_state, N_SHUFFLES)]
    with progress(verbose, len(increases), "column") as advance:
        for j in range(len(increases)):
            column = matrix[:, j].copy()
            for number, order in enumerate(orders):
                matrix[rows, j] = column[order]
                increases[j, number] = mean_loss() - unshuffled
            matrix[:, j] = column
            advance(1)
    return increases
