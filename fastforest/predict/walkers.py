"""A tile of rows through one tree. The rows step together, with no branch that depends on a row's values."""

import functools
from typing import Annotated, Any

import numpy as np

from fastforest.jit.decorators import address_of, helper
from fastforest.jit.pointers import Pointer, ahead, choose, pointer_at, prefetch
from fastforest.jit.records import Int32s, Int64s, Record, virtual
from fastforest.predict.pack import CHILD, DEPTH, FIRST_STEPS, N_NODES, ROW_LENGTH, WORDS, packed_leaf, split_arrays_at
from fastforest.predict.steps import (
    PackedNodes,
    add_key,
    exact_step,
    first_child,
    is_split,
    is_undecided,
    packed_at,
)
from fastforest.predict.tops import LEAST_ROWS, TreeTop

UInt32s = Annotated[Any, np.uint32]
TILE = 1024
SMALL_TILE = 256  # Where nodes come from memory, so many rows overlap their waits, and their keys stay in the cache.
GROUP = 8  # So many rows step together in registers.
CACHED_NODES = 1 << 16  # A larger tree does not stay in the cache beside a block of rows.
CACHED_KEYS = 256  # Nor do the keys of a tile, if a row has more.
STEPS = 4  # Rows take this many steps in each round but the first.


class RowTile(Record):
    """A forest, a block of rows, and up to `TILE` of those rows on their way through one tree."""

    forest: Int64s  # the table of `predict.pack`
    column_bits: int
    values: int  # the address of the block
    is_float64: bool
    n_features: int
    keys: UInt32s
    is_doubled: int  # 1 if every key is written twice, and else 0: see `predict.keys`
    active_rows: Int32s  # the rows of the block that still need the trees
    key_starts: UInt32s  # where the keys of each active row start. A few entries to spare point to some row.
    leaves: Int64s  # the result of a walk for `LEAVES`, and else left out
    top: TreeTop
    has_top: bool  # If not, that field is left out.

    # These hold for the tree that the block is going through.
    is_labelled: bool  # whether the rows have been through its top
    is_cached: bool  # whether it and a tile's keys stay in the cache

    # A row's place is its number in the tile.
    words: Int64s  # by place, the packed node that each row has come to
    places: UInt32s  # of the rows under way
    nodes: UInt32s  # This and `starts` are scratch, in the order of `places`.
    starts: UInt32s

    def __init__(self, forest: np.ndarray, block: np.ndarray, keys: np.ndarray, is_doubled: bool) -> None:
        places, nodes, starts = np.empty((3, TILE + GROUP), np.uint32)
        super().__init__(
            forest=forest,
            column_bits=block.shape[1].bit_length(),
            values=address_of(block),
            is_float64=block.dtype == np.float64,
            n_features=block.shape[1],
            keys=keys,
            is_doubled=is_doubled,
            active_rows=np.arange(len(block), dtype=np.int32),
            key_starts=np.zeros(len(block) + GROUP, np.uint32),
            words=np.empty(TILE + GROUP, np.int64),
            places=places,
            nodes=nodes,
            starts=starts,
        )

    def start_rows(self, n: int) -> None:
        """Prepare the walks of the first `n` in `active_rows`."""
        for i in range(n):
            self.key_starts[i] = self.active_rows[i] * (self.n_features + 1 << self.is_doubled)
        if self.has_top and n >= LEAST_ROWS:
            self.top.write_columns(self.active_rows, n)

    def start_tree(self, row: Pointer, n: int) -> int:
        """Prepare the walk of `n` rows through the tree in a row of the forest's table. Returns the size of a tile."""
        self.is_cached = (row[N_NODES] <= CACHED_NODES) & (self.n_features + 1 << self.is_doubled <= CACHED_KEYS)
        self.is_labelled = False
        if row[WORDS]:
            tree = packed_at(row, self.column_bits, self.is_doubled)
            # So many rows will read most of the tree, which comes faster in order.
            if 16 * n >= row[N_NODES]:
                for node in range(0, row[N_NODES], 8):
                    prefetch(tree.words, node)
            self.is_labelled = self.has_top and n >= LEAST_ROWS and self.top.label_rows(row, tree, n)
        return TILE if self.is_cached else SMALL_TILE


