"""Oblique splits. Rows are projected on a direction, and the projections' ranks are then cut like any other keys."""

import math

import numpy as np

from fastforest.grow.growing_tree import GrowingTree
from fastforest.grow.matrix import MatrixView, between
from fastforest.grow.node import Node, Split
from fastforest.grow.search.block import FeatureBlock
from fastforest.grow.search.sorting import rank_lane, sort_column
from fastforest.grow.splits.base import SplitKind
from fastforest.grow.splits.linear import MAX_TERMS, LinearFit, choose_columns, fit_direction
from fastforest.grow.splits.responses import Responses
from fastforest.jit.lanes import LANES, pick
from fastforest.jit.pointers import Pointer, ahead, value_at
from fastforest.jit.random import below
from fastforest.jit.records import Floats, Int32s, Int64s, aligned_zeros
from fastforest.tree.fields import Per

N_DIRECTIONS = 4  # the most that a node tries
FEW_TERMS = 4  # In a forest, a longer sum overfits a number or two classes.
MANY_TERMS = 16  # More classes need more terms.
ROWS_PER_DRAWN_TERM = 4


class ObliqueSplits(SplitKind):
    """Each lane has a row of `MAX_TERMS` terms, and the row after the last lane is for the best split so far.

    The directions are searched after the plain cuts, and must beat them.
    """

    matrix: MatrixView
    n_levels: Int32s
    numeric: Int32s  # the columns that have no levels
    n_numeric: int
    n_terms: Int64s  # 0 for a plain cut
    features: Int32s  # by term: its column
    weights: Floats  # by term: its coefficient
    responses: Responses
    fit: LinearFit

    def __init__(self, matrix: MatrixView, n_levels: np.ndarray, responses: Responses, n_rows: int) -> None:
        numeric = np.flatnonzero(n_levels == 0).astype(np.int32)
        super().__init__(
            matrix=matrix,
            n_levels=n_levels,
            numeric=numeric,
            n_numeric=len(numeric),
            n_terms=aligned_zeros(LANES + 1, np.int64),
            features=aligned_zeros((LANES + 1) * MAX_TERMS, np.int32),
            weights=aligned_zeros((LANES + 1) * MAX_TERMS),
            responses=responses,
            fit=LinearFit(n_rows, len(numeric)),
            learned_lanes=(1 << N_DIRECTIONS) - 1,
        )

    def ensure_capacity(self, tree: GrowingTree) -> None:
        tree.max_terms = 4 * max(tree.n_terms, tree.capacity[Per.SPLIT])
        tree.reserve(Per.OBLIQUE_TERM, tree.n_terms, tree.max_terms + MAX_TERMS)

    def learn_terms(self, node: Node, block: FeatureBlock) -> None:
        """Give up to `N_DIRECTIONS` lanes their terms."""

    def assign_keys(self, node: Node, block: FeatureBlock) -> int:
        for lane in range(LANES):
            self.n_terms[lane] = 0
        if pick(block.features, 0) < 0:
            for i in range(node.n * LANES):
                block.keys[i] = 0
            self.learn_terms(node, block)
            for lane in range(N_DIRECTIONS):
                self.rank_projections(node, block, lane)
            block.find_range(node.n)
        return 0

    def project(self, row: int, lane: int) -> float:
        """A row's projection on a lane's direction, added up in the same order as prediction does."""
        projection = 0.0
        for term in range(lane * MAX_TERMS, lane * MAX_TERMS + self.n_terms[lane]):
            projection += self.weights[term] * value_at(self.matrix, row, self.features[term])
        return projection

    def rank_projections(self, node: Node, block: FeatureBlock, lane: int) -> None:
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

    def record(self, split: Split, tree: GrowingTree) -> None:
        start, count = tree.n_terms, self.n_terms[LANES]
        for term in range(count):
            tree.oblique_feature[start + term] = self.features[LANES * MAX_TERMS + term]
            tree.oblique_weight[start + term] = self.weights[LANES * MAX_TERMS + term]
        tree.oblique_start[tree.n_splits] = start
        tree.oblique_start[tree.n_splits + 1] = tree.n_terms = start + count
        if count:
            split.threshold = between(self.project(split.below_row, LANES), self.project(split.above_row, LANES), 0.5)


class DrawnDirections(ObliqueSplits):
    """A forest's oblique splits: each is a linear fit on a few columns, drawn so that the trees differ."""

    def learn_terms(self, node: Node, block: FeatureBlock) -> None:
        most = MANY_TERMS if self.responses.n_classes > 2 else FEW_TERMS
        most = min(most, max(node.n // ROWS_PER_DRAWN_TERM, 2), self.n_numeric)
        for lane in range(N_DIRECTIONS if most > 1 else 0):
            features, weights = ahead(self.features, lane * MAX_TERMS), ahead(self.weights, lane * MAX_TERMS)
            count = 2 + below(node.random, most - 1)
            self._draw_columns(node, features, count)
            self._draw_response(node)
            if fit_direction(self.fit, self.matrix, node, block, features, count, False, weights):
                for term in range(count):  # A column that is constant in the node has no weight.
                    features[self.n_terms[lane]], weights[self.n_terms[lane]] = features[term], weights[term]
                    self.n_terms[lane] += weights[term] != 0

    def _draw_columns(self, node: Node, chosen: Pointer, count: int) -> None:
        """Draw distinct numeric columns, by Floyd's method."""
        for term in range(count):
            last = self.n_numeric - count + term
            chosen[term] = self.numeric[below(node.random, last + 1)]
            for earlier in range(term):
                chosen[term] = self.numeric[last] if chosen[earlier] == chosen[term] else chosen[term]

    def _draw_response(self, node: Node) -> None:
        targets, scores = self.responses.draw_with_scores(node), self.responses.by_class
        has_scores = self.responses.n_classes > 2
        for i in range(node.n):
            self.fit.response[i] = scores[int(targets[i])] if has_scores else targets[i] - targets[0]


class LearnedDirections(ObliqueSplits):
    """The oblique splits of a single tree: a direction is fitted to a numeric target, or to each heavy class."""

    def learn_terms(self, node: Node, block: FeatureBlock) -> None:
        fit, class_weights, n_classes = self.fit, self.responses.by_class, self.responses.n_classes
        targets = self.responses.draw(node)
        for i in range(node.n if n_classes else 0):
            class_weights[int(targets[i])] = 0.0
        n_present = 0 if n_classes else 1
        for i in range(node.n if n_classes else 0):
            n_present += class_weights[int(targets[i])] == 0
            class_weights[int(targets[i])] += node.weights[i]
        for lane in range(1 if n_present <= 2 else min(n_present, N_DIRECTIONS)):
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
