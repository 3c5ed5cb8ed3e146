"""One row through the trees of one or more forests, in one call.

The trees step together, so that their cache misses overlap. What a step needs of a tree is in one short row of a table.
A blend may have thousands of shallow trees, which are walked in the copy of joined_trees.py.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastforest.jit.decorators import address_of, frozen, helper, kernel
from fastforest.jit.lanes import LANES, first_lane
from fastforest.jit.pointers import Pointer, ahead, bare, choose, pointer_at, prefetch
from fastforest.jit.records import Int64s, Record
from fastforest.predict.joined_trees import STOPPED, JoinedTrees, join_shallow_trees
from fastforest.predict.keys import DOUBLED, INFINITE, write_rows
from fastforest.predict.pack import (
    CHILD,
    DEPTH,
    FIRST_STEPS,
    LAST_ENTRY,
    LEAF_START,
    LEAF_VALUE,
    N_NODES,
    POSITION_BITS,
    ROW_LENGTH,
    TABLES,
    VOTE_BITS,
    WORDS,
    PackedTree,
    leaves_at,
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
from fastforest.predict.walk import LEAVES, PROBABILITIES, add_leaf, add_numbers

_SHORT_COLUMNS = (WORDS, TABLES, POSITION_BITS, LAST_ENTRY)  # of a tree's row, for its short row
_SHORT_LENGTH = len(_SHORT_COLUMNS)
_SHALLOW_DEPTH = 8  # A copy of deeper trees would be large, and many of their paths would end early.
_LEAST_JOINED = 8  # Fewer trees do not repay the copy.
_RUN = 256  # A run is up to so many trees of one forest, which are walked in one way before their leaves are added up.
_JOINED, _PACKED, _EXACT = range(3)  # those ways
_MASK_BITS = 32
_INT64, _FLOAT64 = np.dtype(np.int64), np.dtype(np.float64)  # One row would notice NumPy looking these up.


class InfiniteInput(ValueError):
    """A walk met an infinite value. `Ensemble` replaces this by an error that names the column."""

    def __init__(self) -> None:
        super().__init__("Input X contains infinity.")


class RowWalk(Record):
    """Some forests with the same columns, laid out for one row."""

    table: Int64s  # the rows of `predict.pack`, forest after forest
    short_table: Int64s
    value_addresses: Int64s  # by tree
    n_runs: int
    # Each run has its way, first tree, size, first joined tree, number of first steps, first sum and width.
    runs: Int64s
    joined: JoinedTrees
    column_bits: int

    def __init__(self, forests: Sequence[Sequence[PackedTree]], widths: Sequence[int], n_levels: np.ndarray) -> None:
        table = frozen([tree.row for trees in forests for tree in trees], np.int64)
        value_addresses = table[:, LEAF_VALUE].copy()
        self._kept_alive: list[object] = [forests]
        shallow = [tree for trees in forests if _are_shallow(trees) for tree in trees]
        joined = join_shallow_trees(shallow, n_levels) if shallow else None
        runs, first_tree, first_joined, first_sum = [], 0, 0, 0
        for trees, width in zip(forests, widths, strict=True):
            is_joined, own = joined is not None and _are_shallow(trees), np.s_[first_tree : first_tree + len(trees)]
            if is_joined and not trees[0].row[LEAF_START]:
                self._kept_alive.append(_join_values(table[own], width, value_addresses[own]))
            for run in np.array_split(table[own], -(-len(trees) // _RUN)):
                way = _JOINED if is_joined else _PACKED if run[:, WORDS].all() else _EXACT
                n_steps = int(np.ceil(run[:, FIRST_STEPS].mean()))
                runs.append((way, first_tree, len(run), first_joined, n_steps, first_sum, width))
                first_tree, first_joined = first_tree + len(run), first_joined + len(run) * is_joined
            first_sum += width
        super().__init__(
            table=table,
            short_table=frozen(table[:, _SHORT_COLUMNS]),
            value_addresses=value_addresses,
            n_runs=len(runs),
            runs=frozen(runs, np.int64),
            joined=joined or JoinedTrees(n_inputs=0),
            column_bits=len(n_levels).bit_length(),
        )
        self._n_trees, self._width = len(table), sum(widths)
        self._level_columns = np.flatnonzero(n_levels) if n_levels.any() else None
        self._buffer_size = 2 * _RUN + 2 * self.joined.n_inputs + len(n_levels) + 1

    def sums(self, X: np.ndarray, mode: int) -> np.ndarray:
        """`ForestTable.sums` of each forest, side by side. A forest of numbers takes any mode of classes as `MEANS`."""
        out = np.zeros((1, self._n_trees if mode == LEAVES else self._width))
        buffer = np.empty(self._buffer_size, _INT64)
        if not walk_one_row(self, X.astype(_FLOAT64), self._level_columns, mode, out, buffer):
            raise InfiniteInput
        return out


def _are_shallow(trees: Sequence[PackedTree]) -> bool:
    return len(trees) >= _LEAST_JOINED and all(len(tree.words) and tree.row[DEPTH] <= _SHALLOW_DEPTH for tree in trees)


def _join_values(table: np.ndarray, width: int, addresses: np.ndarray) -> np.ndarray:
    """A copy of some trees' numbers, to which `addresses` then point. Left apart, they would take many more pages."""
    sizes = (table[:, N_NODES] + 1) // 2 * width
    values = np.empty(sizes.sum())
    _copy_values(addresses, sizes, values)
    addresses[:] = address_of(values) + values.itemsize * (np.cumsum(sizes) - sizes)
    return values


