"""Absolute error in n log n: a Fenwick tree over the node's sorted targets finds the median of any prefix of rows."""

from typing import NamedTuple

import numpy as np

from fastforest.grow.records import ROUNDING
from fastforest.grow.search.sorting import Column, new_column, sort_column
from fastforest.jit.decorators import helper
from fastforest.jit.pointers import Pointer, bit_length


class Medians(NamedTuple):
    column: Column
    ranks: Pointer  # of each row's target in the node, output after output
    ordered: Pointer  # the targets by rank, less the node's median
    centres: Pointer  # the node's median of each output
    weight_sums: Pointer  # the Fenwick tree, from 1
    target_sums: Pointer
    costs: Pointer  # of the cut after each entry
    left: Pointer  # the median on each side of it, of the last output
    right: Pointer


def new_medians(n_rows: int, n_outputs: int) -> Medians:
    by_output = n_rows * n_outputs
    return Medians(
        new_column(n_rows),
        np.empty(by_output, np.int32),
        np.empty(by_output),
        np.empty(n_outputs),
        *np.empty((5, n_rows + 1)),
    )


@helper
def rank_targets(medians: Medians, weights: Pointer, n: int, weight: float, output: int) -> tuple[float, float]:
    """Rank the targets that lie in `medians.column`. Returns their median and their weighted distance from it."""
    values, positions = medians.column
    for i in range(n):
        positions[i] = i
    sort_column(medians.column, n)
    rank, passed = 0, weights[positions[0]]
    while 2 * passed < weight and rank < n - 1:
        rank += 1
        passed += weights[positions[rank]]
    median, cost = values[rank], 0.0
    if 2 * passed == weight and rank < n - 1:
        median = median / 2 + values[rank + 1] / 2
    for rank in range(n):
        medians.ranks[output * n + positions[rank]], medians.ordered[output * n + rank] = rank, values[rank] - median
        cost += weights[positions[rank]] * abs(values[rank] - median)
    medians.centres[output] = median
    return median, cost


@helper
def _longest_run(medians: Medians, n: int, limit: float) -> tuple[int, float, float]:
    """The length, weight and total of the longest run of ranks that weighs less than `limit`."""
    rank, weight, total = 0, 0.0, 0.0
    for level in range(bit_length(n) - 1, -1, -1):
        cell = rank + (1 << level)
        if cell < n and weight + medians.weight_sums[cell] < limit:
            rank, weight, total = cell, weight + medians.weight_sums[cell], total + medians.target_sums[cell]
    return rank, weight, total


@helper
def add_absolute_costs(
    medians: Medians, positions: Pointer, weights: Pointer, n: int, n_outputs: int, is_constrained: bool
) -> None:
    """Fill `costs`, `left` and `right` for the node's `n` rows in the order of `positions`."""
    weight_sums, target_sums = medians.weight_sums, medians.target_sums
    for i in range(n):
        medians.costs[i] = 0.0
    for sweep in range(2 * n_outputs):
        output, backwards = sweep // 2, sweep % 2
        for i in range(n + 1):
            weight_sums[i] = target_sums[i] = 0.0
        weight = total = 0.0
        for step in range(n - 1):
            position = positions[n - 1 - step if backwards else step]
            rank = medians.ranks[output * n + position]
            amount = weights[position] * medians.ordered[output * n + rank]
            weight, total = weight + weights[position], total + amount
            cell = rank + 1
            while cell <= n:
                weight_sums[cell] += weights[position]
                target_sums[cell] += amount
                cell += cell & -cell

            rank, weight_below, total_below = _longest_run(medians, n, weight / 2)
            median, cut = medians.ordered[output * n + rank], n - 2 - step if backwards else step
            medians.costs[cut] += (total - 2 * total_below + median * (2 * weight_below - weight)) / n_outputs
            if is_constrained:  # the bounds need the value that the side will store: midway between two medians
                upper_rank = _longest_run(medians, n, weight / 2 * (1 + ROUNDING))[0]
                median = median / 2 + medians.ordered[output * n + upper_rank] / 2
            (medians.right if backwards else medians.left)[cut] = medians.centres[output] + median
