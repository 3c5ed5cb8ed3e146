"""The arrays of many trees, stored end to end under each name, so that a small tree costs little."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from fastforest.io.storage.errors import is_count, require
from fastforest.io.storage.values import ArraySink, ArraySource
from fastforest.tree.fields import Arrays

BLOCK_ITEMS = 1 << 18  # This bounds what saving copies at a time, and keeps a table's codes short.


def blocks(sizes: Sequence[int], kinds: Sequence[Any]) -> Iterator[slice]:
    """Runs of neighbours that are of one kind, and together not much larger than `BLOCK_ITEMS`."""
    start = total = 0
    for stop, size in enumerate(sizes, 1):
        total += size
        if stop == len(sizes) or kinds[stop] != kinds[start] or total >= BLOCK_ITEMS:
            yield slice(start, stop)
            start, total = stop, 0


def write_ragged(records: Sequence[Arrays], types: Mapping[str, Any], sink: ArraySink) -> dict[str, Any]:
    """A name whose arrays are all empty or absent is left out."""
    entry = {}
    for name, dtype in types.items():
        parts = [np.asarray(record.get(name, ()), dtype).ravel() for record in records]
        if any(lengths := list(map(len, parts))):
            entry[name] = {"lengths": lengths, "items": sink.put(np.concatenate(parts))}
    return entry


def read_ragged(entry: dict[str, Any], types: Mapping[str, Any], source: ArraySource) -> list[Arrays]:
    """The records, each with every name, as flat read-only views."""
    count = len(next(iter(entry.values()))["lengths"]) if entry else 0
    columns = []
    for name, dtype in types.items():
        lengths = entry[name]["lengths"] if name in entry else [0] * count
        items = source.get(entry[name]["items"], dtype) if name in entry else np.empty(0, dtype)
        is_valid = len(lengths) == count and all(map(is_count, lengths)) and sum(lengths) == len(items)
        require(is_valid, f"the lengths of {name} do not add up")
        items.flags.writeable = False
        columns.append([items[start:stop] for start, stop in pairwise(accumulate(lengths, initial=0))])
    return [dict(zip(types, arrays, strict=True)) for arrays in zip(*columns, strict=True)]
