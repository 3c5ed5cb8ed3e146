"""What a boosted forest refuses before it grows anything."""

from typing import Any

import numpy as np

from fastforest.data.monotonic import read_monotonic_cst
from fastforest.forest.fit import ForestData


def read_signs(model: Any, data: ForestData) -> np.ndarray | None:
    """`monotonic_cst` as a sign for each column, or None if it constrains nothing."""
    if model.monotonic_cst is None:
        return None
    schema, given = data.schema, read_monotonic_cst(model.monotonic_cst, data.schema)
    if (shape := np.asarray(given, object).shape) != (schema.n_features,):
        raise ValueError(f"monotonic_cst has shape {shape}, but needs a sign for each of {schema.n_features} columns.")
    # As a dict, the signs get errors that name their columns.
    if not (signs := np.array(read_monotonic_cst(dict(enumerate(np.asarray(given, object).tolist())), schema))).any():
        return None
    if data.targets.classes is not None and (n_classes := len(data.targets.classes[0])) > 2:
        raise ValueError(
            f"monotonic_cst binds the probability of the second of two classes, but y has {n_classes} classes. "
            "Monotonicity constraints are not supported with multiclass classification."
        )
    if model.oblique:
        raise ValueError("monotonic_cst cannot be kept by oblique splits: set oblique=False.")
    return signs


def check_counts(data: ForestData) -> None:
    """Refuse targets that have no Poisson deviance."""
    true = data.targets.values[:, 0]
    for name, values in (("y", true), ("y_val", true if data.validation is None else data.validation.targets[:, 0])):
        if values.min() < 0:
            raise ValueError(
                f'loss="poisson" is for counts and rates, which cannot be negative, but {name} has {values.min()} in '
                f"row {values.argmin()}."
            )
    if not (true if data.sample_weight is None else true[data.sample_weight > 0]).any():
        raise ValueError('loss="poisson" needs a positive target in some row that has weight, but all of y is 0.')
