"""Category splits. A column's levels are put in an order, and their positions are then cut like any other keys.

Each tree makes one order for each column, which costs a node next to nothing. A large node may order the levels by its
own rows instead. The rules for both stand in `_make_tree_order`, `_may_order` and `_make_own_order`.
"""

from typing import Self

import numpy as np

from fastforest.grow.growing_tree import GrowingTree
from fastforest.grow.matrix import between
from fastforest.grow.node import HIGHEST_KEY, LEFT, RIGHT, Node, Split
from fastforest.grow.search.block import FeatureBlock, feature_table
from fastforest.grow.search.key_readers import KeyReader
from fastforest.grow.splits.base import SplitKind
from fastforest.grow.splits.level_order import LevelOrder
from fastforest.grow.splits.responses import Responses
from fastforest.jit.decorators import helper
from fastforest.jit.lane_memory import can_shuffle, fenced, load, store
from fastforest.jit.lanes import (
    LANES,
    Lanes,
    count_lanes,
    first_lane,
    ints,
    lane_bits,
    lane_mask,
    lane_numbers,
    maximum,
    minimum,
    pick,
    where,
)
from fastforest.jit.pointers import Pointer, ahead
from fastforest.jit.random import uniform
from fastforest.jit.records import Floats, Int32s, Int64s
from fastforest.jit.row_vectors import for_each_row, load_vector, vector_lanes
from fastforest.tree.fields import Per

FEW_LEVELS = 16  # An order of so few levels overfits no more than a numeric cut does, so it needs no evidence.
COMMON_LEVELS = 64  # A column's levels are common if there are up to so many, with `ROWS_PER_LEVEL` rows each.
ROWS_PER_LEVEL = 8
TREE_LEVELS = 256  # A node of a single tree orders this many levels itself, or as many as it has rows.
FOREST_ROWS = 256  # A smaller node of a forest never orders levels itself.
LEVELS_PER_ROW = 32  # Nor does one whose column has more levels than this for each of its rows.
SMOOTHING = 20.0  # the rows of the average target that each level gets in a tree's order
NO_EVIDENCE = 2.0**-20  # With this discount a column is chosen only if no other can split the node.

# A table of up to 16 keys below 16 fits in two words, four bits for each, where one shift looks up all lanes at once.
PACKED_KEYS, KEY_BITS = 16, 4
# The bits of `CategorySplits.traits`: the column has levels, the tree's order changes their keys, that order is packed,
# and its cuts are discounted.
HAS_LEVELS, IS_MAPPED, IS_PACKED, IS_DISCOUNTED = 1, 2, 4, 8


