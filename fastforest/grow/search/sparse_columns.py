"""Draws the columns of a sparse node, and collects the node's stored entries in them.

A large node reads drawn columns, and keeps the entries of its own rows. A small one would meet mostly columns that are
all zero in it. So it hashes the column numbers of its rows' entries, and keeps those whose hash lies in a window.
"""

from typing import Any

import numpy as np

from fastforest.grow.matrix import MatrixView
from fastforest.grow.node import Node
from fastforest.grow.search.draws import FeatureDraws
from fastforest.grow.search.sorting import SortBuffer, sort_column
from fastforest.jit.lane_memory import chosen_first, load, store
from fastforest.jit.lanes import LANES, count_lanes, ints, lane_bits, lane_numbers
from fastforest.jit.pointers import ahead, bit_length, value_at
from fastforest.jit.random import next_bits, next_index
from fastforest.jit.records import Floats, Int32s, Int64s, Record, aligned_zeros

_HASHES = 1 << 30
# These costs, in rough cycles, choose between the two ways.
_COLUMN_ENTRY, _COLUMN, _ROW_ENTRY, _KEPT_ENTRY, _ROW = 2.0, 30.0, 0.7, 12.0, 25.0
_WINDOW_MARGIN = 1.25  # A window is meant to catch this many times the wanted columns, so that one is mostly enough.


