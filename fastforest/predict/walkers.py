"""A tile of rows through one tree. The rows step together, with no branch that depends on a row's values."""

import functools
from typing import Annotated, Any

import numpy as np

from fastforest.jit.decorators import address_of
from fastforest.jit.pointers import Pointer, ahead, pointer_at, prefetch
from fastforest.jit.records import Int32s, Int64s, Record, virtual
from fastforest.predict.pack import CHILD, FIRST_STEPS, N_NODES, ROW_LENGTH, leaf_code_of, split_arrays_at
from fastforest.predict.steps import PackedNodes, exact_step, key_place, packed_at, packed_leaf_code, packed_step

UInt32s = Annotated[Any, np.uint32]
TILE = 256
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
    is_doubled: int  # 1 if every key is written twice, and else 0: see `predict.keys`
    active_rows: Int32s  # the rows of the block that still need the trees

    # A row's place is its number in the tile. These list the rows under way: where each is, and where its keys start.
    places: UInt32s
    nodes: UInt32s
    starts: UInt32s
    # These go by place: the node where a row has stopped, and the code of its leaf.
    ends: UInt32s
    leaf_codes: Int32s

    def __init__(self, forest: np.ndarray, block: np.ndarray, keys: np.ndarray, is_doubled: bool) -> None:
        places, nodes, starts, ends, leaf_codes = np.empty((5, TILE + GROUP), np.uint32)
        super().__init__(
            forest=forest,
            column_bits=block.shape[1].bit_length(),
            values=address_of(block),
            is_float64=block.dtype == np.float64,
            n_features=block.shape[1],
            keys=keys,
            is_doubled=is_doubled,
            active_rows=np.arange(len(block), dtype=np.int32),
            places=places,
            nodes=nodes,
            starts=starts,
            ends=ends,
            leaf_codes=leaf_codes.view(np.int32),
        )


class Walker(Record):
    """One way to move rows. Each is a kernel of its own, which is compiled only for the blocks that need it."""

    @virtual
    def walk(self, tile: RowTile, number: int, first: int, n: int) -> int:  # type: ignore[empty-body]
        """Move `n` rows, from `active_rows[first]` on, through a tree, and fill their `ends` and `leaf_codes`.

        Returns how many of them have reached no leaf. Those are then the first in `places`.
        """


class PackedWalker(Walker):
    """Takes packed steps with a whole tile, from the root. A sweep takes one more, and drops the rows that stay put."""

    HAS_LEVELS = IS_ROUNDED = False

    def walk(self, tile: RowTile, number: int, first: int, n: int) -> int:
        row, nodes, starts, places = ahead(tile.forest, number * ROW_LENGTH), tile.nodes, tile.starts, tile.places
        tree, length = packed_at(row, tile.column_bits, tile.is_doubled), tile.n_features + 1 << tile.is_doubled
        for i in range(n):
            nodes[i], starts[i], places[i] = 0, tile.active_rows[first + i] * length, i
        size, n_steps = n, row[FIRST_STEPS]
        while n:
            if row[N_NODES] > CACHED_NODES or length > CACHED_KEYS:
                self._step_in_turns(tree, tile, n, n_steps)
            else:
                self._step_in_groups(tree, tile, n, n_steps)
            under_way = 0
            for i in range(n):
                node, start, place = nodes[i], starts[i], places[i]
                nodes[under_way] = following = self._step(tree, tile.keys, start, node)
                tile.ends[place], starts[under_way], places[under_way] = node, start, place
                under_way += following != node
                prefetch(tree.words, following)
            n, n_steps = under_way, STEPS
        for place in range(size):
            tile.leaf_codes[place] = packed_leaf_code(tree, tile.ends[place])
            if self.IS_ROUNDED:
                places[n] = place
                n += key_place(tree, tile.ends[place]) != 0
        return n

    def _step(self, tree: PackedNodes, keys: Pointer, start: int, node: int) -> int:
        return packed_step(tree, ahead(keys, start), node, self.HAS_LEVELS, self.IS_ROUNDED)

    def _step_in_turns(self, tree: PackedNodes, tile: RowTile, n: int, n_steps: int) -> None:
        """In a large tree, a row's next node comes from memory while all the other rows take their step."""
        for _ in range(n_steps):
            for i in range(n):
                tile.nodes[i] = node = self._step(tree, tile.keys, tile.starts[i], tile.nodes[i])
                prefetch(tree.words, node)

    def _step_in_groups(self, tree: PackedNodes, tile: RowTile, n: int, n_steps: int) -> None:
        nodes, starts = tile.nodes, tile.starts
        for i in range(GROUP - 1):  # The rows that fill up the last group must stay in bounds.
            nodes[n + i] = starts[n + i] = 0
        for group in range((n + GROUP - 1) // GROUP):
            self._step_group(tree, tile.keys, ahead(nodes, group * GROUP), ahead(starts, group * GROUP), n_steps)

    def _step_group(self, tree: PackedNodes, keys: Pointer, nodes: Pointer, starts: Pointer, n_steps: int) -> None:
        """Each row has a variable of its own, so that it stays in a register."""
        a, b, c, d, e, f, g, h = nodes[0], nodes[1], nodes[2], nodes[3], nodes[4], nodes[5], nodes[6], nodes[7]
        for _ in range(n_steps):
            a, b = self._step(tree, keys, starts[0], a), self._step(tree, keys, starts[1], b)
            c, d = self._step(tree, keys, starts[2], c), self._step(tree, keys, starts[3], d)
            e, f = self._step(tree, keys, starts[4], e), self._step(tree, keys, starts[5], f)
            g, h = self._step(tree, keys, starts[6], g), self._step(tree, keys, starts[7], h)
        nodes[0], nodes[1], nodes[2], nodes[3], nodes[4], nodes[5], nodes[6], nodes[7] = a, b, c, d, e, f, g, h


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
        child, split_arrays, given, n_given = pointer_at(tree[CHILD], np.int32), split_arrays_at(tree), tile.starts, n
        for i in range(n):
            given[i], first_children[i] = places[i], child[tile.ends[places[i]]]
        while n and child[0] >= 0:
            under_way = 0
            for i in range(n):
                place, first_child = places[i], first_children[i]
                start = tile.active_rows[first + place] * tile.n_features
                if tile.is_float64:
                    node = exact_step(
                        tree, split_arrays, ahead(pointer_at(tile.values, np.float64), start), first_child
                    )
                else:
                    node = exact_step(
                        tree, split_arrays, ahead(pointer_at(tile.values, np.float32), start), first_child
                    )
                tile.ends[place], first_children[under_way], places[under_way] = node, child[node], place
                under_way += child[node] >= 0
            n = under_way
        for i in range(n_given):
            tile.leaf_codes[given[i]] = leaf_code_of(tree, ~child[tile.ends[given[i]]])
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
