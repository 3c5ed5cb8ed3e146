"""Labels, regression targets and the weights of rows."""

import numbers
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from narwhals import dependencies as libraries
from scipy import sparse
from sklearn.utils import check_array

from fastforest.data.columns import factorize, factorize_objects, find_levels, is_missing
from fastforest.data.limits import MAX_CLASSES, check_limit
from fastforest.data.series import as_array
from fastforest.data.tables import as_frame, frame_series

MISSING_TARGET = "Input y contains NaN or another missing value: drop those rows."
INFINITE_TARGET = "Input y contains infinity or a value too large for dtype('float64')."


class SparseTarget(TypeError, ValueError):
    """scikit-learn's trees raise the one kind of error for it, and its forests the other."""


class Targets(NamedTuple):
    values: np.ndarray  # C-contiguous (rows, outputs): int32 class codes, or float64
    classes: list[np.ndarray] | None  # the sorted labels of each output; None for regression


def encode_classes(y: Any, n_rows: int, owner: str = "") -> Targets:
    outputs = [read_labels(column) for column in split_outputs(y, n_rows, owner)]
    classes = [labels for labels, _ in outputs]
    most_classes = max(map(len, classes))
    check_limit(most_classes, MAX_CLASSES, "y", "classes")
    if n_rows > 20 and most_classes > round(0.5 * n_rows):
        warnings.warn(
            "The number of unique classes is greater than 50% of the number of samples. `y` could represent a "
            "regression problem, not a classification problem.",
            stacklevel=3,
        )
    if len({labels.dtype for labels in classes}) > 1:  # predictions of all outputs share one array
        is_numeric = all(labels.dtype.kind in "biuf" for labels in classes)
        dtype = np.result_type(*classes) if is_numeric else object
        classes = [labels.astype(dtype) for labels in classes]
    return Targets(_side_by_side([codes for _, codes in outputs]), classes)


def encode_numbers(y: Any, n_rows: int | None, owner: str = "") -> Targets:
    """The values may be a view of the caller's array."""
    return Targets(_side_by_side([_read_numbers(column) for column in split_outputs(y, n_rows, owner)]), None)


def match_classes(y: Any, classes: np.ndarray, n_rows: int) -> np.ndarray:
    """The int32 codes of one output's labels, with -1 for a label that is not among the classes."""
    labels, codes = read_labels(only_output(y, n_rows))
    if labels.dtype.kind == classes.dtype.kind and labels.dtype.kind in "mM":
        unit = np.result_type(labels, classes)
        labels, classes = labels.astype(unit), classes.astype(unit)
    return find_levels(labels, classes)[codes]


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """Contiguous float64 weights, which may be the caller's own array."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(n_rows, float(sample_weight))
    if np.ma.is_masked(sample_weight):
        raise ValueError("Input sample_weight contains masked values.")
    weights = sample_weight
    if type(weights) is not np.ndarray or weights.dtype.kind not in "biuf" or weights.ndim != 1:
        try:
            weights = check_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
        except (TypeError, ValueError) as error:
            raise type(error)(f"Invalid sample_weight: {error}") from None
    if weights.ndim != 1:
        raise ValueError(f"Sample weights must be 1D array or scalar, but sample_weight has shape {weights.shape}.")
    if len(weights) != n_rows:
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}!")
    weights = np.require(weights, np.float64, ["C", "A"])
    with np.errstate(over="ignore", invalid="ignore"):
        total = weights.sum()
    if not np.isfinite(total):
        raise ValueError("Input sample_weight contains NaN or infinity, or its sum is too large for float64.")
    if weights.min() < 0:
        raise ValueError("Negative values in data passed to `sample_weight`: weights must be zero or more.")
    if total == 0:
        raise ValueError("Sample weights must contain at least one non-zero number, but sample_weight is all zero.")
    return weights


def class_weights(class_weight: Any, targets: Targets, sample_weight: np.ndarray | None = None) -> np.ndarray | None:
    """Each row's weight from its classes alone. `sample_weight` only says how heavy the classes are to "balanced"."""
    if class_weight is None or targets.classes is None:
        return None
    n_outputs = len(targets.classes)
    is_balanced = isinstance(class_weight, str) and class_weight == "balanced"
    tables = [class_weight] if isinstance(class_weight, Mapping) else class_weight
    if not is_balanced:
        if not isinstance(tables, list) or not all(isinstance(table, Mapping) for table in tables):
            raise ValueError(f"class_weight must be a dict, a list of dicts, 'balanced' or None, not {class_weight!r}.")
        if n_outputs > 1 and isinstance(class_weight, Mapping):
            raise ValueError("For multi-output, class_weight should be a list of dicts, or the string 'balanced'.")
        if len(tables) != n_outputs:
            raise ValueError(
                "For multi-output, number of elements in class_weight should match number of outputs. "
                f"Got {len(tables)} element(s) while having {n_outputs} outputs."
            )
    weights = np.ones(len(targets.values))
    for output, classes in enumerate(targets.classes):
        codes = targets.values[:, output]
        if is_balanced:
            totals = np.bincount(codes, sample_weight, len(classes))
            by_class = np.divide(totals.sum(), len(classes) * totals, out=np.zeros(len(classes)), where=totals > 0)
        else:
            by_class = _look_up_weights(tables[output], classes)
        weights *= by_class[codes]
    total = weights.sum() if sample_weight is None else (weights * sample_weight).sum()
    if not 0 < total < np.inf:
        raise ValueError(f"With this class_weight the rows weigh {total} in all, which must be finite and above zero.")
    return weights


