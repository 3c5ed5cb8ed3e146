"""Weighs several out-of-bag predictions against the truth.

No weight is negative. Each is drawn towards a `prior`, which decides only where the rows are few. Sums over rows use
`einsum` and not BLAS, whose results would depend on its number of threads.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, nnls

# The cost of a squared unit of distance, in the log likelihood of all rows.
_WEIGHT_PENALTY, _BIAS_PENALTY = 2.0, 0.02


class Blend(NamedTuple):
    weights: np.ndarray  # one for each term
    biases: np.ndarray  # one for each class; one in all for numbers
    loss: float  # the mean log loss or squared error

    def scores(self, terms: np.ndarray) -> np.ndarray:
        """The weighted sum of terms of shape (terms, classes or 1, rows), as (classes or 1, rows)."""
        return np.einsum("t,tkr->kr", self.weights, terms) + self.biases[:, None]


def blend_classes(terms: np.ndarray, codes: np.ndarray, row_weights: np.ndarray, prior: np.ndarray) -> Blend:
    """The blend whose softmax has the least log loss. `terms` has the shape (terms, classes, rows)."""
    n_terms, n_classes, n_rows = terms.shape
    n_effective, shares = _count_rows(row_weights), row_weights / row_weights.sum()
    frequencies = np.bincount(codes, shares, n_classes)
    # One more row is spread over all rows, with a random class. This keeps the weights finite if no row is wrong.
    doubt = 1 / (n_effective + 1)
    own_terms = np.einsum("tr,r->t", terms[:, codes, np.arange(n_rows)], shares)
    any_terms = np.einsum("tk,k->t", np.einsum("tkr,r->tk", terms, shares), frequencies)
    wanted = np.r_[(1 - doubt) * own_terms + doubt * any_terms, frequencies]
    start = np.r_[prior, np.zeros(n_classes)]
    penalties = np.r_[np.full(n_terms, _WEIGHT_PENALTY), np.full(n_classes, _BIAS_PENALTY)] / n_effective
    # The loss bends little along a rare class's bias. These units even that out, so that the search is short.
    minority = 1 - frequencies.max()
    units = (np.r_[np.full(n_terms, minority), np.minimum(frequencies, minority)] + penalties) ** -0.5

    def loss_and_slope(point: np.ndarray) -> tuple[float, np.ndarray]:
        values = point * units
        scores = Blend(values[:n_terms], values[n_terms:], np.nan).scores(terms)
        highest = scores.max(axis=0)
        odds = np.exp(np.subtract(scores, highest, out=scores), out=scores)
        totals = odds.sum(axis=0)
        odds *= shares / totals
        found = np.r_[np.einsum("tkr,kr->t", terms, odds), odds.sum(axis=1)]
        loss = np.einsum("r,r", np.log(totals) + highest, shares) - (wanted * values).sum()
        pull = penalties * (values - start)
        return loss + (pull * (values - start)).sum(), (found - wanted + 2 * pull) * units

    bounds = [(0.0, np.inf)] * n_terms + [(-np.inf, np.inf)] * n_classes
    options = {"ftol": 0.0, "gtol": 0.05 / np.sqrt(n_effective), "maxiter": 200}  # A twentieth of a standard error.
    best = minimize(loss_and_slope, start / units, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    values = best.x * units
    return Blend(values[:n_terms], values[n_terms:], float(best.fun))


def blend_numbers(terms: np.ndarray, targets: np.ndarray, row_weights: np.ndarray, prior: np.ndarray) -> Blend:
    """The blend with the least squared error. `terms` has the shape (terms, 1, rows)."""
    shares, columns = row_weights / row_weights.sum(), np.vstack([terms[:, 0], targets])
    means = np.einsum("tr,r->t", columns, shares)
    columns -= means[:, None]
    unit = np.abs(columns).max() or 1.0  # This keeps the squares within float64.
    columns /= unit
    moments = np.einsum("tr,ur->tu", columns * shares, columns)

    def squared_error(weights: np.ndarray) -> float:
        return max(np.r_[weights, -1] @ moments @ np.r_[weights, -1], 0.0)

    penalty = 2 * _WEIGHT_PENALTY * squared_error(prior) / _count_rows(row_weights) + 1e-12 * (moments.max() or 1.0)
    root = np.linalg.cholesky(moments[:-1, :-1] + penalty * np.eye(len(prior)))
    weights = nnls(root.T, np.linalg.solve(root, moments[:-1, -1] + penalty * prior))[0]
    return Blend(weights, means[-1:] - weights @ means[:-1], squared_error(weights) * unit**2)


def _count_rows(row_weights: np.ndarray) -> float:
    """How many rows of equal weight would tell as much (Kish's effective sample size)."""
    shares = row_weights / row_weights.sum()
    return 1 / float(np.square(shares).sum())
