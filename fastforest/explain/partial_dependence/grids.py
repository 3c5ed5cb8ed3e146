"""The values that partial dependence gives a column: chosen from X or read from the user, encoded and decoded."""

import datetime as dt
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from fastforest.data.feature_weights import find_columns
from fastforest.data.frames.cells import BOOLEAN, DATETIME, TIMES, is_missing, show
from fastforest.data.frames.names import describe_column
from fastforest.data.frames.series import as_array
from fastforest.data.schema import Matrix, Schema
from fastforest.evaluation.printing import printable, shorten

_SIZES = {1: 100, 2: 20}  # the default points for each column, by the number of columns
_TIME_STEPS = (86_400e6, 3600e6, 60e6, 1e6, 1.0)  # a day, an hour, a minute, a second and a microsecond


def make_grid(schema: Schema, matrix: Matrix, columns: list[int], grid: Any) -> list[np.ndarray]:
    """The encoded points of each column, as the argument `grid` of `partial_dependence` asks."""
    points = []
    for j, request in zip(columns, _requests_by_column(schema, columns, grid), strict=True):
        request = _SIZES[len(columns)] if request is None else request
        if _is_list(request):
            points.append(_encode(schema, j, request))
        elif isinstance(request, Integral) and int(request) >= 2:
            column = matrix[:, [j]].toarray()[:, 0] if sparse.issparse(matrix) else matrix[:, j]
            points.append(_choose(schema, j, column[~np.isnan(column)], int(request)))
        else:
            raise ValueError(f"grid must give a column a list of values or a count of 2 or more, not {request!r}.")
        if not len(points[-1]):
            raise ValueError(f"{describe_column(schema.names, j)} has no value to put on the grid.")
    return points


def _is_list(thing: Any) -> bool:
    return isinstance(thing, Iterable) and not isinstance(thing, str | bytes)


def _requests_by_column(schema: Schema, columns: list[int], grid: Any) -> list[Any]:
    """For each column: None, a count or its values."""
    if isinstance(grid, Mapping):
        by_column = dict(zip(find_columns(grid, schema, "grid"), grid.values(), strict=True))
        if others := by_column.keys() - columns:
            raise ValueError(f"grid has the column {schema.name(min(others))!r}, which is not among features.")
        return list(map(by_column.get, columns))
    if not _is_list(grid):
        return [grid] * len(columns)
    if len(columns) == 1 and not (len(grid) == 1 and _is_list(next(iter(grid)))):
        return [grid]
    if len(grid) != len(columns):
        raise ValueError(f"With two features, grid needs an entry for each, but it has {len(grid)}.")
    return list(grid)


def _choose(schema: Schema, j: int, values: np.ndarray, size: int) -> np.ndarray:
    """The commonest levels, or all distinct values if they are few, or else even steps that leave out the tails."""
    if schema.kind(j) in ("category", "boolean"):
        counts = np.bincount(values.astype(np.intp), minlength=len(schema.categories.get(j, (False, True))))
        return np.sort(np.argsort(-counts, kind="stable")[:size]).astype(np.float64)
    points = distinct = np.unique(values)
    if len(distinct) > size:
        low, high = np.quantile(values, [0.05, 0.95]).tolist()
        points = (
            np.linspace(low, high, size) if low < high else np.linspace(float(distinct[0]), float(distinct[-1]), size)
        )
    if schema.kinds[j] in TIMES:  # A column of whole days gets whole days, and so on.
        step = next((step for step in _TIME_STEPS if not (distinct % step).any()), _TIME_STEPS[-1])
        points = np.round(points / step) * step
    return np.unique(points.astype(values.dtype)).astype(np.float64)


def _encode(schema: Schema, j: int, values: Any) -> np.ndarray:
    """The values are read as cells of that column would be."""
    cells, name = list(values if isinstance(values, list | tuple) else as_array(values, "grid")), schema.name(j)
    if not cells:
        return np.empty(0)
    column = schema.select([j]).replace(names=[name], labels=None)
    try:
        points = column.encode([{name: cell} for cell in cells], warn=None)
        column.refuse_infinity(points)
    except (TypeError, ValueError) as error:
        raise ValueError(f"grid does not suit its column. {error}") from None
    for cell, point in zip(cells, points[:, 0], strict=True):
        if np.isnan(point) and not is_missing(cell):
            raise ValueError(f"grid has {show(cell)} for the column {name!r}, where the fit never saw that.")
    return points[:, 0].astype(np.float64)


def decode(schema: Schema, j: int, points: np.ndarray) -> np.ndarray:
    """Encoded points as the user's own levels, dates or numbers. Dates are in UTC, and say so if the fit's were not."""
    is_absent, kind = np.isnan(points), schema.kinds[j]
    if j in schema.categories or kind == BOOLEAN and np.isin(points[~is_absent], (0, 1)).all():
        levels = np.array([*schema.categories.get(j, (False, True)), np.nan if kind in TIMES else None], object)
        points = levels[np.where(is_absent, -1, points).astype(np.intp)]
    if kind in TIMES:
        points = points.astype(np.float64).round().astype("datetime64[us]" if kind == DATETIME else "timedelta64[us]")
    return marked_as_utc(points) if schema.zones.get(j) else points


def marked_as_utc(times: np.ndarray) -> np.ndarray:
    """Times in UTC as objects that have that zone. Without one, a model would read them in the zone of its fit."""
    return np.array([time and time.replace(tzinfo=dt.UTC) for time in times.tolist()], object)


def name_point(schema: Schema, j: int, point: float) -> str:
    """An encoded point as a short label."""
    if np.isnan(point):
        return "missing"
    return f"{point:.7g}" if schema.kind(j) == "number" else shorten(printable(schema.format_value(j, point)), 24)
