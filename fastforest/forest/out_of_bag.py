"""The one accumulator of predictions for the training rows by the trees that did not draw them.

Every out-of-bag figure learns from `OutOfBag` which rows each tree left out (`left_out`), what the trees predict for
them, and how much each row counts (`score_weights`).
"""

import copy
import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastforest.data.schema import Matrix
from fastforest.exceptions import OutOfBagWarning, warn_at_caller
from fastforest.forest.metrics import check_scoring_for, score_rows
from fastforest.forest.totals import ReachedNodes, Totals, TreeVariants, add_variants, add_votes, find_winners
from fastforest.jit.decorators import frozen
from fastforest.jit.threads import count_threads, map_threads, row_blocks
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.forest_table import ForestTable, Masks
from fastforest.predict.links import Link
from fastforest.predict.pack import leaf_predictions, walked_form
from fastforest.predict.votes import break_ties, count_votes
from fastforest.predict.walk import LEAVES
from fastforest.tree.batches import by_rows, table_chunks
from fastforest.tree.fields import LeafArrays
from fastforest.tree.tree import Tree

ALL = slice(None)
_TREES_PER_THREAD = 8  # The leaves that the rows reach are held for this many trees at a time.
_MOST_CELLS = 1 << 23  # Fewer trees are held if a thread's tables would have more cells than this.
_UNEVEN_CHANCES = 1.2  # Chances of being left out that differ by a smaller factor bias a figure less than luck does.

# It gets a chunk of rows, their votes as (rows, width), and for each tree the class that it gave its `scored_rows`.
VoteListener = Callable[[slice, np.ndarray, list[np.ndarray]], None]


class OutOfBagPrediction(NamedTuple):
    """What some trees predict for each training row. Where `n_trees` is 0, the prediction means nothing."""

    predicted: np.ndarray  # (rows, outputs): numbers, or positions in the classes
    n_trees: np.ndarray  # (rows,): how many of the trees left the row out
    get_means: Callable[[], np.ndarray]  # (rows, width): their mean probabilities or numbers, which few scores need

    def through(self, link: Link) -> "OutOfBagPrediction":
        """A forest's prediction after its link. If that is a calibration, the most probable class then wins."""
        if link.function is None:
            return self
        probabilities = link(self.get_means())
        return OutOfBagPrediction(probabilities.argmax(axis=1)[:, None], self.n_trees, lambda: probabilities)


