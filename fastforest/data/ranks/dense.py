"""A dense matrix to the table of ranks that trees grow on. It is made once for a whole forest."""

import threading
from typing import NamedTuple

import numpy as np

from fastforest.data.ranks.kernels import (
    DIGIT_BITS,
    MISSING_KEY,
    SLOT_BITS,
    copy_by_column,
    encode_columns,
    find_distinct,
    rank_words,
    write_ranks,
)
from fastforest.data.ranks.table import SHORT_ROW, SPARE_BYTES, Ranks
from fastforest.data.schema import Schema
from fastforest.jit.pointers import Strided
from fastforest.jit.threads import count_threads, map_threads, row_blocks

_BLOCK_CELLS = 1 << 20  # Columns are ranked in blocks of about this size.
_COLUMNS_TOGETHER = 2  # One pass over a long table reads this many columns.
_THREAD_CELLS = 1 << 15  # A thread is worth starting for this many cells.
_MIN_BLOCK_CELLS = 1 << 12  # Smaller blocks would cost more in calls than they save in memory.
_HASHED_ROWS = 4096  # A shorter column is sorted in less time than it takes to clear a hash table.
_CACHE_BYTES = 1 << 19  # A table of this size stays in a core's own cache.
_CACHED_ROWS = 512  # A node of this size finds its rows in the cache, since its parent has just read them.
_BY_COLUMN_DIVISOR = 32  # A node reads the copy by column if it holds at least 1/32 of the rows.
_UNUSED_KEY = np.iinfo(np.int64).max


class _RankedColumns(NamedTuple):
    """The ranks of some columns."""

    columns: np.ndarray
    fields: np.ndarray  # each column's lowest rank, first bit and width
    table: np.ndarray


