"""The parts of `save` and `load`. docs/format.md describes what they write."""
