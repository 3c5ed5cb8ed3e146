"""The packed form of a tree, in which a step is one addition. keys.py has the packed form of the rows.

A node is 64 bits. From the highest, they are:

    column_bits     the column, plus 1
    1 bit           whether a missing number goes right, which picks one of a doubled key's two
    the rest of 32  the first child
    32 bits         the offset

A row's key is added to the offset, and the carry turns the first child into the second. So the offset of a cut is
2**32 less the `key_above` its threshold. A leaf is its own first child, and takes the row's first key, which never
carries. Its offset is `ZERO_KEY` plus its `leaf_code_of`.

At a category split, the level's key first goes through a table, which makes it a key that rises with the level's place
in the node's order. The offset's bits above `position_bits` say where that table starts. Levels that count as missing
get the lowest or the highest key, so an order has one table for each side that its nodes send them to. An entry holds
what must be added to the key. The key of a number points past all tables, where it finds a last entry of 0.
"""

from collections import namedtuple
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastforest.jit.decorators import address_of, frozen, helper, kernel, wide_helper
from fastforest.jit.pointers import Pointer, ahead, bare, choose, pointer_at
from fastforest.predict.keys import LOWEST_KEY, TOP_KEY, ZERO_KEY, key_above
from fastforest.tree.bundle import Bundle
from fastforest.tree.compact import CompactTree, leaf_nodes
from fastforest.tree.fields import COMPACT_FIELDS, LEAF_TYPES, SPLIT_TYPES, LeafArrays, SplitArrays
from fastforest.tree.tree import Tree

# A forest is a table with one row for each tree, so that no tree is ever copied. A row holds the addresses of its
# arrays, with 0 for an empty one, and then a few numbers.
_NUMBERS = ("n_nodes", "n_positions", "position_bits", "last_entry", "is_pure", "vote_bits", "first_steps", "depth")
_ARRAYS = tuple(COMPACT_FIELDS)
_COLUMNS = ("words", "tables", *_ARRAYS, *_NUMBERS, "has_fine_cuts")
_Lengths = namedtuple("_Lengths", _ARRAYS)  # type: ignore[misc]
ROW_LENGTH = len(_COLUMNS)
WORDS, TABLES, CHILD = range(3)
N_NODES, N_POSITIONS, POSITION_BITS, LAST_ENTRY, IS_PURE, VOTE_BITS, FIRST_STEPS, DEPTH = map(_COLUMNS.index, _NUMBERS)
LEVEL_START, OBLIQUE_START = map(_COLUMNS.index, ("level_start", "oblique_start"))
LEAF_START, LEAF_VALUE = map(_COLUMNS.index, ("start", "value"))
HAS_FINE_CUTS = _COLUMNS.index("has_fine_cuts")  # If every threshold is a float32, a rounded key decides every cut.
_SPLIT_COLUMN = SplitArrays(*map(_COLUMNS.index, SplitArrays._fields))
_LEAF_COLUMN = LeafArrays(*map(_COLUMNS.index, LeafArrays._fields))
_SPLIT_TYPE = SPLIT_TYPES._replace(missing_left=np.uint8)  # Numba has no pointer to booleans.
_NO_WORDS = frozen([], np.int64)
_NO_TABLES = frozen([0], np.uint32)  # only the last entry
MAX_LEAF_CODE = 1 << 30  # A leaf with a much higher code would carry.
TABLE_STEP = 8  # Tables start at multiples of this, which leaves an offset more bits for positions.


@dataclass(slots=True)
class PackedTree:
    """One tree's row of the forest's table, and the arrays that it points into."""

    row: np.ndarray
    words: np.ndarray  # the packed nodes; empty if the tree has oblique splits, or does not fit their bits
    tables: np.ndarray  # of the orders of levels, end to end
    source: CompactTree | Bundle  # the other arrays
    row_steps: int  # an upper bound on the work of walking one row


def prepare(tree: Tree) -> PackedTree:
    """The packed form of a CART tree. It is made once, and then kept with the tree."""
    if tree.packed is None:
        pack_trees([tree])
    return tree.packed


def walked_form(tree: Tree) -> CompactTree:
    """The compact form of a CART tree, with its leaves as the walk reads them."""
    source = prepare(tree).source
    return source if isinstance(source, CompactTree) else tree.to_compact()


