"""What needs other processes: a real Dask cluster on loopback, and loky."""

import os
import time
from collections import Counter

import dask
import dask.array
import dask.dataframe as dd
import joblib
import numpy as np
import pytest
from distributed import get_task_stream
from sklearn.model_selection import cross_val_score

import fastforest.dask
from benchmarks.cluster import KillOnce, local_cluster, make_table, sorted_by_label, split
from fastforest import RandomForestClassifier
from fastforest.data.training import TrainingSet
from fastforest.grow.grower import Grower
from tests.dask.test_dask import assert_same_trees

X, y = split(make_table(3000, 0))


def new_forest(**parameters):
    return RandomForestClassifier(24, random_state=0, **parameters)


@pytest.fixture(scope="module")
def local():
    return new_forest().fit(X, y)


@pytest.fixture(scope="module")
def shared_client(local):  # the local fit comes first, so that the workers find the kernels compiled
    with local_cluster() as client:
        yield client


@pytest.fixture
def client(shared_client):
    shared_client.wait_for_workers(2, timeout=120)
    with shared_client.as_current():
        yield shared_client
    if KillOnce.name in shared_client.cluster.scheduler.worker_plugins:
        shared_client.unregister_worker_plugin(KillOnce.name)


class Stowaway:
    """Travels inside the training data, and logs each process that unpacks it and each tree that grows from it."""

    def __init__(self, folder):
        self.folder = folder

    def log(self, event):
        with open(self.folder / event, "a") as file:
            print(os.getpid(), file=file)

    def count(self, event):
        return Counter(map(int, (self.folder / event).read_text().split()))

    def __setstate__(self, state):
        vars(self).update(state)
        self.log("arrived")
        if Grower.grow is not grow_and_log:
            Grower.grow_unlogged, Grower.grow = Grower.grow, grow_and_log


def grow_and_log(grower, queue):
    if hasattr(grower.training, "stowaway"):
        stowaway, deadline = grower.training.stowaway, time.monotonic() + 60
        for _ in queue.seeds:
            stowaway.log("grew")
        # Trees this small would all be grown before a second process had started.
        while len(stowaway.count("grew")) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
    return grower.grow_unlogged(queue)


@pytest.fixture
def stowaway(monkeypatch, tmp_path):
    stowaway, initialise = Stowaway(tmp_path), TrainingSet.__init__

    def initialise_and_board(training, *arguments, **options):
        initialise(training, *arguments, **options)
        training.stowaway = stowaway

    monkeypatch.setattr(TrainingSet, "__init__", initialise_and_board)
    return stowaway


def test_joblib_on_dask_grows_the_local_forest_on_workers_that_get_the_data_once(client, local, stowaway):
    with joblib.parallel_config(backend="dask", client=client):
        forest = new_forest(n_jobs=2).fit(X, y)
    assert_same_trees(forest, local)
    workers = set(client.run(os.getpid).values())
    assert stowaway.count("arrived") == dict.fromkeys(workers, 1)
    assert stowaway.count("grew").keys() == workers
    assert stowaway.count("grew").total() == 24


def test_loky_grows_the_local_forest_in_processes_that_get_the_data_once(local, stowaway):
    with joblib.parallel_config(backend="loky", max_nbytes=10_000):  # the larger arrays arrive as read-only maps
        forest = new_forest(n_jobs=2).fit(X, y)
    assert_same_trees(forest, local)
    processes = stowaway.count("grew").keys() - {os.getpid()}
    assert stowaway.count("arrived") == dict.fromkeys(processes, 1)
    assert stowaway.count("grew") == dict.fromkeys(processes, 12)


