"""The textbook measures of impurity and of a split's worth. Entropies are in bits.

A missing label is an error. A missing value of x is treated as C4.5 treats it: see each function.
"""

from typing import Any, NamedTuple

import numpy as np

from fastforest.data.columns import BOOLEAN, KIND_WORDS, NUMBER, categorize, factorize, infinity_error, read_objects
from fastforest.data.series import read_series
from fastforest.data.targets import only_output, read_labels


class Split(NamedTuple):
    """Row counts of a split. A cell is one class in one branch, and only cells with rows are listed."""

    cells: np.ndarray
    branch_of_cell: np.ndarray  # the size of the cell's branch
    branches: np.ndarray
    classes: np.ndarray  # among the rows where x is known
    n_missing: int


def entropy(y: Any) -> float:
    """The entropy of the labels: -sum(p * log2(p)) over the classes' shares p."""
    return _entropy(np.bincount(_class_codes(y)))


def gini(y: Any) -> float:
    """The Gini impurity of the labels: 1 - sum(p ** 2) over the classes' shares p."""
    counts = np.bincount(_class_codes(y))
    return float(1 - np.sum((counts / counts.sum()) ** 2))


def information_gain(x: Any, y: Any, *, threshold: Any = None) -> float:
    """How far a split on x lowers the entropy of y.

    The split has a branch for each value of x, or with a threshold the two branches `x <= threshold` and the rest.
    The gain is measured on the rows where x is known, and multiplied by their share of all rows.
    """
    return _gain(_split(x, y, threshold))


def gain_ratio(x: Any, y: Any, *, threshold: Any = None) -> float:
    """The information gain over the entropy of the branch sizes, or 0 if there is one branch.

    Rows where x is missing count as one more branch in that entropy.
    """
    split = _split(x, y, threshold)
    split_entropy = _entropy(np.append(split.branches, split.n_missing))
    return _gain(split) / split_entropy if split_entropy else 0.0


def gini_index(x: Any, y: Any, *, threshold: Any = None) -> float:
    """The mean Gini impurity of the branches, weighted by their sizes. Lower is better.

    Rows where x is missing are left out. If that is all of them, nothing is split, and the result is `gini(y)`.
    """
    split = _split(x, y, threshold)
    if not split.cells.size:
        return gini(y)
    return float(np.sum(split.cells * (1 - split.cells / split.branch_of_cell)) / split.cells.sum())


def _entropy(counts: np.ndarray) -> float:
    counts = counts[counts > 0]
    return float(np.sum(counts / counts.sum() * np.log2(counts.sum() / counts)))


def _gain(split: Split) -> float:
    n_known = split.cells.sum()
    bits_saved = n_known * _entropy(split.classes) - np.sum(split.cells * np.log2(split.branch_of_cell / split.cells))
    has_branches = np.count_nonzero(split.branches) > 1
    return max(float(bits_saved / (n_known + split.n_missing)), 0.0) if has_branches else 0.0


def _class_codes(y: Any) -> np.ndarray:
    if not hasattr(y, "__len__"):
        raise TypeError(f"y must be a sequence of labels, not {type(y).__name__}.")
    if len(y) == 0:
        raise ValueError("y is empty: a measure needs at least one label.")
    return read_labels(only_output(y, len(y)))[1]


def _branch_codes(x: Any, threshold: Any) -> np.ndarray:
    """Each row's branch, or -1 where x is missing."""
    column = read_series(x, "x")
    if threshold is None or column.is_all_missing():
        return categorize(column, "x").values
    if column.levels is not None:
        raise ValueError("A threshold needs an x of numbers, dates or durations, but x is categorical.")
    cut = read_objects([threshold], "threshold")
    if cut.is_all_missing() or (cut.kind != column.kind and {cut.kind, column.kind} != {NUMBER, BOOLEAN}):
        raise ValueError(f"The threshold {threshold!r} cannot cut x, which holds {KIND_WORDS[column.kind]}.")
    values = column.to_floats().astype(np.float64)
    if np.isinf(values).any():
        raise infinity_error("x")
    return np.where(np.isnan(values), -1, values > float(cut.to_floats()[0]))


def _split(x: Any, y: Any, threshold: Any) -> Split:
    labels, branches = _class_codes(y), _branch_codes(x, threshold)
    if len(branches) != len(labels):
        raise ValueError(f"x has {len(branches)} values, but y has {len(labels)}.")
    known = branches >= 0
    n_classes = int(labels.max()) + 1
    labels, branches = labels[known], branches[known].astype(np.int64)
    cells, cell_codes = factorize(branches * n_classes + labels)
    sizes = np.bincount(branches)
    return Split(np.bincount(cell_codes), sizes[cells // n_classes], sizes, np.bincount(labels), int((~known).sum()))
