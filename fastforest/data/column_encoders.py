"""How the cells of a fitted column become the numbers that trees read.

Every cell is converted on its own, by `convert`. So a row is encoded the same alone as in its table, whichever dtype a
reader inferred from the other rows. The paths for whole arrays are shortcuts to the same numbers.
"""

import math
import re
import uuid
from collections.abc import Callable, Hashable
from functools import cached_property, lru_cache
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from fastforest.data.cells import (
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
    kind_of_type,
    plain_value,
    show,
    zone_of,
)
from fastforest.data.columns import Cells, Column, count_codes, factorize_present
from fastforest.data.series import Reading
from fastforest.data.spellings import (
    is_marker,
    parse,
    parse_boolean,
    parse_date,
    parse_duration,
    parse_number,
    zone_of_text,
)
from fastforest.data.zones import NO_ZONE, UNKNOWN_ZONE, UTC, clock_to_utc, clocks_to_utc

UNSEEN = -1.0  # The code of a level that the fit never saw, until it is counted and replaced by NaN.
_UNCONVERTED = -2.0  # A cell that equals no level as it stands.
_AMBIGUOUS = -3.0  # A text that several levels share, apart from case and outer spaces.
_NUMBER_TYPES = frozenset([float, int, bool, np.bool_, *(np.dtype(letter).type for letter in "bhilqBHILQefd")])
_REMEDIES = {
    NUMBER: "pd.to_numeric(column, errors='coerce') makes every such cell a missing value",
    DATETIME: "text must be ISO 8601, such as '2024-01-31', and pd.to_datetime reads other forms",
    DURATION: "text must be like '1 days 02:30:00' or 'P1DT2H30M', and pd.to_timedelta reads other forms",
}
_HEXADECIMAL = re.compile(r"\d+[eE]\d+")  # Such text is more often an id than a number.


class BadCell(ValueError):
    """A cell that cannot be converted. Its arguments are the parts of a message before and after the cell's row.

    No such message quotes a level of the fit, since a server may send it to anyone.
    """


class Unseen(NamedTuple):
    """The cells of one column of a batch that are no level of the fit."""

    example: Any
    n_rows: int
    n_present_rows: int  # These include the rows with a level of the fit.


def make_encoder(kind: str, levels: tuple[Level, ...] | None, subject: str, zone: str) -> "Encoder":
    if levels is None:
        return NumberEncoder(kind, subject, zone)
    return LevelEncoder(kind, levels, subject, zone) if levels else IgnoringEncoder(kind, subject, Reading(), zone)


