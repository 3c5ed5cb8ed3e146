"""The kinds of split that a recipe calls for, and the room for the tests that they write."""

from typing import Any

import numpy as np

from fastforest.data.training import Training
from fastforest.grow.recipe import Recipe
from fastforest.grow.search.sparse import SparseCuts
from fastforest.grow.splits.levels import new_levels
from fastforest.grow.splits.linear import MAX_TERMS
from fastforest.grow.splits.mixed import MixedKinds
from fastforest.grow.splits.oblique import AxesOnly, new_oblique
from fastforest.grow.splits.pieces import NumericCuts
from fastforest.grow.splits.random_cuts import new_random_cuts
from fastforest.grow.splits.responses import new_responses
from fastforest.tree.compact import NO_TESTS
from fastforest.tree.fields import Tests

_TYPICAL_DEPTH = 10


def choose_kinds(training: Training, recipe: Recipe, n_rows: int, n_classes: int) -> Any:
    """Plain cuts have a class of their own, so that they neither compile nor run the code of the others."""
    n_levels = training.n_levels
    if recipe.oblique and not recipe.reuse_features:
        raise ValueError("oblique=True needs reuse_features=True, since one split may use every column.")
    if training.is_sparse:
        return SparseCuts(recipe.is_random, np.empty(2))
    if not (recipe.is_random or recipe.oblique or n_levels.any()):
        return NumericCuts(np.empty(2 * n_rows, np.int32))
    responses = new_responses(training.targets, n_classes, n_rows)
    return MixedKinds(
        new_levels(n_levels, n_rows, responses, recipe.in_forest, recipe.is_random, _guided_share(recipe)),
        new_oblique(n_levels, n_rows, responses, not recipe.in_forest) if recipe.oblique else AxesOnly(),
        recipe.is_random,
        new_random_cuts(),
        used=np.zeros(2, np.int64),
        room=np.zeros(2, np.int64),
    )


def _guided_share(recipe: Recipe) -> float:
    """Orders by target overfit rare levels, so a path through a forest's tree should meet only about one."""
    if recipe.is_random:
        return 0.0
    depth = min(recipe.max_depth, (recipe.max_leaves - 1).bit_length() if recipe.max_leaves else _TYPICAL_DEPTH)
    return 1 / min(max(depth, 1), _TYPICAL_DEPTH) if recipe.in_forest else 1.0


def with_more_room(kinds: Any, tests: Tests) -> Tests:
    """How many level positions and terms a tree needs is not known beforehand, so one that runs out starts again."""
    if not isinstance(kinds, MixedKinds):
        return tests
    n_splits = len(tests.feature)
    kinds.room[:] = np.maximum(4 * kinds.room, [8 * n_splits + len(kinds.levels.tables), 4 * n_splits])
    kinds.used[:] = 0
    n_positions, n_terms = kinds.room + [kinds.levels.counts.max(), MAX_TERMS]
    return tests._replace(
        level_start=np.empty(n_splits, np.int64),
        level_position=np.empty(n_positions, np.int32),
        oblique_start=np.zeros(n_splits + 1, np.int64),
        oblique_feature=np.empty(n_terms, np.int32),
        oblique_weight=np.empty(n_terms),
    )


def copy_tests(kinds: Any, tests: Tests, n_splits: int) -> Tests:
    """The part of the tests that a tree has used."""
    cuts = tests.feature[:n_splits].copy(), tests.threshold[:n_splits].copy(), tests.missing_left[:n_splits].copy()
    levels, terms = NO_TESTS[3:5], NO_TESTS[5:]
    n_positions, n_terms = kinds.used.tolist() if isinstance(kinds, MixedKinds) else (0, 0)
    if n_positions:
        levels = tests.level_start[:n_splits].copy(), tests.level_position[:n_positions].copy()
    if n_terms:
        starts = tests.oblique_start[: n_splits + 1].copy()
        terms = starts, tests.oblique_feature[:n_terms].copy(), tests.oblique_weight[:n_terms].copy()
    return Tests(*cuts, *levels, *terms)
