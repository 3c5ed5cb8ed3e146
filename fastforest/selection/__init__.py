"""Choosing parameters and columns by out-of-bag scores."""
