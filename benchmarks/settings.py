"""Fit time with other criteria, outputs, splitters and inputs, against scikit-learn with the same settings."""

import argparse
from collections.abc import Callable
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sklearn.ensemble
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.metrics import d2_tweedie_score, r2_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import fastforest
from benchmarks import cases
from benchmarks.cases import Case, scaled
from benchmarks.libraries import BASELINE, LIBRARIES, OURS, installed
from benchmarks.measure import Limits, run_once
from benchmarks.options import make_parser
from benchmarks.report import duration, machine, print_table, times
from benchmarks.tables import TABLES
from benchmarks.trial import held_out_score


class Setting(NamedTuple):
    table: str
    parameters: dict[str, Any] = {}
    family: str = "RandomForest"


class Entrant(NamedTuple):
    fit: Callable[[], Any]
    score: Callable[[Any], float]


SETTINGS = {
    "poisson": Setting("bike_hourly", {"criterion": "poisson"}),
    "weighted_poisson": Setting("motor_claims", {"criterion": "poisson"}),
    "sparse": Setting("word counts"),
    "three_outputs": Setting("california_housing"),
    "eight_labels": Setting("magic"),
    # Longitude and latitude lower the price, and income raises it.
    "monotonic": Setting("california_housing", {"monotonic_cst": [-1, -1, 0, 0, 0, 0, 0, 1, 0]}),
    "balanced_entropy": Setting("magic", {"criterion": "entropy", "class_weight": "balanced_subsample"}),
    "extra_classes": Setting("magic", family="ExtraTrees"),
    "extra_numbers": Setting("california_housing", family="ExtraTrees"),
    "absolute_error": Setting("california_housing", {"criterion": "absolute_error", "max_features": 3}),
    "ccp_alpha": Setting("magic", {"ccp_alpha": 1e-4}),
    "max_leaf_nodes": Setting("bike_hourly", {"max_leaf_nodes": 200}),
}
OBLIQUE_TABLES = ["magic", "letter", "california_housing"]
PARTS = [*SETTINGS, "frames", "oblique"]


def word_counts(n_rows: int) -> Case:
    """120 words a row from 40,000 with Zipf's frequencies. Each of 8 classes uses its own twentieth of them more."""
    rng, n_words = np.random.default_rng(0), 40_000
    y, words = rng.integers(8, size=n_rows), np.empty((n_rows, 120), np.int32)
    for label in range(8):
        chances = np.where(rng.random(n_words) < 0.05, 4, 1) / np.arange(1, n_words + 1)
        words[y == label] = rng.choice(n_words, (np.count_nonzero(y == label), 120), p=chances / chances.sum())
    cells = np.repeat(np.arange(n_rows, dtype=np.int32), 120), words.ravel()
    X = sparse.csr_array((np.ones(words.size, np.float32), cells), shape=(n_rows, n_words))
    n_train = n_rows * 4 // 5
    return Case(X[:n_train], y[:n_train], X[n_train:], y[n_train:])


def with_several_outputs(case: Case, name: str) -> Case:
    """The case's own target, and further ones that are noisy sums of its standardised columns."""
    rng, X = np.random.default_rng(0), np.vstack([case.X, case.X_test])
    y = np.concatenate([case.y, case.y_test])
    n_more = 7 if name == "eight_labels" else 2
    sums = (X - X.mean(axis=0)) / X.std(axis=0) @ rng.normal(size=(X.shape[1], n_more))
    sums = sums / sums.std(axis=0) + 0.3 * rng.normal(size=sums.shape)
    outputs = np.column_stack([y, sums > 0] if case.classify else [y / y.std(), sums])
    return case._replace(y=outputs[: len(case.y)], y_test=outputs[len(case.y) :])


def raw_case(table: str, args: argparse.Namespace) -> Case:
    """A frame with its text as text, as `read_csv` gives it."""
    frame, y = cases.load_table(table, args.data, scale=args.scale)
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("category"), "str"))
    X, X_test, y, y_test = train_test_split(frame, y, test_size=0.2, shuffle=False)
    return Case(X, y, X_test, y_test)


def text_encoder(frame: pd.DataFrame) -> Any:
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-1)
    text = list(frame.select_dtypes(exclude="number"))
    return make_column_transformer((encoder, text), remainder="passthrough")


def forest_entrant(
    library: Any, setting: Setting, case: Case, args: argparse.Namespace, weights: Any = None
) -> Entrant:
    kind = getattr(library, setting.family + ("Classifier" if case.classify else "Regressor"))
    forest = kind(args.trees, n_jobs=args.threads, random_state=0, **setting.parameters)
    options = {} if weights is None else {"sample_weight": weights}
    if library is not fastforest and isinstance(case.X, pd.DataFrame):
        forest = make_pipeline(text_encoder(case.X), forest)
        options = {f"{forest.steps[-1][0]}__{name}": value for name, value in options.items()}

    def score(model: Any) -> float:
        predicted = model.predict(case.X_test)
        if setting.parameters.get("criterion") == "poisson":
            return d2_tweedie_score(case.y_test, predicted, power=1)
        return float(np.mean(predicted == case.y_test)) if case.classify else r2_score(case.y_test, predicted)

    return Entrant(lambda: sklearn.clone(forest).fit(case.X, case.y, **options), score)