class SparseColumns(Record):
    """A sparse matrix by column and by row, and the stored entries of one node in its drawn columns.

    A *hit* is an entry of one of the node's rows whose column hashes into the current window.
    """

    n_table_rows: int
    n_stored: int
    column_starts: Int64s
    column_rows: Int32s
    column_values: MatrixView  # the stored values, as one column
    row_starts: Int64s
    row_columns: Int32s  # at least `LANES` of them
    row_values: MatrixView
    used_columns: Floats  # how many columns 1, 2, 4, ... random rows are expected to have an entry in

    # The result: column c is `features[c]`, whose nonzero values are in `entries` from `starts[c]` on, in rising order.
    n_columns: int
    features: Int32s
    starts: Int64s
    entries: SortBuffer

    position_of: Int32s  # by row of the table: its position in the node while that is read, and else -1
    hit_positions: Int32s  # by hit: the position of its row
    hit_offsets: Int32s  # by hit: its index within that row
    candidates: Int32s  # the distinct columns of the hits
    counts: Int64s  # by feature: the number of its hits; 0 between two nodes
    spare: SortBuffer

    def __init__(self, by_column: Any, by_row: Any, used_columns: np.ndarray, n_rows: int, n_drawn: int) -> None:
        (n_table_rows, n_features), n_stored = by_row.shape, by_row.nnz
        max_entries = min(n_stored, n_drawn * n_rows) + 1
        row_columns = by_row.indices.astype(np.int32, copy=False)
        super().__init__(
            n_table_rows=n_table_rows,
            n_stored=n_stored,
            column_starts=by_column.indptr.astype(np.int64, copy=False),
            column_rows=by_column.indices.astype(np.int32, copy=False),
            column_values=MatrixView(by_column.data[:, None]),
            row_starts=by_row.indptr.astype(np.int64, copy=False),
            row_columns=row_columns if n_stored >= LANES else np.pad(row_columns, (0, LANES)),
            row_values=MatrixView(by_row.data[:, None]),
            used_columns=used_columns,
            features=aligned_zeros(n_drawn, np.int32),
            starts=aligned_zeros(n_drawn + 1, np.int64),
            entries=SortBuffer(max_entries // 2 + 1),
            position_of=np.full(n_table_rows, -1, np.int32),
            hit_positions=np.empty(n_stored + LANES, np.int32),
            hit_offsets=np.empty(n_stored + LANES, np.int32),
            candidates=np.empty(n_features + 1, np.int32),
            counts=np.zeros(n_features, np.int64),
            spare=SortBuffer(n_rows),
        )

    def collect(self, node: Node, draws: FeatureDraws, wanted: int) -> None:
        """Draw `wanted` of the columns that vary in the node, or all that there are."""
        power = bit_length(node.n) - 1
        fewer, more = self.used_columns[power], self.used_columns[power + 1]
        fraction = min(wanted / max(fewer + (more - fewer) * (node.n / (1 << power) - 1), 1.0), 1.0)
        by_columns = fraction * (_COLUMN_ENTRY * self.n_stored + _COLUMN * draws.n_features)
        fraction = 1.0 if draws.is_weighted else fraction  # A window of hashes would catch all columns equally often.
        by_rows = node.n * (self.n_stored / self.n_table_rows * (_ROW_ENTRY + _KEPT_ENTRY * fraction) + _ROW)
        self.n_columns = 0
        if by_columns < by_rows:
            self._read_columns(node, draws, wanted)
            return
        salt = int(np.int64(next_bits(node.random) >> np.uint64(33)))
        start, width = 0, int(_WINDOW_MARGIN * fraction * _HASHES) + 1
        while self.n_columns < wanted and start < _HASHES:
            self._take_hits(node, draws, wanted, self._find_hits(node, salt, start, min(start + width, _HASHES)))
            start, width = start + width, 2 * width

    def _read_columns(self, node: Node, draws: FeatureDraws, wanted: int) -> None:
        """Draw columns one by one, and pick the node's rows out of each."""
        values, positions = self.entries.values, self.entries.positions
        for i in range(node.n):
            self.position_of[node.rows[i]] = i
        while self.n_columns < wanted and draws.n_undrawn():
            draws.draw(node.random, 1)
            feature, first = draws.drawn[draws.n_drawn - 1], self.starts[self.n_columns]
            start, n_found, stop = self.column_starts[feature], 0, first
            for entry in range(start, self.column_starts[feature + 1]):
                self.hit_offsets[n_found] = entry - start
                n_found += self.position_of[self.column_rows[entry]] >= 0
            for i in range(n_found):
                entry = start + self.hit_offsets[i]
                values[stop] = value_at(self.column_values, entry, 0)
                positions[stop] = self.position_of[self.column_rows[entry]]
                stop += values[stop] != 0
            if not self._add_column(node, feature, first, stop):
                draws.retire(feature)
        for i in range(node.n):
            self.position_of[node.rows[i]] = -1

    def _find_hits(self, node: Node, salt: int, start: int, stop: int) -> int:
        """List the entries of the node's rows whose columns hash from `start` up to `stop`. Returns their number."""
        n_hits, last_group = 0, max(self.n_stored - LANES, 0)
        for position in range(node.n):
            first, end = self.row_starts[node.rows[position]], self.row_starts[node.rows[position] + 1]
            for group in range((end - first + LANES - 1) // LANES):
                at = min(first + group * LANES, last_group)
                offsets = lane_numbers() + (at - first)
                hashes = (load(self.row_columns, at) + salt) * 0x2C1B3C6D
                hashes = (hashes ^ hashes >> 15) * 0x297A2D39
                hashes = (hashes ^ hashes >> 15) * 0x2C1B3C6D >> 2
                hits = lane_bits(
                    (hashes >= start) & (hashes < stop) & (offsets >= group * LANES) & (offsets < end - first)
                )
                store(self.hit_offsets, n_hits, chosen_first(hits) + (at - first))
                store(self.hit_positions, n_hits, ints(position))
                n_hits += count_lanes(hits)
        return n_hits

    def _take_hits(self, node: Node, draws: FeatureDraws, wanted: int, n_hits: int) -> None:
        """Add the columns of the hits in a random order, until there are enough."""
        counts, candidates, n_candidates, n_taken = self.counts, self.candidates, 0, 0
        for hit in range(n_hits):
            candidates[n_candidates] = feature = self.row_columns[self._entry_of(node, hit)]
            n_candidates += counts[feature] == 0
            counts[feature] += 1
        bits = next_bits(node.random)
        if draws.is_weighted:
            draws.weighted_draws.shuffle(node.random, candidates, n_candidates)
        while self.n_columns < wanted and n_taken < n_candidates:
            # A column's count becomes the complement of the place where its next entry goes.
            first, n_new = self.starts[self.n_columns], min(wanted - self.n_columns, n_candidates - n_taken)
            stop = first
            for i in range(n_taken, n_taken + n_new):
                bits, step = next_index(bits, 1 if draws.is_weighted else n_candidates - i)
                candidates[i], candidates[i + step] = candidates[i + step], candidates[i]
                stop, counts[candidates[i]] = stop + counts[candidates[i]], ~stop
            self._place_hits(node, n_hits)
            for i in range(n_taken, n_taken + n_new):
                feature = candidates[i]
                stop, counts[feature] = ~counts[feature], 0
                if not draws.is_retired(feature):
                    self._move_down(node, feature, first, stop)
                first = stop
            n_taken += n_new
        for i in range(n_taken, n_candidates):
            counts[candidates[i]] = 0

    def _entry_of(self, node: Node, hit: int) -> int:
        return self.row_starts[node.rows[self.hit_positions[hit]]] + self.hit_offsets[hit]

    def _place_hits(self, node: Node, n_hits: int) -> None:
        """Copy the hits of the columns that were just taken to their ranges of `entries`."""
        for hit in range(n_hits):
            entry = self._entry_of(node, hit)
            place = ~self.counts[self.row_columns[entry]]
            if place >= 0:
                self.entries.values[place] = value_at(self.row_values, entry, 0)
                self.entries.positions[place] = self.hit_positions[hit]
                self.counts[self.row_columns[entry]] -= 1

    def _move_down(self, node: Node, feature: int, start: int, end: int) -> None:
        """Add a column whose entries lie further on, and drop its stored zeros."""
        values, positions = self.entries.values, self.entries.positions
        first = stop = self.starts[self.n_columns]
        for i in range(start, end):
            values[stop], positions[stop] = values[i], positions[i]
            stop += values[i] != 0
        self._add_column(node, feature, first, stop)

    def _add_column(self, node: Node, feature: int, first: int, stop: int) -> bool:
        """Sort the nonzero entries from `first` to `stop`, and keep them as the next column if it varies."""
        values, positions, n = ahead(self.entries.values, first), ahead(self.entries.positions, first), stop - first
        lowest, highest = np.inf, -np.inf
        for i in range(n):
            lowest, highest = min(lowest, values[i]), max(highest, values[i])
        if n == 0 or (n == node.n and lowest == highest):
            return False
        if lowest < highest:  # Counts are mostly 1, so the lowest value is left out of the sort.
            n_lowest = 0
            for i in range(n):
                self.spare.values[i - n_lowest], self.spare.positions[i - n_lowest] = values[i], positions[i]
                is_lowest = values[i] == lowest
                values[n_lowest], positions[n_lowest] = lowest, positions[i]
                n_lowest += is_lowest
            sort_column(self.spare.values, self.spare.positions, n - n_lowest)
            for i in range(n - n_lowest):
                values[n_lowest + i], positions[n_lowest + i] = self.spare.values[i], self.spare.positions[i]
        self.features[self.n_columns], self.starts[self.n_columns + 1] = feature, stop
        self.n_columns += 1
        return True
