"""What all estimators of one tree share."""

import copy
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import Bunch, metadata_routing

from fastforest.data.held_out import HeldOut, read_held_out
from fastforest.data.schema import Matrix, Schema, learn_schema
from fastforest.data.targets import Targets, check_weights, class_weights
from fastforest.estimators.base import Classifier, Model, Regressor, describe_fit
from fastforest.tree.pruning import (
    cost_complexity_path,
    cost_complexity_prune,
    keep_best_leaves,
    reduced_error_prune,
    stop_early,
)
from fastforest.tree.tree import Tree


class SingleTree(Model):
    tree_: Tree
    __metadata_request__fit = {"check_input": metadata_routing.UNUSED}

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        check_input: bool = True,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Grow the tree. Given `X_val` and `y_val`, a node is split only if that improves their `score`.

        `check_input` is accepted for scikit-learn's sake: input is always checked.
        """
        self._validate_params()
        schema, matrix = self._learn_schema(X)
        targets = self._encode_targets(y, matrix.shape[0])
        n_outputs = targets.values.shape[1]
        weights = check_weights(sample_weight, matrix.shape[0])
        if (by_class := class_weights(getattr(self, "class_weight", None), targets)) is not None:
            weights = check_weights(by_class if weights is None else weights * by_class, len(by_class))
        if X_val is None and y_val is None and sample_weight_val is None:
            grown = self._grow(schema, matrix, targets, weights)
        else:
            owner = type(self).__name__
            held_out = read_held_out(X_val, y_val, sample_weight_val, schema, targets.classes, n_outputs, owner)
            grown = self._grow_while_better(schema, matrix, targets, weights, held_out)
        return self._become_fitted(describe_fit(schema, targets.classes, n_outputs) | grown)

    def prune(self, X_val: Any, y_val: Any, *, sample_weight: Any = None, strict: bool = False) -> Self:
        """Reduced-error pruning, in place: bottom up, a split becomes a leaf unless the validation `score` would fall.

        With `strict`, it does so only if the score rises.
        """
        self._check_fitted()
        if not isinstance(strict, bool | np.bool_):
            raise TypeError(f"strict must be True or False, not {strict!r}.")
        held_out = read_held_out(
            X_val, y_val, sample_weight, self.schema_, self._class_lists(), self.n_outputs_, type(self).__name__
        )
        self.tree_ = reduced_error_prune(self.tree_, held_out, bool(strict))
        self.__dict__.pop("_leaf_targets", None)  # a forest's member lists them by the numbers of the old nodes
        return self

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """The `ccp_alphas` at which a tree fitted on these rows loses a split, and its leaves' `impurities` at each."""
        unpruned = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = cost_complexity_path(unpruned.tree_)
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def _learn_schema(self, X: Any) -> tuple[Schema, Matrix]:
        return learn_schema(X, categorical_features=self.categorical_features, owner=type(self).__name__)

    def _grow(self, schema: Schema, matrix: Matrix, targets: Targets, weights: np.ndarray | None) -> dict[str, Any]:
        """`tree_` and any other fitted attributes. A dense matrix has not been checked for infinity."""
        raise NotImplementedError

    def _grow_while_better(
        self, schema: Schema, matrix: Matrix, targets: Targets, weights: np.ndarray | None, held_out: HeldOut
    ) -> dict[str, Any]:
        """As `_grow`. A node's best split depends on its own rows alone, so the splits can be judged afterwards.

        What weighs one part of the tree against another must wait until then.
        """
        unlimited = copy.copy(self).set_params(ccp_alpha=0.0, max_leaf_nodes=None)
        grown = unlimited._grow(schema, matrix, targets, weights)
        tree = stop_early(grown["tree_"], held_out)
        if self.max_leaf_nodes is not None:
            tree = keep_best_leaves(tree, int(self.max_leaf_nodes))
        return grown | {"tree_": cost_complexity_prune(tree, self.ccp_alpha)}

    def _trees(self) -> list[Tree]:
        return [self.tree_]

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The node where each row ends."""
        matrix = self._encode_finite(X)
        return self.tree_._ends(matrix)

    def decision_path(self, X: Any, check_input: bool = True) -> sparse.csr_matrix:
        """A row of ones for the nodes that each row passes."""
        ends = self.apply(X)
        return self.tree_._paths(ends)

    def get_depth(self) -> int:
        self._check_fitted()
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        self._check_fitted()
        return self.tree_.n_leaves

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the decrease of impurity."""
        self._check_fitted()
        return self.tree_.compute_feature_importances()


class SingleTreeClassifier(Classifier, SingleTree):
    __metadata_request__predict = __metadata_request__predict_proba = {"check_input": metadata_routing.UNUSED}

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The heaviest class of each row's leaf, and of equals the first."""
        return super().predict(X)

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """The class shares of each row's leaf; with several outputs, a list of them."""
        return super().predict_proba(X)


class SingleTreeRegressor(Regressor, SingleTree):
    __metadata_request__predict = {"check_input": metadata_routing.UNUSED}

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The value of each row's leaf."""
        return super().predict(X)
