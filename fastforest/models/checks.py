"""What the analyses of a forest check before they start."""

from typing import Any

import numpy as np

from fastforest.data.schema import Matrix
from fastforest.data.survival import SURVIVAL
from fastforest.data.targets import Targets
from fastforest.data.tasks import CLASSIFICATION, REGRESSION, Task
from fastforest.data.training import fingerprint
from fastforest.forest.fit import ForestData
from fastforest.forest.honest import find_dependence
from fastforest.forest.out_of_bag import OutOfBag
from fastforest.forest.sampling import Sampling
from fastforest.models.base import Model, ensemble_of, snapshot, task_of
from fastforest.models.forest_base import Forest
from fastforest.models.further_trees import out_of_bag_of
from fastforest.predict.ensemble import Ensemble
from fastforest.tree.batches import by_rows


def check_is_forest(forest: Any, caller: str, *other_tasks: Task) -> None:
    """Refuse all but a forest of classes, numbers or one of the `other_tasks`. `caller` names the public function."""
    if isinstance(forest, Forest) and task_of(forest) not in (CLASSIFICATION, REGRESSION, *other_tasks):
        raise TypeError(f"{caller} cannot take this {type(forest).__name__}: it has no rule for what that predicts.")
    if hasattr(forest, "n_rounds_"):
        raise ValueError(
            f"{caller} cannot take the chains of a boosted forest. Their trees did not grow on one X and y, but each "
            "on the residuals of those before it, so they count only together."
        )
    if not isinstance(forest, Forest):
        if isinstance(forest, Model) and forest.__sklearn_is_fitted__():
            ensemble_of(forest).refuse(caller, weighted_sum=True)
        kind = type(forest)
        raise TypeError(
            f"{caller} needs a forest of fastforest, not a {kind.__module__}.{kind.__name__}. It takes random forests "
            "and extra trees."
        )


def forest_ensemble(forest: Any, caller: str, *other_tasks: Task) -> Ensemble:
    check_is_forest(forest, caller, *other_tasks)
    return ensemble_of(forest)


def check_rows_to_spare(matrix: Matrix, caller: str) -> None:
    if matrix.shape[0] == 1:
        raise ValueError(f"{caller} needs rows to leave out of bag, but X has only 1 sample.")


def shared_sampling(ensemble: Ensemble, caller: str) -> Sampling:
    """The first tree's sampling, if all the trees drew samples from the same data."""
    samplings = [origin and origin.sampling for origin in ensemble.origins]
    if not all(
        each and each.fingerprint is not None and each.fingerprint == samplings[0].fingerprint for each in samplings
    ):
        raise ValueError(
            f"{caller} needs trees that all grew on one X and y, but this forest's trees saw different data, as after "
            "merge, warm_start, a fit on partitions, or the refit or replacement of a member's tree."
        )
    if any(each.n_draws is None for each in samplings):
        raise ValueError(f"{caller} needs a forest fitted with bootstrap=True: without it, no row is out of bag.")
    return samplings[0]


def is_training_table(matrix: Matrix, sampling: Sampling, n_jobs: int | None) -> bool:
    """Whether this is the encoded X of the fit. A fingerprint is X's own plus 32 bits from y, in the bits 16 to 47."""
    if matrix.shape[0] != sampling.n_rows or sampling.fingerprint is None:
        return False
    part_of_y = (sampling.fingerprint - fingerprint(matrix, Targets(np.empty(0), None), n_jobs)) % 2**63
    return not part_of_y & ~(0xFFFFFFFF << 16)


def read_training_data(
    ensemble: Ensemble, X: Any, y: Any, n_jobs: int | None, caller: str
) -> tuple[Matrix, np.ndarray]:
    """X encoded and stored by rows, and the (rows, outputs) targets, if every tree drew its sample from just these."""
    sampling = shared_sampling(ensemble, caller)
    refusal = f"{caller} needs the X and y that the forest was fitted on, in the same order, but"
    matrix, n_rows = ensemble.encode_finite(X), sampling.n_rows
    if matrix.shape[0] != n_rows:
        raise ValueError(f"{refusal} X has {matrix.shape[0]} rows and the training data had {n_rows}.")
    try:
        targets = ensemble.task.read_like(y, n_rows, ensemble.classes, ensemble.n_outputs)
    except ValueError as error:
        raise ValueError(f"{refusal} y is another. {error}") from None
    if fingerprint(matrix, Targets(targets, ensemble.classes), n_jobs) != sampling.fingerprint:
        raise ValueError(f"{refusal} the values of X or y differ from the training data.")
    matrix = by_rows(matrix)
    return np.ascontiguousarray(matrix) if isinstance(matrix, np.ndarray) else matrix, targets


def read_out_of_bag(forest: Any, X: Any, y: Any, caller: str) -> tuple[OutOfBag, np.ndarray]:
    """The honest out-of-bag rows of a fitted forest, and the (rows, outputs) targets. X and y are those of its fit."""
    check_is_forest(forest, caller, SURVIVAL)
    ensemble = ensemble_of(forest := snapshot(forest))
    matrix, targets = read_training_data(ensemble, X, y, forest.n_jobs, caller)
    sampling = shared_sampling(ensemble, caller)
    data = ForestData(
        ensemble.schema,
        matrix,
        Targets(targets, ensemble.classes),
        sampling.sample_weight,
        sampling.groups,
        forest.n_jobs,
        task=ensemble.task,
    )
    return out_of_bag_of(forest, forest.estimators_, ensemble, find_dependence(data, forest.estimator)), targets
