"""The one fit of many trees, for forests, boosted stages, `OOBSearch`, Boruta and the samples of a Dask table.

    plan = plan_forest(data, parameters)  # Checks all that can be refused, and grows nothing.
    origins = plan.grow(seeds)            # One tree for each seed, with the sample that it drew.
    plan.ensemble(origins)                # What predicts, for a caller that needs no estimator.

`grow_trees` divides the seeds among threads, or among the processes of the joblib backend that the user chose.
"""

import copy
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from fastforest.data.held_out import HeldOut
from fastforest.data.schema import Matrix, Schema
from fastforest.data.targets import Targets
from fastforest.data.tasks import REGRESSION, Task
from fastforest.data.training import TrainingSet
from fastforest.data.weights import class_weights
from fastforest.forest.leaf_estimates import LocalModel, estimate_leaves
from fastforest.forest.origins import Origin
from fastforest.forest.progress import progress
from fastforest.forest.sampling import Bagging, Sampling, plan_sampling
from fastforest.grow.collector import MAX_BUNDLE_TREES
from fastforest.grow.grower import Cancelled, Grower
from fastforest.grow.parameters import GrowthParameters, resolve_parameters
from fastforest.grow.scheduler import NodeScheduler, can_grow_on_threads
from fastforest.grow.workspace import SeedQueue
from fastforest.jit.lanes import LANES
from fastforest.jit.records import aligned_zeros
from fastforest.jit.threads import count_threads, map_threads
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.leaf_targets import collect_leaf_targets
from fastforest.predict.pack import pack_trees
from fastforest.tree.tree import Tree

# Work is counted in rows times features drawn.
_TINY_JOB = 1_000_000  # Below this work times the depth of an even tree, another thread would cost more than it saves.
_SHORT_JOB = 50_000_000  # Below this, joblib's 10 ms between polls would show.
# A tree may be as deep as it has rows. Below this work times rows, even such trees end too soon to need Ctrl-C.
_BRIEF_AT_WORST = 500_000_000
_FEW_TREES = 4  # With fewer for each thread, the wait for the last tree would show, so several threads grow each tree.
TASKS_PER_PROCESS = 4

Grown = dict[int, Tree]  # by seed


class Dependence(NamedTuple):
    """The rows that were found to give each other away, as group codes from 0. See `forest.honest`."""

    copies: np.ndarray | None = None
    date_column: int | None = None
    time_blocks: np.ndarray | None = None  # They are numbered in the order of time, and none divides a group of copies.


@dataclass(frozen=True, eq=False)
class ForestData:
    """The checked and encoded arguments of `fit`. All the forests that are fitted on it use one ranking."""

    schema: Schema
    matrix: Matrix
    targets: Targets
    sample_weight: np.ndarray | None = None
    groups: np.ndarray | None = None  # codes from 0; a group is wholly in or out of bag
    n_jobs: int | None = 1
    max_features: int = 0  # the most columns that a node will draw, if known; very wide tables then go unranked
    task: Task = field(kw_only=True)
    validation: HeldOut | None = field(default=None, kw_only=True)
    dependence: Dependence | None = field(default=None, kw_only=True)  # None until it has been searched for
    _ranked_by: "ForestData | None" = None
    _trainings: dict[bool, TrainingSet] = field(default_factory=dict, init=False)

    @property
    def units(self) -> np.ndarray | None:
        """The groups of rows that a figure must leave out together, whether they were given or found."""
        copies, _, time_blocks = self.dependence or Dependence()
        return next((groups for groups in (self.groups, time_blocks, copies) if groups is not None), None)

    def training(self, for_random_cuts: bool = False) -> TrainingSet:
        """The table in the form that trees grow on. Random cuts read the values of a dense table, and need no ranks."""
        if self._ranked_by is not None:
            training = copy.copy(self._ranked_by.training(for_random_cuts))
            training.targets, training.n_classes = self.targets.values, None
            return training
        for is_random, training in self._trainings.items():
            if is_random == for_random_cuts or training.is_sparse:
                return training
        self._trainings[for_random_cuts] = training = TrainingSet(
            self.schema, self.matrix, self.targets, self.n_jobs, self.max_features, for_random_cuts=for_random_cuts
        )
        return training

    def with_dependence(self, dependence: Dependence) -> "ForestData":
        """The same data, with what a search found in it. Nothing is ranked again."""
        data = replace(self, dependence=dependence)
        data._trainings.update(self._trainings)
        return data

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
    local_model: Callable[[ForestData], LocalModel] | None = None  # It relabels the nodes, and fills the leaves.

    def growth_parameters(self, training: TrainingSet) -> GrowthParameters:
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
    training: TrainingSet
    growth_parameters: GrowthParameters
    sampling: Sampling

    def grow(self, seeds: Sequence[int], *, keep_targets: bool = False, verbose: int = 0) -> list[Origin]:
        """One tree for each seed. With `keep_targets`, each also lists the training targets in its leaves."""
        if not seeds:
            return []
        data, sampling = self.data, self.sampling
        trees = grow_trees(self.training, self.growth_parameters, sampling, seeds, data.n_jobs, verbose)
        kept: list[Any] = [None] * len(trees)
        if isinstance(model := self.growth_parameters.relabelling, LocalModel):
            filled = estimate_leaves(model, trees, data.matrix, sampling, seeds, data.n_jobs)
            trees, kept = [tree for tree, _ in filled], [own if keep_targets else None for _, own in filled]
        elif keep_targets:
            kept = collect_leaf_targets(
                trees, data.matrix, data.targets.values, lambda number: sampling.row_weights(seeds[number]), data.n_jobs
            )
        grown = zip(trees, seeds, kept, strict=True)
        return [Origin(tree=tree, sampling=sampling, seed=seed, targets=own) for tree, seed, own in grown]

    def without(self, is_held_out: np.ndarray) -> "ForestPlan":
        """The plan for trees of the same kind that never draw these rows."""
        return replace(self, sampling=self.sampling.without(is_held_out))

    def ensemble(self, origins: Sequence[Origin]) -> Ensemble:
        return Ensemble.of_trees(
            owner="forest",
            schema=self.data.schema,
            task=self.data.task,
            classes=self.data.targets.classes,
            n_outputs=origins[0].tree.n_outputs,
            trees=tuple(origin.tree for origin in origins),
            origins=tuple(origins),
        )


