"""A cell of any SQL type as one of a column's levels.

Text is matched as it stands. But a reader of CSV may have typed the levels "007" or "True" as a number or a boolean,
and such a cell gets the level that `predict` finds for it.
"""

import math
import re
from collections import defaultdict

from fastforest.data.frames.cells import BOOLEAN, DATETIME, DURATION, EXACT_INTEGERS, NUMBER
from fastforest.data.frames.spellings import parse
from fastforest.data.frames.zones import UTC
from fastforest.data.schema import Schema
from fastforest.io.portable import float32_forms, is_text, level_texts, number_aliases
from fastforest.io.sql.cells import DIGITS, Cell
from fastforest.io.sql.dialects import is_among

_FROM_BYTES = re.compile(r"\\x[0-9a-f]{2}|^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")  # undecodable bytes, or a UUID


def read_number_level(cell: Cell, schema: Schema, column: int) -> str:
    """The cell's number, or the level that differs from it only by a rounding to float32."""
    dialect = cell.dialect
    if not (aliases := number_aliases(schema, column)):
        return cell.as_number()
    number = dialect.field("parsed", "amount")
    arms = {dialect.number(alias): dialect.number(level) for alias, level in aliases.items()}
    return dialect.bind("parsed", {"amount": cell.as_number()}, _switch(number, arms, number))


