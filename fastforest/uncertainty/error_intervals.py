"""Intervals around a boosted forest's predictions, by normalised conformal prediction (Papadopoulos et al., 2002).

A small forest learns how large the out-of-bag errors are. A row's interval is its prediction, plus and minus that size
times the stretch that was enough for the calibration rows. The tables of stretches are those of a forest.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastforest.forest.fit import ForestPlan
from fastforest.tree.batches import by_rows
from fastforest.uncertainty.intervals import FORECAST_TREES, fit_forecast_table, intervals_from
from fastforest.uncertainty.stretches import fit_stretches, keep_possible

# A mean of many errors is a steadier arm than a range of quantiles, so it has one shape, which follows it in full.
_SHAPES = np.array([[0.05, 1.0]])
_N_STRETCHES = 1000  # A stretch for every row would be most of a large table's file.


def as_quantiles(predictions: np.ndarray, error_sizes: np.ndarray) -> np.ndarray:
    """Both arms around each prediction, in the form (rows, 1, 3) that the tables of stretches take."""
    return (predictions[:, None] + error_sizes[:, None] * [-1.0, 0.0, 1.0])[:, None]


def fit_error_stretches(quantiles: np.ndarray, true: np.ndarray, weights: np.ndarray, n_units: int) -> dict[str, Any]:
    return _shorten(fit_stretches(quantiles, true[:, None], weights, n_units, _SHAPES))


def _shorten(table: dict[str, Any]) -> dict[str, Any]:
    """The table without most of its rows. A coverage then takes the next stretch that is left, which is no smaller."""
    if len(coverages := table["coverages"][0]) <= _N_STRETCHES:
        return table
    # The steps of coverage get finer towards the top, where one row matters most.
    wanted = coverages[-1] * (1 - np.square(np.arange(_N_STRETCHES, -1, -1) / _N_STRETCHES))
    kept = np.unique(np.searchsorted(coverages, wanted))
    return table | {name: table[name].take(kept, axis=1) for name in ("stretches", "coverages")}


def fit_error_forecast(
    plan: ForestPlan, seeds: Sequence[int], date_column: int, error_sizes: np.ndarray
) -> dict[str, Any] | None:
    """The "forecast" of a `calibration_`. `error_sizes` are those of the training rows.

    Fitting the whole model again for each of eight points in time would take too long, so the plain forest of `plan`
    stands in for it. Both give a future row the last level that they saw, and that is most of its error.
    """
    matrix = by_rows(plan.data.matrix)

    def quantiles_ahead(past: ForestPlan, ahead: np.ndarray) -> np.ndarray:
        origins = past.grow(seeds[:FORECAST_TREES])
        predictions = plan.ensemble(origins).predict(matrix[ahead], plan.data.n_jobs)[:, 0]
        return as_quantiles(predictions, error_sizes[ahead])

    table = fit_forecast_table(plan, date_column, quantiles_ahead, _SHAPES)
    return table and _shorten(table)


def predict_error_intervals(
    table: dict[str, Any], matrix: Any, predictions: np.ndarray, error_sizes: np.ndarray, coverage: float
) -> np.ndarray:
    """The intervals as (rows, 2). Each holds its prediction, also where that lies between two whole numbers."""
    intervals = intervals_from(as_quantiles(predictions, error_sizes), table, matrix, coverage)
    lower, upper = keep_possible(intervals, table)[:, 0].T
    return np.column_stack([np.minimum(lower, predictions), np.maximum(upper, predictions)])
