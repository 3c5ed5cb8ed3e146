"""How well a model predicts labelled rows."""

from typing import Any

import numpy as np
from narwhals import dependencies as libraries
from sklearn.base import is_classifier, is_regressor

from fastforest.data.frames.tables import as_frame
from fastforest.data.labels import as_scalars, read_labels
from fastforest.data.targets import encode_numbers, match_classes, split_outputs
from fastforest.data.weights import check_weights
from fastforest.evaluation.confusion import ConfusionMatrix
from fastforest.evaluation.probability_scores import ProbabilityBlocks, score_probabilities
from fastforest.evaluation.reports import (
    ClassificationReport,
    MultiClassificationReport,
    MultiRegressionReport,
    RegressionReport,
)


def evaluate(model: Any, X: Any, y: Any, *, sample_weight: Any = None) -> Any:
    """Compare a model's predictions for X with y.

    Parameters
    ----------
    model : estimator
        A fitted classifier or regressor. It may also be a pipeline or a search.
    X : table
        The rows to predict, in any form that the model takes.
    y : array-like of shape (rows,) or (rows, outputs)
        The true labels or numbers, in any form that `fit` takes.
    sample_weight : array-like of shape (rows,), optional
        How much each row counts.

    Returns
    -------
    ClassificationReport, RegressionReport, MultiClassificationReport or MultiRegressionReport
        A report that prints as tables, and has the methods `plot` and `to_frame`. A classifier's has `accuracy`,
        `confusion_matrix`, and `precision`, `recall`, `f1` and `support` by class. If the model has `predict_proba`,
        it also has `roc_auc`, `average_precision`, `log_loss`, `brier_score` and `plot_reliability`. A regressor's has
        `r2`, `rmse`, `mae` and `poisson_deviance`. With several outputs, `outputs` holds a report for each.

    Examples
    --------
    >>> from fastforest import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"])
    >>> evaluate(tree, [[0], [0], [1], [1]], ["no", "no", "no", "yes"])
    Accuracy 0.750 on 4 rows
         precision  recall     f1  support
    no       1.000   0.667  0.800        3
    yes      0.500   1.000  0.667        1
    <BLANKLINE>
    ROC AUC 0.833, log loss 9.011, Brier score 0.25, average precision 0.500
    <BLANKLINE>
    Confusion matrix (rows: true, columns: predicted)
         no  yes
    no    2    1
    yes   0    1
    """
    check_predicts(model)
    predicted = np.asarray(model.predict(X))
    n_rows = len(predicted)
    predicted, columns = predicted.reshape(n_rows, -1).T, split_outputs(y, n_rows, "evaluation")
    if len(columns) != len(predicted):
        raise ValueError(f"The model predicts {len(predicted)} output(s), but y has {len(columns)}.")
    weights = check_weights(sample_weight, n_rows)
    names = _output_names(y, len(columns))

    if is_regressor(model):
        pairs = zip(encode_numbers(y, n_rows).values.T, predicted, strict=True)
        fits = [RegressionReport(true, numbers, weights) for true, numbers in pairs]
        return fits[0] if len(fits) == 1 else MultiRegressionReport(fits, names)

    reports, all_right = [], np.ones(n_rows, bool)
    class_lists = [model.classes_] if len(columns) == 1 else model.classes_
    blocks = _read_probabilities(model, X, n_rows, class_lists)
    for output, (classes, column, answers) in enumerate(zip(class_lists, columns, predicted, strict=True)):
        labels, places, true = unite_classes(classes, column)
        answers = places[match_classes(answers, classes, n_rows)]
        all_right &= true == answers
        scores = (
            None if blocks is None else score_probabilities(blocks, output, places=places, true=true, weights=weights)
        )
        reports.append(ClassificationReport(ConfusionMatrix(labels, true, answers, weights), n_rows, scores))
    if len(reports) == 1:
        return reports[0]
    return MultiClassificationReport(reports, names, float(np.average(all_right, weights=weights)))


def check_predicts(model: Any) -> None:
    if isinstance(model, type) or not hasattr(model, "predict") or not (is_classifier(model) or is_regressor(model)):
        raise TypeError(f"The model must be a fitted classifier or regressor, not {type(model).__name__}.")


def unite_classes(classes: np.ndarray, column: Any) -> tuple[list, np.ndarray, np.ndarray]:
    """The sorted labels of the model and of a column of y, and the position among them of each class and each row."""
    found, codes = read_labels(column)
    known = match_classes(found, classes, len(found))
    is_new = known < 0
    _check_new_labels(as_scalars(found[is_new]), as_scalars(classes), is_any_known=not is_new.all())
    known[is_new] = len(classes) + np.arange(is_new.sum())
    labels = as_scalars(classes) + as_scalars(found[is_new])
    places = read_labels(np.fromiter(labels, object))[1]
    return [labels[code] for code in np.argsort(places)], places[: len(classes)], places[known][codes]


def _check_new_labels(new: list, classes: list, *, is_any_known: bool) -> None:
    """A class that the fit lacked counts as a mistake of the model. Labels in another coding would too, wrongly."""
    is_text = {isinstance(label, str | bytes) for label in classes}
    of_other_type = [label for label in new if isinstance(label, str | bytes) not in is_text]
    if of_other_type or not is_any_known:
        problem = "labels of another type than" if of_other_type else "none of"
        raise ValueError(
            f"y has {problem} the model's classes: it has {(of_other_type or new)[:3]}, and the model {classes[:3]}. "
            "Pass the labels as they were at fit."
        )


def _read_probabilities(model: Any, X: Any, n_rows: int, class_lists: list) -> ProbabilityBlocks | None:
    """The probabilities, if the model has a table of them for each output. A classifier chain has one for all."""
    if not hasattr(model, "predict_proba"):
        return None
    blocks = ProbabilityBlocks(model.predict_proba, X, n_rows, max(map(len, class_lists)))
    return blocks if len(class_lists) == 1 or isinstance(blocks.first, list) else None


def _output_names(y: Any, n_outputs: int) -> list:
    if (frame := as_frame(y)) is None:
        return [f"y{output}" for output in range(n_outputs)]
    return list(frame.column_names if libraries.is_pyarrow_table(frame) else frame.columns)
