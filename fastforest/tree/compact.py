"""How a grown tree is kept: tests by split and sums by leaf, from which the arrays by node follow."""

from typing import NamedTuple

import numpy as np
from scipy.special import entr

from fastforest.jit.decorators import frozen
from fastforest.tree.fields import Leaves, Tests
from fastforest.tree.structure import add_up, pool_moments

LEAF, NO_FEATURE = -1, -2
TEST_TYPES = Tests(np.int32, np.float64, np.bool_, np.int64, np.int32, np.int64, np.int32, np.float64)
LEAF_TYPES = Leaves(np.int32, np.float64, np.float64, np.int32, np.int32, np.float64)
NO_TESTS = Tests(*(frozen([], dtype) for dtype in TEST_TYPES))
NO_LEAVES = Leaves(*(frozen([], dtype) for dtype in LEAF_TYPES))
Arrays = dict[str, np.ndarray]


class Compact(NamedTuple):
    """A two-way tree. Split s has the children 2s + 1 and 2s + 2, and `child` holds a node's first child, or ~leaf.

    `measure` says how the impurity follows from the leaves: "gini", "entropy" or "squared_error". For any other
    criterion it is "stored", `value` and `impurity` hold every node's, and the leaves have only counts and weights.
    """

    child: np.ndarray
    tests: Tests
    leaves: Leaves
    measure: str
    value: np.ndarray = NO_LEAVES.value
    impurity: np.ndarray = NO_LEAVES.impurity


def expand_structure(compact: Compact) -> Arrays:
    """`left`, `right`, `many_way` and the fields of `Tests`, by node."""
    child, tests = compact.child, compact.tests
    is_split = child >= 0
    splits = child[is_split] >> 1

    def by_node(by_split: np.ndarray, at_leaves: float) -> np.ndarray:
        spread = np.full(len(child), at_leaves, by_split.dtype)
        spread[is_split] = by_split[splits]
        return spread

    arrays = tests._asdict() | {
        "left": np.where(is_split, child, LEAF),
        "right": np.where(is_split, child + 1, LEAF),
        "many_way": np.zeros(len(child), bool),
        "feature": by_node(tests.feature, NO_FEATURE),
        "threshold": by_node(tests.threshold, NO_FEATURE),
        "missing_left": by_node(tests.missing_left, False),
    }
    if len(tests.level_start):
        arrays["level_start"] = by_node(tests.level_start, -1)
    if len(tests.oblique_start):
        arrays |= select_terms(tests, by_node(tests.oblique_start[:-1], 0), by_node(np.diff(tests.oblique_start), 0))
    return arrays


def select_terms(tests: Tests, starts: np.ndarray, lengths: np.ndarray) -> Arrays:
    """The oblique arrays that hold the given runs of terms, one after the other."""
    edges = np.concatenate([[0], np.cumsum(lengths)])
    terms = np.repeat(starts - edges[:-1], lengths) + np.arange(edges[-1])
    return {
        "oblique_start": edges,
        "oblique_feature": tests.oblique_feature[terms],
        "oblique_weight": tests.oblique_weight[terms],
    }


def expand_statistics(compact: Compact, n_classes: int) -> Arrays:
    """`n_samples`, `weight`, `value` and `impurity`, by node."""
    child, leaves = frozen(compact.child), compact.leaves
    nodes = np.empty(len(leaves.weight), np.intp)  # of each leaf
    nodes[~child[child < 0]] = np.flatnonzero(child < 0)
    sizes = np.empty((len(child), 2))
    sizes[nodes, 0], sizes[nodes, 1] = leaves.n_samples, leaves.weight
    add_up(child, sizes)
    weight = sizes[:, 1].copy()
    if compact.measure == "stored":
        value, impurity = compact.value, compact.impurity
    elif compact.measure == "squared_error":
        value, impurity = np.empty((len(child), 1, 1)), np.empty(len(child))
        value[nodes, 0, 0], impurity[nodes] = leaves.value, leaves.impurity
        pool_moments(child, weight, value.reshape(-1), impurity)
    else:
        shares = np.zeros((len(child), n_classes))
        shares[np.repeat(nodes, np.diff(leaves.start)), leaves.column] = leaves.value
        add_up(child, shares)
        shares /= weight[:, None]
        is_gini = compact.measure == "gini"
        impurity = np.einsum("ij,ij->i", shares, 1 - shares) if is_gini else entr(shares).sum(axis=1) / np.log(2)
        value, impurity = shares[:, None, :], np.maximum(impurity, 0)
    return {"n_samples": sizes[:, 0].astype(np.int64), "weight": weight, "value": value, "impurity": impurity}


def compress(arrays: Arrays) -> Compact:
    """The compact form of a two-way tree's arrays, with every node's value and impurity stored."""
    left = arrays["left"]
    is_leaf = left < 0
    nodes = np.empty(len(left) // 2, np.intp)  # of each split
    nodes[left[~is_leaf] >> 1] = np.flatnonzero(~is_leaf)
    tests = Tests(*(arrays[name] for name in Tests._fields))
    changes = {name: arrays[name][nodes] for name in ("feature", "threshold", "missing_left")}
    if len(tests.level_start):
        changes["level_start"] = tests.level_start[nodes]
    if len(tests.oblique_start):
        changes |= select_terms(tests, tests.oblique_start[nodes], np.diff(tests.oblique_start)[nodes])
    leaves = NO_LEAVES._replace(
        n_samples=arrays["n_samples"][is_leaf].astype(np.int32), weight=arrays["weight"][is_leaf]
    )
    child = np.where(is_leaf, -np.cumsum(is_leaf, dtype=np.int64), left).astype(np.int32)
    return Compact(child, tests._replace(**changes), leaves, "stored", arrays["value"], arrays["impurity"])


def predicting_leaves(compact: Compact, is_classifier: bool) -> Leaves:
    """The leaves as the walk reads them. Where values are stored, a class entry is its share over a weight of 1."""
    if compact.measure != "stored":
        return compact.leaves
    is_leaf = compact.child < 0
    values = np.empty((len(compact.leaves.weight), compact.value[0].size))
    values[~compact.child[is_leaf]] = compact.value[is_leaf].reshape(values.shape)
    if not is_classifier:
        return NO_LEAVES._replace(value=values.ravel())
    is_first = np.arange(values.shape[1]) == values.argmax(axis=1)[:, None]
    leaf, column = np.nonzero((values != 0) | is_first)
    column = column[np.lexsort((~is_first[leaf, column], leaf))]
    start = np.searchsorted(leaf, np.arange(len(values) + 1))
    return NO_LEAVES._replace(
        weight=np.ones(len(values)),
        start=start.astype(np.int32),
        column=column.astype(np.int32),
        value=values[leaf, column],
    )
