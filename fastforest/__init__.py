"""Exact decision trees and random forests on flat arrays, compiled by Numba."""

import importlib
from typing import TYPE_CHECKING, Any

from fastforest import jit as jit  # It notes the state of the package's files, so it comes first.
from fastforest.data.schema import Schema
from fastforest.estimators.boosted import BoostedForestClassifier, BoostedForestRegressor
from fastforest.estimators.c45 import C45Classifier
from fastforest.estimators.cart import DecisionTreeClassifier, DecisionTreeRegressor
from fastforest.estimators.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastforest.estimators.id3 import ID3Classifier
from fastforest.exceptions import (
    IdColumnWarning,
    OutOfBagWarning,
    PrecisionWarning,
    ReadAsTextWarning,
    TableWarning,
    UnseenLevelsWarning,
)
from fastforest.old_paths import keep_old_paths
from fastforest.tree.tree import Tree

# What a fit does not need is imported on first use, from the module that `_LAZY` gives.
if TYPE_CHECKING:
    from fastforest import dask as dask  # It is not in __all__, where it would hide the user's own Dask.
    from fastforest.analysis.boruta import BorutaSelector
    from fastforest.analysis.curve import oob_curve
    from fastforest.analysis.dependence import partial_dependence
    from fastforest.analysis.evaluation import evaluate
    from fastforest.analysis.importance import oob_permutation_importance
    from fastforest.analysis.measures import entropy, gain_ratio, gini, gini_index, information_gain
    from fastforest.analysis.merging import merge
    from fastforest.analysis.neighbours import proximity
    from fastforest.analysis.search import OOBSearch
    from fastforest.analysis.shapley import shap_values
    from fastforest.analysis.slicing import subforest
    from fastforest.io.files import load, save
    from fastforest.io.onnx import to_onnx
    from fastforest.io.scikit_learn import to_sklearn
    from fastforest.io.sql import export_sql
    from fastforest.plot.dot import export_graphviz
    from fastforest.plot.regions import plot_decision_regions
    from fastforest.plot.rules import export_text
    from fastforest.plot.tree_plot import plot_tree

_LAZY = {
    "BorutaSelector": "analysis.boruta",
    "oob_curve": "analysis.curve",
    "partial_dependence": "analysis.dependence",
    "evaluate": "analysis.evaluation",
    "oob_permutation_importance": "analysis.importance",
    "entropy": "analysis.measures",
    "gain_ratio": "analysis.measures",
    "gini": "analysis.measures",
    "gini_index": "analysis.measures",
    "information_gain": "analysis.measures",
    "merge": "analysis.merging",
    "proximity": "analysis.neighbours",
    "OOBSearch": "analysis.search",
    "shap_values": "analysis.shapley",
    "subforest": "analysis.slicing",
    "load": "io.files",
    "save": "io.files",
    "to_onnx": "io.onnx",
    "to_sklearn": "io.scikit_learn",
    "export_sql": "io.sql",
    "export_graphviz": "plot.dot",
    "plot_decision_regions": "plot.regions",
    "export_text": "plot.rules",
    "plot_tree": "plot.tree_plot",
}

__version__ = "0.3.0"
__all__ = [
    "BoostedForestClassifier",
    "BoostedForestRegressor",
    "BorutaSelector",
    "C45Classifier",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "ID3Classifier",
    "IdColumnWarning",
    "OOBSearch",
    "OutOfBagWarning",
    "PrecisionWarning",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "ReadAsTextWarning",
    "Schema",
    "TableWarning",
    "Tree",
    "UnseenLevelsWarning",
    "entropy",
    "evaluate",
    "export_graphviz",
    "export_sql",
    "export_text",
    "gain_ratio",
    "gini",
    "gini_index",
    "information_gain",
    "load",
    "merge",
    "oob_curve",
    "oob_permutation_importance",
    "partial_dependence",
    "plot_decision_regions",
    "plot_tree",
    "proximity",
    "save",
    "shap_values",
    "subforest",
    "to_onnx",
    "to_sklearn",
]


def _import_on_first_use(name: str) -> Any:
    if name == "dask":
        return importlib.import_module("fastforest.dask")
    if name not in _LAZY:
        raise AttributeError(f"module 'fastforest' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"fastforest.{_LAZY[name]}"), name)
    return globals()[name]


if not TYPE_CHECKING:  # A type checker would take any misspelt name for one that this function supplies.
    __getattr__ = _import_on_first_use


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY, "dask"})


keep_old_paths()
