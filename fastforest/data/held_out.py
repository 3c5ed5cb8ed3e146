"""Validation rows, encoded as the training rows were."""

from typing import Any, NamedTuple

import numpy as np

from fastforest.data.frames.cells import show
from fastforest.data.labels import read_labels
from fastforest.data.limits import check_target_scale
from fastforest.data.schema import Matrix, Schema
from fastforest.data.targets import Targets, split_outputs
from fastforest.data.tasks import Classes, Task
from fastforest.data.weights import scoring_weights


class HeldOut(NamedTuple):
    matrix: Matrix
    targets: np.ndarray  # (rows, outputs): numbers, or class codes with -1 for a class that training lacked
    weights: np.ndarray


def read_held_out(
    X: Any, y: Any, sample_weight: Any, schema: Schema, task: Task, classes: Classes, n_outputs: int, owner: str
) -> HeldOut:
    """The validation rows, encoded. Errors are reworded, since the readers speak only of X and y."""
    if X is None or y is None:
        raise ValueError(f"Validation needs both X_val and y_val, but {'X_val' if X is None else 'y_val'} is None.")
    try:
        matrix = schema.encode(X, owner)
        schema.refuse_infinity(matrix)
        targets = task.read_like(y, matrix.shape[0], classes, n_outputs)
        _check_targets(targets, classes)
        weights = scoring_weights(sample_weight, matrix.shape[0])
    except (TypeError, ValueError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"In the validation rows (X_val, y_val and their weights): {error}") from None
    return HeldOut(matrix, targets, np.ones(len(targets)) if weights is None else weights / weights.max())


def read_validation(
    X: Any, y: Any, sample_weight: Any, schema: Schema, task: Task, targets: Targets, owner: str
) -> HeldOut | None:
    """The `X_val`, `y_val` and `sample_weight_val` of a fit on `targets`, or None if it got none of them.

    A model learns from these rows, and can learn nothing about a class that it lacks, so such a class is refused.
    """
    if X is None and y is None:
        if sample_weight is not None:
            raise ValueError("sample_weight_val weighs the validation rows, so it needs X_val and y_val.")
        return None
    held_out = read_held_out(X, y, sample_weight, schema, task, targets.classes, targets.values.shape[1], owner)
    if targets.classes is not None and len(unknown := np.argwhere(held_out.targets < 0)):
        row, output = unknown[0]
        labels, codes = read_labels(split_outputs(y, len(held_out.targets))[output])
        raise ValueError(
            f"y_val has the class {show(labels[codes[row]])}, which y lacks. Drop its rows, or move some of them to y."
        )
    return held_out


def check_two_classes(validation: HeldOut, targets: Targets) -> None:
    """Refuse validation rows that could tell nothing about the odds between the classes of one output."""
    if np.ptp(validation.targets[validation.weights > 0]) == 0 and np.ptp(targets.values) > 0:
        raise ValueError("y_val needs rows of at least two classes, with a weight above 0, but it has only one class.")


def _check_targets(targets: np.ndarray, classes: Classes) -> None:
    if classes is None:
        check_target_scale(targets)
    elif (unknown := targets.max(axis=0) < 0).any():  # Every split would tie, and the whole tree would be pruned.
        raise ValueError(f"No label in y is a class of the fit, such as {classes[unknown.argmax()][:3].tolist()}.")
