"""How the time of a fit grows with ten times the rows, for every criterion and kind of split, on noisy data."""

import argparse
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

import fastforest as ff
from benchmarks.cases import scaled
from benchmarks.measure import Limits
from benchmarks.options import make_parser
from benchmarks.report import duration, machine, print_table, times
from benchmarks.settings import Entrant, in_turns
from fastforest.grow.criteria import CRITERIA

N_COLUMNS = 12


class Task(NamedTuple):
    target: str
    parameters: dict[str, Any] = {}
    table: str = "numbers"
    family: str = "RandomForest"


TASKS = {
    **{name: Task(kind.task, {"criterion": name}) for name, kind in CRITERIA.items() if name != "log_loss"},
    "extra_trees": Task("classes", family="ExtraTrees"),
    "oblique": Task("classes", {"oblique": True}),
    "monotonic": Task("numbers", {"monotonic_cst": [1] + [0] * (N_COLUMNS - 1)}),
    "ccp_alpha": Task("classes", {"ccp_alpha": 1e-4}),
    "categories": Task("classes", table="levels"),
    "missing": Task("classes", table="holes"),
    "sparse": Task("classes", table="sparse"),
    "100_classes": Task("100 classes"),
    "20_outputs": Task("20 outputs"),
    "20_labels": Task("20 labels"),
}


def noisy_rows(task: Task, n_rows: int) -> tuple[Any, np.ndarray]:
    """The noise is twice as strong as the signal, which is what makes a criterion peel off a few rows at a time."""
    rng = np.random.default_rng(0)
    X: Any = rng.standard_normal((n_rows, N_COLUMNS), np.float32)
    sums = X[:, :1] + 2 * rng.standard_normal((n_rows, 20))
    y = {
        "classes": sums[:, 0] > 0,
        "numbers": np.abs(sums[:, 0] + 4),
        "100 classes": sums[:, 0].argsort().argsort() * min(100, n_rows // 5) // n_rows,
        "20 outputs": sums,
        "20 labels": sums > 0,
    }[task.target]
    if task.table == "levels":
        codes = (X.argsort(axis=0).argsort(axis=0) * np.geomspace(3, 1000, N_COLUMNS) // n_rows).astype(int)
        X = pd.DataFrame(codes).astype("category")
    elif task.table == "holes":
        X[rng.random(X.shape) < 0.1] = np.nan
    elif task.table == "sparse":
        X = sparse.csr_array(X * (rng.random(X.shape) < 0.15))
    return X, y


def entrant(task: Task, n_rows: int, args: argparse.Namespace) -> Entrant:
    """In place of a score, it gives the mean depth of the first tree's rows."""
    X, y = noisy_rows(task, n_rows)
    kind = getattr(ff, task.family + ("Regressor" if y.dtype.kind == "f" else "Classifier"))

    def mean_depth(forest: Any) -> float:
        tree = forest.estimators_[0].tree_
        return tree.n_samples[tree.left >= 0].sum() / tree.n_samples[0]

    return Entrant(
        lambda: kind(args.trees, n_jobs=args.threads, random_state=0, **task.parameters).fit(X, y), mean_depth
    )


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__, trees=8)
    parser.add_argument("--only", nargs="+", choices=TASKS, default=list(TASKS), help="the settings to time")
    args, rows = parser.parse_args(argv), []
    sizes = [factor * scaled(20_000, args.scale) for factor in (1, 10)]
    for name in args.only:
        entrants = [entrant(TASKS[name], n_rows, args) for n_rows in sizes]
        seconds, depths = in_turns(entrants, Limits(args.repeats, args.budget))
        rows.append([name, *map(duration, seconds), times(seconds[1] / seconds[0]), "{:.0f}, {:.0f}".format(*depths)])
    header = ["setting", *(f"{n_rows:,} rows" for n_rows in sizes), "growth", "mean depths"]
    print_table(f"{args.trees} trees and {args.threads} threads; {machine()}", header, rows)


if __name__ == "__main__":
    main()
