"""Which trees count for which training rows in `proximity`, so that no row's own label decides its neighbours."""

import math
from typing import Any

import numpy as np

from fastforest.data.schema import Matrix
from fastforest.data.targets import Targets
from fastforest.data.training import fingerprint
from fastforest.forest.copies import find_copies
from fastforest.forest.fit import ForestData, plan_forest
from fastforest.forest.honest import find_dependence, needs_further_trees
from fastforest.forest.out_of_bag import OutOfBag
from fastforest.forest.sampling import Sampling
from fastforest.models.checks import is_training_table, read_training_data, shared_sampling
from fastforest.predict.ensemble import Ensemble
from fastforest.tree.batches import by_rows

_HELD_OUT_FRACTION = math.exp(-1)  # A bootstrap leaves out as many.
_CALLER = "proximity with oob=True"


def defaults_to_out_of_bag(ensemble: Ensemble, matrices: list[Matrix], n_jobs: int | None) -> bool:
    """Whether X or `other` is the training table, and has rows out of bag. An X that would leak is refused."""
    samplings = {
        origin.sampling.fingerprint: origin.sampling for origin in ensemble.origins if origin and origin.sampling
    }
    is_training = [any(is_training_table(matrix, each, n_jobs) for each in samplings.values()) for matrix in matrices]
    if not any(is_training):
        return False
    try:
        shared_sampling(ensemble, "proximity on training rows")
    except ValueError as error:
        if is_training[0]:
            raise ValueError(f"{error} With oob=False every tree counts, but the result leaks the labels.") from None
        return False
    return True


def find_honest_trees(
    forest: Any, ensemble: Ensemble, tables: list[Any], matrices: list[Matrix], y: Any
) -> tuple[Ensemble, list[np.ndarray | None]]:
    """The trees to walk, and for each table which of them left each row out, as (trees, rows); None for new rows."""
    sampling, n_jobs = shared_sampling(ensemble, _CALLER), forest.n_jobs
    is_training = [is_training_table(matrix, sampling, n_jobs) for matrix in matrices]
    if not any(is_training):
        raise ValueError(
            f"{_CALLER} needs the X that the forest was fitted on, in the same order, as X or as other. "
            f"The rows given differ from the {sampling.n_rows:,} of the training data."
        )
    place = is_training.index(True)
    matrix = by_rows(matrices[place])
    if y is None:
        targets = _recover_targets(ensemble, matrix, sampling, n_jobs)
    else:
        targets = read_training_data(ensemble, tables[place], y, n_jobs, _CALLER)[1]
    left_out = None
    if targets is not None:
        arguments = Targets(targets, ensemble.classes), sampling.sample_weight, sampling.groups, n_jobs
        data = find_dependence(ForestData(ensemble.schema, matrix, *arguments, task=ensemble.task), forest.estimator)
        if needs_further_trees(data, sampling):
            ensemble, left_out = _grow_further_trees(forest, ensemble, data, sampling)
    if left_out is None:
        left_out = OutOfBag(ensemble, matrix, n_jobs).left_out().view(bool)
    return ensemble, [left_out if is_fitted else None for is_fitted in is_training]


def _recover_targets(ensemble: Ensemble, matrix: Matrix, sampling: Sampling, n_jobs: int | None) -> np.ndarray | None:
    """The training targets if the forest predicts them all, as a fully grown classifier does, and else None.

    Without them no further trees can grow, so a table with copies is refused.
    """
    labels = None
    if ensemble.task.has_classes:
        predicted = ensemble.task.decide(ensemble.scores(matrix, n_jobs), ensemble.n_outputs).astype(np.int32)
        if fingerprint(matrix, Targets(predicted, ensemble.classes), n_jobs) == sampling.fingerprint:
            return predicted
        labels = predicted[:, 0]
    if sampling.groups is None and find_copies(matrix, labels) is not None:
        raise ValueError(
            "The training table has copies of rows, which would leak their labels into proximity. Pass y=, the "
            "targets of the fit, so that it can grow trees that leave the copies out together."
        )
    return None


def _grow_further_trees(
    forest: Any, ensemble: Ensemble, data: ForestData, sampling: Sampling
) -> tuple[Ensemble, np.ndarray]:
    """A tree for each of the forest's, and the rows that it holds out.

    Each holds out other units. With the fixed folds of the other figures, most pairs would never be left out together.
    """
    plan = plan_forest(data, forest._forest_parameters(data.schema), sampling)
    units = np.arange(sampling.n_rows) if data.units is None else data.units
    weighted_units = np.unique(units if sampling.weights is None else units[sampling.weights > 0])
    origins, left_out = [], np.empty((len(ensemble.origins), sampling.n_rows), bool)
    for number, origin in enumerate(ensemble.origins):
        is_held_out = np.ones(units.max() + 1, bool)
        in_order = np.random.RandomState(origin.seed).permutation(weighted_units)
        is_held_out[in_order[round(_HELD_OUT_FRACTION * len(in_order)) :]] = False
        left_out[number] = is_held_out[units]
        origins += plan.without(left_out[number]).grow([origin.seed])
    return plan.ensemble(origins), left_out
