"""`to_sklearn`: a fitted model as scikit-learn's own estimator, for the tools that read those."""

import warnings
from copy import deepcopy
from typing import Any

import numpy as np
import sklearn

from fastforest.data.frames.names import describe_column
from fastforest.data.monotonic import read_monotonic_cst
from fastforest.grow.criteria import CRITERIA
from fastforest.io.float32_cuts import find_too_fine_column, thresholds_for_float32
from fastforest.io.portable import has_pure_leaves
from fastforest.models.base import ensemble_of, snapshot
from fastforest.models.forests import ExtraTreesClassifier, ExtraTreesRegressor
from fastforest.models.registry import stored_parts
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.links import VOTE
from fastforest.tree.tree import Tree

SPLIT_LEAF, SPLIT_NUMERIC = -1, 0  # scikit-learn's values for a node's `split_kind`
_FITTED_ATTRIBUTES = (
    *("n_features_in_", "feature_names_in_", "n_outputs_", "classes_", "n_classes_", "max_features_"),
    *("oob_score_", "oob_decision_function_", "oob_prediction_"),
)
# What a scikit-learn forest keeps in order to draw its bootstrap samples again. Ours were drawn in another way.
_SAMPLING_ATTRIBUTES = ("_n_samples", "_n_samples_bootstrap", "_sample_weight")
# The parameters that stop a tree before its leaves are pure, each with the value at which it stops nothing.
_STOP_RULES = {
    "min_samples_split": 2,
    "min_samples_leaf": 1,
    "min_weight_fraction_leaf": 0,
    "max_leaf_nodes": None,
    "min_impurity_decrease": 0,
    "ccp_alpha": 0,
}


def to_sklearn(model: Any) -> Any:
    """Copy a fitted CART tree or forest into the scikit-learn estimator of the same name.

    scikit-learn rounds X to float32. Cuts are adjusted for that, so that decimals of up to six digits go as they do
    in the model. A longer number within that rounding of a threshold can change sides.

    Parameters
    ----------
    model : estimator
        A fitted fastforest tree or forest on columns of numbers and booleans.

    Returns
    -------
    estimator
        A fitted scikit-learn estimator with the same node numbers.

    Raises
    ------
    ValueError
        For what scikit-learn cannot hold: categorical, date and duration columns, oblique splits, ID3 and C4.5.
        Also where its answers would differ: for a column that is too fine for float32, as timestamps often are, and
        for a forest with `voting="hard"` whose leaves a stop rule such as `max_depth` has left impure.
    RuntimeError
        If the installed scikit-learn's nodes have a field that this version of fastforest does not know.

    Warns
    -----
    UserWarning
        If a fully grown forest with `voting="hard"` has impure leaves, because equal rows had different labels. The
        copy's `predict` is that of `voting="soft"`, which can differ near such rows.

    Examples
    --------
    >>> from fastforest import DecisionTreeClassifier
    >>> converted = to_sklearn(DecisionTreeClassifier().fit([[1.9], [3.3]], ["short", "long"]))
    >>> type(converted).__module__.startswith("sklearn"), converted.predict([[2.5], [2.6]]).tolist()
    (True, ['short', 'long'])
    """
    ensemble = ensemble_of(model := snapshot(model))
    ensemble.refuse("to_sklearn", weighted_sum=True, calibration=True, advice="to_onnx takes the model as it is.")
    _check_convertible(ensemble)
    template = _fit_template(model, ensemble)
    converted = _copy_estimator(model, template)
    if stored_parts(model) == "tree_":
        converted.tree_ = _convert_tree(ensemble.trees[0], template.tree_)
    else:
        converted.estimators_, converted.n_estimators = [], len(ensemble.trees)
        for member, tree in zip(model.estimators_, ensemble.trees, strict=True):
            converted.estimators_.append(copy := _copy_estimator(member, template[0]))
            copy.tree_ = _convert_tree(tree, template[0].tree_)
            # scikit-learn fits a forest's members on a bare array, and on the classes' codes.
            vars(copy).pop("feature_names_in_", None)
            if ensemble.classes is not None:
                codes = [np.arange(len(labels), dtype=np.float64) for labels in ensemble.classes]
                copy.classes_ = codes[0] if len(codes) == 1 else codes
    _check_precision(ensemble)
    _check_voting(model, ensemble)
    return converted


def _check_convertible(ensemble: Ensemble) -> None:
    if not ensemble.is_cart:
        raise ValueError(
            f"scikit-learn cannot hold the tree of {ensemble.owner}: it has neither many-way splits nor that way with "
            "missing values. DecisionTreeClassifier converts."
        )
    schema = ensemble.schema
    for j in range(schema.n_features):
        if schema.kind(j) not in ("number", "boolean"):
            raise ValueError(
                f"{describe_column(schema.names, j)} is a {schema.kind(j)}, and scikit-learn's trees read numbers "
                "only. Use to_onnx, or encode the column as numbers and fit again without it in categorical_features."
            )


