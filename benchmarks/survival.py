"""`RandomSurvivalForest` beside scikit-survival and grf: held-out C and Brier score, size, and fit time."""

import argparse
import math
import pickle
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.integrate import trapezoid

import fastforest as ff
from benchmarks.cases import ordinal_codes
from benchmarks.measure import Limits, repeat, run_once
from benchmarks.options import make_parser
from benchmarks.peers import Job, Peer, Results, add_peer_options
from benchmarks.report import duration, machine, megabytes, print_table, times

SPLITS = {"veteran": 20, "rotterdam": 3, "unemployment": 3, "flchain": 1, "support2": 1, "hard_drives": 1}
MAX_ROWS = 7_500  # The training rows of a comparison. scikit-survival needs 6 GB for so many.
OUTCOME = ["event", "time"]
OURS = "fastforest"


class Split(NamedTuple):
    train: pd.DataFrame
    test: pd.DataFrame

    @property
    def times(self) -> np.ndarray:
        """Where the Brier score is taken."""
        return np.unique(np.linspace(*np.quantile(self.test["time"], [0.1, 0.9]), 50))

    def job(self, settings: dict[str, float], *, predicts: bool = True) -> Job:
        """The peers get categories as their codes, and missing values as they are."""
        X = ordinal_codes(pd.concat([self.train, self.test]).drop(columns=OUTCOME)).to_numpy(float)
        arrays = {"x": X[: len(self.train)], "y": self.train["time"], "event": self.train["event"]}
        return Job(arrays | ({"x_test": X[len(self.train) :], "times": self.times} if predicts else {}), settings)


def read_tables(args: argparse.Namespace) -> Iterator[tuple[str, pd.DataFrame]]:
    for name in args.cases:
        if (path := args.data / "survival" / f"{name}.parquet").exists():
            yield name, pd.read_parquet(path).sample(frac=args.scale, random_state=0)
        else:
            print(f"Skipping {name}: {path} does not exist.")


def split_table(frame: pd.DataFrame, seed: int) -> Split:
    frame, n_train = frame.sample(frac=1, random_state=seed), min(int(0.8 * len(frame)), MAX_ROWS)
    return Split(frame[:n_train], frame[n_train : n_train + MAX_ROWS])


def fit(frame: pd.DataFrame, args: argparse.Namespace, seed: int = 0, **parameters: Any) -> Any:
    forest = ff.RandomSurvivalForest(args.trees, random_state=seed, **{"n_jobs": args.threads} | parameters)
    return forest.fit(frame.drop(columns=OUTCOME), frame[OUTCOME])


def our_results(split: Split, args: argparse.Namespace, seed: int, **parameters: Any) -> Results:
    forest, X = fit(split.train, args, seed, **parameters), split.test.drop(columns=OUTCOME)
    survival = forest.predict_survival_function(X, return_array=True, times=split.times)
    return {"risk": forest.predict(X), "survival": survival, "bytes": np.array(len(pickle.dumps(forest)))}


def integrated_brier_score(split: Split, survival: np.ndarray) -> float:
    """Graf et al. (1999): each row that is still known counts by the inverse of its chance to be uncensored."""
    known, codes = np.unique(split.train["time"], return_inverse=True)
    censored, leaving = np.bincount(codes, split.train["event"] == 0), np.bincount(codes)
    at_risk = len(codes) - leaving.cumsum() + censored  # An event comes before a censoring at the same time.
    uncensored = np.append(1.0, np.cumprod(1 - censored / np.maximum(at_risk, 1)))
    weights = np.divide(1, uncensored, out=np.zeros(len(uncensored)), where=uncensored > 0)
    time, event, grid = split.test["time"].to_numpy()[:, None], split.test["event"].to_numpy()[:, None], split.times
    errors = np.where(
        time > grid,
        (1 - survival) ** 2 * weights[np.searchsorted(known, grid, side="right")],
        event * survival**2 * weights[np.searchsorted(known, time, side="right")],
    )
    return float(trapezoid(errors.mean(axis=0), grid) / (grid[-1] - grid[0]))


def figures(split: Split, found: Results) -> tuple[float, float, float]:
    concordance = ff.concordance_index(split.test["event"], split.test["time"], found["risk"])
    brier = integrated_brier_score(split, found["survival"].reshape(len(split.test), -1))
    return concordance, brier, found["bytes"].item()


def peers_of(args: argparse.Namespace) -> tuple[Peer, Peer]:
    scikit_survival = Peer("scikit-survival", args.peer_python, "run_python.py", "scikit_survival")
    return scikit_survival, Peer("grf", args.rscript, "run_grf.R", "grf_survival")


