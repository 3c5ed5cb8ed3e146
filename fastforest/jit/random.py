"""Random numbers from an explicit state (SplitMix64), so that a tree depends on its seed alone.

Saved models redraw their bootstrap samples from seeds: this stream must never change.
"""

import numpy as np

from fastforest.jit.decorators import helper, wide_helper
from fastforest.jit.lanes import Lanes, floats, lane_numbers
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
def next_uniform(state: np.uint64) -> tuple[np.uint64, float]:
    """The next state and a number in [0, 1), for a loop that keeps the state in a register."""
    state += _STEP
    return state, np.int64(scramble(state) >> _11) * 2.0**-53


@wide_helper
def fill_uniform(state: np.uint64, numbers: Pointer, n: int) -> np.uint64:
    """`next_uniform` for `n` numbers, many at a time. Returns the next state."""
    for i in range(n):
        state, numbers[i] = next_uniform(state)
    return state


@helper
def uniform(state: Pointer) -> float:
    """A number in [0, 1). `state` points to one uint64."""
    state[0], number = next_uniform(state[0])
    return number


@helper
def below(state: Pointer, limit: int) -> int:
    """An integer in [0, limit)."""
    return int(uniform(state) * limit)


@helper
def next_bits(state: Pointer) -> np.uint64:
    """An odd number, to start `next_index` from."""
    state[0] += _STEP
    return scramble(state[0]) | np.uint64(1)


@helper
def next_index(bits: np.uint64, limit: int) -> tuple[np.uint64, np.int64]:
    """New bits and an integer in [0, limit), by a multiplicative generator, which is good enough for a few draws."""
    bits *= _MULTIPLIER
    return bits, np.int64((bits >> _32) * np.uint64(limit) >> _32)


@helper
def uniform_lanes(state: Pointer) -> Lanes:
    """A number in (0, 1) in each lane, with 31 random bits."""
    bits = lane_numbers() * 0x61C88647 + np.int64(next_bits(state) >> _32)
    bits = (bits ^ bits >> 16) * 0x7FEB352D
    bits = (bits ^ bits >> 15) * 0x297A2D39
    return (floats((bits ^ bits >> 16) >> 1) + 0.5) * 2.0**-31


@helper
def branch_seed(seed: int, branch: int) -> np.int64:
    """The seed of a new stream, which the seed's own stream does not meet."""
    return np.int64(scramble(np.uint64(seed) ^ np.uint64(branch) * _MULTIPLIER))
