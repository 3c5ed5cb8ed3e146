"""The relabelling whose squared error approximates the log-rank statistic.

Let H be the node's Nelson-Aalen cumulative hazard at a row's time. A side's observed events O are the sum of its rows'
events, and its expected events E the sum of their H. The log-rank statistic is (O - E)**2 / V. With the target
`event / H` and the weight H, the decrease of squared error is (O - E)**2 * (1 / E_left + 1 / E_right), which differs
only in the variance V (Peto and Pike, 1973; Sverdrup, Yang and LeBlanc, 2025).

A row's *outcome code* is twice the rank of its time, plus 1 if it was censored. So in the order of their codes, the
events of a time come before its censorings.
"""

import numpy as np

from fastforest.grow.criteria.residual_sums import load_rows
from fastforest.grow.node import Node
from fastforest.grow.relabelling import Relabeller
from fastforest.jit.decorators import helper
from fastforest.jit.lane_memory import load, store
from fastforest.jit.lanes import LANES, floats, ints, lane_bits, lane_numbers
from fastforest.jit.pointers import Pointer
from fastforest.jit.records import Floats, Int32s, aligned_zeros

# A row that was censored before the node's first event has no hazard, but the search needs weights above 0.
_LEAST_HAZARD = 2.0**-60


@helper
def fill_hazard_steps(codes: Pointer, weights: Pointer, n: int, steps: Pointer) -> None:
    """For rows in the order of their codes: the events of each time over those at risk, at its first row, and else 0.

    Both count by weight. Going backwards gets those at risk without a subtraction, which would lose the light rows.
    """
    at_risk, events, later_time = 0.0, 0.0, -1
    for i in range(n - 1, -1, -1):
        code = int(codes[i])
        is_tied, later_time = code >> 1 == later_time, code >> 1
        at_risk += weights[i]
        events = events * is_tied + weights[i] * (1 - (code & 1))
        steps[i + is_tied] = 0.0
        steps[i] = events / at_risk


class LogRankRelabeller(Relabeller):
    """A node's own targets are outcome codes. The root's rows are sorted by them, and splits keep that order."""

    n_table_rows: int
    order: Int32s  # the table's rows, sorted by their codes
    table_codes: Floats
    weight_by_row: Floats  # all zero while it is not in use

    def __init__(self, n_rows: int, codes: np.ndarray, order: np.ndarray) -> None:
        super().__init__(n_rows)
        self.fill(n_table_rows=len(order), order=order, table_codes=codes, weight_by_row=aligned_zeros(len(order)))

    def fill_labels(self, node: Node) -> None:
        codes, weights, targets, label_weights = node.targets, node.weights, self.targets, self.weights
        descents = 0
        for at in range(0, node.n - 1, LANES):
            descents |= lane_bits((load(codes, at + 1) < load(codes, at)) & (lane_numbers() < node.n - 1 - at))
        if descents:
            self._sort(node)
        fill_hazard_steps(codes, weights, node.n, targets)
        hazard = _LEAST_HAZARD
        for i in range(node.n):
            targets[i] = hazard = hazard + targets[i]
        for at in range(0, node.n, LANES):
            row_weights, hazards = load_rows(node, targets, at, 1.0)
            _, row_codes = load_rows(node, codes, at, 0.0)
            store(targets, at, floats(1 - (ints(row_codes) & 1)) / hazards)
            store(label_weights, at, row_weights * hazards)

    def _sort(self, node: Node) -> None:
        """Put the node's rows in the order of their codes, by one pass over the sorted table."""
        by_row, n_placed = self.weight_by_row, 0
        for i in range(node.n):
            by_row[node.rows[i]] = node.weights[i]
        for place in range(self.n_table_rows):
            row = self.order[place]
            weight, by_row[row] = by_row[row], 0.0
            node.rows[n_placed], node.weights[n_placed], node.targets[n_placed] = row, weight, self.table_codes[row]
            n_placed += weight > 0
            if n_placed == node.n:
                break
