"""Reads the keys of a node's rows in the drawn features: from the table of ranks, or by ranking them there and then."""

from typing import Any

from fastforest.data.ranks.table import N_WINDOWS, SHORT_ROW, WINDOW, Ranks
from fastforest.grow.matrix import MatrixView
from fastforest.grow.node import HIGHEST_KEY, Node
from fastforest.grow.search.block import FeatureBlock, feature_table
from fastforest.grow.search.sorting import rank_lane, sort_column
from fastforest.jit.decorators import helper
from fastforest.jit.lane_memory import can_gather_bytes, gather, gather_bytes, load, store
from fastforest.jit.lanes import LANES, Lanes, ints, maximum, minimum, pick
from fastforest.jit.pointers import Pointer, ahead, prefetch, value_at
from fastforest.jit.records import Bytes, Int32s, Record, virtual

AHEAD = 32  # the rows between a prefetch and its use


class KeyReader(Record):
    """Where a dense search gets its keys from."""

    reads_all_lanes: bool  # whether reading one more lane costs next to nothing

    @virtual
    def read_keys(self, node: Node, block: FeatureBlock, n_lanes: int) -> None:
        """Fill `block.keys`, `low` and `high` for the first `n_lanes` of `block.features`.

        A level's key is its code plus 1.
        """


class RankTableReader(KeyReader):
    """Reads keys from the table of ranks that was made before the fit. `data.ranks.table.Ranks` explains the fields."""

    by_row: Bytes
    row_bytes: int
    offsets: Int32s
    shifts: Int32s
    masks: Int32s
    rank_offsets: Int32s
    cached_rows: int
    by_column: Bytes
    column_starts: Int32s
    column_sizes: Int32s
    least_rows_by_column: int

    def __init__(self, ranks: Ranks) -> None:
        fields: dict[str, Any] = ranks._asdict()
        del fields["checksum"]
        fields |= {name: feature_table(fields[name]) for name in ("offsets", "shifts", "masks", "rank_offsets")}
        super().__init__(reads_all_lanes=True, **fields)

    def read_keys(self, node: Node, block: FeatureBlock, n_lanes: int) -> None:
        ranks, row_bytes, rows, n = self.by_row, self.row_bytes, node.rows, node.n
        offsets, shifts = block.by_feature(self.offsets), block.by_feature(self.shifts)
        masks, rank_offsets = block.by_feature(self.masks), block.by_feature(self.rank_offsets)
        low, high, n_uncached = ints(HIGHEST_KEY), ints(0), n - AHEAD if n > self.cached_rows else 0
        if n >= self.least_rows_by_column:
            starts, sizes = gather(self.column_starts, block.features), gather(self.column_sizes, block.features)
            for i in range(n):
                bits = gather(self.by_column, starts + sizes * rows[i])
                low, high = _keep_keys((bits & masks) + rank_offsets, block, i, low, high)
        elif can_gather_bytes() and row_bytes <= WINDOW:
            for i in range(n):
                bits = gather_bytes(ahead(ranks, rows[i] * row_bytes), 0, offsets) >> shifts
                low, high = _keep_keys((bits & masks) + rank_offsets, block, i, low, high)
        elif can_gather_bytes() and row_bytes <= 2 * WINDOW and n_uncached <= 0:
            for i in range(n):
                row = ahead(ranks, rows[i] * row_bytes)
                bits = (gather_bytes(row, 0, offsets) | gather_bytes(row, WINDOW, offsets)) >> shifts
                low, high = _keep_keys((bits & masks) + rank_offsets, block, i, low, high)
        elif can_gather_bytes() and row_bytes <= SHORT_ROW:
            for i in range(n):
                if i < n_uncached:
                    prefetch(ranks, rows[i + AHEAD] * row_bytes)
                    prefetch(ranks, rows[i + AHEAD] * row_bytes + max(row_bytes, WINDOW) - 1)
                bits = _gather_from_short_row(ahead(ranks, rows[i] * row_bytes), row_bytes, offsets) >> shifts
                low, high = _keep_keys((bits & masks) + rank_offsets, block, i, low, high)
        else:
            for i in range(n):
                if i < n_uncached:
                    for lane in range(LANES):
                        prefetch(ranks, rows[i + AHEAD] * row_bytes + pick(offsets, lane))
                bits = gather(ahead(ranks, rows[i] * row_bytes), offsets) >> shifts
                low, high = _keep_keys((bits & masks) + rank_offsets, block, i, low, high)
        if block.stride < LANES:  # The last row may have to fill up its vector.
            store(block.keys, n * block.stride, load(block.keys, (n - 1) * block.stride))
        block.low, block.high = low, high


@helper
def _gather_from_short_row(row: Pointer, row_bytes: int, offsets: Lanes) -> Lanes:
    """`gather(row, offsets)` by shuffles. The bytes past the row's end are arbitrary."""
    # The last window ends with the row, so that it does not reach into one more cache line.
    bits = gather_bytes(row, max(row_bytes - WINDOW, 0), offsets)
    for window in range(N_WINDOWS - 1):
        if row_bytes <= (window + 1) * WINDOW:
            break
        bits |= gather_bytes(row, window * WINDOW, offsets)
    return bits


@helper
def _keep_keys(found: Lanes, block: FeatureBlock, i: int, low: Lanes, high: Lanes) -> tuple[Lanes, Lanes]:
    """Store one row's keys, and return the lanes' new lowest and highest keys."""
    store(block.keys, i * block.stride, found)
    return minimum(low, found), maximum(high, found)


class NodeRankReader(KeyReader):
    """Ranks the drawn features in each node, for a table so wide that few of its values are ever read."""

    matrix: MatrixView

    def read_keys(self, node: Node, block: FeatureBlock, n_lanes: int) -> None:
        values, positions = block.column.values, block.column.positions
        for lane in range(n_lanes):
            for i in range(node.n):  # On their own, these reads can all wait for memory together.
                values[i] = value_at(self.matrix, node.rows[i], pick(block.features, lane))
            n_known = 0
            for i in range(node.n):
                values[n_known], positions[n_known] = values[i], i
                n_known += values[i] == values[i]
            sort_column(values, positions, n_known)
            rank_lane(block.column, n_known, block.keys, node.n, lane)
        block.find_range(node.n)
