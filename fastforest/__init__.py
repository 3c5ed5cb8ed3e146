"""Exact decision trees and random forests on flat arrays, compiled by Numba."""

from fastforest import dask
from fastforest.estimators.cart import DecisionTreeClassifier, DecisionTreeRegressor
from fastforest.estimators.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastforest.measures import entropy, gain_ratio, gini, gini_index, information_gain
from fastforest.tree import Tree

__version__ = "0.1.0"

_MODULES = {
    "estimators.id3": ["ID3Classifier"],
    "estimators.c45": ["C45Classifier"],
    "analysis.evaluation": ["evaluate"],
    "analysis.curve": ["oob_curve"],
    "analysis.importance": ["oob_permutation_importance"],
    "analysis.shapley": ["shap_values"],
    "analysis.neighbours": ["proximity"],
    "analysis.merging": ["merge"],
    "export.text": ["export_text"],
    "export.dot": ["export_graphviz"],
    "export.tree_plot": ["plot_tree"],
    "export.regions": ["plot_decision_regions"],
    "export.files": ["save", "load"],
    "export.scikit_learn": ["to_sklearn"],
}


def __getattr__(name: str) -> object:
    from importlib import import_module

    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"fastforest.{module}"), name)
    raise AttributeError(f"module 'fastforest' has no attribute {name!r}")
