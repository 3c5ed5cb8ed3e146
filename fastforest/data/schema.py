"""What a model knows of its columns: learned from the table at fit, and applied to every later one."""

from collections.abc import Container, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from fastforest.data.encoding.level_encoder import LevelEncoder
from fastforest.data.encoding.tables import TableEncoder
from fastforest.data.frames.cells import (
    BOOLEAN,
    DATETIME,
    DURATION,
    MISSING,
    NUMBER,
    TEXT,
    TIMES,
    Level,
    format_encoded,
    infinity_error,
)
from fastforest.data.frames.names import Names, describe_column
from fastforest.data.frames.sparse import refuse_non_finite
from fastforest.data.inference.column_kinds import learn_fields
from fastforest.data.inference.combining import combine_fields
from fastforest.data.schema_checks import check_fields
from fastforest.data.table_warnings import Warn
from fastforest.exceptions import warn_at_caller

Matrix: TypeAlias = Any  # a 2-D float32 or float64 ndarray, or a CSR or CSC array of those

_KIND_NAMES = {NUMBER: "number", MISSING: "number", BOOLEAN: "boolean", DATETIME: "datetime", DURATION: "duration"}


class Schema:
    """The names, kinds and levels of a table's columns. A fitted model holds its own as `schema_`.

    A schema cannot be changed. `Schema(**schema.fields())` rebuilds one, also from JSON, and checks what it is given.
    Two schemas are equal if they give the same codes, whatever their `incomplete`, `labels`, `from_text` and
    `loose_text`.

    Parameters
    ----------
    kinds : str
        A letter for each column, which says what its values are: "n" numbers, "b" booleans, "t" text, "m" both text
        and numbers, "d" dates, "u" durations, and "-" only missing values.
    names : iterable of str, default=None
        The names of the columns, if they have any.
    categories : mapping of int to sequence, default=()
        The levels of each categorical column, in the order of their codes. An id is text with no levels. An
        isolation forest ends the levels with None if the column had missing values, which then get that code.
    forced : iterable of int, default=()
        The columns of numbers that are categorical only because the estimator, such as ID3, takes nothing else.
    ordered : iterable of int, default=()
        The categorical columns that are cut in the order of their levels.
    incomplete : iterable of int, default=None
        The columns that had missing values at fit, or None where that is not known.
    zones : mapping of int to str, default=()
        The time zone of each column of dates that was not in UTC: a name, an offset such as "+01:00", "" for none, or
        "?" for several.
    labels : iterable of str, default=None
        The text of the columns' labels, if they had labels that are no strings.
    from_text : iterable of int, default=()
        The columns of numbers, dates or durations that came as text at fit.
    loose_text : bool, default=False
        Whether text finds its level across case and outer spaces. A fit sets it. Models of releases before 0.3 lack
        it, and so predict as they did.

    Attributes
    ----------
    n_features : int
        The number of columns.
    n_levels : ndarray of shape (n_features,)
        The number of levels that a split divides into sets. It is 0 for a column that is cut like a number, and so
        for an ordered one.
    is_plain : bool
        Whether the columns are unnamed numbers, so that a float array needs no encoding.
    kinds, names, categories, forced, ordered, incomplete, zones, labels, from_text, loose_text
        The parameters, in forms that cannot be changed. `names` is an array or None.
    name_tuple : tuple of str or None
        The same names as a tuple, which can be compared and hashed.

    Examples
    --------
    >>> schema = Schema("nt", names=["age", "city"], categories={1: ["Lima", "Oslo"]})
    >>> schema.kind(1), schema.levels(1)
    ('category', ('Lima', 'Oslo'))
    >>> schema.encode([{"age": 41, "city": "Oslo"}, {"city": "Rome", "age": "7"}]).tolist()
    [[41.0, 1.0], [7.0, nan]]
    """

    __module__ = "fastforest"  # Pickles then name the public path.

    n_features: int
    kinds: str
    names: np.ndarray | None
    categories: Mapping[int, tuple[Level, ...]]
    forced: frozenset[int]
    ordered: frozenset[int]
    incomplete: frozenset[int] | None
    zones: Mapping[int, str]
    labels: Names
    from_text: frozenset[int]
    loose_text: bool
    n_levels: np.ndarray
    is_plain: bool
    name_tuple: Names
    _encoder: TableEncoder

    def __init__(
        self,
        kinds: str,
        names: Iterable[str] | None = None,
        categories: Mapping[int, Sequence[Level]] | Iterable[tuple[int, Sequence[Level]]] = (),
        forced: Iterable[int] = (),
        ordered: Iterable[int] = (),
        incomplete: Iterable[int] | None = None,
        zones: Mapping[int, str] | Iterable[tuple[int, str]] = (),
        labels: Iterable[str] | None = None,
        from_text: Iterable[int] = (),
        loose_text: bool = False,
    ) -> None:
        names = None if names is None else tuple(names)
        levels = {j: tuple(values) for j, values in dict(categories).items()}
        forced, ordered = frozenset(forced), frozenset(ordered)
        incomplete = None if incomplete is None else frozenset(incomplete)
        zones, labels, from_text = dict(zones), None if labels is None else tuple(labels), frozenset(from_text)
        check_fields(kinds, names, levels, forced | ordered, from_text.union(incomplete or ()), zones, labels)
        n_levels = np.zeros(len(kinds), dtype=np.int32)
        for j in levels.keys() - ordered:
            n_levels[j] = len(levels[j])
        n_levels.flags.writeable = False
        encoder = TableEncoder(kinds, names, labels, levels, zones, bool(loose_text))
        vars(self).update(
            n_features=len(kinds),
            kinds=kinds,
            names=None if names is None else np.array(names, dtype=object),
            categories=MappingProxyType(dict(sorted(levels.items()))),
            forced=forced,
            ordered=ordered,
            incomplete=incomplete,
            zones=MappingProxyType(dict(sorted(zones.items()))),
            labels=labels,
            from_text=from_text,
            loose_text=bool(loose_text),
            n_levels=n_levels,
            is_plain=encoder.has_only_numbers and names is None,
            name_tuple=names,
            _encoder=encoder,
        )

    def fields(self) -> dict[str, Any]:
        """The constructor's arguments, as nothing but strings, numbers, booleans, None and tuples.

        Those after `forced` are left out where they have their defaults.
        """
        required = ("kinds", "names", "categories", "forced")
        return {
            name: value
            for name, value in self._arguments().items()
            if name in required or value or (name == "incomplete" and value is not None)
        }

    def _arguments(self) -> dict[str, Any]:
        """All the constructor's arguments, in its order."""
        return {
            "kinds": self.kinds,
            "names": self.name_tuple,
            "categories": tuple(self.categories.items()),
            "forced": tuple(sorted(self.forced)),
            "ordered": tuple(sorted(self.ordered)),
            "incomplete": None if self.incomplete is None else tuple(sorted(self.incomplete)),
            "zones": tuple(self.zones.items()),
            "labels": self.labels,
            "from_text": tuple(sorted(self.from_text)),
            "loose_text": self.loose_text,
        }

    def _identity(self) -> tuple:
        """What decides how a table is encoded and split."""
        return self.kinds, self.name_tuple, self.categories, self.forced, self.ordered, self.zones

    def replace(self, **changes: Any) -> "Schema":
        """A schema with these arguments of the constructor changed."""
        return Schema(**self._arguments() | changes)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A Schema cannot be changed.")

    def __reduce__(self) -> tuple:
        return Schema, tuple(self._arguments().values())

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Schema) and self._identity() == other._identity())

    def __hash__(self) -> int:
        return hash((self.kinds, self.name_tuple))

    def __repr__(self) -> str:
        return f"<Schema of {self.n_features} columns, {len(self.categories)} of them categorical>"

    def name(self, j: int) -> str:
        """The name of column j. Unnamed columns are called "x0", "x1" and so on."""
        return f"x{j}" if self.name_tuple is None else self.name_tuple[j]

    def kind(self, j: int) -> str:
        """One of "number", "boolean", "category", "datetime" and "duration"."""
        return "category" if j in self.categories else _KIND_NAMES[self.kinds[j]]

    def levels(self, j: int) -> tuple[Level, ...]:
        """The levels of column j in the order of their codes, with times as text. Other columns have none."""
        levels = self.categories.get(j, ())
        if self.kinds[j] in TIMES:
            return tuple(self.format_value(j, code) for code in range(len(levels)))
        return levels

    def missing_code(self, j: int) -> int | None:
        """The code of a missing value in column j, if that is a level. Only an unseen level is then encoded as NaN."""
        levels = self.categories.get(j)
        return len(levels) - 1 if levels and levels[-1] is None else None

    def is_id(self, j: int) -> bool:
        """Whether column j is an id, which no tree tests and whose values are not kept."""
        return self.kinds[j] == TEXT and not self.categories[j]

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

    def select(self, columns: Iterable[int]) -> "Schema":
        """The schema of a table that has only these columns, in this order."""
        old = list(columns)

        def renumber(chosen: Container[int]) -> list[int]:
            return [new for new, j in enumerate(old) if j in chosen]

        return Schema(
            "".join(self.kinds[j] for j in old),
            None if self.name_tuple is None else [self.name_tuple[j] for j in old],
            {new: self.categories[old[new]] for new in renumber(self.categories)},
            renumber(self.forced),
            renumber(self.ordered),
            None if self.incomplete is None else renumber(self.incomplete),
            {new: self.zones[old[new]] for new in renumber(self.zones)},
            None if self.labels is None else [self.labels[j] for j in old],
            renumber(self.from_text),
            self.loose_text,
        )

    def format_value(self, j: int, x: float) -> str:
        """A threshold or an encoded value of column j, in the user's terms."""
        x = float(x)
        if x.is_integer() and 0 <= x < len(self.categories.get(j, ())):
            if (level := self.categories[j][int(x)]) is None:
                return format_encoded(NUMBER, np.nan)
            return format_encoded(self.kinds[j], float(level)) if self.kinds[j] in TIMES else str(level)
        return format_encoded(NUMBER if j in self.categories else self.kinds[j], x)

    def encode(self, X: Any, owner: str = "", *, warn: Warn = warn_at_caller) -> Matrix:
        """X as the trees read it: levels as their codes, times as microseconds, and NaN for a missing or unseen value.

        Parameters
        ----------
        X : frame, array, sparse matrix, list of rows, dict or list of dicts
            A dict is one row, whose keys are matched by name.
        owner : str, default=""
            What messages call the model.
        warn : callable or None, default=issue it
            It is called with each `TableWarning`. None discards them.

        Returns
        -------
        ndarray or sparse array of shape (n_rows, n_features)
            It holds float32 or float64, and may be X itself. A dense X is not scanned for infinity.
        """
        return self._encoder.encode(X, owner or "the model", warn)

    def find_codes(self, j: int, levels: Iterable[Level]) -> np.ndarray:
        """The code that each level of another schema's column j gets here, or -1. So 4 finds "4", as in `encode`."""
        encoder = LevelEncoder(self.kinds[j], self.categories[j], self.describe(j), loose_text=self.loose_text)
        return np.fromiter(map(encoder.find_level, levels), np.int32)

    def refuse_infinity(self, matrix: Matrix) -> None:
        """Raise a ValueError that names the first column with an infinity, if there is one."""
        if sparse.issparse(matrix):
            refuse_non_finite(matrix, self.describe)
        elif matrix.size:
            infinite = np.isinf(np.fmax.reduce(matrix, axis=0)) | np.isinf(np.fmin.reduce(matrix, axis=0))
            if infinite.any():
                j = int(infinite.argmax())
                raise infinity_error(self.describe(j), row=int(np.isinf(matrix[:, j]).argmax()))

    def describe(self, j: int) -> str:
        """The words by which an error or a warning names column j."""
        return describe_column(self.name_tuple, j)


