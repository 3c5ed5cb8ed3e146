"""Functions that judge and explain fitted models."""
