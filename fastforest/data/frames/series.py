"""Columns of pandas, Polars and PyArrow. Each library finds its own distinct strings, far quicker than Python does."""

from typing import Any, NamedTuple

import numpy as np
from narwhals import dependencies as libraries

from fastforest.data.frames.cells import BOOLEAN, NUMBER
from fastforest.data.frames.columns import Cells, Column, factorize_present, infer_kind, open_array
from fastforest.data.frames.zones import name_zone

_PANDAS_EXTENSIONS = ("pandas.interval", "pandas.period")  # Arrow and Polars know these dtypes by name.
# Below this many rows, Python looks up the strings in less time than Polars takes to plan its search for distinct ones.
_FEW_ROWS = 1000


class ReadOptions(NamedTuple):
    """How a fitted model wants a column to be read. The defaults are those of a fit."""

    used_levels_only: bool = False  # Declared levels that no row has may be left out.
    periods_as_text: bool = False  # The fit saw periods as levels, and so knows them by their text.
    extensions_as_stored: bool = False  # Release 0.1 fitted Arrow's periods as integers, and its intervals as pairs.


AT_FIT = ReadOptions()


def read_series(series: Any, subject: str) -> Column:
    """Any 1-D sequence, with the one kind that fits all its cells. `subject` names it in errors."""
    return infer_kind(open_series(series, subject), subject)


def open_series(series: Any, subject: str, options: ReadOptions = AT_FIT) -> Column | Cells:
    """Any 1-D sequence: a Column if its dtype gives its kind, or else its Cells."""
    if libraries.is_pandas_series(series):
        return open_pandas_series(series, options)
    if libraries.is_polars_series(series):
        return _open_polars(series, options)
    if _is_arrow(series):
        return _open_arrow(series, options)
    array = as_array(series, subject)
    if array.ndim != 1:
        raise ValueError(f"{subject} must be one column of values, not an array of shape {array.shape}.")
    return open_array(array)


def as_array(values: Any, subject: str) -> np.ndarray:
    """Like np.asarray, but masks and nulls stay, and numbers in a list do not turn into strings beside strings."""
    if isinstance(values, np.ma.MaskedArray):
        return values
    try:
        array = np.asarray(decode_series(values))
    except ValueError as error:
        raise ValueError(f"The rows of {subject} must have one length, and one value in each cell: {error}") from None
    if isinstance(values, list | tuple) and array.dtype.kind in "USm":
        objects = np.array(values, dtype=object)
        if len(set(map(type, objects.flat))) > 1:
            return objects
    return array


def decode_series(series: Any) -> Any:
    """A column in a form that np.asarray reads rightly. Anything that it already reads rightly comes back as it is.

    NumPy would turn the nulls of an Arrow dictionary into one of its values, and periods into integers.
    """
    if libraries.is_pandas_series(series) and isinstance(series.dtype, libraries.get_pandas().ArrowDtype):
        arrow = libraries.get_pyarrow().array(series.array)
        is_encoded = libraries.get_pyarrow().types.is_dictionary(arrow.type) or _has_newer_layout(arrow.type)
        return decode_series(arrow) if is_encoded else series
    if libraries.is_polars_series(series):
        if _is_wider_than_numpy(series.dtype):
            return np.array(series.to_list(), dtype=object)
        series = series.to_arrow() if _is_polars_extension(series.dtype) else series
    if not _is_arrow(series):
        return series
    pyarrow = libraries.get_pyarrow()
    if _has_newer_layout(series.type):
        series = in_plain_layout(series)
    if pyarrow.types.is_dictionary(series.type):
        decoded = [in_plain_layout(chunk.dictionary).take(chunk.indices) for chunk in _chunked(series).chunks]
        series = pyarrow.chunked_array(decoded, decoded[0].type if decoded else series.type.value_type)
    return series.to_pandas() if _is_arrow_extension(series.type) else series


