"""What all estimators of one tree share."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import Bunch, metadata_routing

from fastforest.data.held_out import HeldOut, read_held_out
from fastforest.data.schema import Matrix, Schema
from fastforest.data.targets import Targets
from fastforest.data.training import find_missing
from fastforest.data.weights import check_weights, class_weights
from fastforest.forest.origins import origin_in
from fastforest.models.base import Classifier, Model, Regressor, describe_fit, ensemble_of, note_missing
from fastforest.models.docstrings import with_shared_docs
from fastforest.predict.ensemble import Ensemble
from fastforest.tree.pruning import cost_complexity_path, reduced_error_prune
from fastforest.tree.tree import Tree

FIT_DOC = """Grow the tree. After an error or Ctrl-C, the estimator is as it was before.

Parameters
----------
{X}
{y}
{sample_weight}
{check_input}
X_val, y_val, sample_weight_val : optional
    Validation rows. If they are given, a node is split only where that improves their `score`.

Returns
-------
self

Examples
--------
>>> from fastforest import DecisionTreeClassifier
>>> X, y = [[0], [1], [2], [3]], [0, 0, 1, 0]
>>> DecisionTreeClassifier().fit(X, y).get_n_leaves()
3
>>> DecisionTreeClassifier().fit(X, y, X_val=X, y_val=[0, 0, 0, 0]).get_n_leaves()
1
"""


class TrainingRows(NamedTuple):
    """The targets and weights of a single tree's training rows, and its validation rows."""

    targets: Targets
    weights: np.ndarray | None
    held_out: HeldOut | None

    def describe(self, schema: Schema, matrix: Matrix) -> dict[str, Any]:
        return describe_fit(
            note_missing(schema, find_missing(matrix)), self.targets.classes, self.targets.values.shape[1]
        )


