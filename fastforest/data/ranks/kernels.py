"""The kernels with which `data.ranks.dense` turns columns into ranks.

A key is an int64 that sorts as a float does. A word is an int64 with a key or a rank in its high bits, and a row's
number in its low `row_bits`, so that sorting the words also sorts the rows.
"""

import numpy as np

from fastforest.jit.decorators import helper, kernel, wide_helper
from fastforest.jit.lanes import first_lane
from fastforest.jit.pointers import (
    Pointer,
    Strided,
    ahead,
    bare,
    bit_length,
    bits_of,
    pointer_at,
    prefetch,
    value_at,
)
from fastforest.jit.random import scramble

_MAGNITUDE = 0x7FFFFFFFFFFFFFFF
MISSING_KEY = -_MAGNITUDE - 1  # This lies below the key of every number.
_INFINITE = 0x7FF0000000000000
SLOT_BITS = 14
DIGIT_BITS = 12
_COPIED_ROWS = 256
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@kernel
def encode_columns(matrix: Strided, first: int, keys: np.ndarray) -> tuple[np.uint64, bool]:
    """Fill `keys[column, row]` with integers that sort as the values do, NaN first.

    Returns a checksum of the values, which saved models hold and so must never change, and whether one is infinite.
    """
    checksum, infinite, (n_columns, n_rows) = np.uint64(0), False, keys.shape
    start = pointer_at(matrix.address + first * matrix.column_step, np.uint8)
    for first_row in range(0, n_rows, _COPIED_ROWS):
        n = min(_COPIED_ROWS, n_rows - first_row)
        for row in range(first_row, first_row + n):
            later = (row + 16) * matrix.row_step
            prefetch(start, later)
            prefetch(start, later + (n_columns - 1) * matrix.column_step)
            _copy_bits(matrix, row, first, n_columns, ahead(bare(keys), row), n_rows)
        for column in range(n_columns):
            own = ahead(bare(keys), column * n_rows + first_row)
            checksum_part, has_infinity = _encode_bits(own, n, (first_row << 30) + first + column)
            checksum += checksum_part
            infinite |= has_infinity
    return checksum, infinite


@helper
def _copy_bits(matrix: Strided, row: int, first: int, count: int, keys: Pointer, stride: int) -> None:
    for column in range(count):
        keys[column * stride] = bits_of(value_at(matrix, row, first + column))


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


@helper
def _number_keys(keys: Pointer, n: int, slots: Pointer, distinct: Pointer, capacity: int) -> int:
    """Replace each key by its place in `distinct`, found by hashing. Returns their count, or -1 past `capacity`."""
    for i in range(1 << SLOT_BITS):
        slots[i] = -1
    count = 0
    for i in range(n):
        key = keys[i]
        slot = np.int64(np.uint64(key ^ key >> 32) * _HASH_MULTIPLIER >> np.uint64(64 - SLOT_BITS))
        while slots[slot] >= 0 and distinct[slots[slot]] != key:
            slot = slot + 1 & (1 << SLOT_BITS) - 1
        if slots[slot] < 0:
            if count == capacity:
                for earlier in range(i):
                    keys[earlier] = distinct[keys[earlier]]
                return -1
            slots[slot], distinct[count] = count, key
            count += 1
        keys[i] = slots[slot]
    return count


@helper
def _to_words(keys: Pointer, n: int, row_bits: int) -> bool:
    """Turn keys into words. Returns whether a key lost bits to the row's number."""
    every_bit = 0
    for row in range(n):
        every_bit |= keys[row]
        keys[row] = keys[row] >> row_bits << row_bits | row
    return every_bit & (1 << row_bits) - 1 != 0


