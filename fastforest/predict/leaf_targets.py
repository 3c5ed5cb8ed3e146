"""Lists the training targets in each leaf, from which `uncertainty.quantiles` predicts."""

from collections.abc import Callable, Sequence

import numpy as np

from fastforest.data.schema import Matrix
from fastforest.jit.decorators import frozen
from fastforest.jit.threads import map_threads
from fastforest.predict.forest_table import ForestTable
from fastforest.predict.leaf_groups import group_by_node
from fastforest.tree.batches import by_rows
from fastforest.tree.leaves.rows import LeafTargets
from fastforest.tree.tree import Tree

_BATCH = 16  # the trees whose leaves are held at a time, for all training rows


def collect_leaf_targets(
    trees: Sequence[Tree], matrix: Matrix, targets: np.ndarray, weigh: Callable[[int], np.ndarray], n_jobs: int | None
) -> list[LeafTargets]:
    """What each tree keeps of the (rows, outputs) targets. `weigh(number)` gives the rows' weights in that tree."""
    values, matrix = frozen(np.sort(targets.T, axis=1)), by_rows(matrix)
    ranks = np.array([np.searchsorted(*pair) for pair in zip(values, targets.T, strict=True)], np.int32)

    def collect(task: tuple[int, np.ndarray]) -> LeafTargets:
        number, leaves = task
        weights = weigh(number)
        rows = np.flatnonzero(weights > 0)
        starts, order = np.empty(trees[number].node_count + 1, np.int32), np.empty(len(rows), np.int32)
        group_by_node(frozen(leaves[rows]), starts, order)
        rows = rows[order]
        nodes, weights = leaves[rows], weights[rows]
        weight_fractions = weights / np.bincount(nodes, weights)[nodes]
        return LeafTargets(frozen(starts), frozen(ranks.take(rows, axis=1)), frozen(weight_fractions), values)

    kept: list[LeafTargets] = []
    for start in range(0, len(trees), _BATCH):
        leaves = ForestTable(trees[start : start + _BATCH]).leaves(matrix, n_jobs)
        kept += map_threads(collect, enumerate(leaves.T, start), n_jobs)
    return kept
