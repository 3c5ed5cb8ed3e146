"""One column of values, whichever library it came from: its kind, and its numbers or its levels."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import compress, count, repeat
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from fastforest.data.frames.cells import (
    BOOLEAN,
    DATETIME,
    DURATION,
    EXACT_INTEGERS,
    KIND_WORDS,
    MISSING,
    MIXED,
    NUMBER,
    TEXT,
    TIMES,
    Level,
    check_cell_types,
    infinity_error,
    kind_of,
    plain_number,
    plain_value,
    show,
    zone_of,
)
from fastforest.data.frames.times import to_microseconds
from fastforest.data.frames.zones import NO_ZONE, UNKNOWN_ZONE, UTC, clock_to_utc, common_zone
from fastforest.data.limits import MAX_LEVELS, check_limit

_KIND_OF_DTYPE = {"b": BOOLEAN, "i": NUMBER, "u": NUMBER, "f": NUMBER, "M": DATETIME, "m": DURATION}


class Cells(NamedTuple):
    """A column of Python objects, whose kind is not yet known. Row i holds `values[codes[i]]`; code -1 is missing."""

    values: list
    codes: np.ndarray | None = None  # Without codes, `values` has an entry for each row.
    is_category: bool = False  # Its dtype is categorical.
    is_declared: bool = False  # Its dtype lists the levels, which may include some that no row has.
    is_ordered: bool = False  # Its dtype says that the levels rise in that order.


class Column(NamedTuple):
    """A column of one kind. It holds values in their own dtype or, if it has levels, codes with -1 for missing."""

    kind: str
    values: np.ndarray
    missing: np.ndarray | None = None  # A mask of missing values, in addition to any NaN or NaT.
    levels: tuple[Level, ...] | None = None
    zone: str = NO_ZONE  # Where dates have a zone, the values are in UTC.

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

    def count_missing(self) -> int:
        if self.levels is not None:
            return int(np.count_nonzero(self.values < 0))
        if self.missing is None and self.values.dtype.kind in "biu":
            return 0
        return len(self.values) - int(np.count_nonzero(self.is_present()))

    def is_all_missing(self) -> bool:
        return self.count_missing() == len(self.values)

    def count_present(self) -> int:
        return len(self.values) - self.count_missing()

    def take(self, rows: np.ndarray) -> "Column":
        return self._replace(values=self.values[rows], missing=None if self.missing is None else self.missing[rows])

    def fraction_lost(self) -> float:
        """The fraction of the different values that float64 would make equal to another."""
        if self.levels is not None or self.values.dtype.itemsize < 8 or self.values.dtype == np.float64:
            return 0.0
        if self.values.dtype.kind in "iu" and not has_large_values(self.values):
            return 0.0
        present = self.values[self.is_present()]
        if present.dtype.kind in "mM":
            rounded = present.astype(f"{present.dtype.kind}8[us]")
            if (rounded == present).all() and not has_large_values(rounded.astype(np.int64)):
                return 0.0
        floats = Column(self.kind, np.unique(present)).to_floats()
        return np.count_nonzero(floats[1:] == floats[:-1]) / max(len(floats), 1)


def float_dtype(dtype: np.dtype) -> type[np.floating]:
    """float32 where it holds every value of `dtype`, or else float64."""
    return np.float32 if dtype.itemsize <= (4 if dtype.kind == "f" else 2) else np.float64


def has_large_values(values: np.ndarray) -> bool:
    """Whether any number lies where float64 skips integers."""
    if values.size == 0:
        return False
    return bool(np.fmax.reduce(values, None) >= EXACT_INTEGERS or np.fmin.reduce(values, None) <= -EXACT_INTEGERS)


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
    position: dict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(position.__getitem__, items), dtype=np.int32, count=len(items))
    return list(position), codes


def find_levels(wanted: Iterable[Hashable], levels: Iterable[Hashable]) -> np.ndarray:
    """The position of each wanted value among the levels, or -1.

    One more -1 is appended, so that indexing the result with the code of a missing value gives that code again.
    """
    position = {level: code for code, level in enumerate(levels)}
    return np.array([*map(position.get, wanted, repeat(-1)), -1], dtype=np.int32)


def sort_levels(levels: Iterable[Level]) -> tuple[Level, ...]:
    """Numbers in order, then text in order."""
    levels = list(levels)
    is_mixed = len(set(map(type, levels))) > 1
    return tuple(sorted(levels, key=(lambda level: (isinstance(level, str), level)) if is_mixed else None))


def count_codes(codes: np.ndarray, n_values: int) -> np.ndarray:
    """How many rows hold each value. The code -1 is not counted."""
    return np.bincount(np.add(codes, 1, dtype=np.intp), minlength=n_values + 1)[1:]


def open_array(values: np.ndarray, zone: str = NO_ZONE) -> Column | Cells:
    """A 1-D array, masked or not."""
    kind = _KIND_OF_DTYPE.get(values.dtype.kind)
    if kind is None:
        return Cells(values.tolist())
    if isinstance(values, np.ma.MaskedArray):
        return Column(kind, values.data, np.ma.getmaskarray(values))
    return Column(kind, values, zone=zone)


def infer_kind(column: Column | Cells, subject: str) -> Column:
    """The column with the one kind that fits all its cells. `subject` names it in errors."""
    column = factorize_cells(column, subject)
    if isinstance(column, Column):
        return column
    assert column.codes is not None
    return _read_codes(column.codes, column.values, subject, is_declared=column.is_declared)


def factorize_cells(column: Column | Cells, subject: str) -> Column | Cells:
    """Cells as their distinct values and codes. Floats need neither, and become a Column."""
    if isinstance(column, Column) or column.codes is not None:
        return column
    if check_cell_types(column.values, subject) <= {float, np.float64, NoneType}:
        return Column(NUMBER, np.array(column.values, dtype=np.float64))
    return Cells(*factorize_objects(column.values))


def in_common_zone(times: list, zones: list[str], subject: str) -> tuple[list, str]:
    """The microseconds of a column's dates in UTC, and its zone. Dates with no zone are read in that of the others."""
    zone = common_zone(zones)
    if zone in (NO_ZONE, UTC):
        return times, zone
    lacks_zone = [time is not None and own == NO_ZONE for time, own in zip(times, zones, strict=True)]
    if zone == UNKNOWN_ZONE and any(lacks_zone):
        raise ValueError(f"{subject} has times in several zones, and some with no zone. Give each time its zone.")
    pairs = zip(times, lacks_zone, strict=True)
    return [plain_number(clock_to_utc(time, zone)) if lacks else time for time, lacks in pairs], zone


