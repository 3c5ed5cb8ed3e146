"""Out-of-bag figures beside those of new rows, on tables with copies, rare classes, weights and dates."""

import argparse
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import get_scorer, log_loss, mean_poisson_deviance, root_mean_squared_error

import fastforest as ff
from benchmarks import cases
from benchmarks import dependent_tables as tables
from benchmarks.cases import Case
from benchmarks.measure import Limits, repeat
from benchmarks.options import make_parser, positive
from benchmarks.report import digits, duration, print_table
from fastforest.forest.copies import find_copies

LEVELS = [0.5, 0.8, 0.9, 0.95, 0.97]
NUMBER_TABLES = [
    *("ames", "bike_hourly", "california_housing", "diamonds", "flights", "motor_claims"),
    *(f"boosting/{name}" for name in ("bike_timed", "grid_stability", "insurance", "king_county", "wine_quality")),
    *("causal/ihdp", "causal/lalonde_nsw"),
]
LEAF_SIZES = [5, 50, 500, 2000]


class Row(NamedTuple):
    what: str
    found: str
    target: str = "-"
    is_met: bool | None = None  # None if there is no target


def make_forest(case: Case, args: argparse.Namespace, seed: int = 0, **parameters: Any) -> Any:
    kind = ff.RandomForestClassifier if case.classify else ff.RandomForestRegressor
    return kind(**{"n_estimators": args.trees, "n_jobs": args.threads, "random_state": seed} | parameters)


def make_boosted(case: Case, args: argparse.Namespace, seed: int = 0) -> Any:
    kind = ff.BoostedForestClassifier if case.classify else ff.BoostedForestRegressor
    return kind(args.trees, n_jobs=args.threads, random_state=seed)


def fit_for_intervals(case: Case, args: argparse.Namespace, seed: int = 0, **parameters: Any) -> Any:
    return make_forest(case, args, seed, keep_targets=True, oob_score=True, **parameters).fit(case.X, case.y)


def covered(intervals: np.ndarray, y: np.ndarray) -> float:
    return float(np.mean((intervals[:, 0] <= y) & (y <= intervals[:, 1])))


def copied_numbers(args: argparse.Namespace, seed: int) -> Case:
    return tables.with_copies(tables.noisy_numbers(cases.scaled(2000, args.scale), seed), seed)


def oversampled_class(args: argparse.Namespace, seed: int) -> Case:
    return tables.oversampled(tables.rare_class(cases.scaled(4000, args.scale), 0.05, seed), seed)


def one_percent_positive(args: argparse.Namespace, seed: int) -> Case:
    return tables.rare_class(cases.scaled(10_000, args.scale), 0.01, seed)


def scores(args: argparse.Namespace) -> Iterator[Row]:
    balanced = {"class_weight": "balanced"}
    for what, make_case, metric, parameters in [
        ("R², every row 1 to 6 times", copied_numbers, "r2", {}),
        ("R² of a boosted forest, every row 1 to 6 times", copied_numbers, "r2", None),
        ("balanced accuracy, a class oversampled", oversampled_class, "balanced_accuracy", {}),
        (
            'balanced accuracy, 1% positives, class_weight="balanced"',
            one_percent_positive,
            "balanced_accuracy",
            balanced,
        ),
    ]:
        pairs = []
        for seed in range(args.seeds):
            case = make_case(args, seed)
            if parameters is None:
                model = make_boosted(case, args, seed).fit(case.X, case.y)
            else:
                model = make_forest(case, args, seed, oob_score=metric, **parameters).fit(case.X, case.y)
            pairs.append((model.oob_score_, get_scorer(metric)(model, case.X_test, case.y_test)))
        own, new = np.mean(pairs, axis=0)
        yield Row(f"oob_score_: {what}", f"{own:.3f}, and {new:.3f} held out", "within 0.05", abs(own - new) <= 0.05)


