"""Finds a node's best split.

`Splitter` draws features, has the criterion search them `LANES` at a time, and keeps the best. `search_lanes` is that
search for every `criteria.sums.SumsCriterion`, and is compiled for each. It sorts a small node by a network and scans
it, and hands a large one to `search.histogram`.
"""

import math
from typing import Any

import numpy as np

from fastforest.grow.criteria.base import Criterion
from fastforest.grow.node import HIGHEST_KEY, NO_SCORE, TIE, Node, Split
from fastforest.grow.search.best_cuts import Cuts, keep_better, narrowed_cuts, no_cuts, try_cuts
from fastforest.grow.search.block import MAX_BUCKETS, FeatureBlock
from fastforest.grow.search.draws import FeatureDraws
from fastforest.grow.search.histogram import search_histogram
from fastforest.grow.search.key_readers import KeyReader
from fastforest.grow.search.restrictions import has_enough_rows
from fastforest.grow.search.sorting_network import NETWORK_ROWS, sort_lanes
from fastforest.grow.splits.base import SplitKind
from fastforest.jit.decorators import helper
from fastforest.jit.lane_memory import by_position, chosen_first, gather, load, reorder, store
from fastforest.jit.lanes import (
    ALL_LANES,
    HALF_LANES,
    LANES,
    Lanes,
    count_lanes,
    first_lane,
    floats,
    ints,
    lane_bits,
    lane_mask,
    lane_numbers,
    lane_sum,
    largest,
    narrowed,
    pick,
    where,
)
from fastforest.jit.pointers import bit_length, is_raised
from fastforest.jit.records import IntLanes, Record, virtual

EXACT_CELLS_PER_ROW = 4  # A histogram of single keys beats sorting while it has no more cells than this.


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
            else:
                return
            for number in range(self.n_kinds):
                wanted += self.kinds[number].assign_keys(node, block)
            block.active &= lane_bits(block.low < block.high)
            if block.active:
                is_last = (wanted <= 0) | (self.draws.n_undrawn() == 0)
                block.needs_score_bound = (block.score_bound == math.inf) & (not is_last)
                self._search_both_sides(node)
                self._keep_best(node)
            # Two rows can be cut in one way only.
            is_pair = (node.n == 2) & (self.split.adjusted_gain >= self.split.score)
            if is_pair | (self.split.adjusted_gain >= block.score_bound):
                return

    def _read_features(self, node: Node, wanted: int) -> None:
        """Draw features and read their keys. Up to `wanted` of those that vary become active; the constant retire."""
        block, draws, reads_all_lanes = self.block, self.draws, self.reader.reads_all_lanes
        width, active = min(block.fit_lanes(node.n), LANES if reads_all_lanes else wanted), 0
        # Retiring spares nothing if the children draw nothing, or if one block holds all the features anyway.
        is_worth_retiring = (node.n > 2) & (draws.n_features - draws.n_retired > LANES * reads_all_lanes)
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


def search_lanes(criterion: Any, node: Node, block: FeatureBlock) -> None:
    """Improve the block's best cut in each active lane, wherever that could give the best split."""
    spans = where(lane_mask(block.active), block.high - block.low, 0)
    widest, n_cells = largest(spans), criterion.cells_per_bucket
    has_few_keys = (widest < MAX_BUCKETS) & (widest * n_cells < min(EXACT_CELLS_PER_ROW * node.n, block.n_cells // 2))
    if (widest == 1) | (node.n == 2):
        _search_one_cut(criterion, node, block)
    elif (not has_few_keys) & (node.n <= NETWORK_ROWS) & (bit_length(widest) + bit_length(node.n - 1) < 32):
        sort_lanes(block.networks, block.keys, block.low, bit_length(node.n - 1), block.words, node.n)
        if block.uses_half():
            keep_better(block, _search_sorted(criterion, node, block, HALF_LANES))
        else:
            keep_better(block, _search_sorted(criterion, node, block, ALL_LANES))
    else:
        search_histogram(criterion, node, block, spans, has_few_keys)
    if block.needs_score_bound & (2 < node.n <= LANES) & criterion.has_one_response() & (not criterion.compares_ratios):
        block.score_bound = best_of_all_divisions(criterion, node, block) * (1 - TIE / 2)


@helper
def best_of_all_divisions(criterion: Any, node: Node, block: FeatureBlock) -> float:
    """The highest score of any division of up to `LANES` rows in two.

    The best division is a cut in the order of the rows' targets (Breiman), and each lane tries one such cut.
    """
    cuts, weights, n_left = load(node.targets, 0), floats(0.0), ints(0)
    criterion.clear(block.sums)
    for i in range(node.n):
        goes_left = cuts >= node.targets[i]
        weights, n_left = where(goes_left, weights + node.weights[i], weights), n_left + where(goes_left, ints(1), 0)
        criterion.add_row(node, block.sums, i, goes_left)
    scores = where((lane_numbers() < node.n) & (n_left < node.n), criterion.score(node, block.sums, weights), 0.0)
    # If the criterion forbids one of these cuts, the best that it allows may be of another shape.
    return largest(where(scores < NO_SCORE / 2, -NO_SCORE, scores))


@helper
def _search_one_cut(criterion: Any, node: Node, block: FeatureBlock) -> None:
    """Random cuts, binary features and pairs of rows have one cut in each lane, whose sums take one pass."""
    weights, n_left = _add_up_lowest_keys(criterion, node, block)
    valid = has_enough_rows(n_left, node.n, block.limits.min_leaf_rows)
    keep_better(block, try_cuts(no_cuts(), criterion, node, block, valid, block.low, block.sums, weights))


@helper
def _add_up_lowest_keys(criterion: Any, node: Node, block: FeatureBlock) -> tuple[Lanes, Lanes]:
    """Fill `block.sums` from the rows that have their lane's lowest key. Returns their weight and their number."""
    weights, first_sum, n_left = floats(0.0), floats(0.0), ints(0)
    criterion.clear(block.sums)
    for i in range(node.n):
        goes_left = load(block.keys, i * block.stride) == block.low
        weights, n_left = where(goes_left, weights + node.weights[i], weights), n_left + where(goes_left, ints(1), 0)
        if criterion.n_channels == 1:
            first_sum = where(goes_left, first_sum + criterion.first_amount(node, i), first_sum)
        else:
            criterion.add_row(node, block.sums, i, goes_left)
    if criterion.n_channels == 1:
        store(block.sums, 0, first_sum)
    return weights, n_left


@helper
def _search_sorted(criterion: Any, node: Node, block: FeatureBlock, width: Any) -> Cuts:
    """Score the cut after each distinct key of a small node, whose lanes lie sorted in `block.words`."""
    words, row_bits, least = block.words, bit_length(node.n - 1), block.limits.min_leaf_rows
    best, left_weights = no_cuts(), floats(0.0)
    criterion.clear(block.sums)
    for i in range(node.n - least):
        positions, keys = load(words, i * LANES) & (1 << row_bits) - 1, load(words, i * LANES) >> row_bits
        weights = by_position(node.weights, positions, node.n)
        left_weights = narrowed(left_weights + weights, width)
        criterion.add_rows(node, block.sums, positions, weights, width)
        if i + 1 >= least:
            valid = keys != load(words, (i + 1) * LANES) >> row_bits
            best = try_cuts(best, criterion, node, block, valid, keys + block.low, block.sums, left_weights)
            best = narrowed_cuts(best, width)
    return best