class TextLevels:
    """Reads a column whose levels are compared as text."""

    def __init__(self, cell: Cell, schema: Schema, column: int) -> None:
        self.cell, self.dialect, self.schema, self.column = cell, cell.dialect, schema, column
        self.texts = level_texts(schema, column, cell.dialect.name)
        self.error = cell.refuse("has a type from which its level cannot be told. Store it as text", "TEXT")
        # For each kind of value, this holds the values that the levels spell, and the levels that spell each.
        self.spellings: dict[str, dict] = defaultdict(lambda: defaultdict(list))
        for text in self.texts:
            if (spelled := parse(text)) and (spelled[0] != NUMBER or math.isfinite(spelled[1])):
                self.spellings[NUMBER if spelled[0] == BOOLEAN else spelled[0]][spelled[1]].append(text)

    def read(self) -> str:
        """The text of the cell's level. For an unseen level it is NULL, or a text that is no level."""
        cell = self.cell
        if not is_text(self.schema, self.column):  # The levels are integers that float64 cannot hold.
            return f"CASE WHEN {cell.is_missing()} THEN NULL ELSE {self._from_number(self.error)} END"
        number = self._from_number(self.error) if NUMBER in self.spellings else self.error
        number = f"CASE WHEN lower({cell.text}) IN ('nan', '-nan') THEN NULL ELSE {number} END"
        arms = {"text": self._from_text(cell.text), "number": number} | self._from_other_kinds()
        if "real" in self.dialect.cell_kinds:
            arms["real"] = number
        arms = {f"'{kind}'": result for kind, result in arms.items() if kind in self.dialect.cell_kinds}
        return f"CASE WHEN {cell.text} IS NULL THEN NULL ELSE {_switch(cell.kind, arms, self.error)} END"

    def is_missing(self) -> str:
        """A condition that is true for a missing cell, and not for an unseen level."""
        cell = self.cell
        if not is_text(self.schema, self.column):
            return cell.is_missing()
        is_nan = f"{cell.kind} IN ('number', 'real') AND lower({cell.text}) IN ('nan', '-nan')"
        return f"{cell.text} IS NULL OR {is_nan}" + ("" if "" in self.texts else f" OR {cell.text} = ''")

    def _from_text(self, text: str) -> str:
        """A column of text may hold the level "4" as "4.0", because pandas wrote it from floats."""
        if NUMBER not in self.spellings:
            return text
        is_plain = f"ltrim({text}, '+-.0123456789') = '' AND length({text}) < 16"
        if exact := [level for levels in self._irregular_numbers().values() for level in levels]:
            is_plain += f" AND NOT {self.dialect.is_among_texts(text, exact)}"
        return f"CASE WHEN {is_plain} THEN {self._from_number(text)} ELSE {text} END"

    def _from_number(self, otherwise: str) -> str:
        """Most levels that spell a number are plain integers, which need not be listed."""
        dialect, irregular = self.dialect, self._irregular_numbers()
        number, text = dialect.field("parsed", "amount"), self.cell.trimmed
        small = [float(value) for value in irregular if abs(value) < EXACT_INTEGERS]
        found = self._find(small + float32_forms(small))
        arms = {dialect.number(x): level or self.error for x, level in found.items()}
        integer = f"CASE WHEN {number} = round({number}) THEN CAST(CAST({number} AS BIGINT) AS TEXT) END"
        body = f"CASE WHEN {number} IS NULL THEN {otherwise} "
        body += f"WHEN abs({number}) < {EXACT_INTEGERS} THEN {_switch(number, arms, integer)} "
        if len(small) == len(irregular):
            body += f"WHEN ltrim(ltrim({text}, '-'), {DIGITS}) = '' THEN {text} "
        return dialect.bind("parsed", {"amount": self.cell.finite_number()}, f"{body}ELSE {self.error} END")

    def _irregular_numbers(self) -> dict[float, list[str]]:
        """The numbers whose levels are anything but their one plain integer."""
        return {value: levels for value, levels in self.spellings[NUMBER].items() if levels != [str(int(value))]}

    def _from_other_kinds(self) -> dict[str, str]:
        cell, dialect = self.cell, self.dialect
        booleans = {f"'{str(value).lower()}'": level for value, level in self._find([False, True]).items() if level}
        arms = {"boolean": _switch(cell.text, booleans, self.error), "padded": self._from_padded()}
        if not any(map(_FROM_BYTES.search, self.texts)):
            arms["bytes"] = dialect.decode(cell.text)
        for kind, name, microseconds in (
            (DATETIME, "date", cell.as_date(UTC)),
            (DURATION, "duration", cell.as_duration()),
        ):
            if kind in self.spellings:
                levels = {
                    dialect.number(value): dialect.text(levels[0]) if len(levels) == 1 else self.error
                    for value, levels in self.spellings[kind].items()
                }
                time = _switch(dialect.field("parsed", "amount"), levels, "NULL")
                arms[name] = dialect.bind("parsed", {"amount": microseconds}, time)
        return arms

    def _from_padded(self) -> str:
        """char(n) adds spaces, and a model that was fitted on rows from such a column has them in its levels."""
        cell, quote = self.cell, self.dialect.text
        if not (padded := [text for text in self.texts if text != text.strip()]):
            return self._from_text(cell.trimmed)
        stripped = sorted({text.strip() for text in padded})
        # No level has so many spaces, so this finds what a cell of any other width would find.
        widest = " " * (1 + max(map(len, padded)))
        found = self._find([text + widest for text in stripped])
        others = _switch(
            cell.trimmed, {quote(text.strip()): level or "NULL" for text, level in found.items()}, cell.trimmed
        )
        exact = is_among(cell.text, [quote(text) for text in padded + sorted(set(stripped) & set(self.texts))])
        return f"CASE WHEN {exact} THEN {cell.text} ELSE {others} END"

    def _find(self, values: list) -> dict:
        """For each value, the literal of the level that `predict` finds, or None."""
        codes = self.schema.find_codes(self.column, values).tolist()
        return {
            value: self.dialect.text(self.texts[code]) if code >= 0 else None
            for value, code in zip(values, codes, strict=True)
        }


def _switch(value: str, arms: dict[str, str], otherwise: str) -> str:
    cases = " ".join(f"WHEN {literal} THEN {result}" for literal, result in arms.items())
    return f"CASE {value} {cases} ELSE {otherwise} END" if arms else otherwise
