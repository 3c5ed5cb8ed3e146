"""The labels of one output: the classes that they hold, and which known class each of them is."""

import numbers
from collections.abc import Hashable
from typing import Any

import numpy as np
from narwhals import dependencies as libraries

from fastforest.data.frames.cells import MISSING, TIMES, is_missing, kind_of_type, plain_value
from fastforest.data.frames.columns import factorize, factorize_objects, find_levels


def read_labels(column: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct labels of one output, and each row's int32 position among them."""
    if libraries.is_pandas_series(column) and not isinstance(column.dtype, np.dtype):
        codes, distinct = column.factorize()  # This is quick for categories and Arrow strings.
        refuse_missing(codes < 0)
        classes, positions = read_labels(np.asarray(distinct))
        return classes, positions[codes]
    labels = np.asarray(column)
    if labels.dtype.kind in "OT":
        return _read_object_labels(labels.tolist())
    refuse_non_finite_targets(labels)
    if labels.dtype.kind == "f" and (labels != np.floor(labels)).any():
        raise ValueError(
            f"Unknown label type: continuous. y has fractions, such as {labels[labels != np.floor(labels)][0]}, but a "
            "classifier expects discrete classes: use a regressor, or pass the labels as strings."
        )
    return factorize(labels)


def _read_object_labels(items: list) -> tuple[np.ndarray, np.ndarray]:
    try:
        distinct, codes = factorize_objects(items)
    except TypeError as error:
        raise ValueError(f"Unknown label type in y ({error}). For several outputs, pass a 2d array.") from None
    if any(map(is_missing, distinct)):
        refuse_missing(np.array(list(map(is_missing, distinct)))[codes])
    if all(isinstance(label, numbers.Number | np.bool_) for label in distinct):
        typed = np.array(distinct)
        if typed.dtype != object and typed.tolist() == distinct:
            classes, positions = read_labels(typed)
            return classes, positions[codes]
    try:
        ordered = sorted(distinct)
    except TypeError:  # The labels have several types, or one without an order.
        ordered = sorted(distinct, key=lambda label: (type(label).__name__, str(label)))
    return np.fromiter(ordered, dtype=object, count=len(ordered)), find_levels(distinct, ordered)[codes]


def find_classes(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The position of each distinct label among the classes, or -1.

    A label that equals no class may be another library's form of one: text for bytes, or a time of another type.
    """
    if labels.dtype.kind == classes.dtype.kind and labels.dtype.kind in "mM":
        unit = np.result_type(labels, classes)
        return find_levels(labels.astype(unit), classes.astype(unit))[:-1]
    given, known = as_scalars(labels), as_scalars(classes)
    positions = find_levels(given, known)[:-1]
    if (positions < 0).any():
        by_form: dict[Hashable, int] = {}
        for position, form in enumerate(map(_common_form, known)):
            by_form[form] = -1 if form in by_form else position  # A form that two classes share finds neither.
        for position in np.flatnonzero(positions < 0).tolist():
            positions[position] = by_form.get(_common_form(given[position]), -1)
    return positions


def refuse_missing(is_missing_row: np.ndarray) -> None:
    if is_missing_row.any():
        raise ValueError(
            f"Input y contains NaN or another missing value, first in row {is_missing_row.argmax()}: drop those rows."
        )


def refuse_non_finite_targets(values: np.ndarray) -> None:
    if values.ndim != 1:
        raise ValueError("y must hold one value in each cell.")
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported: y holds complex numbers.")
    if values.dtype.kind in "fmM" and not np.isfinite(values).all():
        refuse_missing(np.isnan(values))
        raise ValueError("Input y contains infinity or a value too large for dtype('float64'): drop those rows.")


def as_scalars(labels: np.ndarray) -> list:
    """Python's own values, except for times, which `tolist` may turn into integers."""
    return list(labels) if labels.dtype.kind in "mM" else labels.tolist()


def _common_form(label: Any) -> Hashable:
    kind = kind_of_type(label.__class__) or MISSING
    if kind in TIMES or isinstance(label, str | bytes):
        return kind, plain_value(label, kind, "y")
    return MISSING, label
