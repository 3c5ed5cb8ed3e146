"""How the trees of a classifier agree on a class: by their votes, or by their mean probabilities."""

import numpy as np

from fastforest.data.schema import Matrix
from fastforest.jit.decorators import helper, kernel
from fastforest.jit.pointers import Pointer, choose
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.forest_table import Masks
from fastforest.predict.links import SOFTMAX, VOTE
from fastforest.predict.walk import LEAVES, MAJORITY, PROBABILITIES, VOTES
from fastforest.tree.batches import TABLE_CELLS, by_rows, table_chunks


def predict_labels(ensemble: Ensemble, matrix: Matrix, n_jobs: int | None) -> np.ndarray:
    """Each row's label; with several outputs, a column for each. No table of all rows by all classes is made."""
    find_codes, n_rows = _majority if ensemble.link is VOTE else _most_probable, matrix.shape[0]
    if n_rows == 1 or n_rows * ensemble.width <= TABLE_CELLS:
        codes = find_codes(ensemble, matrix, n_jobs)
    else:
        matrix = by_rows(matrix)
        if ensemble.is_weighted_sum:  # A chunk's own error would count rows from the chunk's start.
            ensemble.schema.refuse_infinity(matrix)
        chunks = table_chunks(n_rows, ensemble.width)
        codes = np.concatenate([find_codes(ensemble, matrix[rows], n_jobs) for rows in chunks])
    return ensemble.task.answers(codes, ensemble.classes)


def count_votes(ensemble: Ensemble, matrix: Matrix, n_jobs: int | None, masks: Masks | None = None) -> np.ndarray:
    """How many trees vote for each class, as floats of shape (rows, `ensemble.width`)."""
    if ensemble.n_outputs == 1:
        return ensemble.sums(matrix, VOTES, n_jobs, masks)
    ends = ensemble.sums(matrix, LEAVES, n_jobs, masks)
    counted = np.ones((len(ensemble.trees), 1)) if masks is None else masks(slice(0, len(ends)))
    votes = np.zeros((len(ends), ensemble.n_outputs, ensemble.trees[0].max_n_classes))
    rows, outputs = np.ogrid[: len(ends), : ensemble.n_outputs]
    for number, tree in enumerate(ensemble.trees):
        votes[rows, outputs, tree.node_predictions()[ends[:, number]]] += counted[number][:, None]
    return votes.reshape(len(ends), -1)


def break_ties(votes: np.ndarray, probabilities: np.ndarray, n_outputs: int) -> np.ndarray:
    """The class with the most votes, as (rows, outputs).

    A tie goes to the higher probability, and then to the first class.
    """
    pairs = np.empty(votes.shape, complex)  # NumPy orders these by their real part first.
    pairs.real, pairs.imag = votes, probabilities
    return pairs.reshape(len(votes), n_outputs, -1).argmax(axis=2)


@helper
def leading_class(votes: Pointer, probabilities: Pointer, first: int, n_classes: int, is_hard: bool) -> int:
    """The winner among the classes from `first` on: by votes if voting is hard, then by probability, then the first."""
    best = first
    for rival in range(first + 1, first + n_classes):
        lead = (votes[rival] - votes[best]) * is_hard
        best = choose((lead > 0) | (lead == 0) & (probabilities[rival] > probabilities[best]), rival, best)
    return best - first


def _most_probable(ensemble: Ensemble, matrix: Matrix, n_jobs: int | None) -> np.ndarray:
    # The softmax keeps the order of the scores, so it need not be computed.
    probabilities = ensemble.scores(matrix, n_jobs) if ensemble.link is SOFTMAX else ensemble.predict(matrix, n_jobs)
    if ensemble.n_outputs == 1:  # This saves a single row the time of a reshape.
        return probabilities.argmax(axis=1)
    return ensemble.task.decide(probabilities, ensemble.n_outputs)


def _majority(ensemble: Ensemble, matrix: Matrix, n_jobs: int | None) -> np.ndarray:
    if ensemble.n_outputs > 1:
        votes = count_votes(ensemble, matrix, n_jobs)
        return break_ties(votes, ensemble.sums(matrix, PROBABILITIES, n_jobs), ensemble.n_outputs)
    group = ensemble.groups[0]
    votes = group.sums(matrix, MAJORITY, n_jobs)
    winners = np.empty(len(votes), np.intp)
    if _find_winners(votes, winners):
        tied = np.flatnonzero(winners < 0) if len(votes) > 1 else np.s_[:]  # One row would notice each copy.
        if group.packed and group.packed.has_pure_leaves:  # The probabilities are then tied too.
            winners[tied] = votes[tied].argmax(axis=1)
        else:
            probabilities = group.sums(by_rows(matrix)[tied], PROBABILITIES, n_jobs)
            winners[tied] = break_ties(votes[tied], probabilities, 1)[:, 0]
    return winners


@kernel
def _find_winners(votes: np.ndarray, winners: np.ndarray) -> bool:
    """Note the column with the most votes in each row, or -1 for a tie. Returns whether there was one."""
    any_tie = False
    for i in range(len(votes)):
        most = -1.0
        for column in range(votes.shape[1]):
            winners[i] = choose(votes[i, column] > most, column, choose(votes[i, column] == most, -1, winners[i]))
            most = max(most, votes[i, column])
        any_tie |= winners[i] < 0
    return any_tie
