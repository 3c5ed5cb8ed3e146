"""The cuts of extremely randomised trees: one threshold for each feature, drawn uniformly in its range in the node.

They need neither ranks nor a sort. One pass over the values finds the minimum and maximum, and another gives each row
its side. A large node leaves that second pass to the search, unless a column has levels or missing values.
"""

import math

import numpy as np

from fastforest.grow.node import LEFT, RIGHT, Node
from fastforest.grow.search.block import FeatureBlock
from fastforest.grow.search.key_readers import KeyReader
from fastforest.jit.decorators import helper
from fastforest.jit.lane_memory import gather, gather_few, load, store
from fastforest.jit.lanes import (
    LANES,
    Lanes,
    floats,
    ints,
    lane_bits,
    lane_numbers,
    largest,
    maximum,
    minimum,
    pick,
    smallest,
    where,
)
from fastforest.jit.pointers import Pointer, ahead, pointer_at
from fastforest.jit.random import uniform_lanes
from fastforest.jit.records import Floats, Int32s, aligned_zeros

_LARGE_NODE = 24  # From so many rows on, lanes of rows are quicker than lanes of features.


class RandomCuts(KeyReader):
    """Keys each row by its side of a random threshold.

    A categorical lane gets its levels' keys, for `CategorySplits` to order and cut.
    """

    address: int  # the address of a matrix whose rows are contiguous
    n_columns: int
    is_double: bool
    min_rows: int  # From this many rows on, a node hands the search its values in place of keys.
    has_levels: bool
    n_levels: Int32s
    values: Floats
    extremes: Floats  # for each lane: a vector of running minima, and one of running maxima

    def __init__(self, matrix: np.ndarray, n_levels: np.ndarray, n_rows: int, criterion_takes_values: bool) -> None:
        self.matrix = matrix = np.ascontiguousarray(matrix)
        super().__init__(
            address=matrix.ctypes.data,
            n_columns=matrix.shape[1],
            is_double=matrix.dtype == np.float64,
            min_rows=_LARGE_NODE if criterion_takes_values and matrix.size < 2**31 else n_rows + 1,
            has_levels=n_levels.any(),
            n_levels=n_levels,
            values=aligned_zeros((n_rows + LANES) * LANES),
            extremes=aligned_zeros(2 * LANES * LANES),
        )

    def read_keys(self, node: Node, block: FeatureBlock, n_lanes: int) -> None:
        if self.is_double:
            self._read_table(pointer_at(self.address, np.float64), node, block, n_lanes)
        else:
            self._read_table(pointer_at(self.address, np.float32), node, block, n_lanes)

    def _read_table(self, table: Pointer, node: Node, block: FeatureBlock, n_lanes: int) -> None:
        has_levels = self.has_levels and lane_bits(gather(self.n_levels, block.features) > 0) & (1 << n_lanes) - 1 != 0
        wants_values = node.n >= self.min_rows and not has_levels
        block.has_values = wants_values and self._read_columns(table, node, block, n_lanes)
        if block.has_values:
            return
        lowest, highest, known = floats(math.inf), floats(-math.inf), floats(0.0) == 0.0
        for i in range(node.n):
            values = floats(gather_few(ahead(table, node.rows[i] * self.n_columns), block.features, n_lanes))
            store(self.values, i * LANES, values)
            lowest, highest = minimum(values, lowest), maximum(values, highest)  # These pass over NaN.
            known &= values == values
        self._set_keys(node, block, lowest, highest, has_levels or lane_bits(known) != (1 << LANES) - 1)

    def _read_columns(self, table: Pointer, node: Node, block: FeatureBlock, n_lanes: int) -> bool:
        """Fill `block.values` and draw the thresholds. Returns False as soon as a value is missing."""
        block.values, extremes = self.values, self.extremes
        for lane in range(n_lanes):
            store(extremes, 2 * lane * LANES, floats(math.inf))
            store(extremes, (2 * lane + 1) * LANES, floats(-math.inf))
        for group in range((node.n + LANES - 1) // LANES):
            places, is_row = load(node.rows, group * LANES) * self.n_columns, lane_numbers() < node.n - group * LANES
            known = is_row
            for lane in range(n_lanes):
                values = where(is_row, floats(gather(ahead(table, pick(block.features, lane)), places)), math.nan)
                store(block.values_of(lane, node.n), group * LANES, values)
                store(extremes, 2 * lane * LANES, minimum(values, load(extremes, 2 * lane * LANES)))
                store(extremes, (2 * lane + 1) * LANES, maximum(values, load(extremes, (2 * lane + 1) * LANES)))
                known &= values == values
            if lane_bits(known) != lane_bits(is_row):
                return False
        lowest = highest = floats(0.0)
        for lane in range(n_lanes):
            lowest = where(lane_numbers() == lane, smallest(load(extremes, 2 * lane * LANES)), lowest)
            highest = where(lane_numbers() == lane, largest(load(extremes, (2 * lane + 1) * LANES)), highest)
        block.thresholds = random_between(lowest, highest, uniform_lanes(node.random))
        block.low, block.high = ints(LEFT), where(lowest < highest, ints(RIGHT), LEFT)
        return True

    def _set_keys(self, node: Node, block: FeatureBlock, lowest: Lanes, highest: Lanes, has_other_keys: bool) -> None:
        """Draw the thresholds, and key each row by its side. Levels and missing values have other keys."""
        block.thresholds = thresholds = random_between(lowest, highest, uniform_lanes(node.random))

        if not has_other_keys:
            for i in range(node.n):
                store(block.keys, i * LANES, where(load(self.values, i * LANES) > thresholds, ints(RIGHT), LEFT))
            block.low, block.high = ints(LEFT), where(lowest < highest, ints(RIGHT), LEFT)
            return
        is_level = gather(self.n_levels, block.features) > 0
        for i in range(node.n):
            values = load(self.values, i * LANES)
            codes = ints(where(is_level & (values == values), values, 0.0))
            keys = where(is_level, codes + 1, where(values > thresholds, ints(RIGHT), LEFT))
            store(block.keys, i * LANES, where(values == values, keys, 0))
        block.find_range(node.n)


@helper
def random_between(lowest: Lanes, highest: Lanes, fractions: Lanes) -> Lanes:
    """`matrix.between` in lanes."""
    thresholds = lowest * (1.0 - fractions) + highest * fractions
    return where((thresholds >= lowest) & (thresholds < highest), thresholds, lowest)
