"""Fits the weights with which several out-of-bag predictions are added up, as in stacking.

No weight is negative. Each is drawn towards a `prior`, which decides only where the rows are few. All arithmetic is
portable, so the weights depend neither on the processor nor on a number of threads.
"""

from typing import NamedTuple

import numpy as np

from fastforest.forest.portable_math import exp, inner_products, least_non_negative, log, softmax_by_column

# The cost of a squared unit of distance, in the log likelihood of all rows.
_WEIGHT_PENALTY, _BIAS_PENALTY = 2.0, 0.02
_LEAST_GAIN = 0.05  # A step that adds less to that log likelihood is under a quarter of a standard error.
_MOST_STEPS = 200


class Blend(NamedTuple):
    weights: np.ndarray  # one for each term
    biases: np.ndarray  # one for each class; one in all for numbers
    loss: float  # the mean log loss, squared error or half deviance

    def scores(self, terms: np.ndarray) -> np.ndarray:
        """The weighted sum of terms of shape (terms, classes or 1, rows), as (classes or 1, rows)."""
        scores = np.repeat(self.biases[:, None], terms.shape[2], axis=1)
        for weight, term in zip(self.weights, terms, strict=True):
            scores += weight * term
        return scores


def blend_classes(terms: np.ndarray, codes: np.ndarray, row_weights: np.ndarray, prior: np.ndarray) -> Blend:
    """The blend whose softmax has the least log loss. `terms` is (terms, classes, rows)."""
    return _minimise(_LogLoss(terms, codes, row_weights, prior))


def blend_counts(terms: np.ndarray, rates: np.ndarray, row_weights: np.ndarray, prior: np.ndarray) -> Blend:
    """The blend whose exponential has the least Poisson deviance. `terms` is (terms, 1, rows), and rates are near 1."""
    return _minimise(_Deviance(terms, rates, row_weights, prior))


