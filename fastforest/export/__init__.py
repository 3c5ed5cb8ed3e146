"""Fitted models as text, pictures, files and scikit-learn estimators."""
