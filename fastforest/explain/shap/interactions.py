"""`shap_interaction_values`, and its result. The method is derived in kernels.py."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fastforest.data.memory import check_memory
from fastforest.evaluation.printing import TextTable, count, printable, shorten
from fastforest.explain.shap.rescale import clipped_slopes, combine_parts, through_link
from fastforest.explain.shap.trees import as_tiles, explain_group
from fastforest.explain.shap.values import ShapResult, explainable_ensemble
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.links import IDENTITY, NON_NEGATIVE, VOTE
from fastforest.tree.batches import table_chunks

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class ShapInteractionValues(ShapResult):
    """Each pair of columns' part in each prediction, as `shap_interaction_values` returns it.

    `values.sum(axis=2)` is what `shap_values` gives. The printed table, `to_frame` and `plot` show a pair's whole
    interaction, which is `values[:, i, j] + values[:, j, i]`: of one row with its sign, and of several the mean size.

    Attributes
    ----------
    values : ndarray of shape (rows, features, features, classes or outputs)
        Cells (i, j) and (j, i) each hold half of the interaction of columns i and j. Cell (i, i) holds the main effect
        of column i, which is the rest of its SHAP value. A model of one number has no last axis.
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
    >>> from fastforest import DecisionTreeRegressor, shap_interaction_values
    >>> model = DecisionTreeRegressor().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 8])
    >>> shap_interaction_values(model, [[1, 1]])
    SHAP interactions of 1 row
             prediction
    x0 × x1       2.000
    """

    def to_frame(self) -> "pd.DataFrame":
        """The interaction of each pair of columns, from the strongest down, with a column for each class or output.

        Returns
        -------
        pandas.DataFrame
            Its index has the two names.

        Examples
        --------
        >>> from fastforest import DecisionTreeRegressor, shap_interaction_values
        >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
        >>> shap_interaction_values(DecisionTreeRegressor().fit(X, [0, 0, 0, 8]), X).to_frame().round(9).to_dict()
        {'prediction': {('x0', 'x1'): 2.0}}
        """
        import pandas as pd

        pairs, table = self._pairs()
        order = np.argsort(-np.abs(table).sum(axis=1), kind="stable")
        names = np.array(self.feature_names, object)[pairs[order].T]
        return pd.DataFrame(table[order], pd.MultiIndex.from_arrays(names, names=["first", "second"]), self._outputs())

    def to_shap(self) -> Any:
        """The same as a `shap.Explanation`, for the shap package, which must be installed.

        Returns
        -------
        shap.Explanation
            Its `values` and `data` are what `shap.summary_plot` and `shap.dependence_plot` take for interactions.

        Examples
        --------
        >>> from fastforest import DecisionTreeRegressor, shap_interaction_values
        >>> model = DecisionTreeRegressor().fit([["red", 1], ["blue", 2]], [0, 10])
        >>> shap_interaction_values(model, [["red", 2]]).to_shap().shape
        (1, 2, 2)
        """
        return self._explanation()

    def plot(self, *, max_pairs: int | None = 15, output: Any = None, ax: "Axes | None" = None) -> "Axes":
        """Draw a bar for each of the pairs of columns that interact most.

        Parameters
        ----------
        max_pairs : int or None, default=15
            How many pairs to show; None for all.
        output : class or position, optional
            The class or the output to draw. By default it is the second of two classes, and of more the mean size.
        ax : matplotlib Axes, optional
            Where to draw; by default, in a new figure.

        Returns
        -------
        matplotlib Axes

        Examples
        --------
        >>> from fastforest import DecisionTreeRegressor, shap_interaction_values
        >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
        >>> shap_interaction_values(DecisionTreeRegressor().fit(X, [0, 0, 0, 8]), X).plot().get_xlabel()
        'mean absolute SHAP interaction'
        """
        from fastforest.plot.reports import first_features, plot_bars

        (pairs, table), place = self._pairs(), self._place(output)
        if not len(pairs):
            raise ValueError("There is no pair to plot, since the model has only one column.")
        lengths = np.abs(table).mean(axis=1) if place is None else table[:, place]
        shown = first_features(np.argsort(-np.abs(lengths), kind="stable"), max_pairs, "max_pairs")
        measure = "mean absolute " * (place is None or len(self.values) > 1) + "SHAP interaction"
        if place is not None and table.shape[1] > 1:
            measure += f" for {shorten(printable(self._outputs()[place]), 24)}"
        return plot_bars(list(map(self._name, pairs[shown])), lengths[shown], measure, ax)

    def _place(self, output: Any) -> int | None:
        """The position of a class or an output, or None for all."""
        names = self._outputs()
        if output is None:
            return len(names) - 1 if len(names) <= (2 if self.output_names else 1) else None
        if str(output) in names:
            return names.index(str(output))
        if isinstance(output, int | np.integer) and 0 <= output < len(names):
            return int(output)
        raise ValueError(f"output must be one of {names[:10]} or its position, not {output!r}.")

    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The (pairs, 2) columns, and their (pairs, classes or outputs) interactions."""
        n_rows, n_features = self.values.shape[:2]
        first, second = np.triu_indices(n_features, 1)
        halves = self.values[0]
        if n_rows > 1:  # A copy of all the values might not fit in memory.
            halves = sum(np.abs(self.values[rows]).sum(axis=0) for rows in table_chunks(n_rows, halves.size)) / n_rows
        return np.column_stack([first, second]), 2 * halves.reshape(n_features, n_features, -1)[first, second]

    def _name(self, pair: np.ndarray) -> str:
        return " × ".join(shorten(printable(self.feature_names[j]), 30) for j in pair)

    def _tables(self) -> list[TextTable]:
        pairs, table = self._pairs()
        return [self._table("SHAP interactions", table, lambda place: self._name(pairs[place]))]


