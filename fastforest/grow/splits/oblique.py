"""Oblique splits. Rows are projected on a direction, and the projections' ranks are then cut like any other keys."""

from typing import Any, NamedTuple

import numpy as np

from fastforest.data.rank_table import RankTable
from fastforest.grow.records import Node
from fastforest.grow.search.sorting import rank_lane, sort_column
from fastforest.grow.splits.linear import (
    MAX_TERMS,
    LinearFit,
    choose_columns,
    fit_direction,
    new_linear_fit,
    standardise,
)
from fastforest.grow.splits.responses import Responses, draw_targets
from fastforest.jit.decorators import frozen, helper, piece
from fastforest.jit.lanes import LANES, Lanes, pick
from fastforest.jit.pointers import Pointer, ahead, value_at
from fastforest.jit.random import below, uniform
from fastforest.tree.fields import Tests

DRAWN_TERMS = 3  # as in Breiman's Forest-RC
LEARNED_LANES = 4  # a direction for each of so many classes against the rest


class AxesOnly(NamedTuple):
    unused: int = 0


class Oblique(NamedTuple):
    """Each lane has a row of `MAX_TERMS` terms, and the row after the last lane is for the best so far."""

    is_learned: bool
    columns: Pointer  # the numeric ones
    n_columns: int
    n_terms: Pointer  # 0 for a plain cut
    features: Pointer
    weights: Pointer
    responses: Responses
    fit: LinearFit


def new_oblique(n_levels: np.ndarray, n_rows: int, responses: Responses, is_learned: bool) -> Oblique:
    columns = frozen(np.flatnonzero(n_levels == 0), np.int32)
    return Oblique(
        is_learned,
        columns,
        len(columns),
        np.zeros(LANES + 1, np.int64),
        np.zeros((LANES + 1) * MAX_TERMS, np.int32),
        np.zeros((LANES + 1) * MAX_TERMS),
        responses,
        new_linear_fit(n_rows if is_learned else 0, len(columns)),
    )


@piece
def lanes_to_learn(oblique: Any) -> int:
    return 0


@piece
def key_by_projection(oblique: Any, table: RankTable, node: Node, work: Any, features: Lanes, active: int) -> None:
    """Key the active lanes, which are numeric or have feature -1, by a direction each."""


@piece
def keep_terms(oblique: Any, lane: int, feature: int) -> int:
    """Returns the feature to record."""
    return feature


@piece
def record_terms(oblique: Any, tests: Tests, test: int) -> int:
    """Returns the number of terms in the tree so far."""
    return 0


@piece
def tested_at(oblique: Any, table: RankTable, row: int, feature: int) -> float:
    """The number that the kept test compares with its threshold."""
    return value_at(table.matrix, row, feature)


@lanes_to_learn.register(Oblique)
def _lanes_to_learn(oblique: Oblique) -> int:
    return (1 << LEARNED_LANES) - 1 if oblique.is_learned else 0


@helper
def _project(oblique: Oblique, table: RankTable, row: int, lane: int) -> float:
    """Adds the terms up in the same order as prediction does, so that both round alike."""
    projection = 0.0
    for term in range(lane * MAX_TERMS, lane * MAX_TERMS + oblique.n_terms[lane]):
        projection += oblique.weights[term] * value_at(table.matrix, row, oblique.features[term])
    return projection


@helper
def _rank_projections(oblique: Oblique, table: RankTable, node: Node, work: Any, lane: int) -> None:
    """Key a lane by its terms. If they are only one, or cannot tell two rows apart, drop them instead."""
    (values, positions), n_known = work.block.column, 0
    for i in range(node.n if oblique.n_terms[lane] > 1 else 0):
        values[n_known], positions[n_known] = _project(oblique, table, node.bag.rows[i], lane), i
        n_known += values[n_known] == values[n_known]
    sort_column(work.block.column, n_known)
    if n_known == 0 or not -np.inf < values[0] < values[n_known - 1] < np.inf:
        oblique.n_terms[lane] = 0
    else:
        rank_lane(work.block.column, n_known, work.block.keys, node.n, lane)


