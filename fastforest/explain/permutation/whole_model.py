"""Out-of-bag permutation importance for a boosted forest, whose trees mean something only all together."""

from typing import Any

import numpy as np

from fastforest.forest.out_of_bag import OutOfBag
from fastforest.forest.progress import progress
from fastforest.forest.sampling import draw_seeds
from fastforest.predict.blend import ForestBlend

N_SHUFFLES = 3


def shuffle_blend(model: Any, blend: ForestBlend, matrix: Any, targets: np.ndarray, random_state: Any) -> np.ndarray:
    """The rise of the blend's out-of-bag error rate or squared error, as (features, `N_SHUFFLES`)."""
    if not isinstance(matrix, np.ndarray):
        raise ValueError(f"oob_permutation_importance needs a dense X for a {blend.owner}: pass X.toarray().")
    ensembles, matrix, n_jobs = [ensemble for _, ensemble in blend.parts()], matrix.copy(), model.n_jobs
    if not all(origin and origin.sampling for ensemble in ensembles for origin in ensemble.origins):
        raise ValueError(f"A tree of this {blend.owner} was replaced, so its out-of-bag rows are unknown.")
    forests = [OutOfBag(ensemble, matrix, n_jobs) for ensemble in ensembles]  # They all see the shuffles of `matrix`.
    rows = np.flatnonzero((forests[0] if forests else OutOfBag(blend.ensembles[0], matrix, n_jobs)).has_weight)

    def mean_loss() -> float:
        scores = blend.add_up(len(matrix), (forest.means() for forest in forests))[rows]
        true = targets[rows, 0]
        losses = np.square(scores[:, 0] - true) if blend.classes is None else scores.argmax(axis=1) != true
        if not (is_seen := ~np.isnan(scores[:, 0])).any():
            raise ValueError(f"No row is out of bag in every forest of this {blend.owner}. Grow more trees.")
        return float(losses[is_seen].mean())

    rises, unshuffled = np.zeros((matrix.shape[1], N_SHUFFLES)), mean_loss()
    orders = [np.random.default_rng(seed).permutation(rows) for seed in draw_seeds(random_state, N_SHUFFLES)]
    with progress(model.verbose, len(rises), "column") as advance:
        for j in range(len(rises)):
            column = matrix[:, j].copy()
            for number, order in enumerate(orders):
                matrix[rows, j] = column[order]
                rises[j, number] = mean_loss() - unshuffled
            matrix[:, j] = column
            advance(1)
    return rises
