"""The one validator: it checks that arrays from outside form a tree that no kernel can read past."""

from typing import Any

import numpy as np

from fastforest.jit.decorators import frozen, kernel
from fastforest.jit.pointers import choose
from fastforest.tree.compact import CompactTree
from fastforest.tree.fields import FIELDS, LEAF, Arrays, SplitArrays, split_arrays_in
from fastforest.tree.leaves import LEAF_MODELS


def _require(condition: Any, problem: str) -> None:
    if not (condition.all() if isinstance(condition, np.ndarray) else condition):
        raise ValueError(f"These arrays are not a tree: {problem}.")


def lies_in(array: np.ndarray, least: float, beyond: float) -> bool:
    """Whether `least <= item < beyond` for every item. NaN fails the test."""
    return not array.size or bool(array.min() >= least and array.max() < beyond)


def own_array(name: str, given: Any, dtype: Any) -> np.ndarray:
    """A read-only copy, which its maker cannot change after the checks."""
    given = np.asarray(given)
    with np.errstate(invalid="ignore"):
        array = given.astype(dtype, order="C")
    if array.dtype.kind == "i" and array.dtype != given.dtype:
        _require(array == given, f"{name} holds a number that is no {array.dtype}")
    return frozen(array)


def check_arrays(arrays: Arrays, n_levels: np.ndarray, n_classes: np.ndarray | None, missing: str) -> None:
    """Check a tree that is given node by node."""
    left, right = arrays["left"], arrays["right"]
    _require(missing in ("learned", "stop", "share"), f"missing={missing!r} is unknown")
    _require(n_levels.ndim == 1 and n_levels.size and n_levels.min() >= 0, "n_levels needs a count for each column")
    _require(left.ndim == 1 and left.size, "there is no root")
    for name, field in FIELDS.items():
        _require(arrays[name].shape == left.shape or not field.is_by_node, f"{name} needs one entry a node")
    _check_values(arrays["value"], len(left), n_classes)
    _require(lies_in(arrays["weight"], 0, np.inf), "a weight is negative or not finite")

    splits = np.flatnonzero(left != LEAF)
    first, last = left[splits].astype(np.int64), right[splits].astype(np.int64)
    _require(right[left == LEAF] == LEAF, "a leaf has a right child")
    _require((splits < first) & (first <= last), "children must follow their parent")
    order = np.argsort(first)
    _require(np.append(first[order], len(left)) == np.append(1, last[order] + 1), "a node has no parent, or two")
    split_arrays, many_way = split_arrays_in(arrays), arrays["many_way"][splits]
    _require(lies_in(split_arrays.feature[splits], 0, len(n_levels)), "a split tests a column that does not exist")
    n_children = np.where(many_way, n_levels[split_arrays.feature[splits]], 2)
    _require(last - first + 1 == n_children, "a split has the wrong number of children")
    _require(missing != "learned" or not many_way.any(), "a many-way split has no side for missing values")

    _check_splits(split_arrays, splits[~many_way], n_levels)
    if len(split_arrays.level_start):
        _require(split_arrays.level_start[splits[many_way]] == -1, "a many-way split has no positions")
    n_terms = np.diff(split_arrays.oblique_start)[splits[~many_way]].sum() if len(split_arrays.oblique_start) else 0
    _require(n_terms == len(split_arrays.oblique_feature), "only two-way splits have terms")


