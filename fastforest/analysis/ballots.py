"""What one more tree adds to the out-of-bag predictions."""

from typing import NamedTuple

import numpy as np

from fastforest.jit.decorators import lean_kernel
from fastforest.jit.pointers import bare
from fastforest.predict.votes import leading_class
from fastforest.tree.fields import Leaves


class Ballot(NamedTuple):
    """The sums over the trees so far, by row, output and class, and the class that leads."""

    votes: np.ndarray
    shares: np.ndarray
    winners: np.ndarray
    is_hard: bool


@lean_kernel
def cast_votes(leaves: Leaves, choices: np.ndarray, rows: np.ndarray, reached: np.ndarray, ballot: Ballot) -> None:
    """Add the leaves that these rows reached, and bring their winners up to date."""
    _, n_outputs, n_classes = ballot.votes.shape
    for i in range(len(rows)):
        leaf, votes, shares = reached[i], bare(ballot.votes[rows[i]]), bare(ballot.shares[rows[i]])
        for entry in range(leaves.start[leaf], leaves.start[leaf + 1]):
            shares[leaves.column[entry]] += leaves.value[entry] / leaves.weight[leaf]
        for output in range(n_outputs):
            first = output * n_classes
            votes[first + int(choices[leaf, output])] += 1
            ballot.winners[rows[i], output] = leading_class(votes, shares, first, n_classes, ballot.is_hard)


@lean_kernel
def add_means(
    choices: np.ndarray, rows: np.ndarray, reached: np.ndarray, sums: np.ndarray, n_trees: np.ndarray, means: np.ndarray
) -> None:
    """Add the values of the leaves that these rows reached, and bring their means up to date."""
    for i in range(len(rows)):
        row = rows[i]
        n_trees[row] += 1
        for output in range(sums.shape[1]):
            sums[row, output] += choices[reached[i], output]
            means[row, output] = sums[row, output] / n_trees[row]
