"""How the cells of a fitted categorical column find their levels."""

import math
import re
import uuid
from collections.abc import Callable, Hashable
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from fastforest.data.encoding.column_encoders import Encoder, InvalidCellError, check_cell
from fastforest.data.frames.cells import (
    BOOLEAN,
    DATETIME,
    EXACT_INTEGERS,
    KIND_WORDS,
    MISSING,
    NUMBER,
    TEXT,
    TEXTS,
    TIMES,
    Level,
    infinity_error,
    kind_of,
    plain_value,
    show,
)
from fastforest.data.frames.columns import Cells, Column, count_codes, factorize_present
from fastforest.data.frames.series import ReadOptions
from fastforest.data.frames.spellings import parse, parse_number
from fastforest.data.frames.zones import UTC
from fastforest.exceptions import UnseenLevelsWarning

MIN_ROWS_TO_WARN = 10  # In a smaller batch, most levels may be unseen by chance.
UNSEEN = -1.0  # The code of a level that the fit never saw, until it is counted and replaced by NaN.
_UNCONVERTED = -2.0  # A cell that equals no level as it stands.
_AMBIGUOUS = -3.0  # A text that equals several levels, apart from case and outer spaces.
_HEXADECIMAL = re.compile(r"\d+[eE]\d+")  # Such text is more often an id than a number.


