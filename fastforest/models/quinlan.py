"""What ID3 and C4.5 share."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags, metadata_routing
from sklearn.utils._param_validation import Interval, StrOptions

from fastforest.data.schema import Matrix, Schema, learn_schema
from fastforest.data.targets import Targets
from fastforest.grow.quinlan.grower import QuinlanGrower
from fastforest.models.docstrings import with_shared_docs
from fastforest.models.tree_base import FIT_DOC, SingleTreeClassifier
from fastforest.tree.pruning import cost_complexity_prune, stop_early
from fastforest.tree.tree import Tree


class QuinlanTree(SingleTreeClassifier):
    """The fit of ID3 and C4.5. Only C4.5 chooses by gain ratio, has a `cut_penalty`, and prunes by errors."""

    __metadata_request__fit = {"check_input": metadata_routing.UNUSED}
    _documented_attributes = ("tree_", "classes_", "n_classes_")
    _own_docs: ClassVar = {
        "min_samples_split": ("int", "A node with fewer rows is a leaf. A row counts as its weight."),
        "min_samples_leaf": ("int", "A split needs two branches with this many rows. A row counts as its weight."),
        "class_weight": ('dict, "balanced" or None', "Factors for `sample_weight`, by class."),
    }
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "max_depth": [Interval(Integral, 1, None, closed="left"), None],
        "min_samples_split": [Interval(Integral, 2, None, closed="left")],
        "min_samples_leaf": [Interval(Integral, 1, None, closed="left")],
        "min_gain": [Interval(Real, 0.0, None, closed="left")],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "ccp_alpha": [Interval(Real, 0.0, None, closed="left")],
        "categorical_features": "no_validation",
    }
    n_jobs = 1  # It is no parameter, since these trees grow and predict on one thread.
    cut_penalty = False
    max_depth: int | None
    min_samples_split: int
    min_samples_leaf: int
    min_gain: float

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
        schema, matrix = self._learn_schema(X)
        rows = self._read_rows(schema, matrix, y, sample_weight, (X_val, y_val, sample_weight_val))
        schema.refuse_infinity(matrix)
        grower = QuinlanGrower(schema, matrix, rows.targets, rows.weights, self._missing)
        tree = grower.grow(
            by_ratio=self._missing == "share",
            cut_penalty=bool(self.cut_penalty),
            max_depth=self.max_depth,
            min_samples_split=self.min_samples_split,
            min_samples_leaf=self.min_samples_leaf,
            min_gain=self.min_gain,
        )
        if rows.held_out is not None:
            tree = stop_early(tree, rows.held_out)
        tree = cost_complexity_prune(self._prune_by_errors(tree, grower), self.ccp_alpha)
        return self._become_fitted(rows.describe(schema, matrix) | {"tree_": tree})

    fit.__doc__ = FIT_DOC
    with_shared_docs(fit)

    def _prune_by_errors(self, tree: Tree, grower: QuinlanGrower) -> Tree:
        return tree

    def _learn_schema(self, X: Any) -> tuple[Schema, Matrix]:
        if sparse.issparse(X):
            raise TypeError(f"{type(self).__name__} cannot be fitted on a sparse X: pass it dense, by X.toarray().")
        return learn_schema(X, categorical_features=self.categorical_features, owner=type(self).__name__)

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
            warnings.warn(message, DataConversionWarning, stacklevel=4)
        return targets
