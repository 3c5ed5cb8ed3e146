"""A copy of many shallow trees, in which one row's step is as short at a split of levels as at a cut of a number.

The packed nodes of all the trees lie in one array. From the highest, a node's bits are its input, its first child, and
32 bits of offset. For a row, each input is a mask and an amount, and a step is `(node & mask) + amount`, whose carry
turns the first child into the second, as in pack.py.

    input     the node's offset    the row's mask keeps                        the row's amount
    leaf      its leaf's code      all of it                                   0
    number    as in pack.py        all of it                                   the key
    levels    one bit              that bit, if the row's level goes right     2**32 - 1

So up to 31 splits of one column share an input, and a table has the mask of each input for each level. They leave out
the lowest bit, with which the sum would end in 32 zeros, the sign of a cut that a rounded key cannot decide.
"""

from collections.abc import Sequence

import numpy as np

from fastforest.jit.decorators import frozen, kernel
from fastforest.jit.pointers import Pointer, ahead, bare, choose
from fastforest.jit.records import Int64s, Record
from fastforest.predict.keys import TOP_KEY
from fastforest.predict.pack import DEPTH, ROW_LENGTH, PackedTree
from fastforest.predict.steps import is_undecided, level_key, packed_at
from fastforest.predict.walkers import UInt32s

MAX_MASKS = 1 << 21  # Columns of very many levels would make a larger table, which would take too long to fill.
STOPPED = -1  # in place of a leaf, for a row that has met a cut that its rounded key cannot decide
_SPLITS_PER_INPUT = 31
_GROUP = 32  # So many trees step together, which is enough to overlap their waits for memory.


class JoinedTrees(Record):
    """The trees, and how to make a row's inputs. The first input is the leaves', and those of numbers come next."""

    nodes: Int64s
    input_shift: int
    roots: Int64s  # by tree
    group_depths: Int64s  # by tree: the greatest depth in the group that starts there
    n_inputs: int
    n_numbers: int
    key_places: Int64s  # for each input of a number: where its key is in a row of doubled keys
    n_level_columns: int
    level_columns: Int64s  # three numbers each: the column, how many inputs it has, and where its masks start
    masks: UInt32s  # by column, level and input

    def write_inputs(self, keys: Pointer, is_doubled: int, inputs: Pointer) -> None:
        """Fill `inputs` with the masks of a row, and then with its amounts."""
        masks, amounts, whole = inputs, ahead(inputs, self.n_inputs), (1 << self.input_shift) - 1
        masks[0], amounts[0], first = whole, 0, 1 + self.n_numbers
        for i in range(self.n_numbers):
            masks[1 + i], amounts[1 + i] = whole, keys[self.key_places[i] >> 1 - is_doubled]
        for number in range(self.n_level_columns):
            column = ahead(self.level_columns, 3 * number)
            n, key = column[1], keys[column[0] + 1 << is_doubled]
            own = ahead(self.masks, column[2] + key * n)
            for i in range(n):
                masks[first + i], amounts[first + i] = whole - TOP_KEY + own[i], TOP_KEY
            first += n

    def walk(self, first: int, n: int, inputs: Pointer, words: Pointer) -> None:
        """Fill `words` with the packed leaves of `n` trees, or `STOPPED`."""
        nodes, masks, amounts, shift = self.nodes, inputs, ahead(inputs, self.n_inputs), self.input_shift & 63
        for start in range(0, n, _GROUP):
            roots, own, size = ahead(self.roots, first + start), ahead(words, start), min(n - start, _GROUP)
            for i in range(size):
                own[i] = nodes[roots[i]]
            for _ in range(self.group_depths[first + start]):
                for i in range(size):
                    node = own[i]
                    total = (node & masks[node >> shift]) + amounts[node >> shift]
                    own[i] = choose(is_undecided(total), node, nodes[total >> 32])
            for i in range(size):
                own[i] = choose(own[i] >> shift != 0, STOPPED, own[i] - (roots[i] << 32))


