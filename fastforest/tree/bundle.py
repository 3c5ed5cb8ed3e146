"""Newly grown trees, as they leave the kernel: the arrays of several, end to end in one piece of memory.

Making a tree's views of that memory takes the GIL for a tenth of the time that a small tree takes to grow. A prediction
needs only their addresses, so the views wait until something reads them.
"""

from typing import NamedTuple

import numpy as np

from fastforest.jit.decorators import address_of, frozen
from fastforest.tree.compact import NO_LEAVES, Compact
from fastforest.tree.fields import COMPACT_FIELDS, Leaves, Tests

# A bundle holds a tree's arrays in this order: those of `COMPACT_FIELDS`, and then the stored values and impurities.
EMPTY_ARRAYS = (*(frozen([], field.dtype) for field in COMPACT_FIELDS.values()), NO_LEAVES.value, NO_LEAVES.impurity)
_N_TESTS = len(Tests._fields)


class Bundle:
    """`starts`, in bytes, and `lengths` have one row for each tree and one column for each of its arrays."""

    def __init__(self, room: np.ndarray, starts: np.ndarray, lengths: np.ndarray, measure: str, n_outputs: int) -> None:
        self.room, self.lengths, self.measure, self.n_outputs = room, lengths, measure, n_outputs
        self.addresses = np.where(lengths, starts + address_of(room), 0)

    def compact(self, number: int) -> Compact:
        room, base = self.room, address_of(self.room)
        each = zip(EMPTY_ARRAYS, self.addresses[number].tolist(), self.lengths[number].tolist(), strict=True)
        child, *arrays, value, impurity = [
            np.ndarray(length, empty.dtype, room, address - base) if length else empty
            for empty, address, length in each
        ]
        if len(value):
            value = value.reshape(len(child), self.n_outputs, -1)
        return Compact(child, Tests(*arrays[:_N_TESTS]), Leaves(*arrays[_N_TESTS:]), self.measure, value, impurity)


class Bundled(NamedTuple):
    """One tree of a bundle."""

    bundle: Bundle
    number: int
