"""The kinds and levels of a table's columns, as a fit learns them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from fastforest.data.cells import EXACT_INTEGERS, MISSING, NUMBER
from fastforest.data.columns import Cells, Column, categorize, has_large_values, infer_kind
from fastforest.data.compressed import refuse_non_finite
from fastforest.data.misreads import Warn, doubt_levels, doubt_precision, report
from fastforest.data.records import all_keys, as_records
from fastforest.data.tables import Table, open_records, open_table, stack_columns

_PLAIN_DTYPE = Cells([])  # It declares no levels and no order.


def learn_fields(
    X: Any, *, categorical_features: Any, all_categorical: bool, keep_order: bool, owner: str, warn: Warn
) -> tuple[dict[str, Any], Any]:
    """The arguments of the Schema of X, and X encoded by it."""
    if records := as_records(X):
        keys = all_keys(records)
        table = open_records(records, keys, keys, owner)
    else:
        table = open_table(X, owner)
    marked = _marked_columns(categorical_features, table)
    if sparse.issparse(table.numbers):
        if marked or all_categorical:
            raise ValueError("A sparse X cannot have categorical columns: pass it dense, by X.toarray().")
        refuse_non_finite(table.numbers, table.describe)
        return {"kinds": table.kinds, "incomplete": ()}, table.numbers
    if table.numbers is None or marked or all_categorical:
        return _learn_columns(table, marked, all_categorical=all_categorical, keep_order=keep_order, warn=warn)
    if warn and table.has_wide_integers and has_large_values(table.numbers):
        is_large = (np.abs(table.numbers) >= EXACT_INTEGERS).any(axis=0)
        large = ((j, infer_kind(column, "X")) for j, column in enumerate(table.columns()) if is_large[j])
        report((doubt_precision(table.describe(j)) for j, column in large if column.loses_values()), warn)
    kinds = table.kinds if isinstance(X, np.ndarray) else _kinds_with_missing(table)
    return {"kinds": kinds, "names": table.names}, table.numbers


def _learn_columns(
    table: Table, marked: set[int], *, all_categorical: bool, keep_order: bool, warn: Warn
) -> tuple[dict[str, Any], np.ndarray]:
    fields: dict[str, Any] = {"names": table.names, "categories": {}, "forced": [], "ordered": [], "incomplete": []}
    kinds, encoded, doubts = [], [], []
    for j, given in enumerate(table.columns()):
        subject, dtype_says = table.describe(j), given if isinstance(given, Cells) else _PLAIN_DTYPE
        column = infer_kind(given, subject)
        n_missing = column.count_missing()
        if not column.levels and n_missing == table.shape[0]:
            column = Column(MISSING, np.full(n_missing, np.nan, dtype=np.float32))
        kinds.append(column.kind)
        if n_missing:
            fields["incomplete"].append(j)
        if j not in marked:
            if column.levels is None:
                if all_categorical and column.kind == NUMBER:
                    fields["forced"].append(j)
            elif dtype_says.is_ordered:
                if keep_order and not all_categorical:
                    fields["ordered"].append(j)
            elif warn:
                doubts.append(doubt_levels(column, dtype_says.is_category, subject))
        if all_categorical or j in marked or column.levels is not None:
            column = categorize(column, subject)
            fields["categories"][j] = column.levels or ()
            encoded.append(_float_codes(column.values, has_missing=n_missing > 0))
        else:
            encoded.append(column.to_floats())
            if warn and column.loses_values():
                doubts.append(doubt_precision(subject))
    report(filter(None, doubts), warn)
    return fields | {"kinds": "".join(kinds)}, stack_columns(encoded)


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


def _marked_columns(categorical_features: Any, table: Table) -> set[int]:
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
    marked = set()
    for item in items:
        if isinstance(item, str):
            if item not in positions:
                reason = "such column" if positions else "column names"
                raise ValueError(f"categorical_features names {item!r}, but X has no {reason}.")
            marked.add(positions[item])
        elif isinstance(item, int | np.integer) and not isinstance(item, bool):
            if not 0 <= item < n_columns:
                raise ValueError(f"categorical_features has {item}, but X's columns run from 0 to {n_columns - 1}.")
            marked.add(int(item))
        else:
            raise TypeError(f"categorical_features must be column names, indices or a boolean mask, not {item!r}.")
    return marked
