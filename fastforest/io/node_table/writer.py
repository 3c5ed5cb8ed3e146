"""One tree as a CSV table with a row for each node."""

import csv
import io
import json
from typing import Any, BinaryIO

import numpy as np

from fastforest.evaluation.printing import shorten
from fastforest.io.model_file.container import VERSION
from fastforest.io.node_table.cells import CUT, EACH_LEVEL, LEVELS, SUM, Vocabulary, as_text, spread
from fastforest.io.storage.description import write_model
from fastforest.io.storage.faults import require
from fastforest.io.storage.values import Inline
from fastforest.models.base import ensemble_of
from fastforest.models.boosted import BoostedForest
from fastforest.models.forest_base import Forest
from fastforest.plot.conditions import level_sides, oblique_terms
from fastforest.plot.outline import Entry, Outline
from fastforest.tree.fields import Arrays

_LONGEST_BRANCH = 200


def write_node_table(model: Any, file: BinaryIO) -> None:
    if isinstance(model, BoostedForest):
        raise ValueError(f"A CSV table holds a single tree. Save a {type(model).__name__} under another ending.")
    if isinstance(model, Forest):
        raise ValueError(
            "A CSV table holds a single tree. Save one of the forest's trees, as in save(forest[0], path), or the "
            "whole forest under a name that does not end in .csv."
        )
    ensemble, words = ensemble_of(model), Vocabulary(vars(model))
    (tree,) = ensemble.trees
    description = {"version": VERSION, "nodes": tree.node_count} | write_model(model, Inline())
    arrays, rows = tree.arrays(), {}
    for entry in Outline(ensemble, tree).walk(None):
        test = _test_cells(arrays, entry.node, tree.n_levels, tree.missing == "learned", words) if entry.split else {}
        rows[entry.node] = _place_cells(entry) | test | _number_cells(arrays, entry.node, test.get("threshold"), words)
    rows[0] |= spread("model", json.dumps(description))

    split_arrays = "split", "feature", "threshold", "missing", "left", "right"
    headings = dict.fromkeys(["node", "parent", "branch", *words.predictions, *split_arrays, *words.numbers])
    others = dict.fromkeys(heading for row in rows.values() for heading in row if heading not in headings)
    headings |= dict.fromkeys(sorted(others, key=lambda heading: (heading[:5] == "model", heading[:5] == "exact")))
    text = io.StringIO()
    # Quotes keep a name whole in a spreadsheet that also splits at semicolons.
    table = csv.DictWriter(text, list(headings), quoting=csv.QUOTE_NONNUMERIC)
    table.writeheader()
    table.writerows(rows[node] for node in range(tree.node_count))
    file.write(text.getvalue().encode("utf-8-sig"))  # Without the byte order mark, Excel assumes a local encoding.


def _place_cells(entry: Entry) -> dict[str, Any]:
    if entry.branch is None:
        return {"node": entry.node}
    rule = entry.branch.text(entry.subject)
    return {"node": entry.node, "parent": entry.parent, "branch": as_text(shorten(rule, _LONGEST_BRANCH))}


def _number_cells(arrays: Arrays, node: int, threshold: Any, words: Vocabulary) -> dict[str, Any]:
    numbers = [arrays[name][node].item() for name in ("n_samples", "weight", "impurity")]
    for headings, value in zip(words.values, arrays["value"][node], strict=True):
        numbers += value[: len(headings)].tolist()
    cells = dict(zip(words.numbers, numbers, strict=True))
    for heading, names, shares in zip(words.predictions, words.classes, arrays["value"][node], strict=False):
        cells[heading] = as_text(names.texts[shares.argmax()])
    if threshold == -np.inf:
        cells["threshold"] = as_text("-inf")
    return cells | spread("exact", json.dumps([*numbers, threshold]))


def _test_cells(arrays: Arrays, node: int, n_levels: np.ndarray, routes_missing: bool, words: Vocabulary) -> dict:
    column = int(arrays["feature"][node])
    cells = {name: arrays[name][node].item() for name in ("left", "right")}
    cells["feature"] = as_text(words.features.texts[column])
    if arrays["many_way"][node]:
        return cells | {"split": EACH_LEVEL}
    if routes_missing:
        cells["missing"] = "left" if arrays["missing_left"][node] else "right"
    threshold = arrays["threshold"][node].item()
    if terms := oblique_terms(arrays, node):
        pairs = [[weight, words.features.texts[j]] for j, weight in terms]
        return cells | {"split": SUM, "threshold": threshold} | _list_cells("terms", pairs)
    if not n_levels[column]:
        return cells | {"split": CUT, "threshold": threshold}

    sides = level_sides(arrays, node, n_levels[column], routes_missing)[:, :-1]
    require(sides.any(axis=0).all(), "A CSV table cannot hold a level that takes neither branch.")
    for heading, side in zip(("left levels", "right levels"), sides, strict=True):
        cells |= _list_cells(heading, [words.levels(column).texts[code] for code in np.flatnonzero(side)])
    return cells | {"split": LEVELS}


def _list_cells(heading: str, items: list) -> dict[str, str]:
    return spread(heading, json.dumps(items, ensure_ascii=False))
