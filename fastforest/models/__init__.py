"""The estimators: their parameters, and scikit-learn's protocol."""
