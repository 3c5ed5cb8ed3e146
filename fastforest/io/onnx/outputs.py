"""From the groups' means to the graph's outputs: the weighted sum, the link, and the labels or numbers."""

import numpy as np

from fastforest.io.onnx.graph import Graph
from fastforest.io.onnx.sums import GroupSums
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.links import (
    EXP,
    IDENTITY,
    NON_NEGATIVE,
    OFFSETS,
    PROBABILITY_RANGE,
    SOFTMAX,
    VOTE,
    AnomalyScore,
    Calibration,
)
from fastforest.predict.tree_group import LOG_OFFSET

LABEL_TYPES = {bool: np.bool_, int: np.int64, float: np.float64, str: object}


def add_weighted_sum(graph: Graph, ensemble: Ensemble, means_of_parts: list[str], matrix: str) -> str:
    """The steps of `Ensemble.combine` and `TreeGroup.term`."""
    scores = graph.repeat_for_rows(ensemble.biases, matrix)
    for (weight, group), term in zip(ensemble.parts(), means_of_parts, strict=True):
        if group.task.has_classes:
            term = graph.add("Log", graph.add("Add", term, LOG_OFFSET))
        elif ensemble.width == 2:
            term = graph.add("Mul", term, [-1.0, 1.0])
        scores = graph.add("Add", scores, graph.add("Mul", weight, term))
    return scores


def add_link(graph: Graph, ensemble: Ensemble, scores: str) -> str:
    """The steps of the functions in `predict.links`."""
    link = ensemble.link
    if link in (IDENTITY, VOTE):
        return scores
    if link is EXP:
        return graph.add("Exp", scores)
    if link is NON_NEGATIVE:
        return graph.add("Max", scores, 0.0)
    if isinstance(link, Calibration):
        means, scores = scores, graph.constant(link.fitted_map()["biases"])
        for weight, offset in zip(link.fitted_map()["weights"], OFFSETS, strict=True):
            logarithms = graph.add("Log", graph.add("Add", means, offset))
            scores = graph.add("Add", scores, graph.add("Mul", weight, logarithms))
    elif link is not SOFTMAX:
        raise ensemble.unknown_link("to_onnx")
    return graph.add("Clip", graph.add("Softmax", scores, axis=1), *PROBABILITY_RANGE)


def add_numbers(graph: Graph, numbers: str, n_outputs: int) -> None:
    """Declare a regressor's output."""
    if n_outputs == 1:
        graph.add_output("prediction", graph.add("Squeeze", numbers, [1]), np.float64)
    else:
        graph.add_output("prediction", numbers, np.float64, n_outputs)


def add_anomaly_scores(graph: Graph, link: AnomalyScore, path_lengths: str) -> None:
    """Declare an isolation forest's outputs."""
    lengths, average = graph.add("Squeeze", path_lengths, [1]), link.average_path_length
    ratios = graph.add("Div", lengths, average) if average else graph.add("Add", graph.add("Mul", lengths, 0.0), 1.0)
    scores = graph.add("Neg", graph.add("Pow", 0.5, ratios))
    is_outlier = graph.add("Less", lengths, link.least_inlier_length())
    graph.add_output("label", graph.add("Where", is_outlier, np.int64(-1), np.int64(1)), np.int64)
    graph.add_output("score_samples", scores, np.float64)
    graph.add_output("decision_function", graph.add("Sub", scores, link.offset), np.float64)


def add_labels(graph: Graph, labels: list[list], probabilities: list[str], voters: GroupSums | None) -> None:
    """Declare a classifier's outputs. The most votes win, if any, then the highest probability, then the first."""
    dtypes, winners = [LABEL_TYPES[type(own[0])] for own in labels], []
    for output, (own, dtype) in enumerate(zip(labels, dtypes, strict=True)):
        candidates = probabilities[output]
        if voters and voters.votes:
            is_leading = graph.add("Equal", voters.votes[output], graph.add("ReduceMax", voters.votes[output], [1]))
            candidates = graph.add("Where", is_leading, voters.sums[output], -1.0)
        winners.append(graph.add("Gather", np.array(own, dtype), graph.add("ArgMax", candidates, axis=1, keepdims=0)))

    suffixes = [""] if len(labels) == 1 else [f"_{output}" for output in range(len(labels))]
    if len(labels) > 1 and len(set(dtypes)) == 1:
        side_by_side = graph.add("Concat", *(graph.add("Unsqueeze", each, [1]) for each in winners), axis=1)
        graph.add_output("label", side_by_side, dtypes[0], len(labels))
    else:
        for suffix, each, dtype in zip(suffixes, winners, dtypes, strict=True):
            graph.add_output(f"label{suffix}", each, dtype)
    for suffix, each, own in zip(suffixes, probabilities, labels, strict=True):
        graph.add_output(f"probabilities{suffix}", each, np.float64, len(own))
        graph.add_metadata(f"classes{suffix}", own)
