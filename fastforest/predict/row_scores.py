"""The scores of a weighted sum of forests for one row, which would notice a walk and some NumPy for each forest."""

from collections.abc import Sequence

import numpy as np

from fastforest.jit.decorators import frozen, kernel
from fastforest.predict.one_row import RowWalk
from fastforest.predict.tree_group import LOG_OFFSET, TreeGroup
from fastforest.predict.walk import PROBABILITIES


class RowScores:
    """The arithmetic of `Ensemble.combine` in the same order, so that a row gets the bits that it has in a batch."""

    def __init__(self, parts: Sequence[tuple[float, TreeGroup]], biases: np.ndarray) -> None:
        # The forests of classes come first in the walk, so that one call takes all their logarithms.
        order = sorted(range(len(parts)), key=lambda number: not parts[number][1].task.has_classes)
        groups = [parts[number][1] for number in order]
        widths = [group.width for group in groups]
        forests = [group.packed.trees for group in groups if group.packed]
        self.walk = RowWalk(forests, widths, groups[0].schema.n_levels)
        self.n_trees = frozen(np.repeat(list(map(len, forests)), widths), np.float64)
        self.n_logarithms = sum(group.width for group in groups if group.task.has_classes)

        starts, n_scores = dict(zip(order, np.cumsum([0, *widths]), strict=False)), len(biases)
        places = [starts[number] + np.arange(n_scores) % group.width for number, (_, group) in enumerate(parts)]
        factors = [weight * group.signs(n_scores) for weight, group in parts]
        self.places, self.factors, self.biases = frozen(places, np.intp), frozen(factors), frozen(biases.copy())

    def __call__(self, X: np.ndarray) -> np.ndarray:
        terms, scores = self.walk.sums(X, PROBABILITIES)[0], np.empty((1, len(self.biases)))
        terms /= self.n_trees
        if self.n_logarithms:
            probabilities = terms[: self.n_logarithms]
            np.log(probabilities + LOG_OFFSET, probabilities)
        _add_terms(terms, self.places, self.factors, self.biases, scores)
        return scores


@kernel
def _add_terms(terms: np.ndarray, places: np.ndarray, factors: np.ndarray, biases: np.ndarray, out: np.ndarray) -> None:
    """`places` and `factors` are (forests, scores): which term each forest adds to each score, and times what."""
    for score in range(len(biases)):
        total = biases[score]
        for forest in range(len(places)):
            total += factors[forest, score] * terms[places[forest, score]]
        out[0, score] = total