def open_pandas_series(series: Any, options: ReadOptions) -> Column | Cells:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return open_array(np.asarray(series.values))
    array = series.array
    pandas = libraries.get_pandas()
    if isinstance(dtype, pandas.CategoricalDtype):
        levels, codes = dtype.categories, array.codes
        if options.used_levels_only and len(levels) > 2 * len(codes) + 100:
            used, codes = _used_codes(codes)
            levels = levels.take(used)
        return Cells(list_index(levels), codes, is_category=True, is_declared=True, is_ordered=bool(dtype.ordered))
    if _is_arrow_text(dtype) or isinstance(dtype, pandas.ArrowDtype):
        return _open_arrow(array.__arrow_array__(), options)
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return open_array(array.tz_convert(None).to_numpy(), name_zone(dtype.tz))
    if isinstance(dtype, pandas.PeriodDtype) and not options.periods_as_text:
        return open_array(array.to_timestamp().to_numpy())
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        filled = array.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return Column(BOOLEAN if dtype.kind == "b" else NUMBER, filled, array.isna())
    return open_array(np.asarray(array))


def list_index(index: Any) -> list:
    """Arrow lists its own strings several times as quickly as pandas does it."""
    return index.array.__arrow_array__().to_pylist() if _is_arrow_text(index.dtype) else index.tolist()


def _is_arrow_text(dtype: Any) -> bool:
    """Whether a pandas dtype is text that Arrow holds. `dtype.type` is not asked, as it fails for newer Arrow types."""
    is_text = dtype.name.startswith(("str", "large_string")) and not dtype.name.startswith("struct")
    return is_text and getattr(dtype, "storage", "python") != "python"


def _open_polars(series: Any, options: ReadOptions) -> Column | Cells:
    polars, dtype = libraries.get_polars(), series.dtype
    if dtype.is_float():
        return open_array(series.to_numpy())
    if dtype == polars.Boolean or (dtype.is_integer() and not _is_wider_than_numpy(dtype)):
        if not series.null_count():
            return open_array(series.to_numpy())
        return open_array(np.ma.array(series.fill_null(strategy="zero").to_numpy(), mask=series.is_null().to_numpy()))
    if options.used_levels_only and len(series) < _FEW_ROWS and dtype in (polars.String, polars.Categorical):
        return Cells(series.to_list())
    if dtype == polars.String:
        levels = [level for level in series.unique().to_list() if level is not None]
        return Cells(levels, _polars_codes(series.cast(polars.Enum(levels))))
    if dtype == polars.Enum:  # Polars compares and sorts an Enum by the order of its levels.
        return Cells(
            dtype.categories.to_list(), _polars_codes(series), is_category=True, is_declared=True, is_ordered=True
        )
    if dtype == polars.Categorical:
        # Its codes point into one pool of strings for all columns, so each level is read from a row that has it.
        used, codes = _used_codes(_polars_codes(series))
        rows = np.zeros(len(used) + 1, np.intp)  # The last entry is for the code -1.
        rows[codes] = np.arange(len(codes))
        return Cells(series[rows[:-1]].to_list(), codes, is_category=True)
    if dtype in (polars.Date, polars.Datetime, polars.Duration):
        return open_array(series.to_numpy(), name_zone(getattr(dtype, "time_zone", None)))
    if _is_polars_extension(dtype):
        return _open_arrow(series.to_arrow(), options)
    return Cells(series.to_list())


def _polars_codes(series: Any) -> np.ndarray:
    """The codes of an Enum or a Categorical as int32, with -1 for null."""
    codes = series.to_physical().to_numpy()
    return (np.fmax(codes, -1) if codes.dtype.kind == "f" else codes).astype(np.int32)  # Nulls come as NaN.


