"""Fits the weights with which several out-of-bag predictions are added up, as in stacking.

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
    loss, probabilities = problem.evaluate(values)
    step, gain = problem.newton_step(values, probabilities)
    for _ in range(_MOST_STEPS):
        if gain * problem.n_effective < _LEAST_GAIN:
            break
        new_loss, probabilities = problem.evaluate(values + step)
        if new_loss < loss:
            values, loss = values + step, new_loss
            step, gain = problem.newton_step(values, probabilities)
        else:
            step, gain = step / 2, gain / 2
    return Blend(values[: len(terms)], values[len(terms) :], loss)


def blend_seen_classes(terms: np.ndarray, codes: np.ndarray, row_weights: np.ndarray, prior: np.ndarray) -> Blend:
    """`blend_classes` for rows that may lack a class by chance. It gets a bias of 0, and is not ruled out."""
    rows = np.flatnonzero(row_weights)
    seen, seen_codes = np.unique(codes[rows], return_inverse=True)
    blend = blend_classes(terms.take(seen, axis=1).take(rows, axis=2), seen_codes, row_weights[rows], prior)
    biases = np.zeros(terms.shape[1])
    biases[seen] = blend.biases
    return blend._replace(biases=biases)


class _LogLoss:
    """The penalised mean log loss, as a function of `values`: the weights, and then the biases."""

    def __init__(self, terms: np.ndarray, codes: np.ndarray, row_weights: np.ndarray, prior: np.ndarray) -> None:
        n_terms, n_classes, n_rows = terms.shape
        self.terms, self.fractions = terms, row_weights / row_weights.sum()
        self.n_effective = _effective_sample_size(row_weights)
        frequencies = np.bincount(codes, self.fractions, n_classes)
        # One more row is spread over all rows, with a random class. This keeps the weights finite if no row is wrong.
        smoothing = 1 / (self.n_effective + 1)
        own_terms = np.einsum("tr,r->t", terms[:, codes, np.arange(n_rows)], self.fractions)
        any_terms = np.einsum("tk,k->t", np.einsum("tkr,r->tk", terms, self.fractions), frequencies)
        # The mean score of the rows' own classes is `observed @ values`.
        self.observed = np.concatenate([(1 - smoothing) * own_terms + smoothing * any_terms, frequencies])
        self.prior = np.concatenate([prior, np.zeros(n_classes)])
        self.penalties = np.repeat([_WEIGHT_PENALTY, _BIAS_PENALTY], [n_terms, n_classes]) / self.n_effective

    def evaluate(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss, and the probabilities as (classes, rows)."""
        scores = Blend(values[: len(self.terms)], values[len(self.terms) :], np.nan).scores(self.terms)
        highest = scores.max(axis=0)
        probabilities = np.exp(np.subtract(scores, highest, out=scores), out=scores)
        probabilities /= (totals := probabilities.sum(axis=0))
        loss = np.einsum("r,r", np.log(totals) + highest, self.fractions) - (self.observed * values).sum()
        return float(loss + (self.penalties * np.square(values - self.prior)).sum()), probabilities

    def newton_step(self, values: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, float]:
        """A step that leaves no weight negative, and by how much the gradient says that it lowers the loss."""
        terms, n_terms, weighted = self.terms, len(self.terms), probabilities * self.fractions
        means, frequencies = np.einsum("tkr,kr->tr", terms, probabilities), weighted.sum(axis=1)
        gradient = np.concatenate([np.einsum("tr,r->t", means, self.fractions), frequencies]) - self.observed
        gradient += 2 * self.penalties * (values - self.prior)

        # These are the curvatures along two weights, along a weight and a bias, and along a bias.
        among_weights, across = np.diag(2 * self.penalties[:n_terms]), np.empty(terms.shape[:2])
        for number, term in enumerate(terms):
            deviations = term - means[number]
            deviations *= weighted
            among_weights[number, : number + 1] += np.einsum("tkr,kr->t", terms[: number + 1], deviations)
            across[number] = deviations.sum(axis=1)
        among_weights += np.tril(among_weights, -1).T
        # Twice the diagonal is a bound on the hessian among the biases, and saves a table of classes by classes.
        along_biases = 2 * (frequencies - np.einsum("kr,kr->k", weighted, probabilities) + self.penalties[n_terms:])

        # The biases have no bounds, so their best step follows from the weights' and can be substituted.
        ratios, weights = across / along_biases, values[:n_terms]
        hessian = among_weights - np.einsum("tk,uk->tu", ratios, across)
        linear = np.einsum("tk,k->t", ratios, gradient[n_terms:]) - gradient[:n_terms]
        weight_step = _least_non_negative(hessian, hessian @ weights + linear) - weights
        bias_step = -gradient[n_terms:] / along_biases - np.einsum("t,tk->k", weight_step, ratios)
        step = np.concatenate([weight_step, bias_step])
        return step, -float((gradient * step).sum())


def blend_numbers(terms: np.ndarray, targets: np.ndarray, row_weights: np.ndarray, prior: np.ndarray) -> Blend:
    """The blend with the least squared error. `terms` has the shape (terms, 1, rows)."""
    fractions, columns = row_weights / row_weights.sum(), np.vstack([terms[:, 0], targets])
    means = np.einsum("tr,r->t", columns, fractions)
    columns -= means[:, None]
    unit = np.abs(columns).max() or 1.0  # This keeps the squares within float64.
    columns /= unit
    moments = np.einsum("tr,ur->tu", columns * fractions, columns)

    def squared_error(weights: np.ndarray) -> float:
        return max(np.r_[weights, -1] @ moments @ np.r_[weights, -1], 0.0)

    penalty = 2 * _WEIGHT_PENALTY * squared_error(prior) / _effective_sample_size(row_weights)
    penalty += 1e-12 * (moments.max() or 1.0)
    weights = _least_non_negative(moments[:-1, :-1] + penalty * np.eye(len(prior)), moments[:-1, -1] + penalty * prior)
    return Blend(weights, means[-1:] - weights @ means[:-1], squared_error(weights) * unit**2)


def _least_non_negative(hessian: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """The x >= 0 with the least `x @ hessian @ x / 2 - linear @ x`."""
    root = np.linalg.cholesky(hessian)
    return nnls(root.T, np.linalg.solve(root, linear))[0]


def _effective_sample_size(row_weights: np.ndarray) -> float:
    """How many rows of equal weight would tell as much (Kish's effective sample size)."""
    fractions = row_weights / row_weights.sum()
    return 1 / float(np.square(fractions).sum())
