"""This checkout against another fastforest, in turns: a commit, a wheel with its shipped kernels, or a folder."""

import argparse
import ast
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from benchmarks import ROOT, cases
from benchmarks.options import make_parser
from benchmarks.report import duration, machine, print_table
from fastforest.jit.processors import LEVELS, Processor

# A script, because it must import the fastforest of its own folder and nothing from this checkout.
WORKER = """
import hashlib, importlib, pickle, sys, timeit
library = importlib.import_module(sys.argv[1])

def seconds(call, at_least):
    once = timeit.timeit(call, number=1)
    number = int(at_least / once)
    return timeit.timeit(call, number=number) / number if number > 1 else once

while sys.stdin.buffer.peek(1):
    name, parameters, (X, y, X_test, y_test), at_least = pickle.load(sys.stdin.buffer)
    model = getattr(library, name)(**parameters)
    fit = seconds(lambda: model.fit(X, y), at_least)
    if "sklearnex" in sys.modules and not hasattr(model, "_onedal_estimator"):
        raise RuntimeError("oneDAL handed the fit to scikit-learn")
    answers = getattr(model, "predict_proba", model.predict)(X_test)
    rows = [X_test[row : row + 1] for row in range(min(50, len(y_test)))]
    if hasattr(X_test, "iloc"):
        rows = [row.iloc[0].to_dict() for row in rows]
    model.predict(rows[0])  # The first single row may build what the later ones use.
    result = {
        "fit": fit,
        "batch predict": seconds(lambda: model.predict(X_test), at_least * 2 / 3),
        "one row": seconds(lambda: [model.predict(row) for row in rows], at_least / 3) / len(rows),
        "score": model.score(X_test, y_test),
        "bits": hashlib.sha256(answers.tobytes()).hexdigest(),
    }
    pickle.dump(result, sys.stdout.buffer)
    sys.stdout.flush()
"""
TIMINGS = ("fit", "batch predict", "one row")
_V2 = "+64bit,+cmov,+crc32,+cx16,+cx8,+fxsr,+mmx,+popcnt,+sahf,+sse,+sse2,+sse3,+sse4.1,+sse4.2,+ssse3"
# x86-64-v2 stands in for other processors with vectors of 128 bits.
PROCESSORS = LEVELS | ({"x86-64-v2": Processor("x86-64-v2", _V2)} if "x86-64-v3" in LEVELS else {})

Runs = list[dict[str, Any]]


@contextmanager
def package_folder(baseline: str) -> Iterator[Path]:
    """A folder that holds the baseline's package."""
    if Path(baseline, "fastforest").is_dir():
        yield Path(baseline)
        return
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "commit.zip")
        if not baseline.endswith(".whl"):
            subprocess.run(["git", "archive", "--output", archive, baseline, "fastforest"], cwd=ROOT, check=True)
        shutil.unpack_archive(archive if archive.exists() else baseline, folder, "zip")
        yield Path(folder)


def start_worker(
    folder: Path, cache: str, script: str = WORKER, *, level: str | None = None, module: str = "fastforest"
) -> subprocess.Popen[bytes]:
    """Each side has a cache of its own, so that it never runs the other's kernels."""
    environment = os.environ | {"NUMBA_CACHE_DIR": os.path.join(os.environ["NUMBA_CACHE_DIR"], cache), "PYTHONPATH": ""}
    environment |= PROCESSORS[level].environment() if level else {}
    command, pipe = [sys.executable, "-c", script, module], subprocess.PIPE
    return subprocess.Popen(command, cwd=folder, env=environment, stdin=pipe, stdout=pipe)


def start_both(stack: ExitStack, args: argparse.Namespace) -> list[Any]:
    """The workers of this checkout and of the baseline, which end with the stack."""
    sides = [(ROOT, "checkout"), (stack.enter_context(package_folder(args.baseline)), "baseline")]
    return [stack.enter_context(start_worker(*side, level=args.level)) for side in sides]


def ask(worker: Any, job: tuple[Any, ...]) -> dict[str, Any]:
    pickle.dump(job, worker.stdin)
    worker.stdin.flush()
    return pickle.load(worker.stdout)


def compare(
    entrants: list[tuple[Any, cases.Case]], family: str, parameters: dict[str, Any], repeats: int, at_least: float = 0.3
) -> list[Runs]:
    """The runs of each worker on its case. They take turns, and change who goes first.

    A quick fit is repeated within a run for `at_least` seconds.
    """
    name = family + ("Classifier" if entrants[0][1].classify else "Regressor")
    for worker, case in entrants:  # This compiles or loads the kernels.
        ask(worker, (name, parameters | {"n_estimators": 2}, tuple(case), 0))
    runs: list[Runs] = [[] for _ in entrants]
    for turn in range(repeats):
        for own, (worker, case) in list(zip(runs, entrants, strict=True))[:: -1 if turn % 2 else 1]:
            own.append(ask(worker, (name, parameters, tuple(case), at_least)))
    return runs


def speed_ups_of(ours: Runs, theirs: Runs) -> list[float]:
    """How many times as fast our runs are, for each of `TIMINGS`."""
    return [median(old[key] / new[key] for new, old in zip(ours, theirs, strict=True)) for key in TIMINGS]


def add_baseline_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("baseline", help="a commit, a .whl file, or a folder with a fastforest package in it")
    parser.add_argument("--level", choices=PROCESSORS, help="compile both for this processor, not for the machine's")


def parameter(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name, ast.literal_eval(value)
    except (SyntaxError, ValueError):
        raise argparse.ArgumentTypeError(f"{text} is not NAME=VALUE, with the value as Python writes it") from None


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__, cases=cases.SUITE)
    add = parser.add_argument
    add_baseline_options(parser)
    add("--family", choices=["RandomForest", "ExtraTrees", "BoostedForest"], default="RandomForest", help="the model")
    add("--set", nargs="+", type=parameter, default=[], metavar="NAME=VALUE", help="parameters of the model")
    add("--frames", action="store_true", help="fit raw frames, and predict single rows as dicts")
    args = parser.parse_args(argv)
    parameters = {"n_estimators": args.trees, "n_jobs": args.threads, "random_state": 0} | dict(args.set)
    rows, speed_ups = [], []
    with ExitStack() as stack:
        workers = start_both(stack, args)
        for name in cases.available(args.cases, args.data):
            case = (cases.load_frames if args.frames else cases.load)(name, args.data, scale=args.scale)
            ours, theirs = compare([(worker, case) for worker in workers], args.family, parameters, args.repeats)
            speed_ups.append(speed_ups_of(ours, theirs))
            timings = [
                f"{duration(median(run[key] for run in ours))}, {speed_up:.2f}x"
                for key, speed_up in zip(TIMINGS, speed_ups[-1], strict=True)
            ]
            scores = f"{ours[0]['score']:.4f}, {theirs[0]['score']:.4f}"
            rows.append([name, *timings, scores, "same" if ours[0]["bits"] == theirs[0]["bits"] else "differ"])
    rows.append(["geometric mean", *(f"{geometric_mean(each):.2f}x" for each in zip(*speed_ups, strict=True)), "", ""])
    title = f"This checkout's times, and how many times as fast it is as {args.baseline}, on {machine()}"
    print_table(title, ["case", *TIMINGS, "score, and the baseline's", "bits"], rows)


if __name__ == "__main__":
    main()
