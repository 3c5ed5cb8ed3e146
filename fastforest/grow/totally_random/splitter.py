"""Splits a node on one random column that varies in it, at a threshold drawn evenly between its minimum and maximum.

A threshold leaves three groups of rows: below it, above it, and missing. The smallest is split from the other two, so
a missing value is isolated as soon as it is rare.

An isolation tree must also isolate what its sample lacks. Before it first cuts a column on a path, it therefore makes a
*guard*: a split whose right child is an empty leaf, for missing values and for levels that are rarer than any in the
node. A guard adds nothing to the path of the rows that pass it, and they go on to the very cut that they would have met
without it. Where a column has no guards, a missing value takes the smaller side of each cut, as an extreme number does.

In a wide table, few paths test any one column. So a tree may also start with the guards of some random columns.
"""

import math

import numpy as np

from fastforest.grow.growing_tree import GrowingTree
from fastforest.grow.matrix import between
from fastforest.grow.node import HIGHEST_KEY, Node
from fastforest.grow.search.restrictions import has_enough_rows
from fastforest.grow.search.splitter import Splitter
from fastforest.grow.totally_random.columns import TableColumns
from fastforest.grow.totally_random.levels import LevelPositions
from fastforest.grow.totally_random.path_lengths import PathLength
from fastforest.jit.decorators import helper
from fastforest.jit.lane_memory import load, store
from fastforest.jit.lanes import (
    LANES,
    count_lanes,
    floats,
    ints,
    lane_bits,
    largest,
    maximum,
    minimum,
    pick,
    rounded_down,
    smallest,
    where,
)
from fastforest.jit.pointers import Pointer
from fastforest.jit.random import branch_seed, uniform
from fastforest.jit.records import Bytes, Floats, Int32s, Int64s

BELOW, MISSING, ABOVE = 1, 2, 3  # the keys of the rows
_LEFT, _RIGHT, _PRIORITIES, _FIRST_GUARDS = range(1, 5)  # the streams that branch off a node's seed
_BLIND_DRAWS = 4  # After so many constant columns, a node looks for those that vary.


