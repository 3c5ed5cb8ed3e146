"""What all estimators share: the fitted state, its ensemble, its pickles, and the shapes of predictions."""

import functools
import inspect
import warnings
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from fastforest.data.labels import read_labels
from fastforest.data.schema import Schema
from fastforest.data.targets import Targets, accuracy, encode_classes, encode_numbers
from fastforest.data.weights import scoring_weights
from fastforest.forest.origins import Origin, gather_first_release, origin_in
from fastforest.models.docstrings import with_shared_docs
from fastforest.models.oob_attributes import is_stale
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.votes import predict_labels
from fastforest.tree.tree import STATE_VERSION, check_state_version

# An ensemble is made from these attributes, and from the members of `estimators_`.
_WATCHED = frozenset({"tree_", "classes_", "schema_", "n_outputs_", "calibrate", "calibration_"})
# Fitted state has a name that ends in an underscore, or one of these.
_PRIVATE_STATE = frozenset({"_cache", "_origin", "_former_classes", "_scored_trees"})


class _Edits:
    """`latest` is a new object whenever a watched attribute of any estimator has been replaced.

    While it stays, a forest with the same members has the same trees, so a prediction need not look into each member.
    """

    latest = object()


_edits = _Edits()


class _Entry(NamedTuple):
    """An ensemble, and what it was made from."""

    edit: object
    members: list[Any] | None  # a copy of `estimators_`; None for a single tree
    sources: list[Any]
    ensemble: Ensemble


class EnsembleCache:
    """Holds a model's last ensemble. The entry is replaced whole, and is checked against the model before each use."""

    entry: _Entry | None = None

    def __reduce__(self) -> tuple:
        return EnsembleCache, ()  # An ensemble is full of addresses, which mean nothing in another process.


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


def note_missing(schema: Schema, is_incomplete: np.ndarray, *, is_new: bool = True) -> Schema:
    """The schema, told which columns have missing values. Unless it `is_new`, it also keeps those of earlier fits."""
    if not is_new and schema.incomplete is None:
        return schema
    is_incomplete[[] if is_new else list(schema.incomplete or ())] = True
    return schema.with_missing(is_incomplete)


