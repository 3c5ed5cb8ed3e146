"""The cuts of extremely randomised trees: one threshold for each feature, drawn uniformly in its range in the node.

They need neither ranks nor a sort. One pass copies the node's values, in the table's own precision, and finds their
minimum and maximum. Another compares the copies with the thresholds: see `search.random_splitter`.
"""

import math
from typing import Annotated, Any

import numpy as np

from fastforest.grow.node import HIGHEST_KEY, LEFT, RIGHT, Node
from fastforest.grow.search.block import HALF, FeatureBlock, feature_table
from fastforest.grow.search.key_readers import KeyReader
from fastforest.jit.decorators import helper
from fastforest.jit.lane_memory import can_shuffle, gather, gather_halves, gather_near, load, load_lane, reorder, store
from fastforest.jit.lanes import (
    ALL_LANES,
    HALF_LANES,
    LANES,
    Lanes,
    floats,
    ints,
    lane_bits,
    lane_numbers,
    largest,
    maximum,
    minimum,
    rounded_down,
    smallest,
    where,
)
from fastforest.jit.pointers import Pointer, ahead, pointer_at, prefetch
from fastforest.jit.random import uniform_lanes
from fastforest.jit.records import Floats, Int32s, aligned_empty

Singles = Annotated[Any, np.float32]

_CACHE_BYTES = 1 << 19  # A node whose rows take less finds them in the cache, since its parent has just read them.
_SHORT_ROW_BYTES = 256  # In a longer row, each drawn feature is likely to lie in a cache line of its own.
_SHUFFLED_COLUMNS = 4 * LANES  # So few are loaded whole in less time than eight of them one by one.
_AHEAD = 40  # the rows between a prefetch and its use


