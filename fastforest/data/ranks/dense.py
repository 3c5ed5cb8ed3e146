"""A dense matrix to the table of ranks that trees grow on. It is made once for a whole forest.

Threads rank blocks of columns, and pack each block by itself. The blocks' rows are then joined end to end.
"""

import threading
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from fastforest.data.ranks.columns import RankBuffers, rank_block
from fastforest.data.ranks.keys import TILE_COLUMNS, TILE_ROWS, sum_keys
from fastforest.data.ranks.packing import MAX_FIELD_BITS, copy_by_column, pack_rows
from fastforest.data.ranks.table import LINE_BYTES, SHORT_ROW, SPARE_BYTES, Ranks
from fastforest.data.schema import Schema
from fastforest.jit.decorators import address_of, frozen
from fastforest.jit.pointers import Strided
from fastforest.jit.threads import count_threads, map_threads, row_blocks

_BLOCK_CELLS = 1 << 20  # Columns are ranked in blocks of about this size.
_COLUMNS_TOGETHER = 2  # One pass over a long table reads this many columns.
_THREAD_CELLS = 1 << 15  # A thread is worth starting for this many cells.
_PACKED_ROWS = 256
_MAX_SHIFTED_BITS = 25  # A wider rank must start at a byte, since the search reads it from four.
_CACHE_BYTES = 1 << 19  # A table of this size stays in a core's own cache.
_CACHED_ROWS = 512  # A node of this size finds its rows in the cache, since its parent has just read them.
_BY_COLUMN_DIVISOR = 32  # A node reads the copy by column if it holds at least 1/32 of the rows.


class _Packed(NamedTuple):
    """Rows of ranks."""

    table: np.ndarray  # with `SPARE_BYTES` at the end
    row_bytes: int
    widths: list[int]  # the bits that each column takes


class _ThreadBuffers(threading.local):
    """Each thread runs `__init__` at its first use. Allocating the buffers for each block is slow."""

    def __init__(self, n_rows: int, blocks: list[range]) -> None:
        self.own = RankBuffers.for_blocks(n_rows, max(map(len, blocks)))


def checksum(matrix: np.ndarray, n_jobs: int | None = None, schema: Schema | None = None) -> int:
    """`rank_columns(...).checksum`, without the ranking. Given a schema, it too refuses infinity."""

    def add_up(rows: slice) -> tuple[int, bool]:
        tile = np.empty(TILE_ROWS * TILE_COLUMNS, np.int64)
        return sum_keys(Strided.of(matrix), rows.start, rows.stop, matrix.shape[1], tile)

    least = 4 * _THREAD_CELLS // max(matrix.shape[1], 1) + 1
    return _total(
        map_threads(add_up, row_blocks(len(matrix), n_jobs, least=least, most=8 * least), n_jobs), matrix, schema
    )


def _total(sums: list[tuple[int, bool]], matrix: np.ndarray, schema: Schema | None) -> int:
    if schema is not None and any(has_infinity for _, has_infinity in sums):
        schema.refuse_infinity(matrix)
    return sum(part for part, _ in sums) % 2**64


def rank_columns(matrix: np.ndarray, schema: Schema, n_jobs: int | None) -> Ranks:
    lowest, highest = np.empty((2, matrix.shape[1]), np.int32)
    (ranks, row_bytes, widths), total = _by_row(matrix, schema, lowest, highest, n_jobs)
    # A constant column takes no bits, and must not lie past the row's end.
    starts = [start if width else 0 for start, width in zip(accumulate(widths, initial=0), widths, strict=False)]
    masks = [(1 << span.bit_length()) - 1 for span in (highest - lowest).tolist()]
    fields = np.array([[start >> 3 for start in starts], [start & 7 for start in starts], masks], np.int32)
    table = Ranks(
        by_row=ranks,
        row_bytes=row_bytes,
        offsets=fields[0],
        shifts=fields[1],
        masks=fields[2],
        rank_offsets=lowest,
        highest=highest,
        cached_rows=_CACHED_ROWS if len(ranks) > _CACHE_BYTES else len(matrix),
        checksum=total,
    )
    return _with_columns(table, fields, n_jobs) if row_bytes > SHORT_ROW and len(ranks) > 4 * _CACHE_BYTES else table


