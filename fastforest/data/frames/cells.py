"""One value of a table: its kind, and the built-in value that stands for it."""

import datetime as dt
import decimal
import numbers
import reprlib
from collections.abc import Hashable
from functools import lru_cache
from typing import Any

import numpy as np

from fastforest.data.frames.times import format_date, format_duration, time_to_microseconds
from fastforest.data.frames.zones import name_zone

# Each kind is one letter, so that the kinds of a whole table are one string. Saved models hold these letters.
NUMBER, BOOLEAN, TEXT, MIXED, DATETIME, DURATION, MISSING = "nbtmdu-"
TIMES = (DATETIME, DURATION)
TEXTS = (TEXT, MIXED)
KIND_WORDS = {
    NUMBER: "numbers",
    BOOLEAN: "booleans",
    TEXT: "text",
    MIXED: "both text and numbers",
    DATETIME: "dates",
    DURATION: "durations",
    MISSING: "only missing values",
}
EXACT_INTEGERS = 2**53  # float64 holds every integer up to this one.
_MISSING_TYPES = ("NoneType", "NAType", "NaTType", "MaskedConstant")  # These are named so that pandas is not imported.

Level = str | int | float | bool

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 60


def show(value: Any) -> str:
    """A cell as a message quotes it: short, and with its spaces visible."""
    if isinstance(value, np.datetime64 | np.timedelta64 | dt.date | dt.time | dt.timedelta):
        return str(value)
    return _SHORT.repr(value.item() if isinstance(value, np.generic) else value)


def format_encoded(kind: str, x: float) -> str:
    """An encoded number, date or duration in the user's terms."""
    if kind in TIMES and abs(x) < 2**63:
        return format_date(x) if kind == DATETIME else format_duration(x)
    return repr(x).removesuffix(".0")


def is_missing(value: Any) -> bool:
    if value is None or type(value).__name__ in _MISSING_TYPES:
        return True
    return isinstance(value, numbers.Number | np.datetime64) and bool(value != value)


@lru_cache(maxsize=256)
def kind_of_type(cls: type) -> str | None:
    """The kind of a type's values, or None for a type that cannot be a cell."""
    if cls.__name__ in _MISSING_TYPES:
        return MISSING
    if issubclass(cls, bool | np.bool_):
        return BOOLEAN
    if issubclass(cls, dt.timedelta | dt.time | np.timedelta64):
        return DURATION
    if issubclass(cls, dt.date | np.datetime64):
        return DATETIME
    if issubclass(cls, numbers.Real | decimal.Decimal):
        return NUMBER
    if issubclass(cls, numbers.Complex | tuple | frozenset) or not issubclass(cls, Hashable):
        return None
    # Other values, such as intervals and UUIDs, are known by their text, if they have one.
    return TEXT if cls.__str__ is not object.__str__ or cls.__repr__ is not object.__repr__ else None


def kind_of(value: Any) -> str:
    """The kind of a value. A declared level of any other type, such as a tuple, counts as its text."""
    return MISSING if is_missing(value) else kind_of_type(value.__class__) or TEXT


def zone_of(value: Any) -> str:
    """The time zone of a cell that is no text."""
    return name_zone(getattr(value, "tzinfo", None))


def plain_value(value: Any, kind: str, subject: str) -> Any:
    """The built-in value that stands for a cell, so that levels compare, sort and save alike from every library."""
    if kind == MISSING:
        return None
    if kind == BOOLEAN:
        return bool(value)
    if kind in TIMES:
        return plain_number(time_to_microseconds(value))
    if kind == NUMBER:
        try:
            return plain_number(value)
        except OverflowError:
            raise infinity_error(subject) from None
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str.__str__(value) if isinstance(value, str) else str(value)


def plain_number(value: Any) -> int | float:
    """Whole numbers become integers, so that a level reads the same with and without NaN in its column."""
    number = float(value)
    return int(value) if number.is_integer() and value == int(value) else number


def infinity_error(subject: str, row: int | None = None) -> ValueError:
    place = "" if row is None else f", in row {row}"
    return ValueError(
        f"{subject} contains infinity or a value too large for dtype('float64'){place}. Use NaN for a missing value."
    )


def check_cell_types(items: list, subject: str) -> set[type]:
    """The types of a column's cells, if each can be a cell."""
    types = set(map(type, items))
    if all(map(kind_of_type, types)):
        return types
    row, value = next((row, value) for row, value in enumerate(items) if not kind_of_type(value.__class__))
    if isinstance(value, numbers.Complex):
        raise ValueError(f"Complex data not supported: {subject} holds complex numbers, such as {value} in row {row}.")
    raise TypeError(
        f"{subject} holds a value of type {type(value).__name__}, {show(value)} in row {row}, but the argument must be "
        "a table of strings, numbers, booleans, dates and durations. Give each cell one such value."
    )
