"""One tree as a CSV table with a row for each node."""

import csv
import io
import json
from typing import Any, BinaryIO

import numpy as np

from fastforest.evaluation.printing import shorten
from fastforest.io.model_file.container import VERSION
from fastforest.io.node_table.cells import CUT, EACH_LEVEL, LEVELS, SUM, TableNames, as_text, split_long_cell
from fastforest.io.storage.description import write_model
from fastforest.io.storage.errors import require
from fastforest.io.storage.values import InlineArrays
from fastforest.models.base import ensemble_of
from fastforest.models.registry import stored_parts
from fastforest.plot.conditions import level_sides, oblique_terms
from fastforest.plot.outline import Outline, OutlineNode
from fastforest.tree.fields import Arrays

_LONGEST_BRANCH = 200


def write_node_table(model: Any, file: BinaryIO) -> None:
    if stored_parts(model) != "tree_":
        is_forest = stored_parts(model) == "estimators_"
        subject = "forest" if is_forest else type(model).__name__
        advice = ", or one of its trees, as in save(forest[0], path)" if is_forest else ""
        raise ValueError(f"A CSV table holds a single tree. Save a {subject} under another ending than .csv{advice}.")
    ensemble, naming = ensemble_of(model), TableNames(vars(model))
    (tree,) = ensemble.trees
    description = {"version": VERSION, "nodes": tree.node_count} | write_model(model, InlineArrays())
    arrays, rows = tree.arrays(), {}
    for entry in Outline(ensemble, tree).walk(None):
        split = (
            _split_cells(arrays, entry.node, tree.n_levels, tree.missing == "learned", naming) if entry.split else {}
        )
        rows[entry.node] = (
            _position_cells(entry) | split | _number_cells(arrays, entry.node, split.get("threshold"), naming)
        )
    rows[0] |= split_long_cell("model", json.dumps(description))

    split_headings = "split", "feature", "threshold", "missing", "left", "right"
    headings = dict.fromkeys(["node", "parent", "branch", *naming.predictions, *split_headings, *naming.numbers])
    others = dict.fromkeys(heading for row in rows.values() for heading in row if heading not in headings)
    headings |= dict.fromkeys(sorted(others, key=lambda heading: (heading[:5] == "model", heading[:5] == "exact")))
    text = io.StringIO()
    # Quotes keep a name whole in a spreadsheet that also splits at semicolons.
    table = csv.DictWriter(text, list(headings), quoting=csv.QUOTE_NONNUMERIC)
    table.writeheader()
    table.writerows(rows[node] for node in range(tree.node_count))
    file.write(text.getvalue().encode("utf-8-sig"))  # Without the byte order mark, Excel assumes a local encoding.


def _position_cells(entry: OutlineNode) -> dict[str, Any]:
    if entry.branch is None:
        return {"node": entry.node}
    rule = entry.branch.text(entry.subject)
    return {"node": entry.node, "parent": entry.parent, "branch": as_text(shorten(rule, _LONGEST_BRANCH))}


def _number_cells(arrays: Arrays, node: int, threshold: Any, naming: TableNames) -> dict[str, Any]:
    numbers = [arrays[name][node].item() for name in ("n_samples", "weight", "impurity")]
    for headings, value in zip(naming.values, arrays["value"][node], strict=True):
        numbers += value[: len(headings)].tolist()
    cells = dict(zip(naming.numbers, numbers, strict=True))
    for heading, names, probabilities in zip(naming.predictions, naming.classes, arrays["value"][node], strict=False):
        cells[heading] = as_text(names.texts[probabilities.argmax()])
    if threshold == -np.inf:
        cells["threshold"] = as_text("-inf")
    return cells | split_long_cell("exact", json.dumps([*numbers, threshold]))


def _split_cells(arrays: Arrays, node: int, n_levels: np.ndarray, routes_missing: bool, naming: TableNames) -> dict:
    column = int(arrays["feature"][node])
    cells = {name: arrays[name][node].item() for name in ("left", "right")}
    cells["feature"] = as_text(naming.features.texts[column])
    if arrays["many_way"][node]:
        return cells | {"split": EACH_LEVEL}
    if routes_missing:
        cells["missing"] = "left" if arrays["missing_left"][node] else "right"
    threshold = arrays["threshold"][node].item()
    if terms := oblique_terms(arrays, node):
        pairs = [[weight, naming.features.texts[j]] for j, weight in terms]
        return cells | {"split": SUM, "threshold": threshold} | _list_cells("terms", pairs)
    if not n_levels[column]:
        return cells | {"split": CUT, "threshold": threshold}

    sides = level_sides(arrays, node, n_levels[column], routes_missing)[:, :-1]
    require(sides.any(axis=0).all(), "A CSV table cannot hold a level that takes neither branch.")
    for heading, side in zip(("left levels", "right levels"), sides, strict=True):
        cells |= _list_cells(heading, [naming.levels(column).texts[code] for code in np.flatnonzero(side)])
    return cells | {"split": LEVELS}


def _list_cells(heading: str, items: list) -> dict[str, str]:
    return split_long_cell(heading, json.dumps(items, ensure_ascii=False))
