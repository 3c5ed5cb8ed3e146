"""Logarithms and exponentials that give the same bits on every processor.

Those of the C library and of NumPy differ in their last bit from one processor to the next, which is enough to break a
tie between two splits the other way. These use only +, -, * and /, whose results IEEE 754 fixes.
"""

import numpy as np

from fastforest.jit.decorators import frozen, helper, kernel
from fastforest.jit.lanes import floats, pick, scale_near

LOG_2 = 0.6931471805599453
# The first part of log(2) has so few bits that its product with a small integer is exact.
_LOG_2_HIGH, _LOG_2_LOW = 0.693145751953125, 1.4286068203094173e-06
_EXPONENT_LIMIT = 40.0  # exp(-40) is less than the rounding of 1.


@helper
def log2(x: float) -> float:
    """The logarithm of a positive x below 1e300, to within a few units in the last place.

    With 2**k near x and s = (x - 2**k) / (x + 2**k), log(x / 2**k) is 2 (s + s**3 / 3 + s**5 / 5 + ...).
    """
    shift = 0.0
    if x < 1e-300:  # The bits of a subnormal number do not give its exponent.
        x, shift = x * 2.0**100, 100.0
    exponents, powers = scale_near(floats(x), floats(1.0))
    s = (x - pick(powers, 0)) / (x + pick(powers, 0))
    z = s * s
    z2 = z * z
    first = 1 / 3 + z * (1 / 5) + z2 * (1 / 7 + z * (1 / 9))
    later = 1 / 11 + z * (1 / 13) + z2 * (1 / 15 + z * (1 / 17) + z2 * (1 / 19 + z * (1 / 21)))
    return pick(exponents, 0) - shift + (s + s * z * (first + z2 * z2 * later)) * (2 / LOG_2)


@helper
def expm1(x: float) -> float:
    """exp(x) - 1, to within a few units in the last place. An x above 40 counts as 40.

    With x = k log(2) + r, exp(x) is 2**k exp(r), and r is small enough for Taylor's series.
    """
    if not x > -_EXPONENT_LIMIT:
        return -1.0 if x == x else x
    x = min(x, _EXPONENT_LIMIT)
    k = int(x * (1 / LOG_2) + 64.5) - 64
    r = x - k * _LOG_2_HIGH - k * _LOG_2_LOW
    r2 = r * r
    r4 = r2 * r2
    first = 1 / 2 + r * (1 / 6) + r2 * (1 / 24 + r * (1 / 120))
    second = 1 / 720 + r * (1 / 5040) + r2 * (1 / 40320 + r * (1 / 362880))
    third = 1 / 3628800 + r * (1 / 39916800) + r2 * (1 / 479001600 + r * (1 / 6227020800))
    power = float(1 << k) if k >= 0 else float(1 << 60 + k) * 2.0**-60
    return power * (r + r2 * (first + r4 * (second + r4 * third))) + (power - 1)


def x_log2_x(values: np.ndarray) -> np.ndarray:
    """Each value times its logarithm, which is 0 for 0."""
    products = np.empty(values.shape)
    _fill_x_log2_x(frozen(values.ravel(), np.float64), products.reshape(-1))
    return products


@kernel
def _fill_x_log2_x(values: np.ndarray, products: np.ndarray) -> None:
    for i in range(len(values)):
        products[i] = values[i] * log2(values[i]) if values[i] > 0 else 0.0
