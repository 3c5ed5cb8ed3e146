"""Two-way trees without oblique splits, as the TreeEnsemble operator, for which runtimes have a fast kernel."""

import numpy as np

from fastforest.io.onnx.graph import ML_DOMAIN, Graph
from fastforest.io.onnx.nodes import Nodes

BRANCH_LEQ, BRANCH_MEMBER = 0, 6
# A category split is either a list of members, or a cut of an added column that holds each level's position in the
# split's order. An added column costs time for every row, so an order gets one only if its splits together would
# otherwise have to sort this many levels into their sides.
LEVELS_WORTH_A_COLUMN = 1_000
UNUSED_LEAVES = 2
# ONNX Runtime 1.21 and 1.22 copy the subtree under a list of members once for each member, and then take minutes to
# load a small forest. A graph that would cost them more copies than this is marked so that they refuse it at once.
MAX_COPIED_NODES = 20_000


class TreeEnsemble:
    """The operator's splits. Its leaves, of which each adds one weight to one target, are chosen by the methods."""

    def __init__(self, graph: Graph, nodes: Nodes, matrix: str) -> None:
        self.graph, self.nodes, self.matrix = graph, nodes, matrix
        self.feature, self.modes = nodes.feature.copy(), np.full(len(nodes.left), BRANCH_LEQ, np.uint8)
        self.true_child, self.false_child = nodes.left.copy(), nodes.right.copy()
        self.members = np.empty(0)
        if nodes.level_start.max() >= 0:
            self._add_category_splits()

    def add_up(self, targets: np.ndarray, weights: np.ndarray, n_targets: int) -> str:
        """The (rows, targets) sums of the leaves' weights. The arrays have an entry for each node."""
        is_leaf, roots = self.nodes.left < 0, self.nodes.roots
        # The operator numbers splits and leaves apart. A tree of one leaf needs a split, with that leaf on both sides.
        is_listed = ~is_leaf
        is_listed[roots] = True
        splits, lone_leaves = np.flatnonzero(is_listed), roots[is_leaf[roots]]
        # ONNX Runtime 1.21 to 1.23 takes a root for a leaf if its children have the same number, even if only one is a
        # leaf. So a lone leaf is listed twice, and unused leaves in front number a root's leaf above its sibling split.
        leaves = np.concatenate([np.zeros(UNUSED_LEAVES, np.intp), np.flatnonzero(is_leaf), lone_leaves])
        split_number, leaf_number = np.cumsum(is_listed) - 1, np.cumsum(is_leaf) - 1 + UNUSED_LEAVES
        attributes: dict[str, np.ndarray] = {}
        for side, children in (("true", self.true_child), ("false", self.false_child)):
            child = np.where(is_leaf[splits], splits, children[splits])
            attributes[f"nodes_{side}leafs"] = is_leaf[child].astype(np.int64)
            attributes[f"nodes_{side}nodeids"] = np.where(is_leaf[child], leaf_number[child], split_number[child])
        attributes["nodes_falsenodeids"][is_leaf[splits]] = np.arange(len(leaves) - len(lone_leaves), len(leaves))
        if len(self.members):
            attributes["membership_values"] = self.members
        return self.graph.add(
            "TreeEnsemble",
            self.matrix,
            domain=ML_DOMAIN,
            n_targets=n_targets,
            tree_roots=split_number[roots],
            nodes_modes=self.modes[splits],
            nodes_featureids=self.feature[splits],
            nodes_splits=self.nodes.threshold[splits],
            nodes_missing_value_tracks_true=self.nodes.missing_left[splits].astype(np.int64),
            leaf_targetids=targets[leaves],
            leaf_weights=weights[leaves],
            **attributes,
        )

    def find_leaf_ids(self, leaf_ids: np.ndarray) -> str:
        """The (rows, trees) ids of the leaves that the rows reach. Each tree is a target of its own."""
        numbers, roots = np.arange(len(leaf_ids)), self.nodes.roots
        # ONNX Runtime merges neighbouring membership tests whose subtrees have equal weights, even if those send
        # missing values different ways. A fraction, which the cast drops again, makes every leaf's weight unique.
        weights = leaf_ids + numbers / (2 * len(leaf_ids))
        trees = np.searchsorted(roots, numbers, side="right") - 1
        return self.graph.cast(self.add_up(trees, weights, len(roots)), np.int32)

    def _add_category_splits(self) -> None:
        """Turn each category split into a membership test, or into a cut of a column that is added to the matrix."""
        graph, nodes = self.graph, self.nodes
        # Levels count from 1 here, which lets ONNX Runtime keep small sets as bit masks. Missing is one more level.
        is_categorical = nodes.n_levels > 0
        missing_level = np.where(is_categorical, nodes.n_levels + 1, np.nan)
        shifted = graph.add("Add", self.matrix, is_categorical.astype(np.float64))
        self.matrix = graph.add("Where", graph.add("IsNaN", self.matrix), missing_level, shifted)

        splits = np.flatnonzero(nodes.level_start >= 0)
        added_columns, n_columns, listed = [], len(nodes.columns), []
        for column in np.unique(nodes.feature[splits]).tolist():
            own, n_levels = splits[nodes.feature[splits] == column], int(nodes.n_levels[column])
            starts, order_of_split, n_uses = np.unique(nodes.level_start[own], return_inverse=True, return_counts=True)
            gets_column = (n_uses > 1) & (n_uses * n_levels >= LEVELS_WORTH_A_COLUMN)
            is_cut = gets_column[order_of_split]
            if is_cut.any():
                self.feature[own[is_cut]] = n_columns + (np.cumsum(gets_column) - 1)[order_of_split[is_cut]]
                n_columns += int(gets_column.sum())
                added_columns.append(self._add_position_columns(column, self._positions(starts[gets_column], n_levels)))
            listed.append(self._list_members(own[~is_cut], n_levels))
        if added_columns:
            positions = graph.cast(graph.add("Concat", *added_columns, axis=1), np.float64)
            self.matrix = graph.add("Concat", self.matrix, positions, axis=1)
        owners, members = map(np.concatenate, zip(*listed, strict=True))
        self.members = members[np.argsort(owners, kind="stable")]
        if self._count_copied_nodes(np.bincount(owners, minlength=len(nodes.left)) - 1) > MAX_COPIED_NODES:
            graph.require_newer_runtime()

    def _count_copied_nodes(self, n_members: np.ndarray) -> float:
        """How many nodes the old runtimes would add. The count stops once it has passed the limit."""
        layer, n_copies, n_added = self.nodes.roots, np.ones(len(self.nodes.roots)), 0.0
        while len(layer) and n_added <= MAX_COPIED_NODES:
            n_added += (n_copies - 1).sum()
            is_split = self.nodes.left[layer] >= 0
            splits, n_copies = layer[is_split], n_copies[is_split]
            layer = np.concatenate([self.true_child[splits], self.false_child[splits]])
            n_copies = np.concatenate([n_copies * n_members[splits].clip(1), n_copies])
        return n_added

    def _positions(self, starts: np.ndarray, n_levels: int) -> np.ndarray:
        """A row for each order: the position of each level and last of a missing value, with NaN for none."""
        positions = np.full((len(starts), n_levels + 1), np.nan, np.float32)
        positions[:, :-1] = np.lib.stride_tricks.sliding_window_view(self.nodes.level_position, n_levels)[starts]
        positions[positions < 0] = np.nan
        return positions

    def _add_position_columns(self, column: int, positions: np.ndarray) -> str:
        levels = self.graph.cast(self.graph.add("Gather", self.matrix, column, axis=1), np.int64)
        return self.graph.add("Gather", np.pad(positions.T, [(1, 0), (0, 0)]), levels)

    def _list_members(self, splits: np.ndarray, n_levels: int) -> tuple[np.ndarray, np.ndarray]:
        """Make membership tests of the splits. Returns their members, with NaN after each set, and each one's split."""
        nodes = self.nodes
        positions = self._positions(nodes.level_start[splits], n_levels)
        is_member = positions <= nodes.threshold[splits, None]
        is_member |= np.isnan(positions) & nodes.missing_left[splits, None]
        n_left = is_member.sum(axis=1)
        lists_right = (n_left == 0) | (2 * n_left > n_levels + 1) & (n_left <= n_levels)  # A set may not be empty.
        is_member[lists_right] ^= True
        swapped = splits[lists_right]
        self.true_child[swapped], self.false_child[swapped] = nodes.right[swapped], nodes.left[swapped]
        self.modes[splits] = BRANCH_MEMBER
        rows, codes = np.nonzero(np.pad(is_member, [(0, 0), (0, 1)], constant_values=True))
        return splits[rows], np.where(codes > n_levels, np.nan, codes + 1)
