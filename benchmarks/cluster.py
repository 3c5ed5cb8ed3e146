"""Fits on a Dask cluster: a Parquet folder that no worker can hold, and tables in a misleading order."""

import argparse
import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import perf_counter
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.utils import parse_bytes
from distributed import Client, LocalCluster, WorkerPlugin

import fastforest.dask
from benchmarks.measure import _peak_bytes, run_once
from benchmarks.report import duration, machine, megabytes, print_table
from fastforest import RandomForestClassifier

FILE_ROWS, FILE_COLUMNS = 250_000, 28


@contextmanager
def local_cluster(n_workers: int = 2, memory_limit: int | str = "2 GB") -> Iterator[Client]:
    """Worker processes of one thread each, on loopback only and without a dashboard. It is not the default client."""
    cluster = LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        processes=True,
        memory_limit=memory_limit,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health pages would else take a fixed port
        silence_logs=50,
    )
    # On a busy machine, a killed worker can take longer to come back than the cluster waits by default.
    patience = dask.config.set({"distributed.deploy.lost-worker-timeout": "10 minutes"})
    with patience, cluster, Client(cluster, set_as_default=False) as client:
        yield client


class KillOnce(WorkerPlugin):
    """The first worker to start its `nth` task with `word` in its name kills itself, and leaves `marker` behind."""

    name = "kill-once"

    def __init__(self, word: str, nth: int, marker: Path) -> None:
        self.word, self.left, self.marker = word, nth, marker

    def transition(self, key: Any, start: str, finish: str, **details: Any) -> None:
        if finish == "executing" and self.word in str(key):
            self.left -= 1
            if not self.left:
                with suppress(FileExistsError):
                    self.marker.touch(exist_ok=False)
                    os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))


