"""Writes encoded values into the blank cells of a user's table."""

import datetime as dt
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastforest.data.frames.cell_formats import CellFormat, learn_format, level_to_cell, number_to_cell, type_of_cells
from fastforest.data.frames.cells import (
    BOOLEAN,
    DATETIME,
    MIXED,
    NUMBER,
    TEXTS,
    Level,
    is_missing,
    kind_of,
    plain_value,
)
from fastforest.data.frames.columns import Cells, Column
from fastforest.data.frames.records import as_records
from fastforest.data.frames.series import AT_FIT
from fastforest.data.frames.spellings import is_marker
from fastforest.data.frames.tables import open_records, open_table
from fastforest.data.frames.writing import NewCells, replace_cells
from fastforest.data.frames.zones import NO_ZONE, UTC
from fastforest.data.schema import Schema

_TEXT_DTYPES = ("str", "large_string")  # The names of the dtypes of text start like this in every library.


def learn_formats(X: Any, schema: Schema, matrix: np.ndarray) -> list[CellFormat]:
    """How each column of a fit's table writes its cells. `matrix` is the table, encoded."""
    return [
        learn_format(column, schema.kinds[j], None if j in schema.categories else matrix[:, j])
        for j, column, _ in _open_columns(X, schema, np.ones(schema.n_features, bool))
    ]


def fill_blanks(X: Any, schema: Schema, formats: Sequence[CellFormat], matrix: np.ndarray, filled: np.ndarray) -> Any:
    """A copy of X whose blanks have the values of `filled`, where that has one. `matrix` is X, encoded."""
    is_open, changes = np.isnan(matrix) & ~np.isnan(filled), {}
    for j, column, dtype_name in _open_columns(X, schema, is_open.any(axis=0)):
        rows = np.flatnonzero(is_open[:, j])
        if j in schema.categories:  # An unseen level is encoded as a blank is, but it stays.
            rows = rows[_are_blank(column, rows, has_markers=schema.kinds[j] not in TEXTS)]
        if not len(rows):
            continue
        # Where no dtype says what the cells are, they are as at fit, and so do not depend on the other rows.
        own_type = "text" if dtype_name.startswith(_TEXT_DTYPES) else type_of_cells(column)
        own_type = None if dtype_name == "object" else own_type
        replaces_dtype = len(rows) == len(matrix) and not _can_hold(column, dtype_name, schema.kinds[j])
        form = formats[j] if own_type is None or replaces_dtype else formats[j]._replace(type=own_type)
        cells = _make_cells(filled[rows, j], schema, j, form, Cells([]) if replaces_dtype else column)
        changes[j] = NewCells(schema.describe(j), rows, cells, replaces_dtype)
    return replace_cells(X, changes, record_keys(schema), schema.name_tuple)


def record_keys(schema: Schema) -> tuple[str, ...]:
    return tuple(map(schema.name, range(schema.n_features)))


def _open_columns(X: Any, schema: Schema, is_wanted: np.ndarray) -> Iterator[tuple[int, Column | Cells, str]]:
    """The position of each wanted column, the column, and the name of its dtype in lower case."""
    if records := as_records(X):
        table = open_records(records, record_keys(schema), schema.name_tuple, "")
    else:
        table = open_table(X, "", schema.name_tuple)
    for j, series in enumerate(table.series()):
        if is_wanted[j]:
            dtype = "object" if records else series.dtype if hasattr(series, "dtype") else series.type
            yield j, table.open_column(series, AT_FIT), str(dtype).lower()


def _are_blank(column: Column | Cells, rows: np.ndarray, *, has_markers: bool) -> np.ndarray:
    if isinstance(column, Column):
        return ~column.is_present()[rows]
    positions = rows if column.codes is None else column.codes[rows]
    cells = (None if position < 0 else column.values[position] for position in positions.tolist())
    return np.array([_is_blank(cell, has_markers) for cell in cells])


def _is_blank(cell: Any, has_markers: bool) -> bool:
    """Whether a cell that is no level of the fit was encoded as a missing value, and not as an unseen level."""
    if isinstance(cell, str):
        return is_marker(cell) if has_markers else not cell
    return is_missing(cell)


def _can_hold(column: Column | Cells, dtype_name: str, kind: str) -> bool:
    """Whether the dtype of an empty column suits its kind. A reader that has seen no value may give floats or nulls."""
    if isinstance(column, Column):
        return column.kind == kind or (column.kind, kind) == (NUMBER, BOOLEAN)
    return not dtype_name.startswith("null")


def _make_cells(values: np.ndarray, schema: Schema, j: int, form: CellFormat, column: Column | Cells) -> Any:
    """Encoded values of column j as cells of this format, for that column."""
    kind, levels, zone = schema.kinds[j], schema.categories.get(j), schema.zones.get(j, UTC)
    dtype: Any = column.values.dtype if isinstance(column, Column) else np.dtype(object)
    if levels is None and dtype.kind == "f":
        return values.astype(dtype)
    if levels is None and dtype == "m8[ns]" and form.precision is None:  # Python's durations have no nanoseconds.
        return (values * 1000).round().astype(np.int64).view(dtype)
    if levels is None and dtype.kind in "iu":  # The float just below the limit is one that the dtype holds.
        values = values.clip(np.iinfo(dtype).min, np.nextafter(float(np.iinfo(dtype).max), 0))
    if isinstance(column, Column) and column.kind == DATETIME and column.zone != NO_ZONE:
        zone = UTC  # The library converts it to the column's own zone.
    distinct, positions = np.unique(values, return_inverse=True)
    try:
        if levels is None:
            cells = [number_to_cell(value, kind, form, zone) for value in distinct.tolist()]
        else:
            known, wanted = _cells_by_level(column, form), [levels[int(code)] for code in distinct]
            if kind == MIXED and isinstance(column, Cells) and (column.is_category or column.codes is None):
                known = dict(zip(wanted, wanted, strict=True))
            cells = [known[each] if each in known else level_to_cell(each, kind, form, zone) for each in wanted]
    except OverflowError:
        raise ValueError(f"{schema.describe(j)} needs a time outside the years 1 to 9999 for a blank.") from None
    if isinstance(column, Column) and column.kind == DATETIME and column.zone == NO_ZONE and form.type == "datetime":
        cells = [cell.replace(tzinfo=None) if isinstance(cell, dt.datetime) else cell for cell in cells]
    return [cells[position] for position in positions.tolist()]


def _cells_by_level(column: Column | Cells, form: CellFormat) -> dict[Level, Any]:
    """A column's categories, or its objects that cannot be made from their text, such as intervals."""
    if isinstance(column, Column) or not (column.is_category or form.type == "other"):
        return {}
    return {plain_value(cell, kind_of(cell), "X"): cell for cell in dict.fromkeys(column.values)}
