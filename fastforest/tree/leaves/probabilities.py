"""The leaves of a classification tree, which predict a probability for each class."""

import numpy as np
from scipy import sparse

from fastforest.jit.decorators import frozen, kernel
from fastforest.jit.pointers import ahead, bare, choose
from fastforest.tree.compact import CompactTree, leaf_nodes
from fastforest.tree.elementary import x_log2_x
from fastforest.tree.fields import LeafArrays
from fastforest.tree.leaves.base import Conditions, LeafModel
from fastforest.tree.leaves.pooling import pool_classes

_FEW_CLASSES = 32  # Up to here a dense table is small, and it gives stored models their Gini impurities to the bit.


class StoredProbabilities(LeafModel):
    """Every node stores the probabilities of all classes."""

    has_classes = True

    def predictions_from(self, values: np.ndarray) -> np.ndarray:
        return values.argmax(axis=2)

    def leaves_for_walk(self, compact: CompactTree) -> LeafArrays:
        """The walk divides a class entry by its leaf's weight, so the entries are probabilities and the weights 1."""
        values = compact.value.take(leaf_nodes(compact.child), axis=0).reshape(len(compact.leaves.weight), -1)
        capacity = np.count_nonzero(values) + len(values) + 1
        start, column, value = np.zeros(len(values) + 1, np.int32), np.empty(capacity, np.int32), np.empty(capacity)
        _list_probabilities(values, start, column, value)
        return compact.leaves._replace(
            weight=np.ones(len(values)), start=start, column=column[: start[-1]], value=value[: start[-1]]
        )


class ClassProbabilities(StoredProbabilities):
    """A leaf holds the weight of each class that is present in it, for one output, with the heaviest class first.

    Only `node_values` makes a table of nodes by many classes, since with thousands of classes that dwarfs the tree.
    """

    is_sparse = True

    def leaves_for_walk(self, compact: CompactTree) -> LeafArrays:
        return compact.leaves

    def node_values(self, compact: CompactTree, weight: np.ndarray, n_classes: int) -> np.ndarray:
        leaves, table = compact.leaves, np.zeros((len(weight), n_classes))
        table[np.repeat(leaf_nodes(compact.child), np.diff(leaves.start)), leaves.column] = leaves.value
        _add_up_rows(frozen(compact.child), table)
        table /= weight[:, None]
        return table[:, None, :]

    def node_value(self, compact: CompactTree, weight: np.ndarray, n_classes: int, node: int) -> np.ndarray:
        start, column, value = pool_classes(compact, weight, n_classes, root=node).stack
        return np.bincount(column[: start[1]], value[: start[1]], n_classes)[None] / weight[node]

    def node_impurities(self, compact: CompactTree, weight: np.ndarray, n_classes: int) -> np.ndarray:
        if n_classes > _FEW_CLASSES:
            return self.quick_impurities(compact, weight, n_classes)
        probabilities = self.node_values(compact, weight, n_classes)[:, 0]
        if compact.measure == "gini":
            return np.maximum(_sum_rows(probabilities * (1 - probabilities)), 0)
        return np.maximum(0.0 - x_log2_x(probabilities).sum(axis=1), 0)

    def quick_impurities(self, compact: CompactTree, weight: np.ndarray, n_classes: int) -> np.ndarray:
        return pool_classes(compact, weight, n_classes).impurity

    def node_predictions(self, compact: CompactTree, weight: np.ndarray, n_classes: int) -> np.ndarray:
        return pool_classes(compact, weight, n_classes).winner[:, None]

    def values_at_leaves(self, compact: CompactTree, n_classes: int, nodes: np.ndarray) -> np.ndarray:
        leaves, reached = compact.leaves, ~compact.child[nodes]
        class_weights = sparse.csr_array((leaves.value, leaves.column, leaves.start), (len(leaves.weight), n_classes))
        table = class_weights[reached].toarray()
        return np.divide(table, leaves.weight[reached, None], out=table)[:, None, :]

    def predictions_at_leaves(self, compact: CompactTree, nodes: np.ndarray) -> np.ndarray:
        return compact.leaves.column.take(compact.leaves.start.take(~compact.child.take(nodes)))[:, None]

    def fill_pruned(
        self, pruned: CompactTree, whole: CompactTree, weight: np.ndarray, n_classes: int, old_nodes: np.ndarray
    ) -> CompactTree:
        is_leaf = np.zeros(len(whole.child), bool)
        is_leaf[old_nodes] = pruned.child < 0
        start, column, value = pool_classes(whole, weight, n_classes, is_wanted=is_leaf).runs
        start = start[: len(pruned.leaves.weight) + 1].copy()
        column, value = column[: start[-1]].copy(), value[: start[-1]].copy()
        return pruned._replace(leaves=pruned.leaves._replace(start=start, column=column, value=value))

    def weight_arrays(self, leaves: LeafArrays) -> list[np.ndarray]:
        return [leaves.weight, leaves.value]

    def conditions(self, leaves: LeafArrays, n_classes: int) -> Conditions:
        start, column, value = leaves.start, leaves.column, leaves.value
        has_lengths = len(start) == len(leaves.weight) + 1 and start[-1] == len(column) == len(value)
        is_rising = has_lengths and start[0] == 0 and (start[:-1] < start[1:]).all()
        yield is_rising, "a tree needs one class or more for each leaf"
        yield column.min() >= 0 and column.max() < n_classes, "a leaf holds a class that does not exist"
        yield value.min() >= 0 and value.max() < np.inf, "a class's weight is out of range"


def _sum_rows(terms: np.ndarray) -> np.ndarray:
    """The sum of each row, in one order on every processor: two columns at a time, and each whole eight backwards."""
    sums, n_whole = np.zeros((len(terms), 2)), terms.shape[1] // 8 * 8
    for column in range(0, terms.shape[1], 2):
        pair = terms[:, column ^ 6 if column < n_whole else column :][:, :2]
        sums[:, : pair.shape[1]] += pair
    return sums[:, 0] + sums[:, 1]


@kernel
def _add_up_rows(child: np.ndarray, rows: np.ndarray) -> None:
    """Make the row of every split the sum of its children's rows."""
    for node in range(len(child) - 1, -1, -1):
        for column in range(rows.shape[1] if child[node] >= 0 else 0):
            rows[node, column] = rows[child[node], column] + rows[child[node] + 1, column]


@kernel
def _list_probabilities(probabilities: np.ndarray, start: np.ndarray, column: np.ndarray, value: np.ndarray) -> None:
    """List each leaf's highest probability, and after it the others that are not 0."""
    n, width = 0, probabilities.shape[1]
    for leaf in range(len(probabilities)):
        own, winner, highest = ahead(bare(probabilities), leaf * width), 0, -np.inf
        for code in range(width):
            winner, highest = choose(own[code] > highest, code, winner), max(highest, own[code])
        column[n], value[n], n = winner, own[winner], n + 1
        for code in range(width):
            column[n], value[n] = code, own[code]
            n += (own[code] != 0) & (code != winner)
        start[leaf + 1] = n
