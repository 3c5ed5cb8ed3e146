"""What all forests share: fitting many trees on samples of the rows, and asking them all."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import MetaEstimatorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from fastforest.data.feature_weights import read_feature_weights
from fastforest.data.held_out import read_validation
from fastforest.data.monotonic import read_monotonic_cst
from fastforest.data.schema import Schema, learn_schema
from fastforest.data.targets import Targets
from fastforest.data.weights import check_weights
from fastforest.exceptions import warn_at_caller
from fastforest.forest.fit import ForestData, ForestParameters, ForestPlan, plan_forest
from fastforest.forest.honest import describe_grouping, find_dependence
from fastforest.forest.metrics import check_metric
from fastforest.forest.origins import Origin, origin_in
from fastforest.forest.out_of_bag import OutOfBag, OutOfBagPrediction, check_same_data
from fastforest.forest.sampling import Bagging, draw_seeds, encode_groups
from fastforest.grow.parameters import count_features
from fastforest.jit.threads import map_threads
from fastforest.models.base import Model, class_lists, describe_fit, ensemble_of, note_missing
from fastforest.models.cart import CartTree
from fastforest.models.docstrings import with_shared_docs
from fastforest.models.further_trees import out_of_bag_of
from fastforest.models.members import check_members, with_known_classes
from fastforest.models.oob_attributes import OutOfBagAttribute, drop_stale_attributes, is_stale, note_scored_trees
from fastforest.models.parameter_constraints import CART_CONSTRAINTS
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.links import IDENTITY, Link
from fastforest.predict.per_tree import predict_each
from fastforest.predict.tree_group import TreeGroup
from fastforest.tree.tree import Tree


class Forest(MetaEstimatorMixin, Model):
    """A forest of CART trees. Each member of `estimators_` is a tree estimator that also has an `_origin`.

    The trees grow in `forest.fit`. A subclass brings its own parameters to the fit by overriding the methods that
    follow `fit`, and must define `_out_of_bag_attributes`.
    """

    estimators_: list[Any]
    oob_score_ = OutOfBagAttribute()
    oob_grouping_ = OutOfBagAttribute()
    _parts = "estimators_"
    _tree_class: ClassVar[type[CartTree]]
    _splitter: ClassVar = "best"
    _documented_attributes: tuple[str, ...] = (
        "estimators_",
        "estimator_",
        "estimators_samples_",
        "oob_score_",
        "oob_grouping_",
        "calibration_",
    )
    # Under metadata routing, `groups` is for the splitter alone, unless set_fit_request(groups=True) asks for it.
    __metadata_request__fit = {"groups": False}

    @with_shared_docs
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Grow the trees. After an error or Ctrl-C, the forest is as it was before.

        Parameters
        ----------
        {X}
        {y}
        {sample_weight}
        groups : array-like of shape (rows,), optional
            A label for each row. A sample then draws whole groups, so that each is wholly in or out of bag. Without
            it, out-of-bag figures find copies and neighbours in time by themselves: see `oob_grouping_`.
        X_val, y_val, sample_weight_val : optional
            Validation rows, in the forms of `X`, `y` and `sample_weight`. No tree grows on them. Calibration and
            intervals then come from these rows, and not from those out of bag.

        Returns
        -------
        self

        Examples
        --------
        >>> from fastforest import RandomForestClassifier
        >>> forest = RandomForestClassifier(10).fit([[0], [1], [2], [3]], [0, 0, 1, 1], groups=["a", "b", "a", "b"])
        >>> len(forest.estimators_)
        10
        """
        self._check_parameters()
        earlier = self._earlier_members()
        has_validation = any(each is not None for each in (X_val, y_val, sample_weight_val))
        if len(earlier) == self.n_estimators:
            warnings.warn("Warm-start fitting without increasing n_estimators does not fit new trees.", stacklevel=2)
            if not self._lacks_out_of_bag_attributes() and not has_validation:
                return self
        data = self._read_data(X, y, sample_weight, groups, ensemble_of(self) if earlier else None)
        validation = read_validation(
            X_val, y_val, sample_weight_val, data.schema, data.task, data.targets, type(self).__name__
        )
        check_metric(self.oob_score, data.targets.classes, data.sample_weight)
        plan = self._plan(data := replace(data, validation=validation), self.n_estimators)
        of_targets = self._target_attributes(data, bool(earlier))
        origins = plan.grow(self._new_seeds(earlier), keep_targets=self._keeps_targets(), verbose=self.verbose)
        schema = note_missing(data.schema, plan.training.find_missing(), is_new=not earlier)
        description = describe_fit(schema, data.targets.classes, data.task.count_outputs(data.targets.values))
        attributes = self._fitted_attributes(description, earlier, origins) | of_targets
        if has_validation:
            attributes |= self._validation_attributes(Ensemble.of_group(self._group_of_members(attributes)), data)
        if (parameter := self._out_of_bag_parameter()) and (self.oob_score or not has_validation):
            ensemble = Ensemble.of_group(self._group_of_members(attributes))
            check_same_data(ensemble, plan.training.fingerprint, parameter)
            data = find_dependence(data, self.estimator)
            # Intervals read the targets of out-of-bag trees, unless they come from validation rows or from later dates.
            has_blocks = data.dependence is not None and data.dependence.time_blocks is not None
            keep_targets = not has_validation and not has_blocks and all(each.targets for each in ensemble.origins)
            out_of_bag = out_of_bag_of(self, attributes["estimators_"], ensemble, data, keep_targets=keep_targets)
            attributes["oob_grouping_"] = describe_grouping(data, out_of_bag.ensemble is not ensemble)
            attributes |= self._out_of_bag_attributes(out_of_bag, data, attributes)
        return self._become_fitted(attributes)

    def _read_data(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, earlier: Ensemble | None = None
    ) -> ForestData:
        if earlier:  # The new trees must read rows as the earlier ones do.
            schema, matrix = earlier.schema, earlier.encode(X)
        else:
            schema, matrix = learn_schema(
                X, categorical_features=self.categorical_features, keep_order=True, owner=type(self).__name__
            )
        targets = self._encode_targets(y, n_rows := matrix.shape[0])
        if targets.values.shape[1] == 1:
            warn_of_column_vector(y)
        return ForestData(
            schema,
            matrix,
            self._like_earlier(targets, earlier) if earlier else targets,
            check_weights(sample_weight, n_rows, targets),
            encode_groups(groups, n_rows),
            self.n_jobs,
            count_features(self.max_features, schema.n_features),
            task=self._task,
        )

    def _like_earlier(self, targets: Targets, earlier: Ensemble) -> Targets:
        """The targets of a warm start, encoded as those of the earlier trees were."""
        return with_known_classes(targets, earlier)

    def _target_attributes(self, data: ForestData, has_earlier_trees: bool) -> dict[str, Any]:
        """What the forest learns of y, beside its classes."""
        return {}

    def _forest_parameters(self, schema: Schema) -> ForestParameters:
        tree = self.estimator
        tree.monotonic_cst = read_monotonic_cst(self.monotonic_cst, schema)
        return ForestParameters(
            tree=tree,
            bagging=Bagging(self.bootstrap, self.replace, self.stratify, self.max_samples),
            feature_weights=read_feature_weights(self.feature_weights, schema),
        )

    def _plan(self, data: ForestData, n_trees: int) -> ForestPlan:
        """A subclass refuses here what it could not do with so many trees of this plan."""
        return plan_forest(data, self._forest_parameters(data.schema))

    def _keeps_targets(self) -> bool:
        return False

    def _votes_hard(self) -> bool:
        return False

    def _out_of_bag_parameter(self) -> str | None:
        """The name of a parameter that asks the fit for out-of-bag predictions, if any does."""
        return "oob_score" if self.oob_score else None

    def _lacks_out_of_bag_attributes(self) -> bool:
        return bool(self.oob_score) and not hasattr(self, "oob_score_")

    def _out_of_bag_attributes(self, out_of_bag: OutOfBag, data: ForestData, attributes: dict) -> dict[str, Any]:
        """What the forest learns out of bag. `attributes` are those that the fit has so far."""
        raise NotImplementedError

    def _validation_attributes(self, ensemble: Ensemble, data: ForestData) -> dict[str, Any]:
        """What the forest learns from `data.validation`. `ensemble` is its trees, without a calibration."""
        return {}

    def _own_prediction(self, prediction: OutOfBagPrediction, data: ForestData) -> OutOfBagPrediction:
        """What the forest makes of its trees' out-of-bag prediction."""
        return prediction

    def _oob_score(self, out_of_bag: OutOfBag, data: ForestData, prediction: OutOfBagPrediction) -> float:
        metric = self.oob_score if callable(self.oob_score) or isinstance(self.oob_score, str) else self._task.metric
        out_of_bag.warn_of_unscored_rows()
        return out_of_bag.score(metric, data.targets.values, prediction)

    def _earlier_members(self) -> list[Any]:
        """The members that a warm start keeps."""
        earlier = list(self.estimators_) if self.warm_start and self.__sklearn_is_fitted__() else []
        if len(earlier) > self.n_estimators:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to len(estimators_)={len(earlier)} "
                "when warm_start==True"
            )
        return earlier

    def _new_seeds(self, earlier: list[Any]) -> list[int]:
        """Seeds for the trees that are still lacking. After an edit or a merge, the next ones may be in use."""
        used = {int(member.random_state) for member in earlier if isinstance(member.random_state, Integral)}
        used |= {member._origin.seed for member in earlier if hasattr(member, "_origin")}
        return draw_seeds(self.random_state, self.n_estimators - len(earlier), skip=len(earlier), used=used)

    def _fitted_attributes(self, description: dict[str, Any], earlier: list[Any], origins: list[Origin]) -> dict:
        """The attributes of a forest with a new member for each origin. `description` is from `describe_fit`."""
        estimator = self.estimator
        shared = vars(estimator) | description | {"tree_": None, "_origin": None}
        shared["max_features_"] = count_features(self.max_features, description["n_features_in_"])
        members = [object.__new__(self._tree_class) for _ in origins]
        for member, origin in zip(members, origins, strict=True):
            own = shared.copy()  # A copy of a whole dict is many times quicker than an update.
            own["tree_"], own["random_state"], own["_origin"] = origin.tree, origin.seed, origin
            object.__setattr__(member, "__dict__", own)
        attributes = description | {"estimators_": earlier + members, "estimator_": estimator}
        if earlier and hasattr(self, "_former_classes"):
            attributes["_former_classes"] = self._former_classes
        return attributes

    def _assemble(self, state: dict[str, Any]) -> Ensemble:
        group, calibration = self._group_of_members(state), None if is_stale(state) else state.get("calibration_")
        if calibration is not None and not self._is_sound_calibration(calibration, group):
            raise ValueError(f"The calibration_ of this {group.owner} does not fit its classes or outputs.")
        return Ensemble.of_group(group, self._link(state, calibration), calibration)

    def _group_of_members(self, state: dict[str, Any]) -> TreeGroup:
        # With a copy of each member's attributes, a tree is read together with its own origin.
        members = [getattr(member, "__dict__", {}).copy() for member in state["estimators_"]]
        check_members(type(self).__name__, state, members)
        return self._group(state, (member.get("tree_") for member in members), map(origin_in, members))

    def _is_sound_calibration(self, calibration: Any, group: TreeGroup) -> bool:
        return False

    def _link(self, state: dict[str, Any], calibration: Any) -> Link:
        return IDENTITY

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "classes_" and name in (state := self.__dict__):
            # Renaming a forest's classes leaves its members with the former names, which must still count as its own.
            state["_former_classes"] = [*state.get("_former_classes", ()), class_lists(state)]
        super().__setattr__(name, value)

    def _become_fitted(self, attributes: dict[str, Any]) -> Self:
        return super()._become_fitted(note_scored_trees(attributes))

    def __getstate__(self) -> dict[str, Any]:
        drop_stale_attributes(state := super().__getstate__())
        state.pop("_scored_trees", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(note_scored_trees(state))

    def _check_parameters(self) -> None:
        self._validate_params()
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError(
                "`max_sample` cannot be set if `bootstrap=False`. Either switch to `bootstrap=True` or set "
                "`max_sample=None`."
            )
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        if not self.bootstrap and (self.stratify or not self.replace):
            setting = f"stratify={self.stratify!r}" if self.stratify else "replace=False"
            raise ValueError(f"{setting} says how each tree draws its rows, so it needs bootstrap=True.")

    @property
    def estimator_params(self) -> tuple[str, ...]:
        """The parameters that the forest hands to its trees."""
        names = ("criterion", *CART_CONSTRAINTS)
        has_oblique = self._splitter == "best"  # No random cut is oblique.
        return tuple(name for name in names if name != "oblique" or has_oblique)

    @property
    def estimator(self) -> Any:
        """An unfitted tree with the forest's parameters."""
        shared = {name: getattr(self, name) for name in self.estimator_params}
        return self._tree_class(**shared | {"splitter": self._splitter, "random_state": None})

    @with_shared_docs
    def predict_each(self, X: Any) -> np.ndarray:
        """Every tree's own `predict`, from one walk of the forest.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (rows, trees), or with several outputs (rows, trees, outputs)
            It holds labels for a classifier, and numbers for a regressor.

        Examples
        --------
        >>> from fastforest import ExtraTreesClassifier
        >>> ExtraTreesClassifier(3).fit([[0], [1]], ["a", "b"]).predict_each([[1]]).tolist()
        [['b', 'b', 'b']]
        """
        ensemble = ensemble_of(self)
        return predict_each(ensemble, ensemble.encode(X), self.n_jobs)

    @with_shared_docs
    def apply(self, X: Any) -> np.ndarray:
        """The leaf that each row reaches in each tree.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (rows, trees)

        Examples
        --------
        >>> from fastforest import ExtraTreesClassifier
        >>> ExtraTreesClassifier(3).fit([[0], [1]], ["a", "b"]).apply([[1]])
        array([[2, 2, 2]])
        """
        ensemble = ensemble_of(self)
        return ensemble.ends(ensemble.encode(X), self.n_jobs)

    @with_shared_docs
    def decision_path(self, X: Any) -> tuple[sparse.csr_matrix, np.ndarray]:
        """The nodes that each row passes, tree after tree.

        Parameters
        ----------
        {X}

        Returns
        -------
        paths : CSR matrix of shape (rows, nodes of all trees)
            It has ones along each path.
        starts : ndarray of shape (trees + 1,)
            The column where each tree starts, and last the number of columns.

        Examples
        --------
        >>> from fastforest import ExtraTreesClassifier
        >>> paths, starts = ExtraTreesClassifier(2).fit([[0], [1]], ["a", "b"]).decision_path([[1]])
        >>> paths.toarray(), starts
        (array([[1, 0, 1, 1, 0, 1]]), array([0, 3, 6]))
        """
        ensemble = ensemble_of(self)
        ends, trees = ensemble.ends(ensemble.encode(X), self.n_jobs), ensemble.trees
        paths = map_threads(lambda number: trees[number].paths_to(ends[:, number]), range(len(trees)), self.n_jobs)
        return sparse.hstack(paths, format="csr"), np.cumsum([0] + [tree.node_count for tree in trees])

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's fraction of the decrease of impurity, averaged over the trees."""
        total = np.sum(map_threads(Tree.compute_feature_importances, ensemble_of(self).trees, self.n_jobs), axis=0)
        return total / (total.sum() or 1.0)

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows drawn for each tree, in order, each as often as it was drawn."""
        check_is_fitted(self)
        origins: list[Any] = [origin_in(vars(member)) for member in list(self.estimators_)]
        if not all(origin and origin.sampling and origin.sampling.fingerprint is not None for origin in origins):
            raise AttributeError(
                "estimators_samples_ is unknown: a tree was replaced, was fitted on its own, or was fitted on "
                "partitions by fastforest.dask."
            )
        counts = (origin.sampling.counts(origin.seed) for origin in origins)
        return [np.repeat(np.arange(len(each), dtype=np.int32), each) for each in counts]

    def __len__(self) -> int:
        return len(self.estimators_)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)


def warn_of_column_vector(y: Any) -> None:
    if len(y.shape if hasattr(y, "shape") else np.asarray(y).shape) == 2:
        message = (
            "A column-vector y was passed when a 1d array was expected. Please change the shape of y to "
            "(n_samples,), for example using ravel()."
        )
        warn_at_caller(DataConversionWarning(message))
