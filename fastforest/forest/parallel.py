"""Shares out the growing of trees: among threads, or among the processes of the joblib backend that the user chose."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from fastforest.data.training import Training
from fastforest.forest.progress import progress
from fastforest.forest.sampling import Sampling
from fastforest.grow.collector import MAX_BUNDLE_TREES
from fastforest.grow.grower import Cancelled, Grower
from fastforest.grow.parameters import GrowthParameters
from fastforest.grow.scheduler import NodeScheduler, can_grow_on_threads
from fastforest.grow.workspace import SeedQueue
from fastforest.jit.lanes import LANES
from fastforest.jit.records import aligned_zeros
from fastforest.jit.threads import count_threads, map_threads
from fastforest.predict.pack import pack_trees
from fastforest.tree.tree import Tree

# Work is counted in rows times features drawn.
_TINY_JOB = 100_000  # Below this, another thread would cost more to set up than it saves.
_SHORT_JOB = 50_000_000  # Below this, joblib's 10 ms between polls would show.
# A tree may be as deep as it has rows. Below this work times rows, even such trees end too soon to need Ctrl-C.
_BRIEF_AT_WORST = 500_000_000
_FEW_TREES = 4  # With fewer for each thread, the wait for the last tree would show, so the threads share trees.
TASKS_PER_PROCESS = 4

Grown = dict[int, Tree]  # by seed


@dataclass(frozen=True)
class Job:
    """All that the trees have in common, in one object with a true size, so that Dask moves it as one."""

    training: Training
    growth_parameters: GrowthParameters
    sampling: Sampling

    def __sizeof__(self) -> int:
        return self.training.__sizeof__() + self.sampling.__sizeof__()


def grow_trees(
    training: Training,
    growth_parameters: GrowthParameters,
    sampling: Sampling,
    seeds: Sequence[int],
    n_jobs: int | None,
    verbose: int = 0,
) -> list[Tree]:
    """One tree a seed. Each depends on its seed alone, so where and in what order they grow makes no difference."""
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
            shares = deal(seeds, n_processes * (TASKS_PER_PROCESS if verbose else 1))
            return_as = "generator" if backend.supports_return_generator else "list"
            for grown in Parallel(n_jobs, batch_size=1, return_as=return_as)(
                delayed(grow_share)(job, s) for s in shares
            ):
                keep(grown)
        else:
            _grow_on_threads(job, seeds, n_threads, keep, 1 if verbose else MAX_BUNDLE_TREES)
    return [trees[seed] for seed in seeds]


def deal(seeds: Sequence[int], n_tasks: int) -> list[Sequence[int]]:
    return [seeds[task::n_tasks] for task in range(min(n_tasks, len(seeds)))]


def grow_share(job: Job, seeds: Sequence[int]) -> Grown:
    grower = Grower(job.training, job.growth_parameters, job.sampling, np.zeros(1, np.uint8))
    return {seed: tree for grown in grower.grow(SeedQueue(seeds)) for seed, tree in grown.items()}


def _grow_on_threads(
    job: Job, seeds: Sequence[int], n_threads: int, keep: Callable[[Grown], None], most_trees: int
) -> None:
    """`keep` gets up to `most_trees` at a time."""
    training, queue = job.training, SeedQueue(seeds)
    cancelled, setting_up = aligned_zeros(1, np.uint8), threading.Lock()

    def pack_and_keep(grown: Grown) -> None:
        pack_trees(list(grown.values()))  # Packing them here spares the first prediction the wait.
        keep(grown)

    has_scheduler = (
        n_threads > 1 and len(seeds) < _FEW_TREES * n_threads and can_grow_on_threads(training, job.growth_parameters)
    )
    scheduler, n_threads = (
        NodeScheduler(seeds, cancelled, pack_and_keep),
        n_threads if has_scheduler else min(n_threads, len(seeds)),
    )

    def drain(_: int) -> None:
        try:
            with setting_up:  # Threads that took turns at the GIL would all be ready last.
                grower = Grower(training, job.growth_parameters, job.sampling, cancelled, most_trees)
            if has_scheduler:
                scheduler.work(grower)
            else:
                for grown in grower.grow(queue):
                    pack_and_keep(grown)
        except Cancelled:
            pass  # Whoever raised the flag has the error to report.
        except BaseException:
            cancelled[0] = 1
            raise

    work = (
        training.n_rows
        * max(min(job.growth_parameters.max_features, training.n_features), LANES)
        * training.targets.shape[1]
    )
    work *= len(seeds)
    n_threads = 1 if work < _TINY_JOB and not has_scheduler else n_threads
    try:
        if n_threads == 1 or has_scheduler or work < _SHORT_JOB:
            map_threads(drain, range(n_threads), n_threads, caller_waits=work * training.n_rows > _BRIEF_AT_WORST)
        else:
            Parallel(n_threads, prefer="threads", require="sharedmem")(map(delayed(drain), range(n_threads)))
    finally:
        cancelled[0] = 1  # After Ctrl-C, this stops the trees that still grow.
