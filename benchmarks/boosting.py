"""Boosted forests beside gradient boosting and an earlier release: loss, fit time, file size and one record."""

import argparse
import importlib.util
import io
import math
import subprocess
import sys
import timeit
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import fmean, geometric_mean, median
from time import process_time
from typing import Any

from sklearn.datasets import make_friedman1

import fastforest as ff
from benchmarks import cases, versus
from benchmarks.boosting_cases import MAX_ROWS, kept, loss_of, split_claims, split_in_time, split_table
from benchmarks.boosting_peers import PEERS, Outcome, fit_lightgbm, fit_one, task_of
from benchmarks.cases import Case
from benchmarks.options import positive
from benchmarks.report import digits, duration, machine, megabytes, print_table

PLAIN, CALIBRATED, BOOSTED, BASELINE = "forest", "calibrated", "boosted", "baseline"
ENTRANTS = [BOOSTED, BASELINE, PLAIN, CALIBRATED, *PEERS]
DEFAULT_ENTRANTS = [BOOSTED, BASELINE, PLAIN, "CatBoost", "LightGBM", "bagged-LightGBM"]
PARTS = ["tables", "claims", "forecast", "times", "growth"]
CLAIMS, FORECAST, LATER_FOLDER = "motor_claims", "bike_timed", "boosting"
N_RECORDS = 50

# A script, because it must import the fastforest of its own folder and nothing from this checkout.
WORKER = """
import os, pickle, sys, tempfile, time, warnings
import fastforest

warnings.simplefilter("ignore")
while sys.stdin.buffer.peek(1):
    name, parameters, X, y, X_test = pickle.load(sys.stdin.buffer)
    model, start = getattr(fastforest, name)(**parameters), time.process_time()
    model.fit(X, y)
    seconds = time.process_time() - start
    with tempfile.TemporaryDirectory() as folder:
        fastforest.save(model, path := os.path.join(folder, "model.ff"))
        n_bytes = os.path.getsize(path)
    pickle.dump((getattr(model, "predict_proba", model.predict)(X_test), seconds, n_bytes), sys.stdout.buffer)
    sys.stdout.flush()
"""

Result = dict[str, float]  # "loss", "fit" in processor seconds, and "bytes"
Results = dict[str, dict[str, list[Result]]]  # by table and entrant, with an entry for each split


def fit_ours(name: str, case: Case, seed: int, sample_weight: Any = None, **options: Any) -> Outcome:
    options |= {"calibrate": True} if name == CALIBRATED else {}
    model = getattr(ff, ("BoostedForest" if name == BOOSTED else "RandomForest") + task_of(case))
    model = model(random_state=seed, **options)
    outcome = fit_one(model, case.X, case.y, case.X_test, sample_weight=sample_weight)
    ff.save(model, file := io.BytesIO())
    return outcome._replace(n_bytes=file.tell())


class Runner:
    """Fits the entrants. It starts the baseline's process when that is first needed."""

    def __init__(self, args: argparse.Namespace, stack: ExitStack) -> None:
        self.args, self.stack = args, stack
        self.worker: subprocess.Popen[bytes] | None = None

    def fit_baseline(self, case: Case, seed: int, **options: Any) -> Outcome:
        if self.worker is None:
            folder = self.stack.enter_context(versus.package_folder(self.args.baseline))
            self.worker = self.stack.enter_context(versus.start_worker(folder, "baseline", WORKER))
        job = "BoostedForest" + task_of(case), {"random_state": seed, **options}, case.X, case.y, case.X_test
        return Outcome(*versus.ask(self.worker, job))  # type: ignore[arg-type]

    def fit(self, name: str, case: Case, seed: int, **options: Any) -> Outcome:
        if name in PEERS:
            return PEERS[name][1](case, seed)
        return self.fit_baseline(case, seed, **options) if name == BASELINE else fit_ours(name, case, seed, **options)

    def result(self, task: str, name: str, seed: int, fit: Callable[[], Outcome], loss: Callable[[Any], float]) -> Any:
        """Only what this checkout cannot change is kept, unless --keep-ours asks for more."""

        def measure() -> Result:
            outcome = fit()
            return {"loss": loss(outcome.answers), "fit": outcome.fit_seconds, "bytes": outcome.n_bytes}

        is_kept = name in PEERS or name == BASELINE or self.args.keep_ours
        key = task, Path(self.args.baseline).name if name == BASELINE else name, seed
        return kept(self.args.keep if is_kept else None, key, measure)


