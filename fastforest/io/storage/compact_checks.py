"""Checks that a compact tree from outside is one that no kernel can read past."""

import numpy as np

from fastforest.io.storage.faults import lies_in, require
from fastforest.tree.compact import Compact
from fastforest.tree.fields import Leaves, Tests


def check_compact(compact: Compact, n_levels: np.ndarray, n_classes: np.ndarray | None, n_outputs: int) -> None:
    """Everything but the links, which are checked as they are read."""
    child, tests, leaves, measure, value, impurity = compact
    n_leaves = len(child) // 2 + 1
    _check_tests(tests, n_leaves - 1, n_levels)
    require(len(leaves.n_samples) == len(leaves.weight) == n_leaves, "a tree needs a size for each leaf")
    require(leaves.n_samples.min() >= 0 and lies_in(leaves.weight, 0, np.inf), "a leaf's size is out of range")
    if measure == "stored":
        require(len(impurity) == len(child), "a tree needs an impurity for each node")
        require(np.isfinite(value).all(), "a value is not finite")
        return
    known = ("squared_error",) if n_classes is None else ("gini", "entropy")
    require(measure in known and n_outputs == 1, "a tree's form does not suit its model")
    require(leaves.weight.min() > 0, "a leaf has no weight")
    if n_classes is None:
        require(len(leaves.value) == len(leaves.impurity) == n_leaves, "a tree needs a value for each leaf")
        require(np.isfinite(leaves.value).all(), "a value is not finite")
    else:
        _check_entries(leaves, n_classes[0])


def _check_tests(tests: Tests, n_splits: int, n_levels: np.ndarray) -> None:
    feature, threshold, missing_left, level_start, positions, term_start, term_feature, term_weight = tests
    require(len(feature) == len(threshold) == len(missing_left) == n_splits, "a tree needs a test for each split")
    require(lies_in(feature, 0, len(n_levels)), "a split tests a column that does not exist")
    require(not np.isnan(threshold).any(), "a threshold is NaN")
    if len(level_start):
        require(len(level_start) == n_splits, "level_start needs one entry a split")
        counts = n_levels[feature].astype(np.int64)
        fits = (level_start >= 0) & (counts > 0) & (level_start <= len(positions) - counts)
        require((fits | (level_start == -1)).all(), "a category split's positions are out of range")
    n_terms = term_start[-1] if len(term_start) else 0
    require(len(term_feature) == len(term_weight) == n_terms, "the oblique arrays differ in length")
    if len(term_start):
        is_rising = term_start[0] == 0 and (term_start[:-1] <= term_start[1:]).all()
        require(is_rising and len(term_start) == n_splits + 1, "oblique_start must rise from 0, split by split")
        require(
            lies_in(term_feature, 0, len(n_levels)) and np.isfinite(term_weight).all(),
            "an oblique term is out of range",
        )


def _check_entries(leaves: Leaves, n_classes: int) -> None:
    start = leaves.start
    require(
        len(start) == len(leaves.weight) + 1
        and start[-1] == len(leaves.column) == len(leaves.value)
        and (start[:-1] < start[1:]).all(),
        "a tree needs one class or more for each leaf",
    )
    require(lies_in(leaves.column, 0, n_classes), "a leaf holds a class that does not exist")
    require(lies_in(leaves.value, 0, np.inf), "a class's weight is out of range")
