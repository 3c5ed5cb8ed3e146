"""The y of a fit or a score: its outputs, as class codes or as numbers."""

from typing import Any, NamedTuple

import numpy as np
from narwhals import dependencies as libraries
from scipy import sparse

from fastforest.data.frames.cells import BOOLEAN, KIND_WORDS, NUMBER, is_missing
from fastforest.data.frames.series import as_array, decode_series, read_series
from fastforest.data.frames.tables import as_frame, frame_series
from fastforest.data.labels import find_classes, read_labels, refuse_missing, refuse_non_finite_targets
from fastforest.data.limits import MAX_CLASSES, check_limit
from fastforest.exceptions import warn_at_caller


class SparseTarget(TypeError, ValueError):
    """The error for a sparse y. It has two bases, since scikit-learn's trees raise one and its forests the other."""


class Targets(NamedTuple):
    values: np.ndarray  # C-contiguous (rows, outputs): int32 class codes, or float64
    classes: list[np.ndarray] | None  # the sorted labels of each output; None for regression
    unit: str | None = None  # the unit to which durations were converted


def encode_classes(y: Any, n_rows: int, owner: str = "") -> Targets:
    outputs = [read_labels(column) for column in split_outputs(y, n_rows, owner)]
    classes = [labels for labels, _ in outputs]
    most_classes = max(map(len, classes))
    check_limit(most_classes, MAX_CLASSES, "y", "classes")
    if n_rows > 20 and most_classes > round(0.5 * n_rows):
        message = (
            "The number of unique classes is greater than 50% of the number of samples. `y` could represent a "
            "regression problem, not a classification problem."
        )
        warn_at_caller(UserWarning(message))
    if len({labels.dtype for labels in classes}) > 1:  # The predictions of all outputs stand in one array.
        is_numeric = all(labels.dtype.kind in "biuf" for labels in classes)
        dtype = np.result_type(*classes) if is_numeric else object
        # NumPy would turn nanoseconds into integers, so such times are kept as its own scalars.
        classes = [
            np.fromiter(labels, object) if labels.dtype.str.endswith("[ns]") else labels.astype(dtype)
            for labels in classes
        ]
    return Targets(_side_by_side([codes for _, codes in outputs]), classes)


def encode_numbers(y: Any, n_rows: int | None, owner: str = "") -> Targets:
    """Regression targets as float64. They may be a view of the caller's array."""
    return Targets(_side_by_side([_read_numbers(column) for column in split_outputs(y, n_rows, owner)]), None)


def read_number_column(column: Any, subject: str, rule: str = "must hold numbers") -> np.ndarray:
    """A column of finite numbers or booleans that goes with y, as float64. `subject` and its `rule` make the error."""
    read = read_series(column, subject)
    if read.count_missing():
        raise ValueError(f"{subject} is missing in row {read.is_present().argmin()}: drop such rows.")
    if read.kind not in (NUMBER, BOOLEAN) and len(read.values):
        raise ValueError(f"{subject} {rule}. But it holds {KIND_WORDS[read.kind]}.")
    values = read.to_floats() if read.levels is None else np.array(read.levels, np.float64)[read.values]
    if np.isinf(values).any():
        raise ValueError(f"{subject} is infinite in row {np.isinf(values).argmax()}.")
    return values.astype(np.float64)


def match_classes(y: Any, classes: np.ndarray, n_rows: int) -> np.ndarray:
    """The int32 codes of one output's labels, with -1 for a label that is not among the classes."""
    labels, codes = read_labels(only_output(y, n_rows))
    return find_classes(labels, classes)[codes]


def match_outputs(y: Any, classes: list[np.ndarray], n_rows: int) -> np.ndarray:
    """`match_classes` of every output, as (rows, outputs). Any metric can score these codes."""
    columns = split_outputs(y, n_rows)
    if len(columns) != len(classes):
        raise ValueError(f"y has {len(columns)} outputs, but had {len(classes)} at fit.")
    return _side_by_side([match_classes(*output, n_rows) for output in zip(columns, classes, strict=True)])


def split_outputs(y: Any, n_rows: int | None, owner: str = "") -> list:
    """The columns of y, each a 1-D array or a pandas series. Without `n_rows`, any length will do."""
    if y is None:
        raise ValueError(f"This {owner or 'estimator'} requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise SparseTarget("sparse multilabel-indicator for y is not supported. Pass it dense, by y.toarray().")
    if libraries.is_pandas_series(y):
        shape, columns = y.shape, [_as_column(y)]
    elif (frame := as_frame(y)) is not None:
        shape, columns = frame.shape, [_as_column(frame_series(frame, k)) for k in range(frame.shape[1])]
    else:
        if np.ma.is_masked(y) and y.ndim:
            refuse_missing(y.mask.reshape(len(y), -1).any(axis=1))
        array = np.asarray(as_array(y, "y"))
        shape, columns = array.shape, [array]
        if array.ndim == 2 and n_rows in (None, len(array)):
            columns = list(array.T)
    if len(shape) not in (1, 2) or 0 in shape[1:]:
        raise ValueError(f"y should be a 1d array, or a 2d array with a column for each output, got shape {shape}.")
    if n_rows not in (None, shape[0]):
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: [{n_rows}, {shape[0]}]. "
            f"X has {n_rows} rows and y has {shape[0]}."
        )
    return columns


def only_output(y: Any, n_rows: int) -> Any:
    columns = split_outputs(y, n_rows)
    if len(columns) != 1:
        raise ValueError(f"y should be a 1d array here, but it has {len(columns)} outputs.")
    return columns[0]


def _as_column(series: Any) -> Any:
    series = decode_series(series)
    return series if libraries.is_pandas_series(series) else np.asarray(series)


def _read_numbers(column: Any) -> np.ndarray:
    values = np.asarray(column)
    if values.dtype.kind in "mM":
        raise ValueError("y must hold numbers for regression: convert its dates or durations to a unit first.")
    if values.dtype.kind not in "biufc":
        refuse_missing(np.fromiter(map(is_missing, values.tolist()), bool))
        try:
            values = values.astype(np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"y must hold numbers for regression: {error}") from None
    if values.dtype.kind != "c":
        values = np.require(values, np.float64, "A")
    refuse_non_finite_targets(values)
    return values


def _side_by_side(columns: list[np.ndarray]) -> np.ndarray:
    return np.ascontiguousarray(columns[0]).reshape(-1, 1) if len(columns) == 1 else np.stack(columns, axis=1)
