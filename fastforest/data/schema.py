"""What a model knows of its columns: learned from the table at fit, and applied to every later one."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from fastforest.data.columns import (
    BOOLEAN,
    DATETIME,
    DURATION,
    EXACT_INTEGERS,
    KIND_WORDS,
    MISSING,
    MIXED,
    NUMBER,
    TEXT,
    Column,
    Level,
    categorize,
    has_large_values,
    infinity_error,
    sort_levels,
)
from fastforest.data.compressed import refuse_non_finite
from fastforest.data.limits import MAX_COLUMNS, MAX_LEVELS, check_limit
from fastforest.data.tables import Table, describe_column, open_table
from fastforest.data.times import format_date, format_duration

Matrix: TypeAlias = Any  # a 2-D float32 or float64 ndarray, or a CSR or CSC array of those

KIND_NAMES = {NUMBER: "number", MISSING: "number", BOOLEAN: "boolean", DATETIME: "datetime", DURATION: "duration"}
BLOCK_CELLS = 1 << 16  # columns are written into rows a block at a time, so that the block stays in the cache


class Schema:
    """The names, kinds and levels of a table's columns.

    `kinds` has a letter a column for what its values are (see columns.py), `categories` has the levels of the
    categorical columns, and `forced` lists the number columns that only `all_categorical` made categorical.
    `Schema(**schema.fields())` rebuilds a schema, also from JSON, and checks what it is given.
    """

    n_features: int
    kinds: str
    names: np.ndarray | None
    categories: Mapping[int, tuple[Level, ...]]
    forced: frozenset[int]
    ordered: frozenset[int]
    incomplete: frozenset[int] | None
    n_levels: np.ndarray
    is_plain: bool
    _names: tuple[str, ...] | None
    _all_numbers: bool
    _codes: dict[int, dict[Level, int]]  # filled on first use, so that one row does not pay for thousands of levels

    def __init__(
        self,
        kinds: str,
        names: Iterable[str] | None = None,
        categories: Mapping[int, Sequence[Level]] | Iterable[tuple[int, Sequence[Level]]] = (),
        forced: Iterable[int] = (),
        ordered: Iterable[int] = (),
        incomplete: Iterable[int] | None = None,
    ) -> None:
        names = None if names is None else tuple(names)
        levels = {j: tuple(values) for j, values in dict(categories).items()}
        forced = frozenset(forced)
        ordered, incomplete = frozenset(ordered), None if incomplete is None else frozenset(incomplete)
        _check_fields(kinds, names, levels, forced | ordered)
        if not all(type(j) is int and 0 <= j < len(kinds) for j in incomplete or ()):
            raise ValueError("A schema has missing values in a column that is not one of its own.")
        n_levels = np.zeros(len(kinds), dtype=np.int32)
        for j, values in levels.items():
            n_levels[j] = 0 if j in ordered else len(values)
        n_levels.flags.writeable = False
        all_numbers = not levels and DATETIME not in kinds and DURATION not in kinds
        vars(self).update(
            n_features=len(kinds),
            kinds=kinds,
            names=None if names is None else np.array(names, dtype=object),
            categories=MappingProxyType(dict(sorted(levels.items()))),
            forced=forced,
            ordered=ordered,
            incomplete=incomplete,
            n_levels=n_levels,
            is_plain=all_numbers and names is None,
            _names=names,
            _all_numbers=all_numbers,
            _codes={},
        )

    def fields(self) -> dict[str, Any]:
        """The constructor's arguments, as nothing but strings, numbers, booleans, None and tuples."""
        fields: dict[str, Any] = {
            "kinds": self.kinds,
            "names": self._names,
            "categories": tuple(self.categories.items()),
            "forced": tuple(sorted(self.forced)),
        }
        if self.ordered:
            fields["ordered"] = tuple(sorted(self.ordered))
        if self.incomplete is not None:
            fields["incomplete"] = tuple(sorted(self.incomplete))
        return fields

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A Schema cannot be changed.")

    def __reduce__(self) -> tuple:
        return Schema, (*self._encoding(), self.fields().get("incomplete"))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and self._encoding() == other._encoding()

    def _encoding(self) -> tuple:
        """The constructor's first arguments, which alone decide how a table is encoded."""
        return self.kinds, self._names, tuple(self.categories.items()), sorted(self.forced), sorted(self.ordered)

    def __hash__(self) -> int:
        return hash((self.kinds, self._names))

    def __repr__(self) -> str:
        return f"<Schema of {self.n_features} columns, {len(self.categories)} of them categorical>"

    def name(self, j: int) -> str:
        return f"x{j}" if self._names is None else self._names[j]

    def kind(self, j: int) -> str:
        """One of "number", "boolean", "category", "datetime" and "duration"."""
        return "category" if j in self.categories else KIND_NAMES[self.kinds[j]]

    def levels(self, j: int) -> tuple[Level, ...]:
        """The levels in the order of their codes; dates and durations as text. Empty for other columns."""
        levels = self.categories.get(j, ())
        if self.kinds[j] in (DATETIME, DURATION):
            return tuple(_format_number(self.kinds[j], float(level)) for level in levels)
        return levels

    def was_numeric(self, j: int) -> bool:
        return j in self.forced

    def is_ordered(self, j: int) -> bool:
        """Whether column j is cut in the order of its levels. Its codes then count as numbers: `n_levels[j]` is 0."""
        return j in self.ordered

    def had_missing(self, j: int) -> bool:
        """Whether column j had missing values at fit; True where that is not known."""
        return self.incomplete is None or j in self.incomplete

    def with_missing(self, mask: Any) -> "Schema":
        """An equal schema that knows which columns had missing values, from a boolean for each."""
        if len(mask) != self.n_features:
            raise ValueError(f"The mask has {len(mask)} entries, but the schema has {self.n_features} columns.")
        schema = object.__new__(Schema)  # The other fields need no second check.
        vars(schema).update(vars(self), incomplete=frozenset(np.flatnonzero(mask).tolist()))
        return schema

    def format_value(self, j: int, x: float) -> str:
        """A threshold or an encoded value of column j, in the user's terms."""
        x = float(x)
        if x.is_integer() and 0 <= x < len(self.categories.get(j, ())):
            level = self.categories[j][int(x)]
            return _format_number(self.kinds[j], float(level)) if self.kinds[j] in (DATETIME, DURATION) else str(level)
        return _format_number(NUMBER if j in self.categories else self.kinds[j], x)

    def encode(self, X: Any, owner: str = "") -> Matrix:
        """X as it was encoded at fit. An unseen level becomes NaN. A dense X is not scanned for infinity."""
        owner = owner or "the model"
        table = open_table(X, owner)
        if table.names != self._names:
            _report_names(self._names, table.names, owner)
        if table.shape[1] != self.n_features:
            raise ValueError(
                f"X has {table.shape[1]} features, but {owner} is expecting {self.n_features} features as input."
            )
        if sparse.issparse(table.numbers):
            if not self._all_numbers:
                j = next(j for j in range(self.n_features) if self.kind(j) not in ("number", "boolean"))
                raise ValueError(f"{self._describe(j)} was a {self.kind(j)} at fit, which a sparse X cannot hold.")
            refuse_non_finite(table.numbers, self._describe)
        if table.numbers is not None and self._all_numbers:
            return table.numbers
        return _stack([self._encode_column(j, table.column(j)) for j in range(self.n_features)])

    def refuse_infinity(self, matrix: Matrix) -> None:
        """Raise a ValueError that names the first column with an infinity, if there is one."""
        if sparse.issparse(matrix):
            refuse_non_finite(matrix, self._describe)
        elif matrix.size:
            infinite = np.isinf(np.fmax.reduce(matrix, axis=0)) | np.isinf(np.fmin.reduce(matrix, axis=0))
            if infinite.any():
                raise infinity_error(self._describe(int(infinite.argmax())))

    def _describe(self, j: int) -> str:
        return describe_column(self._names, j)

    def _encode_column(self, j: int, column: Column) -> np.ndarray:
        kind, levels = self.kinds[j], self.categories.get(j)
        if _accepts(kind, column.kind) and levels is not None:
            column = categorize(column, self._describe(j))
            if j not in self._codes:
                self._codes[j] = {level: code for code, level in enumerate(levels)}
            codes = [*map(self._codes[j].get, column.levels or (), repeat(np.nan)), np.nan]  # the last is for code -1
            return np.array(codes, dtype=np.float32)[column.values]
        if _accepts(kind, column.kind) and column.levels is None:
            return column.to_floats()
        if kind == MISSING or column.is_all_missing():
            return np.full(len(column.values), np.nan, dtype=np.float32)
        now = "categories" if _accepts(kind, column.kind) else KIND_WORDS[column.kind]
        raise ValueError(f"{self._describe(j)} held {KIND_WORDS[kind]} at fit, but now holds {now}.")


