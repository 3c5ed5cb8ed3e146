"""Any table at predict, to the matrix that the fitted trees read."""

from collections.abc import Mapping
from typing import Any

from scipy import sparse

from fastforest.data.encoding.column_encoders import Encoder, IgnoringEncoder, NumberEncoder
from fastforest.data.encoding.level_encoder import LevelEncoder
from fastforest.data.encoding.rows import RowEncoder
from fastforest.data.frames.cells import DATETIME, DURATION, KIND_WORDS, TIMES, Level
from fastforest.data.frames.names import Names, describe_column
from fastforest.data.frames.records import as_records
from fastforest.data.frames.series import ReadOptions
from fastforest.data.frames.sparse import refuse_non_finite
from fastforest.data.frames.tables import Table, open_like_fitted, open_records, stack_columns
from fastforest.data.frames.zones import UTC
from fastforest.data.table_warnings import Warn, report_warnings


class TableEncoder:
    """Encodes tables for one schema.

    Its look-up tables are built on first use, so that a model of plain arrays never pays for them. Threads that race
    to build them build equal ones, and each publishes its own by one assignment, so there is no lock.
    """

    def __init__(
        self,
        kinds: str,
        names: Names,
        labels: Names,
        categories: Mapping[int, tuple[Level, ...]],
        zones: Mapping[int, str],
        loose_text: bool,
    ) -> None:
        self.kinds, self.names, self.labels, self.categories, self.zones = kinds, names, labels, categories, zones
        self.loose_text = loose_text
        self.has_only_numbers = not categories and DATETIME not in kinds and DURATION not in kinds
        self._columns: list[Encoder] | None = None
        self._rows: RowEncoder | None = None

    def encode(self, X: Any, owner: str, warn: Warn) -> Any:
        if RowEncoder.suits(X) and (matrix := self._row_encoder().encode(X)) is not None:
            return matrix
        return self.encode_by_columns(X, owner, warn)

    def encode_by_columns(self, X: Any, owner: str, warn: Warn) -> Any:
        """The general path, which takes any table and gives every error and warning."""
        table = self._open(X, owner)
        if sparse.issparse(table.numbers):
            self._check_sparse(table.numbers)
        if table.numbers is not None and self.has_only_numbers:
            return table.numbers
        encoders, encoded, warnings = self._column_encoders(), [], []
        for encoder, column in zip(encoders, table.columns([each.options for each in encoders]), strict=True):
            numbers, warning = encoder.encode(column)
            encoded.append(numbers)
            if warning:
                warnings.append(warning)
        report_warnings(warnings, warn)
        return stack_columns(encoded)

    def _open(self, X: Any, owner: str) -> Table:
        if records := as_records(X):
            return open_records(records, self._row_encoder().keys, self.names, owner)
        return open_like_fitted(X, self.names, len(self.kinds), owner, self.labels)

    def _check_sparse(self, matrix: Any) -> None:
        if not self.has_only_numbers:
            j, kind = next((j, kind) for j, kind in enumerate(self.kinds) if j in self.categories or kind in TIMES)
            held = "levels" if j in self.categories else KIND_WORDS[kind]
            raise ValueError(f"{self.describe(j)} held {held} at fit, which a sparse X cannot hold. Pass X dense.")
        refuse_non_finite(matrix, self.describe)

    def describe(self, j: int) -> str:
        return describe_column(self.names, j)

    def _column_encoders(self) -> list[Encoder]:
        if self._columns is None:
            self._columns = list(map(self._make_encoder, range(len(self.kinds))))
        return self._columns

    def _make_encoder(self, j: int) -> Encoder:
        kind, subject, zone = self.kinds[j], self.describe(j), self.zones.get(j, UTC)
        if (levels := self.categories.get(j)) is None:
            return NumberEncoder(kind, subject, zone)
        if not levels:
            return IgnoringEncoder(kind, subject, ReadOptions(), zone)
        return LevelEncoder(kind, levels, subject, zone, self.loose_text)

    def _row_encoder(self) -> RowEncoder:
        if self._rows is None:
            keys = self.names or tuple(f"x{j}" for j in range(len(self.kinds)))
            self._rows = RowEncoder(keys, self.names is not None, self._column_encoders())
        return self._rows