def join_shallow_trees(trees: Sequence[PackedTree], n_levels: np.ndarray) -> JoinedTrees | None:
    """The copy of some packed trees, or None if they are too large for it."""
    column_bits, table = len(n_levels).bit_length(), frozen([tree.row for tree in trees], np.int64)
    words, sizes = np.concatenate([tree.words for tree in trees]), [len(tree.words) for tree in trees]
    key_places = words >> 63 - column_bits & (2 << column_bits) - 1
    has_levels = np.append(False, n_levels > 0)[key_places >> 1]
    numbers = np.flatnonzero((key_places > 0) & ~has_levels)
    number_places, number_inputs = np.unique(key_places[numbers], return_inverse=True)

    splits = np.flatnonzero(has_levels)[np.argsort(key_places[has_levels] >> 1, kind="stable")]
    columns, n_splits = np.unique((key_places[splits] >> 1) - 1, return_counts=True)
    n_keys, n_inputs = n_levels[columns].astype(np.int64) + 1, -(-n_splits // _SPLITS_PER_INPUT)
    first_level_input, n_masks = 1 + len(number_places), int(n_keys @ n_inputs)
    n_all_inputs = first_level_input + int(n_inputs.sum())
    input_shift = 63 - n_all_inputs.bit_length()
    if n_masks > MAX_MASKS or len(words) >= 1 << input_shift - 32:
        return None

    # These go by split of levels. `own` is the place of its column in `columns`.
    own, tree_numbers = np.repeat(np.arange(len(columns)), n_splits), np.repeat(np.arange(len(trees)), sizes)
    own_input, bit = np.divmod(np.arange(len(splits)) - _starts(n_splits)[own], _SPLITS_PER_INPUT)
    mask_starts, masks = _starts(n_keys * n_inputs), np.zeros(n_masks, np.uint32)
    listed = tree_numbers[splits], words[splits], n_keys[own], mask_starts[own] + own_input, n_inputs[own], 2 << bit
    _fill_masks(table, column_bits, frozen(np.column_stack(listed), np.int64), masks)

    roots, inputs, offsets = _starts(np.array(sizes)), np.zeros(len(words), np.int64), words & TOP_KEY
    inputs[numbers] = 1 + number_inputs
    inputs[splits], offsets[splits] = first_level_input + _starts(n_inputs)[own] + own_input, 2 << bit
    children = (words >> 32 & (1 << 31 - column_bits) - 1) + roots[tree_numbers]
    depths = np.pad(table[:, DEPTH], (0, _GROUP - 1))
    return JoinedTrees(
        nodes=inputs << input_shift | children << 32 | offsets,
        input_shift=input_shift,
        roots=roots,
        group_depths=np.lib.stride_tricks.sliding_window_view(depths, _GROUP).max(axis=1),
        n_inputs=n_all_inputs,
        n_numbers=len(number_places),
        key_places=number_places,
        n_level_columns=len(columns),
        level_columns=np.column_stack([columns, n_inputs, mask_starts]).ravel(),
        masks=masks,
    )


def _starts(sizes: np.ndarray) -> np.ndarray:
    return np.cumsum(sizes, dtype=np.int64) - sizes


@kernel
def _fill_masks(table: np.ndarray, column_bits: int, splits: np.ndarray, masks: np.ndarray) -> None:
    """Set each split's bit in the masks of the levels that it sends right."""
    for i in range(len(splits)):
        split = bare(splits[i])
        number, word, n_keys, start, stride, bit = split[0], split[1], split[2], split[3], split[4], split[5]
        tree = packed_at(ahead(bare(table), number * ROW_LENGTH), column_bits, 0)
        for key in range(n_keys):
            masks[start + key * stride] |= bit * ((word & TOP_KEY) + level_key(tree, word, key) > TOP_KEY)
