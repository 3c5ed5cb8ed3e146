"""Reads cells, columns and records, whichever library they come from."""
