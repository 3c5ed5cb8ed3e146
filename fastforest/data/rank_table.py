"""The table of ranks that trees grow on."""

from typing import NamedTuple

from fastforest.jit.lanes import LANES
from fastforest.jit.pointers import Pointer, Strided

WINDOW = 4 * LANES  # the bytes that one shuffle reaches
SHORT_ROW = 3 * WINDOW
SPARE_BYTES = WINDOW


class RankColumns(NamedTuple):
    """A copy of long rows, column after column in whole bytes. There a large node's rows share their cache lines."""

    ranks: Pointer  # with `SPARE_BYTES` at the end
    starts: Pointer  # of each column
    sizes: Pointer  # of a rank in each column
    least_rows: int  # of a node that reads it


class RankTable(NamedTuple):
    """Row after row of ranks, each in the fewest bits that its column needs. Rank 0 is a missing value."""

    ranks: Pointer  # with `SPARE_BYTES` at the end
    row_bytes: int
    offsets: Pointer  # of each column's first byte in a row
    shifts: Pointer  # of its first bit in that byte; its last lies within four bytes
    masks: Pointer  # its bits, once shifted
    lowest: Pointer  # of its ranks, which are stored less it
    by_column: RankColumns
    cached_rows: int  # a node of no more rows finds them in the cache
    n_features: int
    matrix: Strided  # the values, for thresholds
