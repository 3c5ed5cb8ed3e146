"""Forests on Dask arrays and frames that no one machine holds. Dask is imported by the first call."""

from fastforest.dask.fitting import fit
from fastforest.dask.prediction import predict, predict_proba

__all__ = ["fit", "predict", "predict_proba"]