def learn_schema(
    X: Any,
    *,
    categorical_features: Any = None,
    all_categorical: bool = False,
    keep_order: bool = False,
    owner: str = "",
    warn: Warn = warn_at_caller,
) -> tuple[Schema, Matrix]:
    """The schema of X, and X encoded by it.

    A table of plain numbers is not scanned for infinity or NaN, and a float array comes back as it is. With
    `keep_order`, a column with a declared order is ordered, unless `categorical_features` names it. `warn` is called
    with each TableWarning: None discards them, and a list's `append` collects them.
    """
    fields, matrix = learn_fields(
        X,
        categorical_features=categorical_features,
        all_categorical=all_categorical,
        keep_order=keep_order,
        owner=owner,
        warn=warn,
    )
    return Schema(**fields), matrix


def make_missing_a_level(schema: Schema, matrix: Matrix) -> Schema:
    """Give a last level, None, to each categorical column that has missing values, so that unseen levels stand apart.

    Both arguments come from `learn_schema`. The matrix is recoded in place: one with levels is never the caller's own.
    """
    columns = [j for j in schema.incomplete or () if schema.n_levels[j]]
    for j in columns:
        matrix[np.isnan(matrix[:, j]), j] = schema.n_levels[j]
    longer = {j: (*schema.categories[j], None) for j in columns}
    return schema.replace(categories={**schema.categories, **longer}) if columns else schema


