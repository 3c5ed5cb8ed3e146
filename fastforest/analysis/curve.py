"""The out-of-bag score as the forest grows, and the strength and correlation of its trees (Breiman 2001)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastforest.analysis.ballots import Ballot, add_means, cast_votes
from fastforest.analysis.inputs import read_training_data
from fastforest.analysis.leaf_tables import LeafTable
from fastforest.data.schema import Matrix
from fastforest.estimators.out_of_bag import left_out_by, score_seen_rows, warn_of_unseen_rows
from fastforest.jit.threads import count_threads, map_threads
from fastforest.plot.axes import get_axes, printable, text_style
from fastforest.predict.predictor import Predictor
from fastforest.predict.walk import LEAVES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TREES_PER_THREAD = 8  # whose leaves are held at a time


@dataclass(frozen=True, eq=False)
class OobCurve:
    """`scores[i]` is the out-of-bag score of the first `n_trees[i]` trees, on the `n_rows[i]` rows they left out.

    metric : "accuracy", "R²", or the name of the function that the forest has as its `oob_score`.
    strength : the mean margin of the true class's share of the votes over that of its best rival.
    correlation : the mean correlation between two trees' margins. Both are None but for a classifier of one output.
    """

    scores: np.ndarray
    n_trees: np.ndarray
    n_rows: np.ndarray
    metric: str
    strength: float | None
    correlation: float | None

    def plot(self, *, ax: "Axes | None" = None, **line_options: Any) -> "Axes":
        """The score against the number of trees. Options such as `label` go to `Axes.plot`."""
        ax = get_axes(ax)
        ax.plot(self.n_trees, self.scores, **line_options)
        if ax.get_xscale() == "linear":
            ax.locator_params(axis="x", integer=True)
        ax.set_xlabel("trees")
        ax.set_ylabel(f"out-of-bag {printable(self.metric)}", **text_style())
        return ax


def oob_curve(forest: Any, X: Any, y: Any) -> OobCurve:
    """The out-of-bag score after each tree of a forest that was fitted on this X and y with `bootstrap=True`."""
    matrix, targets = read_training_data(forest, X, y, "oob_curve")
    tally = _Means(targets) if forest._class_lists() is None else _Votes(targets, forest)
    is_custom = callable(forest.oob_score)
    is_seen, scores, n_rows = np.zeros(len(targets), bool), [], []
    for walk in _walks(forest, matrix):
        tally.add(walk)
        is_seen |= walk.is_left_out
        n_rows.append(np.count_nonzero(is_seen))
        scores.append(
            score_seen_rows(forest.oob_score if is_custom else tally.score, targets, tally.predicted, is_seen)
        )
    warn_of_unseen_rows(is_seen, stacklevel=3)
    metric = getattr(forest.oob_score, "__name__", "score") if is_custom else tally.metric
    numbers = np.arange(1, len(scores) + 1)
    return OobCurve(np.array(scores, float), numbers, np.array(n_rows), metric, *tally.strength_and_correlation())


class _Walk(NamedTuple):
    """The rows that one tree left out, and the leaves that they reach in it."""

    table: LeafTable
    is_left_out: np.ndarray
    rows: np.ndarray
    reached: np.ndarray


def _walks(forest: Any, matrix: Matrix) -> Iterator[_Walk]:
    def walk(member: Any) -> _Walk:
        table, is_left_out, nodes = LeafTable.of(member.tree_), left_out_by(member), np.zeros((matrix.shape[0], 1))
        Predictor([member.tree_._walk()], matrix.shape[1], 1).add_where(matrix, [is_left_out], {LEAVES: nodes}, 1)
        rows = np.flatnonzero(is_left_out)
        return _Walk(table, is_left_out, rows, ~table.compact.child[nodes[rows, 0].astype(np.intp)])

    step = _TREES_PER_THREAD * count_threads(forest.n_jobs)
    for start in range(0, len(forest), step):
        yield from map_threads(walk, forest[start : start + step], forest.n_jobs)


class _Means:
    metric = "R²"

    def __init__(self, targets: np.ndarray) -> None:
        self.sums, self.predicted = np.zeros((2, *targets.shape))
        self.n_trees = np.zeros(len(targets))

    def add(self, walk: _Walk) -> None:
        add_means(walk.table.choices, walk.rows, walk.reached, self.sums, self.n_trees, self.predicted)

    @staticmethod
    def score(true: np.ndarray, predicted: np.ndarray) -> float:
        """`r2_score`, whose checks of its input would take longer than all the rest."""
        errors, spreads = np.mean((true - predicted) ** 2, axis=0), true.var(axis=0)
        unexplained = np.divide(errors, spreads, out=np.array(errors > 0, float), where=spreads > 0)
        return 1 - unexplained.mean() if len(true) > 1 else np.nan

    def strength_and_correlation(self) -> tuple[None, None]:
        return None, None


class _Votes:
    metric = "accuracy"

    def __init__(self, targets: np.ndarray, forest: Any) -> None:
        shape = *targets.shape, max(map(len, forest._class_lists()))
        self.targets, self.predicted = targets, np.zeros(targets.shape, np.intp)
        self.ballot = Ballot(np.zeros(shape, np.int32), np.zeros(shape), self.predicted, forest.voting == "hard")
        self.cast: list[tuple[np.ndarray, np.ndarray]] = []  # by tree: a bit for each row left out, and their votes

    def add(self, walk: _Walk) -> None:
        cast_votes(walk.table.leaves, walk.table.choices, walk.rows, walk.reached, self.ballot)
        if self.targets.shape[1] == 1 and len(walk.rows):
            narrow = walk.table.choices[:, 0].astype(np.min_scalar_type(self.ballot.votes.shape[2]))
            self.cast.append((np.packbits(walk.is_left_out), narrow[walk.reached]))

    @staticmethod
    def score(true: np.ndarray, predicted: np.ndarray) -> float:
        is_right = true == predicted
        return np.count_nonzero(is_right if true.ndim == 1 else is_right.all(axis=1)) / len(true)

    def strength_and_correlation(self) -> tuple[float | None, float | None]:
        """The correlation is the variance of the forest's margin over the squared mean deviation of a tree's own.

        A tree's own margin is 1 where it votes for the true class, -1 for the forest's best rival, and else 0.
        """
        if self.targets.shape[1] > 1:
            return None, None
        if not self.cast:
            return np.nan, np.nan
        votes, true, every = self.ballot.votes[:, 0], self.targets[:, 0], np.arange(len(self.targets))
        others = np.where(np.arange(votes.shape[1]) == true[:, None], -1, votes)
        rival, n_trees = others.argmax(axis=1), votes.sum(axis=1)
        margins = (votes[every, true] - others[every, rival].clip(0))[n_trees > 0] / n_trees[n_trees > 0]
        deviations = []
        for bits, chosen in self.cast:
            rows = np.flatnonzero(np.unpackbits(bits).view(bool))
            right, wrong = (np.count_nonzero(chosen == each[rows]) / len(rows) for each in (true, rival))
            deviations.append(np.sqrt(max(right + wrong - (right - wrong) ** 2, 0)))
        deviation = np.mean(deviations) if votes.shape[1] > 1 else 0
        return float(margins.mean()), float(margins.var() / deviation**2) if deviation else np.nan
