"""Text that is a column of numbers, dates or durations, and is read as the clean column would be."""

import math
import re
from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np

from fastforest.data.frames.cells import (
    DATETIME,
    DURATION,
    MISSING,
    NUMBER,
    infinity_error,
    kind_of,
    plain_value,
    zone_of,
)
from fastforest.data.frames.columns import Column, has_large_values, in_common_zone
from fastforest.data.frames.spellings import (
    MISSING_MARKERS,
    is_marker,
    parse_date,
    parse_duration,
    parse_number,
    zone_of_text,
)

_PARSERS: dict[str, Callable[[str], Any]] = {NUMBER: parse_number, DATETIME: parse_date, DURATION: parse_duration}
_ROWS_PER_CODE = 2  # Integers "repeat often" if each has this many rows on average.
# These patterns search a column's texts, joined by newlines. A long number after a plus is a phone number.
_CODE = re.compile(r"^(?:[+-]?0\d|\+\d{8,}$)", re.MULTILINE)
_NOT_IN_INTEGERS = re.compile(r"[^\d\n+-]")


def read_text_values(values: list, count_rows: Callable[[], int], subject: str) -> Column | None:
    """A column's distinct values as numbers, dates or durations, or None if they are levels or hold no text.

    The result has an entry for each value, and one more, which is missing, for the code -1. `count_rows` counts the
    rows that are not missing.
    """
    if (kind := _likely_kind(values)) is None:
        return None
    texts = [value.strip() for value in values if isinstance(value, str)]
    if kind == NUMBER and _look_like_codes(texts, values, count_rows):
        return None
    parse = _PARSERS[kind]
    numbers: list[Any] = []
    for value in values:
        if isinstance(value, str):
            if (number := parse(value)) is None and not is_marker(value):
                return None
        elif (own_kind := kind_of(value)) in (kind, MISSING):
            number = plain_value(value, own_kind, subject)
        else:
            return None
        numbers.append(number)
    if kind == DATETIME:
        zones = [zone_of_text(value) if isinstance(value, str) else zone_of(value) for value in values]
        numbers, zone = in_common_zone(numbers, zones, subject)
        return Column(kind, np.array([*numbers, None], np.float64), zone=zone)
    floats = np.array([*numbers, None], np.float64)
    return Column(kind, floats) if kind == DURATION else _read_numbers(values, numbers, floats, subject)


def repeats_often(n_values: int, n_rows: int) -> bool:
    return n_rows >= _ROWS_PER_CODE * n_values


def has_code_digits(texts: list[str]) -> bool:
    """Whether any text is written as only a code is: with a leading zero, or as an international phone number."""
    return bool(_CODE.search("\n".join(texts)))


def are_integers(texts: list[str]) -> bool:
    """Whether texts that all spell numbers have no point and no exponent."""
    return not _NOT_IN_INTEGERS.search("\n".join(texts))


def _likely_kind(values: list) -> str | None:
    """The only kind that the column can be. Its first text settles nearly every column of levels."""
    has_markers = False
    for value in values:
        if isinstance(value, str):
            if not is_marker(value):
                return next((kind for kind, parse in _PARSERS.items() if parse(value) is not None), None)
            has_markers = True
    kinds = (kind_of(value) for value in values if not isinstance(value, str))
    return next((kind for kind in kinds if kind in _PARSERS), None) if has_markers else None


def _look_like_codes(texts: list[str], values: list, count_rows: Callable[[], int]) -> bool:
    """Nothing is parsed here, so that a column of postcodes or keys costs little more than one of words."""
    if are_integers(texts) and MISSING_MARKERS.isdisjoint(texts):
        others = [] if len(texts) == len(values) else [value for value in values if not isinstance(value, str)]
        numbers = [value for value in others if kind_of(value) == NUMBER]
        n_codes = len({*texts, *map(str, numbers)})
        if all(number % 1 == 0 for number in numbers) and repeats_often(n_codes, count_rows()):
            return True
    return has_code_digits(texts)


def _read_numbers(values: list, numbers: list, floats: np.ndarray, subject: str) -> Column | None:
    is_text = np.array([*(isinstance(value, str) for value in values), False]) & ~np.isnan(floats)
    spelled = floats[is_text]
    # The bits are compared, since rounding writes "-0.00" beside "0.00", and those are no codes.
    n_numbers = 1 + np.count_nonzero(np.diff(np.sort(spelled.view(np.int64))))
    if n_numbers < len(spelled) and n_numbers < len({value.strip() for value in compress(values, is_text)}):
        return None  # Two codes would become one number, as "1.1" and "1.10" would.
    if np.isinf(floats).any():
        overflows = (value for value, x in zip(values, floats, strict=False) if math.isinf(x))
        if not np.isfinite(floats).any() or any(str(value).strip()[-1].isdigit() for value in overflows):
            return None  # It is a word, such as "INF", or a code, such as "12E999".
        raise infinity_error(subject)
    if not has_large_values(floats):
        return Column(NUMBER, floats)
    # Large integers stay exact, since ID3 makes levels of them.
    return Column(NUMBER, np.array([number or 0 for number in [*numbers, None]], object), np.isnan(floats))
