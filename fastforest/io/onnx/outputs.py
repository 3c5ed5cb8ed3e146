"""From the nodes where the rows end to the graph's outputs.

A leaf of TreeEnsemble holds one number. So where a leaf has more to say, it gives a leaf id: the number of a
row in a table of leaf values.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import sparse

from fastforest.io.onnx.graph import Graph
from fastforest.io.onnx.nodes import Nodes
from fastforest.io.portable import end_values, likeliest_classes
from fastforest.predict.calibration import OFFSETS, PROBABILITY_RANGE
from fastforest.predict.ensemble import Ensemble

# Takes a leaf id for each node, and returns the (rows, trees) tensor of the ids where the rows end.
FindLeafIds: TypeAlias = Callable[[np.ndarray], str]
LABEL_TYPES = {bool: np.bool_, int: np.int64, float: np.float64, str: object}


def stacked_end_values(ensemble: Ensemble) -> list[sparse.csr_array]:
    """For each output, the values of all the trees' nodes."""
    return [
        sparse.vstack([end_values(tree, output) for tree in ensemble.trees], format="csr")
        for output in range(ensemble.n_outputs)
    ]


def node_numbers(ensemble: Ensemble) -> np.ndarray:
    """A regressor's (nodes, outputs) values."""
    return np.hstack([values.toarray() for values in stacked_end_values(ensemble)])


def add_up_numbers(graph: Graph, nodes: Nodes, numbers: np.ndarray, find_leaf_ids: FindLeafIds) -> str:
    """The (rows, outputs) sums over the trees."""
    table, leaf_ids = _distinct_rows(numbers[nodes.can_end], nodes)
    return graph.add("ReduceSum", graph.add("Gather", table, find_leaf_ids(leaf_ids)), [1], keepdims=0)


def add_up_classes(
    graph: Graph, nodes: Nodes, probabilities: list[sparse.csr_array], counts_votes: bool, find_leaf_ids: FindLeafIds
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
    found, shape = find_leaf_ids(leaf_ids), [0, len(nodes.roots) * width]
    targets = graph.add("Reshape", graph.add("Gather", table[:, :width].astype(np.int32), found), shape)
    amounts = graph.add("Reshape", graph.add("Gather", table[:, width:], found), shape)
    # A scatter adds tree by tree, as `predict` does, so that rounding settles a tie in the same way.
    zeros = graph.repeat_for_rows(np.zeros(entries.shape[1]), found)
    totals = graph.add("ScatterElements", zeros, targets, amounts, axis=1, reduction="add")
    edges = np.cumsum([0, *(block.shape[1] for block in blocks)])
    sums = [graph.add("Slice", totals, [start], [end], [1]) for start, end in zip(edges, edges[1:], strict=False)]
    return sums[: len(probabilities)], sums[len(probabilities) :] or None


def add_labels(graph: Graph, labels: list[list], sums: list[str], votes: list[str] | None, ensemble: Ensemble) -> None:
    """Declare a classifier's outputs. The most votes win, if any, then the highest probability, then the first."""
    means, winners = [graph.add("Div", each, float(len(ensemble.trees))) for each in sums], []
    if ensemble.is_calibrated:
        means = [_add_calibration(graph, means[0], ensemble.share_map())]
    dtypes = [LABEL_TYPES[type(own[0])] for own in labels]
    for output, (own, dtype) in enumerate(zip(labels, dtypes, strict=True)):
        candidates = means[output]
        if votes is not None:
            is_leading = graph.add("Equal", votes[output], graph.add("ReduceMax", votes[output], [1]))
            candidates = graph.add("Where", is_leading, sums[output], -1.0)
        winners.append(graph.add("Gather", np.array(own, dtype), graph.add("ArgMax", candidates, axis=1, keepdims=0)))

    suffixes = [""] if len(labels) == 1 else [f"_{output}" for output in range(len(labels))]
    if len(labels) > 1 and len(set(dtypes)) == 1:
        side_by_side = graph.add("Concat", *(graph.add("Unsqueeze", each, [1]) for each in winners), axis=1)
        graph.add_output("label", side_by_side, dtypes[0], len(labels))
    else:
        for suffix, each, dtype in zip(suffixes, winners, dtypes, strict=True):
            graph.add_output(f"label{suffix}", each, dtype)
    for suffix, each, own in zip(suffixes, means, labels, strict=True):
        graph.add_output(f"probabilities{suffix}", each, np.float64, len(own))
        graph.add_metadata(f"classes{suffix}", own)


def _add_calibration(graph: Graph, probabilities: str, calibration: dict[str, np.ndarray]) -> str:
    """The steps of `predict.calibration.calibrate_shares`."""
    scores = graph.constant(calibration["biases"])
    for weight, offset in zip(calibration["weights"], OFFSETS, strict=True):
        scores = graph.add(
            "Add", scores, graph.add("Mul", weight, graph.add("Log", graph.add("Add", probabilities, offset)))
        )
    return graph.add("Clip", graph.add("Softmax", scores, axis=1), *PROBABILITY_RANGE)


def _distinct_rows(rows: np.ndarray, nodes: Nodes) -> tuple[np.ndarray, np.ndarray]:
    """From a row for each node where a path can end: the distinct rows, and every node's place among them."""
    as_bytes = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    _, firsts, places = np.unique(as_bytes, return_index=True, return_inverse=True)
    leaf_ids = np.zeros(len(nodes.left), np.int64)
    leaf_ids[nodes.can_end] = places
    return rows[firsts], leaf_ids
