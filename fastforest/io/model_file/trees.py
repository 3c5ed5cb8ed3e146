"""Trees in a model file: in their compact form where they have one, and else node by node."""

from typing import Any

import numpy as np

from fastforest.io.model_file.ragged import blocks, read_ragged, write_ragged
from fastforest.io.model_file.shape_bits import bits_to_children, children_to_bits
from fastforest.io.storage.description import TreeBuilder
from fastforest.io.storage.errors import require
from fastforest.io.storage.values import ArraySink, ArraySource
from fastforest.jit.decorators import frozen
from fastforest.predict.ensemble import Ensemble
from fastforest.tree.checks import check_compact
from fastforest.tree.compact import NO_LEAVES, CompactTree
from fastforest.tree.fields import FIELDS, LEAF_TYPES, SPLIT_TYPES, Arrays, LeafArrays, split_arrays_in
from fastforest.tree.tree import Tree

_BY_NODE = "nodes"
_NODE_TYPES = {name: field.dtype for name, field in FIELDS.items()}
_COMPACT_TYPES = {"shape": np.bool_, "child": np.int32, **SPLIT_TYPES._asdict(), **LEAF_TYPES._asdict()}
_COMPACT_TYPES["n_entries"] = _COMPACT_TYPES.pop("start")  # Differences of starts fit a narrower type.


def write_trees(ensemble: Ensemble, sink: ArraySink) -> list[dict[str, Any]]:
    trees = ensemble.trees
    forms = [_BY_NODE if tree.compact is None else tree.compact.measure for tree in trees]
    entries = []
    for block in blocks([tree.node_count for tree in trees], forms):
        records, form = [], forms[block.start]
        for tree in trees[block]:
            if tree.compact is not None:  # What would not load must not be saved.
                check_compact(tree.compact, tree.n_levels, tree.classes_per_output, ensemble.n_outputs)
            records.append(tree.arrays() if tree.compact is None else _stored_arrays(tree.compact))
        entries.append({"form": form, "arrays": write_ragged(records, _types_of(form), sink)})
    return entries


def read_trees(entries: list[dict[str, Any]], builder: TreeBuilder, source: ArraySource) -> list[Tree]:
    trees = []
    for entry in entries:
        form = entry["form"]
        require(form == _BY_NODE or builder.missing == "learned", "a tree's form does not suit its model")
        for arrays in read_ragged(entry["arrays"], _types_of(form), source):
            trees.append(builder.tree(arrays) if form == _BY_NODE else _compact_tree(arrays, form, builder))
    return trees


def _types_of(form: str) -> dict[str, Any]:
    return _NODE_TYPES if form == _BY_NODE else _COMPACT_TYPES


def _stored_arrays(compact: CompactTree) -> Arrays:
    child, leaves = frozen(compact.child), compact.leaves
    shape, stack = np.empty(len(child), bool), np.empty(len(child) + 2, np.int32)
    arrays = {"shape": shape} if children_to_bits(child, shape, stack) else {"child": child}
    arrays |= compact.split_arrays._asdict() | leaves._asdict() | {"n_entries": np.diff(leaves.start)}
    return arrays | ({"value": compact.value, "impurity": compact.impurity} if compact.measure == "stored" else {})


def _compact_tree(arrays: Arrays, measure: str, builder: TreeBuilder) -> Tree:
    child, split_arrays = _read_children(arrays["shape"], arrays["child"]), split_arrays_in(arrays)
    leaves: LeafArrays = NO_LEAVES._replace(n_samples=arrays["n_samples"], weight=arrays["weight"])
    value, impurity = arrays["value"], arrays["impurity"]
    if measure == "stored":
        compact = CompactTree(child, split_arrays, leaves, measure, builder.shape_values(value, len(child)), impurity)
    elif builder.n_classes is None:
        compact = CompactTree(child, split_arrays, leaves._replace(value=value, impurity=impurity), measure)
    else:
        start = np.zeros(len(arrays["n_entries"]) + 1, np.int32)
        np.add.accumulate(arrays["n_entries"], out=start[1:])
        compact = CompactTree(
            child, split_arrays, leaves._replace(start=start, column=arrays["column"], value=value), measure
        )
    check_compact(compact, builder.n_levels, builder.n_classes, builder.n_outputs)
    return Tree.from_compact(compact, builder.n_levels, builder.n_classes)


def _read_children(shape: np.ndarray, child: np.ndarray) -> np.ndarray:
    if len(shape):
        require(len(shape) % 2 == 1 and len(shape) < 2**31 - 2, "a two-way tree needs an odd number of nodes")
        child = np.empty(len(shape), np.int32)
        require(
            bits_to_children(shape, child, np.empty(len(shape) + 2, np.int32)), "a tree's shape is not that of a tree"
        )
    return child