def coverage(args: argparse.Namespace) -> Iterator[Row]:
    seeds, n_rows = range(args.seeds), cases.scaled(4000, args.scale)
    # The last fifth of one series has only eight levels, so its coverage varies much, and more series are averaged.
    series = [tables.split_in_order(*tables.drifting_series(n_rows, seed)) for seed in range(3 * args.seeds)]
    bike = tables.bike_timed(args.data, args.scale)
    for what, splits, least in [
        ("every row 1 to 6 times", [copied_numbers(args, seed) for seed in seeds], 0.87),
        ("the last fifth of bike_timed", [tables.split_in_order(*bike)] if bike else [], 0.85),
        ("the last fifth of a drifting series", series, 0.85),
    ]:
        found = [covered(fit_for_intervals(case, args).predict_interval(case.X_test), case.y_test) for case in splits]
        if found:
            text = f"{np.mean(found):.1%}" + (f" ({min(found):.0%} to {max(found):.0%})" if found[1:] else "")
            yield Row(f"90% intervals cover: {what}", text, f"at least {least:.0%}", np.mean(found) >= least)


def boruta(args: argparse.Namespace) -> Iterator[Row]:
    n_confirmed = []
    for seed in range(args.seeds):
        noise = np.random.default_rng(seed).normal(size=(cases.scaled(300, args.scale), 21))
        case = tables.with_copies(Case(noise[:, 1:], (noise[:, 0] > 0).astype(int), None, np.empty(0)), seed)
        selector = ff.BorutaSelector(make_forest(case, args, seed), max_iter=30).fit(case.X, case.y)
        n_confirmed.append(len(selector.confirmed_))
    found = ", ".join(map(str, n_confirmed)) + " of 20"
    yield Row("Boruta confirms: copied rows of noise", found, "at most 1 in 20", np.mean(n_confirmed) <= 1)


def exposure(args: argparse.Namespace) -> Iterator[Row]:
    if not cases.available(["motor_claims"], args.data):
        return
    frame, counts = cases.load_table("motor_claims", args.data)
    years = frame.pop("Exposure").to_numpy(float)
    train, test = slice(cases.scaled(100_000, args.scale)), slice(-cases.scaled(200_000, args.scale), None)
    case = Case(frame[train], (counts / years)[train], frame[test], (counts / years)[test])
    forest = make_forest(case, args, max_features=1 / 3)
    search = ff.OOBSearch(forest, {"min_samples_leaf": LEAF_SIZES}).fit(case.X, case.y, years[train])
    deviances = {}
    for size in LEAF_SIZES:
        rates = clone(forest).set_params(min_samples_leaf=size).fit(case.X, case.y, years[train]).predict(case.X_test)
        deviances[size] = mean_poisson_deviance(case.y_test, np.maximum(rates, 1e-6), sample_weight=years[test])
    excess = deviances[picked := search.best_params_["min_samples_leaf"]] / min(deviances.values()) - 1
    found = f"leaves of {picked}: {excess:.2%} over the best"
    yield Row("OOBSearch on motor_claims by Exposure: held-out deviance", found, "within 1%", excess <= 0.01)
    options: dict[str, Any] = {"scoring": "neg_mean_poisson_deviance", "random_state": 0}
    importances = ff.oob_permutation_importance(search.best_estimator_, case.X, case.y, **options)
    first = importances.feature_names[importances.importances_mean.argmax()]
    yield Row("the most important column there, by deviance", first, "BonusMalus", first == "BonusMalus")


def measure_widths(case: Case, args: argparse.Namespace, n_trees: int) -> np.ndarray:
    """At each level: the mean width, split conformal's width, the coverage, and the ends below 0 where no target is.

    Split conformal gets the same forest, and finds its one width on the held-out rows themselves.
    """
    forest = fit_for_intervals(case, args, n_estimators=n_trees)
    intervals = np.array([forest.predict_interval(case.X_test, level) for level in LEVELS])
    constant = 2 * np.quantile(np.abs(case.y_test - forest.predict(case.X_test)), LEVELS, method="higher")
    coverages, n_negative = [covered(each, case.y_test) for each in intervals], (intervals < 0).sum(axis=(1, 2))
    return np.array([np.diff(intervals).mean(axis=(1, 2)), constant, coverages, n_negative * (case.y.min() >= 0)])


