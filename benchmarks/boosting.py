"""Held-out loss of boosted and calibrated forests beside gradient boosting, and the coverage of intervals."""

import argparse
import importlib.util
import json
import math
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from time import process_time
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

import fastforest as ff
from benchmarks import cases
from benchmarks.cases import Case
from benchmarks.options import positive
from benchmarks.report import digits, duration, print_table, write_json

PLAIN, CALIBRATED, BOOSTED, INTERVALS = "forest", "calibrated", "boosted", "intervals"
PEERS = {"LightGBM": "lightgbm", "CatBoost": "catboost", "scikit-learn": "sklearn"}
ENTRANTS = [PLAIN, CALIBRATED, BOOSTED, *PEERS, INTERVALS]
LEVELS = [0.5, 0.8, 0.9]
HELD_OUT = 0.3
LARGE = 5_000  # rows of a table

Results = dict[str, dict[str, list[Any]]]  # by table and entrant, with an entry for each split


def split_table(name: str, args: argparse.Namespace, seed: int) -> Case:
    frame, y = cases.load_table(name, args.data)
    frame, y = cases.plain_columns(frame.head(args.rows)), y[: args.rows]
    strata = None if y.dtype.kind == "f" else y
    X, X_test, y, y_test = train_test_split(frame, y, test_size=HELD_OUT, random_state=seed, stratify=strata)
    return Case(X, y, X_test, y_test)


def make_model(name: str, case: Case, seed: int) -> tuple[Any, Callable[[Any], Any]]:
    """An entrant with its defaults on one thread, and what it needs done to a raw frame."""
    task, options = "Classifier" if case.classify else "Regressor", {"random_state": seed}
    if name == "LightGBM":
        import lightgbm

        return getattr(lightgbm, f"LGBM{task}")(n_jobs=1, verbose=-1, **options), lambda X: X
    if name == "CatBoost":
        import catboost

        levels = list(case.X.select_dtypes("category"))
        options |= {"cat_features": levels, "thread_count": 1, "verbose": False, "allow_writing_files": False}
        return getattr(catboost, f"CatBoost{task}")(**options), lambda X: X.assign(
            **{c: X[c].cat.codes for c in levels}
        )
    if name == "scikit-learn":
        import sklearn.ensemble

        return getattr(sklearn.ensemble, f"RandomForest{task}")(**options), cases.ordinal_codes
    options |= {"calibrate": True} if name == CALIBRATED else {}
    return getattr(ff, f"BoostedForest{task}" if name == BOOSTED else f"RandomForest{task}")(**options), lambda X: X


def measure_loss(name: str, case: Case, seed: int) -> dict[str, float]:
    """The held-out log loss or RMSE, and the processor seconds of the fit."""
    model, prepare = make_model(name, case, seed)
    X, X_test = prepare(case.X), prepare(case.X_test)
    if name not in PEERS and seed == 0:
        clone(model).set_params(n_estimators=8).fit(X, case.y)  # This compiles or loads the kernels.
    start = process_time()
    model.fit(X, case.y)
    seconds = process_time() - start
    if case.classify:
        return {"loss": log_loss(case.y_test, model.predict_proba(X_test), labels=model.classes_), "fit": seconds}
    return {"loss": root_mean_squared_error(case.y_test, model.predict(X_test)), "fit": seconds}


def measure_intervals(case: Case, seed: int) -> dict[str, list[float]]:
    """At each level: the coverage, and the mean width as a share of split conformal's.

    Split conformal gets the same forest, and finds its one width on the held-out rows themselves.
    """
    forest = ff.RandomForestRegressor(keep_targets=True, oob_score=True, random_state=seed).fit(case.X, case.y)
    errors = np.sort(np.abs(case.y_test - forest.predict(case.X_test)))
    found: dict[str, list[float]] = {"coverage": [], "width": [], "conformal width": []}
    for level in LEVELS:
        low, high = forest.predict_interval(case.X_test, level).T
        found["coverage"].append(np.mean((low <= case.y_test) & (case.y_test <= high)))
        found["width"].append(np.mean(high - low))
        found["conformal width"].append(2 * errors[min(int(np.ceil(level * (len(errors) + 1))), len(errors)) - 1])
    return found


def measure_table(table: str, results: Results, args: argparse.Namespace) -> None:
    """Add what `results` lacks."""
    found = results.setdefault(table, {})
    for seed in range(args.splits):
        case = split_table(table, args, seed)
        found["size"] = [len(case.y) + len(case.y_test), case.classify]
        for name in args.entrants:
            if name != (INTERVALS if case.classify else CALIBRATED) and len(found.setdefault(name, [])) == seed:
                found[name].append(
                    measure_intervals(case, seed) if name == INTERVALS else measure_loss(name, case, seed)
                )
                write_json(results, args.output)


