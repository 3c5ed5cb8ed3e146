"""The reports that `evaluate` returns."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn import metrics

from fastforest.evaluation.confusion import MOST_PRINTED, ConfusionMatrix, format_count
from fastforest.evaluation.printing import PrintsAsTables, TextTable, count, printable
from fastforest.evaluation.probability_scores import ProbabilityScores

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class ClassificationReport(PrintsAsTables):
    """How well a classifier of one output predicts. `evaluate` makes this object.

    Attributes
    ----------
    accuracy : float
        The fraction of rows that are right.
    classes : list
        The classes of the model and of y, sorted.
    precision, recall, f1 : dict
        By class. A ratio of nothing to nothing is NaN, as is the precision of a class that was never predicted.
    support : dict
        The rows of each class in y, or their weight.
    confusion_matrix : ConfusionMatrix
        How often each true class was predicted as each class.
    roc_auc : float or None
        The area under the ROC curve. With more than two classes, it is the mean over y's classes of each against the
        rest. It is NaN if y has one class. This and the next three are None if the model has no `predict_proba`.
    average_precision : float or None
        The area under the precision-recall curve of the second of two classes, as in scikit-learn; NaN if y lacks that
        class. With more classes, it is the mean over y's classes of each against the rest.
    log_loss : float or None
        The mean of -ln(the probability of the true class). A probability of 0 counts as 2.2e-16, as in scikit-learn.
    brier_score : float or None
        The mean squared error of the probabilities, summed over the classes. With two classes it is that of one class.
    n_rows : int
        The number of rows that were evaluated.

    Examples
    --------
    >>> from fastforest import DecisionTreeClassifier, evaluate
    >>> tree = DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"])
    >>> evaluate(tree, [[0], [1], [1]], ["no", "no", "yes"]).recall
    {'no': 0.5, 'yes': 1.0}
    """

    roc_auc: float | None = None
    average_precision: float | None = None
    log_loss: float | None = None
    brier_score: float | None = None
    _reliability: np.ndarray | None = None

    def __init__(self, matrix: ConfusionMatrix, n_rows: int, scores: ProbabilityScores | None = None) -> None:
        if scores is not None:
            self.roc_auc, self.average_precision, self.log_loss, self.brier_score, self._reliability = scores
        cells = matrix._cells
        right, true, predicted = cells.diagonal(), cells.sum(axis=1), cells.sum(axis=0)
        self.confusion_matrix, self.classes, self.n_rows = matrix, matrix.labels, n_rows
        self.accuracy = float(right.sum() / true.sum())
        with np.errstate(invalid="ignore"):
            columns = right / predicted, right / true, 2 * right / (true + predicted), true
        self.precision, self.recall, self.f1, self.support = (
            dict(zip(self.classes, column.tolist(), strict=True)) for column in columns
        )

    def to_frame(self) -> "pd.DataFrame":
        """A row for each class, with its precision, recall, f1 and support.

        Returns
        -------
        pandas.DataFrame
        """
        import pandas as pd

        columns = {name: list(getattr(self, name).values()) for name in ("precision", "recall", "f1", "support")}
        return pd.DataFrame(columns, pd.Index(self.classes, name="class", tupleize_cols=False))

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the confusion matrix.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; by default, in a new figure.

        Returns
        -------
        matplotlib Axes
        """
        ax = self.confusion_matrix.plot(ax=ax)
        ax.set_title(f"accuracy {_format_score(self.accuracy)}")
        return ax

    def plot_reliability(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw how often a predicted probability comes true, in ten bins. A calibrated model is on the diagonal.

        The probability is that of the second of a model's two classes, and with more, that of each row's likeliest
        class. A point is larger where its bin has more rows.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; by default, in a new figure.

        Returns
        -------
        matplotlib Axes
        """
        from fastforest.plot.reports import plot_reliability

        if self._reliability is None:
            raise ValueError("This report has no probabilities to draw: evaluate a model that has predict_proba.")
        return plot_reliability(self._reliability, ax)

    def _tables(self) -> list[TextTable]:
        named = list(zip(self.confusion_matrix._names(), self.classes, strict=True))
        title = f"Accuracy {_format_score(self.accuracy)} on {count(self.n_rows, 'row')}"
        if len(named) > MOST_PRINTED:
            named = sorted(named, key=lambda pair: -self.support[pair[1]])[:MOST_PRINTED]
            title += f"; the {MOST_PRINTED} largest of {len(self.classes):,} classes"
        ratios = self.precision, self.recall, self.f1
        rows = [
            [name, *(_format_score(by[label]) for by in ratios), format_count(self.support[label])]
            for name, label in named
        ]
        tables = [TextTable(title, ["", "precision", "recall", "f1", "support"], rows)]
        if self.roc_auc is not None:
            line = f"ROC AUC {_format_score(self.roc_auc)}, log loss {self.log_loss:.4g}"
            line += f", Brier score {self.brier_score:.4g}"
            if self.average_precision is not None:
                line += f", average precision {_format_score(self.average_precision)}"
            tables.append(TextTable(line, [], []))
        return tables + self.confusion_matrix._tables()


class RegressionReport(PrintsAsTables):
    """How well a regressor of one output predicts. `evaluate` makes this object.

    Attributes
    ----------
    r2 : float
        The coefficient of determination.
    rmse, mae : float
        The root mean squared error, and the mean absolute error.
    poisson_deviance : float or None
        The mean Poisson deviance, for counts and rates. It is None if a target is below 0, or a prediction not above 0.
    n_rows : int
        The number of rows that were evaluated.

    Examples
    --------
    >>> from fastforest import DecisionTreeRegressor, evaluate
    >>> evaluate(DecisionTreeRegressor().fit([[0], [1]], [0, 10]), [[0], [1]], [1, 11])
    Regression on 2 rows
    R2    0.960
    RMSE      1
    MAE       1
    """

    poisson_deviance: float | None = None

    def __init__(self, true: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> None:
        self._true, self._predicted, self.n_rows = true.copy(), predicted, len(true)
        self.r2 = float(metrics.r2_score(true, predicted, sample_weight=weights))
        self.rmse = float(metrics.root_mean_squared_error(true, predicted, sample_weight=weights))
        self.mae = float(metrics.mean_absolute_error(true, predicted, sample_weight=weights))
        if weights is not None:  # A row of weight 0 may hold a placeholder, which must not rule the deviance out.
            true, predicted, weights = true[weights > 0], predicted[weights > 0], weights[weights > 0]
        if true.min() >= 0 and predicted.min() > 0:
            self.poisson_deviance = float(metrics.mean_poisson_deviance(true, predicted, sample_weight=weights))

    def to_frame(self) -> "pd.DataFrame":
        """One row, with the columns r2, rmse and mae, and poisson_deviance where there is one.

        Returns
        -------
        pandas.DataFrame
        """
        import pandas as pd

        scores = {name: getattr(self, name) for name in ("r2", "rmse", "mae", "poisson_deviance")}
        return pd.DataFrame({name: [score] for name, score in scores.items() if score is not None})

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the predictions against the true values.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; by default, in a new figure.

        Returns
        -------
        matplotlib Axes
        """
        from fastforest.plot.reports import plot_predictions

        ax = plot_predictions(self._true, self._predicted, ax)
        ax.set_title(",  ".join(map(" ".join, self._tables()[0].rows[:3])))
        return ax

    def _tables(self) -> list[TextTable]:
        rows = [["R2", _format_score(self.r2)], ["RMSE", format_count(self.rmse)], ["MAE", format_count(self.mae)]]
        if self.poisson_deviance is not None:
            rows.append(["Poisson deviance", format_count(self.poisson_deviance)])
        return [TextTable(f"Regression on {count(self.n_rows, 'row')}", [], rows)]


class MultiOutputReport(PrintsAsTables):
    """What the reports on several outputs have in common. `outputs` has a report for each output."""

    def __init__(self, outputs: list[Any], names: list[str]) -> None:
        self.outputs, self.n_rows, self._names = outputs, outputs[0].n_rows, list(map(printable, names))

    def to_frame(self) -> "pd.DataFrame":
        """The frames of the outputs, one below the other. The first level of the index names the output.

        Returns
        -------
        pandas.DataFrame
        """
        import pandas as pd

        frame = pd.concat([report.to_frame() for report in self.outputs], keys=self._names, names=["output"])
        return frame if "class" in frame.index.names else frame.droplevel(1)

    def plot(self, *, output: int = 0, ax: "Axes | None" = None) -> "Axes":
        """Draw the report of one output.

        Parameters
        ----------
        output : int, default=0
            Which output to draw.
        ax : matplotlib Axes, optional
            Where to draw; by default, in a new figure.

        Returns
        -------
        matplotlib Axes
        """
        from fastforest.plot.axes import text_style

        if output not in range(len(self.outputs)):
            raise ValueError(f"output must be from 0 to {len(self.outputs) - 1}, not {output!r}.")
        ax = self.outputs[output].plot(ax=ax)
        ax.set_title(f"{self._names[output]}: {ax.get_title()}", **text_style())
        return ax

    def _mean_of(self, name: str) -> float | None:
        scores = [getattr(report, name) for report in self.outputs]
        return None if None in scores else float(np.mean(scores))

    def _summary(self) -> list[list[str]]:
        raise NotImplementedError

    def _tables(self) -> list[TextTable]:
        tables = [TextTable(f"{len(self.outputs)} outputs on {count(self.n_rows, 'row')}", [], self._summary())]
        for name, report in zip(self._names, self.outputs, strict=True):
            tables += [table._replace(title=f"{name}: {table.title}") for table in report._tables()]
        return tables


class MultiClassificationReport(MultiOutputReport):
    """How well a classifier of several outputs predicts. `evaluate` makes this object.

    Attributes
    ----------
    outputs : list of ClassificationReport
        The report of each output.
    accuracy : float
        The fraction of rows that are right in every output.
    classes, precision, recall, f1, support, confusion_matrix : list
        That attribute of each output's report.
    roc_auc, average_precision, log_loss, brier_score : float or None
        The means over the outputs, or None if the model has no `predict_proba`.
    n_rows : int
        The number of rows that were evaluated.

    Examples
    --------
    >>> from fastforest import DecisionTreeClassifier, evaluate
    >>> tree = DecisionTreeClassifier().fit([[0], [1]], [[0, 0], [1, 1]])
    >>> report = evaluate(tree, [[0], [1]], [[0, 0], [1, 0]])
    >>> report.accuracy, report.outputs[0].accuracy
    (0.5, 1.0)
    """

    average_precision: float | None = None

    def __init__(self, outputs: list[ClassificationReport], names: list[str], accuracy: float) -> None:
        super().__init__(outputs, names)
        self.accuracy = accuracy
        self.confusion_matrix, self.classes, self.precision, self.recall, self.f1, self.support = (
            [getattr(report, name) for report in outputs]
            for name in ("confusion_matrix", "classes", "precision", "recall", "f1", "support")
        )
        self.roc_auc, self.average_precision, self.log_loss, self.brier_score = map(
            self._mean_of, ("roc_auc", "average_precision", "log_loss", "brier_score")
        )

    def _summary(self) -> list[list[str]]:
        return [["right in every output", _format_score(self.accuracy)]]


class MultiRegressionReport(MultiOutputReport):
    """How well a regressor of several outputs predicts. `evaluate` makes this object.

    Attributes
    ----------
    outputs : list of RegressionReport
        The report of each output.
    r2, rmse, mae : float
        The means over the outputs, as in scikit-learn.
    poisson_deviance : float or None
        The mean over the outputs, if each has one.
    n_rows : int
        The number of rows that were evaluated.

    Examples
    --------
    >>> from fastforest import DecisionTreeRegressor, evaluate
    >>> tree = DecisionTreeRegressor().fit([[0], [1]], [[0, 0], [10, 10]])
    >>> report = evaluate(tree, [[0], [1]], [[0, 1], [10, 11]])
    >>> report.mae, report.outputs[1].mae
    (0.5, 1.0)
    """

    poisson_deviance: float | None = None

    def __init__(self, outputs: list[RegressionReport], names: list[str]) -> None:
        super().__init__(outputs, names)
        self.r2, self.rmse, self.mae = np.mean([(each.r2, each.rmse, each.mae) for each in outputs], axis=0).tolist()
        self.poisson_deviance = self._mean_of("poisson_deviance")

    def _summary(self) -> list[list[str]]:
        return [
            ["mean R2", _format_score(self.r2)],
            ["mean RMSE", format_count(self.rmse)],
            ["mean MAE", format_count(self.mae)],
        ]


def _format_score(ratio: float) -> str:
    """A score to three decimals. It is never rounded up to 1.000."""
    return "-" if math.isnan(ratio) else f"{min(ratio, 0.999) if ratio < 1 - 1e-12 else ratio:.3f}"