def split_outputs(y: Any, n_rows: int | None, owner: str = "") -> list:
    """The columns of y, each a 1-D array or a pandas series. Without `n_rows`, any length will do."""
    if y is None:
        raise ValueError(f"This {owner or 'estimator'} requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise SparseTarget("sparse multilabel-indicator for y is not supported. Pass it dense, by y.toarray().")
    if libraries.is_pandas_series(y):
        shape, columns = y.shape, [y]
    elif (frame := as_frame(y)) is not None:
        shape, columns = frame.shape, [frame_series(frame, k) for k in range(frame.shape[1])]
        for column in columns:
            _refuse_hidden_nulls(column)
    else:
        _refuse_hidden_nulls(y)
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


def read_labels(column: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct labels of one output, and each row's int32 position among them."""
    if libraries.is_pandas_series(column) and not isinstance(column.dtype, np.dtype):
        codes, distinct = column.factorize()  # quick for categories and Arrow strings
        if codes.min() < 0:
            raise ValueError(MISSING_TARGET)
        classes, positions = read_labels(np.asarray(distinct))
        return classes, positions[codes]
    labels = np.asarray(column)
    if labels.dtype.kind in "OT":
        return _read_object_labels(labels.tolist())
    _refuse_non_finite(labels)
    if labels.dtype.kind == "f" and (labels != np.floor(labels)).any():
        raise ValueError(
            "Unknown label type: continuous. y has fractions, but a classifier expects discrete classes: "
            "use a regressor, or pass the labels as strings."
        )
    return factorize(labels)


def _read_object_labels(items: list) -> tuple[np.ndarray, np.ndarray]:
    try:
        distinct, codes = factorize_objects(items)
    except TypeError as error:
        raise ValueError(f"Unknown label type in y ({error}). For several outputs, pass a 2d array.") from None
    if any(map(is_missing, distinct)):
        raise ValueError(MISSING_TARGET)
    if all(isinstance(label, numbers.Number | np.bool_) for label in distinct):
        typed = np.array(distinct)
        if typed.dtype != object and typed.tolist() == distinct:
            classes, positions = read_labels(typed)
            return classes, positions[codes]
    try:
        ordered = sorted(distinct)
    except TypeError:  # labels of several types, or of one that has no order
        ordered = sorted(distinct, key=lambda label: (type(label).__name__, str(label)))
    return np.fromiter(ordered, dtype=object, count=len(ordered)), find_levels(distinct, ordered)[codes]


def _read_numbers(column: Any) -> np.ndarray:
    values = np.asarray(column)
    if values.dtype.kind in "mM":
        raise ValueError("y must hold numbers for regression: convert its dates or durations to a unit first.")
    if values.dtype.kind not in "biufc":
        if any(map(is_missing, values.tolist())):
            raise ValueError(MISSING_TARGET)
        try:
            values = values.astype(np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"y must hold numbers for regression: {error}") from None
    if values.dtype.kind != "c":
        values = np.require(values, np.float64, "A")
    _refuse_non_finite(values)
    return values


def _refuse_hidden_nulls(column: Any) -> None:
    """np.asarray drops a mask, and turns the nulls of an Arrow dictionary column into one of its values."""
    if np.ma.is_masked(column) or (libraries.is_pyarrow_chunked_array(column) and column.null_count):
        raise ValueError(MISSING_TARGET)


def _refuse_non_finite(values: np.ndarray) -> None:
    if values.ndim != 1:
        raise ValueError("y must hold one value in each cell.")
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported: y holds complex numbers.")
    if values.dtype.kind in "fmM" and not np.isfinite(values).all():
        raise ValueError(MISSING_TARGET if np.isnan(values).any() else INFINITE_TARGET)


def _side_by_side(columns: list[np.ndarray]) -> np.ndarray:
    return np.ascontiguousarray(columns[0]).reshape(-1, 1) if len(columns) == 1 else np.stack(columns, axis=1)


def _look_up_weights(table: Mapping, classes: np.ndarray) -> np.ndarray:
    """A class that is left out weighs 1, unless an unknown key suggests that it was misspelled."""
    for label, weight in table.items():
        if not isinstance(weight, numbers.Real) or not 0 <= float(weight) < np.inf:
            raise ValueError(f"class_weight must hold finite numbers, zero or more, but has {weight!r} for {label!r}.")
    positions = find_levels(classes, table)[:-1]
    left_out = classes[positions < 0]
    if len(left_out) and len(classes) - len(left_out) != len(table):
        raise ValueError(f"The classes, {left_out.tolist()}, are not in class_weight")
    return np.array([*table.values(), 1], dtype=np.float64)[positions]
