"""The one fit of many trees, for forests, boosted stages, `OOBSearch`, Boruta and the samples of a Dask table.

plan = plan_forest(data, parameters)  # Checks all that can be refused, and grows nothing.
origins = plan.grow(seeds)            # One tree for each seed, with the sample that it drew.
plan.ensemble(origins)                # What predicts, for a caller that needs no estimator.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastforest.data.schema import Matrix, Schema
from fastforest.data.targets import Targets
from fastforest.data.tasks import REGRESSION, Task
from fastforest.data.training import Training
from fastforest.data.weights import class_weights
from fastforest.forest.origins import Origin
from fastforest.forest.parallel import grow_trees
from fastforest.forest.sampling import Bagging, Sampling, plan_sampling
from fastforest.grow.parameters import GrowthParameters, resolve_parameters
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.leaf_targets import collect_leaf_targets


@dataclass(frozen=True, eq=False)
class ForestData:
    """The checked and encoded arguments of `fit`. All the forests that are fitted on it share one ranking."""

    schema: Schema
    matrix: Matrix
    targets: Targets
    sample_weight: np.ndarray | None = None
    groups: np.ndarray | None = None  # codes from 0; a group is wholly in or out of bag
    n_jobs: int | None = 1
    max_features: int = 0  # the most columns that a node will draw, if known; very wide tables then go unranked
    task: Task = field(kw_only=True)
    _ranked_by: "ForestData | None" = None
    _trainings: dict[bool, Training] = field(default_factory=dict, init=False)

    def training(self, for_random_cuts: bool = False) -> Training:
        """The table in the form that trees grow on. Random cuts read the values of a dense table, and need no ranks."""
        if self._ranked_by is not None:
            training = copy.copy(self._ranked_by.training(for_random_cuts))
            training.targets, training.n_classes = self.targets.values, None
            return training
        for is_random, training in self._trainings.items():
            if is_random == for_random_cuts or training.is_sparse:
                return training
        self._trainings[for_random_cuts] = training = Training(
            self.schema, self.matrix, self.targets, self.n_jobs, self.max_features, for_random_cuts=for_random_cuts
        )
        return training

    def with_residuals(self, residuals: np.ndarray) -> "ForestData":
        """The same rows with other numbers as targets, of shape (rows, outputs). Nothing is ranked again."""
        return replace(self, targets=Targets(residuals, None), task=REGRESSION, _ranked_by=self)


@dataclass(frozen=True, eq=False, kw_only=True)
class ForestParameters:
    """What an estimator's parameters ask of the fit. Columns are given by position."""

    tree: Any  # an unfitted tree estimator
    bagging: Bagging
    feature_weights: np.ndarray | None = None
    class_weight: Any = None  # a dict, a list of dicts, or "balanced"
    balances_each_sample: bool = False

    def growth_parameters(self, training: Training) -> GrowthParameters:
        growth_parameters = resolve_parameters(
            self.tree, training, in_forest=True, balances_classes=self.balances_each_sample
        )
        return growth_parameters._replace(feature_weights=self.feature_weights)

    def row_weights(self, data: ForestData) -> np.ndarray | None:
        """The product of sample and class weights, in a new array, since a fitted forest keeps it."""
        by_class = class_weights(self.class_weight, data.targets, data.sample_weight)
        if data.sample_weight is None:
            return by_class
        return data.sample_weight * (1.0 if by_class is None else by_class)


@dataclass(frozen=True, eq=False)
class ForestPlan:
    """All that the trees of a forest have in common. Each differs from the others by its seed alone."""

    data: ForestData
    training: Training
    growth_parameters: GrowthParameters
    sampling: Sampling

    def grow(self, seeds: Sequence[int], *, keep_targets: bool = False, verbose: int = 0) -> list[Origin]:
        """One tree for each seed. With `keep_targets`, each also lists the training targets in its leaves."""
        if not seeds:
            return []
        data, sampling = self.data, self.sampling
        trees = grow_trees(self.training, self.growth_parameters, sampling, seeds, data.n_jobs, verbose)
        kept: list[Any] = [None] * len(trees)
        if keep_targets:
            kept = collect_leaf_targets(
                trees, data.matrix, data.targets.values, lambda number: sampling.row_weights(seeds[number]), data.n_jobs
            )
        grown = zip(trees, seeds, kept, strict=True)
        return [Origin(tree=tree, sampling=sampling, seed=seed, targets=own) for tree, seed, own in grown]

    def ensemble(self, origins: Sequence[Origin]) -> Ensemble:
        return Ensemble.of_trees(
            owner="forest",
            schema=self.data.schema,
            task=self.data.task,
            classes=self.data.targets.classes,
            n_outputs=self.data.targets.values.shape[1],
            trees=tuple(origin.tree for origin in origins),
            origins=tuple(origins),
        )


def plan_forest(data: ForestData, parameters: ForestParameters, sampling: Sampling | None = None) -> ForestPlan:
    """A `sampling` that is given replaces that of the parameters, as for rows that were drawn elsewhere."""
    training = data.training(for_random_cuts=parameters.tree.splitter == "random")
    if sampling is None:
        weights = parameters.row_weights(data)
        sampling = plan_sampling(parameters.bagging, data.targets, weights, data.groups, training.fingerprint)
    return ForestPlan(data, training, parameters.growth_parameters(training), sampling)
