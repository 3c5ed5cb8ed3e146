"""Newly grown trees, as they leave the kernel: the arrays of several, end to end in one piece of memory.

Making a tree's views of that memory takes the GIL for a tenth of the time that a small tree takes to grow. A prediction
needs only their addresses, so the views wait until something reads them.
"""

from typing import NamedTuple

import numpy as np

from fastforest.jit.decorators import address_of, frozen
from fastforest.tree.compact import NO_LEAVES, CompactTree
from fastforest.tree.fields import COMPACT_FIELDS, LeafArrays, SplitArrays

# A bundle holds a tree's arrays in this order: those of `COMPACT_FIELDS`, and then the stored values and impurities.
EMPTY_ARRAYS = (*(frozen([], field.dtype) for field in COMPACT_FIELDS.values()), NO_LEAVES.value, NO_LEAVES.impurity)
_N_SPLIT_ARRAYS = len(SplitArrays._fields)


class Bundle:
    """The arrays of some trees in one buffer.

    `starts`, in bytes, and `lengths` have one row for each tree and one column for each of its arrays.
    """

    def __init__(
        self, buffer: np.ndarray, starts: np.ndarray, lengths: np.ndarray, measure: str, n_outputs: int
    ) -> None:
        self.buffer, self.lengths, self.measure, self.n_outputs = buffer, lengths, measure, n_outputs
        self.addresses = np.where(lengths, starts + address_of(buffer), 0)

    def compact(self, number: int) -> CompactTree:
        """One of the trees, as views of the buffer."""
        buffer, base = self.buffer, address_of(self.buffer)
        each = zip(EMPTY_ARRAYS, self.addresses[number].tolist(), self.lengths[number].tolist(), strict=True)
        child, *arrays, value, impurity = [
            np.ndarray(length, empty.dtype, buffer, address - base) if length else empty
            for empty, address, length in each
        ]
        if len(value):
            value = value.reshape(len(child), self.n_outputs, -1)
        return CompactTree(
            child,
            SplitArrays(*arrays[:_N_SPLIT_ARRAYS]),
            LeafArrays(*arrays[_N_SPLIT_ARRAYS:]),
            self.measure,
            value,
            impurity,
        )


class BundledTree(NamedTuple):
    """One tree of a bundle."""

    bundle: Bundle
    number: int
