"""Records: a dict as one row of a table, or a list of dicts."""

import difflib
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from scipy import sparse

from fastforest.data.frames.cells import kind_of_type, show


def as_records(X: Any) -> Sequence[Mapping] | None:
    """The records that X is, or None."""
    if isinstance(X, list | tuple):
        return X if X and isinstance(X[0], Mapping) else None
    return [X] if isinstance(X, Mapping) and not sparse.issparse(X) else None  # A DOK matrix is a dict too.


def all_keys(records: Sequence[Mapping]) -> tuple[str, ...]:
    """The columns of a fit: every key, in order of appearance."""
    keys = dict.fromkeys(chain.from_iterable(_as_dicts(records)))
    for key in keys:
        if not isinstance(key, str):
            raise TypeError(f"The keys of a record name its columns, and must be strings, but X has {show(key)}.")
    return tuple(map(str.__str__, keys))


def record_columns(records: Sequence[Mapping], keys: tuple[str, ...]) -> list[list]:
    """The cells under each key."""
    rows = _as_dicts(records)
    try:
        columns = [[row[key] for row in rows] for key in keys]
    except KeyError:
        raise _missing_key_error(rows, keys) from None
    if len(rows) == 1 and all(_is_sequence(column[0]) for column in columns) and columns:
        raise TypeError(
            f"A dict is one row, but X has a whole {type(columns[0][0]).__name__} under {keys[0]!r}. For a dict of "
            "columns, pass pd.DataFrame(X)."
        )
    return columns


def _as_dicts(records: Sequence[Mapping]) -> Sequence[Mapping]:
    """Other mappings are copied, since a defaultdict would answer for a missing key, and be written to."""
    if set(map(type, records)) == {dict}:
        return records
    for row, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise TypeError(f"Row 0 of X is a dict, so all rows must be, but row {row} is {show(record)}.")
    return list(map(dict, records))


def _is_sequence(cell: Any) -> bool:
    return hasattr(cell, "__len__") and not isinstance(cell, Mapping) and not kind_of_type(cell.__class__)


def _missing_key_error(records: Sequence[Mapping], keys: tuple[str, ...]) -> ValueError:
    wanted = set(keys)
    row, record = next((row, record) for row, record in enumerate(records) if not wanted <= record.keys())
    absent = [key for key in keys if key not in record]
    listed = ", ".join(map(repr, absent[:5])) + (f" and {len(absent) - 5} more" if len(absent) > 5 else "")
    others = [key for key in record if isinstance(key, str) and key not in wanted]
    similar = difflib.get_close_matches(absent[0], others[:1000], n=1)
    return ValueError(
        f"Row {row} of X lacks the key{'s' if len(absent) > 1 else ''} {listed}"
        f"{f', though it has {show(similar[0])}' if similar else ''}. A record needs a key for every column: give None "
        "for a missing value."
    )
