"""Random numbers from an explicit state (SplitMix64), so that a tree depends on its seed alone.

Saved models redraw their bootstrap samples from seeds: this stream must never change.
"""

import numpy as np

from fastforest.jit.decorators import helper
from fastforest.jit.pointers import Pointer

_STEP, _FIRST_MIX, _SECOND_MIX = (
    np.uint64(0x9E3779B97F4A7C15),
    np.uint64(0xBF58476D1CE4E5B9),
    np.uint64(0x94D049BB133111EB),
)
_MULTIPLIER = np.uint64(0xF1357AEA2E62A9C5)
_11, _27, _30, _31, _32 = map(np.uint64, (11, 27, 30, 31, 32))


@helper
def scramble(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> _30)) * _FIRST_MIX
    bits = (bits ^ (bits >> _27)) * _SECOND_MIX
    return bits ^ (bits >> _31)


@helper
def uniform(state: Pointer) -> float:
    """A number in [0, 1). `state` points to one uint64."""
    state[0] += _STEP
    return np.int64(scramble(state[0]) >> _11) * 2.0**-53


@helper
def below(state: Pointer, limit: int) -> int:
    """An integer in [0, limit)."""
    return int(uniform(state) * limit)


@helper
def draw_into_place(state: Pointer, items: Pointer, start: int, stop: int, n: int) -> None:
    """Fill `items[start:stop]` by draws without replacement from `items[start:n]`.

    One good number seeds a multiplicative generator, whose high bits are good enough for these few draws.
    """
    state[0] += _STEP
    bits = scramble(state[0]) | np.uint64(1)
    for i in range(start, stop):
        bits *= _MULTIPLIER
        other = i + np.int64((bits >> _32) * np.uint64(n - i) >> _32)
        items[i], items[other] = items[other], items[i]