@helper
def _draw_terms(oblique: Oblique, table: RankTable, node: Node, work: Any, lane: int, feature: int) -> None:
    """Combine a drawn feature with others, with random weights over their spreads in the node."""
    first, count = lane * MAX_TERMS, 0
    for _ in range(2 * DRAWN_TERMS):  # a draw may repeat a feature, or meet a constant one
        is_new = count < DRAWN_TERMS
        for term in range(first, first + count):
            is_new &= oblique.features[term] != feature
        per_spread = standardise(table, node, feature, work.block.column.values, 1) if is_new else 0.0
        if per_spread > 0:
            oblique.features[first + count] = feature
            oblique.weights[first + count] = (2 * uniform(work.random) - 1) * per_spread
            count += 1
        feature = oblique.columns[below(work.random, oblique.n_columns)]
    oblique.n_terms[lane] = count


@helper
def _learn_terms(oblique: Oblique, table: RankTable, node: Node, work: Any) -> None:
    """Fit a direction to a numeric target, or one to each of the heaviest classes against the rest."""
    fit, class_weights, n_classes = oblique.fit, oblique.responses.scores, oblique.responses.n_classes
    draw_targets(oblique.responses, node, work.random)
    targets = oblique.responses.drawn
    for i in range(node.n if n_classes else 0):
        class_weights[int(targets[i])] = 0.0
    n_present = 0 if n_classes else 1
    for i in range(node.n if n_classes else 0):
        n_present += class_weights[int(targets[i])] == 0
        class_weights[int(targets[i])] += node.bag.weights[i]
    for lane in range(1 if n_present <= 2 else min(n_present, LEARNED_LANES)):
        heaviest = targets[0]
        for i in range(node.n if n_classes else 0):
            heaviest = targets[i] if class_weights[int(targets[i])] > class_weights[int(heaviest)] else heaviest
        for i in range(node.n):
            fit.response[i] = targets[i] == heaviest if n_classes else targets[i] - targets[0]
        if n_classes:
            class_weights[int(heaviest)] = 0.0
        features, weights = ahead(oblique.features, lane * MAX_TERMS), ahead(oblique.weights, lane * MAX_TERMS)
        count = choose_columns(fit, table, node, work, oblique.columns, oblique.n_columns, features)
        if count > 1 and fit_direction(fit, table, node, work, features, count, n_classes > 0, weights):
            oblique.n_terms[lane] = count


@key_by_projection.register(Oblique)
def _key_by_projection(oblique: Oblique, table: RankTable, node: Node, work: Any, features: Lanes, active: int) -> None:
    for lane in range(LANES):
        oblique.n_terms[lane] = 0
    if pick(features, 0) < 0:
        for i in range(node.n * LANES):
            work.block.keys[i] = 0
        _learn_terms(oblique, table, node, work)
    for lane in range(LANES):
        if active >> lane & 1:
            if not oblique.is_learned:
                _draw_terms(oblique, table, node, work, lane, pick(features, lane))
            _rank_projections(oblique, table, node, work, lane)


@keep_terms.register(Oblique)
def _keep_terms(oblique: Oblique, lane: int, feature: int) -> int:
    oblique.n_terms[LANES] = count = oblique.n_terms[lane]
    for term in range(count):
        oblique.features[LANES * MAX_TERMS + term] = oblique.features[lane * MAX_TERMS + term]
        oblique.weights[LANES * MAX_TERMS + term] = oblique.weights[lane * MAX_TERMS + term]
    return oblique.features[LANES * MAX_TERMS] if count else feature


@record_terms.register(Oblique)
def _record_terms(oblique: Oblique, tests: Tests, test: int) -> int:
    start = tests.oblique_start[test]
    for term in range(oblique.n_terms[LANES]):
        tests.oblique_feature[start + term] = oblique.features[LANES * MAX_TERMS + term]
        tests.oblique_weight[start + term] = oblique.weights[LANES * MAX_TERMS + term]
    tests.oblique_start[test + 1] = end = start + oblique.n_terms[LANES]
    return end


@tested_at.register(Oblique)
def _tested_at(oblique: Oblique, table: RankTable, row: int, feature: int) -> float:
    return _project(oblique, table, row, LANES) if oblique.n_terms[LANES] else value_at(table.matrix, row, feature)
