"""The way back from an encoded value to a cell, of the type and the precision that its column has."""

import datetime as dt
import re
import uuid
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from fastforest.data.frames.cells import BOOLEAN, DATETIME, NUMBER, TIMES, Level, is_missing, plain_number
from fastforest.data.frames.columns import Cells, Column
from fastforest.data.frames.spellings import is_marker, parse
from fastforest.data.frames.times import EPOCH, MICROSECOND
from fastforest.data.frames.zones import NO_ZONE, UNKNOWN_ZONE, open_zone

# By name, the types of cell. A type comes before its base. Model files hold these names.
_TYPES: dict[str, Any] = {
    "text": str,
    "bytes": bytes,
    "uuid": uuid.UUID,
    "boolean": bool | np.bool_,
    "datetime": dt.datetime | np.datetime64,
    "date": dt.date,
    "time": dt.time,
    "duration": dt.timedelta | np.timedelta64,
    "integer": int | np.integer,
    "float": float | np.floating,
    "decimal": Decimal,
    "other": object,
}
_TYPE_OF_DTYPE = {"b": "boolean", "i": "integer", "u": "integer", "f": "float", "M": "datetime", "m": "duration"}
_SECOND, _MINUTE, _HOUR, _DAY = 10**6, 60 * 10**6, 3_600 * 10**6, 86_400 * 10**6
_TIME_STEPS = (_DAY, _HOUR, _MINUTE, _SECOND, 1_000, 1)
_LAST_TIME = dt.datetime.max.replace(tzinfo=dt.UTC) - EPOCH
_MAX_DECIMALS = 12
_DATE_PATTERN = re.compile(r"(?P<clock>0000-00(?:-00(?:[T ][0:.]+)?)?)(?P<space> ?)(?P<zone>.*)")


class CellFormat(NamedTuple):
    """How a column's cells are written."""

    type: str  # a key of `_TYPES`
    precision: int | None = None  # the decimals of its numbers, or the step of its times in microseconds, if any
    pattern: str = ""  # for times as text: one of them, with a zero for each digit

    def is_sound(self, kind: str) -> bool:
        """Whether a fit could have found this format for a column of this kind."""
        precisions = _TIME_STEPS if kind in TIMES else range(_MAX_DECIMALS + 1)
        return self.type in _TYPES and self.precision in (None, *precisions) and isinstance(self.pattern, str)


def type_of_cells(column: Column | Cells) -> str | None:
    """The name of the type of a column's cells, or None if it has neither a cell nor a dtype that says so."""
    if isinstance(column, Column):
        return "date" if column.values.dtype == "M8[D]" else _TYPE_OF_DTYPE[column.values.dtype.kind]
    present = (value for value in column.values if not is_missing(value))
    if (first := next(present, None)) is None:
        return None
    if isinstance(first, str) and is_marker(first):  # A "?" may stand among numbers.
        first = next((value for value in present if not (isinstance(value, str) and is_marker(value))), first)
    return next(name for name, cls in _TYPES.items() if isinstance(first, cls))


def learn_format(column: Column | Cells, kind: str, encoded: np.ndarray | None) -> CellFormat:
    """The format of a column at fit. `encoded` is its numbers, or None if it holds levels."""
    cell_type = type_of_cells(column) or "other"
    if encoded is None:
        return CellFormat(cell_type)
    values = encoded[~np.isnan(encoded)]
    if kind in TIMES:
        step = next((step for step in _TIME_STEPS if not (values % step).any()), None)
        texts = (value.strip() for value in column.values if isinstance(value, str) and not is_marker(value))
        longest = max(texts, key=lambda text: (len(text), text), default="") if isinstance(column, Cells) else ""
        return CellFormat(cell_type, step, re.sub(r"\d", "0", longest))
    with np.errstate(over="ignore", invalid="ignore"):
        decimals = next((n for n in range(_MAX_DECIMALS + 1) if (values.round(n) == values).all()), None)
    if kind == NUMBER and isinstance(column, Cells) and cell_type in ("integer", "boolean", "other"):
        cell_type = "integer" if decimals == 0 else "float"  # One cell of a column of objects does not speak for all.
    return CellFormat(cell_type, decimals)


def level_to_cell(level: Level, kind: str, form: CellFormat, zone: str) -> Any:
    """A level as a cell of this format. A level that cannot be one comes back as it is."""
    if isinstance(level, str):
        if form.type == "bytes":  # A level has an escape for each byte that is no UTF-8.
            return re.sub(rb"\\x([89a-f][0-9a-f])", lambda match: bytes.fromhex(match[1].decode()), level.encode())
        if form.type == "uuid" and re.fullmatch(r"[0-9a-f-]{36}", level):
            return uuid.UUID(level)
        spelled = None if form.type in ("text", "uuid", "other") else parse(level)
        if spelled is None or isinstance(spelled[1], tuple):
            return level
        kind, level = spelled
    if kind in TIMES or form.type in ("boolean", "decimal", "float"):
        return number_to_cell(level, kind, form, zone)
    return str(level) if form.type == "text" else int(level) if isinstance(level, bool) else level


def number_to_cell(value: Any, kind: str, form: CellFormat, zone: str) -> Any:
    """An encoded number, boolean or time as a cell. A date is given in `zone`."""
    if kind in TIMES:
        step = _DAY if form.type == "date" else form.precision or 1
        duration = round(value / step) * step * MICROSECOND
        return _date_cell(duration, form, zone) if kind == DATETIME else _duration_cell(duration, form)
    if form.type == "float":
        return float(value)
    if form.type == "integer":
        return round(value)
    if form.type == "boolean":
        return bool(round(value))
    if kind == BOOLEAN and form.type == "text":
        return str(bool(value))
    text = str(plain_number(value)) if form.precision is None else f"{value:z.{form.precision}f}"
    return Decimal(text) if form.type == "decimal" else text


def _date_cell(since_epoch: dt.timedelta, form: CellFormat, zone: str) -> Any:
    # Databases mark "never" by the last microsecond of 9999, which float64 rounds up to the year 10000.
    date = EPOCH + (_LAST_TIME if since_epoch == _LAST_TIME + MICROSECOND else since_epoch)
    if zone != UNKNOWN_ZONE:
        date = date.replace(tzinfo=None) if zone == NO_ZONE else date.astimezone(open_zone(zone))
    if form.type != "text":
        return date.date() if form.type == "date" else date
    if not (match := _DATE_PATTERN.fullmatch(form.pattern)):
        return date.date().isoformat() if form.precision == _DAY and zone == NO_ZONE else date.isoformat()
    clock = date.replace(tzinfo=None).isoformat(match["clock"][10:11] or "T", "microseconds") + "000"
    if (suffix := match["zone"]) and (date.utcoffset() or suffix not in ("Z", "UTC")):
        suffix = date.isoformat(timespec="seconds")[len("0000-00-00T00:00:00") :]
    return clock[: len(match["clock"])] + match["space"] + suffix


def _duration_cell(duration: dt.timedelta, form: CellFormat) -> Any:
    clock = (dt.datetime.min + duration % dt.timedelta(days=1)).time()
    if form.type != "text":
        return clock if form.type == "time" else duration
    if "P" in form.pattern:
        size = abs(duration)
        fraction = f".{size.microseconds:06}" if size.microseconds else ""
        return f"{'-' * (duration.days < 0)}P{size.days}DT{size.seconds}{fraction}S"
    text = clock.isoformat("minutes" if form.pattern.count(":") == 1 and (form.precision or 1) >= _MINUTE else "auto")
    return f"{duration.days} days {text}" if duration.days or "day" in form.pattern else text
