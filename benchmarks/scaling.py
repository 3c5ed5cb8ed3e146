"""One big machine: time and memory as the rows grow, and on wide, many-class and sparse data."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import sparse

from benchmarks import cases
from benchmarks.cases import Case, scaled
from benchmarks.chart import COLOURS, FAINT
from benchmarks.libraries import BASELINE, LIBRARIES, OURS
from benchmarks.measure import Limits, in_fresh_process, repeat, run_once
from benchmarks.options import make_parser, positive
from benchmarks.report import machine, megabytes, print_table, times, timing
from benchmarks.trial import fit_and_score, held_out_score, warm_up

# scikit-learn keeps 8 kB a node for 1,000 classes, so 100 such trees would not fit in memory.
TREES = {"rows": 4, "threads": 64, "genes_singh2002": 100, "wide": 100, "classes": 10, "sparse": 10}


def normal_rows(n_rows: int, n_columns: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Two noisy classes with a curved border. X is drawn in float32, and nothing else is larger than a column."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns), np.float32)
    signal = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3:8].sum(axis=1) + rng.standard_normal(n_rows, np.float32)
    return X, (signal > 0).astype(int)


def wide_rows(n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    X, y = normal_rows(n_rows, 50_000, seed)
    X[:, -500:] += np.float32(0.3) * y[:, None].astype(np.float32)  # or a forest would rarely draw a useful column
    return X, y


def many_class_rows(n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    centres = np.random.default_rng(1000).normal(0, 2, (1000, 28)).astype(np.float32)
    y = np.arange(n_rows) % min(1000, n_rows // 5)
    return centres[y] + np.random.default_rng(seed).standard_normal((n_rows, 28), np.float32), y


def sparse_rows(n_rows: int, seed: int) -> tuple[Any, np.ndarray]:
    """100,000 columns at 0.05% density; the class says whether the first 2,000 outweigh the next 2,000."""
    rng = np.random.default_rng(seed)
    n_values = 50 * n_rows
    positions = (
        rng.integers(n_rows, size=n_values, dtype=np.int32),
        rng.integers(100_000, size=n_values, dtype=np.int32),
    )
    X = sparse.csr_array((rng.random(n_values, np.float32), positions), shape=(n_rows, 100_000))
    return X, (X[:, :2000].sum(axis=1) > X[:, 2000:4000].sum(axis=1)).astype(int)


def shape_case(name: str, args: argparse.Namespace) -> Case:
    generated = {"wide": (wide_rows, 2000), "classes": (many_class_rows, 20_000), "sparse": (sparse_rows, 100_000)}
    if name not in generated:
        return cases.load(name, args.data, scale=args.scale)
    draw, n_rows = generated[name]
    return Case(*draw(scaled(n_rows, args.scale), seed=0), *draw(scaled(n_rows // 4, args.scale), seed=1))


def measure_shape(library: str, name: str, args: argparse.Namespace) -> dict[str, Any]:
    case = shape_case(name, args)
    entrant = LIBRARIES[library](case.classify, trees=args.trees or TREES[name], threads=args.threads)
    return fit_and_score(entrant, case, Limits(args.repeats, args.budget)) | {"shape": case.X.shape}


def warm_on_rows(n_rows: int, *, trees: int, threads: int) -> tuple[Any, Case]:
    case = Case(*normal_rows(n_rows, 28, seed=0), *normal_rows(20_000, 28, seed=1))
    library = LIBRARIES[OURS](True, trees=trees, threads=threads)
    warm_up(library, case)
    return library, case


def measure_rows(n_rows: int, args: argparse.Namespace) -> dict[str, Any]:
    library, case = warm_on_rows(n_rows, trees=args.trees or TREES["rows"], threads=args.threads)
    forest, seconds, peak_bytes = run_once(lambda: library.fit((case.X, case.y)))
    model_bytes = sum(estimator.tree_.nbytes for estimator in forest.estimators_)
    score = held_out_score(library, forest, case)
    del forest
    return {
        "rows": n_rows,
        "fit": repeat(lambda: library.fit((case.X, case.y)), Limits(args.repeats, args.budget), first=seconds),
        "X_bytes": case.X.nbytes,
        "model_bytes": model_bytes,
        "scratch": (peak_bytes - model_bytes) / case.X.nbytes,
        "score": score,
    }


def measure_peak(n_rows: int, n_threads: int, args: argparse.Namespace) -> float:
    library, case = warm_on_rows(n_rows, trees=args.trees or TREES["threads"], threads=n_threads)
    return run_once(lambda: library.fit((case.X, case.y))).peak_bytes


def report_threads(args: argparse.Namespace) -> None:
    """More threads than cores take turns, but each still needs its own memory."""
    n_rows, few, many = scaled(10**6, args.scale), 4, 16
    low, high = (in_fresh_process(measure_peak, n_rows, n_threads, args) for n_threads in (few, many))
    header = [f"peak with {few} threads", f"with {many}", "bytes for each row and thread"]
    row = [megabytes(low), megabytes(high), f"{(high - low) / (many - few) / n_rows:.1f}"]
    print_table(f"threads: {n_rows:,} x 28, {args.trees or TREES['threads']} trees", header, [row])


def draw_rows(results: list[dict[str, Any]], title: str) -> Figure:
    rows = np.array([result["rows"] for result in results])
    seconds = [result["fit"]["seconds"] for result in results]
    figure = Figure(figsize=(9, 3.6), dpi=150, layout="constrained")
    time_ax, memory_ax = figure.subplots(1, 2)
    time_ax.loglog(rows, seconds, "o-", color=COLOURS[OURS], label=OURS)
    time_ax.loglog(rows, seconds[0] * rows / rows[0], ":", color=FAINT, label="in proportion to the rows")
    time_ax.set_ylabel("fit, seconds")
    time_ax.yaxis.set_major_formatter("{x:g}")
    time_ax.legend(frameon=False)
    memory_ax.semilogx(rows, [result["scratch"] for result in results], "o-", color=COLOURS[OURS])
    memory_ax.set_ylabel("peak memory beyond X and\nthe model, in multiples of X")
    memory_ax.set_ylim(0, 1.1 * memory_ax.get_ylim()[1])
    for ax in time_ax, memory_ax:
        ax.set_xlabel("rows")
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(alpha=0.25)
    figure.suptitle(title, size=10)
    return figure


def report_rows(args: argparse.Namespace) -> None:
    results: list[dict[str, Any]] = []
    rows = []
    for n_rows in sorted({scaled(count, args.scale) for count in args.rows}):
        result = in_fresh_process(measure_rows, n_rows, args)
        growth = "-"
        if results:
            slowdown = result["fit"]["seconds"] / results[-1]["fit"]["seconds"]
            growth = times(slowdown ** (1 / np.log10(n_rows / results[-1]["rows"])))
        results.append(result)
        sizes = megabytes(result["X_bytes"]), megabytes(result["model_bytes"]), f"{result['scratch']:.2f} X"
        rows.append([f"{n_rows:,}", timing(result["fit"]), growth, *sizes, f"{result['score']:.4f}"])
    title = f"{args.trees or TREES['rows']} trees, 28 float32 features, {args.threads} threads, {machine()}"
    print_table(title, ["rows", "fit", "time for 10x the rows", "X", "model", "peak beyond both", "accuracy"], rows)
    if args.plot:
        draw_rows(results, title).savefig(args.plot)


def report_shape(name: str, args: argparse.Namespace) -> None:
    results = {library: in_fresh_process(measure_shape, library, name, args) for library in (OURS, BASELINE)}
    ours, theirs = results.values()
    rows = [
        [library, timing(result["fit"]), megabytes(result["peak_bytes"]), f"{result['score']:.4f}"]
        for library, result in results.items()
    ]
    speedup = times(theirs["fit"]["seconds"] / ours["fit"]["seconds"])
    title = f"{name}: {ours['shape'][0]:,} x {ours['shape'][1]:,}, {args.trees or TREES[name]} trees, {speedup} as fast"
    print_table(title, ["library", "fit", "peak memory", "accuracy"], rows)


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(f"{__doc__} Without --trees, each part has its own number: {TREES}.", trees=None)
    parser.add_argument("--only", nargs="+", choices=TREES, default=list(TREES), help="the parts to run")
    parser.add_argument("--rows", nargs="+", type=positive(int), default=[10**5, 10**6, 10**7], help="sizes to fit")
    parser.add_argument("--plot", type=Path, metavar="PNG", help="where to draw time and memory against the rows")
    args = parser.parse_args(argv)
    for part in args.only:
        if part == "rows":
            report_rows(args)
        elif part == "threads":
            report_threads(args)
        elif part != "genes_singh2002" or cases.available([part], args.data):
            report_shape(part, args)


if __name__ == "__main__":
    main()
