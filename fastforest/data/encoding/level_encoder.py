"""How the cells of a fitted categorical column find their levels."""

import math
import re
import uuid
from collections.abc import Callable, Hashable
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from fastforest.data.encoding.column_encoders import BadCell, Encoder, Unseen, check_cell
from fastforest.data.frames.cells import (
    BOOLEAN,
    DATETIME,
    EXACT_INTEGERS,
    KIND_WORDS,
    MISSING,
    MIXED,
    NUMBER,
    TEXT,
    TIMES,
    Level,
    infinity_error,
    kind_of,
    plain_value,
    show,
)
from fastforest.data.frames.columns import Cells, Column, count_codes, factorize_present
from fastforest.data.frames.series import Reading
from fastforest.data.frames.spellings import (
    parse,
    parse_number,
)
from fastforest.data.frames.zones import UTC

UNSEEN = -1.0  # The code of a level that the fit never saw, until it is counted and replaced by NaN.
_UNCONVERTED = -2.0  # A cell that equals no level as it stands.
_AMBIGUOUS = -3.0  # A text that several levels share, apart from case and outer spaces.
_HEXADECIMAL = re.compile(r"\d+[eE]\d+")  # Such text is more often an id than a number.


class LevelEncoder(Encoder):
    """For a categorical column. A cell that equals no level takes the one level that means the same, if any does."""

    def __init__(
        self, kind: str, levels: tuple[Level, ...], subject: str, zone: str = UTC, loose_text: bool = False
    ) -> None:
        self.levels, self.has_text, self.loose_text = levels, kind in (TEXT, MIXED), loose_text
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

    def _count_unseen(self, values: list, codes: np.ndarray, counts: np.ndarray) -> Unseen | None:
        positions = np.flatnonzero(codes == UNSEEN)
        if not len(positions):
            return None
        n_rows = int(counts[positions].sum())
        example = min((values[position] for position in positions.tolist()), key=str)
        return Unseen(example, n_rows, n_rows + int(counts[codes >= 0].sum()))

    def _convert_quietly(self, value: Any) -> float:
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
