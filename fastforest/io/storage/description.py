"""What a file says of a model beside its trees: the class, parameters, columns, labels and other fitted attributes."""

import inspect
import warnings
from typing import Any, NamedTuple

import numpy as np

from fastforest.data.feature_weights import with_names_kept
from fastforest.data.limits import MAX_CLASSES
from fastforest.data.schema import Schema
from fastforest.io.storage.errors import UnreadableFile, is_count, require
from fastforest.io.storage.values import ArraySink, ArraySource, UnsavableType, decode, encode
from fastforest.jit.decorators import frozen
from fastforest.models.base import class_lists, describe_fit, ensemble_of
from fastforest.models.oob_attributes import drop_stale_attributes
from fastforest.models.registry import MODELS, stored_parts
from fastforest.tree.fields import Arrays
from fastforest.tree.tree import Tree

# Fitted attributes that have a place of their own in a file, or follow from those that do.
_REBUILT = {
    *("schema_", "n_features_in_", "feature_names_in_", "n_outputs_", "classes_", "n_classes_"),
    *("tree_", "estimators_", "estimator_", "forests_", "error_forest_"),
}


class TreeBuilder(NamedTuple):
    """Makes the trees of a model that is being read, from what they all have in common."""

    n_levels: np.ndarray
    n_classes: np.ndarray | None
    n_outputs: int
    missing: str

    @classmethod
    def of(cls, model: Any, fitted: dict[str, Any]) -> "TreeBuilder":
        n_classes = frozen(np.atleast_1d(fitted["n_classes_"]), np.intp) if "n_classes_" in fitted else None
        require(model._missing == "learned" or fitted["n_outputs_"] == 1, "ID3 and C4.5 have one output")
        return cls(fitted["schema_"].n_levels, n_classes, fitted["n_outputs_"], model._missing)

    def shape_values(self, value: np.ndarray, n_nodes: int) -> np.ndarray:
        width = 1 if self.n_classes is None else int(self.n_classes.max())
        require(value.size == n_nodes * self.n_outputs * width, "a tree needs a value for each node")
        return value.reshape(n_nodes, self.n_outputs, width)

    def tree(self, arrays: Arrays) -> Tree:
        """A checked tree from arrays by node."""
        arrays = arrays | {"value": self.shape_values(arrays["value"], len(arrays["left"]))}
        return Tree(n_levels=self.n_levels, n_classes=self.n_classes, missing=self.missing, **arrays)


def savable_copy(model: Any) -> Any:
    """A checked copy of the model for a writer, which other threads cannot change while it is written."""
    name = type(model).__name__
    if MODELS.get(name) is not type(model):
        raise TypeError(
            f"save takes one of fastforest's own estimators, not a {type(model).__module__}.{name}. "
            "For a subclass, a pipeline or anything else, use pickle or joblib."
        )
    (model := model._snapshot())._check_parts()
    if stored_parts(model) == "forests_":
        model.forests_ = list(map(savable_copy, model.forests_))
        if hasattr(model, "error_forest_"):
            model.error_forest_ = savable_copy(model.error_forest_)
        return model
    if ensemble_of(model).trees[0].missing != model._missing:
        raise ValueError(f"This {name} holds a tree that was fitted on other rules for missing values.")
    drop_stale_attributes(vars(model))
    return model


def own_attributes(model: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(model).items() if _is_own_attribute(name)}


def write_estimator(model: Any, sink: ArraySink) -> dict[str, Any]:
    parameters, attributes = {}, {}
    for name, value in model.get_params(deep=False).items():
        try:
            is_by_column = name in ("feature_weights", "monotonic_cst")
            parameters[name] = encode(with_names_kept(value) if is_by_column else value, sink)
        except UnsavableType as error:
            parameters[name] = True if name == "oob_score" else getattr(type(model)(), name)
            _warn_of_loss(name, error, f"it will load as {parameters[name]!r}")
    for name, value in own_attributes(model).items():
        try:
            attributes[name] = encode(value, sink)
        except UnsavableType as error:
            _warn_of_loss(name, error, "it is left out")
    return {"class": type(model).__name__, "parameters": parameters, "attributes": attributes}


def read_estimator(entry: dict[str, Any], source: ArraySource) -> tuple[Any, dict[str, Any]]:
    """An unfitted estimator, and its own fitted attributes. Parameters that the file lacks keep their defaults."""
    if entry["class"] not in MODELS:
        raise UnreadableFile(f"is newer than this fastforest, which has no {entry['class']!r:.80}. Upgrade to open it")
    model: Any = MODELS[entry["class"]]()
    known = entry["parameters"].keys() & model._get_param_names()
    if unknown := sorted(entry["parameters"].keys() - known):
        warnings.warn(f"This release has no {', '.join(unknown)}: the model is loaded without.", stacklevel=2)
    vars(model).update((name, decode(form, source)) for name, form in entry["parameters"].items() if name in known)
    require(all(map(_is_own_attribute, entry["attributes"])), "a fitted attribute has a name that is reserved")
    return model, {name: decode(form, source) for name, form in entry["attributes"].items()}


def write_model(model: Any, sink: ArraySink, *, has_columns: bool = True) -> dict[str, Any]:
    """`model` is a `savable_copy`. The `forests_` of a model have its columns, so they are written without."""
    try:
        classes = encode(class_lists(vars(model)), sink)
    except UnsavableType as error:
        raise TypeError(
            f"A file cannot hold class labels of type {error}. Fit on labels that are text, numbers, booleans or "
            "dates, such as y.astype(str), or use pickle."
        ) from None
    columns = {"columns": model.schema_.fields()} if has_columns else {}
    return write_estimator(model, sink) | columns | {"outputs": model.n_outputs_, "classes": classes}


def read_model(entry: dict[str, Any], source: ArraySource, schema: Schema | None = None) -> tuple[Any, dict[str, Any]]:
    """An unfitted estimator, and all its fitted attributes but the trees."""
    model, attributes = read_estimator(entry, source)
    n_outputs, classes = entry["outputs"], decode(entry["classes"], source)
    require(is_count(n_outputs, 1, 2**31 - 1), "its number of outputs is wrong")
    require(model._task.has_classes == (classes is not None), "only a classifier has classes")
    if classes is not None:
        require(type(classes) is list and len(classes) == n_outputs, "each output needs its classes")
        for labels in classes:
            is_list = type(labels) is np.ndarray and labels.ndim == 1 and labels.dtype == classes[0].dtype
            require(is_list and 0 < len(labels) <= MAX_CLASSES, "its classes are not lists of labels")
    schema = schema or _read_schema(entry["columns"])
    return model, attributes | describe_fit(schema, classes, n_outputs)


def _read_schema(columns: dict[str, Any]) -> Schema:
    """Fields that came after version 1 have defaults. One that is unknown here changes no prediction, and is left."""
    required = {name: columns[name] for name in ("kinds", "names", "categories", "forced")}
    return Schema(
        **{name: columns[name] for name in inspect.signature(Schema).parameters if name in columns} | required
    )


def _is_own_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_") and name not in _REBUILT


def _warn_of_loss(name: str, error: UnsavableType, outcome: str) -> None:
    message = f"A file cannot hold the {error} in {name}, so {outcome}. Predictions are not affected."
    warnings.warn(message, stacklevel=2)
