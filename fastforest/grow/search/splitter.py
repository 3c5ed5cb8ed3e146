"""Finds a node's best split.

`Splitter` draws features, has the criterion search them `LANES` at a time, and keeps the best.
"""

import math
from typing import Self

import numpy as np

from fastforest.grow.criteria.base import Criterion
from fastforest.grow.node import HIGHEST_KEY, NO_SCORE, TIE, Node, Split
from fastforest.grow.search.block import FeatureBlock
from fastforest.grow.search.draws import FeatureDraws
from fastforest.grow.search.key_readers import KeyReader
from fastforest.grow.splits.base import SplitKind
from fastforest.jit.lane_memory import chosen_first, gather, load, reorder, store
from fastforest.jit.lanes import (
    LANES,
    count_lanes,
    first_lane,
    floats,
    ints,
    lane_bits,
    lane_mask,
    lane_numbers,
    lane_sum,
    largest,
    pick,
    where,
)
from fastforest.jit.pointers import is_raised
from fastforest.jit.records import IntLanes, Record, virtual


class Splitter(Record):
    """Finds the best split of a node in a dense table."""

    ON_DEMAND = ("split_pair",)

    criterion: Criterion
    reader: KeyReader  # where the keys come from
    kinds: tuple[SplitKind, ...]  # the kinds of split beside numeric cuts: by category, and oblique
    n_kinds: int
    learned_lanes: int  # the bits of the lanes that a kind of split fills by itself, after the drawn features
    draws: FeatureDraws
    block: FeatureBlock
    split: Split

    # These say what became of the block's missing values.
    missing_keys: IntLanes  # the key that stands for them in each lane
    has_missing: int  # a bit for each lane that has some
    missing_go_left: int  # a bit for each lane whose best cut sends them left

    # Gain ratio compares only the features of at least average gain.
    average_gain: float
    total_gain: float
    n_gains: int

    def take_over(self, other: Self) -> None:
        """Copy what another thread has prepared for its tree, so as to grow a part of that tree."""
        self.draws.take_over(other.draws)
        for kind, others in zip(self.kinds, other.kinds, strict=True):
            kind.take_over(others)

    @virtual
    def find_split(self, node: Node) -> None:
        """Leave the best split of the drawn features in `split`."""
        split, random_state = self.split, node.random[0]
        split.feature, split.score, split.adjusted_gain, self.average_gain = -1, 0.0, NO_SCORE, 0.0
        if self.criterion.compares_ratios:  # A first search, which keeps no split, finds the average gain.
            self.average_gain, self.total_gain, self.n_gains = math.inf, 0.0, 0
        while True:
            self._search_features(node)
            if self.average_gain < math.inf:
                break
            self.draws.put_back()
            node.random[0], self.draws.n_retiring = random_state, 0
            self.average_gain = self.total_gain / max(self.n_gains, 1)
        self.finish_node()

    @virtual
    def split_pair(self, node: Node) -> bool:
        """Split two rows by the first drawn feature in which they differ, if there is one.

        That is the best split, where none is forbidden, unless the feature's cuts are discounted: then this too returns
        False. `split.keys` say which row goes left.
        """
        block, split, block.active = self.block, self.split, 0
        while (not block.active) & (self.draws.n_undrawn() > 0):
            self._read_features(node, 1)
        self.draws.put_back()
        if not block.active:
            return False
        lane, block.discounts = first_lane(block.active), floats(1.0)
        for number in range(self.n_kinds):
            self.kinds[number].assign_keys(node, block)
            if pick(block.discounts, lane) < 1:
                return False
            self.kinds[number].keep(lane, split)
        split.feature, split.key = pick(block.features, lane), pick(block.low, lane)
        split.below_key, split.above_key = split.key, pick(block.high, lane)
        is_second_left, split.missing_key = block.keys[LANES + lane] == split.key, -1
        if split.key == 0:  # The missing value goes right, as it does in the search.
            is_second_left, split.missing_key = not is_second_left, HIGHEST_KEY - 1
            split.below_key, split.above_key = split.above_key, split.missing_key
        split.keys[0], split.threshold = is_second_left, np.nan
        return True

    def finish_node(self) -> None:
        """Retire the split's feature if it may not be used again, and undo the node's draws."""
        if self.block.limits.uses_each_feature_once & (self.split.feature >= 0):
            self.draws.retire(self.split.feature)
        self.draws.finish_node()

    def _search_features(self, node: Node) -> None:
        """Search block after block, until `max_features` features that vary have been tried."""
        block, wanted, learned = self.block, self.block.limits.max_features, self.learned_lanes
        block.score_bound = math.inf
        while not is_raised(block.limits.cancelled):
            block.discounts, block.thresholds = floats(1.0), floats(np.nan)
            if (wanted > 0) & (self.draws.n_undrawn() > 0):
                self._read_features(node, wanted)
                wanted -= count_lanes(block.active)
            elif learned:
                block.features, block.active, learned = ints(-1), learned, 0
                block.stride = LANES
            else:
                return
            for number in range(self.n_kinds):
                wanted += self.kinds[number].assign_keys(node, block)
            is_last = (wanted <= 0) | (self.draws.n_undrawn() == 0)
            block.needs_score_bound = (block.score_bound == math.inf) & (not is_last)
            self._search_keys(node)
            # Two rows can be cut in one way only.
            is_pair = (node.n == 2) & (self.split.adjusted_gain >= self.split.score)
            if is_pair | (self.split.adjusted_gain >= block.score_bound):
                return

    def _read_features(self, node: Node, wanted: int) -> None:
        """Draw features and read their keys. Up to `wanted` of those that vary become active; the constant retire."""
        block, draws, reads_all_lanes = self.block, self.draws, self.reader.reads_all_lanes
        n_fitting, active = block.fit_lanes(node.n, min(wanted, draws.n_undrawn())), 0
        width = n_fitting if reads_all_lanes else min(n_fitting, wanted)
        # Retiring spares nothing if the children draw nothing, or if one block holds all the features anyway.
        is_worth_retiring = (node.n > 2) & (draws.n_features - draws.n_retired > n_fitting * reads_all_lanes)
        while True:
            n_kept, first = count_lanes(active), draws.n_drawn
            n_lanes = min(width, n_kept + draws.n_undrawn())
            draws.draw(node.random, n_lanes - n_kept)
            features = load(draws.drawn, first - n_kept)
            if active:
                features = where(lane_numbers() < n_kept, reorder(block.features, chosen_first(active)), features)
            block.features = features
            self.reader.read_keys(node, block, n_lanes)
            active = lane_bits(block.low < block.high) & (1 << n_lanes) - 1
            constant = (1 << n_lanes) - 1 - active if is_worth_retiring else 0
            while constant:
                draws.retire(pick(features, first_lane(constant)))
                constant &= constant - 1
            # If all that are still needed fit in the lanes of the constant ones, reading again spares a search.
            n_needed = min(wanted, count_lanes(active) + draws.n_undrawn())
            if not (reads_all_lanes & (count_lanes(active) < n_needed <= width)):
                break
        if count_lanes(active) > wanted:
            active &= (1 << pick(chosen_first(active), wanted)) - 1
        block.active = active

    def _search_keys(self, node: Node) -> None:
        """Search the active lanes whose keys vary, and keep the best cut if it beats the split so far."""
        self.block.active &= lane_bits(self.block.low < self.block.high)
        if self.block.active:
            self._search_both_sides(node)
            self._keep_best(node)

    def _search_both_sides(self, node: Node) -> None:
        """Search the active lanes with missing values as the highest key, and then again with them as the lowest."""
        block, limits, active, high = self.block, self.block.limits, self.block.active, self.block.high
        if limits.is_constrained:
            block.signs = gather(limits.signs, where(lane_mask(active) & (block.features > 0), block.features, 0))
        block.is_restricted = limits.is_constrained | (limits.min_leaf_weight > 0)
        block.to_beat, block.lowest_cut = self.split.adjusted_gain, ints(0)
        store(block.best_scores, 0, floats(NO_SCORE))
        self.has_missing, self.missing_go_left, self.missing_keys = active & lane_bits(block.low == 0), 0, high + 1
        if self.has_missing:
            block.high = where(block.low == 0, high + 1, high)
            block.replace_key(node.n, ints(0), high + 1)
        self.criterion.search(node, block)

        block.active, block.high = self.has_missing & lane_bits(block.low < high), high
        if block.active:
            # The cut that has the missing values alone on the left is the one that had them alone on the right.
            block.lowest_cut, block.is_restricted, self.missing_keys = block.low, True, block.low - 1
            block.replace_key(node.n, high + 1, self.missing_keys)
            scores = load(block.best_scores, 0)
            self.criterion.search(node, block)
            self.missing_go_left = block.active & lane_bits(load(block.best_scores, 0) > scores)
        block.active = active

    def _keep_best(self, node: Node) -> None:
        """Make the best lane's cut the split, if it beats the split so far. Of equals, the first drawn wins."""
        block, split = self.block, self.split
        has_cut = lane_mask(block.active) & (load(block.best_scores, 0) > NO_SCORE)
        adjusted_gains = where(has_cut, load(block.best_scores, 0) * block.discounts, NO_SCORE)
        if self.criterion.compares_ratios:
            self.total_gain += lane_sum(where(has_cut, adjusted_gains, 0.0))
            self.n_gains += count_lanes(lane_bits(has_cut))
            store(block.adjusted_gains, 0, adjusted_gains)
            self.criterion.to_ratios(node, block, 0, self.average_gain)
            adjusted_gains = load(block.adjusted_gains, 0)
        top = largest(adjusted_gains)
        level = top - abs(top) * TIE
        if not level > split.adjusted_gain:
            return
        lane = first_lane(lane_bits(adjusted_gains >= level))
        split.feature, split.adjusted_gain, split.score = pick(block.features, lane), top, block.best_scores[lane]
        split.key, split.left_weight = int(block.best_keys[lane]), block.best_weights[lane]
        split.threshold, split.missing_key, missing_key = pick(block.thresholds, lane), -1, -1
        if self.has_missing >> lane & 1:
            missing_key = pick(self.missing_keys, lane)
            split.missing_key = missing_key if self.missing_go_left >> lane & 1 else HIGHEST_KEY - 1
        for group in range((node.n + LANES - 1) // LANES):
            keys = block.lane_keys(lane, group * LANES)
            store(split.keys, group * LANES, where(keys == missing_key, split.missing_key, keys))
        for number in range(self.n_kinds):
            self.kinds[number].keep(lane, split)
