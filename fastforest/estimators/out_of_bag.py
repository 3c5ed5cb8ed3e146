"""Predictions for the training rows by the trees that never saw them, and the attributes that hold them."""

import functools
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from fastforest.data.schema import Matrix
from fastforest.estimators.coverage import check_coverage, weighted_rows
from fastforest.estimators.metrics import score_rows
from fastforest.jit.threads import map_threads
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.votes import break_ties, count_votes
from fastforest.predict.walk import MEANS, SHARES
from fastforest.tree.batches import by_rows, table_chunks

FIGURES = ("oob_score_", "oob_decision_function_", "oob_prediction_", "calibration_")


class OutOfBagFigure:
    """An attribute that holds only while the forest has the trees that were scored, which `_scored_trees` lists."""

    def __init__(self, source: str = "oob_score=True") -> None:
        self.source = source

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, forest: Any, owner: type | None = None) -> Any:
        if forest is None:
            return self
        state = vars(forest)
        if self.name not in state or is_stale(state):
            raise AttributeError(
                f"This {type(forest).__name__} has no attribute {self.name!r}. It comes from a fit with "
                f"{self.source}, and holds only until the trees change. oob_curve(forest, X, y) scores the trees as "
                "they are now."
            )
        return state[self.name]

    def __set__(self, forest: Any, value: Any) -> None:
        state = vars(forest)
        drop_stale_figures(state)
        state[self.name] = value
        if "estimators_" in state:
            state["_scored_trees"] = trees_in(state)

    def __delete__(self, forest: Any) -> None:
        if self.name not in vars(forest):
            raise AttributeError(self.name)
        del vars(forest)[self.name]


def trees_in(state: dict[str, Any]) -> list[Any]:
    return [getattr(member, "tree_", None) for member in state.get("estimators_", ())]


def is_stale(state: dict[str, Any]) -> bool:
    """Whether a forest with these attributes has other trees than were scored. Their order does not count."""
    return "_scored_trees" in state and sorted(map(id, state["_scored_trees"])) != sorted(map(id, trees_in(state)))


def drop_stale_figures(state: dict[str, Any]) -> None:
    if is_stale(state):
        for name in (*FIGURES, "_scored_trees"):
            state.pop(name, None)


def note_scored_trees(state: dict[str, Any]) -> dict[str, Any]:
    """Tie any figures among these attributes to the trees that are there now."""
    return state | {"_scored_trees": trees_in(state)} if state.keys() & FIGURES else state


class LeftOut:
    """Which training rows each tree did not draw, in one bit for each tree and row."""

    def __init__(self, ensemble: Ensemble, n_jobs: int | None) -> None:
        self.bits = np.array(map_threads(lambda origin: np.packbits(left_out_by(origin)), ensemble.origins, n_jobs))

    def table(self, offset: int, rows: slice, trees: slice = slice(None)) -> np.ndarray:
        """Zeros and ones of shape (trees, rows), for rows that are counted from `offset`."""
        start, stop = offset + rows.start, offset + rows.stop
        return np.unpackbits(self.bits[trees, start >> 3 : (stop + 7) >> 3], axis=1)[:, start & 7 :][:, : stop - start]

    def count(self, rows: slice) -> np.ndarray:
        """How many trees left each row out."""
        batches = (slice(start, start + 16) for start in range(0, len(self.bits), 16))
        counts = (self.table(0, rows, batch).sum(axis=0, dtype=np.uint8) for batch in batches)
        return sum(counts, np.zeros(rows.stop - rows.start))


def left_out_by(origin: Any) -> np.ndarray:
    """Which training rows the tree with this origin did not draw."""
    return origin.sampling.counts(origin.seed) == 0


def check_same_data(ensemble: Ensemble, fingerprint: int, parameter: str) -> None:
    if not all(each and each.sampling and each.sampling.fingerprint == fingerprint for each in ensemble.origins):
        raise ValueError(
            "Out-of-bag figures need trees that all grew on this very X and y. With warm_start on other data, set "
            f"{parameter}=False."
        )


def out_of_bag_means(
    ensemble: Ensemble, matrix: Matrix, n_jobs: int | None, left_out: LeftOut | None = None
) -> np.ndarray:
    """Each training row's mean shares or prediction by the trees that left it out; NaN if there are none."""
    left_out, mode = left_out or LeftOut(ensemble, n_jobs), MEANS if ensemble.classes is None else SHARES
    n_trees = left_out.count(slice(0, matrix.shape[0]))
    sums = ensemble.sums(matrix, mode, n_jobs, functools.partial(left_out.table, 0))
    return np.divide(sums, np.where(n_trees > 0, n_trees, np.nan)[:, None], out=sums)


def score_out_of_bag(
    ensemble: Ensemble,
    matrix: Matrix,
    targets: np.ndarray,
    fingerprint: int,
    *,
    metric: Any,
    is_hard: bool,
    n_jobs: int | None,
) -> dict[str, Any]:
    """The out-of-bag attributes of a forest. `metric` is a function, a scorer's name, or True for accuracy or R²."""
    n_rows, n_outputs = targets.shape
    if n_outputs > 1 and ensemble.trees[0].max_n_classes > 2:
        raise ValueError(
            "The type of target cannot be used to compute OOB estimates. Got multiclass-multioutput while only the "
            "following are supported: continuous, continuous-multioutput, binary, multiclass, multilabel-indicator."
        )
    check_same_data(ensemble, fingerprint, "oob_score")
    matrix, left_out, is_regression = by_rows(matrix), LeftOut(ensemble, n_jobs), ensemble.classes is None
    n_trees = left_out.count(slice(0, n_rows))
    means, winners = np.empty((n_rows, ensemble.width)), np.empty(targets.shape, np.intp)
    for rows in table_chunks(n_rows, ensemble.width):
        block, masks = matrix[rows], functools.partial(left_out.table, rows.start)
        sums = ensemble.sums(block, MEANS if is_regression else SHARES, n_jobs, masks)
        np.divide(sums, np.where(n_trees[rows] > 0, n_trees[rows], np.nan)[:, None], out=means[rows])
        if ensemble.is_calibrated:
            means[rows] = ensemble.calibrated(means[rows])
            winners[rows, 0] = means[rows].argmax(axis=1)
        elif is_hard:
            winners[rows] = break_ties(count_votes(ensemble, block, n_jobs, masks), sums, n_outputs)
        elif not is_regression:
            winners[rows] = sums.reshape(len(sums), n_outputs, -1).argmax(axis=2)
    is_typical = check_coverage(ensemble, targets, n_trees > 0)

    if not callable(metric) and not isinstance(metric, str):
        metric = r2_score if is_regression else accuracy_score
    predicted, is_scored = means if is_regression else winners, (n_trees > 0) & weighted_rows(ensemble) & is_typical
    score = score_rows(metric, targets, predicted, is_scored, classes=ensemble.classes, get_shares=lambda: means)
    if is_regression:
        return {"oob_score_": score, "oob_prediction_": means[:, 0] if n_outputs == 1 else means}
    shares = means if n_outputs == 1 else means.reshape(n_rows, n_outputs, -1).transpose(0, 2, 1)
    return {"oob_score_": score, "oob_decision_function_": shares}
