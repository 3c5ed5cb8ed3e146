"""Arithmetic on arrays that gives the same bits on every processor, for the fits of blends.

NumPy's logarithm, exponential and `einsum`, and BLAS, round differently with other vector instructions. The residuals
that a boosted forest's later trees fit would then differ too. Elementwise +, -, * and /, and `sum`, do not.
"""

import numpy as np

from fastforest.jit.decorators import frozen, kernel
from fastforest.tree.elementary import LOG_2, expm1, log2


def log(values: np.ndarray) -> np.ndarray:
    """The natural logarithm of positive values. NaN stays NaN."""
    logarithms = np.empty(values.shape)
    _fill_logarithms(frozen(values.ravel(), np.float64), logarithms.reshape(-1))
    return logarithms


def exp(values: np.ndarray) -> np.ndarray:
    """The exponential, to within about 1e-16 of 1 or of itself. A value above 40 counts as 40."""
    exponentials = np.empty(values.shape)
    _fill_exponentials(frozen(values.ravel(), np.float64), exponentials.reshape(-1))
    return exponentials


def softmax_by_column(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (classes, rows) scores: the probabilities, to within about 1e-16, and each row's log of the sum of exp."""
    odds = exp(scores - (highest := scores.max(axis=0)))
    odds /= (totals := odds.sum(axis=0))
    return odds, log(totals) + highest


def inner_products(arrays: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The sum of the products of each of the `arrays` with `other`, which has the shape of one of them."""
    products = np.empty(len(arrays))
    _fill_inner_products(
        frozen(arrays.reshape(len(arrays), -1), np.float64), frozen(other.ravel(), np.float64), products
    )
    return products


def least_non_negative(hessian: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """The x >= 0 with the least `x @ hessian @ x / 2 - linear @ x`, by Lawson and Hanson's active sets.

    `hessian` is small and positive definite.
    """
    x, is_free = np.ones(len(linear)), np.ones(len(linear), bool)
    for _ in range(10 * len(linear)):  # Rounding could make it circle among solutions that are equally good.
        best = np.zeros(len(linear))
        best[is_free] = _solve(hessian[np.ix_(is_free, is_free)], linear[is_free])
        if len(negative := np.flatnonzero(best < 0)):  # Go towards `best` until an entry reaches 0, and hold it there.
            fractions = x[negative] / (x[negative] - best[negative])
            x = np.maximum(x + fractions.min() * (best - x), 0)
            is_free[negative[fractions.argmin()]] = False
            continue
        x, descents = best, np.where(is_free, 0, linear - inner_products(hessian, best))
        if descents.max() <= 0:
            break
        is_free[descents.argmax()] = True
    return x * is_free


def _solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Gauss-Jordan elimination. A positive definite matrix needs no exchange of rows."""
    table = np.column_stack([matrix, right])
    for pivot in range(len(table)):
        row = table[pivot] / table[pivot, pivot]
        table -= table[:, [pivot]] * row
        table[pivot] = row
    return table[:, -1]


@kernel
def _fill_logarithms(values: np.ndarray, logarithms: np.ndarray) -> None:
    for i in range(len(values)):
        logarithms[i] = log2(values[i]) * LOG_2 if values[i] > 0 else np.nan


@kernel
def _fill_exponentials(values: np.ndarray, exponentials: np.ndarray) -> None:
    for i in range(len(values)):
        exponentials[i] = expm1(values[i]) + 1


@kernel
def _fill_inner_products(rows: np.ndarray, other: np.ndarray, products: np.ndarray) -> None:
    """Four running sums take the terms in turns, so that no addition waits for the one before."""
    n_whole = len(other) - len(other) % 4
    for row in range(len(rows)):
        first = second = third = fourth = 0.0
        for i in range(0, n_whole, 4):
            first += rows[row, i] * other[i]
            second += rows[row, i + 1] * other[i + 1]
            third += rows[row, i + 2] * other[i + 2]
            fourth += rows[row, i + 3] * other[i + 3]
        for i in range(n_whole, len(other)):
            first += rows[row, i] * other[i]
        products[row] = (first + second) + (third + fourth)
