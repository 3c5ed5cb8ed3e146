"""A tile of rows through one tree. The rows step together, with no branch that depends on a row's values."""

import functools
from typing import Annotated, Any

import numpy as np

from fastforest.jit.decorators import address_of
from fastforest.jit.pointers import Pointer, ahead, choose, pointer_at, prefetch
from fastforest.jit.records import Int32s, Int64s, Record, virtual
from fastforest.predict.pack import CHILD, N_NODES, ROW_LENGTH, packed_leaf, split_arrays_at
from fastforest.predict.steps import (
    PackedNodes,
    add_key,
    exact_step,
    first_child,
    is_split,
    is_undecided,
    packed_at,
)
from fastforest.predict.tops import TreeTop
import os
Q=[int(x) for x in os.environ.get("Q","256,32768").split(",")]

UInt32s = Annotated[Any, np.uint32]
TILE = 2048
GROUP = 8  # So many rows step together in registers.
CACHED_NODES = 1 << 15  # A larger tree does not stay in the cache beside a block of rows.
CACHED_KEYS = 256  # Nor do the keys of a tile, if a row has more.
STEPS = 4  # Rows take this many steps between two sweeps for those that have stopped.


class RowTile(Record):
    """A forest, a block of rows, and up to `TILE` of those rows on their way through one tree."""

    forest: Int64s  # the table of `predict.pack`
    column_bits: int
    values: int  # the address of the block
    is_float64: bool
    n_features: int
    keys: UInt32s
    signed_keys: Int32s  # the same memory
    is_doubled: int  # 1 if every key is written twice, and else 0: see `predict.keys`
    length: int  # the keys of a row
    active_rows: Int32s  # the rows of the block that still need the trees, and one to spare
    top: TreeTop
    first_steps: int  # how many steps the rows take from the top of this tree before the first check
    q0: int
    q1: int

    # A row's place is its number in the tile.
    words: Int64s  # by place, the packed node that each row has come to
    places: UInt32s  # of the rows under way
    nodes: UInt32s  # scratch, in the order of `places`
    starts: UInt32s

    def __init__(self, forest: np.ndarray, block: np.ndarray, keys: np.ndarray, is_doubled: bool, top: TreeTop) -> None:
        places, nodes, starts = np.empty((3, TILE + GROUP), np.uint32)
        super().__init__(
            forest=forest,
            column_bits=block.shape[1].bit_length(),
            values=address_of(block),
            is_float64=block.dtype == np.float64,
            n_features=block.shape[1],
            keys=keys,
            signed_keys=keys.view(np.int32),
            is_doubled=is_doubled,
            length=block.shape[1] + 1 << is_doubled,
            active_rows=np.arange(len(block) + 1, dtype=np.int32),
            top=top,
            words=np.empty(TILE + 1, np.int64),
            places=places,
            nodes=nodes,
            starts=starts,
            q0=Q[0],q1=Q[1]
        )
        self.active_rows[-1] = 0


class Walker(Record):
    """One way to move rows. Each is a kernel of its own, which is compiled only for the blocks that need it."""

    @virtual
    def walk(self, tile: RowTile, number: int, first: int, n: int) -> int:  # type: ignore[empty-body]
        """Move `n` rows, from `active_rows[first]` on, through a tree, and fill `words` with their leaves.

        Returns how many of them have reached no leaf. `places` then lists those, and `nodes` their first children.
        """


