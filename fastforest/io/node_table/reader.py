"""A tree from its node table, also after a spreadsheet has saved that again."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from fastforest.io.model_file.container import check_version
from fastforest.io.node_table.cells import CUT, EACH_LEVEL, LEVELS, SUM, TableNames, join_long_cell, key_of, read_number
from fastforest.io.storage.description import TreeBuilder, read_model
from fastforest.io.storage.errors import UnreadableFile, is_count, require
from fastforest.io.storage.values import InlineArrays
from fastforest.tree.fields import STRUCTURE
from fastforest.tree.tree import Tree

_HEADER_LINES = 50  # how far down the header may stand, below titles and notes
_NEEDED = ["node", "parent", "split", "feature", "threshold", "missing", "left", "right", "exact", "model"]


class Row(NamedTuple):
    line: int
    cells: dict[str, str]  # by the key of the heading
    has_decimal_comma: bool

    def text(self, heading: str) -> str:
        return self.cells.get(heading, "")

    def number(self, heading: str, exact: float | None = None) -> float:
        return read_number(heading, self.text(key_of(heading)), exact, self.has_decimal_comma)

    def count(self, heading: str) -> int:
        number = self.number(heading)
        require(number.is_integer() and 0 <= number < 2**31, f"{heading} is {self.text(heading)}, not a node's number")
        return int(number)

    def json(self, heading: str) -> Any:
        try:
            return json.loads(join_long_cell(heading, self.cells))
        except json.JSONDecodeError:
            raise ValueError(f"the cell under {heading!r} is empty, cut short or changed") from None

    @contextmanager
    def errors_naming_line(self) -> Iterator[None]:
        try:
            yield
        except UnreadableFile:
            raise
        except ValueError as error:
            raise ValueError(f"in line {self.line}, {error}") from None


def read_node_table(file: BinaryIO) -> Any:
    headings, rows = _read_rows(file)
    _check_headings(headings, _NEEDED)
    described = [row for row in rows if row.text("model")]
    require(described, "no row has the model's description, which node 0 keeps under 'model'")
    with described[0].errors_naming_line():
        description = described[0].json("model")
        check_version(description["version"])
        model, fitted = read_model(description, InlineArrays())
    require(fitted["n_outputs_"] <= len(headings), "it has fewer columns than the model has outputs")
    naming, builder = TableNames(fitted), TreeBuilder.of(model, fitted)
    _check_headings(headings, [*naming.predictions, *naming.numbers])

    rows, nodes = _in_order(rows, description["nodes"]), _NodeCollector(builder, naming)
    for row in rows:
        with row.errors_naming_line():
            nodes.add(row)
    tree = nodes.tree()
    for row, parent in zip(rows[1:], tree.ancestry()[0][1:], strict=True):
        with row.errors_naming_line():
            require(
                row.count("parent") == parent, f"parent is {row.text('parent')}, but left and right make it {parent}"
            )
    return model._become_fitted(fitted | {"tree_": tree})


def _read_rows(file: BinaryIO) -> tuple[list[str], list[Row]]:
    try:
        lines = list(io.StringIO(file.read().decode("utf-8-sig"), newline=""))
    except UnicodeDecodeError:
        raise UnreadableFile('is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8"') from None
    start, delimiter = _find_header(lines)
    table, rows = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True), []
    try:
        headings = list(map(key_of, next(table)))
        for cells in table:
            if any(texts := [cell.strip() for cell in cells]):
                line = start + table.line_num
                require(not any(texts[len(headings) :]), f"line {line} has more cells than the header")
                rows.append(Row(line, dict(zip(headings, texts, strict=False)), delimiter != ","))
    except csv.Error as error:
        raise ValueError(f"line {start + table.line_num} is not CSV ({error})") from None
    return headings, rows


def _find_header(lines: list[str]) -> tuple[int, str]:
    for number, line in enumerate(lines[:_HEADER_LINES]):
        for delimiter in ",;\t|":
            if len({key_of(cell.strip().strip('"')) for cell in line.split(delimiter)}.intersection(_NEEDED)) > 2:
                return number, delimiter
    raise UnreadableFile("is not a node table: it has no header with the columns node, parent, split and so on")


def _check_headings(headings: list[str], needed: list[str]) -> None:
    counts = Counter(headings)
    for heading in needed:
        require(counts[key_of(heading)], f"it has no column {heading!r}")
        require(counts[key_of(heading)] == 1, f"it has more than one column {heading!r}")


def _in_order(rows: list[Row], n_nodes: int) -> list[Row]:
    require(is_count(n_nodes, 1), "its number of nodes is wrong")
    by_node: dict[int, Row] = {}
    for row in rows:
        with row.errors_naming_line():
            node = row.count("node")
            require(node < n_nodes, f"node is {node}, but the tree was saved with {n_nodes} nodes")
            require(by_node.setdefault(node, row) is row, f"node {node} appears again, after line {by_node[node].line}")
    if len(by_node) < n_nodes:
        absent = next(node for node in range(n_nodes) if node not in by_node)
        raise UnreadableFile(f"is cut short: it has {len(by_node)} of its {n_nodes} nodes, and lacks node {absent}")
    return [by_node[node] for node in range(n_nodes)]


class _NodeCollector:
    """Collects a tree's arrays, row by row."""

    _LEAF = {name: field.at_leaf for name, field in STRUCTURE.items() if field.at_leaf is not None}

    def __init__(self, builder: TreeBuilder, naming: TableNames) -> None:
        self.builder, self.naming = builder, naming
        self.records: list[dict[str, Any]] = []
        self.positions: list[int] = []
        self.terms: list[tuple[float, int]] = []

    def add(self, row: Row) -> None:
        headings = self.naming.numbers
        require("exact" in row.cells, "the row is cut short")
        exact = row.json("exact") if row.text("exact") else [None] * (len(headings) + 1)
        require(len(exact) == len(headings) + 1, "the cell under 'exact' is changed")
        n_samples, weight, impurity, *numbers = map(row.number, headings, exact)
        require(0 <= n_samples < 2**53 and n_samples % 1 == 0, "samples is not a count")
        record = {"n_samples": n_samples, "weight": weight, "impurity": impurity, "value": self._value(row, numbers)}
        if row.text("split") or row.text("left") or row.text("right"):
            record |= self._read_split(row, exact[-1])
        self.records.append(self._LEAF | record | {"oblique_start": len(self.terms)})

    def tree(self) -> Tree:
        arrays = {name: np.array([record[name] for record in self.records]) for name in self.records[0]}
        arrays["level_position"] = np.array(self.positions, np.int32)
        arrays["oblique_start"] = np.append(0, arrays["oblique_start"])
        arrays["oblique_weight"], arrays["oblique_feature"] = np.reshape(self.terms, (-1, 2)).T
        for name, items in (("level_start", self.positions), ("oblique_start", self.terms)):
            if not items:
                del arrays[name]
        return self.builder.tree(arrays)

    def _value(self, row: Row, numbers: list[float]) -> np.ndarray:
        widths = list(map(len, self.naming.values))
        value = np.zeros((len(widths), max(widths)))
        value[np.arange(max(widths)) < np.array(widths)[:, None]] = numbers
        for heading, names, probabilities in zip(self.naming.predictions, self.naming.classes, value, strict=False):
            require(probabilities.min() >= 0 and abs(probabilities.sum() - 1) < 1e-3, "the shares do not add up to 1")
            winner = names.texts[probabilities.argmax()]
            require(
                key_of(row.text(heading)) in (key_of(winner), key_of(f"{winner}.0")),
                f"{heading} is {row.text(heading)!r:.80}, but the highest share, which decides, is that of {winner!r}",
            )
        return value

    def _read_split(self, row: Row, exact_threshold: float | None) -> dict[str, Any]:
        kind, side = key_of(row.text("split")), key_of(row.text("missing"))
        require(kind in (CUT, LEVELS, EACH_LEVEL, SUM), f"split is {kind!r:.80}, not cut, levels, each level or sum")
        column = self.naming.features.find(row.text("feature"))
        split = {
            "left": row.count("left"),
            "right": row.count("right"),
            "feature": column,
            "missing_left": side == "left",
        }
        is_categorical = self.builder.n_levels[column] > 0
        require(kind == SUM or is_categorical == (kind != CUT), f"a split by {kind!r} does not suit its feature")
        if kind == EACH_LEVEL:
            return split | {"many_way": True}
        if self.builder.missing == "learned":
            require(side in ("left", "right"), f"missing is {side!r:.80}, not left or right")
        if kind == LEVELS:
            return split | {"threshold": 0.5, "level_start": self._add_levels(row, column)}
        if kind == SUM:
            require(terms := row.json("terms"), "a sum needs terms")
            self.terms += [(float(weight), self.naming.features.find(name)) for weight, name in terms]
        return split | {"threshold": row.number("threshold", exact_threshold)}

    def _add_levels(self, row: Row, column: int) -> int:
        names, start = self.naming.levels(column), len(self.positions)
        left, right = ([names.find(text) for text in row.json(f"{side} levels")] for side in ("left", "right"))
        require(sorted(left + right) == list(range(len(names.texts))), "each level must be listed on one side, once")
        self.positions += np.isin(np.arange(len(names.texts)), right).tolist()
        return start
