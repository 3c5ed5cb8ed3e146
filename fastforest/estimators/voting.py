"""How a forest's trees agree: by votes for classes and by the mean for numbers, on new rows and out of bag."""

from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils._param_validation import StrOptions

from fastforest.data.schema import Matrix
from fastforest.data.targets import Targets
from fastforest.estimators.base import Classifier, Regressor
from fastforest.estimators.cart import DecisionTreeClassifier, DecisionTreeRegressor
from fastforest.estimators.forest import FOREST_CONSTRAINTS, Forest
from fastforest.estimators.out_of_bag import out_of_bag_masks, out_of_bag_sums, score_seen_rows
from fastforest.estimators.quantiles import keep_leaf_targets, predict_quantiles
from fastforest.grow.recipe import CLASS_CRITERIA, NUMBER_CRITERIA
from fastforest.predict.predictor import by_rows
from fastforest.predict.walk import LEAVES, MAJORITY, MEANS, SHARES, VOTES, find_winners


class ForestClassifier(Classifier, Forest):
    _tree_class = DecisionTreeClassifier
    _parameter_constraints = FOREST_CONSTRAINTS | {
        "criterion": [CLASS_CRITERIA],
        "class_weight": [StrOptions({"balanced_subsample", "balanced"}), dict, list, None],
        "voting": [StrOptions({"hard", "soft"})],
    }

    def predict(self, X: Any) -> np.ndarray:
        """The class that most trees vote for; a tie goes to the higher mean share, and then to the first class.

        With `voting="soft"`, the class with the highest mean share.
        """
        if self.voting == "soft":
            return super().predict(X)
        if self.voting != "hard":
            self._validate_params()
        matrix = self._encode(X)
        if self.n_outputs_ > 1:
            return self._winners(self._break_ties(self._votes(matrix), self._sums(matrix, SHARES)))
        votes = self._sums(matrix, MAJORITY)
        winners = np.empty(len(votes), np.intp)
        if find_winners(votes, winners):
            tied = np.flatnonzero(winners < 0)
            winners[tied] = self._break_ties(votes[tied], self._sums(by_rows(matrix)[tied], SHARES)).argmax(axis=1)
        return self.classes_.take(winners)

    def predict_votes(self, X: Any) -> Any:
        """How many trees vote for each class; with several outputs, a list of such tables."""
        return self._by_output(self._votes(self._encode(X)).astype(np.intp))

    def _votes(self, matrix: Matrix, masks: Any = None) -> np.ndarray:
        if self.n_outputs_ == 1:
            return self._sums(matrix, VOTES)
        ends, trees = self._sums(matrix, LEAVES).astype(np.intp), self._trees()
        votes = np.zeros((len(ends), self.n_outputs_, trees[0].max_n_classes))
        rows, outputs = np.ogrid[: len(ends), : self.n_outputs_]
        for number, tree in enumerate(trees):
            choices = tree._statistics()["value"].argmax(axis=2)[ends[:, number]]
            votes[rows, outputs, choices] += 1 if masks is None else next(masks)[:, None]
        return votes.reshape(len(ends), -1)

    def _break_ties(self, votes: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The shares of the classes with the most votes, and -1 for the others."""
        by_output = votes.reshape(len(votes), self.n_outputs_, -1)
        return np.where((by_output == by_output.max(axis=2, keepdims=True)).reshape(votes.shape), shares, -1)

    def _score_out_of_bag(self, matrix: Matrix, targets: Targets, fingerprint: int) -> dict[str, Any]:
        if self.n_outputs_ > 1 and max(self.n_classes_) > 2:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates. Got multiclass-multioutput while only the "
                "following are supported: continuous, continuous-multioutput, binary, multiclass, multilabel-indicator."
            )
        modes = (SHARES, VOTES) if self.voting == "hard" and self.n_outputs_ == 1 else (SHARES,)
        n_trees, sums = out_of_bag_sums(self, matrix, fingerprint, modes)
        strengths = sums[SHARES]
        if self.voting == "hard":
            votes = sums[VOTES] if VOTES in sums else self._votes(matrix, out_of_bag_masks(self, fingerprint))
            strengths = self._break_ties(votes, strengths)
        shape = len(n_trees), self.n_outputs_, -1
        predicted = strengths.reshape(shape).argmax(axis=2)
        shares = (sums[SHARES] / n_trees).reshape(shape).transpose(0, 2, 1)
        metric = self.oob_score if callable(self.oob_score) else accuracy_score
        return {
            "oob_decision_function_": shares[:, :, 0] if self.n_outputs_ == 1 else shares,
            "oob_score_": score_seen_rows(metric, targets.values, predicted, n_trees[:, 0] > 0),
        }


class ForestRegressor(Regressor, Forest):
    _tree_class = DecisionTreeRegressor
    _parameter_constraints = FOREST_CONSTRAINTS | {"criterion": [NUMBER_CRITERIA], "keep_targets": ["boolean"]}

    def predict_quantiles(self, X: Any, quantiles: Any) -> np.ndarray:
        """Quantiles of the training targets in each row's leaves, for a forest fitted with `keep_targets=True`.

        The shape is (rows, outputs, quantiles), without the axis of a single output or of a quantile given as a number.
        """
        return predict_quantiles(self, X, quantiles)

    def _equip(self, members: list[Any], matrix: Matrix, targets: Targets) -> None:
        if self.keep_targets:
            keep_leaf_targets(members, matrix, targets.values, self.n_jobs)

    def _score_out_of_bag(self, matrix: Matrix, targets: Targets, fingerprint: int) -> dict[str, Any]:
        n_trees, sums = out_of_bag_sums(self, matrix, fingerprint, (MEANS,))
        predicted = sums[MEANS] / n_trees
        metric = self.oob_score if callable(self.oob_score) else r2_score
        return {
            "oob_prediction_": predicted[:, 0] if self.n_outputs_ == 1 else predicted,
            "oob_score_": score_seen_rows(metric, targets.values, predicted, n_trees[:, 0] > 0),
        }