def widths(args: argparse.Namespace) -> Iterator[Row]:
    settings = [(name, args.trees) for name in NUMBER_TABLES] + [("california_housing", 10)]
    ratios, coverages, n_impossible = {}, {}, 0
    for table, n_trees in settings:
        if not cases.available([table], args.data):
            continue
        frame, y = cases.load_table(table, args.data)
        if "replication" in frame:  # The replications of ihdp repeat one X, and its effect is no feature.
            is_first = (frame["replication"] == frame["replication"].min()).to_numpy()
            frame, y = frame[is_first].drop(columns=["replication", "effect"]), y[is_first]
        rows = slice(cases.scaled(20_000, args.scale))
        n_splits = 1 if len(y) > 5000 else 3 * args.seeds  # One split of a small table says little.
        splits = (tables.split_at_random(frame[rows], y[rows], seed) for seed in range(n_splits))
        own, constant, coverage, n_negative = np.mean([measure_widths(case, args, n_trees) for case in splits], axis=0)
        name = table if n_trees == args.trees else f"{table}, {n_trees} trees"
        ratios[name] = np.divide(own, constant, out=np.where(own > 0, np.inf, 1.0), where=constant > 0)
        coverages[name], n_impossible = coverage, n_impossible + round(n_negative.sum() * n_splits)
    if not ratios:
        return
    print_table(
        "Intervals: the mean width over split conformal's, and the coverage",
        ["table", *(f"at {level:.0%}" for level in LEVELS)],
        [[name, *map("{:.2f}, {:.1%}".format, ratios[name], coverages[name])] for name in ratios],
    )
    worst, mean = max(ratios, key=lambda name: ratios[name].max()), np.mean(list(ratios.values()))
    most, shortfall = ratios[worst].max(), max(np.max(np.subtract(LEVELS, each)) for each in coverages.values())
    yield Row("interval width over split conformal's: the most", f"{most:.2f} ({worst})", "at most 1.25", most <= 1.25)
    yield Row("interval width over split conformal's: the mean", f"{mean:.2f}", "under 1.0", mean < 1)
    yield Row("the most that a coverage falls short there", f"{shortfall:.1%}", "at most 3%", shortfall <= 0.03)
    yield Row("ends below 0 where no target is", str(n_impossible), "0", n_impossible == 0)


def seconds_of(function: Callable[..., Any], *arguments: Any) -> float:
    return repeat(lambda: function(*arguments), Limits(repeats=3, budget=3.0))["seconds"]


def large_leaves(args: argparse.Namespace) -> Iterator[Row]:
    for n_rows in (cases.scaled(each, args.scale) for each in (10_000, 30_000, 100_000)):
        case = tables.noisy_numbers(n_rows, 0)
        plain = seconds_of(make_forest(case, args, max_depth=3).fit, case.X, case.y)
        own = seconds_of(make_forest(case, args, max_depth=3, keep_targets=True, oob_score=True).fit, case.X, case.y)
        found = f"{duration(own)}, {digits(own / plain)} times the plain fit"
        yield Row(f"a fit for intervals at max_depth=3, {n_rows:,} rows", found, "at most 5 times", own <= 5 * plain)