def in_turns(entrants: list[Entrant], limits: Limits) -> tuple[list[float], list[float]]:
    """Each entrant's median seconds and its score. They take turns, so that a slow minute costs them all alike."""
    runs: list[list[float]] = [[] for _ in entrants]
    scores = []
    while not runs[0] or len(runs[0]) < limits.repeats and sum(map(sum, runs)) < limits.budget:
        for entrant, seconds in zip(entrants, runs, strict=True):
            run = run_once(entrant.fit)
            seconds.append(run.seconds)
            if len(seconds) == 1:
                scores.append(entrant.score(run.result))
            del run
    return list(map(median, runs)), scores


def load_setting(name: str, args: argparse.Namespace) -> tuple[Case, np.ndarray | None]:
    """A setting's rows, and their weights if it has any."""
    table = SETTINGS[name].table
    if name == "sparse":
        return word_counts(scaled(15_000, args.scale)), None
    if name == "weighted_poisson":
        case = raw_case(table, args)
        years, test_years = (X.pop("Exposure").to_numpy() for X in (case.X, case.X_test))
        return case._replace(y=case.y / years, y_test=case.y_test / test_years), years
    case = cases.load(table, args.data, scale=args.scale)
    return with_several_outputs(case, name) if name in ("three_outputs", "eight_labels") else case, None


def compare_settings(names: list[str], args: argparse.Namespace, limits: Limits) -> None:
    rows, ratios = [], []
    for name in names:
        setting = SETTINGS[name]
        if name != "sparse" and not cases.available([setting.table], args.data):
            continue
        case, weights = load_setting(name, args)
        entrants = [forest_entrant(library, setting, case, args, weights) for library in (fastforest, sklearn.ensemble)]
        if setting.family == "ExtraTrees":
            entrants.append(forest_entrant(fastforest, Setting(setting.table), case, args))
        seconds, scores = in_turns(entrants, limits)
        ratios.append(seconds[1] / seconds[0])
        against_own = times(seconds[2] / seconds[0]) if len(seconds) > 2 else ""
        rows.append([name, setting.table, *map(cell, seconds[:2], scores), times(ratios[-1]), against_own])
        print(", ".join(rows[-1]), flush=True)
    if rows:
        header = ["setting", "table", OURS, BASELINE, "speed-up", "over our random forest"]
        print_table(f"{args.trees} trees: geometric mean {times(geometric_mean(ratios))}", header, rows)


def compare_frames(args: argparse.Namespace, limits: Limits) -> None:
    args = argparse.Namespace(**vars(args) | {"trees": 2 * args.trees})
    rows, ratios = [], []
    for table in cases.available(TABLES, args.data):
        case, setting = raw_case(table, args), Setting(table)
        encoder = text_encoder(case.X).fit(case.X)
        codes = case._replace(X=encoder.transform(case.X), X_test=encoder.transform(case.X_test))
        pairs = (fastforest, case), (sklearn.ensemble, case), (fastforest, codes)
        seconds, scores = in_turns([forest_entrant(library, setting, data, args) for library, data in pairs], limits)
        ratios.append(seconds[1] / seconds[0])
        rows.append([table, *map(cell, seconds, scores), times(ratios[-1]), f"{seconds[0] / seconds[2]:.2f}"])
        print(", ".join(rows[-1]), flush=True)
    if rows:
        header = ["table", OURS, f"{BASELINE} behind an encoder", f"{OURS} on codes", "speed-up", "frame / codes"]
        print_table(f"Raw frames, {args.trees} trees: geometric mean {times(geometric_mean(ratios))}", header, rows)


def library_entrant(name: str, case: Case, args: argparse.Namespace, **parameters: Any) -> Entrant:
    library = LIBRARIES[name](case.classify, trees=args.trees, threads=args.threads, **parameters)
    data = library.training_data(case.X, case.y)
    return Entrant(lambda: library.fit(data), lambda model: held_out_score(library, model, case))


def compare_oblique(args: argparse.Namespace, limits: Limits) -> None:
    rows = []
    for table in cases.available(OBLIQUE_TABLES, args.data) if installed(["YDF"]) else []:
        case = cases.load(table, args.data, scale=args.scale)
        # Without a normalisation, YDF would add up columns of very different scales.
        theirs = {"split_axis": "SPARSE_OBLIQUE", "sparse_oblique_normalization": "MIN_MAX"}
        entrants = [library_entrant(OURS, case, args, oblique=True), library_entrant("YDF", case, args, **theirs)]
        seconds, scores = in_turns(entrants, limits)
        rows.append([table, *map(cell, seconds, scores), times(seconds[1] / seconds[0])])
    if rows:
        print_table(f"Oblique splits, {args.trees} trees", ["table", OURS, "YDF", "speed-up"], rows)


def cell(seconds: float, score: float) -> str:
    return f"{duration(seconds)}, {score:.4f}"


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__, trees=50)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="raw frames get twice the trees")
    args = parser.parse_args(argv)
    limits = Limits(args.repeats, args.budget)
    print(f"{args.threads} threads, on {machine()}. A cell has the median fit time and the held-out score.")
    compare_settings([name for name in args.only if name in SETTINGS], args, limits)
    if "frames" in args.only:
        compare_frames(args, limits)
    if "oblique" in args.only:
        compare_oblique(args, limits)


if __name__ == "__main__":
    main()
