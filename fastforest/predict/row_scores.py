"""The scores of a weighted sum of forests for one row, which would notice a walk and some NumPy for each forest."""

from collections.abc import Sequence

import numpy as np

from fastforest.jit.decorators import kernel
from fastforest.jit.records import Floats, Int64s, Record
from fastforest.predict.one_row import RowWalk
from fastforest.predict.tree_group import LOG_OFFSET, TreeGroup
from fastforest.predict.walk import PROBABILITIES


class RowScores(Record):
    """The arithmetic of `Ensemble.combine` in the same order, so that a row gets the bits that it has in a batch."""

    n_terms: int  # the widths of all the forests together
    n_logarithms: int  # The terms of the forests of classes come first, so that one call takes all their logarithms.
    n_trees: Floats  # by term
    n_forests: int
    n_scores: int
    places: Int64s  # by forest and score: the term that is added
    factors: Floats  # by forest and score: what it is multiplied by
    biases: Floats

    def __init__(self, parts: Sequence[tuple[float, TreeGroup]], biases: np.ndarray) -> None:
        order = sorted(range(len(parts)), key=lambda number: not parts[number][1].task.has_classes)
        groups, n_scores = [parts[number][1] for number in order], len(biases)
        widths, forests = [group.width for group in groups], [group.packed.trees for group in groups if group.packed]
        starts = dict(zip(order, np.cumsum([0, *widths]), strict=False))
        places = [starts[number] + np.arange(n_scores) % group.width for number, (_, group) in enumerate(parts)]
        n_logarithms = sum(group.width for group in groups if group.task.has_classes)
        super().__init__(
            n_terms=sum(widths),
            n_logarithms=n_logarithms,
            n_trees=np.repeat(list(map(len, forests)), widths).astype(np.float64),
            n_forests=len(parts),
            n_scores=n_scores,
            places=np.concatenate(places, dtype=np.int64),
            factors=np.concatenate([weight * group.signs(n_scores) for weight, group in parts]),
            biases=biases.copy(),
        )
        self.walk = RowWalk(forests, widths, groups[0].schema.n_levels)
        self._shape, self._logarithms = (1, n_scores), n_logarithms and np.s_[0, :n_logarithms]

    def __call__(self, X: np.ndarray) -> np.ndarray:
        terms, scores = self.walk.sums(X, PROBABILITIES), np.empty(self._shape)
        _take_means(self, terms)
        if self._logarithms:  # A batch takes NumPy's, whose last bit no kernel could match.
            probabilities = terms[self._logarithms]
            np.log(probabilities, probabilities)
        _add_terms(self, terms, scores)
        return scores


@kernel
def _take_means(row: RowScores, terms: np.ndarray) -> None:
    for term in range(row.n_terms):
        terms[0, term] /= row.n_trees[term]
    for term in range(row.n_logarithms):
        terms[0, term] += LOG_OFFSET


@kernel
def _add_terms(row: RowScores, terms: np.ndarray, scores: np.ndarray) -> None:
    for score in range(row.n_scores):
        total = row.biases[score]
        for place in range(score, row.n_forests * row.n_scores, row.n_scores):
            total += row.factors[place] * terms[0, row.places[place]]
        scores[0, score] = total
