"""Ranks a block of a dense matrix's columns.

A column's keys are numbered by hashing while it shows few distinct ones, so that only those need a sort. A column of
levels needs neither, since a level's rank follows from its code.
"""

from typing import NamedTuple, Self

import numpy as np

from fastforest.data.ranks.keys import MISSING_KEY, TILE_COLUMNS, TILE_ROWS, join_keys, read_tile, split_keys
from fastforest.data.ranks.sorting import DIGIT_BITS, rank_keys
from fastforest.jit.decorators import helper, kernel, wide_helper
from fastforest.jit.pointers import Pointer, Strided, ahead, bare, bit_length, float_of, rarely

_HASHED_ROWS = 2048  # A shorter column is sorted in less time than it takes to clear a hash table.
_MAX_DISTINCT = 4095  # A hash table for more would leave the cache.
_HASH_MULTIPLIER = np.uint32(0x9E3779B1)
_TOO_MANY = -1  # the count of distinct keys of a column that is no longer hashed


class RankBuffers(NamedTuple):
    """One thread's memory. The system backs only the pages that are written."""

    ranks: np.ndarray  # the result, of shape (columns, over the number of rows)
    # A column with too many keys to hash keeps their upper halves in `ranks`, and their lower halves here.
    lower_halves: np.ndarray
    words: np.ndarray  # three rows: the keys of the column that is being sorted, and scratch
    digit_counts: np.ndarray
    tile: np.ndarray
    distinct: np.ndarray  # for each column of a tile: its distinct keys, by their numbers
    n_distinct: np.ndarray
    slots: np.ndarray  # for each column of a tile: a hash table of those numbers
    distinct_ranks: np.ndarray

    @classmethod
    def for_blocks(cls, n_rows: int, n_columns: int) -> Self:
        capacity, width = min(n_rows // 8, _MAX_DISTINCT) * (n_rows >= _HASHED_ROWS), min(n_columns, TILE_COLUMNS)
        return cls(
            ranks=np.empty((n_columns, n_rows | 16), np.int32),  # Columns a power of two apart would share cache lines.
            lower_halves=np.empty((width, n_rows), np.int32),
            words=np.empty((3, n_rows), np.int64),
            digit_counts=np.empty(2 << DIGIT_BITS, np.int32),
            tile=np.empty(TILE_ROWS * width, np.int64),
            distinct=np.empty((width, capacity), np.int64),
            n_distinct=np.empty(width, np.int64),
            slots=np.empty((width, 4 << capacity.bit_length()), np.int16),
            distinct_ranks=np.empty(capacity, np.int32),
        )


@kernel
def rank_block(
    matrix: Strided,
    start: int,
    stop: int,
    n_levels: np.ndarray,
    buffers: RankBuffers,
    lowest: np.ndarray,
    highest: np.ndarray,
) -> tuple[np.uint64, bool]:
    """Fill `buffers.ranks` for the columns from `start` to `stop`, and set their `lowest` and `highest` rank.

    The ranks are stored less the lowest, which is 0 for a missing value and otherwise 1. Returns the block's checksum,
    and whether it has an infinity.
    """
    checksum, has_infinity = np.uint64(0), False
    for first in range(start, stop, TILE_COLUMNS):
        columns = range(first, min(first + TILE_COLUMNS, stop))
        part, is_infinite = _read_columns(matrix, columns, first - start, bare(n_levels), buffers)
        checksum, has_infinity = checksum + part, has_infinity | is_infinite
        for column in columns:
            ranks = bare(buffers.ranks[column - start])
            if n_levels[column]:
                has_missing, top = _rank_levels(ranks, buffers.words.shape[1])
            else:
                has_missing, top = _rank_numbers(buffers, column - first, ranks, matrix.is_double)
            lowest[column], highest[column] = not has_missing, top + (not has_missing)
    return checksum, has_infinity


@helper
def _read_columns(
    matrix: Strided, columns: range, first_place: int, n_levels: Pointer, buffers: RankBuffers
) -> tuple[np.uint64, bool]:
    """One pass over the rows leaves for each column its level codes, its keys' numbers or its keys in `ranks`."""
    n_rows, counts, checksum, has_infinity = buffers.words.shape[1], buffers.n_distinct, np.uint64(0), False
    for place in range(len(columns)):
        counts[place] = 0 if buffers.distinct.shape[1] else _TOO_MANY
        _clear(bare(buffers.slots[place]), buffers.slots.shape[1])
    for row in range(0, n_rows, TILE_ROWS):
        rows = range(row, min(row + TILE_ROWS, n_rows))
        part, is_infinite = read_tile(matrix, rows, columns, bare(buffers.tile))
        checksum, has_infinity = checksum + part, has_infinity | is_infinite
        for place in range(len(columns)):
            keys, ranks = ahead(bare(buffers.tile), place * TILE_ROWS), bare(buffers.ranks[first_place + place])
            if n_levels[columns.start + place]:
                _write_codes(keys, len(rows), ahead(ranks, row))
                continue
            lower = bare(buffers.lower_halves[place])
            if counts[place] != _TOO_MANY:
                counts[place] = _number_keys(keys, len(rows), buffers, place, ahead(ranks, row))
                for earlier in range(row if counts[place] == _TOO_MANY else 0):
                    key = ahead(bare(buffers.distinct[place]), ranks[earlier])
                    split_keys(key, 1, matrix.is_double, ahead(ranks, earlier), ahead(lower, earlier))
            if counts[place] == _TOO_MANY:
                split_keys(keys, len(rows), matrix.is_double, ahead(ranks, row), ahead(lower, row))
    return checksum, has_infinity


@helper
def _number_keys(keys: Pointer, n: int, buffers: RankBuffers, place: int, numbers: Pointer) -> int:
    """Find each key's number in the column's `distinct`, where new ones are added. Returns their count."""
    slots, distinct, count = bare(buffers.slots[place]), bare(buffers.distinct[place]), buffers.n_distinct[place]
    mask = buffers.slots.shape[1] - 1
    _find_slots(keys, n, bit_length(mask), numbers)
    for i in range(n):
        key, slot = keys[i], numbers[i] + 0
        number = slots[slot] + 0
        if rarely((distinct[max(number, 0)] != key) | (number < 0)):
            while slots[slot] >= 0 and distinct[slots[slot]] != key:
                slot = slot + 1 & mask
            if slots[slot] < 0:
                if count == buffers.distinct.shape[1]:
                    return _TOO_MANY
                slots[slot], distinct[count] = count, key
                count += 1
            number = slots[slot] + 0
        numbers[i] = number
    return count


@wide_helper
def _find_slots(keys: Pointer, n: int, n_bits: int, slots: Pointer) -> None:
    for i in range(n):
        folded = np.uint32(keys[i] ^ keys[i] >> 32)
        slots[i] = np.uint32((folded ^ folded >> np.uint32(16)) * _HASH_MULTIPLIER) >> np.uint32(32 - n_bits)


@helper
def _rank_numbers(buffers: RankBuffers, place: int, ranks: Pointer, is_double: bool) -> tuple[bool, int]:
    """Returns whether the column has a missing value, and its highest stored rank."""
    n_rows, count, by_number = buffers.words.shape[1], buffers.n_distinct[place], bare(buffers.distinct_ranks)
    keys, n, found = bare(buffers.words[2]), n_rows, ranks
    if count == _TOO_MANY:
        join_keys(ranks, bare(buffers.lower_halves[place]), n_rows, is_double, keys)
    else:
        keys, n, found = bare(buffers.distinct[place]), count, by_number
    has_missing = _least(keys, n) == MISSING_KEY
    top = rank_keys(keys, n, found, bare(buffers.words[0]), bare(buffers.words[1]), bare(buffers.digit_counts))
    for row in range(0 if count == _TOO_MANY else n_rows):
        ranks[row] = by_number[ranks[row]]
    return has_missing, top


@wide_helper
def _write_codes(keys: Pointer, n: int, codes: Pointer) -> None:
    """The key of a level is the bits of its code as a float64. A missing value gets -1."""
    for i in range(n):
        codes[i] = -1 if keys[i] == MISSING_KEY else np.int32(float_of(keys[i]))


@wide_helper
def _rank_levels(codes: Pointer, n: int) -> tuple[bool, int]:
    """`_rank_numbers` for level codes, which it turns into ranks in place."""
    has_missing, top = _least(codes, n) < 0, 0
    for i in range(n):
        codes[i] += has_missing
        top = max(top, codes[i])
    return has_missing, top


@wide_helper
def _least(numbers: Pointer, n: int) -> int:
    least = numbers[0]
    for i in range(n):
        least = min(least, numbers[i])
    return least


@wide_helper
def _clear(slots: Pointer, n: int) -> None:
    for i in range(n):
        slots[i] = -1
