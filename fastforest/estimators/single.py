"""What all estimators of one tree share."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import metadata_routing

from fastforest.data.schema import Matrix, Schema, learn_schema
from fastforest.data.targets import Targets, check_weights, class_weights
from fastforest.estimators.base import Classifier, Model, Regressor, describe_fit
from fastforest.tree import Tree


class SingleTree(Model):
    tree_: Tree
    __metadata_request__fit = {"check_input": metadata_routing.UNUSED}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. `check_input` is accepted for scikit-learn's sake: input is always checked."""
        self._validate_params()
        schema, matrix = self._learn_schema(X)
        targets = self._encode_targets(y, matrix.shape[0])
        weights = check_weights(sample_weight, matrix.shape[0])
        if (by_class := class_weights(getattr(self, "class_weight", None), targets)) is not None:
            weights = check_weights(by_class if weights is None else weights * by_class, len(by_class))
        grown = self._grow(schema, matrix, targets, weights)
        return self._become_fitted(describe_fit(schema, targets.classes, targets.values.shape[1]) | grown)

    def _learn_schema(self, X: Any) -> tuple[Schema, Matrix]:
        return learn_schema(X, categorical_features=self.categorical_features, owner=type(self).__name__)

    def _grow(self, schema: Schema, matrix: Matrix, targets: Targets, weights: np.ndarray | None) -> dict[str, Any]:
        """`tree_` and any other fitted attributes. A dense matrix has not been checked for infinity."""
        raise NotImplementedError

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
