"""The search of a regression tree that tries every feature. It skips those that are sure not to hold the best cut."""

import math
from typing import Self

from fastforest.grow.node import Node
from fastforest.grow.search.gain_bounds import MAX_DEPTH, GainBounds
from fastforest.grow.search.splitter import Splitter
from fastforest.jit.lane_memory import load, reorder
from fastforest.jit.lanes import LANES, floats, lane_bits, lane_numbers, minimum
from fastforest.jit.pointers import is_raised
from fastforest.jit.records import Int32s

MIN_SCREENED_ROWS = 512  # A smaller node is searched in about the time that its bounds take.
MIN_SCREENED_FEATURES, MAX_SCREENED_FEATURES = 6, 4096  # The upper limit is for the memory of the histograms.
_MIN_SAMPLED_ROWS = 8192  # A sample of a smaller root would say too little.
_MAX_SEARCHED_FRACTION = 0.6  # Below a node that has to search more of its features, bounds would not pay.


class ScreeningSplitter(Splitter):
    """Searches only the features whose bound reaches the gain of a known cut. The search itself is the usual one.

    Whether a node is screened depends on its ancestors alone, so it is the same on any thread.
    """

    gains: GainBounds
    listed: Int32s  # the features to search, in the order in which they were drawn

    _search_every_feature = Splitter._search_features

    def take_over(self, other: Self) -> None:
        super().take_over(other)
        self.gains.take_over(other.gains)

    def _search_features(self, node: Node) -> None:
        gains, draws = self.gains, self.draws
        node.is_screened &= (node.n >= MIN_SCREENED_ROWS) & (node.depth < MAX_DEPTH)
        if node.is_screened & (node.depth == 0):
            node.is_screened = self._pays_for_tree(node)
        if not node.is_screened:
            self._search_every_feature(node)
            return
        gains.bound_features(node, self.block)
        while draws.n_undrawn():
            draws.draw(node.random, min(draws.n_undrawn(), LANES))
        least, most, n_searched = gains.reached, math.nan, 0
        while True:
            n_listed = self._list_features(least, most)
            self._search_listed(node, n_listed)
            found, n_searched = gains.in_steps(self.split.adjusted_gain * node.gain_scale), n_searched + n_listed
            if found >= least:
                break
            least, most = found, least  # The known cut was forbidden, so features with lower bounds have a chance.
        node.is_screened = n_searched <= _MAX_SEARCHED_FRACTION * draws.n_features

    def _pays_for_tree(self, root: Node) -> bool:
        gains, n_promising = self.gains, 0
        if not (self.block.limits.weight_bits and gains.begin_tree(root)):
            return False
        if root.n >= _MIN_SAMPLED_ROWS:
            gains.estimate_bounds(root, self.block)
            for feature in range(gains.n_features):
                n_promising += gains.bounds[feature] >= gains.reached
        return n_promising <= _MAX_SEARCHED_FRACTION * gains.n_features

    def _list_features(self, least: float, most: float) -> int:
        """List the drawn features whose bound is at least `least` and below `most`, which may be NaN for no limit."""
        n_listed = 0
        for i in range(self.draws.n_drawn):
            self.listed[n_listed] = feature = self.draws.drawn[i]
            n_listed += (self.gains.bounds[feature] >= least) & (not self.gains.bounds[feature] >= most)
        return n_listed

    def _search_listed(self, node: Node, n_listed: int) -> None:
        block, first = self.block, 0
        block.needs_score_bound = False
        while (first < n_listed) & (not is_raised(block.limits.cancelled)):
            n_lanes = min(block.fit_lanes(node.n, n_listed - first), n_listed - first)
            block.features = reorder(load(self.listed, first), minimum(lane_numbers(), n_lanes - 1))
            block.discounts, block.thresholds = floats(1.0), floats(math.nan)
            self.reader.read_keys(node, block, n_lanes)
            block.active, first = lane_bits(block.low < block.high) & (1 << n_lanes) - 1, first + n_lanes
            for number in range(self.n_kinds):
                self.kinds[number].assign_keys(node, block)
            self._search_keys(node)
