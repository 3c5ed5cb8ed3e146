"""C45Classifier beside Weka's J48, both with their defaults on one thread: fit time, accuracy and the trees."""

import argparse
import re
import shutil
import subprocess
import tempfile
from difflib import SequenceMatcher
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import cases
from benchmarks.measure import Limits, repeat
from benchmarks.options import positive
from benchmarks.report import machine, print_table, times, timing
from fastforest import C45Classifier, Tree

CASES = ["adult", "bank_marketing", "letter", "magic", "electricity", "vehicle"]
WEKA = Path("/usr/share/java/weka.jar")  # Debian's weka
Branch = tuple[int, int, float | None]  # its depth, the column tested, and its weight if it is a leaf


def write_arff(path: Path, frame: pd.DataFrame, y: np.ndarray, n_classes: int) -> None:
    """Columns are named by position and levels by code, so nothing needs quoting."""
    table = frame.assign(target=pd.Categorical(y, range(n_classes)))
    header, columns = ["@relation case"], {}
    for j, (_, column) in enumerate(table.items()):
        if column.dtype == "category":
            header.append(f"@attribute x{j} {{{','.join(map(str, range(len(column.cat.categories))))}}}")
            columns[j] = column.cat.codes.astype("Int64").mask(column.isna())
        else:
            header.append(f"@attribute x{j} numeric")
            columns[j] = column.astype(float)
    path.write_text("\n".join([*header, "@data", pd.DataFrame(columns).to_csv(header=False, index=False, na_rep="?")]))


def run_j48(weka: Path, train: tuple, test: tuple, limits: Limits) -> tuple[dict[str, float], float, list[Branch]]:
    """The time of `buildClassifier` alone, the held-out accuracy, and the branches."""
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "train.arff"), Path(folder, "test.arff")
        for path, (frame, y) in zip(paths, (train, test), strict=True):
            write_arff(path, frame, y, max(train[1].max(), test[1].max()) + 1)
        command = ["java", "-cp", weka, Path(__file__).with_name("TimeJ48.java"), *paths, *map(str, limits)]
        runs, accuracy, text = subprocess.check_output(command, text=True).split("\n", 2)
    seconds = [float(run) for run in runs.split()]
    lines = re.findall(r"^([| ]*)x(\d+) [^:\n]*(?:: \d+ \(([\d.]+))?", text, re.MULTILINE)
    branches = [(bars.count("|"), int(column), float(weight) if weight else None) for bars, column, weight in lines]
    return {"seconds": median(seconds), "runs": len(seconds)}, float(accuracy), branches


def list_branches(tree: Tree) -> list[Branch]:
    """In the order that J48 prints them, and to its two decimals."""
    parent, depth = tree.ancestry()
    branches, pending = [], [0]
    while pending:
        node = pending.pop()
        is_leaf = tree.left[node] < 0
        if node:
            weight = round(float(tree.weight[node]) + 1e-9, 2) if is_leaf else None  # halves go up
            branches.append((int(depth[node]) - 1, int(tree.feature[parent[node]]), weight))
        if not is_leaf:
            pending += range(tree.right[node], tree.left[node] - 1, -1)
    return branches


def compare(name: str, args: argparse.Namespace) -> list[Any]:
    frame, y = cases.load_table(name, args.data, scale=args.scale)
    if y.dtype.kind == "f":
        raise SystemExit(f"{name} has a numeric target, and C4.5 predicts classes.")
    n_train, limits = int(0.8 * len(y)), Limits(args.repeats, args.budget)
    train, test = (frame[:n_train], y[:n_train]), (frame[n_train:], y[n_train:])
    model = C45Classifier()
    ours = repeat(lambda: model.fit(*train), limits)
    theirs, accuracy, branches = run_j48(args.weka, train, test, limits)
    matcher = SequenceMatcher(None, list_branches(model.tree_), branches, autojunk=False)
    n_same = sum(block.size for block in matcher.get_matching_blocks())
    return [
        f"{name} {n_train:,} x {frame.shape[1]}",
        timing(ours),
        timing(theirs),
        times(theirs["seconds"] / ours["seconds"]),
        f"{model.score(*test):.4f} / {accuracy:.4f}",
        f"{model.get_n_leaves()} / {sum(weight is not None for *_, weight in branches) or 1}",
        f"{n_same} of {len(branches)}",
    ]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("--cases", nargs="+", default=CASES, metavar="CASE", help="names, or paths of Parquet files")
    add("--data", type=Path, default=cases.DATA, metavar="FOLDER", help="holds CASE.parquet, with a column 'target'")
    add("--weka", type=Path, default=WEKA, metavar="JAR", help="Weka's classes")
    add("--scale", type=positive(float), default=1.0, help="share of the rows to keep, for a quick look")
    add("--repeats", type=positive(int), default=5, help="most runs of one measurement")
    add("--budget", type=positive(float), default=10.0, help="seconds within which a measurement repeats")
    args = parser.parse_args(argv)
    if not (args.weka.exists() and shutil.which("javac")):
        parser.error(f"this needs a JDK and {args.weka}: on Debian, install default-jdk and weka")
    rows = [compare(name, args) for name in cases.available(args.cases, args.data)]
    header = ["case", "fit", "J48 fit", "speed-up", "accuracy / J48", "leaves / J48", "J48's branches that we have"]
    print_table(f"C4.5 on {machine()}; 20% of the rows held out", header, rows)


if __name__ == "__main__":
    main()
