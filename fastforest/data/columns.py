"""One column of values, whichever library it came from: its kind, and its numbers or its levels."""

import datetime as dt
import decimal
import math
import numbers
from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fastforest.data.limits import MAX_LEVELS, check_limit
from fastforest.data.times import time_to_microseconds, to_microseconds

# One letter a kind, so that the kinds of a whole table are one string. Saved models hold these letters.
NUMBER, BOOLEAN, TEXT, MIXED, DATETIME, DURATION, MISSING = "nbtmdu-"
KIND_WORDS = {
    NUMBER: "numbers",
    BOOLEAN: "booleans",
    TEXT: "text",
    MIXED: "both text and numbers",
    DATETIME: "dates",
    DURATION: "durations",
    MISSING: "only missing values",
}
EXACT_INTEGERS = 2**53  # float64 holds every integer up to here

Level = str | int | float | bool


class Column(NamedTuple):
    """Values in their own dtype; or, where `levels` is set, codes into it with -1 for missing."""

    kind: str
    values: np.ndarray
    missing: np.ndarray | None = None  # a mask, beside any NaN or NaT in the values
    levels: tuple[Level, ...] | None = None
    is_ordered: bool = False  # whether the table declares that the levels rise in this order

    def to_floats(self) -> np.ndarray:
        """The values of a column without levels, with NaN for missing."""
        if self.values.dtype.kind in "mM":
            floats = to_microseconds(self.values)
        else:
            floats = self.values.astype(float_dtype(self.values.dtype), copy=False)
        return floats if self.missing is None else np.where(self.missing, np.nan, floats)

    def is_present(self) -> np.ndarray:
        if self.levels is not None:
            return self.values >= 0
        present = self.values == self.values
        return present if self.missing is None else present & ~self.missing

    def is_all_missing(self) -> bool:
        first = self._replace(values=self.values[:1], missing=None if self.missing is None else self.missing[:1])
        return not (first.is_present().any() or self.is_present().any())

    def loses_values(self) -> bool:
        """Whether float64 would make two different values equal."""
        if self.levels is not None or self.values.dtype.itemsize < 8 or self.values.dtype == np.float64:
            return False
        if self.values.dtype.kind in "iu" and not has_large_values(self.values):
            return False
        present = self.values[self.is_present()]
        if present.dtype.kind in "mM":
            rounded = present.astype(f"{present.dtype.kind}8[us]")
            if (rounded == present).all() and not has_large_values(rounded.astype(np.int64)):
                return False
        floats = Column(self.kind, np.unique(present)).to_floats()
        return bool((floats[1:] == floats[:-1]).any())


def float_dtype(dtype: np.dtype) -> type[np.floating]:
    """float32 where it holds every value of `dtype`, or else float64."""
    return np.float32 if dtype.itemsize <= (4 if dtype.kind == "f" else 2) else np.float64


def has_large_values(values: np.ndarray) -> bool:
    """Whether any number lies where float64 skips integers."""
    if values.size == 0:
        return False
    return bool(np.fmax.reduce(values, None) >= EXACT_INTEGERS or np.fmin.reduce(values, None) <= -EXACT_INTEGERS)


def infinity_error(subject: str) -> ValueError:
    return ValueError(
        f"{subject} contains infinity or a value too large for dtype('float64'). Use NaN for a missing value."
    )


