"""What the analyses of a forest check before they start."""

from typing import Any

import numpy as np

from fastforest.data.schema import Matrix
from fastforest.data.targets import Targets, match_classes, split_outputs
from fastforest.data.training import fingerprint
from fastforest.estimators.forest import Forest
from fastforest.predict.predictor import by_rows


def check_forest(forest: Any, caller: str) -> None:
    if not isinstance(forest, Forest):
        kind = type(forest)
        raise TypeError(f"{caller} needs a forest of fastforest, not a {kind.__module__}.{kind.__name__}.")
    forest._check_fitted()
    forest._predictor()  # which refuses trees that do not belong together


def read_training_data(forest: Any, X: Any, y: Any, caller: str) -> tuple[Matrix, np.ndarray]:
    """X encoded and stored by rows, and the (rows, outputs) targets, if every tree drew its sample from just these."""
    check_forest(forest, caller)
    samplings: list[Any] = [getattr(member, "_sampling", None) for member in forest]
    if any(
        each is None or each.fingerprint is None or each.fingerprint != samplings[0].fingerprint for each in samplings
    ):
        raise ValueError(
            f"{caller} needs trees that all grew on one X and y, but this forest's trees saw different data, as after "
            "merge, warm_start or a fit on partitions."
        )
    if any(each.n_draws is None for each in samplings):
        raise ValueError(f"{caller} needs a forest fitted with bootstrap=True: without it, no row is out of bag.")
    refusal = f"{caller} needs the X and y that the forest was fitted on, in the same order, but"
    matrix, n_rows = forest._encode_finite(X), samplings[0].n_rows
    if matrix.shape[0] != n_rows:
        raise ValueError(f"{refusal} X has {matrix.shape[0]} rows and the training data had {n_rows}.")
    outputs, classes = split_outputs(y, n_rows, type(forest).__name__), forest._class_lists()
    if len(outputs) != forest.n_outputs_:
        raise ValueError(f"{refusal} y has {len(outputs)} outputs and the training data had {forest.n_outputs_}.")
    if classes is None:
        targets = forest._encode_targets(y, n_rows).values
    else:
        targets = np.column_stack([match_classes(*pair, n_rows) for pair in zip(outputs, classes, strict=True)])
    if fingerprint(matrix, Targets(targets, classes), forest.n_jobs) != samplings[0].fingerprint:
        raise ValueError(f"{refusal} the values of X or y differ from the training data.")
    matrix = by_rows(matrix)
    return np.ascontiguousarray(matrix) if isinstance(matrix, np.ndarray) else matrix, targets