def check_compact(compact: CompactTree, n_levels: np.ndarray, n_classes: np.ndarray | None, n_outputs: int) -> None:
    """Check a compact tree whose arrays have the right types. All but `value` are flat."""
    child, split_arrays, leaves, measure, value, impurity = compact
    n_leaves = len(child) // 2 + 1
    _require(len(child) % 2 and len(child) < 2**31 - 2, "a two-way tree needs an odd number of nodes")
    _require(is_linked(frozen(child), np.zeros(len(child), bool)), "a node has no parent or two, or precedes it")
    lengths = {len(split_arrays.feature), len(split_arrays.threshold), len(split_arrays.missing_left)}
    _require(lengths == {n_leaves - 1}, "a tree needs a test for each split")
    _check_splits(split_arrays, slice(None), n_levels)
    _require(len(leaves.n_samples) == len(leaves.weight) == n_leaves, "a tree needs a size for each leaf")
    _require(leaves.n_samples.min() >= 0 and lies_in(leaves.weight, 0, np.inf), "a leaf's size is out of range")
    if measure == "stored":
        _require(len(impurity) == len(child), "a tree needs an impurity for each node")
        return _check_values(value, len(child), n_classes)
    model = LEAF_MODELS.get(measure)
    suits_task = model is not None and (model.has_classes, model.n_outputs) == (n_classes is not None, n_outputs)
    _require(suits_task, "a tree's form does not suit its model")
    weight = leaves.weight
    if LEAF_MODELS[measure].has_empty_leaves:  # Only a right child may be empty, so that every split has weight.
        weight = weight[~child[(child < 0) & (np.arange(len(child)) % 2 == (len(child) > 1))]]
    _require((weight > 0).all(), "a leaf has no weight")
    for condition, problem in LEAF_MODELS[measure].conditions(leaves, 1 if n_classes is None else n_classes[0]):
        _require(condition, problem)


def _check_values(value: np.ndarray, n_nodes: int, n_classes: np.ndarray | None) -> None:
    _require(value.ndim == 3 and len(value) == n_nodes and value.size, "value needs (nodes, outputs, classes)")
    if n_classes is None:
        _require(value.shape[2] == 1, "value needs one number an output")
    else:
        _require(n_classes.shape == value.shape[1:2] and n_classes.min() > 0, "n_classes needs a count for each output")
        _require(value.shape[2] == n_classes.max(), "value needs one probability a class")
    _require(np.isfinite(value.min()) and np.isfinite(value.max()), "a value is not finite")


def _check_splits(split_arrays: SplitArrays, two_way: np.ndarray | slice, n_levels: np.ndarray) -> None:
    """`two_way` selects the entries of `split_arrays` that belong to two-way splits."""
    n_entries, feature = len(split_arrays.feature), split_arrays.feature[two_way]
    _require(lies_in(feature, 0, len(n_levels)), "a split tests a column that does not exist")
    _require(not np.isnan(split_arrays.threshold[two_way]).any(), "a threshold is NaN")

    start, position = split_arrays.level_start, split_arrays.level_position
    _require(start.shape in ((0,), (n_entries,)) and position.ndim == 1, "level_start needs one entry for each test")
    if start.size:
        start, counts = start[two_way], n_levels[feature].astype(np.int64)
        fits = (start >= 0) & (counts > 0) & (start <= len(position) - counts)
        _require(fits | (start == -1), "a category split's positions are out of range")

    start, column, factor = split_arrays.oblique_start, split_arrays.oblique_feature, split_arrays.oblique_weight
    _require(start.shape in ((0,), (n_entries + 1,)), "oblique_start needs one entry more than there are tests")
    _require(column.shape == factor.shape == (start[-1] if start.size else 0,), "the oblique arrays differ in length")
    if start.size:
        _require(start[0] == 0 and (start[:-1] <= start[1:]).all(), "oblique_start must rise from 0")
        _require(lies_in(column, 0, len(n_levels)) and np.isfinite(factor).all(), "an oblique term is out of range")


@kernel
def is_linked(child: np.ndarray, is_named: np.ndarray) -> bool:
    """Whether an odd number of links name each split and each leaf once, with children after their parent."""
    n_splits = len(child) // 2
    for node in range(len(child)):
        link = np.int64(child[node])
        is_sound = (link & 1 == 1) & (node < link) & (link < len(child)) | (link < 0) & (~link <= n_splits)
        place = choose(link >= 0, link >> 1, n_splits + ~link)
        if not is_sound or is_named[place]:
            return False
        is_named[place] = True
    return True
