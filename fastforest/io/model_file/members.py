"""The sections of a forest's file that say what its members are, which rows they saw, and which targets they keep."""

from collections.abc import Callable, Hashable, Sequence
from copy import copy
from typing import Any, TypeVar

import numpy as np

from fastforest.data.limits import MAX_ROWS
from fastforest.forest.sampling import Sampling
from fastforest.forest.strata import MAX_DRAWS, NO_STRATUM, stratum_sizes
from fastforest.io.model_file.container import Reader, Writer
from fastforest.io.model_file.ragged import blocks, read_ragged, write_ragged
from fastforest.io.storage.description import own_attributes, read_estimator, write_estimator
from fastforest.io.storage.errors import is_count, require
from fastforest.io.storage.values import ArraySink, ArraySource
from fastforest.models.base import class_lists, describe_fit
from fastforest.tree.checks import lies_in
from fastforest.tree.leaves.rows import LeafTargets, check_leaf_targets
from fastforest.tree.tree import Tree

Item = TypeVar("Item")
_TARGET_TYPES = {"counts": np.int32, "ranks": np.int32, "shares": np.float64}


def write_members(forest: Any, sink: ArraySink) -> dict[str, Any]:
    """Members differ in little but their seed, unless the forest was merged or warm-started."""
    members, names = forest.estimators_, forest._tree_class._get_param_names()
    if any(type(member) is not forest._tree_class for member in members):
        raise TypeError(f"Each member of estimators_ must be a {forest._tree_class.__name__} of fastforest.")
    states = [member.random_state if type(member.random_state) is int else None for member in members]
    templates = [copy(member) for member in members]
    for template, state in zip(templates, states, strict=True):
        template.random_state = template.random_state if state is None else None

    def settings(template: Any) -> tuple:
        values = {name: getattr(template, name) for name in names} | own_attributes(template)
        return tuple((name, id(value)) for name, value in values.items())

    templates, numbers = _distinct(templates, settings)
    return {
        "templates": [write_estimator(template, sink) for template in templates],
        "template": numbers,
        "random_state": states,
    }


def read_members(
    entry: dict[str, Any], forest: Any, fitted: dict[str, Any], trees: list[Tree], source: ArraySource
) -> list:
    description, templates = describe_fit(fitted["schema_"], class_lists(fitted), fitted["n_outputs_"]), []
    for each in entry["templates"]:
        template, attributes = read_estimator(each, source)
        require(type(template) is forest._tree_class, "a member does not suit its forest")
        require(len(attributes) <= 64, "a member has too many attributes")  # Each member gets a copy of them.
        templates.append(vars(template) | attributes | description)
    members = []
    chosen, states = _by_tree(templates, entry["template"], len(trees)), entry["random_state"]
    require(len(states) == len(trees), "each tree needs its random_state")
    for tree, shared, state in zip(trees, chosen, states, strict=True):
        members.append(object.__new__(forest._tree_class))
        vars(members[-1]).update(shared, tree_=tree)
        if state is not None:
            members[-1].random_state = state
    return members


def write_sampling(origins: Sequence[Any], sink: Writer) -> dict[str, Any] | None:
    samplings, numbers = _distinct([origin and origin.sampling for origin in origins], id)
    seeds = [None if number is None else int(origin.seed) for origin, number in zip(origins, numbers, strict=True)]
    entries = [_write_one_sampling(sampling, sink) for sampling in samplings]
    return {"recipes": entries, "recipe": numbers, "seed": seeds} if entries else None


def _write_one_sampling(sampling: Sampling, sink: Writer) -> dict[str, Any]:
    """The forests of a boosted forest have the same arrays by row, which would be most of a large table's file."""
    entry = {
        "rows": int(sampling.n_rows),
        "draws": None if sampling.n_draws is None else int(sampling.n_draws),
        "weights": None if sampling.weights is None else sink.put_shared(np.asarray(sampling.weights, np.float64)),
        "groups": None if sampling.groups is None else sink.put_shared(np.asarray(sampling.groups, np.int32)),
        "fingerprint": None if sampling.fingerprint is None else int(sampling.fingerprint),
    }
    if (given := sampling.sample_weight) is not None:
        entry["sample_weight"] = entry["weights"] if given is sampling.weights else sink.put_shared(given)
    if sampling.strata is not None and sampling.quotas is not None:
        entry |= {"strata": sink.put(sampling.strata), "quotas": sink.put(sampling.quotas), "replace": sampling.replace}
    elif not sampling.replace:
        entry["replace"] = False
    return entry


def read_sampling(entry: dict[str, Any], n_trees: int, source: Reader) -> tuple[list, list]:
    """Each tree's sampling or None, and its seed."""
    distinct = [_read_one_sampling(each, source) for each in entry["recipes"]]
    sizes = {(each.fingerprint, each.n_rows) for each in distinct if each.fingerprint is not None}
    require(len(sizes) == len(dict(sizes)), "two samples of the same data differ in their number of rows")
    samplings, seeds = _by_tree(distinct, entry["recipe"], n_trees), entry["seed"]
    require(len(seeds) == n_trees, "each tree needs its seed")
    for sampling, seed in zip(samplings, seeds, strict=True):
        require(sampling is None or is_count(seed, 0, 2**32 - 1), "a seed is out of range")
    return samplings, seeds