def factorize(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct values of a 1-D array without NaN, and each value's int32 position among them."""
    if values.dtype.kind in "biuf" and values.size:
        low, high = values.min().item(), values.max().item()
        # Whole numbers in a short range index a table, which is many times quicker than sorting them.
        if low > -(2**31) and high < 2**31 and high - low < min(values.size + 1024, 2**31):
            offsets = values.astype(np.int32)
            if values.dtype.kind != "f" or (offsets == values).all():
                offsets -= int(low)
                seen = np.zeros(int(high - low) + 1, dtype=bool)
                seen[offsets] = True
                distinct = (np.flatnonzero(seen) + int(low)).astype(values.dtype)
                return distinct, offsets if seen.all() else (np.cumsum(seen, dtype=np.int32) - 1)[offsets]
    distinct, codes = np.unique(values, return_inverse=True)
    return distinct, codes.astype(np.int32)


def factorize_objects(items: list) -> tuple[list, np.ndarray]:
    """The distinct items in order of appearance, and each item's position among them."""
    distinct = list(dict.fromkeys(items))
    position = dict(zip(distinct, range(len(distinct)), strict=True))
    return distinct, np.fromiter(map(position.__getitem__, items), dtype=np.int32, count=len(items))


def find_levels(wanted: Iterable[Hashable], levels: Iterable[Hashable]) -> np.ndarray:
    """The position of each wanted value among the levels, or -1. A last entry of -1 takes the code -1 to itself."""
    position = {level: code for code, level in enumerate(levels)}
    return np.array([*(position.get(value, -1) for value in wanted), -1], dtype=np.int32)


def sort_levels(levels: Iterable[Level]) -> tuple[Level, ...]:
    """Numbers in order, then text in order."""
    return tuple(sorted(levels, key=lambda level: (isinstance(level, str), level)))


def is_missing(value: Any) -> bool:
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return True
    return isinstance(value, numbers.Number | np.datetime64) and bool(value != value)


def read_array(values: np.ndarray, subject: str) -> Column:
    """A 1-D array, masked or not. `subject` names the column in errors."""
    if isinstance(values, np.ma.MaskedArray):
        if values.dtype.kind in "OSUT":
            return read_objects(values.tolist(), subject)
        return read_array(values.data, subject)._replace(missing=np.ma.getmaskarray(values))
    kind = {"b": BOOLEAN, "i": NUMBER, "u": NUMBER, "f": NUMBER, "M": DATETIME, "m": DURATION}.get(values.dtype.kind)
    return Column(kind, values) if kind else read_objects(values.tolist(), subject)


def read_objects(items: list, subject: str) -> Column:
    types: dict[Any, None] = dict.fromkeys(map(type, items))
    for cls in types:
        if issubclass(cls, numbers.Complex) and not issubclass(cls, numbers.Real):
            raise ValueError(f"Complex data not supported: {subject} holds complex numbers.")
        if _kind_of_type(cls) is None:
            raise TypeError(
                f"{subject} holds a value of type {cls.__name__}, but the argument must be a table of strings, "
                "numbers, booleans, dates and durations."
            )
    if types.keys() <= {float, np.float64, type(None)}:
        return Column(NUMBER, np.array(items, dtype=np.float64))
    distinct, codes = factorize_objects(items)
    return read_codes(codes, distinct, subject)


def read_codes(codes: np.ndarray, distinct: list, subject: str, *, declared: bool = False) -> Column:
    """The column `distinct[codes]`, with -1 for missing. Declared levels stay levels, in their order."""
    check_limit(len(distinct) if declared else 0, MAX_LEVELS, subject, "levels")
    values: list[Any] = distinct
    kind = TEXT
    if set(map(type, distinct)) != {str}:
        kinds = [MISSING if is_missing(value) else _kind_of_type(value.__class__) or TEXT for value in distinct]
        kind = _common_kind(set(kinds), subject)
        values = [_plain_value(value, own_kind, subject) for value, own_kind in zip(distinct, kinds, strict=True)]
    if declared or kind in (TEXT, MIXED):
        present = dict.fromkeys(value for value in values if value is not None)
        levels = tuple(present) if declared else sort_levels(present)
        return Column(kind, find_levels(values, levels)[codes], levels=levels)
    missing = np.array([*(value is None for value in values), True])
    filled = [*(0 if value is None else value for value in values), 0]
    table = np.array(filled, dtype=bool if kind == BOOLEAN else np.float64)
    if kind == NUMBER and has_large_values(table):
        table = np.array(filled, dtype=object)  # ids stay exact, in case that they become levels
    return Column(kind, table[codes], missing[codes])


def categorize(column: Column, subject: str) -> Column:
    """The column as codes and levels, whatever it holds."""
    codes, levels = column.values, column.levels
    if levels is None:
        present = column.is_present()
        values = column.to_floats() if column.kind in (DATETIME, DURATION) else column.values
        codes = np.full(len(values), -1, dtype=np.int32)
        distinct, codes[present] = factorize(values[present])
        check_limit(len(distinct), MAX_LEVELS, subject, "levels")
        levels = tuple(map(bool if column.kind == BOOLEAN else _plain_number, distinct.tolist()))
    check_limit(len(levels), MAX_LEVELS, subject, "levels")
    if column.kind != TEXT and (math.inf in levels or -math.inf in levels):
        raise infinity_error(subject)
    return Column(column.kind, codes, levels=levels)


@lru_cache(maxsize=256)
def _kind_of_type(cls: type) -> str | None:
    """None for a type that cannot be a cell."""
    if cls.__name__ in ("NoneType", "NAType", "NaTType"):
        return MISSING
    if issubclass(cls, bool | np.bool_):
        return BOOLEAN
    if issubclass(cls, dt.timedelta | dt.time | np.timedelta64):
        return DURATION
    if issubclass(cls, dt.date | np.datetime64):
        return DATETIME
    if issubclass(cls, numbers.Real | decimal.Decimal):
        return NUMBER
    # Other values, such as intervals and UUIDs, are known by their text, if they have one.
    has_text = cls.__str__ is not object.__str__ or cls.__repr__ is not object.__repr__
    return TEXT if has_text and issubclass(cls, Hashable) and not issubclass(cls, tuple | frozenset) else None


def _common_kind(kinds: set[str], subject: str) -> str:
    kinds = kinds - {MISSING}
    if len(kinds) <= 1:
        return kinds.pop() if kinds else MISSING
    if kinds & {DATETIME, DURATION}:
        raise ValueError(f"{subject} mixes {' and '.join(sorted(map(KIND_WORDS.__getitem__, kinds)))}.")
    return MIXED if TEXT in kinds else NUMBER


def _plain_value(value: Any, kind: str, subject: str) -> Level | None:
    """The built-in value that stands for a cell, so that levels compare, sort and save alike from every library."""
    if kind == MISSING:
        return None
    if kind == BOOLEAN:
        return bool(value)
    if kind in (DATETIME, DURATION):
        return _plain_number(time_to_microseconds(value))
    if kind == NUMBER:
        try:
            return _plain_number(value)
        except OverflowError:
            raise infinity_error(subject) from None
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str.__str__(value) if isinstance(value, str) else str(value)


def _plain_number(value: Any) -> int | float:
    """Whole numbers become integers, so that a level reads the same with and without NaN in its column."""
    number = float(value)
    return int(value) if number.is_integer() and value == int(value) else number
