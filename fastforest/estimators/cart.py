"""CART: binary trees for classes and for numbers."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import StrOptions

from fastforest.data.schema import Matrix, Schema
from fastforest.data.targets import Targets, encode_numbers
from fastforest.data.training import Training
from fastforest.estimators.parallel import grow_trees
from fastforest.estimators.sampling import Sampling
from fastforest.estimators.single import SingleTree, SingleTreeClassifier, SingleTreeRegressor
from fastforest.grow.recipe import (
    CART_CONSTRAINTS,
    CLASS_CRITERIA,
    NUMBER_CRITERIA,
    check_poisson_targets,
    make_recipe,
)

_CONSTRAINTS = CART_CONSTRAINTS | {"splitter": [StrOptions({"best", "random"})]}


def draw_seeds(random_state: Any, count: int) -> list[int]:
    return check_random_state(random_state).randint(2**32, size=count, dtype=np.int64).tolist()


class CartTree(SingleTree):
    def _grow(self, schema: Schema, matrix: Matrix, targets: Targets, weights: np.ndarray | None) -> dict[str, Any]:
        training = Training(schema, matrix, targets, n_jobs=1)
        recipe = make_recipe(self, training)
        seeds = (
            [int(self.random_state)] if isinstance(self.random_state, Integral) else draw_seeds(self.random_state, 1)
        )
        (tree,) = grow_trees(training, recipe, Sampling(training.n_rows, None, weights, None, None), seeds, n_jobs=1)
        return {"tree_": tree, "max_features_": recipe.max_features}


class DecisionTreeClassifier(CartTree, SingleTreeClassifier):
    """A CART tree for classes, with exact splits.

    The parameters that scikit-learn's tree has mean the same here. Beyond them:

    criterion : also "gain_ratio" and "misclassification".
    categorical_features : names, indices or a mask of the columns whose numbers are level codes. Text and category
        columns need no mention.
    reuse_features : if False, a column is tested at most once on a path.
    oblique : if True, a split may also test `w @ x <= t`, with `w` learned from the node's rows.
    """

    _parameter_constraints = _CONSTRAINTS | {
        "criterion": [CLASS_CRITERIA],
        "class_weight": [dict, list, StrOptions({"balanced"}), None],
    }

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        random_state: Any = None,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        reuse_features: bool = True,
        oblique: bool = False,
    ) -> None:
        self._keep_parameters(locals())


class DecisionTreeRegressor(CartTree, SingleTreeRegressor):
    """A CART tree for numbers, with exact splits.

    The parameters that scikit-learn's tree has mean the same here. For the others, see `DecisionTreeClassifier`.
    """

    _parameter_constraints = _CONSTRAINTS | {"criterion": [NUMBER_CRITERIA]}

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        random_state: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        reuse_features: bool = True,
        oblique: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def _encode_targets(self, y: Any, n_rows: int) -> Targets:
        if self.criterion == "poisson":  # scikit-learn reports wrong values before a wrong length
            check_poisson_targets(encode_numbers(y, None, type(self).__name__).values)
        return super()._encode_targets(y, n_rows)