class Encoder:
    """Encodes one fitted column."""

    def __init__(self, kind: str, subject: str, reading: Reading, zone: str) -> None:
        self.kind, self.subject, self.reading, self.zone = kind, subject, reading, zone

    def convert(self, value: Any) -> float:
        raise NotImplementedError

    def cell_reader(self) -> Callable[[Any], Any]:
        """A quick function from one cell to its number or code, with NaN for an unseen level."""
        raise NotImplementedError

    def encode(self, column: Column | Cells) -> tuple[np.ndarray, Unseen | None]:
        raise NotImplementedError

    def _read_as_fitted(self, value: Any) -> Any:
        """A cell as the number, or the microseconds, that a column without text holds. None is a missing value."""
        kind = TEXT if type(value) is str else kind_of(value)
        if kind == TEXT and self.kind == DATETIME and type(value).__name__ == "Period":
            kind, value = DATETIME, value.start_time
        plain = plain_value(value, kind, self.subject)
        if kind == MISSING or self._takes(kind):
            return plain if kind != DATETIME or self.zone == UTC else self._in_utc(plain, zone_of(value), value)
        if kind == TEXT:
            if self.kind in TIMES:
                number = parse_date(plain) if self.kind == DATETIME else parse_duration(plain)
            elif (number := parse_number(plain)) is None:
                number = parse_boolean(plain)
            if number is not None and self.kind == DATETIME and self.zone != UTC:
                return self._in_utc(number, zone_of_text(plain), value)
            if number is not None:
                return number if number == number else None
            if is_marker(plain):
                return None
        if self.kind == MISSING:  # No tree tests such a column.
            return None
        raise BadCell(
            f"{self.subject} held {KIND_WORDS[self.kind]} at fit, but now holds {KIND_WORDS[kind]}: {show(value)}",
            f"Correct that cell, or convert the column: {_REMEDIES.get(self.kind, _REMEDIES[NUMBER])}.",
        )

    def _in_utc(self, microseconds: float, zone: str, cell: Any) -> float:
        """A date that was read as if a missing zone were UTC, as the fit would have read it."""
        if zone == self.zone or not self._needs_zone(zone, cell):
            return microseconds
        return clock_to_utc(microseconds, self.zone)

    def _column_in_utc(self, column: Column) -> Column:
        """`_in_utc` for a whole column."""
        if column.kind != DATETIME or self.zone in (UTC, column.zone) or column.is_all_missing():
            return column
        row = int(column.is_present().argmax())
        try:
            needs_zone = self._needs_zone(column.zone, None if column.zone else column.values[row])
        except BadCell as error:
            raise _error_in_row(error, row) from None
        return column._replace(values=clocks_to_utc(column.values, self.zone)) if needs_zone else column

    def _needs_zone(self, zone: str, cell: Any) -> bool:
        """Whether a date in another zone than the fit's is a clock time in that one. It refuses what is unclear."""
        example = "" if cell is None else f": {show(cell)}"
        if self.zone == NO_ZONE and zone != UTC:
            raise BadCell(
                f"{self.subject} held times with no zone at fit, but now holds times with a zone{example}",
                "Convert them to the zone that the fit's times were in, and drop it: column.dt.tz_convert(zone)"
                ".dt.tz_localize(None).",
            )
        if self.zone == UNKNOWN_ZONE and zone == NO_ZONE:
            raise BadCell(
                f"{self.subject} held times with no one named zone at fit, but now holds a time with no zone{example}",
                "Give each time its zone or its offset, as by column.dt.tz_localize(zone).",
            )
        return zone == NO_ZONE

    def _takes(self, kind: str) -> bool:
        """Whether cells of this kind need no conversion. Booleans and numbers count as one kind."""
        return kind == self.kind or (kind in (NUMBER, BOOLEAN) and self.kind in (NUMBER, BOOLEAN, MISSING))

    def _convert_some(self, cells: Cells, positions: np.ndarray) -> np.ndarray:
        """`convert` of the values at these positions. An error names the first row that cannot be converted."""
        convert: Callable[[Any], float] = self.convert
        if cells.codes is None:
            check_cell_types(cells.values, self.subject)
            convert = lru_cache(maxsize=None, typed=True)(convert)  # Rows repeat their values.
        converted: list[float] = []
        try:
            for position in positions.tolist():
                converted.append(convert(cells.values[position]))
        except BadCell:
            raise self._first_error(cells, positions[len(converted) :]) from None
        return np.array(converted, dtype=np.float64)

    def _first_error(self, cells: Cells, suspects: np.ndarray) -> ValueError:
        """A library lists the distinct values in an order of its own, so they are tried again in that of the rows."""
        codes = np.arange(len(cells.values)) if cells.codes is None else cells.codes
        positions, first_rows = np.unique(codes, return_index=True)
        for row in np.sort(first_rows[np.isin(positions, suspects)]).tolist():
            try:
                self.convert(cells.values[codes[row]])
            except BadCell as error:
                return _error_in_row(error, row)
        raise AssertionError("One of the suspects has failed before.")


class IgnoringEncoder(Encoder):
    """For a categorical column without levels, such as an id. No tree tests it, so every cell is a missing value."""

    def convert(self, value: Any) -> float:
        _checked(value)
        return math.nan

    def cell_reader(self) -> Callable[[Any], Any]:
        return self.convert

    def encode(self, column: Column | Cells) -> tuple[np.ndarray, None]:
        rows = column.values if isinstance(column, Column) or column.codes is None else column.codes
        return np.full(len(rows), np.nan, np.float32), None


