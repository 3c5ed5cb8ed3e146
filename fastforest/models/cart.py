"""CART: binary trees for classes and for numbers."""

import copy
from numbers import Integral
from typing import Any, Self

from sklearn.utils import metadata_routing
from sklearn.utils._param_validation import StrOptions

from fastforest.data.monotonic import read_monotonic_cst
from fastforest.data.schema import learn_schema
from fastforest.data.targets import Targets, encode_numbers
from fastforest.data.training import TrainingSet
from fastforest.forest.fit import grow_trees
from fastforest.forest.sampling import Sampling, draw_seeds
from fastforest.grow.criteria import CRITERIA
from fastforest.grow.parameters import resolve_parameters
from fastforest.models.docstrings import public_estimator, with_shared_docs
from fastforest.models.parameter_constraints import CART_CONSTRAINTS, CLASS_CRITERIA, NUMBER_CRITERIA
from fastforest.models.tree_base import FIT_DOC, SingleTree, SingleTreeClassifier, SingleTreeRegressor
from fastforest.tree.pruning import cost_complexity_prune, keep_best_leaves, stop_early

_CONSTRAINTS = CART_CONSTRAINTS | {"splitter": [StrOptions({"best", "random"})], "n_jobs": [Integral, None]}


class CartTree(SingleTree):
    """The fit of a CART tree, for classes or for numbers."""

    monotonic_cst: Any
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
        self._validate_params()
        schema, matrix = learn_schema(
            X, categorical_features=self.categorical_features, keep_order=True, owner=type(self).__name__
        )
        rows = self._read_rows(schema, matrix, y, sample_weight, (X_val, y_val, sample_weight_val))
        training = TrainingSet(schema, matrix, rows.targets, self.n_jobs, for_random_cuts=self.splitter == "random")
        # A node's best split depends on its own rows alone, so validation rows can judge the splits after the tree has
        # grown. The limits that weigh one part of the tree against another must wait until then.
        settings = copy.copy(self)
        settings.monotonic_cst = read_monotonic_cst(self.monotonic_cst, schema)
        if rows.held_out is not None:
            settings.set_params(ccp_alpha=0.0, max_leaf_nodes=None)
        growth_parameters = resolve_parameters(settings, training)
        sampling = Sampling(training.n_rows, n_draws=None, weights=rows.weights, groups=None, fingerprint=None)
        seeds = (
            [int(self.random_state)] if isinstance(self.random_state, Integral) else draw_seeds(self.random_state, 1)
        )
        (tree,) = grow_trees(training, growth_parameters, sampling, seeds, self.n_jobs)
        if rows.held_out is not None:
            tree = stop_early(tree, rows.held_out)
            if self.max_leaf_nodes is not None:
                tree = keep_best_leaves(tree, int(self.max_leaf_nodes))
            tree = cost_complexity_prune(tree, self.ccp_alpha)
        fitted = {"tree_": tree, "max_features_": growth_parameters.max_features}
        return self._become_fitted(rows.describe(schema, matrix) | fitted)

    fit.__doc__ = FIT_DOC
    with_shared_docs(fit)


@public_estimator
class DecisionTreeClassifier(CartTree, SingleTreeClassifier):
    """A CART tree for classes, with exact splits.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from fastforest import DecisionTreeClassifier
    >>> X = [[1.5, "red"], [2.0, "blue"], [0.5, "red"], [1.0, "blue"]]
    >>> DecisionTreeClassifier().fit(X, ["yes", "no", "yes", "no"]).predict([[3.0, "red"]]).tolist()
    ['yes']
    """

    _documented_attributes = ("tree_", "max_features_", "classes_", "n_classes_")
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
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())


@public_estimator
class DecisionTreeRegressor(CartTree, SingleTreeRegressor):
    """A CART tree for numbers, with exact splits.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from fastforest import DecisionTreeRegressor
    >>> DecisionTreeRegressor(max_depth=1).fit([[0], [1], [2], [3]], [1, 3, 10, 12]).predict([[0], [9]])
    array([ 2., 11.])
    """

    _documented_attributes = ("tree_", "max_features_")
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
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def _encode_targets(self, y: Any, n_rows: int) -> Targets:
        if self.criterion == "poisson":  # scikit-learn reports wrong values before a wrong length.
            CRITERIA["poisson"].check_targets(encode_numbers(y, None, type(self).__name__).values, in_forest=False)
        return super()._encode_targets(y, n_rows)