def _fit_template(model: Any, ensemble: Ensemble) -> Any:
    """The scikit-learn estimator, fitted on one row of as many columns.

    It supplies whatever the installed version keeps beside the nodes, such as its record that no column is categorical.
    """
    from sklearn import ensemble as forests
    from sklearn import tree as trees

    task = "Classifier" if ensemble.task.has_classes else "Regressor"
    if stored_parts(model) == "estimators_":
        family = "ExtraTrees" if isinstance(model, ExtraTreesClassifier | ExtraTreesRegressor) else "RandomForest"
        template = getattr(forests, family + task)(n_estimators=1, n_jobs=1, random_state=0)
    else:
        template = getattr(trees, "DecisionTree" + task)(random_state=0)
    return template.fit(np.zeros((1, ensemble.schema.n_features), np.float32), [0])


def _copy_estimator(model: Any, template: Any) -> Any:
    """A copy of the template, with the model's values for its parameters and fitted attributes."""
    copy = type(template)()
    state = {name: value for name, value in vars(template).items() if name not in _SAMPLING_ATTRIBUTES}
    state |= {name: getattr(model, name) for name in (*copy.get_params(), *_FITTED_ATTRIBUTES) if hasattr(model, name)}
    state["criterion"] = CRITERIA[model.criterion].in_scikit_learn or model.criterion
    state["monotonic_cst"] = read_monotonic_cst(model.monotonic_cst, model.schema_)  # scikit-learn takes no dict.
    if isinstance(state.get("oob_score"), str):  # scikit-learn takes no scorer's name.
        state["oob_score"] = True
    if isinstance(state.get("n_classes_"), int):
        state["n_classes_"] = np.intp(state["n_classes_"])
    vars(copy).update(deepcopy(state))
    return copy


def _convert_tree(tree: Tree, template: Any) -> Any:
    """This fills scikit-learn's private node array, through the protocol that unpickles its trees."""
    arrays = tree.arrays()
    if len(arrays["oblique_feature"]):
        raise ValueError("scikit-learn's trees cannot hold oblique splits. Use to_onnx, or fit with oblique=False.")
    tree_class, (_, _, _, *other_arguments), state = template.__reduce__()
    nodes = _fill_nodes(arrays, state["nodes"].dtype)
    converted = tree_class(tree.n_features, np.array(tree.n_classes, np.intp), tree.n_outputs, *other_arguments)
    own_state = {"max_depth": tree.max_depth, "node_count": len(nodes), "nodes": nodes}
    converted.__setstate__(state | own_state | {"values": np.array(arrays["value"])})
    return converted


def _fill_nodes(arrays: dict[str, np.ndarray], dtype: np.dtype) -> np.ndarray:
    fields = {
        "left_child": arrays["left"],
        "right_child": arrays["right"],
        "feature": arrays["feature"],
        "threshold": thresholds_for_float32(arrays["threshold"]),
        "impurity": arrays["impurity"],
        "n_node_samples": arrays["n_samples"],
        "weighted_n_node_samples": arrays["weight"],
        "missing_go_to_left": arrays["missing_left"],
    }
    # These came with categorical splits, after version 1.9. The set of categories is read only at such a split.
    newer_fields = {"split_kind": np.where(arrays["left"] < 0, SPLIT_LEAF, SPLIT_NUMERIC), "left_cat_bitset": 0}
    names = set(dtype.names or ())
    for misfits, problem in (
        (names - {*fields, *newer_fields}, "the unknown field"),
        (fields.keys() - names, "no field"),
    ):
        if misfits:
            raise RuntimeError(
                f"The tree nodes of scikit-learn {sklearn.__version__} have {problem} {min(misfits)!r}. to_sklearn "
                "needs a newer fastforest, or an older scikit-learn."
            )
    nodes = np.zeros(len(arrays["left"]), dtype)
    for name in names:
        nodes[name] = (fields | newer_fields)[name]
    return nodes


def _check_precision(ensemble: Ensemble) -> None:
    if found := find_too_fine_column(ensemble.trees):
        column, threshold = found
        raise ValueError(
            f"{describe_column(ensemble.schema.names, column)} is cut more finely than float32 can follow, as at "
            f"{threshold!r}. scikit-learn rounds X to float32, so rows would reach other leaves there. Subtract an "
            "offset from the column, or scale or round it, and fit again; or use to_onnx, which is exact."
        )


def _check_voting(model: Any, ensemble: Ensemble) -> None:
    """scikit-learn's forests average probabilities, which is the majority vote only where the leaves are pure."""
    if ensemble.link is not VOTE or len(ensemble.trees) == 1:
        return
    members = zip(model.estimators_, ensemble.trees, strict=True)
    if not (impure := [(member, tree) for member, tree in members if not has_pure_leaves(tree)]):
        return
    problem = (
        'This forest has voting="hard" and leaves of several classes, but scikit-learn averages probabilities, so its '
        'labels can differ. Call set_params(voting="soft") first, which needs no new fit; or use to_onnx.'
    )
    if any(_has_stop_rule(member, tree) for member, tree in impure):
        raise ValueError(problem)
    warnings.warn(problem, stacklevel=3)


def _has_stop_rule(member: Any, tree: Tree) -> bool:
    is_at_depth_limit = member.max_depth is not None and tree.max_depth >= member.max_depth
    is_constrained = member.monotonic_cst is not None
    return is_at_depth_limit or is_constrained or any(getattr(member, name) != off for name, off in _STOP_RULES.items())
