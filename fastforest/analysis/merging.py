"""One forest from several."""

import copy
import functools
import reprlib
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.base import clone

from fastforest.analysis.inputs import check_forest
from fastforest.data.schema import Schema, combine_schemas
from fastforest.estimators.base import Model, PredictorCache, describe_fit
from fastforest.estimators.sampling import Sampling
from fastforest.tree.compact import compress
from fastforest.tree.tree import Tree


def merge(forests: Iterable[Any]) -> Any:
    """A forest with the trees of all, in order, and with the class and the parameters of the first.

    They must have the same columns and classes, but a categorical column may have met different levels in each. The
    forests are left as they are. The new one has no `oob_score_`: `oob_curve` gives it, if all saw the same data.
    """
    if isinstance(forests, Model) or not isinstance(forests, Iterable):
        raise TypeError(f"merge takes a list of forests, not one {type(forests).__name__}.")
    forests = list(forests)
    if not forests:
        raise ValueError("merge needs at least one forest.")
    first = forests[0]
    for number, forest in enumerate(forests):
        check_forest(forest, "merge")
        if difference := _target_difference(first, forest) or _column_difference(first.schema_, forest.schema_):
            raise ValueError(f"Forests 0 and {number} cannot be merged: {difference}.")

    schema = combine_schemas(forest.schema_ for forest in forests)
    description = describe_fit(schema, copy.deepcopy(first._class_lists()), first.n_outputs_)
    members = [member for forest in forests for member in _adopt(forest, description)]
    merged = clone(first).set_params(n_estimators=len(members), oob_score=False)
    if hasattr(merged, "keep_targets"):
        merged.keep_targets = all(getattr(member, "_leaf_targets", None) is not None for member in members)
    return merged._become_fitted(description | {"estimators_": members, "estimator_": merged.estimator})


def _target_difference(first: Any, other: Any) -> str | None:
    ours, theirs = first._class_lists(), other._class_lists()
    if (ours is None) != (theirs is None):
        return "one is a classifier and the other a regressor"
    if first.n_outputs_ != other.n_outputs_:
        return f"they have {first.n_outputs_} and {other.n_outputs_} outputs"
    for a, b in zip(ours or (), theirs or (), strict=True):
        if not np.array_equal(a, b):
            return f"they have different classes, {reprlib.repr(a.tolist())} and {reprlib.repr(b.tolist())}"
    return None


def _column_difference(first: Schema, other: Schema) -> str | None:
    if first.n_features != other.n_features:
        return f"they have {first.n_features} and {other.n_features} columns"
    if (first.names is None) != (other.names is None):
        return "only one of them has column names"
    for j in range(first.n_features if first != other else 0):
        if first.name(j) != other.name(j):
            return f"column {j} is {first.name(j)!r} in one and {other.name(j)!r} in the other"
        if first.kind(j) != other.kind(j):
            return f"column {first.name(j)!r} is a {first.kind(j)} in one and a {other.kind(j)} in the other"
    return None


def _adopt(forest: Any, description: dict[str, Any]) -> list[Any]:
    """Copies of a forest's members that read rows by the merged schema. They share its arrays, which never change."""
    members = list(map(copy.copy, forest))
    for member in members:
        vars(member).update(description, _cache=PredictorCache())
    old, new = forest.schema_, description["schema_"]
    if old.categories == new.categories:
        return members

    old_codes = {}
    for j, levels in old.categories.items():
        codes = {level: code for code, level in enumerate(levels)}
        old_codes[j] = np.array([codes.get(level, -1) for level in new.categories[j]], np.intp)

    # The fingerprint was of the old codes, which other data may have under the new ones.
    salt = zlib.crc32(repr(dict(old.categories)).encode())

    @functools.cache
    def salted(sampling: Sampling) -> Sampling:
        same = copy.copy(sampling)
        same.fingerprint = sampling.fingerprint and sampling.fingerprint ^ salt
        return same

    for member in members:
        member.tree_ = _recode(member.tree_, old_codes, new.n_levels)
        if hasattr(member, "_sampling"):
            member._sampling = salted(member._sampling)
    return members


def _recode(tree: Tree, old_codes: dict[int, np.ndarray], n_levels: np.ndarray) -> Tree:
    """The same tree for new level codes. A level that it never met still counts as missing."""
    compact = tree._compact or compress(tree.arrays())
    tests = compact.tests
    if len(tests.level_start):
        starts, runs, size = tests.level_start.copy(), [tests.level_position[:0]], 0
        for j, codes in old_codes.items():
            splits = np.flatnonzero((tests.feature == j) & (tests.level_start >= 0))
            old_starts, run_of = np.unique(tests.level_start[splits], return_inverse=True)  # splits may share a run
            runs.append(np.where(codes < 0, -1, tests.level_position[old_starts[:, None] + codes.clip(0)]).ravel())
            starts[splits] = size + run_of * len(codes)
            size += len(runs[-1])
        tests = tests._replace(level_start=starts, level_position=np.concatenate(runs))
    return Tree._from_compact(compact._replace(tests=tests), n_levels, tree._n_classes)
