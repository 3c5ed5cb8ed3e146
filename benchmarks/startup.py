"""The wait for the compiler: with an empty cache, as after installing, and in later processes."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks import ROOT
from benchmarks.options import positive
from benchmarks.report import duration, print_table

# Each task is a script of its own, since this package's imports would hide the cost of fastforest's.
RUNNER = """
import json, sys, time

clock, seconds, names = getattr(time, sys.argv[1]), {}, {}
for step, code in json.loads(sys.argv[2]).items():
    start = clock()
    exec(code, names)
    seconds[step] = clock() - start
print(json.dumps(seconds))
"""
IMPORTS = {
    "import dependencies": "import joblib, numba, numpy as np, sklearn.base",
    "import fastforest": "from fastforest import *",
}
NOTEBOOK_DATA = """
import os, pandas as pd
random = np.random.default_rng(0)
X = random.normal(size=(1000, 8))
frame = pd.DataFrame(X[:, :4], columns=["age", "fare", "height", "weight"])
frame.loc[::9, "age"] = np.nan
frame["sex"] = random.choice(["female", "male"], 1000)
frame["port"] = random.choice(list("ABCDE"), 1000)
amount = X[:, 1] + (frame["sex"] == "male").to_numpy() + random.normal(size=1000)
y = np.where(amount > 0.5, "yes", "no")
path = os.path.join(os.environ["NUMBA_CACHE_DIR"], "forest.ff")
ten = {"n_estimators": 10, "random_state": 0}
"""
NOTEBOOK = {
    "make the data": NOTEBOOK_DATA,
    "raw frame, oob_score": (
        "forest = RandomForestClassifier(30, oob_score=True, random_state=0).fit(frame, y); forest.predict(frame)"
    ),
    "numbers": "RandomForestClassifier(**ten).fit(X, y).predict(X)",
    "entropy": "RandomForestClassifier(criterion='entropy', **ten).fit(X, y).predict(X)",
    "regressor": "RandomForestRegressor(**ten).fit(X, amount).predict(X)",
    "extra trees": "ExtraTreesClassifier(**ten).fit(X, y).predict(X)",
    "max_leaf_nodes": "RandomForestClassifier(max_leaf_nodes=20, **ten).fit(X, y).predict(X)",
    "C4.5": "C45Classifier().fit(frame, y).predict(frame)",
    "importance": "forest.feature_importances_; oob_permutation_importance(forest, frame, y, random_state=0)",
    "SHAP": "shap_values(forest, frame[:20])",
    "save and load": "save(forest, path); load(path).predict(frame)",
}
UNCOUNTED = {*IMPORTS, "make the data"}

Steps = dict[str, str]  # the code of each step, by name
Seconds = dict[str, float]


def one_forest(estimator: str, target: str) -> Steps:
    return {
        "make the data": f"X = np.random.default_rng(0).random((1000, 10), np.float32); y = {target}",
        "fit": f"forest = {estimator}(n_estimators=10, random_state=0).fit(X, y)",
        "predict": "forest.predict(X)",
    }


TASKS = {
    "binary": one_forest("RandomForestClassifier", "(X[:, 0] * 2).astype(int)"),
    "multiclass": one_forest("RandomForestClassifier", "(X[:, 0] * 7).astype(int)"),
    "regression": one_forest("RandomForestRegressor", "X[:, 0].astype(float)"),
    "notebook": NOTEBOOK,
}


def time_process(steps: Steps, checkout: Path, cache: str, clock: str) -> Seconds:
    """The seconds of each step in a new process, which imports the fastforest of this checkout."""
    command = [sys.executable, "-c", RUNNER, clock, json.dumps(IMPORTS | steps)]
    seconds = json.loads(subprocess.check_output(command, cwd=checkout, env=os.environ | {"NUMBA_CACHE_DIR": cache}))
    return seconds | {"total, beyond imports and data": sum(seconds[step] for step in seconds.keys() - UNCOUNTED)}


def time_task(steps: Steps, checkout: Path, repeats: int, clock: str) -> tuple[Seconds, Seconds]:
    """The seconds of the first process on an empty cache, and the medians of the later ones."""
    with tempfile.TemporaryDirectory() as cache:
        first, *later = (time_process(steps, checkout, cache, clock) for _ in range(1 + repeats))
    return first, {step: median(seconds[step] for seconds in later) for step in first}


def checkout_folder(text: str) -> Path:
    if not Path(text, "fastforest", "__init__.py").is_file():
        raise argparse.ArgumentTypeError(f"{text} has no fastforest package in it")
    return Path(text).resolve()


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--tasks", nargs="+", choices=TASKS, default=list(TASKS), help="each gets an empty cache")
    add("--repeats", type=positive(int), default=3, help="later processes to take the median of")
    add("--checkouts", nargs="+", type=checkout_folder, default=[ROOT], metavar="FOLDER", help="to compare, in turns")
    add("--cpu-time", action="store_true", help="count processor time, which a busy machine disturbs less")
    args = parser.parse_args(argv)
    clock = "process_time" if args.cpu_time else "perf_counter"
    header = ["step", *(f"{folder.name}: {process}" for folder in args.checkouts for process in ("first", "later"))]
    for task in args.tasks:
        columns = [part for folder in args.checkouts for part in time_task(TASKS[task], folder, args.repeats, clock)]
        rows = [[step, *(duration(column[step]) for column in columns)] for step in columns[0]]
        print_table(f"{task}, on 1,000 rows", header, rows)


if __name__ == "__main__":
    main()
