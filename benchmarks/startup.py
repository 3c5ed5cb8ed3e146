"""The wait for a first fit and predict: with an empty cache, as after installing, and in later processes."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from statistics import median

from benchmarks import ROOT
from benchmarks.options import positive
from benchmarks.report import duration, print_table

# A script of its own, since this package's imports would hide the cost of fastforest's.
SCRIPT = """
import json, sys
from time import perf_counter

marks = [perf_counter()]
import joblib, numba, numpy as np, sklearn.base
marks.append(perf_counter())
from fastforest import RandomForestClassifier, RandomForestRegressor
marks.append(perf_counter())

n_classes = int(sys.argv[1])
X = np.random.default_rng(0).random((1000, 10), np.float32)
y = (X[:, 0] * n_classes).astype(int) if n_classes else X[:, 0].astype(float)
forest = (RandomForestClassifier if n_classes else RandomForestRegressor)(n_estimators=10, random_state=0).fit(X, y)
marks.append(perf_counter())
forest.predict(X)
marks.append(perf_counter())
print(json.dumps(np.diff(marks).tolist()))
"""
TASKS = {"binary": 2, "multiclass": 7, "regression": 0}


def start(task: str, cache: str) -> list[float]:
    """Seconds to import the dependencies, import fastforest, fit and predict."""
    command = [sys.executable, "-c", SCRIPT, str(TASKS[task])]
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=os.environ | {"NUMBA_CACHE_DIR": cache}))


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS), help="each gets an empty cache")
    parser.add_argument("--repeats", type=positive(int), default=3, help="later processes to take the median of")
    args = parser.parse_args(argv)
    rows = []
    for task in args.tasks:
        with tempfile.TemporaryDirectory() as cache:
            first, *later = (start(task, cache) for _ in range(1 + args.repeats))
        for label, seconds in ("first", first), ("later", [median(step) for step in zip(*later, strict=True)]):
            rows.append([task, label, *map(duration, seconds), duration(sum(seconds[2:]))])
    header = ["task", "process", "import dependencies", "import fastforest", "fit", "predict", "over the imports"]
    print_table("10 trees on 1,000 rows", header, rows)


if __name__ == "__main__":
    main()
