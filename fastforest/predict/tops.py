"""The top of a tree, for a block of rows: each of its splits is tried on every row, many rows to an instruction.

For a split that many rows reach, that is faster than their steps. A row has a label, which stands for the node that it
has come to. The top is a list of moves, each of which gives a new label to the rows that have an old one and a key
above a limit. So a cut is one move, and its left child keeps its label. Which splits are in the top changes no result.
"""

import numpy as np

from fastforest.jit.decorators import address_of
from fastforest.jit.lane_memory import gather, load_columns, store
from fastforest.jit.lanes import LANES, lane_numbers, minimum
from fastforest.jit.pointers import Pointer, ahead, choose
from fastforest.jit.records import Bytes, Floats, Int32s, Int64s, Record
from fastforest.jit.strips import STRIP, Labels, count_label, relabel, store_labels, vector_bytes, zero_labels
from fastforest.predict.keys import TOP_KEY, ZERO_KEY
from fastforest.predict.pack import DEPTH, FIRST_STEPS, N_NODES
from fastforest.predict.steps import PackedNodes, first_child, is_split, key_place, level_key

LEAST_ROWS = 256  # Fewer rows do not repay the listing of a top's moves.
LEAST_SAMPLED_ROWS = 1024  # Nor do these repay a look at which splits the rows reach.
MAX_LABELS = 256  # A label is a byte.
MAX_LEVELS = 32  # The top ends at a split of a column with more levels.
# The next three are for cuts of one move each, and vectors of 32 bytes.
WHOLE_SPLITS = 160  # A tree with no more splits is all top.
EVEN_DEPTH = 5  # In a tree whose rows all go about as deep, the top is so many levels.
ROWS_PER_MOVE = 8  # In any other, it has the splits that so many rows of the sample reach.
UNDECIDED = MAX_LABELS - 1  # the label of rows whose rounded keys cannot decide a cut. They start again at the root.


