"""Prediction intervals: which rows calibrate them, and which table of `uncertainty.stretches` a new row takes.

A forest's `calibration_` is one such table, from validation or out-of-bag rows. Where neighbours in time give each
other away, that table holds only for rows that have such neighbours. All others take the table in its "forecast".
"""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from fastforest.data.schema import Matrix
from fastforest.exceptions import OutOfBagWarning, warn_at_caller
from fastforest.forest.fit import ForestData, ForestPlan
from fastforest.forest.origins import kept_targets
from fastforest.forest.out_of_bag import OutOfBag
from fastforest.forest.time_blocks import N_FORWARD_UNITS, forward_splits
from fastforest.jit.decorators import frozen
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.forest_table import Masks
from fastforest.predict.links import has_shape
from fastforest.tree.batches import by_rows
from fastforest.tree.leaves.rows import LeafTargets
from fastforest.uncertainty.quantiles import predict_quantiles
from fastforest.uncertainty.stretches import (
    LEVELS,
    SHAPES,
    describe_targets,
    fit_stretches,
    is_stretch_table,
    keep_possible,
    stretch_quantiles,
)

_ENOUGH_TREES, _MANY_UNITS = 10, 400  # With so many units, those that had fewer trees can be spared.
_ENOUGH_TARGETS, _SMALL_LEAF = 2400, 24  # A calibration row reads so many targets in all, or so many in each leaf.
FORECAST_TREES = 25  # for each point in time
_NEAR = 0.99  # A date is near those of the fit if it is as close to one as this fraction of them are to another.


def fit_intervals(out_of_bag: OutOfBag, data: ForestData) -> dict[str, Any] | None:
    """A `calibration_` from the out-of-bag rows, or None if there are none."""
    weights, units = _row_weights(data), np.arange(out_of_bag.n_rows) if data.units is None else data.units
    rows = np.flatnonzero((weights > 0) & (out_of_bag.n_trees > 0))
    if not len(rows):
        return None
    if len(np.unique(units[rows])) >= _MANY_UNITS and data.sample_weight is None:
        # A row that few trees left out is predicted far worse than a new row, which all trees predict. With weights,
        # such rows are the heavy ones, and cannot be spared.
        rows = rows[out_of_bag.n_trees[rows] >= min(np.median(out_of_bag.n_trees[rows]), _ENOUGH_TREES)]
    quantiles = _calibration_quantiles(out_of_bag.ensemble, out_of_bag.matrix, data.n_jobs, out_of_bag.masks())
    table = fit_stretches(quantiles[rows], data.targets.values[rows], weights[rows], len(np.unique(units[rows])))
    return table | describe_targets(data.targets.values[weights > 0])


def fit_validation_intervals(ensemble: Ensemble, data: ForestData) -> dict[str, Any]:
    """A `calibration_` from the validation rows."""
    assert data.validation is not None
    matrix, targets, weights = data.validation
    quantiles, rows = _calibration_quantiles(ensemble, matrix, data.n_jobs), np.flatnonzero(weights)
    table = fit_stretches(quantiles[rows], targets[rows], weights[rows], len(rows))
    return table | describe_targets(np.vstack([data.targets.values[_row_weights(data) > 0], targets[rows]]))


def fit_forecast_intervals(plan: ForestPlan, seeds: Sequence[int], date_column: int) -> dict[str, Any] | None:
    """The "forecast" of a `calibration_`, from trees that see the rows before a date and predict those after it.

    It is None if nearly all rows have the first date.
    """
    matrix = by_rows(plan.data.matrix)

    def quantiles_ahead(past: ForestPlan, ahead: np.ndarray) -> np.ndarray:
        origins = past.grow(seeds[:FORECAST_TREES], keep_targets=True)
        return _calibration_quantiles(plan.ensemble(origins), matrix[ahead], plan.data.n_jobs)

    return fit_forecast_table(plan, date_column, quantiles_ahead)


def fit_forecast_table(
    plan: ForestPlan,
    date_column: int,
    quantiles_ahead: Callable[[ForestPlan, np.ndarray], np.ndarray],
    shapes: np.ndarray = SHAPES,
) -> dict[str, Any] | None:
    """`quantiles_ahead` gets the plan for the rows before a date, and the later rows whose quantiles it must give."""
    data, weights = plan.data, _row_weights(plan.data)
    dates, found = _dates_in(data.matrix, date_column), []
    for past, ahead in forward_splits(dates, weights > 0):
        is_held_out = np.ones(len(dates), bool)
        is_held_out[past] = False
        found.append((ahead, quantiles_ahead(plan.without(is_held_out), ahead)))
    if not found:
        return None
    rows, quantiles = map(np.concatenate, zip(*found, strict=True))
    table = fit_stretches(quantiles, data.targets.values[rows], weights[rows], N_FORWARD_UNITS, shapes)
    # More than so few units can promise gets the largest stretch that any row needed, and not an infinite one.
    table["coverages"][:, -1] = len(rows) / (len(rows) + 1)
    copies = data.dependence and data.dependence.copies
    distinct = np.flatnonzero(weights)  # A row's copy has its date, but is no neighbour.
    distinct = distinct if copies is None else distinct[np.unique(copies[distinct], return_index=True)[1]]
    return table | {"date_column": date_column, "known_periods": _periods_around(dates[distinct])}


