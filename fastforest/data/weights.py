"""The weights of rows, as given and as their classes make them."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import check_array

from fastforest.data.frames.cells import is_missing
from fastforest.data.frames.columns import find_levels
from fastforest.data.frames.series import as_array, decode_series
from fastforest.data.limits import check_weight_ratio, check_weighted_targets
from fastforest.data.targets import Targets


def check_weights(sample_weight: Any, n_rows: int, targets: Targets | None = None) -> np.ndarray | None:
    """The weights of a fit as contiguous float64, which may be the caller's own array.

    With the `targets` of a regression, it also refuses weights that would make their variance overflow or vanish.
    """
    weights = _read_weights(sample_weight, n_rows)
    if weights is not None:
        check_weight_ratio(*weight_range(weights), "sample_weight")
        if targets is not None and targets.classes is None:
            check_weighted_targets(weights.sum(), targets.values)
    return weights


def scoring_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """Weights for a weighted mean, which needs no limit on their scale. A power of two brings the largest near 1."""
    weights = _read_weights(sample_weight, n_rows)
    return None if weights is None else np.ldexp(weights, -np.frexp(weights.max())[1])


def weight_range(weights: np.ndarray) -> tuple[float, float]:
    """The least weight that is not zero, and the greatest."""
    return float(weights.min() or weights.min(where=weights > 0, initial=np.inf)), float(weights.max())


def _read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(n_rows, float(sample_weight))
    if np.ma.is_masked(sample_weight):
        raise ValueError("Input sample_weight contains masked values.")
    weights = decode_series(sample_weight)
    if type(weights) is not np.ndarray or weights.dtype.kind not in "biuf" or weights.ndim != 1:
        if (objects := as_array(weights, "sample_weight")).dtype == object and objects.ndim == 1:
            weights = [np.nan if is_missing(weight) else weight for weight in objects]  # NumPy cannot convert pd.NA.
        try:
            weights = check_array(weights, ensure_2d=False, dtype=np.float64, ensure_all_finite=False)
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
        row = np.argmin(np.isfinite(weights))
        cause = "a sum too large for float64" if np.isfinite(weights[row]) else f"{weights[row]} in row {row}"
        raise ValueError(
            f"Input sample_weight contains NaN or infinity: it has {cause}. Give each row a finite weight."
        )
    if weights.min() < 0:
        raise ValueError(
            "Negative values in data passed to `sample_weight`: weights must be zero or more, but row "
            f"{weights.argmin()} has {weights.min()}."
        )
    if total == 0:
        raise ValueError("Sample weights must contain at least one non-zero number, but sample_weight is all zero.")
    return weights


def class_weights(class_weight: Any, targets: Targets, sample_weight: np.ndarray | None = None) -> np.ndarray | None:
    """Each row's weight from its classes alone. "balanced" uses `sample_weight` to find how heavy each class is."""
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
    combined = weights if sample_weight is None else weights * sample_weight
    total = combined.sum()
    if not 0 < total < np.inf:
        raise ValueError(f"With this class_weight the rows weigh {total} in all, which must be finite and above zero.")
    check_weight_ratio(*weight_range(combined), "With this class_weight, the weight of the rows")
    return weights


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
