"""The kinds and levels of a table's columns, as a fit learns them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastforest.data.frames.cells import DATETIME, EXACT_INTEGERS, MISSING, NUMBER, TEXT, TEXTS, is_missing
from fastforest.data.frames.columns import (
    Cells,
    Column,
    categorize,
    count_codes,
    drop_unused_levels,
    factorize_cells,
    has_large_values,
    infer_kind,
)
from fastforest.data.frames.records import all_keys, as_records
from fastforest.data.frames.sparse import refuse_non_finite
from fastforest.data.frames.tables import Table, open_records, open_table, stack_columns
from fastforest.data.frames.zones import UTC
from fastforest.data.inference.problems import ColumnProblems
from fastforest.data.inference.text_columns import read_text_values
from fastforest.data.table_warnings import Warn

_PLAIN_DTYPE = Cells([])  # This stands for a dtype that declares no levels and no order.


class LevelCounts(NamedTuple):
    """What a partition reports of a categorical column, so that the whole table can be judged."""

    rows: list[int]  # the number of rows that have each level
    is_plain_text: bool  # Neither its dtype nor `categorical_features` says that it holds levels.
    is_listed: bool  # It is in `categorical_features`.
    is_ordered: bool


def learn_fields(
    X: Any,
    *,
    categorical_features: Any,
    all_categorical: bool = False,
    keep_order: bool,
    owner: str,
    warn: Warn,
    level_counts: dict[int, LevelCounts] | None = None,
) -> tuple[dict[str, Any], Any]:
    """The arguments of the Schema of X, and X encoded by it.

    For one partition of a table, pass a dict as `level_counts`. All levels are then kept, and counted into it.
    """
    if records := as_records(X):
        keys = all_keys(records)
        table = open_records(records, keys, keys, owner)
    else:
        table = open_table(X, owner)
    listed = _listed_columns(categorical_features, table)
    if sparse.issparse(table.numbers):
        if listed or all_categorical:
            raise ValueError("A sparse X cannot have categorical columns: pass it dense, by X.toarray().")
        refuse_non_finite(table.numbers, table.describe)
        return {"kinds": table.kinds, "incomplete": ()}, table.numbers
    problems = ColumnProblems()
    fields: dict[str, Any] = {"names": table.names, "labels": table.labels}
    if table.numbers is None or listed or all_categorical:
        learner = _ColumnLearner(problems, level_counts, all_categorical=all_categorical, keep_order=keep_order)
        encoded = [learner.add(column, table.describe(j), j in listed) for j, column in enumerate(table.columns())]
        problems.report(warn, has_usable_column=learner.has_usable_column)
        return fields | learner.fields, stack_columns(encoded)
    if table.has_wide_integers and has_large_values(table.numbers):
        is_large = (np.abs(table.numbers) >= EXACT_INTEGERS).any(axis=0)
        for j, column in enumerate(table.columns()):
            if is_large[j]:
                problems.check_precision(infer_kind(column, "X"), table.describe(j))
        problems.report(warn)
    return fields | {"kinds": table.kinds if isinstance(X, np.ndarray) else _kinds_with_missing(table)}, table.numbers


class _ColumnLearner:
    """Learns a table's columns one after another, and gathers the arguments of their Schema in `fields`."""

    def __init__(
        self,
        problems: ColumnProblems,
        level_counts: dict[int, LevelCounts] | None,
        *,
        all_categorical: bool,
        keep_order: bool,
    ) -> None:
        self.problems, self.level_counts = problems, level_counts
        self.all_categorical, self.keep_order = all_categorical, keep_order and not all_categorical
        self.has_usable_column = False
        self._kinds: list[str] = []
        self._fields: dict[str, Any] = {name: [] for name in ("forced", "ordered", "incomplete", "from_text")}
        self._fields |= {"categories": {}, "zones": {}}

    @property
    def fields(self) -> dict[str, Any]:
        return self._fields | {"kinds": "".join(self._kinds), "loose_text": has_text_levels(self._kinds)}

    def add(self, given: Column | Cells, subject: str, is_listed: bool) -> np.ndarray:
        """Learn the next column, and return it encoded. `is_listed` says that it is in `categorical_features`."""
        j, fields = len(self._kinds), self._fields
        dtype = given if isinstance(given, Cells) else _PLAIN_DTYPE
        is_plain = not (is_listed or dtype.is_category)
        cells = factorize_cells(given, subject)
        column = _convert_text(cells, subject) if is_plain and self.level_counts is None else None
        if column is not None:
            fields["from_text"].append(j)
        else:
            column = infer_kind(cells, subject)
            if column.levels and self.level_counts is None:
                column = self._keep_usable_levels(column, dtype, subject, is_listed)

        n_missing, is_id = column.count_missing(), column.kind == TEXT and column.levels == ()
        if not column.levels and not is_id and n_missing == len(column.values):
            column = Column(MISSING, np.full(n_missing, np.nan, dtype=np.float32))
        self._kinds.append(column.kind)
        self.has_usable_column |= not is_id and column.kind != MISSING
        if n_missing:
            fields["incomplete"].append(j)
        if column.kind == DATETIME and column.zone != UTC:
            fields["zones"][j] = column.zone
        if not (self.all_categorical or is_listed or column.levels is not None):
            self.problems.check_precision(column, subject)
            return column.to_floats()

        if not is_listed and column.levels is None and column.kind == NUMBER:
            fields["forced"].append(j)
        if not is_listed and column.levels and dtype.is_ordered and self.keep_order:
            fields["ordered"].append(j)
        column = categorize(column, subject)
        fields["categories"][j] = levels = column.levels or ()
        if self.level_counts is not None:
            rows = count_codes(column.values, len(levels)).tolist()
            self.level_counts[j] = LevelCounts(rows, is_plain, is_listed, dtype.is_ordered)
        return _float_codes(column.values, has_missing=n_missing > 0)

    def _keep_usable_levels(self, column: Column, dtype: Cells, subject: str, is_listed: bool) -> Column:
        """The column with only the levels that a model may keep. An id keeps none."""
        if dtype.is_ordered:
            return column
        if dtype.is_declared:
            column = drop_unused_levels(column)
        if not column.levels:
            return column._replace(kind=MISSING)
        if is_listed:
            return column
        is_text = column.kind in TEXTS and not dtype.is_category
        if is_text and self.problems.check_quantity(column.levels, column.count_present, subject):
            return column
        if self.problems.check_id(len(column.levels), column.count_present(), subject):
            return Column(TEXT, np.full(len(column.values), -1, np.int32), levels=())
        return column


