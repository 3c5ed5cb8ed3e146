"""Predictions for the training rows by the trees that never saw them."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fastforest.data.schema import Matrix
from fastforest.jit.threads import map_threads
from fastforest.predict.predictor import Predictor, by_rows

_BATCH = 16  # trees whose masks are held at a time


def left_out_by(member: Any) -> np.ndarray:
    """Which training rows a forest's member did not draw."""
    return member._sampling.counts(member._seed) == 0


def out_of_bag_masks(forest: Any, fingerprint: int) -> Iterator[np.ndarray]:
    """For each tree, which rows of the training data with this fingerprint it did not draw."""
    if any(
        getattr(member, "_sampling", None) is None or member._sampling.fingerprint != fingerprint for member in forest
    ):
        raise ValueError(
            "Out-of-bag figures need trees that all grew on this very X and y. With warm_start on other data, set "
            "oob_score=False."
        )
    for start in range(0, len(forest), _BATCH):
        batch = forest[start : start + _BATCH]
        yield from map_threads(left_out_by, batch, forest.n_jobs)


def out_of_bag_sums(
    forest: Any, matrix: Matrix, fingerprint: int, modes: Sequence[int]
) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """A column of how many trees left each row out, NaN for none, and the sums of their predictions by mode."""
    whole, masks, matrix = forest._predictor(), out_of_bag_masks(forest, fingerprint), by_rows(matrix)
    n_trees = np.zeros(matrix.shape[0])
    sums = {mode: np.zeros((matrix.shape[0], whole.width)) for mode in modes}
    for start in range(0, len(whole.trees), _BATCH):
        trees = whole.trees[start : start + _BATCH]
        batch = [next(masks) for _ in trees]
        Predictor(trees, matrix.shape[1], whole.width).add_where(matrix, batch, sums, forest.n_jobs)
        n_trees += np.sum(batch, axis=0, dtype=np.uint8)
    warn_of_unseen_rows(n_trees > 0, stacklevel=5)
    return np.where(n_trees > 0, n_trees, np.nan)[:, None], sums


def warn_of_unseen_rows(is_seen: np.ndarray, stacklevel: int) -> None:
    if not is_seen.all():
        warnings.warn(
            f"Some inputs do not have OOB scores: {np.count_nonzero(~is_seen)} of {len(is_seen)} rows were in every "
            "tree's sample. They get NaN and are left out of the score; more trees would cover them.",
            stacklevel=stacklevel,
        )


def score_seen_rows(
    metric: Callable[..., float], true: np.ndarray, predicted: np.ndarray, is_seen: np.ndarray
) -> float:
    if not is_seen.any():
        return np.nan
    pair = (true[:, 0], predicted[:, 0]) if true.shape[1] == 1 else (true, predicted)
    return metric(*(each.copy() if is_seen.all() else each.compress(is_seen, axis=0) for each in pair))
