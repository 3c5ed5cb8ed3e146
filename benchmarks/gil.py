"""The share of a call during which the GIL is held, by sampling from another thread. Needs Linux or macOS."""

import ctypes
import threading
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import njit

NAP_US = 500
# Taking a free GIL is quicker than this; being woken by a thread that gives it up is slower.
CONTENDED_US = 25


def held_share(function: Callable[[], Any]) -> float:
    """A probe wakes without the GIL, notes the time, and asks for it: a wait means that another thread held it.

    Leave a core free for the probe, or waiting for the processor counts too.
    """
    nap = _compiled_nap()
    waits_us: list[float] = []
    done = threading.Event()

    def probe() -> None:
        clock = np.zeros(2, np.int64)
        while not (waits_us and done.is_set()):
            woke = nap(clock)
            waits_us.append((time.clock_gettime_ns(time.CLOCK_MONOTONIC) - woke) / 1000)

    thread = threading.Thread(target=probe)
    start = time.perf_counter()
    thread.start()
    try:
        result = function()
    finally:
        done.set()
        thread.join()
    del result  # Freeing a model is no part of fitting it.
    waits = np.array(waits_us)
    period_us = (1e6 * (time.perf_counter() - start) - waits.sum()) / len(waits)
    # A long wait also stands for the samples that it kept from being taken.
    weights = 1 + waits // period_us
    return float(np.average(waits > CONTENDED_US, weights=weights))


@cache
def _compiled_nap() -> Callable[[np.ndarray], int]:
    libc = ctypes.CDLL(None)
    usleep, clock_gettime, monotonic = libc.usleep, libc.clock_gettime, time.CLOCK_MONOTONIC
    usleep.argtypes, clock_gettime.argtypes = [ctypes.c_uint], [ctypes.c_int, ctypes.c_void_p]

    @njit("int64(int64[::1])", nogil=True)
    def nap(clock: np.ndarray) -> int:
        usleep(NAP_US)
        clock_gettime(monotonic, clock.ctypes)
        return clock[0] * 1_000_000_000 + clock[1]

    return nap
