"""Quantile regression forests (Meinshausen 2006): what the trees keep of their targets, and the quantiles from it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastforest.data.schema import Matrix
from fastforest.jit.decorators import frozen
from fastforest.jit.threads import map_threads, row_blocks
from fastforest.predict.leaf_mates import find_quantiles, group_by_node
from fastforest.predict.predictor import Predictor, by_rows
from fastforest.predict.sparse_sums import new_sums
from fastforest.tree.tree import Tree

_BATCH = 16  # trees whose leaves are held at a time, for all training rows
_BLOCK_CELLS = 1 << 21  # rows times trees whose leaves a thread holds at a time, when predicting


class LeafTargets(NamedTuple):
    """The rows that one tree grew on, as entries grouped by leaf. A forest's member keeps it as `_leaf_targets`."""

    starts: np.ndarray  # int32 (nodes + 1,): a node's entries run from here to the next node's; a split has none
    ranks: np.ndarray  # int32 (outputs, entries): where the entry's target stands in `values`
    shares: np.ndarray  # float64 (entries,): the entry's share of its leaf's weight
    values: np.ndarray  # float64 (outputs, rows): the sorted targets; one array for all the trees of a fit


def keep_leaf_targets(members: Sequence[Any], matrix: Matrix, targets: np.ndarray, n_jobs: int | None) -> None:
    """Give each member its `_leaf_targets`, from the rows and the (rows, outputs) targets that it grew on."""
    values, matrix = frozen(np.sort(targets.T, axis=1)), by_rows(matrix)
    ranks = np.array([np.searchsorted(*pair) for pair in zip(values, targets.T, strict=True)], np.int32)

    def equip(task: tuple[Any, np.ndarray]) -> None:
        member, leaves = task
        counts, factors = member._sampling.counts(member._seed), member._sampling.factors
        weights = counts if factors is None else counts * factors
        rows = np.flatnonzero(weights > 0)
        starts, order = np.empty(member.tree_.node_count + 1, np.int32), np.empty(len(rows), np.int32)
        group_by_node(frozen(leaves[rows]), starts, order)
        rows = rows[order]
        nodes, weights = leaves[rows], weights[rows]
        shares = weights / np.bincount(nodes, weights)[nodes]
        member._leaf_targets = LeafTargets(frozen(starts), frozen(ranks.take(rows, axis=1)), frozen(shares), values)

    for start in range(0, len(members), _BATCH):
        batch = members[start : start + _BATCH]
        leaves = Predictor([member.tree_._walk() for member in batch], matrix.shape[1], 1).leaves(matrix, n_jobs)
        map_threads(equip, zip(batch, leaves.T, strict=True), n_jobs)


def check_leaf_targets(kept: LeafTargets, tree: Tree) -> None:
    """Refuse arrays from outside that would lead the kernel astray. It does not pass over the shared `values`."""
    starts, ranks, shares, values = kept
    if not (
        [(array.dtype, array.ndim) for array in kept] == [("i4", 1), ("i4", 2), ("f8", 1), ("f8", 2)]
        and len(starts) == tree.node_count + 1
        and ranks.shape == (tree.n_outputs, len(shares))
        and len(values) == tree.n_outputs
        and starts[0] == 0 < starts[-1] == len(shares)
        and (starts[:-1] <= starts[1:]).all()
        and 0 <= ranks.min() <= ranks.max() < values.shape[1]
        and ((shares >= 0) & (shares <= 1)).all()
    ):
        raise ValueError("The targets that were kept for predict_quantiles do not fit their tree.")


def predict_quantiles(forest: Any, X: Any, quantiles: Any) -> np.ndarray:
    forest._check_fitted()
    levels, predictor = _read_quantiles(quantiles), forest._predictor()
    kept = _on_one_scale([_kept_by(member) for member in forest])
    matrix, order = by_rows(forest._encode_finite(X)), np.argsort(levels, axis=None)
    rising, values = frozen(levels.ravel()[order]), kept[0].values
    tables = [
        frozen([[array.ctypes.data for array in (each.starts, each.ranks[output], each.shares)] for each in kept])
        for output in range(len(values))
    ]
    found = np.empty((len(values), matrix.shape[0], levels.size))

    def predict_block(rows: slice) -> None:
        leaves, scratch = frozen(predictor.leaves(matrix[rows], 1)), new_sums(values.shape[1])
        for output, table in enumerate(tables):
            find_quantiles(table, leaves, values[output], rising, scratch, found[output, rows])

    blocks = row_blocks(matrix.shape[0], forest.n_jobs, most=max(_BLOCK_CELLS // len(kept), 64))
    map_threads(predict_block, blocks, forest.n_jobs)
    found = found.transpose(1, 0, 2).take(np.argsort(order).reshape(levels.shape), axis=2)
    return found[:, 0] if len(values) == 1 else found


def _read_quantiles(quantiles: Any) -> np.ndarray:
    levels = np.asarray(quantiles)
    if (
        levels.dtype.kind not in "iuf"
        or levels.ndim > 1
        or not levels.size
        or not np.all((levels >= 0) & (levels <= 1))
    ):
        raise ValueError(f"quantiles must be a number from 0 to 1, or a list of such numbers, not {quantiles!r}.")
    return levels.astype(np.float64)


def _kept_by(member: Any) -> LeafTargets:
    kept = getattr(member, "_leaf_targets", None)
    if kept is None:
        raise ValueError("predict_quantiles needs trees that were all fitted with keep_targets=True.")
    if len(kept.starts) != member.tree_.node_count + 1:
        raise ValueError("A tree has changed since it kept its targets: fit again before predict_quantiles.")
    return kept


def _on_one_scale(kept: list[LeafTargets]) -> list[LeafTargets]:
    """The same, contiguous and with one `values`: the trees of a merged or warm-started forest bring several."""
    scales = {id(each.values): each.values for each in kept}
    values = frozen(kept[0].values if len(scales) == 1 else np.sort(np.hstack(list(scales.values())), axis=1))
    if len(scales) > 1:
        moves = {key: np.array(list(map(np.searchsorted, values, old)), np.int32) for key, old in scales.items()}
        kept = [each._replace(ranks=np.take_along_axis(moves[id(each.values)], each.ranks, axis=1)) for each in kept]
    return [LeafTargets(*map(np.ascontiguousarray, each[:3]), values) for each in kept]  # type: ignore[call-arg]
