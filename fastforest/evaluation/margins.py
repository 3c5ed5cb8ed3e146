"""A classifier's out-of-bag margins, and the strength and correlation of its trees (Breiman 2001)."""

import numpy as np

from fastforest.forest.out_of_bag import OutOfBag


class Margins:
    """A row's margin is the fraction of its votes for the true class, less that for the best other class, its rival."""

    def __init__(self, out_of_bag: OutOfBag, true: np.ndarray) -> None:
        self.out_of_bag, self.true, self.by_row = out_of_bag, true, np.full(len(true), np.nan)
        # For each tree: all its votes, those for the true class, and those for the rival.
        self.votes_by_tree = np.zeros((len(out_of_bag.ensemble.trees), 3))

    def add_chunk(self, chunk: slice, votes: np.ndarray, voted_for: list[np.ndarray]) -> None:
        """The `on_votes` of `OutOfBag.staged_predict`."""
        true, every, n_trees = self.true[chunk], np.arange(len(votes)), votes.sum(axis=1)
        others = np.where(np.arange(votes.shape[1]) == true[:, None], -1, votes)
        rival = others.argmax(axis=1)
        np.divide(votes[every, true] - others[every, rival].clip(0), n_trees, self.by_row[chunk], where=n_trees > 0)
        for number, chosen in enumerate(voted_for):
            rows = self.out_of_bag.scored_rows(number, chunk)
            weights = self.out_of_bag.single_tree_weights[chunk][rows]
            matches = (np.einsum("r,r", weights, chosen == each[rows]) for each in (true, rival))
            self.votes_by_tree[number] += weights.sum(), *matches

    def strength_and_correlation(self) -> tuple[float, float]:
        """The correlation is the variance of the forest's margin over the squared mean deviation of a tree's own.

        A tree's own margin is 1 where it votes for the true class, -1 for the forest's best rival, and else 0.
        """
        strength, votes = self.out_of_bag.average(self.by_row), self.votes_by_tree[self.votes_by_tree[:, 0] > 0]
        if np.isnan(strength) or self.out_of_bag.ensemble.width == 1:
            return strength, np.nan
        right, wrong = votes[:, 1:].T / votes[:, 0]
        deviation = np.sqrt(np.maximum(right + wrong - (right - wrong) ** 2, 0)).mean()
        variance = self.out_of_bag.average(np.square(self.by_row - strength))
        return strength, float(variance / deviation**2) if deviation else np.nan
