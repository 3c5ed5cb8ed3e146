"""The arrays that a tree is written to while it grows."""

from typing import Annotated, Any

import numpy as np

from fastforest.jit.records import Int32s, Record, aligned_empty, aligned_zeros
from fastforest.tree.fields import COMPACT_FIELDS, Per

_DTYPES = {name: np.uint8 if field.dtype is np.bool_ else field.dtype for name, field in COMPACT_FIELDS.items()}
_ANNOTATIONS = {name: Annotated[Any, dtype] for name, dtype in _DTYPES.items()}  # Kernels read booleans as bytes.
_CompactArrays: Any = type("_CompactArrays", (Record,), {"__module__": __name__, "__annotations__": _ANNOTATIONS})


class GrowingTree(_CompactArrays):
    """A record with an array for each of `tree.fields.COMPACT_FIELDS`, and the counts of the elements in use.

    The arrays by node, split and leaf are sized for the largest possible tree. The number of level positions and of
    oblique terms has no useful bound, so those arrays are enlarged as the tree grows.
    """

    n_splits: int
    n_leaves: int
    n_positions: int
    n_terms: int
    max_positions: int  # With more level positions than this, the next split might not fit.
    max_terms: int  # the same for oblique terms
    neighbours: Int32s  # by split: the rows on either side of its cut, between which its threshold will be set

    def __init__(self, n_rows: int, n_leaves: int) -> None:
        super().__init__(neighbours=aligned_empty(2 * n_leaves, np.int32))
        self.capacity = dict.fromkeys((Per.SPLIT, Per.LEAF, Per.LEAF_MEAN), n_leaves)
        self.capacity |= {Per.NODE: 2 * n_leaves, Per.CLASS_ENTRY: n_rows, Per.LEAF_VALUE: n_rows}
        self.arrays: dict[str, np.ndarray] = {}
        self._allocate_new_arrays()

    def reserve(self, per: Per, n_used: int, capacity: int) -> None:
        """Resize the arrays by level position or by oblique term, and keep their first `n_used` elements."""
        old = {name: self.arrays.pop(name) for name in list(self.arrays) if COMPACT_FIELDS[name].per is per}
        self.capacity[per] = capacity
        self._allocate_new_arrays()
        for name, array in old.items():
            self.arrays[name][:n_used] = array[:n_used]

    def _allocate_new_arrays(self) -> None:
        for name, field in COMPACT_FIELDS.items():
            if name not in self.arrays and (field.only_with or field.per) in self.capacity:
                allocate = aligned_zeros if field.is_offsets else aligned_empty  # Offsets start from 0.
                self.arrays[name] = allocate(self.capacity[field.per] + field.is_offsets, _DTYPES[name])
                setattr(self, name, self.arrays[name])

    def has_capacity(self) -> bool:
        """Whether one more split of any kind is sure to fit."""
        return (self.n_positions <= self.max_positions) & (self.n_terms <= self.max_terms)
