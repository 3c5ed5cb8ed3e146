"""Shares out the growing of trees: among threads, or among the processes of the joblib backend that the user chose."""

import itertools
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from tqdm.auto import tqdm

from fastforest.data.training import Training
from fastforest.estimators.sampling import Sampling
from fastforest.grow.grower import Cancelled, Grower
from fastforest.grow.recipe import Recipe
from fastforest.jit.lanes import LANES
from fastforest.jit.threads import count_threads, map_threads
from fastforest.tree.tree import Tree

# Work is counted in rows times features drawn.
_TINY_TREE = 4_000  # below this, threads would spend their time handing each other the GIL
_SHORT_JOB = 50_000_000  # below this, joblib's 10 ms between polls would show
_TASKS_PER_PROCESS = 4
_SCATTER_ATTEMPTS = 4

Grown = dict[int, Tree]  # by seed


@dataclass(frozen=True)
class _Job:
    """All that the trees have in common, in one object with a true size, so that Dask moves it as one."""

    training: Training
    recipe: Recipe
    sampling: Sampling

    def __sizeof__(self) -> int:
        return self.training.__sizeof__() + self.sampling.__sizeof__()


def grow_trees(
    training: Training, recipe: Recipe, sampling: Sampling, seeds: Sequence[int], n_jobs: int | None, verbose: int = 0
) -> list[Tree]:
    """One tree a seed. Each depends on its seed alone, so it matters not where or in what order they grow."""
    job, n_threads = _Job(training, recipe, sampling), min(count_threads(n_jobs), len(seeds))
    backend = get_active_backend(prefer="threads")[0]
    is_local = n_jobs == 1 or getattr(backend, "supports_sharedmem", False)
    trees: Grown = {}
    with ExitStack() as stack:
        bar = stack.enter_context(tqdm(total=len(seeds), unit="tree")) if verbose else None

        def keep(grown: Grown) -> None:
            trees.update(grown)
            if bar is not None:
                bar.update(len(grown))

        if not is_local and type(backend).__name__ == "DaskDistributedBackend":
            _grow_on_dask(job, seeds, backend, keep)
        elif not is_local and (n_processes := effective_n_jobs(n_jobs)) > 1:
            # Each task carries the arrays that are too small to map, so only a progress bar is worth more tasks.
            shares = _deal(seeds, n_processes * (_TASKS_PER_PROCESS if verbose else 1))
            return_as = "generator" if backend.supports_return_generator else "list"
            for grown in Parallel(n_jobs, batch_size=1, return_as=return_as)(delayed(_grow)(job, s) for s in shares):
                keep(grown)
        else:
            _grow_on_threads(job, seeds, n_threads, keep)
    return [trees[seed] for seed in seeds]


def _deal(seeds: Sequence[int], n_tasks: int) -> list[Sequence[int]]:
    return [seeds[task::n_tasks] for task in range(min(n_tasks, len(seeds)))]


def _grow(job: _Job, seeds: Sequence[int]) -> Grown:
    grower = Grower(job.training, job.recipe, job.sampling, np.zeros(1, np.uint8))
    return {seed: grower.grow(seed) for seed in seeds}


def _grow_on_threads(job: _Job, seeds: Sequence[int], n_threads: int, keep: Callable[[Grown], None]) -> None:
    training, cancelled, queue = job.training, np.zeros(1, np.uint8), iter(seeds)

    def drain(_: int) -> None:
        try:
            grower = Grower(training, job.recipe, job.sampling, cancelled)
            for seed in queue:
                if cancelled[0]:
                    return
                tree = grower.grow(seed)
                tree._walk()  # packed here, the first prediction need not wait for it
                keep({seed: tree})
        except Cancelled:
            pass  # whoever raised the flag has the error to report
        except BaseException:
            cancelled[0] = 1
            raise

    work = training.n_rows * max(min(job.recipe.max_features, training.n_features), LANES) * training.targets.shape[1]
    try:
        if work < _TINY_TREE:
            drain(0)
        elif n_threads == 1 or work * len(seeds) < _SHORT_JOB:
            map_threads(drain, range(n_threads), n_threads, caller_waits=True)
        else:
            Parallel(n_threads, require="sharedmem")(delayed(drain)(thread) for thread in range(n_threads))
    finally:
        cancelled[0] = 1  # after Ctrl-C, this stops the trees that still grow


def _grow_on_dask(job: _Job, seeds: Sequence[int], backend: Any, keep: Callable[[Grown], None]) -> None:
    """Through the backend's client, since joblib fails if the worker that it scattered to dies."""
    missing = list(seeds)
    for _ in range(_SCATTER_ATTEMPTS):
        # Dask cancels the tasks whose scattered input is lost, which takes the death of every worker that had it.
        with backend.retrieval_context(), suppress(CancelledError), closing(_submit(job, missing, backend)) as results:
            for grown in results:
                keep(grown)
                missing = [seed for seed in missing if seed not in grown]
        if not missing:
            return
    raise RuntimeError(
        f"The Dask workers lost the training data {_SCATTER_ATTEMPTS} times. If it is too large for one worker, use "
        "fastforest.dask.fit."
    )


def _submit(job: _Job, seeds: Sequence[int], backend: Any) -> Generator[Grown, None, None]:
    from distributed import as_completed
    from distributed.comm import CommClosedError

    client, options = backend.client, backend.submit_kwargs
    shares = _deal(seeds, _TASKS_PER_PROCESS * max(backend.effective_n_jobs(-1), 1))
    try:  # to one worker, from which the others fetch it: a broadcast never ends if a worker dies meanwhile
        scattered = client.scatter(job, workers=options.get("workers"), hash=False)
    except CommClosedError as error:
        raise CancelledError from error
    # Left to itself, Dask would queue every task where the data lies.
    threads = sorted((thread, worker) for worker, count in client.nthreads().items() for thread in range(count))
    hints = [{"workers": [worker], "allow_other_workers": True} for _, worker in threads]
    if not hints or options.keys() & {"workers", "resources"}:
        hints = [{}]
    futures = [
        client.submit(_grow, scattered, share, **hint | options | {"pure": False})
        for share, hint in zip(shares, itertools.cycle(hints))
    ]
    try:
        for future in as_completed(futures, loop=client.loop):
            yield future.result()
            future.release()
    finally:
        client.cancel([*futures, scattered])
