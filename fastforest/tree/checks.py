"""Checks that arrays from outside form a tree that no kernel can read past."""

from typing import Any

import numpy as np

from fastforest.jit.decorators import frozen
from fastforest.tree.compact import LEAF, Arrays

_BY_NODE = ("feature", "threshold", "right", "many_way", "missing_left", "n_samples", "weight", "impurity")


def _require(condition: object, problem: str) -> None:
    if not np.all(condition):  # type: ignore[call-overload]
        raise ValueError(f"These arrays are not a tree: {problem}.")


def own_array(name: str, given: Any, dtype: Any) -> np.ndarray:
    """A read-only copy, which its maker cannot change after the checks."""
    given = np.asarray(given)
    with np.errstate(invalid="ignore"):
        array = given.astype(dtype, order="C")
    if array.dtype.kind == "i" and array.dtype != given.dtype:
        _require(array == given, f"{name} holds a number that is no {array.dtype}")
    return frozen(array)


def check_arrays(arrays: Arrays, n_levels: np.ndarray, n_classes: np.ndarray | None, missing: str) -> None:
    left, right, value = arrays["left"], arrays["right"], arrays["value"]
    _require(missing in ("learned", "stop", "share"), f"missing={missing!r} is unknown")
    _require(n_levels.ndim == 1 and n_levels.size and n_levels.min() >= 0, "n_levels needs a count for each column")
    _require(left.ndim == 1 and left.size, "there is no root")
    for name in _BY_NODE:
        _require(arrays[name].shape == left.shape, f"{name} needs one entry a node")
    _require(
        value.ndim == 3 and len(value) == len(left) and value.size, "value needs the shape (nodes, outputs, classes)"
    )
    if n_classes is None:
        _require(value.shape[2] == 1, "value needs one number an output")
    else:
        _require(n_classes.shape == value.shape[1:2] and n_classes.min() > 0, "n_classes needs a count for each output")
        _require(value.shape[2] == n_classes.max(), "value needs one share a class")
    _require(np.isfinite(value), "a value is not finite")
    _require(np.isfinite(arrays["weight"]) & (arrays["weight"] >= 0), "a weight is negative or not finite")

    nodes = np.flatnonzero(left != LEAF)
    first, last, feature = left[nodes].astype(np.int64), right[nodes].astype(np.int64), arrays["feature"][nodes]
    _require(right[left == LEAF] == LEAF, "a leaf has a right child")
    _require((nodes < first) & (first <= last), "children must follow their parent")
    order = np.argsort(first)
    _require(np.append(first[order], len(left)) == np.append(1, last[order] + 1), "a node has no parent, or two")
    _require((feature >= 0) & (feature < len(n_levels)), "a split tests a column that does not exist")
    many_way = arrays["many_way"][nodes]
    _require(last - first + 1 == np.where(many_way, n_levels[feature], 2), "a split has the wrong number of children")
    _require(missing != "learned" or not many_way.any(), "a many-way split has no side for missing values")
    _require(many_way | ~np.isnan(arrays["threshold"][nodes]), "a threshold is NaN")
    _check_levels(arrays, nodes, n_levels[feature], many_way)
    _check_terms(arrays, len(n_levels))


def _check_levels(arrays: Arrays, nodes: np.ndarray, n_levels: np.ndarray, many_way: np.ndarray) -> None:
    start, position = arrays["level_start"], arrays["level_position"]
    _require(start.shape in ((0,), arrays["left"].shape) and position.ndim == 1, "level_start needs one entry a node")
    if start.size:
        fits = (n_levels > 0) & ~many_way & (start[nodes] <= len(position) - n_levels.astype(np.int64))
        _require((start[nodes] == -1) | (start[nodes] >= 0) & fits, "a category split's positions are out of range")


def _check_terms(arrays: Arrays, n_features: int) -> None:
    start, feature, weight = arrays["oblique_start"], arrays["oblique_feature"], arrays["oblique_weight"]
    _require(
        start.shape in ((0,), (len(arrays["left"]) + 1,)), "oblique_start needs one entry more than there are nodes"
    )
    _require(feature.shape == weight.shape == (start[-1] if start.size else 0,), "the oblique arrays differ in length")
    if start.size:
        _require(start[0] == 0 and (start[:-1] <= start[1:]).all(), "oblique_start must rise from 0")
        _require(
            (np.diff(start) == 0) | (arrays["left"] != LEAF) & ~arrays["many_way"], "only two-way splits have terms"
        )
        _require((feature >= 0) & (feature < n_features) & np.isfinite(weight), "an oblique term is out of range")
