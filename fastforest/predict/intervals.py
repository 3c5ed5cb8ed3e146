"""Prediction intervals: a row's range of quantiles, stretched by as much as the out-of-bag rows needed.

The range has two arms, from the median down to the 16% quantile and up to the 84% quantile. A row's conformal score is
the stretch at which an arm reaches its target. One that covered 90% of the out-of-bag rows covers 90% of new ones.
"""

from typing import Any

import numpy as np

from fastforest.predict.calibration import has_shape

LEVELS = np.array([0.16, 0.5, 0.84])
# An arm is a noisy estimate, and may be 0. So it gets a floor, and a power that draws it towards the typical error.
# With a power of 1, the mean interval would be wider than one of constant width.
_FLOOR, _POWER = 0.1, 2 / 3
_SLACK = 1 - 1e-12  # Weights that add up to a coverage exactly may round to just below it.


def fit_stretches(quantiles: np.ndarray, targets: np.ndarray, weights: np.ndarray, n_units: int) -> dict[str, Any]:
    """For each output: the typical error, the rows' scores in rising order, and the coverage that each one gives.

    `quantiles` are out of bag, as (rows, outputs, `LEVELS`). `n_units` counts the independent rows or groups.
    """
    errors = targets - quantiles[:, :, 1]
    units = np.average(np.abs(errors), axis=0, weights=weights)
    units[units == 0] = np.finfo(float).tiny ** 0.25
    below, above = _arms(quantiles, units)
    scores = np.maximum(-errors / below, errors / above).T
    order = np.argsort(scores, axis=1, kind="stable")
    # A new row or group is one more among its peers, and may be the worst of them.
    coverages = np.cumsum(weights[order], axis=1) / weights.sum() * (n_units / (n_units + 1))
    return {"units": units, "stretches": np.take_along_axis(scores, order, axis=1), "coverages": coverages}


def stretch_quantiles(quantiles: np.ndarray, calibration: dict[str, np.ndarray], coverage: float) -> np.ndarray:
    """The intervals as (rows, outputs, 2). They are infinite if no stretch gives this coverage."""
    stretches = np.full(quantiles.shape[1], np.inf)
    for output, coverages in enumerate(calibration["coverages"]):
        if (place := np.searchsorted(coverages, coverage * _SLACK)) < len(coverages):
            stretches[output] = calibration["stretches"][output, place]
    (below, above), medians = _arms(quantiles, calibration["units"]), quantiles[:, :, 1]
    return np.stack([medians - stretches * below, medians + stretches * above], axis=2)


def are_stretches(calibration: Any, n_outputs: int) -> bool:
    if not isinstance(calibration, dict) or not has_shape(calibration.get("units"), n_outputs):
        return False
    n_rows = np.size(calibration.get("stretches", ())) // n_outputs
    tables = (calibration.get(name) for name in ("stretches", "coverages"))
    return n_rows > 0 and calibration["units"].min() > 0 and all(has_shape(each, n_outputs, n_rows) for each in tables)


def _arms(quantiles: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The lengths below and above the median, as (2, rows, outputs)."""
    return (np.diff(quantiles, axis=2).transpose(2, 0, 1) / units + _FLOOR) ** _POWER * units
