"""Quantile regression forests (Meinshausen 2006): quantiles of the targets that the leaves have kept."""

from typing import Any

import numpy as np

from fastforest.data.schema import Matrix
from fastforest.jit.decorators import address_of, frozen, kernel
from fastforest.jit.pointers import bare, pointer_at
from fastforest.jit.threads import map_threads
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.forest_table import Masks
from fastforest.predict.sparse_sums import ADD_STEPS, SparseSums, add, drain, new_sums
from fastforest.tree.batches import CALL_STEPS, by_rows, short_blocks
from fastforest.tree.leaves.rows import LeafTargets

_BLOCK_CELLS = 1 << 21  # the rows times trees whose leaves a thread holds at a time, when predicting
_NO_LEAF = -1  # for a tree that a row does not take
_SLACK = 1 - 1e-12  # Fractions that add up to a quantile exactly may round to just below it.


def read_quantiles(quantiles: Any) -> np.ndarray:
    """A user's quantile levels as an array of floats, checked."""
    levels = np.asarray(quantiles)
    if (
        levels.dtype.kind not in "iuf"
        or levels.ndim > 1
        or not levels.size
        or not np.all((levels >= 0) & (levels <= 1))
    ):
        raise ValueError(f"quantiles must be a number from 0 to 1, or a list of such numbers, not {quantiles!r}.")
    return levels.astype(np.float64)


def predict_quantiles(
    ensemble: Ensemble,
    kept: list[LeafTargets],
    matrix: Matrix,
    levels: np.ndarray,
    n_jobs: int | None,
    masks: Masks | None = None,
) -> np.ndarray:
    """The quantiles as (rows, outputs, *levels.shape), without the axis of a single output.

    With `masks`, a row takes only some of the trees, and gets NaN if it takes none.
    """
    kept, matrix, order = _on_one_scale(kept), by_rows(matrix), np.argsort(levels, axis=None)
    rising, values, n_rows = frozen(levels.ravel()[order]), kept[0].values, matrix.shape[0]
    tables = [
        frozen(
            [list(map(address_of, (each.starts, each.ranks[output], each.weight_fractions))) for each in kept], np.intp
        )
        for output in range(len(values))
    ]
    found = np.empty((len(values), n_rows, levels.size))

    def predict_block(rows: slice) -> None:
        leaves, scratch = ensemble.ends(matrix[rows], 1), new_sums(values.shape[1])
        if masks is not None:
            leaves[masks(rows).T == 0] = _NO_LEAF
        for output, table in enumerate(tables):
            _find_quantiles(table, frozen(leaves), values[output], rising, scratch, found[output, rows])

    # A row meets at most all the entries of each tree. Only a large batch is worth the pass that finds a closer bound.
    entry_steps, row_entries = ADD_STEPS * len(values), sum(len(each.weight_fractions) for each in kept)
    if n_rows * row_entries * entry_steps > CALL_STEPS:
        row_entries = sum(int(np.diff(each.starts).max()) for each in kept)
    most = max(_BLOCK_CELLS // len(kept), 64)
    map_threads(predict_block, short_blocks(n_rows, n_jobs, row_entries * entry_steps, least=64, most=most), n_jobs)
    found = found.transpose(1, 0, 2).take(np.argsort(order).reshape(levels.shape), axis=2)
    return found[:, 0] if len(values) == 1 else found


def _on_one_scale(kept: list[LeafTargets]) -> list[LeafTargets]:
    """The same, contiguous and with one `values`: the trees of a merged or warm-started forest bring several."""
    scales = {id(each.values): each.values for each in kept}
    values = frozen(kept[0].values if len(scales) == 1 else np.sort(np.hstack(list(scales.values())), axis=1))
    if len(scales) > 1:
        moves = {key: np.array(list(map(np.searchsorted, values, old)), np.int32) for key, old in scales.items()}
        kept = [each._replace(ranks=np.take_along_axis(moves[id(each.values)], each.ranks, axis=1)) for each in kept]
    return [LeafTargets(*map(np.ascontiguousarray, each[:3]), values) for each in kept]  # type: ignore[call-arg]


@kernel
def _find_quantiles(
    forest: np.ndarray, leaves: np.ndarray, values: np.ndarray, levels: np.ndarray, scratch: SparseSums, out: np.ndarray
) -> None:
    """For each row of `leaves`, the least of the `values` at which the cumulative weight reaches each rising level.

    `forest` has the addresses of each tree's starts, ranks and weight fractions.
    """
    sums = bare(scratch)
    for row in range(len(leaves)):
        for tree in range(len(forest)):
            if leaves[row, tree] == _NO_LEAF:
                continue
            starts, ranks = pointer_at(forest[tree, 0], np.int32), pointer_at(forest[tree, 1], np.int32)
            for entry in range(starts[leaves[row, tree]], starts[leaves[row, tree] + 1]):
                add(sums, ranks[entry], pointer_at(forest[tree, 2], np.float64)[entry])
        n, cumulative = drain(sums), sums.amounts
        for i in range(1, n):
            cumulative[i] += cumulative[i - 1]
        i = 0
        for column in range(len(levels)):
            # Level 1 is the highest value, however light that is.
            while i < n - 1 and (levels[column] == 1 or cumulative[i] < levels[column] * cumulative[n - 1] * _SLACK):
                i += 1
            out[row, column] = values[sums.places[i]] if n else np.nan
