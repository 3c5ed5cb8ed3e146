"""Time and memory of a call, with compiling kept out, and a fresh process to take them in."""

import ctypes
import gc
import math
import multiprocessing
import re
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any, NamedTuple

from numba.core import event


class Limits(NamedTuple):
    """A measurement stops after `repeats` runs, or when one more would pass `budget` seconds."""

    repeats: int = 5
    budget: float = 20.0


class Run(NamedTuple):
    result: Any
    seconds: float
    peak_bytes: float


def in_fresh_process(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call a module-level function in a new interpreter, which shares no threads or heap with other libraries."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args, **kwargs).result()


def compile_timer(durations: list[float]) -> Any:
    """A context that appends the seconds that Numba spent compiling, if it did."""
    return event.install_timer("numba:compiler_lock", durations.append)


def run_once(function: Callable[[], Any]) -> Run:
    """One call's result, time and memory growth.

    Large data can need kernels that a warm-up did not, so a call that spent over 1% in the compiler is made again.
    """
    compiling: list[float] = []
    with compile_timer(compiling):
        run = _run(function)
    if sum(compiling) <= 0.01 * run.seconds:
        return run
    del run
    return _run(function)


def repeat(function: Callable[[], Any], limits: Limits, *, first: float | None = None) -> dict[str, float]:
    """The median seconds of a call and the number of runs. `first` is the time of a run already made."""
    runs = [run_once(function).seconds if first is None else first]
    spent = runs[0]
    while len(runs) < limits.repeats and spent + runs[-1] <= limits.budget:
        start = perf_counter()
        result = function()
        runs.append(perf_counter() - start)
        spent += runs[-1]
        del result  # freeing a model is no part of fitting it
    return {"seconds": median(runs), "runs": len(runs)}


def _run(function: Callable[[], Any]) -> Run:
    _reset_peak()
    before = _peak_bytes()
    start = perf_counter()
    result = function()
    return Run(result, perf_counter() - start, _peak_bytes() - before)


def _reset_peak() -> None:
    gc.collect()
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        if hasattr(libc, "malloc_trim"):
            libc.malloc_trim(0)  # memory that was freed but kept would hide growth
        Path("/proc/self/clear_refs").write_text("5")


def _peak_bytes() -> float:
    """The kernel's own high-water mark of resident memory, which misses no spike. Only Linux can reset it."""
    if sys.platform != "linux":
        return math.nan
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
