"""The cuts of extremely randomised trees: one threshold a feature, drawn evenly between its ends in the node.

They need neither ranks nor a sort. One pass over the values finds the ends, and another gives each row its side.
"""

import math

import numpy as np

from fastforest.grow.node import Node
from fastforest.grow.search.block import Block
from fastforest.grow.search.columns import Columns
from fastforest.jit.decorators import helper
from fastforest.jit.lanes import (
    LANES,
    Lanes,
    floats,
    gather,
    gather_few,
    ints,
    lane_bits,
    load,
    maximum,
    minimum,
    store,
    where,
)
from fastforest.jit.pointers import Pointer, ahead, pointer_at
from fastforest.jit.random import uniform_lanes
from fastforest.jit.records import Floats, Int32s, aligned_zeros

LEFT, RIGHT = 1, 2  # the keys of the two sides


class RandomCuts(Columns):
    """A categorical lane gets its levels' keys, for `Levels` to order and cut."""

    address: int  # of a matrix whose rows are contiguous
    n_columns: int
    is_double: bool
    has_levels: bool
    n_levels: Int32s
    values: Floats  # rows of lanes

    def __init__(self, matrix: np.ndarray, n_levels: np.ndarray, n_rows: int) -> None:
        self.matrix = matrix = np.ascontiguousarray(matrix)
        super().__init__(
            address=matrix.ctypes.data,
            n_columns=matrix.shape[1],
            is_double=matrix.dtype == np.float64,
            has_levels=n_levels.any(),
            n_levels=n_levels,
            values=aligned_zeros(n_rows * LANES),
        )

    def read_keys(self, node: Node, block: Block, n_lanes: int) -> None:
        features = block.features
        if self.is_double:
            lowest, highest, known = self._read_values(pointer_at(self.address, np.float64), node, features, n_lanes)
        else:
            lowest, highest, known = self._read_values(pointer_at(self.address, np.float32), node, features, n_lanes)
        block.thresholds = thresholds = random_between(lowest, highest, uniform_lanes(node.random))

        has_levels = self.has_levels and lane_bits(gather(self.n_levels, features) > 0) != 0
        if lane_bits(known) == (1 << LANES) - 1 and not has_levels:
            for i in range(node.n):
                store(block.keys, i * LANES, where(load(self.values, i * LANES) > thresholds, ints(RIGHT), LEFT))
            block.low, block.high = ints(LEFT), where(lowest < highest, ints(RIGHT), LEFT)
            return
        is_level = gather(self.n_levels, features) > 0
        for i in range(node.n):
            values = load(self.values, i * LANES)
            codes = ints(where(is_level & (values == values), values, 0.0))
            keys = where(is_level, codes + 1, where(values > thresholds, ints(RIGHT), LEFT))
            store(block.keys, i * LANES, where(values == values, keys, 0))
        block.find_range(node.n)

    def _read_values(self, table: Pointer, node: Node, features: Lanes, n_lanes: int) -> tuple[Lanes, Lanes, Lanes]:
        """Fill `values`. Returns each lane's lowest and highest, and whether it has no NaN."""
        lowest, highest, known = floats(math.inf), floats(-math.inf), floats(0.0) == 0.0
        for i in range(node.n):
            values = floats(gather_few(ahead(table, node.rows[i] * self.n_columns), features, n_lanes))
            store(self.values, i * LANES, values)
            lowest, highest = minimum(values, lowest), maximum(values, highest)  # These pass over NaN.
            known &= values == values
        return lowest, highest, known


@helper
def random_between(lowest: Lanes, highest: Lanes, shares: Lanes) -> Lanes:
    """`matrix.between` in lanes."""
    thresholds = lowest * (1.0 - shares) + highest * shares
    return where((thresholds >= lowest) & (thresholds < highest), thresholds, lowest)
