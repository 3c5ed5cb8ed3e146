"""What the rest of the package asks about the contents of a tree's leaves."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from fastforest.tree.compact import CompactTree
from fastforest.tree.fields import LeafArrays

Conditions = Iterator[tuple[Any, str]]  # each with what is wrong if it fails. A later one may rely on those before it.


class LeafModel(ABC):
    """What a leaf holds, and how the values and impurities of all nodes follow from that. It has no state.

    The methods here serve a tree that stores the value and the impurity of every node. A subclass that keeps less, and
    sums it up from the leaves on demand, overrides them. `weight` is always the weight of each node, and `n_classes`
    the length of the last axis of the values.
    """

    has_classes: ClassVar = False
    n_outputs: ClassVar = 1  # the numbers in a leaf, unless the tree stores every node's
    has_empty_leaves: ClassVar = False  # whether a leaf may have no rows, and so no weight
    is_sparse: ClassVar = False  # whether a dense table of the nodes' values could be far larger than the tree

    @abstractmethod
    def predictions_from(self, values: np.ndarray) -> np.ndarray:
        """Turn values of shape (nodes, outputs, classes or 1) into one prediction for each node and output."""

    @abstractmethod
    def leaves_for_walk(self, compact: CompactTree) -> LeafArrays:
        """The leaves as the kernels of `predict.walk` read them."""

    def node_values(self, compact: CompactTree, weight: np.ndarray, n_classes: int) -> np.ndarray:
        """The value of every node, as (nodes, outputs, classes or 1)."""
        return compact.value

    def node_value(self, compact: CompactTree, weight: np.ndarray, n_classes: int, node: int) -> np.ndarray:
        """The value of one node, as (outputs, classes or 1)."""
        return self.node_values(compact, weight, n_classes)[node]

    def node_impurities(self, compact: CompactTree, weight: np.ndarray, n_classes: int) -> np.ndarray:
        """The impurity of every node."""
        return compact.impurity

    def quick_impurities(self, compact: CompactTree, weight: np.ndarray, n_classes: int) -> np.ndarray:
        """`node_impurities` up to rounding, in the least time."""
        return self.node_impurities(compact, weight, n_classes)

    def node_predictions(self, compact: CompactTree, weight: np.ndarray, n_classes: int) -> np.ndarray:
        """What every node predicts, as (nodes, outputs)."""
        return self.predictions_from(self.node_values(compact, weight, n_classes))

    def values_at_leaves(self, compact: CompactTree, n_classes: int, nodes: np.ndarray) -> np.ndarray:
        """The values of some nodes that are leaves, as (nodes, outputs, classes or 1)."""
        return compact.value[nodes]

    def predictions_at_leaves(self, compact: CompactTree, nodes: np.ndarray) -> np.ndarray:
        """What some nodes that are leaves predict, as (nodes, outputs)."""
        return self.predictions_from(compact.value[nodes])

    def fill_pruned(
        self, pruned: CompactTree, whole: CompactTree, weight: np.ndarray, n_classes: int, old_nodes: np.ndarray
    ) -> CompactTree:
        """Give a pruned tree its contents. `old_nodes` has the number that each of its nodes has in the whole tree."""
        return pruned._replace(value=whole.value.take(old_nodes, axis=0), impurity=whole.impurity.take(old_nodes))

    def weight_arrays(self, leaves: LeafArrays) -> list[np.ndarray]:
        """The arrays that scale with the sample weights."""
        return [leaves.weight]

    def conditions(self, leaves: LeafArrays, n_classes: int) -> Conditions:
        """What the contents of leaves from outside must satisfy, so that no kernel reads past an array."""
        yield from ()