def _by_row(
    matrix: np.ndarray, schema: Schema, lowest: np.ndarray, highest: np.ndarray, n_jobs: int | None
) -> tuple[_Packed, int]:
    """The table and the checksum. This sets each column's lowest and highest rank."""
    parts, sums = zip(*_rank_blocks(matrix, frozen(schema.n_levels), lowest, highest, n_jobs), strict=True)
    total = _total(list(sums), matrix, schema)
    if len(parts) == 1:
        return parts[0], total
    sources = [
        (address_of(part.table) + bit // 8, part.row_bytes, min(MAX_FIELD_BITS, sum(part.widths) - bit))
        for part in parts
        for bit in range(0, sum(part.widths), MAX_FIELD_BITS)
    ]
    return _Packed(*_pack(sources, len(matrix), n_jobs), [width for part in parts for width in part.widths]), total


def _rank_blocks(
    matrix: np.ndarray, n_levels: np.ndarray, lowest: np.ndarray, highest: np.ndarray, n_jobs: int | None
) -> list[tuple[_Packed, tuple[int, bool]]]:
    """Each block's ranks, and what `rank_block` returns. The buffers are freed before the blocks are joined."""
    n_rows, blocks = len(matrix), _column_blocks(matrix.shape, n_jobs)
    buffers, takes_bytes = _ThreadBuffers(n_rows, blocks), max(n_rows, n_levels.max()) >> _MAX_SHIFTED_BITS

    def rank(columns: range) -> tuple[_Packed, tuple[int, bool]]:
        sums = rank_block(Strided.of(matrix), columns.start, columns.stop, n_levels, buffers.own, lowest, highest)
        spans = highest[columns.start : columns.stop] - lowest[columns.start : columns.stop]
        widths = [span.bit_length() + 7 & -8 if takes_bytes else span.bit_length() for span in spans.tolist()]
        address, step = address_of(buffers.own.ranks), buffers.own.ranks.strides[0]
        sources = [(address + place * step, 4, width) for place, width in enumerate(widths)]
        return _Packed(*_pack(sources, n_rows, 1), widths), sums

    return map_threads(rank, blocks, n_jobs)


def _column_blocks(shape: tuple[int, int], n_jobs: int | None) -> list[range]:
    n_rows, n_columns = shape
    n_threads = min(count_threads(n_jobs), n_rows * n_columns // _THREAD_CELLS + 1)
    # Each block is one pass over the rows. So it takes two columns, if all threads' buffers stay smaller than X.
    n_cells = max(_BLOCK_CELLS, n_rows * min(n_columns // (4 * n_threads), _COLUMNS_TOGETHER))
    n_cells = n_cells - n_cells % (TILE_COLUMNS * n_rows) or n_cells  # Each tile of columns is a pass too.
    n_blocks = min(n_threads * -(-n_rows * n_columns // (n_cells * n_threads)), n_columns)
    edges = [n_columns * block // n_blocks for block in range(n_blocks + 1)]
    return list(map(range, edges, edges[1:]))


def _pack(sources: list[tuple[int, int, int]], n_rows: int, n_jobs: int | None) -> tuple[np.ndarray, int]:
    """A table of these fields end to end, and the bytes of its rows. Each is its address, its step and its bits."""
    starts = list(accumulate((n_bits for _, _, n_bits in sources), initial=0))
    row_bytes = max((starts.pop() + 7) // 8, 1)
    if 0.9 * (whole := 1 << (row_bytes - 1).bit_length()) < row_bytes <= LINE_BYTES:
        row_bytes = whole  # No row then lies in two cache lines.
    fields = np.array([(*source, start) for source, start in zip(sources, starts, strict=True)], np.int64).reshape(
        -1, 4
    )
    memory = np.zeros(n_rows * row_bytes + SPARE_BYTES + LINE_BYTES, np.uint8)
    table = memory[-address_of(memory) % LINE_BYTES :][: len(memory) - LINE_BYTES]

    def pack(rows: slice) -> None:
        pack_rows(fields, rows.start, rows.stop, table, row_bytes, np.empty(_PACKED_ROWS, np.int64))

    if n_jobs == 1 or row_bytes < 8:  # Threads would write over each other's short rows.
        pack(slice(0, n_rows))
    else:
        least = _BLOCK_CELLS // row_bytes + 1
        map_threads(pack, row_blocks(n_rows, n_jobs, least=least, most=8 * least), n_jobs)
    return table, row_bytes


def _with_columns(table: Ranks, fields: np.ndarray, n_jobs: int | None) -> Ranks:
    n_rows, sizes = (len(table.by_row) - SPARE_BYTES) // table.row_bytes, (np.frexp(table.masks)[1] + 7) // 8
    edges = np.cumsum(np.append(0, sizes), dtype=np.int64) * n_rows
    if edges[-1] >= 1 << 31:  # The search addresses this copy with 32-bit integers.
        return table
    by_column, starts = np.zeros(edges[-1] + SPARE_BYTES, np.uint8), edges[:-1].astype(np.int32)

    def copy(rows: slice) -> None:
        copy_by_column(table.by_row, table.row_bytes, fields, rows.start, rows.stop, by_column, starts, sizes)

    map_threads(copy, row_blocks(n_rows, n_jobs), n_jobs)
    least_rows = max(n_rows // _BY_COLUMN_DIVISOR, _CACHED_ROWS)
    return table._replace(
        by_column=by_column, column_starts=starts, column_sizes=sizes, least_rows_by_column=least_rows
    )
