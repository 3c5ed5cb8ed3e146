"""What all estimators share: the fitted state, its ensemble, its pickles, and the shapes of predictions."""

import functools
import inspect
import warnings
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils._param_validation import validate_parameter_constraints

from fastforest.data.schema import Schema
from fastforest.data.targets import Targets
from fastforest.data.tasks import CLASSIFICATION, REGRESSION, Classes, Task
from fastforest.forest.origins import Origin, gather_first_release, origin_in
from fastforest.models.docstrings import with_shared_docs
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.tree_group import TreeGroup
from fastforest.predict.votes import predict_labels
from fastforest.tree.tree import STATE_VERSION, check_state_version

# An ensemble is made from these attributes, and from the members of `estimators_`.
_WATCHED = frozenset({"tree_", "classes_", "schema_", "n_outputs_", "voting", "calibrate", "calibration_", "offset_"})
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


def describe_fit(schema: Schema, classes: Classes, n_outputs: int) -> dict[str, Any]:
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
    """A tree, a forest or a boosted forest. A subclass says in `_assemble` how its attributes make an ensemble."""

    schema_: Schema
    n_features_in_: int
    n_outputs_: int
    n_jobs: int | None
    _task: ClassVar[Task]
    _own_docs: ClassVar[dict[str, tuple[str, str]]] = {}  # entries beside those of `models.docstrings`
    _parts: ClassVar[str]  # the fitted attribute that holds the trees
    _instead_of_predicting: ClassVar[str] = ""  # If it has no one ensemble: what the tools advise as they refuse it.
    _missing = "learned"  # what its trees do with a missing value

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Store the parameters, from the `locals()` of `__init__`."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name not in ("self", "__class__"))
        criterion = arguments.get("criterion")
        if self._task is REGRESSION and isinstance(criterion, str) and criterion == "friedman_mse":
            self.criterion: str = self._task.default_criterion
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

    def _validate_params(self) -> None:
        """Check only the parameters that are not at their defaults, since a small fit would notice the rest."""
        kind: type = type(self)
        defaults, parameters = _defaults(kind), self.get_params(deep=False).items()
        given = {name: value for name, value in parameters if name not in defaults or value is not defaults[name]}
        validate_parameter_constraints(self._parameter_constraints, given, caller_name=kind.__name__)

    def __sklearn_is_fitted__(self) -> bool:
        return "schema_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.multi_output = True
        return tags

    def _encode_targets(self, y: Any, n_rows: int) -> Targets:
        return self._task.read(y, n_rows, type(self).__name__)

    def _ensemble(self) -> Ensemble:
        """The ensemble of the model as it is now. It is assembled anew only after an edit or a fit."""
        edit, state = _edits.latest, self.__dict__
        cache, members = state.get("_cache"), state.get("estimators_")
        entry = cache and cache.entry
        if entry and entry.edit is edit and (members is None or type(members) is list) and entry.members == members:
            return entry.ensemble

        state = self._fitted_state()
        cache, state = state.setdefault("_cache", EnsembleCache()), state.copy()
        members = None
        if "estimators_" in state:
            members = state["estimators_"] = list(state["estimators_"])
        sources = [
            *map(state.get, sorted(_WATCHED)),
            *(getattr(member, name, None) for member in members or () for name in ("tree_", "_origin")),
        ]
        is_same = entry and entry.members == members and list(map(id, entry.sources)) == list(map(id, sources))
        ensemble = entry.ensemble if entry and is_same else self._assemble(state)
        cache.entry = _Entry(edit, members, sources, ensemble)
        return ensemble

    def _fitted_state(self) -> dict[str, Any]:
        """The attributes of one fit. A later fit replaces this dict, and does not change it."""
        if "schema_" not in (state := self.__dict__):
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with appropriate arguments before "
                "using this estimator."
            )
        return state

    def _assemble(self, state: dict[str, Any]) -> Ensemble:
        """A checked ensemble from these attributes, which no other thread changes."""
        raise NotImplementedError

    def _check_parts(self) -> None:
        """Raise unless the trees and the other fitted attributes fit each other."""
        self._ensemble()

    def _group(self, state: dict[str, Any], trees: Iterable[Any], origins: Iterable[Origin | None] = ()) -> TreeGroup:
        return TreeGroup(
            owner=type(self).__name__,
            schema=state["schema_"],
            task=self._task,
            classes=class_lists(state),
            n_outputs=state["n_outputs_"],
            trees=tuple(trees),
            origins=tuple(origins),
            is_cart=self._missing == "learned",
        )

    def _snapshot(self) -> Self:
        """A copy that shares no estimator and no list of them with this one."""
        twin = self.__copy__()
        if isinstance(parts := vars(twin).get(self._parts), Iterable):
            twin.__dict__[self._parts] = [part._snapshot() if isinstance(part, Model) else part for part in list(parts)]
        return twin


