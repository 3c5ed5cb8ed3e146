"""Reads the keys of a node's rows in the drawn features: from the table of ranks, or by ranking them there and then."""

from typing import Any, NamedTuple

from fastforest.data.ranks.table import LINE_BYTES, N_WINDOWS, SHORT_ROW, WINDOW, Ranks
from fastforest.grow.matrix import MatrixView
from fastforest.grow.node import HIGHEST_KEY, Node
from fastforest.grow.search.block import HALF, FeatureBlock, feature_table
from fastforest.grow.search.sorting import rank_lane, sort_column
from fastforest.jit.decorators import helper
from fastforest.jit.lane_memory import gather, store
from fastforest.jit.lanes import ALL_LANES, HALF_LANES, LANES, Lanes, ints, maximum, minimum, pick
from fastforest.jit.pointers import ahead, prefetch, value_at
from fastforest.jit.records import Bytes, Int32s, Record, virtual
from fastforest.jit.row_vectors import RowVector, can_gather_bytes, for_each_row, gather_bytes, rows_per_vector

AHEAD = 32  # the rows between a prefetch and its use


class KeyReader(Record):
    """Where a dense search gets its keys from."""

    reads_all_lanes: bool  # whether reading one more lane costs next to nothing

    @virtual
    def read_keys(self, node: Node, block: FeatureBlock, n_lanes: int) -> None:
        """Fill `block.keys`, `low` and `high` for the first `n_lanes` of `block.features`.

        A level's key is its code plus 1.
        """


class _Fields(NamedTuple):
    """Where each lane's rank lies in a row of the table."""

    offsets: Lanes
    shifts: Lanes
    masks: Lanes
    rank_offsets: Lanes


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
        del fields["checksum"], fields["highest"]
        fields |= {name: feature_table(fields[name]) for name in ("offsets", "shifts", "masks", "rank_offsets")}
        super().__init__(reads_all_lanes=True, **fields)

    def read_keys(self, node: Node, block: FeatureBlock, n_lanes: int) -> None:
        offsets, shifts = block.by_feature(self.offsets), block.by_feature(self.shifts)
        fields = _Fields(offsets, shifts, block.by_feature(self.masks), block.by_feature(self.rank_offsets))
        if (self.row_bytes > SHORT_ROW) | (not can_gather_bytes()):
            self._read_long_rows(node, block, fields)
        elif block.stride == LANES:
            self._read_short_rows(node, block, fields, LANES, ALL_LANES)
        else:
            self._read_short_rows(node, block, fields, HALF, HALF_LANES)

    def prefetch_row(self, row: int) -> None:
        """Start to fetch a short row, which can lie in three cache lines."""
        prefetch(self.by_row, row * self.row_bytes)
        if self.row_bytes > LINE_BYTES:
            prefetch(self.by_row, row * self.row_bytes + LINE_BYTES)
        prefetch(self.by_row, row * self.row_bytes + self.row_bytes - 1)

    def _read_short_rows(self, node: Node, block: FeatureBlock, fields: _Fields, stride: int, width: Any) -> None:
        """Each call here becomes a loop of its own, in which the number of windows is a constant."""
        if self.row_bytes <= WINDOW:
            self._shuffle_rows(node, block, fields, stride, width, 1)
        elif self.row_bytes <= 2 * WINDOW:
            self._shuffle_rows(node, block, fields, stride, width, 2)
        elif self.row_bytes <= 3 * WINDOW:
            self._shuffle_rows(node, block, fields, stride, width, 3)
        elif self.row_bytes <= 4 * WINDOW:
            self._shuffle_rows(node, block, fields, stride, width, 4)
        else:
            self._shuffle_rows(node, block, fields, stride, width, N_WINDOWS)

    def _shuffle_rows(
        self, node: Node, block: FeatureBlock, fields: _Fields, stride: int, width: Any, n_windows: int
    ) -> None:
        """Read each row whole, and shuffle the wanted bytes into their lanes."""
        rows, step, last = node.rows, rows_per_vector(stride), node.n - 1
        at = last & -step  # The last row fills up its vector.
        some = rows[at], rows[min(at + 1, last)], rows[min(at + 2, last)], rows[min(at + 3, last)]
        low = high = self._keys_of(some, fields, stride, width, n_windows)
        store(block.keys, at * stride, low)
        n_uncached = node.n - AHEAD if node.n > self.cached_rows else 0
        for i in range(0, at, step):
            if (n_windows > 1) & (i < n_uncached):
                for later in range(step):
                    self.prefetch_row(rows[i + later + AHEAD])
            keys = self._keys_of((rows[i], rows[i + 1], rows[i + 2], rows[i + 3]), fields, stride, width, n_windows)
            store(block.keys, i * stride, keys)
            low, high = minimum(low, keys), maximum(high, keys)
        block.set_range(low, high)

    def _keys_of(self, rows: tuple[int, ...], fields: _Fields, stride: int, width: Any, n_windows: int) -> RowVector:
        """The keys of as many of these four rows as fill a vector."""
        size = self.row_bytes
        starts = rows[0] * size, rows[1] * size, rows[2] * size, rows[3] * size
        # The last window ends with the row, so that it does not reach into one more cache line.
        last = size - WINDOW if n_windows > 1 else 0
        bits = gather_bytes(self.by_row, starts, last, fields.offsets, width)
        for window in range(n_windows - 1):
            bits |= gather_bytes(self.by_row, starts, min(window * WINDOW, last), fields.offsets, width)
        bits = bits >> for_each_row(fields.shifts, stride) & for_each_row(fields.masks, stride)
        return bits + for_each_row(fields.rank_offsets, stride)

    def _read_long_rows(self, node: Node, block: FeatureBlock, fields: _Fields) -> None:
        """Read each key by itself: from the copy by column in a large node, and otherwise from its row."""
        ranks, row_bytes, rows, n = self.by_row, self.row_bytes, node.rows, node.n
        offsets, shifts, masks, rank_offsets = fields
        low, high, n_uncached = ints(HIGHEST_KEY), ints(0), n - AHEAD if n > self.cached_rows else 0
        if n >= self.least_rows_by_column:
            starts, sizes = gather(self.column_starts, block.features), gather(self.column_sizes, block.features)
            for i in range(n):
                bits = gather(self.by_column, starts + sizes * rows[i])
                low, high = _keep_keys((bits & masks) + rank_offsets, block, i, low, high)
        else:
            for i in range(n):
                if i < n_uncached:
                    for lane in range(LANES):
                        prefetch(ranks, rows[i + AHEAD] * row_bytes + pick(offsets, lane))
                bits = gather(ahead(ranks, rows[i] * row_bytes), offsets) >> shifts
                low, high = _keep_keys((bits & masks) + rank_offsets, block, i, low, high)
        block.low, block.high = low, high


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