class Walker(Record):
    """One way to move rows. Each is a kernel of its own, which is compiled only for the blocks that need it."""

    @virtual
    def walk(self, tile: RowTile, number: int, first: int, n: int) -> int:  # type: ignore[empty-body]
        """Move `n` rows, from `active_rows[first]` on, through a tree, and fill `words` with their leaves.

        Returns how many of them have reached no leaf. `places` then lists those, and `nodes` their first children.
        """


class PackedWalker(Walker):
    """Takes packed steps from the root or from the tree's top, in rounds that each drop the rows that have stopped."""

    HAS_LEVELS = IS_ROUNDED = False

    def walk(self, tile: RowTile, number: int, first: int, n: int) -> int:
        row, starts = ahead(tile.forest, number * ROW_LENGTH), ahead(tile.key_starts, first)
        tree, words, places, size = packed_at(row, tile.column_bits, tile.is_doubled), tile.words, tile.places, n
        if not tile.is_labelled:
            n_steps = min(row[FIRST_STEPS] + 1, max(row[DEPTH], 1))
            for place in range(size):
                words[place], places[place] = tree.words[0], place
        elif tile.is_cached and tile.top.is_mostly_open:
            n, n_steps = self._round_from_labels(tree, tile, starts, ahead(tile.top.labels, first), size), STEPS
        else:
            n, n_steps, labels = 0, tile.top.next_steps, ahead(tile.top.labels, first)
            for place in range(size):
                words[place] = word = tile.top.words[labels[place]]
                places[n] = place
                n += is_split(tree, word)
        words[size] = tree.words[row[N_NODES] - 1]  # The last node is a leaf, so rows that fill up a group stay there.
        while n:
            if tile.is_cached:
                for i in range(GROUP - 1):
                    places[n + i] = size
                n = self._round_in_groups(tree, tile, starts, n, n_steps)
            else:
                n = self._round_in_turns(tree, tile, starts, n, n_steps)
            n_steps = STEPS
        for place in range(size if self.IS_ROUNDED else 0):
            if is_split(tree, words[place]):
                places[n], tile.nodes[n] = place, first_child(tree, words[place])
                n += 1
        return n

    def _step(self, tree: PackedNodes, keys: Pointer, word: int) -> int:
        total = add_key(tree, keys, word, self.HAS_LEVELS)
        return choose(self.IS_ROUNDED & is_undecided(total), word, tree.words[first_child(tree, total)])

    def _step_group(self, tree: PackedNodes, keys: Any, words: Any, n_steps: int) -> Any:
        """`keys` and `words` are tuples, with one entry for each row of a group, so that they stay in registers."""
        a, b, c, d, e, f, g, h = words
        for _ in range(n_steps):
            a, b = self._step(tree, keys[0], a), self._step(tree, keys[1], b)
            c, d = self._step(tree, keys[2], c), self._step(tree, keys[3], d)
            e, f = self._step(tree, keys[4], e), self._step(tree, keys[5], f)
            g, h = self._step(tree, keys[6], g), self._step(tree, keys[7], h)
        return a, b, c, d, e, f, g, h

    def _round_from_labels(self, tree: PackedNodes, tile: RowTile, starts: Pointer, labels: Pointer, n: int) -> int:
        """A first round for the whole tile. Each kind of round returns how many rows it leaves in `places`."""
        under_way = 0
        for group in range((n + GROUP - 1) // GROUP):
            first = group * GROUP
            keys, words = _pointers(tile.keys, ahead(starts, first)), _take(tile.top.words, ahead(labels, first))
            words = self._step_group(tree, keys, words, tile.top.next_steps)
            for i in range(GROUP):
                tile.words[first + i], tile.places[under_way] = words[i], first + i
                under_way += is_split(tree, words[i])
        while under_way and tile.places[under_way - 1] >= n:  # These rows only filled up the last group.
            under_way -= 1
        return under_way

    def _round_in_groups(self, tree: PackedNodes, tile: RowTile, starts: Pointer, n: int, n_steps: int) -> int:
        under_way = 0
        for group in range((n + GROUP - 1) // GROUP):
            places = ahead(tile.places, group * GROUP)
            keys = _pointers(tile.keys, _take(starts, places))
            words = self._step_group(tree, keys, _take(tile.words, places), n_steps)
            for i in range(GROUP):
                under_way = self._end_round(tree, tile, places[i], words[i], under_way)
        return under_way

    def _round_in_turns(self, tree: PackedNodes, tile: RowTile, starts: Pointer, n: int, n_steps: int) -> int:
        """In a large tree, a row's next node comes from memory while all the other rows take their step."""
        places, nodes, own_starts, under_way = tile.places, tile.nodes, tile.starts, 0
        for i in range(n):
            own_starts[i] = start = starts[places[i]]
            total = add_key(tree, ahead(tile.keys, start), tile.words[places[i]], self.HAS_LEVELS)
            nodes[i] = node = choose(self.IS_ROUNDED & is_undecided(total), 0, first_child(tree, total))
            prefetch(tree.words, node)
        nodes[n], own_starts[n] = nodes[0], own_starts[0]  # The first row also fills up the last pair.
        for _ in range(n_steps - 1):
            for i in range(0, n, 2):  # The fewer instructions a step takes, the more rows wait for memory together.
                first = self._next_node(tree, ahead(tile.keys, own_starts[i]), nodes[i])
                second = self._next_node(tree, ahead(tile.keys, own_starts[i + 1]), nodes[i + 1])
                nodes[i], nodes[i + 1] = first, second
                prefetch(tree.words, first)
                prefetch(tree.words, second)
        for i in range(n):  # No step leads to the root, so the node 0 stands for a row that could not take the first.
            word = choose(self.IS_ROUNDED & (nodes[i] == 0), tile.words[places[i]], tree.words[nodes[i]])
            under_way = self._end_round(tree, tile, places[i], word, under_way)
        return under_way

    def _next_node(self, tree: PackedNodes, keys: Pointer, node: int) -> int:
        total = add_key(tree, keys, tree.words[node], self.HAS_LEVELS)
        return choose(self.IS_ROUNDED & (is_undecided(total) | (node == 0)), node, first_child(tree, total))

    def _end_round(self, tree: PackedNodes, tile: RowTile, place: int, word: int, under_way: int) -> int:
        """Note where a row is, list it in `places` unless it has stopped, and return the length of that list."""
        is_stuck = self.IS_ROUNDED & (word == tile.words[place])
        tile.words[place], tile.places[under_way] = word, place
        return under_way + (is_split(tree, word) & (not is_stuck))


@helper
def _take(source: Pointer, at: Any) -> Any:
    """`source[at]` for a group, as a tuple."""
    a, b, c, d = source[at[0]], source[at[1]], source[at[2]], source[at[3]]
    return a, b, c, d, source[at[4]], source[at[5]], source[at[6]], source[at[7]]


@helper
def _pointers(source: Pointer, at: Any) -> Any:
    """`ahead(source, at)` for a group, as a tuple."""
    a, b, c, d = ahead(source, at[0]), ahead(source, at[1]), ahead(source, at[2]), ahead(source, at[3])
    return a, b, c, d, ahead(source, at[4]), ahead(source, at[5]), ahead(source, at[6]), ahead(source, at[7])


class RoundedWalker(PackedWalker):
    IS_ROUNDED = True


class LevelWalker(PackedWalker):
    HAS_LEVELS = True


class RoundedLevelWalker(PackedWalker):
    HAS_LEVELS = IS_ROUNDED = True


class ExactWalker(Walker):
    """Takes exact steps with the first rows in `places`, from the splits whose first children are in `nodes`."""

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
                    node = exact_step(tree, split_arrays, ahead(pointer_at(tile.values, np.float64), start), left)
                else:
                    node = exact_step(tree, split_arrays, ahead(pointer_at(tile.values, np.float32), start), left)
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
