"""Whatever a user passes as X, opened as one kind of table."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from narwhals import dependencies as libraries
from scipy import sparse

from fastforest.data.frames.cells import BOOLEAN, NUMBER
from fastforest.data.frames.columns import Cells, Column, float_dtype, has_large_values
from fastforest.data.frames.names import (
    Names,
    check_labels,
    describe_column,
    feature_names,
    labels_as_text,
    report_other_names,
)
from fastforest.data.frames.records import record_columns
from fastforest.data.frames.series import AT_FIT, ReadOptions, as_array, list_index, open_pandas_series, open_series
from fastforest.data.frames.sparse import read_sparse
from fastforest.data.limits import check_shape

_BLOCK_CELLS = 1 << 16  # Columns are written into rows a block at a time, so that the block stays in the cache.
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")  # as pandas and Dask name it for Arrow


def _open_any(series: Any, options: ReadOptions) -> Column | Cells:
    return series if isinstance(series, Cells) else open_series(series, "A column of X", options)


class Table(NamedTuple):
    """The columns of X, to be read one by one. Where all are plain numbers, `numbers` also holds them at once."""

    shape: tuple[int, ...]
    names: Names
    series: Callable[[], Iterable]  # It gives each column in its library's own form.
    numbers: Any = None  # a float matrix, dense or sparse
    kinds: str = ""  # the kind of each column of `numbers`
    has_wide_integers: bool = False  # Whether 64-bit integers were converted for `numbers`, which may round them.
    open_column: Callable[[Any, ReadOptions], Column | Cells] = _open_any  # It reads one item of `series`.
    labels: Names = None  # the text of a frame's labels, where they are no strings and so no names

    def describe(self, j: int) -> str:
        return describe_column(self.names, j)

    def columns(self, options: Sequence[ReadOptions] | None = None) -> Iterator[Column | Cells]:
        return map(self.open_column, self.series(), repeat(AT_FIT) if options is None else options)


def as_frame(data: Any) -> Any:
    """The pandas, Polars or PyArrow frame that `data` is, or None."""
    if isinstance(data, np.ndarray | list | tuple):
        return None
    if libraries.is_pandas_dataframe(data):
        return data
    pyarrow = libraries.get_pyarrow()
    if pyarrow and isinstance(data, pyarrow.RecordBatch):
        data = pyarrow.table(data)
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"A lazy {type(data).__name__} must be collected first; for Dask, see fastforest.dask.")
    if not isinstance(frame, nw.DataFrame):
        return None
    is_known = frame.implementation.is_polars() or frame.implementation.is_pyarrow()
    return frame.to_native() if is_known else frame.to_pandas()


def frame_series(frame: Any, j: int) -> Any:
    if libraries.is_pandas_dataframe(frame):
        return frame.iloc[:, j]
    return frame.to_series(j) if libraries.is_polars_dataframe(frame) else frame.column(j)


def without_index(frame: Any, keep: Names = None) -> Any:
    """A frame without the columns in which Arrow or Parquet holds pandas' index, except those that a fit had."""
    if libraries.is_pandas_dataframe(frame):
        return frame
    if libraries.is_polars_dataframe(frame):
        names, index = frame.columns, []
    else:
        names, index = frame.column_names, (frame.schema.pandas_metadata or {}).get("index_columns", [])
    dropped = [name for name in names if name in index or (name[:2] == "__" and _UNNAMED_INDEX.fullmatch(name))]
    dropped = [name for name in dropped if name not in (keep or ())]
    return frame.drop(dropped) if dropped else frame


def open_table(X: Any, owner: str, fitted_names: Names = None) -> Table:
    if isinstance(X, np.ndarray):
        return _open_array(X if isinstance(X, np.ma.MaskedArray) else np.asarray(X), owner)
    if sparse.issparse(X):
        check_shape(X.shape, owner)
        matrix = read_sparse(X)
        return Table(X.shape, None, series=tuple, numbers=matrix, kinds=NUMBER * X.shape[1])
    frame = as_frame(X)
    if frame is not None:
        return _open_frame(without_index(frame, fitted_names), owner)
    array = as_array(X, "X")
    if isinstance(X, list | tuple) and array.dtype == np.float64 and has_large_values(array):
        array = np.array(X, dtype=object)  # NumPy has rounded any large integers that stand beside floats.
    return _open_array(array, owner)


