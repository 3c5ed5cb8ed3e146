"""Scores the candidates of a search out of bag, growing one forest for all those that lie within it."""

import copy
from collections import defaultdict
from collections.abc import Hashable
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from fastforest.analysis.cut_short import Cut, predict_cut_short
from fastforest.analysis.inputs import check_rows_to_spare
from fastforest.data.schema import Matrix, Schema
from fastforest.data.targets import Targets
from fastforest.data.training import Training
from fastforest.data.weights import check_weights
from fastforest.estimators.calibration import check_calibration, fit_share_map
from fastforest.estimators.coverage import check_coverage, weighted_rows
from fastforest.estimators.metrics import score_rows
from fastforest.estimators.origins import Origin
from fastforest.estimators.out_of_bag import LeftOut
from fastforest.estimators.parallel import grow_trees
from fastforest.estimators.progress import progress
from fastforest.estimators.sampling import draw_seeds, plan_sampling
from fastforest.grow.recipe import count_features
from fastforest.predict.calibration import calibrate_shares
from fastforest.predict.ensemble import Ensemble
from fastforest.tree.batches import by_rows

_CUT_PARAMETERS = frozenset({"n_estimators", "max_depth", "min_samples_split"})

Family = dict[int, Any]  # unfitted forests that differ only in how far they are cut short, by their place in the grid


class _Table(NamedTuple):
    schema: Schema
    matrix: Matrix
    targets: Targets
    training: Training


def score_candidates(
    forest: Any, candidates: list[dict[str, Any]], X: Any, y: Any, sample_weight: Any, groups: Any, metric: Any
) -> np.ndarray:
    """The out-of-bag score of the forest with each set of parameters. `metric` is as for `score_rows`."""
    families, scores = _find_families(forest, candidates), np.empty(len(candidates))
    by_reading: dict[Hashable, list[Family]] = defaultdict(list)
    for family in families:
        by_reading[_identity(_first_of(family).categorical_features)].append(family)
    with progress(forest.verbose, len(candidates), "candidate") as advance:
        for readers in by_reading.values():
            table = _read_table(list(map(_first_of, readers)), X, y)
            weights = check_weights(sample_weight, table.training.n_rows)
            for family in readers:
                for place, score in _score_family(family, table, weights, groups, metric).items():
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
        is_pruned = candidate.max_leaf_nodes is not None or candidate.ccp_alpha != 0
        free = {"n_estimators"} if is_pruned else _CUT_PARAMETERS
        settings = {name: _identity(value) for name, value in parameters.items()}
        key = frozenset(item for item in settings.items() if item[0] not in free), is_pruned
        if key not in families or not checked >= settings.items():
            candidate._check_parameters()
            checked.update(settings.items())
        if not candidate.bootstrap:
            raise ValueError("OOBSearch needs bootstrap=True for every candidate: without it, no row is out of bag.")
        families[key][place] = candidate
    return list(families.values())


def _identity(value: Any) -> Hashable:
    """The type counts, since 1 is one feature and 1.0 is all of them."""
    return (type(value), value) if isinstance(value, Number | str) else id(value)


def _first_of(family: Family) -> Any:
    return next(iter(family.values()))


def _read_table(forests: list[Any], X: Any, y: Any) -> _Table:
    first = forests[0]
    schema, matrix, targets = first._read_training(X, y, None)
    check_rows_to_spare(matrix, "OOBSearch")
    n_drawn = max(count_features(forest.max_features, schema.n_features) for forest in forests)
    training = Training(schema, matrix, targets, first.n_jobs, n_drawn, for_random_cuts=first._splitter == "random")
    return _Table(schema, by_rows(matrix), targets, training)


def _score_family(family: Family, table: _Table, weights: Any, groups: Any, metric: Any) -> dict[int, float]:
    first, (schema, matrix, targets, _) = _first_of(family), table
    recipes, places = {}, defaultdict(list)
    for place, forest in family.items():
        if (limits := (forest.max_depth, _identity(forest.min_samples_split))) not in recipes:
            recipes[limits] = forest._recipe(schema, table.training)
        recipe = recipes[limits]
        places[forest.n_estimators, Cut(recipe.max_depth, recipe.min_split_rows)].append(place)
    tree_counts, cuts = (sorted(set(each)) for each in zip(*places, strict=True))
    fullest = recipe._replace(max_depth=cuts[-1].max_depth, min_split_rows=min(cut.min_split_rows for cut in cuts))
    ensemble = _grow(first, table, fullest, tree_counts[-1], weights, groups)

    left_out, has_weight = LeftOut(ensemble, first.n_jobs), weighted_rows(ensemble)
    scores: dict[int, float] = {}
    is_hard = getattr(first, "voting", None) == "hard"
    for found in predict_cut_short(ensemble, left_out, matrix, cuts, tree_counts, is_hard=is_hard, n_jobs=first.n_jobs):
        if wanted := places.get((found.n_trees, found.cut)):
            is_scored = has_weight & (found.n_votes > 0)
            predicted, get_shares = found.predicted, found.means
            if getattr(first, "calibrate", False):
                shares = np.where(found.n_votes[:, None] > 0, found.means(), np.nan)
                shares = calibrate_shares(shares, fit_share_map(shares, targets.values[:, 0], weights))
                predicted, get_shares = shares.argmax(axis=1)[:, None], shares.view
            score = score_rows(
                metric, targets.values, predicted, is_scored, classes=targets.classes, get_shares=get_shares
            )
            scores |= dict.fromkeys(wanted, score)
    return scores if check_coverage(ensemble, targets.values, found.n_votes > 0) else dict.fromkeys(scores, np.nan)


def _grow(forest: Any, table: _Table, recipe: Any, n_trees: int, weights: Any, groups: Any) -> Ensemble:
    """The trees that `fit` would grow by this recipe."""
    schema, _, targets, training = table
    sampling = plan_sampling(forest, targets.values, forest._weigh_rows(targets, weights), groups, None)
    if getattr(forest, "calibrate", False):
        check_calibration(sampling, targets, n_trees)
    seeds = draw_seeds(copy.deepcopy(forest.random_state), n_trees)
    trees = grow_trees(training, recipe, sampling, seeds, forest.n_jobs)
    return Ensemble(
        owner=type(forest).__name__,
        schema=schema,
        classes=targets.classes,
        n_outputs=targets.values.shape[1],
        trees=tuple(trees),
        origins=tuple(Origin(tree=tree, sampling=sampling, seed=seed) for tree, seed in zip(trees, seeds, strict=True)),
    )
