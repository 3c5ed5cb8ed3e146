"""The splits on which benchmarks/boosting.py scores every model, their losses, and the folder that keeps results."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, mean_poisson_deviance, root_mean_squared_error
from sklearn.model_selection import train_test_split

from benchmarks import cases
from benchmarks.cases import Case
from benchmarks.report import write_json

HELD_OUT = 0.3
MAX_ROWS = 20_000
FORECAST_FROM = 0.8  # of the rows, in the order of time


class Claims(NamedTuple):
    """Claims for each year of exposure. The exposure is the weight of a row, and no column."""

    case: Case
    exposure: np.ndarray
    test_exposure: np.ndarray

    def deviance(self, rates: np.ndarray) -> float:
        return mean_poisson_deviance(self.case.y_test, rates, sample_weight=self.test_exposure)


def split_table(path: Path, seed: int, max_rows: int = MAX_ROWS) -> Case:
    frame, y = cases.load_table(str(path))
    frame, y = cases.plain_columns(frame.head(max_rows)), y[:max_rows]
    strata = None if y.dtype.kind == "f" else y
    X, X_test, y, y_test = train_test_split(frame, y, test_size=HELD_OUT, random_state=seed, stratify=strata)
    return Case(X, y, X_test, y_test)


def split_claims(path: Path, seed: int) -> Claims:
    frame, counts = cases.load_table(str(path))
    exposure = frame.pop("Exposure").to_numpy(float)
    parts = train_test_split(frame, counts / exposure, exposure, test_size=HELD_OUT, random_state=seed)
    X, X_test, y, y_test, exposure, test_exposure = parts
    return Claims(Case(X, y, X_test, y_test), exposure, test_exposure)


def split_in_time(path: Path) -> Case:
    """The earlier rows of a table that is in the order of time, and the later ones, as raw frames."""
    frame = pd.read_parquet(path)
    y, end = frame.pop("target").to_numpy(float), int(FORECAST_FROM * len(frame))
    return Case(frame[:end], y[:end], frame[end:], y[end:])


def loss_of(case: Case, answers: np.ndarray) -> float:
    """The held-out log loss or RMSE."""
    if case.classify:
        return log_loss(case.y_test, answers, labels=np.unique(case.y))
    return root_mean_squared_error(case.y_test, answers)


def kept(folder: Path | None, key: tuple[Any, ...], measure: Callable[[], Any]) -> Any:
    """The result that an earlier run left in the folder, or else a new one, which is left there."""
    path = folder and folder.joinpath(*map(str, key[:-1]), f"{key[-1]}.json")
    if path and path.exists():
        return json.loads(path.read_text())
    result = measure()
    write_json(result, path)
    return result
