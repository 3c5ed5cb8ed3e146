"""Permutation importance on out-of-bag rows."""
