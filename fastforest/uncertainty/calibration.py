"""Fits the map of `calibrate=True` on a forest's out-of-bag probabilities."""

from typing import Any

import numpy as np

from fastforest.data.frames.cells import show
from fastforest.data.targets import Targets
from fastforest.forest.blending import blend_classes
from fastforest.forest.coverage import find_rare_classes, least_useful_chance
from fastforest.forest.fit import ForestData
from fastforest.forest.out_of_bag import OutOfBagPrediction
from fastforest.forest.sampling import Sampling
from fastforest.predict.links import OFFSETS, apply_calibration, has_shape

CALIBRATE_AGAIN = "To calibrate the new forest, fit it on the same data with warm_start=True and calibrate=True."
_NEARLY_UNCHANGED = np.array([0.4, 0.7])  # the weights of `OFFSETS` that leave the probabilities about as they are


def check_calibration(sampling: Sampling, targets: Targets, n_trees: int) -> None:
    """Refuse, before any tree is grown, what the out-of-bag rows could not calibrate."""
    assert targets.classes is not None
    if len(targets.classes) > 1:
        raise ValueError(f"calibrate=True needs one output, but y has {len(targets.classes)}. Fit a forest for each.")
    if sampling.n_draws is None:
        raise ValueError("calibrate=True fits its map on out-of-bag rows, so it needs bootstrap=True.")
    codes = targets.values[:, 0]
    has_weight = np.ones(len(codes), bool) if sampling.weights is None else sampling.weights > 0
    is_rare = np.broadcast_to(np.exp(sampling.log_chances_left_out()) < least_useful_chance(n_trees), len(codes))
    if len(rare := find_rare_classes(is_rare[has_weight], codes[has_weight])):
        raise ValueError(
            f"calibrate=True needs out-of-bag rows of every class, but nearly every tree draws the rows of class "
            f"{show(targets.classes[0][rare[0]])}. Lower max_samples, or join or drop the smallest classes."
        )


def calibrate(prediction: OutOfBagPrediction, data: ForestData) -> tuple[dict[str, np.ndarray], OutOfBagPrediction]:
    """The map that is fitted on a forest's out-of-bag prediction, and that prediction after the map."""
    means = prediction.get_means()
    calibration = _fit_map(means, data.targets.values[:, 0], data.sample_weight)
    probabilities = apply_calibration(means, calibration)
    winners = probabilities.argmax(axis=1)[:, None]
    return calibration, OutOfBagPrediction(winners, prediction.n_trees, lambda: probabilities)


def _fit_map(probabilities: np.ndarray, codes: np.ndarray, sample_weight: np.ndarray | None) -> dict[str, np.ndarray]:
    """The map to the real frequencies, which follow `sample_weight` and not the weights that balance the classes."""
    weights = np.ones(len(codes)) if sample_weight is None else sample_weight / sample_weight.max()
    is_used = ~np.isnan(probabilities[:, 0]) & (weights > 0)
    if not is_used.any():
        raise ValueError("calibrate=True needs out-of-bag rows, but every tree drew every row. Grow more trees.")
    # The rows of a class that were out of bag stand in for those that never were.
    totals, codes, weights = np.bincount(codes, weights), codes[is_used], weights[is_used]
    weights = weights * totals[codes] / np.bincount(codes, weights)[codes]
    probabilities = np.ascontiguousarray(probabilities[is_used].T)
    terms = np.log(probabilities + np.array(OFFSETS)[:, None, None])
    blend = blend_classes(terms, codes, weights, _NEARLY_UNCHANGED)
    return {"weights": blend.weights, "biases": blend.biases}


def is_calibration_map(calibration: Any, n_classes: int) -> bool:
    """Whether a `calibration_` from a file or a user has the form that `calibrate` gives."""
    return (
        isinstance(calibration, dict)
        and has_shape(calibration.get("weights"), len(OFFSETS))
        and has_shape(calibration.get("biases"), n_classes)
    )
