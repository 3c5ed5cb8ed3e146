"""The scratch space of the split search: a node's keys for `LANES` features at a time, and what is made from them."""

from typing import NamedTuple

import numpy as np

from fastforest.grow.search.sorting import NETWORK_ROWS, Column, Networks, networks, new_column
from fastforest.jit.lanes import LANES, Lanes
from fastforest.jit.pointers import Pointer

MAX_BUCKETS = 1024


class Block(NamedTuple):
    """`keys` to `cells` are rows of lanes: element `i * LANES + lane`."""

    keys: Pointer  # of each row of the node
    words: Pointer  # keys with their rows' positions, to be sorted
    left_weights: Pointer  # of each candidate cut
    terms: Pointer
    reaches: Pointer
    left_rows: Pointer
    spare: Pointer
    cells: Pointer  # the histogram
    n_cells: int  # in rows of lanes
    column: Column
    networks: Networks
    cancelled: Pointer


class Grid(NamedTuple):
    """A key's bucket is `(key - low) >> shift`. In an exact grid no bucket holds two keys."""

    low: Lanes
    high: Lanes
    shift: Lanes
    last: Lanes  # the bucket of the highest key
    n_buckets: int
    is_exact: bool


def aligned(n_rows: int, dtype: type = np.float64) -> np.ndarray:
    """Room for rows of lanes, on a cache line's edge, so that no row straddles two."""
    size = np.dtype(dtype).itemsize
    room: np.ndarray = np.empty(n_rows * LANES + 64 // size, dtype)
    return room[-room.ctypes.data % 64 // size :][: n_rows * LANES]


def new_block(n_rows: int, n_classes: int, cancelled: np.ndarray) -> Block:
    n_cuts = max(MAX_BUCKETS, NETWORK_ROWS) + 1
    n_cells = max(8 * MAX_BUCKETS, 4 * min(n_classes, n_rows))
    return Block(
        keys=aligned(n_rows, np.int32),
        words=aligned(n_cuts, np.int32),
        left_weights=aligned(n_cuts),
        terms=aligned(n_cuts),
        reaches=aligned(n_cuts),
        left_rows=aligned(n_cuts),
        spare=aligned(max(n_cuts, n_classes // LANES + 2)),
        cells=aligned(n_cells),
        n_cells=n_cells,
        column=new_column(n_rows),
        networks=networks(),
        cancelled=cancelled,
    )
