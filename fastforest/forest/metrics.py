"""Applies a scorer, its name or a function of `(y_true, y_pred)` to out-of-bag predictions."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import (
    accuracy_score,
    d2_log_loss_score,
    d2_tweedie_score,
    get_scorer,
    get_scorer_names,
    log_loss,
    make_scorer,
    mean_poisson_deviance,
    mean_tweedie_deviance,
    r2_score,
    roc_auc_score,
)
from sklearn.metrics import check_scoring as make_callable

from fastforest.data.frames.cells import show
from fastforest.data.tasks import Classes, Task

# scikit-learn's metrics of probabilities give their second parameter one of these names, but for older log losses.
_PROBABILITY_PARAMETERS = frozenset({"y_score", "y_proba", "y_prob"})
_PROBABILITY_METRICS = (log_loss, d2_log_loss_score)
_DEVIANCES = (mean_poisson_deviance, mean_tweedie_deviance, d2_tweedie_score)
# These named scorers single out one of two classes. Each has what `make_scorer` needs to be told which.
_POSITIVE_CLASS_SCORERS = {
    "precision": "precision_score, pos_label={0}",
    "recall": "recall_score, pos_label={0}",
    "f1": "f1_score, pos_label={0}",
    "jaccard": "jaccard_score, pos_label={0}",
    "average_precision": 'average_precision_score, pos_label={0}, response_method="predict_proba"',
}


def check_scoring(scoring: Any) -> None:
    if not (scoring is None or callable(scoring) or isinstance(scoring, str) and scoring in get_scorer_names()):
        raise ValueError(
            f"scoring must be one scorer, or a name from sklearn.metrics.get_scorer_names(), not {scoring!r}."
        )


def check_scoring_for(task: Task, scoring: Any) -> None:
    if isinstance(scoring, str) and not task.takes_named_scorers:
        raise ValueError(
            f"The scorer {scoring!r} is for classes or numbers. Leave scoring out for the {task.metric_name}, or pass "
            "sklearn.metrics.make_scorer of a function of your own."
        )


def check_direction(scoring: Any) -> None:
    """Refuse a plain function for a tool that must know whether a higher score is a better one."""
    if callable(scoring) and not is_scorer(scoring):
        raise ValueError(
            f"scoring={name_of(scoring)} does not say whether higher is better, or whether it needs "
            "probabilities. Pass a scorer's name, or wrap it in sklearn.metrics.make_scorer."
        )


def check_metric(metric: Any, classes: Classes, sample_weight: np.ndarray | None) -> None:
    """Refuse a scorer, name or function that would have to guess the positive class, or to ignore the weights."""
    if not (isinstance(metric, str) or callable(metric)):
        return
    if isinstance(metric, str) and metric in _POSITIVE_CLASS_SCORERS and classes is not None and len(classes) == 1:
        labels = classes[0]
        if len(labels) == 2 and not (labels.dtype.kind in "biuf" and 1 in labels):
            arguments = _POSITIVE_CLASS_SCORERS[metric].format(show(labels[0]))
            raise ValueError(
                f"The scorer {metric!r} takes the label 1 as the positive class, but the classes are "
                f"{show(labels[0])} and {show(labels[1])}. Say which is positive, as in "
                f"sklearn.metrics.make_scorer({arguments})."
            )
    if sample_weight is not None and are_unequal(sample_weight) and not _takes_weights(metric):
        raise ValueError(
            f"The metric {name_of(metric)} takes no sample_weight, but the rows have weights, which count in every "
            "out-of-bag figure. Choose a metric that takes them, or give your function a parameter sample_weight."
        )


def are_unequal(weights: np.ndarray) -> bool:
    """Whether the weights above 0 differ. If they do not, any metric is right on their rows without them."""
    return bool(weights.min(where=weights > 0, initial=np.inf) < weights.max())


def _function_of(metric: Any) -> Any:
    """The function of `(y_true, y_pred)` within a scorer, its name or a `functools.partial`."""
    scorer = get_scorer(metric)  # This returns a callable as it is.
    function = getattr(scorer, "_score_func", scorer)
    return getattr(function, "func", function)


def _takes_weights(metric: Any) -> bool:
    try:
        parameters = inspect.signature(_function_of(metric)).parameters.values()
    except ValueError:  # Some built-in functions have no signature.
        return False
    return any(each.name == "sample_weight" or each.kind is each.VAR_KEYWORD for each in parameters)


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


def _accuracy(true: np.ndarray, predicted: np.ndarray, sample_weight: np.ndarray | None = None) -> float:
    """The same as `accuracy_score`, whose checks of its input would take longer than a tree's predictions."""
    is_right = true == predicted if true.ndim == 1 else (true == predicted).all(axis=1)
    if sample_weight is None:
        return np.count_nonzero(is_right) / len(true)
    return float(np.average(is_right, weights=sample_weight))