class TotallyRandomSplitter(Splitter):
    """Finds a split without a search. It describes the children too, which the grower makes if it takes the split."""

    table: TableColumns
    tree: GrowingTree
    paths: PathLength  # the same record as `criterion`
    n_levels: Int32s
    levels: LevelPositions  # This is left out if no column has levels.
    isolates: bool
    has_guards: Bytes  # by column; empty unless the tree `isolates`
    n_first_guards: int  # the columns that are drawn for guards above the first cut
    n_first_drawn: int  # how many of those the growing tree has drawn
    values: Floats  # the drawn column's, followed by a vector of NaN
    seeds: Int64s  # by node: where its draws start
    parents: Int32s  # by split: its node

    def find_split(self, node: Node) -> None:
        if node.number == 0:
            self.seeds[0], self.n_first_drawn = node.random[0], 0
        self.split.feature = -1
        while self.n_first_drawn < self.n_first_guards:
            self.n_first_drawn += 1
            node.random[0] = branch_seed(self.seeds[0], _FIRST_GUARDS + self.n_first_drawn)
            column = self.table.draw_column(node.random)
            _, highest, n_missing = self._read(node, column)
            if (n_missing == 0) and self._needs_guard(node, column, highest):
                self._guard(node, column, highest)
                return
        node.random[0] = self.seeds[node.number]
        for n_draws in range(_BLIND_DRAWS + 1):
            if n_draws < _BLIND_DRAWS:
                column = self.table.draw_column(node.random)
            else:
                column = self.table.draw_varying_column(node, int(branch_seed(self.seeds[node.number], _PRIORITIES)))
                if column < 0:
                    return
            lowest, highest, n_missing = self._read(node, column)
            if (n_draws == 0) & (n_missing == 0) and self._needs_guard(node, column, highest):
                self._guard(node, column, highest)
                return
            if (lowest < highest) | (0 < n_missing < node.n):
                self._cut(node, column, lowest, highest, n_missing)
                return

    def _read(self, node: Node, column: int) -> tuple[float, float, int]:
        """Fill `values`. Returns their minimum, their maximum, and how many are missing.

        Where float32 is fine enough for their range, its ends are rounded up to float32, and the values may be too.
        """
        table, values = self.table, self.values
        is_rounded = table.n_rounded_rows > 0
        while True:
            if is_rounded:
                table.read_rounded(node, column, values)
            else:
                table.read(node, column, values)
            if self.n_levels[column]:
                self.levels.place(column, values, node.n)
            lowest, highest, n_missing = _find_range(values, node.n)
            rounded_lowest, rounded_highest = _rounded_up(lowest, table.rounded), _rounded_up(highest, table.rounded)
            if _suits_float32(rounded_lowest, rounded_highest):
                return rounded_lowest, rounded_highest, n_missing
            if not is_rounded:
                return lowest, highest, n_missing
            is_rounded = False

    def _needs_guard(self, node: Node, column: int, highest: float) -> bool:
        if not (self.isolates and self.has_guards[column]):
            return False
        if self.n_levels[column] and highest >= self.levels.unseen_rarity(column):
            return False
        number = node.number
        while number:  # There is nothing to guard against if a split above has sent the missing values elsewhere.
            split, is_left = (number - 1) >> 1, number & 1
            if (self.tree.feature[split] == column) & (self.tree.missing_left[split] != is_left):
                return False
            number = self.parents[split]
        return True

    def _guard(self, node: Node, column: int, highest: float) -> None:
        """Half the guards of levels lie right above the node's own, to catch a common level that is out of place."""
        threshold = math.inf
        if self.n_levels[column]:
            fraction = max(2 * uniform(node.random) - 1, 0.0)
            threshold = float(int(between(highest, float(self.levels.unseen_rarity(column)), fraction)))
        self._write_keys(node, threshold)
        self._keep(node, column, threshold, False, node.n, True)

    def _cut(self, node: Node, column: int, lowest: float, highest: float, n_missing: int) -> None:
        threshold = _draw_threshold(lowest, highest, node.random)
        n_below = self._write_keys(node, threshold)
        n_above = node.n - n_missing - n_below
        if (n_above == 0) | (self.block.limits.min_leaf_rows <= n_missing <= min(n_below, n_above)):
            self._keep(node, column, math.inf, False, self._write_keys(node, math.inf), True)
            return
        if (n_missing > 0) | (not self.isolates):
            missing_left = n_below >= n_above
        elif self.n_levels[column]:
            missing_left = self.levels.position(column, self.n_levels[column]) <= threshold
        else:
            missing_left = n_below < n_above or (n_below == n_above and uniform(node.random) < 0.5)
        self._keep(node, column, threshold, missing_left, n_below + n_missing * missing_left, False)

    def _write_keys(self, node: Node, threshold: float) -> int:
        """Returns the number of rows with a value up to the threshold."""
        values, keys, n_below = self.values, self.split.keys, 0
        for group in range((node.n + LANES - 1) // LANES):
            found = load(values, group * LANES)
            is_below = found <= threshold
            store(keys, group * LANES, where(is_below, BELOW, where(found > threshold, ints(ABOVE), MISSING)))
            n_below += count_lanes(lane_bits(is_below))
        return n_below

    def _keep(self, node: Node, column: int, threshold: float, missing_left: bool, n_left: int, repeats: bool) -> None:
        """Make the keys the node's split, if the limits allow it. If it `repeats`, the left child draws as it did."""
        split, limits, is_guard = self.split, self.block.limits, n_left == node.n
        split.key, left_weight = MISSING if missing_left else BELOW, 0.0 if self.paths.has_weights else float(n_left)
        for i in range(node.n * self.paths.has_weights):
            left_weight += node.weights[i] * (split.keys[i] <= split.key)
        is_heavy_enough = min(left_weight, max(node.weight - left_weight, 0.0)) >= limits.min_leaf_weight
        if not (is_guard or is_heavy_enough and has_enough_rows(n_left, node.n, limits.min_leaf_rows)):
            return
        split.feature, split.threshold, split.left_weight = column, threshold, left_weight
        split.missing_key, split.score = 0 if missing_left else HIGHEST_KEY - 1, _draw_gain(node.random)

        left, seed, n_cuts = 2 * self.tree.n_splits + 1, self.seeds[node.number], self.paths.n_cuts[node.number] + 1
        self.parents[self.tree.n_splits] = node.number
        self.seeds[left] = seed if repeats else branch_seed(seed, _LEFT)
        self.seeds[left + 1] = branch_seed(seed, _RIGHT)
        self.paths.n_cuts[left], self.paths.n_cuts[left + 1] = n_cuts - is_guard, n_cuts
        if (n_left == 1) | (n_left == node.n - 1):  # The grower makes a single row a leaf, with its target as value.
            for i in range(node.n):
                node.targets[i] = n_cuts


@helper
def _find_range(values: Pointer, n: int) -> tuple[float, float, int]:
    """The minimum and maximum of `n` values, and how many are missing. It puts a vector of NaN after them."""
    lowest, highest, n_present = floats(math.inf), floats(-math.inf), 0
    store(values, n, floats(np.nan))
    for group in range((n + LANES - 1) // LANES):
        found = load(values, group * LANES)
        lowest, highest = minimum(found, lowest), maximum(found, highest)  # These pass over NaN.
        n_present += count_lanes(lane_bits(found == found))
    return smallest(lowest), largest(highest), n - n_present


@helper
def _rounded_up(value: float, singles: Pointer) -> float:
    """The least float32 that is not below a value. `singles` only gives that type."""
    return -pick(floats(rounded_down(floats(-value), singles)), 0)


@helper
def _suits_float32(lowest: float, highest: float) -> bool:
    """Whether at least 16 float32 numbers lie in a range, so that one of them can stand for any threshold in it."""
    size = max(abs(lowest), abs(highest))
    return (highest - lowest > size * 2.0**-19) & (1e-30 < size < 1e38)


@helper
def _draw_threshold(lowest: float, highest: float, random: Pointer) -> float:
    """A float32 threshold can cut rounded values, and trees of nothing but those predict quicker on float64 rows."""
    threshold = between(lowest, highest, uniform(random))
    if not _suits_float32(lowest, highest):
        return threshold
    rounded = np.float64(np.float32(threshold))
    return rounded if lowest <= rounded < highest else lowest


@helper
def _draw_gain(random: Pointer) -> float:
    """What `max_leaf_nodes` and `min_impurity_decrease` go by, for rows of weight 1.

    scikit-learn gives the rows targets that are uniform on (0, 1). Any cut then lowers their sum of squares by about
    their variance, 1/12, times the square of a standard normal number. Here that number is drawn directly.
    """
    normal = 2 * (uniform(random) + uniform(random) + uniform(random)) - 3
    return normal * normal / 12
