"""Reads `monotonic_cst`, which gives the direction of each column by position or by name."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from fastforest.data.feature_weights import find_columns, with_names_kept
from fastforest.data.schema import Schema


def read_monotonic_cst(monotonic_cst: Any, schema: Schema) -> Any:
    """A dict as a list with a sign for each column, and 0 for those left out. Other forms are returned as they are."""
    given = with_names_kept(monotonic_cst)
    if not isinstance(given, Mapping):
        return given
    signs = [0] * schema.n_features
    for j, sign in zip(find_columns(given, schema, "monotonic_cst"), given.values(), strict=True):
        if not isinstance(sign, Real) or sign not in (-1, 0, 1):
            raise ValueError(f"monotonic_cst must hold -1, 0 or 1, but has {sign!r} for {schema.name(j)!r}.")
        if sign and schema.n_levels[j]:
            raise ValueError(f"monotonic_cst must be 0 for {schema.name(j)!r}, since its levels have no order.")
        signs[j] = int(float(sign))
    return signs
