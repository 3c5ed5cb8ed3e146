"""What the two forests without a target share."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags, metadata_routing

from fastforest.data.no_target import NO_TARGET
from fastforest.data.schema import Matrix, Schema
from fastforest.data.weights import check_weights
from fastforest.exceptions import warn_at_caller
from fastforest.forest.fit import ForestData
from fastforest.forest.totally_random import scan_table
from fastforest.models.base import ensemble_of, note_missing
from fastforest.models.cart import DecisionTreeRegressor
from fastforest.models.forest_base import Forest

SHARED_DOCS = {
    "estimators_": (
        "list of DecisionTreeRegressor",
        "The fitted trees. Each takes all the columns, and predicts a row's path length.",
    ),
    "n_outputs_": ("int", "Always 1."),
}


class TotallyRandomForest(Forest):
    """A forest whose cuts are drawn at random. A subclass defines `fit` and `_learn_schema`."""

    _task = NO_TARGET
    _tree_class = DecisionTreeRegressor
    _splitter: ClassVar = "random"
    __metadata_request__fit = {"groups": metadata_routing.UNUSED}

    def _learn_schema(self, X: Any) -> tuple[Schema, Matrix]:
        raise NotImplementedError

    def _begin_fit(self, X: Any, sample_weight: Any) -> tuple[ForestData, list[Any]]:
        """The checked arguments of `fit`, and the members that a warm start keeps."""
        self._validate_params()
        if earlier := self._earlier_members():  # The new trees must read rows as the earlier ones do.
            ensemble = ensemble_of(self)
            schema, matrix = ensemble.schema, ensemble.encode(X)
        else:
            schema, matrix = self._learn_schema(X)
        is_incomplete: np.ndarray = scan_table(schema, matrix)
        is_incomplete[list(schema.incomplete or ())] = True  # A missing value may have become a level by now.
        schema, n_rows = note_missing(schema, is_incomplete), matrix.shape[0]
        targets, weights = self._task.read(None, n_rows), check_weights(sample_weight, n_rows)
        if len(earlier) == self.n_estimators:
            warn_at_caller(UserWarning("Warm-start fitting without increasing n_estimators does not fit new trees."))
        return ForestData(schema, matrix, targets, weights, n_jobs=self.n_jobs, task=self._task), earlier

    @property
    def oob_score_(self) -> float:  # type: ignore[override]
        raise AttributeError(f"{type(self).__name__} has no oob_score_, since it has no target to score against.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags
