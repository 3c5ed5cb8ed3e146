"""A copy of a user's table with some cells replaced, in its own library and with its own dtypes.

No other cell is converted on the way, so each keeps its bits.
"""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from narwhals import dependencies as libraries

from fastforest.data.frames.columns import has_large_values
from fastforest.data.frames.names import Names
from fastforest.data.frames.records import as_records
from fastforest.data.frames.series import as_array, in_plain_layout
from fastforest.data.frames.tables import as_frame, without_index


class NewCells(NamedTuple):
    """What some rows of one column are to hold."""

    subject: str  # how errors name the column
    rows: np.ndarray
    cells: Any  # a list, or an array of numbers
    replaces_dtype: bool = False  # These are all the rows, and the column's dtype cannot hold them.


def replace_cells(X: Any, changes: Mapping[int, NewCells], keys: tuple[str, ...], names: Names) -> Any:
    """`changes` go by the position of the column. `keys` are those of a record, and `names` those of the fit."""
    if records := as_records(X):
        copies = list(map(dict, records))
        for j, change in changes.items():
            cells = change.cells.tolist() if isinstance(change.cells, np.ndarray) else change.cells
            for row, cell in zip(change.rows.tolist(), cells, strict=True):
                copies[row][keys[j]] = cell
        return copies[0] if isinstance(X, Mapping) else copies
    if (frame := as_frame(X)) is None:
        return _replace_in_array(X, changes)
    if libraries.is_pandas_dataframe(frame):
        result = frame.copy()
        for j, change in changes.items():
            array = _replace_in_column(_replace_in_pandas, frame.iloc[:, j], change)
            result.isetitem(j, libraries.get_pandas().Series(array, frame.index, array.dtype))
        return result
    labels = nw.from_native(without_index(frame, names)).columns
    if libraries.is_polars_dataframe(frame):
        return frame.with_columns(_replace_in_column(_replace_in_polars, frame[labels[j]], changes[j]) for j in changes)
    for j, change in changes.items():
        place = frame.schema.get_field_index(labels[j])
        column = _replace_in_column(_replace_in_arrow, frame.column(place), change)
        frame = frame.set_column(place, frame.field(place).with_type(column.type), column)
    return frame.combine_chunks().to_batches()[0] if isinstance(X, libraries.get_pyarrow().RecordBatch) else frame


def in_library(data: Any, library: str, names: Names) -> Any:
    """A frame as one of "pandas" or "polars", for scikit-learn's `set_output`. Anything else comes back as it is.

    scikit-learn itself would build that frame from rows, which loses the types or fails.
    """
    if library not in ("pandas", "polars") or (frame := as_frame(data)) is None:
        return data
    if library == "pandas" and libraries.is_pandas_dataframe(frame):
        return frame
    columns = nw.from_native(without_index(frame, names))
    return columns.to_pandas() if library == "pandas" else columns.to_polars()


def _replace_in_column(replace: Any, series: Any, change: NewCells) -> Any:
    polars = libraries.get_polars()
    errors = (
        TypeError,
        ValueError,
        OverflowError,
        NotImplementedError,
        *([polars.exceptions.PolarsError] if polars else []),
    )
    try:
        return replace(series, change)
    except errors:
        # The library's own message may quote a level of the fit.
        raise ValueError(
            f"{change.subject} has a dtype that cannot hold the values for its blanks. Give it the dtype that it had "
            "at fit, with all its categories if they are ordered."
        ) from None


def _replace_in_array(X: Any, changes: Mapping[int, NewCells]) -> np.ndarray:
    array = as_array(X, "X")
    if isinstance(X, list | tuple) and array.dtype.kind == "f" and has_large_values(array):
        objects = np.array(X, dtype=object)  # NumPy rounds large integers that stand beside floats.
        array = array if ((objects == array) | np.isnan(array)).all() else objects
    if fields := array.dtype.names:
        dtypes = [
            _dtype_for(array.dtype[field], [changes[j]] if j in changes else []) for j, field in enumerate(fields)
        ]
        result = array.astype(list(zip(fields, dtypes, strict=True)))
    else:
        result = array.astype(_dtype_for(array.dtype, list(changes.values())))
    if isinstance(result, np.ma.MaskedArray):
        result.soften_mask()
    for j, change in changes.items():
        _replace_in_column(_assign, result[fields[j]] if fields else result[:, j], change)
    return result


def _dtype_for(dtype: np.dtype, changes: list[NewCells]) -> np.dtype:
    """NumPy would cut a text to the width of its array without a word."""
    if any(change.replaces_dtype for change in changes):
        return np.dtype(object)
    if dtype.kind not in "US":
        return dtype
    return np.result_type(dtype, *(np.array(change.cells, dtype.kind).dtype for change in changes))


def _assign(column: np.ndarray, change: NewCells) -> None:
    column[change.rows] = change.cells


def _replace_in_pandas(series: Any, change: NewCells) -> Any:
    pandas, dtype = libraries.get_pandas(), series.dtype
    if change.replaces_dtype:
        return pandas.Series(change.cells).array
    if isinstance(dtype, pandas.ArrowDtype):
        return pandas.arrays.ArrowExtensionArray(_replace_in_arrow(series.array.__arrow_array__(), change))
    if isinstance(dtype, pandas.SparseDtype):
        return pandas.arrays.SparseArray(_replace_in_pandas(series.sparse.to_dense(), change), dtype=dtype)
    array = series.to_numpy(copy=True) if isinstance(dtype, np.dtype) else series.array.copy()
    is_category = isinstance(dtype, pandas.CategoricalDtype)
    if is_category and (lacking := _lacking_categories(change.cells, dtype.categories, dtype.ordered)):
        array = array.add_categories(lacking)
    array[change.rows] = pandas.array(change.cells, dtype=array.dtype)
    return array


def _replace_in_polars(series: Any, change: NewCells) -> Any:
    polars, dtype = libraries.get_polars(), series.dtype
    if change.replaces_dtype:
        return polars.Series(series.name, change.cells)
    if dtype in (polars.Datetime, polars.Duration) or isinstance(change.cells, np.ndarray):
        new = polars.Series(series.name, change.cells).cast(dtype)
    else:
        new = polars.Series(series.name, _with_scale(change.cells, getattr(dtype, "scale", None)), dtype)
    return polars.concat([series, new]).gather(_positions(len(series), change.rows))


def _replace_in_arrow(column: Any, change: NewCells) -> Any:
    pyarrow, dtype, cells = libraries.get_pyarrow(), column.type, change.cells
    if change.replaces_dtype:
        return pyarrow.array(cells)
    if pyarrow.types.is_dictionary(dtype):
        return _replace_in_dictionary(column.combine_chunks(), change)
    if (plain := in_plain_layout(column)) is not column:
        return pyarrow.array(_replace_in_arrow(pyarrow.chunked_array([plain]), change).to_pylist(), dtype)
    if getattr(dtype, "extension_name", "").startswith("pandas."):
        return pyarrow.array(_replace_in_pandas(column.to_pandas(), change), dtype)
    new = pyarrow.array(_with_scale(cells, getattr(dtype, "scale", None)), dtype)
    return pyarrow.chunked_array([*column.chunks, new]).take(_positions(len(column), change.rows))


def _replace_in_dictionary(array: Any, change: NewCells) -> Any:
    pyarrow, dtype, dictionary = libraries.get_pyarrow(), array.type, array.dictionary
    is_extension = isinstance(dtype.value_type, pyarrow.BaseExtensionType)
    categories = dictionary.to_pandas().tolist() if is_extension else dictionary.to_pylist()
    if lacking := _lacking_categories(change.cells, categories, dtype.ordered):
        dictionary = pyarrow.concat_arrays([dictionary, pyarrow.array(lacking, dtype.value_type)])
    codes = {category: code for code, category in enumerate(categories + lacking)}
    new = change._replace(cells=[codes[cell] for cell in change.cells])
    indices = _replace_in_arrow(pyarrow.chunked_array([array.indices]), new).combine_chunks()
    return pyarrow.DictionaryArray.from_arrays(indices, dictionary, ordered=dtype.ordered)


def _lacking_categories(cells: Any, categories: Any, is_ordered: bool) -> list:
    known = set(categories)
    lacking = [cell for cell in dict.fromkeys(cells) if cell not in known]
    if lacking and is_ordered:
        raise ValueError("A new category would have no place in the order.")
    return lacking


def _with_scale(cells: Any, scale: int | None) -> Any:
    """Decimals with as many places as their dtype has."""
    return cells if scale is None else [Decimal(f"{cell:.{scale}f}") for cell in cells]


def _positions(n_rows: int, rows: np.ndarray) -> np.ndarray:
    """Where each row's cell stands, once the new cells of `rows` are appended to the column."""
    positions = np.arange(n_rows)
    positions[rows] = n_rows + np.arange(len(rows))
    return positions