def combine_schemas(schemas: Iterable[Schema], *, same_table: bool = False) -> Schema:
    """The schema of a whole table from those of its partitions, or of a merged forest from those of its parts.

    With `same_table`, a level that one partition read as the number 4, and another as the text "4", is that text.
    """
    schemas = list(schemas)
    if not schemas:
        raise ValueError("There are no schemas to combine.")
    parts = list({(schema, schema.labels, schema.from_text, schema.loose_text): schema for schema in schemas}.values())
    known = [schema.incomplete for schema in schemas if schema.incomplete is not None]
    incomplete = frozenset().union(*known) if len(known) == len(schemas) else None
    if len(parts) == 1 and incomplete == parts[0].incomplete:
        return parts[0]
    return Schema(**combine_fields(parts, same_table=same_table), incomplete=incomplete)


def unite_schemas(schemas: list[Schema], *, same_table: bool = False) -> Schema:
    """As `combine_schemas`, but a column loses its declared order unless all the parts declare the same one."""
    first = schemas[0]
    agreed = [
        j for j in first.ordered if all(s.is_ordered(j) and s.categories[j] == first.categories[j] for s in schemas)
    ]
    parts = (schema if len(schema.ordered) == len(agreed) else schema.replace(ordered=agreed) for schema in schemas)
    return combine_schemas(parts, same_table=same_table)