def open_like_fitted(X: Any, names: Names, n_columns: int, owner: str, labels: Names = None) -> Table:
    """`open_table`, for a table that must have the columns of a fit."""
    table = open_table(X, owner, names)
    fitted, given = names or labels or (), table.names or table.labels or ()
    has_labels = [labels is not None, table.labels is not None]
    # Labels are compared with names only if some are equal, as after a CSV file has turned the labels into text.
    if all(has_labels) or (any(has_labels) and not set(fitted).isdisjoint(given)):
        if len(fitted) == len(given):
            check_labels(fitted, given)
    elif table.names != names:
        report_other_names(names, table.names, X, owner)
    if table.shape[1] != n_columns:
        raise ValueError(f"X has {table.shape[1]} features, but {owner} is expecting {n_columns} features as input.")
    return table


def open_records(records: Sequence[Mapping], keys: tuple[str, ...], names: Names, owner: str) -> Table:
    shape = len(records), len(keys)
    check_shape(shape, owner)
    return Table(shape, names, lambda: map(Cells, record_columns(records, keys)))


def stack_columns(columns: list[np.ndarray]) -> np.ndarray:
    """The C-ordered matrix of float columns, as narrow as they allow."""
    n_rows = len(columns[0])
    matrix = np.empty((n_rows, len(columns)), dtype=np.result_type(*{column.dtype for column in columns}))
    block = max(_BLOCK_CELLS // len(columns), 1024)
    for start in range(0, n_rows, block):
        for j, column in enumerate(columns):
            matrix[start : start + block, j] = column[start : start + block]
    return matrix


def _open_array(array: np.ndarray, owner: str) -> Table:
    fields = array.dtype.names
    if fields and array.ndim == 1:
        check_shape((len(array), len(fields)), owner)
        return Table((len(array), len(fields)), fields, lambda: (array[field] for field in fields))
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported: X holds complex numbers.")
    check_shape(array.shape, owner)
    if not _is_plain(array.dtype) or isinstance(array, np.ma.MaskedArray):
        return Table(array.shape, None, lambda: array.T)
    numbers = array.astype(float_dtype(array.dtype), copy=not array.flags.aligned)
    kinds = _plain_kind(array.dtype) * array.shape[1]
    return Table(array.shape, None, lambda: array.T, numbers, kinds, has_wide_integers=_is_wide_integer(array.dtype))


def _open_frame(frame: Any, owner: str) -> Table:
    check_shape(frame.shape, owner)
    if libraries.is_polars_dataframe(frame):
        return Table(frame.shape, feature_names(frame.columns), frame.get_columns)
    if not libraries.is_pandas_dataframe(frame):
        return Table(frame.shape, feature_names(frame.column_names), frame.itercolumns)
    names = feature_names(labels := list_index(frame.columns))
    table = Table(
        frame.shape,
        names,
        lambda: (series for _, series in frame.items()),
        open_column=open_pandas_series,
        labels=labels_as_text(labels) if names is None else None,
    )
    dtypes = frame.dtypes.tolist()
    if not all(isinstance(dtype, np.dtype) for dtype in dtypes) or not all(map(_is_plain, set(dtypes))):
        return table
    dtype = np.result_type(*map(float_dtype, set(dtypes)))
    return table._replace(
        numbers=np.require(frame.to_numpy(dtype), requirements="A"),
        kinds="".join(map(_plain_kind, dtypes)),
        has_wide_integers=any(map(_is_wide_integer, set(dtypes))),
    )


def _is_plain(dtype: np.dtype) -> bool:
    return dtype.kind in "biuf" and dtype.itemsize <= 8


def _plain_kind(dtype: np.dtype) -> str:
    return BOOLEAN if dtype.kind == "b" else NUMBER


def _is_wide_integer(dtype: np.dtype) -> bool:
    return dtype.kind in "iu" and dtype.itemsize == 8