class PackedWalker(Walker):
    """Takes packed steps from the top of the tree, in rounds. Each round drops the rows that have stopped."""

    HAS_LEVELS = IS_ROUNDED = False

    def walk(self, tile: RowTile, number: int, first: int, n: int) -> int:
        row, rows, labels = ahead(tile.forest, number * ROW_LENGTH), ahead(tile.active_rows, first), ahead(tile.top.labels, first)
        tree, words, places, size = packed_at(row, tile.column_bits, tile.is_doubled), tile.words, tile.places, n
        n, n_steps = 0, max(tile.first_steps, 1)
        for place in range(size):
            words[place] = word = tile.top.words[labels[place]]
            places[n] = place
            n += is_split(tree, word)
        words[size] = tree.words[row[N_NODES] - 1]  # The last node is a leaf, so rows that fill up a group stay there.
        while n:
            if row[N_NODES] > tile.q1 or tile.length > CACHED_KEYS:
                n = self._step_in_turns(tree, tile, rows, n, n_steps)
            else:
                for i in range(GROUP - 1):
                    places[n + i] = size
                n = self._step_in_groups(tree, tile, rows, n, n_steps)
            n_steps = tile.top.p4
        for place in range(size if self.IS_ROUNDED else 0):
            if is_split(tree, words[place]):
                places[n], tile.nodes[n] = place, first_child(tree, words[place])
                n += 1
        return n

    def _step(self, tree: PackedNodes, keys: Pointer, start: int, word: int) -> int:
        total = add_key(tree, ahead(keys, start), word, self.HAS_LEVELS)
        return choose(self.IS_ROUNDED & is_undecided(total), word, tree.words[first_child(tree, total)])

    def _end_round(self, tree: PackedNodes, tile: RowTile, i: int, word: int, under_way: int) -> int:
        """Note where the row at `places[i]` is, keep it in that list unless it has stopped, and count the list."""
        place = tile.places[i]
        is_stuck = self.IS_ROUNDED & (word == tile.words[place])
        tile.words[place], tile.places[under_way] = word, place
        return under_way + (is_split(tree, word) & (not is_stuck))

    def _step_in_turns(self, tree: PackedNodes, tile: RowTile, rows: Pointer, n: int, n_steps: int) -> int:
        """In a large tree, a row's next node comes from memory while all the other rows take their step."""
        nodes, starts, under_way = tile.nodes, tile.starts, 0
        for i in range(n):
            starts[i], word = rows[tile.places[i]] * tile.length, tile.words[tile.places[i]]
            total = add_key(tree, ahead(tile.keys, starts[i]), word, self.HAS_LEVELS)
            nodes[i] = node = choose(self.IS_ROUNDED & is_undecided(total), 0, first_child(tree, total))
            prefetch(tree.words, node)
        for _ in range(n_steps - 1):
            for i in range(n):
                total = add_key(tree, ahead(tile.keys, starts[i]), tree.words[nodes[i]], self.HAS_LEVELS)
                is_stuck = self.IS_ROUNDED & (is_undecided(total) | (nodes[i] == 0))
                nodes[i] = node = choose(is_stuck, nodes[i], first_child(tree, total))
                prefetch(tree.words, node)
        for i in range(n):  # No step leads to the root, so the node 0 stands for a row that could not take the first.
            word = choose(self.IS_ROUNDED & (nodes[i] == 0), tile.words[tile.places[i]], tree.words[nodes[i]])
            under_way = self._end_round(tree, tile, i, word, under_way)
        return under_way

    def _step_in_groups(self, tree: PackedNodes, tile: RowTile, rows: Pointer, n: int, n_steps: int) -> int:
        """Each row of a group has a variable of its own, so that it stays in a register."""
        words, keys, starts, under_way = tile.words, tile.keys, tile.starts, 0
        for group in range((n + GROUP - 1) // GROUP):
            first = group * GROUP
            places = ahead(tile.places, first)
            for i in range(GROUP):
                starts[i] = rows[places[i]] * tile.length
            a, b, c, d = words[places[0]], words[places[1]], words[places[2]], words[places[3]]
            e, f, g, h = words[places[4]], words[places[5]], words[places[6]], words[places[7]]
            for _ in range(n_steps):
                a, b = self._step(tree, keys, starts[0], a), self._step(tree, keys, starts[1], b)
                c, d = self._step(tree, keys, starts[2], c), self._step(tree, keys, starts[3], d)
                e, f = self._step(tree, keys, starts[4], e), self._step(tree, keys, starts[5], f)
                g, h = self._step(tree, keys, starts[6], g), self._step(tree, keys, starts[7], h)
            under_way = self._end_round(tree, tile, first, a, under_way)
            under_way = self._end_round(tree, tile, first + 1, b, under_way)
            under_way = self._end_round(tree, tile, first + 2, c, under_way)
            under_way = self._end_round(tree, tile, first + 3, d, under_way)
            under_way = self._end_round(tree, tile, first + 4, e, under_way)
            under_way = self._end_round(tree, tile, first + 5, f, under_way)
            under_way = self._end_round(tree, tile, first + 6, g, under_way)
            under_way = self._end_round(tree, tile, first + 7, h, under_way)
        return under_way


class RoundedWalker(PackedWalker):
    IS_ROUNDED = True


class LevelWalker(PackedWalker):
    HAS_LEVELS = True


class RoundedLevelWalker(PackedWalker):
    HAS_LEVELS = IS_ROUNDED = True


class ExactWalker(Walker):
    """Takes exact steps with the first rows in `places`, from the nodes where their packed steps ended."""

    def walk(self, tile: RowTile, number: int, first: int, n: int) -> int:
        tree, places, first_children = ahead(tile.forest, number * ROW_LENGTH), tile.places, tile.nodes
        child, split_arrays = pointer_at(tree[CHILD], np.int32), split_arrays_at(tree)
        given, ends, n_given = tile.starts, tile.words, n
        for i in range(n):
            given[i], ends[places[i]] = places[i], 0
        while n and child[0] >= 0:
            under_way = 0
            for i in range(n):
                place, left = places[i], first_children[i]
                start = tile.active_rows[first + place] * tile.n_features
                if tile.is_float64:
                    node = exact_step(
                        tree, split_arrays, ahead(pointer_at(tile.values, np.float64), start), left
                    )
                else:
                    node = exact_step(
                        tree, split_arrays, ahead(pointer_at(tile.values, np.float32), start), left
                    )
                ends[place], first_children[under_way], places[under_way] = node, child[node], place
                under_way += child[node] >= 0
            n = under_way
        for i in range(n_given):
            tile.words[given[i]] = packed_leaf(tree, ends[given[i]], ~child[ends[given[i]]])
        return 0


class Walkers(Record):
    """The two walkers of a block. One that the block does not need is left out."""

    packed: Walker
    exact: Walker


@functools.cache
def choose_walkers(*, has_packed_trees: bool, has_other_trees: bool, has_levels: bool, is_rounded: bool) -> Walkers:
    """The walkers that a block of rows needs. Only those are compiled."""
    walkers = Walkers()
    if has_packed_trees:
        walkers.packed = ((PackedWalker, RoundedWalker), (LevelWalker, RoundedLevelWalker))[has_levels][is_rounded]()
    if has_other_trees or is_rounded:
        walkers.exact = ExactWalker()
    return walkers
