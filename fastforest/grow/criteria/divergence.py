"""The gain of entropy and of Poisson deviance, in lanes and without a call to a logarithm.

Both gains add up, over the channels and the two sides of a cut, the divergence of an observed sum O from the sum E that
a side of that weight would hold by chance:

    O log(O / E) - (O - E)

Let F = E * 2**k be near O, and s = (O - F) / (O + F), so that |s| < 0.21 and log(O / F) = 2 (s + s**3 / 3 + ...). Then
the divergence is

    s (O - F) + 2 O (s**3 / 3 + s**5 / 5 + ...) + O k log(2) - (F - E)

Where O is near E, k is 0 and nothing cancels. So the result is good to about 14 digits, however small the gain is.
"""

from fastforest.jit.decorators import helper
from fastforest.jit.lanes import Lanes, maximum, scale_near
from fastforest.tree.elementary import LOG_2

_TINY = 1e-150  # The floors keep the exponents in range. Below them a sum counts as zero to within rounding.
_MIN_RATIO = 2.0**-60


@helper
def divergence(expected: Lanes, excess: Lanes) -> Lanes:
    """The divergence of `expected + excess` from `expected`."""
    expected = maximum(expected, _TINY)
    excess = maximum(excess, 0.0 - expected)
    observed = maximum(expected + excess, expected * _MIN_RATIO)
    doublings, near = scale_near(observed, expected)
    step = near - expected
    gap = excess - step
    s = gap / (observed + near)
    z = s * s
    z2 = z * z
    # The terms are grouped, so that their multiplications need not wait for each other. None is fused with
    # its addition, since only some processors can do that, and the others would round differently.
    first = (z * (2 / 9) + 2 / 7) * z2 + (z * (2 / 5) + 2 / 3)
    later = (z2 * (2 / 19) + (z * (2 / 17) + 2 / 15)) * z2 + (z * (2 / 13) + 2 / 11)
    logarithm = s * z * (later * (z2 * z2) + first) + doublings * LOG_2
    return observed * logarithm + (s * gap - step)


@helper
def cut_divergence(excess: Lanes, left_weights: Lanes, right_weights: Lanes, rate: float) -> Lanes:
    """One channel's gain, whose rows add `rate` for each unit of weight on average."""
    return divergence(left_weights * rate, excess) + divergence(right_weights * rate, 0.0 - excess)


@helper
def divergence_bound(
    lowest: Lanes, highest: Lanes, least_left: Lanes, least_right: Lanes, rate: float, highest_rate: float
) -> Lanes:
    """An upper bound on `cut_divergence` for excesses from `lowest` to `highest`, and sides of at least these weights.

    A side's divergence grows with the size of its excess, and falls with its weight. No row adds less than 0 or
    more than `highest_rate` for each unit of weight, so a side with a large excess cannot be very light.
    """
    left, right, odds = least_left * rate, least_right * rate, rate / max(highest_rate - rate, rate * _MIN_RATIO)
    over, under = maximum(highest, 0.0), maximum(0.0 - lowest, 0.0)
    if_over = divergence(maximum(left, over * odds), over) + divergence(maximum(right, over), 0.0 - over)
    if_under = divergence(maximum(left, under), 0.0 - under) + divergence(maximum(right, under * odds), under)
    return maximum(if_over, if_under)
