"""Conformal prediction from quantiles: a row's range is stretched by as much as some calibration rows needed.

The range has two arms, from the median down to the 16% quantile and up to the 84% quantile. A row's conformal score is
the stretch at which an arm reaches its target. One that covered 90% of the calibration rows covers 90% of new ones.
"""

from typing import Any

import numpy as np

from fastforest.predict.links import has_shape

LEVELS = np.array([0.16, 0.5, 0.84])
# An arm is a noisy estimate, and may be 0. So it gets a floor, and a power that draws it towards the typical error.
# The first pair follows the noise closely. The second is for arms that say little, as with few trees or tied targets.
SHAPES = np.array([[0.1, 2 / 3], [1.0, 0.5]])
# An output takes the second pair if the first is so much wider at any of these coverages.
_TOO_WIDE, _COMPARED = 1.2, (0.5, 0.7, 0.8, 0.9, 0.95, 0.97)
_SINCE_0_3 = ("floors", "powers", "signs", "are_whole")  # Without these, intervals are as release 0.2 gave them.
_SLACK = 1 - 1e-12  # Weights that add up to a coverage exactly may round to just below it.
_ROUNDING = 1e-6  # An end that should reach a whole number exactly may fall short of it by a rounding error.


def describe_targets(targets: np.ndarray) -> dict[str, np.ndarray]:
    """For each output: 1 if no target is below 0, -1 if none is above, or else 0; and 1 if all are whole numbers."""
    signs = np.where((targets >= 0).all(axis=0), 1.0, np.where((targets <= 0).all(axis=0), -1.0, 0.0))
    return {"signs": signs, "are_whole": (targets == np.round(targets)).all(axis=0).astype(float)}


def fit_stretches(
    quantiles: np.ndarray, targets: np.ndarray, weights: np.ndarray, n_units: int, shapes: np.ndarray = SHAPES
) -> dict[str, Any]:
    """For each output: the shape of the arms, the rows' scores in rising order, and the coverage that each one gives.

    `quantiles` are (rows, outputs, `LEVELS`), from trees that never saw the row. `n_units` counts the independent rows
    or groups.
    """
    errors = targets - quantiles[:, :, 1]
    units = np.average(np.abs(errors), axis=0, weights=weights)
    units[units == 0] = np.finfo(float).tiny ** 0.25
    fits = [_fit_shape(_arms(quantiles, units, *shape), errors, weights, n_units) for shape in shapes]
    stretches, coverages, widths = map(np.array, zip(*fits, strict=True))
    best, outputs = (widths[0] > _TOO_WIDE * widths[-1]).any(axis=1).astype(np.intp), np.arange(len(units))
    tables = {"stretches": stretches[best, outputs], "coverages": coverages[best, outputs]}
    return {"units": units, "floors": shapes[best, 0], "powers": shapes[best, 1]} | tables


def stretch_quantiles(quantiles: np.ndarray, table: dict[str, Any], coverage: float) -> np.ndarray:
    """The intervals as (rows, outputs, 2). They are infinite if no stretch gives this coverage."""
    stretches = np.full(quantiles.shape[1], np.inf)
    for output, coverages in enumerate(table["coverages"]):
        if (place := np.searchsorted(coverages, coverage * _SLACK)) < len(coverages):
            stretches[output] = table["stretches"][output, place]
    floors, powers = table.get("floors", SHAPES[0, 0]), table.get("powers", SHAPES[0, 1])
    below, above = stretches * _arms(quantiles, table["units"], floors, powers)
    return np.stack([quantiles[:, :, 1] - below, quantiles[:, :, 1] + above], axis=2)


def keep_possible(intervals: np.ndarray, table: dict[str, Any]) -> np.ndarray:
    """The intervals without the values that `describe_targets` rules out. No target is lost, so the coverage stays."""
    signs, are_whole = table.get("signs", 0), table.get("are_whole", 0)
    lower = np.where(are_whole, np.ceil(intervals[:, :, 0] - _ROUNDING) + 0.0, intervals[:, :, 0])  # -0.0 + 0.0 is 0.
    upper = np.where(are_whole, np.floor(intervals[:, :, 1] + _ROUNDING), intervals[:, :, 1])
    return np.stack([np.where((signs > 0) & (lower < 0), 0, lower), np.where((signs < 0) & (upper > 0), 0, upper)], 2)


def is_stretch_table(table: Any, n_outputs: int) -> bool:
    """Whether something from a file or a user has the form that `fit_stretches` gives."""
    if not isinstance(table, dict) or not has_shape(table.get("units"), n_outputs):
        return False
    n_rows = np.size(table.get("stretches", ())) // n_outputs
    return (
        n_rows > 0
        and table["units"].min() > 0
        and all(has_shape(table.get(name), n_outputs, n_rows) for name in ("stretches", "coverages"))
        and all(has_shape(table[name], n_outputs) for name in _SINCE_0_3 if name in table)
    )


def _fit_shape(arms: np.ndarray, errors: np.ndarray, weights: np.ndarray, n_units: int) -> tuple[np.ndarray, ...]:
    """For each output: the sorted scores, their coverages, and the mean widths at `_COMPARED`."""
    scores = np.maximum(-errors / arms[0], errors / arms[1]).T
    order = np.argsort(scores, axis=1, kind="stable")
    stretches = np.take_along_axis(scores, order, axis=1)
    # A new row or group is one more among its peers, and may be the worst of them.
    coverages = np.cumsum(weights[order], axis=1) / weights.sum() * (n_units / (n_units + 1))
    places = np.array([np.searchsorted(each[:-1], _COMPARED) for each in coverages])
    lengths = np.average(arms.sum(axis=0), axis=0, weights=weights)
    return stretches, coverages, np.take_along_axis(stretches, places, axis=1) * lengths[:, None]


def _arms(quantiles: np.ndarray, units: np.ndarray, floors: Any, powers: Any) -> np.ndarray:
    """The lengths below and above the median, as (2, rows, outputs)."""
    return (np.diff(quantiles, axis=2).transpose(2, 0, 1) / units + floors) ** powers * units
