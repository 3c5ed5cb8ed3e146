"""Finds a node's best split in a sparse matrix, from the stored entries of the drawn columns alone."""

import math

import numpy as np

from fastforest.grow.matrix import between
from fastforest.grow.node import NO_SCORE, TIE, Node
from fastforest.grow.search.runs import Runs
from fastforest.grow.search.sparse_columns import SparseColumns
from fastforest.grow.search.splitter import Splitter
from fastforest.jit.lanes import LANES, floats, ints
from fastforest.jit.pointers import is_raised
from fastforest.jit.random import uniform
from fastforest.jit.records import Floats, aligned_zeros


class SparseSplitter(Splitter):
    """Finds the best split of a node in a sparse matrix.

    Drawn column c has its best cut at `LANES + c` in the block's arrays.

    That cut is named by the value next to it on the side away from zero. A positive one and all above it go right,
    and a negative one and all below it go left. The weight of the cut is that of this far side.
    """

    entries: SparseColumns
    runs: Runs
    is_random: bool
    thresholds: Floats  # the random threshold of each drawn column

    def find_split(self, node: Node) -> None:
        block, entries, limits = self.block, self.entries, self.block.limits
        entries.collect(node, self.draws, limits.max_features if (node.n > 2) | limits.is_constrained else 1)
        block.is_restricted, self.runs.count = limits.is_constrained | (limits.min_leaf_weight > 0), 0
        for column in range(entries.n_columns):
            block.best_scores[LANES + column] = NO_SCORE
            first, stop = entries.starts[column], entries.starts[column + 1]
            sign = limits.signs[entries.features[column]] if limits.is_constrained else 0.0
            if self.is_random:
                self._draw_cut(node, column, first, stop)
            if self.criterion.has_sums:
                self._add_runs(column, first, stop, sign)
            elif not is_raised(limits.cancelled):
                self._search_as_dense(node, column, first, stop, sign)
        if self.criterion.has_sums:
            self.criterion.search_runs(node, block, self.runs)
        best = self._best_column(node)
        self.split.feature = entries.features[best] if best >= 0 else -1
        if best >= 0:
            self._write_split(node, best)
        self.finish_node()

    def _draw_cut(self, node: Node, column: int, first: int, stop: int) -> None:
        """Leave the column one cut: values beyond a random threshold become 1 or -1, and the others 0."""
        values = self.runs.entries.values
        lowest, highest = values[first], values[stop - 1]
        if stop - first < node.n:
            lowest, highest = min(lowest, 0.0), max(highest, 0.0)
        self.thresholds[column] = threshold = between(lowest, highest, uniform(node.random))
        for i in range(first, stop):
            values[i] = (values[i] > threshold) - (threshold < 0) * 1.0

    def _add_runs(self, column: int, first: int, stop: int, sign: float) -> None:
        """The negative values are one run, and the positive ones another, which is turned round to lead to zero too."""
        values, positions = self.runs.entries.values, self.runs.entries.positions
        end = start = first
        for i in range(first, stop):
            end, start = end + (values[i] < 0), start + (values[i] <= 0)
        for i in range((stop - start) // 2):
            values[start + i], values[stop - 1 - i] = values[stop - 1 - i], values[start + i]
            positions[start + i], positions[stop - 1 - i] = positions[stop - 1 - i], positions[start + i]
        self.runs.add(first, end, LANES + column, sign)
        self.runs.add(start, stop, LANES + column, -sign)

    def _search_as_dense(self, node: Node, column: int, first: int, stop: int, sign: float) -> None:
        """A criterion without sums needs a key for every row. A value's key follows from its first entry."""
        block, values, positions = self.block, self.runs.entries.values, self.runs.entries.positions
        zero_key = 1
        for i in range(first, stop):
            zero_key += values[i] < 0
        for i in range(node.n):
            block.keys[i * LANES] = zero_key
        key = 0
        for i in range(first, stop):
            key = key if i > first and values[i] == values[i - 1] else i - first + 1 + (values[i] > 0)
            block.keys[positions[i] * LANES] = key if values[i] else zero_key
        block.find_range(node.n)
        block.active, block.signs, block.lowest_cut, block.best_scores[0] = 1, floats(sign), ints(0), NO_SCORE
        self.criterion.search(node, block)
        if block.best_scores[0] > NO_SCORE:
            slot, key, beyond = LANES + column, int(block.best_keys[0]), first
            if key < zero_key:
                block.best_keys[slot], block.best_weights[slot] = values[first + key - 1], block.best_weights[0]
            else:
                while block.keys[positions[beyond] * LANES] <= key:
                    beyond += 1
                block.best_keys[slot], block.best_weights[slot] = values[beyond], node.weight - block.best_weights[0]
            block.best_scores[slot] = block.best_scores[0]

    def _best_column(self, node: Node) -> int:
        """The drawn column with the best cut, and of equals the first. Returns -1 if no column has a cut."""
        block, n_columns, total, n_gains = self.block, self.entries.n_columns, 0.0, 0
        for slot in range(LANES, LANES + n_columns):
            block.adjusted_gains[slot] = score = block.best_scores[slot]
            total, n_gains = total + max(score, 0.0), n_gains + (score > NO_SCORE)
        for group in range((n_columns + LANES - 1) // LANES if self.criterion.compares_ratios else 0):
            self.criterion.to_ratios(node, block, LANES + group * LANES, total / max(n_gains, 1))
        best, top = -1, NO_SCORE
        for column in range(n_columns):
            adjusted_gain = block.adjusted_gains[LANES + column]
            if adjusted_gain - abs(adjusted_gain) * TIE > top:
                best, top = column, adjusted_gain
        return best

    def _write_split(self, node: Node, column: int) -> None:
        """Make a column's best cut the split, with key 1 for the rows that go left and 2 for the others."""
        split, values, positions = self.split, self.runs.entries.values, self.runs.entries.positions
        first, stop, slot = self.entries.starts[column], self.entries.starts[column + 1], LANES + column
        side = 1.0 if self.block.best_keys[slot] > 0 else -1.0
        far, near = side * self.block.best_keys[slot], 0.0 if stop - first < node.n else -math.inf
        for i in range(node.n):
            split.keys[i] = 1 + (side < 0)
        for i in range(first, stop):
            if side * values[i] >= far:
                split.keys[positions[i]] = 1 + (side > 0)
            else:
                near = max(near, side * values[i])
        split.key, split.missing_key, split.score = 1, -1, self.block.best_scores[slot]
        far_weight = self.block.best_weights[slot]
        split.left_weight = node.weight - far_weight if side > 0 else far_weight
        midpoint = between(near, far, 0.5) if side > 0 else between(-far, -near, 0.5)
        split.threshold = self.thresholds[column] if self.is_random else midpoint


def new_sparse_splitter(entries: SparseColumns, n_drawn: int, is_random: bool, **parts: object) -> SparseSplitter:
    runs = Runs(
        entries=entries.entries,
        firsts=aligned_zeros(2 * n_drawn + 1, np.int64),
        stops=aligned_zeros(2 * n_drawn + 1, np.int64),
        slots=aligned_zeros(2 * n_drawn + 1, np.int32),
        signs=aligned_zeros(2 * n_drawn + 1),
    )
    splitter = SparseSplitter(
        entries=entries, runs=runs, is_random=is_random, thresholds=aligned_zeros(n_drawn), **parts
    )
    splitter.criterion.link("search_runs" if splitter.criterion.has_sums else "search")
    return splitter