class CategorySplits(SplitKind):
    """Maps the keys of a categorical lane to the levels' positions in an order.

    A level's key is its code plus 1, and a position's key is the position plus 1. Missing values have key 0. They keep
    it, unless a forest gives them a position among common levels.
    """

    counts: Int32s  # the levels of each column; 0 for a numeric one
    categorical: Int32s  # the columns that have levels, with `LANES` to spare
    n_categorical: int
    in_forest: bool
    is_random: bool
    reader: KeyReader
    order: LevelOrder

    # These describe the tree's order of each column.
    starts: Int32s  # where each column starts in `tables`
    tables: Int32s  # the new key for each old one, column after column
    first_words: Int32s  # a packed table's entries for the old keys 0 to 7
    second_words: Int32s  # those for the keys 8 to 15
    traits: Int32s
    discounts: Floats  # what the gain of a cut in this order is multiplied by
    recorded: Int64s  # where the order is in the tree's `level_position`, or -1 if no split has used it yet

    # These describe the lanes of the block, and after them the best split so far.
    own_lanes: int  # a bit for each lane that the node has ordered by its own rows
    level_lanes: int  # a bit for each categorical lane
    own: Int32s  # the node's own orders, in rows of `width`: the number of keys, and then the keys in their order
    width: int
    new_keys: Int32s  # a buffer for one own order as a table; all zero while it is not in use
    is_kept: bool  # whether the best split is a category split
    is_kept_own: bool  # whether it uses an order of the node's own

    def __init__(
        self, counts: np.ndarray, reader: KeyReader, responses: Responses, n_rows: int, in_forest: bool, is_random: bool
    ) -> None:
        categorical, sizes, most = np.flatnonzero(counts), np.where(counts, counts + 1, 0), int(counts.max())
        width, starts = min(most + 1, n_rows) + 1, (np.cumsum(sizes) - sizes).astype(np.int32)
        super().__init__(
            counts=feature_table(counts),
            categorical=np.append(categorical, [0] * LANES).astype(np.int32),
            n_categorical=len(categorical),
            in_forest=in_forest,
            is_random=is_random,
            reader=reader,
            order=LevelOrder(responses, n_rows, starts, int(sizes.sum())),
            starts=starts,
            tables=np.empty(sizes.sum(), np.int32),
            first_words=feature_table(np.zeros_like(counts)),
            second_words=feature_table(np.zeros_like(counts)),
            traits=feature_table(np.zeros_like(counts)),
            discounts=feature_table(np.ones(len(counts))),
            recorded=np.empty(len(counts), np.int64),
            own=np.empty((LANES + 1) * width, np.int32),
            width=width,
            new_keys=np.zeros(most + 1, np.int32),
        )

    def ensure_capacity(self, tree: GrowingTree) -> None:
        tree.max_positions = 4 * max(tree.n_positions, tree.capacity[Per.SPLIT] + len(self.tables))
        tree.reserve(Per.LEVEL_POSITION, tree.n_positions, tree.max_positions + len(self.tables))

    def take_over(self, other: Self) -> None:
        for name in ("tables", "first_words", "second_words", "traits", "discounts"):
            getattr(self, name)[:] = getattr(other, name)
        self.recorded[:] = -1

    def begin_tree(self, root: Node, block: FeatureBlock) -> None:
        width = block.fit_lanes(root.n, self.n_categorical)
        for number in range(self.n_categorical):
            if number % width == 0:
                block.features, n_lanes = load(self.categorical, number), min(width, self.n_categorical - number)
                self.reader.read_keys(root, block, n_lanes)
                self.order.tally(root, block, (1 << n_lanes) - 1)
            self._make_tree_order(root, block, number % width, self.categorical[number])

    def _make_tree_order(self, root: Node, block: FeatureBlock, lane: int, feature: int) -> None:
        """The order is by target for few levels, and for more where the targets give evidence for it.

        A forest still shuffles rare levels: its trees then differ, and together they average each level's own rows.
        """
        order, count = self.order, self.counts[feature]
        order.select(feature, count)
        reliability = order.reliability(root) if count > FEW_LEVELS else 1.0
        is_common = count <= FEW_LEVELS or (count <= COMMON_LEVELS and root.n >= ROWS_PER_LEVEL * count)
        if reliability > 0 and not self.is_random and (is_common or not self.in_forest):
            if self.in_forest:
                order.include_missing()
            order.sort_by_target(root, block, lane, SMOOTHING, 1)
            self.discounts[feature] = 1.0 if is_common else reliability * reliability
        else:
            order.shuffle(root)
            self.discounts[feature] = 1.0 if reliability > 0 else NO_EVIDENCE

        # Two levels allow one cut in either order, so they keep their keys, which spares each node a pass.
        keeps_keys = count == order.n_present == 2 and order.present[0] * order.present[1] == 2
        if keeps_keys:
            order.present[0], order.present[1] = 1, 2

        table = ahead(self.tables, self.starts[feature])
        for key in range(count + 1):
            table[key] = 0
        for position in range(order.n_present):
            table[order.present[position]] = position + 1
        self.recorded[feature] = -1

        is_packed = max(count, order.n_present) < PACKED_KEYS
        if is_packed:
            packed = 0
            for key in range(count + 1):
                packed |= table[key] << KEY_BITS * key
            self.first_words[feature], self.second_words[feature] = packed, packed >> 32
        mapping = 0 if keeps_keys else IS_MAPPED | IS_PACKED * is_packed
        self.traits[feature] = HAS_LEVELS | mapping | IS_DISCOUNTED * (self.discounts[feature] != 1)

    def _may_order(self, node: Node, count: int) -> bool:
        """Whether the node tries an order of its own for a column of `count` levels.

        A forest's node does so less often the deeper it lies, since that costs a pass and makes the trees alike.
        """
        if not self.in_forest:
            return count <= max(node.n, TREE_LEVELS)
        if count > (COMMON_LEVELS if self.is_random else LEVELS_PER_ROW * node.n):
            return False
        return count > 2 and (node.depth > 0 or count > FEW_LEVELS) and uniform(node.random) * (node.depth + 1) < 1

    def _make_own_order(self, node: Node, block: FeatureBlock, lane: int) -> bool:
        """Order a tallied lane by the node's own rows, with a discount for many levels. Returns whether it did."""
        order, count = self.order, self.counts[pick(block.features, lane)]
        order.select(pick(block.features, lane), count)
        if self.is_random:
            order.shuffle(node)
            return True
        reliability = order.reliability(node) if count > FEW_LEVELS else 1.0
        if reliability == 0 and self.in_forest:
            order.clear()
            return False
        # A single row would go to the side of its own target. If there are many, they go together as missing values.
        pools = reliability > 0 and count > FEW_LEVELS and order.count_single_rows() > FEW_LEVELS
        if self.in_forest and count <= COMMON_LEVELS and not pools:
            order.include_missing()
        order.sort_by_target(node, block, lane, 0.0, 2 if pools else 1)
        block.discounts = where(lane_numbers() == lane, max(reliability * reliability, NO_EVIDENCE), block.discounts)
        return True

    def assign_keys(self, node: Node, block: FeatureBlock) -> int:
        traits, self.own_lanes = block.by_feature(self.traits), 0
        self.level_lanes = lanes = block.active & lane_bits((traits != 0) & (block.features >= 0))
        if not lanes:
            return 0
        if lanes & lane_bits(traits & IS_DISCOUNTED != 0):
            block.discounts = where(lane_mask(lanes), block.by_feature(self.discounts), block.discounts)
        if node.n >= FOREST_ROWS or node.depth == 0 or not self.in_forest:
            self._use_own_orders(node, block)
        self._use_tree_orders(node.n, block, traits)
        if self.is_random:
            self._draw_cuts(node, block)
        return count_lanes(lanes & lane_bits(block.discounts == NO_EVIDENCE))

    def _use_tree_orders(self, n: int, block: FeatureBlock, traits: Lanes) -> None:
        """Key the lanes that have no order of the node's own, and set the range of all lanes whose keys are new."""
        mapped, packed = self.level_lanes & ~self.own_lanes & lane_bits(traits & IS_MAPPED != 0), 0
        if can_shuffle(block.keys):  # Otherwise the lanes are quicker one by one.
            packed = mapped & lane_bits(traits & IS_PACKED != 0)
        unpacked = mapped & ~packed
        while unpacked:
            lane = first_lane(unpacked)
            unpacked &= unpacked - 1
            _map_lane(block, n, lane, ahead(self.tables, self.starts[pick(block.features, lane)]))
        low, high = block.low, block.high
        if packed:
            _map_packed(block, n, packed, block.by_feature(self.first_words), block.by_feature(self.second_words))
        elif mapped | self.own_lanes:
            block.find_range(n)
        is_new = lane_mask(mapped | self.own_lanes)
        block.low, block.high = where(is_new, block.low, low), where(is_new, block.high, high)

    def _use_own_orders(self, node: Node, block: FeatureBlock) -> None:
        """Key those lanes for which the node makes an order of its own."""
        lanes = 0
        for lane in range(LANES):
            if self.level_lanes >> lane & 1 and self._may_order(node, self.counts[pick(block.features, lane)]):
                lanes |= 1 << lane
        if lanes:
            self.order.tally(node, block, lanes)
        while lanes:
            lane = first_lane(lanes)
            lanes &= lanes - 1
            if self._make_own_order(node, block, lane):
                self.own_lanes |= 1 << lane
                own, n_present = ahead(self.own, lane * self.width), self.order.n_present
                own[0] = n_present
                for position in range(1, n_present + 1):
                    own[position] = self.order.present[position - 1]
                _map_lane(block, node.n, lane, self._expand_order(lane))
                self._clear_order(lane)

    def _draw_cuts(self, node: Node, block: FeatureBlock) -> None:
        """Leave each categorical lane one cut, drawn evenly between its lowest and its highest position."""
        is_level, low, last_left = lane_mask(self.level_lanes), block.high, ints(0)
        for i in range(node.n):
            keys = load(block.keys, i * LANES)
            low = minimum(low, where(keys == 0, HIGHEST_KEY, keys))
        for lane in range(LANES):
            if self.level_lanes >> lane & 1:
                threshold = between(pick(low, lane) - 1.0, pick(block.high, lane) - 1.0, uniform(node.random))
                block.thresholds = where(lane_numbers() == lane, threshold, block.thresholds)
                last_left = where(lane_numbers() == lane, int(threshold) + 1, last_left)
        for i in range(node.n):
            keys = load(block.keys, i * LANES)
            store(block.keys, i * LANES, where(is_level, where(keys > last_left, RIGHT, minimum(keys, LEFT)), keys))
        block.find_range(node.n)

    def keep(self, lane: int, split: Split) -> None:
        self.is_kept, self.is_kept_own = self.level_lanes >> lane & 1 != 0, self.own_lanes >> lane & 1 != 0
        for j in range(self.own[lane * self.width] + 1 if self.is_kept_own else 0):
            self.own[LANES * self.width + j] = self.own[lane * self.width + j]

    def record(self, split: Split, tree: GrowingTree) -> None:
        tree.level_start[tree.n_splits] = -1
        if not self.is_kept:
            return
        feature, count = split.feature, self.counts[split.feature]
        is_new = self.is_kept_own or self.recorded[feature] < 0
        new_keys = ahead(self.tables, self.starts[feature])
        if self.is_kept_own:
            new_keys = self._expand_order(LANES)
        if not self.is_random:
            split.threshold = (split.below_key + split.above_key) / 2 - 1
        missing_key = new_keys[0] if new_keys[0] else HIGHEST_KEY
        if new_keys[0]:  # The stored positions leave out that of the missing values.
            goes_left = missing_key - 1 <= split.threshold
            split.threshold, split.missing_key = split.threshold - goes_left, 0 if goes_left else HIGHEST_KEY - 1
        tree.level_start[tree.n_splits] = tree.n_positions if is_new else self.recorded[feature]
        for code in range(count if is_new else 0):
            key = new_keys[code + 1]
            tree.level_position[tree.n_positions + code] = key - 1 - (key > missing_key)
        tree.n_positions += count * is_new
        if self.is_kept_own:
            self._clear_order(LANES)
        else:
            self.recorded[feature] = tree.level_start[tree.n_splits]

    def _expand_order(self, row: int) -> Pointer:
        """The new key of each old one, for the order in a row of `own`."""
        own = ahead(self.own, row * self.width)
        for position in range(1, own[0] + 1):
            self.new_keys[own[position]] = position
        return self.new_keys

    def _clear_order(self, row: int) -> None:
        """Undo `_expand_order`."""
        own = ahead(self.own, row * self.width)
        for position in range(1, own[0] + 1):
            self.new_keys[own[position]] = 0