def plain_tables(args: argparse.Namespace) -> Iterator[Row]:
    """`python -m benchmarks.versus` compares the trees with those of another commit."""
    plain = tables.noisy_numbers(cases.scaled(20_000, args.scale), 0)
    X, X_test = (np.digitize(each[:, :3], [-0.7, 0, 0.7]) for each in (plain.X, plain.X_test))
    discrete = plain._replace(X=X, X_test=X_test)
    for what, case in [("no copies", plain), ("rows that repeat by nature", discrete)]:
        asked = make_forest(case, args, oob_score=True).fit(case.X, case.y)
        unasked = make_forest(case, args).fit(case.X, case.y)
        is_same = np.array_equal(asked.predict_each(case.X_test), unasked.predict_each(case.X_test))
        yield Row(
            f"the trees with and without oob_score: {what}", "the same" if is_same else "others", "the same", is_same
        )
    fraction = seconds_of(find_copies, plain.X) / seconds_of(make_forest(plain, args).fit, plain.X, plain.y)
    yield Row("the search for copies, as a part of the fit", f"{fraction:.2%}", "under 3%", fraction < 0.03)
    sizes, rng = [cases.scaled(each, args.scale) for each in (1_000_000, 10_000_000)], np.random.default_rng(0)
    for what, n_copies in [("no copies", 1), ("every row twice", 2)]:
        matrices = (np.tile(rng.random((size // n_copies, 6), np.float32), (n_copies, 1)) for size in sizes)
        small, large = (seconds_of(find_copies, matrix) for matrix in matrices)
        growth = large / small * sizes[0] / sizes[1]
        found = f"{duration(small)} and {duration(large)}: {digits(growth)} times as long a row"
        yield Row(f"that search on {sizes[0]:,} and {sizes[1]:,} rows: {what}", found, "under 2 times", growth < 2)


def held_out_loss(model: Any, case: Case, groups: Any) -> float:
    model.fit(case.X, case.y, groups=groups)
    if case.classify:
        return log_loss(case.y_test, model.predict_proba(case.X_test))
    return root_mean_squared_error(case.y_test, model.predict(case.X_test))


def cost(args: argparse.Namespace) -> Iterator[Row]:
    """The loss of the default fit beside that of one where `groups` gives each row a group of its own."""
    dated: dict[str, tuple[pd.DataFrame, np.ndarray] | None] = {
        "a drifting series": tables.drifting_series(cases.scaled(4000, args.scale), 0),
        "bike_timed": tables.bike_timed(args.data, args.scale),
    }
    splits = {"every row 1 to 6 times": copied_numbers(args, 0), "a class oversampled": oversampled_class(args, 0)}
    for name, table in dated.items():
        if table:
            splits[f"{name}, split at random"] = tables.split_at_random(*table, seed=0)
            splits[f"{name}, split by time"] = tables.split_in_order(*table)
    for name, case in splits.items():
        models = {"forest": make_forest(case, args, oob_score=True), "boosted forest": make_boosted(case, args)}
        for kind, model in models.items():
            grouped, alone = (held_out_loss(model, case, groups) for groups in (None, np.arange(len(case.y))))
            what = f"what grouping adds to a {kind}'s {'log loss' if case.classify else 'RMSE'}: {name}"
            row = Row(what, f"{grouped / alone - 1:+.1%} ({digits(grouped)} for {digits(alone)})")
            yield row._replace(target="at most 2%", is_met=grouped <= 1.02 * alone) if "random" in name else row


PARTS = {part.__name__: part for part in (scores, coverage, boruta, exposure, widths, large_leaves, plain_tables, cost)}


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__, timed=False)
    parser.add_argument("--only", nargs="+", choices=list(PARTS), default=list(PARTS), help="the parts to run")
    parser.add_argument("--seeds", type=positive(int), default=3, help="draws of each generated table")
    args = parser.parse_args(argv)
    rows: list[Row] = []
    with warnings.catch_warnings(action="ignore", category=ff.TableWarning):
        warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
        for name in args.only:
            rows += PARTS[name](args)
            print(f"{name}: done", flush=True)
    cells = [[*row[:3], "-" if row.is_met is None else "yes" if row.is_met else "NO"] for row in rows]
    print_table(
        f"Out-of-bag figures beside new rows, with {args.trees} trees", ["what", "found", "target", "met"], cells
    )


if __name__ == "__main__":
    main()