@kernel
def find_distinct(keys: np.ndarray, row_bits: int, slots: np.ndarray, distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Number the keys of each column whose distinct keys fit its row of `distinct`. Such a column needs no sort.

    Other columns become words, with a count of -1. Returns whether any of those lost bits.
    """
    n_rows, capacity, is_rounded = keys.shape[1], distinct.shape[1], False
    for column in range(len(keys)):
        column_keys, found = ahead(bare(keys), column * n_rows), ahead(bare(distinct), column * capacity)
        counts[column] = _number_keys(column_keys, n_rows, bare(slots), found, capacity) if capacity else -1
        if counts[column] < 0:
            is_rounded |= _to_words(column_keys, n_rows, row_bits)
    return is_rounded


@helper
def _digit(word: int, shift: int, mask: int) -> int:
    return (word ^ MISSING_KEY) >> shift & mask  # With the sign flipped, negative words come first.


@helper
def _rank_words(words: Pointer, n: int, row_bits: int, spare: Pointer, places: Pointer) -> None:
    varying, counts = 0, ahead(places, 1 << DIGIT_BITS)
    for i in range(n):
        varying |= words[i] ^ words[0]
    shift, source, target = first_lane(varying >> row_bits << row_bits | MISSING_KEY), words, spare
    n_bits, widest = max(bit_length(varying) - shift, 1), min(bit_length(n), DIGIT_BITS)
    n_rounds = (n_bits + widest - 1) // widest
    width = (n_bits + n_rounds - 1) // n_rounds
    mask = (1 << width) - 1
    for digit in range(mask + 1):
        counts[digit] = 0
    for i in range(n):
        counts[_digit(words[i], shift, mask)] += 1
    for _ in range(n_rounds):  # Each round also counts the digits of the next.
        total, next_shift = 0, min(shift + width, 63)
        for digit in range(mask + 1):
            places[digit], total, counts[digit] = total, total + counts[digit], 0
        for i in range(n):
            word = source[i]
            digit = _digit(word, shift, mask)
            target[places[digit]] = word
            places[digit] += 1
            prefetch(target, places[digit] + 8)  # The processor cannot follow so many streams by itself.
            counts[_digit(word, next_shift, mask)] += 1
        shift, source, target = next_shift, target, source
    rank, previous = 0, MISSING_KEY >> row_bits
    for i in range(n):
        word = source[i]
        rank += word >> row_bits != previous
        previous = word >> row_bits
        words[i] = rank << row_bits | word & (1 << row_bits) - 1


@kernel
def rank_words(words: np.ndarray, row_bits: int, spare: np.ndarray, places: np.ndarray) -> None:
    """Sort each column's words, and replace their keys by ranks, from 1 up with 0 for NaN.

    The radix sort skips the bits that never vary. NumPy's vectorised sort is several times slower on some processors.
    """
    n_columns, n_rows = words.shape
    for column in range(n_columns):
        _rank_words(ahead(bare(words), column * n_rows), n_rows, row_bits, bare(spare), bare(places))


@helper
def _write_column(
    words: Pointer, n: int, row_bits: int, ranks: Pointer, field: Pointer, table: int, row_bytes: int
) -> None:
    lowest, start, row_mask = field[0], field[1], (1 << row_bits) - 1
    if (row_bytes < 4) & (not row_bits):  # Four bytes would overlap the next row, which would wait for this write.
        for byte in range(start // 8, (start + field[2] + 7) // 8):
            target, shift = pointer_at(table + byte, np.uint8), 8 * (byte - start // 8)
            for row in range(n):
                target[row * row_bytes] |= ranks[words[row]] - lowest << start % 8 >> shift
        return
    for i in range(n):
        if row_bits:  # The rows come in no order, so each is fetched ahead.
            prefetch(pointer_at(table, np.uint8), (words[min(i + 32, n - 1)] & row_mask) * row_bytes + start // 8)
        row, rank = (words[i] & row_mask, words[i] >> row_bits) if row_bits else (i, ranks[words[i]])
        pointer_at(table + row * row_bytes + start // 8, np.uint32)[0] |= rank - lowest << start % 8


@kernel
def write_ranks(words: np.ndarray, row_bits: int, lookups: np.ndarray, fields: np.ndarray, table: np.ndarray) -> None:
    """Write each rank to its row of `table`. A column's field is its lowest rank, its first bit and its width.

    Unless `lookups` is empty, the words are numbers in the order of the rows, and it holds the rank of each.
    A rank may be written as four bytes, so the memory of `table` must go on for as many after its end.
    """
    n_rows, row_bytes = table.shape
    for column in range(len(words)):
        source, ranks = ahead(bare(words), column * n_rows), ahead(bare(lookups), column * lookups.shape[1])
        field = ahead(bare(fields), 4 * column)
        _write_column(source, n_rows, 0 if lookups.size else row_bits, ranks, field, table.ctypes.data, row_bytes)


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
