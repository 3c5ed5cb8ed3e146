"""Oblique splits. Rows are projected on a direction, and the projections' ranks are then cut like any other keys."""

import math

import numpy as np

from fastforest.grow.matrix import Matrix, between
from fastforest.grow.node import Draft, Node, Split
from fastforest.grow.search.block import Block
from fastforest.grow.search.sorting import rank_lane, sort_column
from fastforest.grow.splits.base import SplitKind, enlarged
from fastforest.grow.splits.linear import MAX_TERMS, LinearFit, choose_columns, fit_direction, standardise
from fastforest.grow.splits.responses import Responses
from fastforest.jit.lanes import LANES, pick
from fastforest.jit.pointers import ahead, value_at
from fastforest.jit.random import below, uniform
from fastforest.jit.records import Floats, Int32s, Int64s

DRAWN_TERMS = 3  # as in Breiman's Forest-RC
LEARNED_LANES = 4  # A single tree learns a direction for each of so many classes against the rest.


class Oblique(SplitKind):
    """Each lane has a row of `MAX_TERMS` terms, and the row after the last lane is for the best split so far.

    A subclass chooses the terms.
    """

    matrix: Matrix
    n_levels: Int32s
    numeric: Int32s  # the columns that have no levels
    n_numeric: int
    n_terms: Int64s  # 0 for a plain cut
    features: Int32s
    weights: Floats

    def __init__(self, matrix: Matrix, n_levels: np.ndarray) -> None:
        numeric = np.flatnonzero(n_levels == 0).astype(np.int32)
        super().__init__(
            matrix=matrix,
            n_levels=n_levels,
            numeric=numeric,
            n_numeric=len(numeric),
            n_terms=np.zeros(LANES + 1, np.int64),
            features=np.zeros((LANES + 1) * MAX_TERMS, np.int32),
            weights=np.zeros((LANES + 1) * MAX_TERMS),
        )

    def make_room(self, draft: Draft) -> None:
        if not draft.most_terms:
            draft.oblique_start = np.zeros(len(draft.feature) + 1, np.int64)
            draft.oblique_feature, draft.oblique_weight = np.empty(0, np.int32), np.empty(0)
        draft.most_terms = 4 * max(draft.n_terms, len(draft.feature))
        draft.oblique_feature = enlarged(draft.oblique_feature, draft.n_terms, draft.most_terms + MAX_TERMS)
        draft.oblique_weight = enlarged(draft.oblique_weight, draft.n_terms, draft.most_terms + MAX_TERMS)

    def project(self, row: int, lane: int) -> float:
        """This adds the terms up in the same order as prediction does, so that both round alike."""
        projection = 0.0
        for term in range(lane * MAX_TERMS, lane * MAX_TERMS + self.n_terms[lane]):
            projection += self.weights[term] * value_at(self.matrix, row, self.features[term])
        return projection

    def rank_projections(self, node: Node, block: Block, lane: int) -> None:
        """Key a lane by its terms. If there is only one, or they cannot tell two rows apart, drop them instead."""
        values, positions, n_known = block.column.values, block.column.positions, 0
        for i in range(node.n if self.n_terms[lane] > 1 else 0):
            values[n_known], positions[n_known] = self.project(node.rows[i], lane), i
            n_known += values[n_known] == values[n_known]
        sort_column(values, positions, n_known)
        if n_known == 0 or not -math.inf < values[0] < values[n_known - 1] < math.inf:
            self.n_terms[lane] = 0
        else:
            rank_lane(block.column, n_known, block.keys, node.n, lane)

    def keep(self, lane: int, split: Split) -> None:
        self.n_terms[LANES] = count = self.n_terms[lane]
        for term in range(count):
            self.features[LANES * MAX_TERMS + term] = self.features[lane * MAX_TERMS + term]
            self.weights[LANES * MAX_TERMS + term] = self.weights[lane * MAX_TERMS + term]
        if count:
            split.feature = self.features[LANES * MAX_TERMS]

    def record(self, split: Split, draft: Draft) -> None:
        start, count = draft.n_terms, self.n_terms[LANES]
        for term in range(count):
            draft.oblique_feature[start + term] = self.features[LANES * MAX_TERMS + term]
            draft.oblique_weight[start + term] = self.weights[LANES * MAX_TERMS + term]
        draft.oblique_start[draft.n_splits] = start
        draft.oblique_start[draft.n_splits + 1] = draft.n_terms = start + count
        if count:
            split.threshold = between(self.project(split.below_row, LANES), self.project(split.above_row, LANES), 0.5)


