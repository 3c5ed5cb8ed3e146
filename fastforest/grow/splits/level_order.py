"""Puts the levels of a categorical column in an order, and says how far an order by their targets can be trusted.

An order by the levels' own targets makes any column of many levels look good on those same rows. What sets a real
effect apart is that different rows of one level agree with each other. With r for a row's weight times its residual:

    spread     = sum over levels of (sum of r)**2 / weight                  what the order can gain
    agreement  = sum over levels of ((sum of r)**2 - sum of r**2) / weight  the same without each row's own square

Agreement is about 0 for noise, and exactly 0 for identifiers. Its share of the spread is the part of the difference
between two sets of levels that new rows would show too, so a cut's gain is discounted by the square of that share.
"""

import math

import numpy as np

from fastforest.grow.node import Node
from fastforest.grow.search.block import Block
from fastforest.grow.search.sorting import sort_column
from fastforest.grow.splits.responses import Responses
from fastforest.jit.lanes import LANES
from fastforest.jit.pointers import Pointer, ahead
from fastforest.jit.random import next_bits, next_index, uniform
from fastforest.jit.records import Floats, Int32s, Record

POWER_STEPS = 4
EVIDENCE = 3.0  # Agreement counts if it is this many standard errors above 0.
WEIGHT, SUM, SQUARES, N_ROWS, N_SUMS = range(5)


class LevelOrder(Record):
    """`tally` a lane first. Each way of ordering then leaves its levels' keys in `present`."""

    responses: Responses
    targets: Floats  # of the node's rows
    residuals: Floats
    sums: Floats  # `N_SUMS` for each key; zero between two lanes
    present: Int32s
    n_present: int

    def __init__(self, responses: Responses, n_rows: int, most_levels: int) -> None:
        super().__init__(
            responses=responses,
            residuals=np.empty(n_rows),
            sums=np.zeros(N_SUMS * (most_levels + 1)),
            present=np.empty(min(most_levels, n_rows) + 1, np.int32),
        )

    def begin_node(self, node: Node) -> None:
        """Find each row's residual. A class counts as a random score, which for two classes is as good as any."""
        self.targets = self.responses.draw(node)
        scores, targets, n_classes = self.responses.by_class, self.targets, self.responses.n_classes
        for i in range(node.n if n_classes > 2 else 0):
            scores[int(targets[i])] = uniform(node.random)
        self._find_residuals(node)

    def _find_residuals(self, node: Node) -> None:
        targets, residuals, total, largest = self.targets, self.residuals, 0.0, 1e-300
        for i in range(node.n):
            value = (
                self.responses.by_class[int(targets[i])] if self.responses.n_classes > 2 else targets[i] - targets[0]
            )
            residuals[i], total, largest = value, total + node.weights[i] * value, max(largest, abs(value))
        mean, unit = total / node.weight, 1 / largest
        for i in range(node.n):
            residuals[i] = node.weights[i] * (residuals[i] - mean) * unit

    def tally(self, node: Node, block: Block, lane: int) -> None:
        keys, sums, n_present = ahead(block.keys, lane), self.sums, 0
        for i in range(node.n):
            self.present[n_present] = key = keys[i * LANES]
            own, residual = ahead(sums, N_SUMS * key), self.residuals[i]
            n_present += (own[N_ROWS] == 0) & (key > 0)
            own[WEIGHT], own[SUM] = own[WEIGHT] + node.weights[i], own[SUM] + residual
            own[SQUARES], own[N_ROWS] = own[SQUARES] + residual * residual, own[N_ROWS] + 1
        self.n_present = n_present

    def reliability(self, node: Node) -> float:
        """The agreement's share of the spread, among the levels of several rows; 0 without evidence of any."""
        spread = agreement = variance = 0.0
        for j in range(self.n_present):
            own = ahead(self.sums, N_SUMS * self.present[j])
            per_weight = (own[N_ROWS] > 1) / own[WEIGHT]
            spread += own[SUM] * own[SUM] * per_weight
            agreement += (own[SUM] * own[SUM] - own[SQUARES]) * per_weight
            variance += 2 * (own[SQUARES] * per_weight) ** 2 * (1 - 1 / own[N_ROWS])
        return agreement / spread if agreement > EVIDENCE * math.sqrt(variance) else 0.0

    def sort_by_target(self, node: Node, block: Block, lane: int, smoothing: float, least_rows: int) -> None:
        """Order the levels of at least `least_rows` by their mean residual, after each gets `smoothing` average rows.

        For two classes, and for squared error, the plain order holds the best of all sets (Breiman). For more
        classes, the scores converge to the first principal component of the levels' class shares (Coppersmith, Hong
        and Hosking).
        """
        for _ in range(POWER_STEPS if self.responses.n_classes > 2 else 0):
            self._improve_scores(node, ahead(block.keys, lane))
        values, keys, count = block.column.values, block.column.positions, 0
        for j in range(self.n_present):
            own = ahead(self.sums, N_SUMS * self.present[j])
            values[count], keys[count] = own[SUM] / (own[WEIGHT] + smoothing * node.weight / node.n), self.present[j]
            count += own[N_ROWS] >= least_rows
        self.clear()
        sort_column(values, keys, count)
        for j in range(count):
            self.present[j] = keys[j]
        self.n_present = count
        if self.responses.n_classes > 2:  # The next lane must start from scores that have not seen its levels.
            self.begin_node(node)

    def _improve_scores(self, node: Node, keys: Pointer) -> None:
        scores, targets, sums = self.responses.by_class, self.targets, self.sums
        for i in range(node.n):
            scores[int(targets[i])] = 0.0
        for i in range(node.n):
            own = ahead(sums, N_SUMS * keys[i * LANES])
            scores[int(targets[i])] += node.weights[i] / node.weight * own[SUM] / own[WEIGHT]
        self._find_residuals(node)
        sums[SUM] = 0.0
        for j in range(self.n_present):
            sums[N_SUMS * self.present[j] + SUM] = 0.0
        for i in range(node.n):
            sums[N_SUMS * keys[i * LANES] + SUM] += self.residuals[i]

    def shuffle(self, node: Node) -> None:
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
        for j in range(-1, self.n_present):
            own = ahead(self.sums, N_SUMS * self.present[j] if j >= 0 else 0)
            own[WEIGHT] = own[SUM] = own[SQUARES] = own[N_ROWS] = 0.0
