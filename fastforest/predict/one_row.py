"""One row through the trees of one or more forests, in one call.

The trees step together, so that their cache misses overlap. A blend may have thousands of small trees, so the work for
each tree is kept to a few instructions and one short row of a table.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fastforest.jit.decorators import frozen, helper, kernel
from fastforest.jit.lanes import first_lane
from fastforest.jit.pointers import Pointer, ahead, bare, choose, pointer_at, prefetch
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
    packed_leaf,
    split_arrays_at,
)
from fastforest.predict.steps import (
    PackedNodes,
    add_key,
    exact_step,
    first_child,
    is_split,
    is_undecided,
    packed_from,
    packed_leaf_code,
    packed_step,
)
from fastforest.predict.walk import LEAVES, add_leaf

# A short row has these columns of a tree's row in its forest's table. The last becomes the depth of the deepest tree in
# the group that starts there.
_SHORT_COLUMNS = (WORDS, TABLES, POSITION_BITS, LAST_ENTRY, LEAF_VALUE, DEPTH)
_SHORT_LENGTH, _SHORT_VALUE, _GROUP_DEPTH = len(_SHORT_COLUMNS), *map(_SHORT_COLUMNS.index, (LEAF_VALUE, DEPTH))
_GROUP = 8  # So many shallow trees step together in registers.
_SHALLOW_DEPTH = 8  # Deeper trees come from memory, or have many paths that end early.
_RUN = 256  # A run is up to so many trees of one forest, which are walked in one way before their leaves are added up.
_SHALLOW, _NOT_PACKED = -1, -2  # These stand in place of the number of a run's first steps.
_MASK_BITS = 32


class InfiniteInput(ValueError):
    """A walk met an infinite value. `Ensemble` replaces this by an error that names the column."""

    def __init__(self) -> None:
        super().__init__("Input X contains infinity.")


class RowWalk:
    """The tables of some forests with the same columns, laid out for one row. Their owners keep the trees alive."""

    def __init__(self, tables: Sequence[np.ndarray], widths: Sequence[int], n_levels: np.ndarray) -> None:
        self.table, self.width = frozen(tables[0] if len(tables) == 1 else np.concatenate(tables)), sum(widths)
        short_table, depths = self.table[:, _SHORT_COLUMNS], np.pad(self.table[:, DEPTH], (0, _GROUP - 1))
        short_table[:, _GROUP_DEPTH] = sliding_window_view(depths, _GROUP).max(axis=1)
        runs, first_tree, first_sum = [], 0, 0
        for table, width in zip(tables, widths, strict=True):
            for run in np.array_split(table, -(-len(table) // _RUN)):
                runs.append((first_tree, len(run), _first_steps(run), first_sum, width))
                first_tree += len(run)
            first_sum += width
        self.short_table, self.runs = frozen(short_table), frozen(runs, np.int64)
        self.level_columns = np.flatnonzero(n_levels) if n_levels.any() else None
        self.column_bits, self._buffer_size = len(n_levels).bit_length(), 2 * _RUN + len(n_levels) + 1

    def sums(self, X: np.ndarray, mode: int) -> np.ndarray:
        """`ForestTable.sums` of each forest, side by side. A forest of numbers takes any mode of classes as `MEANS`."""
        out = np.zeros((1, len(self.table) if mode == LEAVES else self.width))
        row, buffer = X.astype(np.float64), np.empty(self._buffer_size, np.int64)
        if not walk_one_row(
            self.table, self.short_table, self.runs, row, self.level_columns, self.column_bits, mode, out, buffer
        ):
            raise InfiniteInput
        return out


def _first_steps(run: np.ndarray) -> int:
    if not run[:, WORDS].all():
        return _NOT_PACKED
    if len(run) >= _GROUP and run[:, DEPTH].max() <= _SHALLOW_DEPTH:
        return _SHALLOW
    return int(np.ceil(run[:, FIRST_STEPS].mean()))


class _Row(NamedTuple):
    keys: Pointer
    column_bits: int
    is_doubled: int


@kernel
def walk_one_row(
    table: np.ndarray,
    short_table: np.ndarray,
    runs: np.ndarray,
    X: np.ndarray,
    levels: np.ndarray | None,
    column_bits: int,
    mode: int,
    out: np.ndarray,
    buffer: np.ndarray,
) -> bool:
    """Add every tree's prediction for a row of float64 to `out`. Returns False if a value is infinite.

    `levels` lists the columns with levels, if there are any. `buffer` has two entries for each tree of a run, and then
    holds the row's keys.
    """
    words, keys = bare(buffer), bare(buffer[2 * _RUN :].view(np.uint32))
    report = write_rows(X, levels, keys)
    if report & INFINITE:
        return False
    row = _Row(keys, column_bits, report & DOUBLED)
    for run in range(len(runs)):
        first, n, n_steps, width = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 4]
        trees, short_rows = ahead(bare(table), first * ROW_LENGTH), ahead(bare(short_table), first * _SHORT_LENGTH)
        if n_steps == _SHALLOW:
            _walk_shallow_trees(short_rows, n, row, words, levels)
        elif n_steps != _NOT_PACKED:
            _walk_deep_trees(short_rows, n, n_steps, row, words, levels)
        for i in range(n):
            if n_steps == _NOT_PACKED or is_split(_packed_in(short_rows, i, row), words[i]):
                words[i] = _walk_exactly(ahead(trees, i * ROW_LENGTH), bare(X))
        _add_leaves(
            trees, short_rows, words, n, mode, ahead(bare(out), first if mode == LEAVES else runs[run, 3]), width
        )
    return True


@helper
def _packed_in(short_rows: Pointer, number: int, row: _Row) -> PackedNodes:
    own = ahead(short_rows, number * _SHORT_LENGTH)
    return packed_from(own[0], own[1], own[2], own[3], row.column_bits, row.is_doubled)


@helper
def _next_word(short_rows: Pointer, number: int, row: _Row, word: int, levels: np.ndarray | None) -> int:
    tree = _packed_in(short_rows, number, row)
    total = add_key(tree, row.keys, word, levels is not None)
    return choose(is_undecided(total), word, tree.words[first_child(tree, total)])


@helper
def _walk_shallow_trees(short_rows: Pointer, n: int, row: _Row, words: Pointer, levels: np.ndarray | None) -> None:
    """Fill `words` with the packed nodes where the row stops. The last group overlaps the one before it."""
    for start in range(0, n, _GROUP):
        first = min(start, n - _GROUP)
        group, own = ahead(short_rows, first * _SHORT_LENGTH), ahead(words, first)
        for i in range(_GROUP):
            own[i] = _packed_in(group, i, row).words[0]
        a, b, c, d, e, f, g, h = own[0], own[1], own[2], own[3], own[4], own[5], own[6], own[7]
        for _ in range(group[_GROUP_DEPTH]):
            a, b = _next_word(group, 0, row, a, levels), _next_word(group, 1, row, b, levels)
            c, d = _next_word(group, 2, row, c, levels), _next_word(group, 3, row, d, levels)
            e, f = _next_word(group, 4, row, e, levels), _next_word(group, 5, row, f, levels)
            g, h = _next_word(group, 6, row, g, levels), _next_word(group, 7, row, h, levels)
        own[0], own[1], own[2], own[3], own[4], own[5], own[6], own[7] = a, b, c, d, e, f, g, h


@helper
def _walk_deep_trees(
    short_rows: Pointer, n: int, n_steps: int, row: _Row, nodes: Pointer, levels: np.ndarray | None
) -> None:
    """`_walk_shallow_trees` in rounds, so that a tree's next node is fetched while the others take their steps."""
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
        nodes[i] = _packed_in(short_rows, i, row).words[nodes[i]]


@helper
def _step_in_tree(short_rows: Pointer, number: int, row: _Row, nodes: Pointer, levels: np.ndarray | None) -> bool:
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
        for output in range(width):
            total = sums[output]
            for i in range(n):
                total += _values_in(short_rows, i)[packed_leaf_code(words[i]) * width + output]
            sums[output] = total
