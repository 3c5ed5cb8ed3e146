"""Chooses the search and the kinds of split that a table and a recipe call for. Only those get compiled."""

import numpy as np

from fastforest.data.training import Training
from fastforest.grow.criteria.base import Criterion, Problem
from fastforest.grow.matrix import Matrix
from fastforest.grow.node import Limits, Split
from fastforest.grow.recipe import Recipe
from fastforest.grow.search.block import Block
from fastforest.grow.search.columns import Columns, RankedColumns, UnrankedColumns
from fastforest.grow.search.draws import FeatureDraws
from fastforest.grow.search.entries import Entries
from fastforest.grow.search.features import Splitter
from fastforest.grow.search.sparse import new_sparse_splitter
from fastforest.grow.splits.base import SplitKind
from fastforest.grow.splits.levels import Levels
from fastforest.grow.splits.oblique import DrawnDirections, LearnedDirections
from fastforest.grow.splits.random_cuts import RandomCuts
from fastforest.grow.splits.responses import Responses
from fastforest.jit.lanes import LANES
from fastforest.jit.records import aligned_zeros

_LEAST_KEYS = 1 << 21  # Saving less memory than this is not worth a second turn.


def new_splitter(
    training: Training, recipe: Recipe, problem: Problem, criterion: Criterion, limits: Limits, matrix: Matrix
) -> Splitter:
    n_rows, n_drawn, is_sparse = problem.n_rows, limits.max_features, training.is_sparse
    shape = n_rows, training.n_features
    n_keys = 0 if is_sparse and criterion.has_sums else _count_keys(training, recipe, n_rows)
    parts = {
        "criterion": criterion,
        "draws": FeatureDraws(training.n_features, recipe.feature_weights, is_best_first=bool(recipe.max_leaves)),
        "block": Block(limits, shape, criterion.most_cells, n_owners=n_drawn * is_sparse, n_keys=n_keys),
        "split": Split(keys=aligned_zeros(n_rows + LANES, np.int32)),
    }
    if is_sparse:
        entries = Entries(training.matrix, training.by_row, training.used_columns, n_rows, n_drawn)
        return new_sparse_splitter(entries, n_drawn, recipe.is_random, kinds=(), **parts)
    criterion.link("search")
    columns = _new_columns(training, recipe, criterion, matrix, n_rows)
    kinds = _new_kinds(training, recipe, problem, columns, matrix)
    learned_lanes = sum(kind.learned_lanes for kind in kinds)
    return Splitter(columns=columns, kinds=kinds, n_kinds=len(kinds), learned_lanes=learned_lanes, **parts)


def _count_keys(training: Training, recipe: Recipe, n_rows: int) -> int:
    """The room for a block's keys, which would be half of a thread's memory if the root had all its lanes.

    So the few largest nodes of a large table take their features in about two turns.
    """
    if training.ranks is None or recipe.oblique:
        return n_rows * LANES
    return min(max(n_rows * max(recipe.max_features // 2, 2), _LEAST_KEYS), n_rows * LANES)


def _new_columns(training: Training, recipe: Recipe, criterion: Criterion, matrix: Matrix, n_rows: int) -> Columns:
    if recipe.is_random:
        return RandomCuts(training.matrix, training.n_levels, n_rows, criterion.takes_values)
    return UnrankedColumns(matrix=matrix) if training.ranks is None else RankedColumns(training.ranks)


def _new_kinds(
    training: Training, recipe: Recipe, problem: Problem, columns: Columns, matrix: Matrix
) -> tuple[SplitKind, ...]:
    n_levels, n_rows = training.n_levels, problem.n_rows
    responses = problem.targets, problem.n_classes, n_rows
    kinds: list[SplitKind] = []
    if n_levels.any():
        kinds.append(Levels(n_levels, columns, Responses(*responses), n_rows, recipe.in_forest, recipe.is_random))
    if recipe.oblique:
        # Like a column with levels, a column of weight 0 is no term of any direction.
        is_barred = False if recipe.feature_weights is None else recipe.feature_weights == 0
        directions = DrawnDirections if recipe.in_forest else LearnedDirections
        kinds.append(directions(matrix, n_levels | is_barred, Responses(*responses), n_rows))
    return tuple(kinds)
