"""A dense matrix to the table of ranks that trees grow on. It is made once for a whole forest."""

from typing import NamedTuple

import numpy as np

from fastforest.data.rank_table import SHORT_ROW, SPARE_BYTES, RankColumns, RankTable
from fastforest.data.ranking import (
    DIGIT_BITS,
    MISSING_CODE,
    SLOT_BITS,
    copy_by_column,
    encode_columns,
    find_distinct,
    rank_words,
    write_ranks,
)
from fastforest.data.schema import Schema
from fastforest.jit.decorators import frozen
from fastforest.jit.pointers import Strided
from fastforest.jit.threads import count_threads, map_threads, row_blocks

_BLOCK_CELLS = 1 << 20  # columns are ranked in blocks of about this size
_THREAD_CELLS = 1 << 15
_LEAST_CELLS = 1 << 12  # smaller blocks would cost more in calls than they save in memory
_HASHED_ROWS = 4096  # shorter columns are sorted sooner than a hash table is cleared
_CACHE_BYTES = 1 << 19  # a table of this size stays in a core's own cache
_CACHED_ROWS = 512  # and so do the rows that a node of this size has from its parent
_COLUMN_SHARE = 32  # a node reads by column if it has one row in so many
_NO_COLUMNS = RankColumns(np.empty(0, np.uint8), np.empty(0, np.int32), np.empty(0, np.int32), 1 << 62)
_LAST_CODE = np.iinfo(np.int64).max


class Ranks(NamedTuple):
    """See `kernels.splits.ranked.RankTable`. A level's rank is its code plus 1."""

    ranks: np.ndarray
    row_bytes: int
    offsets: np.ndarray
    shifts: np.ndarray
    masks: np.ndarray
    lowest: np.ndarray
    by_column: RankColumns
    checksum: int  # of the values, whatever their layout and float type

    def table(self, matrix: np.ndarray) -> RankTable:
        """Its arrays are read-only, as they are when joblib maps them into another process."""
        by_column = RankColumns._make([*map(frozen, self.by_column[:3]), self.by_column.least_rows])
        return RankTable(
            frozen(self.ranks),
            self.row_bytes,
            frozen(self.offsets),
            frozen(self.shifts),
            frozen(self.masks),
            frozen(self.lowest),
            by_column,
            cached_rows=_CACHED_ROWS if len(self.ranks) > _CACHE_BYTES else len(matrix),
            n_features=matrix.shape[1],
            matrix=Strided.of(matrix),
        )


class _Part(NamedTuple):
    """The ranks of some columns."""

    columns: np.ndarray
    fields: np.ndarray  # as for `write_ranks`
    table: np.ndarray


