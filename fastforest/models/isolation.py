"""The isolation forest of Liu, Ting and Zhou (2008)."""

import copy
import functools
import math
from collections import Counter
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions

from fastforest.data.schema import Matrix, Schema, learn_schema, make_missing_a_level
from fastforest.exceptions import warn_at_caller
from fastforest.forest.origins import origin_in
from fastforest.forest.sampling import Sampling
from fastforest.forest.totally_random import grow_isolation_trees, subsampling_of
from fastforest.grow.parameters import count_features
from fastforest.grow.totally_random.path_lengths import average_path_length
from fastforest.models.base import describe_fit
from fastforest.models.docstrings import public_estimator, with_shared_docs
from fastforest.models.parameter_constraints import FOREST_CONSTRAINTS
from fastforest.models.totally_random import SHARED_DOCS, TotallyRandomForest
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.links import AnomalyScore

AUTO_SAMPLES, AUTO_OFFSET = 256, -0.5  # as in the paper
_COUNT_OR_FRACTION = [Interval(Integral, 1, None, closed="left"), Interval(RealNotInt, 0, 1, closed="right")]
_COMMON = ("n_estimators", "bootstrap", "n_jobs", "random_state", "verbose", "warm_start", "categorical_features")


@public_estimator
class IsolationForest(OutlierMixin, TotallyRandomForest):
    """Finds unusual rows: those that random cuts isolate after few steps.

    It takes a table as it is. A rare or unseen level is unusual, and so is a missing value in a column that seldom or
    never has one. `shap_values` says which columns shortened a row's path.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from fastforest import IsolationForest
    >>> X = [[size, "red" if size % 2 else "blue"] for size in range(100)]
    >>> forest = IsolationForest(contamination=0.05, random_state=0).fit(X)
    >>> forest.predict([[50, "blue"], [50, "green"], [None, "blue"]])
    array([ 1, -1, -1])
    """

    offset_: float
    max_samples_: int
    _documented_attributes = (
        "estimators_",
        "estimator_",
        "estimators_samples_",
        "estimators_features_",
        "max_samples_",
        "offset_",
    )
    _own_docs = SHARED_DOCS | {
        "max_samples": (
            '"auto", int or float',
            'The rows that a tree sees: a count, a fraction, or up to 256 for "auto".',
        ),
        "contamination": (
            '"auto" or float',
            'The fraction of the training rows to call outliers, above 0 and up to 0.5. With "auto", a row is one if '
            "its `score_samples` is below -0.5.",
        ),
        "max_features": ("int or float", "The columns that a tree sees: a count, or a fraction."),
        "bootstrap": ("bool", "Whether a tree may draw a row again. With unequal weights it always may."),
        "estimators_features_": ("list of ndarray", "The columns that each tree drew."),
        "max_samples_": ("int", "`max_samples` as a count."),
        "offset_": ("float", "A row is an outlier if its `score_samples` is below this. It can be set."),
        "feature_importances_": ("absent", "Random cuts say nothing of a column. Use `shap_values`."),
    }
    _parameter_constraints = {name: FOREST_CONSTRAINTS[name] for name in _COMMON} | {
        "max_samples": [StrOptions({"auto"}), *_COUNT_OR_FRACTION],
        "contamination": [StrOptions({"auto"}), Interval(Real, 0, 0.5, closed="right")],
        "max_features": _COUNT_OR_FRACTION,
    }

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_samples: int | float | str = "auto",
        contamination: float | str = "auto",
        max_features: int | float = 1.0,
        bootstrap: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        categorical_features: Any = None,
    ) -> None:
        self._keep_parameters(locals())

    @with_shared_docs
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Grow the trees. After an error or Ctrl-C, the forest is as it was before.

        Parameters
        ----------
        {X}
        y : ignored
        sample_weight : array-like of shape (rows,), optional
            Each row's relative chance of being drawn. A row also counts by it in `contamination`, and in how rare its
            levels are.

        Returns
        -------
        self

        Examples
        --------
        >>> from fastforest import IsolationForest
        >>> IsolationForest().fit([[0], [1], [2], [50]]).max_samples_
        4
        """
        data, earlier = self._begin_fit(X, sample_weight)
        n_rows, weights = data.matrix.shape[0], data.sample_weight
        if (n_columns := count_features(self.max_features, data.schema.n_features)) > data.schema.n_features:
            raise ValueError(f"max_features is {n_columns}, but X has only {data.schema.n_features} columns.")
        weights = None if weights is None or weights.min() == weights.max() else weights.copy()
        n_draws = self._count_draws(n_rows if weights is None else int(np.count_nonzero(weights)))
        # Without a fingerprint, no tool takes the rows that a tree did not draw for out-of-bag rows.
        sampling = Sampling(n_rows, n_draws, weights, None, fingerprint=None, replace=bool(self.bootstrap))
        sized = copy.copy(self)  # Its `estimator` has the new depth, while this forest stays as it was.
        sized.max_samples_, seeds = n_draws, self._new_seeds(earlier)
        origins = grow_isolation_trees(data, sized.estimator, sampling, n_columns, seeds, self.verbose)
        attributes = sized._fitted_attributes(describe_fit(data.schema, None, 1), earlier, origins)
        attributes |= {"max_samples_": n_draws, "offset_": AUTO_OFFSET}
        if not isinstance(self.contamination, str):
            scores = self._assemble(attributes).predict(data.matrix, self.n_jobs).ravel()
            attributes["offset_"] = _quantile(scores, self.contamination, weights)
        return self._become_fitted(attributes)

    def _learn_schema(self, X: Any) -> tuple[Schema, Matrix]:
        """Ordered levels count as any others, so that a rare one is unusual in the middle of their order too."""
        schema, matrix = learn_schema(X, categorical_features=self.categorical_features, owner=type(self).__name__)
        return make_missing_a_level(schema, matrix), matrix

    def _count_draws(self, n_rows: int) -> int:
        if isinstance(self.max_samples, str):
            return min(AUTO_SAMPLES, n_rows)
        if not isinstance(self.max_samples, Integral):
            return max(int(self.max_samples * n_rows), 1)
        if int(self.max_samples) > n_rows:
            message = (
                f"max_samples ({self.max_samples}) is greater than the total number of samples ({n_rows}). "
                "max_samples will be set to n_samples for estimation."
            )
            warn_at_caller(UserWarning(message))
        return min(int(self.max_samples), n_rows)

    def _assemble(self, state: dict[str, Any]) -> Ensemble:
        """After a warm start, trees may have samples of different sizes. Each adds its own to the average path."""
        group, offset, n_draws = self._group_of_members(state), state.get("offset_"), state.get("max_samples_")
        if not (isinstance(offset, Real) and math.isfinite(offset) and isinstance(n_draws, int) and n_draws > 0):
            raise ValueError(f"This {group.owner} needs a finite number as offset_, and a count as max_samples_.")
        sizes = Counter(origin and origin.sampling and origin.sampling.n_draws or n_draws for origin in group.origins)
        total = sum(n_trees * average_path_length(int(size)) for size, n_trees in sizes.items())
        return Ensemble.of_group(group, AnomalyScore(total / len(group.trees), float(offset)))

    @with_shared_docs
    def score_samples(self, X: Any) -> np.ndarray:
        """Minus the paper's anomaly score. It lies between -1 and 0, and the lower it is, the more unusual the row.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (rows,)
            `-2 ** (-h / c)`, for a row's mean path length h, and the average path length c of `max_samples_` rows.

        Examples
        --------
        >>> from fastforest import IsolationForest
        >>> IsolationForest().fit([[0], [0], [0], [9]]).score_samples([[0], [9]]).round(2)
        array([-0.44, -0.69])
        """
        ensemble = self._ensemble()
        return ensemble.predict(ensemble.encode(X), self.n_jobs).ravel()

    @with_shared_docs
    def decision_function(self, X: Any) -> np.ndarray:
        """`score_samples` less `offset_`, which is negative for an outlier.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> from fastforest import IsolationForest
        >>> IsolationForest().fit([[0], [0], [0], [9]]).decision_function([[0], [9]]).round(2)
        array([ 0.06, -0.19])
        """
        ensemble: Any = self._ensemble()
        return ensemble.predict(ensemble.encode(X), self.n_jobs).ravel() - ensemble.link.offset

    @with_shared_docs
    def predict(self, X: Any) -> np.ndarray:
        """-1 for an outlier, and 1 for any other row.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> from fastforest import IsolationForest
        >>> IsolationForest().fit([[0], [0], [0], [9]]).predict([[0], [9]])
        array([ 1, -1])
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    @property
    def estimator_params(self) -> tuple[str, ...]:
        """The parameters that the forest hands to its trees, which are none."""
        return ()

    @property
    def estimator(self) -> Any:
        """An unfitted tree like the forest's. It stops at the depth of a balanced one, since only short paths count."""
        depth = max(int(vars(self).get("max_samples_", AUTO_SAMPLES) - 1).bit_length(), 1)
        return self._tree_class(splitter="random", max_features=1, max_depth=depth)

    @property
    def feature_importances_(self) -> np.ndarray:
        raise AttributeError("An IsolationForest has no feature_importances_. shap_values explains its scores.")

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows drawn for each tree, in order, each as often as it was drawn."""
        return [rows for rows, _ in self._draw_again("estimators_samples_")]

    @property
    def estimators_features_(self) -> list[np.ndarray]:
        """The columns drawn for each tree, in order."""
        return [columns for _, columns in self._draw_again("estimators_features_")]

    def _draw_again(self, attribute: str) -> list[tuple[np.ndarray, np.ndarray]]:
        """A member's `max_features_` counts the columns that it drew."""
        state, drawn = self._fitted_state(), []
        n_features, subsampling = state["n_features_in_"], functools.cache(subsampling_of)
        for member in list(state["estimators_"]):
            origin: Any = origin_in(vars(member))
            sampling, n_columns = origin and origin.sampling, getattr(member, "max_features_", 0)
            if not (sampling and sampling.n_draws and sampling.fingerprint is None and 0 < n_columns <= n_features):
                raise AttributeError(f"{attribute} is unknown: a tree was replaced, or was fitted on its own.")
            drawn.append(subsampling(sampling, n_features, n_columns).draw(origin.seed))
        return drawn


def _quantile(scores: np.ndarray, fraction: float, weights: np.ndarray | None) -> float:
    """With weights, it is the highest score below which no more than this fraction of the weight lies."""
    if weights is None:
        return float(np.percentile(scores, 100.0 * fraction))
    order = np.argsort(scores, kind="stable")
    totals = np.cumsum(weights[order])
    return float(scores[order[np.searchsorted(totals, fraction * totals[-1], side="right")]])
