"""What a file says of a model beside its trees: the class, parameters, columns, labels and other fitted attributes."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

import fastforest
from fastforest.data.limits import MAX_CLASSES
from fastforest.data.schema import Schema
from fastforest.estimators.base import describe_fit
from fastforest.io.storage.faults import Unreadable, is_count, require
from fastforest.io.storage.values import Sink, Source, Unsavable, decode, encode

CLASS_NAMES = (
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ID3Classifier",
    "C45Classifier",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
)
# Fitted attributes that have a place of their own in a file, or follow from those that do.
_REBUILT = {
    *("schema_", "n_features_in_", "feature_names_in_", "n_outputs_", "classes_", "n_classes_"),
    *("tree_", "estimators_", "estimator_"),
}


def check_savable(model: Any) -> None:
    name = type(model).__name__
    if name not in CLASS_NAMES or type(model) is not getattr(fastforest, name):
        raise TypeError(
            f"save takes one of fastforest's own estimators, not a {type(model).__module__}.{name}. "
            "For a subclass, a pipeline or anything else, use pickle or joblib."
        )
    model._check_fitted()


def own_attributes(model: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(model).items() if _is_own_attribute(name)}


def write_estimator(model: Any, sink: Sink) -> dict[str, Any]:
    check_savable(model)
    parameters, attributes = {}, {}
    for name, value in model.get_params(deep=False).items():
        try:
            parameters[name] = encode(value, sink)
        except Unsavable as error:
            parameters[name] = True if name == "oob_score" else getattr(type(model)(), name)
            _warn_of_loss(name, error, f"it will load as {parameters[name]!r}")
    for name, value in own_attributes(model).items():
        try:
            attributes[name] = encode(value, sink)
        except Unsavable as error:
            _warn_of_loss(name, error, "it is left out")
    return {"class": type(model).__name__, "parameters": parameters, "attributes": attributes}


def read_estimator(entry: dict[str, Any], source: Source) -> tuple[Any, dict[str, Any]]:
    """An unfitted estimator, and its own fitted attributes. Parameters that the file lacks keep their defaults."""
    if entry["class"] not in CLASS_NAMES:
        raise Unreadable(f"is newer than this fastforest, which has no {entry['class']!r:.80}. Upgrade to open it")
    model = getattr(fastforest, entry["class"])()
    known = entry["parameters"].keys() & model._get_param_names()
    if unknown := sorted(entry["parameters"].keys() - known):
        warnings.warn(f"This release has no {', '.join(unknown)}: the model is loaded without.", stacklevel=2)
    vars(model).update((name, decode(form, source)) for name, form in entry["parameters"].items() if name in known)
    require(all(map(_is_own_attribute, entry["attributes"])), "a fitted attribute has a name that is reserved")
    return model, {name: decode(form, source) for name, form in entry["attributes"].items()}


def write_model(model: Any, sink: Sink) -> dict[str, Any]:
    try:
        classes = encode(model._class_lists(), sink)
    except Unsavable as error:
        raise TypeError(
            f"A file cannot hold class labels of type {error}. Fit on labels that are text, numbers, booleans or "
            "dates, such as y.astype(str), or use pickle."
        ) from None
    columns = model.schema_.fields()
    return write_estimator(model, sink) | {"columns": columns, "outputs": model.n_outputs_, "classes": classes}


def read_model(entry: dict[str, Any], source: Source) -> tuple[Any, dict[str, Any]]:
    """An unfitted estimator, and all its fitted attributes but the trees."""
    model, attributes = read_estimator(entry, source)
    n_outputs, classes = entry["outputs"], decode(entry["classes"], source)
    require(is_count(n_outputs, 1, 2**31 - 1), "its number of outputs is wrong")
    require(isinstance(model, ClassifierMixin) == (classes is not None), "only a classifier has classes")
    if classes is not None:
        require(type(classes) is list and len(classes) == n_outputs, "each output needs its classes")
        for labels in classes:
            is_list = type(labels) is np.ndarray and labels.ndim == 1 and labels.dtype == classes[0].dtype
            require(is_list and 0 < len(labels) <= MAX_CLASSES, "its classes are not lists of labels")
    schema = Schema(*(entry["columns"][field] for field in ("kinds", "names", "categories", "forced")))
    return model, attributes | describe_fit(schema, classes, n_outputs)


def _is_own_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_") and name not in _REBUILT


def _warn_of_loss(name: str, error: Unsavable, outcome: str) -> None:
    message = f"A file cannot hold the {error} in {name}, so {outcome}. Predictions are not affected."
    warnings.warn(message, stacklevel=2)
