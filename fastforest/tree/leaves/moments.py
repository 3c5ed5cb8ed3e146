"""The leaves of a causal tree, which hold the sums from which a slope follows."""

import numpy as np

from fastforest.tree.compact import CompactTree
from fastforest.tree.fields import LeafArrays
from fastforest.tree.leaves.base import Conditions
from fastforest.tree.leaves.means import Means

MOMENTS = ("1", "w", "y", "ww", "wy")


class Moments(Means):
    """A leaf holds the means of weight times each of `MOMENTS`, for a treatment w and an outcome y, as five outputs.

    They are all 0 in a leaf that no row reached. The moments of a split are pooled from its children.
    """

    n_outputs = len(MOMENTS)

    def node_values(self, compact: CompactTree, weight: np.ndarray, n_classes: int) -> np.ndarray:
        by_output = (compact._replace(leaves=compact.leaves._replace(value=own)) for own in self.by_leaf(compact).T)
        return np.concatenate([Means().node_values(each, weight, 1) for each in by_output], axis=1)

    def node_impurities(self, compact: CompactTree, weight: np.ndarray, n_classes: int) -> np.ndarray:
        return np.zeros(len(weight))

    def predictions_at_leaves(self, compact: CompactTree, nodes: np.ndarray) -> np.ndarray:
        return self.by_leaf(compact).take(~compact.child.take(nodes), axis=0)

    def by_leaf(self, compact: CompactTree) -> np.ndarray:
        return compact.leaves.value.reshape(-1, self.n_outputs)

    def fill_pruned(
        self, pruned: CompactTree, whole: CompactTree, weight: np.ndarray, n_classes: int, old_nodes: np.ndarray
    ) -> CompactTree:
        raise ValueError(
            "A tree of a CausalForest cannot be pruned. Fit with a max_depth or a larger min_samples_leaf."
        )

    def conditions(self, leaves: LeafArrays, n_classes: int) -> Conditions:
        n_leaves = len(leaves.weight)
        yield (
            len(leaves.value) == self.n_outputs * n_leaves == self.n_outputs * len(leaves.impurity),
            ("a tree needs the moments of each leaf"),
        )
        yield np.isfinite(leaves.value), "a value is not finite"
