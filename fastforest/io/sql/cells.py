"""A cell of any SQL type as the number, date or duration that `predict` reads from it, or an error from the database.

The export does not know how the table was typed. So it starts from each cell's text, which is also what a driver
starts from. A form that is not read here is an error, and never another value.
"""

import sys

from fastforest.data.frames.spellings import MISSING_MARKERS
from fastforest.data.frames.zones import NO_ZONE, UNKNOWN_ZONE, UTC
from fastforest.io.sql.dialects import Dialect

DIGITS = "'0123456789'"


class Cell:
    """Writes expressions over one column's cell. They hold only inside `bind`."""

    def __init__(self, dialect: Dialect, name: str, *, was_text: bool) -> None:
        self.dialect, self.name = dialect, name
        self.kind, self.text, self.number = (dialect.field("cell", part) for part in ("kind", "chars", "number"))
        self.trimmed = f"trim({self.text})"
        # A database in another encoding may lack a marker beyond ASCII, so only a column that was text gets those.
        self._markers = sorted(marker for marker in MISSING_MARKERS if was_text or marker.isascii())

    def bind(self, body: str) -> str:
        return self.dialect.bind("cell", self.dialect.open_cell(self.dialect.quote_name(self.name)), body)

    def refuse(self, problem: str, sql_type: str = "DOUBLE PRECISION") -> str:
        message = self.dialect.text(f"Column {self.name} {problem}. The cell is ")
        return self.dialect.fail(f"{message} || {self.text}", sql_type)

    def is_missing(self) -> str:
        return f"{self.text} IS NULL OR lower({self.trimmed}) IN ({', '.join(map(self.dialect.text, self._markers))})"

    def finite_number(self) -> str:
        """The number that the cell is or spells, and NULL if that is no finite one."""
        is_finite = f"abs({self.number}) <= {self.dialect.number(sys.float_info.max)}"
        return f"CASE WHEN {is_finite} THEN {self.number} ELSE {self.dialect.parse_number(self.trimmed)} END"

    def as_number(self) -> str:
        booleans = f"WHEN lower({self.trimmed}) = 'true' THEN 1 WHEN lower({self.trimmed}) = 'false' THEN 0"
        error = self.refuse("held finite numbers at fit")
        return f"COALESCE({self.finite_number()}, CASE WHEN {self.is_missing()} THEN NULL {booleans} ELSE {error} END)"

    def as_date(self, zone: str) -> str:
        """Microseconds since 1970 UTC, from ISO 8601. `zone` is the fit's, as `Schema.zones` names it."""
        dialect, time = self.dialect, f"substr({self.trimmed}, 12)"
        clock, suffix = _split(time, "'0123456789:.'")
        parts = {"clock": clock, "suffix": f"replace(trim({suffix}), ':', '')"}
        clock, suffix = (dialect.field("part", name) for name in parts)
        whole_clock = f"substr({clock} || substr('00:00:00', length({clock}) + 1), 1, 8)"
        padded = {
            "stamp": f"substr({self.trimmed} || '-01', 1, 10) || ' ' || {whole_clock}",
            "fraction": f"substr({clock}, 9)",
            "shift": f"CASE WHEN {suffix} IN ('Z', 'UTC') THEN '+0000' WHEN length({suffix}) = 3 THEN {suffix} || '00' "
            f"ELSE {suffix} END",
        }
        stamp, fraction, offset = (dialect.field("padded", name) for name in padded)
        is_valid = [
            dialect.is_timestamp(stamp),
            f"substr({self.trimmed}, 11, 1) IN ('', 'T', ' ')",
            f"length({clock}) NOT IN (1, 3, 4, 6, 7)",
            self._is_fraction(fraction),
            f"({offset} = '' OR substr({offset}, 1, 1) IN ('+', '-') AND "
            f"{dialect.matches(f'substr({offset}, 2)', '[0-2][0-9][0-5][0-9]')})",
        ]
        if zone == NO_ZONE:
            error = self.refuse("held times with no zone at fit, so it takes no zone but UTC")
            with_zone = f"CASE WHEN substr({offset}, 2) = '0000' THEN {dialect.seconds(stamp)} ELSE {error} END"
        else:
            with_zone = f"{dialect.seconds(stamp)} - {_offset_seconds(offset)}"
        seconds = f"CASE WHEN {offset} = '' THEN {self._clock_seconds(stamp, zone)} ELSE {with_zone} END"
        error = self.refuse("held dates at fit, so it takes dates or ISO 8601 text")
        date = f"CASE WHEN {' AND '.join(is_valid)} THEN {self._microseconds(seconds, fraction)} ELSE {error} END"
        body = dialect.bind("part", parts, dialect.bind("padded", padded, date))
        return f"CASE WHEN {self.is_missing()} THEN NULL ELSE {body} END"

    def as_duration(self) -> str:
        """Microseconds, from text such as "-1 days +02:30:00.5". The databases print their intervals so too."""
        dialect = self.dialect
        number, rest = _split(self.trimmed, "'-0123456789'")
        has_days = f"substr({rest}, 1, 4) = ' day'"
        after_days = f"COALESCE(NULLIF(ltrim(substr({rest}, 5), 's, +'), ''), '0:00')"
        parts = {
            "n_days": f"CASE WHEN {has_days} THEN {number} ELSE '0' END",
            "clock": f"CASE WHEN {has_days} THEN {after_days} ELSE {self.trimmed} END",
        }
        days, clock = (dialect.field("part", name) for name in parts)
        hours, rest = _split(f"ltrim({clock}, '-')", DIGITS)
        padded = {
            "n_hours": hours,
            "rest": f"{rest} || CASE WHEN length({rest}) = 3 THEN substr('0:00', 2) ELSE '' END",
        }
        hours, rest = (dialect.field("padded", name) for name in padded)
        fraction, is_negative = f"substr({rest}, 7)", f"substr({clock}, 1, 1) = '-'"
        is_valid = [
            dialect.matches(days, "*[0-9]"),
            f"ltrim(substr({days}, 2), {DIGITS}) = ''",
            f"{hours} <> ''",
            dialect.matches(rest, ":[0-5][0-9]:[0-5][0-9]*"),
            self._is_fraction(fraction),
            f"(NOT {is_negative} OR {self.kind} = 'duration')",
        ]
        minutes, seconds = _whole(f"substr({rest}, 2, 2)"), _whole(f"substr({rest}, 5, 2)")
        seconds = f"{_whole(hours)} * 3600 + {minutes} * 60 + {seconds}"
        ahead = self._microseconds(f"{_whole(days)} * 86400 + {seconds}", fraction)
        behind = f"-{self._microseconds(f'{seconds} - {_whole(days)} * 86400', fraction)}"
        # pandas' to_sql writes a duration as an integer in the unit of its column, which the table does not record.
        error = self.refuse(f"held durations at fit, so it takes {dialect.duration_forms}")
        signed = f"CASE WHEN {is_negative} THEN {behind} ELSE {ahead} END"
        duration = f"CASE WHEN {' AND '.join(is_valid)} THEN {signed} ELSE {error} END"
        body = dialect.bind("part", parts, dialect.bind("padded", padded, duration))
        as_float = f"WHEN {self.kind} = 'real' AND abs({self.number}) < 1e300 THEN {self.number}"
        return f"CASE WHEN {self.is_missing()} THEN NULL {as_float} ELSE {body} END"

    def _clock_seconds(self, stamp: str, zone: str) -> str:
        """The instant of a time that has no zone of its own."""
        if zone in (UTC, NO_ZONE):
            return self.dialect.seconds(stamp)
        if zone[0] in "+-":
            return f"{self.dialect.seconds(stamp)} - {_offset_seconds(self.dialect.text(zone.replace(':', '')))}"
        seconds = None if zone == UNKNOWN_ZONE else self.dialect.seconds_in_zone(stamp, zone)
        return seconds or self.refuse("held times with a zone at fit, so each needs its offset")

    def _is_fraction(self, text: str) -> str:
        return f"({text} = '' OR {self.dialect.matches(text, '.[0-9]*')} AND ltrim(substr({text}, 2), {DIGITS}) = '')"

    def _microseconds(self, seconds: str, fraction: str) -> str:
        """The sum is rounded in the same steps as in `data.frames.times`."""
        whole, nanoseconds = (_whole(f"substr({fraction} || '0000000000', {digits})") for digits in ("2, 6", "8, 3"))
        as_float = self.dialect.as_float
        return f"({as_float(f'{_whole(seconds)} * 1000000 + {whole}')} + {as_float(nanoseconds)} / 1000)"


def _split(text: str, characters: str) -> tuple[str, str]:
    """The longest start of a text that has only these characters, and the rest."""
    rest = f"ltrim({text}, {characters})"
    return f"substr({text}, 1, length({text}) - length({rest}))", rest


def _whole(value: str) -> str:
    return f"CAST({value} AS BIGINT)"


def _offset_seconds(offset: str) -> str:
    """From a text such as '-0330'."""
    hours, minutes = f"substr({offset}, 1, 3)", f"substr({offset}, 1, 1) || substr({offset}, 4)"
    return f"({_whole(hours)} * 3600 + {_whole(minutes)} * 60)"
