"""Ranks keys by a radix sort. NumPy's vectorised sort is several times slower on some processors.

It sorts words: int64 with some bits of a key, and below those the key's place, so that the places are sorted too.
"""

from fastforest.data.ranks.keys import MISSING_KEY
from fastforest.jit.decorators import helper, wide_helper
from fastforest.jit.lanes import first_lane
from fastforest.jit.pointers import Pointer, ahead, bit_length, prefetch

DIGIT_BITS = 12
_FIRST_ROUNDS = 3  # These settle all of a float32. Other keys that still tie are few, and are sorted further.
_INSERTED = 16  # So few words are sorted by insertion.
_CACHED_WORDS = 1 << 19
_AHEAD = 32  # the words between a prefetch and its use


@helper
def rank_keys(keys: Pointer, n: int, ranks: Pointer, first: Pointer, second: Pointer, counts: Pointer) -> int:
    """Give each key its rank among the distinct keys, from 0, and return the highest. `keys` may be written over.

    `first` and `second` are scratch of `n` words each, and `counts` of `2 << DIGIT_BITS` numbers.
    """
    place_bits, varying = bit_length(n), _varying_bits(keys, n)
    lowest, stop = first_lane(varying | MISSING_KEY), bit_length(varying)
    start = max(stop - min(_FIRST_ROUNDS * min(place_bits, DIGIT_BITS), 63 - place_bits), lowest)
    n_bits, place_mask = max(stop - start, 1), (1 << place_bits) - 1
    if start == lowest:  # The words tell all keys apart, so the keys' memory can serve.
        second = keys
    _make_words(keys, n, start, n_bits, place_bits, first)
    words, spare = _sort_words(first, second, n, place_bits, n_bits, counts)
    if start > lowest:
        return _rank_ties(keys, n, ranks, words, spare, start, counts)
    rank = 0
    for i in range(n):
        prefetch(ranks, words[min(i + _AHEAD, n - 1)] & place_mask)
        rank += words[i] ^ words[max(i - 1, 0)] > place_mask
        ranks[words[i] & place_mask] = rank
    return rank


@helper
def _rank_ties(
    keys: Pointer, n: int, ranks: Pointer, words: Pointer, spare: Pointer, n_low: int, counts: Pointer
) -> int:
    """Rank the keys of sorted words that lack their `n_low` lowest bits. Each run of equal words is sorted by those."""
    place_bits, rank, start = bit_length(n), -1, 0
    place_mask, low_mask = (1 << place_bits) - 1, (1 << n_low) - 1
    while start < n:
        prefetch(ranks, words[min(start + _AHEAD, n - 1)] & place_mask)
        stop = start + 1
        while stop < n and words[stop] ^ words[start] <= place_mask:
            stop += 1
        run, size, varying = ahead(words, start), stop - start, 0
        for i in range(size if size > 1 else 0):
            prefetch(keys, words[min(start + i + _AHEAD, n - 1)] & place_mask)
            run[i] = (keys[run[i] & place_mask] & low_mask) << place_bits | run[i] & place_mask
            varying |= run[i] ^ run[0]
        if varying > place_mask:
            run, _ = _sort_words(run, spare, size, place_bits, bit_length(varying) - place_bits, counts)
        for i in range(size):
            rank += (i == 0) | (run[i] ^ run[max(i - 1, 0)] > place_mask)
            ranks[run[i] & place_mask] = rank
        start = stop
    return rank


@wide_helper
def _varying_bits(keys: Pointer, n: int) -> int:
    varying = 0
    for i in range(n):
        varying |= keys[i] ^ keys[0]
    return varying


@wide_helper
def _make_words(keys: Pointer, n: int, start: int, n_bits: int, place_bits: int, words: Pointer) -> None:
    """With the sign flipped, negative keys come first."""
    for i in range(n):
        words[i] = ((keys[i] ^ MISSING_KEY) >> start & (1 << n_bits) - 1) << place_bits | i


@helper
def _sort_words(
    source: Pointer, target: Pointer, n: int, shift: int, n_bits: int, counts: Pointer
) -> tuple[Pointer, Pointer]:
    """Sort words by the `n_bits` from `shift` on. Returns the array that then holds them, and the other one."""
    if n <= _INSERTED:
        for i in range(1, n):
            word, place = source[i], i
            while place and source[place - 1] > word:
                source[place], place = source[place - 1], place - 1
            source[place] = word
        return source, target
    places, widest = ahead(counts, 1 << DIGIT_BITS), min(bit_length(n), DIGIT_BITS)
    n_rounds = (n_bits + widest - 1) // widest
    width = (n_bits + n_rounds - 1) // n_rounds
    mask = (1 << width) - 1
    for digit in range(mask + 1):
        counts[digit] = 0
    for i in range(n):
        counts[source[i] >> shift & mask] += 1
    for rounds_left in range(n_rounds - 1, -1, -1):
        total = 0
        for digit in range(mask + 1):
            places[digit], total, counts[digit] = total, total + counts[digit], 0
        for i in range(n):
            word = source[i]
            place = places[word >> shift & mask]
            target[place], places[word >> shift & mask] = word, place + 1
            if n > _CACHED_WORDS:  # The processor cannot follow so many streams by itself.
                prefetch(target, place + 8)
            if rounds_left:
                counts[word >> shift + width & mask] += 1
        shift, source, target = shift + width, target, source
    return source, target
