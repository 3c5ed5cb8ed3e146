"""The binary file of `save` and `load`, which docs/format.md describes."""
