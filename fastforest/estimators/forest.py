"""What all forests share: fitting many trees, and asking them all."""

import warnings
from collections.abc import Iterator
from itertools import starmap
from numbers import Integral
from operator import attrgetter
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import MetaEstimatorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils._param_validation import Interval, RealNotInt

from fastforest.data.schema import Matrix, Schema, learn_schema
from fastforest.data.targets import Targets, check_weights, class_weights, match_classes
from fastforest.data.training import Training
from fastforest.estimators.base import Model, PredictorCache, describe_fit, tree_edits
from fastforest.estimators.cart import CartTree, draw_seeds
from fastforest.estimators.parallel import grow_trees
from fastforest.estimators.sampling import Sampling, count_draws, encode_groups
from fastforest.grow.recipe import CART_CONSTRAINTS, count_features, make_recipe
from fastforest.jit.threads import map_threads
from fastforest.predict.predictor import Predictor
from fastforest.predict.walk import LEAVES
from fastforest.tree.tree import Tree

FOREST_CONSTRAINTS = CART_CONSTRAINTS | {
    "n_estimators": [Interval(Integral, 1, None, closed="left")],
    "bootstrap": ["boolean"],
    "oob_score": ["boolean", callable],
    "n_jobs": [Integral, None],
    "verbose": ["verbose"],
    "warm_start": ["boolean"],
    "max_samples": [
        None,
        Interval(RealNotInt, 0.0, None, closed="neither"),
        Interval(Integral, 1, None, closed="left"),
    ],
}
_tree_of = attrgetter("tree_")


