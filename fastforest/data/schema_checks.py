"""The checks of a Schema's arguments, which may come from a damaged file."""

from fastforest.data.frames.cells import DATETIME, KIND_WORDS, TEXTS
from fastforest.data.limits import MAX_COLUMNS, MAX_LEVELS


def check_fields(
    kinds: str,
    names: tuple | None,
    categories: dict[int, tuple],
    with_levels: frozenset[int],
    other_columns: frozenset[int],
    zones: dict[int, str],
    labels: tuple | None,
) -> None:
    """Refuse fields that do not fit together."""
    if not isinstance(kinds, str) or not 0 < len(kinds) <= MAX_COLUMNS or kinds.strip("".join(KIND_WORDS)):
        raise ValueError("A schema needs one known kind for each column.")
    if names is not None and not (all(isinstance(name, str) for name in names) and len(set(names)) == len(names)):
        raise ValueError("A schema's names must be distinct strings.")
    if names is not None and len(names) != len(kinds):
        raise ValueError("A schema needs one name for each column.")
    for j, levels in categories.items():
        if type(j) is not int or not 0 <= j < len(kinds):
            raise ValueError(f"A schema has levels for {j!r}, which is not one of its columns.")
        allowed = {int, float, bool, str} if kinds[j] in TEXTS else {int, float, bool}
        present = levels[:-1] if len(levels) > 1 and levels[-1] is None else levels
        if not set(map(type, present)) <= allowed or not len(set(levels)) == len(levels) <= MAX_LEVELS:
            raise ValueError(f"The levels of a schema's column {j} must be distinct values of the column's kind.")
    n_text = sum(kinds[j] in TEXTS for j in categories)
    if n_text != sum(map(kinds.count, TEXTS)) or not with_levels <= categories.keys():
        raise ValueError("A schema lacks the levels of a categorical column.")
    if not all(type(j) is int and 0 <= j < len(kinds) for j in other_columns.union(zones)):
        raise ValueError("A schema has missing values, a zone or text in a column that is not one of its own.")
    if not all(kinds[j] == DATETIME and isinstance(zone, str) for j, zone in zones.items()):
        raise ValueError("A schema's zones must be strings, and belong to columns of dates.")
    if labels is not None and (len(labels) != len(kinds) or set(map(type, labels)) != {str}):
        raise ValueError("A schema's labels must be one string for each column.")