def test_joblib_on_dask_nests_and_keeps_weights_and_the_oob_score(client):
    weights, expected = 2 + np.arange(len(y)) % 2, cross_val_score(new_forest(), X, y, cv=3)
    with joblib.parallel_config(backend="dask", client=client):
        scores = cross_val_score(new_forest(n_jobs=2), X, y, cv=3, n_jobs=2)
        forest = new_forest(n_jobs=2, oob_score=True).fit(X, y, weights)
    np.testing.assert_array_equal(scores, expected)
    assert forest.oob_score_ == new_forest(oob_score=True).fit(X, y, weights).oob_score_


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """X and y from Parquet files sorted by label, and the forest that one thread grows on them."""
    path = tmp_path_factory.mktemp("parquet")
    dd.from_pandas(sorted_by_label(20_000, 0), npartitions=8).to_parquet(path, compute_kwargs={"scheduler": "sync"})
    features, labels = split(dd.read_parquet(path))
    with dask.config.set(scheduler="sync"):
        return features, labels, fastforest.dask.fit(new_forest(max_samples=2000), features, labels)


def test_a_cluster_grows_and_predicts_as_one_thread_does_and_the_client_reads_no_row(client, folder):
    features, labels, expected = folder
    client_pid = os.getpid()

    def refuse_the_client(partition):
        assert os.getpid() != client_pid
        return partition

    guarded = features.map_partitions(refuse_the_client, meta=features._meta)
    forest = fastforest.dask.fit(new_forest(max_samples=2000), guarded, labels)
    assert_same_trees(forest, expected)
    probabilities = fastforest.dask.predict_proba(forest, guarded).compute()
    np.testing.assert_array_equal(probabilities, expected.predict_proba(features.compute()))


def test_no_task_takes_in_the_whole_table(client, folder):
    features, labels, _ = folder
    with get_task_stream(client) as stream:
        fastforest.dask.fit(new_forest(max_samples=500), features, labels)
    table_bytes = features.memory_usage().sum().compute()
    assert len({task["worker"] for task in stream.data if "grow" in str(task["key"])}) == 2
    assert max(task["nbytes"] for task in stream.data) < table_bytes / 3


def test_the_sample_is_sized_by_the_limit_that_the_workers_report(client):
    wide = dask.array.zeros((30_000, 2000), chunks=(3000, -1), dtype=np.float32)
    with pytest.raises(ValueError, match="has room for about"):
        fastforest.dask.fit(new_forest(max_samples=30_000), wide, np.arange(30_000) % 2, memory_limit="200 MB")
    with pytest.warns(UserWarning, match="of the 30,000 rows"):
        forests = [
            fastforest.dask.fit(RandomForestClassifier(1), wide, np.arange(30_000) % 2, memory_limit=limit)
            for limit in (None, "2 GB")
        ]
    assert forests[0][0].tree_.weight[0] == forests[1][0].tree_.weight[0] < 30_000


def test_an_error_on_a_worker_reaches_the_caller(client):
    broken = dd.from_pandas(X.assign(x3=np.where(X.index == 2500, np.inf, 0)), npartitions=4)
    with pytest.raises(ValueError, match="'x3' of X contains infinity"):
        fastforest.dask.fit(new_forest(), broken, y)


@pytest.mark.parametrize("stage", ["fastforest-draw", "fastforest-grow"])
def test_a_killed_worker_changes_nothing(client, folder, tmp_path, stage):
    features, labels, expected = folder
    client.register_plugin(KillOnce(stage, 2, tmp_path / "killed"))
    workers = set(client.run(os.getpid).values())
    forest = fastforest.dask.fit(new_forest(max_samples=2000), features, labels)
    assert len(workers - set(client.run(os.getpid).values())) == 1
    assert_same_trees(forest, expected)


@pytest.mark.parametrize("n_killed", [1, 2])
def test_joblib_on_dask_outlives_one_worker_or_all_that_hold_the_data(client, local, tmp_path, n_killed):
    workers = client.run(os.getpid)
    for number, address in enumerate(list(workers)[:n_killed]):
        client.run(arm, KillOnce("grow", 1, tmp_path / f"killed-{number}"), workers=[address])
    with joblib.parallel_config(backend="dask", client=client, wait_for_workers_timeout=120):
        forest = new_forest(n_jobs=2).fit(X, y)
    assert len(set(workers.values()) - set(client.run(os.getpid).values())) == n_killed
    assert_same_trees(forest, local)


def arm(plugin, dask_worker):
    dask_worker.plugins[plugin.name] = plugin
