"""ROC AUC, average precision, log loss, the Brier score and the reliability of a classifier's probabilities.

With thousands of classes, a table of all the probabilities would be far larger than X. So it is read in blocks of rows,
twice: first for each row's probability of its true class, and then to rank the other probabilities among those.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

FEW_CLASSES = 16  # The probabilities of so few classes are read in one block.
CELLS_IN_A_BLOCK = 500_000
SMALLEST_PROBABILITY = np.finfo(np.float64).eps  # As in scikit-learn, the log loss counts 0 as this.
RELIABILITY_BINS = 10


class ProbabilityScores(NamedTuple):
    roc_auc: float
    average_precision: float
    log_loss: float
    brier_score: float
    reliability: np.ndarray  # (bins, 3): the mean predicted probability, the observed frequency, the fraction of rows


class ProbabilityBlocks:
    """A model's probabilities for X, block by block. The first block is kept, since it is usually the only one."""

    def __init__(self, predict_proba: Callable[[Any], Any], X: Any, n_rows: int, n_classes: int) -> None:
        self.predict_proba, self.n_rows = predict_proba, n_rows
        self.block_size = n_rows if n_classes <= FEW_CLASSES else max(CELLS_IN_A_BLOCK // n_classes, 1)
        if self.block_size >= n_rows:
            self.first = predict_proba(X)
        else:
            self.rows = X.tocsr() if sparse.issparse(X) else getattr(X, "iloc", X)
            self.first = predict_proba(self.rows[: self.block_size])

    def of_output(self, output: int) -> Iterator[tuple[slice, np.ndarray]]:
        for start in range(0, self.n_rows, self.block_size):
            block = slice(start, start + self.block_size)
            proba = self.predict_proba(self.rows[block]) if start else self.first
            yield block, np.asarray(proba[output] if isinstance(proba, list) else proba, np.float64)


def score_probabilities(
    blocks: ProbabilityBlocks, output: int, *, places: np.ndarray, true: np.ndarray, weights: np.ndarray | None
) -> ProbabilityScores:
    """Score one output. `places` has the class code of each column of probabilities, and `true` that of each row."""
    n_classes = max(places.max(), true.max()) + 1
    weights = np.ones(len(true)) if weights is None else weights / weights.max()
    column_of_class = np.full(n_classes, -1)  # A class that the model does not know has the probability 0.
    column_of_class[places] = np.arange(len(places))
    true_proba, squares, confidences, outcomes = np.empty((4, len(true)))
    for block, proba in blocks.of_output(output):
        columns = column_of_class[true[block]]
        true_proba[block] = np.where(columns < 0, 0, proba[np.arange(len(proba)), columns])
        squares[block] = np.einsum("ij,ij->i", proba, proba)
        # The reliability is that of the second of two classes, and else of each row's likeliest class.
        plotted = np.ones(len(proba), np.intp) if len(places) == 2 else proba.argmax(axis=1)
        confidences[block], outcomes[block] = proba[np.arange(len(proba)), plotted], columns == plotted

    log_loss = np.average(-np.log(true_proba.clip(SMALLEST_PROBABILITY, 1)), weights=weights)
    squared_error = np.average(squares - true_proba**2 + (1 - true_proba) ** 2, weights=weights)
    ranker = _Ranker(true, true_proba, weights, n_classes)
    for block, proba in blocks.of_output(output):
        rows, columns = np.nonzero(proba)
        is_negative = places[columns] != true[block][rows]
        rows, columns = rows[is_negative], columns[is_negative]
        ranker.add_negatives(places[columns], proba[rows, columns], weights[block][rows])
    first = int(n_classes == 2)  # Two classes have one curve between them, and the second is the positive one.
    return ProbabilityScores(
        roc_auc=_mean_where_defined(ranker.areas()[first:]),
        average_precision=_mean_where_defined(ranker.average_precisions()[first:]),
        log_loss=float(log_loss) + 0.0,
        brier_score=float(squared_error / 2 if n_classes <= 2 else squared_error),
        reliability=_reliability(confidences, outcomes, weights),
    )


def _mean_where_defined(by_class: np.ndarray) -> float:
    defined = by_class[~np.isnan(by_class)]
    return float(defined.mean()) if len(defined) else np.nan


def _reliability(probabilities: np.ndarray, outcomes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A row for each bin that has any weight. The bins are those of scikit-learn's `calibration_curve`."""
    bins = np.searchsorted(np.linspace(0, 1, RELIABILITY_BINS + 1)[1:-1], probabilities)
    predicted, observed, totals = (np.bincount(bins, weights * each) for each in (probabilities, outcomes, 1))
    used = totals > 0
    return np.column_stack([predicted[used] / totals[used], observed[used] / totals[used], totals[used] / totals.sum()])


class _Ranker:
    """Ranks each class's negatives among its positives, by their probabilities of it.

    The rows of a class are its positives, and all others its negatives.
    """

    def __init__(self, true: np.ndarray, true_proba: np.ndarray, weights: np.ndarray, n_classes: int) -> None:
        self.positive_weights = np.bincount(true, weights, n_classes)
        keys = true + 1j * true_proba  # Complex numbers sort by their real part first, which here is the class.
        order = np.argsort(keys)
        parts = np.divide(weights, self.positive_weights[true], out=np.zeros(len(true)), where=weights > 0)
        self.keys, self.cumulative = keys[order], np.append(0, np.cumsum(parts[order]))
        # Every negative is first taken to have the probability 0, so that only the others need to be looked up.
        classes = np.arange(n_classes)
        self.rank_of_zero = self._rank(classes + 0j)
        self.beaten_by_zero = self.rank_of_zero - self._rank(classes - 1j)
        self.beaten_weights = np.zeros(n_classes)
        # For each positive, the weight of the negatives that reach its probability and not that of the next positive.
        self.sorted_weights, self.reaching_weights = weights[order], np.zeros(len(true))

    def add_negatives(self, classes: np.ndarray, proba: np.ndarray, weights: np.ndarray) -> None:
        beaten = self._rank(classes + 1j * proba) - self.rank_of_zero[classes]
        self.beaten_weights += np.bincount(classes, weights * beaten, len(self.beaten_weights))
        reached = np.searchsorted(self.keys, classes + 1j * proba, side="right") - 1
        reaches_any = (reached >= 0) & (self.keys.real[reached] == classes)
        np.add.at(self.reaching_weights, reached[reaches_any], weights[reaches_any])

    def average_precisions(self) -> np.ndarray:
        """The mean, over a class's positives, of the precision at that row's probability; NaN if none."""
        averages = np.full(len(self.positive_weights), np.nan)
        starts = np.searchsorted(self.keys.real, np.arange(len(averages) + 1))
        for code in np.flatnonzero(self.positive_weights):
            own = slice(starts[code], starts[code + 1])
            proba, weights = self.keys.imag[own], self.sorted_weights[own]
            first_equal = np.searchsorted(proba, proba)
            right, wrong = (np.cumsum(each[::-1])[::-1][first_equal] for each in (weights, self.reaching_weights[own]))
            chosen = np.where(proba > 0, right + wrong, self.positive_weights.sum())  # Every row reaches 0.
            averages[code] = np.average(right / np.where(weights > 0, chosen, 1), weights=weights)
        return averages

    def areas(self) -> np.ndarray:
        """The area under each ROC curve: the chance that a positive has a higher probability than a negative.

        A tie counts as half. The area is NaN for a class that lacks positives or negatives.
        """
        negative_weights = self.positive_weights.sum() - self.positive_weights
        divisors = np.where((self.positive_weights > 0) & (negative_weights > 0), negative_weights, np.nan)
        return (1 - self.beaten_by_zero - self.beaten_weights / divisors).clip(0, 1)

    def _rank(self, keys: np.ndarray) -> np.ndarray:
        """The weight of the positives below each key, and half that of its equals. Each class weighs 1 in all."""
        first, end = np.searchsorted(self.keys, keys), np.searchsorted(self.keys, keys, side="right")
        return (self.cumulative[first] + self.cumulative[end]) / 2
