"""Helpers: functions that only kernels call. They are declared here, and linked in when a kernel is compiled."""

from collections.abc import Callable
from typing import Any

Compiled = Callable[..., Any]

# The helpers that the compiler has not yet been told of, each with whether its loops are long.
new_helpers: list[tuple[Compiled, bool]] = []


def helper(function: Compiled) -> Compiled:
    """Compile a function that only kernels call, with positional arguments, and that allocates nothing."""
    new_helpers.append((function, False))
    return function


def wide_helper(function: Compiled) -> Compiled:
    """A `helper` whose loops are long enough for the compiler to vectorise and unroll them."""
    new_helpers.append((function, True))
    return function