def read_coverage(coverage: Any) -> float:
    if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
        raise ValueError(f"coverage must be a number between 0 and 1, such as 0.9, not {coverage!r}.")
    return float(coverage)


def predict_intervals(ensemble: Ensemble, X: Any, coverage: Any, n_jobs: int | None) -> np.ndarray:
    coverage = read_coverage(coverage)
    if (table := ensemble.calibration) is None:
        raise ValueError(
            "predict_interval needs a forest that was fitted with keep_targets=True and oob_score=True, that had rows "
            "out of bag, and whose trees have not changed since. Fit it again with both, or with keep_targets=True, "
            "X_val and y_val."
        )
    matrix = ensemble.encode_finite(X)
    quantiles = predict_quantiles(ensemble, kept_targets(ensemble.origins), matrix, LEVELS, n_jobs)
    quantiles = quantiles.reshape(len(quantiles), ensemble.n_outputs, len(LEVELS))
    intervals = keep_possible(intervals_from(quantiles, table, matrix, coverage), table)
    return intervals[:, 0] if ensemble.n_outputs == 1 else intervals


def intervals_from(quantiles: np.ndarray, table: dict[str, Any], matrix: Matrix, coverage: float) -> np.ndarray:
    """The rows' quantiles, stretched by the table that suits their dates, as (rows, outputs, 2)."""
    intervals, most = stretch_quantiles(quantiles, table, coverage), table["coverages"].max()
    if forecast := table.get("forecast"):
        # A date inside a period has an odd number of bounds before it. A missing one is sorted after them all.
        is_far = np.searchsorted(forecast["known_periods"].ravel(), _dates_in(matrix, forecast["date_column"])) % 2 == 0
        intervals[is_far] = stretch_quantiles(quantiles[is_far], forecast, coverage)
        most = min(most, forecast["coverages"].max())
    if np.isinf(intervals).any():
        message = (
            f"The fit had too few rows or groups to promise a coverage of {coverage}, so the intervals are infinite. "
            f"They are finite up to {np.floor(most * 1e4) / 1e4}."
        )
        warn_at_caller(OutOfBagWarning(message))
    return intervals


def is_interval_table(calibration: Any, n_outputs: int, n_features: int) -> bool:
    """Whether a `calibration_` from a file or a user has the form that a fit gives."""
    if not is_stretch_table(calibration, n_outputs):
        return False
    return (forecast := calibration.get("forecast")) is None or (
        is_stretch_table(forecast, n_outputs)
        and type(forecast.get("date_column")) is int
        and 0 <= forecast["date_column"] < n_features
        and has_shape(periods := forecast.get("known_periods"), np.size(periods) // 2, 2)
    )


def _row_weights(data: ForestData) -> np.ndarray:
    weights = data.sample_weight
    return np.ones(len(data.targets.values)) if weights is None else weights / weights.max()


def _dates_in(matrix: Any, column: int) -> np.ndarray:
    return (matrix[:, [column]].toarray()[:, 0] if sparse.issparse(matrix) else matrix[:, column]).astype(np.float64)


def _periods_around(dates: np.ndarray) -> np.ndarray:
    """The stretches of time that are near these dates, as rising (periods, 2) bounds. Each includes only its end."""
    dates = np.sort(dates[~np.isnan(dates)])
    gaps = np.diff(dates, prepend=-np.inf, append=np.inf)
    reach = np.quantile(np.minimum(gaps[:-1], gaps[1:]), _NEAR, method="lower")
    is_break = gaps > 2 * reach
    return np.column_stack([np.nextafter(dates[is_break[:-1]] - reach, -np.inf), dates[is_break[1:]] + reach])


def _calibration_quantiles(
    ensemble: Ensemble, matrix: Matrix, n_jobs: int | None, masks: Masks | None = None
) -> np.ndarray:
    """The quantiles as (rows, outputs, `LEVELS`). Reading all of each large leaf would take quadratic time."""
    most = max(_ENOUGH_TARGETS // len(ensemble.trees), _SMALL_LEAF)
    kept = [_thin_leaves(each, most) for each in kept_targets(ensemble.origins)]
    quantiles = predict_quantiles(ensemble, kept, matrix, LEVELS, n_jobs, masks)
    return quantiles.reshape(matrix.shape[0], ensemble.n_outputs, len(LEVELS))


def _thin_leaves(kept: LeafTargets, most: int) -> LeafTargets:
    """Each leaf of over `most` targets keeps a sample of so many, taken at even steps of their cumulative weight."""
    sizes = np.diff(kept.starts)
    if sizes.max() <= most:
        return kept
    sampled = np.diff(np.floor(np.cumsum(kept.weight_fractions) * most + 0.5), prepend=0) / most
    fractions = np.where(np.repeat(sizes > most, sizes), sampled, kept.weight_fractions)
    entries = np.flatnonzero(fractions)
    starts = frozen(np.searchsorted(entries, kept.starts), np.int32)
    return LeafTargets(starts, frozen(kept.ranks.take(entries, axis=1)), frozen(fractions[entries]), kept.values)
