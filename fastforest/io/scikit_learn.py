"""`to_sklearn`: a fitted model as scikit-learn's own estimator, for the tools that read those."""

from copy import deepcopy
from typing import Any

import numpy as np

from fastforest.data.tables import describe_column
from fastforest.estimators.cart import DecisionTreeClassifier, DecisionTreeRegressor
from fastforest.estimators.forest import Forest
from fastforest.plot.outline import is_forest
from fastforest.tree.tree import Tree

# scikit-learn's name for each field of a node, and ours.
_FIELDS = {
    "left_child": "left",
    "right_child": "right",
    "feature": "feature",
    "threshold": "threshold",
    "impurity": "impurity",
    "n_node_samples": "n_samples",
    "weighted_n_node_samples": "weight",
    "missing_go_to_left": "missing_left",
}
_NEAREST_CRITERIA = {"gain_ratio": "entropy", "misclassification": "gini"}
_ATTRIBUTES = (
    *("n_features_in_", "feature_names_in_", "n_outputs_", "classes_", "n_classes_", "max_features_"),
    *("oob_score_", "oob_decision_function_", "oob_prediction_"),
)


def to_sklearn(model: Any) -> Any:
    """A copy of a fitted CART tree or forest, as the scikit-learn estimator of the same name.

    scikit-learn rounds X to float32, and its forests vote softly. It has no place for categorical or date columns,
    oblique splits, ID3 or C4.5, which raise a ValueError.
    """
    from sklearn import ensemble, tree

    is_many = is_forest(model)
    _check_convertible(model)
    is_classifier = model._class_lists() is not None
    task = "Classifier" if is_classifier else "Regressor"
    if not is_many:
        return _convert(model, getattr(tree, f"DecisionTree{task}"))

    is_extra = model._splitter == "random"
    forest = _copy_settings(model, getattr(ensemble, f"{'ExtraTrees' if is_extra else 'RandomForest'}{task}"))
    forest.estimators_ = [_convert(member, type(forest.estimator)) for member in model]
    forest.estimator_, forest.n_estimators = forest.estimator, len(model)
    for member in forest.estimators_:  # scikit-learn fits them on a bare array and on the classes' numbers
        vars(member).pop("feature_names_in_", None)
        if is_classifier:
            codes = [np.arange(count, dtype=np.float64) for count in np.atleast_1d(member.n_classes_)]
            member.classes_ = codes[0] if len(codes) == 1 else codes
    return forest


def _check_convertible(model: Any) -> None:
    if not isinstance(model, Forest | DecisionTreeClassifier | DecisionTreeRegressor):
        raise ValueError(
            f"scikit-learn cannot hold the tree of {type(model).__name__}: it has neither many-way splits nor that "
            "way with missing values. DecisionTreeClassifier converts."
        )
    schema = model.schema_
    for j in range(schema.n_features):
        if schema.kind(j) not in ("number", "boolean"):
            raise ValueError(
                f"{describe_column(schema._names, j)} is a {schema.kind(j)}, and scikit-learn's trees read numbers "
                "only. Encode the column as numbers, and fit again without it in categorical_features."
            )
    model._predictor()  # which refuses trees that were fitted on other columns or classes


def _copy_settings(model: Any, cls: type) -> Any:
    """Everything but the trees. Parameters that scikit-learn lacks are left out."""
    copy = cls()
    settings = {name: getattr(model, name) for name in copy.get_params(deep=False) if name in vars(model)}
    settings["criterion"] = _NEAREST_CRITERIA.get(model.criterion, model.criterion)
    vars(copy).update(deepcopy(settings | {name: vars(model)[name] for name in _ATTRIBUTES if name in vars(model)}))
    if isinstance(getattr(copy, "n_classes_", None), int):
        copy.n_classes_ = np.intp(copy.n_classes_)
    return copy


def _convert(model: Any, cls: type) -> Any:
    copy = _copy_settings(model, cls)
    copy.tree_ = _convert_tree(model.tree_)
    return copy


def _convert_tree(tree: Tree) -> Any:
    from sklearn.tree import _tree

    arrays = tree.arrays()
    if len(arrays["oblique_feature"]):
        raise ValueError("scikit-learn's trees cannot hold oblique splits. Fit again with oblique=False.")
    nodes = np.zeros(tree.node_count, _tree.NODE_DTYPE)  # a field that scikit-learn adds later stays 0
    if absent := _FIELDS.keys() - set(nodes.dtype.names or ()):
        raise RuntimeError(
            f"The nodes of this scikit-learn have no {min(absent)}: to_sklearn needs a newer fastforest."
        )
    for theirs, ours in _FIELDS.items():
        nodes[theirs] = arrays[ours]
    converted = _tree.Tree(tree.n_features, np.array(tree.n_classes, np.intp), tree.n_outputs)
    converted.__setstate__(
        {"max_depth": tree.max_depth, "node_count": len(nodes), "nodes": nodes, "values": np.array(arrays["value"])}
    )
    return converted