def measure_table(path: Path, runner: Runner) -> dict[str, list[Result]]:
    args, found = runner.args, dict[str, list[Result]]()
    for seed in range(args.splits):
        case, task = split_table(path, seed, args.rows), f"{path.stem}-{args.rows}"
        for name in args.entrants:
            is_stored = args.keep and Path(args.keep, task, name, f"{seed}.json").exists()
            if name == CALIBRATED and not case.classify or name in args.kept_only and not is_stored:
                continue
            if len(results := found.setdefault(name, [])) == seed:  # The splits of two entrants must be the same.
                results.append(
                    runner.result(task, name, seed, partial(runner.fit, name, case, seed), partial(loss_of, case))
                )
    print(f"{path.stem}: done", file=sys.stderr, flush=True)
    return found


def ratios(results: Results, name: str, other: str, key: str) -> dict[str, float]:
    """By table, one entrant's mean figure over another's, on the splits that both have."""
    found = {}
    for table, by_name in results.items():
        if pairs := list(zip(by_name.get(name, ()), by_name.get(other, ()), strict=False)):
            found[table] = fmean(ours[key] for ours, _ in pairs) / fmean(theirs[key] for _, theirs in pairs)
    return found


def print_losses(title: str, results: Results, names: list[str]) -> None:
    def cell(own: list[Result]) -> str:
        return f"{fmean(each['loss'] for each in own):.4g} ({len(own)})" if own else "-"

    rows = [
        [table, *(cell(found.get(name, [])) for name in names)]
        + [megabytes(fmean(each["bytes"] for each in found[name])) for name in (BOOSTED, BASELINE) if name in names]
        for table, found in results.items()
    ]
    header = ["table", *names, *(f"file of {name}" for name in (BOOSTED, BASELINE) if name in names)]
    print_table(f"{title}: mean held-out log loss or RMSE (splits)", header, rows)


def print_comparisons(by_title: dict[str, Results]) -> None:
    rows = []
    for name, other in [(CALIBRATED, PLAIN), *((BOOSTED, other) for other in (BASELINE, PLAIN, *PEERS))]:
        for title, results in by_title.items():
            if losses := ratios(results, name, other, "loss"):
                won, worst = sum(ratio < 1 for ratio in losses.values()), max(losses, key=losses.__getitem__)
                fit, size = (geometric_mean(ratios(results, name, other, key).values()) for key in ("fit", "bytes"))
                summary = f"{geometric_mean(losses.values()):.3f}", f"{won} of {len(losses)}"
                rows.append([name, other, title, *summary, f"{losses[worst]:.3f} ({worst})", digits(size), digits(fit)])
    header = ["model", "against", "tables", "loss", "better on", "worst", "size", "processor time, not in turns"]
    print_table(f"Geometric means of the ratios, on {machine()}", header, rows)


def compare_on_tables(paths: list[Path], runner: Runner) -> None:
    by_title: dict[str, Results] = {}
    for path in paths:
        title = "later tables" if path.parent.name == LATER_FOLDER else "earlier tables"
        by_title.setdefault(title, {})[path.stem] = measure_table(path, runner)
    for title, results in by_title.items():
        print_losses(title.capitalize(), results, runner.args.entrants)
    if len(by_title) > 1:
        by_title["all"] = {table: found for results in by_title.values() for table, found in results.items()}
    print_comparisons(by_title)


def print_task(title: str, by_name: dict[str, list[Result]]) -> None:
    rows = [
        [name, f"{fmean(each['loss'] for each in own):.5g}", duration(fmean(each["fit"] for each in own))]
        + [megabytes(max(each["bytes"] for each in own))]
        for name, own in by_name.items()
    ]
    print_table(title, ["model", "mean loss", "processor time", "largest file"], rows)


def compare_on_claims(path: Path, runner: Runner) -> None:
    by_name = dict[str, list[Result]]()
    for seed in range(runner.args.splits):
        case, exposure, _ = claims = split_claims(path, seed)
        fits = {BOOSTED: partial(fit_ours, BOOSTED, case, seed, exposure, loss="poisson")}
        fits["LightGBM"] = partial(fit_lightgbm, case, seed, exposure)
        for name in filter(fits.__contains__, runner.args.entrants):
            by_name.setdefault(name, []).append(runner.result("claims", name, seed, fits[name], claims.deviance))
    print_task(f"All of {path.stem} with the Poisson loss and exposure: held-out deviance", by_name)


def compare_forecasts(path: Path, runner: Runner) -> None:
    raw, by_name = split_in_time(path), dict[str, list[Result]]()
    for name in filter((BOOSTED, "LightGBM").__contains__, runner.args.entrants):
        case = raw.for_peers() if name in PEERS else raw
        by_name[name] = [
            runner.result("forecast", name, seed, partial(runner.fit, name, case, seed), partial(loss_of, case))
            for seed in range(runner.args.splits)
        ]
    print_task(f"{path.stem}, trained on the first 80%: RMSE of the rest, with a seed for each split", by_name)


def time_record(model: Any, records: list[dict[str, Any]]) -> float:
    answer = getattr(model, "predict_proba", model.predict)
    return timeit.timeit(lambda: list(map(answer, records)), timer=process_time, number=4) / 4 / len(records)


