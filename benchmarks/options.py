"""The command-line options that the benchmarks share."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.cases import DATA, TASKS


def positive(kind: type) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not kind(text) > 0:
            raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
        return kind(text)

    return number


def count_or_share(text: str) -> int | float:
    number = positive(int if text.isdigit() else float)(text)
    if isinstance(number, float) and number > 1:
        raise argparse.ArgumentTypeError(f"must be a whole number, or a share of at most 1.0, not {text}")
    return number


def add_own_table_options(parser: argparse.ArgumentParser) -> None:
    """What a user's own table may need. `reading_of` and `forest_settings_of` collect them."""
    add = parser.add_argument
    add("--target", default="target", metavar="COLUMN", help="the column to predict")
    add("--task", choices=TASKS, help="if not given, a target of over two distinct numbers means regression")
    add("--max-depth", type=positive(int), help="if not given, there is no limit")
    add("--min-samples-leaf", type=positive(int), help="if not given, 1")
    add("--max-features", type=count_or_share, help="if not given, the square root for classes, and else all")


def reading_of(args: argparse.Namespace) -> dict[str, Any]:
    return {"scale": args.scale, "target": args.target, "task": args.task}


def forest_settings_of(args: argparse.Namespace) -> dict[str, Any]:
    names = ("trees", "threads", "max_depth", "min_samples_leaf", "max_features")
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def make_parser(
    description: str | None, *, cases: list[str] | None = None, trees: int | None = 100, timed: bool = True
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    if cases:
        add("--cases", nargs="+", default=cases, metavar="CASE", help="names, or paths of CSV or Parquet files")
    add("--data", type=Path, default=DATA, metavar="FOLDER", help="holds CASE.parquet, with a column 'target'")
    add("--trees", type=positive(int), default=trees, help="trees in a forest")
    add("--threads", type=positive(int), default=2, help="threads for every fit and predict")
    add("--scale", type=positive(float), default=1.0, help="share of the rows to keep, for a quick look")
    if timed:
        add("--repeats", type=positive(int), default=5, help="most runs of one measurement")
        add("--budget", type=positive(float), default=20.0, help="seconds within which a measurement repeats")
    return parser
