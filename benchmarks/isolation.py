"""Isolation forests against scikit-learn and coniferest, and embeddings against scikit-learn, on one thread each."""

import argparse
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from timeit import timeit
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_auc_score

import fastforest
from benchmarks.measure import Limits, repeat
from benchmarks.options import make_parser, positive
from benchmarks.report import duration, machine, print_table, times

OURS, SCIKIT_LEARN, CONIFEREST = "fastforest", "scikit-learn", "coniferest"
N_ROWS, N_COLUMNS, N_CALLS = 100_000, 10, 50


def isolation_forests(args: argparse.Namespace) -> dict[str, Callable[[int], Any]]:
    """For each library that is installed, a function from a seed to an unfitted forest."""
    makers: dict[str, Callable[[int], Any]] = {
        OURS: lambda seed: fastforest.IsolationForest(n_estimators=args.trees, n_jobs=1, random_state=seed),
        SCIKIT_LEARN: lambda seed: ensemble.IsolationForest(n_estimators=args.trees, n_jobs=1, random_state=seed),
    }
    if find_spec(CONIFEREST):
        from coniferest.isoforest import IsolationForest

        makers[CONIFEREST] = lambda seed: IsolationForest(n_trees=args.trees, n_jobs=1, random_seed=seed)
    else:
        print(f"Skipping {CONIFEREST}, which is not installed.")
    return makers


def generate(n_rows: float) -> tuple[np.ndarray, np.ndarray]:
    """Normal float64 rows, of which one in a hundred is an anomaly with twice the spread."""
    X, is_anomaly = np.random.default_rng(0).normal(size=(int(n_rows), N_COLUMNS)), np.arange(int(n_rows)) % 100 == 0
    X[is_anomaly] *= 2
    return X, is_anomaly


def seconds(function: Callable[[], Any], args: argparse.Namespace) -> float:
    function()  # The first call may have to load or compile a kernel.
    return repeat(function, Limits(args.repeats, args.budget), first=timeit(function, number=1))["seconds"]


def accuracy(args: argparse.Namespace) -> None:
    if not (paths := sorted((args.data / "anomaly").glob("*.parquet"))):
        print(f"Skipping the AUC, since {args.data / 'anomaly'} holds no tables.")
        return
    makers, scores = isolation_forests(args), {}
    for path in paths:
        frame = pd.read_parquet(path)
        y, X = frame.pop("target"), np.ascontiguousarray(frame, np.float64)
        scores[path.stem] = [
            np.mean([roc_auc_score(y, -make(seed).fit(X).score_samples(X)) for seed in range(args.seeds)])
            for make in makers.values()
        ]
    scores["mean"] = list(np.mean(list(scores.values()), axis=0))
    rows = ([name, *(f"{score:.4f}" for score in own)] for name, own in scores.items())
    print_table(f"AUC, as the mean of {args.seeds} seeds", ["table", *makers], rows)


def score_one_by_one(model: Any, rows: np.ndarray) -> None:
    for row in rows:
        model.score_samples(row[None])


def print_times(title: str, steps: list[str], measured: dict[str, list[float]], scores: dict[str, float]) -> None:
    """Beside a peer's time stands how many times ours it is."""
    rows = []
    for name, own in measured.items():
        ratios = [
            "" if name == OURS else f" ({times(time / ours)})" for time, ours in zip(own, measured[OURS], strict=True)
        ]
        rows.append([name, *map(str.__add__, map(duration, own), ratios), f"{scores[name]:.3f}"])
    print_table(title, ["library", *steps], rows)


def isolation(args: argparse.Namespace) -> None:
    X, y = generate(N_ROWS * args.scale)
    measured, scores = {}, {}
    for name, make in isolation_forests(args).items():
        model = make(0).fit(X)
        fit, scoring = seconds(partial(model.fit, X), args), seconds(partial(model.score_samples, X), args)
        one_row = seconds(partial(score_one_by_one, model, X[:N_CALLS]), args) / N_CALLS
        measured[name], scores[name] = [fit, scoring, fit + scoring, one_row], roc_auc_score(y, -model.score_samples(X))
    steps = ["fit", "scoring", "both", "one row", "AUC"]
    print_times(f"Isolation forests on {len(X):,} x {N_COLUMNS}", steps, measured, scores)


def embedding(args: argparse.Namespace) -> None:
    """The accuracy is that of a linear model on the code, for whether a row lies outside the median sphere."""
    X, _ = generate(N_ROWS * args.scale)
    squares, n = (X**2).sum(axis=1), min(len(X) // 2, 5000)
    y, measured, scores = squares > np.median(squares), {}, {}
    for name, library in ((OURS, fastforest), (SCIKIT_LEARN, ensemble)):
        model = library.RandomTreesEmbedding(args.trees, n_jobs=1, random_state=0)
        calls = (model.fit, model.transform, model.fit_transform)
        fit, transform, at_once = (seconds(partial(call, X), args) for call in calls)
        measured[name], code = [fit, transform, fit + transform, at_once], model.transform(X[: 2 * n])
        scores[name] = RidgeClassifier(alpha=10).fit(code[:n], y[:n]).score(code[n:], y[n : 2 * n])
    steps = ["fit", "transform", "both", "fit_transform", "accuracy"]
    print_times(f"Embeddings of {len(X):,} x {N_COLUMNS}", steps, measured, scores)


def growth(args: argparse.Namespace) -> None:
    small, large = (generate(N_ROWS * args.scale * factor)[0] for factor in (1, 10))
    forest = fastforest.IsolationForest(n_estimators=args.trees, n_jobs=1, random_state=0)
    coder = fastforest.RandomTreesEmbedding(args.trees, n_jobs=1, random_state=0)
    calls = {
        "isolation: fit": forest.fit,
        "isolation: scoring": forest.score_samples,
        "embedding: fit": coder.fit,
        "embedding: transform": coder.transform,
    }
    rows = []
    for name, call in calls.items():
        before, after = (seconds(partial(call, X), args) for X in (small, large))
        rows.append([name, duration(before), duration(after), times(after / before)])
    print_table("Ten times the rows", ["step", f"{len(small):,} rows", f"{len(large):,} rows", "ratio"], rows)


PARTS = {"accuracy": accuracy, "isolation": isolation, "embedding": embedding, "growth": growth}


def main(arguments: list[str] | None = None) -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="the parts to run")
    parser.add_argument("--seeds", type=positive(int), default=10, help="fits of each table for the AUC")
    args = parser.parse_args(arguments)
    print(machine())
    for name in args.only:
        PARTS[name](args)


if __name__ == "__main__":
    main()
