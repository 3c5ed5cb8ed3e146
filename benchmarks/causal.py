"""`CausalForest` against known effects, beside grf and EconML: errors, coverage, randomised trials and fit times."""

import argparse
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm

import fastforest as ff
from benchmarks.causal_designs import DESIGNS, Table, no_effect, simulate, smooth_effect
from benchmarks.measure import Limits, repeat
from benchmarks.options import make_parser, positive
from benchmarks.peers import Job, Peer, add_peer_options
from benchmarks.report import duration, machine, print_table, times

ROWS, COLUMNS = 5_000, 10
COVERAGE_ROWS, COVERAGE_COLUMNS, COVERAGE_POINTS = 1_000, 4, 200
Z_95 = norm.ppf(0.975)


def grf_of(args: argparse.Namespace) -> Peer:
    return Peer("grf", args.rscript, "run_grf.R", "grf_causal")


def job_of(table: Table, settings: dict[str, float], X_test: np.ndarray | None = None) -> Job:
    arrays = {"x": table.X, "y": table.y, "treatment": table.treatment}
    return Job(arrays if X_test is None else arrays | {"x_test": X_test}, settings)


def fit(table: Table, args: argparse.Namespace, seed: int, n_jobs: int | None = None) -> Any:
    forest = ff.CausalForest(args.trees, n_jobs=n_jobs or args.threads, random_state=seed)
    return forest.fit(table.X, table.y, treatment=table.treatment)


def read_table(name: str, args: argparse.Namespace) -> pd.DataFrame | None:
    if (path := args.data / "causal" / f"{name}.parquet").exists():
        return pd.read_parquet(path)
    print(f"Skipping {name}: {path} does not exist.")
    return None


def rmse(found: np.ndarray, truth: np.ndarray) -> float:
    return float(np.sqrt(np.mean((found - truth) ** 2)))


def error_tables(args: argparse.Namespace) -> dict[str, list[Table]]:
    n_rows = int(ROWS * args.scale)
    tables = {each.__name__: [simulate(each, n_rows, COLUMNS, seed) for seed in range(args.seeds)] for each in DESIGNS}
    if (ihdp := read_table("ihdp", args)) is not None:
        tables["ihdp"] = [
            Table(rows.filter(regex=r"^x").to_numpy(float), *rows[["target", "treatment", "effect"]].to_numpy(float).T)
            for _, rows in ihdp.groupby("replication")
        ]
    return tables


def grf_jobs(tables: list[Table], points: np.ndarray | None = None) -> list[Job]:
    """With grf's defaults, which are 2,000 trees."""
    return [job_of(table, {"seed": seed + 1}, points) for seed, table in enumerate(tables)]


def errors(args: argparse.Namespace) -> None:
    grf, rows, ratios = grf_of(args), [], []
    has_grf = grf.is_installed()
    for name, tables in error_tables(args).items():
        ours = np.mean([rmse(fit(each, args, seed).oob_prediction_, each.effect) for seed, each in enumerate(tables)])
        rows.append([name, len(tables), f"{ours:.3f}", "-", "-"])
        if has_grf:
            results = zip(grf.run(grf_jobs(tables), args.keep), tables, strict=True)
            theirs = np.mean([rmse(found["oob_effect"], table.effect) for found, table in results])
            ratios.append(ours / theirs)
            rows[-1][3:] = f"{theirs:.3f}", f"{ratios[-1]:.3f}"
    if ratios:
        rows.append(["geometric mean", "", "", "", f"{geometric_mean(ratios):.3f}"])
    print_table("RMSE of the out-of-bag effects", ["design", "tables", "fastforest", "grf", "ratio"], rows)


def coverage_tables(design: Any, args: argparse.Namespace) -> tuple[list[Table], Table]:
    """The training tables, and the new rows at which the intervals are checked."""
    n_rows = int(COVERAGE_ROWS * args.scale)
    tables = [simulate(design, n_rows, COVERAGE_COLUMNS, 1000 + seed) for seed in range(args.tables)]
    return tables, simulate(design, COVERAGE_POINTS, COVERAGE_COLUMNS, 999)


