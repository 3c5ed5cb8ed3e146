"""Reads `feature_weights`, which gives the columns' chances of being drawn by position or by name."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_like_series

from fastforest.data.schema import Schema

_LEAST = 1e-300  # A weight above 0 stays above 0, however much larger the others are.


def with_names_kept(feature_weights: Any) -> Any:
    """A pandas Series that is indexed by names as a dict, so that it is never read by position."""
    is_named = is_pandas_like_series(feature_weights) and any(isinstance(key, str) for key in feature_weights.index)
    return feature_weights.to_dict() if is_named else feature_weights


def read_feature_weights(feature_weights: Any, schema: Schema) -> np.ndarray | None:
    """A weight for each column, of which the largest is 1."""
    if feature_weights is None:
        return None
    given = with_names_kept(feature_weights)
    values = np.array(_by_position(given, schema), object) if isinstance(given, Mapping) else np.asarray(given, object)
    if values.shape != (schema.n_features,):
        raise ValueError(f"feature_weights has shape {values.shape}, but X has {schema.n_features} columns.")
    for j, value in enumerate(values):
        if not isinstance(value, Real | np.bool_) or not 0 <= float(value) < np.inf:
            raise ValueError(
                f"feature_weights must hold finite numbers, zero or more, but has {value!r} for {schema.name(j)!r}."
            )
    weights = values.astype(np.float64)
    if not weights.any():
        raise ValueError("feature_weights is 0 for every column, so no tree could split.")
    return np.where(weights > 0, np.maximum(weights / weights.max(), _LEAST), 0.0)


def _by_position(table: Mapping, schema: Schema) -> list[Any]:
    """A column that is left out weighs 1."""
    weights: list[Any] = [1.0] * schema.n_features
    for j, weight in zip(find_columns(table, schema, "feature_weights"), table.values(), strict=True):
        weights[j] = weight
    return weights


def find_columns(keys: Any, schema: Schema, parameter: str) -> list[int]:
    """The positions of different columns that are given by name or by position."""
    named = {} if schema.names is None else {name: j for j, name in enumerate(schema.names)}
    found: dict[int, None] = {}
    for key in keys:
        is_position = isinstance(key, Integral) and not isinstance(key, bool)
        if is_position and not 0 <= key < schema.n_features:
            raise ValueError(f"{parameter} has {key}, but X's columns run from 0 to {schema.n_features - 1}.")
        if not is_position and not (isinstance(key, str) and key in named):
            raise ValueError(f"{parameter} names {key!r}, but X has no {'such column' if named else 'column names'}.")
        if (j := int(key) if is_position else named[key]) in found:
            raise ValueError(f"{parameter} has the column {schema.name(j)!r} twice.")
        found[j] = None
    return list(found)
