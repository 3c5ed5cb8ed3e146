"""`map_threads`, the one way in which the package runs work on threads. `n_jobs` is read by joblib's rules."""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

import joblib
import numpy as np
from joblib.parallel import get_active_backend

Item = TypeVar("Item")
Result = TypeVar("Result")
_cpu_count = functools.cache(joblib.cpu_count)
# Starting a thread takes as long as a small batch does. So each waits a moment for the next step of a fit, or the next
# call in a loop. That is too short to hold up the end of a program.
_IDLE_SECONDS = 0.01
_idle_inboxes: list[SimpleQueue] = []
_idle_lock = threading.Lock()


def count_threads(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for, by joblib's rules."""
    if n_jobs is None:
        n_jobs = get_active_backend()[1] or 1
    if n_jobs == 0:
        raise ValueError("n_jobs == 0 has no meaning: use 1 for one thread, or -1 for one on each core.")
    return n_jobs if n_jobs > 0 else max(_cpu_count() + 1 + n_jobs, 1)


def map_threads(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    n_jobs: int | None,
    *,
    cancelled: np.ndarray | None = None,
    caller_waits: bool = False,
    on_joblib: bool = False,
) -> list[Result]:
    """`[function(item) for item in items]` on `n_jobs` threads.

    An error or Ctrl-C drops the items not yet begun, and sets `cancelled[0]` to 1, so that those under way can stop.
    The calling thread does part of the work, unless `caller_waits`: then it sees Ctrl-C even while kernels run.
    With `on_joblib` the threads are joblib's. That is for long fits, since joblib polls for results only every 10 ms.
    """
    queue = deque(enumerate(items))  # Unlike an iterator, a deque is safe for several threads without the GIL.
    n_items = len(queue)
    n_threads = min(count_threads(n_jobs), n_items) if n_items > 1 else 1
    results: dict[int, Result] = {}
    errors: list[BaseException] = []

    def stop(error: BaseException) -> None:
        errors.insert(0 if isinstance(error, KeyboardInterrupt) else len(errors), error)
        if cancelled is not None:
            cancelled[0] = 1

    def work() -> None:
        while not errors:
            try:
                index, item = queue.popleft()
            except IndexError:
                return
            try:
                results[index] = function(item)
            except BaseException as error:
                stop(error)

    try:
        if on_joblib and n_threads > 1:
            joblib.Parallel(n_threads, prefer="threads", require="sharedmem")([joblib.delayed(work)()] * n_threads)
        else:
            _run_on_own_threads(work, n_threads, caller_waits)
    except BaseException as error:
        stop(error)
    if errors:
        raise errors[0]
    return [results[index] for index in range(n_items)]


def _run_on_own_threads(work: Callable[[], None], n_threads: int, caller_waits: bool) -> None:
    n_others, finished = n_threads - (not caller_waits), SimpleQueue[None]()
    for _ in range(n_others):
        _start(work, finished)
    if not caller_waits:
        work()
    while n_others:
        with suppress(Empty):
            finished.get(timeout=0.25)  # A wait without end cannot be interrupted on Windows.
            n_others -= 1


def _start(work: Callable[[], None], finished: SimpleQueue) -> None:
    with _idle_lock:
        if _idle_inboxes:
            _idle_inboxes.pop().put((work, finished))
            return
    inbox: SimpleQueue = SimpleQueue()
    inbox.put((work, finished))
    threading.Thread(target=_serve, args=(inbox,)).start()


def _serve(inbox: SimpleQueue) -> None:
    """Do the work that comes to one thread, and end once none has come for `_IDLE_SECONDS`."""
    while True:
        try:
            work, finished = inbox.get(timeout=_IDLE_SECONDS)
        except Empty:
            with _idle_lock:
                if inbox.empty():
                    with suppress(ValueError):  # Ctrl-C may have come between a caller's `pop` and its `put`.
                        _idle_inboxes.remove(inbox)
                    return
            continue
        work()
        del work  # An idle thread must keep no caller's arrays alive.
        _idle_inboxes.append(inbox)
        finished.put(None)


def _forget_threads() -> None:
    """A forked process has none of its parent's threads."""
    global _idle_lock
    _idle_lock = threading.Lock()
    _idle_inboxes.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


def row_blocks(n_rows: int, n_jobs: int | None, *, least: int = 64, most: int = 1 << 15) -> list[slice]:
    """Equal blocks of about `least` to `most` rows, as many for each thread."""
    if n_rows < 2 * least:
        return [slice(0, n_rows)]
    n_threads = min(count_threads(n_jobs), n_rows // least)
    n_blocks = n_threads * -(-n_rows // (n_threads * most))
    edges = [n_rows * block // n_blocks for block in range(n_blocks + 1)]
    return list(map(slice, edges, edges[1:]))
