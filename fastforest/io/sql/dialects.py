"""What differs between the databases: how names, values and cells are written, and how large an expression may be."""

import math
from abc import ABC, abstractmethod
from decimal import Decimal
from fractions import Fraction
from itertools import count

_DECIMAL = "[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?"
_TIMESTAMP = "[0-9][0-9][0-9][0-9]-[01][0-9]-[0-3][0-9] [0-2][0-9]:[0-5][0-9]:[0-5][0-9]"


class Dialect(ABC):
    """Standard SQL, from which each database departs in its own ways."""

    name: str
    max_depth: int | None  # This limits a sum's terms, with the database's default settings. None means no limit.
    max_bytes: int
    true, false = "TRUE", "FALSE"
    cell_kinds: tuple[str, ...]  # These are the kinds that `open_cell` tells apart. Any other is an error.
    subquery_end = ""
    duration_forms = "intervals without months, times of day, or text such as 1 days 02:30:00"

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

    def approximate(self, x: float) -> str:
        """A shorter form of `number`, for where an error in the last bit does no harm."""
        return self.number(x)

    def threshold(self, x: float) -> str:
        """`number`, for one of the many that splits compare with."""
        return self.number(x)

    def bind(self, scope: str, values: dict[str, str], body: str) -> str:
        """The body, in which `field` gives these values. Each is computed once for a row, however often it is used.

        The names hide the table's columns, so a body must not refer to those.
        """
        named = ",\n".join(f"{value} AS {name}" for name, value in values.items())
        return f"(SELECT {body}\nFROM (SELECT {named}{self.subquery_end}) AS {scope})"

    def bind_deep(self, scope: str, values: dict[str, str], body: str) -> str:
        """`bind` for a body that may be nearly as deep as the database allows."""
        return self.bind(scope, values, body)

    def field(self, scope: str, name: str) -> str:
        return name

    @abstractmethod
    def open_cell(self, column: str) -> dict[str, str]:
        """Expressions that hold for a column of any type, by these names.

        kind: one of `cell_kinds`. chars: the cell's text, with a collation that compares bytes. number: its float64
        where the text might not give that exactly, and else NULL.
        """

    @abstractmethod
    def fail(self, message: str, sql_type: str) -> str:
        """An expression of this type that stops the query with an error that quotes the message."""

    @abstractmethod
    def parse_number(self, text: str) -> str:
        """The finite number that a text spells, or NULL."""

    @abstractmethod
    def decode(self, text: str) -> str:
        """From the text that the database prints for bytes, the text that those bytes encode."""

    def matches(self, text: str, pattern: str) -> str:
        """Whether the whole text fits a pattern of characters, sets such as [0-9], and * for any text."""
        return f"({text}) GLOB '{pattern}'"

    def is_timestamp(self, text: str) -> str:
        """Whether `seconds` reads a text rightly, or else fails."""
        return self.matches(text, _TIMESTAMP)

    def seconds(self, timestamp: str) -> str:
        """The seconds since 1970 of a text such as '2024-01-31 09:30:00'."""
        return f"EXTRACT(EPOCH FROM CAST({timestamp} AS TIMESTAMP))"

    def seconds_in_zone(self, timestamp: str, zone: str) -> str | None:
        """`seconds` for the clocks of a named zone, or None if the database knows no zones.

        Of an hour that comes twice, the database takes the second and `predict` the first. So the offset of the day
        before is tried first.
        """
        clock, name = self.seconds(timestamp), self.text(zone)

        def clock_at(instant: str) -> str:
            return f"EXTRACT(EPOCH FROM timezone({name}, to_timestamp({instant})))"

        first = f"2 * {clock} - 86400 - {clock_at(f'{clock} - 86400')}"
        otherwise = f"EXTRACT(EPOCH FROM timezone({name}, CAST({timestamp} AS TIMESTAMP)))"
        return f"CASE WHEN {clock_at(first)} = {clock} THEN {first} ELSE {otherwise} END"

    def clip(self, number: str, low: float, high: float) -> str:
        return f"LEAST({self.at_least(number, low)}, {self.approximate(high)})"

    def at_least(self, number: str, low: float) -> str:
        return f"GREATEST({number}, {self.approximate(low)})"

    def as_float(self, number: str) -> str:
        return f"CAST({number} AS DOUBLE PRECISION)"

    def add(self, terms: list[str]) -> str:
        """The sum of the terms, from the first to the last."""
        return "(" + ("\n+ ".join(terms) or "0") + ")"

    def is_among_texts(self, value: str, texts: list[str]) -> str:
        return is_among(value, list(map(self.text, texts)))

    def best_label(self, labels: list[str], scores: list[list[str]]) -> str:
        """The label with the highest first score, then the highest second score, and of equals the first."""
        rows = ",\n".join(f"ARRAY[{', '.join(own)}, {-place}]" for place, own in enumerate(scores, 1))
        return f"(ARRAY[{', '.join(labels)}])[CAST(-(GREATEST(\n{rows}\n))[{len(scores[0]) + 1}] AS INTEGER)]"


