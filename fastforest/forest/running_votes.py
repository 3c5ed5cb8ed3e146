"""A classifier's out-of-bag votes tree by tree, and the margins that they end with (Breiman 2001)."""

from typing import NamedTuple

import numpy as np

from fastforest.forest.out_of_bag import OutOfBag
from fastforest.jit.decorators import frozen, kernel
from fastforest.jit.pointers import bare
from fastforest.predict.pack import leaf_predictions, walked_form
from fastforest.predict.votes import leading_class
from fastforest.tree.batches import table_chunks
from fastforest.tree.fields import LeafArrays


class _VoteTotals(NamedTuple):
    """The sums over the trees so far, by row, output and class, and the class that leads."""

    votes: np.ndarray
    probabilities: np.ndarray
    winners: np.ndarray
    hard_voting: bool


class RunningVotes:
    """Counts the votes for a chunk of rows at a time, so that no table of all rows by all classes is needed."""

    def __init__(self, out_of_bag: OutOfBag, targets: np.ndarray, hard_voting: bool) -> None:
        trees = out_of_bag.ensemble.trees
        self.out_of_bag, self.targets, self.n_classes = out_of_bag, targets, trees[0].max_n_classes
        self.winners: list[list[np.ndarray]] = [[] for _ in trees]  # by tree and chunk: its rows' leaders after it
        self.margins = np.full(len(targets), np.nan)  # They are found for one output only.
        self.counts = np.zeros((len(trees), 3))  # by tree: its votes, and those for the true class and the best rival
        leaves = [LeafArrays(*map(frozen, walked_form(tree).leaves)) for tree in trees]
        choices, narrow = list(map(leaf_predictions, trees)), np.min_scalar_type(self.n_classes)
        for chunk in table_chunks(len(targets), out_of_bag.ensemble.width):
            shape, cast = (*targets[chunk].shape, self.n_classes), []
            totals = _VoteTotals(np.zeros(shape, np.int32), np.zeros(shape), np.zeros(shape[:2], np.intp), hard_voting)
            for number, (rows, reached) in enumerate(out_of_bag.leaves(chunk)):
                _add_votes(leaves[number], choices[number], rows, reached, totals)
                self.winners[number].append(totals.winners.take(rows, axis=0).astype(narrow))
                cast.append(choices[number][:, 0].take(reached).astype(narrow))
            if targets.shape[1] == 1:
                self._note_margins(chunk, totals.votes[:, 0], cast)

    def _note_margins(self, chunk: slice, votes: np.ndarray, cast: list[np.ndarray]) -> None:
        true, every, n_trees = self.targets[chunk, 0], np.arange(len(votes)), votes.sum(axis=1)
        others = np.where(np.arange(self.n_classes) == true[:, None], -1, votes)
        rival = others.argmax(axis=1)
        np.divide(votes[every, true] - others[every, rival].clip(0), n_trees, self.margins[chunk], where=n_trees > 0)
        for number, chosen in enumerate(cast):
            rows = self.out_of_bag.scored_rows(number, chunk)
            self.counts[number] += len(rows), *(np.count_nonzero(chosen == each[rows]) for each in (true, rival))

    def winners_of(self, tree: int) -> np.ndarray:
        """The leading classes of a tree's `scored_rows`, just after it has voted."""
        return np.concatenate(self.winners[tree])

    def strength_and_correlation(self) -> tuple[float, float]:
        """The correlation is the variance of the forest's margin over the squared mean deviation of a tree's own.

        A tree's own margin is 1 where it votes for the true class, -1 for the forest's best rival, and else 0.
        """
        margins, counts = self.margins[~np.isnan(self.margins)], self.counts[self.counts[:, 0] > 0]
        if not len(margins):
            return np.nan, np.nan
        right, wrong = counts[:, 1:].T / counts[:, 0]
        deviation = np.sqrt(np.maximum(right + wrong - (right - wrong) ** 2, 0)).mean() if self.n_classes > 1 else 0
        return float(margins.mean()), float(margins.var() / deviation**2) if deviation else np.nan


@kernel
def _add_votes(
    leaves: LeafArrays, choices: np.ndarray, rows: np.ndarray, reached: np.ndarray, totals: _VoteTotals
) -> None:
    """Add the leaves that these rows reached, and bring their winners up to date."""
    _, n_outputs, n_classes = totals.votes.shape
    for i in range(len(rows)):
        leaf, votes, sums = reached[i], bare(totals.votes[rows[i]]), bare(totals.probabilities[rows[i]])
        for entry in range(leaves.start[leaf], leaves.start[leaf + 1]):
            sums[leaves.column[entry]] += leaves.value[entry] / leaves.weight[leaf]
        for output in range(n_outputs):
            first = output * n_classes
            votes[first + int(choices[leaf, output])] += 1
            totals.winners[rows[i], output] = leading_class(votes, sums, first, n_classes, totals.hard_voting)
