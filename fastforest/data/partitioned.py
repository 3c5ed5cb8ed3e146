"""The schema of a table that comes in partitions. What its text means is decided once, from the levels of all."""

import datetime as dt
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from fastforest.data.frames.cells import DATETIME, DURATION, MISSING, NUMBER, TEXT, Level
from fastforest.data.frames.columns import Column, sort_levels
from fastforest.data.frames.zones import UTC
from fastforest.data.inference.column_kinds import LevelCounts, has_text_levels, learn_fields
from fastforest.data.inference.problems import ColumnProblems
from fastforest.data.inference.text_columns import read_text_values
from fastforest.data.schema import Matrix, Schema, unite_schemas
from fastforest.data.table_warnings import Warn

# If a partition holds a column as numbers or times, one such value is added to the text of the other partitions.
_EXAMPLES = {NUMBER: 0.5, DATETIME: dt.date(2000, 1, 1), DURATION: dt.timedelta(0)}


class Partition(NamedTuple):
    """What one partition knows. In its schema, all text is still levels, and all declared levels are still there."""

    schema: Schema
    levels: dict[int, LevelCounts]


def learn_partition(X: Any, categorical_features: Any, owner: str, warn: Warn) -> tuple[Partition, Matrix]:
    levels: dict[int, LevelCounts] = {}
    fields, matrix = learn_fields(
        X, categorical_features=categorical_features, keep_order=True, owner=owner, warn=warn, level_counts=levels
    )
    return Partition(Schema(**fields), levels), matrix


def unite_partitions(partitions: Sequence[Partition], warn: Warn) -> Schema:
    """The schema that a fit would learn from all the rows at once."""
    first, problems = partitions[0].schema, ColumnProblems()
    used: dict[int, Counter[Level]] = {}
    converted: dict[int, Column] = {}
    for j in sorted({j for partition in partitions for j in partition.levels if j < first.n_features}):
        rows = used.setdefault(j, Counter())
        for schema, levels in partitions:
            if j in levels:
                rows.update({level: n for level, n in zip(schema.categories[j], levels[j].rows, strict=True) if n})
        if all(levels[j].is_plain_text for _, levels in partitions if j in levels):
            others = {schema.kinds[j] for schema, levels in partitions if j not in levels and j < schema.n_features}
            values = [*rows, *(_EXAMPLES[kind] for kind in others & _EXAMPLES.keys())]
            if (column := read_text_values(values, rows.total, first.describe(j))) is not None:
                converted[j] = column
            else:
                problems.check_quantity(sort_levels(rows), rows.total, first.describe(j))
    if problems.errors:
        problems.report(warn)

    whole = unite_schemas([_with_converted(schema, converted) for schema, _ in partitions], same_table=True)
    kinds, categories = list(whole.kinds), dict(whole.categories)
    for j in sorted(categories.keys() & used.keys() - whole.ordered):
        found = [levels[j] for _, levels in partitions if j in levels]
        if not all(each.is_listed and each.is_ordered for each in found):
            categories[j] = tuple(level for level in categories[j] if level in used[j])
        may_be_id = not any(each.is_listed or each.is_ordered for each in found)
        if may_be_id and problems.check_id(len(categories[j]), used[j].total(), whole.describe(j)):
            kinds[j], categories[j] = TEXT, ()
        elif not categories[j]:
            kinds[j] = MISSING
    is_usable = [kind != MISSING and categories.get(j) != () for j, kind in enumerate(kinds)]
    problems.report(warn, has_usable_column=any(is_usable))
    zones = {j: zone for j, zone in whole.zones.items() if kinds[j] == DATETIME}
    return whole.replace(kinds="".join(kinds), categories=categories, zones=zones, loose_text=has_text_levels(kinds))


def _with_converted(schema: Schema, converted: dict[int, Column]) -> Schema:
    """A partition's schema, in which these columns of text are what all partitions together show them to be."""
    changed = converted.keys() & schema.categories.keys()
    if not changed:
        return schema
    zones = {j: converted[j].zone for j in changed if converted[j].kind == DATETIME and converted[j].zone != UTC}
    # Each converted column ends in one missing entry, so any other one is a marker.
    with_markers = {j for j in changed if converted[j].count_missing() > 1}
    return schema.replace(
        kinds="".join(converted[j].kind if j in changed else kind for j, kind in enumerate(schema.kinds)),
        categories={j: levels for j, levels in schema.categories.items() if j not in changed},
        incomplete=with_markers.union(schema.incomplete or ()),
        zones=dict(schema.zones) | zones,
        from_text=changed,
    )
