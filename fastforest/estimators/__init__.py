"""Parameters, the scikit-learn protocol, sampling, parallel work and voting."""
