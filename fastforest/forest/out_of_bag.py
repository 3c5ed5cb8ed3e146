"""The one accumulator of predictions for the training rows by the trees that did not draw them.

Every out-of-bag figure learns from `OutOfBag` which rows each tree left out, and which rows count in a score.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastforest.data.schema import Matrix
from fastforest.exceptions import OutOfBagWarning, warn_at_caller
from fastforest.forest.coverage import describe_hidden_rows
from fastforest.forest.metrics import score_rows
from fastforest.jit.threads import count_threads, map_threads
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.forest_table import ForestTable, Masks
from fastforest.predict.pack import walked_form
from fastforest.predict.votes import break_ties, count_votes
from fastforest.predict.walk import MEANS, PROBABILITIES
from fastforest.tree.batches import by_rows, table_chunks

ALL = slice(None)
_TREES_PER_THREAD = 8  # The leaves that the rows reach are held for this many trees at a time.


class OutOfBagPrediction(NamedTuple):
    """What some trees predict for each training row. Where `n_trees` is 0, the prediction means nothing."""

    predicted: np.ndarray  # (rows, outputs): numbers, or positions in the classes
    n_trees: np.ndarray  # (rows,): how many of the trees left the row out
    get_means: Callable[[], np.ndarray]  # (rows, width): their mean probabilities or numbers, which few scores need


def mean_over_trees(sums: np.ndarray, n_trees: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Each row's sums over its number of trees; NaN if that is 0."""
    return np.divide(sums, np.where(n_trees > 0, n_trees, np.nan)[:, None], out=out)


def check_same_data(ensemble: Ensemble, fingerprint: int, parameter: str) -> None:
    if not all(each and each.sampling and each.sampling.fingerprint == fingerprint for each in ensemble.origins):
        raise ValueError(
            "Out-of-bag figures need trees that all grew on this very X and y. With warm_start on other data, set "
            f"{parameter}=False."
        )