def _mean_over_trees(sums: np.ndarray, n_trees: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Each row's sums over its number of trees; NaN if that is 0."""
    return np.divide(sums, np.where(n_trees > 0, n_trees, np.nan)[:, None], out=out)


def _with_mean_one(weights: np.ndarray) -> np.ndarray:
    """Weights whose mean is 1 where they are above 0. Equal weights become exactly 1."""
    weights = weights / weights.max()
    return weights / (weights.sum() / np.count_nonzero(weights))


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
        self._has_votes = ensemble.task.has_classes

        def pack_left_out(origin: Any) -> np.ndarray:
            return np.packbits(origin.sampling.counts(origin.seed) == 0)

        self._bits = np.array(map_threads(pack_left_out, ensemble.origins, n_jobs))  # one for each tree and row

    def on(self, matrix: Matrix) -> "OutOfBag":
        """The same trees and samples, for a table in which some values of the same rows have changed."""
        twin = copy.copy(self)
        twin.matrix, twin.n_trees = by_rows(matrix), self.n_trees
        return twin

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

    @functools.cached_property
    def score_weights(self) -> np.ndarray:
        """How much each row counts in a figure. It is its `sample_weight`, scaled to a mean of 1, and no class weight.

        If the trees were given different weights, as after a merge, it is the mean over the trees.
        """
        weights = np.zeros(self.n_rows)
        for sampling, n_trees in Counter(origin.sampling for origin in self.ensemble.origins).items():
            weights += n_trees * (1 if sampling.sample_weight is None else _with_mean_one(sampling.sample_weight))
        weights *= self.has_weight
        return frozen(_with_mean_one(weights))

    @functools.cached_property
    def single_tree_weights(self) -> np.ndarray:
        """How much each row counts in a figure of one tree, of which the mean over the trees is then taken.

        A sample that draws by weight or by class leaves some rows out less often, so each time they count for more.
        """
        for sampling in {origin.sampling for origin in self.ensemble.origins}:
            chances = np.exp(np.broadcast_to(sampling.log_chances_left_out(), self.n_rows)[self.has_weight])
            if chances.max() > _UNEVEN_CHANCES * chances.min():
                return frozen(self.score_weights / np.maximum(self.n_trees, 1))
        return self.score_weights

    def average(self, by_row: np.ndarray) -> float:
        """The mean of a number for each row, by `score_weights`. Rows where it is NaN are left out."""
        rows = self.has_weight & ~np.isnan(by_row)
        return float(np.average(by_row[rows], weights=self.score_weights[rows])) if rows.any() else np.nan

    def scored_rows(self, tree: int, rows: slice = ALL) -> np.ndarray:
        """The rows with weight that the tree of this number left out, counted from the start of `rows`."""
        return np.flatnonzero(self.left_out(rows, slice(tree, tree + 1))[0].view(bool) & self.has_weight[rows])

    def means(self) -> np.ndarray:
        """Each row's mean probabilities or numbers, as (rows, width); NaN if no tree left it out."""
        sums = self.ensemble.sums(self.matrix, self.ensemble.mode, self.n_jobs, self.masks())
        return _mean_over_trees(sums, self.n_trees, out=sums)

    def predict(self, hard_voting: bool = False) -> OutOfBagPrediction:
        """The prediction of the whole forest."""
        ensemble, n_outputs = self.ensemble, self.ensemble.n_outputs
        sums = ensemble.sums(self.matrix, ensemble.mode, self.n_jobs, self.masks())
        if hard_voting and self._has_votes:
            predicted = np.empty((self.n_rows, n_outputs), np.intp)
            for rows in table_chunks(self.n_rows, ensemble.width):
                votes = count_votes(ensemble, self.matrix[rows], self.n_jobs, self.masks(rows.start))
                predicted[rows] = break_ties(votes, sums[rows], n_outputs)
        else:
            predicted = ensemble.task.decide(sums, n_outputs)  # For numbers this is `sums`, which become means below.
        means = _mean_over_trees(sums, self.n_trees, out=sums)
        return OutOfBagPrediction(predicted, self.n_trees, lambda: means)

    def staged_predict(self, hard_voting: bool, on_votes: VoteListener | None = None) -> Iterator[OutOfBagPrediction]:
        """The prediction of the first tree, the first two, and so on. Each lasts until the next is asked for."""
        ensemble, n_trees, n_added = self.ensemble, np.zeros(self.n_rows, np.intp), 0
        winners = self._staged_winners(hard_voting, on_votes) if self._has_votes else None
        predicted = np.zeros((self.n_rows, ensemble.n_outputs), np.intp)
        sums: Any = 0.0

        def get_means() -> np.ndarray:
            """A classifier's probabilities take much memory, so they are added up only once a scorer asks for them."""
            nonlocal sums, n_added
            for trees in (slice(start, start + 1) for start in range(n_added, number + 1)):
                sums += self._walk(trees, self.ensemble.mode)
            n_added = number + 1
            return _mean_over_trees(sums, n_trees)

        for number in range(len(ensemble.trees)):
            n_trees += self.left_out(ALL, slice(number, number + 1))[0]
            if winners is not None:
                predicted[self.scored_rows(number)] = np.concatenate(winners[number])
            yield OutOfBagPrediction(get_means() if winners is None else predicted, n_trees, get_means)

    def predict_variants(
        self, vary: Callable[[Tree], TreeVariants], n_variants: int, tree_counts: Sequence[int], hard_voting: bool
    ) -> Iterator[tuple[int, list[OutOfBagPrediction]]]:
        """For each of the rising `tree_counts`, the prediction of each variant of the forest's first so many trees.

        Every tree is walked once. The predictions last until the next are asked for.
        """
        trees, totals, n_trees = self.ensemble.trees, self._new_totals(self.n_rows, n_variants), np.zeros(self.n_rows)
        tree_cells = max(max(tree.node_count for tree in trees) * (n_variants + self.ensemble.width), self.n_rows)
        step = count_threads(self.n_jobs) * min(_MOST_CELLS // tree_cells + 1, _TREES_PER_THREAD)
        for before, count in zip([0, *tree_counts], tree_counts, strict=False):
            for batch in (slice(start, min(start + step, count)) for start in range(before, count, step)):
                self._add_variants(batch, map_threads(vary, trees[batch], self.n_jobs), totals)
                n_trees += self.left_out(ALL, batch).sum(axis=0, dtype=np.int32)
            get_means = [functools.partial(_mean_over_trees, sums, n_trees) for sums in totals.sums.swapaxes(0, 1)]
            predicted = self._winners(totals, hard_voting) if self._has_votes else [get() for get in get_means]
            yield count, [OutOfBagPrediction(own, n_trees, get) for own, get in zip(predicted, get_means, strict=True)]

    def is_scored(self, prediction: OutOfBagPrediction) -> np.ndarray:
        return self.has_weight & (prediction.n_trees > 0)

    def score(self, metric: Any, targets: np.ndarray, prediction: OutOfBagPrediction) -> float:
        """`metric` is a scorer, its name, or a function of `(y_true, y_pred)`. `targets` is (rows, outputs)."""
        check_scoring_for(self.ensemble.task, metric)
        return score_rows(
            metric,
            self.ensemble.task.for_metrics(targets),
            prediction.predicted,
            self.is_scored(prediction),
            classes=self.ensemble.classes,
            get_probabilities=prediction.get_means,
            sample_weight=self.score_weights,
        )

    def warn_of_unscored_rows(self) -> None:
        if n_unseen := np.count_nonzero(self.has_weight & (self.n_trees == 0)):
            message = (
                f"Some inputs do not have OOB scores: {n_unseen} of {self.n_rows} rows were in every tree's sample. "
                "They get NaN and are left out of the score; more trees would cover them."
            )
            warn_at_caller(OutOfBagWarning(message))

    def _walk(self, trees: slice, mode: int) -> np.ndarray:
        return ForestTable(self.ensemble.trees[trees]).sums(self.matrix, mode, self.n_jobs, self.masks(0, trees))

    def _new_totals(self, n_rows: int, n_variants: int) -> Totals:
        shape = n_rows, n_variants, self.ensemble.width
        return Totals(np.zeros(shape), np.zeros(shape if self._has_votes else (n_rows, 0, 0), np.int32))

    def _add_variants(self, batch: slice, variants: list[TreeVariants], totals: Totals) -> None:
        ends = self._walk(batch, LEAVES)

        def add_block(rows: slice) -> None:  # Threads divide the rows, so that every sum keeps the order of the trees.
            block = Totals(*(each[rows] for each in totals))
            scratch = ReachedNodes(*np.empty((2, rows.stop - rows.start + 1), np.intp))
            for number, (tree, mask) in enumerate(zip(variants, self.left_out(rows, batch), strict=True)):
                add_variants(tree, frozen(mask), frozen(ends[rows]), number, scratch, block)

        map_threads(add_block, row_blocks(self.n_rows, self.n_jobs, least=2048, most=1 << 13), self.n_jobs)

    def _winners(self, totals: Totals, hard_voting: bool) -> list[np.ndarray]:
        winners = np.empty((totals.sums.shape[1], self.n_rows, self.ensemble.n_outputs), np.intp)
        blocks = row_blocks(self.n_rows, self.n_jobs, least=2048)
        map_threads(lambda rows: find_winners(totals, rows.start, rows.stop, hard_voting, winners), blocks, self.n_jobs)
        return list(winners)

    def _staged_winners(self, hard_voting: bool, on_votes: VoteListener | None) -> list[list[np.ndarray]]:
        """By tree and chunk of rows: the classes that lead for the tree's `scored_rows`, just after it has voted.

        Going chunk by chunk spares a table of all rows by all classes.
        """
        trees, n_outputs = self.ensemble.trees, self.ensemble.n_outputs
        leaves = [LeafArrays(*map(frozen, walked_form(tree).leaves)) for tree in trees]
        leaf_classes, small_type = list(map(leaf_predictions, trees)), np.min_scalar_type(trees[0].max_n_classes)
        by_tree: list[list[np.ndarray]] = [[] for _ in trees]
        for chunk in table_chunks(self.n_rows, self.ensemble.width):
            totals, voted_for = self._new_totals(chunk.stop - chunk.start, 1), []
            for number, (rows, reached) in enumerate(self._leaves(chunk)):
                winners = np.empty((len(rows), n_outputs), np.intp)
                add_votes(leaves[number], leaf_classes[number], rows, reached, totals, hard_voting, winners)
                by_tree[number].append(winners.astype(small_type))
                voted_for.append(leaf_classes[number][:, 0].take(reached).astype(small_type))
            if on_votes is not None:
                on_votes(chunk, totals.votes[:, 0], voted_for)
        return by_tree

    def _leaves(self, chunk: slice) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each tree: its `scored_rows` in a chunk of the table, and the number of the leaf that each reaches."""
        block, trees = self.matrix[chunk], self.ensemble.trees

        def walk(number: int) -> tuple[np.ndarray, np.ndarray]:
            nodes = ForestTable([trees[number]]).leaves(block, 1, self.masks(chunk.start, slice(number, number + 1)))
            rows = self.scored_rows(number, chunk)
            return rows, ~walked_form(trees[number]).child[nodes[rows, 0]]

        step = _TREES_PER_THREAD * count_threads(self.n_jobs)
        for start in range(0, len(trees), step):
            yield from map_threads(walk, range(len(trees))[start : start + step], self.n_jobs)
