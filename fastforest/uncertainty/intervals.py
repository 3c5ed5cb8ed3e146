"""`predict_interval`: what a fit keeps of the out-of-bag rows for it, and the call itself."""

from numbers import Real
from typing import Any

import numpy as np

from fastforest.exceptions import OutOfBagWarning, warn_at_caller
from fastforest.forest.fit import ForestData
from fastforest.forest.origins import kept_targets
from fastforest.forest.out_of_bag import OutOfBag
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.intervals import LEVELS, fit_stretches, stretch_quantiles
from fastforest.predict.quantiles import predict_quantiles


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
    return {"calibration_": fit_stretches(quantiles[rows], targets[rows], weights[rows], n_units)} if n_units else {}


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
    intervals = stretch_quantiles(quantiles, ensemble.calibration, float(coverage))
    if np.isinf(intervals).any():
        message = (
            f"The fit had too few rows or groups to promise a coverage of {coverage}, so the intervals are infinite. "
            f"They are finite up to {np.floor(ensemble.calibration['coverages'].max() * 1e4) / 1e4}."
        )
        warn_at_caller(OutOfBagWarning(message))
    return intervals[:, 0] if ensemble.n_outputs == 1 else intervals
