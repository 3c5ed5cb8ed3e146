"""A strip is `STRIP` rows with a label of one byte each, which stay in vector registers while splits change them.

These functions are for kernels only, and have their code in `compiler/strips.py`.
"""

from typing import Any

from fastforest.jit.pointers import Pointer

STRIP = 128
Labels = Any


def zero_labels() -> Labels:
    """The label 0 for every row."""


def relabel(labels: Labels, keys: Pointer, start: int, limit: int, old: int, new: int) -> Labels:
    """`np.where((labels == old) & (keys[start : start + STRIP] > limit), new, labels)`, for keys of int32."""


def count_label(labels: Labels, label: int) -> Any:
    """How many rows have this label."""


def store_labels(target: Pointer, start: int, labels: Labels) -> None:
    """`target[start : start + STRIP] = labels`."""


def vector_bytes() -> Any:
    """The size of this processor's vectors of integers."""
