"""Absolute error about the median, which no sums give, so this criterion has a search of its own.

The node's rows form a linked list in the order of their targets. Taking them out of it one by one, in the order of a
feature, moves the median by a step or two each time. That gives the error of every prefix in about linear time.
"""

import numpy as np

from fastforest.grow.criteria.base import Criterion, CriterionSetup
from fastforest.grow.criteria.misclassification import TIE_BREAK
from fastforest.grow.node import ROUNDING, Node
from fastforest.grow.search.block import FeatureBlock
from fastforest.grow.search.restrictions import has_enough_rows
from fastforest.grow.search.sorting import DIGIT_BITS, POSITION, sort_words
from fastforest.grow.search.sorting_network import NETWORK_ROWS, sort_lanes
from fastforest.jit.decorators import helper
from fastforest.jit.lanes import LANES, lane_mask, largest, pick, where
from fastforest.jit.pointers import Pointer, ahead, bit_length, is_raised
from fastforest.jit.records import Floats, Int32s, Int64s, aligned_zeros

_NOISE = 2.0**-42  # A smaller fraction of the node's error is the rounding of the running sums.
_SMALL_NODE = 8  # Splitting off single rows costs nothing here, so the first of equal cuts wins, as in scikit-learn.


class AbsoluteError(Criterion):
    """A row's place is its number in the order of one output's targets, from 1. Places 0 and n + 1 end the list."""

    task, impurity_label = "numbers", "absolute error"

    table_ranks: Int32s  # the rank of each target in the table, output after output
    n_table_rows: int
    stride: int  # the distance between two outputs in `places`, `offsets` and `weights`
    places: Int32s  # by position: the row's place, output after output
    offsets: Floats  # by place: the target less the node's median
    weights: Floats  # by place
    middles: Int64s  # by output: the median's place
    balances: Floats  # by output: the weight above the median minus the rest, and then the same for weight times offset
    totals: Floats  # by output: the sum of weight times offset
    error: float  # weight times impurity, summed over the outputs
    spread: float  # the largest offset

    links: Int32s  # by place: the place before it and the place after it
    words: Int64s  # the buffer of `sort_words`
    buckets: Int64s
    order: Int32s  # positions, in the order of one feature
    keys: Int32s  # the keys of those rows
    errors: Floats  # the error of the cut after each of those rows
    medians: Floats  # the medians of the two sides of each cut, as offsets

    def __init__(self, setup: CriterionSetup) -> None:
        super().__init__(setup)
        ranks = [np.unique(column, return_inverse=True)[1] for column in setup.targets.T]
        stride = setup.n_rows + 2
        self.fill(
            table_ranks=np.array(ranks, np.int32),
            n_table_rows=len(setup.targets),
            stride=stride,
            places=np.empty(self.n_outputs * stride, np.int32),
            offsets=np.zeros(self.n_outputs * stride),
            weights=np.zeros(self.n_outputs * stride),
            middles=aligned_zeros(self.n_outputs, np.int64),
            balances=aligned_zeros(2 * self.n_outputs),
            totals=aligned_zeros(self.n_outputs),
            links=np.empty(2 * stride, np.int32),
            words=np.empty(2 * stride, np.int64),
            buckets=np.empty(1 << DIGIT_BITS, np.int64),
            order=np.empty(stride, np.int32),
            keys=np.empty(stride, np.int32),
            errors=np.empty(stride),
            medians=np.zeros(2 * stride),
        )

    def summarise(self, node: Node) -> None:
        node.weight = self.error = self.spread = 0.0
        for i in range(node.n):
            node.weight += node.weights[i]
        for output in range(self.n_outputs):
            self._sort_targets(node, output)
            node.value = self._centre(node, output)
            self.store_number(node, output, node.value)
        node.cannot_improve, node.gain_scale = self.spread == 0, 1.0 / self.n_outputs
        self.node_impurities[node.number] = self.error / node.weight / self.n_outputs

    def _sort_targets(self, node: Node, output: int) -> None:
        """Give each row its place for one output, and list the targets and weights by place."""
        ranks, at = ahead(self.table_ranks, output * self.n_table_rows), output * self.stride
        lowest, highest = POSITION, 0
        for i in range(node.n):
            rank = ranks[node.rows[i]] + 0
            self.words[i], lowest, highest = rank << 32 | i, min(lowest, rank), max(highest, rank)
        first = sort_words(self.words, self.buckets, node.n, lowest, highest)
        for place in range(1, node.n + 1):
            position = self.words[first + place - 1] & POSITION
            self.places[at + position], self.weights[at + place] = place, node.weights[position]
            self.offsets[at + place] = self.table_targets[node.rows[position] * self.n_outputs + output]

    def _centre(self, node: Node, output: int) -> float:
        """Subtract the median from the sorted targets, and return it."""
        offsets, weights = ahead(self.offsets, output * self.stride), ahead(self.weights, output * self.stride)
        middle, passed = 1, weights[1]
        while 2 * passed < node.weight and middle < node.n:
            middle += 1
            passed += weights[middle]
        median, error, total = offsets[middle], 0.0, 0.0
        if 2 * passed == node.weight and middle < node.n:
            median = median / 2 + offsets[middle + 1] / 2
        for place in range(1, node.n + 1):
            offsets[place] -= median
            error, total = error + weights[place] * abs(offsets[place]), total + weights[place] * offsets[place]
        self.middles[output], self.totals[output] = middle, total
        self.balances[2 * output], self.balances[2 * output + 1] = node.weight - 2 * passed, error
        self.error, self.spread = self.error + error, max(self.spread, offsets[node.n], -offsets[1])
        return median

    def search(self, node: Node, block: FeatureBlock) -> None:
        n, row_bits = node.n, bit_length(node.n - 1)
        widest = largest(where(lane_mask(block.active), block.high - block.low, 0))
        uses_network = (n <= NETWORK_ROWS) & (bit_length(widest) + row_bits < 32)
        if uses_network:
            sort_lanes(block.networks, block.keys, block.low, row_bits, block.words, n)
        for lane in range(LANES):
            if not block.active >> lane & 1 or is_raised(block.limits.cancelled):
                continue
            low = pick(block.low, lane)
            if uses_network:
                for i in range(n):
                    word = block.words[i * LANES + lane]
                    self.order[i], self.keys[i] = word & (1 << row_bits) - 1, (word >> row_bits) + low
            else:
                for i in range(n):
                    self.words[i] = (block.keys[i * block.stride + lane] + 0) << 32 | i
                words = ahead(self.words, sort_words(self.words, self.buckets, n, low, pick(block.high, lane)))
                for i in range(n):
                    self.order[i], self.keys[i] = words[i] & POSITION, words[i] >> 32
            for i in range(n):
                self.errors[i] = 0.0
            for sweep in range(2 * self.n_outputs):
                self._add_errors(node, sweep >> 1, sweep & 1, pick(block.signs, lane) != 0)
            self._keep_best(node, block, lane)

    def _add_errors(self, node: Node, output: int, is_right: int, needs_medians: bool) -> None:
        """Add the error of one side of every cut to `errors`, from the largest such side down."""
        at, n, links = output * self.stride, node.n, self.links
        places, offsets, weights = ahead(self.places, at), ahead(self.offsets, at), ahead(self.weights, at)
        for place in range(n + 2):
            links[2 * place], links[2 * place + 1] = place - 1, place + 1
        middle, balance, moment = self.middles[output], self.balances[2 * output], self.balances[2 * output + 1]
        for step in range(n - 1):
            place = places[self.order[step if is_right else n - 1 - step]]
            before, after = links[2 * place], links[2 * place + 1]
            links[2 * before + 1], links[2 * after] = after, before
            signed = weights[place] if place > middle else -weights[place]
            balance, moment = balance - signed, moment - signed * offsets[place]
            middle = before if place == middle else middle
            while (balance > 0 or middle == 0) and links[2 * middle + 1] <= n:
                middle = links[2 * middle + 1]
                balance, moment = balance - 2 * weights[middle], moment - 2 * weights[middle] * offsets[middle]
            while balance + 2 * weights[middle] <= 0 and links[2 * middle] > 0:
                balance, moment = balance + 2 * weights[middle], moment + 2 * weights[middle] * offsets[middle]
                middle = links[2 * middle]
            cut = step if is_right else n - 2 - step
            self.errors[cut] += moment - balance * offsets[middle]
            if needs_medians:  # With equal weight on either side, a leaf predicts the middle between two targets.
                upper = links[2 * middle + 1] if balance == 0 and links[2 * middle + 1] <= n else middle
                self.medians[2 * cut + is_right] = offsets[middle] / 2 + offsets[upper] / 2

    def _keep_best(self, node: Node, block: FeatureBlock, lane: int) -> None:
        """Keep a lane's best cut.

        Where targets repeat, many cuts gain nothing. Squared error ranks those, or the tree would split off one row at
        a time.
        """
        limits, keys, sign = block.limits, self.keys, pick(block.signs, lane)
        mean, left_weight, excess = self.totals[0] / node.weight, 0.0, 0.0
        for i in range(node.n - 1):
            place = self.places[self.order[i]]
            left_weight += self.weights[place]
            excess += self.weights[place] * (self.offsets[place] - mean)
            right_weight = max(node.weight - left_weight, node.weight * ROUNDING)
            squares = excess / left_weight * (excess / self.spread) * (node.weight / right_weight)
            gain = max(self.error * (1 - _NOISE) - self.errors[i], 0.0)
            score = gain + TIE_BREAK * (
                self.error if (gain > 0) | (node.n <= _SMALL_NODE) else min(squares, self.error)
            )
            is_cut = (keys[i] != keys[i + 1]) & (keys[i] >= pick(block.lowest_cut, lane))
            is_cut &= has_enough_rows(i + 1, node.n, limits.min_leaf_rows)
            is_cut &= (score > block.best_scores[lane]) & (min(left_weight, right_weight) >= limits.min_leaf_weight)
            if is_cut and (sign == 0 or _keeps_order(node, sign, ahead(self.medians, 2 * i))):
                block.best_scores[lane], block.best_keys[lane] = score, keys[i]
                block.best_weights[lane] = left_weight


@helper
def _keeps_order(node: Node, sign: float, medians: Pointer) -> bool:
    """Whether the medians of the two sides respect a monotonic constraint and the node's bounds."""
    left, right = node.value + medians[0], node.value + medians[1]
    return sign * (right - left) >= 0 and node.lower <= min(left, right) and max(left, right) <= node.upper