class TreeTop(Record):
    """The keys of a block column by column, and the top of the tree that the block is going through."""

    is_rounded: bool
    is_doubled: int
    length: int  # the keys of a row
    n_levels: Int32s  # by column
    keys: Int32s  # the block's, row by row, with `LANES` to spare
    # For each strip of active rows, and in it for each key of a row, `STRIP` keys less `ZERO_KEY`. They come after one
    # more strip, which is a sample of those rows.
    columns: Int32s
    labels: Bytes  # of the active rows

    n_moves: int
    moves: Int32s  # four numbers each: where the keys start in a strip, the limit, the old label and the new one
    n_labels: int
    # These go by label: the packed node, its depth, how many rows of the sample come to it, and a leaf's number
    # or vote.
    words: Int64s
    depths: Int32s
    counts: Int32s
    values: Floats
    votes: Int32s

    is_closed: bool  # whether every row has reached a leaf in the top
    is_mostly_open: bool  # whether most rows have reached no leaf in the top
    next_steps: int  # how many steps such rows should take before a walk first looks for those that are done

    def __init__(self, keys: np.ndarray, n_rows: int, n_levels: np.ndarray, is_doubled: bool, is_rounded: bool) -> None:
        n_places, length = -(-n_rows // STRIP) * STRIP, len(n_levels) + 1 << is_doubled
        columns = np.empty((n_places + STRIP) * length + 16, np.int32)
        depths, counts, votes = np.empty((3, MAX_LABELS), np.int32)
        super().__init__(
            is_rounded=is_rounded,
            is_doubled=is_doubled,
            length=length,
            n_levels=n_levels,
            keys=keys.view(np.int32),
            columns=columns[-address_of(columns) % 64 // 4 :],  # No vector then straddles two cache lines.
            labels=np.empty(n_places, np.uint8),
            moves=np.empty(4 * MAX_LABELS, np.int32),
            words=np.empty(MAX_LABELS, np.int64),
            depths=depths,
            counts=counts,
            values=np.empty(MAX_LABELS),
            votes=votes,
        )

    def write_columns(self, rows: Pointer, n: int) -> None:
        """Copy the keys of `n` rows. The last row fills up the last strip."""
        for place in range(0, STRIP + (n + STRIP - 1) // STRIP * STRIP, LANES):
            if place < STRIP:
                chosen = (lane_numbers() + place) * (n // STRIP)
            else:
                chosen = minimum(lane_numbers() + (place - STRIP), n - 1)
            starts, first = gather(rows, chosen) * self.length, place // STRIP * STRIP * self.length + place % STRIP
            for key in range(0, self.length, LANES):
                columns = load_columns(ahead(self.keys, key), starts)
                for lane in range(LANES):
                    if key + lane < self.length:
                        store(self.columns, first + (key + lane) * STRIP, columns[lane] ^ -ZERO_KEY)

    def label_rows(self, row: Pointer, tree: PackedNodes, n: int) -> bool:
        """Take the `n` rows in `columns` through the top of a tree. Returns False if they are too few for that."""
        cost = (vector_bytes() < 32) + self.is_rounded  # Each of these doubles the time of a cut.
        if row[N_NODES] // 2 <= WHOLE_SPLITS >> cost:
            self._choose_moves(row, tree, row[DEPTH])
        elif row[FIRST_STEPS] == row[DEPTH]:
            self._choose_moves(row, tree, EVEN_DEPTH - cost)
        elif n >= LEAST_SAMPLED_ROWS:
            self._choose_moves(row, tree, 0)
        else:
            return False
        for strip in range((n + STRIP - 1) // STRIP):
            labels = self._make_moves(zero_labels(), ahead(self.columns, (strip + 1) * STRIP * self.length), 0)
            store_labels(self.labels, strip * STRIP, labels)
            if self.is_closed and self.is_rounded:
                self.is_closed = count_label(labels, UNDECIDED) == 0
        return True

    def _make_moves(self, labels: Labels, columns: Pointer, first: int) -> Labels:
        for number in range(first, self.n_moves):
            move = ahead(self.moves, 4 * number)
            labels = relabel(labels, columns, move[0], move[1], move[2], move[3])
        return labels

    def _choose_moves(self, row: Pointer, tree: PackedNodes, depth: int) -> None:
        """List the moves of the splits above a depth or, if that is 0, of those that many rows of the sample reach."""
        words, depths, counts = self.words, self.depths, self.counts
        sample, rows_per_move = zero_labels(), ROWS_PER_MOVE << (vector_bytes() < 32)
        self.n_moves, words[0], depths[0], counts[0] = 0, tree.words[0], 0, STRIP
        label, n_labels, words[UNDECIDED] = 0, 1, tree.words[0]
        while label < n_labels:
            word, first_move, right = words[label], self.n_moves, n_labels
            most_moves = MAX_LEVELS * (depths[label] < depth) if depth else counts[label] // rows_per_move
            if most_moves and is_split(tree, word):
                n_labels += self._add_split(tree, label, right, most_moves)
            if n_labels == right:
                self.n_moves, label = first_move, label + 1
                continue
            if depth:
                counts[right] = counts[label] >> 1
            else:
                sample = self._make_moves(sample, self.columns, first_move)
                counts[right] = count_label(sample, right)
            counts[label] -= counts[right]
            words[label], words[right] = tree.words[first_child(tree, word)], tree.words[first_child(tree, word) + 1]
            depths[label] = depths[right] = depths[label] + 1
        self._plan_steps(row, tree, n_labels)

    def _add_split(self, tree: PackedNodes, left: int, right: int, most_moves: int) -> bool:
        """Add the moves of the split at the label `left`. Returns False to leave it out."""
        word, first_move = self.words[left], self.n_moves
        place, limit = key_place(tree, word), ~word & TOP_KEY
        n_levels = self.n_levels[(place >> self.is_doubled) - 1]
        if n_levels > MAX_LEVELS or max(first_move, right) + n_levels + 2 > MAX_LABELS:
            return False
        if n_levels:  # The rows change sides wherever a level goes another way than the one before it.
            was_right = False
            for key in range(n_levels + 1):
                is_right = level_key(tree, word, key) > limit
                if is_right != was_right:
                    old, new = choose(is_right, left, right), choose(is_right, right, left)
                    # No limit is below the key 0, but the key that starts a row is always above 0.
                    self._add_move(place if key else 0, max(key - 1, 0), old, new)
                was_right = is_right
        elif self.is_rounded:
            self._add_move(place, limit + 1, left, right)
            self._add_move(place, limit, left, UNDECIDED)
        else:
            self._add_move(place, limit, left, right)
        return self.n_moves - first_move <= most_moves

    def _add_move(self, place: int, limit: int, old: int, new: int) -> None:
        move = ahead(self.moves, 4 * self.n_moves)
        move[0], move[1], move[2], move[3] = place * STRIP, limit - ZERO_KEY, old, new
        self.n_moves += 1

    def _plan_steps(self, row: Pointer, tree: PackedNodes, n_labels: int) -> None:
        n_open = steps_taken = 0
        self.n_labels, self.is_closed = n_labels, True
        for label in range(n_labels):
            self.is_closed &= not is_split(tree, self.words[label])
            count = self.counts[label] * is_split(tree, self.words[label])
            n_open, steps_taken = n_open + count, steps_taken + count * self.depths[label]
        self.is_mostly_open = 4 * n_open >= 3 * STRIP
        # Rows that the top leaves open go deeper than the average row.
        self.next_steps = max(min(row[FIRST_STEPS] + 3, row[DEPTH]) - steps_taken // max(n_open, 1), 1)
