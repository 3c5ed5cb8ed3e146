"""The share of a call during which the GIL is held, by sampling from a thread that never takes it."""

import ctypes
import sys
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import njit

from fastforest.jit.pointers import is_raised

# From Python 3.12 on, a thread can read only its own state, and not that of the thread that holds the GIL.
CAN_SAMPLE = sys.version_info < (3, 12) and sys.platform != "win32"
NAP_US = 100


def held_share(function: Callable[[], Any]) -> float:
    """NaN where it cannot be measured. Leave a core free for the probe."""
    if not CAN_SAMPLE:
        return float("nan")
    done, looks = np.zeros(1, np.uint8), np.zeros(2, np.int64)
    thread = threading.Thread(target=_compiled_probe(), args=(done, looks))
    thread.start()
    try:
        while not looks.any():
            thread.join(0.001)
        before = looks.copy()
        _result = function()  # It is kept, since freeing a model is no part of fitting it.
        free, held = looks - before
    finally:
        done[0] = 1
        thread.join()
    return float(held / max(free + held, 1))


@cache
def _compiled_probe() -> Callable[[np.ndarray, np.ndarray], None]:
    process = ctypes.CDLL(None)
    usleep, holder = process.usleep, process._PyThreadState_UncheckedGet
    usleep.argtypes, holder.argtypes, holder.restype = [ctypes.c_uint], [], ctypes.c_size_t

    @njit("void(uint8[::1], int64[::1])", nogil=True)
    def probe(done: np.ndarray, looks: np.ndarray) -> None:
        while not is_raised(done):
            usleep(NAP_US)
            looks[int(holder() != 0)] += 1

    return probe
