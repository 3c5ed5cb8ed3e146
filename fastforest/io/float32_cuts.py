"""Cuts for a library that rounds X to float32 before it compares it with a float64 threshold.

All the numbers that round to one float32 go the same way there. That matters only for the float32 nearest to the
threshold, whose numbers lie on both sides of it. The cut between 1.9 and 3.3, for example, is 2.5999999999999996, so
2.6 goes right. But in float32 it is 2.5999999046, which goes left.
"""

import numpy as np

MOST_DIGITS = 8  # A midpoint has one digit more than its ends, and float32 tells apart at most 7.
ROUNDING = 1e-13  # the relative error of a midpoint of two decimals, with room for ends of opposite sign


def thresholds_for_float32(thresholds: np.ndarray) -> np.ndarray:
    """Move each cut between decimals, so that its nearest float32 goes the way of the decimal that it stands for.

    Other cuts stay, and so send every float32 where the model does.
    """
    with np.errstate(all="ignore"):  # Zeros, infinities and extreme sizes fail the test.
        scale = 10.0 ** (MOST_DIGITS - 1 - np.floor(np.log10(abs(thresholds))))
        is_decimal = _is_whole(thresholds * scale) & ~_has_few_bits(thresholds) & (abs(thresholds) < 1e38)
    cuts = thresholds[is_decimal]
    nearest, places = np.unique(cuts.astype(np.float32), return_inverse=True)
    goes_left = nearest.astype(str).astype(np.float64)[places] <= cuts
    own, previous = nearest[places], np.nextafter(nearest, -np.inf)[places]
    moved = thresholds.copy()
    moved[is_decimal] = np.where(goes_left == (own <= cuts), cuts, np.where(goes_left, own, previous))
    return moved


def find_lost_cut(thresholds: np.ndarray) -> tuple[float, float] | None:
    """From one column's cuts: two of its possible values that a cut parts and float32 does not, if there are any.

    The column's number of decimals is read from its cuts, which lie on or midway between its values.
    """
    cuts = thresholds[abs(thresholds) < 2**53]
    if (cuts % (np.spacing(abs(cuts).astype(np.float32)).astype(np.float64) / 2) == 0).all():
        return None  # These are cuts between float32 numbers.
    for decimals in range(12):
        scale = 10.0**decimals
        scaled = cuts * scale
        is_on_grid = _is_whole(2 * scaled) & ((abs(scaled) < 1e10) | (scaled % 0.5 == 0) & (decimals == 0))
        if is_on_grid.mean() >= 0.9:  # A few cuts may lie beside other values, such as an imputed mean.
            steps, cuts = np.round(scaled[is_on_grid]), cuts[is_on_grid]
            steps -= steps / scale > cuts
            below, above = steps / scale, (steps + 1) / scale
            lost = np.flatnonzero(below.astype(np.float32) == above.astype(np.float32))
            return (below[lost[0]].item(), above[lost[0]].item()) if len(lost) else None
    return None


def _is_whole(numbers: np.ndarray) -> np.ndarray:
    return abs(numbers - np.round(numbers)) <= ROUNDING * abs(numbers)


def _has_few_bits(thresholds: np.ndarray) -> np.ndarray:
    """Whether each could be the midpoint of two float32 numbers, which leaves the low bits of a float64 empty."""
    return thresholds.view(np.uint64) % 2**16 == 0
