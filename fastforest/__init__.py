"""Exact decision trees and random forests on flat arrays, compiled by Numba."""

from fastforest import dask as dask  # not in __all__, where it would hide the user's own Dask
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
from fastforest.io.files import load, save
from fastforest.io.onnx import to_onnx
from fastforest.io.scikit_learn import to_sklearn
from fastforest.io.sql import export_sql
from fastforest.old_paths import keep_old_paths
from fastforest.plot.dot import export_graphviz
from fastforest.plot.regions import plot_decision_regions
from fastforest.plot.rules import export_text
from fastforest.plot.tree_plot import plot_tree
from fastforest.tree.tree import Tree

__version__ = "0.1.0"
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

keep_old_paths()