def _minimise(problem: "_LogLoss | _Deviance") -> Blend:
    """Newton's method, which halves a step that does not help."""
    values, n_terms = problem.prior, len(problem.terms)
    loss, predictions = problem.evaluate(values)
    step, gain = problem.newton_step(values, predictions)
    for _ in range(_MOST_STEPS):
        if gain * problem.n_effective < _LEAST_GAIN:
            break
        new_loss, predictions = problem.evaluate(values + step)
        if new_loss < loss:
            values, loss = values + step, new_loss
            step, gain = problem.newton_step(values, predictions)
        else:
            step, gain = step / 2, gain / 2
    return Blend(values[:n_terms], values[n_terms:], loss)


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
        own_terms = inner_products(terms[:, codes, np.arange(n_rows)], self.fractions)
        any_terms = inner_products(terms, frequencies[:, None] * self.fractions)
        # The mean score of the rows' own classes is `observed @ values`.
        self.observed = np.concatenate([(1 - smoothing) * own_terms + smoothing * any_terms, frequencies])
        self.prior = np.concatenate([prior, np.zeros(n_classes)])
        self.penalties = np.repeat([_WEIGHT_PENALTY, _BIAS_PENALTY], [n_terms, n_classes]) / self.n_effective

    def evaluate(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss, and the probabilities as (classes, rows)."""
        scores = Blend(values[: len(self.terms)], values[len(self.terms) :], np.nan).scores(self.terms)
        probabilities, log_totals = softmax_by_column(scores)
        loss = (log_totals * self.fractions).sum() - (self.observed * values).sum()
        return float(loss + (self.penalties * np.square(values - self.prior)).sum()), probabilities

    def newton_step(self, values: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, float]:
        """A step that leaves no weight negative, and by how much the gradient says that it lowers the loss."""
        terms, n_terms, weighted = self.terms, len(self.terms), probabilities * self.fractions
        means, frequencies = np.array([(term * probabilities).sum(axis=0) for term in terms]), weighted.sum(axis=1)
        gradient = np.concatenate([inner_products(means, self.fractions), frequencies]) - self.observed
        gradient += 2 * self.penalties * (values - self.prior)

        # These are the curvatures along two weights, along a weight and a bias, and along a bias.
        among_weights, across = np.diag(2 * self.penalties[:n_terms]), np.empty(terms.shape[:2])
        for number, term in enumerate(terms):
            deviations = term - means[number]
            deviations *= weighted
            among_weights[number, : number + 1] += inner_products(terms[: number + 1], deviations)
            across[number] = deviations.sum(axis=1)
        among_weights += np.tril(among_weights, -1).T
        # Twice the diagonal is a bound on the hessian among the biases, and saves a table of classes by classes.
        along_biases = 2 * (frequencies - (weighted * probabilities).sum(axis=1) + self.penalties[n_terms:])

        return _bounded_step(values[:n_terms], gradient, among_weights, across, along_biases)


class _Deviance:
    """Half the penalised mean Poisson deviance, as a function of `values`: the weights, and then the bias."""

    def __init__(self, terms: np.ndarray, rates: np.ndarray, row_weights: np.ndarray, prior: np.ndarray) -> None:
        self.terms, self.rates, self.fractions = terms, rates, row_weights / row_weights.sum()
        self.columns, self.prior = np.vstack([terms[:, 0], np.ones(len(rates))]), np.append(prior, 0.0)
        self.constant = float((self.fractions * rates * (log(np.where(rates > 0, rates, 1.0)) - 1)).sum())
        # Rates have any unit and any dispersion, so the number of events that they are worth comes from their noise.
        expected = exp(Blend(prior, np.zeros(1), np.nan).scores(terms)[0])
        self.n_effective = 1 / (float(np.square(self.fractions * (rates - expected)).sum()) + 1e-12)
        self.penalties = np.append(np.full(len(prior), _WEIGHT_PENALTY), _BIAS_PENALTY) / self.n_effective

    def evaluate(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss, and the expected rates."""
        (scores,) = Blend(values[:-1], values[-1:], np.nan).scores(self.terms)
        loss = (self.fractions * ((expected := exp(scores)) - self.rates * scores)).sum() + self.constant
        return float(loss + (self.penalties * np.square(values - self.prior)).sum()), expected

    def newton_step(self, values: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, float]:
        gradient = inner_products(self.columns, self.fractions * (expected - self.rates))
        gradient += 2 * self.penalties * (values - self.prior)
        hessian = np.diag(2 * self.penalties)
        hessian += [inner_products(self.columns, column * self.fractions * expected) for column in self.columns]
        return _bounded_step(values[:-1], gradient, hessian[:-1, :-1], hessian[:-1, -1:], hessian[-1, -1:])


def _bounded_step(
    weights: np.ndarray, gradient: np.ndarray, among_weights: np.ndarray, across: np.ndarray, along_biases: np.ndarray
) -> tuple[np.ndarray, float]:
    """Newton's step that leaves no weight negative, and its gain. The last three arguments are parts of the hessian."""
    # The biases have no bounds, so their best step follows from the weights' and can be substituted.
    ratios, n_terms = across / along_biases, len(weights)
    hessian = among_weights - [inner_products(across, each) for each in ratios]
    linear = inner_products(ratios, gradient[n_terms:]) - gradient[:n_terms]
    weight_step = least_non_negative(hessian, inner_products(hessian, weights) + linear) - weights
    bias_step = -gradient[n_terms:] / along_biases - inner_products(ratios.T, weight_step)
    step = np.concatenate([weight_step, bias_step])
    return step, -float((gradient * step).sum())


def blend_numbers(terms: np.ndarray, targets: np.ndarray, row_weights: np.ndarray, prior: np.ndarray) -> Blend:
    """The blend with the least squared error. `terms` has the shape (terms, 1, rows)."""
    fractions, columns = row_weights / row_weights.sum(), np.vstack([terms[:, 0], targets])
    means = inner_products(columns, fractions)
    columns -= means[:, None]
    unit = np.abs(columns).max() or 1.0  # This keeps the squares within float64.
    columns /= unit
    moments = np.array([inner_products(columns, column * fractions) for column in columns])

    def squared_error(weights: np.ndarray) -> float:
        return max((inner_products(moments, np.r_[weights, -1]) * np.r_[weights, -1]).sum(), 0.0)

    penalty = 2 * _WEIGHT_PENALTY * squared_error(prior) / _effective_sample_size(row_weights)
    penalty += 1e-12 * (moments.max() or 1.0)
    weights = least_non_negative(moments[:-1, :-1] + penalty * np.eye(len(prior)), moments[:-1, -1] + penalty * prior)
    return Blend(weights, means[-1:] - (weights * means[:-1]).sum(), squared_error(weights) * unit * unit)


def _effective_sample_size(row_weights: np.ndarray) -> float:
    """How many rows of equal weight would tell as much (Kish's effective sample size)."""
    fractions = row_weights / row_weights.sum()
    return 1 / float(np.square(fractions).sum())
