"""The wait of a first process with an empty cache, beside that of later ones, in this checkout or after an install."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import ROOT
from benchmarks.options import positive
from benchmarks.report import duration, machine, print_table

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
    "import dependencies": "import joblib, numpy as np, sklearn.base",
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
COMMON_STEPS = ("make the data", "raw frame, oob_score", "numbers", "regressor", "save and load")
WHOLE_SCRIPT = """
import numpy as np
from {module} import RandomForestClassifier
X = np.random.default_rng(0).random((500, 10))
RandomForestClassifier(10).fit(X, X[:, 0] > 0.5).predict(X)
"""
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
    "common": {step: NOTEBOOK[step] for step in COMMON_STEPS},
    "notebook": NOTEBOOK,
}


class Installation(NamedTuple):
    python: Path
    folder: Path  # where its processes run

    def run(self, cache: str, *arguments: str) -> bytes:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONPATH": ""}
        return subprocess.check_output([self.python, "-c", *arguments], cwd=self.folder, env=environment)


def install(requirement: str, python: str, pins: list[str], folder: Path) -> Installation:
    """A new environment with the requirement in it. Its dependencies come first, so that its own time is seen."""
    subprocess.run([python, "-m", "venv", folder], check=True)
    installation = Installation(folder / ("Scripts" if os.name == "nt" else "bin") / "python", folder)
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    pip = [installation.python, "-m", "pip", "install", "--quiet"]
    subprocess.run([*pip, *dependencies, "pandas", *pins], check=True)
    start = time.perf_counter()
    subprocess.run([*pip, "--no-deps", requirement], check=True)
    print(f"Installing {requirement} took {duration(time.perf_counter() - start)}, beyond its dependencies.")
    if hasattr(os, "sync"):
        os.sync()  # The system would else still be writing the new files to disk during the first runs.
    return installation


def time_process(steps: Steps, installation: Installation, cache: str, clock: str) -> Seconds:
    """The seconds of each step in a new process."""
    seconds = json.loads(installation.run(cache, RUNNER, clock, json.dumps(IMPORTS | steps)))
    return seconds | {"total, beyond imports and data": sum(seconds[step] for step in seconds.keys() - UNCOUNTED)}


def print_task(task: str, installation: Installation, repeats: int, clock: str) -> None:
    """The seconds of the first process on an empty cache, and the medians of the later ones."""
    with tempfile.TemporaryDirectory() as cache:
        first, *later = (time_process(TASKS[task], installation, cache, clock) for _ in range(1 + repeats))
        n_compiled = len(list(Path(cache).rglob("*.kernel")))
    rows = [[step, duration(first[step]), duration(median(seconds[step] for seconds in later))] for step in first]
    print_table(f"{task}, on 1,000 rows; {n_compiled} kernels were compiled", ["step", "first process", "later"], rows)


def print_whole_script(installation: Installation, repeats: int) -> None:
    """Whole processes that import, fit and predict, in turns with scikit-learn's, from an empty cache on."""

    def seconds(module: str, cache: str) -> float:
        start = time.perf_counter()
        installation.run(cache, WHOLE_SCRIPT.format(module=module))
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as cache:
        seconds("sklearn.ensemble", cache)  # This brings the libraries that both need into the system's file cache.
        runs = [(seconds("fastforest", cache), seconds("sklearn.ensemble", cache)) for _ in range(1 + repeats)]
    rows = [[n, duration(ours), duration(peer), f"{ours / peer:.2f}"] for n, (ours, peer) in enumerate(runs, 1)]
    print_table("A script that fits 10 trees to 500 rows", ["run", "fastforest", "scikit-learn", "ratio"], rows)


def main(argv: list[str] | None = None) -> None:
    parser, tasks = argparse.ArgumentParser(description=__doc__), ["script", *TASKS]
    add = parser.add_argument
    add("--tasks", nargs="+", choices=tasks, default=tasks, help="each gets an empty cache")
    add("--repeats", type=positive(int), default=3, help="later processes to take the median of")
    add("--install", metavar="REQUIREMENT", help="a wheel, a git URL or a folder, to use in a new environment")
    add("--python", default=sys.executable, help="the Python of that environment")
    add("--pin", nargs="+", default=[], metavar="REQUIREMENT", help="for that environment, such as numba==0.62.1")
    add("--cpu-time", action="store_true", help="count processor time, which a busy machine disturbs less")
    args = parser.parse_args(argv)
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        installation = Installation(Path(sys.executable), ROOT)
        if args.install:
            installation = install(args.install, args.python, args.pin, Path(folder))
        for task in args.tasks:
            if task == "script":
                print_whole_script(installation, args.repeats)
            else:
                print_task(task, installation, args.repeats, "process_time" if args.cpu_time else "perf_counter")


if __name__ == "__main__":
    main()
