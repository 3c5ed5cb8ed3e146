"""Puts the levels of a categorical column in an order, and says how far an order by their targets can be trusted.

An order by the levels' own targets makes any column of many levels look good on those same rows. What sets a real
effect apart is that different rows of one level agree with each other. With r for a row's weight times its residual:

    spread     = sum over levels of (sum of r)**2 / weight                  what the order can gain
    agreement  = sum over levels of ((sum of r)**2 - sum of r**2) / weight  the same without each row's own square

Agreement is about 0 for noise, and exactly 0 for identifiers. Its ratio to the spread is the part of the difference
between two sets of levels that new rows would show too, so a cut's gain is discounted by the square of that ratio.
"""

import math

import numpy as np

from fastforest.grow.node import Node
from fastforest.grow.search.block import FeatureBlock
from fastforest.grow.search.sorting import sort_column
from fastforest.grow.splits.responses import Responses
from fastforest.jit.lane_memory import add_at, chosen_first, gather, gather_near, load, reorder, store
from fastforest.jit.lanes import LANES, count_lanes, floats, lane_numbers, lane_sum, largest, maximum, where
from fastforest.jit.pointers import Pointer, ahead
from fastforest.jit.random import next_bits, next_index
from fastforest.jit.records import Floats, Int32s, Record, aligned_zeros

POWER_STEPS = 4  # the steps of the power iteration towards the first principal component
EVIDENCE = 3.0  # Agreement counts if it is this many standard errors above 0.
WEIGHT, SUM, SQUARES, N_ROWS, N_SUMS = range(5)


