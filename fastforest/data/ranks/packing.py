"""Packs ranks into rows of bits, and copies them out again by column."""

import numpy as np

from fastforest.jit.decorators import helper, kernel, wide_helper
from fastforest.jit.pointers import Pointer, ahead, bare, pointer_at

# A field is some bits of each row of another array. It is described by the address of its first byte in that array's
# first row, the bytes from one row to the next, its number of bits, and the bit of a packed row at which it starts.
ADDRESS, STEP, N_BITS, START, N_ENTRIES = range(5)
MAX_FIELD_BITS = 56
_COPIED_ROWS = 32  # So many long rows stay in the first-level cache.


@kernel
def pack_rows(fields: np.ndarray, start: int, stop: int, table: np.ndarray, row_bytes: int, words: np.ndarray) -> None:
    """Write the fields, which rise by their starts, to the rows from `start` to `stop` of a table of zeros.

    `words` is scratch, which says how many rows are done together. Eight bytes are read or written at a time, so all
    arrays must go on for as many. If a row is shorter than that, the rows after `stop` are cleared too.
    """
    for first in range(start, stop, len(words)):
        n, number = min(len(words), stop - first), 0
        while number < len(fields):
            byte = min(fields[number, START] >> 3, max(row_bytes - 8, 0))
            words[:] = 0
            while number < len(fields) and fields[number, START] + fields[number, N_BITS] <= 8 * byte + 64:
                _add_field(ahead(bare(fields), number * N_ENTRIES), first, n, 8 * byte, bare(words))
                number += 1
            _write_words(bare(words), n, table.ctypes.data + first * row_bytes + byte, row_bytes)


@wide_helper
def _add_field(field: Pointer, first: int, n: int, first_bit: int, words: Pointer) -> None:
    step, shift, mask = field[STEP], field[START] - first_bit & 63, (1 << field[N_BITS]) - 1
    address = field[ADDRESS] + first * step
    if step == 4:  # This loop takes many rows at a time.
        for i in range(n):
            words[i] |= (pointer_at(address, np.uint32)[i] & mask) << shift
    else:
        for i in range(n):
            words[i] |= (pointer_at(address + i * step, np.int64)[0] & mask) << shift


@helper
def _write_words(words: Pointer, n: int, address: int, row_bytes: int) -> None:
    for i in range(n):
        target = pointer_at(address + i * row_bytes, np.int64)
        target[0] = words[i] | target[0] if row_bytes >= 8 else words[i]


@kernel
def copy_by_column(
    table: np.ndarray,
    row_bytes: int,
    fields: np.ndarray,
    start: int,
    stop: int,
    copy: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """Copy some rows of a table whose `fields` start with its offsets, shifts and masks, a cached block at a time."""
    address, ranks = table.ctypes.data, bare(copy)
    for first in range(start, stop, _COPIED_ROWS):
        for column in range(fields.shape[1]):
            offset, shift, mask, size = fields[0, column], fields[1, column], fields[2, column], sizes[column]
            for byte in range(size):
                target = ahead(ranks, starts[column] + byte)
                for row in range(first, min(first + _COPIED_ROWS, stop)):
                    word = pointer_at(address + row * row_bytes + offset, np.uint32)[0]
                    target[row * size] = (word >> shift & mask) >> 8 * byte
