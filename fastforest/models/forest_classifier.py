"""What forests of classes add: class weights, votes and calibration."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils._param_validation import InvalidParameterError, StrOptions

from fastforest.data.schema import Schema
from fastforest.exceptions import warn_at_caller
from fastforest.forest.fit import ForestData, ForestParameters, ForestPlan
from fastforest.forest.out_of_bag import OutOfBag, OutOfBagPrediction
from fastforest.models.base import Classifier, ensemble_of
from fastforest.models.cart import DecisionTreeClassifier
from fastforest.models.docstrings import with_shared_docs
from fastforest.models.forest_base import Forest
from fastforest.models.oob_attributes import OutOfBagAttribute
from fastforest.models.parameter_constraints import CLASS_CRITERIA, FOREST_CONSTRAINTS
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.links import IDENTITY, VOTE, Calibration, Link
from fastforest.predict.tree_group import TreeGroup
from fastforest.predict.votes import count_votes
from fastforest.uncertainty.calibration import (
    check_calibration,
    fit_out_of_bag_map,
    fit_validation_map,
    is_calibration_map,
)


class ForestClassifier(Classifier, Forest):
    """A forest whose trees vote."""

    oob_decision_function_ = OutOfBagAttribute()
    calibration_ = OutOfBagAttribute("calibrate=True")
    _tree_class = DecisionTreeClassifier
    _documented_attributes = (*Forest._documented_attributes, "oob_decision_function_", "classes_", "n_classes_")
    _parameter_constraints = FOREST_CONSTRAINTS | {
        "criterion": [CLASS_CRITERIA],
        "class_weight": [StrOptions({"balanced_subsample", "balanced"}), dict, list, None],
        "voting": [StrOptions({"hard", "soft"})],
        "calibrate": ["boolean"],
    }

    @with_shared_docs
    def predict(self, X: Any) -> np.ndarray:
        """The class that most trees vote for. A tie goes to the higher mean probability, and then to the first class.

        With `voting="soft"` or `calibrate=True`, it is the class to which `predict_proba` gives the most.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (rows,), or with several outputs (rows, outputs)

        Examples
        --------
        >>> from fastforest import ExtraTreesClassifier
        >>> ExtraTreesClassifier().fit([[0], [1]], ["a", "b"]).predict([[5]]).tolist()
        ['b']
        """
        return self._predict_labels(X)

    @with_shared_docs
    def predict_votes(self, X: Any) -> Any:
        """How many trees vote for each class.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (rows, classes), or with several outputs a list of them

        Examples
        --------
        >>> from fastforest import ExtraTreesClassifier
        >>> ExtraTreesClassifier(7).fit([[0], [1]], ["a", "b"]).predict_votes([[5]])
        array([[0, 7]])
        """
        ensemble = ensemble_of(self)
        return ensemble.by_output(count_votes(ensemble, ensemble.encode(X), self.n_jobs).astype(np.intp))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.stratify == "balanced" and self.class_weight is not None:
            raise ValueError('stratify="balanced" makes the classes weigh the same, so it needs class_weight=None.')

    def _balances_each_sample(self) -> bool:
        return bool(self.bootstrap) and self.class_weight == "balanced_subsample"

    def _forest_parameters(self, schema: Schema) -> ForestParameters:
        parameters = super()._forest_parameters(schema)
        if self._balances_each_sample():
            return replace(parameters, balances_each_sample=True)
        return replace(parameters, class_weight="balanced" if isinstance(self.class_weight, str) else self.class_weight)

    def _plan(self, data: ForestData, n_trees: int) -> ForestPlan:
        if self.warm_start and isinstance(self.class_weight, str):
            message = (
                'class_weight presets "balanced" or "balanced_subsample" are not recommended for warm_start if the '
                "fitted data differs from the full dataset: pass the weights of the classes as a dict."
            )
            warn_at_caller(UserWarning(message))
        plan = super()._plan(data, n_trees)
        if self.calibrate:
            check_calibration(plan.sampling, data)
        elif data.validation is not None:
            raise ValueError(
                f"{type(self).__name__} uses X_val and y_val only to calibrate its probabilities, so they need "
                "calibrate=True. Set that, or leave them out."
            )
        return plan

    def _is_sound_calibration(self, calibration: Any, group: TreeGroup) -> bool:
        return is_calibration_map(calibration, group.width)

    def _link(self, state: dict[str, Any], calibration: Any) -> Link:
        if (voting := state["voting"]) not in ("hard", "soft"):
            raise InvalidParameterError(f"voting must be 'hard' or 'soft', not {voting!r}.")
        if state["calibrate"]:
            return Calibration(calibration, type(self).__name__)
        return VOTE if voting == "hard" else IDENTITY

    def _votes_hard(self) -> bool:
        return self.voting == "hard" and not self.calibrate

    def _out_of_bag_parameter(self) -> str | None:
        return "calibrate" if self.calibrate else super()._out_of_bag_parameter()

    def _lacks_out_of_bag_attributes(self) -> bool:
        return super()._lacks_out_of_bag_attributes() or bool(self.calibrate) and not hasattr(self, "calibration_")

    def _own_prediction(self, prediction: OutOfBagPrediction, data: ForestData) -> OutOfBagPrediction:
        if not self.calibrate:
            return prediction
        return prediction.through(Calibration(fit_out_of_bag_map(prediction, data), type(self).__name__))

    def _validation_attributes(self, ensemble: Ensemble, data: ForestData) -> dict[str, Any]:
        return {"calibration_": fit_validation_map(ensemble, data)}

    def _out_of_bag_attributes(
        self, out_of_bag: OutOfBag, data: ForestData, attributes: dict[str, Any]
    ) -> dict[str, Any]:
        n_rows, n_outputs = data.targets.values.shape
        if n_outputs > 1 and out_of_bag.ensemble.trees[0].max_n_classes > 2:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates. Got multiclass-multioutput while only the "
                "following are supported: continuous, continuous-multioutput, binary, multiclass, multilabel-indicator."
            )
        found: dict[str, Any] = {}
        prediction = out_of_bag.predict(self._votes_hard())
        if self.calibrate:
            found["calibration_"] = attributes.get("calibration_") or fit_out_of_bag_map(prediction, data)
            prediction = prediction.through(Calibration(found["calibration_"], type(self).__name__))
        if self.oob_score:
            means = prediction.get_means()
            found["oob_score_"] = self._oob_score(out_of_bag, data, prediction)
            found["oob_decision_function_"] = (
                means if n_outputs == 1 else means.reshape(n_rows, n_outputs, -1).transpose(0, 2, 1)
            )
        return found
