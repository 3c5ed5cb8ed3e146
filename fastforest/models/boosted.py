"""The two boosted forests. Their fit is in boosted_stages.py."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval

from fastforest.data.held_out import check_two_classes, read_validation
from fastforest.data.schema import learn_schema
from fastforest.data.weights import check_weights
from fastforest.forest.fit import ForestData
from fastforest.forest.sampling import encode_groups
from fastforest.models.base import Classifier, Model, Regressor, class_lists, ensemble_of, snapshot
from fastforest.models.boosted_stages import Stages
from fastforest.models.docstrings import public_estimator, with_shared_docs
from fastforest.models.forest_base import warn_of_column_vector
from fastforest.models.parameter_constraints import FOREST_CONSTRAINTS
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.links import IDENTITY, SOFTMAX, Link, has_shape

_SHARED = ("n_estimators", "oblique", "categorical_features", "n_jobs", "random_state", "verbose")
_ATTRIBUTES = ("forests_", "weights_", "biases_", "influences_", "n_stages_", "oob_score_", "oob_grouping_")


class BoostedForest(Model):
    """A weighted blend of forests, some of which were fitted to the residuals of others."""

    forests_: list[Any]
    influences_: np.ndarray
    _parts = "forests_"
    _link: ClassVar[Link] = IDENTITY
    # Under metadata routing, `groups` is for the splitter alone, unless set_fit_request(groups=True) asks for it.
    __metadata_request__fit = {"groups": False}
    _parameter_constraints = {name: FOREST_CONSTRAINTS[name] for name in _SHARED} | {
        "max_stages": [Interval(Integral, 1, None, closed="left")]
    }
    _own_docs = {
        "n_estimators": ("int", "The number of trees in each forest."),
        "max_stages": ("int", "The most stages, counting the first. The fit stops sooner when a stage hardly helps."),
        "oblique": (
            "bool",
            "Whether a forest with oblique splits joins the blend. It helps where the columns are measurements of one "
            "kind, but takes about as long as all the others, and `shap_values` refuses it.",
        ),
        "forests_": ("list of forests", "The fitted forests: the first stage, the later ones, and the deep forests."),
        "weights_": ("ndarray of shape (forests,)", "The weight of each forest, which for a stage is its step."),
        "biases_": ("ndarray of shape (classes or 1,)", "What is added to the weighted sum."),
        "influences_": ("ndarray of shape (forests,)", "Each forest's fraction of the spread of the predictions."),
        "n_stages_": ("int", "The number of stages that helped, counting the first."),
        "oob_score_": ("float", "The accuracy or R² of the blend on the out-of-bag rows, by their weight."),
        "feature_importances_": ("ndarray of shape (features,)", "The forests' own, averaged by `influences_`."),
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_stages: int = 6,
        oblique: bool = False,
        categorical_features: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())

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
        """Grow the forests, and weigh them on their out-of-bag rows. After an error or Ctrl-C, nothing has changed.

        Parameters
        ----------
        {X}
        y : array-like of shape (rows,)
            The labels or the numbers to predict.
        {sample_weight}
        groups : array-like of shape (rows,), optional
            A label for each row. A sample then draws whole groups, so that the blend is the best for new groups.
            Without it, the fit finds copies and neighbours in time by itself: see `oob_grouping_`.
        X_val, y_val, sample_weight_val : optional
            Validation rows, in the forms of `X`, `y` and `sample_weight`. No tree grows on them. The stages, `weights_`
            and `biases_` are then chosen on these rows, and not on those out of bag.

        Returns
        -------
        self

        Examples
        --------
        >>> from fastforest import BoostedForestRegressor
        >>> X, y = [[x] for x in range(200)], list(range(200))
        >>> model = BoostedForestRegressor(random_state=0).fit(X, y, groups=[x // 2 for x in range(200)])
        >>> model.oob_score_ > 0.99
        True
        """
        self._validate_params()
        owner = type(self).__name__
        schema, matrix = learn_schema(X, categorical_features=self.categorical_features, keep_order=True, owner=owner)
        targets = self._encode_targets(y, matrix.shape[0])
        if (n_outputs := targets.values.shape[1]) > 1:
            raise ValueError(f"{owner} takes one output, but y has {n_outputs}. Fit a model for each.")
        warn_of_column_vector(y)
        weights, groups = check_weights(sample_weight, matrix.shape[0], targets), encode_groups(groups, matrix.shape[0])
        validation = read_validation(X_val, y_val, sample_weight_val, schema, self._task, targets, owner)
        if validation is not None and self._task.has_classes:
            check_two_classes(validation, targets)
        data = ForestData(schema, matrix, targets, weights, groups, self.n_jobs, task=self._task, validation=validation)
        return self._become_fitted(Stages(self, data).run())

    def _ensemble(self) -> Ensemble:
        """Each forest caches its own trees, and the rest is quick to assemble, so nothing is cached here."""
        return self._assemble(self._fitted_state())

    def _assemble(self, state: dict[str, Any]) -> Ensemble:
        owner, members = type(self).__name__, list(map(ensemble_of, state["forests_"]))
        for member in members:
            member.refuse(owner, weighted_sum=True, calibration=True)
        return Ensemble(
            owner=owner,
            schema=state["schema_"],
            task=self._task,
            classes=class_lists(state),
            n_outputs=1,
            groups=tuple(member.groups[0] for member in members),
            is_weighted_sum=True,
            weights=state["weights_"],
            biases=state["biases_"],
            link=self._link,
        )

    def _check_parts(self) -> None:
        super()._check_parts()
        if not has_shape(self.influences_, len(self.forests_)):
            raise ValueError(f"Each forest of this {type(self).__name__} needs its influence.")

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's fraction of the decrease of impurity, averaged over the forests by their `influences_`."""
        model = snapshot(self)
        pairs = zip(model.influences_, model.forests_, strict=True)
        total = np.sum([influence * forest.feature_importances_ for influence, forest in pairs], axis=0)
        return total / (total.sum() or 1.0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags


@public_estimator
class BoostedForestClassifier(Classifier, BoostedForest):
    """Forests for classes, fitted in stages and blended out of bag into calibrated probabilities.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from fastforest import BoostedForestClassifier
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> BoostedForestClassifier(random_state=0).fit(X, y).predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """

    _link = SOFTMAX
    _documented_attributes = (*_ATTRIBUTES, "classes_", "n_classes_")

    @with_shared_docs
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, which is never exactly 0 or 1.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (rows, classes)
            The columns are in the order of `classes_`.

        Examples
        --------
        >>> from fastforest import BoostedForestClassifier
        >>> model = BoostedForestClassifier(random_state=0).fit([[0]] * 100, ["a"] * 80 + ["b"] * 20)
        >>> model.predict_proba([[0]]).round(1)
        array([[0.8, 0.2]])
        """
        return super().predict_proba(X)

    @with_shared_docs
    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> from fastforest import BoostedForestClassifier
        >>> BoostedForestClassifier().fit([[0], [1]] * 20, ["a", "b"] * 20).predict([[5]]).tolist()
        ['b']
        """
        return self._predict_labels(X)


@public_estimator
class BoostedForestRegressor(Regressor, BoostedForest):
    """Forests for numbers, fitted in stages to out-of-bag residuals and blended out of bag.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from fastforest import BoostedForestRegressor
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(1500, random_state=0)
    >>> model = BoostedForestRegressor(random_state=0).fit(X[:1000], y[:1000])
    >>> model.n_stages_ > 1, model.score(X[1000:], y[1000:]) > 0.9
    (True, True)
    """

    _documented_attributes = _ATTRIBUTES

    @with_shared_docs
    def predict(self, X: Any) -> np.ndarray:
        """The weighted sum of the forests' predictions, plus the bias.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> from fastforest import BoostedForestRegressor
        >>> BoostedForestRegressor().fit([[0], [1]] * 20, [10, 20] * 20).predict([[1]]).round()
        array([20.])
        """
        return super().predict(X)
