"""The sums over one group of trees, by the quickest operators that can hold those trees.

A leaf of TreeEnsemble holds one number. So where a leaf has more to say, it gives a leaf id: the number of a row in a
table of leaf values.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastforest.io.onnx.graph import Graph
from fastforest.io.onnx.nodes import Nodes
from fastforest.io.onnx.tree_ensemble import TreeEnsemble
from fastforest.io.onnx.walks import add_up_fractions, walk_trees
from fastforest.io.portable import end_values, likeliest_classes
from fastforest.predict.tree_group import TreeGroup


class GroupSums(NamedTuple):
    """Lists of tensors. Classes have one of (rows, classes) for each output, and numbers one of (rows, outputs)."""

    sums: list[str]
    means: list[str]
    votes: list[str] | None  # None if they were not asked for, or if they equal the sums


def add_group_sums(graph: Graph, group: TreeGroup, nodes: Nodes, matrix: str, *, counts_votes: bool) -> GroupSums:
    values = [
        sparse.vstack([end_values(tree, output) for tree in group.trees], format="csr")
        for output in range(group.n_outputs)
    ]
    if group.task.has_classes:
        sums, votes = _add_up_probabilities(graph, nodes, matrix, values, counts_votes)
    else:
        sums, votes = [_add_up_numbers(graph, nodes, matrix, np.hstack([each.toarray() for each in values]))], None
    return GroupSums(sums, [graph.add("Div", each, float(len(group.trees))) for each in sums], votes)


def _add_up_numbers(graph: Graph, nodes: Nodes, matrix: str, numbers: np.ndarray) -> str:
    """The (rows, outputs) sums of the (nodes, outputs) numbers."""
    if numbers.shape[1] == 1 and nodes.has_only_cuts:
        return TreeEnsemble(graph, nodes, matrix).add_up(np.zeros(len(numbers), np.int64), numbers[:, 0], 1)
    table, leaf_ids = _distinct_rows(numbers[nodes.can_end], nodes)
    by_tree = graph.add("Gather", table, _find_leaf_ids(graph, nodes, matrix, leaf_ids))
    return graph.add("ReduceSum", by_tree, [1], keepdims=0)


def _add_up_probabilities(
    graph: Graph, nodes: Nodes, matrix: str, probabilities: list[sparse.csr_array], counts_votes: bool
) -> tuple[list[str], list[str] | None]:
    if nodes.missing == "share":
        return [add_up_fractions(graph, nodes, matrix, probabilities[0])], None
    # If every leaf has one class, then the probabilities are the votes.
    is_pure = all((each.data == 1).all() and (np.diff(each.indptr)[nodes.can_end] == 1).all() for each in probabilities)
    if len(probabilities) == 1 and is_pure and nodes.has_only_cuts:
        n_nodes, n_classes = probabilities[0].shape
        codes = (probabilities[0] @ np.arange(n_classes)).astype(int)
        return [TreeEnsemble(graph, nodes, matrix).add_up(codes, np.ones(n_nodes), n_classes)], None
    return _scatter_classes(graph, nodes, matrix, probabilities, counts_votes and not is_pure)


def _scatter_classes(
    graph: Graph, nodes: Nodes, matrix: str, probabilities: list[sparse.csr_array], counts_votes: bool
) -> tuple[list[str], list[str] | None]:
    """For each output, the (rows, classes) sums of the trees' probabilities, and if asked for, of their votes."""
    blocks = [each[np.flatnonzero(nodes.can_end)] for each in probabilities]
    for block in blocks[:] if counts_votes else ():
        ends = np.arange(block.shape[0])
        blocks.append(sparse.csr_array((np.ones(len(ends)), (ends, likeliest_classes(block))), shape=block.shape))
    # Each leaf lists the totals that it adds to, and the amounts. Shorter lists are padded with amounts of 0.
    entries = sparse.hstack(blocks, format="csr")
    lengths = np.diff(entries.indptr)
    width = max(int(lengths.max()), 1)
    is_entry, lists = np.arange(width) < lengths[:, None], np.zeros((len(lengths), 2 * width))
    lists[:, :width][is_entry], lists[:, width:][is_entry] = entries.indices, entries.data
    table, leaf_ids = _distinct_rows(lists, nodes)
    found, shape = _find_leaf_ids(graph, nodes, matrix, leaf_ids), [0, len(nodes.roots) * width]
    targets = graph.add("Reshape", graph.add("Gather", table[:, :width].astype(np.int32), found), shape)
    amounts = graph.add("Reshape", graph.add("Gather", table[:, width:], found), shape)
    # A scatter adds tree by tree, as `predict` does, so that rounding settles a tie in the same way.
    zeros = graph.repeat_for_rows(np.zeros(entries.shape[1]), found)
    totals = graph.add("ScatterElements", zeros, targets, amounts, axis=1, reduction="add")
    edges = np.cumsum([0, *(block.shape[1] for block in blocks)])
    sums = [graph.add("Slice", totals, [start], [end], [1]) for start, end in zip(edges, edges[1:], strict=False)]
    return sums[: len(probabilities)], sums[len(probabilities) :] or None


def _find_leaf_ids(graph: Graph, nodes: Nodes, matrix: str, leaf_ids: np.ndarray) -> str:
    """The (rows, trees) ids of the nodes where the rows end. `leaf_ids` has an integer for each node."""
    if nodes.missing == "learned" and not len(nodes.term_feature):
        return TreeEnsemble(graph, nodes, matrix).find_leaf_ids(leaf_ids)
    return graph.add("Gather", leaf_ids.astype(np.int32), walk_trees(graph, nodes, matrix))


def _distinct_rows(rows: np.ndarray, nodes: Nodes) -> tuple[np.ndarray, np.ndarray]:
    """From a row for each node where a path can end: the distinct rows, and every node's place among them."""
    as_bytes = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    _, firsts, places = np.unique(as_bytes, return_index=True, return_inverse=True)
    leaf_ids = np.zeros(len(nodes.left), np.int64)
    leaf_ids[nodes.can_end] = places
    return rows[firsts], leaf_ids
