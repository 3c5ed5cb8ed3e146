"""Reads a dense matrix as keys, a small tile at a time. A key is an int64 that sorts as a float does, NaN first."""

import numpy as np

from fastforest.jit.decorators import helper, kernel, wide_helper
from fastforest.jit.pointers import (
    Pointer,
    Strided,
    ahead,
    bare,
    bits_of,
    float_of,
    pointer_at,
    prefetch,
    single_bits,
    value_at,
)
from fastforest.jit.random import scramble

_MAGNITUDE = 0x7FFFFFFFFFFFFFFF
MISSING_KEY = -_MAGNITUDE - 1  # This lies below the key of every number.
_INFINITE = 0x7FF0000000000000
TILE_ROWS, TILE_COLUMNS = 120, 16  # A tile stays in the first-level cache. Its columns lie `TILE_ROWS` apart.
_AHEAD = 24  # the rows between a prefetch and its use


@helper
def read_tile(matrix: Strided, rows: range, columns: range, tile: Pointer) -> tuple[np.uint64, bool]:
    """Fill a tile with the keys of these rows and columns.

    Returns their part of the checksum, which saved models hold and so must never change, and whether one is infinite.
    """
    address = matrix.address + rows.start * matrix.row_step + columns.start * matrix.column_step
    if matrix.is_double:  # Each call becomes a loop for one type.
        _copy_bits(Strided(address, matrix.row_step, matrix.column_step, True), len(rows), len(columns), tile)
    else:
        _copy_bits(Strided(address, matrix.row_step, matrix.column_step, False), len(rows), len(columns), tile)
    checksum, has_infinity = np.uint64(0), False
    for place in range(len(columns)):
        first_cell = (rows.start << 30) + columns.start + place
        part, is_infinite = _encode_bits(ahead(tile, place * TILE_ROWS), len(rows), first_cell)
        checksum, has_infinity = checksum + part, has_infinity | is_infinite
    return checksum, has_infinity


@helper
def _copy_bits(matrix: Strided, n_rows: int, n_columns: int, tile: Pointer) -> None:
    start = pointer_at(matrix.address, np.uint8)
    for row in range(n_rows):
        prefetch(start, (row + _AHEAD) * matrix.row_step)
        prefetch(start, (row + _AHEAD) * matrix.row_step + (n_columns - 1) * matrix.column_step)
        for column in range(n_columns):
            tile[column * TILE_ROWS + row] = bits_of(value_at(matrix, row, column))


@wide_helper
def _encode_bits(keys: Pointer, n: int, first_cell: int) -> tuple[np.uint64, bool]:
    """Turn some of a column's floats into keys. A cell's number in the checksum is its column plus its row << 30."""
    checksum, n_infinite = np.uint64(0), 0
    for i in range(n):
        size = keys[i] & _MAGNITUDE
        keys[i] = key = MISSING_KEY if size > _INFINITE else -size if keys[i] < 0 else size
        checksum += scramble(np.uint64(key + first_cell + (i << 30)))
        n_infinite += size == _INFINITE
    return checksum, n_infinite > 0


@wide_helper
def split_keys(keys: Pointer, n: int, is_double: bool, upper: Pointer, lower: Pointer) -> None:
    """Keep keys as int32 halves, which sort as they do. A float32 fits in the upper half, and needs no `lower`."""
    if is_double:
        for i in range(n):
            upper[i], lower[i] = keys[i] >> 32, keys[i]
    else:
        for i in range(n):
            size = single_bits(np.float32(float_of(abs(keys[i]))))
            upper[i] = MISSING_KEY >> 32 if keys[i] == MISSING_KEY else -size if keys[i] < 0 else size


@wide_helper
def join_keys(upper: Pointer, lower: Pointer, n: int, is_double: bool, keys: Pointer) -> None:
    if is_double:
        for i in range(n):
            keys[i] = upper[i] << 32 | lower[i] & 0xFFFFFFFF
    else:
        for i in range(n):
            keys[i] = upper[i] << 32


@kernel
def sum_keys(matrix: Strided, start: int, stop: int, n_columns: int, tile: np.ndarray) -> tuple[np.uint64, bool]:
    """The checksum of the rows from `start` to `stop`, and whether they have an infinity."""
    checksum, has_infinity = np.uint64(0), False
    for row in range(start, stop, TILE_ROWS):
        for column in range(0, n_columns, TILE_COLUMNS):
            rows, columns = range(row, min(row + TILE_ROWS, stop)), range(column, min(column + TILE_COLUMNS, n_columns))
            part, is_infinite = read_tile(matrix, rows, columns, bare(tile))
            checksum, has_infinity = checksum + part, has_infinity | is_infinite
    return checksum, has_infinity
