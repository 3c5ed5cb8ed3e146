"""The reports that `evaluate` returns."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn import metrics

from fastforest.analysis.confusion import MOST_PRINTED, ConfusionMatrix, format_count
from fastforest.analysis.printing import Grid, Printed, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ClassificationReport(Printed):
    """`precision`, `recall`, `f1` and `support` are dicts by class. A ratio of nothing to nothing is NaN."""

    def __init__(self, matrix: ConfusionMatrix, n_rows: int) -> None:
        cells = matrix._cells
        right, true, predicted = cells.diagonal(), cells.sum(axis=1), cells.sum(axis=0)
        self.confusion_matrix, self.classes, self.n_rows = matrix, matrix.labels, n_rows
        self.accuracy = float(right.sum() / true.sum())
        with np.errstate(invalid="ignore"):
            columns = right / predicted, right / true, 2 * right / (true + predicted), true
        self.precision, self.recall, self.f1, self.support = (
            dict(zip(self.classes, column.tolist(), strict=True)) for column in columns
        )

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the confusion matrix."""
        ax = self.confusion_matrix.plot(ax=ax)
        ax.set_title(f"accuracy {_ratio(self.accuracy)}")
        return ax

    def _grids(self) -> list[Grid]:
        named = list(zip(self.confusion_matrix._names(), self.classes, strict=True))
        title = f"Accuracy {_ratio(self.accuracy)} on {_rows(self.n_rows)}"
        if len(named) > MOST_PRINTED:
            named = sorted(named, key=lambda pair: -self.support[pair[1]])[:MOST_PRINTED]
            title += f"; the {MOST_PRINTED} largest of {len(self.classes):,} classes"
        ratios = self.precision, self.recall, self.f1
        rows = [
            [name, *(_ratio(by[label]) for by in ratios), format_count(self.support[label])] for name, label in named
        ]
        return [Grid(title, ["", "precision", "recall", "f1", "support"], rows), *self.confusion_matrix._grids()]


class RegressionReport(Printed):
    def __init__(self, true: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> None:
        self._true, self._predicted, self.n_rows = true.copy(), predicted, len(true)
        self.r2 = float(metrics.r2_score(true, predicted, sample_weight=weights))
        self.rmse = float(metrics.root_mean_squared_error(true, predicted, sample_weight=weights))
        self.mae = float(metrics.mean_absolute_error(true, predicted, sample_weight=weights))

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the predictions against the true values."""
        from fastforest.plot.reports import plot_predictions

        ax = plot_predictions(self._true, self._predicted, ax)
        ax.set_title(",  ".join(map(" ".join, self._grids()[0].rows)))
        return ax

    def _grids(self) -> list[Grid]:
        rows = [["R2", _ratio(self.r2)], ["RMSE", format_count(self.rmse)], ["MAE", format_count(self.mae)]]
        return [Grid(f"Regression on {_rows(self.n_rows)}", [], rows)]


class MultiOutputReport(Printed):
    """`outputs` has a report for each output."""

    def __init__(self, outputs: list[Any], names: list[str]) -> None:
        self.outputs, self.n_rows, self._names = outputs, outputs[0].n_rows, list(map(printable, names))

    def plot(self, *, output: int = 0, ax: "Axes | None" = None) -> "Axes":
        """Draw the report of one output."""
        from fastforest.plot.axes import text_style

        if output not in range(len(self.outputs)):
            raise ValueError(f"output must be from 0 to {len(self.outputs) - 1}, not {output!r}.")
        ax = self.outputs[output].plot(ax=ax)
        ax.set_title(f"{self._names[output]}: {ax.get_title()}", **text_style())
        return ax

    def _summary(self) -> list[list[str]]:
        raise NotImplementedError

    def _grids(self) -> list[Grid]:
        grids = [Grid(f"{len(self.outputs)} outputs on {_rows(self.n_rows)}", [], self._summary())]
        for name, report in zip(self._names, self.outputs, strict=True):
            grids += [grid._replace(title=f"{name}: {grid.title}") for grid in report._grids()]
        return grids


class MultiClassificationReport(MultiOutputReport):
    """`accuracy` is the share of rows that are right in every output. The other figures are lists by output."""

    def __init__(self, outputs: list[ClassificationReport], names: list[str], accuracy: float) -> None:
        super().__init__(outputs, names)
        self.accuracy = accuracy
        self.confusion_matrix, self.classes, self.precision, self.recall, self.f1, self.support = (
            [getattr(report, name) for report in outputs]
            for name in ("confusion_matrix", "classes", "precision", "recall", "f1", "support")
        )

    def _summary(self) -> list[list[str]]:
        return [["right in every output", _ratio(self.accuracy)]]


class MultiRegressionReport(MultiOutputReport):
    """`r2`, `rmse` and `mae` are means over the outputs, as in scikit-learn."""

    def __init__(self, outputs: list[RegressionReport], names: list[str]) -> None:
        super().__init__(outputs, names)
        self.r2, self.rmse, self.mae = np.mean([(each.r2, each.rmse, each.mae) for each in outputs], axis=0).tolist()

    def _summary(self) -> list[list[str]]:
        return [
            ["mean R2", _ratio(self.r2)],
            ["mean RMSE", format_count(self.rmse)],
            ["mean MAE", format_count(self.mae)],
        ]


def _ratio(ratio: float) -> str:
    """Only a perfect score reads 1.000."""
    return "-" if math.isnan(ratio) else f"{min(ratio, 0.999) if ratio < 1 - 1e-12 else ratio:.3f}"


def _rows(n_rows: int) -> str:
    return "1 row" if n_rows == 1 else f"{n_rows:,} rows"
