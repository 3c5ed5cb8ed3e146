"""The progress bar of a fit or an analysis."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
from tqdm.auto import tqdm

from fastforest.jit.threads import map_threads

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def progress(verbose: int, total: int, unit: str) -> Iterator[Callable[..., None]]:
    """A function that counts finished steps, on a bar if `verbose`. Its `n_unplanned` steps add to the total."""
    # A program without a console has no stderr. Even a disabled bar would leave a thread running.
    if not verbose or sys.stderr is None:
        yield lambda n_steps, n_unplanned=0: None
        return
    with tqdm(total=total, unit=unit) as bar:

        def advance(n_steps: int, n_unplanned: int = 0) -> None:
            if n_unplanned:
                bar.total += n_unplanned
            bar.update(n_steps)

        yield advance


def map_with_progress(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    n_jobs: int | None,
    verbose: int,
    unit: str,
    cancelled: np.ndarray | None = None,
) -> list[Result]:
    """`map_threads`, with a step of a progress bar for each item."""
    with progress(verbose, len(items), unit) as advance:

        def step(item: Item) -> Result:
            result = function(item)
            advance(1)
            return result

        return map_threads(step, items, n_jobs, cancelled=cancelled)
