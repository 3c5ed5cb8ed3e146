"""The turn of scikit-survival or EconML, as __init__.py starts it: python run_python.py METHOD FOLDER...

It imports nothing of fastforest, since these peers may need an environment with another scikit-learn.
"""

import importlib
import os
import pickle
import sys
from pathlib import Path
from time import perf_counter
from types import SimpleNamespace
from typing import Any

import numpy as np

_ROWS_AT_ONCE = 500  # scikit-survival predicts a whole curve for each row.


def report(name: str, values: Any) -> None:
    np.asarray(values, np.float64).tofile(f"{name}.out")


def read_matrix(name: str, n_columns: int) -> np.ndarray:
    return np.ascontiguousarray(np.fromfile(name).reshape(n_columns, -1).T)


def pickled_size(model: Any) -> int:
    """Taken tree by tree, since a pickle of the whole forest would double its gigabytes."""
    sizes: list[int] = []
    for tree in model.estimators_:
        pickle.dump(tree, SimpleNamespace(write=lambda data: sizes.append(memoryview(data).nbytes)), protocol=5)
    return sum(sizes)


def scikit_survival(library: Any, X: np.ndarray, y: np.ndarray, settings: dict[str, int]) -> float:
    outcomes = np.rec.fromarrays([np.fromfile("event") > 0, y], names="event,time")
    start = perf_counter()
    model = library.RandomSurvivalForest(**settings).fit(X, outcomes)
    seconds = perf_counter() - start
    report("bytes", pickled_size(model))
    if Path("x_test").exists():
        X_test = read_matrix("x_test", X.shape[1])
        steps = np.searchsorted(model.unique_times_, np.fromfile("times"), side="right") - 1
        blocks = np.array_split(X_test, -(-len(X_test) // _ROWS_AT_ONCE))
        curves = np.vstack([model.predict_survival_function(rows, return_array=True)[:, steps] for rows in blocks])
        report("survival", np.where(steps < 0, 1.0, curves))
        report("risk", np.concatenate([model.predict(rows) for rows in blocks]))
    return seconds


def econml(library: Any, X: np.ndarray, y: np.ndarray, settings: dict[str, int]) -> float:
    treatment = np.fromfile("treatment")
    start = perf_counter()
    model = library.CausalForestDML(discrete_treatment=True, n_jobs=1, **settings).fit(y, treatment, X=X)
    seconds = perf_counter() - start
    if Path("x_test").exists():
        report("effect", model.effect(read_matrix("x_test", X.shape[1])))
    return seconds


METHODS = {"scikit_survival": ("sksurv.ensemble", scikit_survival), "econml": ("econml.dml", econml)}

if __name__ == "__main__":
    module, method = METHODS[sys.argv[1]]
    library = importlib.import_module(module)
    for folder in sys.argv[2:]:
        os.chdir(folder)
        y = np.fromfile("y")
        X = read_matrix("x", Path("x").stat().st_size // y.nbytes)
        pairs = (line.split("=") for line in Path("settings").read_text().split())
        report("seconds", method(library, X, y, {name: int(value) for name, value in pairs}))
