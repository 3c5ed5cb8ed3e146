"""Plain threads for short jobs, where joblib's polling would cost more than the work."""

import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np
from joblib import effective_n_jobs

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_threads(function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None) -> list[Result]:
    """`[function(item) for item in items]` on the calling thread and `n_jobs - 1` others.

    An error or Ctrl-C lets the items under way finish and drops the rest.
    """
    pending = list(enumerate(items))
    n_threads = min(effective_n_jobs(n_jobs), len(pending)) if len(pending) > 1 else 1
    queue = iter(pending)
    results: dict[int, Result] = {}
    errors: list[BaseException] = []

    def drain() -> None:
        try:
            for index, item in queue:
                if errors:
                    return
                results[index] = function(item)
        except BaseException as error:
            errors.append(error)

    others = [threading.Thread(target=drain) for _ in range(n_threads - 1)]
    for thread in others:
        thread.start()
    drain()
    for thread in others:
        thread.join()
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(pending))]


def row_blocks(n_rows: int, n_jobs: int | None, *, least: int = 64, most: int = 1 << 15) -> list[slice]:
    """Equal blocks of about `least` to `most` rows, as many for each thread."""
    if n_rows < 2 * least:
        return [slice(0, n_rows)]
    n_threads = min(effective_n_jobs(n_jobs), n_rows // least)
    n_blocks = n_threads * -(-n_rows // (n_threads * most))
    edges = np.linspace(0, n_rows, n_blocks + 1).astype(int).tolist()
    return [slice(start, stop) for start, stop in zip(edges, edges[1:], strict=False)]
