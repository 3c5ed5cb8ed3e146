"""Permutation importance, SHAP values and interactions, and quantiles, against the usual package for each."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy.stats import spearmanr
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.inspection import permutation_importance

import fastforest
from benchmarks import cases
from benchmarks.cases import Case
from benchmarks.measure import Limits, repeat, run_once
from benchmarks.options import make_parser, positive
from benchmarks.report import machine, print_table, times, timing

Row = list[str]


def timed(function: Callable[[], Any], args: argparse.Namespace) -> tuple[Any, dict[str, float]]:
    result, seconds, _ = run_once(function)
    return result, repeat(function, Limits(args.repeats, args.budget), first=seconds)


def side_by_side(task: str, peer: str, ours: dict[str, float], theirs: dict[str, float], check: str) -> Row:
    return [task, peer, timing(ours), timing(theirs), times(theirs["seconds"] / ours["seconds"]), check]


def our_forest(case: Case, **settings: Any) -> Any:
    kind = fastforest.RandomForestClassifier if case.classify else fastforest.RandomForestRegressor
    return kind(random_state=0, **settings).fit(case.X, case.y)


def importance(case: Case, args: argparse.Namespace) -> Iterator[Row]:
    """scikit-learn shuffles once, with its own forest: on the same rows, and on the fewer held-out ones."""
    settings = {"n_estimators": args.trees, "n_jobs": args.threads}
    forest = our_forest(case, **settings)
    ours, our_time = timed(partial(fastforest.oob_permutation_importance, forest, case.X, case.y, random_state=0), args)
    peer = (RandomForestClassifier if case.classify else RandomForestRegressor)(random_state=0, **settings)
    peer.fit(case.X, case.y)
    for rows, X, y in (("the same rows", case.X, case.y), ("held-out rows", case.X_test, case.y_test)):
        theirs, their_time = timed(partial(permutation_importance, peer, X, y, n_repeats=1, random_state=0), args)
        check = f"rank correlation {spearmanr(ours.importances_mean, theirs.importances_mean).statistic:.2f}"
        yield side_by_side("permutation importance", f"scikit-learn, {rows}", our_time, their_time, check)


def shapley(case: Case, args: argparse.Namespace) -> Iterator[Row]:
    """The same fully grown forest on one thread. shap's time leaves out its reading of the forest."""
    import shap

    forest, X = our_forest(case, n_estimators=args.shap_trees, n_jobs=1), case.X_test[: args.shap_rows]
    explainer = shap.TreeExplainer(fastforest.to_sklearn(forest))
    ours, our_time = timed(partial(fastforest.shap_values, forest, X), args)
    theirs, their_time = timed(partial(explainer.shap_values, X, check_additivity=False), args)
    output = forest.predict_proba(X) if case.classify else forest.predict(X)
    errors = [abs(values.sum(axis=1) + ours.base_values - output).max() for values in (ours.values, theirs)]
    our_error, their_error, gap = np.array([*errors, abs(ours.values - theirs).max()]) / abs(output).max()
    check = f"sums are off by {our_error:.0e} and {their_error:.0e}; values differ by {gap:.0e}"
    yield side_by_side(f"SHAP, {len(forest)} trees, {len(X)} rows", "shap", our_time, their_time, check)


def interactions(case: Case, args: argparse.Namespace) -> Iterator[Row]:
    """As `shapley`, on fewer rows, since shap passes over each tree twice for each column."""
    import shap

    forest, X = our_forest(case, n_estimators=args.shap_trees, n_jobs=1), case.X_test[: args.interaction_rows]
    explainer = shap.TreeExplainer(fastforest.to_sklearn(forest))
    ours, our_time = timed(partial(fastforest.shap_interaction_values, forest, X), args)
    theirs, their_time = timed(partial(explainer.shap_interaction_values, X), args)
    output = forest.predict_proba(X) if case.classify else forest.predict(X)
    check = f"values differ by {abs(ours.values - theirs).max() / abs(output).max():.0e}"
    yield side_by_side(f"SHAP interactions, {len(forest)} trees, {len(X)} rows", "shap", our_time, their_time, check)


def quantiles(case: Case, args: argparse.Namespace) -> Iterator[Row]:
    """quantile-forest has its defaults, which keep one target a leaf."""
    from quantile_forest import RandomForestQuantileRegressor

    settings, levels = {"n_estimators": args.trees, "n_jobs": args.threads, "min_samples_leaf": 5}, [0.05, 0.5, 0.95]
    peer = RandomForestQuantileRegressor(random_state=0, **settings)
    ours, our_time = timed(
        lambda: our_forest(case, keep_targets=True, **settings).predict_quantiles(case.X_test, levels), args
    )
    theirs, their_time = timed(lambda: peer.fit(case.X, case.y).predict(case.X_test, quantiles=levels), args)
    covered = [np.mean((each[:, 0] <= case.y_test) & (case.y_test <= each[:, 2])) for each in (ours, theirs)]
    width = np.mean(ours[:, 2] - ours[:, 0]) / np.mean(theirs[:, 2] - theirs[:, 0])
    check = f"90% intervals cover {covered[0]:.1%} and {covered[1]:.1%}; ours are {width:.2f} times as wide"
    yield side_by_side("quantiles, fit and predict", "quantile-forest", our_time, their_time, check)


PARTS = {
    "importance": (importance, "sklearn", ["covertype_93k"]),
    "shap": (shapley, "shap", ["covertype_93k", "california_housing"]),
    "interactions": (interactions, "shap", ["covertype_93k", "california_housing"]),
    "quantiles": (quantiles, "quantile_forest", ["california_housing"]),
}


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="the parts to run")
    parser.add_argument("--shap-trees", type=positive(int), default=10, help="trees in the forest to explain")
    parser.add_argument("--shap-rows", type=positive(int), default=200, help="rows to explain")
    parser.add_argument("--interaction-rows", type=positive(int), default=8, help="rows whose interactions to explain")
    parser.set_defaults(budget=10.0)
    args = parser.parse_args(argv)
    rows = []
    for part, module, names in map(PARTS.get, args.only):
        if not find_spec(module):
            print(f"Skipping {module}: it is not installed.")
            continue
        for name in cases.available(names, args.data):
            rows += [[name, *row] for row in part(cases.load(name, args.data, scale=args.scale), args)]
    header = ["case", "task", "peer", "fastforest", "the peer", "speed-up", "agreement (fastforest, then the peer)"]
    print_table(f"{args.trees} trees and {args.threads} threads, but SHAP on one; {machine()}", header, rows)


if __name__ == "__main__":
    main()
