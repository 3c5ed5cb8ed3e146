"""The table of ranks that trees grow on."""

from typing import NamedTuple

import numpy as np

LINE_BYTES = 64  # the size of a cache line
WINDOW = 16  # One vector shuffle can pick from this many bytes.
N_WINDOWS = 6
SHORT_ROW = N_WINDOWS * WINDOW
SPARE_BYTES = 2 * WINDOW


class Ranks(NamedTuple):
    """Row after row of ranks, each in the fewest bits that its column needs.

    Rank 0 is a missing value, and a level's rank is its code plus 1. A large table with long rows also has a copy that
    runs column after column in whole bytes, where the rows of a large node lie in the same cache lines.
    """

    by_row: np.ndarray  # with `SPARE_BYTES` at the end
    row_bytes: int
    offsets: np.ndarray  # the position of each column's first byte in a row
    shifts: np.ndarray  # the position of its first bit in that byte; its last bit lies within four bytes
    masks: np.ndarray  # the mask of its bits, after the shift
    rank_offsets: np.ndarray  # subtracted from a column's ranks before they are stored
    highest: np.ndarray  # each column's highest rank
    cached_rows: int  # A node with at most this many rows finds them in the processor's cache.
    checksum: int  # a checksum of the values, whatever their layout and float type

    by_column: np.ndarray = np.empty(0, np.uint8)  # with `SPARE_BYTES` at the end
    column_starts: np.ndarray = np.empty(0, np.int32)
    column_sizes: np.ndarray = np.empty(0, np.int32)  # the bytes of one rank
    least_rows_by_column: int = 1 << 62  # A node with at least this many rows reads `by_column`.
