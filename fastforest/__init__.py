"""Exact decision trees and random forests on flat arrays, compiled by Numba."""

import importlib
from typing import TYPE_CHECKING, Any

from fastforest import jit as jit  # It notes the state of the package's files, so it comes first.
from fastforest.data.schema import Schema
from fastforest.exceptions import (
    IdColumnWarning,
    OutOfBagWarning,
    PrecisionWarning,
    ReadAsTextWarning,
    TableWarning,
    UnseenLevelsWarning,
)
from fastforest.models.c45 import C45Classifier
from fastforest.models.cart import DecisionTreeClassifier, DecisionTreeRegressor
from fastforest.models.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastforest.models.id3 import ID3Classifier
from fastforest.old_paths import keep_old_paths
from fastforest.tree.tree import Tree

# What the fit of a tree or a random forest does not need is imported on first use, from the module in `_LAZY`.
if TYPE_CHECKING:
    from fastforest import dask as dask  # It is not in __all__, where it would hide the user's own Dask.
    from fastforest.evaluation.concordance import concordance_index
    from fastforest.evaluation.evaluate import evaluate
    from fastforest.evaluation.measures import entropy, gain_ratio, gini, gini_index, information_gain
    from fastforest.evaluation.oob_curve import oob_curve
    from fastforest.explain.partial_dependence.dependence import partial_dependence
    from fastforest.explain.permutation.importance import oob_permutation_importance
    from fastforest.explain.proximity import proximity
    from fastforest.explain.shap.interactions import shap_interaction_values
    from fastforest.explain.shap.values import shap_values
    from fastforest.io.files import load, save
    from fastforest.io.onnx import to_onnx
    from fastforest.io.scikit_learn import to_sklearn
    from fastforest.io.sql import export_sql
    from fastforest.models.boosted import BoostedForestClassifier, BoostedForestRegressor
    from fastforest.models.causal import CausalForest
    from fastforest.models.embedding import RandomTreesEmbedding
    from fastforest.models.imputer import ForestImputer
    from fastforest.models.isolation import IsolationForest
    from fastforest.models.merging import merge
    from fastforest.models.slicing import subforest
    from fastforest.models.survival import RandomSurvivalForest
    from fastforest.plot.dot import export_graphviz
    from fastforest.plot.regions import plot_decision_regions
    from fastforest.plot.rules import export_text
    from fastforest.plot.survival import plot_survival_curves
    from fastforest.plot.tree_plot import plot_tree
    from fastforest.selection.boruta import BorutaSelector
    from fastforest.selection.oob_search import OOBSearch

_LAZY = {
    "BoostedForestClassifier": "models.boosted",
    "BoostedForestRegressor": "models.boosted",
    "CausalForest": "models.causal",
    "RandomTreesEmbedding": "models.embedding",
    "ForestImputer": "models.imputer",
    "IsolationForest": "models.isolation",
    "RandomSurvivalForest": "models.survival",
    "BorutaSelector": "selection.boruta",
    "concordance_index": "evaluation.concordance",
    "plot_survival_curves": "plot.survival",
    "oob_curve": "evaluation.oob_curve",
    "partial_dependence": "explain.partial_dependence.dependence",
    "evaluate": "evaluation.evaluate",
    "oob_permutation_importance": "explain.permutation.importance",
    "entropy": "evaluation.measures",
    "gain_ratio": "evaluation.measures",
    "gini": "evaluation.measures",
    "gini_index": "evaluation.measures",
    "information_gain": "evaluation.measures",
    "merge": "models.merging",
    "proximity": "explain.proximity",
    "OOBSearch": "selection.oob_search",
    "shap_interaction_values": "explain.shap.interactions",
    "shap_values": "explain.shap.values",
    "subforest": "models.slicing",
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
    "CausalForest",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "ForestImputer",
    "ID3Classifier",
    "IdColumnWarning",
    "IsolationForest",
    "OOBSearch",
    "OutOfBagWarning",
    "PrecisionWarning",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RandomSurvivalForest",
    "RandomTreesEmbedding",
    "ReadAsTextWarning",
    "Schema",
    "TableWarning",
    "Tree",
    "UnseenLevelsWarning",
    "concordance_index",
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
    "plot_survival_curves",
    "plot_tree",
    "proximity",
    "save",
    "shap_interaction_values",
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
