"""Breiman's permutation importance, measured for each tree on the rows that it never saw."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from fastforest.analysis.inputs import read_training_data
from fastforest.analysis.leaf_tables import LeafTable
from fastforest.analysis.shuffling import Judge, Splits, add_shuffled_losses, new_tile
from fastforest.data.schema import Matrix
from fastforest.estimators.cart import draw_seeds
from fastforest.estimators.out_of_bag import left_out_by
from fastforest.jit.decorators import frozen
from fastforest.jit.threads import map_threads
from fastforest.plot.axes import get_axes, printable, text_style
from fastforest.predict.predictor import dense_blocks
from fastforest.tree.compact import TEST_TYPES
from fastforest.tree.fields import Tests

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BLOCK_BYTES = 1 << 18  # of shuffled rows, which are still in the cache when the kernel reads them


@dataclass(frozen=True, eq=False)
class Importances:
    """How much worse the trees predict their out-of-bag rows when one column is shuffled among those rows.

    importances : (features, trees), for the trees that left out two rows or more.
    importances_mean, importances_std : their mean and standard deviation over the trees.
    measure : "decrease of accuracy" or "increase of mean squared error".
    """

    importances: np.ndarray
    importances_mean: np.ndarray
    importances_std: np.ndarray
    feature_names: list[str]
    measure: str

    def plot(self, *, max_features: int | None = 20, ax: "Axes | None" = None) -> "Axes":
        """Bars for the most important columns, or with None for all, and the standard deviation as whiskers."""
        if max_features is not None and (not isinstance(max_features, Integral) or max_features < 1):
            raise ValueError(f"max_features must be a positive integer or None, not {max_features!r}.")
        shown = np.argsort(-self.importances_mean, kind="stable")[:max_features]
        ax = get_axes(ax, (6.4, min(1.2 + 0.25 * len(shown), 100)))
        places = np.arange(len(shown))[::-1]
        ax.barh(places, self.importances_mean[shown], xerr=self.importances_std[shown], error_kw={"linewidth": 0.8})
        ax.set_yticks(places, [printable(self.feature_names[j]) for j in shown], **text_style())
        ax.axvline(0, color="black", linewidth=0.8)
        ax.set_xlabel(f"{self.measure} when shuffled")
        return ax


def oob_permutation_importance(forest: Any, X: Any, y: Any, *, random_state: Any = None) -> Importances:
    """Each column's importance to a forest that was fitted on this X and y with `bootstrap=True`."""
    matrix, targets = read_training_data(forest, X, y, "oob_permutation_importance")
    targets = frozen(targets, np.float64)
    tasks = zip(forest, draw_seeds(random_state, len(forest)), strict=True)
    results = map_threads(lambda task: _rises(*task, matrix, targets), tasks, forest.n_jobs)
    by_tree = [rises for rises in results if rises is not None]
    if not by_tree:
        raise ValueError("No tree of this forest left two rows out of bag, so there is nothing to shuffle.")
    importances, names = np.column_stack(by_tree), list(map(forest.schema_.name, range(matrix.shape[1])))
    measure = "increase of mean squared error" if forest._class_lists() is None else "decrease of accuracy"
    return Importances(importances, importances.mean(axis=1), importances.std(axis=1), names, measure)


def _rises(member: Any, seed: int, matrix: Matrix, targets: np.ndarray) -> np.ndarray | None:
    """The rise of one tree's mean loss for each column; None if it left out too few rows."""
    order, rises = np.flatnonzero(left_out_by(member)), np.zeros(matrix.shape[1])
    if len(order) < 2:
        return None
    if member.tree_.node_count == 1:
        return rises
    compact, _, choices = LeafTable.of(member.tree_)
    tests = Tests(*map(frozen, compact.tests, TEST_TYPES))
    tree = Splits(frozen(compact.child), tests, len(tests.level_start) > 0, len(tests.oblique_start) > 0)

    # The rows stand in a random circle, and each takes its values from the next: so none keeps its own.
    np.random.default_rng(seed).shuffle(order)
    judge = Judge(choices.ravel(), targets[order].ravel(), choices.shape[1], member.tree_.is_classifier)
    tile = new_tile(len(rises), matrix.dtype)
    for first, block in _overlapping_blocks(matrix, np.append(order, order[0])):
        add_shuffled_losses(tree, judge, block, first, tile, rises)
    return rises / len(judge.targets)


def _overlapping_blocks(matrix: Matrix, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """These rows as dense blocks, each with the place of its first row, which is the last row of the block before."""
    if isinstance(matrix, np.ndarray):
        size = _BLOCK_BYTES // matrix[0].nbytes + 1
        for first in range(0, len(rows) - 1, size):
            yield first, frozen(matrix.take(rows[first : first + size + 1], axis=0))
        return
    last = None
    for places, block in dense_blocks(matrix[rows], slice(0, len(rows))):
        if last is not None:
            yield places.start - 1, frozen([last, block[0]])
        yield places.start, block
        last = block[-1].copy()