def pack_trees(trees: Sequence[Tree]) -> None:
    """Give trees with the same columns their packed forms, in one call of the kernel. Their words share one array."""
    n_levels = trees[0].n_levels
    column_bits = len(n_levels).bit_length()
    sources, addresses, lengths = _locate(trees)
    n_words = lengths.child * ((lengths.child < 1 << 31 - column_bits) & (lengths.oblique_start == 0))
    ends = n_words.cumsum()
    starts, words = ends - n_words, np.empty(ends[-1], np.int64)

    rows = np.zeros((len(trees), ROW_LENGTH), np.int64)
    rows[:, WORDS], rows[:, TABLES] = (address_of(words) + 8 * starts) * (n_words > 0), address_of(_NO_TABLES)
    rows[:, CHILD:N_NODES], rows[:, IS_PURE] = addresses, lengths.column == lengths.weight
    rows[:, N_NODES], rows[:, N_POSITIONS] = lengths.child, lengths.level_position
    all_tables = [_NO_TABLES] * len(trees)
    for number in np.logical_and(n_words * lengths.level_start, lengths.level_position).nonzero()[0]:
        all_tables[number] = _allocate_tables(trees[number], rows[number])

    scratch = np.empty(max(lengths.child.max(), 2 * lengths.level_position.max()), np.int64)
    vote_bits = int(trees[0].n_outputs * trees[0].max_n_classes - 1).bit_length()
    _pack_rows(rows, frozen(n_levels), column_bits, vote_bits, scratch)
    stops = starts + rows[:, N_NODES] * (rows[:, WORDS] != 0)
    each = zip(trees, rows, starts.tolist(), stops.tolist(), rows[:, DEPTH].tolist(), all_tables, sources, strict=True)
    for tree, row, start, stop, depth, tables, source in each:
        if tables is not _NO_TABLES:  # Their capacity was only an upper bound.
            tables = tables[: row[LAST_ENTRY] + 1].copy() if row[LAST_ENTRY] else _NO_TABLES
            row[TABLES] = address_of(tables)
        if start < stop:
            tree.packed = PackedTree(row, words[start:stop], tables, source, depth)
        else:
            n_terms = int(np.diff(tree.to_compact().split_arrays.oblique_start).max(initial=0))
            tree.packed = PackedTree(row, _NO_WORDS, tables, source, depth * (3 + n_terms))


def _allocate_tables(tree: Tree, row: np.ndarray) -> np.ndarray:
    """Room for the tables of a tree with category splits, which is also noted in its row."""
    n_positions, n_splits = int(row[N_POSITIONS]), int(row[N_NODES]) // 2
    position_bits = (2 * int(tree.to_compact().split_arrays.level_position.max(initial=0)) + 2).bit_length()
    two_tables_each = 2 * (n_positions + TABLE_STEP * min(n_positions, n_splits))
    capacity = min(two_tables_each, LOWEST_KEY - 1, TABLE_STEP << 32 >> position_bits)
    tables = np.empty(capacity + 1, np.uint32)
    row[TABLES], row[POSITION_BITS], row[LAST_ENTRY] = address_of(tables), position_bits, capacity
    return tables


def _locate(trees: Sequence[Tree]) -> tuple[Sequence[CompactTree | Bundle], np.ndarray, Any]:
    """For each tree: what holds the arrays that the walk reads, their addresses, and their lengths by name."""
    bundle = trees[0].bundled and trees[0].bundled.bundle
    numbers = [tree.bundled.number for tree in trees if tree.bundled and tree.bundled.bundle is bundle]
    if bundle and bundle.measure != "stored" and len(numbers) == len(trees):
        own = np.array(numbers), slice(len(_ARRAYS))
        return [bundle] * len(trees), bundle.addresses[own], _Lengths._make(bundle.lengths[own].T)
    compacts, addresses, lengths = [], [], []
    for tree in trees:
        compact = tree.to_compact()
        compacts.append(compact := compact._replace(leaves=tree.leaf_model.leaves_for_walk(compact)))
        arrays = compact.child, *compact.split_arrays, *compact.leaves
        addresses.append([address_of(array) if len(array) else 0 for array in arrays])
        lengths.append(list(map(len, arrays)))
    return compacts, np.array(addresses), _Lengths._make(np.array(lengths).T)


def leaf_predictions(tree: Tree) -> np.ndarray:
    """What each leaf predicts, as floats of shape (leaves, outputs): a number, or the class that it votes for."""
    compact = tree.to_compact()
    return frozen(tree.leaf_model.predictions_at_leaves(compact, leaf_nodes(compact.child)), np.float64)


