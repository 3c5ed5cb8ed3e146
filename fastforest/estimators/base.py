"""What all estimators share: the fitted state, the encoding of input, and the shapes of predictions."""

import functools
import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from fastforest.data.limits import MAX_ROWS
from fastforest.data.schema import Matrix, Schema
from fastforest.data.targets import Targets, encode_classes, encode_numbers
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.predictor import InfiniteInput, Predictor
from fastforest.predict.walk import MEANS, SHARES
from fastforest.tree.tree import Tree

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


class TreeEdits:
    """`latest` is a new object whenever any fitted estimator's `tree_` has been replaced.

    While it stays, a forest with the same members has the same trees, which spares a prediction a look into each.
    """

    latest = object()

    def note(self) -> None:
        self.latest = object()


tree_edits = TreeEdits()


class PredictorCache:
    """The predictor for the trees that an estimator last held. It is full of addresses, so it pickles as empty."""

    entry: tuple[list[Tree], Predictor] | None = None
    shortcut: tuple[object, list[Any], Predictor] | None = None  # a forest's: the latest edit, and the members then

    def __reduce__(self) -> tuple:
        return PredictorCache, ()


def describe_fit(schema: Schema, classes: list[np.ndarray] | None, n_outputs: int) -> dict[str, Any]:
    """The fitted attributes that follow from the columns and the labels."""
    attributes = {"schema_": schema, "n_features_in_": schema.n_features, "n_outputs_": n_outputs}
    if schema.names is not None:
        attributes["feature_names_in_"] = schema.names.copy()
    if classes is not None:
        counts = np.array([len(labels) for labels in classes], np.intp)
        attributes["classes_"] = classes[0] if n_outputs == 1 else classes
        attributes["n_classes_"] = int(counts[0]) if n_outputs == 1 else counts
    return attributes


class Model(BaseEstimator):
    """A tree or a forest."""

    schema_: Schema
    n_features_in_: int
    n_outputs_: int
    _cache: PredictorCache
    # Fitted state has a name that ends in an underscore, or one of these.
    _PRIVATE_STATE: ClassVar = ("_cache", "_sampling", "_seed", "_leaf_targets")

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """For `__init__`, with its `locals()`."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name not in ("self", "__class__"))
        if isinstance(self, RegressorMixin) and isinstance(self.criterion, str) and self.criterion == "friedman_mse":
            self.criterion: str = "squared_error"
            message = 'Value `"friedman_mse"` for `criterion` is deprecated: use `"squared_error"`, which is the same.'
            warnings.warn(message, FutureWarning, stacklevel=3)

    def _become_fitted(self, attributes: dict[str, Any]) -> Self:
        """Replace the whole fitted state at once. A fit calls this last, so that a failed one changes nothing."""
        state = self.__dict__
        had_tree = "tree_" in state
        for name in [name for name in state if name.endswith("_") and name[0] != "_" or name in self._PRIVATE_STATE]:
            del state[name]
        state.update(attributes, _cache=PredictorCache())
        if had_tree:
            tree_edits.note()
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "tree_":
            tree_edits.note()

    @classmethod
    @functools.cache
    def _get_param_names(cls) -> list[str]:
        """Reading the signature anew would take longer than growing a small tree."""
        return super()._get_param_names()

    def __sklearn_is_fitted__(self) -> bool:
        return "schema_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.multi_output = True
        return tags

    def _check_fitted(self) -> None:
        if "schema_" not in vars(self):
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with appropriate arguments before "
                "using this estimator."
            )

    def _trees(self) -> list[Tree]:
        raise NotImplementedError

    def _encode_targets(self, y: Any, n_rows: int) -> Targets:
        encode = encode_classes if isinstance(self, ClassifierMixin) else encode_numbers
        return encode(y, n_rows, type(self).__name__)

    def _class_lists(self) -> list[np.ndarray] | None:
        """The labels of each output; None for regression."""
        if not isinstance(self, ClassifierMixin):
            return None
        return [self.classes_] if self.n_outputs_ == 1 else self.classes_

    def _encode(self, X: Any) -> Matrix:
        """X as the trees read it, not yet checked for infinity."""
        schema = self.__dict__.get("schema_")
        if type(X) is np.ndarray and schema and schema.is_plain and X.dtype in _FLOATS and X.ndim == 2:
            n_rows, n_columns = X.shape
            if 0 < n_rows <= MAX_ROWS and n_columns == schema.n_features:
                return X
        self._check_fitted()
        return self.schema_.encode(X, type(self).__name__)

    def _encode_finite(self, X: Any) -> Matrix:
        matrix = self._encode(X)
        self.schema_.refuse_infinity(matrix)
        return matrix

    def _predictor(self) -> Predictor:
        """Made again whenever the trees have changed, as after pruning or an edit of `estimators_`."""
        trees, entry = self._trees(), self._cache.entry
        if entry is None or entry[0] != trees:
            entry = self._cache.entry = trees, self._new_predictor(trees)
        return entry[1]

    def _new_predictor(self, trees: list[Tree]) -> Predictor:
        classes, n_levels = self._class_lists(), self.schema_.n_levels
        n_classes = None if classes is None else max(map(len, classes))
        for tree in trees:
            same_columns = tree.n_levels is n_levels or np.array_equal(tree.n_levels, n_levels)
            same_targets = (tree.n_outputs, tree.max_n_classes if tree.is_classifier else None) == (
                self.n_outputs_,
                n_classes,
            )
            if not (same_columns and same_targets and tree.missing == "learned"):
                raise ValueError(
                    f"This {type(self).__name__} holds a tree that was fitted on other columns or classes."
                )
        if not trees:
            raise ValueError(f"This {type(self).__name__} holds no trees.")
        return Predictor([tree._walk() for tree in trees], len(n_levels), self.n_outputs_ * (n_classes or 1))

    def _sums(self, matrix: Matrix, mode: int) -> np.ndarray:
        """The trees' predictions added up, with the outputs side by side; `mode` is one of `predict.walk`."""
        try:
            return self._predictor().sums(matrix, mode, getattr(self, "n_jobs", 1))
        except InfiniteInput:
            pass
        self.schema_.refuse_infinity(matrix)  # which names the column
        raise InfiniteInput

    def _means(self, matrix: Matrix, mode: int) -> np.ndarray:
        sums = self._sums(matrix, mode)
        sums /= float(len(self._cache.entry[0]))  # type: ignore[index]
        return sums


