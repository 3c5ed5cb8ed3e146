"""Each kind of work, from full trees to tiny tables, against another fastforest and oneDAL, in turns."""

import argparse
import functools
from contextlib import ExitStack
from statistics import geometric_mean, median
from typing import Any, NamedTuple

from benchmarks import ROOT, cases
from benchmarks.libraries import LIBRARIES, installed
from benchmarks.options import make_parser, positive
from benchmarks.report import duration, machine, mean_and_worst, print_table, times
from benchmarks.versus import TIMINGS, add_baseline_options, compare, speed_ups_of, start_both, start_worker


class Workload(NamedTuple):
    cases: list[str]
    parameters: dict[str, Any] = {}
    family: str = "RandomForest"


SIX = ["adult", "magic", "diamonds", "covertype_93k", "dense", "friedman"]
WORKLOADS = {
    "full": Workload(list(dict.fromkeys(cases.SUITE + cases.GROUPS["small"]))),
    "depth_6": Workload(SIX, {"max_depth": 6}),
    "depth_10": Workload(SIX, {"max_depth": 10}),
    "leaf_5": Workload(SIX, {"min_samples_leaf": 5}),
    "leaf_50": Workload(SIX, {"min_samples_leaf": 50, "max_samples": 0.3}),
    "extra": Workload(SIX, family="ExtraTrees"),
    "tiny": Workload(["iris", "wine", "glass"], {"n_estimators": 100}),
    "million": Workload(["million"], {"n_estimators": 8}),
}
FRAMES = ["adult", "bank_marketing", "diamonds", "california_housing", "flights"]
LARGE = {"fashion", "flights", "million"}  # oneDAL would take minutes on these.
PEER = "oneDAL"


class Result(NamedTuple):
    """One case of one workload."""

    classify: bool
    fit_seconds: float
    scores: list[float]  # of this checkout, the baseline and oneDAL
    speed_ups: list[list[float]]  # against those two, for each of `TIMINGS`


def run(workload: Workload, case: cases.Case, workers: list[Any], args: argparse.Namespace) -> Result:
    parameters = {"n_estimators": args.trees, "n_jobs": args.threads, "random_state": 0} | workload.parameters
    entrants = [(worker, case) for worker in workers]
    ours, *others = runs = compare(entrants, workload.family, parameters, args.repeats, args.at_least)
    seconds, scores = median(each["fit"] for each in ours), [each[0]["score"] for each in runs]
    return Result(case.classify, seconds, scores, [speed_ups_of(ours, theirs) for theirs in others])


def print_cases(name: str, results: dict[str, Result]) -> None:
    rows = []
    for case, result in results.items():
        against_peer = map(times, result.speed_ups[1][:2]) if len(result.speed_ups) > 1 else "--"
        scores = ", ".join(f"{score:.4f}" for score in result.scores)
        rows.append([case, duration(result.fit_seconds), *map(times, result.speed_ups[0]), *against_peer, scores])
    header = [
        "case",
        "our fit",
        *TIMINGS,
        *(f"{PEER}: {key}" for key in TIMINGS[:2]),
        f"scores: ours, baseline, {PEER}",
    ]
    print_table(f"{name}: how many times as fast as the baseline, and as {PEER}", header, rows)


def print_summary(all_results: dict[str, dict[str, Result]], title: str) -> None:
    rows = []
    for name, results in all_results.items():
        row = [name]
        for rival, timing in (0, 0), (0, 1), (0, 2), (1, 0), (1, 1):
            ratios = {case: each.speed_ups[rival][timing] for case, each in results.items() if each.speed_ups[rival:]}
            row.append("; ".join(mean_and_worst(ratios)) if ratios else "-")
        of_classifiers = [each.speed_ups[0][0] for each in results.values() if each.classify]
        rows.append([*row, times(geometric_mean(of_classifiers)) if of_classifiers else "-"])
    header = ["work", *TIMINGS, *(f"{PEER}: {key}" for key in TIMINGS[:2]), "fit of classifiers"]
    print_table(f"{title}: the geometric mean, and the worst case", header, rows)


def print_frames(worker: Any, args: argparse.Namespace) -> None:
    parameters, rows = {"n_estimators": args.trees, "n_jobs": args.threads, "random_state": 0}, []
    for name in cases.available(FRAMES, args.data):
        entrants = [(worker, load(name, args.data, scale=args.scale)) for load in (cases.load, cases.load_frames)]
        codes, frames = compare(entrants, "RandomForest", parameters, args.repeats, args.at_least)
        scores = f"{frames[0]['score']:.4f}, {codes[0]['score']:.4f}"
        rows.append([name, times(speed_ups_of(codes, frames)[0]), scores])
    print_table("frames: a raw frame's fit time over that of its ordinal codes", ["case", "fit", "scores"], rows)


def main(argv: list[str] | None = None) -> None:
    parser, names = make_parser(__doc__, trees=20), [*WORKLOADS, "frames"]
    add_baseline_options(parser)
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="the kinds of work")
    parser.add_argument("--onedal", action="store_true", help=f"also time {PEER}, on all but the largest cases")
    parser.add_argument("--at-least", type=positive(float), default=0.1, help="seconds for which a quick fit repeats")
    parser.set_defaults(repeats=3)
    args = parser.parse_args(argv)
    load = functools.cache(lambda name: cases.load(name, args.data, scale=args.scale))
    all_results: dict[str, dict[str, Result]] = {}
    with ExitStack() as stack:
        workers = start_both(stack, args)
        if args.onedal and installed([PEER], LIBRARIES):
            workers.append(stack.enter_context(start_worker(ROOT, "peer", module=LIBRARIES[PEER].module)))
        for name, workload in WORKLOADS.items():
            if name in args.only and (found := cases.available(workload.cases, args.data)):
                all_results[name] = {
                    case: run(workload, load(case), workers[:2] if case in LARGE else workers, args) for case in found
                }
                print_cases(name, all_results[name])
        if "frames" in args.only:
            print_frames(workers[0], args)
    level = args.level or "its own level"
    print_summary(all_results, f"Against {args.baseline}, with {args.threads} threads on {machine()}, at {level}")


if __name__ == "__main__":
    main()
