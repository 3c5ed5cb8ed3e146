"""Fits what a boosted regressor's intervals need: a forest of the sizes of its errors, and a table of stretches."""

import math
from typing import Any

import numpy as np

from fastforest.data.limits import MAX_TARGET, MIN_TARGET_SPAN
from fastforest.forest.fit import Dependence
from fastforest.forest.sampling import Bagging, Sampling, plan_sampling
from fastforest.forest.small_leaves import rewrite_leaves
from fastforest.jit.decorators import frozen
from fastforest.models.base import describe_fit
from fastforest.models.boosted_members import MemberGrower, out_of_bag_means
from fastforest.models.forests import RandomForestRegressor
from fastforest.uncertainty.error_intervals import as_quantiles, fit_error_forecast, fit_error_stretches
from fastforest.uncertainty.stretches import describe_targets

_N_TREES, _MIN_LEAF_ROWS = 20, 15  # The mean of fewer errors would be too noisy a measure of their size.


def interval_attributes(
    grower: MemberGrower,
    sampling: Sampling,
    out_of_bag: np.ndarray,
    is_scored: np.ndarray,
    validation_predictions: np.ndarray | None,
    all_targets: np.ndarray,
) -> dict[str, Any]:
    """`error_forest_` and `calibration_`, or nothing if no row was left out.

    `out_of_bag` has the model's prediction for each training row, which is honest where the row `is_scored`.
    """
    data, true, weights = grower.data, grower.loss.true, grower.loss.weights
    if not is_scored.any():
        return {}
    sizes = np.minimum(np.abs(true - out_of_bag), MAX_TARGET) * (weights > 0)
    sizes = sizes if np.ptp(sizes) >= MIN_TARGET_SPAN else np.full(len(sizes), sizes.max())
    forest = RandomForestRegressor(
        _N_TREES,
        max_features=0.8,
        min_samples_leaf=max(math.isqrt(np.count_nonzero(weights)) // 2, _MIN_LEAF_ROWS),
        replace=False,
        random_state=grower.new_seed(),
        **{name: grower.shared[name] for name in ("categorical_features", "n_jobs")},
    )
    plan, seeds = grower.plan(forest, data.with_residuals(frozen(sizes[:, None])), sampling), forest._new_seeds([])
    ensemble = plan.ensemble(rewrite_leaves(plan.grow(seeds)))
    error_sizes = out_of_bag_means(ensemble, data)[0][:, 0]

    if validation_predictions is not None and data.validation is not None:
        matrix, targets, weights = data.validation
        quantiles = as_quantiles(validation_predictions, ensemble.predict(matrix, data.n_jobs)[:, 0])
        rows = np.flatnonzero(weights)
        table = fit_error_stretches(quantiles[rows], targets[rows, 0], weights[rows], len(rows))
    else:
        rows = np.flatnonzero(is_scored)
        n_units = len(rows if sampling.groups is None else np.unique(sampling.groups[rows]))
        table = fit_error_stretches(as_quantiles(out_of_bag, error_sizes)[rows], true[rows], weights[rows], n_units)
        if (date_column := (data.dependence or Dependence()).date_column) is not None:
            bootstrap = plan_sampling(Bagging(), data.targets, data.sample_weight, None, None)
            plain = grower.plan(RandomForestRegressor(), data, bootstrap)
            forecast = fit_error_forecast(plain, seeds, date_column, error_sizes)
            table |= {"forecast": forecast} if forecast else {}

    forest._become_fitted(forest._fitted_attributes(describe_fit(grower.schema, None, 1), [], list(ensemble.origins)))
    for member in forest.estimators_:  # No X and y of the user's are this forest's data, so its samples are of no use.
        del member._origin
    return {"error_forest_": forest, "calibration_": table | describe_targets(all_targets[:, None])}
