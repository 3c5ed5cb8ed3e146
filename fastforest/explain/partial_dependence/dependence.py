"""Partial dependence (Friedman 2001), with each row's own curve (Goldstein and others 2015)."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from fastforest.data.feature_weights import find_columns
from fastforest.data.no_target import NO_TARGET
from fastforest.data.schema import Matrix, Schema
from fastforest.data.treatment import TREATMENT_EFFECT
from fastforest.data.weights import scoring_weights
from fastforest.evaluation.printing import (
    PrintsAsTables,
    TextTable,
    count,
    format_number,
    name_classes,
    printable,
    shorten,
    spread,
)
from fastforest.explain.partial_dependence.grids import decode, make_grid, name_point
from fastforest.explain.partial_dependence.kernels import GridTree, sum_over_grid, to_grid_tree
from fastforest.forest.progress import map_with_progress
from fastforest.jit.threads import map_threads, row_blocks
from fastforest.models.base import ensemble_of
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.tree_group import TreeGroup
from fastforest.tree.batches import by_rows, dense_blocks

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_BLOCK_ROWS = 1 << 12
_PRINTED_ROWS, _PRINTED_COLUMNS = 12, 6


@dataclass(frozen=True, eq=False, repr=False)
class PartialDependence(PrintsAsTables):
    """What a model predicts when one or two columns are set to each point of a grid, as `partial_dependence` finds it.

    Attributes
    ----------
    grid : ndarray of shape (points,), or for two columns a tuple of two
        The values that the column takes, as numbers, levels, dates in UTC or durations.
    individual : ndarray of shape (rows, points, classes or outputs)
        Each row's `predict_proba`, or a regressor's `predict`. Two columns have an axis of points each, and a regressor
        of one output has no last axis.
    average : ndarray
        The mean of `individual` over the rows, weighted by any `sample_weight`.
    feature_names : list of str
        The names of the one or two columns.
    output_names : list of str or None
        The classes as text, or the outputs of a regressor; None if there is no last axis.

    Examples
    --------
    >>> from fastforest import DecisionTreeRegressor, partial_dependence
    >>> X = [{"size": 0, "city": "Lima"}, {"size": 0, "city": "Oslo"}, {"size": 1, "city": "Lima"}]
    >>> partial_dependence(DecisionTreeRegressor().fit(X, [0, 3, 9]), X, "city")
    Partial dependence on city, over 3 rows
    city  prediction
    Lima       3.000
    Oslo       5.000
    """

    grid: Any
    individual: np.ndarray
    average: np.ndarray
    feature_names: list[str]
    output_names: list[str] | None
    _schema: Schema = field(repr=False)
    _points: dict[int, np.ndarray] = field(repr=False)  # the encoded grid, by column
    _is_shares: bool = field(repr=False)  # whether the values are probabilities; stored pickles have this name

    def to_frame(self) -> "pd.DataFrame":
        """`average`, with a row for each point or pair of points, and a column for each class or output.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> from fastforest import DecisionTreeRegressor, partial_dependence
        >>> model = DecisionTreeRegressor().fit([[0], [1]], [0, 10])
        >>> partial_dependence(model, [[0], [1]], 0).to_frame()["prediction"].to_dict()
        {0.0: 0.0, 1.0: 10.0}
        """
        import pandas as pd

        names = self.feature_names
        index = pd.MultiIndex.from_product(self.grid, names=names) if names[1:] else pd.Index(self.grid, name=names[0])
        return pd.DataFrame(self.average.reshape(len(index), -1), index, self.output_names or ["prediction"])

    def plot(self, *, output: Any = None, n_curves: int = 50, ax: "Axes | None" = None) -> "Axes":
        """Draw the average over one column as a curve, or that over two as a map of colours.

        Parameters
        ----------
        output : class or position, optional
            The class or the output to draw. By default it is the second of two classes. Of more, a curve shows all,
            and a map the first.
        n_curves : int, default=50
            How many rows' own curves to draw behind the average, if only one class or output is drawn.
        ax : matplotlib Axes, optional
            Where to draw; by default, in a new figure.

        Returns
        -------
        matplotlib Axes

        Examples
        --------
        >>> from fastforest import DecisionTreeClassifier, partial_dependence
        >>> model = DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"])
        >>> partial_dependence(model, [[0], [1]], 0).plot().get_ylabel()
        'share of yes'
        """
        from fastforest.plot.dependence import plot_curves, plot_map

        places, average = self._places(output), self._by_output(self.average)
        labels = [self._label(place) for place in places]
        if len(self._points) == 2:
            return plot_map(self._schema, self._points, average[..., places[0]], labels[0], ax)
        rows = spread(len(self.individual), n_curves if len(places) == 1 else 0)
        curves = self._by_output(self.individual[rows])[..., places[0]]
        measure = labels[0] if len(places) == 1 else "share" if self._is_shares else "prediction"
        names = [(self.output_names or labels)[place] for place in places]
        return plot_curves(
            self._schema, self._points, dict(zip(names, average.T[places], strict=True)), curves, measure, ax
        )

    def _by_output(self, table: np.ndarray) -> np.ndarray:
        return table[..., None] if self.output_names is None else table

    def _places(self, output: Any) -> list[int]:
        names = self.output_names or ["prediction"]
        if output is None:
            return [1] if self._is_shares and len(names) == 2 else list(range(len(names)))
        if str(output) in names:
            return [names.index(str(output))]
        if isinstance(output, int | np.integer) and 0 <= output < len(names):
            return [int(output)]
        raise ValueError(f"output must be one of {names[:10]} or its position, not {output!r}.")

    def _label(self, place: int) -> str:
        name = "prediction" if self.output_names is None else self.output_names[place]
        return f"share of {name}" if self._is_shares else name

    def _tables(self) -> list[TextTable]:
        def name_points(j: int, places: np.ndarray) -> list[str]:
            return [name_point(self._schema, j, point) for point in self._points[j][places]]

        (first, *second), names = self._points, list(map(printable, self.feature_names))
        title = f"Partial dependence on {' and '.join(names)}, over {count(len(self.individual), 'row')}"
        table, rows = self._by_output(self.average), spread(len(self.average), _PRINTED_ROWS)
        if second:
            place, columns = self._places(None)[0], spread(table.shape[1], _PRINTED_COLUMNS)
            title += f": {printable(self._label(place))}"
            table, header = table[..., place], name_points(second[0], columns)
        else:
            columns = np.arange(min(table.shape[1], _PRINTED_COLUMNS))
            header = [shorten(printable(name), 24) for name in (self.output_names or ["prediction"])[: len(columns)]]
        if len(rows) * len(columns) < table.size:
            title += f" ({len(rows)} x {len(columns)} of {table.shape[0]} x {table.shape[1]} values)"
        cells = zip(name_points(first, rows), table[np.ix_(rows, columns)], strict=True)
        return [
            TextTable(title, [" \\ ".join(names), *header], [[name, *map(format_number, row)] for name, row in cells])
        ]


def partial_dependence(
    model: Any, X: Any, features: Any, *, grid: Any = None, sample_weight: Any = None
) -> PartialDependence:
    """What a model predicts for the rows of X when one or two columns are set to each point of a grid.

    Parameters
    ----------
    model : a fitted tree, forest or boosted forest
        Of a survival forest it gives the risk, and of a causal forest the effect. A forest's `n_jobs` threads
        do the work.
    X : array, frame or sparse matrix
        The rows to average over. The result holds a curve for each, so pass a sample of a large table.
    features : name or position, or a list of one or two
        The columns to vary.
    grid : list of values, int or dict, optional
        The values to give the column, or how many to choose. For two columns, a pair of those, or a dict by column.
        By default up to 100 are chosen, or 20 for each of two columns: the commonest levels, or all distinct values,
        or if those are more, even steps from the 5th to the 95th percentile. None among the values is a missing one.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight in the average. The grid is chosen without it.

    Returns
    -------
    PartialDependence

    Examples
    --------
    >>> from fastforest import DecisionTreeRegressor, partial_dependence
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> result = partial_dependence(DecisionTreeRegressor().fit(X, [0, 2, 10, 14]), X, 1, grid=[0, 1])
    >>> result.average, result.individual[-1]
    (array([5., 8.]), array([10., 14.]))
    """
    ensemble = ensemble_of(model)
    ensemble.refuse("partial_dependence", anomalies=False, other_tasks=ensemble.task is NO_TARGET)
    schema, matrix, classes = ensemble.schema, by_rows(ensemble.encode_finite(X)), ensemble.classes
    columns = find_columns(features if np.ndim(features) else [features], schema, "features")
    if len(columns) not in (1, 2):
        raise ValueError(f"features must be one column or two, not {len(columns)}.")
    points = dict(zip(columns, make_grid(schema, matrix, columns, grid), strict=True))
    weights = scoring_weights(sample_weight, matrix.shape[0])
    individual = _predict_over_grid(ensemble, matrix, points, model.n_jobs, model.get_params().get("verbose", 0))

    names: list[str] | None = None
    if classes is not None:
        names, widest = name_classes(classes), ensemble.width // len(classes)
        if len(names) < ensemble.width:  # An output with fewer classes than the widest is padded.
            individual = individual[..., np.concatenate([np.arange(widest) < len(own) for own in classes])]
    elif individual.shape[-1] > 1:
        names = [f"y{output}" for output in range(ensemble.n_outputs)]
    else:
        individual = individual[..., 0]
    values = tuple(decode(schema, j, own) for j, own in points.items())
    return PartialDependence(
        grid=values if len(values) == 2 else values[0],
        individual=individual,
        average=np.average(individual, axis=0, weights=weights),
        feature_names=list(map(schema.name, columns)),
        output_names=names,
        _schema=schema,
        _points=points,
        _is_shares=ensemble.task.has_classes,
    )


def _predict_over_grid(
    ensemble: Ensemble, matrix: Matrix, points: dict[int, np.ndarray], n_jobs: int | None, verbose: int
) -> np.ndarray:
    """The probabilities or the numbers, as (rows, points of each column, answers)."""
    sizes, rising = [len(each) for each in points.values()], {j: np.sort(each) for j, each in points.items()}
    n_answers = 1 if ensemble.task is TREATMENT_EFFECT else ensemble.width  # Its link takes a slope from moments.
    answers = np.zeros((matrix.shape[0], sizes[0], math.prod(sizes[1:]), n_answers))
    groups = [(group, _to_grid_trees(group, n_jobs)) for _, group in ensemble.parts()]

    def means_of_parts(block: np.ndarray, out: np.ndarray) -> Iterator[np.ndarray]:
        for group, trees in groups:
            # The means of a lone group are found in place, which spares a copy of them.
            means = (
                np.zeros((*out.shape[:3], group.width)) if ensemble.is_weighted_sum or group.width != n_answers else out
            )
            _fill_means(group, trees, block, rising, means)
            yield means.reshape(-1, group.width)

    def fill(some_rows: slice) -> None:
        for rows, block in dense_blocks(matrix, some_rows):
            by_point = answers[rows].reshape(-1, n_answers)
            by_point[:] = ensemble.link(ensemble.combine(len(by_point), means_of_parts(block, answers[rows])))

    map_with_progress(fill, row_blocks(len(answers), n_jobs, most=_BLOCK_ROWS), n_jobs, verbose, "block")
    for axis, (j, given) in enumerate(points.items(), start=1):
        if not np.array_equal(given, rising[j]):
            answers = answers.take(np.searchsorted(rising[j], given), axis=axis)
    return answers.reshape(len(answers), *sizes, -1)


def _to_grid_trees(group: TreeGroup, n_jobs: int | None) -> list[GridTree] | None:
    """None if the kernel cannot take the trees.

    An oblique split divides rows and points together, and ID3 and C4.5 may stop or divide a row.
    """
    if not group.is_cart or any(len(tree.to_compact().split_arrays.oblique_start) for tree in group.trees):
        return None
    return map_threads(to_grid_tree, group.trees, n_jobs)


def _fill_means(
    group: TreeGroup, trees: list[GridTree] | None, block: np.ndarray, grid: dict[int, np.ndarray], means: np.ndarray
) -> None:
    """Fill zeros of shape (rows, first points, second points, `group.width`) with the mean of the group's trees."""
    if trees is None:
        rows, by_point = block.astype(np.float64), means.reshape(len(means), -1, group.width)
        for number, point in enumerate(itertools.product(*grid.values())):
            rows[:, list(grid)] = point
            by_point[:, number] = group.means(rows, 1)
        return
    sum_over_grid(trees, block, group.schema.n_levels, grid, means)
    means /= len(trees)
    if group.task.has_classes:  # Rounding may take a running sum beyond what a probability can be.
        means.clip(0, 1, out=means)
