"""The out-of-bag score as the forest grows, and the strength and correlation of its trees (Breiman 2001)."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastforest.analysis.ballots import Ballot, add_means, cast_votes
from fastforest.analysis.inputs import forest_ensemble, read_training_data
from fastforest.analysis.printing import Grid, Printed, count, format_number, printable
from fastforest.data.schema import Matrix
from fastforest.estimators.coverage import check_coverage, weighted_rows
from fastforest.estimators.metrics import check_scoring, default_metric, name_of, score_rows
from fastforest.estimators.out_of_bag import LeftOut
from fastforest.estimators.progress import progress
from fastforest.jit.decorators import frozen
from fastforest.jit.threads import count_threads, map_threads
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.forest_table import ForestTable
from fastforest.predict.pack import leaf_choices, walked_form
from fastforest.predict.walk import SHARES
from fastforest.tree.batches import table_chunks
from fastforest.tree.fields import Leaves

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_TREES_PER_THREAD = 8  # The leaves that the rows reach are held for this many trees at a time.


@dataclass(frozen=True, eq=False, repr=False)
class OobCurve(Printed):
    """The out-of-bag score of a forest's first 1, 2, ... trees, as `oob_curve` returns it.

    Attributes
    ----------
    scores : ndarray of shape (trees,)
        The score of the first `n_trees[i]` trees.
    n_trees : ndarray of shape (trees,)
        1, 2, and so on.
    n_rows : ndarray of shape (trees,)
        The rows behind each score: those with a weight above 0 that at least one of its trees left out.
    metric : str
        "accuracy", "R²", or the name of the scorer or function.
    strength : float or None
        The mean margin of the true class's share of the votes over that of its best rival.
    correlation : float or None
        The mean correlation between two trees' margins. It, `strength` and `margins` need a classifier of one output.
    margins : ndarray of shape (rows,) or None
        Each training row's margin in the whole forest, from -1 to 1. It is NaN for a row that is not scored.

    Examples
    --------
    >>> from fastforest import RandomForestRegressor, oob_curve
    >>> X, y = [[x] for x in range(50)], list(range(50))
    >>> curve = oob_curve(RandomForestRegressor(30, random_state=0).fit(X, y), X, y)
    >>> curve.metric, int(curve.n_rows[-1]), curve.strength
    ('R²', 50, None)
    """

    scores: np.ndarray
    n_trees: np.ndarray
    n_rows: np.ndarray
    metric: str
    strength: float | None
    correlation: float | None
    margins: np.ndarray | None = None

    def to_frame(self) -> "pd.DataFrame":
        """A row for each number of trees, with its `score` and `n_rows`.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> from fastforest import RandomForestRegressor, oob_curve
        >>> X, y = [[x] for x in range(50)], list(range(50))
        >>> oob_curve(RandomForestRegressor(30, random_state=0).fit(X, y), X, y).to_frame().shape
        (30, 2)
        """
        import pandas as pd

        return pd.DataFrame({"score": self.scores, "n_rows": self.n_rows}, pd.Index(self.n_trees, name="n_trees"))

    def _grids(self) -> list[Grid]:
        total = len(self.scores)
        steps = [step * 10**power for power in range(len(str(total))) for step in (1, 2, 5)]
        shown = [*(n for n in steps if n < total), total][-8:]
        rows = [[f"{n:,}", format_number(self.scores[n - 1]), f"{self.n_rows[n - 1]:,}"] for n in shown]
        title = f"Out-of-bag {printable(self.metric)} of {count(total, 'tree')}"
        grids = [Grid(title, ["trees", "score", "rows"], rows)]
        if self.strength is not None:
            grids.append(Grid(f"Strength {self.strength:.3f}, correlation {self.correlation:.3f}", [], []))
        return grids

    def plot(self, *, ax: "Axes | None" = None, **line_options: Any) -> "Axes":
        """Draw the score against the number of trees.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; by default, in a new figure.
        **line_options
            Options for `Axes.plot`, such as `label`.

        Returns
        -------
        matplotlib Axes

        Examples
        --------
        >>> from fastforest import RandomForestRegressor, oob_curve
        >>> X, y = [[x] for x in range(50)], list(range(50))
        >>> forest = RandomForestRegressor(30, random_state=0).fit(X, y)
        >>> oob_curve(forest, X, y).plot(label="30 trees").get_ylabel()
        'out-of-bag R²'
        """
        from fastforest.plot.axes import get_axes, text_style

        ax = get_axes(ax)
        ax.plot(self.n_trees, self.scores, **line_options)
        if ax.get_xscale() == "linear":
            ax.locator_params(axis="x", integer=True)
        ax.set_xlabel("trees")
        ax.set_ylabel(f"out-of-bag {printable(self.metric)}", **text_style())
        return ax


def oob_curve(forest: Any, X: Any, y: Any, *, scoring: Any = None) -> OobCurve:
    """The out-of-bag score after each tree of a forest, with the rows' margins and the trees' strength and correlation.

    Parameters
    ----------
    forest : a fitted forest
        It needs `bootstrap=True`. Its `voting` is followed.
    X, y
        The training data, in the same order. Anything else raises a ValueError.
    scoring : str, scorer or function, optional
        A scikit-learn scorer or its name, such as "roc_auc" or "neg_log_loss", or a function of `(y_true, y_pred)`,
        which gets classes as positions in `classes_`, or probabilities if it is a metric of those. By default it is the
        forest's `oob_score`, or accuracy or R².

    Returns
    -------
    OobCurve

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastforest import RandomForestClassifier, oob_curve
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(50, oob_score=True, random_state=0).fit(X, y)
    >>> bool(oob_curve(forest, X, y).scores[-1] == forest.oob_score_)
    True
    >>> oob_curve(forest, X, y, scoring="roc_auc_ovr").scores[-1].round(1).item()
    1.0
    """
    check_scoring(scoring)
    ensemble, n_jobs = forest_ensemble(forest, "oob_curve"), forest.n_jobs
    matrix, targets = read_training_data(ensemble, X, y, n_jobs, "oob_curve")
    left_out = LeftOut(ensemble, n_jobs)
    left_out.bits &= np.packbits(weighted_rows(ensemble))
    walker = _Walker(ensemble, left_out, matrix, n_jobs)
    tally = _Means(walker, targets) if ensemble.classes is None else _Votes(walker, targets, forest.voting == "hard")
    score, shares, classes = forest.oob_score if scoring is None else scoring, _Shares(walker), ensemble.classes
    is_given = callable(score) or isinstance(score, str)
    score, metric = (score, name_of(score)) if is_given else default_metric(classes is not None)

    is_seen, scores, n_rows = np.zeros(len(targets), bool), [], []
    with progress(forest.verbose, len(ensemble.trees), "tree") as advance:
        for rows, predicted in tally.stages():
            is_seen[rows] = True
            n_rows.append(np.count_nonzero(is_seen))
            get_shares = functools.partial(shares.after, len(n_rows))
            scores.append(score_rows(score, targets, predicted, is_seen, classes=classes, get_shares=get_shares))
            advance(1)
    strength, correlation = tally.strength_and_correlation()
    if not check_coverage(ensemble, targets, is_seen):
        scores = [np.nan] * len(scores)
        strength = correlation = None if strength is None else np.nan
    return OobCurve(
        scores=np.array(scores, float),
        n_trees=np.arange(1, len(scores) + 1),
        n_rows=np.array(n_rows),
        metric=metric,
        strength=strength,
        correlation=correlation,
        margins=tally.margins,
    )


class _Walker(NamedTuple):
    """Walks each tree with the training rows that it left out."""

    ensemble: Ensemble
    left_out: LeftOut
    matrix: Matrix
    n_jobs: int | None

    def rows_of(self, number: int, chunk: slice | None = None) -> np.ndarray:
        """The rows that a tree left out: of all, or of a chunk and counted from its start."""
        mask = self.left_out.table(0, chunk or slice(0, self.matrix.shape[0]), slice(number, number + 1))
        return np.flatnonzero(mask.view(bool))

    def walks(self, chunk: slice) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each tree: its left-out rows among those of a chunk, counted from the chunk's start, and their leaves."""
        block, trees = self.matrix[chunk], self.ensemble.trees

        def walk(number: int) -> tuple[np.ndarray, np.ndarray]:
            mask = self.left_out.table(0, chunk, slice(number, number + 1))
            nodes = ForestTable([trees[number]]).leaves(block, 1, lambda rows: mask[:, rows])
            rows = np.flatnonzero(mask.view(bool))
            return rows, ~walked_form(trees[number]).child[nodes[rows, 0]]

        step = _TREES_PER_THREAD * count_threads(self.n_jobs)
        for start in range(0, len(trees), step):
            yield from map_threads(walk, range(len(trees))[start : start + step], self.n_jobs)


