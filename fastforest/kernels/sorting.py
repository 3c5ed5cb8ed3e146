"""Two sorts without unpredictable branches: a network for all lanes at once, and a merge sort for one column."""

import functools
from typing import NamedTuple

import numpy as np

from fastforest.kernels.jit import frozen, helper
from fastforest.kernels.lanes import LANES, load, maximum, minimum, store
from fastforest.kernels.memory import Pointer, choose

NETWORK_ROWS = 256


class Networks(NamedTuple):
    """Batcher's odd-even merge networks: `n` rows are sorted by comparing the pairs `starts[n]` to `starts[n + 1]`."""

    starts: Pointer
    pairs: Pointer  # two rows, each times LANES, in the halves of an int32


@functools.cache
def networks() -> Networks:
    rows = np.arange(NETWORK_ROWS)
    stages = []
    for level in range(NETWORK_ROWS.bit_length() - 1):
        run = 1 << level
        for gap in (run >> halving for halving in range(level + 1)):
            compared = ((rows - gap % run) % (2 * gap) < gap) & (rows // (2 * run) == (rows + gap) // (2 * run))
            stages.append(np.column_stack([rows, rows + gap, np.full_like(rows, run)])[compared])
    low, high, run = np.concatenate(stages).T
    words = (low * LANES | high * LANES << 16).astype(np.int32)
    # Rows past n would hold infinity and never move, and runs of n rows or more have nothing to merge with.
    last_needed = np.maximum(high, run)
    each = [words[last_needed < n] for n in range(NETWORK_ROWS + 1)]
    return Networks(frozen(np.cumsum([0, *map(len, each)])), frozen(np.concatenate(each)))


@helper
def sort_lanes(networks: Networks, words: Pointer, n: int) -> None:
    """Sort each lane of `n` rows of lanes."""
    for step in range(networks.starts[n], networks.starts[n + 1]):
        low, high = networks.pairs[step] & 0xFFFF, networks.pairs[step] >> 16
        a, b = load(words, low), load(words, high)
        store(words, low, minimum(a, b))
        store(words, high, maximum(a, b))


class Column(NamedTuple):
    """Values to sort and the position that goes with each. Both have room for twice their number."""

    values: Pointer
    positions: Pointer


def new_column(n: int) -> Column:
    return Column(np.empty(2 * n + 1), np.empty(2 * n + 1, np.int32))


@helper
def sort_column(column: Column, n: int) -> None:
    """Sort the first `n` entries by value, stably. No value is NaN."""
    values, positions = column
    source, target, run = 0, n, 1
    while run < n or source:  # an odd number of rounds ends with one that only copies back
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
