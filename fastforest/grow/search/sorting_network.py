"""Sorts the keys of a small node in all lanes at once, by a network, which has no branch that depends on them."""

import functools
from typing import Annotated, Any

import numpy as np

from fastforest.grow.node import HIGHEST_KEY
from fastforest.jit.decorators import frozen, helper
from fastforest.jit.lane_memory import load, register_sorter, store
from fastforest.jit.lanes import LANES, Lanes, ints, where
from fastforest.jit.pointers import Pointer
from fastforest.jit.records import Int64s, Record

NETWORK_ROWS = 128
RUN = 8  # So many rows of lanes are sorted in registers.


def _comparisons(n_rows: int) -> np.ndarray:
    """Batcher's odd-even merge network: the two rows of each comparison, and the length of the runs that it merges."""
    rows, stages = np.arange(n_rows), []
    for level in range(n_rows.bit_length() - 1):
        run = 1 << level
        for gap in (run >> halving for halving in range(level + 1)):
            compared = ((rows - gap % run) % (2 * gap) < gap) & (rows // (2 * run) == (rows + gap) // (2 * run))
            stages.append(np.column_stack([rows, rows + gap, np.full_like(rows, run)])[compared])
    return np.concatenate(stages)


@functools.cache
def _merge_networks() -> tuple[np.ndarray, np.ndarray]:
    low, high, run = _comparisons(NETWORK_ROWS // RUN).T
    pairs = (np.column_stack([low, high]) * RUN * LANES).astype(np.uint16)
    # Runs past the last would hold infinity and never move, and a range that holds all has nothing to merge with.
    each = [pairs[np.maximum(high, run) < n_runs] for n_runs in range(NETWORK_ROWS // RUN + 1)]
    return frozen(np.cumsum([0, *map(len, each)]), np.int64), frozen(np.concatenate(each))


class SortingNetworks(Record):
    """The networks that merge up to `NETWORK_ROWS // RUN` sorted runs.

    A network sorts sorted runs as it does numbers, if each comparison merges two runs into a low and a high one. The
    network for n runs is the pairs from `starts[n]` to `starts[n + 1]`.
    """

    starts: Int64s
    pairs: Annotated[Any, np.uint16]  # for each comparison: where its two runs start

    def __init__(self) -> None:
        starts, pairs = _merge_networks()
        super().__init__(starts=starts, pairs=pairs)


_sort_run = register_sorter(_comparisons(RUN)[:, :2].tolist())
_merge_runs = register_sorter([[low, high] for low, high, run in _comparisons(2 * RUN).tolist() if run == RUN])


@helper
def sort_lanes(networks: SortingNetworks, keys: Pointer, low: Lanes, row_bits: int, words: Pointer, n: int) -> None:
    """Sort each lane of `n` rows of keys, into words that hold the key less `low` and then the row's position."""
    n_runs = (n + RUN - 1) // RUN
    for run in range(n_runs):
        for step in range(RUN):
            i = run * RUN + step
            word = (load(keys, i * LANES) - low) << row_bits | i
            store(words, i * LANES, where(ints(i) < n, word, HIGHEST_KEY))
        _sort_run(words, (run * RUN * LANES,))
    for step in range(networks.starts[n_runs], networks.starts[n_runs + 1]):
        _merge_runs(words, (networks.pairs[2 * step] + 0, networks.pairs[2 * step + 1] + 0))
