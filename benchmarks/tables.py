"""Raw frames with categories and missing values: cross-validated AUC, log loss or R², and fit time."""

import argparse
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, StratifiedKFold

from benchmarks import cases
from benchmarks.cases import Case
from benchmarks.libraries import BASELINE, LIBRARIES, OURS, Library, installed, score_shares, share_metric
from benchmarks.measure import in_fresh_process, run_once
from benchmarks.options import add_own_table_options, forest_settings_of, make_parser, positive, reading_of
from benchmarks.report import duration, print_table, times
from benchmarks.trial import held_out_score

TABLES = ["adult", "bank_marketing", "amazon_access", "ames", "diamonds"]
ENTRANTS = [OURS, BASELINE, "YDF"]


def metric_of(y: np.ndarray) -> str:
    return "R²" if y.dtype.kind == "f" else share_metric(y)


def fit_fold(library: Library, case: Case) -> tuple[float, float]:
    """The held-out score and the seconds of the fit."""
    data = library.training_data(case.X, case.y)
    model, seconds, _ = run_once(lambda: library.fit(data))
    if not case.classify:
        return held_out_score(library, model, case), seconds
    return score_shares(library.shares(model, library.test_data(model, case.X_test)), case), seconds


def cross_validate(name: str, frame: pd.DataFrame, y: np.ndarray, args: argparse.Namespace) -> dict[str, Any]:
    classify = metric_of(y) != "R²"
    frame, folds = frame if name == OURS else cases.plain_columns(frame), []
    for seed in range(args.seeds):
        library = LIBRARIES[name](classify, seed=seed, **forest_settings_of(args))
        splitter = (StratifiedKFold if classify else KFold)(args.folds, shuffle=True, random_state=seed)
        for train, test in splitter.split(frame, y):
            folds.append(fit_fold(library, Case(frame.iloc[train], y[train], frame.iloc[test], y[test])))
    scores, seconds = zip(*folds, strict=True)
    return {"score": np.mean(scores), "fit": np.median(seconds)}


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__, cases=TABLES, timed=False)
    add_own_table_options(parser)
    parser.add_argument("--libraries", nargs="+", choices=ENTRANTS, default=ENTRANTS, help="who takes part")
    parser.add_argument("--folds", type=positive(int), default=5, help="folds of one cross-validation")
    parser.add_argument("--seeds", type=positive(int), default=3, help="cross-validations")
    args = parser.parse_args(argv)
    entrants = installed(args.libraries)
    peers = [name for name in entrants if name != OURS] if OURS in entrants else []
    rows = []
    for table in cases.available(args.cases, args.data):
        try:
            frame, y = cases.load_table(table, args.data, **reading_of(args))
        except cases.UnfitTable as error:
            parser.error(str(error))
        results = {name: in_fresh_process(cross_validate, name, frame, y, args) for name in entrants}
        row = [table, metric_of(y), *(f"{each['score']:.4f} in {duration(each['fit'])}" for each in results.values())]
        if peers:
            sign = -1 if metric_of(y) == "log loss" else 1
            row.append(f"{min(sign * (results[OURS]['score'] - results[peer]['score']) for peer in peers):+.4f}")
            row.append(times(min(results[peer]["fit"] for peer in peers) / results[OURS]["fit"]))
        rows.append(row)
        print(", ".join(row), flush=True)
    header = [
        "table",
        "metric",
        *entrants,
        *(["better than the best peer by", "over the fastest peer"] if peers else []),
    ]
    title = f"{args.trees} trees, {args.folds} folds, {args.seeds} seeds: mean score and median fit time"
    print_table(title, header, rows)


if __name__ == "__main__":
    main()
