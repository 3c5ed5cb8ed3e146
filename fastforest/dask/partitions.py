"""Dask collections as one task graph, in which each partition has its rows of X, y and the weights together.

The graphs are taken as they were written. Dask's optimiser would treat X and y apart, and may then merge the partitions
of one and not the other, or shuffle the rows of each in its own way.
"""

import itertools
import math
import uuid
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from narwhals import dependencies as libraries

from fastforest.data.frames.series import as_array

Graph = dict[Hashable, Any]


class Blocks(NamedTuple):
    """The row blocks of one collection. A length is NaN where Dask does not know it."""

    graph: Graph
    keys: list[Hashable]
    lengths: tuple[float, ...]

    @property
    def has_lengths(self) -> bool:
        return not math.isnan(sum(self.lengths))


class PartitionData(NamedTuple):
    """One partition, as the user's graph computes it."""

    X: Any
    y: Any
    sample_weight: Any = None


def new_name(purpose: str) -> str:
    return f"fastforest-{purpose}-{uuid.uuid4().hex}"


def add_task(graph: Graph, key: Hashable, function: Callable[..., Any], *arguments: Any) -> Any:
    """Returns a reference, which a later task takes as an argument to get this one's result."""
    from dask.task_spec import Task

    graph[key] = Task(key, function, *arguments)
    return refer_to(key)


def add_constant(graph: Graph, purpose: str, value: Any) -> Any:
    """A value that travels once to each worker. The scheduler keeps it, so it outlives them all."""
    from dask.task_spec import DataNode

    key = new_name(purpose)
    graph[key] = DataNode(key, value)
    return refer_to(key)


def refer_to(key: Any) -> Any:
    from dask.task_spec import TaskRef

    return TaskRef(key)


def compute(graph: Graph, references: Sequence[Any]) -> list[Any]:
    """On the current client, or else on whichever scheduler Dask is set to use."""
    from dask import threaded
    from dask.base import get_scheduler
    from dask.optimization import cull

    keys = [reference.key for reference in references]
    return list((get_scheduler() or threaded.get)(cull(graph, keys)[0], keys))


def feature_blocks(X: Any) -> Blocks:
    if not _is_dask(X):
        raise TypeError(
            f"X must be a Dask array or DataFrame, not {type(X).__name__}. For data in memory, call the forest's own "
            "methods."
        )
    if X.ndim != 2:
        raise ValueError(f"X must have 2 dimensions, rows and columns, but it has {X.ndim}.")
    return _blocks_of(X)


class Partitions:
    """X, y and the weights, matched by position and cut where X is cut."""

    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        if y is None:
            raise ValueError("fastforest.dask.fit requires y to be passed, but the target y is None.")
        features = feature_blocks(X)
        others = {"y": _target_blocks(y, "y")}
        if sample_weight is not None:
            others["sample_weight"] = _target_blocks(sample_weight, "sample_weight")
        columns = [features]
        for name, blocks in others.items():
            # Counting costs a pass, so columns of what looks like one frame are only checked as they are read.
            if features.has_lengths or blocks.has_lengths or len(blocks.keys) != len(features.keys):
                features = _with_lengths(features)
                blocks = _partition_like(_with_lengths(blocks), features, name)
            columns.append(blocks)

        self.graph: Graph = {key: task for blocks in columns for key, task in blocks.graph.items()}
        self.keys = list(zip(*(blocks.keys for blocks in columns), strict=True))

    def __len__(self) -> int:
        return len(self.keys)

    def add_reader(self, graph: Graph, name: str, number: int, function: Callable[..., Any], *arguments: Any) -> Any:
        """Add the task `function(rows, *arguments)` for one partition to a copy of `self.graph`."""
        blocks = map(refer_to, self.keys[number])
        return add_task(graph, (name, number), _read, function, number, len(arguments), *arguments, *blocks)

    def map(self, purpose: str, function: Callable[[PartitionData, Any], Any], shared: Any) -> list[Any]:
        """`function(rows, shared)` of every partition, in one pass."""
        graph, name = dict(self.graph), new_name(purpose)
        constant = add_constant(graph, "shared", shared)
        return compute(graph, [self.add_reader(graph, name, number, function, constant) for number in range(len(self))])