def learn_schema(
    X: Any,
    *,
    categorical_features: Any = None,
    all_categorical: bool = False,
    keep_order: bool = False,
    owner: str = "",
) -> tuple[Schema, Matrix]:
    """The schema of X, and X encoded by it. A float array comes back as it is, and is not scanned for infinity."""
    table = open_table(X, owner)
    marked = _marked_columns(categorical_features, table)
    if sparse.issparse(table.numbers):
        if marked or all_categorical:
            raise ValueError("A sparse X cannot have categorical columns: pass it dense, by X.toarray().")
        refuse_non_finite(table.numbers, table.describe)
        return Schema(table.kinds, incomplete=()), table.numbers
    if table.numbers is not None and not marked and not all_categorical:
        if table.has_wide_integers and has_large_values(table.numbers):
            large = np.flatnonzero((np.abs(table.numbers) >= EXACT_INTEGERS).any(axis=0))
            _warn_of_merged_values([table.describe(j) for j in large.tolist() if table.column(j).loses_values()])
        kinds = table.kinds if isinstance(X, np.ndarray) else _kinds_with_missing(table)
        return Schema(kinds, table.names), table.numbers

    letters, categories, forced, encoded, merged = [], {}, [], [], []
    ordered, incomplete = [], []
    for j in range(table.shape[1]):
        column = table.column(j)
        if not column.levels and column.is_all_missing():
            column = Column(MISSING, np.full(table.shape[0], np.nan, dtype=np.float32))
        if all_categorical and column.kind == NUMBER and column.levels is None and j not in marked:
            forced.append(j)
        if keep_order and column.is_ordered and not all_categorical and j not in marked:
            ordered.append(j)
        if not column.is_present().all():
            incomplete.append(j)
        if all_categorical or j in marked or column.levels is not None:
            column = categorize(column, table.describe(j))
            categories[j] = column.levels or ()
            encoded.append(np.where(column.values < 0, np.nan, column.values.astype(np.float32)))
        else:
            encoded.append(column.to_floats())
            if column.loses_values():
                merged.append(table.describe(j))
        letters.append(column.kind)
    _warn_of_merged_values(merged)
    return Schema("".join(letters), table.names, categories, forced, ordered, incomplete), _stack(encoded)


