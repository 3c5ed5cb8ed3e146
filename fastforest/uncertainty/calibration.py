"""Fits the map of `calibrate=True` on a forest's probabilities for validation or out-of-bag rows."""

from typing import Any

import numpy as np

from fastforest.data.held_out import check_two_classes
from fastforest.forest.blending import blend_classes, blend_seen_classes
from fastforest.forest.fit import ForestData
from fastforest.forest.out_of_bag import OutOfBagPrediction
from fastforest.forest.sampling import Sampling
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.links import OFFSETS, has_shape

CALIBRATE_AGAIN = "To calibrate the new forest, fit it on the same data with warm_start=True and calibrate=True."
_NEARLY_UNCHANGED = np.array([0.4, 0.7])  # the weights of `OFFSETS` that leave the probabilities about as they are


def check_calibration(sampling: Sampling, data: ForestData) -> None:
    """Refuse, before any tree is grown, what could not be calibrated."""
    if (n_outputs := data.targets.values.shape[1]) > 1:
        raise ValueError(f"calibrate=True needs one output, but y has {n_outputs}. Fit a forest for each.")
    if data.validation is not None:
        check_two_classes(data.validation, data.targets)
    elif sampling.n_draws is None:
        raise ValueError("calibrate=True fits its map on unseen rows, so it needs bootstrap=True, or X_val and y_val.")


def fit_out_of_bag_map(prediction: OutOfBagPrediction, data: ForestData) -> dict[str, np.ndarray]:
    """The map to the real frequencies, which follow `sample_weight` and not the weights that balance the classes."""
    probabilities, codes, given = prediction.get_means(), data.targets.values[:, 0], data.sample_weight
    weights = np.ones(len(codes)) if given is None else given / given.max()
    is_used = ~np.isnan(probabilities[:, 0]) & (weights > 0)
    if not is_used.any():
        raise ValueError("calibrate=True needs out-of-bag rows, but every tree drew every row. Grow more trees.")
    # The rows of a class that were out of bag stand in for those that never were.
    totals, codes, weights = np.bincount(codes, weights), codes[is_used], weights[is_used]
    weights = weights * totals[codes] / np.bincount(codes, weights)[codes]
    blend = blend_classes(_terms(probabilities[is_used]), codes, weights, _NEARLY_UNCHANGED)
    return {"weights": blend.weights, "biases": blend.biases}


def fit_validation_map(ensemble: Ensemble, data: ForestData) -> dict[str, np.ndarray]:
    """The map to the frequencies among the validation rows. `ensemble` gives the trees' own probabilities."""
    assert data.validation is not None
    matrix, targets, weights = data.validation
    blend = blend_seen_classes(_terms(ensemble.predict(matrix, data.n_jobs)), targets[:, 0], weights, _NEARLY_UNCHANGED)
    return {"weights": blend.weights, "biases": blend.biases}


def _terms(probabilities: np.ndarray) -> np.ndarray:
    """What the map weighs, as (`OFFSETS`, classes, rows)."""
    return np.log(np.ascontiguousarray(probabilities.T) + np.array(OFFSETS)[:, None, None])


def is_calibration_map(calibration: Any, n_classes: int) -> bool:
    """Whether a `calibration_` from a file or a user has the form that a fit gives."""
    return (
        isinstance(calibration, dict)
        and has_shape(calibration.get("weights"), len(OFFSETS))
        and has_shape(calibration.get("biases"), n_classes)
    )
