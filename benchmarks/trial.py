"""The steps of one library's turn on one case."""

import warnings
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import cases
from benchmarks.cases import Case
from benchmarks.libraries import LIBRARIES, Library, score_shares
from benchmarks.measure import Limits, repeat, run_once

WARM_UP_ROWS = 200
SINGLE_ROWS = 100


def warm_up(library: Library, case: Case) -> None:
    """A tiny fit and predict, so that lazy imports, thread pools and kernels are in place."""
    X, y = case.X[:WARM_UP_ROWS], case.y[:WARM_UP_ROWS]
    if case.classify and len(set(y)) == 1:  # So few rows may lack a rare class, and some peers refuse a single one.
        y = np.arange(len(y)) % 2
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # so few rows may have a class each
        model = library.fit(library.training_data(X, y))
    library.predict(model, library.test_data(model, X))


def fit_and_score(library: Library, case: Case, limits: Limits) -> dict[str, Any]:
    warm_up(library, case)
    data = library.training_data(case.X, case.y)
    model, seconds, peak_bytes = run_once(lambda: library.fit(data))
    score = held_out_score(library, model, case)
    del model
    return {"fit": repeat(lambda: library.fit(data), limits, first=seconds), "score": score, "peak_bytes": peak_bytes}


def fit_and_score_file(name: str, path: Path, limits: Limits, **settings: Any) -> dict[str, Any]:
    case = cases.read(path)
    return fit_and_score(LIBRARIES[name](case.classify, **settings), case, limits)


def held_out_score(library: Library, model: Any, case: Case) -> float:
    return library.score(model, library.predict(model, library.test_data(model, case.X_test)), case.y_test)


def row_limits(limits: Limits) -> Limits:
    return Limits(SINGLE_ROWS * limits.repeats, limits.budget / 20)


def time_predictions(library: Library, model: Any, case: Case, limits: Limits) -> dict[str, Any]:
    """The first batch, which may build a serving layout, later batches, single rows, and the scores."""
    batch = library.test_data(model, case.X_test)
    output, first_seconds, _ = run_once(lambda: library.predict(model, batch))
    n_rows = min(SINGLE_ROWS, len(case.y_test))
    # Each call gets another row, so that its path through the trees is not in the cache from the call before.
    rows = cycle([library.test_data(model, case.X_test[row : row + 1]) for row in range(n_rows)])
    return {
        "first_predict": first_seconds,
        "predict": repeat(lambda: library.predict(model, batch), limits),
        "one_row": repeat(lambda: library.predict(model, next(rows)), row_limits(limits)),
        "score": library.score(model, output, case.y_test),
        "share_score": score_shares(library.shares(model, batch), case) if case.classify else None,
    }
