"""Applies a scorer, its name or a function of `(y_true, y_pred)` to out-of-bag predictions."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import (
    accuracy_score,
    d2_log_loss_score,
    get_scorer,
    get_scorer_names,
    log_loss,
    make_scorer,
    r2_score,
    roc_auc_score,
)

from fastforest.data.tasks import Task

# scikit-learn's metrics of probabilities give their second parameter one of these names, but for older log losses.
_PROBABILITY_PARAMETERS = frozenset({"y_score", "y_proba", "y_prob"})
_PROBABILITY_METRICS = (log_loss, d2_log_loss_score)


def check_scoring(scoring: Any) -> None:
    if not (scoring is None or callable(scoring) or isinstance(scoring, str) and scoring in get_scorer_names()):
        raise ValueError(
            f"scoring must be one scorer, or a name from sklearn.metrics.get_scorer_names(), not {scoring!r}."
        )


def is_scorer(metric: Any) -> bool:
    """Whether a callable needs `(estimator, X, y)`, as scikit-learn's scorers do, and not just `(y_true, y_pred)`."""
    try:
        signature = inspect.signature(metric)
    except ValueError:  # Some built-in functions have none.
        return False
    needed = [each for each in signature.parameters.values() if each.default is each.empty]
    n_positional = sum(each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD) for each in needed)
    return n_positional == 3 or n_positional > 0 and needed[0].name in ("estimator", "model")


def name_of(metric: Any) -> str:
    """What plots and tables call a scorer, its name or a function."""
    function = getattr(metric, "_score_func", getattr(metric, "func", metric))
    sign = "neg_" if getattr(metric, "_sign", 1) < 0 else ""
    return metric if isinstance(metric, str) else sign + getattr(function, "__name__", "score")


def _accuracy(true: np.ndarray, predicted: np.ndarray) -> float:
    """The same as `accuracy_score`, whose checks of its input would take longer than a tree's predictions."""
    is_right = true == predicted
    return np.count_nonzero(is_right if true.ndim == 1 else is_right.all(axis=1)) / len(true)


def _r_squared(true: np.ndarray, predicted: np.ndarray) -> float:
    """The same as `r2_score`, without its checks."""
    errors, spreads = np.mean((true - predicted) ** 2, axis=0), true.var(axis=0)
    unexplained = np.divide(errors, spreads, out=np.array(errors > 0, float), where=spreads > 0)
    return 1 - unexplained.mean() if len(true) > 1 else np.nan


def default_metric(task: Task) -> tuple[Callable[..., float], str]:
    """The task's metric, without its checks where there is such a version, and its name."""
    return {accuracy_score: _accuracy, r2_score: _r_squared}.get(task.metric, task.metric), task.metric_name


def _takes_probabilities(metric: Callable[..., float]) -> bool:
    """Whether a function of `(y_true, y_pred)` wants class probabilities, and not predicted classes."""
    function = getattr(metric, "func", metric)  # `func` is what a functools.partial calls.
    try:
        second = list(inspect.signature(function).parameters)[1:2]
    except ValueError:  # Some built-in functions have no signature.
        return False
    return function in _PROBABILITY_METRICS or not _PROBABILITY_PARAMETERS.isdisjoint(second)


def _as_probability_scorer(metric: Callable[..., float]) -> Callable[..., float]:
    """It gives the function's own value, whose sign is not turned as that of "neg_log_loss" is."""
    is_auc = getattr(metric, "func", metric) is roc_auc_score and "multi_class" not in getattr(metric, "keywords", ())
    options = {"multi_class": "ovr"} if is_auc else {}  # Without this, it refuses more than two classes.
    return make_scorer(metric, response_method="predict_proba", **options)


def score_rows(
    metric: Callable[..., float] | str,
    true: np.ndarray,
    predicted: np.ndarray,
    is_scored: np.ndarray,
    *,
    classes: list[np.ndarray] | None,
    get_probabilities: Callable[[], np.ndarray],
) -> float:
    """The metric on some of the rows of two (rows, outputs) tables, which hold numbers or positions in `classes`.

    `get_probabilities` gives the mean probabilities of all rows. It is called only for a scorer that asks for them.
    """
    if not is_scored.any():
        return np.nan
    # These are copies, since a user's function may write to them.
    true, predicted = (each.copy() if is_scored.all() else each.compress(is_scored, 0) for each in (true, predicted))
    if callable(metric) and not is_scorer(metric):
        if classes is None or not _takes_probabilities(metric):
            return metric(_as_y(true), _as_y(predicted))
        metric, classes = _as_probability_scorer(metric), [np.arange(len(labels)) for labels in classes]
    if classes is None:
        return get_scorer(metric)(_FixedRegressor(_as_y(predicted)), None, _as_y(true))
    if isinstance(metric, str):  # Every named scorer takes numbers as labels, but "f1" and others refuse text.
        classes = [labels if labels.dtype.kind in "biuf" else np.arange(len(labels)) for labels in classes]
    stand_in = _FixedClassifier(classes, predicted, lambda: get_probabilities().compress(is_scored, axis=0))
    try:
        return get_scorer(metric)(stand_in, None, stand_in.labels(true))
    except ValueError:
        if all(len(np.unique(column)) == len(labels) for column, labels in zip(true.T, classes, strict=True)):
            raise
        return np.nan  # Scores such as the log loss are undefined until each class has a row.


def _as_y(table: np.ndarray) -> np.ndarray:
    return table[:, 0] if table.shape[1] == 1 else table


class _FixedRegressor(RegressorMixin, BaseEstimator):
    """Stands in for the forest when a scorer asks it to predict."""

    def __init__(self, predicted: np.ndarray) -> None:
        self.predicted = predicted

    def predict(self, X: None) -> np.ndarray:
        return self.predicted


class _FixedClassifier(ClassifierMixin, BaseEstimator):
    """The same for classes."""

    def __init__(
        self, classes: list[np.ndarray], codes: np.ndarray, get_probabilities: Callable[[], np.ndarray]
    ) -> None:
        self.classes, self.classes_ = classes, classes[0] if len(classes) == 1 else classes
        self.codes, self.get_probabilities = codes, get_probabilities

    def labels(self, codes: np.ndarray) -> np.ndarray:
        return _as_y(np.column_stack([labels[column] for labels, column in zip(self.classes, codes.T, strict=True)]))

    def predict(self, X: None) -> np.ndarray:
        return self.labels(self.codes)

    def predict_proba(self, X: None) -> Any:
        probabilities = self.get_probabilities().reshape(*self.codes.shape, -1)
        by_output = [probabilities[:, output, : len(labels)] for output, labels in enumerate(self.classes)]
        return by_output[0] if len(by_output) == 1 else by_output
