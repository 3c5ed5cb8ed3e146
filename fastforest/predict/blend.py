"""`ForestBlend`: all that a boosted forest predicts through."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fastforest.data.schema import Matrix, Schema
from fastforest.predict.calibration import has_shape
from fastforest.predict.ensemble import Ensemble

SHARE_OFFSET = 0.01  # This is added to a share before its logarithm is taken.


def as_term(ensemble: Ensemble, means: np.ndarray, n_scores: int) -> np.ndarray:
    """What a forest adds to the (rows, `n_scores`) scores, before its weight. `means` are its own predictions."""
    if ensemble.classes is not None:
        return np.log(means + SHARE_OFFSET)
    # Of two classes, one's residual is the negative of the other's, so only the second's is fitted.
    return means * [-1.0, 1.0] if n_scores == 2 else means


@dataclass(frozen=True, eq=False, kw_only=True)
class ForestBlend:
    """Forests whose weighted terms add up to scores: a regressor's prediction, or one for each class.

    Making one checks that its parts fit each other.
    """

    owner: str  # the estimator's name, for messages
    schema: Schema
    classes: np.ndarray | None
    ensembles: tuple[Ensemble, ...]
    weights: np.ndarray
    biases: np.ndarray

    def __post_init__(self) -> None:
        n_scores = 1 if self.classes is None else len(self.classes)
        if not (self.ensembles and has_shape(self.weights, len(self.ensembles)) and has_shape(self.biases, n_scores)):
            raise ValueError(f"The weights_ and biases_ of this {self.owner} do not fit its forests and classes.")
        for ensemble in self.ensembles:
            if ensemble.classes is None:
                has_targets = ensemble.n_outputs == (n_scores if n_scores > 2 else 1)
            else:
                has_targets = self.classes is not None and list(map(len, ensemble.classes)) == [n_scores]
            if not has_targets or ensemble.schema != self.schema:
                raise ValueError(f"This {self.owner} holds a forest that was fitted on other columns or classes.")

    def encode(self, X: object) -> Matrix:
        matrix = self.schema.encode(X, self.owner)
        self.schema.refuse_infinity(matrix)
        return matrix

    def parts(self) -> list[tuple[float, Ensemble]]:
        """The forests that count, each after its weight."""
        return [pair for pair in zip(self.weights.tolist(), self.ensembles, strict=True) if pair[0]]

    def scores(self, matrix: Matrix, n_jobs: int | None) -> np.ndarray:
        return self.add_up(matrix.shape[0], (ensemble.means(matrix, n_jobs) for _, ensemble in self.parts()))

    def add_up(self, n_rows: int, predictions: Iterable[np.ndarray]) -> np.ndarray:
        """The (rows, classes or 1) scores, from the predictions of each of the `parts`."""
        scores = np.tile(self.biases, (n_rows, 1))
        for (weight, ensemble), means in zip(self.parts(), predictions, strict=True):
            scores += weight * as_term(ensemble, means, len(self.biases))
        return scores
