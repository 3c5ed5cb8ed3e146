"""Fit time beyond the default settings: other parameters and inputs, one tree, a tiny fit, and more threads."""

import argparse
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import cases
from benchmarks.cases import Case
from benchmarks.gil import held_share
from benchmarks.libraries import BASELINE, LIBRARIES, OURS
from benchmarks.measure import Limits, in_fresh_process, run_once
from benchmarks.options import make_parser
from benchmarks.report import mean_and_worst, print_table, times, timing
from benchmarks.trial import fit_and_score, fit_and_score_file, warm_up

VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    "entropy": ('criterion="entropy"', {"criterion": "entropy"}),
    "nan": ("10% NaN", {}),
    "leaf": ("min_samples_leaf=5", {"min_samples_leaf": 5}),
    "depth": ("max_depth=10", {"max_depth": 10}),
    "float64": ("float64 input", {}),
    "small": ("500 rows", {}),
}
HEADER = ["case", OURS, BASELINE, "speed-up", f"{OURS} score", f"{BASELINE} score"]


def variant_case(variant: str, name: str, args: argparse.Namespace) -> Case | None:
    """The case's data under a variant, or None where the variant does not apply."""
    case = cases.load(name, args.data, scale=args.scale, dtype=np.float64 if variant == "float64" else np.float32)
    if variant == "entropy" and not case.classify:
        return None
    if variant == "small":
        return case._replace(X=case.X[:500], y=case.y[:500])
    if variant == "nan":
        rng = np.random.default_rng(0)
        X, X_test = (np.where(rng.random(X.shape, np.float32) < 0.1, np.nan, X) for X in (case.X, case.X_test))
        return case._replace(X=X, X_test=X_test)
    return case


def one_tree(name: str, path: Path, limits: Limits, **settings: Any) -> dict[str, Any]:
    """A decision tree with all features and default parameters, in place of the library's forest."""
    import sklearn.tree

    case = cases.read(path)
    library = LIBRARIES[name](case.classify, **settings)
    api = library.api if name == OURS else sklearn.tree
    tree = api.DecisionTreeClassifier if case.classify else api.DecisionTreeRegressor
    library.estimator = lambda: tree(random_state=0)
    return fit_and_score(library, case, limits)


def compare(title: str, named: Iterable[tuple[str, Case | None]], turn: Any, limits: Limits, **settings: Any) -> None:
    rows, ratios = [], {}
    for name, case in named:
        if case is None:
            continue
        with cases.on_disk(case) as path:
            ours, theirs = (in_fresh_process(turn, library, path, limits, **settings) for library in (OURS, BASELINE))
        ratios[name] = theirs["fit"]["seconds"] / ours["fit"]["seconds"]
        scores = (f"{result['score']:.4f}" for result in (ours, theirs))
        rows.append([name, timing(ours["fit"]), timing(theirs["fit"]), times(ratios[name]), *scores])
        print(f"{title}, {name}: {times(ratios[name])}", flush=True)
    if rows:
        mean, worst = mean_and_worst(ratios)
        print_table(f"Fit with {title}: geometric mean {mean}, worst {worst}", HEADER, rows)
        print()


def serial_share(speedup: float, threads: int) -> float:
    """Amdahl's law, solved for the share of the work that one thread does alone."""
    return (threads / speedup - 1) / (threads - 1)


def thread_scaling(path: Path, limits: Limits, *, trees: int, threads: int) -> dict[str, Any]:
    case = cases.read(path)
    single, several = (LIBRARIES[OURS](case.classify, trees=trees, threads=count) for count in (1, threads))
    data = case.X, case.y
    busy_threads = []

    def fit_on_several() -> Any:
        wall, processor = time.perf_counter(), time.process_time()
        model = several.fit(data)
        busy_threads.append((time.process_time() - processor) / (time.perf_counter() - wall))
        return model

    warm_up(several, case)
    pairs: list[tuple[float, float]] = []  # in turns, so that a slow spell of the machine hits both
    while not pairs or (len(pairs) < limits.repeats and np.sum(pairs) + sum(pairs[-1]) <= limits.budget):
        pairs.append((run_once(lambda: single.fit(data)).seconds, run_once(fit_on_several).seconds))
    one, many = ({"seconds": seconds, "runs": len(pairs)} for seconds in np.median(pairs, axis=0))
    return {
        "single": one,
        "several": many,
        "busy_threads": np.median(busy_threads[-len(pairs) :]),
        "gil": np.median([run_once(lambda: held_share(lambda: single.fit(data)))[0] for _ in range(3)]),
    }


def compare_threads(names: list[str], limits: Limits, args: argparse.Namespace) -> None:
    rows, ratios = [], {}
    for name in names:
        with cases.on_disk(cases.load(name, args.data, scale=args.scale)) as path:
            result = in_fresh_process(thread_scaling, path, limits, trees=args.trees, threads=args.threads)
        ratios[name] = result["single"]["seconds"] / result["several"]["seconds"]
        serial = (serial_share(speedup, args.threads) for speedup in (ratios[name], result["busy_threads"]))
        shares = ("-" if np.isnan(share) else f"{share:.1%}" for share in (*serial, result["gil"]))
        rows.append([name, timing(result["single"]), timing(result["several"]), times(ratios[name]), *shares])
    if rows:
        mean, worst = mean_and_worst(ratios)
        header = ["case", "1 thread", f"{args.threads} threads", "speed-up", "serial (Amdahl)", "serial (idle cores)"]
        title = f"{args.threads} threads against 1: geometric mean {mean}, worst {worst}"
        print_table(title, [*header, "GIL held"], rows)


def main(argv: list[str] | None = None) -> None:
    parts = [*VARIANTS, "tree", "threads"]
    parser = make_parser(__doc__, cases=cases.SUITE)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="the parts to run")
    args = parser.parse_args(argv)
    if "threads" in args.only and args.threads < 2:
        parser.error("the part 'threads' needs --threads of 2 or more")
    names = cases.available(args.cases, args.data)
    limits = Limits(args.repeats, args.budget)
    settings = {"trees": args.trees, "threads": args.threads}
    print(f"{args.trees} trees, {args.threads} threads. Times are medians (of so many runs).")
    for part in args.only:
        if part == "threads":
            compare_threads(names, limits, args)
        elif part == "tree":
            dense = cases.load("dense", scale=args.scale)
            compare("one tree and all features", [("dense", dense)], one_tree, limits, **settings)
        else:
            title, params = VARIANTS[part]
            named = ((name, variant_case(part, name, args)) for name in names)
            compare(title, named, fit_and_score_file, limits, **settings, **params)


if __name__ == "__main__":
    main()
