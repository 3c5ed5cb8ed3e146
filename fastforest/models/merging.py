"""One forest from several."""

import copy
import functools
import reprlib
import zlib
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from fastforest.data.schema import Schema, unite_schemas
from fastforest.exceptions import warn_at_caller
from fastforest.forest.sampling import Sampling
from fastforest.models.base import Model, describe_fit, ensemble_of, snapshot
from fastforest.models.checks import forest_ensemble
from fastforest.predict.ensemble import Ensemble
from fastforest.tree.tree import Tree
from fastforest.uncertainty.calibration import CALIBRATE_AGAIN


def merge(forests: Iterable[Any]) -> Any:
    """One forest with the trees of several, in order. The given forests are left as they are.

    Parameters
    ----------
    forests : list of fitted forests
        They need the same columns and classes, but a categorical column may have met different levels in each. Parts
        that grew the same trees, from the same seed and data, get a warning.

    Returns
    -------
    forest
        It has the class and the parameters of the first. It has no `oob_score_`, but `oob_curve` gives that if all the
        parts saw the same data.

    Examples
    --------
    >>> from fastforest import RandomForestRegressor, merge
    >>> parts = [RandomForestRegressor(5, random_state=seed).fit([[0], [1], [2]], [0, 1, 4]) for seed in (1, 2)]
    >>> len(merge(parts))
    10
    """
    if isinstance(forests, Model) or not isinstance(forests, Iterable):
        raise TypeError(f"merge takes a list of forests, not one {type(forests).__name__}.")
    forests = list(forests)
    if not forests:
        raise ValueError("merge needs at least one forest.")
    for forest in forests:
        forest_ensemble(forest, "merge").refuse("merge", calibration=True, advice=CALIBRATE_AGAIN)
    forests = list(map(snapshot, forests))
    first, *_ = ensembles = list(map(ensemble_of, forests))
    for number, other in enumerate(ensembles):
        if difference := _target_difference(first, other) or _column_difference(first.schema, other.schema):
            raise ValueError(f"Forests 0 and {number} cannot be merged: {difference}.")
    _warn_of_repeated_trees(ensembles)

    schema = unite_schemas([ensemble.schema for ensemble in ensembles])
    description = describe_fit(schema, copy.deepcopy(first.classes), first.n_outputs)
    members = [member for forest in forests for member in _adopt(forest, description)]
    merged = clone(forests[0]).set_params(n_estimators=len(members), oob_score=False)
    if hasattr(merged, "keep_targets"):
        merged.keep_targets = all(origin and origin.targets for each in ensembles for origin in each.origins)
    return merged._become_fitted(description | {"estimators_": members, "estimator_": merged.estimator})


def _target_difference(first: Ensemble, other: Ensemble) -> str | None:
    if first.task is not other.task:
        return "one is a classifier and the other a regressor"
    if first.n_outputs != other.n_outputs:
        return f"they have {first.n_outputs} and {other.n_outputs} outputs"
    for a, b in zip(first.classes or (), other.classes or (), strict=True):
        if not np.array_equal(a, b):
            return f"they have different classes, {reprlib.repr(a.tolist())} and {reprlib.repr(b.tolist())}"
    return None


def _column_difference(first: Schema, other: Schema) -> str | None:
    if first.n_features != other.n_features:
        return f"they have {first.n_features} and {other.n_features} columns"
    if (first.names is None) != (other.names is None):
        return "only one of them has column names"
    if first.labels and other.labels and first.labels != other.labels:
        return f"their columns have the labels {reprlib.repr(first.labels)} and {reprlib.repr(other.labels)}"
    for j in range(first.n_features if first != other else 0):
        if first.name(j) != other.name(j):
            return f"column {j} is {first.name(j)!r} in one and {other.name(j)!r} in the other"
        if first.kind(j) != other.kind(j):
            return f"column {first.name(j)!r} is a {first.kind(j)} in one and a {other.kind(j)} in the other"
    return None


def _warn_of_repeated_trees(ensembles: list[Ensemble]) -> None:
    first_part: dict[tuple, int] = {}
    n_repeated = 0
    for number, ensemble in enumerate(ensembles):
        for origin in ensemble.origins:
            if origin and origin.sampling:
                cuts = zlib.crc32(origin.tree.to_compact().split_arrays.threshold.tobytes())
                n_repeated += first_part.setdefault((origin.seed, origin.sampling.fingerprint, cuts), number) != number
    if n_repeated:
        message = f"{n_repeated} trees repeat those of an earlier forest. Give each part its own random_state."
        warn_at_caller(UserWarning(message))


def _adopt(forest: Any, description: dict[str, Any]) -> list[Any]:
    """The members of a snapshot, changed to read rows by the merged schema. Trees never change, so they are shared."""
    ensemble, new = ensemble_of(forest), description["schema_"]
    old, old_codes = ensemble.schema, {}
    if old.categories != new.categories or old.ordered != new.ordered:
        for j in old.categories.keys() - new.ordered:
            old_codes[j] = old.find_codes(j, new.categories[j])

    @functools.cache
    def salted(sampling: Sampling) -> Sampling:
        """The fingerprint was of the old codes, which other data may have under the new ones."""
        salt = zlib.crc32(repr(dict(old.categories)).encode()) if old.categories != new.categories else 0
        changed: dict[str, Any] = {"fingerprint": sampling.fingerprint and sampling.fingerprint ^ salt}
        return Sampling(**sampling.fields | changed)

    for member, tree, origin in zip(forest.estimators_, ensemble.trees, ensemble.origins, strict=True):
        if old_codes:
            tree = _recode(tree, old_codes, new)
            origin = origin and replace(origin, tree=tree, sampling=origin.sampling and salted(origin.sampling))
        vars(member).pop("_origin", None)
        vars(member).update(description | ({"_origin": origin} if origin else {}), tree_=tree)
    return forest.estimators_


def _recode(tree: Tree, old_codes: dict[int, np.ndarray], schema: Schema) -> Tree:
    """The same tree for new level codes. A level that it never met still counts as missing."""
    compact = tree.to_compact()
    split_arrays = compact.split_arrays
    starts = (
        split_arrays.level_start.copy()
        if len(split_arrays.level_start)
        else np.full(len(split_arrays.feature), -1, np.int64)
    )
    is_plain = np.diff(split_arrays.oblique_start) == 0 if len(split_arrays.oblique_start) else True
    runs, size = [split_arrays.level_position[:0]], 0
    for j, codes in old_codes.items():
        if j in split_arrays.oblique_feature:
            raise ValueError(
                f"The forests cannot be merged: oblique splits read {schema.name(j)!r} in different orders."
            )
        splits = np.flatnonzero((split_arrays.feature == j) & is_plain)
        old_starts, run_of = np.unique(starts[splits], return_inverse=True)  # Several splits may share a run.
        for start in old_starts.tolist():  # Without a run, as in a declared order, the old code itself was cut.
            runs.append(
                codes if start < 0 else np.where(codes < 0, -1, split_arrays.level_position[start + codes.clip(0)])
            )
        starts[splits] = size + run_of * len(codes)
        size += len(old_starts) * len(codes)
    if size:
        split_arrays = split_arrays._replace(level_start=starts, level_position=np.concatenate(runs))
    return Tree.from_compact(compact._replace(split_arrays=split_arrays), schema.n_levels, tree.classes_per_output)
