"""A row vector fills one of the processor's registers with the int32 lanes of successive rows: 1, 2 or 4 of them.

A row takes `stride` lanes, which is `LANES` or half as many. The operators of `jit/lanes.py`, `where` and `store` work
on row vectors too. Their size differs between processors, so they serve only work whose result does not depend on it.

A function without a body is for kernels only, and has its code in `compiler/row_vectors.py`.
"""

from typing import Any

from fastforest.jit.helpers import helper
from fastforest.jit.lanes import LANES, Lanes
from fastforest.jit.pointers import Pointer

RowVector = Any


def vector_lanes() -> Any:
    """The lanes of a row vector: 16 with AVX-512, and `LANES` otherwise."""


@helper
def rows_per_vector(stride: int) -> int:
    return vector_lanes() // LANES << (stride < LANES)


def for_each_row(lanes: Lanes, stride: int) -> RowVector:
    """The first `stride` lanes, repeated for each row."""


def halves(vector: RowVector) -> Any:
    """The first and the last `LANES` lanes, which may be the same."""


def load_vector(source: Pointer, index: int) -> RowVector:
    """`source[index : index + vector_lanes()]`."""


def can_gather_bytes() -> Any:
    """Whether this processor reorders 16 bytes with one instruction, as all do but the oldest x86."""


def gather_bytes(source: Pointer, rows: tuple[int, ...], start: int, subscripts: Lanes, width: Any) -> RowVector:
    """For each row, `gather(source[row:], subscripts)`, as if all its bytes were 0 but the 16 from `start` on.

    `width` is `ALL_LANES` or `HALF_LANES`. Of the four `rows`, those that the vector has no room for are not read.
    It needs `can_gather_bytes`, and subscripts and a start below 128.
    """
