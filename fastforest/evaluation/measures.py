"""The textbook measures of impurity and of a split's worth. Entropies are in bits.

A missing label is an error. A missing value of x is treated as C4.5 treats it: see each function.
"""

from typing import Any, NamedTuple

import numpy as np

from fastforest.data.frames.cells import BOOLEAN, KIND_WORDS, NUMBER, infinity_error
from fastforest.data.frames.columns import Cells, categorize, factorize, infer_kind
from fastforest.data.frames.series import read_series
from fastforest.data.labels import read_labels
from fastforest.data.targets import only_output


class CrossTable(NamedTuple):
    """The row counts of a split. A cell is one class in one branch, and only the cells that have rows are listed."""

    cell_sizes: np.ndarray
    cell_branch_sizes: np.ndarray  # the size of each cell's branch
    branch_sizes: np.ndarray
    class_sizes: np.ndarray  # among the rows where x is known
    n_missing: int


def entropy(y: Any) -> float:
    """The entropy of the labels: -sum(p * log2(p)) over the classes' proportions p.

    Parameters
    ----------
    y : array-like of shape (rows,)
        The labels.

    Returns
    -------
    float
        In bits. It is 0 for a single class.

    Examples
    --------
    >>> entropy(["a", "a", "b", "c"])
    1.5
    """
    return _entropy(np.bincount(_class_codes(y)))


def gini(y: Any) -> float:
    """The Gini impurity of the labels: 1 - sum(p ** 2) over the classes' proportions p.

    Parameters
    ----------
    y : array-like of shape (rows,)
        The labels.

    Returns
    -------
    float
        It is 0 for a single class, and always below 1.

    Examples
    --------
    >>> gini(["a", "a", "b", "c"])
    0.625
    """
    counts = np.bincount(_class_codes(y))
    return float(1 - np.sum((counts / counts.sum()) ** 2))


def information_gain(x: Any, y: Any, *, threshold: Any = None) -> float:
    """How far a split on x lowers the entropy of y.

    Parameters
    ----------
    x : array-like of shape (rows,)
        The column to split by. The split has a branch for each of its values, unless there is a threshold.
    y : array-like of shape (rows,)
        The labels.
    threshold : number, date or duration, optional
        Split in the two branches `x <= threshold` and `x > threshold`.

    Returns
    -------
    float
        In bits. It is measured on the rows where x is known, and multiplied by their fraction of all rows.

    Examples
    --------
    >>> information_gain([1, 2, 3, 4], ["a", "a", "b", "c"], threshold=2.5)
    1.0
    """
    return _gain(_cross_table(x, y, threshold))


def gain_ratio(x: Any, y: Any, *, threshold: Any = None) -> float:
    """The information gain of a split on x, divided by the entropy of the branch sizes.

    Parameters
    ----------
    x : array-like of shape (rows,)
        The column to split by. The split has a branch for each of its values, unless there is a threshold.
    y : array-like of shape (rows,)
        The labels.
    threshold : number, date or duration, optional
        Split in the two branches `x <= threshold` and `x > threshold`.

    Returns
    -------
    float
        It is 0 if there is one branch. The rows where x is missing count as one more branch in the divisor.

    Examples
    --------
    >>> gain_ratio([1, 2, 3, 4], ["a", "a", "b", "c"])
    0.75
    """
    table = _cross_table(x, y, threshold)
    split_entropy = _entropy(np.append(table.branch_sizes, table.n_missing))
    return _gain(table) / split_entropy if split_entropy else 0.0


def gini_index(x: Any, y: Any, *, threshold: Any = None) -> float:
    """The mean Gini impurity of the branches of a split on x, weighted by their sizes. Lower is better.

    Parameters
    ----------
    x : array-like of shape (rows,)
        The column to split by. The split has a branch for each of its values, unless there is a threshold.
    y : array-like of shape (rows,)
        The labels.
    threshold : number, date or duration, optional
        Split in the two branches `x <= threshold` and `x > threshold`.

    Returns
    -------
    float
        The rows where x is missing are left out. If that is all of them, the result is `gini(y)`.

    Examples
    --------
    >>> gini_index(["left", "left", "right", "right"], ["a", "a", "b", "c"])
    0.25
    """
    table = _cross_table(x, y, threshold)
    if not table.cell_sizes.size:
        return gini(y)
    return float(np.sum(table.cell_sizes * (1 - table.cell_sizes / table.cell_branch_sizes)) / table.cell_sizes.sum())


def _entropy(counts: np.ndarray) -> float:
    counts = counts[counts > 0]
    return float(np.sum(counts / counts.sum() * np.log2(counts.sum() / counts)))


def _gain(table: CrossTable) -> float:
    n_known = table.cell_sizes.sum()
    bits_left = np.sum(table.cell_sizes * np.log2(table.cell_branch_sizes / table.cell_sizes))
    bits_saved = n_known * _entropy(table.class_sizes) - bits_left
    has_branches = np.count_nonzero(table.branch_sizes) > 1
    return max(float(bits_saved / (n_known + table.n_missing)), 0.0) if has_branches else 0.0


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
    cut = infer_kind(Cells([threshold]), "threshold")
    if cut.is_all_missing() or (cut.kind != column.kind and {cut.kind, column.kind} != {NUMBER, BOOLEAN}):
        raise ValueError(f"The threshold {threshold!r} cannot cut x, which holds {KIND_WORDS[column.kind]}.")
    values = column.to_floats().astype(np.float64)
    if np.isinf(values).any():
        raise infinity_error("x")
    return np.where(np.isnan(values), -1, values > float(cut.to_floats()[0]))


def _cross_table(x: Any, y: Any, threshold: Any) -> CrossTable:
    labels, branches = _class_codes(y), _branch_codes(x, threshold)
    if len(branches) != len(labels):
        raise ValueError(f"x has {len(branches)} values, but y has {len(labels)}.")
    known = branches >= 0
    n_classes = int(labels.max()) + 1
    labels, branches = labels[known], branches[known].astype(np.int64)
    cells, cell_codes = factorize(branches * n_classes + labels)
    sizes = np.bincount(branches)
    return CrossTable(
        cell_sizes=np.bincount(cell_codes),
        cell_branch_sizes=sizes[cells // n_classes],
        branch_sizes=sizes,
        class_sizes=np.bincount(labels),
        n_missing=int((~known).sum()),
    )