def mean_of(found: dict[str, list[Any]], name: str, key: str, n_splits: int | None = None) -> Any:
    return np.mean([each[key] for each in found[name][:n_splits]], axis=0)


def ratios(results: Results, name: str, other: str, key: str) -> dict[str, float]:
    """By table, one entrant's figure as a share of another's, on the splits that both have."""
    shares = {}
    for table, found in results.items():
        if n_splits := min(len(found.get(name, ())), len(found.get(other, ()))):
            shares[table] = mean_of(found, name, key, n_splits) / mean_of(found, other, key, n_splits)
    return shares


def print_losses(results: Results) -> None:
    names = [name for name in ENTRANTS if name != INTERVALS and any(found.get(name) for found in results.values())]

    def cell(found: dict[str, list[Any]], name: str) -> str:
        if not found.get(name):
            return "-"
        return f"{digits(mean_of(found, name, 'loss'))} in {duration(mean_of(found, name, 'fit'))}"

    rows = [
        [table, "log loss" if found["size"][1] else "RMSE", *(cell(found, name) for name in names)]
        for table, found in results.items()
    ]
    print_table("Mean held-out loss, and processor time of the fit", ["table", "loss", *names], rows)


def print_comparisons(results: Results) -> None:
    def mean(shares: list[float]) -> str:
        return f"{geometric_mean(shares):.3f}" if shares else "-"

    rows, large = [], {table: found for table, found in results.items() if found["size"][0] > LARGE}
    for name, other in [(CALIBRATED, PLAIN), (PLAIN, "LightGBM"), *((BOOSTED, other) for other in (PLAIN, *PEERS))]:
        for label, part in (("all", results), (f"over {LARGE:,} rows", large)):
            if losses := ratios(part, name, other, "loss"):
                by_task = [[losses[t] for t in losses if part[t]["size"][1] == classify] for classify in (False, True)]
                won, worst = sum(share < 1 for share in losses.values()), max(losses, key=losses.__getitem__)
                fit = mean(list(ratios(part, name, other, "fit").values()))
                summary = [*map(mean, by_task), f"{won} of {len(losses)}", f"{losses[worst]:.3f} ({worst})", fit]
                rows.append([name, other, label, *summary])
    header = ["model", "as a share of", "tables", "RMSE", "log loss", "better on", "worst", "fit time"]
    print_table("Geometric means over the tables", header, rows)


def print_intervals(results: Results) -> None:
    rows = []
    for table, found in results.items():
        if found.get(INTERVALS):
            coverage, width, theirs = (mean_of(found, INTERVALS, key) for key in found[INTERVALS][0])
            shares = [f"{ours / other:.2f}" if other else "-" for ours, other in zip(width, theirs, strict=True)]
            n_held_out = math.ceil(HELD_OUT * found["size"][0])
            rows.append([table, f"{n_held_out:,}", *(f"{share:.1%}" for share in coverage), *shares])
    header = ["table", "test rows", *(f"{what} at {level:.0%}" for what in ("covered", "width") for level in LEVELS)]
    if rows:
        print_table("Intervals, with their mean width as a share of split conformal's", header, rows)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("--cases", nargs="+", metavar="CASE", help="names, or paths of Parquet files; by default all in --data")
    add("--data", type=Path, default=cases.DATA, metavar="FOLDER", help="holds CASE.parquet, with a column 'target'")
    add("--entrants", nargs="+", choices=ENTRANTS, default=ENTRANTS, help="what is measured")
    add("--rows", type=positive(int), default=20_000, help="most rows of a table, of which 30%% are held out")
    add("--splits", type=positive(int), default=3, help="random splits of each table")
    add("--output", type=Path, metavar="JSON", help="keeps the results; a later run adds only what this file lacks")
    args = parser.parse_args(argv)
    for name in [name for name in args.entrants if name in PEERS and not importlib.util.find_spec(PEERS[name])]:
        print(f"Skipping {name}: it is not installed.")
        args.entrants = [other for other in args.entrants if other != name]
    results: Results = json.loads(args.output.read_text()) if args.output and args.output.exists() else {}
    with warnings.catch_warnings(action="ignore", category=ff.TableWarning):
        for table in cases.available(
            args.cases or sorted(path.stem for path in args.data.glob("*.parquet")), args.data
        ):
            measure_table(table, results, args)
            print(f"{table}: done", flush=True)
    print_losses(results)
    print_comparisons(results)
    print_intervals(results)


if __name__ == "__main__":
    main()
