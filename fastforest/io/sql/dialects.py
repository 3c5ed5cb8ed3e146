"""What differs between the databases: how names and values are written, and how large an expression may be."""

import math
from abc import ABC, abstractmethod
from decimal import Decimal
from fractions import Fraction
from itertools import count

from fastforest.data.cells import DATETIME


class Dialect(ABC):
    """Standard SQL, from which each database departs in its own ways."""

    name: str
    max_depth: int | None  # This limits a sum's terms, with the database's default settings. None means no limit.
    max_bytes: int
    true, false = "TRUE", "FALSE"

    def quote_name(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def name_key(self, name: str) -> bytes:
        """Two names with one key are the same column to the database."""
        return name.encode().lower()

    def text(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def literal(self, value: bool | int | float | str) -> str:
        if isinstance(value, bool):
            return self.true if value else self.false
        if isinstance(value, str):
            return self.text(value)
        return str(value) if isinstance(value, int) else self.number(value)

    @abstractmethod
    def number(self, x: float) -> str:
        """An expression for exactly this float64."""

    def nearly(self, x: float) -> str:
        """The same, where an error in the last bit does no harm."""
        return self.number(x)

    @abstractmethod
    def microseconds(self, column: str, kind: str) -> str:
        """A date or a duration on the model's scale."""

    def as_float(self, number: str) -> str:
        return f"CAST({number} AS DOUBLE PRECISION)"

    def as_number(self, column: str) -> str:
        """A column of numbers, in a form that is compared as a number."""
        return column

    def add(self, terms: list[str]) -> str:
        """The sum of the terms, from the first to the last."""
        return "(" + ("\n+ ".join(terms) or "0") + ")"

    def is_above(self, number: str, relation: str, bound: str) -> str:
        """A test by > or >= that a missing value fails. A NaN counts as missing, but the database ranks it highest."""
        return f"NULLIF({self.as_float(number)}, 'NaN') {relation} {bound}"

    def is_among_texts(self, value: str, texts: list[str]) -> str:
        return is_among(value, list(map(self.text, texts)))

    def best_label(self, labels: list[str], scores: list[list[str]]) -> str:
        """The label with the highest first score, then the highest second score, and of equals the first."""
        rows = ",\n".join(f"ARRAY[{', '.join(own)}, {-place}]" for place, own in enumerate(scores, 1))
        return f"(ARRAY[{', '.join(labels)}])[CAST(-(GREATEST(\n{rows}\n))[{len(scores[0]) + 1}] AS INTEGER)]"


class SQLite(Dialect):
    name, max_depth, max_bytes = "SQLite", 1_000, 1_000_000_000
    true, false = "1", "0"  # A column that is called "true" would take the keyword's place.

    def quote_name(self, name: str) -> str:
        """In double quotes, the name of a column that the table lacks would silently be read as text."""
        return "`" + name.replace("`", "``") + "`"

    def number(self, x: float) -> str:
        """SQLite may read a decimal as the float beside the nearest one. Whole numbers and their ratios are exact."""
        if math.isinf(x):
            return "9e999" if x > 0 else "-9e999"
        if _is_safe_decimal(x):
            return repr(x)
        fraction, exponent = math.frexp(x)
        whole_steps, rest = divmod(abs(exponent - 53), 62)  # 2**62 is the highest power of two among its integers.
        operator = " * " if exponent > 53 else " / "
        return f"({int(fraction * 2**53)} * 1.0{operator}{operator.join([str(2**rest), *[str(2**62)] * whole_steps])})"

    def nearly(self, x: float) -> str:
        return repr(x)

    def microseconds(self, column: str, kind: str) -> str:
        """Dates are ISO text. Their fractions are read apart, because the date functions round to milliseconds."""
        if kind != DATETIME:
            return self.as_number(column)
        whole = f"strftime('%s', substr({column}, 1, 19) || ltrim(substr({column}, 20), '.0123456789'))"
        return f"({whole} * 1000000 + round(CAST('0' || substr({column}, 20) AS REAL) * 1e9) / 1000)"

    def as_float(self, number: str) -> str:
        return f"CAST({number} AS REAL)"

    def as_number(self, column: str) -> str:
        """A table that was imported from CSV holds its numbers as text, in which "10" would be less than "9"."""
        return self.as_float(f"NULLIF({column}, '')")

    def is_above(self, number: str, relation: str, bound: str) -> str:
        return f"{number} {relation} {bound}"  # SQLite stores a NaN as NULL.

    def best_label(self, labels: list[str], scores: list[list[str]]) -> str:
        """SQLite has no arrays, so a subquery sorts the classes."""
        rows = ",\n".join(f"({labels[place]}, {place}, {', '.join(own)})" for place, own in enumerate(scores))
        order = "".join(f"column{3 + score} DESC, " for score in range(len(scores[0])))
        return f"(SELECT column1 FROM (VALUES\n{rows}\n) ORDER BY {order}column2 LIMIT 1)"


class DuckDB(Dialect):
    name, max_depth, max_bytes = "DuckDB", None, 1_000_000_000

    def add(self, terms: list[str]) -> str:
        """DuckDB needs minutes to plan a chain of some hundred additions, but not the sum of a list."""
        return "list_sum([" + ",\n".join(terms) + "])" if len(terms) > 2 else super().add(terms)

    def number(self, x: float) -> str:
        """Without an exponent it would be a DECIMAL, which is compared with a FLOAT column in float32."""
        if math.isinf(x):
            return self.as_float(f"'{x}'")
        return repr(x) if "e" in repr(x) else f"{x!r}e0"

    def microseconds(self, column: str, kind: str) -> str:
        return f"epoch_us({column})"

    def is_among_texts(self, value: str, texts: list[str]) -> str:
        """DuckDB plans a long list slowly, so the texts are joined in one string, which is searched for the value.

        A separator inside the value is replaced, so that an unseen level cannot match two neighbouring texts.
        """
        if len(texts) <= 4:
            return super().is_among_texts(value, texts)
        used = set("".join(texts))
        unused = (letter for letter in map(chr, count(ord("|"))) if letter not in used and letter.isprintable())
        separator, stand_in = next(unused), next(unused)
        joined = self.text(separator.join(["", *texts, ""]))
        return f"contains({joined}, '{separator}' || replace({value}, '{separator}', '{stand_in}') || '{separator}')"


class PostgreSQL(Dialect):
    # Its depth is bounded by max_stack_depth, 2 MB by default, which is enough for about twice this limit.
    name, max_depth, max_bytes = "PostgreSQL", 2_000, 1_000_000_000

    def name_key(self, name: str) -> bytes:
        return name.encode()[:63].decode(errors="ignore").encode()

    def text(self, text: str) -> str:
        """A backslash in a plain string means what standard_conforming_strings says. In an E string it is certain."""
        return "E" + super().text(text.replace("\\", "\\\\")) if "\\" in text else super().text(text)

    def number(self, x: float) -> str:
        return f"'{x!r}'::float8" if math.isinf(x) else f"{x!r}::float8"

    def microseconds(self, column: str, kind: str) -> str:
        return f"round(EXTRACT(EPOCH FROM {column}) * 1000000)"


DIALECTS: dict[str, Dialect] = {"sqlite": SQLite(), "duckdb": DuckDB(), "postgresql": PostgreSQL()}


def is_among(value: str, literals: list[str]) -> str:
    return f"{value} = {literals[0]}" if len(literals) == 1 else f"{value} IN ({', '.join(literals)})"


def _is_safe_decimal(x: float) -> bool:
    """Whether SQLite is sure to read x's shortest text as x.

    The text must have few digits and a small exponent, and must not lie close to midway between two floats.
    """
    _, digits, exponent = Decimal(repr(x)).normalize().as_tuple()
    if len(digits) > 15 or abs(int(exponent)) > 22:
        return False
    gap_to_next = math.ulp(math.nextafter(x, 0))
    return abs(Fraction(repr(x)) - Fraction(x)) <= 0.49 * gap_to_next
