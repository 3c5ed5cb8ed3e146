"""The top of a tree, for a block of rows: each of its splits is tried on every row, many rows to an instruction.

That is faster than a step for the splits that many rows reach. A row has a label, which stands for the node that it has
come to. The top is a list of moves, each of which gives a new label to the rows that have an old one and a key above a
limit. So a cut is one move, and its left child keeps its label.
"""

import numpy as np

from fastforest.jit.lane_memory import gather, load, store
from fastforest.jit.lanes import LANES, ints, lane_numbers, minimum
from fastforest.jit.pointers import Pointer, ahead, choose
from fastforest.jit.records import Bytes, Int32s, Int64s, Record, aligned_zeros
from fastforest.jit.strips import STRIP, Labels, count_label, relabel, store_labels, vector_bytes, zero_labels
from fastforest.predict.keys import TOP_KEY, ZERO_KEY
from fastforest.predict.pack import DEPTH, FIRST_STEPS, N_NODES
from fastforest.predict.steps import PackedNodes, first_child, is_split, key_place, level_key

MAX_MOVES = 255  # No move makes more than one label, and a label is a byte.
MAX_LEVELS = 32  # A split of a column with more levels ends the top.
import os
P=[int(x) for x in os.environ.get("P","4,80,5,2,4,0").split(",")]


