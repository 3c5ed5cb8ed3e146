"""Trees that the TreeEnsemble operator cannot hold, evaluated by tensor operations: oblique trees, ID3 and C4.5."""

import numpy as np
from scipy import sparse

from fastforest.io.onnx.graph import Graph
from fastforest.io.onnx.nodes import Nodes


def walk_trees(graph: Graph, nodes: Nodes, matrix: str) -> str:
    """The (rows, trees) nodes where the rows end. Each turn of a loop takes every row one step down every tree."""
    numbers, is_leaf = np.arange(len(nodes.left)), nodes.left < 0
    first_child = np.where(is_leaf, numbers, nodes.left).astype(np.int32)
    if_missing = np.where(nodes.can_end, numbers, np.where(nodes.missing_left, nodes.left, nodes.right))

    def step(at: str) -> str:
        branch, is_missing = _choose_branches(graph, nodes, matrix, at)
        child = graph.add("Add", graph.add("Gather", first_child, at), branch)
        return graph.add("Where", is_missing, graph.add("Gather", if_missing.astype(np.int32), at), child)

    roots = graph.repeat_for_rows(nodes.roots.astype(np.int32), matrix)
    return graph.loop(max(tree.max_depth for tree in nodes.trees), roots, np.int32, step)


def add_up_fractions(graph: Graph, nodes: Nodes, matrix: str, probabilities: sparse.csr_array) -> str:
    """The (rows, classes) probabilities of a C4.5 tree, where a row that lacks a value takes every branch in part.

    The part of each row that reaches each node is computed one depth at a time.
    """
    (parents, depths), weights = nodes.trees[0].ancestry(), nodes.trees[0].weight
    layers = np.split(np.argsort(depths, kind="stable"), np.cumsum(np.bincount(depths))[:-1])
    place = np.zeros(len(depths), np.int64)  # This is each node's position among those of its depth.
    parts = [graph.repeat_for_rows([1.0], matrix)]
    for layer in layers[1:]:
        place[layer], parent = np.arange(len(layer)), parents[layer]
        branch, is_missing = _choose_branches(graph, nodes, matrix, graph.repeat_for_rows(parent, matrix))
        is_taken = graph.add("Equal", branch, (layer - nodes.left[parent]).astype(np.int32))
        fraction = np.divide(weights[layer], weights[parent], out=np.zeros(len(layer)), where=weights[layer] > 0)
        factor = graph.add("Where", is_missing, fraction, graph.cast(is_taken, np.float64))
        parts.append(graph.add("Mul", graph.add("Gather", parts[-1], place[parent], axis=1), factor))

    # The leaves are added in the order that `predict` uses, so that rounding settles a tie in the same way.
    leaves, pending = [], [0]
    while pending:
        node = pending.pop()
        if nodes.left[node] < 0:
            leaves.append(node)
        else:
            pending += range(nodes.left[node], nodes.right[node] + 1)
    entries, column_of_node = probabilities[leaves].tocoo(), np.argsort(np.concatenate(layers))
    reached = graph.add("Gather", graph.add("Concat", *parts, axis=1), column_of_node[leaves][entries.row], axis=1)
    zeros, classes = (graph.repeat_for_rows(row, matrix) for row in (np.zeros(probabilities.shape[1]), entries.col))
    amounts = graph.add("Mul", reached, entries.data)
    return graph.add("ScatterElements", zeros, classes, amounts, axis=1, reduction="add")


def _choose_branches(graph: Graph, nodes: Nodes, matrix: str, at: str) -> tuple[str, str]:
    """For a 2-D tensor of nodes: which child each row takes there, from 0, and whether its value is missing."""

    def look_up(by_node: np.ndarray) -> str:
        return graph.add("Gather", by_node, at)

    value = graph.add("GatherElements", matrix, look_up(nodes.feature.astype(np.int32)), axis=1)
    if nodes.level_start.max() >= 0:
        index = graph.add("Add", look_up(np.where(nodes.level_start < 0, np.nan, nodes.level_start)), value)
        has_no_position = graph.add("IsNaN", index)
        positions = np.where(nodes.level_position < 0, np.nan, nodes.level_position).astype(np.float32)
        position = graph.add("Gather", positions, graph.cast(graph.add("Where", has_no_position, 0.0, index), np.int64))
        value = graph.add("Where", has_no_position, value, graph.cast(position, np.float64))
    if len(nodes.term_feature):
        value = graph.add("Where", look_up(nodes.n_terms > 0), _oblique_sums(graph, nodes, matrix, at), value)

    is_missing = graph.add("IsNaN", value)
    goes_right = graph.add("Greater", value, look_up(np.where(nodes.left < 0, np.inf, nodes.threshold)))
    if not nodes.many_way.any():
        return graph.cast(goes_right, np.int32), is_missing
    is_code = graph.add("And", look_up(nodes.many_way), graph.add("Not", is_missing))
    return graph.cast(graph.add("Where", is_code, value, graph.cast(goes_right, np.float64)), np.int32), is_missing


def _oblique_sums(graph: Graph, nodes: Nodes, matrix: str, at: str) -> str:
    """The terms are added one by one, as in `predict`, because another order could round across a threshold."""
    is_oblique = nodes.n_terms > 0
    n_terms = nodes.n_terms[is_oblique]
    split = graph.add("Gather", (np.cumsum(is_oblique) - 1).clip(0).astype(np.int32), at)
    first_terms, total = np.cumsum(n_terms) - n_terms, ""
    for term in range(n_terms.max()):
        # A shorter sum is padded with its last column at weight 0, which changes neither it nor whether it is missing.
        terms = first_terms + np.minimum(term, n_terms - 1)
        columns = graph.add("Gather", nodes.term_feature[terms].astype(np.int32), split)
        weights = graph.add("Gather", np.where(term < n_terms, nodes.term_weight[terms], 0), split)
        product = graph.add("Mul", weights, graph.add("GatherElements", matrix, columns, axis=1))
        total = graph.add("Add", total, product) if total else product
    return total
