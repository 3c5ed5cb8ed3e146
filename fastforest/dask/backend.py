"""Grows a forest's trees under joblib's Dask backend."""

import itertools
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, suppress
from typing import Any

from distributed import as_completed
from distributed.comm.core import CommClosedError

from fastforest.forest.fit import TASKS_PER_PROCESS, Grown, Job, grow_batch, split_seeds

_SCATTER_ATTEMPTS = 4


def grow_on_dask(job: Job, seeds: Sequence[int], backend: Any, keep: Callable[[Grown], None]) -> None:
    """This uses the backend's client directly, since joblib fails if the worker that it scattered to dies."""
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


def _submit(job: Job, seeds: Sequence[int], backend: Any) -> Generator[Grown, None, None]:
    client, options = backend.client, backend.submit_kwargs
    batches = split_seeds(seeds, TASKS_PER_PROCESS * max(backend.effective_n_jobs(-1), 1))
    try:  # The job goes to one worker and the others fetch it, since a broadcast never ends if a worker dies.
        scattered = client.scatter(job, workers=options.get("workers"), hash=False)
    except CommClosedError as error:
        raise CancelledError from error
    # Left to itself, Dask would queue every task where the data lies.
    threads = sorted((thread, worker) for worker, count in client.nthreads().items() for thread in range(count))
    hints = [{"workers": [worker], "allow_other_workers": True} for _, worker in threads]
    if not hints or options.keys() & {"workers", "resources"}:
        hints = [{}]
    futures = [
        client.submit(grow_batch, scattered, batch, **hint | options | {"pure": False})
        for batch, hint in zip(batches, itertools.cycle(hints))
    ]
    try:
        for future in as_completed(futures, loop=client.loop):
            yield future.result()
            future.release()
    finally:
        client.cancel([*futures, scattered])
