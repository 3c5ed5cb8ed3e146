"""`to_onnx`, which chooses how the trees are evaluated and joins the graph's stages."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastforest.io.onnx.graph import Graph
from fastforest.io.onnx.inputs import add_inputs
from fastforest.io.onnx.nodes import Nodes, join_trees
from fastforest.io.onnx.outputs import add_labels, add_up_classes, add_up_numbers, node_numbers, stacked_end_values
from fastforest.io.onnx.tree_ensemble import TreeEnsemble
from fastforest.io.onnx.walks import add_up_fractions, walk_trees
from fastforest.io.portable import plain_labels, votes_by_majority
from fastforest.models.base import ensemble_of
from fastforest.models.boosted import refuse_boosted
from fastforest.predict.ensemble import Ensemble

if TYPE_CHECKING:
    import onnx


def to_onnx(model: Any) -> "onnx.ModelProto":
    """Convert a fitted tree or forest to an ONNX model that predicts the same. Needs the `onnx` extra.

    The graph has one input of shape (rows,) for each column, under the column's name. Text columns are strings, in
    which any text that is no level counts as missing. All others are float64, with NaN for missing: booleans are 0
    and 1, durations are microseconds, and dates are microseconds since 1970-01-01 UTC. A model that was fitted
    without names has the one input "X", of shape (rows, columns).

    Parameters
    ----------
    model : estimator
        A fitted fastforest tree or forest.

    Returns
    -------
    onnx.ModelProto
        A regressor's output is "prediction". A classifier's are "label" and "probabilities", which with several
        outputs become "label" and "probabilities_0", "probabilities_1" and so on. They have the shapes that
        `predict` and `predict_proba` give. A name that a column already has gets an underscore at its end.
        The metadata's "classes", or "classes_0", "classes_1" and so on, is a JSON list that names the columns of the
        probabilities. A run fails on infinity, as `predict` does.

    Raises
    ------
    ValueError
        If ONNX cannot hold a name, a level or a label, or if the model passes its limit of 2 GiB.

    Examples
    --------
    >>> import numpy as np, onnxruntime, pandas as pd
    >>> from fastforest import DecisionTreeClassifier
    >>> X = pd.DataFrame({"colour": ["red", "red", "green", "green"], "size": [1.0, 3.0, 1.0, 3.0]})
    >>> tree = DecisionTreeClassifier().fit(X, ["cherry", "apple", "lime", "lime"])
    >>> session = onnxruntime.InferenceSession(to_onnx(tree).SerializeToString())
    >>> session.run(["label"], {"colour": np.array(["red", "green"]), "size": np.array([0.8, np.nan])})[0].tolist()
    ['cherry', 'lime']
    """
    refuse_boosted(model, "to_onnx")
    ensemble = ensemble_of(model)
    names = ensemble.schema.names
    graph, nodes = Graph(taken_names=() if names is None else names), join_trees(ensemble.trees)
    matrix = add_inputs(graph, ensemble.schema, nodes.columns)
    if ensemble.classes is None:
        _add_regressor(graph, ensemble, nodes, matrix)
    else:
        labels = [plain_labels(classes, "ONNX") for classes in ensemble.classes]
        _add_classifier(graph, ensemble, nodes, matrix, labels, votes_by_majority(model) and not ensemble.is_calibrated)
    return graph.to_model(type(model).__name__)


def _add_regressor(graph: Graph, ensemble: Ensemble, nodes: Nodes, matrix: str) -> None:
    numbers, n_outputs = node_numbers(ensemble), ensemble.n_outputs
    if n_outputs == 1 and nodes.has_only_cuts:
        sums = TreeEnsemble(graph, nodes, matrix).add_up(np.zeros(len(numbers), np.int64), numbers[:, 0], 1)
    else:
        sums = add_up_numbers(graph, nodes, numbers, lambda leaf_ids: _find_leaf_ids(graph, nodes, matrix, leaf_ids))
    means = graph.add("Div", sums, float(len(ensemble.trees)))
    if n_outputs == 1:
        graph.add_output("prediction", graph.add("Squeeze", means, [1]), np.float64)
    else:
        graph.add_output("prediction", means, np.float64, n_outputs)


def _add_classifier(
    graph: Graph, ensemble: Ensemble, nodes: Nodes, matrix: str, labels: list[list], by_majority: bool
) -> None:
    probabilities, votes = stacked_end_values(ensemble), None
    # If every leaf has one class, then the probabilities are the votes.
    is_pure = all((each.data == 1).all() and np.diff(each.indptr)[nodes.can_end].min() == 1 for each in probabilities)
    is_pure = is_pure and all(np.diff(each.indptr).max() == 1 for each in probabilities)
    if nodes.missing == "share":
        sums = [add_up_fractions(graph, nodes, matrix, probabilities[0])]
    elif len(probabilities) == 1 and is_pure and nodes.has_only_cuts:
        classes = probabilities[0] @ np.arange(len(labels[0]))
        sums = [TreeEnsemble(graph, nodes, matrix).add_up(classes.astype(int), np.ones(len(classes)), len(labels[0]))]
    else:
        sums, votes = add_up_classes(
            graph,
            nodes,
            probabilities,
            by_majority and not is_pure,
            lambda leaf_ids: _find_leaf_ids(graph, nodes, matrix, leaf_ids),
        )
    add_labels(graph, labels, sums, votes, ensemble)


def _find_leaf_ids(graph: Graph, nodes: Nodes, matrix: str, leaf_ids: np.ndarray) -> str:
    """The (rows, trees) ids of the nodes where the rows end. `leaf_ids` has an integer for each node."""
    if nodes.missing == "learned" and not len(nodes.term_feature):
        return TreeEnsemble(graph, nodes, matrix).find_leaf_ids(leaf_ids)
    return graph.add("Gather", leaf_ids.astype(np.int32), walk_trees(graph, nodes, matrix))
