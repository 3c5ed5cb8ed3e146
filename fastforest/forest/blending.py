"""Weighs several out-of-bag predictions against the truth.

No weight is negative. Each is drawn towards a `prior`, which decides only where the rows are few. Sums over rows use
`einsum` and not BLAS, whose results would depend on its number of threads.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

# The cost of a squared unit of distance, in the log likelihood of all rows.
_WEIGHT_PENALTY, _BIAS_PENALTY = 2.0, 0.02
_LEAST_GAIN = 0.05  # A step that adds less to that log likelihood is under a quarter of a standard error.
_MOST_STEPS = 200


class Blend(NamedTuple):
    weights: np.ndarray  # one for each term
    biases: np.ndarray  # one for each class; one in all for numbers
    loss: float  # the mean log loss or squared error

    def scores(self, terms: np.ndarray) -> np.ndarray:
        """The weighted sum of terms of shape (terms, classes or 1, rows), as (classes or 1, rows)."""
        return np.einsum("t,tkr->kr", self.weights, terms) + self.biases[:, None]


def blend_classes(terms: np.ndarray, codes: np.ndarray, row_weights: np.ndarray, prior: np.ndarray) -> Blend:
    """The blend whose softmax has the least log loss, by Newton's method. `terms` is (terms, classes, rows)."""
    problem = _LogLoss(terms, codes, row_weights, prior)
    values = problem.prior
    loss, chances = problem.evaluate(values)
    step, gain = problem.newton_step(values, chances)
    for _ in range(_MOST_STEPS):
        if gain * problem.n_effective < _LEAST_GAIN:
            break
        new_loss, chances = problem.evaluate(values + step)
        if new_loss < loss:
            values, loss = values + step, new_loss
            step, gain = problem.newton_step(values, chances)
        else:
            step, gain = step / 2, gain / 2
    return Blend(values[: len(terms)], values[len(terms) :], loss)


class _LogLoss:
    """The penalised mean log loss, as a function of `values`: the weights, and then the biases."""

    def __init__(self, terms: np.ndarray, codes: np.ndarray, row_weights: np.ndarray, prior: np.ndarray) -> None:
        n_terms, n_classes, n_rows = terms.shape
        self.terms, self.shares, self.n_effective = terms, row_weights / row_weights.sum(), _count_rows(row_weights)
        frequencies = np.bincount(codes, self.shares, n_classes)
        # One more row is spread over all rows, with a random class. This keeps the weights finite if no row is wrong.
        doubt = 1 / (self.n_effective + 1)
        own_terms = np.einsum("tr,r->t", terms[:, codes, np.arange(n_rows)], self.shares)
        any_terms = np.einsum("tk,k->t", np.einsum("tkr,r->tk", terms, self.shares), frequencies)
        # The mean score of the rows' own classes is `observed @ values`.
        self.observed = np.concatenate([(1 - doubt) * own_terms + doubt * any_terms, frequencies])
        self.prior = np.concatenate([prior, np.zeros(n_classes)])
        self.penalties = np.repeat([_WEIGHT_PENALTY, _BIAS_PENALTY], [n_terms, n_classes]) / self.n_effective

    def evaluate(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss, and the probabilities as (classes, rows)."""
        scores = Blend(values[: len(self.terms)], values[len(self.terms) :], np.nan).scores(self.terms)
        highest = scores.max(axis=0)
        chances = np.exp(np.subtract(scores, highest, out=scores), out=scores)
        chances /= (totals := chances.sum(axis=0))
        loss = np.einsum("r,r", np.log(totals) + highest, self.shares) - (self.observed * values).sum()
        return float(loss + (self.penalties * np.square(values - self.prior)).sum()), chances

    def newton_step(self, values: np.ndarray, chances: np.ndarray) -> tuple[np.ndarray, float]:
        """A step that leaves no weight negative, and by how much the slope says that it lowers the loss."""
        terms, n_terms, weighted = self.terms, len(self.terms), chances * self.shares
        means, frequencies = np.einsum("tkr,kr->tr", terms, chances), weighted.sum(axis=1)
        slope = np.concatenate([np.einsum("tr,r->t", means, self.shares), frequencies]) - self.observed
        slope += 2 * self.penalties * (values - self.prior)

        # These are the curvatures along two weights, along a weight and a bias, and along a bias.
        among_weights, across = np.diag(2 * self.penalties[:n_terms]), np.empty(terms.shape[:2])
        for number, term in enumerate(terms):
            deviations = term - means[number]
            deviations *= weighted
            among_weights[number, : number + 1] += np.einsum("tkr,kr->t", terms[: number + 1], deviations)
            across[number] = deviations.sum(axis=1)
        among_weights += np.tril(among_weights, -1).T
        # Twice the diagonal is a bound on the curvature among the biases, and saves a table of classes by classes.
        along_biases = 2 * (frequencies - np.einsum("kr,kr->k", weighted, chances) + self.penalties[n_terms:])

        # The biases have no bounds, so their best step follows from the weights' and can be substituted.
        ratios, weights = across / along_biases, values[:n_terms]
        curvature = among_weights - np.einsum("tk,uk->tu", ratios, across)
        pull = np.einsum("tk,k->t", ratios, slope[n_terms:]) - slope[:n_terms]
        weight_step = _least_non_negative(curvature, curvature @ weights + pull) - weights
        bias_step = -slope[n_terms:] / along_biases - np.einsum("t,tk->k", weight_step, ratios)
        step = np.concatenate([weight_step, bias_step])
        return step, -float((slope * step).sum())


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
    weights = _least_non_negative(moments[:-1, :-1] + penalty * np.eye(len(prior)), moments[:-1, -1] + penalty * prior)
    return Blend(weights, means[-1:] - weights @ means[:-1], squared_error(weights) * unit**2)


def _least_non_negative(curvature: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """The x >= 0 with the least `x @ curvature @ x / 2 - pull @ x`."""
    root = np.linalg.cholesky(curvature)
    return nnls(root.T, np.linalg.solve(root, pull))[0]


def _count_rows(row_weights: np.ndarray) -> float:
    """How many rows of equal weight would tell as much (Kish's effective sample size)."""
    shares = row_weights / row_weights.sum()
    return 1 / float(np.square(shares).sum())