def make_table(n_rows: int, seed: int, n_columns: int = 8) -> pd.DataFrame:
    """Three noisy classes, in the column `label`, from the first five columns."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((n_rows, n_columns), np.float32)
    strength = X[:, 0] + X[:, 1] * X[:, 2] + np.sin(2 * X[:, 3]) + X[:, 4] / 2 + random.normal(0, 0.4, n_rows)
    return pd.DataFrame(X).add_prefix("x").assign(label=np.digitize(strength, [-0.7, 0.7]))


def sorted_by_label(n_rows: int, seed: int) -> pd.DataFrame:
    return make_table(n_rows, seed).sort_values("label", kind="stable", ignore_index=True)


def with_local_level(n_rows: int, seed: int) -> pd.DataFrame:
    """Only the last twentieth of the rows are at the site "island", where the classes run the other way."""
    table, is_island = make_table(n_rows, seed), np.arange(n_rows) >= 0.95 * n_rows
    sites = np.where(is_island, "island", np.random.default_rng([seed, 1]).choice(["east", "west"], n_rows))
    return table.assign(site=sites, label=np.where(is_island, 2 - table["label"], table["label"]))


def split(table: Any) -> tuple[Any, Any]:
    return table.drop(columns="label"), table["label"]


def compare_scores(make: Any, n_rows: int, n_seeds: int, **parameters: Any) -> np.ndarray:
    """Held-out accuracy for each seed: of a forest from 10 partitions, and of a local one with the same parameters."""
    table, held_out = make(n_rows, 0), split(make(n_rows, 1))
    partitioned = split(dd.from_pandas(table, npartitions=10))
    scores = []
    for seed in range(n_seeds):
        spread, local = (RandomForestClassifier(random_state=seed, **parameters) for _ in range(2))
        forests = fastforest.dask.fit(spread, *partitioned), local.fit(*split(table))
        scores.append([forest.score(*held_out) for forest in forests])
    return np.array(scores)


def write_folder(folder: Path, n_bytes: float) -> int:
    """Files that each hold one class, and are sorted by it. Returns the number of rows."""
    n_rows = 0
    for seed in range(int(n_bytes / (3 * FILE_ROWS * FILE_COLUMNS * 4)) + 1):
        for label, rows in make_table(3 * FILE_ROWS, seed + 1, FILE_COLUMNS).groupby("label"):
            rows.to_parquet(folder / f"{label}-{seed:05}.parquet", index=False, use_dictionary=False, compression=None)
            n_rows += len(rows)
    return n_rows


def fit_folder(client: Client, folder: Path, options: argparse.Namespace) -> None:
    limit = parse_bytes(options.memory_limit)
    n_rows = write_folder(folder, options.excess * limit)
    on_disk = sum(path.stat().st_size for path in folder.iterdir())
    X, y = split(dd.read_parquet(folder))
    X_test, y_test = split(make_table(50_000, 0, FILE_COLUMNS))

    def fit() -> Any:
        forest = RandomForestClassifier(options.trees, max_samples=options.max_samples, random_state=0)
        return fastforest.dask.fit(forest, X, y)

    def describe(title: str, forest: Any, seconds: float, client_bytes: float, before: set[int]) -> list[str]:
        client.wait_for_workers(options.workers, timeout=120)
        is_same = np.array_equal(forest.predict_proba(X_test), first.result.predict_proba(X_test))
        return [
            title,
            duration(seconds),
            f"{forest.score(X_test, y_test):.4f}",
            megabytes(max(client.run(_peak_bytes).values())),
            megabytes(client_bytes),
            str(len(before - set(client.run(os.getpid).values()))),
            "-" if forest is first.result else "yes" if is_same else "NO",
        ]

    workers = set(client.run(os.getpid).values())
    first = run_once(fit)
    rows = [describe("undisturbed", *first, workers)]
    client.register_plugin(KillOnce("fastforest-grow", 2, folder / "killed"))
    rows.append(describe("a worker killed", *run_once(fit), workers))
    client.unregister_worker_plugin(KillOnce.name)
    print_table(
        f"{n_rows:,} x {FILE_COLUMNS} rows sorted by label, {megabytes(on_disk)} in {X.npartitions} Parquet files; "
        f"{options.workers} workers of {megabytes(limit)}; {options.trees} trees of {options.max_samples:,} draws",
        ["fit", "time", "accuracy", "worker's peak", "client's growth", "workers lost", "same forest"],
        rows,
    )


def score_tables(options: argparse.Namespace) -> None:
    rows = []
    for title, make in (("sorted by label", sorted_by_label), ("a level in one partition", with_local_level)):
        scores = compare_scores(make, 100_000, options.seeds, n_estimators=50, max_samples=10_000)
        gaps = scores[:, 0] - scores[:, 1]
        means = (f"{mean:.4f}" for mean in scores.mean(axis=0))
        rows.append([title, *means, f"{gaps.mean():+.4f}", f"{np.abs(gaps).max():.4f}"])
    print_table(
        f"Held-out accuracy over {options.seeds} seeds: 100,000 rows in 10 partitions, 50 trees of 10,000 draws",
        ["table", "Dask", "local", "mean gap", "largest gap"],
        rows,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["folder", "scores"])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory-limit", default="1 GB", help="of each worker")
    parser.add_argument("--excess", type=float, default=2.2, help="the folder's size as a multiple of that limit")
    parser.add_argument("--trees", type=int, default=28)
    parser.add_argument("--max-samples", type=int, default=170_000)
    parser.add_argument("--seeds", type=int, default=8)
    options = parser.parse_args()
    print(machine())
    start = perf_counter()
    RandomForestClassifier(1).fit(*split(make_table(1000, 0)))  # so that the workers find the kernels compiled
    with local_cluster(options.workers, options.memory_limit) as client, client.as_current():
        fastforest.dask.fit(RandomForestClassifier(8), *split(dd.from_pandas(make_table(1000, 0), npartitions=8)))
        if options.only != "scores":
            with tempfile.TemporaryDirectory() as folder:
                fit_folder(client, Path(folder), options)
        if options.only != "folder":
            score_tables(options)
    print(f"\nIn all: {duration(perf_counter() - start)}")


if __name__ == "__main__":
    main()