class NumberEncoder(Encoder):
    """For a column that is cut as numbers: numbers, booleans, dates or durations."""

    def __init__(self, kind: str, subject: str, zone: str) -> None:
        super().__init__(kind, subject, Reading(used_levels_only=True, extensions_as_stored=kind == NUMBER), zone)

    def convert(self, value: Any) -> float:
        number = self._read_as_fitted(value)
        return math.nan if number is None else float(number)

    def cell_reader(self) -> Callable[[Any], Any]:
        convert = self.convert

        def read_other(value: Any) -> float:
            return math.nan if value is None else convert(_checked(value))

        def read_number(value: Any) -> Any:
            return value if type(value) in _NUMBER_TYPES else read_other(value)

        return read_other if self.kind in TIMES else read_number

    def encode(self, column: Column | Cells) -> tuple[np.ndarray, None]:
        if isinstance(column, Column):
            if self._takes(column.kind):
                return self._column_in_utc(column).to_floats(), None
            first = np.flatnonzero(column.is_present())[:1]
            codes = np.where(column.is_present(), 0, -1)
            column = Cells(list(column.values[first]), codes)  # All its cells fare as the first one does.
        if column.codes is None:
            if self.kind not in TIMES and set(map(type, column.values)) <= {*_NUMBER_TYPES, type(None)}:
                try:
                    return np.array(column.values, dtype=np.float64), None
                except OverflowError:
                    raise infinity_error(self.subject) from None
            return self._convert_some(column, np.arange(len(column.values))), None
        table = np.full(len(column.values) + 1, np.nan)  # The last entry is for the code -1.
        used = np.flatnonzero(count_codes(column.codes, len(column.values)))
        table[used] = self._convert_some(column, used)
        return table.take(column.codes), None


