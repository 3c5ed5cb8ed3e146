"""Race fastforest, scikit-learn, oneDAL, YDF, LightGBM and ranger with equal settings, each in its own process."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import joblib
import numpy as np

import fastforest
from benchmarks import cases
from benchmarks.libraries import BASELINE, LIBRARIES, OURS, installed, share_metric
from benchmarks.measure import Limits, compile_timer, in_fresh_process, repeat, run_once
from benchmarks.options import add_own_table_options, forest_settings_of, make_parser, positive, reading_of
from benchmarks.ranger import Ranger
from benchmarks.report import duration, machine, mean_and_worst, megabytes, print_table, timing, write_json
from benchmarks.runtimes import RUNTIMES
from benchmarks.trial import time_predictions, warm_up

TIMINGS = {"fit": "fit", "predict": "batch predict", "one_row": "one row"}
RACERS = LIBRARIES | {"ranger": Ranger}
PEERS = [name for name in RACERS if name != OURS]


def race_library(name: str, path: Path, limits: Limits, keep: Path | None, **settings: Any) -> dict[str, Any]:
    """Everything but the further fit times comes from the first fit, whose model is written to `keep`."""
    case = cases.read(path) if name == OURS else cases.read(path).for_peers()
    if RACERS[name] is Ranger:
        return Ranger(case.classify, **settings).race(case, limits)
    library = LIBRARIES[name](case.classify, **settings)
    compiling: list[float] = []
    with compile_timer(compiling):
        warm_up(library, case)
        data = library.training_data(case.X, case.y)
        model, seconds, peak_bytes = run_once(lambda: library.fit(data))
        result = time_predictions(library, model, case, limits)
    if keep:
        joblib.dump(model, keep)
    result["model_bytes"] = library.model_bytes(model)
    del model
    result["fit"] = repeat(lambda: library.fit(data), limits, first=seconds)
    return result | {"peak_bytes": peak_bytes, "compile": sum(compiling) or None}


def race_runtime(name: str, path: Path, limits: Limits, kept: Path, **settings: Any) -> dict[str, Any]:
    case = cases.read(path)
    runtime = RUNTIMES[name](case.classify, **settings)
    return time_predictions(runtime, runtime.convert(fastforest.to_sklearn(joblib.load(kept))), case, limits)


def foresee_fit(name: str, path: Path, args: argparse.Namespace) -> float:
    """The seconds of the whole fit, by those of its first trees; 0 for a library that always takes part."""
    n_trees = {"LightGBM": 1, "ranger": args.threads}.get(name, args.trees)  # LightGBM's threads share one tree.
    if n_trees >= args.trees:
        return 0
    settings = forest_settings_of(args) | {"trees": n_trees}
    result = in_fresh_process(race_library, name, path, Limits(1, 0), None, **settings)
    return result["fit"]["seconds"] * args.trees / n_trees


def race_case(name: str, entrants: list[str], args: argparse.Namespace) -> dict[str, Any]:
    as_frames = cases.is_path(name) and not args.runtimes  # The runtimes take only a forest of plain numbers.
    case = (cases.load_frames if as_frames else cases.load)(name, args.data, **reading_of(args))
    results: dict[str, Any] = {}
    errors, too_slow = {}, {}
    limits = Limits(args.repeats, args.budget)
    with cases.on_disk(case) as path:
        for entrant in entrants:
            turn = race_runtime if entrant in RUNTIMES else race_library
            kept = path.with_name("forest.joblib") if args.runtimes and entrant not in PEERS else None
            try:
                if (seconds := foresee_fit(entrant, path, args)) > args.patience:
                    too_slow[entrant] = seconds
                else:
                    results[entrant] = in_fresh_process(turn, entrant, path, limits, kept, **forest_settings_of(args))
            except Exception as error:  # one library out of memory must not cost the others their results
                errors[entrant] = f"{type(error).__name__}: {error}"
    return {
        "shape": case.X.shape,
        "test_rows": len(case.y_test),
        "metric": "accuracy" if case.classify else "R²",
        "share_metric": share_metric(np.concatenate([case.y, case.y_test])) if case.classify else None,
        "results": results,
        "errors": errors,
        "too_slow": too_slow,
    }


def speedups(all_cases: dict[str, Any], what: str, rivals: Iterable[str]) -> dict[str, float]:
    """For each case, the time of the fastest of `rivals` over fastforest's."""
    ratios = {}
    for name, case in all_cases.items():
        seconds = {entrant: result[what]["seconds"] for entrant, result in case["results"].items() if what in result}
        theirs = [seconds[rival] for rival in rivals if rival in seconds]
        if theirs and OURS in seconds:
            ratios[name] = min(theirs) / seconds[OURS]
    return ratios