def _r_squared(true: np.ndarray, predicted: np.ndarray, sample_weight: np.ndarray | None = None) -> float:
    """The same as `r2_score`, without its checks."""
    mean = functools.partial(np.average, axis=0, weights=sample_weight)
    errors, spreads = mean((true - predicted) ** 2), mean((true - mean(true)) ** 2)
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
    classes: Classes,
    get_probabilities: Callable[[], np.ndarray],
    sample_weight: np.ndarray | None = None,
) -> float:
    """The metric on some of the rows of two (rows, outputs) tables, which hold numbers or positions in `classes`.

    `get_probabilities` gives the mean probabilities of all rows. It is called only for a scorer that asks for them.
    """
    check_metric(metric, classes, sample_weight)
    if not is_scored.any():
        return np.nan
    weights = {}
    if sample_weight is not None and are_unequal(sample_weight):
        weights["sample_weight"] = sample_weight.compress(is_scored)
    # These are copies, since a user's function may write to them.
    true, predicted = (each.copy() if is_scored.all() else each.compress(is_scored, 0) for each in (true, predicted))
    if classes is None and _function_of(metric) in _DEVIANCES:
        # A few trees often predict a count of 0, which a deviance refuses. The log loss clips its input like this.
        predicted[predicted == 0] = np.finfo(float).eps * (np.abs(true).max() or 1)
    if callable(metric) and not is_scorer(metric):
        if classes is None or not _takes_probabilities(metric):
            return metric(_as_y(true), _as_y(predicted), **weights)
        metric, classes = _as_probability_scorer(metric), [np.arange(len(labels)) for labels in classes]
    if classes is None:
        return get_scorer(metric)(_FixedRegressor(_as_y(predicted)), None, _as_y(true), **weights)
    if isinstance(metric, str):  # Every named scorer takes numbers as labels, but the Brier score refuses text.
        classes = [labels if labels.dtype.kind in "biuf" else np.arange(len(labels)) for labels in classes]
    stand_in = _FixedClassifier(classes, predicted, lambda: get_probabilities().compress(is_scored, axis=0))
    try:
        return get_scorer(metric)(stand_in, None, stand_in.labels(true), **weights)
    except ValueError:
        if all(len(np.unique(column)) == len(labels) for column, labels in zip(true.T, classes, strict=True)):
            raise
        return np.nan  # Scores such as the log loss are undefined until each class has a row.


def scorer_for(model: Any, scoring: Any) -> Callable[..., float]:
    """A scorer of the fitted model on new rows, which takes the same labels as `score_rows` does."""
    is_brier = isinstance(scoring, str) and scoring.endswith("brier_score")
    if is_brier and model.n_outputs_ == 1 and len(model.classes_) == 2:
        # The score is the same whichever class is positive, but with text labels scikit-learn wants to be told.
        options = {"greater_is_better": not scoring.startswith("neg_"), "pos_label": model.classes_[1]}
        return make_scorer(_function_of(scoring), response_method="predict_proba", **options)
    return make_callable(model, scoring)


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
