"""What ID3 and C4.5 share."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions

from fastforest.data.held_out import HeldOut
from fastforest.data.schema import Matrix, Schema
from fastforest.data.targets import Targets
from fastforest.estimators.single import SingleTreeClassifier
from fastforest.grow.quinlan.grower import QuinlanGrower
from fastforest.grow.quinlan.search import Rules
from fastforest.jit.decorators import frozen
from fastforest.tree.pruning import cost_complexity_prune, stop_early
from fastforest.tree.tree import Tree


class QuinlanTree(SingleTreeClassifier):
    _missing: ClassVar[str]  # of its `Tree`
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "max_depth": [Interval(Integral, 1, None, closed="left"), None],
        "min_samples_split": [Interval(Integral, 2, None, closed="left")],
        "min_samples_leaf": [Interval(Integral, 1, None, closed="left")],
        "min_gain": [Interval(Real, 0.0, None, closed="left")],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "ccp_alpha": [Interval(Real, 0.0, None, closed="left")],
        "categorical_features": "no_validation",
    }
    max_depth: int | None
    min_samples_split: int
    min_samples_leaf: int
    min_gain: float

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = tags.classifier_tags.multi_label = False
        return tags

    def _encode_targets(self, y: Any, n_rows: int) -> Targets:
        targets = super()._encode_targets(y, n_rows)
        if (n_outputs := targets.values.shape[1]) > 1:
            raise ValueError(
                f"y should be a 1d array, but it has {n_outputs} outputs. {type(self).__name__} predicts one; "
                "DecisionTreeClassifier takes several."
            )
        if len(getattr(y, "shape", ())) == 2:
            message = "A column-vector y was passed when a 1d array was expected. Please change its shape by y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        return targets

    def _grow(self, schema: Schema, matrix: Matrix, targets: Targets, weights: np.ndarray | None) -> dict[str, Any]:
        return self._grow_while_better(schema, matrix, targets, weights, None)

    def _grow_while_better(
        self, schema: Schema, matrix: Matrix, targets: Targets, weights: np.ndarray | None, held_out: HeldOut | None
    ) -> dict[str, Any]:
        schema.refuse_infinity(matrix)
        grower = QuinlanGrower(schema, matrix, targets, weights, self._missing)
        tree = grower.grow(self._rules(grower))
        if held_out is not None:
            tree = stop_early(tree, held_out)
        return {"tree_": cost_complexity_prune(self._simplify(grower, tree), self.ccp_alpha)}

    def _rules(self, grower: QuinlanGrower) -> Rules:
        """The stop rules, and a choice by gain. A row counts as its weight, but any whole row counts as one."""
        lightest = min(float(grower.weights.min()), 1.0)
        return Rules(
            by_ratio=False,
            cut_penalty=False,
            max_depth=min(int(self.max_depth or grower.table.n_rows), grower.table.n_rows),
            min_split_weight=float(self.min_samples_split) if self.min_samples_split > 2 else 0.0,
            min_branch_weight=float(self.min_samples_leaf) if self.min_samples_leaf > 1 else lightest,
            min_gain=float(self.min_gain),
            side_share=0.0,
            is_averaged=frozen(np.ones(grower.table.n_features, bool)),
        )

    def _simplify(self, grower: QuinlanGrower, tree: Tree) -> Tree:
        """The algorithm's own pruning."""
        return tree