class OutOfBag:
    """A forest, and the encoded table from which all its trees drew their samples."""

    def __init__(self, ensemble: Ensemble, matrix: Matrix, n_jobs: int | None) -> None:
        self.ensemble, self.matrix, self.n_jobs, self.n_rows = ensemble, by_rows(matrix), n_jobs, matrix.shape[0]
        self._mode = MEANS if ensemble.classes is None else PROBABILITIES

        def pack_left_out(origin: Any) -> np.ndarray:
            return np.packbits(origin.sampling.counts(origin.seed) == 0)

        self._bits = np.array(map_threads(pack_left_out, ensemble.origins, n_jobs))  # one for each tree and row

    def left_out(self, rows: slice = ALL, trees: slice = ALL) -> np.ndarray:
        """Zeros and ones of shape (trees, rows), with 1 where the tree did not draw the row."""
        start, stop, _ = rows.indices(self.n_rows)
        return np.unpackbits(self._bits[trees, start >> 3 : (stop + 7) >> 3], axis=1)[:, start & 7 :][:, : stop - start]

    def masks(self, offset: int = 0, trees: slice = ALL) -> Masks:
        """`left_out` in the form that a walk takes, for a block of rows that starts at `offset`."""
        return lambda rows: self.left_out(slice(offset + rows.start, offset + rows.stop), trees)

    @functools.cached_property
    def n_trees(self) -> np.ndarray:
        """How many trees left each row out."""
        batches = (slice(start, start + 16) for start in range(0, len(self._bits), 16))
        return sum((self.left_out(ALL, batch).sum(axis=0, dtype=np.uint8) for batch in batches), np.zeros(self.n_rows))

    @functools.cached_property
    def has_weight(self) -> np.ndarray:
        """Which rows had a weight above 0 for some tree. Only these count in any figure."""
        has_weight = np.zeros(self.n_rows, bool)
        for sampling in {origin.sampling for origin in self.ensemble.origins}:
            has_weight |= True if sampling.weights is None else sampling.weights > 0
        return has_weight

    def scored_rows(self, tree: int, rows: slice = ALL) -> np.ndarray:
        """The rows with weight that the tree of this number left out, counted from the start of `rows`."""
        return np.flatnonzero(self.left_out(rows, slice(tree, tree + 1))[0].view(bool) & self.has_weight[rows])

    def means(self) -> np.ndarray:
        """Each row's mean probabilities or numbers, as (rows, width); NaN if no tree left it out."""
        sums = self.ensemble.sums(self.matrix, self._mode, self.n_jobs, self.masks())
        return mean_over_trees(sums, self.n_trees, out=sums)

    def predict(self, hard_voting: bool = False) -> OutOfBagPrediction:
        """The prediction of the whole forest."""
        ensemble, n_outputs = self.ensemble, self.ensemble.n_outputs
        sums = ensemble.sums(self.matrix, self._mode, self.n_jobs, self.masks())
        predicted = sums if ensemble.classes is None else np.empty((self.n_rows, n_outputs), np.intp)
        for rows in table_chunks(self.n_rows, ensemble.width) if ensemble.classes is not None else ():
            if hard_voting:
                votes = count_votes(ensemble, self.matrix[rows], self.n_jobs, self.masks(rows.start))
                predicted[rows] = break_ties(votes, sums[rows], n_outputs)
            else:
                predicted[rows] = sums[rows].reshape(rows.stop - rows.start, n_outputs, -1).argmax(axis=2)
        means = mean_over_trees(sums, self.n_trees, out=sums)
        return OutOfBagPrediction(predicted, self.n_trees, lambda: means)

    def running_means(self) -> Callable[[int], np.ndarray]:
        """A function that gives the `means` of the first so many trees. It adds only the trees since its last call."""
        sums: Any = 0.0
        n_trees, n_added = np.zeros(self.n_rows), 0

        def means_after(count: int) -> np.ndarray:
            nonlocal sums, n_trees, n_added
            for trees in (slice(number, number + 1) for number in range(n_added, count)):
                table = ForestTable(self.ensemble.trees[trees])
                sums += table.sums(self.matrix, self._mode, self.n_jobs, self.masks(0, trees))
                n_trees += self.left_out(ALL, trees)[0]
            n_added = count
            return mean_over_trees(sums, n_trees)

        return means_after

    def leaves(self, chunk: slice) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each tree: its `scored_rows` in a chunk of the table, and the number of the leaf that each reaches."""
        block, trees = self.matrix[chunk], self.ensemble.trees

        def walk(number: int) -> tuple[np.ndarray, np.ndarray]:
            nodes = ForestTable([trees[number]]).leaves(block, 1, self.masks(chunk.start, slice(number, number + 1)))
            rows = self.scored_rows(number, chunk)
            return rows, ~walked_form(trees[number]).child[nodes[rows, 0]]

        step = _TREES_PER_THREAD * count_threads(self.n_jobs)
        for start in range(0, len(trees), step):
            yield from map_threads(walk, range(len(trees))[start : start + step], self.n_jobs)

    def is_scored(self, prediction: OutOfBagPrediction) -> np.ndarray:
        return self.has_weight & (prediction.n_trees > 0)

    def score(self, metric: Any, targets: np.ndarray, prediction: OutOfBagPrediction) -> float:
        """`metric` is a scorer, its name, or a function of `(y_true, y_pred)`. `targets` is (rows, outputs)."""
        is_scored, classes = self.is_scored(prediction), self.ensemble.classes
        return score_rows(
            metric, targets, prediction.predicted, is_scored, classes=classes, get_shares=prediction.get_means
        )

    def hidden_rows(self, targets: np.ndarray) -> str | None:
        """If the sampling keeps a class or many rows in every tree's sample, a sentence that says which."""
        return describe_hidden_rows(self.ensemble, targets, self.has_weight, self.n_trees == 0)

    def check_coverage(self, targets: np.ndarray, *, warn_of_luck: bool = True) -> bool:
        """Whether the rows that were ever out of bag stand for all rows. If not, the figure must be NaN.

        They do if the others are missing by luck alone. In both cases a warning says what is missing.
        """
        if cause := self.hidden_rows(targets):
            warn_at_caller(OutOfBagWarning(f"{cause} A figure without them would mislead, so it is NaN."))
        elif warn_of_luck and (n_unseen := np.count_nonzero(self.has_weight & (self.n_trees == 0))):
            message = (
                f"Some inputs do not have OOB scores: {n_unseen} of {self.n_rows} rows were in every tree's sample. "
                "They get NaN and are left out of the score; more trees would cover them."
            )
            warn_at_caller(OutOfBagWarning(message))
        return cause is None
