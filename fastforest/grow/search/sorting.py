"""Sorts one column with few unpredictable branches: by counting and merging for floats, and by radix for integers."""

import numpy as np

from fastforest.grow.node import HIGHEST_KEY
from fastforest.jit.decorators import helper
from fastforest.jit.lane_memory import load
from fastforest.jit.lanes import LANES, ints, lane_numbers, pick, where
from fastforest.jit.pointers import Pointer, ahead, bit_length, choose
from fastforest.jit.records import Floats, Int32s, Int64s, Record, aligned_empty

COUNTED_RUN = 64  # So many values of a column are sorted by counting the smaller ones.
DIGIT_BITS = 11
POSITION = 0xFFFFFFFF  # the mask of the lower half of a word for `sort_words`, which holds a row's position


class SortBuffer(Record):
    """Values to sort, and the position that goes with each. Both arrays have a capacity of twice their number."""

    values: Floats
    positions: Int32s
    words: Int64s
    buckets: Int32s

    def __init__(self, n: int) -> None:
        super().__init__(
            values=aligned_empty(2 * n + 2 * LANES),
            positions=aligned_empty(2 * n + 2 * LANES, np.int32),
            words=aligned_empty(2 * n, np.int64),
            buckets=np.empty(1 << DIGIT_BITS, np.int32),
        )


@helper
def _place_by_counting(values: Pointer, positions: Pointer, n: int, target: int) -> None:
    """Sort a short run to the entries from `target` on: an entry's place is the number of those that precede it."""
    for group in range((n + LANES - 1) // LANES):
        start, stop = group * LANES, min(group * LANES + LANES, n)
        own, places = load(values, start), ints(0)
        for i in range(start):
            places += where(own >= values[i], ints(1), 0)
        for i in range(start, stop):
            is_earlier = (own == values[i]) & (lane_numbers() > i - start)
            places += where((own > values[i]) | is_earlier, ints(1), 0)
        for i in range(stop, n):
            places += where(own > values[i], ints(1), 0)
        for i in range(start, stop):
            place = target + pick(places, i - start)
            values[place], positions[place] = values[i], positions[i]


@helper
def sort_column(values: Pointer, positions: Pointer, n: int) -> None:
    """Sort `n` entries by value, stably, writing over the next `n`. No value is NaN."""
    for number in range((n + COUNTED_RUN - 1) // COUNTED_RUN):
        start = number * COUNTED_RUN
        _place_by_counting(ahead(values, start), ahead(positions, start), min(COUNTED_RUN, n - start), n)
    source, target, run = n, 0, COUNTED_RUN
    while run < n:
        start = 0
        while start < n:
            a, a_end, b_end = source + start, source + min(start + run, n), source + min(start + 2 * run, n)
            b = a_end
            for out in range(target + start, target + b_end - source):
                takes_a = (b >= b_end) | ((a < a_end) & (values[a] <= values[b]))
                taken = choose(takes_a, a, b)
                values[out], positions[out] = values[taken], positions[taken]
                a += takes_a
                b += 1 - takes_a
            start += 2 * run
        source, target, run = target, source, 2 * run
    for i in range(source):
        values[i], positions[i] = values[n + i], positions[n + i]


@helper
def rank_lane(column: SortBuffer, n_known: int, keys: Pointer, n: int, lane: int) -> None:
    """Key a lane of `n` rows by their ranks in a sorted column, from 1. The rows that it lacks get 0."""
    for i in range(n):
        keys[i * LANES + lane] = 0
    rank = 1
    for i in range(n_known):
        rank += column.values[i] > column.values[max(i - 1, 0)]
        keys[column.positions[i] * LANES + lane] = rank


@helper
def sort_words(words: Pointer, buckets: Pointer, n: int, lowest: int, highest: int) -> int:
    """Sort `n` int64 words by their upper halves, which lie between the bounds. Returns where they start: 0 or `n`.

    Equals keep their order if their lower halves rise. `buckets` can hold `1 << DIGIT_BITS` counts.
    """
    if n <= 24:
        for i in range(1, n):
            word, place = words[i], i
            while place and words[place - 1] > word:
                words[place] = words[place - 1]
                place -= 1
            words[place] = word
        return 0
    n_bits, widest = bit_length(highest - lowest), min(bit_length(n) + 1, DIGIT_BITS)
    n_rounds = (n_bits + widest - 1) // widest
    source, base = 0, lowest << 32
    for round_ in range(n_rounds):
        width = (n_bits + n_rounds - 1) // n_rounds
        shift, mask, place = 32 + round_ * width, (1 << width) - 1, n - source
        for digit in range(mask + 1):
            buckets[digit] = 0
        for i in range(source, source + n):
            buckets[(words[i] - base) >> shift & mask] += 1
        for digit in range(mask + 1):
            buckets[digit], place = place, place + buckets[digit]
        for i in range(source, source + n):
            digit = (words[i] - base) >> shift & mask
            words[buckets[digit]] = words[i]
            buckets[digit] += 1
        source = n - source
    return source


@helper
def sort_keys(column: SortBuffer, first: int, n: int) -> None:
    """`sort_column` for the `n` entries from `first` on, whose values are keys. Many are sorted by radix."""
    values, positions, words = ahead(column.values, first), ahead(column.positions, first), column.words
    if n <= COUNTED_RUN:
        _place_by_counting(values, positions, n, n)
        for i in range(n):
            values[i], positions[i] = values[n + i], positions[n + i]
        return
    lowest, highest = HIGHEST_KEY, 0
    for i in range(n):
        key = int(values[i])
        words[i], lowest, highest = key << 32 | positions[i], min(lowest, key), max(highest, key)
    start = sort_words(words, column.buckets, n, lowest, highest)
    for i in range(n):
        values[i], positions[i] = words[start + i] >> 32, words[start + i] & POSITION