class RandomCuts(KeyReader):
    """Reads the values of the drawn features, and draws a threshold for each.

    As a `KeyReader` it keys each row by its side. A categorical lane gets its levels' keys, for `CategorySplits` to
    order and cut.
    """

    address: int  # the address of a matrix whose rows are contiguous
    n_columns: int
    is_double: bool
    cached_rows: int  # A larger node fetches its rows ahead.
    has_long_rows: bool
    has_levels: bool
    n_levels: Int32s
    has_missing: bool
    is_incomplete: Int32s  # by column: whether it has a missing value

    # These are rows of lanes: the values that were read last. Both name the same memory, and `is_double` picks one.
    singles: Singles
    doubles: Floats
    stride: int  # `LANES`, or `HALF` where a vector holds two rows. The other lanes of a row are then undefined.

    def __init__(self, matrix: np.ndarray, n_levels: np.ndarray, is_incomplete: np.ndarray, n_rows: int) -> None:
        self.matrix = matrix = np.ascontiguousarray(matrix)
        values = aligned_empty((n_rows + LANES) * LANES, matrix.dtype)
        super().__init__(
            address=matrix.ctypes.data,
            n_columns=matrix.shape[1],
            is_double=matrix.dtype == np.float64,
            cached_rows=max(_CACHE_BYTES // matrix[0].nbytes, _AHEAD),
            has_long_rows=matrix[0].nbytes > _SHORT_ROW_BYTES,
            has_levels=n_levels.any(),
            n_levels=feature_table(n_levels),
            has_missing=is_incomplete.any(),
            is_incomplete=feature_table(is_incomplete.astype(np.int32)),
            singles=values.view(np.float32),
            doubles=values.view(np.float64),
        )

    def read_keys(self, node: Node, block: FeatureBlock, n_lanes: int) -> None:
        self.read_values(node, block, n_lanes)
        self.set_keys(node, block)

    def count_lanes_for(self, wanted: int) -> int:
        """How many features to read, if so many are wanted.

        Those of a short row come four or eight at a time, and the spare ones stand in for any that is constant.
        """
        if self.has_long_rows:
            return min(wanted, LANES)
        return LANES if wanted > LANES // 2 else LANES // 2

    def read_values(self, node: Node, block: FeatureBlock, n_lanes: int) -> int:
        """Copy the values of the first `n_lanes` features, and draw `block.thresholds`.

        Returns a bit for each lane that has two different values, of those that are not missing.
        """
        if self.is_double:
            lowest, highest = self._copy(pointer_at(self.address, np.float64), self.doubles, node, block, n_lanes)
        else:
            lowest, highest = self._copy(pointer_at(self.address, np.float32), self.singles, node, block, n_lanes)
        block.thresholds = random_between(lowest, highest, uniform_lanes(node.random))
        return lane_bits(lowest < highest) & (1 << n_lanes) - 1

    def _copy(
        self, table: Pointer, values: Pointer, node: Node, block: FeatureBlock, n_lanes: int
    ) -> tuple[Lanes, Lanes]:
        """Fill `values`, and return each lane's minimum and maximum."""
        self.stride, features = LANES if n_lanes > HALF else HALF, block.features
        shuffles = can_shuffle(table) & (LANES <= self.n_columns <= _SHUFFLED_COLUMNS)
        # Each of the four calls becomes a loop of its own.
        if self.stride == LANES:
            if shuffles:
                return self._copy_rows(table, values, node, features, 1, True)
            return self._copy_rows(table, values, node, features, 1, False)
        if shuffles:
            features = reorder(features, lane_numbers() & HALF - 1)
            lowest, highest = self._copy_rows(table, values, node, features, 2, True)
        else:
            lowest, highest = self._copy_rows(table, values, node, features, 2, False)
        other_row = lane_numbers() ^ HALF
        return minimum(reorder(lowest, other_row), lowest), maximum(reorder(highest, other_row), highest)

    def _copy_rows(
        self, table: Pointer, values: Pointer, node: Node, features: Lanes, step: int, shuffles: bool
    ) -> tuple[Lanes, Lanes]:
        """Copy `step` rows to each vector. If the last row is alone in its vector, NaN fills the rest."""
        rows, n_columns, at = node.rows, self.n_columns, node.n - 1 & -step
        found = _values_of(table, n_columns, rows[at], rows[node.n - 1], features, step, shuffles)
        found = where(lane_numbers() < (node.n - at) * (LANES // step), found, math.nan)
        store(values, at * (LANES // step), found)
        lowest = minimum(found, rounded_down(floats(math.inf), table))  # These pass over NaN.
        highest = maximum(found, rounded_down(floats(-math.inf), table))
        n_uncached = node.n - _AHEAD - 1 if node.n > self.cached_rows else 0
        first, last = (smallest(features), largest(features)) if n_uncached else (0, 0)
        for i in range(0, at, step):
            if i < n_uncached:
                for later in range(step):
                    row = ahead(table, rows[i + later + _AHEAD] * n_columns)
                    prefetch(row, first)
                    prefetch(row, (first + last) // 2)
                    prefetch(row, last)
            found = _values_of(table, n_columns, rows[i], rows[i + step - 1], features, step, shuffles)
            store(values, i * (LANES // step), found)
            lowest, highest = minimum(found, lowest), maximum(found, highest)
        return floats(lowest), floats(highest)

    def row_values(self, position: int) -> Lanes:
        """The values that were read for one row."""
        if self.is_double:
            return load(self.doubles, position * self.stride)
        return floats(load(self.singles, position * self.stride))

    def write_sides(self, n: int, lane: int, threshold: float, keys: Pointer) -> None:
        """Key each row by its side of one lane's threshold."""
        if self.is_double:
            _write_sides(ahead(self.doubles, lane), self.stride, n, threshold, keys)
        else:
            _write_sides(ahead(self.singles, lane), self.stride, n, threshold, keys)

    def needs_keys(self, node: Node, block: FeatureBlock, n_lanes: int) -> bool:
        """Whether one of the lanes that were read has levels or a missing value, so that no threshold settles it."""
        lanes = (1 << n_lanes) - 1
        if self.has_levels and lane_bits(block.by_feature(self.n_levels) > 0) & lanes:
            return True
        if self.has_missing and lane_bits(block.by_feature(self.is_incomplete) > 0) & lanes:
            for i in range(node.n):
                if lanes & ~lane_bits(self.row_values(i) == self.row_values(i)):
                    return True
        return False

    def set_keys(self, node: Node, block: FeatureBlock) -> None:
        """Key the values that were read: by their side, by their level, or as missing."""
        if self.is_double:
            _write_keys(self.doubles, self.stride, node.n, block, block.by_feature(self.n_levels) > 0)
        else:
            _write_keys(self.singles, self.stride, node.n, block, block.by_feature(self.n_levels) > 0)


@helper
def _values_of(
    table: Pointer, n_columns: int, first: int, last: int, features: Lanes, n_rows: int, shuffles: bool
) -> Lanes:
    """The values of one row or of two."""
    first_row, last_row = ahead(table, first * n_columns), ahead(table, last * n_columns)
    if not shuffles:
        return gather(first_row, features) if n_rows == 1 else gather_halves(first_row, last_row, features)
    found = _shuffled(first_row, n_columns, features)
    return found if n_rows == 1 else where(lane_numbers() < HALF, found, _shuffled(last_row, n_columns, features))


@helper
def _shuffled(row: Pointer, n_columns: int, features: Lanes) -> Lanes:
    """`gather` from a short row, by whole vectors. The last one ends with the row, since the matrix may end there."""
    found = gather_near(row, n_columns - LANES, features - (n_columns - LANES))
    if n_columns > 2 * LANES:
        if n_columns > 3 * LANES:
            found = where(features < 3 * LANES, gather_near(row, 2 * LANES, features), found)
        found = where(features < 2 * LANES, gather_near(row, LANES, features), found)
    return where(features < LANES, gather_near(row, 0, features), found)


@helper
def _write_sides(values: Pointer, stride: int, n: int, threshold: float, keys: Pointer) -> None:
    thresholds = rounded_down(floats(threshold), values)
    for at in range(0, n, LANES):
        own = load_lane(values, at * LANES, ALL_LANES) if stride == LANES else load_lane(values, at * HALF, HALF_LANES)
        store(keys, at, where(own <= thresholds, ints(LEFT), RIGHT))


@helper
def _write_keys(values: Pointer, stride: int, n: int, block: FeatureBlock, is_level: Lanes) -> None:
    thresholds, low, high = rounded_down(block.thresholds, values), ints(HIGHEST_KEY), ints(0)
    for i in range(n):
        found = load(values, i * stride)
        codes = ints(floats(where(is_level & (found == found), found, 0.0)))
        keys = where(found == found, where(is_level, codes + 1, where(found > thresholds, ints(RIGHT), LEFT)), 0)
        store(block.keys, i * LANES, keys)
        low, high = minimum(low, keys), maximum(high, keys)
    block.low, block.high = low, high


@helper
def random_between(lowest: Lanes, highest: Lanes, fractions: Lanes) -> Lanes:
    """`matrix.between` in lanes."""
    thresholds = lowest * (1.0 - fractions) + highest * fractions
    return where((thresholds >= lowest) & (thresholds < highest), thresholds, lowest)
