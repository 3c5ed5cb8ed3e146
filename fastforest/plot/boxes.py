"""What a picture of a tree shows for each node. Unlike the rules, it abridges what would not fit in a box."""

import math
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastforest.evaluation.printing import shorten, text_width
from fastforest.grow.criteria import CRITERIA
from fastforest.models.base import ensemble_of
from fastforest.models.registry import stored_parts
from fastforest.plot.colours import NUMBER_COLOUR, class_colour, tint
from fastforest.plot.conditions import AT_MOST, BELOW, Branch, format_float
from fastforest.plot.outline import Outline, OutlineNode, percent, pick_tree

MAX_LISTED_CLASSES = 3
MAX_ITEMS = 8  # A longer list of levels, oblique terms or outputs is abridged.
LONGEST_NAME, LONGEST_LINE, LONGEST_LINE_OF_LEVELS = 150, 50, 22
STRONGEST_FILL = 0.7  # Black text is hard to read on a stronger colour.


class Box(NamedTuple):
    """One node of a picture. `edge`, `heading` and `details` are lines of text."""

    node: int
    parent: int
    depth: int
    edge: list[str]  # the label of the edge from the parent
    heading: list[str]
    details: list[str]
    fill: str
    hides_nodes: bool


class Boxes:
    """The boxes of one tree. `symbols` replaces relations such as "<=", and `options` are those of `Outline`."""

    def __init__(
        self, model: Any, caller: str, tree_index: int | None, symbols: dict[str, str], **options: Any
    ) -> None:
        ensemble = ensemble_of(model)
        ensemble.refuse(caller, weighted_sum=True)
        if stored_parts(model) == "estimators_" and tree_index is None:
            last = len(ensemble.trees) - 1
            raise ValueError(f"A forest needs tree_index, from 0 to {last}, to say which tree to show.")
        self.outline, self.symbols = Outline(ensemble, pick_tree(ensemble, tree_index), **options), symbols
        self.impurity_name = CRITERIA[model.criterion if ensemble.is_cart else "entropy"].impurity_label
        self.value_digits = self.outline.digits
        if self.outline.classes is None:
            numbers = self.outline.tree.value[:, :, 0]
            self.lowest, self.highest = numbers.min(axis=0).tolist(), numbers.max(axis=0).tolist()
            self.value_digits = self.value_digits or max(map(_digits_to_show, self.lowest, self.highest))

    def walk(self, max_depth: int | None) -> Iterator[Box]:
        for entry in self.outline.walk(max_depth):
            yield Box(
                node=entry.node,
                parent=entry.parent,
                depth=entry.depth,
                edge=[] if entry.branch is None else _wrap(self._edge(entry.branch)),
                heading=_wrap(_abridge(entry.split.subject, "terms") if entry.split else self._predictions(entry.node)),
                details=_wrap(self._details(entry)),
                fill=self._fill(entry.node),
                hides_nodes=entry.n_hidden > 0,
            )

    def _edge(self, branch: Branch) -> list[str]:
        if branch.relation in AT_MOST + BELOW:
            lines = [f"{self.symbols.get(branch.relation, branch.relation)} {branch.values[0]}"]
        else:
            lines = ["any other level"] if branch.relation == "not in" else _list_levels(branch.values)
        return lines + ["or missing"] * branch.takes_missing

    def _predictions(self, node: int) -> list[str]:
        predictions = self.outline.predictions(node, self.value_digits)
        if len(predictions) == 1:
            return predictions
        return _abridge([f"y{output}: {text}" for output, text in enumerate(predictions)], "outputs")

    def _details(self, entry: OutlineNode) -> list[str]:
        outline, node = self.outline, entry.node
        lines, impurity = outline.sizes(node), outline.tree.impurity[node]
        if impurity > 0:
            lines.append(f"{self.impurity_name} {format_float(impurity, 3)}")
        if outline.classes is None or len(outline.classes) > 1:
            if entry.split:
                lines += [f"value {line}" if outline.tree.n_outputs == 1 else line for line in self._predictions(node)]
        elif outline.tree.weight[node] > 0:
            probabilities = outline.value(node)[0]
            codes = [
                code
                for code in np.argsort(-probabilities, kind="stable")[:MAX_LISTED_CLASSES]
                if probabilities[code] > 0
            ]
            if entry.split or len(codes) > 1:
                lines += [f"{shorten(outline.classes[0][code])}: {percent(probabilities[code])}" for code in codes]
        return lines + [f"... {entry.n_hidden:,} more nodes"] * (entry.n_hidden > 0)

    def _fill(self, node: int) -> str:
        """The colour follows the first output. It is stronger the more a class leads, or the higher a number is."""
        value = self.outline.value(node)[0]
        if self.outline.tree.weight[node] == 0:
            return "#ffffff"
        if self.outline.classes is None:
            span = self.highest[0] / 2 - self.lowest[0] / 2  # The difference of halves cannot overflow.
            colour, strength = NUMBER_COLOUR, (value[0] / 2 - self.lowest[0] / 2) / span if span else 0.5
        else:
            second, first = np.sort(np.append(value, 0))[-2:]
            colour, strength = class_colour(int(value.argmax())), first - second
        return tint(colour, STRONGEST_FILL * (0.1 + 0.9 * min(strength, 1)))


def _digits_to_show(lowest: float, highest: float) -> int:
    """Four significant digits, after those that all the values have in common."""
    if lowest * highest < 0 or lowest == highest:
        return 4
    return 4 + int(math.log10(max(abs(lowest), abs(highest)) / (highest - lowest)))


def _abridge(items: list[str], noun: str) -> list[str]:
    if len(items) <= MAX_ITEMS:
        return items
    return [*items[: MAX_ITEMS - 1], f"... {len(items) - MAX_ITEMS + 1:,} more {noun}"]


def _list_levels(levels: list[str]) -> list[str]:
    first, *others = _abridge(levels, "levels") or ["no level"]
    lines = [first]
    for level in others:
        lines[-1] += ","
        if text_width(lines[-1] + level) < LONGEST_LINE_OF_LEVELS:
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