class SingleTree(Model):
    """An estimator of one tree. `fit` is in cart.py and in quinlan.py."""

    tree_: Tree
    class_weight: Any
    _parts = "tree_"

    def _assemble(self, state: dict[str, Any]) -> Ensemble:
        return Ensemble.of_group(self._group(state, [state.get("tree_")]))

    def _read_rows(self, schema: Schema, matrix: Matrix, y: Any, sample_weight: Any, validation: tuple) -> TrainingRows:
        """`validation` holds `X_val`, `y_val` and `sample_weight_val`."""
        targets = self._encode_targets(y, matrix.shape[0])
        weights = check_weights(sample_weight, matrix.shape[0], targets)
        if self._task.has_classes and (by_class := class_weights(self.class_weight, targets)) is not None:
            weights = check_weights(by_class if weights is None else weights * by_class, len(by_class))
        if all(part is None for part in validation):
            return TrainingRows(targets, weights, None)
        X_val, y_val, weights_val = validation
        n_outputs, owner = targets.values.shape[1], type(self).__name__
        held_out = read_held_out(X_val, y_val, weights_val, schema, self._task, targets.classes, n_outputs, owner)
        return TrainingRows(targets, weights, held_out)

    def prune(self, X_val: Any, y_val: Any, *, sample_weight: Any = None, strict: bool = False) -> Self:
        """Reduced-error pruning, in place: bottom up, a split becomes a leaf unless the validation `score` would fall.

        Parameters
        ----------
        X_val, y_val, sample_weight
            Validation rows, in any form that `fit` takes.
        strict : bool, default=False
            If True, a split becomes a leaf only where the score rises.

        Returns
        -------
        self

        Examples
        --------
        >>> from fastforest import DecisionTreeClassifier
        >>> model = DecisionTreeClassifier().fit([[0], [1], [2], [3]], [0, 0, 1, 0])
        >>> model.prune([[1], [2]], [0, 0]).get_n_leaves()
        1
        """
        before = self.__copy__()
        ensemble = ensemble_of(before)
        if not isinstance(strict, bool | np.bool_):
            raise TypeError(f"strict must be True or False, not {strict!r}.")
        held_out = read_held_out(
            X_val,
            y_val,
            sample_weight,
            ensemble.schema,
            self._task,
            ensemble.classes,
            ensemble.n_outputs,
            ensemble.owner,
        )
        tree = reduced_error_prune(ensemble.trees[0], held_out, bool(strict))
        state = vars(before) | {"tree_": tree}
        if origin := origin_in(before.__dict__):  # The sample stays true, but the targets were listed by the old nodes.
            state["_origin"] = replace(origin, tree=tree, targets=None)
        return self._swap_state(state)

    @with_shared_docs
    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """The values of `ccp_alpha` at which a tree fitted on these rows loses a split. The estimator is not changed.

        Parameters
        ----------
        {X}
        {y}
        {sample_weight}

        Returns
        -------
        Bunch
            `ccp_alphas`, which start with 0, and the weighted `impurities` of the leaves at each.

        Examples
        --------
        >>> from fastforest import DecisionTreeClassifier
        >>> DecisionTreeClassifier().cost_complexity_pruning_path([[0], [1]], [0, 1]).ccp_alphas
        array([0. , 0.5])
        """
        unpruned = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = cost_complexity_path(unpruned.tree_)
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    @with_shared_docs
    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The node where each row ends: a leaf, or in ID3 and C4.5 the split whose value the row lacks.

        Parameters
        ----------
        {X}
        {check_input}

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> from fastforest import DecisionTreeClassifier
        >>> DecisionTreeClassifier().fit([[0], [1]], ["a", "b"]).apply([[0], [1]])
        array([1, 2])
        """
        ensemble = ensemble_of(self)
        return ensemble.ends(ensemble.encode(X), 1)[:, 0]

    @with_shared_docs
    def decision_path(self, X: Any, check_input: bool = True) -> sparse.csr_matrix:
        """The nodes that each row passes.

        Parameters
        ----------
        {X}
        {check_input}

        Returns
        -------
        CSR matrix of shape (rows, nodes), with ones along each path

        Examples
        --------
        >>> from fastforest import DecisionTreeClassifier
        >>> DecisionTreeClassifier().fit([[0], [1]], ["a", "b"]).decision_path([[1]]).toarray()
        array([[1, 0, 1]])
        """
        ensemble = ensemble_of(self)
        return ensemble.trees[0].paths_to(ensemble.ends(ensemble.encode(X), 1)[:, 0])

    def get_depth(self) -> int:
        """The most splits on a path.

        Examples
        --------
        >>> from fastforest import DecisionTreeClassifier
        >>> DecisionTreeClassifier().fit([[0], [1]], ["a", "b"]).get_depth()
        1
        """
        return ensemble_of(self).trees[0].max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves.

        Examples
        --------
        >>> from fastforest import DecisionTreeClassifier
        >>> DecisionTreeClassifier().fit([[0], [1]], ["a", "b"]).get_n_leaves()
        2
        """
        return ensemble_of(self).trees[0].n_leaves

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's fraction of the decrease of impurity."""
        return ensemble_of(self).trees[0].compute_feature_importances()


class SingleTreeClassifier(Classifier, SingleTree):
    """A single tree's predictions of classes. They differ from a forest's in taking `check_input`."""

    __metadata_request__predict = __metadata_request__predict_proba = {"check_input": metadata_routing.UNUSED}

    @with_shared_docs
    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The heaviest class of each row's leaf, and of equally heavy ones the first.

        Parameters
        ----------
        {X}
        {check_input}

        Returns
        -------
        ndarray of shape (rows,), or with several outputs (rows, outputs)

        Examples
        --------
        >>> from fastforest import DecisionTreeClassifier
        >>> DecisionTreeClassifier().fit([[0], [1]], ["a", "b"]).predict([[5]]).tolist()
        ['b']
        """
        return self._predict_labels(X)

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        return super().predict_proba(X)

    predict_proba.__doc__ = Classifier.predict_proba.__doc__


class SingleTreeRegressor(Regressor, SingleTree):
    """A single tree's predictions of numbers. They differ from a forest's in taking `check_input`."""

    __metadata_request__predict = {"check_input": metadata_routing.UNUSED}

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        return super().predict(X)

    predict.__doc__ = Regressor.predict.__doc__
