"""The losses that a chain can boost.

Where the scores are logarithms, `predictions` holds their exponentials. A step then multiplies them, so that a round
takes an exponential for each leaf and not for each row.
"""

import numpy as np

from fastforest.grow.chain import Chain
from fastforest.jit.decorators import helper
from fastforest.jit.pointers import Pointer, ahead
from fastforest.jit.random import branch_seed
from fastforest.tree.elementary import LOG_2, expm1, log2

_TINY, _HUGE = 1e-100, 1e100  # Odds and rates stay between these, however many steps go one way.


class SquaredErrorChain(Chain):
    """`predictions` are the numbers themselves."""

    def set_targets(self, seed: int) -> None:
        for row in range(self.n_rows):
            self.targets[row], self.factors[row] = self.true[row] - self.predictions[row], self.weights[row]

    def add_steps(self, rows: Pointer, n: int, steps: Pointer) -> None:
        step = steps[0]
        for i in range(n):
            self.predictions[rows[i]] += step

    def row_loss(self, row: int) -> float:
        error = self.true[row] - self.predictions[row]
        return error * error


class PoissonChain(Chain):
    """`predictions` are rates. The loss is half the deviance."""

    def set_targets(self, seed: int) -> None:
        for row in range(self.n_rows):
            curvature = self.predictions[row] + self.min_curvature
            self.targets[row] = (self.true[row] - self.predictions[row]) / curvature
            self.factors[row] = self.weights[row] * curvature

    def add_steps(self, rows: Pointer, n: int, steps: Pointer) -> None:
        _multiply(self.predictions, rows, n, expm1(steps[0]) + 1)

    def row_loss(self, row: int) -> float:
        rate, true = self.predictions[row], self.true[row]
        return rate - true + true * log2(true / rate) * LOG_2 if true else rate


class TwoClassChain(Chain):
    """`predictions` are the odds of the second class, and the loss is the log loss."""

    def set_targets(self, seed: int) -> None:
        for row in range(self.n_rows):
            probability = self.predictions[row] / (1 + self.predictions[row])
            curvature = probability * (1 - probability) + self.min_curvature
            self.targets[row] = (self.true[row] - probability) / curvature
            self.factors[row] = self.weights[row] * curvature

    def add_steps(self, rows: Pointer, n: int, steps: Pointer) -> None:
        _multiply(self.predictions, rows, n, expm1(steps[0]) + 1)

    def row_loss(self, row: int) -> float:
        odds = self.predictions[row]
        return log2((1 + odds) / (self.true[row] * odds + (1 - self.true[row]))) * LOG_2


class ManyClassChain(Chain):
    """`predictions` are the probabilities of all classes, and the loss is the log loss.

    Each round divides the classes into two sets at random, and its tree grows to tell these apart. So the search costs
    no more than for two classes, much as in SketchBoost (Iosipoi and Vakhrushev, 2022). A leaf has a step for every
    class, so that a row walks one tree for each round, and not one for each class.
    """

    def set_targets(self, seed: int) -> None:
        is_chosen, width = self.by_class, self.width
        for label in range(width):
            is_chosen[label] = branch_seed(seed, label) & 1
        is_chosen[seed % width] = 1 - is_chosen[(seed + 1) % width]  # Neither set may be empty.
        for row in range(self.n_rows):
            if self.counts[row]:
                probabilities, chance = ahead(self.predictions, row * width), 0.0
                for label in range(width):
                    chance += is_chosen[label] * probabilities[label]
                curvature = max(chance * (1 - chance), 0.0) + self.min_curvature
                self.targets[row] = (is_chosen[np.int64(self.true[row])] - chance) / curvature
                self.factors[row] = self.weights[row] * curvature

    def find_steps(self, rows: Pointer, n: int, steps: Pointer) -> float:
        curvatures, width, total = self.by_class, self.width, 0.0
        for label in range(width):
            steps[label], curvatures[label] = 0.0, self.penalty
        for i in range(n):
            probabilities, weight = ahead(self.predictions, rows[i] * width), self.weights[rows[i]]
            for label in range(width):
                steps[label] -= weight * probabilities[label]
                curvatures[label] += weight * probabilities[label] * (1 - probabilities[label])
            steps[np.int64(self.true[rows[i]])] += weight
            total += weight
        for label in range(width):
            steps[label] /= curvatures[label]
        return total

    def add_steps(self, rows: Pointer, n: int, steps: Pointer) -> None:
        growths, width = self.by_class, self.width
        for label in range(width):
            growths[label] = expm1(steps[label]) + 1
        for i in range(n):
            probabilities, total = ahead(self.predictions, rows[i] * width), 0.0
            for label in range(width):
                total += probabilities[label] * growths[label]
            per_total = 1 / total
            for label in range(width):
                probabilities[label] = max(probabilities[label] * growths[label] * per_total, _TINY)

    def row_loss(self, row: int) -> float:
        return -log2(self.predictions[row * self.width + np.int64(self.true[row])]) * LOG_2


@helper
def _multiply(predictions: Pointer, rows: Pointer, n: int, factor: float) -> None:
    for i in range(n):
        predictions[rows[i]] = min(max(predictions[rows[i]] * factor, _TINY), _HUGE)
