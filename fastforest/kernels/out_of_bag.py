"""What one tree adds to the out-of-bag predictions, and how much worse it does when a column is shuffled."""

from typing import NamedTuple

import numpy as np

from fastforest.kernels.jit import helper, lean_kernel
from fastforest.kernels.memory import Pointer, ahead, bare, choose
from fastforest.kernels.records import Leaves, Tests
from fastforest.kernels.route import goes_right, tested_value


class Ballot(NamedTuple):
    """The sums over the trees so far, by row, output and class, and the class that leads."""

    votes: np.ndarray
    shares: np.ndarray
    winners: np.ndarray
    is_hard: bool


@lean_kernel
def cast_votes(leaves: Leaves, choices: np.ndarray, rows: np.ndarray, reached: np.ndarray, ballot: Ballot) -> None:
    """Add the leaves that these rows reached. Votes rank first if voting is hard, then shares, then the first class."""
    _, n_outputs, n_classes = ballot.votes.shape
    for i in range(len(rows)):
        leaf, votes, shares = reached[i], bare(ballot.votes[rows[i]]), bare(ballot.shares[rows[i]])
        for entry in range(leaves.start[leaf], leaves.start[leaf + 1]):
            shares[leaves.column[entry]] += leaves.value[entry] / leaves.weight[leaf]
        for output in range(n_outputs):
            best = first = output * n_classes
            votes[first + int(choices[leaf, output])] += 1
            for rival in range(first + 1, first + n_classes):
                lead = (votes[rival] - votes[best]) * ballot.is_hard
                best = choose((lead > 0) | (lead == 0) & (shares[rival] > shares[best]), rival, best)
            ballot.winners[rows[i], output] = best - first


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


class Judged(NamedTuple):
    """A two-way tree in compact form, and what each of its leaves predicts for each output."""

    child: Pointer
    tests: Tests
    choices: Pointer
    n_outputs: int
    is_classifier: bool
    has_levels: bool
    has_oblique: bool


class Walkers(NamedTuple):
    """Walks through the tree, each of a row of the tile with one column taken from its donor."""

    child: Pointer  # of the node where it stands: the first child, or ~leaf
    row: Pointer
    column: Pointer


class Tile(NamedTuple):
    n_rows: int
    n_features: int
    plain: Walkers  # with no column changed
    detours: Walkers  # from the first split at which the donor's value turns the other way
    under_way: Pointer
    has_left: Pointer  # by row and column: whether there is a detour
    mixed: Pointer  # a row, of which only the columns of one oblique test are filled in


