"""Infers at fit what kind of column each one is, and what levels it has."""
