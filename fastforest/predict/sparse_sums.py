"""Sums at a few of very many places, read back in the order of the places without a sort."""

from typing import NamedTuple

import numpy as np

from fastforest.jit.decorators import helper
from fastforest.jit.lanes import first_lane as lowest_bit
from fastforest.jit.pointers import Pointer

ADD_STEPS = 5  # the nanoseconds that `add` may take, with its part of `drain`


class SparseSums(NamedTuple):
    """A bit marks each place that has a sum, and a second level of bits marks each word of those that has one set."""

    by_place: Pointer
    place_bits: Pointer
    word_bits: Pointer
    n_top_words: int
    places: Pointer  # what `drain` lists
    amounts: Pointer


def new_sums(n_places: int) -> SparseSums:
    """Sums of zero at `n_places` places."""
    place_bits, word_bits = (np.zeros((n_places >> shift) + 1, np.int64) for shift in (6, 12))
    listed = np.empty(n_places, np.int32), np.empty(n_places)
    return SparseSums(np.zeros(n_places), place_bits, word_bits, len(word_bits), *listed)


@helper
def add(sums: SparseSums, place: int, amount: float) -> None:
    sums.by_place[place] += amount
    sums.place_bits[place >> 6] |= 1 << (place & 63)
    sums.word_bits[place >> 12] |= 1 << (place >> 6 & 63)


@helper
def drain(sums: SparseSums) -> int:
    """Move the sums to `places` and `amounts`, which leaves all at zero again. Returns how many there are."""
    n = 0
    for top in range(sums.n_top_words):
        words, sums.word_bits[top] = sums.word_bits[top], 0
        while words:
            word, words = top << 6 | lowest_bit(words), words & words - 1
            bits, sums.place_bits[word] = sums.place_bits[word], 0
            while bits:
                place, bits = word << 6 | lowest_bit(bits), bits & bits - 1
                sums.places[n], sums.amounts[n], sums.by_place[place] = place, sums.by_place[place], 0.0
                n += 1
    return n
