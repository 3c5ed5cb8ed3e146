"""What a model of two features predicts across their plane."""

from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from fastforest.data.frames.tables import as_frame
from fastforest.data.schema import Schema, learn_schema
from fastforest.data.targets import encode_numbers, match_classes, split_outputs
from fastforest.evaluation.evaluate import check_predicts, unite_classes
from fastforest.plot.axes import add_legend, get_axes
from fastforest.plot.colours import LINE_COLOUR, class_colour, tint
from fastforest.plot.options import check_count, read_names
from fastforest.plot.scales import Scale

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MARKERS = "os^DvP<X>h"
MAX_IN_LEGEND, MAX_RESOLUTION = 30, 2_000


def plot_decision_regions(
    model: Any,
    X: Any,
    y: Any,
    *,
    test_idx: Any = None,
    feature_names: Any = None,
    class_names: Any = None,
    output: int = 0,
    resolution: int = 300,
    ax: "Axes | None" = None,
) -> "Axes":
    """Colour the plane of two features by the model's prediction, and draw the rows of X on it, coloured by y.

    Parameters
    ----------
    model : estimator
        A classifier, a regressor or a pipeline that was fitted on two features of any kind.
    X : table of shape (rows, 2)
        The rows to draw. They also set the range of each axis.
    y : array-like
        Their true labels or numbers.
    test_idx : array-like or slice, optional
        The positions, a slice or a boolean mask of the rows to circle as test rows.
    feature_names : list of str, optional
        Names for the two axes, in place of X's.
    class_names : list of str, optional
        A name for each of the output's `classes_`.
    output : int, default=0
        Which of several outputs to draw.
    resolution : int, default=300
        The number of cells along a numeric axis.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastforest import DecisionTreeClassifier
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["even", "odd", "odd", "even"]
    >>> ax = plot_decision_regions(DecisionTreeClassifier().fit(X, y), X, y)
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['even', 'odd']
    """
    check_predicts(model)
    check_is_fitted(model)
    check_count("resolution", resolution, 2, MAX_RESOLUTION)
    schema, matrix = _read_plane(model, X)
    names = [schema.name(0), schema.name(1)] if feature_names is None else read_names("feature_names", feature_names, 2)
    is_test, columns = _test_mask(test_idx, len(matrix)), split_outputs(y, len(matrix), "plot")
    check_count("output", output, 0, len(columns) - 1)
    x_scale, y_scale = (Scale(schema, column, matrix[:, column], resolution) for column in (0, 1))
    grid = _table_like(
        X, schema, np.tile(x_scale.values, len(y_scale.values)), np.repeat(y_scale.values, len(x_scale.values))
    )
    predicted = np.asarray(model.predict(grid)).reshape(len(y_scale.values), len(x_scale.values), -1)
    if predicted.shape[2] != len(columns):
        raise ValueError(f"The model predicts {predicted.shape[2]} output(s), but y has {len(columns)}.")

    if is_classifier(model):
        classes = model.classes_ if len(columns) == 1 else model.classes_[output]
        labels, true = _name_classes(classes, columns[output], class_names)
        codes = match_classes(predicted[:, :, output].ravel(), classes, predicted[:, :, 0].size)
        ax = get_axes(ax, (6.4, 4.4))
        legend = _draw_classes(ax, x_scale, y_scale, codes.reshape(predicted.shape[:2]), true, labels)
    else:
        if class_names is not None:
            raise ValueError(f"class_names is for classifiers, and this is a {type(model).__name__}.")
        true = encode_numbers(columns[output], len(matrix)).values[:, 0]
        ax, legend = get_axes(ax, (6.4, 4.4)), []
        _draw_numbers(ax, x_scale, y_scale, predicted[:, :, output], true)
    if is_test.any():
        ring: dict[str, Any] = {"s": 4 * _marker_area(len(matrix)), "facecolors": "none", "edgecolors": "black"}
        legend.append(
            (ax.scatter(x_scale.positions[is_test], y_scale.positions[is_test], linewidths=0.8, **ring), "test rows")
        )

    ax.set(xlim=x_scale.edges[[0, -1]], ylim=y_scale.edges[[0, -1]])
    for scale, axis, name, rule in zip(
        (x_scale, y_scale), (ax.xaxis, ax.yaxis), names, (ax.axvline, ax.axhline), strict=True
    ):
        scale.label(axis, name)
        if scale.has_missing:
            rule(scale.start, color=LINE_COLOUR, linewidth=1, linestyle="--")
    if legend:
        _add_legend(ax, legend, is_beside=is_classifier(model))
    return ax


def _read_plane(model: Any, X: Any) -> tuple[Schema, np.ndarray]:
    """X's own schema and encoding. Unlike the model's, they keep the levels that the model has never seen."""
    if (n_features := getattr(model, "n_features_in_", 2)) != 2:
        raise ValueError(f"Decision regions need a model of two features, but this one has {n_features}.")
    fitted = getattr(model, "schema_", None)
    if fitted is not None:
        fitted.encode(X, type(model).__name__)  # This raises the errors that `predict` would raise for X.
    if sparse.issparse(X) and X.shape[1] == 2:
        X = X.toarray()
    schema, matrix = learn_schema(X, categorical_features=None if fitted is None else list(fitted.categories))
    if schema.n_features != 2:
        raise ValueError(f"Decision regions need an X of two columns, but it has {schema.n_features}.")
    schema.refuse_infinity(matrix)
    return (schema, matrix) if fitted is None else _in_fitted_order(schema, matrix, fitted)


