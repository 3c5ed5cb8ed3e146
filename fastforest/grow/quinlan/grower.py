"""Prepares the table and the buffers for the kernels of ID3 and C4.5, and turns what they write into a `Tree`."""

import math

import numpy as np
from scipy.special import ndtri

from fastforest.data.schema import Schema
from fastforest.data.targets import Targets
from fastforest.grow.quinlan.cases import VISIT, BranchSorter, Cases, CodedTable, QuinlanNodes, Traversal
from fastforest.grow.quinlan.loop import resume_growth
from fastforest.grow.quinlan.prune import PruningParameters, mark_reachable, resume_pruning
from fastforest.grow.quinlan.search import QuinlanParameters, new_buffers
from fastforest.grow.search.sorting import DIGIT_BITS
from fastforest.jit.decorators import frozen
from fastforest.tree.elementary import x_log2_x
from fastforest.tree.fields import LEAF, NO_FEATURE
from fastforest.tree.pruning import drop_idle_splits
from fastforest.tree.tree import Tree

MAX_TREE_BYTES = 1 << 29  # A tree may be larger only while it has at most two nodes for each row, as a binary one has.


class QuinlanGrower:
    """Grows and prunes an ID3 or C4.5 tree. It holds the training rows that have weight, as integer codes."""

    def __init__(
        self, schema: Schema, matrix: np.ndarray, targets: Targets, weights: np.ndarray | None, missing: str
    ) -> None:
        assert targets.classes is not None
        self.schema, self.missing = schema, missing
        weights = np.ones(len(matrix)) if weights is None else weights
        # The rules count weight as rows, so weights that sum to 1, as in boosting, are scaled to average 1.
        # Huge ones are scaled down to where w log w cannot overflow.
        total = float(weights.sum())
        self.unit = max(min(total / np.count_nonzero(weights), 1.0), total / 1e100)
        weights = weights / self.unit
        rows = slice(None) if weights.all() else np.flatnonzero(weights)
        self.weights = weights[rows]
        self.table = _make_table(schema, matrix, rows, targets.values[rows, 0], len(targets.classes[0]))

    def grow(
        self,
        *,
        by_ratio: bool,
        cut_penalty: bool,
        max_depth: int | None,
        min_samples_split: int,
        min_samples_leaf: int,
        min_gain: float,
    ) -> Tree:
        """The unpruned tree. A row counts as its weight, but a limit at its least value lets any row through."""
        table = self.table
        # The gain of a column with nearly a level for each row would lift the average gain past all the others.
        has_few_levels = table.n_levels < (0.3 * self.weights.sum() if cut_penalty else math.inf)
        parameters = QuinlanParameters(
            by_ratio=by_ratio,
            cut_penalty=cut_penalty,
            max_depth=min(int(max_depth or table.n_rows), table.n_rows),
            min_split_weight=float(min_samples_split) if min_samples_split > 2 else 0.0,
            min_branch_weight=float(min_samples_leaf) if min_samples_leaf > 1 else min(float(self.weights.min()), 1.0),
            min_gain=float(min_gain),
            min_side_fraction=0.1 / int(np.count_nonzero(np.bincount(table.labels))) if cut_penalty else 0.0,
            is_averaged=frozen(has_few_levels | ~has_few_levels.any()),
        )
        buffers = new_buffers(table.n_rows, table.n_features, table.n_classes)
        widest, most = max(int(table.n_levels.max()), 2), self._max_nodes()
        traversal, path = self._start(self._empty_nodes(1))
        depth, n_nodes, capacity = 0, 1, 0
        while depth >= 0:
            if n_nodes > capacity:
                capacity = min(max(4 * n_nodes, 1024), most)
                traversal = traversal._replace(nodes=self._enlarged(traversal.nodes, capacity + widest))
            traversal = self._with_capacity(traversal, path[depth]["free"])
            depth, n_nodes = resume_growth(traversal, parameters, buffers, path, depth, n_nodes, capacity)
            if n_nodes > most:
                raise self._too_large(traversal.nodes, most)
        return self._finish(traversal.nodes)

    def prune(self, tree: Tree, confidence: float, raises_subtrees: bool) -> Tree:
        """C4.5's error-based pruning of a tree that was grown on these rows."""
        tree = drop_idle_splits(tree, 1e-3 * self.unit)
        nodes = self._empty_nodes(tree.node_count)
        for name in ("feature", "threshold", "left", "right"):
            getattr(nodes, name)[:] = getattr(tree, name)
        traversal, path = self._start(nodes)
        # The last digits of the normal quantile depend on the processor, so they are rounded away.
        pruning = PruningParameters(confidence, -round(float(ndtri(confidence)), 9), raises_subtrees)
        depth, trial_weights = 0, np.empty(self.table.n_classes)
        while depth >= 0:
            traversal = self._with_capacity(traversal, path[depth]["free"])
            depth = resume_pruning(traversal, pruning, trial_weights, path, depth)
        return self._finish(nodes)

    def _start(self, nodes: QuinlanNodes) -> tuple[Traversal, np.ndarray]:
        """All rows at the root. Every child has fewer rows than its parent, which bounds the length of the path."""
        n_rows = self.table.n_rows
        cases = Cases(np.arange(n_rows, dtype=np.int32), self.weights.copy(), np.zeros(n_rows, np.int32))
        keys, buckets = np.empty(2 * n_rows, np.int64), np.empty(1 << DIGIT_BITS, np.int64)
        sorter = BranchSorter(keys, buckets, np.empty(n_rows, np.int32), np.empty(n_rows))
        path = np.zeros(n_rows + 2, VISIT)
        path[0]["end"] = path[0]["free"] = n_rows
        return Traversal(self.table, nodes, cases, sorter), path

    def _with_capacity(self, traversal: Traversal, n_used: int) -> Traversal:
        """The same, with the capacity for one more case of each row."""
        needed = n_used + self.table.n_rows
        if needed <= len(traversal.cases.rows):
            return traversal
        return traversal._replace(cases=Cases(*(np.pad(array[:n_used], (0, needed)) for array in traversal.cases)))

    def _empty_nodes(self, n_nodes: int) -> QuinlanNodes:
        return QuinlanNodes(
            feature=np.full(n_nodes, NO_FEATURE, np.int32),
            threshold=np.full(n_nodes, float(NO_FEATURE)),
            left=np.full(n_nodes, LEAF, np.int32),
            right=np.full(n_nodes, LEAF, np.int32),
            n_samples=np.zeros(n_nodes, np.int64),
            class_weights=np.zeros(n_nodes * self.table.n_classes),
        )

    def _enlarged(self, nodes: QuinlanNodes, n_nodes: int) -> QuinlanNodes:
        larger = self._empty_nodes(n_nodes)
        for old, new in zip(nodes, larger, strict=True):
            new[: len(old)] = old
        return larger

    def _max_nodes(self) -> int:
        node_bytes = 46 + 8 * self.table.n_classes
        return max(MAX_TREE_BYTES // node_bytes, 2 * self.table.n_rows)

    def _too_large(self, nodes: QuinlanNodes, most: int) -> ValueError:
        is_split = nodes.left != LEAF
        column = int(np.bincount(nodes.feature[is_split], (nodes.right - nodes.left + 1)[is_split]).argmax())
        return ValueError(
            f"The tree has grown past {most:,} nodes, mostly by splits on {self.schema.name(column)!r}, each of which "
            f"has {max(self.table.n_levels[column], 2):,} branches. Drop that column or group its values, set "
            "max_depth, or use DecisionTreeClassifier, whose splits have two branches."
        )

    def _finish(self, nodes: QuinlanNodes) -> Tree:
        """The `Tree` of the nodes that can be reached from the root."""
        n_levels, n_classes = self.schema.n_levels, self.table.n_classes
        is_kept = np.zeros(len(nodes.left), bool)
        mark_reachable(nodes.left, nodes.right, is_kept)
        new_number, is_split = np.cumsum(is_kept) - 1, nodes.left[is_kept] != LEAF
        left, right = (np.where(is_split, new_number[child[is_kept]], LEAF) for child in (nodes.left, nodes.right))
        feature = np.where(is_split, nodes.feature[is_kept], NO_FEATURE)

        class_weights = nodes.class_weights.reshape(-1, n_classes)[is_kept]
        weight = class_weights.sum(axis=1)
        splits = np.flatnonzero(is_split)[np.argsort(left[is_split])]
        parent = np.append(0, np.repeat(splits, (right - left + 1)[splits]))
        source = np.where(weight > 0, np.arange(len(weight)), parent)  # An empty branch predicts as its parent.
        probabilities = class_weights[source] / weight[source, None]
        impurity = np.zeros(len(weight))
        impurity[weight > 0] = -x_log2_x(probabilities[weight > 0]).sum(axis=1)
        return Tree(
            n_levels=n_levels,
            n_classes=[n_classes],
            missing=self.missing,
            feature=feature,
            threshold=np.where(is_split, nodes.threshold[is_kept], NO_FEATURE),
            left=left,
            right=right,
            many_way=is_split & (n_levels[feature.clip(0)] > 0),
            value=probabilities[:, None, :],
            n_samples=nodes.n_samples[is_kept],
            weight=weight * self.unit,
            impurity=impurity + 0.0,  # This turns -0.0 into 0.0.
        )


def _make_table(
    schema: Schema, matrix: np.ndarray, rows: slice | np.ndarray, labels: np.ndarray, n_classes: int
) -> CodedTable:
    codes = np.empty((schema.n_features, len(labels)), np.int32)
    values = []
    for feature, n_levels in enumerate(schema.n_levels):
        column = np.ascontiguousarray(matrix[rows, feature])
        distinct = np.empty(0) if n_levels else np.unique(column)
        codes[feature] = np.where(np.isnan(column), -1, column if n_levels else np.searchsorted(distinct, column))
        values.append(distinct)
    return CodedTable(
        codes=frozen(codes.reshape(-1)),
        n_levels=frozen(schema.n_levels),
        values=frozen(np.concatenate(values), np.float64),
        value_start=frozen(np.cumsum([0, *map(len, values)])),
        labels=frozen(labels, np.int32),
        n_rows=len(labels),
        n_features=schema.n_features,
        n_classes=n_classes,
    )
