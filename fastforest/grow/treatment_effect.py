"""The relabelling whose squared error tells how much the effect of a treatment differs between two sides.

Let y and w be a row's outcome and treatment, less their means in the node. With the target `y / w` and the weight
`w**2`, the mean of some rows is their slope of y on w, which is their effect. The decrease of squared error is then
that of the R-loss (Nie and Wager, 2021). Athey, Tibshirani and Wager (2019) use the same sums, but weigh rows alike.
"""

import numpy as np

from fastforest.grow.node import Node
from fastforest.grow.relabelling import Relabeller
from fastforest.jit.records import Floats

_LEAST_SQUARE = 2.0**-20  # A row's w**2 counts as at least this fraction of the node's mean, which bounds its target.


class EffectRelabeller(Relabeller):
    """A node's own targets are the outcomes."""

    treatments: Floats  # by row of the table
    least_variance: float  # A node whose treatments vary less than this is not split.

    def __init__(self, n_rows: int, treatments: np.ndarray, least_variance: float) -> None:
        super().__init__(n_rows)
        self.fill(treatments=treatments, least_variance=least_variance)

    def fill_labels(self, node: Node) -> None:
        outcomes, weights, targets, label_weights = node.targets, node.weights, self.targets, self.weights
        total = outcome_sum = treatment_sum = square_sum = 0.0
        for i in range(node.n):
            targets[i] = treatment = self.treatments[node.rows[i]]
            total += weights[i]
            outcome_sum += weights[i] * outcomes[i]
            treatment_sum += weights[i] * treatment
            square_sum += weights[i] * treatment * treatment
        mean_outcome, mean_treatment = outcome_sum / total, treatment_sum / total
        variance = square_sum / total - mean_treatment * mean_treatment
        varies, least = variance > self.least_variance, max(variance, self.least_variance) * _LEAST_SQUARE
        for i in range(node.n):
            treatment = targets[i] - mean_treatment
            square = max(treatment * treatment, least)
            targets[i], label_weights[i] = (
                varies * (outcomes[i] - mean_outcome) * treatment / square,
                weights[i] * square,
            )
