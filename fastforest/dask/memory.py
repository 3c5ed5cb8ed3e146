"""How large a sample a worker can take, and how many samples the cluster can hold at a time."""

from numbers import Real
from typing import Any, NamedTuple

from fastforest.dask.summary import TableSummary
from fastforest.grow.criteria import CRITERIA

_USABLE_FRACTION = 0.7  # Past this fraction of a worker's limit Dask spills to disk, and at 0.8 it pauses.
_LIBRARY_BYTES = 400e6  # Python with Numba, scikit-learn, pandas and PyArrow loaded
_GROWING_FRACTION = (
    1 / 3
)  # By default a growing tree gets this much of a thread's memory, and waiting samples the rest.


class Cluster(NamedTuple):
    """The threads of all workers, and the bytes for each on the worker that has the least."""

    n_threads: int
    capacity: float  # the bytes that a thread can use in comfort
    limit: float  # the bytes that a thread cannot pass


class BytesPerRow(NamedTuple):
    """Estimated bytes for each distinct row of a tree's sample."""

    waiting: float  # the row itself, and later its part of the tree
    growing: float  # the joined copy, its ranks, and the grower's scratch space

    @classmethod
    def of(cls, forest: Any, summary: TableSummary) -> "BytesPerRow":
        classes, n_outputs = summary.encoding.classes, summary.encoding.n_outputs
        is_compact = CRITERIA[forest.criterion].measure != "stored" and n_outputs == 1
        width = n_outputs * (1 if classes is None else max(map(len, classes)))
        tree = 40 + (0 if is_compact and forest.monotonic_cst is None else 16 * width)
        row = summary.row_bytes + 8 * n_outputs + 4
        return cls(row + tree, 3 * row + tree + 160)

    def rows_that_fit(self, cluster: Cluster) -> int:
        return max(int(_GROWING_FRACTION * cluster.capacity / self.growing), 1)

    def max_rows(self, cluster: Cluster) -> int:
        return int(cluster.limit / (self.growing + self.waiting))

    def trees_at_a_time(self, cluster: Cluster, n_rows: int) -> int:
        """How many samples of this size each thread can hold at once."""
        return max(int((cluster.capacity / n_rows - self.growing) / self.waiting), 1)


def read_limit(memory_limit: Any) -> float | None:
    from dask.utils import parse_bytes

    limit: Any = parse_bytes(memory_limit) if isinstance(memory_limit, str) else memory_limit
    is_size = isinstance(limit, Real) and 1 < float(limit) < float("inf")
    if limit is not None and not is_size:
        raise ValueError(f"memory_limit must be a number of bytes or a size such as '4 GB', not {memory_limit!r}.")
    return limit


def measure_cluster(memory_limit: float | None) -> Cluster:
    """Without a client, this machine is the one worker. Workers without a limit divide this machine's memory."""
    import dask
    from dask.base import get_scheduler
    from dask.system import CPU_COUNT
    from distributed import Client
    from distributed.system import MEMORY_LIMIT

    client = getattr(get_scheduler(), "__self__", None)
    workers: list[Any] = [{"nthreads": dask.config.get("num_workers", None) or CPU_COUNT, "memory_limit": None}]
    if isinstance(client, Client):
        while not (workers := list(client.scheduler_info(n_workers=-1)["workers"].values())):
            client.submit(int, pure=False).result()  # This waits for a worker, and makes an adaptive cluster start one.
    limits = [(memory_limit or w["memory_limit"] or MEMORY_LIMIT / len(workers), w["nthreads"]) for w in workers]
    return Cluster(
        n_threads=sum(n_threads for _, n_threads in limits),
        capacity=min(
            max(_USABLE_FRACTION * limit - _LIBRARY_BYTES, limit / 10) / n_threads for limit, n_threads in limits
        ),
        limit=min(limit / n_threads for limit, n_threads in limits),
    )