def combine_schemas(schemas: Iterable[Schema]) -> Schema:
    """The schema of a whole table, from those of its partitions."""
    schemas = list(schemas)
    parts = list(dict.fromkeys(schemas))
    if not parts:
        raise ValueError("There are no schemas to combine.")
    first = parts[0]
    known = [schema.incomplete for schema in schemas if schema.incomplete is not None]
    incomplete = frozenset().union(*known) if len(known) == len(schemas) else None
    if len(parts) == 1 and incomplete == first.incomplete:
        return first
    if any(part.n_features != first.n_features or part._names != first._names for part in parts):
        raise ValueError("The partitions of X must have the same columns, in the same order.")
    letters, categories = [], {}
    for j in range(first.n_features):
        filled = [part for part in parts if part.kinds[j] != MISSING] or parts[:1]
        kinds = {part.kinds[j] for part in filled}
        level_lists = [part.categories[j] for part in filled if j in part.categories]
        if 0 < len(level_lists) < len(filled) or (len(kinds) > 1 and kinds & {DATETIME, DURATION}):
            held = " and ".join(sorted({part.kind(j) for part in filled}))
            raise ValueError(f"{first._describe(j)} changes its kind between partitions: {held}.")
        orders = {part.categories[j] if part.is_ordered(j) else None for part in filled}
        if len(orders) > 1:
            raise ValueError(f"{first._describe(j)} must declare the same levels in the same order in every part.")
        letters.append(kinds.pop() if len(kinds) == 1 else NUMBER if kinds == {NUMBER, BOOLEAN} else MIXED)
        if level_lists:
            united = tuple(dict.fromkeys(level for levels in level_lists for level in levels))
            check_limit(len(united), MAX_LEVELS, first._describe(j), "levels")
            is_declared = any(levels != sort_levels(levels) for levels in level_lists)
            categories[j] = united if is_declared else sort_levels(united)
    forced, ordered = (j for part in parts for j in part.forced), (j for part in parts for j in part.ordered)
    return Schema("".join(letters), first._names, categories, forced, ordered, incomplete)


