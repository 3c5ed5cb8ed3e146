"""Plain threads for short jobs, where joblib's polling would cost more than the work."""

import functools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import joblib
from joblib.parallel import get_active_backend

Item = TypeVar("Item")
Result = TypeVar("Result")
_cpu_count = functools.cache(joblib.cpu_count)


def count_threads(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for, by joblib's rules."""
    if n_jobs is None:
        n_jobs = get_active_backend()[1] or 1
    if n_jobs == 0:
        raise ValueError("n_jobs == 0 has no meaning: use 1 for one thread, or -1 for one on each core.")
    return n_jobs if n_jobs > 0 else max(_cpu_count() + 1 + n_jobs, 1)


def take_each(queue: deque[Item]) -> Iterator[Item]:
    """Take items from a queue that other threads take from too. A shared iterator is not safe without the GIL."""
    while True:
        try:
            yield queue.popleft()
        except IndexError:
            return


def map_threads(
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None, *, caller_waits: bool = False
) -> list[Result]:
    """`[function(item) for item in items]` on `n_jobs` threads. An error or Ctrl-C drops the items not yet begun.

    The calling thread is one of them, unless `caller_waits`: then it sees Ctrl-C even while kernels run.
    """
    pending = list(enumerate(items))
    n_threads = min(count_threads(n_jobs), len(pending)) if len(pending) > 1 else 1
    queue = deque(pending)
    results: dict[int, Result] = {}
    errors: list[BaseException] = []

    def drain() -> None:
        try:
            for index, item in take_each(queue):
                if errors:
                    return
                results[index] = function(item)
        except BaseException as error:
            errors.append(error)

    others = [threading.Thread(target=drain) for _ in range(n_threads - (not caller_waits))]
    try:
        for thread in others:
            thread.start()
        if not caller_waits:
            drain()
        for thread in others:
            while thread.is_alive():
                thread.join(0.25)  # A wait without end cannot be interrupted on Windows.
    except KeyboardInterrupt as interrupt:
        errors.insert(0, interrupt)
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(pending))]


def row_blocks(n_rows: int, n_jobs: int | None, *, least: int = 64, most: int = 1 << 15) -> list[slice]:
    """Equal blocks of about `least` to `most` rows, as many for each thread."""
    if n_rows < 2 * least:
        return [slice(0, n_rows)]
    n_threads = min(count_threads(n_jobs), n_rows // least)
    n_blocks = n_threads * -(-n_rows // (n_threads * most))
    edges = [n_rows * block // n_blocks for block in range(n_blocks + 1)]
    return list(map(slice, edges, edges[1:]))
