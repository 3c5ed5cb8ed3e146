"""The rounds of gradient boosting (Friedman, 2001), which run inside the grower's own loop.

Before each tree, that loop asks its sampler for the rows. A chain is a sampler that first adds the tree before to its
predictions, and then rewrites the rows' targets and weights. With a row's negative gradient over its curvature as the
target, and its curvature in the weight, the cuts of least squared error are those of Newton's method for the loss.
"""

from typing import Any

import numpy as np
from scipy import sparse

from fastforest.grow.criteria.base import Criterion
from fastforest.grow.growing_tree import GrowingTree
from fastforest.grow.matrix import MatrixView
from fastforest.grow.samplers import Sampler
from fastforest.jit.decorators import frozen, helper, kernel
from fastforest.jit.pointers import Pointer, ahead, value_at
from fastforest.jit.records import Floats, Int32s, Int64s, Record, virtual
from fastforest.tree.route import goes_right

STEP_BITS = 3  # Later rounds make up for the rounding of a step, and a file then needs about a byte for each.
_SPLITTER = 2.0 ** (53 - STEP_BITS) + 1


@helper
def _rounded(step: float) -> float:
    """The nearest number of `STEP_BITS` significant bits, by Veltkamp's splitting."""
    scaled = step * _SPLITTER
    return scaled - (scaled - step)


class TableValues(Record):
    """The values of a dense or a sparse table."""

    dense: MatrixView
    is_sparse: bool
    starts: Int64s  # This and the next are the `indptr` and `indices` of a CSR matrix, whose `data` is in `dense`.
    columns: Int32s

    def __init__(self, matrix: Any) -> None:
        super().__init__(is_sparse=sparse.issparse(matrix))
        if self.is_sparse:
            matrix = matrix.tocsr().sorted_indices()
            self.fill(starts=frozen(matrix.indptr, np.int64), columns=frozen(matrix.indices, np.int32))
        self.dense = MatrixView(matrix.data[:, None] if self.is_sparse else matrix)

    def read(self, column: int, rows: Pointer, n: int, values: Pointer) -> None:
        """Fill `values` with one column of some rows."""
        dense = self.dense
        if not self.is_sparse:
            for i in range(n):
                values[i] = value_at(dense, rows[i], column)
            return
        for i in range(n):
            low, end = self.starts[rows[i]], self.starts[rows[i] + 1]
            high = end
            while low < high:
                middle = (low + high) >> 1
                low, high = (middle + 1, high) if self.columns[middle] < column else (low, middle)
            values[i] = value_at(dense, low, 0) if low < end and self.columns[low] == column else 0.0


class Chain(Sampler):
    """One sequence of trees, each fitted to what those before it get wrong. `grow.chain_losses` has the subclasses.

    A subclass defines `set_targets(seed)`, `add_steps(rows, n, steps)` and `row_loss(row)`.
    """

    sample: Sampler  # It draws each tree's rows into `counts`.
    table: TableValues
    tree: GrowingTree  # the grower's
    criterion: Criterion  # the grower's
    is_constrained: bool
    has_new_tree: bool  # whether the grower has a tree that is not yet in `predictions`

    width: int  # the predictions for each row
    true: Floats  # each row's number or class code
    weights: Floats  # 0 for a row that is held out
    held_rows: Int32s
    held_weights: Floats  # for each of `held_rows`
    n_held: int
    predictions: Floats

    # The grower reads these two, by row.
    targets: Floats
    factors: Floats

    learning_rate: float
    penalty: float  # This is added to the curvature of each leaf.
    min_curvature: float  # This is added to that of each row.
    max_step: float
    by_class: Floats  # scratch of `width` numbers

    # The rows of each node are one run of `rows`.
    rows: Int32s
    right_rows: Int32s
    values: Floats
    node_starts: Int64s
    node_sizes: Int64s

    # These have an entry for each round since `n_rounds` was last set to 0.
    n_rounds: int
    max_leaves: int
    losses: Floats  # the weighted sum over the held rows
    leaf_steps: Floats  # (rounds, `max_leaves`, `width`)
    leaf_weights: Floats  # (rounds, `max_leaves`)

    def draw(self, seed: int) -> None:
        self.add_new_tree()
        self.sample.draw(seed)
        self.set_targets(seed)  # type: ignore[attr-defined]
        self.has_new_tree = True

    @virtual
    def add_new_tree(self) -> None:
        """Give each leaf of the grower's tree its step, move the predictions by it, and note the held-out loss."""
        if not self.has_new_tree:
            return
        for row in range(self.n_rows):
            self.rows[row] = row
        self.node_starts[0], self.node_sizes[0] = 0, self.n_rows
        for node in range(2 * self.tree.n_splits + 1):  # Children come after their parent.
            if self.tree.child[node] >= 0:
                self._divide_rows(node)
            else:
                self._add_leaf(node)
        loss = 0.0
        for i in range(self.n_held):
            loss += self.held_weights[i] * self.row_loss(self.held_rows[i])  # type: ignore[attr-defined]
        self.losses[self.n_rounds] = loss
        self.n_rounds, self.has_new_tree = self.n_rounds + 1, False

    def _divide_rows(self, node: int) -> None:
        """Send all rows of a split to its children. The grower has sent only those of its sample."""
        tree, start, n, values = self.tree, self.node_starts[node], self.node_sizes[node], self.values
        left, rows, right_rows, n_right = tree.child[node], ahead(self.rows, start), self.right_rows, 0
        split = left >> 1
        self.table.read(tree.feature[split], rows, n, values)
        if tree.n_positions and tree.level_start[split] >= 0:
            positions = ahead(tree.level_position, tree.level_start[split])
            for i in range(n):
                position = positions[int(values[i])] if values[i] == values[i] else -1
                values[i] = position if position >= 0 else np.nan
        for i in range(n):
            rows[i - n_right] = right_rows[n_right] = rows[i]
            n_right += goes_right(tree, split, values[i])
        for i in range(n_right):
            rows[n - n_right + i] = right_rows[i]
        self.node_starts[left], self.node_sizes[left] = start, n - n_right
        self.node_starts[left + 1], self.node_sizes[left + 1] = start + n - n_right, n_right

    def _add_leaf(self, node: int) -> None:
        rows, n = ahead(self.rows, self.node_starts[node]), self.node_sizes[node]
        place = self.n_rounds * self.max_leaves + ~self.tree.child[node]
        steps = ahead(self.leaf_steps, place * self.width)
        self.leaf_weights[place] = self.find_steps(rows, n, steps)
        if self.is_constrained:  # Only the grower's own values are sure to be in order.
            steps[0] = self.criterion.node_values[node]
        for column in range(self.width):
            steps[column] = _rounded(self.learning_rate * min(max(steps[column], -self.max_step), self.max_step))
        self.add_steps(rows, n, steps)  # type: ignore[attr-defined]

    def find_steps(self, rows: Pointer, n: int, steps: Pointer) -> float:
        """Write Newton's step for a leaf's rows, whether or not the tree drew them. Returns their weight."""
        descent, curvature, weight = 0.0, self.penalty, 0.0
        for i in range(n):
            descent += self.factors[rows[i]] * self.targets[rows[i]]
            curvature += self.factors[rows[i]]
            weight += self.weights[rows[i]]
        steps[0] = descent / curvature
        return weight


@kernel
def add_last_tree(chain: Chain) -> None:
    """No further draw follows the last tree of a run, so this adds it."""
    chain.add_new_tree()
