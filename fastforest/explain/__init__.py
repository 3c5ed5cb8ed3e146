"""What a model has learned: SHAP values, permutation importance, partial dependence and proximity."""