def print_case(name: str, case: dict[str, Any]) -> None:
    metrics = {key: case[kind] for key, kind in (("score", "metric"), ("share_score", "share_metric")) if case[kind]}
    rows = [
        [
            entrant,
            *(timing(result.get(what)) for what in TIMINGS),
            duration(result["first_predict"]),
            *(f"{result[key]:.4f}" for key in metrics),
            megabytes(result.get("peak_bytes")),
            megabytes(result.get("model_bytes")),
            duration(result.get("compile")),
        ]
        for entrant, result in case["results"].items()
    ]
    header = ["library", *TIMINGS.values(), "first batch", *metrics.values(), "peak memory", "model", "compiling"]
    print_table(f"{name}: {case['shape'][0]:,} x {case['shape'][1]:,}, {case['test_rows']:,} held out", header, rows)
    for entrant, error in case["errors"].items():
        print(f"{entrant} failed: {error}")
    for entrant, seconds in case["too_slow"].items():
        print(f"Skipping {entrant}: by its first trees, a fit takes about {duration(seconds)}. See --patience.")


def print_summary(all_cases: dict[str, Any]) -> None:
    groups = {BASELINE: [BASELINE], "fastest peer": PEERS} | {name: [name] for name in RUNTIMES}
    rows = [
        [label, group, *mean_and_worst(ratios), len(ratios)]
        for what, label in TIMINGS.items()
        for group, rivals in groups.items()
        if (ratios := speedups(all_cases, what, rivals))
    ]
    if rows:
        print_table("How many times faster fastforest is", ["what", "than", "geometric mean", "worst", "cases"], rows)


def main(argv: list[str] | None = None) -> int:
    parser = make_parser(__doc__, cases=cases.SUITE)
    add_own_table_options(parser)
    parser.add_argument("--libraries", nargs="+", choices=RACERS, default=list(RACERS), help="who races")
    parser.add_argument("--patience", type=positive(float), default=120.0, help="most seconds for LightGBM or ranger")
    parser.add_argument("--runtimes", action="store_true", help="also serve our forest by ONNX Runtime and treelite")
    parser.add_argument("--output", type=Path, metavar="JSON", help="written after every case")
    args = parser.parse_args(argv)
    if args.runtimes and OURS not in args.libraries:
        parser.error("--runtimes serves fastforest's forest, so --libraries must include it")

    registry = RACERS | RUNTIMES
    entrants = installed([*args.libraries, *(RUNTIMES if args.runtimes else ())], registry)
    race: dict[str, Any] = {
        "machine": machine(),
        "versions": {name: registry[name].version() for name in entrants},
        "settings": forest_settings_of(args) | {name: getattr(args, name) for name in ("repeats", "budget", "scale")},
        "cases": {},
    }
    print(f"{args.trees} trees, {args.threads} threads, on {race['machine']}. Times are medians (of so many runs).")
    print(", ".join(f"{name} {number}" for name, number in race["versions"].items()))
    for name in cases.available(args.cases, args.data):
        try:
            race["cases"][name] = race_case(name, entrants, args)
        except cases.UnfitTable as error:
            parser.error(str(error))
        print_case(name, race["cases"][name])
        write_json(race, args.output)
    print_summary(race["cases"])
    return int(not race["cases"] or any(case["errors"] for case in race["cases"].values()))


if __name__ == "__main__":
    sys.exit(main())
