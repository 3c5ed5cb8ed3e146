"""Chooses the search and the kinds of split that a table and the parameters call for. Only those get compiled."""

from typing import Any

import numpy as np

from fastforest.data.training import TrainingSet
from fastforest.grow.criteria.base import Criterion, CriterionSetup
from fastforest.grow.matrix import MatrixView
from fastforest.grow.node import GrowthLimits, Split
from fastforest.grow.parameters import GrowthParameters
from fastforest.grow.search.block import FeatureBlock
from fastforest.grow.search.draws import FeatureDraws
from fastforest.grow.search.gain_bounds import GainBounds
from fastforest.grow.search.key_readers import KeyReader, NodeRankReader, RankTableReader
from fastforest.grow.search.random_scores import SCORERS
from fastforest.grow.search.random_splitter import RandomSplitter
from fastforest.grow.search.screening import (
    MAX_SCREENED_FEATURES,
    MIN_SCREENED_FEATURES,
    MIN_SCREENED_ROWS,
    ScreeningSplitter,
)
from fastforest.grow.search.sparse import new_sparse_splitter
from fastforest.grow.search.sparse_columns import SparseColumns
from fastforest.grow.search.splitter import Splitter
from fastforest.grow.splits.base import SplitKind
from fastforest.grow.splits.categories import CategorySplits
from fastforest.grow.splits.oblique import DrawnDirections, LearnedDirections
from fastforest.grow.splits.random_cuts import RandomCuts
from fastforest.grow.splits.responses import Responses
from fastforest.jit.lanes import LANES
from fastforest.jit.records import aligned_empty, aligned_zeros

_MIN_KEYS = 1 << 21  # Saving less memory than this is not worth a second pass over a node.


def new_splitter(
    training: TrainingSet,
    parameters: GrowthParameters,
    setup: CriterionSetup,
    criterion: Criterion,
    limits: GrowthLimits,
    matrix: MatrixView,
) -> Splitter:
    """One thread's splitter, with the buffers for the largest node that it can meet."""
    n_rows, n_drawn, is_sparse = setup.n_rows, limits.max_features, training.is_sparse
    shape = n_rows, training.n_features
    n_keys = 0 if is_sparse and criterion.has_sums else _count_keys(training, parameters, n_rows)
    parts: dict[str, Any] = {
        "criterion": criterion,
        "draws": FeatureDraws(
            training.n_features, parameters.feature_weights, is_best_first=bool(parameters.max_leaves)
        ),
        "block": FeatureBlock(limits, shape, criterion.max_cells, n_slots=n_drawn * is_sparse, n_keys=n_keys),
        "split": Split(keys=aligned_empty(n_rows + LANES, np.int32)),
    }
    if is_sparse:
        entries = SparseColumns(training.matrix, training.by_row, training.used_columns, n_rows, n_drawn)
        return new_sparse_splitter(entries, n_drawn, parameters.is_random, kinds=(), **parts)
    if parameters.is_random:
        return _new_random_splitter(training, parameters, setup, matrix, parts)
    criterion.link("search")
    reader = NodeRankReader(matrix=matrix) if training.ranks is None else RankTableReader(training.ranks)
    parts["block"].may_halve = training.ranks is not None
    kinds = _new_kinds(training, parameters, setup, reader, matrix)
    parts |= {"reader": reader, "kinds": kinds, "n_kinds": len(kinds)}
    if isinstance(reader, RankTableReader) and training.ranks and _is_worth_screening(training, parameters, n_rows):
        gains = GainBounds(reader, training.ranks, training.n_levels, parameters.max_depth)
        return ScreeningSplitter(gains=gains, listed=aligned_zeros(training.n_features + LANES, np.int32), **parts)
    return Splitter(learned_lanes=sum(kind.learned_lanes for kind in kinds), **parts)


def _is_worth_screening(training: TrainingSet, parameters: GrowthParameters, n_rows: int) -> bool:
    """Whether each node tries every feature for the same squared error, and a child grows soon after its parent."""
    is_plain = not (parameters.oblique or parameters.relabelling or parameters.max_leaves)
    has_one_mean = parameters.criterion == "squared_error" and training.targets.shape[1] == 1
    tries_all = MIN_SCREENED_FEATURES <= training.n_features <= min(parameters.max_features, MAX_SCREENED_FEATURES)
    return is_plain and has_one_mean and tries_all and n_rows >= 4 * MIN_SCREENED_ROWS


def _count_keys(training: TrainingSet, parameters: GrowthParameters, n_rows: int) -> int:
    """The capacity for a block's keys, which would be half of a thread's memory if the root used all its lanes.

    So the few largest nodes of a large table use half the lanes, unless they have many features to search.
    """
    if training.ranks is None or parameters.oblique:
        return n_rows * LANES
    return min(max(n_rows * max(parameters.max_features // 2, 2), _MIN_KEYS), n_rows * LANES)


def _new_random_splitter(
    training: TrainingSet,
    parameters: GrowthParameters,
    setup: CriterionSetup,
    matrix: MatrixView,
    parts: dict[str, Any],
) -> Splitter:
    criterion = parts["criterion"]
    cuts = RandomCuts(training.matrix, training.n_levels, training.find_missing(), setup.n_rows)
    kinds = _new_kinds(training, parameters, setup, cuts, matrix)
    splitter = RandomSplitter(reader=cuts, cuts=cuts, kinds=kinds, n_kinds=len(kinds), **parts)
    if type(criterion) in SCORERS and not criterion.compares_ratios:
        splitter.fill(has_scorer=True, scorer=SCORERS[type(criterion)](criterion, cuts, setup.n_rows))
    if cuts.has_levels or cuts.has_missing or not splitter.has_scorer:
        criterion.link("search")
    return splitter


def _new_kinds(
    training: TrainingSet, parameters: GrowthParameters, setup: CriterionSetup, reader: KeyReader, matrix: MatrixView
) -> tuple[SplitKind, ...]:
    n_levels, n_rows = training.n_levels, setup.n_rows
    responses = setup.targets, setup.n_classes, n_rows
    kinds: list[SplitKind] = []
    if n_levels.any():
        kinds.append(
            CategorySplits(n_levels, reader, Responses(*responses), n_rows, parameters.in_forest, parameters.is_random)
        )
    if parameters.oblique:
        # Like a column with levels, a column of weight 0 is no term of any direction.
        is_barred = False if parameters.feature_weights is None else parameters.feature_weights == 0
        directions = DrawnDirections if parameters.in_forest else LearnedDirections
        kinds.append(directions(matrix, n_levels | is_barred, Responses(*responses), n_rows))
    return tuple(kinds)
