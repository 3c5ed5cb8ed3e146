"""OOBSearch, partial dependence and Boruta, against scikit-learn's tools and the Boruta package on its forests."""

import argparse
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Memory
from sklearn import ensemble, inspection
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV, ParameterGrid

import fastforest
from benchmarks import cases
from benchmarks.analysis import Row, timed
from benchmarks.cases import Case
from benchmarks.measure import run_once
from benchmarks.options import make_parser, positive
from benchmarks.report import duration, machine, print_table, times, timing

N_INFORMATIVE, N_NOISE = 10, 90


def forest(library: Any, case: Case, **settings: Any) -> Any:
    return (library.RandomForestClassifier if case.classify else library.RandomForestRegressor)(
        random_state=0, **settings
    )


def raw_and_coded(name: str, args: argparse.Namespace) -> tuple[Case, Case]:
    """The same rows as a raw frame for fastforest, and as numbers for scikit-learn."""
    return cases.load_frames(name, args.data, scale=args.scale), cases.load(name, args.data, scale=args.scale)


def make_grid(n_trees: int) -> dict[str, list]:
    return {
        "max_features": [0.25, 0.5, 1.0],
        "max_depth": [6, 12, 18, None],
        "min_samples_split": [2, 10, 40],
        "n_estimators": [max(n_trees // 4, 1), max(n_trees // 2, 1), n_trees],
    }


def our_search(case: Case, args: argparse.Namespace) -> Any:
    return fastforest.OOBSearch(forest(fastforest, case, n_jobs=args.threads), make_grid(args.trees)).fit(
        case.X, case.y
    )


def time_grid_search(case: Case, grid: dict[str, list], threads: int) -> float:
    """Nine times the seconds of 12 of the 108 candidates, without the refit.

    They are every pair of `max_features` and `max_depth`, while the other two parameters take their values in turn.
    """
    sample = [
        {
            "max_features": [share],
            "max_depth": [depth],
            "min_samples_split": [grid["min_samples_split"][(i + 2 * j) % 3]],
            "n_estimators": [grid["n_estimators"][(i + j + 1) % 3]],
        }
        for i, share in enumerate(grid["max_features"])
        for j, depth in enumerate(grid["max_depth"])
    ]
    search = partial(GridSearchCV, forest(ensemble, case), cv=5, n_jobs=threads, refit=False)
    search({"n_estimators": [1], "max_depth": [1]}).fit(case.X, case.y)  # This starts the worker processes.
    return run_once(lambda: search(sample).fit(case.X, case.y)).seconds * len(ParameterGrid(grid)) / len(sample)


def search(name: str, args: argparse.Namespace) -> Iterator[Row]:
    raw, coded = raw_and_coded(name, args)
    ours, our_time = timed(partial(our_search, raw, args), args)
    seconds = args.memory.cache(time_grid_search)(coded, make_grid(args.trees), args.threads)
    note = f"with the refit; held-out score {ours.score(raw.X_test, raw.y_test):.4f}"
    yield ["OOBSearch, 108 candidates", timing(our_time), duration(seconds), times(seconds / our_time["seconds"]), note]


def best_held_out_score(case: Case, grid: dict[str, list], threads: int) -> float:
    """The highest of any candidate, which no choice of `GridSearchCV` can beat. A warm start grows the same trees."""
    scores = []
    for settings in ParameterGrid({name: values for name, values in grid.items() if name != "n_estimators"}):
        peer = forest(ensemble, case, n_jobs=threads, warm_start=True, **settings)
        for n_trees in sorted(set(grid["n_estimators"])):
            scores.append(peer.set_params(n_estimators=n_trees).fit(case.X, case.y).score(case.X_test, case.y_test))
    return max(scores)


def choice(name: str, args: argparse.Namespace) -> Iterator[Row]:
    raw, coded = raw_and_coded(name, args)
    ours = our_search(raw, args)
    best = args.memory.cache(best_held_out_score)(coded, make_grid(args.trees), args.threads)
    scores = f"{ours.score(raw.X_test, raw.y_test):.4f}", f"at most {best:.4f}"
    yield ["the choice's held-out score", *scores, "-", ", ".join(f"{k}={v}" for k, v in ours.best_params_.items())]


def time_brute_force(case: Case, rows: np.ndarray, grids: dict[int, np.ndarray], trees: int, threads: int) -> list:
    peer = forest(ensemble, case, n_estimators=trees, n_jobs=threads).fit(case.X, case.y)
    call = partial(inspection.partial_dependence, peer, rows, method="brute", kind="both")
    runs = [run_once(partial(call, [j], custom_values={j: grid})) for j, grid in grids.items()]
    return [(run.result["average"][0], run.seconds) for run in runs]


def dependence(name: str, args: argparse.Namespace) -> Iterator[Row]:
    """Both forests read numbers. The more a forest splits on a column, the more our pass has to do."""
    case = cases.load(name, args.data, scale=args.scale)
    model, rows = forest(fastforest, case, n_estimators=args.trees, n_jobs=args.threads), case.X_test[: args.rows]
    ranking = np.argsort(-model.fit(case.X, case.y).feature_importances_).tolist()
    varied = [j for j in ranking if len(np.unique(rows[:, j])) > 20]
    columns = {"most important": varied[0], "least important": varied[-1]}
    ours = {j: timed(partial(fastforest.partial_dependence, model, rows, j), args) for j in columns.values()}
    grids = {j: result.grid for j, (result, _) in ours.items()}
    theirs = args.memory.cache(time_brute_force)(case, rows, grids, args.trees, args.threads)
    for label, (j, (result, our_time)), (average, seconds) in zip(columns, ours.items(), theirs, strict=False):
        predict, gap = getattr(model, "predict_proba", model.predict), 0.0
        for place, value in enumerate(result.grid):
            changed = np.where(np.arange(rows.shape[1]) == j, value, rows)
            gap = max(gap, np.abs(predict(changed) - result.individual[:, place]).max())
        apart = np.abs(result.average.reshape(len(average), -1)[:, -1] - average).max()
        note = f"within {gap:.0e} of brute force, and {apart:.3f} of the peer's curve"
        task = f"partial dependence, {label} column, {len(rows):,} rows x {len(result.grid)} points"
        yield [task, timing(our_time), duration(seconds), times(seconds / our_time["seconds"]), note]


def time_boruta(case: Case, settings: dict[str, Any]) -> tuple[np.ndarray, int, float]:
    from boruta import BorutaPy

    peer = BorutaPy(forest(ensemble, case, **settings), n_estimators=settings["n_estimators"], random_state=0)
    seconds = run_once(lambda: peer.fit(case.X, case.y)).seconds
    return peer.support_, len(peer.importance_history_) - 1, seconds


def boruta(name: str, args: argparse.Namespace) -> Iterator[Row]:
    """The peer has its defaults, but for our number of trees in place of its 1,000."""
    n_rows = cases.scaled(5000, args.scale)
    X, y = make_classification(
        n_rows, N_INFORMATIVE + N_NOISE, n_informative=N_INFORMATIVE, n_redundant=0, shuffle=False, random_state=0
    )
    case = Case(X, y, X[:0], y[:0])
    for depth in args.boruta_depths:
        settings = {"n_estimators": args.trees, "n_jobs": args.threads, "max_depth": depth or None}
        selector = fastforest.BorutaSelector(forest(fastforest, case, **settings))
        ours, our_time = timed(partial(selector.fit, X, y), args)
        support, n_rounds, seconds = args.memory.cache(time_boruta)(case, settings)
        found = [
            f"{each[:N_INFORMATIVE].sum()} informative and {each[N_INFORMATIVE:].sum()} others in {rounds} rounds"
            for each, rounds in ((ours.support_, ours.n_iter_), (support, n_rounds))
        ]
        task = f"Boruta, max_depth={depth or None}"
        yield [task, timing(our_time), duration(seconds), times(seconds / our_time["seconds"]), "; ".join(found)]


PARTS = {"search": search, "choice": choice, "dependence": dependence, "boruta": boruta}


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__, cases=["adult", "california_housing"])
    add = parser.add_argument
    add("--only", nargs="+", choices=PARTS, default=list(PARTS), help="the parts to run")
    add("--rows", type=positive(int), default=2000, help="held-out rows for partial dependence")
    add("--boruta-depths", nargs="+", type=int, default=[5, 0], help="max_depth of Boruta's forests; 0 for none")
    add("--keep", type=Path, metavar="FOLDER", help="keeps the peers' results, and reuses them in later runs")
    parser.set_defaults(budget=6.0)
    args = parser.parse_args(argv)
    args.memory, rows = Memory(args.keep, verbose=0), []
    for part in args.only:
        if part == "boruta" and not find_spec("boruta"):
            print("Skipping boruta: it is not installed.")
            continue
        for name in ["synthetic"] if part == "boruta" else cases.available(args.cases, args.data):
            rows += [[name, *row] for row in PARTS[part](name, args)]
    header = ["case", "task", "fastforest", "the peer", "speed-up", "agreement (fastforest, then the peer)"]
    print_table(f"{args.trees} trees and {args.threads} threads; {machine()}", header, rows)


if __name__ == "__main__":
    main()
