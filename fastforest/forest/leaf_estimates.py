"""Fills the leaves of trees that grew on a relabelling, from the rows that reach each leaf."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from fastforest.data.schema import Matrix
from fastforest.forest.sampling import Sampling
from fastforest.grow.relabelling import Relabelling
from fastforest.jit.decorators import frozen
from fastforest.jit.threads import map_threads
from fastforest.predict.forest_table import ForestTable
from fastforest.tree.batches import by_rows
from fastforest.tree.compact import CompactTree
from fastforest.tree.leaves.rows import LeafTargets
from fastforest.tree.tree import Tree

_BATCH_CELLS = 1 << 18  # A thread holds the leaves of about so many rows times trees.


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
    model: LocalModel,
    trees: Sequence[Tree],
    matrix: Matrix,
    sampling: Sampling,
    seeds: Sequence[int],
    n_jobs: int | None,
) -> list[tuple[Tree, LeafTargets | None]]:
    """`model.fill_leaves` for each tree, from the sample of its seed."""
    matrix, size = by_rows(matrix), min(max(_BATCH_CELLS // matrix.shape[0], 8), 50)

    def estimate(batch: slice) -> list[tuple[Tree, LeafTargets | None]]:
        all_ends, filled = frozen(ForestTable(trees[batch]).leaves(matrix, 1).T, np.int32), []
        for tree, ends, weights in zip(trees[batch], all_ends, sampling.leaf_weights(seeds[batch]), strict=True):
            compact, kept = model.fill_leaves(tree.to_compact(), ends, weights)
            filled.append((Tree.from_compact(compact, tree.n_levels, None), kept))
        return filled

    batches = (slice(start, start + size) for start in range(0, len(trees), size))
    return [each for filled in map_threads(estimate, batches, n_jobs) for each in filled]
