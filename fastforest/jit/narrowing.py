"""Takes lanes of float64 down to the precision of a table, so that its values can be compared as they are stored.

This is for kernels only, and has its code in `compiler/narrowing.py`.
"""

from fastforest.jit.lanes import Lanes
from fastforest.jit.pointers import Pointer


def rounded_down(lanes: Lanes, like: Pointer) -> Lanes:
    """In each lane, the largest number of `like`'s float type that does not exceed it."""
