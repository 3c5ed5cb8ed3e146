"""One row through the trees of one or more forests, in one call.

The trees step together, so that their cache misses overlap. What a step needs of a tree is in one short row of a table.
A blend may have thousands of shallow trees, which are walked in the copy of joined_trees.py.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastforest.jit.decorators import frozen, helper, kernel
from fastforest.jit.lanes import first_lane
from fastforest.jit.pointers import Pointer, ahead, bare, choose, pointer_at, prefetch
from fastforest.predict.joined_trees import STOPPED, JoinedTrees, join_shallow_trees
from fastforest.predict.keys import DOUBLED, INFINITE, write_rows
from fastforest.predict.pack import (
    CHILD,
    DEPTH,
    FIRST_STEPS,
    LAST_ENTRY,
    LEAF_START,
    LEAF_VALUE,
    POSITION_BITS,
    ROW_LENGTH,
    TABLES,
    WORDS,
    PackedTree,
    packed_leaf,
    split_arrays_at,
)
from fastforest.predict.steps import (
    PackedNodes,
    exact_step,
    is_split,
    packed_from,
    packed_leaf_code,
    packed_step,
)
from fastforest.predict.walk import LEAVES, add_leaf
from fastforest.predict.walkers import GROUP

_SHORT_COLUMNS = (WORDS, TABLES, POSITION_BITS, LAST_ENTRY, LEAF_VALUE)  # of a tree's row, for its short row
_SHORT_LENGTH, _SHORT_VALUE = len(_SHORT_COLUMNS), _SHORT_COLUMNS.index(LEAF_VALUE)
_SHALLOW_DEPTH = 8  # A copy of deeper trees would be large, and many of their paths would end early.
_RUN = 256  # A run is up to so many trees of one forest, which are walked in one way before their leaves are added up.
_JOINED, _PACKED, _EXACT = range(3)  # those ways
_MASK_BITS = 32


class InfiniteInput(ValueError):
    """A walk met an infinite value. `Ensemble` replaces this by an error that names the column."""

    def __init__(self) -> None:
        super().__init__("Input X contains infinity.")


class RowWalk:
    """Some forests with the same columns, laid out for one row."""

    def __init__(self, forests: Sequence[Sequence[PackedTree]], widths: Sequence[int], n_levels: np.ndarray) -> None:
        self.forests, self.width = forests, sum(widths)  # This keeps the arrays alive.
        self.table = frozen([tree.row for trees in forests for tree in trees], np.int64)
        self.short_table = frozen(self.table[:, _SHORT_COLUMNS])
        shallow = [tree for trees in forests if _are_shallow(trees) for tree in trees]
        joined = join_shallow_trees(shallow, n_levels) if shallow else None
        runs, first_tree, first_joined, first_sum = [], 0, 0, 0
        for trees, width in zip(forests, widths, strict=True):
            is_joined = joined is not None and _are_shallow(trees)
            for run in np.array_split(self.table[first_tree : first_tree + len(trees)], -(-len(trees) // _RUN)):
                way = _JOINED if is_joined else _PACKED if run[:, WORDS].all() else _EXACT
                n_steps = int(np.ceil(run[:, FIRST_STEPS].mean()))
                runs.append((way, first_tree, len(run), first_joined, n_steps, first_sum, width))
                first_tree, first_joined = first_tree + len(run), first_joined + len(run) * is_joined
            first_sum += width
        self.runs, self.joined = frozen(runs, np.int64), joined or JoinedTrees(n_inputs=0)
        self.level_columns = np.flatnonzero(n_levels) if n_levels.any() else None
        self.column_bits = len(n_levels).bit_length()
        self._buffer_size = 2 * _RUN + 2 * self.joined.n_inputs + len(n_levels) + 1

    def sums(self, X: np.ndarray, mode: int) -> np.ndarray:
        """`ForestTable.sums` of each forest, side by side. A forest of numbers takes any mode of classes as `MEANS`."""
        out = np.zeros((1, len(self.table) if mode == LEAVES else self.width))
        row, buffer = X.astype(np.float64), np.empty(self._buffer_size, np.int64)
        levels, bits = self.level_columns, self.column_bits
        if not walk_one_row(self.table, self.short_table, self.runs, self.joined, row, levels, bits, mode, out, buffer):
            raise InfiniteInput
        return out


def _are_shallow(trees: Sequence[PackedTree]) -> bool:
    return len(trees) >= GROUP and all(len(tree.words) and tree.row[DEPTH] <= _SHALLOW_DEPTH for tree in trees)


class _RowKeys(NamedTuple):
    keys: Pointer
    column_bits: int
    is_doubled: int


@kernel
def walk_one_row(
    table: np.ndarray,
    short_table: np.ndarray,
    runs: np.ndarray,
    joined: JoinedTrees,
    X: np.ndarray,
    levels: np.ndarray | None,
    column_bits: int,
    mode: int,
    out: np.ndarray,
    buffer: np.ndarray,
) -> bool:
    """Add every tree's prediction for a row of float64 to `out`. Returns False if a value is infinite.

    `levels` lists the columns with levels, if there are any. `buffer` has two entries for each tree of a run, then two
    for each input of the joined trees, and then holds the row's keys.
    """
    words, inputs = bare(buffer), ahead(bare(buffer), 2 * _RUN)
    keys = bare(buffer[2 * _RUN + 2 * joined.n_inputs :].view(np.uint32))
    report = write_rows(X, levels, keys)
    if report & INFINITE:
        return False
    row = _RowKeys(keys, column_bits, report & DOUBLED)
    if joined.n_inputs:
        joined.write_inputs(keys, row.is_doubled, inputs)
    for number in range(len(runs)):
        run = bare(runs[number])
        way, first, n, first_joined, n_steps, first_sum, width = run[0], run[1], run[2], run[3], run[4], run[5], run[6]
        trees, short_rows = ahead(bare(table), first * ROW_LENGTH), ahead(bare(short_table), first * _SHORT_LENGTH)
        if way == _JOINED:
            joined.walk(first_joined, n, inputs, words)
        elif way == _PACKED:
            _walk_packed_trees(short_rows, n, n_steps, row, words, levels)
        for i in range(n):
            if way == _EXACT or words[i] == STOPPED:
                words[i] = _walk_exactly(ahead(trees, i * ROW_LENGTH), bare(X))
        _add_leaves(trees, short_rows, words, n, mode, ahead(bare(out), first if mode == LEAVES else first_sum), width)
    return True


@helper
def _packed_in(short_rows: Pointer, number: int, row: _RowKeys) -> PackedNodes:
    own = ahead(short_rows, number * _SHORT_LENGTH)
    return packed_from(own[0], own[1], own[2], own[3], row.column_bits, row.is_doubled)


@helper
def _walk_packed_trees(
    short_rows: Pointer, n: int, n_steps: int, row: _RowKeys, nodes: Pointer, levels: np.ndarray | None
) -> None:
    """Fill `nodes` with the packed leaves, or `STOPPED`. A tree's next node is fetched while the others step."""
    for i in range(n):
        nodes[i] = 0
    for _ in range(n_steps):  # Few trees are done so soon, so these rounds do not look for them.
        for i in range(n):
            _step_in_tree(short_rows, i, row, nodes, levels)
    # The trees under way are bits. In a list, each step would decide where the next is written, and some processors
    # hold back every read until they know where the earlier writes go.
    masks, under_way = ahead(nodes, n), 1
    for first in range(0, n, _MASK_BITS):
        masks[first // _MASK_BITS] = (1 << min(n - first, _MASK_BITS)) - 1
    while under_way:
        under_way = 0
        for first in range(0, n, _MASK_BITS):
            waiting, moved = masks[first // _MASK_BITS], 0
            while waiting:
                bit = waiting & -waiting
                moved |= choose(_step_in_tree(short_rows, first + first_lane(waiting), row, nodes, levels), bit, 0)
                waiting ^= bit
            masks[first // _MASK_BITS] = moved
            under_way |= moved
    for i in range(n):
        tree = _packed_in(short_rows, i, row)
        nodes[i] = choose(is_split(tree, tree.words[nodes[i]]), STOPPED, tree.words[nodes[i]])


@helper
def _step_in_tree(short_rows: Pointer, number: int, row: _RowKeys, nodes: Pointer, levels: np.ndarray | None) -> bool:
    """Returns whether the row has moved."""
    tree, node = _packed_in(short_rows, number, row), nodes[number]
    nodes[number] = following = packed_step(tree, row.keys, node, levels is not None, True)
    prefetch(tree.words, following)
    return following != node


@helper
def _walk_exactly(tree: Pointer, values: Pointer) -> int:
    """The packed leaf that a row reaches."""
    child, node = pointer_at(tree[CHILD], np.int32), 0
    while child[node] >= 0:
        node = exact_step(tree, split_arrays_at(tree), values, child[node])
    return packed_leaf(tree, node, ~child[node])


@helper
def _values_in(short_rows: Pointer, number: int) -> Pointer:
    return pointer_at(short_rows[number * _SHORT_LENGTH + _SHORT_VALUE], np.float64)


@helper
def _add_leaves(
    trees: Pointer, short_rows: Pointer, words: Pointer, n: int, mode: int, sums: Pointer, width: int
) -> None:
    """Add up what the packed leaves of `n` trees predict, in the trees' order."""
    if mode == LEAVES:
        for i in range(n):
            sums[i] = words[i] >> 32
    elif trees[LEAF_START]:
        for i in range(n):
            add_leaf(ahead(trees, i * ROW_LENGTH), packed_leaf_code(words[i]), mode, sums, width)
    else:
        # Each addition waits for the one before, so four outputs go together. The last is repeated to make up four.
        for a in range(0, width, 4):
            b, c, d = min(a + 1, width - 1), min(a + 2, width - 1), min(a + 3, width - 1)
            totals = sums[a], sums[b], sums[c], sums[d]
            for i in range(n):
                leaf = ahead(_values_in(short_rows, i), packed_leaf_code(words[i]) * width)
                totals = totals[0] + leaf[a], totals[1] + leaf[b], totals[2] + leaf[c], totals[3] + leaf[d]
            sums[a], sums[b], sums[c], sums[d] = totals
