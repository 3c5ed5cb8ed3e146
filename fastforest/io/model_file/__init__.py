"""The binary file of `save` and `load`, which docs/contributing/format.md describes."""
