"""The local model of a survival forest: the Nelson-Aalen hazard of a node's rows.

A leaf's value is its risk: its cumulative hazard, added up over the event times of the table. A curve in each leaf
would take leaves times times, so a tree keeps the rows of its leaves, and `uncertainty.survival_curves` makes curves.
"""

from typing import NamedTuple

import numpy as np

from fastforest.forest.leaf_estimates import LocalModel
from fastforest.grow.log_rank import LogRankRelabeller, fill_hazard_steps
from fastforest.grow.relabelling import Relabeller
from fastforest.jit.decorators import frozen, kernel
from fastforest.jit.pointers import ahead, bare
from fastforest.tree.compact import CompactTree
from fastforest.tree.leaves.rows import LeafTargets


class TimeGrid(NamedTuple):
    """The distinct times of the rows that have weight."""

    times: np.ndarray
    is_event_time: np.ndarray

    @classmethod
    def of(cls, outcomes: np.ndarray, weights: np.ndarray | None) -> "TimeGrid":
        times, events = (outcomes if weights is None else outcomes[weights > 0]).T
        if not events.any():
            rows = "row" if weights is None else "row with a weight above 0"
            raise ValueError(f"y has no event: every {rows} is censored, so there is nothing to learn.")
        distinct, codes = np.unique(times, return_inverse=True)
        return cls(distinct, np.bincount(codes, events) > 0)


class NelsonAalen(LocalModel):
    """The ranks of its `LeafTargets` are the outcome codes of `grow.log_rank`, so `values` has each time twice."""

    def __init__(self, outcomes: np.ndarray, weights: np.ndarray | None) -> None:
        grid, (times, events) = TimeGrid.of(outcomes, weights), outcomes.T
        ranks = np.searchsorted(grid.times[:-1], times)  # Only a row without weight can lie past the last time.
        self.codes = frozen(2 * ranks + (events == 0), np.int32)
        self.targets = frozen(self.codes[:, None], np.float64)
        self.order = frozen(np.argsort(self.codes, kind="stable"), np.int32)
        self.times_by_code = frozen(grid.times.repeat(2)[None])
        self.n_event_times_left = frozen(grid.is_event_time[::-1].cumsum()[::-1], np.float64)

    def relabeller(self, n_rows: int) -> Relabeller:
        return LogRankRelabeller(n_rows, self.targets, self.order)

    def fill_leaves(
        self, compact: CompactTree, ends: np.ndarray, weights: np.ndarray
    ) -> tuple[CompactTree, LeafTargets]:
        n_entries, child = np.count_nonzero(weights), frozen(compact.child)
        starts, codes = np.zeros(len(child) + 1, np.int32), np.empty((1, n_entries), np.int32)
        fractions, steps = np.empty(n_entries), np.empty(n_entries)
        _list_entries(
            self.order, self.codes, ends, weights, np.empty(n_entries + 1, np.int32), starts, codes[0], fractions
        )
        risks, totals, zeros = np.zeros((3, len(compact.leaves.weight)))
        _fill_risks(child, starts, codes[0], self.n_event_times_left, fractions, steps, risks, totals)
        leaves = compact.leaves._replace(weight=totals, value=risks, impurity=zeros)
        return compact._replace(leaves=leaves), LeafTargets(starts, codes, fractions, self.times_by_code)


@kernel
def _list_entries(
    order: np.ndarray,
    code_by_row: np.ndarray,
    ends: np.ndarray,
    weight_by_row: np.ndarray,
    scratch: np.ndarray,
    starts: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
) -> None:
    """A counting sort by leaf of the rows that have weight. Within a leaf they stand as in `order`.

    `scratch` has an entry for each such row, and one more.
    """
    rows, end_of, weight_of, places, n = bare(scratch), bare(ends), bare(weight_by_row), bare(starts), 0
    for place in range(len(order)):  # Whether a row was drawn is a coin toss, so they are listed without a branch.
        rows[n] = row = order[place]
        n += weight_of[row] > 0
    for i in range(n):
        places[end_of[rows[i]]] += 1
    for node in range(1, len(starts)):
        places[node] += places[node - 1]
    for i in range(n - 1, -1, -1):
        row = rows[i]
        places[end_of[row]] = entry = places[end_of[row]] - 1
        bare(codes)[entry], bare(weights)[entry] = bare(code_by_row)[row], weight_of[row]


@kernel
def _fill_risks(
    child: np.ndarray,
    starts: np.ndarray,
    codes: np.ndarray,
    n_event_times_left: np.ndarray,
    weights: np.ndarray,
    steps: np.ndarray,
    risks: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add up each leaf's risk and total weight, and turn the weights into fractions of that."""
    for node in range(len(child)):
        start, stop, leaf = starts[node], starts[node + 1], ~child[node]
        if leaf < 0:
            continue
        fill_hazard_steps(ahead(bare(codes), start), ahead(bare(weights), start), stop - start, bare(steps))
        risk = total = 0.0
        for entry in range(start, stop):
            risk += steps[entry - start] * n_event_times_left[codes[entry] >> 1]
            total += weights[entry]
        for entry in range(start, stop):
            weights[entry] /= total
        risks[leaf], totals[leaf] = risk, total