@helper
def _map_lane(block: FeatureBlock, n: int, lane: int, new_keys: Pointer) -> None:
    """Replace one lane's keys through a table."""
    keys, stride = ahead(block.keys, lane), block.stride
    for i in range(n):
        keys[i * stride] = new_keys[keys[i * stride]]


@helper
def _map_packed(block: FeatureBlock, n: int, lanes: int, first_words: Lanes, second_words: Lanes) -> None:
    """Replace the keys of these lanes through their packed tables, and set the range of every lane."""
    keys, stride = block.keys, block.stride
    is_packed = for_each_row(where(lane_mask(lanes), ints(1), 0), stride) > 0
    firsts, seconds = for_each_row(first_words, stride), for_each_row(second_words, stride)
    low, high = for_each_row(ints(HIGHEST_KEY), LANES), for_each_row(ints(0), LANES)
    block.repeat_last_row(n)
    for at in range(0, n * stride, vector_lanes()):
        old = load_vector(keys, at)
        words = where(old < PACKED_KEYS // 2, firsts, seconds)
        new = where(is_packed, words >> (old * KEY_BITS & 31) & PACKED_KEYS - 1, old)
        store(keys, at, fenced(new))
        low, high = minimum(low, new), maximum(high, new)
    block.set_range(low, high)