def coverage(args: argparse.Namespace) -> None:
    grf, rows = grf_of(args), []
    has_grf = grf.is_installed()
    for design in (no_effect, smooth_effect):
        tables, points = coverage_tables(design, args)
        true_average = simulate(design, 1_000_000, 2, 0).effect.mean()
        intervals: dict[str, list] = {"fastforest": []}
        for seed, table in enumerate(tables):
            forest = fit(table, args, seed)
            by_row = forest.predict_interval(points.X, coverage=0.95)
            intervals["fastforest"].append((by_row.T, forest.average_effect().interval(0.95)))
        if has_grf:
            arms = np.array([-Z_95, Z_95])
            intervals["grf"] = [
                (
                    each["effect"] + np.outer(arms, np.sqrt(each["variance"])),
                    each["average"][0] + arms * each["average"][1],
                )
                for each in grf.run(grf_jobs(tables, points.X), args.keep)
            ]
        for name, found in intervals.items():
            row = [design.__name__, name]
            for ends, truth in zip(zip(*found, strict=True), (points.effect, true_average), strict=True):
                lower, upper = np.moveaxis(np.array(ends), 1, 0)
                row += [f"{np.mean((lower <= truth) & (truth <= upper)):.1%}", f"{np.mean(upper - lower):.3f}"]
            rows.append(row)
    header = ["design", "library", "rows covered", "width", "averages covered", "width"]
    print_table(f"95% intervals over {args.tables} tables of {len(tables[0].y):,} rows", header, rows)


def trials(args: argparse.Namespace) -> None:
    frames, rows = {}, []
    if (lalonde := read_table("lalonde_nsw", args)) is not None:
        frames["lalonde_nsw"] = lalonde
    if (hillstrom := read_table("hillstrom", args)) is not None:
        for arm in sorted(set(hillstrom["treatment"]) - {"No E-Mail"}):
            pair = hillstrom[hillstrom["treatment"].isin([arm, "No E-Mail"])].sample(frac=args.scale, random_state=0)
            frames[f"hillstrom, {arm}"] = pair.assign(treatment=pair["treatment"] == arm)
    for name, frame in frames.items():
        table = Table(frame.drop(columns=["target", "treatment"]), frame["target"], frame["treatment"], np.empty(0))
        average, by_arm = fit(table, args, 0).average_effect(), frame.groupby("treatment")["target"]
        difference, error = by_arm.mean().diff().iloc[-1], np.sqrt((by_arm.sem() ** 2).sum())
        distance = abs(average.estimate - difference) / min(error, average.std_error)
        figures = (average.estimate, average.std_error, difference, error)
        rows.append([name, *(f"{figure:.4g}" for figure in figures), f"{distance:.2f}"])
    header = ["trial", "average", "its error", "difference of means", "its error", "errors apart"]
    print_table("Randomised trials, with the propensity estimated", header, rows)


def speed(args: argparse.Namespace) -> None:
    n_rows, limits = int(ROWS * args.scale), Limits(args.repeats, args.budget)
    table, large = (simulate(smooth_effect, size, COLUMNS, 0) for size in (n_rows, 10 * n_rows))
    points = simulate(smooth_effect, 1_000, COLUMNS, 999)
    ours = repeat(lambda: fit(table, args, 0, n_jobs=1), limits)["seconds"]
    rows = [["fastforest", duration(ours), "", f"{rmse(fit(table, args, 0).predict(points.X), points.effect):.3f}"]]
    econml = Peer("EconML", args.peer_python, "run_python.py", "econml")
    for peer, settings in [
        (grf_of(args), {"num.trees": args.trees, "seed": 1}),
        (econml, {"n_estimators": -(-args.trees // 4) * 4, "random_state": 0}),  # It takes only multiples of 4.
    ]:
        if peer.is_installed():
            (found,) = peer.run([job_of(table, settings, points.X)])
            seconds, error = found["seconds"].item(), rmse(found["effect"], points.effect)
            rows.append([peer.name, duration(seconds), times(seconds / ours), f"{error:.3f}"])
    seconds = repeat(lambda: fit(large, args, 0, n_jobs=1), Limits(1))["seconds"]
    rows.append(["fastforest, ten times the rows", duration(seconds), times(seconds / ours), ""])
    title = f"A fit of {args.trees} trees to {n_rows:,} x {COLUMNS}, on one thread of {machine()}"
    print_table(title, ["library", "fit", "times fastforest's", "RMSE"], rows)


PARTS = {"errors": errors, "coverage": coverage, "trials": trials, "speed": speed}


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = make_parser(__doc__, trees=1000)
    add_peer_options(parser, list(PARTS))
    parser.add_argument("--seeds", type=positive(int), default=1, help="tables of each design, for the errors")
    parser.add_argument("--tables", type=positive(int), default=100, help="tables of each design, for the coverage")
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    args = parse(argv)
    for part in args.only:
        PARTS[part](args)


if __name__ == "__main__":
    main()
