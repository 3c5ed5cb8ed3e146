"""Dates and durations on one scale: float64 microseconds, for dates since 1970-01-01 UTC.

That is exact to the microsecond from 1685 to 2255, and one instant gives one number in every unit and zone.
"""

import datetime as dt
import math
from typing import Any

import numpy as np

MICROSECOND = dt.timedelta(microseconds=1)
EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


def to_microseconds(times: np.ndarray) -> np.ndarray:
    """A datetime64 or timedelta64 array as floats, with NaN for NaT."""
    unit, count = np.datetime_data(times.dtype)
    if unit in ("Y", "M", "generic"):  # These units have no fixed length.
        times, unit, count = times.astype(f"{times.dtype.kind}8[s]"), "s", 1
    ticks = times.astype(np.int64) * count
    if unit in ("ns", "ps", "fs", "as"):
        ticks_per_microsecond = int(np.timedelta64(1, "us") / np.timedelta64(1, unit))  # type: ignore[call-overload]
        whole, rest = np.divmod(ticks, ticks_per_microsecond)
        microseconds = whole + rest / ticks_per_microsecond
    else:
        microseconds = ticks * (np.timedelta64(1, unit) / np.timedelta64(1, "us"))  # type: ignore[call-overload]
    microseconds[np.isnat(times)] = np.nan
    return microseconds


def time_to_microseconds(time: Any) -> float:
    """One date, duration or time of day. A date without a zone is read as UTC."""
    time = getattr(time, "asm8", time)  # This keeps the nanoseconds of pandas' scalars.
    if isinstance(time, np.generic):
        return float(to_microseconds(np.array([time]))[0])
    if isinstance(time, dt.time):
        time = dt.datetime.combine(EPOCH, time)
    elif isinstance(time, dt.date) and not isinstance(time, dt.datetime):
        time = dt.datetime.combine(time, dt.time())
    if isinstance(time, dt.datetime):
        time = (time.replace(tzinfo=dt.UTC) if time.utcoffset() is None else time) - EPOCH
    return float(time // MICROSECOND)


def format_date(microseconds: float) -> str:
    """ISO 8601 in UTC, as short as it can be."""
    whole, nanoseconds = _split(microseconds)
    date = np.datetime64(whole, "us")
    return f"{date}{nanoseconds:03}" if nanoseconds else str(np.datetime_as_string(date, unit="auto"))


def format_duration(microseconds: float) -> str:
    whole, nanoseconds = _split(abs(microseconds))
    seconds, rest = divmod(whole, 1_000_000)
    fraction = f".{rest:06}{nanoseconds:03}".rstrip("0").rstrip(".")
    return f"{'-' if microseconds < 0 else ''}{dt.timedelta(seconds=seconds)}{fraction}"


def _split(microseconds: float) -> tuple[int, int]:
    """Whole microseconds, and the nanoseconds beyond them."""
    whole = math.floor(microseconds)
    carry, nanoseconds = divmod(round((microseconds - whole) * 1000), 1000)
    return whole + carry, nanoseconds