class SQLite(Dialect):
    name, max_depth, max_bytes = "SQLite", 1_000, 1_000_000_000
    true, false = "1", "0"  # A column that is called "true" would take the keyword's place.
    cell_kinds = ("text", "number", "real", "bytes")
    duration_forms = "text such as 1 days 02:30:00, or microseconds as REAL. An integer could be in any unit"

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
        powers = operator.join([str(2**rest), *[str(2**62)] * whole_steps])
        return self._in_call(x, f"{int(abs(fraction) * 2**53)} * 1.0{operator}{powers}")

    def approximate(self, x: float) -> str:
        return repr(x)

    def threshold(self, x: float) -> str:
        return self._in_call(x, repr(abs(x))) if math.isfinite(x) and _is_safe_decimal(x) else self.number(x)

    def _in_call(self, x: float, size: str) -> str:
        """SQLite compares each constant operand with all the earlier ones, unless it holds a call of a function.

        Without the call, it would plan a forest of 100,000 different thresholds for minutes.
        """
        return f"{'-' * (x < 0)}abs({size})"

    def bind_deep(self, scope: str, values: dict[str, str], body: str) -> str:
        """The depth of a subquery counts twice towards the limit, unless it stands in a FROM clause."""
        return f"(SELECT * FROM {self.bind(scope, values, body)})"

    def open_cell(self, column: str) -> dict[str, str]:
        kind = f"typeof({column})"
        return {
            "kind": f"CASE {kind} WHEN 'integer' THEN 'number' WHEN 'blob' THEN 'bytes' ELSE {kind} END",
            "chars": f"CAST({column} AS TEXT) COLLATE BINARY",
            "number": f"CASE WHEN {kind} IN ('integer', 'real') THEN CAST({column} AS REAL) END",
        }

    def fail(self, message: str, sql_type: str) -> str:
        """RAISE works only in a trigger. But a bad path into JSON is an error that quotes the path."""
        return f"json_extract('{{}}', {message})"

    def parse_number(self, text: str) -> str:
        """A cast reads any text, but a comparison with a number converts only a text that is a number.

        A short decimal is read as a ratio of whole numbers, since the cast may be one bit off.
        """
        digits, decimals = f"replace({text}, '.', '')", f"length({text}) - instr({text}, '.')"
        is_short = f"length({text}) < 17 AND {text} GLOB '*.*' AND NOT {text} GLOB '*[eE]*'"
        return (
            f"CASE WHEN CAST({text} AS NUMERIC) <> {text} OR abs(CAST({text} AS REAL)) = 9e999 THEN NULL "
            f"WHEN {is_short} THEN CAST({digits} AS INTEGER) / CAST('1e' || ({decimals}) AS REAL) "
            f"ELSE CAST({text} AS REAL) END"
        )

    def decode(self, text: str) -> str:
        return text

    def is_timestamp(self, text: str) -> str:
        """Without a modifier, the date functions would let February 30 pass."""
        return f"datetime({text}, '+0 days') = {text}"

    def seconds(self, timestamp: str) -> str:
        return f"strftime('%s', {timestamp})"

    def seconds_in_zone(self, timestamp: str, zone: str) -> None:
        return None

    def clip(self, number: str, low: float, high: float) -> str:
        return f"min({self.at_least(number, low)}, {self.approximate(high)})"

    def at_least(self, number: str, low: float) -> str:
        return f"max({number}, {self.approximate(low)})"

    def as_float(self, number: str) -> str:
        return f"CAST({number} AS REAL)"

    def best_label(self, labels: list[str], scores: list[list[str]]) -> str:
        """SQLite has no arrays, so a subquery sorts the classes."""
        rows = ",\n".join(f"({labels[place]}, {place}, {', '.join(own)})" for place, own in enumerate(scores))
        order = "".join(f"column{3 + score} DESC, " for score in range(len(scores[0])))
        return f"(SELECT column1 FROM (VALUES\n{rows}\n) ORDER BY {order}column2 LIMIT 1)"


