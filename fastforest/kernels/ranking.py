"""Columns to ranks. NumPy's vectorised sort does the sorting between these two kernels."""

import numpy as np

from fastforest.kernels.jit import lean_kernel
from fastforest.kernels.memory import Strided, bits_of, value_at
from fastforest.kernels.rng import scramble

_MAGNITUDE = 0x7FFFFFFFFFFFFFFF
_LOWEST = -_MAGNITUDE - 1  # below the code of every number
_INFINITE = 0x7FF0000000000000


@lean_kernel
def encode_columns(matrix: Strided, first: int, row_bits: int, words: np.ndarray) -> tuple[np.uint64, bool, bool]:
    """Fill `words[column, row]` with integers that sort as the values do, NaN first, and end in the row's number.

    Returns a checksum of the values, whether one is infinite, and whether one lost bits to the row's number.
    """
    checksum, infinite, lost = np.uint64(0), False, 0
    for row in range(words.shape[1]):
        for column in range(words.shape[0]):
            value = value_at(matrix, row, first + column) + 0.0  # turns -0.0 into 0.0
            bits = bits_of(value)
            code = (bits if bits >= 0 else -(bits & _MAGNITUDE)) if value == value else _LOWEST
            words[column, row] = (code >> row_bits << row_bits) | row
            checksum += scramble(np.uint64(code + (row << 30) + first + column))
            infinite |= (bits & _MAGNITUDE) == _INFINITE
            lost |= code
    return checksum, infinite, lost & ((1 << row_bits) - 1) != 0


@lean_kernel
def count_ranks(words: np.ndarray, row_bits: int, highest: np.ndarray) -> None:
    """Replace the codes in sorted words by ranks, from 1 up with 0 for NaN, and note each column's highest."""
    for column in range(words.shape[0]):
        rank, previous = 0, _LOWEST >> row_bits
        for i in range(words.shape[1]):
            word = words[column, i]
            rank += word >> row_bits != previous
            previous = word >> row_bits
            words[column, i] = rank << row_bits | word & ((1 << row_bits) - 1)
        highest[column] = rank


@lean_kernel
def scatter_ranks(words: np.ndarray, row_bits: int, widths: np.ndarray, table: np.ndarray) -> None:
    """Write each rank to its row of `table`, in `widths[column]` little-endian bytes."""
    offset = 0
    for column in range(words.shape[0]):
        for byte in range(widths[column]):
            for i in range(words.shape[1]):
                word = words[column, i]
                table[np.uint64(word & ((1 << row_bits) - 1)), np.uint64(offset)] = word >> (row_bits + 8 * byte)
            offset += 1
