"""`to_onnx`, which joins the graph's stages."""

from typing import TYPE_CHECKING, Any

from fastforest.io.onnx.graph import Graph
from fastforest.io.onnx.inputs import add_inputs
from fastforest.io.onnx.nodes import join_trees, tested_columns
from fastforest.io.onnx.outputs import add_anomaly_scores, add_labels, add_link, add_numbers, add_weighted_sum
from fastforest.io.onnx.sums import add_group_sums
from fastforest.io.portable import plain_labels
from fastforest.models.base import ensemble_of
from fastforest.predict.links import VOTE, AnomalyScore

if TYPE_CHECKING:
    import onnx


def to_onnx(model: Any) -> "onnx.ModelProto":
    """Convert a fitted model to an ONNX model that predicts the same. Needs the `onnx` extra.

    The graph has one input of shape (rows,) for each column, under the column's name. Text columns are strings, in
    which any text that is no level counts as missing. All others are float64, with NaN for missing: booleans are 0
    and 1, durations are microseconds, and dates are microseconds since 1970-01-01 UTC. A model that was fitted
    without names has the one input "X", of shape (rows, columns).

    Parameters
    ----------
    model : estimator
        A fitted fastforest tree, forest, boosted forest or isolation forest.

    Returns
    -------
    onnx.ModelProto
        A regressor's output is "prediction". A classifier's are "label" and "probabilities", which with several
        outputs become "label" and "probabilities_0", "probabilities_1" and so on. They have the shapes that
        `predict` and `predict_proba` give. An isolation forest's are "label", "score_samples" and
        "decision_function". A name that a column already has gets an underscore at its end.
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
    ensemble = ensemble_of(model)
    ensemble.refuse("to_onnx", anomalies=False)
    names, columns = ensemble.schema.names, tested_columns(ensemble.trees)
    graph = Graph(taken_names=() if names is None else names)
    matrix = add_inputs(graph, ensemble.schema, columns)
    labels = [plain_labels(classes, "ONNX") for classes in ensemble.classes or ()]
    by_group = [
        add_group_sums(graph, group, join_trees(group.trees, columns), matrix, counts_votes=ensemble.link is VOTE)
        for _, group in ensemble.parts()
    ]
    if ensemble.is_weighted_sum:
        scores = [add_weighted_sum(graph, ensemble, [sums.means[0] for sums in by_group], matrix)]
    else:
        scores = by_group[0].means
    if isinstance(ensemble.link, AnomalyScore):
        add_anomaly_scores(graph, ensemble.link, scores[0])
    elif ensemble.task.has_classes:
        answers = [add_link(graph, ensemble, each) for each in scores]
        add_labels(graph, labels, answers, by_group[0] if ensemble.link is VOTE else None)
    else:
        add_numbers(graph, add_link(graph, ensemble, scores[0]), ensemble.n_outputs)
    return graph.to_model(ensemble.owner)