def entrants(args: argparse.Namespace) -> dict[str, tuple[Peer, dict[str, float]]]:
    """The peers with their defaults, but for the number of trees.

    By default, each side of a cut in grf needs as many events as 5% of the node's rows, so it cannot split a table of
    rare events. It therefore also runs without that rule, and without honesty, which often scores better.
    """
    (scikit_survival, grf), found = peers_of(args), {}
    if scikit_survival.is_installed():
        found["scikit-survival"] = scikit_survival, {"n_estimators": args.trees, "random_state": 0}
    if grf.is_installed():
        settings = {"num.trees": args.trees, "seed": 1, "fast.logrank": 1}
        found |= {"grf": (grf, settings), "grf, unrestricted": (grf, settings | {"honesty": 0, "alpha": 0})}
    return found


def scores(args: argparse.Namespace) -> None:
    peers, by_table = entrants(args), {}
    for table, frame in read_tables(args):
        splits = [split_table(frame, seed) for seed in range(SPLITS.get(table, 1))]
        results = {OURS: [our_results(split, args, seed) for seed, split in enumerate(splits)]}
        for name, (peer, settings) in peers.items():
            results[name] = peer.run([split.job(settings) for split in splits], args.keep)
        by_table[table] = [np.mean(list(map(figures, splits, found)), axis=0) for found in results.values()]
    if by_table:
        by_table["mean"] = list(np.mean(list(by_table.values()), axis=0))
    rows = [
        [table, *(f"{concordance:.4f}, {brier:.4f}, {megabytes(size)}" for concordance, brier, size in found)]
        for table, found in by_table.items()
    ]
    title = f"Held-out C, integrated Brier score and pickled size: {args.trees} trees on at most {MAX_ROWS:,} rows"
    print_table(title, ["table", OURS, *peers], rows)


def speed(args: argparse.Namespace) -> None:
    """Each peer against our forest with that peer's sample, leaf size and number of columns drawn.

    grf has `alpha=0`, since that is a further limit on the size of its leaves.
    """
    peers, limits, rows = (
        [peer for peer in peers_of(args) if peer.is_installed()],
        Limits(args.repeats, args.budget),
        [],
    )
    for table, frame in read_tables(args):
        split, n_drawn = split_table(frame, 0), math.isqrt(frame.shape[1] - len(OUTCOME))
        like_grf = {"replace": False, "max_samples": 0.5, "min_samples_leaf": 15, "max_features": n_drawn}
        grf_settings = {"num.trees": args.trees, "seed": 1, "fast.logrank": 1, "honesty": 0, "mtry": n_drawn}
        like_scikit_survival = {"min_samples_leaf": 3, "max_features": n_drawn}
        pairs = {
            "scikit-survival": (like_scikit_survival, {"n_estimators": args.trees, "random_state": 0}),
            "grf": (like_grf, grf_settings | {"sample.fraction": 0.5, "min.node.size": 15, "alpha": 0}),
        }
        row = [table, duration(fit_seconds(split.train, args, limits))]
        for peer in peers:
            parameters, settings = pairs[peer.name]
            ours = fit_seconds(split.train, args, limits, **parameters)
            theirs = peer.run([split.job(settings, predicts=False)])[0]["seconds"].item()
            row.append(f"{duration(theirs)} against {duration(ours)}: {times(theirs / ours)}")
        rows.append(row)
    title = f"A fit of {args.trees} trees, on one thread of {machine()}"
    print_table(title, ["table", "fastforest's defaults", *(peer.name for peer in peers)], rows)


def fit_seconds(frame: pd.DataFrame, args: argparse.Namespace, limits: Limits, **parameters: Any) -> float:
    return repeat(lambda: fit(frame, args, n_jobs=1, **parameters), limits)["seconds"]


def growth(args: argparse.Namespace) -> None:
    limits, rows = Limits(args.repeats, args.budget), []
    for table, frame in read_tables(args):
        forest, _, peak = run_once(lambda frame=frame: fit(frame, args, n_jobs=1))  # type: ignore[misc]
        whole, tenth = (fit_seconds(each, args, limits) for each in (frame, frame[: max(len(frame) // 10, 20)]))
        sizes = megabytes(peak), megabytes(len(pickle.dumps(forest)))
        rows.append([table, f"{len(frame):,}", duration(whole), times(whole / tenth), *sizes])
    header = ["table", "rows", "fit", "over a tenth of the rows", "peak memory", "pickled"]
    print_table(f"Whole tables, on one thread of {machine()}", header, rows)


PARTS = {"scores": scores, "speed": speed, "growth": growth}


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = make_parser(__doc__, cases=list(SPLITS))
    add_peer_options(parser, list(PARTS))
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    args = parse(argv)
    for part in args.only:
        PARTS[part](args)


if __name__ == "__main__":
    main()
