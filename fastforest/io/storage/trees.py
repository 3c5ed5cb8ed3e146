"""Trees in a model file: in their compact form where they have one, and else node by node."""

from typing import Any, NamedTuple

import numpy as np

from fastforest.io.storage.compact_checks import check_compact
from fastforest.io.storage.faults import require
from fastforest.io.storage.links import is_linked, link_shape, trace_shape
from fastforest.io.storage.ragged import blocks, read_ragged, write_ragged
from fastforest.io.storage.values import Sink, Source
from fastforest.jit.decorators import frozen
from fastforest.tree.compact import NO_LEAVES, TEST_TYPES, Arrays, Compact
from fastforest.tree.fields import Leaves, Tests
from fastforest.tree.tree import STATISTICS, STRUCTURE, Tree

_BY_NODE = "nodes"
_NODE_TYPES = STRUCTURE | STATISTICS
_COMPACT_TYPES = {
    "shape": np.bool_,
    "child": np.int32,
    **TEST_TYPES._asdict(),
    "n_samples": np.int32,
    "weight": np.float64,
    "n_entries": np.int32,
    "column": np.int32,
    "value": np.float64,
    "impurity": np.float64,
}


class Traits(NamedTuple):
    """What all trees of a model have in common."""

    n_levels: np.ndarray
    n_classes: np.ndarray | None
    n_outputs: int
    missing: str

    @classmethod
    def of(cls, model: Any, fitted: dict[str, Any]) -> "Traits":
        n_classes = frozen(np.atleast_1d(fitted["n_classes_"]), np.intp) if "n_classes_" in fitted else None
        missing = getattr(model, "_missing", "learned")
        require(missing == "learned" or fitted["n_outputs_"] == 1, "ID3 and C4.5 have one output")
        return cls(fitted["schema_"].n_levels, n_classes, fitted["n_outputs_"], missing)

    def check(self, tree: Tree) -> None:
        """Refuse a tree that would not load, as after an edit of `tree_` or `estimators_`."""
        if not (
            np.array_equal(tree.n_levels, self.n_levels)
            and (tree.n_outputs, tree.missing) == (self.n_outputs, self.missing)
            and np.array_equal(tree._n_classes, self.n_classes)  # type: ignore[arg-type]
        ):
            raise ValueError("The model holds a tree that was fitted on other columns or classes.")
        if tree._compact is not None:
            check_compact(tree._compact, self.n_levels, self.n_classes, self.n_outputs)

    def shape_values(self, value: np.ndarray, n_nodes: int) -> np.ndarray:
        width = 1 if self.n_classes is None else int(self.n_classes.max())
        require(value.size == n_nodes * self.n_outputs * width, "a tree needs a value for each node")
        return value.reshape(n_nodes, self.n_outputs, width)

    def tree(self, arrays: Arrays) -> Tree:
        """A checked tree from arrays by node."""
        arrays = arrays | {"value": self.shape_values(arrays["value"], len(arrays["left"]))}
        return Tree(n_levels=self.n_levels, n_classes=self.n_classes, missing=self.missing, **arrays)


def write_trees(trees: list[Tree], traits: Traits, sink: Sink) -> list[dict[str, Any]]:
    forms = [_BY_NODE if tree._compact is None else tree._compact.measure for tree in trees]
    entries = []
    for block in blocks([tree.node_count for tree in trees], forms):
        records, form = [], forms[block.start]
        for tree in trees[block]:
            traits.check(tree)
            records.append(tree.arrays() if tree._compact is None else _take_apart(tree._compact))
        entries.append({"form": form, "arrays": write_ragged(records, _types_of(form), sink)})
    return entries


def read_trees(entries: list[dict[str, Any]], traits: Traits, source: Source) -> list[Tree]:
    trees = []
    for entry in entries:
        form = entry["form"]
        require(form == _BY_NODE or traits.missing == "learned", "a tree's form does not suit its model")
        for arrays in read_ragged(entry["arrays"], _types_of(form), source):
            trees.append(traits.tree(arrays) if form == _BY_NODE else _compact_tree(arrays, form, traits))
    return trees


def _types_of(form: str) -> dict[str, Any]:
    return _NODE_TYPES if form == _BY_NODE else _COMPACT_TYPES


def _take_apart(compact: Compact) -> Arrays:
    child, leaves = frozen(compact.child), compact.leaves
    shape, stack = np.empty(len(child), bool), np.empty(len(child) + 2, np.int32)
    arrays = {"shape": shape} if trace_shape(child, shape, stack) else {"child": child}
    arrays |= compact.tests._asdict() | leaves._asdict() | {"n_entries": np.diff(leaves.start)}
    return arrays | ({"value": compact.value, "impurity": compact.impurity} if compact.measure == "stored" else {})


def _compact_tree(arrays: Arrays, measure: str, traits: Traits) -> Tree:
    child, tests = _read_links(arrays["shape"], arrays["child"]), Tests(*(arrays[name] for name in Tests._fields))
    leaves: Leaves = NO_LEAVES._replace(n_samples=arrays["n_samples"], weight=arrays["weight"])
    value, impurity = arrays["value"], arrays["impurity"]
    if measure == "stored":
        compact = Compact(child, tests, leaves, measure, traits.shape_values(value, len(child)), impurity)
    elif traits.n_classes is None:
        compact = Compact(child, tests, leaves._replace(value=value, impurity=impurity), measure)
    else:
        start = np.zeros(len(arrays["n_entries"]) + 1, np.int32)
        np.add.accumulate(arrays["n_entries"], out=start[1:])
        compact = Compact(child, tests, leaves._replace(start=start, column=arrays["column"], value=value), measure)
    check_compact(compact, traits.n_levels, traits.n_classes, traits.n_outputs)
    return Tree._from_compact(compact, traits.n_levels, traits.n_classes)


def _read_links(shape: np.ndarray, child: np.ndarray) -> np.ndarray:
    n_nodes = len(shape) or len(child)
    require(n_nodes % 2 == 1 and n_nodes < 2**31 - 2, "a two-way tree needs an odd number of nodes")
    if len(shape):
        child = np.empty(n_nodes, np.int32)
        require(link_shape(shape, child, np.empty(n_nodes + 2, np.int32)), "a tree's shape is not that of a tree")
    else:
        require(is_linked(child, np.zeros(n_nodes, bool)), "a node has no parent or two, or comes before its parent")
    return child