@helper
def split_arrays_at(tree: Pointer) -> SplitArrays:
    """The split arrays that a row of the forest's table points to."""
    return SplitArrays(
        pointer_at(tree[_SPLIT_COLUMN.feature], _SPLIT_TYPE.feature),
        pointer_at(tree[_SPLIT_COLUMN.threshold], _SPLIT_TYPE.threshold),
        pointer_at(tree[_SPLIT_COLUMN.missing_left], _SPLIT_TYPE.missing_left),
        pointer_at(tree[_SPLIT_COLUMN.level_start], _SPLIT_TYPE.level_start),
        pointer_at(tree[_SPLIT_COLUMN.level_position], _SPLIT_TYPE.level_position),
        pointer_at(tree[_SPLIT_COLUMN.oblique_start], _SPLIT_TYPE.oblique_start),
        pointer_at(tree[_SPLIT_COLUMN.oblique_feature], _SPLIT_TYPE.oblique_feature),
        pointer_at(tree[_SPLIT_COLUMN.oblique_weight], _SPLIT_TYPE.oblique_weight),
    )


@helper
def leaves_at(tree: Pointer) -> LeafArrays:
    """The leaf arrays that a row of the forest's table points to."""
    return LeafArrays(
        pointer_at(tree[_LEAF_COLUMN.n_samples], LEAF_TYPES.n_samples),
        pointer_at(tree[_LEAF_COLUMN.weight], LEAF_TYPES.weight),
        pointer_at(tree[_LEAF_COLUMN.impurity], LEAF_TYPES.impurity),
        pointer_at(tree[_LEAF_COLUMN.start], LEAF_TYPES.start),
        pointer_at(tree[_LEAF_COLUMN.column], LEAF_TYPES.column),
        pointer_at(tree[_LEAF_COLUMN.value], LEAF_TYPES.value),
    )


@helper
def leaf_code_of(tree: Pointer, leaf: int) -> int:
    """~class for a leaf of one class. Any other has its number, and below it the class that it votes for.

    That spares the walk a read of the leaf. The vote takes `VOTE_BITS`, which is 0 if there is none or it does not fit.
    """
    if not tree[LEAF_START]:
        return leaf
    _, _, _, start, column, _ = leaves_at(tree)
    vote, bits = column[start[leaf]], tree[VOTE_BITS]
    return choose(start[leaf + 1] - start[leaf] == 1, ~vote, leaf << bits | vote & (1 << bits) - 1)


@helper
def vote_in(leaf_code: int, vote_bits: int) -> int:
    """The class that a leaf votes for, if `vote_bits` is not 0."""
    return (leaf_code ^ leaf_code >> 63) & (1 << vote_bits) - 1


@helper
def packed_leaf(tree: Pointer, node: int, leaf: int) -> int:
    """The packed node of a leaf."""
    return node << 32 | ZERO_KEY + leaf_code_of(tree, leaf)


