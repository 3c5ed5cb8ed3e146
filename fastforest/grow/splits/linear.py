"""The direction that an oblique split learns at a node: a ridge fit, linear for numbers and logistic for classes."""

import numpy as np

from fastforest.grow.matrix import MatrixView
from fastforest.grow.node import Node
from fastforest.grow.search.block import FeatureBlock
from fastforest.jit.decorators import helper, wide_helper
from fastforest.jit.pointers import Pointer, ahead, is_raised, value_at
from fastforest.jit.records import Floats, Record, aligned_zeros
from fastforest.tree.elementary import expm1

MAX_TERMS = 32
ROWS_PER_TERM = 5  # With fewer rows, some direction would separate any labels.
NEWTON_STEPS = 8
RIDGE = 0.05  # in rows of average weight
_SIDE = MAX_TERMS + 1  # of the normal equations, with the intercept


class LinearFit(Record):
    """The buffers of one ridge fit."""

    response: Floats  # the target of each row of the node
    design: Floats  # for each row, its standardised values and then 1
    strengths: Floats  # the sizes of the chosen columns' covariances with the response, in falling order
    per_spread: Floats  # by chosen column: 1 over its mean absolute deviation
    coefficients: Floats
    step: Floats
    gram: Floats  # the lower triangle of the normal equations, in rows of `_SIDE`

    def __init__(self, n_rows: int, n_columns: int) -> None:
        super().__init__(
            response=np.empty(n_rows),
            design=np.empty(n_rows * (min(n_columns, MAX_TERMS) + 1)),
            strengths=aligned_zeros(_SIDE),
            per_spread=aligned_zeros(_SIDE),
            coefficients=aligned_zeros(_SIDE),
            step=aligned_zeros(_SIDE),
            gram=np.zeros(_SIDE * _SIDE),
        )


@helper
def standardise(matrix: MatrixView, node: Node, feature: int, out: Pointer, stride: int) -> float:
    """Write a column's deviations from its mean over their mean size, 0 where it is missing.

    Returns 1 over that size, or 0 for a column that is constant or past the range where this can be done.
    """
    first, mean, known_fraction = np.nan, 0.0, 0.0
    for i in range(node.n):
        out[i * stride] = value = value_at(matrix, node.rows[i], feature)
        if value == value:
            first = value if first != first else first
            mean += node.weights[i] / node.weight * (value - first)
            known_fraction += node.weights[i] / node.weight
    spread = 0.0
    for i in range(node.n):
        value = out[i * stride]
        out[i * stride] = value - first - mean / known_fraction if value == value else 0.0
        spread += node.weights[i] / node.weight * abs(out[i * stride])
    per_spread = known_fraction / spread
    if not 1e-300 < per_spread < 1e300:
        return 0.0
    for i in range(node.n):
        out[i * stride] *= per_spread
    return per_spread


@helper
def choose_columns(
    fit: LinearFit,
    matrix: MatrixView,
    node: Node,
    block: FeatureBlock,
    columns: Pointer,
    n_columns: int,
    chosen: Pointer,
) -> int:
    """List the columns that go most closely with the response, as many as the node has rows for."""
    most, count, values = min(MAX_TERMS, node.n // ROWS_PER_TERM), 0, block.column.values
    for number in range(n_columns if most > 1 else 0):
        if is_raised(block.limits.cancelled) or standardise(matrix, node, columns[number], values, 1) == 0:
            continue
        strength = 0.0
        for i in range(node.n):
            strength += node.weights[i] / node.weight * values[i] * fit.response[i]
        if count == most and abs(strength) <= fit.strengths[count - 1]:
            continue
        count = min(count + 1, most)
        place = count - 1
        while place and fit.strengths[place - 1] < abs(strength):
            fit.strengths[place], chosen[place] = fit.strengths[place - 1], chosen[place - 1]
            place -= 1
        fit.strengths[place], chosen[place] = abs(strength), columns[number]
    return count


@helper
def _solve(gram: Pointer, vector: Pointer, size: int) -> None:
    """Replace `vector` by the solution of a positive definite system, by Cholesky's method."""
    for row in range(size):
        for column in range(row + 1):
            rest = gram[row * _SIDE + column]
            for k in range(column):
                rest -= gram[row * _SIDE + k] * gram[column * _SIDE + k]
            gram[row * _SIDE + column] = np.sqrt(rest) if column == row else rest / gram[column * _SIDE + column]
        for k in range(row):
            vector[row] -= gram[row * _SIDE + k] * vector[k]
        vector[row] /= gram[row * _SIDE + row]
    for row in range(size - 1, -1, -1):
        for k in range(row + 1, size):
            vector[row] -= gram[k * _SIDE + row] * vector[k]
        vector[row] /= gram[row * _SIDE + row]


@wide_helper
def _newton_step(fit: LinearFit, node: Node, size: int, is_logistic: bool, cancelled: Pointer) -> None:
    """Improve the coefficients by one step of Newton's method, which solves a linear fit at once."""
    gram, step, coefficients = fit.gram, fit.step, fit.coefficients
    for row in range(size):
        step[row] = -RIDGE * coefficients[row]
        for column in range(row + 1):
            gram[row * _SIDE + column] = RIDGE * (column == row)
    for i in range(node.n):
        if is_raised(cancelled):
            return
        values, weight, fitted = ahead(fit.design, i * size), node.weights[i] / node.weight * node.n, 0.0
        for row in range(size):
            fitted += coefficients[row] * values[row]
        fitted = 1 / (2 + expm1(-fitted)) if is_logistic else fitted
        curvature = weight * max(fitted * (1 - fitted), 1e-3) if is_logistic else weight
        for row in range(size):
            step[row] += weight * (fit.response[i] - fitted) * values[row]
            factor = curvature * values[row]
            for column in range(row + 1):
                gram[row * _SIDE + column] += factor * values[column]
    _solve(gram, step, size)
    for row in range(size):
        coefficients[row] += step[row]


@helper
def fit_direction(
    fit: LinearFit,
    matrix: MatrixView,
    node: Node,
    block: FeatureBlock,
    chosen: Pointer,
    count: int,
    is_logistic: bool,
    out: Pointer,
) -> bool:
    """Write the weights of the chosen columns, in the columns' own units. Returns whether there is a direction."""
    size = count + 1
    for term in range(count):
        fit.per_spread[term] = standardise(matrix, node, chosen[term], ahead(fit.design, term), size)
    mean = 0.0
    for i in range(node.n):
        fit.design[i * size + count] = 1.0
        mean += node.weights[i] / node.weight * fit.response[i]
    for term in range(size):
        fit.coefficients[term] = 0.0
    for i in range(0 if is_logistic else node.n):
        fit.response[i] -= mean
    for _ in range(NEWTON_STEPS if is_logistic else 1):
        _newton_step(fit, node, size, is_logistic, block.limits.cancelled)

    length = 0.0
    for term in range(count):
        length += abs(fit.coefficients[term])
    for term in range(count):
        out[term] = fit.coefficients[term] / length * fit.per_spread[term]
    return 0 < length < np.inf
