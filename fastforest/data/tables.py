"""Whatever a user passes as X, opened as one kind of table."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from narwhals import dependencies as libraries
from scipy import sparse

from fastforest.data.columns import BOOLEAN, NUMBER, Column, float_dtype, has_large_values
from fastforest.data.compressed import read_sparse
from fastforest.data.limits import check_shape
from fastforest.data.series import as_array, read_series


class Table(NamedTuple):
    """Columns to read one by one; and all of them at once, where they are plain numbers."""

    shape: tuple[int, ...]
    names: tuple[str, ...] | None
    series: Callable[[int], Any]
    numbers: Any = None  # a float matrix, dense or sparse
    kinds: str = ""  # of `numbers`
    has_wide_integers: bool = False  # whether `numbers` came from 64-bit integers

    def describe(self, j: int) -> str:
        return describe_column(self.names, j)

    def column(self, j: int) -> Column:
        return read_series(self.series(j), self.describe(j))


def describe_column(names: Any, j: int) -> str:
    """How errors name a column."""
    return f"Column {j} ('x{j}') of X" if names is None else f"Column {names[j]!r} of X"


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


def open_table(X: Any, owner: str) -> Table:
    if isinstance(X, np.ndarray):
        return _open_array(X if isinstance(X, np.ma.MaskedArray) else np.asarray(X), owner)
    if sparse.issparse(X):
        check_shape(X.shape, owner)
        matrix = read_sparse(X)
        return Table(X.shape, None, lambda j: matrix[:, [j]].toarray()[:, 0], matrix, NUMBER * X.shape[1])
    frame = as_frame(X)
    if frame is not None:
        return _open_frame(frame, owner)
    array = as_array(X, "X")
    if isinstance(X, list | tuple) and array.dtype == np.float64 and has_large_values(array):
        array = np.array(X, dtype=object)  # NumPy has rounded any large integers that stand beside floats
    return _open_array(array, owner)


def _open_array(array: np.ndarray, owner: str) -> Table:
    fields = array.dtype.names
    if fields and array.ndim == 1:
        check_shape((len(array), len(fields)), owner)
        return Table((len(array), len(fields)), fields, lambda j: array[fields[j]])
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported: X holds complex numbers.")
    check_shape(array.shape, owner)
    if not _is_plain(array.dtype) or isinstance(array, np.ma.MaskedArray):
        return Table(array.shape, None, lambda j: array[:, j])
    numbers = array.astype(float_dtype(array.dtype), copy=not array.flags.aligned)
    kinds = _plain_kind(array.dtype) * array.shape[1]
    return Table(array.shape, None, lambda j: array[:, j], numbers, kinds, _is_wide_integer(array.dtype))


def _open_frame(frame: Any, owner: str) -> Table:
    check_shape(frame.shape, owner)
    is_pandas = libraries.is_pandas_dataframe(frame)
    names = _feature_names(frame.columns.tolist() if is_pandas else nw.from_native(frame).columns)
    table = Table(frame.shape, names, lambda j: frame_series(frame, j))
    if not is_pandas:
        return table
    dtypes = frame.dtypes.tolist()
    if not all(isinstance(dtype, np.dtype) for dtype in dtypes) or not all(map(_is_plain, set(dtypes))):
        return table
    dtype = np.result_type(*map(float_dtype, set(dtypes)))
    return table._replace(
        numbers=np.require(frame.to_numpy(dtype), requirements="A"),
        kinds="".join(map(_plain_kind, dtypes)),
        has_wide_integers=any(map(_is_wide_integer, set(dtypes))),
    )


def _feature_names(labels: Iterable) -> tuple[str, ...] | None:
    """As in scikit-learn, labels count as names only if all are strings."""
    labels = tuple(labels)
    types = set(map(type, labels))
    if not any(issubclass(cls, str) for cls in types):
        return None
    if not all(issubclass(cls, str) for cls in types):
        raise TypeError(
            "Feature names are only supported if all input features have string names, but your input has "
            f"{sorted(cls.__qualname__ for cls in types)} as feature name / column name types. Convert them all to "
            "strings, for example by X.columns = X.columns.astype(str)."
        )
    if len(set(labels)) < len(labels):
        name, count = Counter(labels).most_common(1)[0]
        raise ValueError(f"Expected unique column names, but X has {name!r} {count} times.")
    return tuple(map(str.__str__, labels))


def _is_plain(dtype: np.dtype) -> bool:
    return dtype.kind in "biuf" and dtype.itemsize <= 8


def _plain_kind(dtype: np.dtype) -> str:
    return BOOLEAN if dtype.kind == "b" else NUMBER


def _is_wide_integer(dtype: np.dtype) -> bool:
    return dtype.kind in "iu" and dtype.itemsize == 8
