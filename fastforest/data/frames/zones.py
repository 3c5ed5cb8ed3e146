"""Time zones: the name under which a fit keeps a column's zone, and clock times in that zone as instants."""

import datetime as dt
import re
import zoneinfo
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from fastforest.data.frames.times import EPOCH

# Any other zone is named as in the IANA database, such as "Europe/Berlin", or by its offset, such as "+01:00".
UTC, NO_ZONE, UNKNOWN_ZONE = "UTC", "", "?"

_NAMES_OF_UTC = re.compile(r"(?:etc/)?(?:utc|uct|gmt[+-]?0?|universal|zulu|z)|[+-]00(?::?00)?", re.IGNORECASE)
_OFFSET = re.compile(r"([+-])(\d\d):?(\d\d)?", re.ASCII)
# Python's dates run from the year 1 to 9999. These seconds since 1970 stay a few days inside that range.
_FIRST_SECOND, _LAST_SECOND = -62_135_000_000, 253_402_000_000
_DAY = 86_400


def name_zone(zone: dt.tzinfo | str | None) -> str:
    """One name for a zone, however a library holds it."""
    if not zone:
        return NO_ZONE
    name = zone if isinstance(zone, str) else getattr(zone, "key", None) or getattr(zone, "zone", None)
    if name is None and isinstance(zone, dt.tzinfo) and (offset := zone.utcoffset(None)) is not None:
        name = str(dt.timezone(offset)).removeprefix("UTC") or UTC
    return UNKNOWN_ZONE if name is None else _standard_name(name)


def common_zone(zones: Iterable[str]) -> str:
    """The zone of a column, from those of its cells or its parts. Those without a zone are ignored."""
    named = set(zones) - {NO_ZONE}
    return NO_ZONE if not named else named.pop() if len(named) == 1 else UNKNOWN_ZONE


def clock_to_utc(microseconds: float, zone: str) -> float:
    """The instant at which the clocks of a zone show this time. Of an hour that comes twice, it takes the first."""
    return microseconds - 1_000_000 * _seconds_ahead(int(microseconds // 1_000_000), zone)


def clocks_to_utc(times: np.ndarray, zone: str) -> np.ndarray:
    """`clock_to_utc` for a datetime64 array. Only on a day when the clocks change is each time looked up."""
    seconds = np.where(np.isnat(times), 0, times.astype("M8[s]").astype(np.int64))
    days, day_of_row = np.unique(seconds // _DAY, return_inverse=True)
    at_start, at_end = (
        np.array([_seconds_ahead(day * _DAY + second, zone) for day in days.tolist()])[day_of_row]
        for second in (0, _DAY - 1)
    )
    changing = np.flatnonzero(at_start != at_end)
    at_start[changing] = [_seconds_ahead(second, zone) for second in seconds[changing].tolist()]
    return times - at_start.astype("m8[s]")


@lru_cache(maxsize=256)
def _standard_name(name: str) -> str:
    if _NAMES_OF_UTC.fullmatch(name):
        return UTC
    match = _OFFSET.fullmatch(name)
    return "{}{}:{}".format(*match.groups("00")) if match else name


def _seconds_ahead(clock_seconds: int, zone: str) -> int:
    """How far the zone's clocks are ahead of UTC when they show this time."""
    clock = EPOCH + dt.timedelta(seconds=min(max(clock_seconds, _FIRST_SECOND), _LAST_SECOND))
    offset = clock.replace(tzinfo=open_zone(zone)).utcoffset()
    return int(offset.total_seconds()) if offset else 0


@lru_cache(maxsize=256)
def open_zone(name: str) -> dt.tzinfo:
    if match := _OFFSET.fullmatch(name):
        sign, hours, minutes = match.groups("0")
        return dt.timezone(dt.timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    try:
        return zoneinfo.ZoneInfo(name)
    except (KeyError, OSError, ValueError):
        raise ValueError(
            f"The fit's times were in the zone {name!r}, which this machine does not know. Install tzdata, or give "
            "each time its zone."
        ) from None
