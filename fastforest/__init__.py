"""Exact decision trees and random forests on flat arrays, compiled by Numba."""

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
