"""Fills the leaves of trees that grew on a relabelling, from the rows that reach each leaf."""

from abc import abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from fastforest.data.schema import Matrix
from fastforest.grow.relabelling import Relabelling
from fastforest.jit.decorators import frozen
from fastforest.jit.threads import map_threads
from fastforest.predict.forest_table import ForestTable
from fastforest.predict.walk import LEAVES
from fastforest.tree.batches import by_rows
from fastforest.tree.compact import CompactTree
from fastforest.tree.leaves.rows import LeafTargets
from fastforest.tree.tree import Tree

_BATCH = 16  # the trees for which a thread holds the leaves of all rows


class LocalModel(Relabelling):
    """A small model that is fitted to a node's rows to relabel them, and to a leaf's rows to predict."""

    @abstractmethod
    def fill_leaves(
        self, compact: CompactTree, ends: np.ndarray, weights: np.ndarray
    ) -> tuple[CompactTree, LeafTargets | None]:
        """The tree with new leaves, and what it keeps of their rows.

        `weights` are by row of the table. For the rows where they are above 0, `ends` has the node of the leaf.
        """


def estimate_leaves(
    model: LocalModel, trees: Sequence[Tree], matrix: Matrix, weigh: Callable[[int], np.ndarray], n_jobs: int | None
) -> list[tuple[Tree, LeafTargets | None]]:
    """`model.fill_leaves` for each tree. `weigh(number)` gives the rows' weights in the leaves of that tree."""
    matrix = by_rows(matrix)

    def estimate(start: int) -> list[tuple[Tree, LeafTargets | None]]:
        batch, filled = trees[start : start + _BATCH], []
        for number, ends in enumerate(ForestTable(batch).sums(matrix, LEAVES, 1).T, start):
            tree, weights = trees[number], frozen(weigh(number), np.float64)
            compact, kept = model.fill_leaves(tree.to_compact(), frozen(ends, np.int32), weights)
            filled.append((Tree.from_compact(compact, tree.n_levels, None), kept))
        return filled

    return [each for filled in map_threads(estimate, range(0, len(trees), _BATCH), n_jobs) for each in filled]
