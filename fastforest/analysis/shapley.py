"""Exact path-dependent TreeSHAP. The method is derived in kernels/shapley.py."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import roots_legendre

from fastforest.analysis.shapley_kernels import Game, Rule, explain_rows, mark_needed, new_path, survey
from fastforest.data.schema import Schema
from fastforest.estimators.base import Model
from fastforest.estimators.forest import Forest
from fastforest.jit.decorators import frozen
from fastforest.jit.lanes import LANES
from fastforest.jit.threads import count_threads, map_threads, row_blocks
from fastforest.tree.structure import trace_parents
from fastforest.tree.tree import Tree

_POINTS = 32  # of a rule are taken in one pass over the tree, which bounds the memory for a deep one
_BLOCK_TILES = 64
_TREES_PER_THREAD = 2  # are held in expanded form at a time


@dataclass(frozen=True, eq=False)
class ShapValues:
    """`values.sum(axis=1) + base_values` is the model's `predict_proba`, or a regressor's `predict`.

    values : (rows, features, classes or outputs), without the last axis for a regressor of one output.
    base_values : (rows, classes or outputs) or (rows,): the mean prediction over the weight that the trees grew on.
    data : X as the trees read it, with a category as its level's code.
    output_names : the classes, as text; None for a regressor.
    """

    values: np.ndarray
    base_values: np.ndarray
    data: np.ndarray
    feature_names: list[str]
    output_names: list[str] | None
    _schema: Schema = field(repr=False)

    def to_shap(self) -> Any:
        """The same as a `shap.Explanation`, for the plots of the shap package, which must be installed."""
        import shap

        shown = self.data.astype(object)
        for j in range(shown.shape[1]):
            if self._schema.kind(j) not in ("number", "boolean"):
                shown[:, j] = [self._schema.format_value(j, x) for x in self.data[:, j]]
        return shap.Explanation(
            self.values,
            self.base_values,
            self.data,
            display_data=shown,
            feature_names=self.feature_names,
            output_names=self.output_names,
        )


def shap_values(model: Any, X: Any) -> ShapValues:
    """Each column's Shapley value for each row, under a fitted tree or forest, on the forest's `n_jobs` threads.

    A classifier of several outputs is explained for the classes of all, side by side. Oblique splits are refused.
    """
    trees = _check_model(model)
    matrix, classes, n_jobs = model._encode_finite(X), model._class_lists(), getattr(model, "n_jobs", 1)
    n_rows, n_features = matrix.shape
    padded = np.zeros((-(-n_rows // LANES) * LANES, n_features))
    padded[:n_rows] = matrix.toarray() if sparse.issparse(matrix) else matrix
    tiles = frozen(padded.reshape(-1, LANES, n_features))

    widths = [1] * model.n_outputs_ if classes is None else list(map(len, classes))
    columns = [(output, k) for output, width in enumerate(widths) for k in range(width)]
    # Shares add up to 1, so one class of each output follows from the others. The heaviest would take the longest.
    implied = [] if classes is None else list(enumerate(trees[0]._statistics()["value"][0].argmax(axis=1).tolist()))
    credits, base = np.zeros((len(columns), len(tiles), n_features, LANES)), np.zeros(len(columns))
    wanted = {column: credits[place] for place, column in enumerate(columns) if column not in implied}

    def explain_block(batch: list[_Explainer], block: slice) -> None:
        for explainer in batch:
            explainer.add_credits(tiles, block, wanted)

    blocks, step = row_blocks(len(tiles), n_jobs, least=1, most=_BLOCK_TILES), _TREES_PER_THREAD * count_threads(n_jobs)
    for start in range(0, len(trees), step):
        batch = map_threads(_Explainer, trees[start : start + step], n_jobs)
        map_threads(functools.partial(explain_block, batch), blocks, n_jobs)
        for explainer in batch:
            base += explainer.base[tuple(np.transpose(columns))]
    for output, k in implied:
        first = sum(widths[:output])
        credits[first + k] -= credits[first : first + widths[output]].sum(axis=0)

    values = np.ascontiguousarray(credits.transpose(1, 3, 2, 0)).reshape(len(padded), n_features, -1)[:n_rows]
    values /= len(trees)
    bases = np.tile(base / len(trees), (n_rows, 1))
    if classes is None and model.n_outputs_ == 1:
        values, bases = values[:, :, 0], bases[:, 0]
    names = classes and [f"{output}: " * (len(classes) > 1) + str(classes[output][k]) for output, k in columns]
    schema = model.schema_
    return ShapValues(values, bases, padded[:n_rows], list(map(schema.name, range(n_features))), names, schema)


def _check_model(model: Any) -> list[Tree]:
    if not isinstance(model, Model):
        kind = type(model)
        raise TypeError(f"shap_values needs a tree or a forest of fastforest, not a {kind.__module__}.{kind.__name__}.")
    model._check_fitted()
    trees = model._trees()
    if isinstance(model, Forest):
        model._predictor()  # which refuses trees that do not belong together
    elif not np.array_equal(trees[0].n_levels, model.schema_.n_levels):
        raise ValueError(f"This {type(model).__name__} holds a tree that was fitted on other columns.")
    return trees


@functools.cache
def _rules(n_points: int) -> list[Rule]:
    """Gauss-Legendre quadrature, in parts whose results add up."""
    roots, weights = roots_legendre(n_points)
    parts = np.array_split(np.array([1 + roots, 1 - roots, weights]) / 2, -(-n_points // _POINTS), axis=1)
    return [Rule(part.shape[1], *map(frozen, part)) for part in parts]


class _Explainer:
    """One tree, expanded for the kernel."""

    def __init__(self, tree: Tree) -> None:
        self.nodes, self.stops = tree._nodes(), tree.missing == "stop"
        if len(self.nodes.tests.oblique_feature):
            raise ValueError(
                "shap_values cannot explain oblique splits, since one test reads several columns: fit with "
                "oblique=False, or use oob_permutation_importance."
            )
        statistics, (parent, depth) = tree._statistics(), np.empty((2, tree.node_count), np.intp)
        trace_parents(self.nodes.left, self.nodes.right, parent, depth)
        self.max_depth = int(depth.max())
        self.share, reach = np.empty((2, tree.node_count))
        n_distinct = survey(self.nodes, statistics["weight"], parent, self.share, reach)
        self.rules = _rules((n_distinct + 1) // 2) if n_distinct else []
        # A shift changes no Shapley value. Numbers keep their digits when centred, and class shares keep their zeros.
        centre = 0.0 if tree.is_classifier else statistics["value"][0]
        self.value = frozen((statistics["value"] - centre).transpose(1, 2, 0))
        self.base = centre + np.einsum("okn,n->ok", self.value, reach * (self.nodes.left < 0))

    def add_credits(self, tiles: np.ndarray, block: slice, credits: dict[tuple[int, int], np.ndarray]) -> None:
        """Add the values of a block of tiles, for each pair of an output and a class."""
        is_needed = np.empty(len(self.share), bool)
        for rule in self.rules:
            path = new_path(tiles.shape[2], self.max_depth, rule.n_points)
            for column, out in credits.items():
                mark_needed(self.nodes, self.value[column], self.stops, is_needed)
                game = Game(self.share, self.value[column], is_needed, self.stops)
                explain_rows(self.nodes, game, rule, path, tiles[block], out[block])
