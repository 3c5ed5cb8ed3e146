"""A dense matrix to the table of ranks that trees grow on. It is made once for a whole forest."""

from typing import NamedTuple

import numpy as np

from fastforest.data.schema import Schema
from fastforest.kernels.jit import frozen
from fastforest.kernels.lanes import LANES
from fastforest.kernels.memory import Strided
from fastforest.kernels.ranking import count_ranks, encode_columns, scatter_ranks
from fastforest.threads import count_threads, map_threads, row_blocks

_BLOCK_CELLS = 1 << 20  # columns are ranked in blocks of about this size
_THREAD_CELLS = 1 << 15


class Ranks(NamedTuple):
    """See `kernels.splits.ranked.RankTable`. A level's rank is its code plus 1."""

    ranks: np.ndarray
    row_bytes: int
    offsets: np.ndarray
    masks: np.ndarray
    checksum: int  # of the values, whatever their layout and float type


def _column_blocks(shape: tuple[int, int], n_jobs: int | None) -> list[range]:
    n_rows, n_columns = shape
    n_threads = min(count_threads(n_jobs), n_rows * n_columns // _THREAD_CELLS + 1)
    n_blocks = min(n_threads * -(-n_rows * n_columns // (_BLOCK_CELLS * n_threads)), n_columns)
    edges = [n_columns * block // n_blocks for block in range(n_blocks + 1)]
    return list(map(range, edges, edges[1:]))


def _encode(matrix: np.ndarray, columns: range) -> tuple[np.ndarray, int, bool, bool]:
    words = np.empty((len(columns), len(matrix)), np.int64)
    return words, *encode_columns(Strided.of(matrix), columns.start, len(matrix).bit_length(), words)


def checksum(matrix: np.ndarray, n_jobs: int | None = None) -> int:
    """`rank_columns(...).checksum`, without the ranking."""
    return (
        sum(map_threads(lambda columns: _encode(matrix, columns)[1], _column_blocks(matrix.shape, n_jobs), n_jobs))
        % 2**64
    )


def rank_columns(matrix: np.ndarray, schema: Schema, n_jobs: int | None) -> Ranks:
    n_rows = len(matrix)
    row_bits = n_rows.bit_length()

    def rank_block(columns: range) -> tuple[np.ndarray, np.ndarray, int]:
        words, total, has_infinity, is_rounded = _encode(matrix, columns)
        if has_infinity:
            schema.refuse_infinity(matrix)
        words.sort(axis=1)
        highest = np.empty(len(columns), np.int64)
        count_ranks(words, row_bits, highest)
        if is_rounded and len(tied := np.flatnonzero(highest < n_rows)):
            words[tied], highest[tied] = _settle_ties(matrix, columns.start + tied, words[tied], row_bits)
        for place in np.flatnonzero(schema.n_levels[columns.start : columns.stop]):
            ranks = np.nan_to_num(matrix[:, columns[place]], nan=-1).astype(np.int64) + 1
            words[place], highest[place] = ranks << row_bits | np.arange(n_rows), ranks.max()
        widths = 1 + (highest >> 8 > 0) + (highest >> 16 > 0) + (highest >> 24 > 0)
        part = np.empty((n_rows, widths.sum()), np.uint8)
        scatter_ranks(words, row_bits, widths, part)
        return part, widths, total

    parts, widths_by_block, totals = zip(
        *map_threads(rank_block, _column_blocks(matrix.shape, n_jobs), n_jobs), strict=True
    )
    widths = np.concatenate(widths_by_block)
    row_bytes = int(widths.sum())
    ranks = np.zeros(n_rows * row_bytes + LANES, np.uint8)
    table = ranks[:-LANES].reshape(n_rows, row_bytes)
    blocks = row_blocks(n_rows, n_jobs, least=_BLOCK_CELLS // row_bytes + 1, most=_BLOCK_CELLS // row_bytes + 256)
    map_threads(lambda rows: np.concatenate([part[rows] for part in parts], axis=1, out=table[rows]), blocks, n_jobs)
    offsets, masks = np.cumsum(widths) - widths, np.minimum((1 << 8 * widths) - 1, 2**31 - 1)
    return Ranks(frozen(ranks), row_bytes, frozen(offsets, np.int32), frozen(masks, np.int32), sum(totals) % 2**64)


def _settle_ties(
    matrix: np.ndarray, columns: np.ndarray, words: np.ndarray, row_bits: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rank again by the full values: float64 loses its last bits to the row's number in a word.

    The rows are all but sorted already, which a stable sort finishes in about one pass.
    """
    rows = words & (1 << row_bits) - 1
    values = np.fmax(matrix[rows, columns[:, None]], -np.inf)  # NaN becomes the lowest value
    if (values[:, 1:] < values[:, :-1]).any():
        order = np.argsort(values, axis=1, kind="stable")
        rows, values = np.take_along_axis(rows, order, axis=1), np.take_along_axis(values, order, axis=1)
    ranks = np.cumsum(np.column_stack([values[:, 0] > -np.inf, values[:, 1:] > values[:, :-1]]), axis=1)
    return ranks << row_bits | rows, ranks[:, -1]