def has_text_levels(kinds: list[str]) -> bool:
    return any(kind in kinds for kind in TEXTS)


def _convert_text(cells: Column | Cells, subject: str) -> Column | None:
    """The column of numbers, dates or durations that these cells are as text, if they are one."""
    if isinstance(cells, Column) or (codes := cells.codes) is None:
        return None

    def count_rows() -> int:
        absent = [code for code, value in enumerate(cells.values) if type(value) is not str and is_missing(value)]
        return int(np.count_nonzero((codes >= 0) & ~np.isin(codes, absent) if absent else codes >= 0))

    converted = read_text_values(cells.values, count_rows, subject)
    return None if converted is None else converted.take(codes)


def _float_codes(codes: np.ndarray, *, has_missing: bool) -> np.ndarray:
    """The codes of levels as float32, which holds every code, with NaN for -1."""
    floats = codes.astype(np.float32)
    if has_missing:
        np.putmask(floats, codes < 0, np.nan)
    return floats


def _kinds_with_missing(table: Table) -> str:
    """A column of nothing but NaN has no kind yet, since a CSV reader gives the same for an empty column of text."""
    letters = bytearray(table.kinds, "ascii")
    for j in np.flatnonzero(np.isnan(table.numbers[0])).tolist():
        if np.isnan(table.numbers[:, j]).all():
            letters[j] = ord(MISSING)
    return letters.decode()


def _listed_columns(categorical_features: Any, table: Table) -> set[int]:
    if categorical_features is None:
        return set()
    is_one = isinstance(categorical_features, str) or not isinstance(categorical_features, Iterable)
    items = [categorical_features] if is_one else list(categorical_features)
    n_columns = table.shape[1]
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != n_columns:
            raise ValueError(f"categorical_features is a mask of {len(items)} booleans, but X has {n_columns} columns.")
        return {j for j, item in enumerate(items) if item}
    positions = {name: j for j, name in enumerate(table.names or ())}
    listed = set()
    for item in items:
        if isinstance(item, str):
            if item not in positions:
                reason = "such column" if positions else "column names"
                raise ValueError(f"categorical_features names {item!r}, but X has no {reason}.")
            listed.add(positions[item])
        elif isinstance(item, int | np.integer) and not isinstance(item, bool):
            if not 0 <= item < n_columns:
                raise ValueError(f"categorical_features has {item}, but X's columns run from 0 to {n_columns - 1}.")
            listed.add(int(item))
        else:
            raise TypeError(f"categorical_features must be column names, indices or a boolean mask, not {item!r}.")
    return listed
