"""Error and time of ForestImputer beside IterativeImputer and miceforest, on tables with a fifth of the cells blank."""

import argparse
import importlib.util
import io
import json
import warnings
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd

import fastforest as ff
from benchmarks import cases
from benchmarks.measure import in_fresh_process, run_once
from benchmarks.options import count_or_share, positive
from benchmarks.report import duration, machine, megabytes, print_table, times, write_json

OURS = "fastforest"
PEERS = {"IterativeImputer": "sklearn", "miceforest": "miceforest"}
BLANK = 0.2
MICE_ROUNDS = 5  # miceforest has no default, and its manual uses up to five.

Results = dict[str, dict[str, dict[str, float]]]  # by table and entrant


def blank_table(name: str, folder: Path, n_rows: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Some rows of a table with its target, and the same with cells blanked at random. Numbers become floats."""
    frame = pd.read_parquet(folder / f"{name}.parquet").sample(frac=1, random_state=0).head(n_rows)
    frame = cases.plain_columns(frame.reset_index(drop=True))
    whole = frame.apply(lambda c: c.cat.remove_unused_categories() if c.dtype == "category" else c.astype(float))
    return whole, whole.mask(np.random.default_rng(0).random(whole.shape) < BLANK)


def fill_by_fastforest(blanked: pd.DataFrame, args: argparse.Namespace) -> pd.DataFrame:
    return ff.ForestImputer(n_jobs=1, random_state=0).fit_transform(blanked)


def fill_by_scikit_learn(blanked: pd.DataFrame, args: argparse.Namespace) -> pd.DataFrame:
    """IterativeImputer takes only numbers, so levels go in as codes, and come back as the nearest code."""
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    codes = blanked.apply(lambda c: c.cat.codes.where(c.notna()) if c.dtype == "category" else c)
    forest = RandomForestRegressor(max_features=args.peer_features, random_state=0)
    imputer = IterativeImputer(forest, keep_empty_features=True, random_state=0)
    filled = pd.DataFrame(imputer.fit_transform(codes.to_numpy(float, copy=True)), columns=blanked.columns)
    for name in blanked.select_dtypes("category"):
        filled[name] = pd.Categorical.from_codes(filled[name].round().astype(int), dtype=blanked[name].dtype)
    return filled


def fill_by_miceforest(blanked: pd.DataFrame, args: argparse.Namespace) -> pd.DataFrame:
    """It fills in its predictions. Its default, a draw from similar rows, has more error and fails on some levels."""
    import miceforest

    # LightGBM refuses some characters in names, and miceforest a level that no row has.
    plain = blanked.apply(lambda c: c.cat.remove_unused_categories() if c.dtype == "category" else c)
    plain.columns = [f"x{j}" for j in range(plain.shape[1])]
    kernel = miceforest.ImputationKernel(plain, mean_match_candidates=0, random_state=0)
    kernel.mice(MICE_ROUNDS, num_threads=1)
    return kernel.complete_data().set_axis(blanked.columns, axis=1)


ENTRANTS = {OURS: fill_by_fastforest, "IterativeImputer": fill_by_scikit_learn, "miceforest": fill_by_miceforest}


def errors_of(filled: pd.DataFrame, whole: pd.DataFrame, blanked: pd.DataFrame) -> dict[str, float]:
    """On the blanked cells: the mean over columns of the RMSE in standard deviations, and the share of wrong levels."""
    numbers, levels = [], []
    for name, true in whole.items():
        hidden = blanked[name].isna() & true.notna()
        if true.dtype == "category":
            levels.extend(filled[name][hidden].astype(object) != true[hidden].astype(object))
        elif hidden.any() and true.std() > 0:
            numbers.append(np.sqrt(np.mean(np.square((filled[name] - true)[hidden].to_numpy()))) / true.std())
    return {"numbers": float(np.mean(numbers or np.nan)), "levels": float(np.mean(levels or np.nan))}


def warm_up(blanked: pd.DataFrame, args: argparse.Namespace) -> None:
    """Compile or load the kernels."""
    ff.ForestImputer(4, max_iter=2, n_jobs=1).fit_transform(blanked)


def measure(entrant: str, table: str, args: argparse.Namespace) -> dict[str, float]:
    whole, blanked = blank_table(table, args.data, args.rows)
    with warnings.catch_warnings(action="ignore"):
        if entrant == OURS:
            warm_up(blanked, args)
        start = process_time()
        filled = ENTRANTS[entrant](blanked, args)
    return {"seconds": process_time() - start} | errors_of(filled, whole, blanked)


def measure_growth(table: str, n_rows: int, args: argparse.Namespace) -> dict[str, float]:
    """One fit in a process of its own, with its peak memory and the bytes of its forests in a file."""
    blanked = blank_table(table, args.data, n_rows)[1]
    warm_up(blanked.head(args.rows), args)
    start, imputer = process_time(), ff.ForestImputer(n_jobs=1, random_state=0)
    peak = run_once(lambda: imputer.fit_transform(blanked)).peak_bytes
    seconds = process_time() - start
    ff.save(imputer, file := io.BytesIO())
    return {"rows": len(blanked), "seconds": seconds, "peak": peak, "file": file.tell(), "rounds": imputer.n_iter_}


def print_growth(table: str, args: argparse.Namespace) -> None:
    small, large = (in_fresh_process(measure_growth, table, n_rows, args) for n_rows in (args.rows, 10 * args.rows))
    rows = [
        [f"{run['rows']:,}", run["rounds"], duration(run["seconds"]), megabytes(run["peak"]), megabytes(run["file"])]
        for run in (small, large)
    ]
    ratios = [times(large[key] / small[key]) for key in ("rows", "seconds", "peak", "file")]
    header = ["rows", "rounds", "processor time", "peak memory", "file"]
    print_table(f"Growth on {table}; the target is 15x the time", header, [*rows, [ratios[0], "", *ratios[1:]]])


def print_results(results: Results) -> None:
    rows = []
    for table, found in results.items():
        for entrant in filter(found.get, ENTRANTS):
            own = found[entrant]
            ratio = times(own["seconds"] / found[OURS]["seconds"]) if OURS in found else "-"
            rows.append(
                [table, entrant, f"{own['numbers']:.3f}", f"{own['levels']:.1%}", duration(own["seconds"]), ratio]
            )
    header = ["table", "imputer", "NRMSE", "wrong levels", "processor time", "against fastforest"]
    print_table(f"One thread of {machine()}; the targets are the least error, and 10x the quicker peer", header, rows)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("--cases", nargs="+", default=["diamonds", "adult", "ames"], metavar="CASE", help="names of tables")
    add("--data", type=Path, default=cases.DATA, metavar="FOLDER", help="holds CASE.parquet")
    add("--entrants", nargs="+", choices=list(ENTRANTS), default=list(ENTRANTS), help="what is measured")
    add("--rows", type=positive(int), default=5_000, help="most rows of a table")
    add(
        "--peer-features",
        type=lambda text: text if text == "sqrt" else count_or_share(text),
        default=1.0,
        help="max_features of scikit-learn's forest; sqrt is missForest's, and several times as quick",
    )
    add("--growth", nargs="*", default=["diamonds"], metavar="CASE", help="tables to fit on ten times the rows too")
    add("--output", type=Path, metavar="JSON", help="keeps the results; a later run repeats only fastforest's")
    args = parser.parse_args(argv)
    for name in [name for name in args.entrants if name in PEERS and not importlib.util.find_spec(PEERS[name])]:
        print(f"Skipping {name}: it is not installed.")
        args.entrants = [other for other in args.entrants if other != name]
    results: Results = json.loads(args.output.read_text()) if args.output and args.output.exists() else {}
    for table in cases.available(args.cases, args.data):
        found = results.setdefault(table, {})
        for entrant in args.entrants:
            if entrant == OURS or entrant not in found:
                found[entrant] = measure(entrant, table, args)
                write_json(results, args.output)
    print_results(results)
    for table in cases.available(args.growth, args.data) if args.growth else ():
        print_growth(table, args)


if __name__ == "__main__":
    main()
