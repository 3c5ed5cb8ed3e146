"""The values of X, which a growing tree reads for its thresholds. The search itself works on ranks."""

import numpy as np

from fastforest.jit.decorators import helper
from fastforest.jit.pointers import Strided, pointer_at, prefetch
from fastforest.jit.records import Record


class MatrixView(Record):
    """A `Strided` matrix as a record, for `value_at`."""

    address: int
    row_step: int
    column_step: int
    is_double: bool

    def __init__(self, values: np.ndarray) -> None:
        super().__init__(**Strided.of(values)._asdict())
        self.values = values  # This keeps the address valid.

    def prefetch(self, row: int, column: int) -> None:
        prefetch(pointer_at(self.address, np.uint8), row * self.row_step + column * self.column_step)


@helper
def between(below: float, above: float, fraction: float) -> float:
    """The threshold t at this fraction of the way from `below` to `above`, with below <= t < above."""
    threshold = below * (1 - fraction) + above * fraction
    return threshold if below <= threshold < above else below