def drop_unused_levels(column: Column) -> Column:
    """The column without the declared levels that no row has. The others keep their order."""
    levels = column.levels or ()
    # The first rows mostly have every level, which spares the count of all.
    for codes in column.values[: 64 * len(levels) + 1024], column.values:
        if (is_used := count_codes(codes, len(levels)) > 0).all():
            return column
    new_codes = np.append(np.cumsum(is_used, dtype=np.int32) - 1, np.int32(-1))
    return column._replace(values=new_codes.take(column.values), levels=tuple(compress(levels, is_used)))


def categorize(column: Column, subject: str) -> Column:
    """The column as codes and levels, whatever it holds."""
    codes, levels = column.values, column.levels
    if levels is None:
        values = column.to_floats() if column.kind in TIMES else column.values
        distinct, codes = factorize_present(values, column.is_present())
        check_limit(len(distinct), MAX_LEVELS, subject, "levels")
        levels = tuple(map(bool if column.kind == BOOLEAN else plain_number, distinct.tolist()))
    check_limit(len(levels), MAX_LEVELS, subject, "levels")
    if column.kind != TEXT and (math.inf in levels or -math.inf in levels):
        raise infinity_error(subject)
    return Column(column.kind, codes, levels=levels, zone=column.zone)


def factorize_present(values: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `factorize`, with the code -1 for the rows that are not present."""
    if present.all():
        return factorize(values)
    codes = np.full(len(values), -1, dtype=np.int32)
    distinct, codes[present] = factorize(values[present])
    return distinct, codes


def _read_codes(codes: np.ndarray, distinct: list, subject: str, *, is_declared: bool) -> Column:
    """The column `distinct[codes]`, with -1 for missing. Declared levels stay levels, and keep their order."""
    check_limit(len(distinct) if is_declared else 0, MAX_LEVELS, subject, "levels")
    values: list[Any] = distinct
    kind, zone = TEXT, NO_ZONE
    if set(map(type, distinct)) - {NoneType} != {str}:
        kinds = [TEXT if type(value) is str else kind_of(value) for value in distinct]
        kind = _common_kind(dict(zip(kinds, distinct, strict=True)), subject)
        values = list(map(plain_value, distinct, kinds, repeat(subject)))
        if kind == DATETIME:
            values, zone = in_common_zone(values, list(map(zone_of, distinct)), subject)
    if is_declared or kind in (TEXT, MIXED):
        present = dict.fromkeys(values)
        present.pop(None, None)
        levels = tuple(present) if is_declared else sort_levels(present)
        if len(levels) < len(values) or not is_declared:
            codes = find_levels(values, levels).take(codes)
        return Column(kind, codes.astype(np.int32, copy=False), levels=levels, zone=zone)
    missing = np.array([*(value is None for value in values), True])
    filled = [*(0 if value is None else value for value in values), 0]
    table = np.array(filled, dtype=bool if kind == BOOLEAN else np.float64)
    if kind == NUMBER and has_large_values(table):
        table = np.array(filled, dtype=object)  # Large integers stay exact, since they may become levels.
    return Column(kind, table[codes], missing[codes], zone=zone)


def _common_kind(examples: dict[str, Any], subject: str) -> str:
    """The kind of a column, given one cell of each kind that it holds."""
    kinds = examples.keys() - {MISSING}
    if len(kinds) <= 1:
        return kinds.pop() if kinds else MISSING
    if kinds.intersection(TIMES):
        listed = sorted(kinds, key=KIND_WORDS.__getitem__)
        raise ValueError(
            f"{subject} mixes {' and '.join(KIND_WORDS[kind] for kind in listed)}, such as "
            f"{' and '.join(show(examples[kind]) for kind in listed)}. Convert the whole column to one of these, as "
            "pd.to_datetime does."
        )
    return MIXED if TEXT in kinds else NUMBER