class Model(BaseEstimator):
    """A tree, a forest or a boosted forest."""

    schema_: Schema
    n_features_in_: int
    n_outputs_: int
    _missing = "learned"  # what its trees do with a missing value

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Store the parameters, from the `locals()` of `__init__`."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name not in ("self", "__class__"))
        criterion = arguments.get("criterion")
        if isinstance(self, RegressorMixin) and isinstance(criterion, str) and criterion == "friedman_mse":
            self.criterion: str = "squared_error"
            message = 'Value `"friedman_mse"` for `criterion` is deprecated: use `"squared_error"`, which is the same.'
            warnings.warn(message, FutureWarning, stacklevel=3)

    def _become_fitted(self, attributes: dict[str, Any]) -> Self:
        """Replace the whole fitted state. A fit calls this last, so that a failed one changes nothing."""
        return self._swap_state(
            {name: value for name, value in vars(self).copy().items() if not _is_fitted(name)} | attributes
        )

    def _swap_state(self, state: dict[str, Any]) -> Self:
        """Replace all attributes in one step, so that another thread sees either the old ones or the new ones."""
        had_tree = "tree_" in vars(self)
        self.__dict__ = state | {"_cache": EnsembleCache()}
        if had_tree:  # A forest may hold this estimator.
            _edits.latest = object()
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        state = self.__dict__
        if name == "classes_" and name in state and "estimators_" in state:
            # Renaming a forest's classes leaves its members with the former names, which must still count as its own.
            state["_former_classes"] = [*state.get("_former_classes", ()), class_lists(state)]
        super().__setattr__(name, value)
        if name in _WATCHED:
            _edits.latest = object()

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        if "_cache" in vars(twin):
            twin._cache = EnsembleCache()
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """The attributes, in a form that names none of the package's private classes."""
        state = dict(super().__getstate__(), _state_version=STATE_VERSION)
        origin = origin_in(state)
        state.pop("_cache", None)
        state.pop("_origin", None)
        return state if origin is None else state | {"_origin": origin.plain()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        kind: type = type(self)
        state = _defaults(kind) | state  # A parameter that is newer than the pickle gets its default.
        check_state_version(version := state.pop("_state_version", 0))
        if version == 0:
            gather_first_release(state)
        elif "_origin" in state:
            state["_origin"] = Origin.from_plain(state["_origin"], state["tree_"])
        super().__setstate__(state | {"_cache": EnsembleCache()} if "schema_" in state else state)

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

    def _encode_targets(self, y: Any, n_rows: int) -> Targets:
        encode = encode_classes if isinstance(self, ClassifierMixin) else encode_numbers
        return encode(y, n_rows, type(self).__name__)


def _is_fitted(name: str) -> bool:
    return name.endswith("_") and name[0] != "_" or name in _PRIVATE_STATE


@functools.cache
def _defaults(cls: type) -> dict[str, Any]:
    """The default parameters of the public estimator that a class is, or derives from."""
    public = next((base for base in cls.__mro__ if base.__module__ == "fastforest"), object)
    return {name: parameter.default for name, parameter in inspect.signature(public).parameters.items()}


def ensemble_of(model: Any) -> Ensemble:
    """The current ensemble of a fitted tree or forest. A call should read it once, and take everything from it."""
    if not isinstance(model, Model):
        kind = f"{type(model).__name__} of {type(model).__module__}"
        raise TypeError(f"The model must be a fastforest tree or forest estimator, not {kind}.")
    edit, state = _edits.latest, model.__dict__
    cache, members = state.get("_cache"), state.get("estimators_")
    entry = cache and cache.entry
    if entry and entry.edit is edit and (members is None or type(members) is list) and entry.members == members:
        return entry.ensemble

    if "schema_" not in state:
        raise NotFittedError(
            f"This {type(model).__name__} instance is not fitted yet. Call 'fit' with appropriate arguments before "
            "using this estimator."
        )
    cache, state = state.setdefault("_cache", EnsembleCache()), state.copy()
    members = list(state["estimators_"]) if isinstance(model, MetaEstimatorMixin) and "tree_" not in state else None
    holders = None if members is None else [getattr(member, "__dict__", {}) for member in members]
    sources = [
        *map(state.get, sorted(_WATCHED)),
        *(each.get(name) for each in holders or () for name in ("tree_", "_origin")),
    ]
    is_same = entry and entry.members == members and list(map(id, entry.sources)) == list(map(id, sources))
    ensemble = entry.ensemble if entry and is_same else assemble(model, state, holders)
    cache.entry = _Entry(edit, members, sources, ensemble)
    return ensemble


def assemble(model: Model, state: dict[str, Any], holders: list[dict[str, Any]] | None) -> Ensemble:
    """A checked ensemble from the fitted attributes of a model and, for a forest, from those of its members."""
    owner, classes = type(model).__name__, class_lists(state) if isinstance(model, ClassifierMixin) else None
    if holders is not None:
        holders = [holder.copy() for holder in holders]  # Each tree is then read together with its own origin.
        _check_members(owner, state["schema_"], [classes, *state.get("_former_classes", ())], holders)
    return Ensemble(
        owner=owner,
        schema=state["schema_"],
        classes=classes,
        n_outputs=state["n_outputs_"],
        trees=tuple(holder.get("tree_") for holder in ([state] if holders is None else holders)),  # type: ignore[misc]
        origins=tuple(map(origin_in, holders or ())),
        is_cart=model._missing == "learned",
        calibration=None if is_stale(state) else state.get("calibration_"),
        is_calibrated=bool(state.get("calibrate")),
    )


def class_lists(state: dict[str, Any]) -> list[np.ndarray] | None:
    if (classes := state.get("classes_")) is None:
        return None
    return [np.asarray(classes)] if state["n_outputs_"] == 1 else classes


def _check_members(owner: str, schema: Schema, namings: list[Any], holders: list[dict[str, Any]]) -> None:
    """A member from elsewhere may have as many levels and classes as the forest, and yet mean others by them."""
    for holder in {(id(each.get("schema_")), id(each.get("classes_"))): each for each in holders}.values():
        if not isinstance(own := holder.get("schema_"), Schema):
            raise TypeError(f"estimators_ of this {owner} can hold fastforest's trees only, and they must be fitted.")
        labels = class_lists(holder) or ()
        has_classes = any(all(map(np.array_equal, labels, naming or ())) for naming in namings)
        has_names = own.names is None or schema.names is None or np.array_equal(own.names, schema.names)
        if not (has_classes and has_names and own.categories == schema.categories):
            raise ValueError(f"This {owner} holds a tree that was fitted on other columns, levels or classes.")


def snapshot(model: Any) -> Any:
    """A checked copy of a fitted model that no later fit or edit reaches, for readers that need its parameters too."""
    twin = model.__copy__() if isinstance(model, Model) else model
    if isinstance(twin, Model) and "forests_" in vars(twin):
        twin.forests_ = list(map(snapshot, vars(twin)["forests_"]))
        return twin
    if isinstance(twin, Model) and "estimators_" in vars(twin):
        twin.estimators_ = [each.__copy__() if isinstance(each, Model) else each for each in list(twin.estimators_)]
    ensemble_of(twin)
    return twin


class Classifier(ClassifierMixin):
    """Prediction for a `Model` of classes."""

    classes_: Any

    @with_shared_docs
    def predict_proba(self, X: Any) -> Any:
        """The class shares of each row's leaf, averaged over the trees; with `calibrate=True`, calibrated.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (rows, classes), or with several outputs a list of them
            The columns are in the order of `classes_`.

        Examples
        --------
        >>> from fastforest import ExtraTreesClassifier
        >>> ExtraTreesClassifier().fit([[0], [0], [1]], ["a", "b", "b"]).predict_proba([[0]])
        array([[0.5, 0.5]])
        """
        ensemble = ensemble_of(self)
        return ensemble.by_output(ensemble.means(ensemble.encode(X), getattr(self, "n_jobs", 1)))

    @with_shared_docs
    def predict_log_proba(self, X: Any) -> Any:
        """The natural logarithm of `predict_proba`, which is -inf for a share of 0.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (rows, classes), or with several outputs a list of them

        Examples
        --------
        >>> from fastforest import DecisionTreeClassifier
        >>> DecisionTreeClassifier().fit([[0], [1]], ["a", "b"]).predict_log_proba([[0]])
        array([[  0., -inf]])
        """
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return [np.log(output) for output in shares] if isinstance(shares, list) else np.log(shares)

    @with_shared_docs
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy: the share of the rows in which every output is predicted rightly.

        Parameters
        ----------
        {X}
        {y}
        {sample_weight}

        Returns
        -------
        float

        Examples
        --------
        >>> from fastforest import DecisionTreeClassifier
        >>> DecisionTreeClassifier().fit([[0], [1]], [b"no", b"yes"]).score([[0], [1]], [b"no", b"no"])
        0.5
        """
        predicted = np.asarray(self.predict(X))
        # The classes come from the predictions, since another thread may have refitted the model by now.
        classes = [read_labels(output)[0] for output in predicted.reshape(len(predicted), -1).T]
        return accuracy(y, predicted, classes, sample_weight)

    def _predict_labels(self, X: Any, is_hard: bool, n_jobs: int | None) -> np.ndarray:
        ensemble = ensemble_of(self)
        return predict_labels(ensemble, ensemble.encode(X), is_hard, n_jobs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output
        return tags


class Regressor(RegressorMixin):
    """Prediction for a `Model` of numbers."""

    @with_shared_docs
    def predict(self, X: Any) -> np.ndarray:
        """The value of each row's leaf, averaged over the trees.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (rows,), or with several outputs (rows, outputs)

        Examples
        --------
        >>> from fastforest import ExtraTreesRegressor
        >>> ExtraTreesRegressor().fit([[0], [1]], [10, 20]).predict([[1]])
        array([20.])
        """
        ensemble = ensemble_of(self)
        means = ensemble.means(ensemble.encode(X), getattr(self, "n_jobs", 1))
        return means.ravel() if ensemble.n_outputs == 1 else means

    @with_shared_docs
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over the outputs.

        Parameters
        ----------
        {X}
        {y}
        {sample_weight}

        Returns
        -------
        float

        Examples
        --------
        >>> from fastforest import DecisionTreeRegressor
        >>> DecisionTreeRegressor().fit([[0], [1]], [0, 3]).score([[0], [1]], [0, 4])
        0.875
        """
        predicted = self.predict(X)
        true, weights = encode_numbers(y, len(predicted)).values, scoring_weights(sample_weight, len(predicted))
        return r2_score(true, predicted, sample_weight=weights)