def _used_codes(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The codes that occur, and each row's position among them, or -1."""
    return factorize_present(codes, codes >= 0)


def _open_arrow(series: Any, options: ReadOptions) -> Column | Cells:
    chunks, types = _chunked(in_plain_layout(series)), libraries.get_pyarrow().types
    dtype = chunks.type
    if types.is_string(dtype) or types.is_large_string(dtype):
        encoded = chunks.dictionary_encode(null_encoding="encode")  # A level None is quicker than a code of -1.
        encoded = encoded.chunk(0) if encoded.num_chunks == 1 else encoded.combine_chunks()
        return Cells(encoded.dictionary.to_pylist(), encoded.indices.to_numpy())
    if types.is_dictionary(dtype):
        return _open_dictionary(chunks, options)
    if types.is_boolean(dtype) or types.is_integer(dtype):
        if not chunks.null_count:
            return open_array(chunks.to_numpy())
        filled = chunks.fill_null(False if types.is_boolean(dtype) else 0)
        return open_array(np.ma.array(filled.to_numpy(), mask=chunks.is_null().to_numpy()))
    if types.is_floating(dtype) or types.is_timestamp(dtype) or types.is_date(dtype) or types.is_duration(dtype):
        return open_array(chunks.to_numpy(), name_zone(getattr(dtype, "tz", None)))
    if _is_arrow_extension(dtype) and not options.extensions_as_stored:
        return open_pandas_series(chunks.to_pandas(), options)
    return Cells(chunks.to_pylist())


def _has_newer_layout(dtype: Any) -> bool:
    return str(dtype).startswith(("string_view", "binary_view", "run_end_encoded"))


def in_plain_layout(array: Any) -> Any:
    """The same values without Arrow's views and runs, which few functions of Arrow and pandas take."""
    if not _has_newer_layout(array.type):
        return array
    pyarrow = libraries.get_pyarrow()
    if pyarrow.types.is_run_end_encoded(array.type):
        return in_plain_layout(pyarrow.array(array.to_pylist(), array.type.value_type))
    return array.cast(pyarrow.large_string() if str(array.type) == "string_view" else pyarrow.large_binary())


def _open_dictionary(chunks: Any, options: ReadOptions) -> Cells:
    """The chunks' dictionaries are laid end to end, since Arrow cannot unite them past the range of their indices."""
    dtype, dictionaries, codes, start = chunks.type, [], [], 0
    through_pandas = _is_arrow_extension(dtype.value_type) and not options.extensions_as_stored
    previous = None
    for chunk in chunks.chunks:
        if previous is None or not chunk.dictionary.equals(previous):
            start += 0 if previous is None else len(previous)
            previous = chunk.dictionary
            dictionaries.append(previous.to_pandas().tolist() if through_pandas else previous.to_pylist())
        own = _arrow_codes(chunk.indices)
        codes.append(np.where(own < 0, -1, own + start) if start else own)
    # The chunks declare one order only if the longest dictionary holds each of the others, in their order.
    longest: list = max(dictionaries, key=len, default=[])
    is_ordered = bool(dtype.ordered) and all(_is_subsequence(levels, longest) for levels in dictionaries)
    leading = longest if is_ordered and len(dictionaries) > 1 else []
    levels = leading + [level for levels in dictionaries for level in levels]
    joined = np.concatenate(codes) if codes else np.empty(0, np.int32)
    shifted = np.where(joined < 0, -1, joined + len(leading)) if leading else joined
    return Cells(levels, shifted, is_category=True, is_declared=True, is_ordered=is_ordered)


def _is_subsequence(part: list, whole: list) -> bool:
    remaining = iter(whole)
    return all(item in remaining for item in part)


def _arrow_codes(indices: Any) -> np.ndarray:
    """Dictionary indices as int32, with -1 for null."""
    int32 = libraries.get_pyarrow().int32()
    indices = indices if indices.type == int32 else indices.cast(int32)
    return (indices.fill_null(-1) if indices.null_count else indices).to_numpy()


def _chunked(series: Any) -> Any:
    return series if libraries.is_pyarrow_chunked_array(series) else libraries.get_pyarrow().chunked_array([series])


def _is_arrow(series: Any) -> bool:
    pyarrow = libraries.get_pyarrow()
    return pyarrow is not None and isinstance(series, pyarrow.Array | pyarrow.ChunkedArray)


def _is_arrow_extension(dtype: Any) -> bool:
    return getattr(dtype, "extension_name", None) in _PANDAS_EXTENSIONS


def _is_wider_than_numpy(dtype: Any) -> bool:
    return type(dtype).__name__ in ("Int128", "UInt128")


def _is_polars_extension(dtype: Any) -> bool:
    return hasattr(dtype, "ext_name") and dtype.ext_name() in _PANDAS_EXTENSIONS