def _column_blocks(shape: tuple[int, int], n_jobs: int | None, n_cells: int = _BLOCK_CELLS) -> list[range]:
    n_rows, n_columns = shape
    n_threads = min(count_threads(n_jobs), n_rows * n_columns // _THREAD_CELLS + 1)
    n_blocks = min(n_threads * -(-n_rows * n_columns // (n_cells * n_threads)), n_columns)
    edges = [n_columns * block // n_blocks for block in range(n_blocks + 1)]
    return list(map(range, edges, edges[1:]))


def _encode(matrix: np.ndarray, columns: range, schema: Schema | None) -> tuple[np.ndarray, int]:
    codes = np.empty((len(columns), len(matrix)), np.int64)
    total, has_infinity = encode_columns(Strided.of(matrix), columns.start, codes)
    if has_infinity and schema is not None:
        schema.refuse_infinity(matrix)
    return codes, total


def checksum(matrix: np.ndarray, n_jobs: int | None = None, schema: Schema | None = None) -> int:
    """`rank_columns(...).checksum`, without the ranking. Given a schema, it too refuses infinity."""
    n_cells = min(max(8 * len(matrix), _THREAD_CELLS), _BLOCK_CELLS, max(matrix.size // 64, _LEAST_CELLS))
    blocks = _column_blocks(matrix.shape, n_jobs, n_cells)
    return sum(map_threads(lambda columns: _encode(matrix, columns, schema)[1], blocks, n_jobs)) % 2**64


def rank_columns(matrix: np.ndarray, schema: Schema, n_jobs: int | None) -> Ranks:
    ranks, row_bytes, fields, total = _by_row(matrix, schema, n_jobs)
    offsets, shifts, masks, lowest = fields
    return Ranks(ranks, row_bytes, offsets, shifts, masks, lowest, _by_column(ranks, row_bytes, fields, n_jobs), total)


def _by_row(matrix: np.ndarray, schema: Schema, n_jobs: int | None) -> tuple[np.ndarray, int, np.ndarray, int]:
    """The table, the bytes of its rows, its columns' offsets, shifts, masks and lowest ranks, and the checksum."""
    n_rows, n_columns = matrix.shape
    ranked = map_threads(lambda block: _rank_block(matrix, schema, block), _column_blocks(matrix.shape, n_jobs), n_jobs)
    parts = [part for block_parts, _ in ranked for part in block_parts]
    fields, row_bytes = np.empty((4, n_columns), np.int32), 0
    for part in parts:
        lowest, starts, widths = part.fields.T
        fields[:, part.columns] = (row_bytes + starts // 8) * (widths > 0), starts % 8, (1 << widths) - 1, lowest
        row_bytes += part.table.shape[1]
    ranks = np.zeros(n_rows * row_bytes + SPARE_BYTES, np.uint8)
    table = ranks[:-SPARE_BYTES].reshape(n_rows, row_bytes)
    blocks = row_blocks(n_rows, n_jobs, least=_BLOCK_CELLS // row_bytes + 1, most=_BLOCK_CELLS // row_bytes + 256)
    map_threads(lambda rows: np.concatenate([p.table[rows] for p in parts], axis=1, out=table[rows]), blocks, n_jobs)
    return ranks, row_bytes, fields, sum(total for _, total in ranked) % 2**64


def _by_column(ranks: np.ndarray, row_bytes: int, fields: np.ndarray, n_jobs: int | None) -> RankColumns:
    if row_bytes <= SHORT_ROW or len(ranks) <= 4 * _CACHE_BYTES:
        return _NO_COLUMNS
    n_rows, sizes = (len(ranks) - SPARE_BYTES) // row_bytes, (np.frexp(fields[2])[1] + 7) // 8
    edges = np.cumsum(np.append(0, sizes), dtype=np.int64) * n_rows
    if edges[-1] >= 1 << 31:  # past what a lane can address
        return _NO_COLUMNS
    room = np.zeros(edges[-1] + SPARE_BYTES, np.uint8)
    columns = RankColumns(room, edges[:-1].astype(np.int32), sizes, max(n_rows // _COLUMN_SHARE, _CACHED_ROWS))
    blocks = row_blocks(n_rows, n_jobs)
    map_threads(lambda rows: copy_by_column(ranks, row_bytes, fields, rows.start, rows.stop, columns), blocks, n_jobs)
    return columns


def _rank_block(matrix: np.ndarray, schema: Schema, block: range) -> tuple[list[_Part], int]:
    n_rows, columns = len(matrix), np.array(block)
    row_bits = n_rows.bit_length()
    words, total = _encode(matrix, block, schema)
    most = min(n_rows // 8, 1 << SLOT_BITS - 3) if n_rows >= _HASHED_ROWS else 0
    distinct, counts = np.full((len(block), most), _LAST_CODE), np.empty(len(block), np.int64)
    is_rounded = find_distinct(words, row_bits, np.empty(1 << SLOT_BITS, np.int16), distinct, counts)

    parts = []
    if (is_few := counts >= 0).any():
        few = _rows_of(is_few)
        lookups, lowest, highest = _rank_distinct(distinct[few], counts[few], schema.n_levels[columns[few]])
        parts.append(_write(columns[few], words[few], row_bits, lookups, lowest, highest))
    if not is_few.all():
        many = _rows_of(~is_few)
        words = _rank_by_sorting(matrix, columns[many], words[many], schema.n_levels[columns[many]], is_rounded)
        lowest, highest = words[:, 0] >> row_bits, words[:, -1] >> row_bits
        parts.append(_write(columns[many], words, row_bits, np.empty((0, 0), np.int64), lowest, highest))
    return parts, total


def _rows_of(mask: np.ndarray) -> np.ndarray | slice:
    """An index that does not copy when it takes everything."""
    return slice(None) if mask.all() else mask


def _rank_distinct(codes: np.ndarray, counts: np.ndarray, n_levels: np.ndarray) -> tuple[np.ndarray, ...]:
    """The rank of each distinct code, and each column's lowest and highest."""
    codes = codes[:, : counts.max()]
    is_missing, is_used = codes == MISSING_CODE, codes != _LAST_CODE
    ranks = codes.argsort(axis=1).argsort(axis=1) + ~is_missing.any(axis=1, keepdims=True)
    is_level = (n_levels > 0)[:, None] & is_used & ~is_missing
    ranks[is_level] = codes[is_level].view(np.float64) + 1  # the code of a number that is not negative is its bits
    return ranks, ranks.min(axis=1, where=is_used, initial=_LAST_CODE), ranks.max(axis=1, where=is_used, initial=0)


def _rank_by_sorting(
    matrix: np.ndarray, columns: np.ndarray, words: np.ndarray, n_levels: np.ndarray, is_rounded: bool
) -> np.ndarray:
    """Words of ranks, in rising order."""
    row_bits = len(matrix).bit_length()
    rank_words(words, row_bits, np.empty((1, len(matrix)), np.int64), np.empty(1 << DIGIT_BITS, np.int32))
    if is_rounded and len(tied := np.flatnonzero(words[:, -1] >> row_bits < len(matrix))):
        words[tied] = _settle_ties(matrix, columns[tied], words[tied], row_bits)
    for place in np.flatnonzero(n_levels):
        rows = words[place] & (1 << row_bits) - 1
        words[place] = np.nan_to_num(matrix[rows, columns[place]], nan=-1).astype(np.int64) + 1 << row_bits | rows
    return words


def _write(
    columns: np.ndarray, words: np.ndarray, row_bits: int, lookups: np.ndarray, lowest: np.ndarray, highest: np.ndarray
) -> _Part:
    widths = np.frexp(highest - lowest)[1].astype(np.int64)
    room = np.full_like(widths, 32) if widths.max() > 25 else widths  # four bytes must hold a field from any bit on
    fields = np.column_stack([lowest, np.cumsum(room) - room, widths])
    table = np.zeros((words.shape[1], max((room.sum() + 7) // 8, 1)), np.uint8)
    write_ranks(words, row_bits, lookups, fields, table)
    return _Part(columns, fields, table)


def _settle_ties(matrix: np.ndarray, columns: np.ndarray, words: np.ndarray, row_bits: int) -> np.ndarray:
    """Rank again by the full values: float64 loses its last bits to the row's number in a word.

    The rows are all but sorted already, which a stable sort finishes in about one pass.
    """
    rows = words & (1 << row_bits) - 1
    values = np.fmax(matrix[rows, columns[:, None]], -np.inf)  # NaN becomes the lowest value
    if (values[:, 1:] < values[:, :-1]).any():
        order = np.argsort(values, axis=1, kind="stable")
        rows, values = np.take_along_axis(rows, order, axis=1), np.take_along_axis(values, order, axis=1)
    ranks = np.cumsum(np.column_stack([values[:, 0] > -np.inf, values[:, 1:] > values[:, :-1]]), axis=1)
    return ranks << row_bits | rows