def _is_fitted(name: str) -> bool:
    return name.endswith("_") and name[0] != "_" or name in _PRIVATE_STATE


@functools.cache
def _defaults(cls: type) -> dict[str, Any]:
    """The default parameters of the public estimator that a class is, or derives from."""
    public = next((base for base in cls.__mro__ if base.__module__ == "fastforest"), object)
    return {name: parameter.default for name, parameter in inspect.signature(public).parameters.items()}


def ensemble_of(model: Any) -> Ensemble:
    """The current ensemble of any fitted model. A call should read it once, and take everything from it."""
    return _as_model(model)._ensemble()


def task_of(model: Any) -> Task:
    """What a model predicts. It need not be fitted."""
    return _as_model(model)._task


def snapshot(model: Any) -> Any:
    """A checked copy of a fitted model that no later fit or edit reaches, for readers that need its parameters too."""
    ensemble_of(twin := _as_model(model)._snapshot())
    return twin


def class_lists(state: dict[str, Any]) -> Classes:
    if (classes := state.get("classes_")) is None:
        return None
    return [np.asarray(classes)] if state["n_outputs_"] == 1 else classes


def _as_model(model: Any) -> Model:
    if not isinstance(model, Model):
        kind = f"{type(model).__name__} of {type(model).__module__}"
        raise TypeError(f"The model must be a fastforest tree or forest estimator, not {kind}.")
    if advice := model._instead_of_predicting:
        raise TypeError(f"This needs a model that predicts, and a {type(model).__name__} does not. {advice}")
    return model


class Classifier(ClassifierMixin, Model):
    """The predictions of a model of classes."""

    classes_: Any
    _task = CLASSIFICATION

    @with_shared_docs
    def predict_proba(self, X: Any) -> Any:
        """The class probabilities of each row's leaf, averaged over the trees; with `calibrate=True`, calibrated.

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
        ensemble = self._ensemble()
        return ensemble.by_output(ensemble.predict(ensemble.encode(X), self.n_jobs))

    @with_shared_docs
    def predict_log_proba(self, X: Any) -> Any:
        """The natural logarithm of `predict_proba`, which is -inf for a probability of 0.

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
        probabilities = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return list(map(np.log, probabilities)) if isinstance(probabilities, list) else np.log(probabilities)

    @with_shared_docs
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy: the fraction of the rows in which every output is predicted rightly.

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
        return self._task.score(y, np.asarray(self.predict(X)), sample_weight)

    def _predict_labels(self, X: Any) -> np.ndarray:
        ensemble = self._ensemble()
        return predict_labels(ensemble, ensemble.encode(X), self.n_jobs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output
        return tags


class Regressor(RegressorMixin, Model):
    """The predictions of a model of numbers."""

    _task = REGRESSION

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
        ensemble = self._ensemble()
        return self._task.answers(ensemble.predict(ensemble.encode(X), self.n_jobs), None)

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
        return self._task.score(y, self.predict(X), sample_weight)