class DrawnDirections(Oblique):
    """A forest's: each drawn numeric feature is combined with others, with random weights over their spreads."""

    def rekey(self, node: Node, block: Block) -> int:
        for lane in range(LANES):
            self.n_terms[lane], feature = 0, pick(block.features, lane)
            if block.active >> lane & 1 and not self.n_levels[feature]:
                self._draw_terms(node, block, lane, feature)
                self.rank_projections(node, block, lane)
        block.find_range(node.n)
        return 0

    def _draw_terms(self, node: Node, block: Block, lane: int, feature: int) -> None:
        first, count = lane * MAX_TERMS, 0
        for _ in range(2 * DRAWN_TERMS):  # A draw may repeat a feature, or meet a constant one.
            is_new = count < DRAWN_TERMS
            for term in range(first, first + count):
                is_new &= self.features[term] != feature
            per_spread = standardise(self.matrix, node, feature, block.column.values, 1) if is_new else 0.0
            if per_spread > 0:
                self.features[first + count] = feature
                self.weights[first + count] = (2 * uniform(node.random) - 1) * per_spread
                count += 1
            feature = self.numeric[below(node.random, self.n_numeric)]
        self.n_terms[lane] = count


class LearnedDirections(Oblique):
    """A single tree's: one direction is fitted to a numeric target, or one to each heavy class against the rest."""

    responses: Responses
    fit: LinearFit

    def __init__(self, matrix: Matrix, n_levels: np.ndarray, responses: Responses, n_rows: int) -> None:
        super().__init__(matrix, n_levels)
        self.fill(learned_lanes=(1 << LEARNED_LANES) - 1, responses=responses, fit=LinearFit(n_rows, self.n_numeric))

    def rekey(self, node: Node, block: Block) -> int:
        for lane in range(LANES):
            self.n_terms[lane] = 0
        if pick(block.features, 0) < 0:
            for i in range(node.n * LANES):
                block.keys[i] = 0
            self._learn_terms(node, block)
            for lane in range(LEARNED_LANES):
                self.rank_projections(node, block, lane)
            block.find_range(node.n)
        return 0

    def _learn_terms(self, node: Node, block: Block) -> None:
        fit, class_weights, n_classes = self.fit, self.responses.by_class, self.responses.n_classes
        targets = self.responses.draw(node)
        for i in range(node.n if n_classes else 0):
            class_weights[int(targets[i])] = 0.0
        n_present = 0 if n_classes else 1
        for i in range(node.n if n_classes else 0):
            n_present += class_weights[int(targets[i])] == 0
            class_weights[int(targets[i])] += node.weights[i]
        for lane in range(1 if n_present <= 2 else min(n_present, LEARNED_LANES)):
            heaviest = targets[0]
            for i in range(node.n if n_classes else 0):
                heaviest = targets[i] if class_weights[int(targets[i])] > class_weights[int(heaviest)] else heaviest
            for i in range(node.n):
                fit.response[i] = targets[i] == heaviest if n_classes else targets[i] - targets[0]
            if n_classes:
                class_weights[int(heaviest)] = 0.0
            features, weights = ahead(self.features, lane * MAX_TERMS), ahead(self.weights, lane * MAX_TERMS)
            count = choose_columns(fit, self.matrix, node, block, self.numeric, self.n_numeric, features)
            if count > 1 and fit_direction(fit, self.matrix, node, block, features, count, n_classes > 0, weights):
                self.n_terms[lane] = count
