"""`shap_values`, by path-dependent TreeSHAP, and its result. The method is derived in kernels.py."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fastforest.data.schema import Schema
from fastforest.evaluation.printing import (
    PrintsAsTables,
    TextTable,
    count,
    format_number,
    name_classes,
    printable,
    shorten,
)
from fastforest.explain.shap.rescale import combine_parts, through_link
from fastforest.explain.shap.trees import as_tiles, explain_group
from fastforest.models.base import Model, ensemble_of
from fastforest.predict.ensemble import Ensemble

if TYPE_CHECKING:
    import pandas as pd

_PRINTED_FEATURES, _PRINTED_OUTPUTS = 20, 6
_DAY = 86_400e6  # in microseconds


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
class ShapResult(PrintsAsTables):
    """What the results of `shap_values` and `shap_interaction_values` share."""

    values: np.ndarray
    base_values: np.ndarray
    data: np.ndarray
    feature_names: list[str]
    output_names: list[str] | None
    _schema: Schema = field(repr=False)

    @classmethod
    def _of(cls, ensemble: Ensemble, values: np.ndarray, base_values: np.ndarray, tiles: np.ndarray) -> Self:
        schema, classes = ensemble.schema, ensemble.classes
        if not ensemble.task.has_classes and ensemble.n_outputs == 1:
            values, base_values = values[..., 0], base_values[:, 0]
        return cls(
            values=values,
            base_values=base_values,
            data=tiles.reshape(-1, schema.n_features)[: len(values)],
            feature_names=list(map(schema.name, range(schema.n_features))),
            output_names=None if classes is None else name_classes(classes),
            _schema=schema,
        )

    def _outputs(self) -> list[str]:
        if self.base_values.ndim == 1:
            return ["prediction"]
        return self.output_names or [f"y{output}" for output in range(self.values.shape[-1])]

    def _table(self, measure: str, table: np.ndarray, name: Callable[[int], str]) -> TextTable:
        """The largest rows of a table that has a column for each class or output."""
        order = np.argsort(-np.abs(table).sum(axis=1), kind="stable")[:_PRINTED_FEATURES]
        shown, n_rows = table[order, :_PRINTED_OUTPUTS], len(self.values)
        rows = [[name(place), *map(format_number, row)] for place, row in zip(order, shown, strict=True)]
        title = f"{'Mean absolute ' * (n_rows > 1)}{measure} of {count(n_rows, 'row')}"
        if shown.size < table.size:
            title += f" ({len(shown)} x {shown.shape[1]} of {len(table)} x {table.shape[1]} values)"
        header = ["", *(shorten(printable(output), 24) for output in self._outputs()[:_PRINTED_OUTPUTS])]
        return TextTable(title, header, rows)

    def _explanation(self) -> Any:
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


@dataclass(frozen=True, eq=False, repr=False)
class ShapValues(ShapResult):
    """Each column's part in each prediction, as `shap_values` returns it.

    `values.sum(axis=1) + base_values` is the model's `predict_proba`, a regressor's `predict`, or an isolation
    forest's mean path length.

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

    def _tables(self) -> list[TextTable]:
        n_rows, n_features = self.values.shape[:2]
        table = (self.values[0] if n_rows == 1 else np.abs(self.values).mean(axis=0)).reshape(n_features, -1)
        return [self._table("SHAP values", table, lambda j: shorten(printable(self.feature_names[j])))]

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
        return self._explanation()


def shap_values(model: Any, X: Any) -> ShapValues:
    """Each column's Shapley value for each row, by exact path-dependent TreeSHAP.

    Parameters
    ----------
    model : a fitted tree, forest, boosted forest or isolation forest
        A forest's `n_jobs` threads do the work. A classifier of several outputs is explained for the classes of all,
        side by side. Oblique splits are refused. For a calibrated forest, a boosted classifier or a boosted Poisson
        model, the exact values of the trees' own predictions are rescaled, so that they add up to the model's answer.
        An isolation forest's add up to the mean path length, so a negative value makes a row unusual.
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
    ensemble = explainable_ensemble(model, "shap_values")
    matrix = ensemble.encode_finite(X)
    tiles, n_rows = as_tiles(matrix), matrix.shape[0]
    parts = (explain_group(group, tiles, n_rows, model.n_jobs) for _, group in ensemble.parts())
    return ShapValues._of(ensemble, *through_link(ensemble, combine_parts(ensemble, matrix.shape, parts)), tiles)


def explainable_ensemble(model: Any, caller: str) -> Ensemble:
    """The ensemble of a model whose trees TreeSHAP can explain."""
    if not isinstance(model, Model):
        kind = type(model)
        raise TypeError(f"{caller} needs a tree or a forest of fastforest, not a {kind.__module__}.{kind.__name__}.")
    ensemble = ensemble_of(model)
    ensemble.refuse(caller, anomalies=False)
    if any(group.has_oblique_splits for _, group in ensemble.parts()):
        raise ValueError(
            f"{caller} cannot explain oblique splits, since one test reads several columns: fit with oblique=False, "
            "or use oob_permutation_importance."
        )
    return ensemble
