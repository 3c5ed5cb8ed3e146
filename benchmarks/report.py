"""Markdown tables, and the numbers in them."""

import json
import math
import os
import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    lines = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for line in lines:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)) + " |", flush=True)


def digits(value: float) -> str:
    """Three significant digits, without an exponent."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    unit, factor = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{digits(seconds * factor)} {unit}"


def timing(measured: dict[str, float] | None) -> str:
    """A median, with the number of runs in brackets."""
    return f"{duration(measured['seconds'])} ({measured['runs']})" if measured else "-"


def megabytes(n_bytes: float | None) -> str:
    return "-" if n_bytes is None or math.isnan(n_bytes) else f"{digits(n_bytes / 1e6)} MB"


def times(ratio: float) -> str:
    return f"{digits(ratio)}x"


def mean_and_worst(ratios: dict[str, float]) -> tuple[str, str]:
    """The geometric mean of each case's speed-up, and the least of them with its case."""
    worst = min(ratios, key=ratios.__getitem__)
    return times(geometric_mean(ratios.values())), f"{times(ratios[worst])} ({worst})"


def machine() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{name[1] if name else platform.machine()}, {os.cpu_count()} CPUs"


def write_json(results: Any, path: Path | None) -> None:
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(results, indent=1) + "\n")