@kernel
def _copy_values(addresses: np.ndarray, sizes: np.ndarray, values: np.ndarray) -> None:
    start = 0
    for number in range(len(sizes)):
        own = pointer_at(addresses[number], np.float64)
        for i in range(sizes[number]):
            values[start + i] = own[i]
        start += sizes[number]


class _RowKeys(NamedTuple):
    keys: Pointer
    column_bits: int
    is_doubled: int


@kernel
def walk_one_row(
    walk: RowWalk, X: np.ndarray, levels: np.ndarray | None, mode: int, out: np.ndarray, buffer: np.ndarray
) -> bool:
    """Add every tree's prediction for a row of float64 to `out`. Returns False if a value is infinite.

    `levels` lists the columns with levels, if there are any. `buffer` has two entries for each tree of a run, then two
    for each input of the joined trees, and then holds the row's keys.
    """
    words, inputs, joined = bare(buffer), ahead(bare(buffer), 2 * _RUN), walk.joined
    keys = bare(buffer[2 * _RUN + 2 * joined.n_inputs :].view(np.uint32))
    report = write_rows(X, levels, keys)
    if report & INFINITE:
        return False
    row = _RowKeys(keys, walk.column_bits, report & DOUBLED)
    if joined.n_inputs:
        joined.write_inputs(keys, row.is_doubled, inputs)
    for number in range(walk.n_runs):
        run = ahead(walk.runs, 7 * number)
        way, first, n, first_joined, n_steps, first_sum, width = run[0], run[1], run[2], run[3], run[4], run[5], run[6]
        trees, short_rows = ahead(walk.table, first * ROW_LENGTH), ahead(walk.short_table, first * _SHORT_LENGTH)
        if way == _JOINED:
            joined.walk(first_joined, n, inputs, words)
        elif way == _PACKED:
            _walk_packed_trees(short_rows, n, n_steps, row, words, levels)
        for i in range(n):
            if way == _EXACT or words[i] == STOPPED:
                words[i] = _walk_exactly(ahead(trees, i * ROW_LENGTH), bare(X))
        sums = ahead(bare(out), first if mode == LEAVES else first_sum)
        _add_leaves(trees, ahead(walk.value_addresses, first), words, n, mode, sums, width)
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
def _values_of(addresses: Pointer, words: Pointer, number: int, width: int) -> Pointer:
    """The numbers in the leaf that the row has reached in a tree."""
    return ahead(pointer_at(addresses[number], np.float64), packed_leaf_code(words[number]) * width)


@helper
def _fetch_class_entries(trees: Pointer, words: Pointer, n: int) -> None:
    """Start to read the leaves that hold several classes, so that the trees wait for memory together."""
    for i in range(n):
        tree, code = ahead(trees, i * ROW_LENGTH), packed_leaf_code(words[i])
        if code >= 0:
            leaves, leaf = leaves_at(tree), code >> tree[VOTE_BITS]
            prefetch(leaves.weight, leaf)
            prefetch(leaves.column, leaves.start[leaf])
            prefetch(leaves.value, leaves.start[leaf])


@helper
def _add_leaves(
    trees: Pointer, addresses: Pointer, words: Pointer, n: int, mode: int, sums: Pointer, width: int
) -> None:
    """Add up what the packed leaves of `n` trees predict, in the trees' order."""
    if mode == LEAVES:
        for i in range(n):
            sums[i] = words[i] >> 32
    elif trees[LEAF_START]:
        if mode == PROBABILITIES:
            _fetch_class_entries(trees, words, n)
        for i in range(n):
            add_leaf(ahead(trees, i * ROW_LENGTH), packed_leaf_code(words[i]), mode, sums, width)
    elif width >= LANES:
        for i in range(n):
            leaf = _values_of(addresses, words, i, width)
            for output in range(0, width, LANES):
                prefetch(leaf, output)
            prefetch(leaf, width - 1)
        for i in range(n):
            add_numbers(_values_of(addresses, words, i, width), width, sums)
    else:
        # Each addition waits for the one before, so four outputs go together. The last is repeated to make up four.
        for a in range(0, width, 4):
            b, c, d = min(a + 1, width - 1), min(a + 2, width - 1), min(a + 3, width - 1)
            totals = sums[a], sums[b], sums[c], sums[d]
            for i in range(n):
                leaf = _values_of(addresses, words, i, width)
                totals = totals[0] + leaf[a], totals[1] + leaf[b], totals[2] + leaf[c], totals[3] + leaf[d]
            sums[a], sums[b], sums[c], sums[d] = totals
