"""Links: the last step of a prediction, from an ensemble's scores to its probabilities or numbers.

SHAP, ONNX and SQL each have a rule for every link here. Their rules end in `Ensemble.unknown_link`, so a new link is
refused until they have learnt it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastforest.jit.decorators import kernel
from fastforest.tree.elementary import LOG_2, expm1

# A calibration adds each to the probabilities before it takes a logarithm. The first suits leaves of many rows, whose
# small probabilities mean something, and the second suits the coarse probabilities of pure leaves.
OFFSETS = (0.001, 0.03)
PROBABILITY_RANGE = (1e-15, 1 - 1e-15)


class Link:
    """A function of the (rows, width) scores. Without a `function`, the scores are the answers."""

    def __init__(self, name: str, function: Callable[[np.ndarray], np.ndarray] | None = None) -> None:
        self.name, self.function = name, function

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return scores if self.function is None else self.function(scores)


class Calibration(Link):
    """The map of `calibrate=True`, as `uncertainty.calibration` has fitted it.

    A forest whose trees have changed has lost its map. It can still be read, but it cannot give probabilities.
    """

    def __init__(self, fitted_map: dict[str, np.ndarray] | None, owner: str) -> None:
        super().__init__("calibration", lambda scores: apply_calibration(scores, self.fitted_map()))
        self._map, self._owner = fitted_map, owner

    def fitted_map(self) -> dict[str, np.ndarray]:
        """The "weights", one for each of `OFFSETS`, and the "biases", one for each class."""
        if self._map is None:
            raise ValueError(
                f"This {self._owner} has calibrate=True, but it was fitted without, or its trees have changed since. "
                "Fit it again, or set calibrate=False for the trees' own probabilities."
            )
        return self._map


class AnomalyScore(Link):
    """An isolation forest's `score_samples`, which is -2 ** (-mean path length / `average_path_length`).

    `decision_function` is that less `offset`, and a row is an outlier where this is negative.
    """

    def __init__(self, average_path_length: float, offset: float) -> None:
        super().__init__("anomaly score", self._score_samples)
        self.average_path_length, self.offset = float(average_path_length), float(offset)

    def _score_samples(self, path_lengths: np.ndarray) -> np.ndarray:
        scores = np.empty(path_lengths.shape)
        _fill_anomaly_scores(np.ascontiguousarray(path_lengths), self.average_path_length, scores)
        return scores

    def least_inlier_length(self) -> float:
        """The mean path length below which a row is an outlier, for engines that round sums in their own ways.

        `offset` is often the very score of some training rows. Those are inliers, so the bound is lowered by more than
        rounding can move a sum.
        """
        if self.average_path_length == 0 or self.offset >= 0:  # All rows then have the same label.
            return np.inf if self.offset > -0.5 else -np.inf
        return float(-self.average_path_length * np.log2(-self.offset) * (1 - 1e-13))


@kernel
def _fill_anomaly_scores(path_lengths: np.ndarray, average: float, scores: np.ndarray) -> None:
    """A fit takes its offset from these scores, so they have the same bits on every processor.

    Trees that grew on one row have an average of 0. As in scikit-learn, every row then scores -0.5.
    """
    for row in range(len(scores)):
        excess = path_lengths[row, 0] / average - 1 if average > 0 else 0.0
        scores[row, 0] = -0.5 * (expm1(-LOG_2 * excess) + 1)


def softmax(scores: np.ndarray) -> np.ndarray:
    """The softmax of each row, clipped so that rounding makes no probability exactly 0 or 1."""
    odds = np.array(scores, np.float64, order="C")
    _subtract_highest(odds)  # NumPy takes microseconds for each of these steps, which a single row would notice.
    _divide_and_clip(np.exp(odds, odds), np.add.reduce(odds, 1))
    return odds


@kernel
def _subtract_highest(scores: np.ndarray) -> None:
    for row in range(len(scores)):
        highest = -np.inf
        for column in range(scores.shape[1]):
            highest = max(highest, scores[row, column])
        for column in range(scores.shape[1]):
            scores[row, column] -= highest


@kernel
def _divide_and_clip(odds: np.ndarray, totals: np.ndarray) -> None:
    """NaN, as for a row that no tree left out of bag, stays NaN."""
    low, high = PROBABILITY_RANGE
    for row in range(len(odds)):
        for column in range(odds.shape[1]):
            probability = odds[row, column] / totals[row]
            odds[row, column] = low if probability < low else high if probability > high else probability


def apply_calibration(probabilities: np.ndarray, fitted_map: dict[str, np.ndarray]) -> np.ndarray:
    """The softmax of each class's bias plus a weighted sum of logarithms of its probability."""
    scores = fitted_map["biases"]
    for weight, offset in zip(fitted_map["weights"], OFFSETS, strict=True):
        scores = scores + weight * np.log(probabilities + offset)
    return softmax(scores)


def has_shape(array: Any, *shape: int) -> bool:
    """Whether something from a file or a user is an array of finite floats with this shape."""
    is_floats = isinstance(array, np.ndarray) and array.dtype == float
    return is_floats and array.shape == shape and bool(np.isfinite(array).all())


IDENTITY = Link("identity")
VOTE = Link("vote")  # The probabilities are the scores, but the label is the one that most trees vote for.
SOFTMAX = Link("softmax", softmax)
EXP = Link("exp", np.exp)
NON_NEGATIVE = Link("non-negative", lambda scores: np.maximum(scores, 0.0))