class LevelEncoder(Encoder):
    """For a categorical column. A cell that equals no level takes the one level that means the same, if any does."""

    def __init__(self, kind: str, levels: tuple[Level, ...], subject: str, zone: str = UTC) -> None:
        self.levels, self.has_text = levels, kind in (TEXT, MIXED)
        has_stored_pairs = self.has_text and bool(levels) and str(levels[0]).startswith("{'left': ")
        reading = Reading(
            used_levels_only=True,
            periods_as_text=self.has_text,
            extensions_as_stored=kind == NUMBER or has_stored_pairs,
        )
        super().__init__(kind, subject, reading, zone)
        codes = zip(levels, map(float, range(len(levels))), strict=True)
        # These cells can be looked up as they stand. A number is no date, and a large float may have been rounded.
        self._direct = _DirectCodes({None: math.nan, np.nan: math.nan})
        self._direct.convert = self._convert_quietly
        self._codes: dict[Any, float] = self._direct if kind == TEXT else dict(codes)
        if kind == TEXT:
            self._direct.update(codes)
        elif kind not in TIMES:
            self._direct.update((level, code) for level, code in self._codes.items() if not _is_large(level))
        self._meanings: dict[Hashable, list[_Meaning]] | None = None

    def convert(self, value: Any) -> float:
        """The code of a cell: NaN if it is missing, and UNSEEN if it is no level of the fit."""
        if self.kind == MISSING:
            return math.nan
        if self.kind == TEXT and type(value) is str and self._has_no_other_spelling(value):
            return self._find_text(value)
        if self.has_text:
            kind = TEXT if type(value) is str else kind_of(value)
            plain = plain_value(value, kind, self.subject)
        else:
            kind, plain = self.kind, self._read_as_fitted(value)
        if plain is None:
            return math.nan
        is_rounded = kind not in TIMES and _is_large(plain) and _is_float(value)
        is_comparable = kind == self.kind or kind not in TIMES
        if is_comparable and not is_rounded and (code := self._codes.get(plain)) is not None:
            return code
        if kind == TEXT and (code := self._codes.get(_other_uuid_form(value) or plain)) is not None:
            return code
        if kind == TEXT:
            spelled = None if _HEXADECIMAL.fullmatch(plain) else parse(plain)
            if spelled is None:
                return self._find_text(plain) if plain else math.nan  # Some readers give "" for a missing value.
            if (code := self._find_text(plain)) != UNSEEN:
                return code
            kind, plain = spelled
            is_rounded = _is_large(plain) and kind == NUMBER and isinstance(plain, float)
        found = self._find_meaning(kind, plain, is_rounded)
        if len(found) > 1:
            raise BadCell(
                f"{self.subject} had several levels at fit that could be meant by {show(value)}",
                "Spell it as at fit, by reading the column as text: dtype=str in pandas.",
            )
        if not found and plain in (math.inf, -math.inf) and kind_of(value) != TEXT:
            raise infinity_error(self.subject)
        if not found and self._is_code_for_word(value):
            raise BadCell(
                f"{self.subject} held text at fit, but now holds {KIND_WORDS[kind_of(value)]}: {show(value)}",
                "Pass the levels themselves, as text, and not their codes.",
            )
        return float(found[0].code) if found else UNSEEN

    def cell_reader(self) -> Callable[[Any], Any]:
        return self._direct.__getitem__

    def encode(self, column: Column | Cells) -> tuple[np.ndarray, Unseen | None]:
        if isinstance(column, Column):
            if column.kind == DATETIME and self.zone != UTC:
                return self._for_utc.encode(self._column_in_utc(column))
            distinct, codes = factorize_present(column.values, column.is_present())
            column = Cells(list(distinct) if column.kind in TIMES else distinct.tolist(), codes)
        values = column.values
        try:
            # The last entry is for the code -1.
            table = np.fromiter(map(self._direct.get, [*values, None], repeat(_UNCONVERTED)), np.float32)
        except TypeError:  # Some cell has no hash.
            table = np.array([_UNCONVERTED] * len(values) + [np.nan], np.float32)
        unseen = None
        if (is_pending := table[:-1] == _UNCONVERTED).any():
            counts = np.ones(len(values), int) if column.codes is None else count_codes(column.codes, len(values))
            pending = np.flatnonzero(is_pending & (counts > 0))
            table[pending] = self._convert_some(column, pending)
            unseen = self._count_unseen(values, table[:-1], counts)
            table[table < 0] = np.nan
        return table[:-1] if column.codes is None else table.take(column.codes), unseen

    def find_level(self, level: Level) -> int:
        """The code that a level of another schema gets as a cell, or -1 if it is unseen or refused."""
        try:
            code = self._codes.get(level, UNSEEN if self.kind in TIMES else None)
            code = self.convert(level) if code is None else code
        except BadCell:
            return -1
        return int(code) if code >= 0 else -1

    @cached_property
    def _for_utc(self) -> "LevelEncoder":
        """The same encoder, for dates that have been converted to UTC."""
        return LevelEncoder(self.kind, self.levels, self.subject)

    def _find_text(self, text: str) -> float:
        """The level that is this text, or else the only one that is without outer spaces, or in another case too."""
        if (code := self._codes.get(text)) is not None:
            return code
        stripped, folded = self._loose_codes
        if (code := folded.get(text.strip().casefold(), UNSEEN)) != _AMBIGUOUS:
            return code
        return max(stripped.get(text.strip(), UNSEEN), UNSEEN)

    @cached_property
    def _loose_codes(self) -> tuple[dict[str, float], dict[str, float]]:
        """The codes by text without outer spaces, and by that in lower case."""
        stripped: dict[str, float] = {}
        folded: dict[str, float] = {}
        for code, level in enumerate(self.levels):
            if isinstance(level, str):
                for table, key in ((stripped, level.strip()), (folded, level.strip().casefold())):
                    table[key] = _AMBIGUOUS if key in table else float(code)
        return stripped, folded

    def _is_code_for_word(self, value: Any) -> bool:
        """Whether a cell is no text, in a column of text in which no level spells a value of its kind."""
        if self.kind != TEXT or (kind := kind_of(value)) == TEXT:
            return False
        return self._spelled_kinds.isdisjoint((kind,) if kind in TIMES else (NUMBER, BOOLEAN))

    @cached_property
    def _spelled_kinds(self) -> set[str]:
        """The words "nan" and "Infinity" do not count as numbers here."""
        meanings = (meaning for alike in self._all_meanings().values() for meaning in alike)
        return {meaning.kind for meaning in meanings if meaning.kind != NUMBER or math.isfinite(meaning.value)}

    def _has_no_other_spelling(self, text: str) -> bool:
        """A quick test that settles most new levels: that no level can mean the same as this text."""
        meanings = self._all_meanings()
        if not meanings:
            return bool(text)
        return len(text) < 16 and text.isdigit() and text.isascii() and int(text) not in meanings

    def _count_unseen(self, values: list, codes: np.ndarray, counts: np.ndarray) -> Unseen | None:
        positions = np.flatnonzero(codes == UNSEEN)
        if not len(positions):
            return None
        n_rows = int(counts[positions].sum())
        example = min((values[position] for position in positions.tolist()), key=str)
        return Unseen(example, n_rows, n_rows + int(counts[codes >= 0].sum()))

    def _convert_quietly(self, value: Any) -> float:
        """As `convert`, with NaN for an unseen level."""
        code = self.convert(_checked(value))
        return math.nan if code == UNSEEN else code

    def _find_meaning(self, kind: str, value: Any, is_rounded: bool) -> list["_Meaning"]:
        """The levels that could be this value."""
        found = self._all_meanings().get(_key(kind, value), [])
        if is_rounded:
            return found
        equal = [meaning for meaning in found if meaning.value == value]
        if _is_large(value):
            return equal
        return [meaning for meaning in equal if meaning.kind == kind] or equal or found

    def _all_meanings(self) -> dict[Hashable, list["_Meaning"]]:
        """Built on first use. Threads that race build equal tables, and each publishes its own whole."""
        if self._meanings is None:
            meanings: dict[Hashable, list[_Meaning]] = {}
            for code, level in enumerate(self.levels):
                own_kind = self.kind if self.kind in TIMES else kind_of(level)
                if spelled := parse(level) if isinstance(level, str) else (own_kind, level):
                    meanings.setdefault(_key(*spelled), []).append(_Meaning(code, *spelled))
            self._meanings = meanings
        return self._meanings


