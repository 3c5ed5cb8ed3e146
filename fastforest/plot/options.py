"""The options that the rules and the pictures share: their checks, and their documentation."""

from collections.abc import Iterable, Mapping, Set
from numbers import Integral
from typing import Any

import numpy as np

TREE_OPTIONS = """
    feature_names : list of str, optional
        A name for each column, in place of the names at fit.
    class_names : list of str, optional
        A name for each of `classes_`. With several outputs, a list of such lists.
    digits : int, optional
        Round numbers to this many significant digits. By default a cut is exact, and as short as that allows.
    show_missing : bool, optional
        Whether to say where missing values and unseen levels go. By default this is said only for the columns that
        had missing values at fit.
"""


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