def _column_blocks(shape: tuple[int, int], n_jobs: int | None, n_cells: int = _BLOCK_CELLS) -> list[range]:
    n_rows, n_columns = shape
    n_threads = min(count_threads(n_jobs), n_rows * n_columns // _THREAD_CELLS + 1)
    n_blocks = min(n_threads * -(-n_rows * n_columns // (n_cells * n_threads)), n_columns)
    edges = [n_columns * block // n_blocks for block in range(n_blocks + 1)]
    return list(map(range, edges, edges[1:]))


class _ThreadBuffer(threading.local):
    """Each thread's words for a block of columns, and a spare column. Allocating them for each block is slow."""

    def __init__(self, n_rows: int, blocks: list[range]) -> None:
        self.words = np.empty((max(map(len, blocks)) + 1, n_rows), np.int64)  # Each thread runs this at its first use.


def _encode(matrix: np.ndarray, columns: range, schema: Schema | None, buffer: _ThreadBuffer) -> tuple[np.ndarray, int]:
    keys = buffer.words[: len(columns)]
    total, has_infinity = encode_columns(Strided.of(matrix), columns.start, keys)
    if has_infinity and schema is not None:
        schema.refuse_infinity(matrix)
    return keys, total


def checksum(matrix: np.ndarray, n_jobs: int | None = None, schema: Schema | None = None) -> int:
    """`rank_columns(...).checksum`, without the ranking. Given a schema, it too refuses infinity."""
    n_cells = min(max(8 * len(matrix), _THREAD_CELLS), _BLOCK_CELLS, max(matrix.size // 64, _MIN_BLOCK_CELLS))
    blocks = _column_blocks(matrix.shape, n_jobs, n_cells)
    buffer = _ThreadBuffer(len(matrix), blocks)
    return sum(map_threads(lambda columns: _encode(matrix, columns, schema, buffer)[1], blocks, n_jobs)) % 2**64


def rank_columns(matrix: np.ndarray, schema: Schema, n_jobs: int | None) -> Ranks:
    ranks, row_bytes, fields, total = _by_row(matrix, schema, n_jobs)
    cached_rows = _CACHED_ROWS if len(ranks) > _CACHE_BYTES else len(matrix)
    table = Ranks(
        by_row=ranks,
        row_bytes=row_bytes,
        offsets=fields[0],
        shifts=fields[1],
        masks=fields[2],
        rank_offsets=fields[3],
        highest=fields[4],
        cached_rows=cached_rows,
        checksum=total,
    )
    return _with_columns(table, fields, n_jobs) if row_bytes > SHORT_ROW and len(ranks) > 4 * _CACHE_BYTES else table


def _by_row(matrix: np.ndarray, schema: Schema, n_jobs: int | None) -> tuple[np.ndarray, int, np.ndarray, int]:
    """The table, the bytes of its rows, its columns' offsets, shifts, masks and lowest ranks, and the checksum."""
    n_rows, n_columns = matrix.shape
    ranked = _rank_blocks(matrix, schema, n_jobs)
    parts = [part for block_parts, _ in ranked for part in block_parts]
    fields, row_bytes = np.empty((5, n_columns), np.int32), 0
    for part in parts:
        lowest, starts, widths, highest = part.fields.T
        fields[:, part.columns] = (
            (row_bytes + starts // 8) * (widths > 0),
            starts % 8,
            (1 << widths) - 1,
            lowest,
            highest,
        )
        row_bytes += part.table.shape[1]
    ranks = np.zeros(n_rows * row_bytes + SPARE_BYTES, np.uint8)
    table = ranks[:-SPARE_BYTES].reshape(n_rows, row_bytes)
    blocks = row_blocks(n_rows, n_jobs, least=_BLOCK_CELLS // row_bytes + 1, most=_BLOCK_CELLS // row_bytes + 256)
    map_threads(lambda rows: np.concatenate([p.table[rows] for p in parts], axis=1, out=table[rows]), blocks, n_jobs)
    return ranks, row_bytes, fields, sum(total for _, total in ranked) % 2**64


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


def _rank_blocks(matrix: np.ndarray, schema: Schema, n_jobs: int | None) -> list[tuple[list[_RankedColumns], int]]:
    # Each block is one pass over the rows. So it takes two columns, if all threads' words stay smaller than X.
    n_together = min(matrix.shape[1] // (3 * count_threads(n_jobs)), _COLUMNS_TOGETHER)
    blocks = _column_blocks(matrix.shape, n_jobs, max(_BLOCK_CELLS, n_together * len(matrix)))
    buffer = _ThreadBuffer(len(matrix), blocks)
    return map_threads(lambda block: _rank_block(matrix, schema, block, buffer), blocks, n_jobs)


def _rank_block(
    matrix: np.ndarray, schema: Schema, block: range, buffer: _ThreadBuffer
) -> tuple[list[_RankedColumns], int]:
    n_rows, columns = len(matrix), np.array(block)
    row_bits = n_rows.bit_length()
    words, total = _encode(matrix, block, schema, buffer)
    capacity = min(n_rows // 8, 1 << SLOT_BITS - 3) if n_rows >= _HASHED_ROWS else 0
    distinct, counts = np.full((len(block), capacity), _UNUSED_KEY), np.empty(len(block), np.int64)
    is_rounded = find_distinct(words, row_bits, np.empty(1 << SLOT_BITS, np.int16), distinct, counts)

    parts, n_few = [], np.count_nonzero(is_few := counts >= 0)
    if n_few:
        few = _rows_of(is_few)
        lookups, lowest, highest = _rank_distinct(distinct[few], counts[few], schema.n_levels[columns[few]])
        parts.append(_write(columns[few], words[few], row_bits, lookups, lowest, highest))
    if n_few < len(block):
        many = _rows_of(~is_few)
        words = words[many]
        rank_words(words, row_bits, buffer.words[-1:], np.empty(2 << DIGIT_BITS, np.int32))
        _correct_ranks(matrix, columns[many], words, schema.n_levels[columns[many]], is_rounded)
        lowest, highest = words[:, 0] >> row_bits, words[:, -1] >> row_bits
        parts.append(_write(columns[many], words, row_bits, np.empty((0, 0), np.int64), lowest, highest))
    return parts, total


def _rows_of(mask: np.ndarray) -> np.ndarray | slice:
    """An index that does not copy when it takes everything."""
    return slice(None) if np.count_nonzero(mask) == len(mask) else mask


def _rank_distinct(keys: np.ndarray, counts: np.ndarray, n_levels: np.ndarray) -> tuple[np.ndarray, ...]:
    """The rank of each distinct key, and each column's lowest and highest."""
    keys = keys[:, : counts.max()]
    is_missing, is_used = keys == MISSING_KEY, keys != _UNUSED_KEY
    ranks = keys.argsort(axis=1).argsort(axis=1) + ~is_missing.any(axis=1, keepdims=True)
    is_level = (n_levels > 0)[:, None] & is_used & ~is_missing
    # For a category, the key is the float64 level code, viewed as an integer.
    ranks[is_level] = keys[is_level].view(np.float64) + 1
    return ranks, ranks.min(axis=1, where=is_used, initial=_UNUSED_KEY), ranks.max(axis=1, where=is_used, initial=0)


def _correct_ranks(
    matrix: np.ndarray, columns: np.ndarray, words: np.ndarray, n_levels: np.ndarray, is_rounded: bool
) -> None:
    """Correct the sorted words of columns whose keys were rounded, and of those with levels."""
    row_bits = len(matrix).bit_length()
    if is_rounded and len(tied := np.flatnonzero(words[:, -1] >> row_bits < len(matrix))):
        words[tied] = _rerank_ties(matrix, columns[tied], words[tied], row_bits)
    for place in np.flatnonzero(n_levels):
        rows = words[place] & (1 << row_bits) - 1
        words[place] = np.nan_to_num(matrix[rows, columns[place]], nan=-1).astype(np.int64) + 1 << row_bits | rows


def _write(
    columns: np.ndarray, words: np.ndarray, row_bits: int, lookups: np.ndarray, lowest: np.ndarray, highest: np.ndarray
) -> _RankedColumns:
    widths = np.frexp(highest - lowest)[1].astype(np.int64)
    reserved = np.full_like(widths, 32) if widths.max() > 25 else widths  # A field must lie within four bytes.
    ends = reserved.cumsum()
    fields = np.array([lowest, ends - reserved, widths, highest], np.int64).T.copy()
    n_rows, row_bytes = words.shape[1], max((int(ends[-1]) + 7) // 8, 1)
    table = np.zeros(n_rows * row_bytes + SPARE_BYTES, np.uint8)[:-SPARE_BYTES].reshape(n_rows, row_bytes)
    write_ranks(words, row_bits, lookups, fields, table)
    return _RankedColumns(columns, fields, table)


def _rerank_ties(matrix: np.ndarray, columns: np.ndarray, words: np.ndarray, row_bits: int) -> np.ndarray:
    """Rank again by the full values: float64 loses its last bits to the row's number in a word.

    The rows are all but sorted already, which a stable sort finishes in about one pass.
    """
    rows = words & (1 << row_bits) - 1
    values = np.fmax(matrix[rows, columns[:, None]], -np.inf)  # NaN becomes the lowest value.
    if (values[:, 1:] < values[:, :-1]).any():
        order = np.argsort(values, axis=1, kind="stable")
        rows, values = np.take_along_axis(rows, order, axis=1), np.take_along_axis(values, order, axis=1)
    ranks = np.concatenate([values[:, :1] > -np.inf, values[:, 1:] > values[:, :-1]], axis=1).cumsum(axis=1)
    return ranks << row_bits | rows
