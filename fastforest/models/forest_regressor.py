"""What forests of numbers add: kept targets, quantiles and intervals."""

from typing import Any

import numpy as np

from fastforest.data.monotonic import read_monotonic_cst
from fastforest.forest.fit import Dependence, ForestData, ForestPlan, plan_forest
from fastforest.forest.origins import kept_targets
from fastforest.forest.out_of_bag import OutOfBag
from fastforest.models.base import Regressor, ensemble_of
from fastforest.models.cart import DecisionTreeRegressor
from fastforest.models.docstrings import with_shared_docs
from fastforest.models.forest_base import Forest
from fastforest.models.further_trees import out_of_bag_of
from fastforest.models.oob_attributes import OutOfBagAttribute
from fastforest.models.parameter_constraints import FOREST_CONSTRAINTS, NUMBER_CRITERIA
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.tree_group import TreeGroup
from fastforest.uncertainty.intervals import (
    fit_forecast_intervals,
    fit_intervals,
    fit_validation_intervals,
    is_interval_table,
    predict_intervals,
)
from fastforest.uncertainty.quantiles import predict_quantiles, read_quantiles


class ForestRegressor(Regressor, Forest):
    """A forest that predicts the mean of its trees."""

    oob_prediction_ = OutOfBagAttribute()
    calibration_ = OutOfBagAttribute("keep_targets=True, and oob_score=True or X_val")
    _tree_class = DecisionTreeRegressor
    _documented_attributes = (*Forest._documented_attributes, "oob_prediction_")
    _parameter_constraints = FOREST_CONSTRAINTS | {"criterion": [NUMBER_CRITERIA], "keep_targets": ["boolean"]}

    @with_shared_docs
    def predict_quantiles(self, X: Any, quantiles: Any) -> np.ndarray:
        """Quantiles of the training targets in each row's leaves, for a forest fitted with `keep_targets=True`.

        A forest with a `monotonic_cst` is refused, since the constraint holds for its means only.

        Parameters
        ----------
        {X}
        quantiles : float or list of float
            The levels, from 0 to 1.

        Returns
        -------
        ndarray of shape (rows, outputs, quantiles)
            It lacks the axis of a single output, and that of a level given as a plain number.

        Examples
        --------
        >>> from fastforest import ExtraTreesRegressor
        >>> forest = ExtraTreesRegressor(keep_targets=True).fit([[0]] * 5, [1, 2, 3, 4, 50])
        >>> forest.predict_quantiles([[0]], [0.1, 0.5, 0.9])
        array([[ 1.,  3., 50.]])
        """
        ensemble = ensemble_of(self)
        levels, kept = read_quantiles(quantiles), kept_targets(ensemble.origins)
        self._refuse_monotonic("predict_quantiles")
        return predict_quantiles(ensemble, kept, ensemble.encode_finite(X), levels, self.n_jobs)

    @with_shared_docs
    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """An interval that holds the target of a new row with the given chance, and is wider where the noise is.

        It is a range of `predict_quantiles` around the median, conformalised on rows that the trees did not see. So the
        fit needs `keep_targets=True`, and either `oob_score=True` or `X_val` and `y_val`. After a fit with `groups`,
        the chance holds for rows of new groups. No interval crosses 0 if no target did, and if all targets were whole
        numbers, so are its ends.

        Parameters
        ----------
        {X}
        coverage : float, default=0.9
            The chance, on average over rows like those of the fit. Above n / (n + 1) for n rows or groups, the
            intervals are infinite, with a warning.

        Returns
        -------
        ndarray of shape (rows, 2), or with several outputs (rows, outputs, 2)
            The lower and the upper ends.

        Examples
        --------
        >>> import numpy as np
        >>> from fastforest import RandomForestRegressor
        >>> X, y = np.zeros((1000, 1)), np.linspace(0, 100, 1000)
        >>> forest = RandomForestRegressor(keep_targets=True, oob_score=True, random_state=0).fit(X, y)
        >>> forest.predict_interval([[0]], 0.8).round(-1)
        array([[10., 90.]])
        """
        ensemble = ensemble_of(self)
        self._refuse_monotonic("predict_interval")
        return predict_intervals(ensemble, X, coverage, self.n_jobs)

    def _refuse_monotonic(self, method: str) -> None:
        constrained = (member for member in self.estimators_ if member.monotonic_cst is not None)
        if any(np.any(read_monotonic_cst(member.monotonic_cst, member.schema_)) for member in constrained):
            raise ValueError(
                f"{method} cannot keep a monotonic_cst, which binds the leaves' means and not their targets. "
                "Fit the forest for quantiles without it."
            )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.stratify:
            raise ValueError(f"stratify={self.stratify!r} draws rows by their class, so a regressor needs None.")

    def _plan(self, data: ForestData, n_trees: int) -> ForestPlan:
        if data.validation is not None:
            if not self.keep_targets:
                raise ValueError(
                    f"{type(self).__name__} uses X_val and y_val only for predict_interval, so they need "
                    "keep_targets=True. Set that, or leave them out."
                )
            if np.any(read_monotonic_cst(self.monotonic_cst, data.schema)):
                raise ValueError("X_val and y_val serve only predict_interval, which cannot keep a monotonic_cst.")
        return super()._plan(data, n_trees)

    def _is_sound_calibration(self, calibration: Any, group: TreeGroup) -> bool:
        return is_interval_table(calibration, group.n_outputs, group.schema.n_features)

    def _keeps_targets(self) -> bool:
        return self.keep_targets

    def _validation_attributes(self, ensemble: Ensemble, data: ForestData) -> dict[str, Any]:
        if not all(origin and origin.targets for origin in ensemble.origins):
            raise ValueError("X_val and y_val need trees that all kept their targets. Fit again without warm_start.")
        return {"calibration_": fit_validation_intervals(ensemble, data)}

    def _out_of_bag_attributes(
        self, out_of_bag: OutOfBag, data: ForestData, attributes: dict[str, Any]
    ) -> dict[str, Any]:
        prediction = out_of_bag.predict()
        means = prediction.predicted
        found = {
            "oob_score_": self._oob_score(out_of_bag, data, prediction),
            "oob_prediction_": means[:, 0] if means.shape[1] == 1 else means,
        }
        if (
            self.keep_targets
            and data.validation is None
            and (table := self._fit_intervals(out_of_bag, data, attributes))
        ):
            found["calibration_"] = table
        return found

    def _fit_intervals(self, out_of_bag: OutOfBag, data: ForestData, attributes: dict[str, Any]) -> dict | None:
        """The `calibration_`, or None if a tree has no targets or no row is out of bag."""
        own = Ensemble.of_group(self._group_of_members(attributes))
        if not all(origin.targets for origin in own.origins):
            return None
        copies, date_column, _ = data.dependence or Dependence()
        if date_column is None:
            return fit_intervals(out_of_bag, data)
        # A new row among the dates of the fit does have neighbours in time, so for it only copies are left out.
        undated = data.with_dependence(Dependence(copies))
        table = fit_intervals(out_of_bag_of(self, attributes["estimators_"], own, undated, keep_targets=True), undated)
        plan = plan_forest(data, self._forest_parameters(data.schema), own.origins[-1].sampling)
        seeds = [origin.seed for origin in own.origins]
        return table and table | {"forecast": fit_forecast_intervals(plan, seeds, date_column)}