class _Shares:
    """The mean class shares of each row by the trees that left it out. Nothing is done until a scorer asks."""

    def __init__(self, walker: _Walker) -> None:
        self.walker, self.n_added = walker, 0
        self.sums: Any = 0.0
        self.n_votes = np.zeros((walker.matrix.shape[0], 1))

    def after(self, n_trees: int) -> np.ndarray:
        ensemble, left_out, matrix, n_jobs = self.walker
        for number in range(self.n_added, n_trees):
            masks = functools.partial(left_out.table, 0, trees=slice(number, number + 1))
            self.sums += ForestTable([ensemble.trees[number]]).sums(matrix, SHARES, n_jobs, masks)
            self.n_votes[self.walker.rows_of(number)] += 1
        self.n_added = n_trees
        return self.sums / np.maximum(self.n_votes, 1)


class _Means:
    """Adds up the predictions of a regressor's trees."""

    def __init__(self, walker: _Walker, targets: np.ndarray) -> None:
        self.walker, self.shape, self.margins = walker, targets.shape, None

    def stages(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """After each tree: the rows that it left out, and the predictions for all rows so far."""
        (sums, predicted), n_trees = np.zeros((2, *self.shape)), np.zeros(self.shape[0])
        walks = self.walker.walks(slice(0, len(sums)))
        for tree, (rows, reached) in zip(self.walker.ensemble.trees, walks, strict=True):
            add_means(leaf_choices(tree), rows, reached, sums, n_trees, predicted)
            yield rows, predicted

    def strength_and_correlation(self) -> tuple[None, None]:
        return None, None


class _Votes:
    """Counts the votes for a chunk of rows at a time, so that no table of all rows by all classes is needed."""

    def __init__(self, walker: _Walker, targets: np.ndarray, is_hard: bool) -> None:
        trees = walker.ensemble.trees
        self.walker, self.targets, self.n_classes = walker, targets, trees[0].max_n_classes
        self.winners: list[list[np.ndarray]] = [[] for _ in trees]  # by tree and chunk: its rows' leaders after it
        self.margins: Any = np.full(len(targets), np.nan) if targets.shape[1] == 1 else None
        self.counts = np.zeros((len(trees), 3))  # by tree: its votes, and those for the true class and the best rival
        leaves = [Leaves(*map(frozen, walked_form(tree).leaves)) for tree in trees]
        choices, narrow = list(map(leaf_choices, trees)), np.min_scalar_type(self.n_classes)
        for chunk in table_chunks(len(targets), walker.ensemble.width):
            shape, cast = (*targets[chunk].shape, self.n_classes), []
            ballot = Ballot(np.zeros(shape, np.int32), np.zeros(shape), np.zeros(shape[:2], np.intp), is_hard)
            for number, (rows, reached) in enumerate(walker.walks(chunk)):
                cast_votes(leaves[number], choices[number], rows, reached, ballot)
                self.winners[number].append(ballot.winners.take(rows, axis=0).astype(narrow))
                cast.append(choices[number][:, 0].take(reached).astype(narrow))
            if targets.shape[1] == 1:
                self._note_margins(chunk, ballot.votes[:, 0], cast)

    def _note_margins(self, chunk: slice, votes: np.ndarray, cast: list[np.ndarray]) -> None:
        true, every, n_trees = self.targets[chunk, 0], np.arange(len(votes)), votes.sum(axis=1)
        others = np.where(np.arange(self.n_classes) == true[:, None], -1, votes)
        rival = others.argmax(axis=1)
        np.divide(votes[every, true] - others[every, rival].clip(0), n_trees, self.margins[chunk], where=n_trees > 0)
        for number, chosen in enumerate(cast):
            rows = self.walker.rows_of(number, chunk)
            self.counts[number] += len(rows), *(np.count_nonzero(chosen == each[rows]) for each in (true, rival))

    def stages(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """After each tree: the rows that it left out, and the predictions for all rows so far."""
        predicted = np.zeros(self.targets.shape, np.intp)
        for number, parts in enumerate(self.winners):
            rows = self.walker.rows_of(number)
            predicted[rows] = np.concatenate(parts)
            yield rows, predicted

    def strength_and_correlation(self) -> tuple[float | None, float | None]:
        """The correlation is the variance of the forest's margin over the squared mean deviation of a tree's own.

        A tree's own margin is 1 where it votes for the true class, -1 for the forest's best rival, and else 0.
        """
        if self.targets.shape[1] > 1:
            return None, None
        margins, counts = self.margins[~np.isnan(self.margins)], self.counts[self.counts[:, 0] > 0]
        if not len(margins):
            return np.nan, np.nan
        right, wrong = counts[:, 1:].T / counts[:, 0]
        deviation = np.sqrt(np.maximum(right + wrong - (right - wrong) ** 2, 0)).mean() if self.n_classes > 1 else 0
        return float(margins.mean()), float(margins.var() / deviation**2) if deviation else np.nan
