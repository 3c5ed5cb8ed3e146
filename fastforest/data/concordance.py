"""Harrell's concordance index, in n log n."""

import numpy as np

from fastforest.jit.decorators import frozen, helper, kernel


def concordance(outcomes: np.ndarray, risk: np.ndarray, weights: np.ndarray | None = None) -> float:
    """`outcomes` has each row's time and event. A pair counts by the product of its weights; NaN if none compares."""
    times, events = outcomes.T
    order = np.lexsort((events, -times))
    distinct, ranks = np.unique(risk, return_inverse=True)
    weights = np.ones(len(risk)) if weights is None else weights
    in_order = (frozen(each[order], np.float64) for each in (times, events, weights))
    concordant, comparable = _count_pairs(*in_order, frozen(ranks[order], np.int64), np.zeros(len(distinct) + 1))
    return min(concordant / comparable, 1.0) if comparable else np.nan


@kernel
def _count_pairs(
    times: np.ndarray, events: np.ndarray, weights: np.ndarray, ranks: np.ndarray, sums: np.ndarray
) -> tuple[float, float]:
    """The weights of the concordant and of the comparable pairs. Rows come latest first, and of a time censored first.

    `sums` is a Fenwick tree (1994) of the weights of the rows that outlived the current one, by the rank of their risk.
    """
    concordant = comparable = outliving = 0.0
    n_added = 0
    for row in range(len(times)):
        if not events[row]:
            continue
        while times[n_added] > times[row] or not events[n_added]:
            place = ranks[n_added] + 1
            while place < len(sums):
                sums[place] += weights[n_added]
                place += place & -place
            outliving += weights[n_added]
            n_added += 1
        # The lower risks are in both of these sums and the equal ones in one, so a tie counts half.
        concordant += weights[row] * (_sum_below(sums, ranks[row]) + _sum_below(sums, ranks[row] + 1)) / 2
        comparable += weights[row] * outliving
    return concordant, comparable


@helper
def _sum_below(sums: np.ndarray, rank: int) -> float:
    total = 0.0
    while rank:
        total += sums[rank]
        rank &= rank - 1
    return total