def _read_one_sampling(entry: dict[str, Any], source: Reader) -> Sampling:
    n_rows, n_draws, weights, groups = entry["rows"], entry["draws"], entry["weights"], entry["groups"]
    require(is_count(n_rows, 1, MAX_ROWS), "a sample's number of rows is out of range")
    require(n_draws is None or is_count(n_draws, 1, MAX_DRAWS), "a sample's number of draws is out of range")
    require(entry["fingerprint"] is None or is_count(entry["fingerprint"]), "a fingerprint is out of range")
    is_same, weights = entry.get("sample_weight") == weights, _read_weights(weights, n_rows, source)
    given = weights if is_same else _read_weights(entry.get("sample_weight"), n_rows, source)
    if groups is not None:
        groups = source.get_shared(groups, np.int32)
        require(len(groups) == n_rows and lies_in(groups, 0, n_rows), "the rows' groups are wrong")
    if "strata" not in entry:
        replace = entry.get("replace") is not False  # Only an isolation forest draws without strata or replacement.
        require(replace or (n_draws or 0) <= n_rows, "a sample has more draws than rows")
        return Sampling(n_rows, n_draws, weights, groups, entry["fingerprint"], replace=replace, sample_weight=given)
    strata, quotas = source.get(entry["strata"], np.int32), source.get(entry["quotas"], np.int64)
    n_units, replace = n_rows if groups is None else groups.max() + 1, entry["replace"] is True
    require(len(strata) == n_units and lies_in(strata, NO_STRATUM, len(quotas)), "the rows' strata are wrong")
    sizes = stratum_sizes(strata)
    is_valid = len(sizes) == len(quotas) and lies_in(quotas, 0, MAX_DRAWS + 1) and quotas.sum() == n_draws
    require(is_valid and (quotas <= (sizes * n_draws if replace else sizes)).all(), "a sample's quotas are wrong")
    return Sampling(n_rows, n_draws, weights, groups, entry["fingerprint"], strata, quotas, replace, given)


def _read_weights(place: Any, n_rows: int, source: Reader) -> np.ndarray | None:
    if place is None:
        return None
    weights = source.get_shared(place, np.float64)
    require(len(weights) == n_rows and lies_in(weights, 0, np.inf) and weights.any(), "the rows' weights are wrong")
    return weights


def write_targets(origins: Sequence[Any], sink: ArraySink) -> dict[str, Any] | None:
    by_tree = [origin and origin.targets for origin in origins]
    sorted_targets, numbers = _distinct([kept and kept.values for kept in by_tree], id)
    with_targets, entries = list(filter(None, by_tree)), []
    for block in blocks([kept.ranks.size for kept in with_targets], [None] * len(with_targets)):
        records = [
            {"counts": np.diff(kept.starts), "ranks": kept.ranks, "shares": kept.weight_fractions}
            for kept in with_targets[block]
        ]
        entries.append(write_ragged(records, _TARGET_TYPES, sink))
    return (
        {"scales": list(map(sink.put, sorted_targets)), "scale": numbers, "blocks": entries} if sorted_targets else None
    )


def read_targets(entry: dict[str, Any], trees: list[Tree], source: ArraySource) -> list[LeafTargets | None]:
    n_outputs = trees[0].n_outputs
    sorted_targets = [source.get(each, np.float64).reshape(n_outputs, -1) for each in entry["scales"]]
    for values in sorted_targets:
        require(np.isfinite(values).all() and (values[:, :-1] <= values[:, 1:]).all(), "its targets are not sorted")
    chosen = _by_tree(sorted_targets, entry["scale"], len(trees))
    with_targets = [number for number, values in enumerate(chosen) if values is not None]
    records = [record for block in entry["blocks"] for record in read_ragged(block, _TARGET_TYPES, source)]
    require(len(records) == len(with_targets), "a tree lacks the targets that it kept")
    found: list[LeafTargets | None] = [None] * len(trees)
    for number, record in zip(with_targets, records, strict=True):
        starts = np.zeros(len(record["counts"]) + 1, np.int32)
        np.add.accumulate(record["counts"], out=starts[1:])
        kept = found[number] = LeafTargets(
            starts, record["ranks"].reshape(n_outputs, -1), record["shares"], chosen[number]
        )
        check_leaf_targets(kept, trees[number])
    return found


def _distinct(items: Sequence[Item | None], key: Callable[[Item], Hashable]) -> tuple[list[Item], list[int | None]]:
    """The first item with each key, and every item's position among those. None stays None."""
    firsts: dict[Hashable, tuple[int, Item]] = {}
    numbers = [None if item is None else firsts.setdefault(key(item), (len(firsts), item))[0] for item in items]
    return [item for _, item in firsts.values()], numbers


def _by_tree(items: list, numbers: list, n_trees: int) -> list:
    """Undo `_distinct`: the item of each tree, or None."""
    is_valid = all(number is None or is_count(number, 0, len(items) - 1) for number in numbers)
    require(is_valid and len(numbers) == n_trees, "a tree refers to something that the file lacks")
    return [None if number is None else items[number] for number in numbers]
