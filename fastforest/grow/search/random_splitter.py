"""Finds the best of a node's random cuts in a dense table."""

import math

from fastforest.grow.node import LEFT, RIGHT, TIE, Node
from fastforest.grow.search.random_scores import RandomCutScorer
from fastforest.grow.search.splitter import Splitter
from fastforest.grow.splits.random_cuts import RandomCuts
from fastforest.jit.lane_memory import chosen_first, gather, load
from fastforest.jit.lanes import (
    LANES,
    count_lanes,
    first_lane,
    floats,
    ints,
    lane_bits,
    lane_mask,
    lane_numbers,
    largest,
    pick,
    where,
)
from fastforest.jit.pointers import is_raised

_MIN_RETIRING_ROWS = 4  # The children of a smaller node draw too little to gain from retired features.


class RandomSplitter(Splitter):
    """Scores a block's cuts straight from its values, without keys.

    A block with levels or missing values is keyed and searched as any other is. So is every block of a criterion that
    has no `RandomCutScorer`.
    """

    cuts: RandomCuts  # the same record as `reader`
    has_scorer: bool
    scorer: RandomCutScorer

    def split_pair(self, node: Node) -> bool:
        """Split two rows at a random threshold of the first drawn feature in which they differ."""
        if self.cuts.has_missing:
            return False
        block, split, varying = self.block, self.split, 0
        width = self.cuts.count_lanes_for(block.limits.max_features)  # It draws as the search does, to the same split.
        while (not varying) & (self.draws.n_undrawn() > 0):
            varying = self.cuts.read_values(node, block, self._draw_features(node, width))
            width = LANES
        self.draws.put_back()
        if not varying:
            return False
        lane = first_lane(varying)
        split.feature, split.threshold = pick(block.features, lane), pick(block.thresholds, lane)
        split.keys[0] = lane_bits(self.cuts.row_values(1) <= block.thresholds) >> lane & 1
        split.key, split.above_key, split.missing_key = LEFT, RIGHT, -1
        return True

    def _search_features(self, node: Node) -> None:
        """Search block after block, until `max_features` features that vary have been tried."""
        block, limits, wanted = self.block, self.block.limits, self.block.limits.max_features
        block.score_bound, width = math.inf, self.cuts.count_lanes_for(wanted)
        while (wanted > 0) & (self.draws.n_undrawn() > 0) & (not is_raised(limits.cancelled)):
            n_lanes = self._draw_features(node, width)
            varying = self.cuts.read_values(node, block, n_lanes)
            is_keyed = not self.has_scorer or self.cuts.needs_keys(node, block, n_lanes)
            if is_keyed:
                self.cuts.set_keys(node, block)
                varying = lane_bits(block.low < block.high) & (1 << n_lanes) - 1
            wanted -= self._activate(node, varying, n_lanes, wanted)
            block.discounts = floats(1.0)
            for number in range(self.n_kinds):
                wanted += self.kinds[number].assign_keys(node, block)
            is_last = (wanted <= 0) | (self.draws.n_undrawn() == 0)
            block.needs_score_bound = (block.score_bound == math.inf) & (not is_last)
            if is_keyed:
                self._search_keys(node)
            elif block.active:
                self._search_values(node)
            # Two rows can be cut in one way only.
            is_pair = (node.n == 2) & (self.split.adjusted_gain >= self.split.score)
            if is_pair | (self.split.adjusted_gain >= block.score_bound):
                return
            # Where one feature is constant, more are likely to be.
            width = LANES if count_lanes(varying) < n_lanes else self.cuts.count_lanes_for(wanted)

    def _draw_features(self, node: Node, width: int) -> int:
        """Draw up to `width` features into the block's first lanes, and return their number. The others repeat one."""
        first, n_lanes = self.draws.n_drawn, min(width, self.draws.n_undrawn())
        self.draws.draw(node.random, n_lanes)
        features = load(self.draws.drawn, first)
        self.block.features = where(lane_numbers() < n_lanes, features, pick(features, 0))
        return n_lanes

    def _activate(self, node: Node, varying: int, n_lanes: int, wanted: int) -> int:
        """Make up to `wanted` of the lanes that vary active, and return their number. The constant ones retire."""
        constant = (1 << n_lanes) - 1 - varying if node.n >= _MIN_RETIRING_ROWS else 0
        while constant:
            self.draws.retire(pick(self.block.features, first_lane(constant)))
            constant &= constant - 1
        if count_lanes(varying) > wanted:
            varying &= (1 << pick(chosen_first(varying), wanted)) - 1
        self.block.active = varying
        return count_lanes(varying)

    def _search_values(self, node: Node) -> None:
        """Score the active lanes. The best becomes the split if it beats the split so far, and of equals the first."""
        block, limits, split = self.block, self.block.limits, self.split
        if limits.is_constrained:
            block.signs = gather(limits.signs, where(lane_mask(block.active), block.features, 0))
        block.is_restricted, block.lowest_cut = limits.is_constrained | (limits.min_leaf_weight > 0), ints(0)
        self.scorer.score(node, block)
        scores = load(block.best_scores, 0)
        top = largest(scores)
        if not top - abs(top) * TIE > split.adjusted_gain:
            return
        lane = first_lane(lane_bits(scores >= top - abs(top) * TIE))
        split.feature, split.threshold = pick(block.features, lane), pick(block.thresholds, lane)
        split.adjusted_gain, split.score, split.left_weight = top, block.best_scores[lane], block.best_weights[lane]
        split.key, split.missing_key = LEFT, -1
        self.cuts.write_sides(node.n, lane, split.threshold, split.keys)
        for number in range(self.n_kinds):
            self.kinds[number].keep(lane, split)
