"""The leaves of a regression tree, which predict one number for each output."""

import numpy as np

from fastforest.jit.decorators import frozen, kernel
from fastforest.tree.compact import CompactTree, leaf_nodes
from fastforest.tree.fields import LeafArrays
from fastforest.tree.leaves.base import Conditions, LeafModel


class StoredMeans(LeafModel):
    """Every node stores its means, or under absolute error its medians."""

    def predictions_from(self, values: np.ndarray) -> np.ndarray:
        return values[:, :, 0]

    def leaves_for_walk(self, compact: CompactTree) -> LeafArrays:
        return compact.leaves._replace(value=compact.value.take(leaf_nodes(compact.child), axis=0).ravel())


class Means(StoredMeans):
    """A leaf holds the mean and the variance of one output. Those of a split are pooled from its children."""

    def leaves_for_walk(self, compact: CompactTree) -> LeafArrays:
        return compact.leaves

    def node_values(self, compact: CompactTree, weight: np.ndarray, n_classes: int) -> np.ndarray:
        return _node_moments(compact, weight)[0].reshape(-1, 1, 1)

    def node_impurities(self, compact: CompactTree, weight: np.ndarray, n_classes: int) -> np.ndarray:
        return _node_moments(compact, weight)[1]

    def values_at_leaves(self, compact: CompactTree, n_classes: int, nodes: np.ndarray) -> np.ndarray:
        return self.predictions_at_leaves(compact, nodes)[:, :, None]

    def predictions_at_leaves(self, compact: CompactTree, nodes: np.ndarray) -> np.ndarray:
        return compact.leaves.value.take(~compact.child.take(nodes))[:, None]

    def fill_pruned(
        self, pruned: CompactTree, whole: CompactTree, weight: np.ndarray, n_classes: int, old_nodes: np.ndarray
    ) -> CompactTree:
        (mean, variance), nodes = _node_moments(whole, weight), old_nodes[leaf_nodes(pruned.child)]
        return pruned._replace(leaves=pruned.leaves._replace(value=mean.take(nodes), impurity=variance.take(nodes)))

    def conditions(self, leaves: LeafArrays, n_classes: int) -> Conditions:
        yield len(leaves.value) == len(leaves.impurity) == len(leaves.weight), "a tree needs a value for each leaf"
        yield np.isfinite(leaves.value), "a value is not finite"


def _node_moments(compact: CompactTree, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the variance of each node of a "squared_error" tree."""
    mean, variance, leaves = np.empty(len(weight)), np.empty(len(weight)), compact.leaves
    _pool_moments(frozen(compact.child), frozen(leaves.value), frozen(leaves.impurity), frozen(weight), mean, variance)
    return mean, variance


@kernel
def _pool_moments(
    child: np.ndarray,
    leaf_mean: np.ndarray,
    leaf_variance: np.ndarray,
    weight: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
) -> None:
    for node in range(len(child) - 1, -1, -1):
        a, b = child[node], child[node] + 1
        if a < 0:
            mean[node], variance[node] = leaf_mean[~a], leaf_variance[~a]
        else:
            fraction_a, fraction_b, gap = weight[a] / weight[node], weight[b] / weight[node], mean[b] - mean[a]
            # Starting from the heavier child's mean loses the fewest digits.
            mean[node] = mean[a] + fraction_b * gap if fraction_b < fraction_a else mean[b] - fraction_a * gap
            variance[node] = fraction_a * variance[a] + fraction_b * variance[b] + fraction_a * gap * fraction_b * gap
