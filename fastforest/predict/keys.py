"""Rows as keys: unsigned integers that sort as the values do, so that a step of a walk is one operation on integers.

A number's key is its float32, rounded up, and a missing number has `LOWEST_KEY`. A level's key is its code plus 1, or 0
if it is missing. A row starts with a low key for the leaves, so column j is at j + 1. If any row of a block lacks a
number, every key is written twice, and the second key of a missing number is `TOP_KEY`.
"""

import numpy as np

from fastforest.jit.decorators import helper, kernel, wide_helper
from fastforest.jit.lane_memory import load, store
from fastforest.jit.lanes import LANES
from fastforest.jit.pointers import Pointer, ahead, bare, choose, single_bits

LOWEST_KEY, ZERO_KEY, TOP_KEY = 2**23, 2**31, 2**32 - 1  # The lowest is that of minus infinity.
DOUBLED, ROUNDED, INFINITE = 1, 2, 4  # what `write_keys` reports, as bits
_LONG_ROW = 128  # A row of so many columns is a long loop by itself.


@helper
def _nearest_key(value: float) -> np.uint32:
    bits = single_bits(np.float32(value))
    return np.uint32(bits + ZERO_KEY if bits >= 0 else -bits)


@helper
def key_above(threshold: float) -> np.uint32:
    """The key of the first float32 above a threshold. Only a rounded value with this very key can be on either side."""
    return np.uint32(_nearest_key(threshold) + (np.float32(threshold) <= threshold))


@wide_helper
def _write_numbers(values: Pointer, n: int, keys: Pointer) -> tuple[np.int32, np.int32]:
    """Returns how many values are missing, and the bits `ROUNDED` and `INFINITE`."""
    n_missing = found = np.int32(0)
    for i in range(n):
        value = values[i]
        nearest = np.float32(value)
        keys[i] = np.uint32(_nearest_key(value) + (nearest < value)) if value == value else np.uint32(LOWEST_KEY)
        n_missing = np.int32(n_missing + (value != value))
        found = np.int32(found | ROUNDED * ((nearest < value) | (nearest > value)) | INFINITE * (abs(value) == np.inf))
    return n_missing, found


@helper
def write_rows(X: np.ndarray, level_columns: np.ndarray | None, keys: Pointer) -> int:
    """Fill `keys`, which is long enough for doubled rows. Returns the bits `DOUBLED`, `ROUNDED` and `INFINITE`."""
    n_rows, n_features, report = X.shape[0], X.shape[1], 0
    for row in range(n_rows):
        values, own = ahead(bare(X), row * n_features), ahead(keys, row * (n_features + 1) + 1)
        n_missing, found = _write_numbers(values, n_features, own)
        n_missing -= _finish_row(values, level_columns, ahead(keys, row * (n_features + 1)))
        report |= found | DOUBLED * (n_missing > 0)
    _double(keys, n_rows * (n_features + 1) if report & DOUBLED else 0)
    return report


@helper
def _finish_row(values: Pointer, level_columns: np.ndarray | None, keys: Pointer) -> int:
    """Write a row's first key and those of its levels. Returns how many of its levels are missing."""
    keys[0], n_missing = LOWEST_KEY + 1, 0  # This one is never doubled into `TOP_KEY`.
    if level_columns is not None:
        for i in range(len(level_columns)):
            code = values[level_columns[i]]
            keys[level_columns[i] + 1] = choose(code == code, np.int64(code) + 1, 0)
            n_missing += code != code
    return n_missing


@helper
def _double(keys: Pointer, place: int) -> None:
    """Write each key before `place` twice."""
    while place:
        place -= 1
        key = keys[place]
        keys[2 * place], keys[2 * place + 1] = key, choose(key == LOWEST_KEY, TOP_KEY, key)


@kernel
def write_keys(X: np.ndarray, level_columns: np.ndarray, keys: np.ndarray) -> int:
    """`write_rows`, for a block of many rows.

    One long loop writes all the keys to where doubled rows would end, and whole vectors then move them to their rows.
    """
    (n_rows, n_features), own = X.shape, bare(keys)
    # With fewer rows than lanes, a vector could write over keys that it has yet to move.
    if (n_rows < LANES) | (n_features >= _LONG_ROW):
        return write_rows(X, level_columns, own)
    flat = ahead(own, n_rows * (n_features + 1))
    n_missing, report = _write_numbers(bare(X), X.size, flat)
    for row in range(n_rows):
        for column in range(0, n_features, LANES):
            store(own, row * (n_features + 1) + 1 + column, load(flat, row * n_features + column))
        n_missing -= _finish_row(ahead(bare(X), row * n_features), level_columns, ahead(own, row * (n_features + 1)))
    _double(own, n_rows * (n_features + 1) if n_missing else 0)
    return report | DOUBLED * (n_missing > 0)