def new_tile(n_features: int, dtype: np.dtype) -> Tile:
    n_rows = min(max((1 << 16) // n_features, 4), 128)
    cells = n_rows * n_features
    plain, detours = Walkers(*np.empty((3, n_rows), np.int32)), Walkers(*np.empty((3, cells + 1), np.int32))
    lists = np.empty(cells, np.int32), np.zeros(cells, np.uint8), np.empty(n_features, dtype)
    return Tile(n_rows, n_features, plain, detours, *lists)


@helper
def _turn(tree: Judged, split: int, row: Pointer) -> int:
    return goes_right(tree.tests, split, tested_value(tree.tests, split, row, tree.has_levels, tree.has_oblique))


@helper
def _terms(tree: Judged, split: int) -> tuple[int, int]:
    return (tree.tests.oblique_start[split], tree.tests.oblique_start[split + 1]) if tree.has_oblique else (0, 0)


@helper
def _mixed_turn(tree: Judged, split: int, own: Pointer, donor: Pointer, column: int, mixed: Pointer) -> int:
    """The turn at a split of the row `own`, with this column from `donor`."""
    first, stop = _terms(tree, split)
    if first == stop:
        return _turn(tree, split, donor if tree.tests.feature[split] == column else own)
    for term in range(first, stop):
        feature = tree.tests.oblique_feature[term]
        mixed[feature] = donor[feature] if feature == column else own[feature]
    return _turn(tree, split, mixed)


@helper
def _note_detour(tile: Tile, n_detours: int, child: int, row: int, column: int, turns_away: bool) -> int:
    """Write the detour, and keep it if it is the first for this row and column. Returns the new number."""
    cell = row * tile.n_features + column
    tile.detours.child[n_detours], tile.detours.row[n_detours], tile.detours.column[n_detours] = child, row, column
    is_new = turns_away & (tile.has_left[cell] == 0)
    tile.has_left[cell] |= turns_away
    return n_detours + is_new


@helper
def _walk_plain(tree: Judged, tile: Tile, rows: Pointer, donors: Pointer, n: int) -> int:
    """Step `n` rows to their leaves together, and list their detours. Returns how many there are."""
    n_detours = 0
    for row in range(n):
        tile.plain.child[row], tile.under_way[row] = tree.child[0], row
    while n:
        n_left = 0
        for i in range(n):
            row = tile.under_way[i]
            child = tile.plain.child[row]
            own, donor, split = ahead(rows, row * tile.n_features), ahead(donors, row * tile.n_features), child >> 1
            turn, (first, stop) = _turn(tree, split, own), _terms(tree, split)
            other = tree.child[child + 1 - turn]
            if first == stop:
                turns_away = _turn(tree, split, donor) != turn
                n_detours = _note_detour(tile, n_detours, other, row, tree.tests.feature[split], turns_away)
            for term in range(first, stop):
                column = tree.tests.oblique_feature[term]
                turns_away = _mixed_turn(tree, split, own, donor, column, tile.mixed) != turn
                n_detours = _note_detour(tile, n_detours, other, row, column, turns_away)
            tile.plain.child[row], tile.under_way[n_left] = tree.child[child + turn], row
            n_left += tree.child[child + turn] >= 0
        n = n_left
    return n_detours


@helper
def _walk_detours(tree: Judged, tile: Tile, rows: Pointer, donors: Pointer, n_detours: int) -> None:
    detours, n = tile.detours, 0
    for detour in range(n_detours):
        tile.under_way[n] = detour
        n += detours.child[detour] >= 0
    while n:
        n_left = 0
        for i in range(n):
            detour = tile.under_way[i]
            child, start = detours.child[detour], detours.row[detour] * tile.n_features
            own, donor = ahead(rows, start), ahead(donors, start)
            child = tree.child[child + _mixed_turn(tree, child >> 1, own, donor, detours.column[detour], tile.mixed)]
            detours.child[detour], tile.under_way[n_left] = child, detour
            n_left += child >= 0
        n = n_left


@helper
def _loss(tree: Judged, leaf: int, targets: Pointer) -> float:
    total = 0.0
    for output in range(tree.n_outputs):
        error = tree.choices[leaf * tree.n_outputs + output] - targets[output]
        total += np.float64(error != 0) if tree.is_classifier else error * error
    return total


@lean_kernel
def add_shuffled_losses(
    judged: Judged, X: np.ndarray, donors: np.ndarray, targets: np.ndarray, scratch: Tile, rises: np.ndarray
) -> None:
    """Add to each column's rise how much the loss of the rows grows when they take that column from their donors.

    A row's path changes only from a split where the donor's value turns the other way, so only that part is walked.
    The root is a split.
    """
    tree, tile = bare(judged), bare(scratch)
    for start in range(0, len(X), tile.n_rows):
        rows, their_donors = ahead(bare(X), start * tile.n_features), ahead(bare(donors), start * tile.n_features)
        n_detours = _walk_plain(tree, tile, rows, their_donors, min(tile.n_rows, len(X) - start))
        _walk_detours(tree, tile, rows, their_donors, n_detours)
        for detour in range(n_detours):
            row, column = tile.detours.row[detour], tile.detours.column[detour]
            true = ahead(bare(targets), (start + row) * tree.n_outputs)
            rises[column] += _loss(tree, ~tile.detours.child[detour], true) - _loss(tree, ~tile.plain.child[row], true)
            tile.has_left[row * tile.n_features + column] = 0
