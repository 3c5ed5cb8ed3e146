"""Exact decision trees and random forests on flat arrays, compiled by Numba."""

from fastforest.measures import entropy, gain_ratio, gini, gini_index, information_gain  # noqa: F401

__version__ = "0.1.0"