def _read(function: Callable[..., Any], number: int, n_arguments: int, *inputs: Any) -> Any:
    rows = PartitionData(*inputs[n_arguments:])
    for name, block in zip(PartitionData._fields, rows, strict=True):
        if block is not None and _length(block) != _length(rows.X):
            raise ValueError(
                f"Partition {number} has {_length(rows.X)} rows of X and {_length(block)} of {name}. Take both from "
                f"one frame, or pass {name} as a Dask array with known chunks."
            )
    return function(rows, *inputs[:n_arguments])


def _is_dask(data: Any) -> bool:
    return hasattr(data, "__dask_graph__") and hasattr(data, "ndim")


def _blocks_of(collection: Any) -> Blocks:
    from dask.core import flatten
    from dask.task_spec import Alias

    is_array = hasattr(collection, "numblocks")
    if is_array and collection.ndim == 2 and collection.numblocks[1] > 1:
        collection = collection.rechunk({1: -1})
    # from_delayed(verify_meta=False) leaves aliases without a key of their own, on which the array optimiser fails.
    nodes = collection.__dask_graph__().items()
    graph = {key: Alias(key, node.target) if isinstance(node, Alias) else node for key, node in nodes}
    keys = list(flatten(collection.__dask_keys__()))
    return Blocks(graph, keys, collection.chunks[0] if is_array else (math.nan,) * len(keys))


def _target_blocks(values: Any, name: str) -> Blocks:
    if not _is_dask(values) and not _is_pandas(values):
        values = as_array(values, name)
    if values.ndim not in (1, 2):
        raise ValueError(f"{name} must have a value or a row for each row of X, but it has {values.ndim} dimensions.")
    if _is_dask(values):
        return _blocks_of(values)
    graph: Graph = {}
    key = add_constant(graph, name, values).key
    return Blocks(graph, [key], (len(values),))


def _with_lengths(blocks: Blocks) -> Blocks:
    if blocks.has_lengths:
        return blocks
    graph, name = dict(blocks.graph), new_name("length")
    tasks = [add_task(graph, (name, number), _length, refer_to(key)) for number, key in enumerate(blocks.keys)]
    return blocks._replace(lengths=tuple(compute(graph, tasks)))


def _partition_like(blocks: Blocks, features: Blocks, subject: str) -> Blocks:
    if blocks.lengths == features.lengths:
        return blocks
    edges, wanted = (np.cumsum([0, *each.lengths]).tolist() for each in (blocks, features))
    if edges[-1] != wanted[-1]:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {wanted[-1]} rows and {subject} has "
            f"{edges[-1]}."
        )
    graph, cut, joined = dict(blocks.graph), new_name("cut"), new_name("join")
    for number, (start, stop) in enumerate(itertools.pairwise(wanted)):
        first = min(int(np.searchsorted(edges, start, side="right")), len(blocks.keys)) - 1
        pieces = []
        for source in range(first, max(int(np.searchsorted(edges, stop)), first + 1)):
            rows = slice(max(start - edges[source], 0), stop - edges[source])
            pieces.append(add_task(graph, (cut, number, source), _take, refer_to(blocks.keys[source]), rows))
        add_task(graph, (joined, number), _join, *pieces)
    return Blocks(graph, [(joined, number) for number in range(len(features.keys))], features.lengths)


def _is_pandas(block: Any) -> bool:
    return libraries.is_pandas_series(block) or libraries.is_pandas_dataframe(block)


def _length(block: Any) -> int:
    return block.shape[0]


def _take(block: Any, rows: slice) -> Any:
    return block.iloc[rows] if _is_pandas(block) else block[rows]


def _join(*pieces: Any) -> Any:
    if _is_pandas(pieces[0]):
        return libraries.get_pandas().concat(pieces)
    return (np.ma if any(map(np.ma.isMaskedArray, pieces)) else np).concatenate(pieces)
