"""Parameters, the scikit-learn protocol, sampling and parallel work."""