class LevelEncoder(Encoder):
    """For a categorical column. A cell that equals no level takes the one level that means the same, if any does."""

    def __init__(
        self, kind: str, levels: tuple[Level, ...], subject: str, zone: str = UTC, loose_text: bool = False
    ) -> None:
        self.levels, self.has_text, self.loose_text = levels, kind in TEXTS, loose_text
        self.missing_code = math.nan
        if levels and levels[-1] is None:  # A missing value is a level of its own.
            levels, self.missing_code = levels[:-1], float(len(levels) - 1)
        # Release 0.1 stored an interval from Arrow as the text of a dict, and its models must still find those levels.
        has_stored_pairs = self.has_text and bool(levels) and str(levels[0]).startswith("{'left': ")
        options = ReadOptions(
            used_levels_only=True,
            periods_as_text=self.has_text,
            extensions_as_stored=kind == NUMBER or has_stored_pairs,
        )
        super().__init__(kind, subject, options, zone)
        codes = zip(levels, map(float, range(len(levels))), strict=True)
        # `_direct` holds the levels that a cell can be compared with as it stands. It leaves out times, which a plain
        # number would equal, and large numbers, which a rounded float would equal.
        self._direct = _DirectCodes({None: self.missing_code, np.nan: self.missing_code})
        self._direct.convert = self._convert_or_nan
        self._codes: dict[Any, float] = self._direct if kind == TEXT else dict(codes)
        if kind == TEXT:
            self._direct.update(codes)
        elif kind not in TIMES:
            self._direct.update((level, code) for level, code in self._codes.items() if not _is_large(level))
        self._meanings: dict[Hashable, list[_Meaning]] | None = None

    def convert(self, value: Any) -> float:
        """The code of a cell: `missing_code` if it is missing, and UNSEEN if it is no level of the fit."""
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
            return self.missing_code
        is_rounded = kind not in TIMES and _is_large(plain) and _is_float(value)
        is_comparable = kind == self.kind or kind not in TIMES
        if is_comparable and not is_rounded and (code := self._codes.get(plain)) is not None:
            return code
        if kind == TEXT and (code := self._codes.get(_other_uuid_form(value) or plain)) is not None:
            return code
        if kind == TEXT:
            spelled = None if _HEXADECIMAL.fullmatch(plain) else parse(plain)
            if spelled is None:
                return self._find_text(plain) if plain else self.missing_code  # Some readers give "" for that.
            if (code := self._find_text(plain)) != UNSEEN:
                return code
            kind, plain = spelled
            is_rounded = _is_large(plain) and kind == NUMBER and isinstance(plain, float)
        found = self._find_meaning(kind, plain, is_rounded)
        if len(found) > 1:
            raise InvalidCellError(
                f"{self.subject} had several levels at fit that could be meant by {show(value)}",
                "Spell it as at fit, by reading the column as text: dtype=str in pandas.",
            )
        if not found and plain in (math.inf, -math.inf) and kind_of(value) != TEXT:
            raise infinity_error(self.subject)
        if not found and self._is_code_for_word(value):
            raise InvalidCellError(
                f"{self.subject} held text at fit, but now holds {KIND_WORDS[kind_of(value)]}: {show(value)}",
                "Pass the levels themselves, as text, and not their codes.",
            )
        return float(found[0].code) if found else UNSEEN

    def cell_reader(self) -> Callable[[Any], Any]:
        return self._direct.__getitem__

    def encode(self, column: Column | Cells) -> tuple[np.ndarray, Warning | None]:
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
            table = np.array([_UNCONVERTED] * len(values) + [self.missing_code], np.float32)
        warning = None
        if (is_pending := table[:-1] == _UNCONVERTED).any():
            counts = np.ones(len(values), int) if column.codes is None else count_codes(column.codes, len(values))
            pending = np.flatnonzero(is_pending & (counts > 0))
            table[pending] = self._convert_some(column, pending)
            warning = self._unseen_warning(values, table[:-1], counts)
            table[table < 0] = np.nan
        return table[:-1] if column.codes is None else table.take(column.codes), warning

    def find_level(self, level: Level) -> int:
        """The code that a level of another schema gets as a cell, or -1 if it is unseen or refused."""
        try:
            code = self._codes.get(level, UNSEEN if self.kind in TIMES else None)
            code = self.convert(level) if code is None else code
        except InvalidCellError:
            return -1
        return int(code) if code >= 0 else -1

    @cached_property
    def _for_utc(self) -> "LevelEncoder":
        """The same encoder, for dates that have been converted to UTC."""
        return LevelEncoder(self.kind, self.levels, self.subject)

    def _find_text(self, text: str) -> float:
        """The code of this text, or else of the only level that equals it apart from outer spaces and case."""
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
        for code, level in enumerate(self.levels if self.loose_text else ()):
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

    def _unseen_warning(self, values: list, codes: np.ndarray, counts: np.ndarray) -> Warning | None:
        """A warning if most rows have an unseen level. It quotes no level of the fit, since logs may be public."""
        unseen = np.flatnonzero(codes == UNSEEN)
        n_unseen = int(counts[unseen].sum())
        n_present = n_unseen + int(counts[(codes >= 0) & (codes != self.missing_code)].sum())
        if n_present < MIN_ROWS_TO_WARN or 2 * n_unseen <= n_present:
            return None
        example = min((values[position] for position in unseen.tolist()), key=str)
        effect = "missing values" if math.isnan(self.missing_code) else "the rarest of levels"
        return UnseenLevelsWarning(
            f"{self.subject} has a level that the fit never saw in {n_unseen:,} of {n_present:,} rows, such as "
            f"{show(example)}. They count as {effect}. Read the column as it was read at fit, or refit."
        )

    def _convert_or_nan(self, value: Any) -> float:
        """As `convert`, with NaN for an unseen level."""
        code = self.convert(check_cell(value))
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
        """The levels by the value that each spells. Threads that race here build equal tables, so no lock is needed."""
        if self._meanings is None:
            meanings: dict[Hashable, list[_Meaning]] = {}
            for code, level in enumerate(self.levels if math.isnan(self.missing_code) else self.levels[:-1]):
                own_kind = self.kind if self.kind in TIMES else kind_of(level)
                if spelled := parse(level) if isinstance(level, str) else (own_kind, level):
                    meanings.setdefault(_key(*spelled), []).append(_Meaning(code, *spelled))
            self._meanings = meanings
        return self._meanings


class _Meaning(NamedTuple):
    """The value that one level is, or that its text spells."""

    code: int
    kind: str
    value: Any


class _DirectCodes(dict):
    """Codes by cell. Any other cell is converted each time, so that the table never grows."""

    convert: Callable[[Any], float]

    def __missing__(self, value: Any) -> float:
        return self[None] if type(value) is float and value != value else self.convert(value)


def _key(kind: str, value: Any) -> Hashable:
    """One key for all forms of a value, also if it was rounded to float64 or widened from float32."""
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
