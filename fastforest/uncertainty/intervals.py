"""Prediction intervals: a row's range of quantiles, stretched by as much as the out-of-bag rows needed.

The range has two arms, from the median down to the 16% quantile and up to the 84% quantile. A row's conformal score is
the stretch at which an arm reaches its target. One that covered 90% of the out-of-bag rows covers 90% of new ones.
"""

from numbers import Real
from typing import Any

import numpy as np

from fastforest.exceptions import OutOfBagWarning, warn_at_caller
from fastforest.forest.fit import ForestData
from fastforest.forest.origins import kept_targets
from fastforest.forest.out_of_bag import OutOfBag
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.links import has_shape
from fastforest.uncertainty.quantiles import predict_quantiles

LEVELS = np.array([0.16, 0.5, 0.84])
# An arm is a noisy estimate, and may be 0. So it gets a floor, and a power that draws it towards the typical error.
# With a power of 1, the mean interval would be wider than one of constant width.
_FLOOR, _POWER = 0.1, 2 / 3
_SLACK = 1 - 1e-12  # Weights that add up to a coverage exactly may round to just below it.


def fit_intervals(out_of_bag: OutOfBag, data: ForestData) -> dict[str, Any]:
    """The forest's `calibration_` by name, or nothing if a tree has no targets or no row is out of bag."""
    ensemble, targets, weights, groups = out_of_bag.ensemble, data.targets.values, data.sample_weight, data.groups
    if not all(origin.targets for origin in ensemble.origins):
        return {}
    kept = kept_targets(ensemble.origins)
    quantiles = predict_quantiles(ensemble, kept, out_of_bag.matrix, LEVELS, data.n_jobs, out_of_bag.masks())
    quantiles = quantiles.reshape(*targets.shape, len(LEVELS))
    weights = np.ones(len(targets)) if weights is None else weights / weights.max()
    rows = np.flatnonzero(~np.isnan(quantiles[:, 0, 0]) & (weights > 0))
    n_units = len(rows if groups is None else np.unique(groups[rows]))
    return {"calibration_": _fit_stretches(quantiles[rows], targets[rows], weights[rows], n_units)} if n_units else {}


def predict_intervals(ensemble: Ensemble, X: Any, coverage: Any, n_jobs: int | None) -> np.ndarray:
    if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
        raise ValueError(f"coverage must be a number between 0 and 1, such as 0.9, not {coverage!r}.")
    if ensemble.calibration is None:
        raise ValueError(
            "predict_interval needs a forest that was fitted with keep_targets=True and oob_score=True, that had rows "
            "out of bag, and whose trees have not changed since. Fit it again with both."
        )
    quantiles = predict_quantiles(ensemble, kept_targets(ensemble.origins), ensemble.encode_finite(X), LEVELS, n_jobs)
    quantiles = quantiles.reshape(len(quantiles), ensemble.n_outputs, len(LEVELS))
    intervals = _stretch_quantiles(quantiles, ensemble.calibration, float(coverage))
    if np.isinf(intervals).any():
        message = (
            f"The fit had too few rows or groups to promise a coverage of {coverage}, so the intervals are infinite. "
            f"They are finite up to {np.floor(ensemble.calibration['coverages'].max() * 1e4) / 1e4}."
        )
        warn_at_caller(OutOfBagWarning(message))
    return intervals[:, 0] if ensemble.n_outputs == 1 else intervals


def _fit_stretches(quantiles: np.ndarray, targets: np.ndarray, weights: np.ndarray, n_units: int) -> dict[str, Any]:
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


def _stretch_quantiles(quantiles: np.ndarray, calibration: dict[str, np.ndarray], coverage: float) -> np.ndarray:
    """The intervals as (rows, outputs, 2). They are infinite if no stretch gives this coverage."""
    stretches = np.full(quantiles.shape[1], np.inf)
    for output, coverages in enumerate(calibration["coverages"]):
        if (place := np.searchsorted(coverages, coverage * _SLACK)) < len(coverages):
            stretches[output] = calibration["stretches"][output, place]
    (below, above), medians = _arms(quantiles, calibration["units"]), quantiles[:, :, 1]
    return np.stack([medians - stretches * below, medians + stretches * above], axis=2)


def is_interval_table(calibration: Any, n_outputs: int) -> bool:
    """Whether a `calibration_` from a file or a user has the form that `fit_intervals` gives."""
    if not isinstance(calibration, dict) or not has_shape(calibration.get("units"), n_outputs):
        return False
    n_rows = np.size(calibration.get("stretches", ())) // n_outputs
    tables = (calibration.get(name) for name in ("stretches", "coverages"))
    return n_rows > 0 and calibration["units"].min() > 0 and all(has_shape(each, n_outputs, n_rows) for each in tables)


def _arms(quantiles: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The lengths below and above the median, as (2, rows, outputs)."""
    return (np.diff(quantiles, axis=2).transpose(2, 0, 1) / units + _FLOOR) ** _POWER * units