class Forest(MetaEstimatorMixin, Model):
    """Each member of `estimators_` also has the `_sampling` and the `_seed` that its rows were drawn by."""

    estimators_: list[Any]
    _tree_class: ClassVar[type[CartTree]]
    _splitter: ClassVar = "best"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Grow the trees. With `groups`, a label for each row, the bootstrap draws whole groups."""
        self._check_parameters()
        earlier = list(self.estimators_) if self.warm_start and self.__sklearn_is_fitted__() else []
        if len(earlier) > self.n_estimators:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to len(estimators_)={len(earlier)} "
                "when warm_start==True"
            )
        if len(earlier) == self.n_estimators:
            warnings.warn("Warm-start fitting without increasing n_estimators does not fit new trees.", stacklevel=2)
            if not self.oob_score or hasattr(self, "oob_score_"):
                return self
        schema, matrix, targets = self._read_training(X, y, is_warm=bool(earlier))
        weights = self._weigh_rows(targets, check_weights(sample_weight, len(targets.values)))
        if groups is not None and not self.bootstrap:
            raise ValueError("groups says what the bootstrap draws, so it needs bootstrap=True.")
        groups = None if groups is None else encode_groups(groups, len(targets.values))
        n_draws = count_draws(self.max_samples, len(targets.values), weights, groups) if self.bootstrap else None

        training = Training(schema, matrix, targets, self.n_jobs, count_features(self.max_features, matrix.shape[1]))
        sampling = Sampling(training.n_rows, n_draws, weights, groups, training.fingerprint)
        seeds = draw_seeds(self.random_state, self.n_estimators)[len(earlier) :]
        trees = self._grow(training, sampling, seeds) if seeds else []
        description = describe_fit(schema, targets.classes, targets.values.shape[1])
        members = self._make_members(description, trees, seeds, [sampling] * len(seeds))
        self._equip(members, matrix, targets)
        attributes = description | {"estimators_": earlier + members, "estimator_": self.estimator}
        if self.oob_score:
            draft = object.__new__(type(self))
            draft.__dict__.update(vars(self))
            attributes |= draft._become_fitted(attributes)._score_out_of_bag(matrix, targets, training.fingerprint)
        return self._become_fitted(attributes)

    def _check_parameters(self) -> None:
        self._validate_params()
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError(
                "`max_sample` cannot be set if `bootstrap=False`. Either switch to `bootstrap=True` or set "
                "`max_sample=None`."
            )
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True")

    def _read_training(self, X: Any, y: Any, is_warm: bool) -> tuple[Schema, Matrix, Targets]:
        if is_warm:  # the new trees must read rows as the earlier ones do
            schema, matrix = self.schema_, self._encode(X)
        else:
            schema, matrix = learn_schema(X, categorical_features=self.categorical_features, owner=type(self).__name__)
        targets = self._encode_targets(y, matrix.shape[0])
        if targets.values.shape[1] == 1 and len(y.shape if hasattr(y, "shape") else np.asarray(y).shape) == 2:
            message = (
                "A column-vector y was passed when a 1d array was expected. Please change the shape of y to "
                "(n_samples,), for example using ravel()."
            )
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        return schema, matrix, self._with_known_classes(targets) if is_warm else targets

    def _with_known_classes(self, targets: Targets) -> Targets:
        if targets.values.shape[1] != self.n_outputs_:
            raise ValueError(f"With warm_start, y needs {self.n_outputs_} outputs, like the earlier trees.")
        known = self._class_lists()
        if known is None or targets.classes is None:
            return targets
        codes = [match_classes(labels, old, len(labels)) for labels, old in zip(targets.classes, known, strict=True)]
        if min(map(np.min, codes)) < 0:
            raise ValueError("With warm_start, y cannot have classes that the earlier trees have never seen.")
        return Targets(np.column_stack([new[targets.values[:, output]] for output, new in enumerate(codes)]), known)

    def _weigh_rows(self, targets: Targets, sample_weight: np.ndarray | None) -> np.ndarray | None:
        """The weights that the sampling uses, in an array of its own."""
        class_weight = getattr(self, "class_weight", None)
        if isinstance(class_weight, str):
            if self.warm_start:
                warnings.warn(
                    'class_weight presets "balanced" or "balanced_subsample" are not recommended for warm_start if the '
                    "fitted data differs from the full dataset: pass the weights of the classes as a dict.",
                    stacklevel=3,
                )
            class_weight = None if self._balances_each_sample() else "balanced"
        by_class = class_weights(class_weight, targets, sample_weight)
        if sample_weight is None:
            return by_class
        return sample_weight * (1.0 if by_class is None else by_class)

    def _balances_each_sample(self) -> bool:
        return bool(self.bootstrap) and getattr(self, "class_weight", None) == "balanced_subsample"

    def _grow(self, training: Training, sampling: Sampling, seeds: list[int]) -> list[Tree]:
        recipe = make_recipe(self.estimator, training, in_forest=True, balances_classes=self._balances_each_sample())
        return grow_trees(training, recipe, sampling, seeds, self.n_jobs, self.verbose)

    @property
    def estimator_params(self) -> tuple[str, ...]:
        """The parameters that the forest hands to its trees."""
        return tuple(name for name in ("criterion", *CART_CONSTRAINTS) if hasattr(self, name))

    @property
    def estimator(self) -> Any:
        """An unfitted tree with the forest's parameters."""
        shared = {name: getattr(self, name) for name in self.estimator_params}
        return self._tree_class(**shared | {"splitter": self._splitter, "random_state": None})

    def _make_members(
        self, description: dict[str, Any], trees: list[Tree], seeds: list[int], samplings: list[Sampling]
    ) -> list[Any]:
        """Fitted tree estimators around grown trees. `description` is from `describe_fit`."""
        shared = vars(self.estimator) | description
        shared["max_features_"] = count_features(self.max_features, description["n_features_in_"])
        members = []
        for tree, seed, sampling in zip(trees, seeds, samplings, strict=True):
            members.append(object.__new__(self._tree_class))
            members[-1].__dict__.update(
                shared, tree_=tree, random_state=seed, _seed=seed, _sampling=sampling, _cache=PredictorCache()
            )
        return members

    def _equip(self, members: list[Any], matrix: Matrix, targets: Targets) -> None:
        """Give new members what else they keep of the training data."""

    def _score_out_of_bag(self, matrix: Matrix, targets: Targets, fingerprint: int) -> dict[str, Any]:
        raise NotImplementedError

    def _trees(self) -> list[Tree]:
        return list(map(_tree_of, self.estimators_))

    def _predictor(self) -> Predictor:
        latest, members, shortcut = tree_edits.latest, self.estimators_, self._cache.shortcut
        if not (shortcut and shortcut[0] is latest and type(members) is list and shortcut[1] == members):
            shortcut = self._cache.shortcut = latest, list(members), super()._predictor()
        return shortcut[2]

    def _new_predictor(self, trees: list[Tree]) -> Predictor:
        """A member from elsewhere may have as many levels and classes as the forest, and yet mean others by them."""
        if not all(isinstance(tree, Tree) for tree in trees):
            raise TypeError(f"estimators_ of this {type(self).__name__} can hold fastforest's trees only.")
        for member in {id(member.schema_): member for member in self.estimators_}.values():
            pairs = zip(member._class_lists() or (), self._class_lists() or (), strict=False)
            if member.schema_.categories != self.schema_.categories or not all(starmap(np.array_equal, pairs)):
                raise ValueError(f"This {type(self).__name__} holds a tree that was fitted on other levels or classes.")
        return super()._new_predictor(trees)

    def apply(self, X: Any) -> np.ndarray:
        """The leaf that each row reaches in each tree."""
        return self._sums(self._encode(X), LEAVES).astype(np.intp)

    def decision_path(self, X: Any) -> tuple[sparse.csr_matrix, np.ndarray]:
        """A row of ones for the nodes that each row passes, tree after tree, and the column where each tree starts."""
        ends, trees = self.apply(X), self._trees()
        paths = map_threads(lambda number: trees[number]._paths(ends[:, number]), range(len(trees)), self.n_jobs)
        return sparse.hstack(paths, format="csr"), np.cumsum([0] + [tree.node_count for tree in trees])

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the decrease of impurity, averaged over the trees."""
        self._check_fitted()
        total = np.sum(map_threads(Tree.compute_feature_importances, self._trees(), self.n_jobs), axis=0)
        return total / (total.sum() or 1.0)

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows drawn for each tree, in order, each as often as it was drawn."""
        self._check_fitted()
        samplings = (getattr(member, "_sampling", None) for member in self.estimators_)
        if any(sampling is None or sampling.fingerprint is None for sampling in samplings):
            raise AttributeError(
                "estimators_samples_ is unknown: a tree was fitted on its own, or on partitions by fastforest.dask."
            )
        counts = (member._sampling.counts(member._seed) for member in self.estimators_)
        return [np.repeat(np.arange(len(each), dtype=np.int32), each) for each in counts]

    def __len__(self) -> int:
        return len(self.estimators_)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)
