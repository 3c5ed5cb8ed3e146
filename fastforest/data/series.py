"""Columns of pandas, Polars and PyArrow. Each library finds its own distinct strings, far quicker than Python does."""

from typing import Any

import numpy as np
from narwhals import dependencies as libraries

from fastforest.data.columns import Column, read_array, read_codes, read_objects


def as_array(values: Any, subject: str) -> np.ndarray:
    """Like np.asarray, but a mask stays, and numbers in a list do not turn into strings beside strings."""
    if isinstance(values, np.ma.MaskedArray):
        return values
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"The rows of {subject} must have one length, and one value in each cell: {error}") from None
    if isinstance(values, list | tuple) and array.dtype.kind in "USm":
        objects = np.array(values, dtype=object)
        if len(set(map(type, objects.flat))) > 1:
            return objects
    return array


def read_series(series: Any, subject: str) -> Column:
    """Any 1-D sequence. `subject` names it in errors."""
    if libraries.is_pandas_series(series):
        return _read_pandas(series, subject)
    if libraries.is_polars_series(series):
        return _read_polars(series, subject)
    pyarrow = libraries.get_pyarrow()
    if pyarrow and isinstance(series, pyarrow.Array | pyarrow.ChunkedArray):
        return _read_arrow(pyarrow.chunked_array([series]) if isinstance(series, pyarrow.Array) else series, subject)
    array = as_array(series, subject)
    if array.ndim != 1:
        raise ValueError(f"{subject} must be one column of values, not an array of shape {array.shape}.")
    return read_array(array, subject)


def _read_pandas(series: Any, subject: str) -> Column:
    pandas, dtype = libraries.get_pandas(), series.dtype
    if isinstance(dtype, np.dtype):
        return read_array(series.to_numpy(), subject)
    if isinstance(dtype, pandas.CategoricalDtype):
        column = read_codes(series.array.codes, dtype.categories.tolist(), subject, declared=True)
        return column._replace(is_ordered=bool(dtype.ordered))
    if isinstance(dtype, pandas.StringDtype) and dtype.storage != "python":
        codes, distinct = series.array.factorize()
        return read_codes(codes, distinct.tolist(), subject)
    if isinstance(dtype, pandas.ArrowDtype):
        return read_series(libraries.get_pyarrow().array(series.array), subject)
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return read_array(series.dt.tz_convert(None).to_numpy(), subject)
    if isinstance(dtype, pandas.PeriodDtype):
        return read_array(series.dt.to_timestamp().to_numpy(), subject)
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        filled = series.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return read_array(filled, subject)._replace(missing=series.array.isna())
    return read_array(np.asarray(series), subject)


def _read_polars(series: Any, subject: str) -> Column:
    polars, dtype = libraries.get_polars(), series.dtype
    if dtype in (polars.String, polars.Categorical, polars.Enum):
        declared = dtype == polars.Enum  # a Categorical shares its pool of strings with other columns
        if not declared:
            series = series.cast(polars.String)
            series = series.cast(polars.Enum(series.drop_nulls().unique()))
        codes = series.to_physical().cast(polars.Int32).fill_null(-1).to_numpy()
        column = read_codes(codes, series.dtype.categories.to_list(), subject, declared=declared)
        return column._replace(is_ordered=declared)
    if dtype == polars.Boolean or (dtype.is_integer() and "128" not in str(dtype)):
        missing = series.is_null().to_numpy() if series.null_count() else None
        return read_array(series.fill_null(strategy="zero").to_numpy(), subject)._replace(missing=missing)
    if dtype.is_float() or dtype in (polars.Date, polars.Datetime, polars.Duration):
        return read_array(series.to_numpy(), subject)
    return read_objects(series.to_list(), subject)


def _read_arrow(chunks: Any, subject: str) -> Column:
    pyarrow, dtype = libraries.get_pyarrow(), chunks.type
    types = pyarrow.types
    declared = types.is_dictionary(dtype)
    if declared or types.is_string(dtype) or types.is_large_string(dtype):
        encoded = chunks.dictionary_encode().combine_chunks()
        codes = encoded.indices.cast(pyarrow.int32()).fill_null(-1).to_numpy()
        column = read_codes(codes, encoded.dictionary.to_pylist(), subject, declared=declared)
        return column._replace(is_ordered=declared and dtype.ordered)
    if types.is_boolean(dtype) or types.is_integer(dtype):
        missing = chunks.is_null().to_numpy() if chunks.null_count else None
        filled = chunks.fill_null(False if types.is_boolean(dtype) else 0)
        return read_array(filled.to_numpy(), subject)._replace(missing=missing)
    if types.is_floating(dtype) or types.is_timestamp(dtype) or types.is_date(dtype) or types.is_duration(dtype):
        return read_array(chunks.to_numpy(), subject)
    return read_objects(chunks.to_pylist(), subject)