def shap_interaction_values(model: Any, X: Any) -> ShapInteractionValues:
    """Each row's SHAP values, divided exactly into main effects and the interactions of pairs of columns.

    These are the SHAP interaction values of Lundberg, Erion and Lee (2018), by path-dependent TreeSHAP.

    Parameters
    ----------
    model : a fitted tree, forest, boosted regressor or isolation forest
        A forest's `n_jobs` threads do the work. Oblique splits are refused, and so are the models whose `shap_values`
        are not exact: a calibrated forest, a boosted classifier and a boosted Poisson model.
    X : array, frame or sparse matrix
        Any rows with the columns of the fit.

    Returns
    -------
    ShapInteractionValues

    Raises
    ------
    ValueError
        If the result would take over half of the machine's memory.

    Examples
    --------
    >>> from fastforest import DecisionTreeRegressor, shap_interaction_values
    >>> model = DecisionTreeRegressor().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 8])
    >>> result = shap_interaction_values(model, [[1, 1]])
    >>> result.values[0].round(9).tolist(), result.base_values
    ([[2.0, 1.0], [1.0, 2.0]], array([2.]))
    """
    ensemble = explainable_ensemble(model, "shap_interaction_values")
    _refuse_inexact(ensemble)
    matrix = ensemble.encode_finite(X)
    n_rows, n_features = matrix.shape
    width = sum(map(len, ensemble.classes)) if ensemble.classes else ensemble.n_outputs
    check_memory(
        8 * width * n_rows * n_features**2,
        f"The shap_interaction_values of {count(n_rows, 'row')} and {count(n_features, 'column')}",
        "Pass fewer rows at a time, or fit on fewer columns.",
    )
    tiles, pairs = as_tiles(matrix), np.zeros((width, n_rows, n_features, n_features))
    parts = (explain_group(group, tiles, n_rows, model.n_jobs, pairs, weight) for weight, group in ensemble.parts())
    scores = combine_parts(ensemble, matrix.shape, parts)
    slopes = clipped_slopes(scores) if ensemble.link is NON_NEGATIVE else np.ones(scores.base.shape)
    values, base_values = through_link(ensemble, scores)
    for column in range(width):
        for rows in table_chunks(n_rows, n_features**2):
            _complete(pairs[column, rows], slopes[rows, column], values[rows, :, column])
    return ShapInteractionValues._of(ensemble, np.moveaxis(pairs, 0, -1), base_values, tiles)


def _refuse_inexact(ensemble: Ensemble) -> None:
    """The rescale rule would hide the interactions that a curved link itself makes."""
    if not (ensemble.link in (IDENTITY, VOTE, NON_NEGATIVE) or ensemble.scores_anomalies):
        advice = " Call set_params(calibrate=False) for the interactions of the trees' own probabilities."
        raise ValueError(
            f"shap_interaction_values cannot take this {ensemble.owner}, because no exact values go through its "
            f"{ensemble.link.name} link.{advice * ensemble.is_calibrated}"
        )


def _complete(matrices: np.ndarray, slopes: np.ndarray, values: np.ndarray) -> None:
    """Scale each row's upper triangle, mirror it, and give the diagonal the rest of each SHAP value."""
    matrices *= slopes[:, None, None]
    matrices += matrices.transpose(0, 2, 1)
    diagonal = np.arange(matrices.shape[1])
    matrices[:, diagonal, diagonal] = values - matrices.sum(axis=2)
