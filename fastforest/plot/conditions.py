"""A split of any kind in the user's words: what it tests, and what takes each branch."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from fastforest.data.frames.cells import MIXED
from fastforest.data.schema import Schema
from fastforest.evaluation.printing import printable
from fastforest.tree.fields import Arrays
from fastforest.tree.tree import Tree

# For each column that is tested above a node: a mask of the levels that can still reach the node. The mask's last
# entry says whether a missing value can.
Reachable: TypeAlias = dict[int, np.ndarray]

FEW_LEVELS = 6  # A longer list of levels may be replaced by its complement.
AT_MOST, BELOW = ("<=", ">"), ("<", ">=")  # The relations of a cut's left and right branches, in its two forms.


class Branch(NamedTuple):
    """The condition on one branch of a split, without its subject."""

    relation: str  # one of a cut's relations, or "=", "in", "not in" or "is"
    values: list[str]  # There is one value, unless the relation is "in" or "not in".
    takes_missing: bool = False
    missing_word: str = "missing"  # It is "unseen" in a column that has a level for missing values.

    def text(self, subject: list[str]) -> str:
        """The whole condition, as in "colour in {blue, red} or missing"."""
        values = f"{{{', '.join(self.values)}}}" if self.relation in ("in", "not in") else self.values[0]
        return " ".join([*subject, self.relation, values, *[f"or {self.missing_word}"] * self.takes_missing])


MISSING, PRESENT = Branch("is", ["missing"]), Branch("is", ["present"])
UNSEEN, KNOWN = Branch("is", ["unseen"]), Branch("is", ["known"])


class SplitDescription(NamedTuple):
    """What a split tests, and the condition that leads to each child."""

    subject: list[str]  # a column's name, or the terms of an oblique sum
    branches: list[Branch]
    reachable: list[Reachable]  # There is an entry for each child.
    shows_missing: bool  # whether to say where a missing value goes


def format_float(x: float, digits: int | None) -> str:
    """A number to so many significant digits, or by default as the shortest text that reads back as the same float."""
    return repr(float(x if digits is None else f"{x:.{digits}g}") + 0.0).removesuffix(".0")


def shortest_cut(threshold: float) -> tuple[tuple[str, str], float]:
    """The relations and the number of a cut, in the form that prints shorter.

    `x <= t` holds for the same floats as `x < u`, where u is the next float after t.
    """
    following = math.nextafter(threshold, math.inf)
    if math.isfinite(following) and len(format_float(following, None)) < len(format_float(threshold, None)):
        return BELOW, following
    return AT_MOST, threshold


def oblique_terms(arrays: Arrays, node: int) -> list[tuple[int, float]]:
    """The column and the weight of each term of the node's sum. Other kinds of split have none."""
    starts = arrays["oblique_start"]
    terms = slice(*starts[node : node + 2]) if len(starts) else slice(0)
    return list(zip(arrays["oblique_feature"][terms].tolist(), arrays["oblique_weight"][terms].tolist(), strict=True))


def level_sides(arrays: Arrays, node: int, n_levels: int, routes_missing: bool) -> np.ndarray:
    """A row for each child of a two-way split: whether each level goes there, and last whether a missing value does."""
    positions, starts = np.arange(n_levels), arrays["level_start"]
    if len(starts) and starts[node] >= 0:
        positions = arrays["level_position"][starts[node] + positions]
    positions, missing_left = np.append(positions, -1), arrays["missing_left"][node]
    goes_left, takes_missing = positions <= arrays["threshold"][node], np.array([[missing_left], [not missing_left]])
    return np.where(positions < 0, takes_missing & routes_missing, [goes_left, ~goes_left])


