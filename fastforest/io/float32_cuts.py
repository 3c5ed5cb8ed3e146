"""Cuts for a library that rounds X to float32 before it compares it with a float64 threshold.

All the numbers that round to one float32 go the same way there. That matters only for the float32 nearest to the
threshold, whose numbers lie on both sides of it. The cut between 1.9 and 3.3, for example, is 2.5999999999999996, so
2.6 goes right. But in float32 it is 2.5999999046, which goes left.
"""

from collections.abc import Sequence

import numpy as np

from fastforest.tree.tree import Tree

MAX_DIGITS = 8  # A midpoint has one digit more than its ends, and float32 tells apart at most 7.
ROUNDING = 1e-13  # the relative error of a midpoint of two decimals, with room for ends of opposite sign
COARSE = 2**19  # Past this size, one step of float32 is 1/16 or more, so that little is left of a fraction.
NODES_TO_EXAMINE = 500_000  # Of a larger forest, a sample of the trees is enough for an estimate.
MAX_MISROUTED = 0.01  # Up to this fraction of a tree's rows, other leaves are put down to rounding at a threshold.


def thresholds_for_float32(thresholds: np.ndarray) -> np.ndarray:
    """Move each cut between decimals, so that its nearest float32 goes the way of the decimal that it stands for.

    Other cuts stay, and so send every float32 where the model does.
    """
    with np.errstate(all="ignore"):  # Zeros, infinities and extreme sizes fail the test.
        scale = 10.0 ** (MAX_DIGITS - 1 - np.floor(np.log10(abs(thresholds))))
        is_decimal = _is_whole(thresholds * scale) & ~_has_few_bits(thresholds) & (abs(thresholds) < 1e38)
    cuts = thresholds[is_decimal]
    nearest, places = np.unique(cuts.astype(np.float32), return_inverse=True)
    goes_left = nearest.astype(str).astype(np.float64)[places] <= cuts
    own, previous = nearest[places], np.nextafter(nearest, -np.inf)[places]
    moved = thresholds.copy()
    moved[is_decimal] = np.where(goes_left == (own <= cuts), cuts, np.where(goes_left, own, previous))
    return moved


def find_too_fine_column(trees: Sequence[Tree]) -> tuple[int, float] | None:
    """A column whose rows float32 would send to other leaves too often, and one of its thresholds; or None.

    A model does not keep its rows, so their number is estimated. A split's rows are taken to lie evenly between the
    cuts above it, and those in a quarter of one step of float32 then change sides, on average.
    """
    trees = trees[:: sum(tree.node_count for tree in trees) // NODES_TO_EXAMINE + 1]
    columns, thresholds, lows, highs, fractions = map(np.concatenate, zip(*map(_bounded_cuts, trees), strict=True))
    order = np.argsort(columns, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(columns[order])) + 1) if len(order) else ():
        cuts, low, high = thresholds[own], lows[own], highs[own]
        with np.errstate(all="ignore"):
            steps = np.nan_to_num(np.spacing(abs(cuts).astype(np.float32)).astype(np.float64), nan=np.inf)
            if (cuts % (steps / 2) == 0).all():
                continue  # These are cuts between float32 numbers.
            keeps_grid, sizes = _keeps_decimals_apart(cuts), abs(cuts)
            is_tiny = ((sizes > 0) & (sizes < np.finfo(np.float32).tiny)).any()
            if keeps_grid and not is_tiny:
                continue
            if keeps_grid is False or is_tiny or sizes.max() > COARSE:
                # Such a column may lie within a few steps, so it is not taken to reach beyond its outermost cuts.
                low, high = np.maximum(low, cuts.min()), np.minimum(high, cuts.max())
            misrouted = fractions[own] * np.fmin(steps / 4 / (high - low), 0.5)
        if misrouted.sum() > MAX_MISROUTED * len(trees):
            return int(columns[own[0]]), float(cuts[misrouted.argmax()])
    return None


def _bounded_cuts(tree: Tree) -> tuple[np.ndarray, ...]:
    """For each cut: its column, its threshold, the nearest cuts of that column above it, and its fraction of rows."""
    arrays, parents = tree.structure_arrays(), tree.ancestry()[0]
    feature, threshold, left = arrays["feature"], arrays["threshold"], arrays["left"]
    splits = np.flatnonzero((left >= 0) & np.isfinite(threshold))
    low, high = np.full(len(splits), -np.inf), np.full(len(splits), np.inf)
    pending, child = np.arange(len(splits)), splits
    while (has_parent := child > 0).any():  # All splits climb to the root together.
        pending, child = pending[has_parent], child[has_parent]
        parent = parents[child]
        is_same, is_left = (
            (feature[parent] == feature[splits[pending]]) & np.isfinite(threshold[parent]),
            left[parent] == child,
        )
        high[pending] = np.minimum(high[pending], np.where(is_same & is_left, threshold[parent], np.inf))
        low[pending] = np.maximum(low[pending], np.where(is_same & ~is_left, threshold[parent], -np.inf))
        child = parent
    weight = tree.weight
    return feature[splits], threshold[splits], low, high, weight[splits] / weight[0]


def _keeps_decimals_apart(cuts: np.ndarray) -> bool | None:
    """Whether float32 tells apart the values on both sides of each cut. None if the column has no fixed decimals.

    The column's number of decimals is read from its cuts, which lie on or midway between its values.
    """
    for decimals in range(12):
        scale = 10.0**decimals
        scaled = cuts * scale
        is_on_grid = _is_whole(2 * scaled) & ((abs(scaled) < 1e10) | (scaled % 0.5 == 0) & (decimals == 0))
        if is_on_grid.mean() >= 0.9:  # A few cuts may lie beside other values, such as an imputed mean.
            steps, cuts = np.round(scaled[is_on_grid]), cuts[is_on_grid]
            steps -= steps / scale > cuts
            below, above = steps / scale, (steps + 1) / scale
            return bool((below.astype(np.float32) != above.astype(np.float32)).all())
    return None


def _is_whole(numbers: np.ndarray) -> np.ndarray:
    return abs(numbers - np.round(numbers)) <= ROUNDING * abs(numbers)


def _has_few_bits(thresholds: np.ndarray) -> np.ndarray:
    """Whether each could be the midpoint of two float32 numbers, which leaves the low bits of a float64 empty."""
    return thresholds.view(np.uint64) % 2**16 == 0
