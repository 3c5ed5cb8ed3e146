"""Checks of the options of the rules and the pictures."""

from collections.abc import Iterable, Mapping, Set
from numbers import Integral
from typing import Any

import numpy as np


def check_count(argument: str, value: Any, lowest: int, highest: float = np.inf) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{argument} must be an integer, not {value!r}.")
    if not lowest <= int(value) <= highest:
        allowed = f"at least {lowest}" if highest == np.inf else f"from {lowest} to {highest}"
        raise ValueError(f"{argument} must be {allowed}, not {value}.")


def read_names(argument: str, names: Any, expected: int, what: str = "names") -> list:
    if isinstance(names, str | bytes | Mapping | Set) or not isinstance(names, Iterable):
        raise TypeError(f"{argument} must be a list of {expected} {what}, not {type(names).__name__}.")
    if len(names := list(names)) != expected:
        raise ValueError(f"{argument} needs {expected} {what}, but has {len(names)}.")
    return names
