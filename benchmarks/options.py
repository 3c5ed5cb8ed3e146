"""The command-line options that the benchmarks share."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.cases import DATA


def positive(kind: type) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not kind(text) > 0:
            raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
        return kind(text)

    return number


def make_parser(
    description: str | None, *, cases: list[str] | None = None, trees: int | None = 100, timed: bool = True
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    if cases:
        add("--cases", nargs="+", default=cases, metavar="CASE", help="names, or paths of Parquet files")
    add("--data", type=Path, default=DATA, metavar="FOLDER", help="holds CASE.parquet, with a column 'target'")
    add("--trees", type=positive(int), default=trees, help="trees in a forest")
    add("--threads", type=positive(int), default=2, help="threads for every fit and predict")
    add("--scale", type=positive(float), default=1.0, help="share of the rows to keep, for a quick look")
    if timed:
        add("--repeats", type=positive(int), default=5, help="most runs of one measurement")
        add("--budget", type=positive(float), default=20.0, help="seconds within which a measurement repeats")
    return parser