def _in_fitted_order(schema: Schema, matrix: np.ndarray, fitted: Schema) -> tuple[Schema, np.ndarray]:
    """Recode the model's ordered columns to its order, which X need not declare. Unseen levels come last."""
    categories, matrix = dict(schema.categories), matrix.copy()
    for column in filter(fitted.is_ordered, categories):
        ranks = {level: rank for rank, level in enumerate(fitted.categories[column])}
        order = np.argsort([ranks.get(level, len(ranks)) for level in categories[column]], kind="stable")
        categories[column] = tuple(categories[column][code] for code in order)
        is_present = ~np.isnan(matrix[:, column])
        matrix[is_present, column] = np.argsort(order)[matrix[is_present, column].astype(np.intp)]
    return Schema(schema.kinds, schema.names, categories, zones=schema.zones), matrix


def _table_like(X: Any, schema: Schema, *columns: np.ndarray) -> Any:
    """The columns as the same type of table as X, since the steps of a pipeline may need that type."""
    if schema.names is None:
        if all(column.dtype == np.float64 for column in columns):
            return np.column_stack(columns)
        return np.column_stack([column.astype(object) for column in columns])
    if (frame := as_frame(X)) is None:
        return np.rec.fromarrays(columns, dtype=[(schema.name(j), column.dtype) for j, column in enumerate(columns)])
    values = [column.tolist() if column.dtype == object else column for column in columns]
    return nw.from_dict(
        dict(zip(schema.names, values, strict=True)), backend=nw.get_native_namespace(frame)
    ).to_native()


def _test_mask(test_idx: Any, n_rows: int) -> np.ndarray:
    is_test = np.zeros(n_rows, bool)
    if test_idx is not None:
        try:
            is_test[test_idx if isinstance(test_idx, slice) else list(test_idx)] = True
        except (IndexError, TypeError) as error:
            raise ValueError(
                f"test_idx must be positions among X's {n_rows} rows, or a mask of them: {error}"
            ) from None
    return is_test


def _name_classes(classes: np.ndarray, column: Any, class_names: Any) -> tuple[list, np.ndarray]:
    """The names and each row's code. The model's classes come first, to have the colours that they have in a tree."""
    labels, places, true = unite_classes(classes, column)
    order = np.append(places, np.setdiff1d(np.arange(len(labels)), places))
    names = [labels[place] for place in order]
    if class_names is not None:
        names[: len(classes)] = read_names("class_names", class_names, len(classes))
    return names, np.argsort(order)[true]


def _marker_area(n_rows: int) -> float:
    return max(3, 26 * min(1, (300 / n_rows) ** 0.6))


def _draw_classes(
    ax: "Axes", x_scale: Scale, y_scale: Scale, predicted: np.ndarray, true: np.ndarray, names: list
) -> list:
    """Draw the regions and the rows, and return the legend's entries."""
    from matplotlib.colors import ListedColormap, NoNorm
    from matplotlib.lines import Line2D

    colours, area = np.array([class_colour(code) for code in range(len(names))]), _marker_area(len(true))
    tints = ListedColormap([tint(colour, 0.3) for colour in colours])
    ax.pcolormesh(x_scale.edges, y_scale.edges, predicted, cmap=tints, norm=NoNorm(), rasterized=True)
    for number, marker in enumerate(MARKERS[: len(names)]):
        rows = true % len(MARKERS) == number
        x, y = x_scale.positions[rows], y_scale.positions[rows]
        ax.scatter(x, y, area, colours[true[rows]], marker=marker, edgecolors="white", linewidths=area / 60)
    if len(names) > MAX_IN_LEGEND:
        return []
    return [
        (Line2D([], [], color=colours[code], marker=MARKERS[code % len(MARKERS)], linestyle=""), name)
        for code, name in enumerate(names)
    ]


def _draw_numbers(ax: "Axes", x_scale: Scale, y_scale: Scale, predicted: np.ndarray, true: np.ndarray) -> None:
    area = _marker_area(len(true))
    limits: dict[str, Any] = {"vmin": min(predicted.min(), true.min()), "vmax": max(predicted.max(), true.max())}
    mesh = ax.pcolormesh(x_scale.edges, y_scale.edges, predicted, rasterized=True, **limits)
    ax.scatter(x_scale.positions, y_scale.positions, area, true, edgecolors="white", linewidths=area / 60, **limits)
    ax.figure.colorbar(mesh, ax=ax, label="prediction")


def _add_legend(ax: "Axes", entries: list, is_beside: bool) -> None:
    """Put the legend beside the plot, where it hides no row, if the figure will make room for it there."""
    handles, labels = zip(*entries, strict=True)
    options: dict[str, Any] = {"loc": "best"}
    if is_beside and ax.figure.figure.get_layout_engine() is not None:
        options = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    add_legend(ax, handles, labels, fontsize="small", ncols=1 + len(entries) // 18, handletextpad=0.2, **options)
