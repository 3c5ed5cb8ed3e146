"""Exact path-dependent TreeSHAP. The method is derived in kernels.py."""

import functools
import itertools
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.special import exprel, roots_legendre

from fastforest.data.schema import Matrix, Schema
from fastforest.evaluation.printing import (
    PrintsAsTables,
    TextTable,
    count,
    format_number,
    name_classes,
    printable,
    shorten,
)
from fastforest.explain.shap.kernels import (
    NodeValues,
    Quadrature,
    compute_covers,
    explain_rows,
    mark_needed,
    new_path_stack,
)
from fastforest.jit.decorators import frozen
from fastforest.jit.lanes import LANES
from fastforest.jit.threads import count_threads, map_threads
from fastforest.models.base import Model, ensemble_of
from fastforest.models.boosted import BoostedForest, blend_of
from fastforest.predict.blend import ForestBlend
from fastforest.predict.calibration import OFFSETS, calibrate_shares
from fastforest.predict.ensemble import Ensemble
from fastforest.tree.batches import CALL_STEPS, short_blocks
from fastforest.tree.compact import leaf_nodes, leaf_probabilities
from fastforest.tree.tree import Tree

if TYPE_CHECKING:
    import pandas as pd

OutputClass = tuple[int, int]  # an output and one of its classes; the class is 0 in regression
_POINTS = 32  # One pass over a tree takes at most this many quadrature points, which bounds the memory for a deep tree.
_BLOCK_TILES = 64
_PRINTED_FEATURES, _PRINTED_OUTPUTS = 20, 6
_DAY = 86_400e6  # in microseconds
_TREES_PER_THREAD = 2  # This many trees are held in expanded form at a time.


class _Time(float):
    """A number that prints as its date or duration. Given text itself, shap would draw a tick for each value."""

    text: str

    def __new__(cls, number: float, text: str = "") -> "_Time":
        time = super().__new__(cls, number)
        time.text = text
        return time

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, eq=False, repr=False)
class ShapValues(PrintsAsTables):
    """Each column's part in each prediction, as `shap_values` returns it.

    `values.sum(axis=1) + base_values` is the model's `predict_proba`, or a regressor's `predict`.

    Attributes
    ----------
    values : ndarray of shape (rows, features, classes or outputs)
        A regressor of one output has no last axis.
    base_values : ndarray of shape (rows, classes or outputs) or (rows,)
        The mean prediction over the weight that the trees grew on.
    data : ndarray of shape (rows, features)
        X as the trees read it, with a category as its level's code.
    feature_names : list of str
        The names of the columns.
    output_names : list of str or None
        The classes, as text; None for a regressor.

    Examples
    --------
    >>> from fastforest import DecisionTreeClassifier, shap_values
    >>> result = shap_values(DecisionTreeClassifier().fit([[0], [1]], ["a", "b"]), [[1]])
    >>> result.output_names, result.values.sum(axis=1) + result.base_values
    (['a', 'b'], array([[0., 1.]]))
    """

    values: np.ndarray
    base_values: np.ndarray
    data: np.ndarray
    feature_names: list[str]
    output_names: list[str] | None
    _schema: Schema = field(repr=False)

    def to_frame(self) -> "pd.DataFrame":
        """`values`, with a row for each row of X. With classes or outputs, those are the first level of the columns.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> from fastforest import DecisionTreeClassifier, shap_values
        >>> result = shap_values(DecisionTreeClassifier().fit([[0], [1]], ["a", "b"]), [[1]])
        >>> result.to_frame()["b"].round(9).to_dict("list")
        {'x0': [0.5]}
        """
        import pandas as pd

        if self.values.ndim == 2:
            return pd.DataFrame(self.values, columns=self.feature_names)
        columns = pd.MultiIndex.from_product([self._outputs(), self.feature_names], names=["output", "feature"])
        return pd.DataFrame(self.values.transpose(0, 2, 1).reshape(len(self.values), -1), columns=columns)

    def _outputs(self) -> list[str]:
        if self.values.ndim == 2:
            return ["prediction"]
        return self.output_names or [f"y{output}" for output in range(self.values.shape[2])]

    def _tables(self) -> list[TextTable]:
        n_rows, n_features = self.values.shape[:2]
        table = (self.values[0] if n_rows == 1 else np.abs(self.values).mean(axis=0)).reshape(n_features, -1)
        order = np.argsort(-np.abs(table).sum(axis=1), kind="stable")[:_PRINTED_FEATURES]
        shown = table[order, :_PRINTED_OUTPUTS]
        names = (shorten(printable(self.feature_names[j])) for j in order)
        rows = [[name, *map(format_number, row)] for name, row in zip(names, shown, strict=True)]
        title = f"{'SHAP values' if n_rows == 1 else 'Mean absolute SHAP values'} of {count(n_rows, 'row')}"
        if shown.size < table.size:
            title += f" ({len(shown)} x {shown.shape[1]} of {n_features} x {table.shape[1]} values)"
        return [
            TextTable(title, ["", *(shorten(printable(name), 24) for name in self._outputs()[:_PRINTED_OUTPUTS])], rows)
        ]

    def to_shap(self) -> Any:
        """The same as a `shap.Explanation`, for the plots of the shap package, which must be installed.

        Returns
        -------
        shap.Explanation
            It shows categories by their names. Dates count years, as in 2024.5, and durations count days, so that
            they make a readable axis.

        Examples
        --------
        >>> from fastforest import DecisionTreeRegressor, shap_values
        >>> model = DecisionTreeRegressor().fit([["red"], ["blue"]], [0, 10])
        >>> shap_values(model, [["red"]]).to_shap().display_data.tolist()
        [['red']]
        """
        import shap

        data, shown = self.data.copy(), self.data.astype(object)
        for j in range(shown.shape[1]):
            if (kind := self._schema.kind(j)) in ("number", "boolean"):
                continue
            shown[:, j] = [self._schema.format_value(j, x) for x in self.data[:, j]]
            if kind != "category":
                data[:, j] = 1970 + data[:, j] / (365.2425 * _DAY) if kind == "datetime" else data[:, j] / _DAY
                shown[:, j] = list(map(_Time, data[:, j], shown[:, j]))
        return shap.Explanation(
            self.values,
            self.base_values,
            data,
            display_data=shown,
            feature_names=self.feature_names,
            output_names=self.output_names,
        )


