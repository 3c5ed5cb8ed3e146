"""What a model predicts. A task reads y, knows the default criterion and score, and turns sums into answers.

A task holds no state. What a fit learns of y, such as its classes, is in `Targets` and in the ensemble.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import accuracy_score, r2_score

from fastforest.data.frames.cells import show
from fastforest.data.labels import read_labels
from fastforest.data.targets import Targets, encode_classes, encode_numbers, match_outputs, split_outputs
from fastforest.data.weights import scoring_weights

Classes = list[np.ndarray] | None  # the labels of each output, if the task has classes


class Task(ABC):
    """A kind of target. The defaults suit a task whose leaves hold numbers that are averaged over the trees."""

    has_classes = False
    takes_named_scorers = True  # whether scikit-learn's scorers can read its y
    default_criterion: str
    metric: Callable[..., float]  # the default score, as a function of the encoded targets and of `decide`'s result
    metric_name: str

    @abstractmethod
    def read(self, y: Any, n_rows: int, owner: str = "") -> Targets:
        """The y of a fit, checked and encoded. `owner` names the estimator in errors."""

    def read_like(self, y: Any, n_rows: int, classes: Classes, n_outputs: int) -> np.ndarray:
        """Another y as (rows, outputs), encoded as that of the fit was. A label that the fit lacked gets -1."""
        values = self.read(y, n_rows).values
        if values.shape[1] != n_outputs:
            raise ValueError(f"y has {values.shape[1]} outputs, but had {n_outputs} at fit.")
        return values

    def count_outputs(self, values: np.ndarray) -> int:
        """How many things a model of these encoded targets predicts."""
        return values.shape[1]

    def for_metrics(self, values: np.ndarray) -> np.ndarray:
        """Encoded targets as the (rows, outputs) table that a metric gets."""
        return values

    def as_numbers(self, values: np.ndarray) -> np.ndarray:
        """Encoded targets as a table that a plain regression tree can learn, if they are not classes."""
        return values

    def decide(self, sums: np.ndarray, n_outputs: int) -> np.ndarray:
        """The (rows, outputs) encoded answers for a (rows, width) table. A table of numbers is its own answer."""
        return sums

    def answers(self, decided: np.ndarray, classes: Classes) -> np.ndarray:
        """Encoded answers as `predict` gives them, which is without the axis of a single output."""
        return decided.ravel() if decided.shape[1] == 1 else decided

    @abstractmethod
    def score(self, y: Any, predicted: np.ndarray, sample_weight: Any = None) -> float:
        """The default score of what `predict` gave, against a y in any form that `read` takes."""


class Classification(Task):
    """Each output is a label. A leaf holds a probability for each class."""

    has_classes, default_criterion = True, "gini"
    metric, metric_name = staticmethod(accuracy_score), "accuracy"

    def read(self, y: Any, n_rows: int, owner: str = "") -> Targets:
        return encode_classes(y, n_rows, owner)

    def read_like(self, y: Any, n_rows: int, classes: Classes, n_outputs: int) -> np.ndarray:
        return match_outputs(y, classes or [], n_rows)

    def decide(self, sums: np.ndarray, n_outputs: int) -> np.ndarray:
        return sums.reshape(len(sums), n_outputs, -1).argmax(axis=2)

    def answers(self, decided: np.ndarray, classes: Classes) -> np.ndarray:
        assert classes is not None
        if len(classes) == 1:
            return classes[0].take(decided.ravel())
        return np.stack([labels.take(codes) for labels, codes in zip(classes, decided.T, strict=True)], axis=1)

    def score(self, y: Any, predicted: np.ndarray, sample_weight: Any = None) -> float:
        # The classes come from the predictions, since another thread may have refitted the model by now.
        classes = [read_labels(output)[0] for output in predicted.reshape(len(predicted), -1).T]
        return accuracy(y, predicted, classes, sample_weight)


class Regression(Task):
    """Each output is a number."""

    default_criterion = "squared_error"
    metric, metric_name = staticmethod(r2_score), "R²"

    def read(self, y: Any, n_rows: int, owner: str = "") -> Targets:
        return encode_numbers(y, n_rows, owner)

    def score(self, y: Any, predicted: np.ndarray, sample_weight: Any = None) -> float:
        true, weights = encode_numbers(y, len(predicted)).values, scoring_weights(sample_weight, len(predicted))
        return r2_score(true, predicted, sample_weight=weights)


def accuracy(y: Any, predicted: np.ndarray, classes: list[np.ndarray], sample_weight: Any = None) -> float:
    """The weighted fraction of rows in which every output is predicted rightly, for any labels that a fit takes."""
    n_rows = len(predicted)
    y = y.toarray() if sparse.issparse(y) else y
    true = match_outputs(y, classes, n_rows)
    for output in np.flatnonzero(true.max(axis=0) < 0):
        label, known = read_labels(split_outputs(y, n_rows)[output])[0][0], classes[output][0]
        if isinstance(label, str | bytes) != isinstance(known, str | bytes):
            raise ValueError(
                f"Mix of label input types (string and other): y has labels such as {show(label)}, but the classes "
                f"are like {show(known)}. Pass the labels as they were at fit."
            )
    is_right = (true == match_outputs(predicted, classes, n_rows)) & (true >= 0)
    return float(np.average(is_right.all(axis=1), weights=scoring_weights(sample_weight, n_rows)))


CLASSIFICATION, REGRESSION = Classification(), Regression()