class Classifier(ClassifierMixin):
    """Prediction for a `Model` of classes."""

    classes_: Any

    def predict_proba(self, X: Any) -> Any:
        """The class shares of each row's leaf, averaged over the trees; with several outputs, a list of them."""
        return self._by_output(self._means(self._encode(X), SHARES))

    def predict_log_proba(self, X: Any) -> Any:
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return np.log(shares) if self.n_outputs_ == 1 else [np.log(output) for output in shares]

    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest share, and of equals the first."""
        return self._winners(self._means(self._encode(X), SHARES))

    def _by_output(self, table: np.ndarray) -> Any:
        if self.n_outputs_ == 1:
            return table
        table = table.reshape(len(table), self.n_outputs_, -1)
        return [table[:, output, : len(labels)].copy() for output, labels in enumerate(self.classes_)]

    def _winners(self, table: np.ndarray) -> np.ndarray:
        if self.n_outputs_ == 1:
            return self.classes_.take(table.argmax(axis=1))
        outputs = zip(self.classes_, self._by_output(table), strict=True)
        return np.stack([labels.take(output.argmax(axis=1)) for labels, output in outputs], axis=1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output
        return tags


class Regressor(RegressorMixin):
    """Prediction for a `Model` of numbers."""

    def predict(self, X: Any) -> np.ndarray:
        """The value of each row's leaf, averaged over the trees."""
        means = self._means(self._encode(X), MEANS)
        return means.ravel() if self.n_outputs_ == 1 else means


def ensemble_of(model: Any) -> Ensemble:
    """The current ensemble of a fitted tree or forest. A call should read it once, and take everything from it."""
    if not isinstance(model, Model):
        raise TypeError(f"The model must be a fastforest tree or forest estimator, not {type(model).__name__}.")
    model._check_fitted()
    trees = tuple(model._trees())
    packed = model._predictor() if hasattr(model, "estimators_") or trees[0].missing == "learned" else None
    if not np.array_equal(trees[0].n_levels, model.schema_.n_levels):
        raise ValueError(f"This {type(model).__name__} holds a tree that was fitted on other columns or classes.")
    return Ensemble(model.schema_, model._class_lists(), model.n_outputs_, trees, packed)