def shap_values(model: Any, X: Any) -> ShapValues:
    """Each column's Shapley value for each row, by exact path-dependent TreeSHAP.

    Parameters
    ----------
    model : a fitted tree, forest or `BoostedForestRegressor`
        A forest's `n_jobs` threads do the work. A classifier of several outputs is explained for the classes of all,
        side by side. Oblique splits are refused. With `calibrate=True`, the exact values of the trees' own
        probabilities are rescaled, so that they add up to `predict_proba`.
    X : array, frame or sparse matrix
        Any rows with the columns of the fit.

    Returns
    -------
    ShapValues

    Examples
    --------
    >>> from fastforest import DecisionTreeRegressor, shap_values
    >>> model = DecisionTreeRegressor().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 2, 10, 12])
    >>> result = shap_values(model, [[1, 0]])
    >>> result.values.round(9), result.base_values
    (array([[ 5., -1.]]), array([6.]))
    """
    if not isinstance(model, Model):
        kind = type(model)
        raise TypeError(f"shap_values needs a tree or a forest of fastforest, not a {kind.__module__}.{kind.__name__}.")
    if isinstance(model, BoostedForest):
        return _explain_blend(blend_of(model), X, model.n_jobs)
    ensemble = ensemble_of(model)
    result = _explain_ensemble(ensemble, ensemble.encode_finite(X), getattr(model, "n_jobs", 1))
    return _through_calibration(result, ensemble.share_map()) if ensemble.is_calibrated else result


