"""Calibrated probabilities, quantiles and prediction intervals."""
