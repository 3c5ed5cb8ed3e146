"""The quick path for a few rows, where reading column by column would cost far more than the prediction.

It calls the same conversions as the general path, and leaves every error and warning to that path.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, cycle
from operator import call
from typing import Any

import numpy as np
from narwhals import dependencies as libraries

from fastforest.data.encoding.column_encoders import Encoder
from fastforest.data.encoding.level_encoder import MIN_ROWS_TO_WARN, LevelEncoder
from fastforest.data.frames.cells import TIMES
from fastforest.data.frames.series import list_index

_MAX_ROWS = MIN_ROWS_TO_WARN - 1  # This path does not count unseen levels, so it takes no batch that could warn.
_MAX_ROWS_BY_ILOC = 3  # pandas takes about four times as long to turn a frame with levels into objects as one row.


class RowEncoder:
    """Encodes records and short frames cell by cell. It never changes, so any number of threads may use it."""

    def __init__(self, keys: tuple[str, ...], is_named: bool, encoders: Sequence[Encoder]) -> None:
        self.keys = keys
        self.names = list(keys) if is_named else None
        self.readers = [encoder.cell_reader() for encoder in encoders]
        self.has_levels = any(isinstance(encoder, LevelEncoder) for encoder in encoders)
        self.times = [j for j, encoder in enumerate(encoders) if encoder.kind in TIMES]

    @staticmethod
    def suits(X: Any) -> bool:
        """Whether X is short, and of a sort that is quicker by rows."""
        if type(X) is dict:
            return True
        if type(X) is list:
            return len(X) <= _MAX_ROWS and set(map(type, X)) == {dict}
        return (libraries.is_pandas_dataframe(X) or libraries.is_polars_dataframe(X)) and len(X) <= _MAX_ROWS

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
        except (KeyError, NotImplementedError, OverflowError, TypeError, ValueError):
            return None

    def _rows(self, X: Any) -> Sequence[Iterable] | None:
        if type(X) is list:
            return [map(record.__getitem__, self.keys) for record in X]
        if libraries.is_polars_dataframe(X):
            return self._polars_rows(X) if X.columns == self.names else None
        if list_index(X.columns) != self.names:
            return None
        if self.has_levels and len(X) <= _MAX_ROWS_BY_ILOC:
            rows = [X.iloc[row] for row in range(len(X))]
            # A row of numbers has had its cells converted to a common type, which may round large integers.
            if all(row.dtype.kind == "O" for row in rows):
                return [row.tolist() for row in rows]
        return X.to_numpy(object).tolist()

    def _polars_rows(self, frame: Any) -> Sequence[Iterable] | None:
        polars = libraries.get_polars()
        times = [(j, series) for j in self.times if (series := frame.to_series(j)).dtype != polars.Time]
        times = [(j, series) for j, series in times if series.dtype.is_temporal()]
        if not times:
            return frame.rows()
        if any(getattr(series.dtype, "time_zone", None) for _, series in times):
            return None  # NumPy would drop the zone.
        # Python's own times have no nanoseconds, and end with the year 9999, so these columns go through NumPy.
        rows = list(map(list, frame.with_columns(polars.lit(None).alias(self.keys[j]) for j, _ in times).rows()))
        for j, series in times:
            for row, time in zip(rows, series.to_numpy(), strict=True):
                row[j] = time
        return rows
