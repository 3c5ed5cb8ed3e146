"""One set of kinds and levels from the schemas of several parts of a table."""

from collections.abc import Sequence
from typing import Any

from fastforest.data.encoding.level_encoder import LevelEncoder
from fastforest.data.frames.cells import BOOLEAN, DATETIME, KIND_WORDS, MISSING, MIXED, NUMBER, TEXT, TIMES, Level, show
from fastforest.data.frames.columns import sort_levels
from fastforest.data.frames.zones import NO_ZONE, UTC, common_zone
from fastforest.data.limits import MAX_LEVELS, check_limit


def combine_fields(parts: Sequence[Any], *, same_table: bool) -> dict[str, Any]:
    """The arguments of the Schema that holds the levels of all these schemas."""
    first = parts[0]
    if any(part.n_features != first.n_features or part.name_tuple != first.name_tuple for part in parts):
        raise ValueError("The partitions of X must have the same columns, in the same order.")
    if len(labels := {part.labels for part in parts} - {None}) > 1:
        raise ValueError("The parts of X must have the same column labels, in the same order.")
    kinds, categories, zones = [], {}, {}
    for j in range(first.n_features):
        # A part in which the column is empty, or is left out as an id, says nothing about it.
        present = [part for part in parts if part.kinds[j] != MISSING] or [first]
        filled = [part for part in present if not part.is_id(j)] or present
        kinds.append(_common_kind(filled, j))
        if kinds[j] == DATETIME and (zone := _common_zone(filled, j)) != UTC:
            zones[j] = zone
        if j in filled[0].categories:
            categories[j] = _unite_levels(filled, j)
            if same_table and kinds[j] == MIXED and all(part.kinds[j] != MIXED for part in filled):
                categories[j] = _without_spelled_numbers(categories[j], first.describe(j))
                kinds[j] = TEXT if all(isinstance(level, str) for level in categories[j]) else MIXED
    return {
        "kinds": "".join(kinds),
        "names": first.name_tuple,
        "categories": categories,
        "forced": {j for part in parts for j in part.forced},
        "ordered": {j for part in parts for j in part.ordered},
        "zones": zones,
        "labels": labels.pop() if labels else None,
        "from_text": {j for part in parts for j in part.from_text},
        "loose_text": any(part.loose_text for part in parts),
    }


def _common_zone(parts: list[Any], j: int) -> str:
    zones = {part.zones.get(j, UTC) for part in parts}
    if NO_ZONE in zones and not zones <= {NO_ZONE, UTC}:
        raise ValueError(
            f"{parts[0].describe(j)} has times with a zone in one part, and times with none in another. Give it one "
            "dtype in all of them."
        )
    return common_zone(zones)


def _common_kind(parts: list[Any], j: int) -> str:
    kinds = {part.kinds[j] for part in parts}
    if len({j in part.categories for part in parts}) > 1 or (len(kinds) > 1 and kinds.intersection(TIMES)):
        examples = {part.kind(j): part.levels(j)[:1] for part in parts}
        held = [kind + "".join(f" (such as {show(level)})" for level in examples[kind]) for kind in sorted(examples)]
        raise ValueError(
            f"{parts[0].describe(j)} changes its kind between partitions: "
            f"{' and '.join(held if len(held) > 1 else sorted(KIND_WORDS[kind] for kind in kinds))}. Give it one dtype "
            "in all of them, such as dtype=str for levels."
        )
    return kinds.pop() if len(kinds) == 1 else NUMBER if kinds == {NUMBER, BOOLEAN} else MIXED


def _unite_levels(parts: list[Any], j: int) -> tuple[Level, ...]:
    subject = parts[0].describe(j)
    # Trees hold cuts between the codes of an ordered column, so those codes cannot change.
    orders = list(dict.fromkeys(part.levels(j) if part.is_ordered(j) else None for part in parts))
    if len(orders) > 1:
        one, other = ("no order" if order is None else show(order) for order in orders[:2])
        raise ValueError(
            f"{subject} must declare the same levels in the same order in every part, but has {one} in one and {other} "
            "in another. Give all of them one dtype, such as pd.CategoricalDtype(levels, ordered=True)."
        )
    level_lists = [part.categories[j] for part in parts]
    united = tuple(dict.fromkeys(level for levels in level_lists for level in levels))
    check_limit(len(united), MAX_LEVELS, subject, "levels")
    is_declared = any(levels != sort_levels(levels) for levels in level_lists)
    return united if is_declared else sort_levels(united)


def _without_spelled_numbers(levels: tuple[Level, ...], subject: str) -> tuple[Level, ...]:
    """A reader makes numbers of a partition's text if all of it spells numbers. Encoding finds the text again."""
    text = LevelEncoder(TEXT, tuple(level for level in levels if isinstance(level, str)), subject)
    return tuple(level for level in levels if isinstance(level, str) or text.find_level(level) < 0)