def _through_calibration(result: ShapValues, calibration: dict[str, np.ndarray]) -> ShapValues:
    """The rescale rule (Shrikumar and others, 2017): each step of the map is taken as a line from base to row.

    The change of log(x) between two points is exactly the change of x over their logarithmic mean.
    """
    before, after = result.base_values, (result.base_values + result.values.sum(axis=1)).clip(0, 1)
    terms = zip(calibration["weights"], OFFSETS, strict=True)
    slopes = sum(weight / _logarithmic_mean(before + offset, after + offset) for weight, offset in terms)
    scores = result.values * np.expand_dims(slopes, 1)
    base_values = calibrate_shares(before, calibration)
    means = _logarithmic_mean(base_values, calibrate_shares(after, calibration))[:, None]
    # The softmax takes the same amount from every class's score, so that the probabilities still add up to 1.
    scores -= (scores * means).sum(axis=2, keepdims=True) / means.sum(axis=2, keepdims=True)
    return replace(result, values=scores * means, base_values=base_values)


def _logarithmic_mean(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first * exprel(np.log(second / first))


def _explain_blend(blend: ForestBlend, X: Any, n_jobs: int | None) -> ShapValues:
    """The Shapley values of a weighted sum are the weighted sum of the parts' values."""
    if blend.classes is not None:
        raise ValueError(
            f"shap_values cannot be exact for a {blend.owner}, whose probabilities are no sum of trees. It can explain "
            "each of its forests_, and oob_permutation_importance and partial_dependence take the whole model."
        )
    matrix = blend.encode(X)
    values, bases = np.zeros(matrix.shape), np.full(matrix.shape[0], blend.biases[0])
    for weight, ensemble in blend.parts() or [(0.0, blend.ensembles[0])]:
        part = _explain_ensemble(ensemble, matrix, n_jobs)
        values += weight * part.values
        bases += weight * part.base_values
    return replace(part, values=values, base_values=bases)


def _explain_ensemble(ensemble: Ensemble, matrix: Matrix, n_jobs: int | None) -> ShapValues:
    trees, classes, schema = ensemble.trees, ensemble.classes, ensemble.schema
    n_rows, n_features = matrix.shape
    padded = np.zeros((-(-n_rows // LANES) * LANES, n_features))
    padded[:n_rows] = matrix.toarray() if sparse.issparse(matrix) else matrix
    tiles = frozen(padded.reshape(-1, LANES, n_features))

    widths = [1] * ensemble.n_outputs if classes is None else list(map(len, classes))
    columns = [(output, k) for output, width in enumerate(widths) for k in range(width)]
    # Probabilities add up to 1, so one class of each output follows from the others. The heaviest would be slowest.
    implied = [] if classes is None else list(enumerate(trees[0].node_predictions()[0].tolist()))
    credits, base = np.zeros((len(columns), len(tiles), n_features, LANES)), np.zeros(len(columns))
    wanted = {column: credits[place] for place, column in enumerate(columns) if column not in implied}

    step = _TREES_PER_THREAD * count_threads(n_jobs)
    for start in range(0, len(trees), step):
        batch = map_threads(_TreeExplainer, trees[start : start + step], n_jobs)
        _explain(batch, tiles, wanted, n_jobs)
        for explainer in batch:
            base += explainer.base[tuple(np.transpose(columns))]
    for output, k in implied:
        first = sum(widths[:output])
        credits[first + k] -= credits[first : first + widths[output]].sum(axis=0)

    values = np.ascontiguousarray(credits.transpose(1, 3, 2, 0)).reshape(len(padded), n_features, -1)[:n_rows]
    values /= len(trees)
    bases = np.tile(base / len(trees), (n_rows, 1))
    if classes is None and ensemble.n_outputs == 1:
        values, bases = values[:, :, 0], bases[:, 0]
    return ShapValues(
        values=values,
        base_values=bases,
        data=padded[:n_rows],
        feature_names=list(map(schema.name, range(n_features))),
        output_names=None if classes is None else name_classes(classes),
        _schema=schema,
    )


def _explain(
    batch: list["_TreeExplainer"], tiles: np.ndarray, credits: dict[OutputClass, np.ndarray], n_jobs: int | None
) -> None:
    """Add the values of some trees. Each task has its own rows and columns, and is short enough for Ctrl-C."""
    tile_steps, columns = sum(explainer.tile_steps for explainer in batch), list(credits)
    blocks = short_blocks(len(tiles), n_jobs, tile_steps, least=1, most=_BLOCK_TILES)
    size = max(CALL_STEPS // (tile_steps * (blocks[0].stop + 1)), 1)
    groups = [{column: credits[column] for column in columns[at : at + size]} for at in range(0, len(columns), size)]

    def explain(task: tuple[slice, dict[OutputClass, np.ndarray]]) -> None:
        for explainer in batch:
            explainer.add_credits(tiles, *task)

    map_threads(explain, itertools.product(blocks, groups), n_jobs)


@functools.cache
def _quadratures(n_points: int) -> list[Quadrature]:
    """Gauss-Legendre quadrature, in parts whose results add up."""
    roots, weights = roots_legendre(n_points)
    parts = np.array_split(np.array([1 + roots, 1 - roots, weights]) / 2, -(-n_points // _POINTS), axis=1)
    return [Quadrature(part.shape[1], *map(frozen, part)) for part in parts]


class _TreeExplainer:
    """One tree, expanded for the kernel."""

    def __init__(self, tree: Tree) -> None:
        self.nodes, self.stops_at_missing = tree.node_arrays(), tree.missing == "stop"
        if len(self.nodes.split_arrays.oblique_feature):
            raise ValueError(
                "shap_values cannot explain oblique splits, since one test reads several columns: fit with "
                "oblique=False, or use oob_permutation_importance."
            )
        (parent, depth), (self.fraction, root_fraction) = tree.ancestry(), np.empty((2, tree.node_count))
        n_distinct = compute_covers(self.nodes, tree.statistic("weight"), parent, self.fraction, root_fraction)
        self.max_depth, self.quadratures = int(depth.max()), _quadratures((n_distinct + 1) // 2) if n_distinct else []
        self.tile_steps = tree.node_count * (20 + 3 * n_distinct)  # an upper bound for one tile and one column
        self.leaf_probabilities: Any = None
        if tree.leaf_model.is_sparse:  # Only the leaves' values count, and a leaf has few of the classes.
            child, _, leaves = tree.to_compact()[:3]
            leaf = np.repeat(np.arange(tree.n_leaves), np.diff(leaves.start))
            entries = leaf_probabilities(leaves), (leaves.column, leaf_nodes(child)[leaf])
            self.leaf_probabilities = sparse.csr_array(entries, shape=(tree.max_n_classes, tree.node_count))
            self.base = (self.leaf_probabilities @ root_fraction)[None]
            return
        # A shift changes no Shapley value. Numbers keep their digits when centred, and probabilities keep their zeros.
        value = tree.statistic("value")
        centre = 0.0 if tree.is_classifier else value[0]
        self.value = frozen((value - centre).transpose(1, 2, 0))
        self.base = centre + np.einsum("okn,n->ok", self.value, root_fraction * (self.nodes.left < 0))

    def add_credits(self, tiles: np.ndarray, block: slice, credits: dict[OutputClass, np.ndarray]) -> None:
        """Add the values of a block of tiles, for each of these columns."""
        is_needed = np.empty(len(self.fraction), bool)
        for quadrature in self.quadratures:
            path = new_path_stack(tiles.shape[2], self.max_depth, quadrature.n_points)
            for column, out in credits.items():
                value = self._node_values(column)
                mark_needed(self.nodes, value, self.stops_at_missing, is_needed)
                node_values = NodeValues(
                    fraction=self.fraction, value=value, is_needed=is_needed, stops_at_missing=self.stops_at_missing
                )
                explain_rows(self.nodes, node_values, quadrature, path, tiles[block], out[block])

    def _node_values(self, column: OutputClass) -> np.ndarray:
        if (probabilities := self.leaf_probabilities) is None:
            return self.value[column]
        values, run = np.zeros(len(self.fraction)), slice(*probabilities.indptr[column[1] : column[1] + 2])
        values[probabilities.indices[run]] = probabilities.data[run]
        return frozen(values)