def compare_times(paths: list[Path], runner: Runner) -> None:
    """Fits against the baseline's, and one record against a default forest's. Each pair takes turns."""
    rows, all_ratios = [], []
    for path in paths:
        case = split_table(path, 0, runner.args.rows)
        for name in (BOOSTED, BASELINE):  # This compiles or loads the kernels.
            runner.fit(name, case._replace(X=case.X[:300], y=case.y[:300]), 0, n_estimators=8)
        models = [getattr(ff, kind + task_of(case))(random_state=0) for kind in ("BoostedForest", "RandomForest")]
        fits = [
            (fit_one(models[0], *case[:3]).fit_seconds, runner.fit(BASELINE, case, 0).fit_seconds)
            for _ in range(runner.args.repeats)
        ]
        models[1].fit(case.X, case.y)
        records = case.X_test[:N_RECORDS].to_dict("records")
        walks = [[time_record(model, records) for model in models] for _ in range(9)]
        all_ratios.append([median(ours / theirs for ours, theirs in pairs) for pairs in (fits, walks)])
        seconds = [duration(median(pair[0] for pair in pairs)) for pairs in (fits, walks)]
        rows.append([path.stem, seconds[0], f"{all_ratios[-1][0]:.2f}", seconds[1], f"{all_ratios[-1][1]:.2f}"])
    fit, record = (f"{geometric_mean(each):.2f}" for each in zip(*all_ratios, strict=True))
    header = ["table", "fit", f"over {runner.args.baseline}'s", "one record", "over a default forest's"]
    print_table(f"Times in turns, on {machine()}", header, [*rows, ["geometric mean", "", fit, "", record]])


def print_growth(most_rows: int) -> None:
    X, y = make_friedman1(most_rows, noise=1, random_state=0)
    seconds = []
    for n_rows in (min(300, most_rows), math.ceil(most_rows / 10), most_rows):  # The first loads the kernels.
        start = process_time()
        ff.BoostedForestRegressor(random_state=0).fit(X[:n_rows], y[:n_rows])
        seconds.append(process_time() - start)
    row = [f"{most_rows:,}", duration(seconds[1]), duration(seconds[2]), f"{seconds[2] / seconds[1]:.1f}"]
    print_table("Ten times the rows of Friedman's first function", ["rows", "a tenth", "all", "ratio"], [row])


def read_arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="what is compared")
    add("--cases", nargs="+", metavar="CASE", help="names, or paths of Parquet files; by default all in --data")
    add("--data", type=Path, default=cases.DATA, metavar="FOLDER", help=f"holds CASE.parquet, also in {LATER_FOLDER}/")
    add("--entrants", nargs="+", choices=ENTRANTS, default=DEFAULT_ENTRANTS, help="the models")
    add("--baseline", default="30c6e9f", help="a commit, a .whl file, or a folder with a fastforest package in it")
    add("--rows", type=positive(int), default=MAX_ROWS, help="most rows of a table, of which 30%% are held out")
    add("--splits", type=positive(int), default=3, help="random splits of each table")
    add("--repeats", type=positive(int), default=1, help="timed fits of each table")
    add("--keep", type=Path, metavar="FOLDER", help="keeps the results of the peers and the baseline for later runs")
    add("--keep-ours", action="store_true", help="keep this checkout's results there too")
    add("--kept-only", nargs="+", choices=PEERS, default=[], metavar="PEER", help="use only their kept tables")
    args = parser.parse_args(argv)
    for name in args.entrants:
        if name in PEERS and name not in args.kept_only and not importlib.util.find_spec(PEERS[name][0]):
            print(f"Skipping {name}: it is not installed.")
            args.entrants = [other for other in args.entrants if other != name]
    return args


def main(argv: list[str] | None = None) -> None:
    args = read_arguments(argv)
    known = {
        path.stem: path for folder in ("", LATER_FOLDER) for path in sorted(args.data.glob(f"./{folder}/*.parquet"))
    }
    names = cases.available([str(known.get(name, name)) for name in args.cases or known], args.data)
    paths = list(map(Path, names))
    with ExitStack() as stack, warnings.catch_warnings(action="ignore", category=ff.TableWarning):
        runner = Runner(args, stack)
        if "tables" in args.parts:
            compare_on_tables(paths, runner)
        for part, table, compare in (("claims", CLAIMS, compare_on_claims), ("forecast", FORECAST, compare_forecasts)):
            if part in args.parts and table not in known:
                print(f"Skipping {part}: {args.data} has no {table}.parquet.")
            elif part in args.parts:
                compare(known[table], runner)
        if "times" in args.parts:
            compare_times(paths, runner)
        if "growth" in args.parts:
            print_growth(5 * args.rows)


if __name__ == "__main__":
    main()
