"""The model's columns in SQL. Each is read once for a row, and the splits test what was read."""

from functools import cache

from fastforest.data.frames.cells import DATETIME, DURATION
from fastforest.data.frames.zones import UTC
from fastforest.data.schema import Schema
from fastforest.io.portable import column_name, is_compared_as_text, level_texts, present_levels
from fastforest.io.sql.cells import Cell
from fastforest.io.sql.dialects import Dialect, is_among
from fastforest.io.sql.levels import TextLevels, read_number_level


class Columns:
    """Writes the model's columns and their levels. Only those that a split tests must be fit for the database."""

    def __init__(self, schema: Schema, dialect: Dialect) -> None:
        self.schema, self.dialect = schema, dialect
        self.value, self._levels = cache(self._write_value), cache(self._write_levels)
        self._is_text = cache(lambda column: is_compared_as_text(schema, column))
        self._is_missing = cache(self._write_is_missing)
        self._name_of_key: dict[bytes, str] = {}
        self._readings: dict[str, str] = {}

    def bind(self, body: str) -> str:
        """An expression over the table's own columns, from one that uses what this object has written."""
        return self.dialect.bind_deep("inputs", self._readings, body) if self._readings else body

    def number(self, column: int) -> str:
        """The column as the trees read it: of a categorical one, the code of its level."""
        if column not in self.schema.categories:
            return self.value(column)
        levels = self._levels(column)
        literals = map(self.dialect.text, levels) if self._is_text(column) else levels
        codes = " ".join(f"WHEN {literal} THEN {code}" for code, literal in enumerate(literals))
        return f"CASE {self.value(column)} {codes} END"

    def is_among(self, column: int, codes: list[int]) -> str:
        if not codes:
            return self.dialect.false
        if (missing_code := self.schema.missing_code(column)) in codes:
            others = self.is_among(column, [code for code in codes if code != missing_code])
            return f"({self._is_missing(column)} OR {others})"
        levels, write = self._levels(column), self.dialect.is_among_texts if self._is_text(column) else is_among
        return write(self.value(column), [levels[code] for code in codes])

    def _write_value(self, column: int) -> str:
        dialect = self.dialect
        name = column_name(self.schema, column, dialect.name)
        if (other := self._name_of_key.setdefault(dialect.name_key(name), name)) != name:
            raise ValueError(
                f"The columns {other!r} and {name!r} have the same name to {dialect.name}. Rename one, and fit again."
            )
        cell = Cell(dialect, name, was_text=column in self.schema.from_text)
        self._readings[f"x{column}"] = cell.bind(self._read(cell, column))
        return dialect.field("inputs", f"x{column}")

    def _write_is_missing(self, column: int) -> str:
        """The `value` of a text may be NULL for an unseen level too, so a missing text needs a reading of its own."""
        value, dialect = self.value(column), self.dialect
        if not self._is_text(column):
            return f"{value} IS NULL"
        cell = Cell(dialect, self.schema.name(column), was_text=column in self.schema.from_text)
        is_missing = TextLevels(cell, self.schema, column).is_missing()
        self._readings[f"m{column}"] = cell.bind(f"CASE WHEN {is_missing} THEN 1 ELSE 0 END")
        return f"{dialect.field('inputs', f'm{column}')} = 1"

    def _read(self, cell: Cell, column: int) -> str:
        schema = self.schema
        if self._is_text(column):
            return TextLevels(cell, schema, column).read()
        if schema.kinds[column] == DATETIME:
            return cell.as_date(schema.zones.get(column, UTC))
        if schema.kinds[column] == DURATION:
            return cell.as_duration()
        return read_number_level(cell, schema, column) if column in schema.categories else cell.as_number()

    def _write_levels(self, column: int) -> list[str]:
        """Text levels as they are, and the others as literals."""
        if self._is_text(column):
            return level_texts(self.schema, column, self.dialect.name)
        levels = present_levels(self.schema, column)
        return [self.dialect.literal(int(level) if isinstance(level, bool) else level) for level in levels]
