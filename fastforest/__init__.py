"""Exact decision trees and random forests on flat arrays, compiled by Numba."""

__version__ = "0.1.0"
