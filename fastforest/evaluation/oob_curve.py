"""The out-of-bag score as the forest grows, and the strength and correlation of its trees (Breiman 2001)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fastforest.data.survival import SURVIVAL
from fastforest.evaluation.margins import Margins
from fastforest.evaluation.printing import PrintsAsTables, TextTable, count, format_number, printable
from fastforest.forest.metrics import check_scoring, default_metric, name_of
from fastforest.forest.progress import progress
from fastforest.models.checks import forest_ensemble, read_out_of_bag
from fastforest.predict.links import VOTE

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class OobCurve(PrintsAsTables):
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
        The mean margin of the true class's fraction of the votes over that of its best rival.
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

    def _tables(self) -> list[TextTable]:
        total = len(self.scores)
        steps = [step * 10**power for power in range(len(str(total))) for step in (1, 2, 5)]
        shown = [*(n for n in steps if n < total), total][-8:]
        rows = [[f"{n:,}", format_number(self.scores[n - 1]), f"{self.n_rows[n - 1]:,}"] for n in shown]
        title = f"Out-of-bag {printable(self.metric)} of {count(total, 'tree')}"
        tables = [TextTable(title, ["trees", "score", "rows"], rows)]
        if self.strength is not None:
            tables.append(TextTable(f"Strength {self.strength:.3f}, correlation {self.correlation:.3f}", [], []))
        return tables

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
        It needs `bootstrap=True`. Its `voting` is followed, and rows count by the `sample_weight` of its fit. With
        `calibrate=True`, every point goes through the whole forest's map, and the margins are still those of the votes.
    X, y
        The training data, in the same order. Anything else raises a ValueError.
    scoring : str, scorer or function, optional
        A scikit-learn scorer or its name, such as "roc_auc" or "neg_log_loss", or a function of `(y_true, y_pred)`,
        which gets classes as positions in `classes_`, or probabilities if it is a metric of those. By default it is the
        forest's `oob_score`, or accuracy, R² or the concordance index.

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
    ensemble = forest_ensemble(forest, "oob_curve", SURVIVAL)
    out_of_bag, targets = read_out_of_bag(forest, X, y, "oob_curve")
    is_classifier, hard_voting = ensemble.task.has_classes, ensemble.link is VOTE
    margins = Margins(out_of_bag, targets[:, 0]) if is_classifier and ensemble.n_outputs == 1 else None
    score = forest.oob_score if scoring is None else scoring
    is_given = callable(score) or isinstance(score, str)
    score, metric = (score, name_of(score)) if is_given else default_metric(ensemble.task)

    scores, n_rows = [], []
    with progress(forest.verbose, len(ensemble.trees), "tree") as advance:
        for prediction in out_of_bag.staged_predict(hard_voting, margins.add_chunk if margins else None):
            prediction = prediction.through(ensemble.link)
            n_rows.append(np.count_nonzero(out_of_bag.is_scored(prediction)))
            scores.append(out_of_bag.score(score, targets, prediction))
            advance(1)
    out_of_bag.warn_of_unscored_rows()
    strength, correlation = margins.strength_and_correlation() if margins else (None, None)
    return OobCurve(
        scores=np.array(scores, float),
        n_trees=np.arange(1, len(scores) + 1),
        n_rows=np.array(n_rows),
        metric=metric,
        strength=strength,
        correlation=correlation,
        margins=margins.by_row if margins else None,
    )
