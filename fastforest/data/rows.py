"""The quick path for a few rows, where reading column by column would cost far more than the prediction.

It calls the same conversions as the general path, and leaves every error and warning to that path.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import chain, cycle
from operator import call
from typing import Any

import numpy as np
from narwhals import dependencies as libraries

from fastforest.data.cells import EXACT_INTEGERS, TIMES
from fastforest.data.column_encoders import LevelEncoder, NumberEncoder
from fastforest.data.misreads import FEWEST_BATCH_ROWS

_MOST_ROWS = FEWEST_BATCH_ROWS - 1  # Unseen levels are not counted here.
_MOST_PANDAS_ROWS = 3  # Each row of a pandas frame costs about a fifth as much as all its columns do.


class RowEncoder:
    """Encodes records and short frames cell by cell. It never changes, so any number of threads may share it."""

    def __init__(self, keys: tuple[str, ...], is_named: bool, encoders: Sequence[NumberEncoder | LevelEncoder]) -> None:
        self.keys = keys
        self.labels = list(keys) if is_named else None
        self.readers = [encoder.cell_reader() for encoder in encoders]
        self.times = [j for j, encoder in enumerate(encoders) if encoder.kind in TIMES]

    @staticmethod
    def suits(X: Any, has_only_numbers: bool) -> bool:
        """Whether X is short, and of a sort that is quicker by rows. pandas gives a frame of numbers at once."""
        if type(X) is dict:
            return True
        if type(X) is list:
            return len(X) <= _MOST_ROWS and set(map(type, X)) == {dict}
        if libraries.is_pandas_dataframe(X):
            return not has_only_numbers and len(X) <= _MOST_PANDAS_ROWS
        return libraries.is_polars_dataframe(X) and len(X) <= _MOST_ROWS

    def encode(self, X: Any) -> np.ndarray | None:
        """The float64 matrix of an X that suits this path, or None where it needs the general path after all."""
        try:
            if type(X) is dict:
                cells = map(X.__getitem__, self.keys)
                return np.fromiter(map(call, self.readers, cells), np.float64, len(self.keys))[None]
            if not (rows := self._rows(X)):
                return None
            numbers = map(call, cycle(self.readers), chain.from_iterable(rows))
            return np.fromiter(numbers, np.float64, len(rows) * len(self.keys)).reshape(len(rows), -1)
        except (KeyError, OverflowError, TypeError, ValueError):
            return None

    def _rows(self, X: Any) -> Sequence[Iterable] | None:
        if type(X) is list:
            return [map(record.__getitem__, self.keys) for record in X]
        if libraries.is_polars_dataframe(X):
            return self._polars_rows(X) if X.columns == self.labels else None
        return [_pandas_row(X.iloc[row]) for row in range(len(X))] if X.columns.tolist() == self.labels else None

    def _polars_rows(self, frame: Any) -> Sequence[Iterable]:
        polars = libraries.get_polars()
        times = [(j, series) for j in self.times if (series := frame.to_series(j)).dtype != polars.Time]
        times = [(j, series) for j, series in times if series.dtype.is_temporal()]
        if not times:
            return frame.rows()
        # Python's own times have no nanoseconds, and end with the year 9999, so these columns go through NumPy.
        rows = list(map(list, frame.with_columns(polars.lit(None).alias(self.keys[j]) for j, _ in times).rows()))
        for j, series in times:
            for row, time in zip(rows, series.to_numpy(), strict=True):
                row[j] = time
        return rows


def _pandas_row(row: Any) -> list:
    """The cells of a row, to which pandas has given one dtype. It raises where that may have changed a value."""
    dtype, cells = row.dtype, row.tolist()
    if dtype.kind == "f":
        is_exact = isinstance(dtype, np.dtype) and not any(EXACT_INTEGERS <= abs(cell) < math.inf for cell in cells)
    else:
        is_exact = dtype.kind == "O" or (isinstance(dtype, np.dtype) and dtype.kind in "iu")
    if not is_exact:
        raise ValueError
    return cells
