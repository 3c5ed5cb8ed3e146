"""Breiman's permutation importance, measured for each tree on the rows that it never saw."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fastforest.data.schema import Matrix
from fastforest.data.survival import SURVIVAL
from fastforest.data.treatment import TREATMENT_EFFECT
from fastforest.evaluation.printing import PrintsAsTables, TextTable, count, format_number, printable, shorten
from fastforest.explain.permutation.kernels import BinaryTree, LossInputs, add_shuffled_losses, new_buffers
from fastforest.explain.permutation.predictors import boosted_predictor, effect_predictor, forest_predictor
from fastforest.explain.permutation.whole_model import importances_by_shuffle
from fastforest.forest.metrics import check_direction, check_scoring, name_of
from fastforest.forest.out_of_bag import OutOfBag
from fastforest.forest.progress import map_with_progress
from fastforest.forest.sampling import draw_seeds
from fastforest.jit.decorators import frozen
from fastforest.models.base import Model, ensemble_of, snapshot
from fastforest.models.causal import CausalForest
from fastforest.models.checks import forest_ensemble, read_out_of_bag, read_training_data
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.pack import leaf_predictions, walked_form
from fastforest.tree.batches import dense_blocks
from fastforest.tree.fields import SPLIT_TYPES, SplitArrays
from fastforest.tree.tree import Tree

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_BLOCK_ROWS = 1 << 12  # A thread checks for Ctrl-C after each block of this many rows.
_MOST_PRINTED = 20


@dataclass(frozen=True, eq=False, repr=False)
class Importances(PrintsAsTables):
    """How much worse the trees predict their out-of-bag rows when one column is shuffled among those rows.

    Attributes
    ----------
    importances : ndarray of shape (features, trees)
        The change for each column and each tree that left out two rows or more; in a boosted forest, or with
        `scoring`, for each shuffle.
    importances_mean, importances_std : ndarray of shape (features,)
        Their mean and standard deviation over the trees or shuffles.
    feature_names : list of str
        The names of the columns.
    measure : str
        "decrease of accuracy", "increase of mean squared error", or "decrease of" and the name of the scorer.

    Examples
    --------
    >>> import numpy as np
    >>> from fastforest import RandomForestClassifier, oob_permutation_importance
    >>> X = np.random.RandomState(0).normal(size=(200, 3))
    >>> forest = RandomForestClassifier(random_state=0).fit(X, X[:, 1] > 0)
    >>> result = oob_permutation_importance(forest, X, X[:, 1] > 0, random_state=0)
    >>> result.importances.shape, result.measure
    ((3, 100), 'decrease of accuracy')
    """

    importances: np.ndarray
    importances_mean: np.ndarray
    importances_std: np.ndarray
    feature_names: list[str]
    measure: str
    _repeat: str = "tree"  # what a column of `importances` stands for

    def to_frame(self) -> "pd.DataFrame":
        """A row for each column, in the order of X, with the `mean` and the `std` of its importance.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> from fastforest import RandomForestRegressor, oob_permutation_importance
        >>> X, y = [[0, x] for x in range(50)], range(50)
        >>> oob_permutation_importance(RandomForestRegressor(9).fit(X, y), X, y).to_frame()["mean"].idxmax()
        'x1'
        """
        import pandas as pd

        columns = {"mean": self.importances_mean, "std": self.importances_std}
        return pd.DataFrame(columns, pd.Index(self.feature_names, name="feature"))

    def _order(self) -> np.ndarray:
        return np.argsort(-self.importances_mean, kind="stable")

    def _tables(self) -> list[TextTable]:
        shown, figures = self._order()[:_MOST_PRINTED], np.column_stack([self.importances_mean, self.importances_std])
        rows = [[shorten(printable(self.feature_names[j])), *map(format_number, figures[j])] for j in shown]
        repeats = count(self.importances.shape[1], self._repeat)
        title = f"{printable(self.measure).capitalize()} when shuffled, over {repeats}"
        title += f"; the first {len(rows)} of {len(figures):,} columns" * (len(rows) < len(figures))
        return [TextTable(title, ["", "mean", "std"], rows)]

    def plot(self, *, max_features: int | None = 20, ax: "Axes | None" = None) -> "Axes":
        """Draw a bar for each of the most important columns, with the standard deviation as whiskers.

        Parameters
        ----------
        max_features : int or None, default=20
            How many columns to show; None for all.
        ax : matplotlib Axes, optional
            Where to draw; by default, in a new figure.

        Returns
        -------
        matplotlib Axes

        Examples
        --------
        >>> from fastforest import RandomForestRegressor, oob_permutation_importance
        >>> X, y = [[x] for x in range(50)], list(range(50))
        >>> forest = RandomForestRegressor(30, random_state=0).fit(X, y)
        >>> oob_permutation_importance(forest, X, y).plot().get_xlabel()
        'increase of mean squared error when shuffled'
        """
        from fastforest.plot.axes import get_axes, text_style
        from fastforest.plot.reports import first_features

        shown = first_features(self._order(), max_features)
        ax = get_axes(ax, (6.4, min(1.2 + 0.25 * len(shown), 100)))
        places = np.arange(len(shown))[::-1]
        ax.barh(places, self.importances_mean[shown], xerr=self.importances_std[shown], error_kw={"linewidth": 0.8})
        ax.set_yticks(places, [printable(self.feature_names[j]) for j in shown], **text_style())
        ax.axvline(0, color="black", linewidth=0.8)
        ax.set_xlabel(f"{printable(self.measure)} when shuffled", **text_style())
        return ax


def oob_permutation_importance(
    forest: Any, X: Any, y: Any, *, scoring: Any = None, random_state: Any = None
) -> Importances:
    """Each column's importance: how much worse each tree predicts its out-of-bag rows when the column is shuffled.

    Parameters
    ----------
    forest : a fitted forest
        It needs `bootstrap=True`. Rows count by the `sample_weight` of its fit. A boosted forest is measured as a
        whole, on three shuffles of each column, and so are a survival forest, by its concordance, and a causal
        forest, by how well its effects explain the centred outcomes (the R-loss).
    X, y
        The training data, in the same order. Anything else raises a ValueError.
    scoring : str or scorer, optional
        A scikit-learn scorer or its name, such as "roc_auc". The importance is then the decrease of the whole model's
        out-of-bag score, on three shuffles of each column. By default it goes by accuracy or the squared error.
    random_state : int, RandomState or None, default=None
        The seed of the shuffles.

    Returns
    -------
    Importances

    Examples
    --------
    >>> import numpy as np
    >>> from fastforest import RandomForestClassifier, oob_permutation_importance
    >>> X = np.random.RandomState(0).normal(size=(200, 3))
    >>> forest = RandomForestClassifier(random_state=0).fit(X, X[:, 1] > 0)
    >>> result = oob_permutation_importance(forest, X, X[:, 1] > 0, random_state=0)
    >>> result.feature_names[result.importances_mean.argmax()]
    'x1'
    """
    check_scoring(scoring)
    check_direction(scoring)
    caller = "oob_permutation_importance"
    if isinstance(forest, Model) and (ensemble := ensemble_of(forest)).is_weighted_sum:
        first = Ensemble.of_group(ensemble.groups[0])
        matrix, targets = read_training_data(first, X, y, forest.n_jobs, caller)
        out_of_bag = OutOfBag(first, matrix, forest.n_jobs)
        predict = boosted_predictor(forest, ensemble, out_of_bag, targets)
    elif isinstance(forest, CausalForest):
        if scoring is not None:
            raise ValueError(f"{caller} takes no scoring for a CausalForest, since no row shows its effect.")
        ensemble = ensemble_of(forest := snapshot(forest))
        out_of_bag = OutOfBag(ensemble, read_training_data(ensemble, X, y, forest.n_jobs, caller)[0], forest.n_jobs)
        predict, targets = (
            effect_predictor(out_of_bag, forest.centring_["treatment"]),
            forest.centring_["outcome"][:, None],
        )
    else:
        ensemble = forest_ensemble(forest, caller, SURVIVAL)
        out_of_bag, targets = read_out_of_bag(forest, X, y, caller)
        predict = forest_predictor(ensemble, out_of_bag)
    if scoring is None and ensemble.task is SURVIVAL:
        scoring = ensemble.task.metric  # Such a forest has no loss of a single row.
    if is_whole := ensemble.is_weighted_sum or scoring is not None or ensemble.task is TREATMENT_EFFECT:
        importances = importances_by_shuffle(predict, out_of_bag, targets, scoring, random_state, forest.verbose)
    else:
        importances = importances_by_tree(out_of_bag, targets, random_state, forest.verbose)
    measure = "decrease of accuracy" if ensemble.task.has_classes else "increase of mean squared error"
    measure = "increase of R-loss" if ensemble.task is TREATMENT_EFFECT else measure
    return Importances(
        importances=importances,
        importances_mean=importances.mean(axis=1),
        importances_std=importances.std(axis=1),
        feature_names=list(map(ensemble.schema.name, range(len(importances)))),
        measure=measure if scoring is None else f"decrease of {name_of(scoring)}",
        _repeat="shuffle" if is_whole else "tree",
    )


def importances_by_tree(out_of_bag: OutOfBag, targets: np.ndarray, random_state: Any, verbose: int = 0) -> np.ndarray:
    """The increases of the loss, as (features, trees that left out two rows or more)."""
    trees, targets, cancelled = out_of_bag.ensemble.trees, frozen(targets, np.float64), np.zeros(1, np.uint8)
    seeds, matrix, weights = draw_seeds(random_state, len(trees)), out_of_bag.matrix, out_of_bag.single_tree_weights
    matrix = np.ascontiguousarray(matrix) if isinstance(matrix, np.ndarray) else matrix

    def measure(number: int) -> np.ndarray | None:
        # The rows stand in a random circle, and each takes its values from the next, so that none keeps its own.
        order = np.random.default_rng(seeds[number]).permutation(out_of_bag.scored_rows(number))
        # A row of weight 2 stands for two rows, both where it takes a value and where it gives one.
        pair_weights = weights[order] * weights[np.roll(order, -1)]
        return _loss_increases(trees[number], matrix, order, targets[order], pair_weights, cancelled)

    results = map_with_progress(measure, range(len(trees)), out_of_bag.n_jobs, verbose, "tree", cancelled)
    by_tree = [increases for increases in results if increases is not None]
    if not by_tree:
        raise ValueError("No tree of this forest left two rows out of bag, so there is nothing to shuffle.")
    return np.column_stack(by_tree)


def _loss_increases(
    tree: Tree, matrix: Matrix, order: np.ndarray, targets: np.ndarray, weights: np.ndarray, cancelled: np.ndarray
) -> np.ndarray | None:
    """The increase of one tree's mean loss for each column, on the rows in `order`; None if they are too few."""
    increases = np.zeros(matrix.shape[1])
    if len(order) < 2:
        return None
    if tree.node_count == 1:
        return increases
    compact = walked_form(tree)
    split_arrays = SplitArrays(*map(frozen, compact.split_arrays, SPLIT_TYPES))
    binary_tree = BinaryTree(
        frozen(compact.child), split_arrays, len(split_arrays.level_start) > 0, len(split_arrays.oblique_start) > 0
    )
    loss = LossInputs(leaf_predictions(tree).ravel(), targets.ravel(), weights, tree.n_outputs, tree.is_classifier)
    buffers = new_buffers(len(increases), matrix.dtype)
    for first, block, rows in _overlapping_blocks(matrix, np.append(order, order[0])):
        if cancelled[0]:
            return None
        add_shuffled_losses(binary_tree, loss, frozen(block).ravel(), rows * len(increases), first, buffers, increases)
    return increases / (weights.sum() * tree.n_outputs)


def _overlapping_blocks(matrix: Matrix, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """These rows in runs that overlap by one: each run's place, a dense array, and the run's rows in that array."""
    if isinstance(matrix, np.ndarray):
        for first in range(0, len(rows) - 1, _BLOCK_ROWS):
            yield first, matrix, rows[first : first + _BLOCK_ROWS + 1]
        return
    last = None
    for places, block in dense_blocks(matrix[rows], slice(0, len(rows))):
        if last is not None:
            yield places.start - 1, np.array([last, block[0]]), np.arange(2)
        yield places.start, block, np.arange(len(block))
        last = block[-1].copy()
