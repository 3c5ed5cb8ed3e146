"""Scores the candidates of a search out of bag, growing one forest for all those that lie within it."""

import copy
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np
from sklearn.base import clone

from fastforest.forest.fit import ForestData
from fastforest.forest.honest import find_dependence, grow_out_of_bag
from fastforest.forest.metrics import check_metric
from fastforest.forest.progress import progress
from fastforest.forest.sampling import draw_seeds
from fastforest.grow.parameters import count_features
from fastforest.models.checks import check_rows_to_spare
from fastforest.models.relabelled import RelabelledForest
from fastforest.selection.truncated_trees import StopRule, predict_truncated

_TRUNCATING_PARAMETERS = frozenset({"n_estimators", "max_depth", "min_samples_split"})

# Unfitted forests that differ only in how far their trees are truncated, by their place in the grid.
Family = dict[int, Any]


def score_candidates(
    forest: Any, candidates: list[dict[str, Any]], X: Any, y: Any, sample_weight: Any, groups: Any, metric: Any
) -> np.ndarray:
    """The out-of-bag score of the forest with each set of parameters. `metric` is as for `score_rows`."""
    families, scores = _find_families(forest, candidates), np.empty(len(candidates))
    by_encoding: dict[Hashable, list[Family]] = defaultdict(list)
    for family in families:
        by_encoding[_as_key(_first_of(family).categorical_features)].append(family)
    with progress(forest.verbose, len(candidates), "candidate") as advance:
        for same_encoding in by_encoding.values():
            data = _read_data(list(map(_first_of, same_encoding)), X, y, sample_weight, groups)
            check_metric(metric, data.targets.classes, data.sample_weight)
            data = find_dependence(data, forest.estimator)
            for family in same_encoding:
                for place, score in _score_family(family, data, metric).items():
                    scores[place] = score
                advance(len(family))
    return scores


def _find_families(forest: Any, candidates: list[dict[str, Any]]) -> list[Family]:
    """Also checks every candidate, so that a bad one is refused before any tree grows."""
    template = clone(forest)
    if template.random_state is None:  # With the same samples for all, luck plays less of a part in the choice.
        template.random_state = draw_seeds(None, 1)[0]
    families: dict[Hashable, Family] = defaultdict(dict)
    checked: set[Hashable] = set()
    for place, parameters in enumerate(candidates):
        candidate = copy.copy(template).set_params(**parameters)
        # These two choose among the splits of the whole tree, so a shallower tree would keep other ones.
        is_pruned = candidate.max_leaf_nodes is not None or getattr(candidate, "ccp_alpha", 0) != 0
        is_pruned |= isinstance(candidate, RelabelledForest)  # What its splits would predict as leaves is not known.
        free = {"n_estimators"} if is_pruned else _TRUNCATING_PARAMETERS
        settings = {name: _as_key(value) for name, value in parameters.items()}
        key = frozenset(item for item in settings.items() if item[0] not in free), is_pruned
        if key not in families or not checked >= settings.items():
            candidate._check_parameters()
            checked.update(settings.items())
        if not candidate.bootstrap:
            raise ValueError("OOBSearch needs bootstrap=True for every candidate: without it, no row is out of bag.")
        families[key][place] = candidate
    return list(families.values())


def _as_key(value: Any) -> Hashable:
    """A parameter's value as the key of a dict. The type counts, since 1 is one feature and 1.0 is all of them."""
    return (type(value), value) if isinstance(value, Number | str) else id(value)


def _first_of(family: Family) -> Any:
    return next(iter(family.values()))


def _read_data(forests: list[Any], X: Any, y: Any, sample_weight: Any, groups: Any) -> ForestData:
    data = forests[0]._read_data(X, y, sample_weight, groups)
    check_rows_to_spare(data.matrix, "OOBSearch")
    return replace(
        data, max_features=max(count_features(each.max_features, data.schema.n_features) for each in forests)
    )


def _score_family(family: Family, data: ForestData, metric: Any) -> dict[int, float]:
    """Grow the largest forest of a family, and score each member as a part of that."""
    first, targets = _first_of(family), data.targets.values
    plan = first._plan(data, max(forest.n_estimators for forest in family.values()))
    growth, places = {}, defaultdict(list)
    for place, forest in family.items():
        if (key := (forest.max_depth, _as_key(forest.min_samples_split))) not in growth:
            growth[key] = forest._forest_parameters(data.schema).growth_parameters(plan.training)
        places[forest.n_estimators, StopRule(growth[key].max_depth, growth[key].min_split_rows)].append(place)
    tree_counts, rules = (sorted(set(each)) for each in zip(*places, strict=True))
    fewest_rows = min(rule.min_split_rows for rule in rules)
    plan = replace(
        plan,
        growth_parameters=plan.growth_parameters._replace(max_depth=rules[-1].max_depth, min_split_rows=fewest_rows),
    )
    out_of_bag = grow_out_of_bag(plan, draw_seeds(copy.deepcopy(first.random_state), tree_counts[-1]))

    scores: dict[int, float] = {}
    for n_trees, rule, prediction in predict_truncated(out_of_bag, rules, tree_counts, first._votes_hard()):
        if wanted := places.get((n_trees, rule)):
            scores |= dict.fromkeys(wanted, out_of_bag.score(metric, targets, first._own_prediction(prediction, data)))
    out_of_bag.warn_of_unscored_rows()
    return scores