def plan_forest(data: ForestData, parameters: ForestParameters, sampling: Sampling | None = None) -> ForestPlan:
    """A `sampling` that is given replaces that of the parameters, as for rows that were drawn elsewhere."""
    training = data.training(for_random_cuts=parameters.tree.splitter == "random")
    if sampling is None:
        weights = parameters.row_weights(data)
        sampling = plan_sampling(
            parameters.bagging, data.targets, weights, data.groups, training.fingerprint, data.sample_weight
        )
    growth_parameters = parameters.growth_parameters(training)
    if parameters.local_model is not None:
        model, training = parameters.local_model(data), copy.copy(training)
        training.targets, growth_parameters = model.targets, growth_parameters._replace(relabelling=model)
    return ForestPlan(data, training, growth_parameters, sampling)


@dataclass(frozen=True)
class Job:
    """All that the trees have in common, in one object with a true size, so that Dask moves it as one."""

    training: TrainingSet
    growth_parameters: GrowthParameters
    sampling: Sampling

    def __sizeof__(self) -> int:
        return self.training.__sizeof__() + self.sampling.__sizeof__()


def grow_trees(
    training: TrainingSet,
    growth_parameters: GrowthParameters,
    sampling: Sampling,
    seeds: Sequence[int],
    n_jobs: int | None,
    verbose: int = 0,
) -> list[Tree]:
    """One tree for each seed. It depends on that seed alone, and not on where or when it grows."""
    job, n_threads = Job(training, growth_parameters, sampling), count_threads(n_jobs)
    backend = get_active_backend(prefer="threads")[0]
    is_local = n_jobs == 1 or not growth_parameters.in_forest or getattr(backend, "supports_sharedmem", False)
    trees: Grown = {}
    with progress(verbose, len(seeds), "tree") as advance:

        def keep(grown: Grown) -> None:
            trees.update(grown)
            advance(len(grown))

        if not is_local and type(backend).__name__ == "DaskDistributedBackend":
            from fastforest.dask.backend import grow_on_dask

            grow_on_dask(job, seeds, backend, keep)
        elif not is_local and (n_processes := effective_n_jobs(n_jobs)) > 1:
            # Each task carries the arrays that are too small to map, so only a progress bar is worth more tasks.
            batches = split_seeds(seeds, n_processes * (TASKS_PER_PROCESS if verbose else 1))
            return_as = "generator" if backend.supports_return_generator else "list"
            tasks = (delayed(grow_batch)(job, batch) for batch in batches)
            for grown in Parallel(n_jobs, batch_size=1, return_as=return_as)(tasks):
                keep(grown)
        else:
            _grow_on_threads(job, seeds, n_threads, keep, 1 if verbose else MAX_BUNDLE_TREES)
    return [trees[seed] for seed in seeds]


def split_seeds(seeds: Sequence[int], n_tasks: int) -> list[Sequence[int]]:
    return [seeds[task::n_tasks] for task in range(min(n_tasks, len(seeds)))]


def grow_batch(job: Job, seeds: Sequence[int]) -> Grown:
    grower = Grower(job.training, job.growth_parameters, job.sampling, np.zeros(1, np.uint8))
    return {seed: tree for grown in grower.grow(SeedQueue(seeds)) for seed, tree in grown.items()}


def _grow_on_threads(
    job: Job, seeds: Sequence[int], n_threads: int, keep: Callable[[Grown], None], max_trees: int
) -> None:
    """`keep` gets up to `max_trees` at a time."""
    training, queue = job.training, SeedQueue(seeds)
    cancelled, setting_up = aligned_zeros(1, np.uint8), threading.Lock()

    def pack_and_keep(grown: Grown) -> None:
        pack_trees(list(grown.values()))  # Packing them here spares the first prediction the wait.
        keep(grown)

    has_scheduler = (
        n_threads > 1 and len(seeds) < _FEW_TREES * n_threads and can_grow_on_threads(training, job.growth_parameters)
    )
    scheduler = NodeScheduler(seeds, cancelled, pack_and_keep)
    if not has_scheduler:
        n_threads = min(n_threads, len(seeds))

    def run_thread(_: int) -> None:
        try:
            with setting_up:  # Threads that took turns at the GIL would all be ready last.
                grower = Grower(training, job.growth_parameters, job.sampling, cancelled, max_trees)
            if has_scheduler:
                scheduler.work(grower)
            else:
                for grown in grower.grow(queue):
                    pack_and_keep(grown)
        except Cancelled:
            pass  # Whoever raised the flag has the error to report.

    n_drawn = max(min(job.growth_parameters.max_features, training.n_features), LANES)
    work = training.n_rows * n_drawn * training.targets.shape[1] * len(seeds)
    n_threads = 1 if work * training.n_rows.bit_length() < _TINY_JOB and not has_scheduler else n_threads
    waits, on_joblib = work * training.n_rows > _BRIEF_AT_WORST, work >= _SHORT_JOB and not has_scheduler
    map_threads(run_thread, range(n_threads), n_threads, cancelled=cancelled, caller_waits=waits, on_joblib=on_joblib)
