"""Tables whose rows are copied, rare, weighted or in time order, each with held-out rows that are really new."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import cases
from benchmarks.cases import Case

HELD_OUT = 0.2
JUMP_ROWS = 100  # The level of the drifting series stays for so many rows.


def split_in_order(frame: pd.DataFrame, y: np.ndarray) -> Case:
    """The last fifth is held out."""
    n_train = round((1 - HELD_OUT) * len(y))
    return Case(frame[:n_train], y[:n_train], frame[n_train:], y[n_train:])


def split_at_random(frame: pd.DataFrame, y: np.ndarray, seed: int) -> Case:
    order = np.random.default_rng(seed).permutation(len(y))
    return split_in_order(frame.iloc[order], y[order])


def noisy_numbers(n_rows: int, seed: int) -> Case:
    """Half of the target's variance is noise. Twice as many rows are held out as are trained on."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(3 * n_rows, 6))
    y = X[:, 0] + X[:, 1] + rng.normal(0, np.sqrt(2), len(X))
    return Case(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


def rare_class(n_rows: int, fraction: float, seed: int) -> Case:
    """This fraction of the rows is positive, and is shifted in two columns. Ten times as many rows are held out."""
    rng = np.random.default_rng(seed)
    y = (np.arange(11 * n_rows) % round(1 / fraction) == 0).astype(int)
    X = rng.normal(size=(len(y), 6)) + 1.5 * np.outer(y, np.arange(6) < 2)
    return Case(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


def with_copies(case: Case, seed: int) -> Case:
    """Every training row 1 to 6 times, as after a join."""
    rng = np.random.default_rng(seed)
    return _with_rows(case, rng.permutation(np.repeat(np.arange(len(case.y)), rng.integers(1, 7, len(case.y)))))


def oversampled(case: Case, seed: int) -> Case:
    """The training rows of the positive class, drawn again until the classes are balanced."""
    rng, positives = np.random.default_rng(seed), np.flatnonzero(case.y)
    extra = rng.choice(positives, len(case.y) - 2 * len(positives))
    return _with_rows(case, rng.permutation(np.concatenate([np.arange(len(case.y)), extra])))


def drifting_series(n_rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Hourly rows, whose level jumps every `JUMP_ROWS` rows."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list("abcd"))
    levels = rng.normal(0, 3, n_rows // JUMP_ROWS + 1)[np.arange(n_rows) // JUMP_ROWS]
    y = 2 * frame["a"] + frame["b"] + levels + rng.normal(size=n_rows)
    return frame.assign(time=pd.date_range("2020-01-01", periods=n_rows, freq="h")), y.to_numpy()


def bike_timed(folder: Path, scale: float) -> tuple[pd.DataFrame, np.ndarray] | None:
    """Hourly bike rentals in the order of time, or None if the file is not there."""
    if not cases.available([str(path := folder / "boosting" / "bike_timed.parquet")]):
        return None
    frame = pd.read_parquet(path).sort_values("ts")
    frame = frame.head(cases.scaled(len(frame), scale))
    return frame.drop(columns="target"), frame["target"].to_numpy(float)


def _with_rows(case: Case, rows: np.ndarray) -> Case:
    return case._replace(X=case.X[rows], y=case.y[rows])
