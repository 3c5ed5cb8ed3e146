"""Turns a forest's class shares into probabilities, by a map that `uncertainty.calibration` has fitted.

A class's score is its bias plus a weighted sum of logarithms of its share. The probabilities are the scores' softmax.
"""

from typing import Any

import numpy as np

# Each is added to the shares before a logarithm is taken. The first suits leaves of many rows, whose small shares mean
# something, and the second the coarse shares of pure leaves.
OFFSETS = (0.001, 0.03)
PROBABILITY_RANGE = (1e-15, 1 - 1e-15)


def calibrate_shares(shares: np.ndarray, calibration: dict[str, np.ndarray]) -> np.ndarray:
    scores = calibration["biases"]
    for weight, offset in zip(calibration["weights"], OFFSETS, strict=True):
        scores = scores + weight * np.log(shares + offset)
    return to_probabilities(scores)


def to_probabilities(scores: np.ndarray) -> np.ndarray:
    """The softmax of each row, clipped so that rounding makes none exactly 0 or 1."""
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds.clip(*PROBABILITY_RANGE, out=odds)


def has_shape(array: Any, *shape: int) -> bool:
    """Whether something from a file or a user is an array of finite floats with this shape."""
    is_floats = isinstance(array, np.ndarray) and array.dtype == float
    return is_floats and array.shape == shape and bool(np.isfinite(array).all())


def is_share_map(calibration: Any, n_classes: int) -> bool:
    return (
        isinstance(calibration, dict)
        and has_shape(calibration.get("weights"), len(OFFSETS))
        and has_shape(calibration.get("biases"), n_classes)
    )
