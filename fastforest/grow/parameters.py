"""The parameters of a CART tree, resolved for a given table."""

import math
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from fastforest.data.limits import check_target_scale
from fastforest.data.training import TrainingSet
from fastforest.grow.criteria import CRITERIA
from fastforest.grow.frontier import MAX_DEPTH
from fastforest.grow.relabelling import Relabelling
from fastforest.jit.decorators import frozen


class GrowthParameters(NamedTuple):
    """How to grow a tree, with fractions and names turned into numbers."""

    criterion: str  # a key of `CRITERIA`
    is_random: bool  # whether thresholds are drawn at random, as in extremely randomised trees
    in_forest: bool
    oblique: bool
    reuse_features: bool
    max_depth: int
    min_split_rows: int
    min_leaf_rows: int
    min_leaf_weight_fraction: float
    min_impurity_decrease: float
    max_features: int
    max_leaves: int | None  # None if there is no limit, or one that the rows cannot reach
    ccp_alpha: float
    signs: np.ndarray | None  # the monotonic constraint of each feature: -1, 0 or 1
    balances_classes: bool  # whether class weights are balanced in each tree's own sample
    feature_weights: np.ndarray | None = None  # the relative chances of being drawn, of which the largest is 1
    # For trees without a target, a `grow.totally_random.rules.CutRules`, which replaces the criterion and the search.
    cut_rules: Any = None
    relabelling: Relabelling | None = None  # what gives each node targets and weights of its own


def resolve_parameters(
    tree: Any, training: TrainingSet, *, in_forest: bool = False, balances_classes: bool = False
) -> GrowthParameters:
    """Resolve the validated parameters of a CART estimator, and check them against the table."""
    n_rows = training.n_rows
    if training.n_classes is None:
        check_target_scale(training.targets)
    CRITERIA[tree.criterion].check_targets(training.targets, in_forest)
    if tree.oblique and not tree.reuse_features:
        raise ValueError("oblique=True needs reuse_features=True, since one split may use every column.")
    if tree.oblique and training.is_sparse:
        raise ValueError("oblique=True needs a dense X: pass X.toarray().")
    if tree.oblique and tree.splitter == "random":
        raise ValueError("oblique=True needs splitter='best'.")

    def rows(amount: Any) -> int:
        return min(int(amount) if isinstance(amount, Integral) else math.ceil(amount * n_rows), n_rows + 1)

    return GrowthParameters(
        criterion=tree.criterion,
        is_random=tree.splitter == "random",
        in_forest=in_forest,
        oblique=bool(tree.oblique),
        reuse_features=bool(tree.reuse_features),
        max_depth=min(int(tree.max_depth or MAX_DEPTH), MAX_DEPTH),
        min_split_rows=max(rows(tree.min_samples_split), 2 * rows(tree.min_samples_leaf)),
        min_leaf_rows=rows(tree.min_samples_leaf),
        min_leaf_weight_fraction=float(tree.min_weight_fraction_leaf),
        min_impurity_decrease=float(tree.min_impurity_decrease),
        max_features=count_features(tree.max_features, training.n_features),
        max_leaves=int(tree.max_leaf_nodes) if (tree.max_leaf_nodes or n_rows) < n_rows else None,
        ccp_alpha=float(tree.ccp_alpha),
        signs=_check_signs(tree, training),
        balances_classes=balances_classes,
    )


def count_features(max_features: Any, n_features: int) -> int:
    """The number of features that a node draws under this value of `max_features`."""
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        return max(math.isqrt(n_features) if max_features == "sqrt" else int(n_features).bit_length() - 1, 1)
    return int(max_features) if isinstance(max_features, Integral) else max(int(max_features * n_features), 1)


def _check_signs(tree: Any, training: TrainingSet) -> np.ndarray | None:
    if tree.monotonic_cst is None:
        return None
    signs = np.asarray(tree.monotonic_cst, object)
    if training.targets.shape[1] > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    if signs.shape != (training.n_features,):
        shape = len(signs) if signs.ndim == 1 else signs.shape
        raise ValueError(f"monotonic_cst has shape {shape} but the input data X has {training.n_features} features.")
    if not all(isinstance(sign, Real | np.bool_) for sign in signs):
        raise ValueError("monotonic_cst must hold numbers: -1, 0 or 1 for each column.")
    signs = np.array(signs.tolist())
    if not np.isin(signs, (-1, 0, 1)).all():
        raise ValueError(f"monotonic_cst must be None or an array-like of -1, 0 or 1, but got {np.unique(signs)}")
    if training.n_classes is not None and training.n_classes[0] > 2:
        raise ValueError("Monotonicity constraints are not supported with multiclass classification")
    if signs[training.n_levels > 0].any():
        raise ValueError("monotonic_cst must be 0 for categorical columns, since their levels have no order.")
    if tree.oblique and signs.any():
        raise ValueError("monotonic_cst cannot be kept by oblique splits: set oblique=False.")
    return frozen(signs, np.int8) if signs.any() else None
