"""Plain threads, and the growing of trees on them."""

import _thread
import itertools
import os
import subprocess
import sys
import threading
import time
import weakref

import joblib
import numpy as np
import pytest

from fastforest import RandomForestClassifier
from fastforest.forest import fit as forest_fit
from fastforest.grow.grower import Grower
from fastforest.jit import threads
from fastforest.jit.records import aligned_zeros
from fastforest.jit.threads import count_threads, map_threads, row_blocks
from tests.dask.test_dask import assert_same_trees

X = np.random.default_rng(0).normal(size=(4000, 6)).astype(np.float32)
y = X[:, 0] * X[:, 1] > 0


def test_threads_are_counted_as_joblib_counts_them():
    for n_jobs in None, 1, 3, -1, -2, -1000:
        assert count_threads(n_jobs) == joblib.effective_n_jobs(n_jobs)
    with joblib.parallel_config(n_jobs=3):
        assert (count_threads(None), count_threads(2)) == (3, 2)
    with pytest.raises(ValueError, match="n_jobs == 0"):
        count_threads(0)


@pytest.mark.parametrize("caller_waits", [False, True])
def test_items_run_side_by_side_and_keep_their_order(caller_waits):
    meeting = threading.Barrier(3, timeout=30)

    def meet(item):
        meeting.wait()
        return item, threading.current_thread()

    items, used = zip(*map_threads(meet, range(9), 3, caller_waits=caller_waits), strict=True)
    assert items == tuple(range(9))
    assert len(set(used)) == 3
    assert (threading.current_thread() in used) != caller_waits
    assert map_threads(meet, [], 3, caller_waits=caller_waits) == []


def test_a_waiting_thread_serves_the_next_call_and_holds_nothing_of_the_last(monkeypatch):
    def thread_of_call():
        return map_threads(lambda _: threading.current_thread(), [held], 1, caller_waits=True)[0]

    monkeypatch.setattr(threads, "_IDLE_SECONDS", 2)
    reference = weakref.ref(held := np.zeros(1))
    first = thread_of_call()
    assert thread_of_call() is first
    held = None
    assert reference() is None
    first.join(30)
    assert not first.is_alive()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_process_that_is_forked_while_a_thread_waits_starts_its_own():
    code = """
import os, signal
from fastforest.jit import threads
threads._IDLE_SECONDS = 1
threads.map_threads(abs, [1, 2], 2)
if not (child := os.fork()):
    signal.alarm(30)
    os._exit(threads.map_threads(abs, [-1, -2], 2) != [1, 2])
assert os.waitpid(child, 0)[1] == 0
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("caller_waits", [False, True])
def test_an_error_drops_the_items_not_yet_begun(caller_waits):
    begun = []
    with pytest.raises(ZeroDivisionError):
        map_threads(lambda item: begun.append(item) or 1 / item, [2, 1, 0, 3], 1, caller_waits=caller_waits)
    assert begun == [2, 1, 0]


@pytest.mark.parametrize("options", [{}, {"caller_waits": True}, {"on_joblib": True}])
def test_an_error_raises_the_flag_for_the_items_under_way(options):
    cancelled, meeting, flags = np.zeros(1, np.uint8), threading.Barrier(2, timeout=30), []
    assert map_threads(abs, [-1, -2, -3], 2, cancelled=cancelled, **options) == [1, 2, 3]
    assert not cancelled[0]

    def fail_or_watch(fails):
        meeting.wait()
        if fails:
            raise MemoryError
        flags.append(any(cancelled[0] or time.sleep(0.01) for _ in range(3000)))

    with pytest.raises(MemoryError):
        map_threads(fail_or_watch, [True, False], 2, cancelled=cancelled, **options)
    assert flags == [True]


def test_row_blocks_cover_the_rows_evenly():
    for n_rows, n_jobs in itertools.product([0, 1, 127, 128, 1000, 100_001], [1, 2, 7]):
        blocks = row_blocks(n_rows, n_jobs, most=5000)
        sizes = [block.stop - block.start for block in blocks]
        assert [row for block in blocks for row in range(n_rows)[block]] == list(range(n_rows))
        assert min(64, n_rows) <= min(sizes) <= max(sizes) <= min(min(sizes) + 1, 5000)


@pytest.fixture(params=["plain threads", "joblib's threads"])
def either_pool(request, monkeypatch):
    monkeypatch.setattr(forest_fit, "_SHORT_JOB", np.inf if request.param == "plain threads" else 0)


def test_threads_grow_the_same_forest_and_count_its_trees(either_pool, capsys):
    forest = RandomForestClassifier(9, random_state=0, n_jobs=3, verbose=1).fit(X, y)
    assert "9/9" in capsys.readouterr().err
    assert_same_trees(forest, RandomForestClassifier(9, random_state=0).fit(X, y))


def run_out_of_memory():
    raise MemoryError


@pytest.mark.parametrize(
    ("mishap", "error"), [(run_out_of_memory, MemoryError), (_thread.interrupt_main, KeyboardInterrupt)]
)
def test_an_error_or_ctrl_c_stops_every_thread(either_pool, monkeypatch, mishap, error):
    begun, grow = itertools.count(), Grower.grow

    def grow_until_mishap(grower, queue):
        for grown in grow(grower, queue):
            if 50 in [next(begun) for _ in grown]:
                mishap()
            yield grown

    monkeypatch.setattr(Grower, "grow", grow_until_mishap)
    forest, before = RandomForestClassifier(20_000, n_jobs=2), set(threading.enumerate())
    with pytest.raises(error):
        forest.fit(X, y)
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
    assert next(begun) < 10_000
    assert not hasattr(forest, "estimators_")


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float64])
def test_scratch_shares_no_cache_line_with_another_array(dtype):
    for size in range(1, 70):
        scratch = aligned_zeros(size, dtype)
        start, room_end = scratch.ctypes.data, scratch.base.ctypes.data + scratch.base.nbytes
        assert start % 64 == 0 and start + -(-scratch.nbytes // 64) * 64 <= room_end
        assert scratch.tolist() == [0] * size
