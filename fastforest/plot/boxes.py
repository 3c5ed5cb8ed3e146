"""What a picture of a tree shows for each node. Unlike the rules, it abridges what would not fit in a box."""

import math
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastforest.analysis.printing import shorten, text_width
from fastforest.plot.colours import NUMBER_COLOUR, class_colour, tint
from fastforest.plot.conditions import Branch, format_number
from fastforest.plot.outline import Entry, Outline, percent, pick_tree

MOST_CLASSES, MOST_ITEMS = 3, 8  # items are levels, oblique terms and outputs
LONGEST_NAME, LONGEST_LINE, LEVELS_LINE = 150, 50, 22
STRONGEST_FILL = 0.7  # black text must stay readable
IMPURITY_NAMES = {"log_loss": "entropy", "gain_ratio": "entropy", "misclassification": "error"}


class Box(NamedTuple):
    node: int
    parent: int
    depth: int
    edge: list[str]  # this and the next two are lines of text
    heading: list[str]
    details: list[str]
    fill: str
    is_cut: bool


class Boxes:
    def __init__(
        self,
        model: Any,
        tree_index: int | None,
        feature_names: Any,
        class_names: Any,
        digits: int | None,
        show_missing: bool,
        at_most: str = "<=",
    ) -> None:
        self.outline = Outline(model, pick_tree(model, tree_index), feature_names, class_names, digits)
        self.show_missing, self.at_most, self.values = show_missing, at_most, self.outline.statistics["value"]
        criterion = getattr(model, "criterion", "entropy")
        self.impurity_name = IMPURITY_NAMES.get(criterion, criterion.replace("_", " "))
        self.lowest, self.highest = self.values[:, :, 0].min(axis=0), self.values[:, :, 0].max(axis=0)
        self.value_digits = digits or max(map(_telling_digits, self.lowest.tolist(), self.highest.tolist()))

    def walk(self, max_depth: int | None) -> Iterator[Box]:
        for entry in self.outline.walk(max_depth):
            edge = [] if entry.branch is None else self._edge(entry.branch)
            heading = _abridge(entry.split.subject, "terms") if entry.split else self._predictions(entry.node)
            details, fill = _wrap(self._details(entry)), self._fill(entry.node)
            yield Box(
                entry.node, entry.parent, entry.depth, _wrap(edge), _wrap(heading), details, fill, entry.n_hidden > 0
            )

    def _edge(self, branch: Branch) -> list[str]:
        if branch.relation in ("<=", ">"):
            lines = [f"{branch.relation.replace('<=', self.at_most)} {branch.values[0]}"]
        else:
            lines = ["any other level"] if branch.relation == "not in" else _list_levels(branch.values)
        return lines + ["or missing"] * (branch.takes_missing and self.show_missing)

    def _predictions(self, node: int) -> list[str]:
        predictions = self.outline.predictions(node, self.value_digits)
        if len(predictions) == 1:
            return predictions
        return _abridge([f"y{output}: {text}" for output, text in enumerate(predictions)], "outputs")

    def _details(self, entry: Entry) -> list[str]:
        outline, node = self.outline, entry.node
        lines, impurity = outline.sizes(node), outline.statistics["impurity"][node]
        if impurity > 0:
            lines.append(f"{self.impurity_name} {format_number(impurity, 3)}")
        if outline.classes is None or len(outline.classes) > 1:
            if entry.split:
                lines += [f"value {line}" if outline.tree.n_outputs == 1 else line for line in self._predictions(node)]
        elif outline.statistics["weight"][node] > 0:
            shares = self.values[node, 0]
            codes = [code for code in np.argsort(-shares, kind="stable")[:MOST_CLASSES] if shares[code] > 0]
            if entry.split or len(codes) > 1:
                lines += [f"{shorten(outline.classes[0][code])}: {percent(shares[code])}" for code in codes]
        return lines + [f"... {entry.n_hidden:,} more nodes"] * (entry.n_hidden > 0)

    def _fill(self, node: int) -> str:
        """By the first output: the winning class as strong as its lead, or a number as strong as it is high."""
        value = self.values[node, 0]
        if self.outline.statistics["weight"][node] == 0:
            return "#ffffff"
        if self.outline.classes is None:
            span = self.highest[0] / 2 - self.lowest[0] / 2  # halves cannot overflow
            colour, strength = NUMBER_COLOUR, (value[0] / 2 - self.lowest[0] / 2) / span if span else 0.5
        else:
            second, first = np.sort(np.append(value, 0))[-2:]
            colour, strength = class_colour(int(value.argmax())), first - second
        return tint(colour, STRONGEST_FILL * (0.1 + 0.9 * min(strength, 1)))


def _telling_digits(lowest: float, highest: float) -> int:
    """Four significant digits, after those that all the values have in common."""
    if lowest * highest < 0 or lowest == highest:
        return 4
    return 4 + int(math.log10(max(abs(lowest), abs(highest)) / (highest - lowest)))


def _abridge(items: list[str], noun: str) -> list[str]:
    if len(items) <= MOST_ITEMS:
        return items
    return [*items[: MOST_ITEMS - 1], f"... {len(items) - MOST_ITEMS + 1:,} more {noun}"]


def _list_levels(levels: list[str]) -> list[str]:
    first, *others = _abridge(levels, "levels") or ["no level"]
    lines = [first]
    for level in others:
        lines[-1] += ","
        if text_width(lines[-1] + level) < LEVELS_LINE:
            lines[-1] += f" {level}"
        else:
            lines.append(level)
    return lines


def _wrap(lines: list[str]) -> list[str]:
    return [
        part
        for line in lines
        for part in ([line] if len(line) <= LONGEST_LINE else textwrap.wrap(shorten(line, LONGEST_NAME), LONGEST_LINE))
    ]
