"""How the cells of a fitted column become the numbers that trees read.

Every cell is converted on its own, by `convert`. So a row is encoded the same alone as in its table, whichever dtype a
reader inferred from the other rows. The paths for whole arrays are shortcuts to the same numbers.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from fastforest.data.frames.cells import (
    BOOLEAN,
    DATETIME,
    DURATION,
    KIND_WORDS,
    MISSING,
    NUMBER,
    TEXT,
    TIMES,
    check_cell_types,
    infinity_error,
    kind_of,
    kind_of_type,
    plain_value,
    show,
    zone_of,
)
from fastforest.data.frames.columns import Cells, Column, count_codes
from fastforest.data.frames.series import ReadOptions
from fastforest.data.frames.spellings import (
    is_marker,
    parse_boolean,
    parse_date,
    parse_duration,
    parse_number,
    zone_of_text,
)
from fastforest.data.frames.zones import NO_ZONE, UNKNOWN_ZONE, UTC, clock_to_utc, clocks_to_utc

_NUMBER_TYPES = frozenset([float, int, bool, np.bool_, *(np.dtype(letter).type for letter in "bhilqBHILQefd")])
_REMEDIES = {
    NUMBER: "pd.to_numeric(column, errors='coerce') makes every such cell a missing value",
    DATETIME: "text must be ISO 8601, such as '2024-01-31', and pd.to_datetime reads other forms",
    DURATION: "text must be like '1 days 02:30:00' or 'P1DT2H30M', and pd.to_timedelta reads other forms",
}


class InvalidCellError(ValueError):
    """A cell that cannot be converted. Its arguments are the parts of a message before and after the cell's row.

    No such message quotes a level of the fit, since a server may send it to anyone.
    """


class Encoder:
    """Encodes one fitted column."""

    def __init__(self, kind: str, subject: str, options: ReadOptions, zone: str) -> None:
        self.kind, self.subject, self.options, self.zone = kind, subject, options, zone

    def convert(self, value: Any) -> float:
        """The number or the code of one cell. It raises InvalidCellError for a cell that has none."""
        raise NotImplementedError

    def cell_reader(self) -> Callable[[Any], Any]:
        """A quick function from one cell to its number or code, with NaN for an unseen level."""
        raise NotImplementedError

    def encode(self, column: Column | Cells) -> tuple[np.ndarray, Warning | None]:
        """The numbers or codes of a whole column, and a warning if most of its levels are unseen."""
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
        raise InvalidCellError(
            f"{self.subject} held {KIND_WORDS[self.kind]} at fit, but now holds {KIND_WORDS[kind]}: {show(value)}",
            f"Correct that cell, or convert the column: {_REMEDIES.get(self.kind, _REMEDIES[NUMBER])}.",
        )

    def _in_utc(self, microseconds: float, zone: str, cell: Any) -> float:
        """Correct a date that has no zone, and so was read as UTC, to the zone that the column had at fit."""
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
        except InvalidCellError as error:
            raise _error_in_row(error, row) from None
        return column._replace(values=clocks_to_utc(column.values, self.zone)) if needs_zone else column

    def _needs_zone(self, zone: str, cell: Any) -> bool:
        """Whether a date has no zone, and so must be given the fit's. It raises if the two zones cannot be compared."""
        example = "" if cell is None else f": {show(cell)}"
        if self.zone == NO_ZONE and zone != UTC:
            raise InvalidCellError(
                f"{self.subject} held times with no zone at fit, but now holds times with a zone{example}",
                "Convert them to the zone that the fit's times were in, and drop it: column.dt.tz_convert(zone)"
                ".dt.tz_localize(None).",
            )
        if self.zone == UNKNOWN_ZONE and zone == NO_ZONE:
            raise InvalidCellError(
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
        except InvalidCellError:
            raise self._first_error(cells, positions[len(converted) :]) from None
        return np.array(converted, dtype=np.float64)

    def _first_error(self, cells: Cells, unconverted: np.ndarray) -> ValueError:
        """The error of the first bad row. Libraries list distinct values in any order, so they are tried by row."""
        codes = np.arange(len(cells.values)) if cells.codes is None else cells.codes
        positions, first_rows = np.unique(codes, return_index=True)
        for row in np.sort(first_rows[np.isin(positions, unconverted)]).tolist():
            try:
                self.convert(cells.values[codes[row]])
            except InvalidCellError as error:
                return _error_in_row(error, row)
        raise AssertionError("One of these values has just failed to convert.")


class IgnoringEncoder(Encoder):
    """For a categorical column without levels, such as an id. No tree tests it, so every cell is a missing value."""

    def convert(self, value: Any) -> float:
        check_cell(value)
        return math.nan

    def cell_reader(self) -> Callable[[Any], Any]:
        return self.convert

    def encode(self, column: Column | Cells) -> tuple[np.ndarray, None]:
        rows = column.values if isinstance(column, Column) or column.codes is None else column.codes
        return np.full(len(rows), np.nan, np.float32), None


class NumberEncoder(Encoder):
    """For a column that is cut as numbers: numbers, booleans, dates or durations."""

    def __init__(self, kind: str, subject: str, zone: str) -> None:
        super().__init__(kind, subject, ReadOptions(used_levels_only=True, extensions_as_stored=kind == NUMBER), zone)

    def convert(self, value: Any) -> float:
        number = self._read_as_fitted(value)
        return math.nan if number is None else float(number)

    def cell_reader(self) -> Callable[[Any], Any]:
        convert = self.convert

        def read_other(value: Any) -> float:
            return math.nan if value is None else convert(check_cell(value))

        def read_number(value: Any) -> Any:
            return value if type(value) in _NUMBER_TYPES else read_other(value)

        return read_other if self.kind in TIMES else read_number

    def encode(self, column: Column | Cells) -> tuple[np.ndarray, None]:
        if isinstance(column, Column):
            if self._takes(column.kind):
                return self._column_in_utc(column).to_floats(), None
            first = np.flatnonzero(column.is_present())[:1]
            codes = np.where(column.is_present(), 0, -1)
            column = Cells(list(column.values[first]), codes)  # All cells have one type, so the first decides for all.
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


def _error_in_row(error: InvalidCellError, row: int) -> ValueError:
    problem, remedy = error.args
    return ValueError(f"{problem} in row {row}. {remedy}")


def check_cell(value: Any) -> Any:
    if not kind_of_type(value.__class__):
        raise InvalidCellError
    return value