class DuckDB(Dialect):
    name, max_depth, max_bytes = "DuckDB", None, 1_000_000_000
    cell_kinds = ("text", "number", "boolean", "date", "duration", "bytes")

    def add(self, terms: list[str]) -> str:
        """DuckDB needs minutes to plan a chain of some hundred additions, but not the sum of a list."""
        return "list_sum([" + ",\n".join(terms) + "])" if len(terms) > 2 else super().add(terms)

    def number(self, x: float) -> str:
        """Without an exponent it would be a DECIMAL, which is compared with a FLOAT column in float32."""
        if math.isinf(x):
            return self.as_float(f"'{x}'")
        return repr(x) if "e" in repr(x) else f"{x!r}e0"

    def bind(self, scope: str, values: dict[str, str], body: str) -> str:
        """DuckDB runs a subquery once for cells that its collation takes as equal, so this maps a list of one item."""
        named = ",\n".join(f"'{name}': {value}" for name, value in values.items())
        return f"[{body}\nFOR {scope} IN [{{{named}}}]][1]"

    def field(self, scope: str, name: str) -> str:
        return f"{scope}['{name}']"

    def open_cell(self, column: str) -> dict[str, str]:
        patterns = {
            "text": "VARCHAR|UUID|JSON|BIT|ENUM[(].*[)]",
            "number": "U?[A-Z]*INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL[(][0-9,]*[)]",
            "boolean": "BOOLEAN",
            "date": "DATE|TIMESTAMP[A-Z_ ]*",
            "duration": "INTERVAL|TIME|TIME_NS",
            "bytes": "BLOB",
        }
        arms = (
            f"WHEN regexp_full_match(typeof({column}), '{types}') THEN '{kind}'" for kind, types in patterns.items()
        )
        return {
            "kind": f"CASE {' '.join(arms)} END",
            "chars": f"CAST({column} AS VARCHAR) COLLATE C",
            "number": f"CASE WHEN typeof({column}) IN ('FLOAT', 'DOUBLE') THEN TRY_CAST({column} AS DOUBLE) END",
        }

    def fail(self, message: str, sql_type: str) -> str:
        return f"CAST(error({message}) AS {sql_type})"

    def parse_number(self, text: str) -> str:
        number = f"TRY_CAST({text} AS DOUBLE)"
        return f"CASE WHEN regexp_full_match({text}, '{_DECIMAL}') AND isfinite({number}) THEN {number} END"

    def decode(self, text: str) -> str:
        return f"decode(CAST({text} AS BLOB))"

    def is_among_texts(self, value: str, texts: list[str]) -> str:
        """DuckDB plans a long list slowly, so the texts are joined in one string, which is searched for the value.

        A separator inside the value is replaced, so that an unseen level cannot match two neighbouring texts.
        """
        if len(texts) <= 4:
            return super().is_among_texts(value, texts)
        used = set("".join(texts))
        unused = (letter for letter in map(chr, count(ord("|"))) if letter not in used and letter.isprintable())
        separator, substitute = next(unused), next(unused)
        joined = self.text(separator.join(["", *texts, ""]))
        return f"contains({joined}, '{separator}' || replace({value}, '{separator}', '{substitute}') || '{separator}')"


class PostgreSQL(Dialect):
    # Its depth is bounded by max_stack_depth, 2 MB by default, which is enough for about twice this limit.
    name, max_depth, max_bytes = "PostgreSQL", 2_000, 1_000_000_000
    cell_kinds = ("text", "padded", "number", "boolean", "date", "duration", "bytes")
    subquery_end = " OFFSET 0"  # This keeps the planner from copying a value's expression to every use.

    def name_key(self, name: str) -> bytes:
        return name.encode()[:63].decode(errors="ignore").encode()

    def text(self, text: str) -> str:
        """A backslash in a plain string means what standard_conforming_strings says. In an E string it is certain."""
        return "E" + super().text(text.replace("\\", "\\\\")) if "\\" in text else super().text(text)

    def number(self, x: float) -> str:
        return f"'{x!r}'::float8" if math.isinf(x) else f"{x!r}::float8"

    def open_cell(self, column: str) -> dict[str, str]:
        """JSON has the text that a driver gets, where a cast would drop the spaces of char(n) or add a mask to inet."""
        types = {
            "padded": ["character"],
            "number": ["real", "double precision", "numeric"],  # JSON has their NaN as a string.
            "date": ["date", "timestamp", "timestamptz"],
            "duration": ["interval", "time"],
            "bytes": ["bytea"],
        }
        # COALESCE gives a domain's underlying type.
        arms = " ".join(f"WHEN '{name}'::regtype THEN '{kind}'" for kind, names in types.items() for name in names)
        otherwise = f"replace(json_typeof(to_json({column})), 'string', 'text')"
        return {
            "kind": f"CASE pg_typeof(COALESCE({column}, NULL)) {arms} ELSE {otherwise} END",
            "chars": f"to_json({column}) #>> '{{}}'",
            "number": "NULL::float8",
        }

    def fail(self, message: str, sql_type: str) -> str:
        """RAISE works only in a procedure. But a failed cast is an error that quotes the text."""
        return f"CAST(CAST({message} AS INTEGER) AS {sql_type})"

    def parse_number(self, text: str) -> str:
        return f"CASE WHEN {text} ~ '^{_DECIMAL}$' THEN CAST({text} AS DOUBLE PRECISION) END"

    def decode(self, text: str) -> str:
        return f"convert_from(CAST({text} AS BYTEA), 'UTF8')"

    def matches(self, text: str, pattern: str) -> str:
        return f"({text}) ~ '^{pattern.replace('.', '[.]').replace('*', '.*')}$'"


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
