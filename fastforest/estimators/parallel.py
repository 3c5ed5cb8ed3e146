"""Shares out the growing of trees, through joblib unless the job is too short to be worth it."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from tqdm.auto import tqdm

from fastforest.data.training import Training
from fastforest.estimators.grower import Grower
from fastforest.estimators.recipe import Recipe
from fastforest.estimators.sampling import Sampling
from fastforest.kernels.lanes import LANES
from fastforest.threads import count_threads, map_threads
from fastforest.tree import Tree

# Work is counted in rows times features drawn.
_TINY_TREE = 20_000  # below this, threads would spend their time handing each other the GIL
_SHORT_JOB = 50_000_000  # below this, joblib's 10 ms between polls would show
_TASKS_PER_PROCESS = 4


def grow_trees(
    training: Training, recipe: Recipe, sampling: Sampling, seeds: Sequence[int], n_jobs: int | None, verbose: int = 0
) -> list[Tree]:
    """One tree a seed. Each depends on its seed alone, so it matters not where or in what order they grow."""
    n_threads = min(count_threads(n_jobs), len(seeds))
    backend = get_active_backend(prefer="threads")[0]
    if not verbose:
        return _grow_with(backend, training, recipe, sampling, seeds, n_jobs, n_threads, lambda done: None)
    with tqdm(total=len(seeds), unit="tree") as bar:
        return _grow_with(backend, training, recipe, sampling, seeds, n_jobs, n_threads, bar.update)


def _grow_with(
    backend: object,
    training: Training,
    recipe: Recipe,
    sampling: Sampling,
    seeds: Sequence[int],
    n_jobs: int | None,
    n_threads: int,
    report: Callable[[int], object],
) -> list[Tree]:
    trees: dict[int, Tree] = {}
    if n_jobs != 1 and not getattr(backend, "supports_sharedmem", False):
        n_tasks = min(_TASKS_PER_PROCESS * effective_n_jobs(n_jobs), len(seeds))
        tasks = (delayed(_grow_apart)(training, recipe, sampling, seeds[task::n_tasks]) for task in range(n_tasks))
        for grown in Parallel(
            n_jobs, batch_size=1, return_as="generator" if backend.supports_return_generator else "list"
        )(tasks):  # type: ignore[attr-defined]
            trees |= grown
            report(len(grown))
        return [trees[seed] for seed in seeds]

    cancelled, queue = np.zeros(1, np.uint8), iter(seeds)

    def drain(_: int) -> None:
        grower = Grower(training, recipe, sampling, cancelled)
        for seed in queue:
            trees[seed] = tree = grower.grow(seed)
            tree._walk()  # packed here, the first prediction need not wait for it
            report(1)

    work = training.n_rows * max(min(recipe.max_features, training.n_features), LANES) * training.targets.shape[1]
    try:
        if work < _TINY_TREE:
            drain(0)
        elif n_threads == 1 or work * len(seeds) < _SHORT_JOB:
            map_threads(drain, range(n_threads), n_threads, caller_waits=True)
        else:
            Parallel(n_threads, prefer="threads")(delayed(drain)(thread) for thread in range(n_threads))
    finally:
        cancelled[0] = 1  # after an error or Ctrl-C, this stops the trees that still grow
    return [trees[seed] for seed in seeds]


def _grow_apart(training: Training, recipe: Recipe, sampling: Sampling, seeds: Iterable[int]) -> dict[int, Tree]:
    grower = Grower(training, recipe, sampling, np.zeros(1, np.uint8))
    return {seed: grower.grow(seed) for seed in seeds}
