"""The values that the parameters of CART trees and forests may take."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from sklearn.metrics import get_scorer_names
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions

from fastforest.grow.criteria import names_for

CLASS_CRITERIA, NUMBER_CRITERIA = StrOptions(names_for("classes")), StrOptions(names_for("numbers"))
CART_CONSTRAINTS: dict[str, Any] = {
    "max_depth": [Interval(Integral, 1, None, closed="left"), None],
    "min_samples_split": [Interval(Integral, 2, None, closed="left"), Interval(RealNotInt, 0.0, 1.0, closed="right")],
    "min_samples_leaf": [Interval(Integral, 1, None, closed="left"), Interval(RealNotInt, 0.0, 1.0, closed="neither")],
    "min_weight_fraction_leaf": [Interval(Real, 0.0, 0.5, closed="both")],
    "max_features": [
        Interval(Integral, 1, None, closed="left"),
        Interval(RealNotInt, 0.0, 1.0, closed="right"),
        StrOptions({"sqrt", "log2"}),
        None,
    ],
    "max_leaf_nodes": [Interval(Integral, 2, None, closed="left"), None],
    "min_impurity_decrease": [Interval(Real, 0.0, None, closed="left")],
    "ccp_alpha": [Interval(Real, 0.0, None, closed="left")],
    "monotonic_cst": ["array-like", Mapping, None],
    "random_state": ["random_state"],
    "categorical_features": "no_validation",
    "reuse_features": ["boolean"],
    "oblique": ["boolean"],
}
FOREST_CONSTRAINTS = CART_CONSTRAINTS | {
    "n_estimators": [Interval(Integral, 1, None, closed="left")],
    "bootstrap": ["boolean"],
    "replace": ["boolean"],
    "stratify": [StrOptions({"proportional", "balanced"}), None],
    "feature_weights": ["array-like", Mapping, None],
    "oob_score": ["boolean", callable, StrOptions(set(get_scorer_names()))],
    "n_jobs": [Integral, None],
    "verbose": ["verbose"],
    "warm_start": ["boolean"],
    "max_samples": [
        None,
        Interval(RealNotInt, 0.0, None, closed="neither"),
        Interval(Integral, 1, None, closed="left"),
    ],
}
