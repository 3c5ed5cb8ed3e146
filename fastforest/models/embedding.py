"""An embedding by totally random trees (Geurts, Ernst and Wehenkel, 2006; Moosmann, Triggs and Jurie, 2006)."""

from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.validation import _check_feature_names_in

from fastforest.data.memory import check_memory
from fastforest.data.schema import Matrix, Schema, learn_schema
from fastforest.forest.totally_random import grow_embedding_trees
from fastforest.models.base import describe_fit
from fastforest.models.docstrings import public_estimator, with_shared_docs
from fastforest.models.parameter_constraints import FOREST_CONSTRAINTS
from fastforest.models.totally_random import SHARED_DOCS, TotallyRandomForest
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.leaf_codes import LeafColumns

_LIMITS = (
    "max_depth",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "max_leaf_nodes",
    "min_impurity_decrease",
)
_COMMON = ("n_estimators", "n_jobs", "random_state", "verbose", "warm_start", "categorical_features")
_LEAF_COLUMNS: WeakKeyDictionary[Ensemble, LeafColumns] = WeakKeyDictionary()


@public_estimator
class RandomTreesEmbedding(TransformerMixin, TotallyRandomForest):
    """Turns a row into a long, sparse code: a 1 for the leaf that it reaches in each of many totally random trees.

    Rows that are alike share many leaves, so a linear model on the code can learn what is not linear in the table.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from fastforest import RandomTreesEmbedding
    >>> RandomTreesEmbedding(2).fit_transform([[1.5, "red"], [1.5, "blue"]]).sum(axis=1).tolist()
    [[2.0], [2.0]]
    """

    criterion, max_features = "squared_error", 1  # These are no parameters, as in scikit-learn.
    _documented_attributes = ("estimators_", "estimator_", "estimators_samples_", "one_hot_encoder_")
    _own_docs = SHARED_DOCS | {
        "max_leaf_nodes": (
            "int or None",
            "If given, a tree splits its nodes in a random order, up to this many leaves.",
        ),
        "min_impurity_decrease": (
            "float",
            "The least decrease of impurity, times the node's fraction of the weight, for targets that are random "
            "numbers between 0 and 1.",
        ),
        "sparse_output": ("bool", "Whether the code is a CSR matrix, or else an array."),
        "one_hot_encoder_": ("OneHotEncoder", "An encoder that turns the result of `apply` into that of `transform`."),
        "feature_importances_": ("ndarray of shape (features,)", "As random as the cuts."),
    }
    _parameter_constraints = {name: FOREST_CONSTRAINTS[name] for name in _LIMITS + _COMMON} | {
        "sparse_output": ["boolean"]
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = 5,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        sparse_output: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        categorical_features: Any = None,
    ) -> None:
        self._keep_parameters(locals())

    @with_shared_docs
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Grow the trees, each on all rows. After an error or Ctrl-C, the forest is as it was before.

        Parameters
        ----------
        {X}
        y : ignored
        {sample_weight}

        Returns
        -------
        self

        Examples
        --------
        >>> from fastforest import RandomTreesEmbedding
        >>> len(RandomTreesEmbedding(3).fit([[0], [1]]).estimators_)
        3
        """
        return self._become_fitted(self._grow(X, sample_weight)[0])

    @with_shared_docs
    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit` and then `transform`, which reads the table only once.

        Parameters
        ----------
        {X}
        y : ignored
        {sample_weight}

        Returns
        -------
        CSR matrix or ndarray of shape (rows, leaves of all trees)

        Examples
        --------
        >>> from fastforest import RandomTreesEmbedding
        >>> RandomTreesEmbedding(1, sparse_output=False).fit_transform([[0], [1]])
        array([[1., 0.],
               [0., 1.]])
        """
        attributes, matrix = self._grow(X, sample_weight)
        code = self._encode(self._assemble(attributes), matrix)
        self._become_fitted(attributes)
        return code

    @with_shared_docs
    def transform(self, X: Any) -> Any:
        """The one-hot code of the leaves that each row reaches, tree after tree.

        Parameters
        ----------
        {X}

        Returns
        -------
        CSR matrix of shape (rows, leaves of all trees), or with `sparse_output=False` an ndarray

        Examples
        --------
        >>> from fastforest import RandomTreesEmbedding
        >>> RandomTreesEmbedding(2).fit([[0], [1]]).transform([[7]]).toarray()
        array([[0., 1., 0., 1.]])
        """
        ensemble = self._ensemble()
        return self._encode(ensemble, ensemble.encode(X))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the code's columns: `randomtreesembedding_{tree}_{node}`, for each node that is a leaf.

        Parameters
        ----------
        input_features : array-like of str, optional
            They are only checked against the columns of the fit.

        Returns
        -------
        ndarray of str

        Examples
        --------
        >>> from fastforest import RandomTreesEmbedding
        >>> RandomTreesEmbedding(1).fit([[0], [1]]).get_feature_names_out().tolist()
        ['randomtreesembedding_0_1', 'randomtreesembedding_0_2']
        """
        leaves = _leaf_columns(self._ensemble()).leaves
        _check_feature_names_in(self, input_features, generate_names=False)
        names = [f"randomtreesembedding_{tree}_{node}" for tree, nodes in enumerate(leaves) for node in nodes.tolist()]
        return np.array(names, object)

    def _learn_schema(self, X: Any) -> tuple[Schema, Matrix]:
        owner = type(self).__name__
        return learn_schema(X, categorical_features=self.categorical_features, keep_order=True, owner=owner)

    def _grow(self, X: Any, sample_weight: Any) -> tuple[dict[str, Any], Matrix]:
        """The fitted attributes, and X encoded."""
        data, earlier = self._begin_fit(X, sample_weight)
        origins = grow_embedding_trees(data, self.estimator, self._new_seeds(earlier), self.verbose)
        return self._fitted_attributes(describe_fit(data.schema, None, 1), earlier, origins), data.matrix

    def _encode(self, ensemble: Ensemble, matrix: Matrix) -> Any:
        columns = _leaf_columns(ensemble)
        if not self.sparse_output:
            check_memory(8 * matrix.shape[0] * columns.n_columns, "The dense code", "Set sparse_output=True.")
        code = columns.encode(ensemble, matrix, self.n_jobs)
        return code if self.sparse_output else code.toarray()

    @property
    def estimator_params(self) -> tuple[str, ...]:
        """The parameters that the forest hands to its trees."""
        return "criterion", "max_features", *_LIMITS

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows of each tree, which are all those of its fit."""
        origins = self._ensemble().origins
        if not all(origin and origin.sampling for origin in origins):
            raise AttributeError("estimators_samples_ is unknown: a tree was replaced, or was fitted on its own.")
        return [np.arange(origin.sampling.n_rows, dtype=np.int32) for origin in origins]

    @property
    def one_hot_encoder_(self) -> OneHotEncoder:
        """It is made anew each time, since `transform` has no use for it."""
        leaves = _leaf_columns(self._ensemble()).leaves
        encoder = OneHotEncoder(categories=leaves, sparse_output=self.sparse_output)
        return encoder.fit([[nodes[0] for nodes in leaves]])


def _leaf_columns(ensemble: Ensemble) -> LeafColumns:
    """They last as long as the ensemble does, so that a single row does not wait for them."""
    if ensemble not in _LEAF_COLUMNS:
        _LEAF_COLUMNS[ensemble] = LeafColumns(ensemble)
    return _LEAF_COLUMNS[ensemble]
