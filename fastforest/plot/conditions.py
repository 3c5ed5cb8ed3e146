"""A split of any kind in the user's words: what it tests, and what takes each branch."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from fastforest.analysis.printing import printable
from fastforest.data.columns import MIXED
from fastforest.data.schema import Schema
from fastforest.tree.tree import Tree

# For the columns tested above a node: which levels can still reach it, and last, whether a missing value can.
Reach: TypeAlias = dict[int, np.ndarray]

FEW_LEVELS = 6  # a longer list may be replaced by its complement


class Branch(NamedTuple):
    relation: str  # "<=", ">", "=", "in", "not in" or "is"
    values: list[str]  # one, but for "in" and "not in"
    takes_missing: bool = False


MISSING, PRESENT = Branch("is", ["missing"]), Branch("is", ["present"])


class Split(NamedTuple):
    subject: list[str]  # a column's name, or the terms of an oblique sum
    branches: list[Branch]
    reaches: list[Reach]  # of each child


def format_number(x: float, digits: int | None) -> str:
    """To so many significant digits; by default the shortest text that reads back as the same float."""
    return repr(float(x if digits is None else f"{x:.{digits}g}") + 0.0).removesuffix(".0")


class SplitReader:
    def __init__(self, tree: Tree, schema: Schema, name: Callable[[int], str], digits: int | None) -> None:
        self.arrays, self.routes_missing = tree._structure(), tree.missing == "learned"
        self.schema, self.name, self.digits = schema, name, digits

    def read(self, node: int, reach: Reach) -> Split:
        column, starts = int(self.arrays["feature"][node]), self.arrays["oblique_start"]
        n_levels = self.schema.n_levels[column]
        if self.arrays["many_way"][node]:
            branches = [Branch("=", [self._level(column, code)]) for code in range(n_levels)]
            return Split([self.name(column)], branches, [reach] * n_levels)

        goes_left = self.arrays["missing_left"][node]
        takes_missing = np.array([goes_left, not goes_left]) & self.routes_missing
        if len(starts) and starts[node] < starts[node + 1]:
            terms = [self._term(term, term == starts[node]) for term in range(starts[node], starts[node + 1])]
            return Split(terms, self._cut(node, None, takes_missing), [reach] * 2)

        sides = np.column_stack([self._level_sides(node, column, takes_missing), takes_missing])
        sides &= reach.get(column, True)
        branches = self._level_sets(column, sides) if n_levels else self._cut(node, column, sides[:, -1])
        if not self.routes_missing:
            return Split([self.name(column)], branches, [reach] * 2)
        return Split([self.name(column)], branches, [reach | {column: side} for side in sides])

    def _cut(self, node: int, column: int | None, takes_missing: np.ndarray) -> list[Branch]:
        threshold, (left, right) = float(self.arrays["threshold"][node]), takes_missing.tolist()
        kind = "number" if column is None else self.schema.kind(column)
        if threshold == math.inf and not left:
            return [PRESENT, MISSING]
        if threshold == -math.inf and not right:
            return [MISSING, PRESENT]
        if kind == "boolean" and 0 <= threshold < 1:
            return [Branch("=", ["False"], left), Branch("=", ["True"], right)]
        if column is not None and kind in ("datetime", "duration") and math.isfinite(threshold):
            text = self.schema.format_value(column, _down_to_nanosecond(threshold))
        else:
            text = format_number(threshold, self.digits)
        return [Branch("<=", [text], left), Branch(">", [text], right)]

    def _level_sides(self, node: int, column: int, takes_missing: np.ndarray) -> np.ndarray:
        """A row for each child: whether each level goes there."""
        positions, starts = np.arange(self.schema.n_levels[column]), self.arrays["level_start"]
        if len(starts) and starts[node] >= 0:
            positions = self.arrays["level_position"][starts[node] + positions]
        goes_left = positions <= self.arrays["threshold"][node]
        return np.where(positions < 0, takes_missing[:, None], [goes_left, ~goes_left])

    def _level_sets(self, column: int, sides: np.ndarray) -> list[Branch]:
        codes, takes_missing = [np.flatnonzero(side[:-1]) for side in sides], sides[:, -1].tolist()
        branches = []
        for own, other in ((0, 1), (1, 0)):
            if takes_missing[own] and not len(codes[own]):
                branches.append(MISSING)
            elif takes_missing[other] and not len(codes[other]):
                branches.append(PRESENT)
            else:
                by_others = self.routes_missing and len(codes[own]) > max(len(codes[other]), FEW_LEVELS)
                levels = [self._level(column, code) for code in codes[other if by_others else own].tolist()]
                relation = "not in" if by_others else "=" if len(levels) == 1 else "in"
                branches.append(Branch(relation, levels, takes_missing[own]))
        return branches

    def _level(self, column: int, code: int) -> str:
        """In quotes where it could be misread: as nothing, as two levels, as a missing value, or as the number."""
        text, level = printable(self.schema.format_value(column, code)), self.schema.categories[column][code]
        is_unclear = text in ("", "missing", "present") or text != text.strip() or any(mark in text for mark in ",{}")
        is_among_numbers = isinstance(level, str) and self.schema.kinds[column] == MIXED
        return f'"{text}"' if is_unclear or is_among_numbers else text

    def _term(self, term: int, is_first: bool) -> str:
        column, weight = int(self.arrays["oblique_feature"][term]), self.arrays["oblique_weight"][term]
        name = self.name(column)
        if self.schema.kind(column) in ("datetime", "duration"):
            name = f"microseconds({name})"
        sign = "-" * bool(weight < 0) if is_first else "- " if weight < 0 else "+ "
        return f"{sign}{format_number(abs(weight), self.digits)} * {name}"


def _down_to_nanosecond(microseconds: float) -> float:
    """Times print to the nearest nanosecond, which could be the first one of the other branch."""
    whole = math.floor(microseconds)
    nanoseconds = round((microseconds - whole) * 1000)
    return whole + (nanoseconds - (whole + nanoseconds / 1000 > microseconds)) / 1000