@kernel
def _pack_rows(rows: np.ndarray, n_levels: np.ndarray, column_bits: int, vote_bits: int, scratch: np.ndarray) -> None:
    """Fill the words and the tables of some trees. One that turns out not to fit loses the address of its words."""
    for number in range(len(rows)):
        tree = ahead(bare(rows), number * ROW_LENGTH)
        tree[VOTE_BITS] = vote_bits * (tree[LEAF_START] != 0) * (tree[N_NODES] // 2 << vote_bits < MAX_LEAF_CODE)
        _measure_depths(tree, bare(scratch))
        if tree[WORDS] and not _pack_nodes(tree, bare(n_levels), column_bits, bare(scratch)):
            tree[WORDS] = tree[LAST_ENTRY] = 0


@helper
def _measure_depths(row: Pointer, depth_of: Pointer) -> None:
    """Note the depth, and how many steps rows should take before a walk first looks for those that are done.

    `depth_of` is scratch space with one entry for each split, and a last one that all leaves write to.
    """
    child, n_samples = pointer_at(row[CHILD], np.int32), pointer_at(row[_LEAF_COLUMN.n_samples], np.int32)
    n_nodes, deepest, n_rows, n_steps = row[N_NODES], 0, 0, 0
    depth_of[0] = 0
    for node in range(1, n_nodes):
        depth, size = depth_of[(node - 1) >> 1] + 1, choose(child[node] < 0, n_samples[max(~child[node], 0)], 0)
        depth_of[choose(child[node] >= 0, child[node] >> 1, n_nodes >> 1)] = depth
        deepest, n_rows, n_steps = max(deepest, depth), n_rows + size, n_steps + size * depth
    mean = int(n_steps / max(n_rows, 1) + 0.5)
    row[DEPTH], row[FIRST_STEPS] = deepest, deepest if deepest <= mean + 2 else max(mean - 2, 0)


@helper
def _pack_nodes(tree: Pointer, n_levels: Pointer, column_bits: int, scratch: Pointer) -> bool:
    """Fill the packed nodes and the tables. Returns whether the tree can be packed.

    Whether a node is a leaf is a coin toss, so all splits and then all leaves are packed first, into `scratch`.
    """
    words, child = pointer_at(tree[WORDS], np.int64), pointer_at(tree[CHILD], np.int32)
    split_arrays, n_splits, has_tables, cuts_codes = (
        split_arrays_at(tree),
        tree[N_NODES] // 2,
        tree[LAST_ENTRY] > 0,
        False,
    )
    tree[HAS_FINE_CUTS] = _pack_cuts(split_arrays, n_splits, column_bits, scratch)
    for leaf in range(n_splits + 1):
        scratch[n_splits + leaf] = packed_leaf(tree, 0, leaf)
    for node in range(tree[N_NODES]):
        is_leaf = child[node] < 0
        words[node] = scratch[choose(is_leaf, n_splits + ~child[node], child[node] >> 1)] | choose(
            is_leaf, node << 32, 0
        )
    for split in range(n_splits):
        cuts_codes |= (n_levels[split_arrays.feature[split]] > 0) & (
            not has_tables or split_arrays.level_start[split] < 0
        )
    # A tree from elsewhere may cut a column's codes as if they were numbers, but their keys are not those of numbers.
    return not cuts_codes and (not has_tables or _pack_categories(tree, n_levels, scratch))


@wide_helper
def _pack_cuts(split_arrays: SplitArrays, n_splits: int, column_bits: int, words: Pointer) -> bool:
    """Pack each split as a cut of numbers. Returns whether a threshold is no float32."""
    n_fine = 0
    for split in range(n_splits):
        threshold = split_arrays.threshold[split]
        key_place = 2 * (split_arrays.feature[split] + 1) + (not split_arrays.missing_left[split])
        words[split] = key_place << 63 - column_bits | 2 * split + 1 << 32 | 2**32 - key_above(threshold)
        n_fine += np.float32(threshold) != threshold
    return n_fine > 0


@helper
def _pack_categories(tree: Pointer, n_levels: Pointer, table_owners: Pointer) -> bool:
    """Give each category split its table and its offset. Returns whether the tables end by `LAST_ENTRY`.

    For each order and side, `table_owners` notes 1 plus the node for which a table was made.
    """
    words, child, split_arrays = (
        pointer_at(tree[WORDS], np.int64),
        pointer_at(tree[CHILD], np.int32),
        split_arrays_at(tree),
    )
    tables, bits, n_entries = pointer_at(tree[TABLES], np.uint32), tree[POSITION_BITS], 0
    for place in range(2 * tree[N_POSITIONS]):
        table_owners[place] = 0
    for node in range(tree[N_NODES]):
        split = max(child[node], 0) >> 1
        if child[node] < 0 or split_arrays.level_start[split] < 0:
            continue
        start, feature, missing_left = (
            split_arrays.level_start[split],
            split_arrays.feature[split],
            split_arrays.missing_left[split],
        )
        owner = table_owners[2 * start + missing_left] - 1
        is_new = owner < 0 or split_arrays.feature[child[owner] >> 1] != feature
        number = -(-n_entries // TABLE_STEP) if is_new else (words[owner] & TOP_KEY) >> bits
        full_offset = (number + 1 << bits) - 1  # With this offset, every level in the table goes right.
        if is_new:
            table_owners[2 * start + missing_left], n_entries = node + 1, number * TABLE_STEP + n_levels[feature] + 1
            if n_entries > tree[LAST_ENTRY]:
                return False
            table, missing_key = ahead(tables, number * TABLE_STEP), choose(missing_left != 0, 0, TOP_KEY)
            table[0] = missing_key
            for code in range(n_levels[feature]):
                position = split_arrays.level_position[start + code]
                key = 2**32 - full_offset + 2 * position + 1  # Odd steps keep it from ever equalling a threshold's key.
                table[code + 1] = choose(position < 0, missing_key, key) - (code + 1)
        n_left = min(max(np.floor(split_arrays.threshold[split]) + 1, 0), (1 << bits - 1) - 1)
        words[node] = words[node] & ~TOP_KEY | full_offset - 2 * int(n_left)
    tables[n_entries], tree[LAST_ENTRY] = 0, n_entries
    return True
