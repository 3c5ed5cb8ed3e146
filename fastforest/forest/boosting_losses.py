"""The losses of a boosted forest. Each says how its members are blended, and what a later member must fit."""

from typing import Any, NamedTuple

import numpy as np

from fastforest.forest.blending import Blend, blend_classes, blend_counts, blend_numbers, blend_seen_classes
from fastforest.forest.portable_math import exp, log, softmax_by_column
from fastforest.grow.chain import Chain
from fastforest.grow.chain_losses import ManyClassChain, PoissonChain, SquaredErrorChain, TwoClassChain

MIN_CURVATURE = 0.05  # This bounds a forest's Newton step where the blend is sure, and wrong.
_CHAIN_CURVATURE = 0.02  # A chain takes small steps, so it needs only this fraction of a row's mean curvature.
_MIN_RATIO = 0.01  # At least this is added to a leaf's ratio of true to expected counts, for its logarithm.


class ChainStart(NamedTuple):
    """How the chains of a loss begin, and how their steps become terms of the blend."""

    kind: type[Chain]
    true: np.ndarray  # the targets, in the chain's own unit
    predictions: np.ndarray  # of every row, before the first round
    scores: np.ndarray  # the same, as a term of the blend
    unit: float = 1.0  # what a step of 1 adds to the term
    min_curvature: float = 0.0
    dispersion: float = 1.0  # how many times the curvature the variance of a row's gradient is
    max_step: float = 4.0  # in log odds or log rates. Newton's method overshoots where a chain is sure, and wrong.


class Loss:
    """A loss on the training rows. `true` holds their numbers or class codes."""

    n_scores = 1
    rows_per_event = 1.0  # A forest's leaves need this many times their usual rows.

    def __init__(self, true: np.ndarray, weights: np.ndarray) -> None:
        self.true, self.weights = true, weights
        self.mean = float(np.average(true, weights=weights))

    def blend(self, terms: np.ndarray, true: np.ndarray, weights: np.ndarray, prior: np.ndarray) -> Blend:
        """The best weights for the terms of some training rows."""
        raise NotImplementedError

    def blend_validation(self, terms: np.ndarray, true: np.ndarray, weights: np.ndarray, prior: np.ndarray) -> Blend:
        """The same for validation rows."""
        return self.blend(terms, true, weights, prior)

    def residuals(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """What a forest fits after these (scores, rows): its (rows, outputs) targets, and factors for the weights."""
        raise NotImplementedError

    def leaf_scores(self, means: np.ndarray, are_residuals: bool) -> np.ndarray:
        """What the leaves of a forest of numbers add to the scores. It rises with their means."""
        return means

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        """Each row's number or likeliest class."""
        return scores[0]

    def cost_of_noise(self, scores: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """What a little noise in the (scores, rows) adds to each row's loss, in the unit of `Blend.loss`."""
        return np.square(noise[0])

    def chain_start(self) -> ChainStart:
        raise NotImplementedError


class SquaredLoss(Loss):
    def blend(self, *arguments: Any) -> Blend:  # type: ignore[override]
        return blend_numbers(*arguments)

    def residuals(self, scores: np.ndarray) -> tuple[np.ndarray, None]:
        return (self.true - scores[0])[:, None], None

    def chain_start(self) -> ChainStart:
        deviations = np.where(self.weights > 0, self.true - self.mean, 0.0)
        unit = float(np.abs(deviations).max())
        return ChainStart(
            SquaredErrorChain, deviations / unit, np.zeros(1), np.array([self.mean]), unit, max_step=np.inf
        )


class PoissonLoss(Loss):
    """The scores are the logarithms of rates. Terms are relative to the mean rate, so that its unit plays no part."""

    def __init__(self, true: np.ndarray, weights: np.ndarray) -> None:
        super().__init__(true, weights)
        # Where most counts are 0, it is the others that tell a rate, and a leaf that has none may lack them by chance.
        positive_fraction = np.count_nonzero(true[weights > 0]) / np.count_nonzero(weights)
        self.rows_per_event = 1 / positive_fraction
        self.min_ratio = max(_MIN_RATIO, (1 - positive_fraction) / 4)

    def blend(self, terms: np.ndarray, true: np.ndarray, weights: np.ndarray, prior: np.ndarray) -> Blend:
        blend = blend_counts(terms, true / self.mean, weights, prior)
        return blend._replace(biases=blend.biases + log(np.array([self.mean])))

    def residuals(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With these targets and weights, a leaf's mean is the ratio of its true to its expected counts."""
        rates = exp(scores[0] - log(np.array([self.mean]))) + _MIN_RATIO
        return (self.true / self.mean / rates)[:, None], rates

    def leaf_scores(self, means: np.ndarray, are_residuals: bool) -> np.ndarray:
        return log((means if are_residuals else means / self.mean) + self.min_ratio)

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        return exp(scores[0] - log(np.array([self.mean]))) * self.mean

    def cost_of_noise(self, scores: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return self.predictions(scores) / self.mean * np.square(noise[0]) / 2

    def chain_start(self) -> ChainStart:
        ratios = np.where(self.weights > 0, self.true / self.mean, 0.0)
        relative_weights = self.weights / self.weights[self.weights > 0].mean()
        dispersion = float(np.average(relative_weights * np.square(ratios - 1), weights=self.weights))
        return ChainStart(PoissonChain, ratios, np.ones(1), np.zeros(1), 1.0, _CHAIN_CURVATURE, dispersion)


class ClassLoss(Loss):
    def __init__(self, true: np.ndarray, weights: np.ndarray, n_classes: int) -> None:
        super().__init__(true, weights)
        self.n_scores = n_classes

    def blend(self, *arguments: Any) -> Blend:  # type: ignore[override]
        return blend_classes(*arguments)

    def blend_validation(self, *arguments: Any) -> Blend:  # type: ignore[override]
        return blend_seen_classes(*arguments)

    def residuals(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With these targets and weights, a leaf's mean is Newton's step for the log loss of its rows."""
        probabilities = softmax_by_column(scores)[0].T
        curvatures = 1 - np.square(probabilities).sum(axis=1) + MIN_CURVATURE
        residuals = ((self.true[:, None] == np.arange(self.n_scores)) - probabilities) / curvatures[:, None]
        return residuals[:, 1:] if self.n_scores == 2 else residuals, curvatures

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        return scores.argmax(axis=0)

    def cost_of_noise(self, scores: np.ndarray, noise: np.ndarray) -> np.ndarray:
        probabilities = softmax_by_column(scores)[0]
        return (probabilities * np.square(noise - (probabilities * noise).sum(axis=0))).sum(axis=0) / 2

    def chain_start(self) -> ChainStart:
        # A class may have no weight, and must still have a logarithm.
        frequencies = np.bincount(self.true, self.weights, self.n_scores) / self.weights.sum() + 1e-12
        min_curvature = _CHAIN_CURVATURE * float((frequencies * (1 - frequencies)).sum()) / 2
        if self.n_scores > 2:
            return ChainStart(ManyClassChain, self.true, frequencies, log(frequencies), 1.0, min_curvature)
        # A term counts for the second class and against the first, so it is half of the log odds.
        return ChainStart(
            TwoClassChain, self.true, frequencies[1:] / frequencies[0], log(frequencies), 0.5, min_curvature
        )