class SplitDescriber:
    """Puts the splits of one tree into words."""

    def __init__(
        self, tree: Tree, schema: Schema, *, name: Callable[[int], str], digits: int | None, show_missing: bool | None
    ) -> None:
        self.arrays, self.routes_missing = tree.structure_arrays(), tree.missing == "learned"
        self.schema, self.name, self.digits, self.show_missing = schema, name, digits, show_missing

    def describe(self, node: int, reachable: Reachable) -> SplitDescription:
        column, terms = int(self.arrays["feature"][node]), oblique_terms(self.arrays, node)
        n_levels, subject = self.schema.n_levels[column], [self.name(column)]
        if self.arrays["many_way"][node]:
            branches = [Branch("=", [self._level(column, code)]) for code in range(n_levels)]
            below = [reachable] * n_levels
        elif terms:
            subject = [self._term(*term, is_first=number == 0) for number, term in enumerate(terms)]
            branches = self._cut(node, None, level_sides(self.arrays, node, 0, self.routes_missing)[:, -1])
            below = [reachable] * 2
        else:
            sides = level_sides(self.arrays, node, n_levels, self.routes_missing) & reachable.get(column, True)
            branches = self._level_sets(column, sides) if n_levels else self._cut(node, column, sides[:, -1])
            below = [reachable | {column: side} if self.routes_missing else reachable for side in sides]

        had_missing = any(map(self.schema.had_missing, [term[0] for term in terms] or [column]))
        shows_missing = had_missing if self.show_missing is None else bool(self.show_missing)
        if not shows_missing:
            branches = [branch._replace(takes_missing=False) for branch in branches]
        return SplitDescription(subject, branches, below, shows_missing)

    def _cut(self, node: int, column: int | None, takes_missing: np.ndarray) -> list[Branch]:
        """The branches of a cut of one column, or with no column, of an oblique sum."""
        threshold, (left, right) = float(self.arrays["threshold"][node]), takes_missing.tolist()
        kind = "number" if column is None else self.schema.kind(column)
        if threshold == math.inf and not left:
            return [PRESENT, MISSING]
        if threshold == -math.inf and not right:
            return [MISSING, PRESENT]
        if kind == "boolean" and 0 <= threshold < 1:
            return [Branch("=", ["False"], left), Branch("=", ["True"], right)]
        if column is not None and self.schema.is_ordered(column):
            last_left = int(np.clip(threshold, 0, len(self.schema.categories[column]) - 1))
            relations, text = AT_MOST if threshold >= 0 else BELOW, self._level(column, last_left)
        elif column is not None and kind in ("datetime", "duration") and math.isfinite(threshold):
            last_left_text, first_right_text = (self.schema.format_value(column, x) for x in _times_around(threshold))
            is_shorter = len(first_right_text) < len(last_left_text)
            relations, text = (BELOW, first_right_text) if is_shorter else (AT_MOST, last_left_text)
        else:
            relations, bound = shortest_cut(threshold)
            text = format_float(bound, self.digits)
            if float(text) != bound:  # A rounded cut is not exact in either form, so it takes the usual one.
                relations = AT_MOST
        return [Branch(relations[0], [text], left), Branch(relations[1], [text], right)]

    def _level_sets(self, column: int, sides: np.ndarray) -> list[Branch]:
        codes, takes_missing = [np.flatnonzero(side[:-1]) for side in sides], sides[:, -1].tolist()
        branches = []
        missing, present = (MISSING, PRESENT) if self.schema.missing_code(column) is None else (UNSEEN, KNOWN)
        for own, other in ((0, 1), (1, 0)):
            if takes_missing[own] and not len(codes[own]):
                branches.append(missing)
            elif takes_missing[other] and not len(codes[other]):
                branches.append(present)
            else:
                lists_others = self.routes_missing and len(codes[own]) > max(len(codes[other]), FEW_LEVELS)
                levels = [self._level(column, code) for code in codes[other if lists_others else own].tolist()]
                relation = "not in" if lists_others else "=" if len(levels) == 1 else "in"
                branches.append(Branch(relation, levels, takes_missing[own], missing.values[0]))
        return branches

    def _level(self, column: int, code: int) -> str:
        """A level's text, in quotes if it could be misread as nothing, as two levels, as missing, or as a number."""
        text, level = printable(self.schema.format_value(column, code)), self.schema.categories[column][code]
        if level is None:
            return "missing"
        is_unclear = text in ("", "missing", "present") or text != text.strip() or any(mark in text for mark in ",{}")
        is_among_numbers = isinstance(level, str) and self.schema.kinds[column] == MIXED
        return f'"{text}"' if is_unclear or is_among_numbers else text

    def _term(self, column: int, weight: float, is_first: bool) -> str:
        name = self.name(column)
        if self.schema.kind(column) in ("datetime", "duration"):
            name = f"microseconds({name})"
        elif self.schema.kind(column) == "category":
            name = f"position({name})"
        sign = "-" * (weight < 0) if is_first else "- " if weight < 0 else "+ "
        return f"{sign}{format_float(abs(weight), self.digits)} * {name}"


def _times_around(threshold: float) -> tuple[float, float]:
    """The last time that goes left and the first that goes right, as microseconds.

    Times print to the nearest nanosecond, so the threshold itself could print as a time of the wrong branch.
    """
    whole = math.floor(threshold)
    nanoseconds = round((threshold - whole) * 1000)
    nanoseconds -= whole + nanoseconds / 1000 > threshold
    return whole + nanoseconds / 1000, max(whole + (nanoseconds + 1) / 1000, math.nextafter(threshold, math.inf))
