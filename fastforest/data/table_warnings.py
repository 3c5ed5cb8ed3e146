"""How the warnings about a table's columns reach the user, at fit and at predict."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

Warn: TypeAlias = Callable[[Warning], None] | None  # It is called with each warning. None discards the warnings.

_MAX_LISTED_COLUMNS = 10


def report_warnings(warnings: Iterable[Warning], warn: Warn) -> None:
    """Pass on one warning of each class, with a line for each column."""
    if warn is None:
        return
    by_class: dict[type[Warning], list[str]] = {}
    for warning in warnings:
        by_class.setdefault(type(warning), []).append(str(warning))
    for category, lines in by_class.items():
        n_unlisted = len(lines) - _MAX_LISTED_COLUMNS
        rest = [f"So it is with {n_unlisted} more columns."] if n_unlisted > 0 else []
        warn(category("\n".join(lines[:_MAX_LISTED_COLUMNS] + rest)))
