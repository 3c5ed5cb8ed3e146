"""The splits of a tree as SQL conditions."""

from typing import NamedTuple

import numpy as np

from fastforest.io.sql.columns import Columns
from fastforest.io.sql.dialects import Dialect
from fastforest.plot.conditions import Reachable, level_sides, oblique_terms, shortest_cut
from fastforest.tree.tree import Tree


class SplitConditions(NamedTuple):
    """How a split chooses among its children. At most one of the conditions is true for any row."""

    conditions: dict[int, str]  # The keys are the children's node numbers.
    if_missing: int | None  # the child for a row that meets no condition; None in ID3 and C4.5
    is_known: str  # In C4.5, a condition that is true if any of the others is.


def write_splits(tree: Tree, columns: Columns) -> dict[int, SplitConditions]:
    """The conditions of each split. A list of levels leaves out those that a split above has sent elsewhere."""
    arrays, routes_missing, splits = tree.structure_arrays(), tree.missing == "learned", {}
    pending: list[tuple[int, Reachable]] = [(0, {})]
    while pending:
        node, reach = pending.pop()
        left, column = int(arrays["left"][node]), int(arrays["feature"][node])
        if left < 0:
            continue
        children = range(left, int(arrays["right"][node]) + 1)
        if_missing = left + (not arrays["missing_left"][node]) if routes_missing else None
        levels, terms = columns.schema.categories.get(column), oblique_terms(arrays, node)
        reaches = [reach] * len(children)
        if arrays["many_way"][node]:
            conditions = {child: columns.is_among(column, [child - left]) for child in children}
        elif levels and not terms:
            sides = level_sides(arrays, node, len(levels), routes_missing)
            if routes_missing:
                sides &= reach.get(column, True)
                reaches = [reach | {column: side} for side in sides]
                if not sides[:, -1].any():  # No missing value gets here, so the longer list need not be written.
                    if_missing = left + int(sides.sum(axis=1).argmax())
            conditions = {
                child: columns.is_among(column, np.flatnonzero(side[:-1]).tolist())
                for child, side in zip(children, sides, strict=True)
                if child != if_missing
            }
        else:
            value = _write_sum(terms, columns) if terms else columns.number(column)
            threshold = float(arrays["threshold"][node])
            conditions = {
                child: _write_cut(value, threshold, child == left, columns.dialect)
                for child in children
                if child != if_missing
            }
        is_known = ""
        if tree.missing == "share":
            is_many_way = arrays["many_way"][node]
            is_known = (
                columns.is_among(column, list(range(len(children))))
                if is_many_way
                else " OR ".join(conditions.values())
            )
        splits[node] = SplitConditions(conditions, if_missing, is_known)
        pending += zip(children, reaches, strict=True)
    return splits


def _write_sum(terms: list[tuple[int, float]], columns: Columns) -> str:
    return f"({' + '.join(f'{columns.dialect.number(weight)} * {columns.number(j)}' for j, weight in terms)})"


def _write_cut(value: str, threshold: float, is_left: bool, dialect: Dialect) -> str:
    (below, above), bound = shortest_cut(threshold)
    return f"{value} {below if is_left else above} {dialect.threshold(bound)}"