class _Meaning(NamedTuple):
    """What one level is, or spells."""

    code: int
    kind: str
    value: Any


class _DirectCodes(dict):
    """Codes by cell. Any other cell is converted each time, so that the table never grows."""

    convert: Callable[[Any], float]

    def __missing__(self, value: Any) -> float:
        return math.nan if type(value) is float and value != value else self.convert(value)


def _error_in_row(error: BadCell, row: int) -> ValueError:
    problem, remedy = error.args
    return ValueError(f"{problem} in row {row}. {remedy}")


def _key(kind: str, value: Any) -> Hashable:
    """A key that all forms of a value share, also if it was rounded to float64 or widened from float32."""
    if kind not in (NUMBER, BOOLEAN):
        return kind, value
    number = float(value)
    if not number.is_integer() and abs(number) < 2**24 and float(narrow := np.float32(number)) == number:
        return float(str(narrow))
    return number


def _other_uuid_form(value: Any) -> str | None:
    """Polars holds a UUID as its 16 bytes. This is the level that the one form gives, for a cell in the other."""
    if isinstance(value, uuid.UUID):
        return plain_value(value.bytes, TEXT, "")
    return str(uuid.UUID(bytes=value)) if isinstance(value, bytes) and len(value) == 16 else None


def _is_large(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) >= EXACT_INTEGERS


def _is_float(value: Any) -> bool:
    """Whether a cell is a float, or spells one."""
    return isinstance(parse_number(value) if isinstance(value, str) else value, float | np.floating)


def _checked(value: Any) -> Any:
    if not kind_of_type(value.__class__):
        raise BadCell
    return value
