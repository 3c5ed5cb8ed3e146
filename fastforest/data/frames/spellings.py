"""What a text spells, as the writers of CSV and JSON spell it: a number, a boolean, a date, a duration or an interval.

Nothing here guesses. A form that could mean two things, such as 01/02/2024 or 1,234, spells nothing.
"""

import datetime as dt
import math
import re
from typing import Any

from fastforest.data.frames.cells import BOOLEAN, DATETIME, DURATION, EXACT_INTEGERS, NUMBER
from fastforest.data.frames.times import time_to_microseconds
from fastforest.data.frames.zones import NO_ZONE, name_zone

INTERVAL = "i"  # Intervals are a kind of spelling only: a column of them is text.

# What people and programs write for a missing value, in lower case.
MISSING_MARKERS = frozenset(
    ["", "?", "??", "???", "-", "--", "---", "–", "—", ".", "..", "...", "*", "na", "n/a", "n.a", "n.a.", "<na>", "nan"]
    + ["-nan", "nat", "null", "(null)", "none", "nil", "\\n", "missing", "unknown", "undefined", "not available"]
    + ["#n/a", "#na", "#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!"]
)

_BOOLEANS = {"true": True, "false": False}
_ISO_DATE = re.compile(
    r"(?P<month>\d{4}-\d\d)(?:(?P<day>-\d\d)"
    r"(?:(?P<time>[T ]\d\d(?::\d\d(?::\d\d(?:\.\d{1,6})?)?)?)(?P<nanoseconds>(?<=\.\d{6})\d{1,3})?"
    r" ?(?:(?P<offset>[+-]\d\d(?::?\d\d)?)|(?P<utc>Z|UTC))?)?)?",
    re.ASCII,
)
_SECONDS = r"(?P<seconds>\d{1,15})(?:\.(?P<fraction>\d{1,9}))?"
# As pandas and Python print a duration or a time of day, such as "-1 days +23:59:58.5".
_CLOCK_DURATION = re.compile(
    r"(?:(?P<days>-?\d{1,9}) days?(?:,? \+?(?=\d)|$))?"
    rf"(?:(?P<hours>\d{{1,9}}):(?P<minutes>[0-5]\d)(?::(?=[0-5]\d(?!\d)){_SECONDS})?)?",
    re.ASCII,
)
_ISO_DURATION = re.compile(
    r"-?P(?:(?P<days>-?\d{1,9})D)?"
    rf"(?:T(?=\d)(?:(?P<hours>\d{{1,12}})H)?(?:(?P<minutes>\d{{1,12}})M)?(?:{_SECONDS}S)?)?",
    re.ASCII,
)
_INTERVAL = re.compile(r"([(\[])([^,]{1,60}),([^,]{1,60})([)\]])")
_SECONDS_IN = {"days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}


def is_marker(text: str) -> bool:
    """Whether a text stands for a missing value in a column of numbers, dates or durations."""
    return text.strip().lower() in MISSING_MARKERS


def parse(text: str) -> tuple[str, Any] | None:
    """The kind and the value that a text spells, or None. Dates and durations come as microseconds."""
    for kind, parse_kind in _PARSERS.items():
        if (value := parse_kind(text)) is not None:
            return kind, value
    return None


def parse_number(text: str) -> int | float | None:
    """A decimal number, "inf" or "nan". An integer that float64 would round comes back exact."""
    if "_" in text or not text.isascii():  # Python reads these forms, but no reader of files does.
        return None
    try:
        number = float(text)
        is_large_integer = EXACT_INTEGERS <= abs(number) < math.inf and text.strip().lstrip("+-").isdigit()
        return int(text) if is_large_integer else number
    except ValueError:
        return None


def parse_boolean(text: str) -> bool | None:
    return _BOOLEANS.get(text.strip().lower())


def parse_date(text: str) -> float | None:
    """ISO 8601 with dashes, from a month down to nanoseconds. A time without a zone is read as UTC."""
    if not (match := _ISO_DATE.fullmatch(text.strip())):
        return None
    month, day, time, nanoseconds, offset, _ = match.groups("")
    try:
        microseconds = time_to_microseconds(dt.datetime.fromisoformat(month + (day or "-01") + time + offset))
    except ValueError:
        return None
    return microseconds + int(nanoseconds.ljust(3, "0")) / 1000 if nanoseconds else microseconds


def zone_of_text(text: str) -> str:
    """The zone that a date ends in."""
    text = text.strip()
    match = _ISO_DATE.fullmatch(text) if len(text) > len("2024-01-31") else None
    return name_zone(match["offset"] or match["utc"]) if match else NO_ZONE


def parse_duration(text: str) -> float | None:
    text = text.strip()
    match = _CLOCK_DURATION.fullmatch(text) or _ISO_DURATION.fullmatch(text)
    if not match or not any(match[unit] for unit in _SECONDS_IN):
        return None
    seconds = sum(int(match[unit] or 0) * length for unit, length in _SECONDS_IN.items())
    nanoseconds = seconds * 10**9 + int((match["fraction"] or "").ljust(9, "0"))
    whole, rest = divmod(-nanoseconds if text.startswith("-P") else nanoseconds, 1000)
    return whole + rest / 1000


def parse_interval(text: str) -> tuple | None:
    """Its brackets and its two ends, so that "(0, 5]" and "(0.0, 5.0]" are one interval."""
    if not (match := _INTERVAL.fullmatch(text)):
        return None
    opening, low, high, closing = match.groups()
    ends = parse(low), parse(high)
    return (opening, *ends, closing) if all(ends) else None


_PARSERS: dict[str, Any] = {
    NUMBER: parse_number,
    BOOLEAN: parse_boolean,
    DATETIME: parse_date,
    DURATION: parse_duration,
    INTERVAL: parse_interval,
}