class TreeTop(Record):
    """The keys of a block column by column, and the top of the tree that the block is going through."""

    is_used: bool  # If not, every top is just the root.
    is_rounded: bool
    is_mostly_done: bool
    n_levels: Int32s  # by column
    # For each strip of rows, and in it for each key of a row, `STRIP` keys less `ZERO_KEY`. The first strip is a sample.
    columns: Int32s
    labels: Bytes  # of the active rows

    n_moves: int
    moves: Int32s  # four numbers each: where the keys start in a strip, the limit, the old label and the new one
    # These go by label: the packed node, its depth, and how many rows of the sample have come to it.
    words: Int64s
    depths: Int32s
    counts: Int32s
    p0: int
    p1: int
    p2: int
    p3: int
    p4: int
    p5: int

    def __init__(self, n_rows: int, row_keys: int, n_levels: np.ndarray, *, is_used: bool, is_rounded: bool) -> None:
        n_places = -(-n_rows // STRIP) * STRIP
        super().__init__(is_rounded=is_rounded, labels=np.zeros(n_places, np.uint8), words=np.empty(MAX_MOVES + 1, np.int64))
        self.fill(p0=P[0],p1=P[1],p2=P[2],p3=P[3],p4=P[4],p5=P[5])
        if is_used:
            columns = np.empty((n_places + STRIP) * row_keys + 16, np.int32)
            depths, counts = np.empty((2, MAX_MOVES + 1), np.int32)
            self.fill(
                is_used=True,
                n_levels=n_levels,
                columns=columns[-columns.ctypes.data % 64 // 4 :],
                moves=np.empty(4 * MAX_MOVES, np.int32),
                depths=depths,
                counts=counts,
            )

    def write_columns(self, keys: Pointer, length: int, rows: Pointer, n: int) -> None:
        """Copy the `length` keys of each of `n` rows. The last row fills up the last strip."""
        for place in range(0, STRIP + (n + STRIP - 1) // STRIP * STRIP if n and self.is_used else 0, LANES):
            lanes = lane_numbers() + place
            chosen = (lanes * n) >> 7 if place < STRIP else minimum(lanes - STRIP, n - 1)
            starts, target = gather(rows, chosen) * length, place // STRIP * STRIP * length + place % STRIP
            for key in range(length):
                store(self.columns, target + key * STRIP, gather(ahead(keys, key), starts) ^ -ZERO_KEY)

    def label_rows(self, row: Pointer, tree: PackedNodes, is_doubled: int, length: int, n: int) -> int:
        """Take `n` rows through the top of a tree. Returns how many steps they should then take without a check."""
        self.words[0] = tree.words[0]
        if not self.is_used:
            return row[FIRST_STEPS] + (row[FIRST_STEPS] < row[DEPTH])
        n_steps = self._choose_moves(row, tree, is_doubled)
        for strip in range((n + STRIP - 1) // STRIP):
            labels, columns = zero_labels(), ahead(self.columns, (strip + 1) * STRIP * length)
            for move in range(self.n_moves):
                labels = self._make_move(labels, columns, move)
            store_labels(self.labels, strip * STRIP, labels)
        return n_steps

    def _make_move(self, labels: Labels, columns: Pointer, number: int) -> Labels:
        move = ahead(self.moves, 4 * number)
        return relabel(labels, columns, move[0], move[1], move[2], move[3])

    def _add_move(self, place: int, limit: int, old: int, new: int) -> None:
        move = ahead(self.moves, 4 * self.n_moves)
        move[0], move[1], move[2], move[3] = place * STRIP, limit - ZERO_KEY, old, new
        self.n_moves += 1

    def _choose_moves(self, row: Pointer, tree: PackedNodes, is_doubled: int) -> int:
        words, depths, counts = self.words, self.depths, self.counts
        is_narrow = vector_bytes() < 32
        rows_per_move = self.p0 << is_narrow
        is_whole = row[N_NODES] // 2 << self.is_rounded <= self.p1
        is_level = (row[FIRST_STEPS] == row[DEPTH]) & (self.p2 > 0)
        full_depth = MAX_MOVES if is_whole else (self.p2 - is_narrow - self.is_rounded) * is_level
        sample, label, n_labels, n_skipped, n_open, least_depth = zero_labels(), 0, 1, 0, 0, row[DEPTH]
        self.n_moves, depths[0], counts[0] = 0, 0, STRIP
        while label < n_labels:
            word, first_move = words[label], self.n_moves
            if not is_split(tree, word) or depths[label] < 0:
                label += 1
                continue
            budget = MAX_LEVELS if depths[label] < full_depth else counts[label] // rows_per_move * (not is_level)
            n_new = self._add_split(tree, is_doubled, word, label, n_labels) if budget else 0
            if not n_new or self.n_moves - first_move > budget:
                self.n_moves, least_depth = first_move, min(least_depth, depths[label])
                n_skipped, n_open, label = n_skipped + depths[label] * counts[label], n_open + counts[label], label + 1
                continue
            for move in range(first_move, self.n_moves):
                sample = self._make_move(sample, self.columns, move)
            right, child = n_labels, first_child(tree, word)
            words[label], words[right] = tree.words[child], tree.words[child + 1]
            depths[label] = depths[right] = depths[label] + 1
            counts[right] = count_label(sample, right)
            counts[label] -= counts[right]
            if n_new == 2:
                words[right + 1], depths[right + 1], counts[right + 1] = word, -1, 0
            n_labels += n_new
        self.is_mostly_done = 4 * n_open < 3 * STRIP
        if is_level:
            return row[DEPTH] - least_depth
        return max(row[FIRST_STEPS] + self.p3 - n_skipped // max(n_open, 1), self.p5)

    def _add_split(self, tree: PackedNodes, is_doubled: int, word: int, left: int, right: int) -> int:
        """Add the moves of a split, and return how many new labels they give. That is 0 if the top cannot hold it."""
        place = key_place(tree, word)
        n_levels, limit = self.n_levels[(place >> is_doubled) - 1], ~word & TOP_KEY
        if n_levels > MAX_LEVELS or max(self.n_moves, right) + n_levels + 2 > MAX_MOVES:
            return 0
        if n_levels:  # The rows change sides wherever a level goes another way than the one before it.
            was_right = False
            for key in range(n_levels + 1):
                is_right = level_key(tree, word, key) > limit
                if is_right != was_right:
                    old, new = choose(is_right, left, right), choose(is_right, right, left)
                    # No limit is below the key 0, but the first key of every row is above 0.
                    self._add_move(place if key else 0, max(key - 1, 0), old, new)
                was_right = is_right
            return 1
        if self.is_rounded:  # Rows whose key cannot decide get a label of their own, and stay at the split.
            self._add_move(place, limit, left, right + 1)
            self._add_move(place, limit + 1, right + 1, right)
            return 2
        self._add_move(place, limit, left, right)
        return 1