def _accepts(fitted: str, given: str) -> bool:
    """Whether a column of one kind at fit may have another at predict."""
    if given in (NUMBER, BOOLEAN):
        return fitted in (NUMBER, BOOLEAN, MIXED, MISSING)
    return given == fitted or (given, fitted) == (TEXT, MIXED)


def _stack(columns: list[np.ndarray]) -> np.ndarray:
    """The C-ordered matrix of float columns, as narrow as they allow."""
    n_rows = len(columns[0])
    matrix = np.empty((n_rows, len(columns)), dtype=np.result_type(*{column.dtype for column in columns}))
    block = max(BLOCK_CELLS // len(columns), 1024)
    for start in range(0, n_rows, block):
        for j, column in enumerate(columns):
            matrix[start : start + block, j] = column[start : start + block]
    return matrix


def _kinds_with_missing(table: Table) -> str:
    """A column of nothing but NaN has no kind yet: a CSV reader gives the same for empty text."""
    letters = bytearray(table.kinds, "ascii")
    for j in np.flatnonzero(np.isnan(table.numbers[0])).tolist():
        if np.isnan(table.numbers[:, j]).all():
            letters[j] = ord(MISSING)
    return letters.decode()


def _format_number(kind: str, x: float) -> str:
    if kind in (DATETIME, DURATION) and abs(x) < 2**63:
        return format_date(x) if kind == DATETIME else format_duration(x)
    return repr(x).removesuffix(".0")


def _warn_of_merged_values(subjects: list[str]) -> None:
    if subjects:
        others = f", as do {len(subjects) - 1} more columns" if len(subjects) > 1 else ""
        warnings.warn(
            f"{subjects[0]} has different values that are equal in float64, such as integers past 2**53{others}. No "
            "split can part them: subtract an offset, or list the column in categorical_features.",
            stacklevel=4,
        )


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


def _report_names(fitted: tuple[str, ...] | None, given: tuple[str, ...] | None, owner: str) -> None:
    """Warn or raise for names that differ from those at fit, in the words that scikit-learn's users filter on."""
    if fitted is None:
        return warnings.warn(f"X has feature names, but {owner} was fitted without feature names", stacklevel=4)
    if given is None:
        message = f"X does not have valid feature names, but {owner} was fitted with feature names"
        return warnings.warn(message, stacklevel=4)
    lines = ["The feature names should match those that were passed during fit."]
    groups = {
        "Feature names unseen at fit time:": sorted(set(given) - set(fitted)),
        "Feature names seen at fit time, yet now missing:": sorted(set(fitted) - set(given)),
    }
    if not any(groups.values()):
        moved = [f"{now!r} stands where {then!r} was" for then, now in zip(fitted, given, strict=True) if then != now]
        groups = {"Feature names must be in the same order as they were in fit.": moved}
    for heading, names in groups.items():
        if names:
            lines += [heading, *(f"- {name}" for name in names[:5]), *(["- ..."] if len(names) > 5 else [])]
    raise ValueError("\n".join(lines) + "\n")


def _check_fields(kinds: str, names: tuple | None, categories: dict[int, tuple], forced: frozenset[int]) -> None:
    """The fields may come from a damaged file."""
    if not isinstance(kinds, str) or not 0 < len(kinds) <= MAX_COLUMNS or kinds.strip("".join(KIND_WORDS)):
        raise ValueError("A schema needs one known kind for each column.")
    if names is not None and not (all(isinstance(name, str) for name in names) and len(set(names)) == len(names)):
        raise ValueError("A schema's names must be distinct strings.")
    if names is not None and len(names) != len(kinds):
        raise ValueError("A schema needs one name for each column.")
    for j, levels in categories.items():
        if type(j) is not int or not 0 <= j < len(kinds):
            raise ValueError(f"A schema has levels for {j!r}, which is not one of its columns.")
        allowed = {int, float, bool, str} if kinds[j] in (TEXT, MIXED) else {int, float, bool}
        if not set(map(type, levels)) <= allowed or not len(set(levels)) == len(levels) <= MAX_LEVELS:
            raise ValueError(f"The levels of a schema's column {j} must be distinct values of the column's kind.")
    n_text = sum(kinds[j] in (TEXT, MIXED) for j in categories)
    if n_text != kinds.count(TEXT) + kinds.count(MIXED) or not forced <= categories.keys():
        raise ValueError("A schema lacks the levels of a categorical column.")