class LevelOrder(Record):
    """`tally` some lanes first, and then `select` each in turn. Each way of ordering leaves its keys in `present`."""

    responses: Responses
    targets: Floats  # the targets of the node's rows
    residuals: Floats
    starts: Int32s  # by column: the number of keys before it in `all_sums`
    all_sums: Floats  # `N_SUMS` for each key of each column; zero between two nodes
    sums: Floats  # those of the selected column
    present: Int32s  # the keys of the selected column that have rows
    n_present: int

    def __init__(self, responses: Responses, n_rows: int, starts: np.ndarray, n_keys: int) -> None:
        super().__init__(
            responses=responses,
            residuals=np.empty(n_rows + LANES),
            starts=starts,
            all_sums=aligned_zeros(N_SUMS * n_keys),
            present=np.empty(min(n_keys, n_rows) + 1, np.int32),
        )

    def tally(self, node: Node, block: FeatureBlock, lanes: int) -> None:
        """Add up the rows of each level in these lanes."""
        self.targets = self.responses.draw_with_scores(node)
        self._find_residuals(node)
        order, n_lanes = chosen_first(lanes), count_lanes(lanes)
        starts = reorder(gather(self.starts, maximum(block.features, 0)), order)
        # `add_at` says why the keys are read two rows ahead.
        coming, after = gather_near(block.keys, 0, order), gather_near(block.keys, block.stride, order)
        for i in range(node.n):
            places = (coming + starts) * N_SUMS
            coming, after = after, gather_near(block.keys, (i + 2) * block.stride, order)
            residual = self.residuals[i]
            add_at(n_lanes, ((self.all_sums, places, (node.weights[i], residual, residual * residual, 1.0)),))

    def _find_residuals(self, node: Node) -> None:
        values, residuals, n_groups = self.targets, self.residuals, (node.n + LANES - 1) // LANES
        if self.responses.n_classes > 2:
            for i in range(node.n):
                residuals[i] = self.responses.by_class[int(values[i])]
            values = residuals
        first, totals, farthest = values[0], floats(0.0), floats(1e-300)
        for group in range(n_groups):
            offsets = where(lane_numbers() < node.n - group * LANES, load(values, group * LANES) - first, 0.0)
            store(residuals, group * LANES, offsets)
            totals += where(offsets == 0.0, 0.0, load(node.weights, group * LANES) * offsets)
            farthest = maximum(farthest, maximum(offsets, 0.0 - offsets))
        mean, unit = lane_sum(totals) / node.weight, 1 / largest(farthest)
        for group in range(n_groups):
            at = group * LANES
            store(residuals, at, load(node.weights, at) * (load(residuals, at) - mean) * unit)

    def select(self, feature: int, n_levels: int) -> None:
        """List the levels of a tallied column that have rows."""
        self.sums, n_present = ahead(self.all_sums, N_SUMS * self.starts[feature]), 0
        for key in range(1, n_levels + 1):
            self.present[n_present] = key
            n_present += self.sums[N_SUMS * key + N_ROWS] > 0
        self.n_present = n_present

    def include_missing(self) -> None:
        """Let missing values be ordered like a level, which spares the search a second round for their side."""
        self.present[self.n_present] = 0
        self.n_present += self.sums[N_ROWS] > 0

    def reliability(self, node: Node) -> float:
        """The ratio of agreement to spread, among the levels of several rows; 0 without evidence of any."""
        spread = agreement = variance = 0.0
        for j in range(self.n_present):
            own = ahead(self.sums, N_SUMS * self.present[j])
            per_weight = (own[N_ROWS] > 1) / own[WEIGHT]
            spread += own[SUM] * own[SUM] * per_weight
            agreement += (own[SUM] * own[SUM] - own[SQUARES]) * per_weight
            variance += 2 * (own[SQUARES] * per_weight) ** 2 * (1 - 1 / own[N_ROWS])
        return agreement / spread if agreement > EVIDENCE * math.sqrt(variance) else 0.0

    def sort_by_target(self, node: Node, block: FeatureBlock, lane: int, smoothing: float, min_rows: int) -> None:
        """Order the levels of at least `min_rows` by their mean residual, after each gets `smoothing` average rows.

        For two classes, and for squared error, the plain order holds the best of all sets (Breiman). For more
        classes, the scores converge to the first principal component of the levels' class probabilities (Coppersmith,
        Hong and Hosking).
        """
        for _ in range(POWER_STEPS if self.responses.n_classes > 2 else 0):
            self._improve_scores(node, ahead(block.keys, lane), block.stride)
        values, keys, count = block.column.values, block.column.positions, 0
        for j in range(self.n_present):
            own = ahead(self.sums, N_SUMS * self.present[j])
            values[count], keys[count] = own[SUM] / (own[WEIGHT] + smoothing * node.weight / node.n), self.present[j]
            count += own[N_ROWS] >= min_rows
        self.clear()
        sort_column(values, keys, count)
        is_reversed = count > 0 and keys[0] == 0  # Missing values that are cut off by themselves always go right.
        for j in range(count):
            self.present[j] = keys[count - 1 - j if is_reversed else j]
        self.n_present = count

    def _improve_scores(self, node: Node, keys: Pointer, stride: int) -> None:
        """One step of the power iteration: score each class by its levels' means, and sum up the levels again."""
        scores, targets, sums = self.responses.by_class, self.targets, self.sums
        for i in range(node.n):
            scores[int(targets[i])] = 0.0
        for i in range(node.n):
            own = ahead(sums, N_SUMS * keys[i * stride])
            scores[int(targets[i])] += node.weights[i] / node.weight * own[SUM] / own[WEIGHT]
        self._find_residuals(node)
        sums[SUM] = 0.0
        for j in range(self.n_present):
            sums[N_SUMS * self.present[j] + SUM] = 0.0
        for i in range(node.n):
            sums[N_SUMS * keys[i * stride] + SUM] += self.residuals[i]

    def shuffle(self, node: Node) -> None:
        """Put the levels in a random order."""
        self.clear()
        present, bits = self.present, next_bits(node.random)
        for j in range(self.n_present):
            bits, step = next_index(bits, self.n_present - j)
            present[j], present[j + step] = present[j + step], present[j]

    def count_single_rows(self) -> int:
        count = 0
        for j in range(self.n_present):
            count += self.sums[N_SUMS * self.present[j] + N_ROWS] == 1
        return count

    def clear(self) -> None:
        """Reset the selected column's sums to zero."""
        for j in range(-1, self.n_present):
            own = ahead(self.sums, N_SUMS * self.present[j] if j >= 0 else 0)
            own[WEIGHT] = own[SUM] = own[SQUARES] = own[N_ROWS] = 0.0
