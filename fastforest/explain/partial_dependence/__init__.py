"""Partial dependence, with each row's own curve."""
