"""`OOBSearch`: a grid search that scores a forest on its out-of-bag rows."""

import copy
import time
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fastforest.data.survival import SURVIVAL
from fastforest.evaluation.printing import PrintsAsTables, TextTable, count, format_number, printable, shorten
from fastforest.forest.metrics import (
    check_direction,
    check_scoring,
    check_scoring_for,
    default_metric,
    name_of,
    scorer_for,
)
from fastforest.models.base import task_of
from fastforest.models.checks import check_is_forest
from fastforest.models.docstrings import with_shared_docs
from fastforest.selection.candidates import score_candidates

if TYPE_CHECKING:
    import pandas as pd

_MOST_PRINTED = 10


class SearchResults(PrintsAsTables, dict):
    """The `cv_results_` of an `OOBSearch`: a dict of columns, which prints its best candidates as a table.

    Parameters
    ----------
    metric : str
        The name of the score.

    Examples
    --------
    >>> from fastforest import OOBSearch, RandomForestClassifier
    >>> X, y = [[x] for x in range(60)], [x // 20 for x in range(60)]
    >>> results = OOBSearch(RandomForestClassifier(random_state=0), {"max_depth": [1, 2]}).fit(X, y).cv_results_
    >>> results["params"], results["rank_test_score"].tolist()
    ([{'max_depth': 1}, {'max_depth': 2}], [2, 1])
    """

    def __init__(self, metric: str) -> None:
        super().__init__()
        self.metric = metric

    def to_frame(self) -> "pd.DataFrame":
        """A row for each candidate, the best first, with its parameters, `score` and `rank`.

        Returns
        -------
        pandas.DataFrame
            Its index is the candidate's place in `params`.

        Examples
        --------
        >>> from fastforest import OOBSearch, RandomForestRegressor
        >>> search = OOBSearch(RandomForestRegressor(), {"max_depth": [1, None]})
        >>> search.fit([[x] for x in range(60)], range(60)).cv_results_.to_frame()["max_depth"].tolist()
        [None, 1]
        """
        import pandas as pd

        frame = pd.DataFrame({name: self[f"param_{name}"].filled(np.nan) for name in self._names()}, dtype=object)
        return frame.assign(score=self["mean_test_score"], rank=self["rank_test_score"]).sort_values(
            "rank", kind="stable"
        )

    def _names(self) -> list[str]:
        return [key.removeprefix("param_") for key in self if key.startswith("param_")]

    def _tables(self) -> list[TextTable]:
        names, ranks, rows = self._names(), self["rank_test_score"], []
        for place in np.argsort(ranks, kind="stable")[:_MOST_PRINTED]:
            cells = [shorten(printable(self["params"][place].get(name, ""))) for name in names]
            rows.append([str(ranks[place]), format_number(self["mean_test_score"][place]), *cells])
        title = f"Out-of-bag {printable(self.metric)} of {count(len(ranks), 'candidate')}"
        return [
            TextTable(title + f"; the best {len(rows)}" * (len(ranks) > len(rows)), ["rank", "score", *names], rows)
        ]


def _tabulate(candidates: list[dict[str, Any]], scores: np.ndarray, metric: str) -> SearchResults:
    results = SearchResults(metric)
    for name in dict.fromkeys(name for parameters in candidates for name in parameters):
        values = np.fromiter((parameters.get(name) for parameters in candidates), object)
        results[f"param_{name}"] = np.ma.masked_array(values, [name not in parameters for parameters in candidates])
    ranks = rankdata(np.where(np.isnan(scores), np.inf, -scores), method="min").astype(np.int32)
    results.update(params=candidates, mean_test_score=scores, std_test_score=np.zeros(len(scores)))
    results["rank_test_score"] = ranks
    return results


def _of_best(name: str) -> property:
    return property(lambda search: getattr(search.best_estimator_, name), doc=f"`{name}` of `best_estimator_`.")


class OOBSearch(MetaEstimatorMixin, BaseEstimator):
    """Tune a forest on its out-of-bag rows, with the interface of scikit-learn's `GridSearchCV`.

    Each candidate gets the score that its own fit would have out of bag. But the table is read and ranked once, and
    candidates that differ only in `n_estimators`, `max_depth` and `min_samples_split` are scored on one forest.

    Parameters
    ----------
    forest : a random forest, extra trees or a survival forest
        It needs `bootstrap=True`, and is left as it is. Its `n_jobs`, `verbose` and `random_state` serve the search.
    param_grid : dict, or list of dicts
        The values to try for each parameter. Every combination within a dict is a candidate.
    scoring : str or scorer, optional
        A scikit-learn scorer or its name; the highest score wins. By default it is the scorer that the forest names as
        its `oob_score`, or else accuracy, R² or the concordance.

    Attributes
    ----------
    best_params_ : dict
        The best candidate, and of equals the first.
    best_score_ : float
        Its out-of-bag score.
    best_index_ : int
        Its place in `cv_results_`.
    best_estimator_ : forest
        An ordinary fit with those parameters.
    cv_results_ : dict
        It has `params`, `mean_test_score`, `rank_test_score` and a `param_<name>` for each parameter. Since there is
        one score for each candidate, `std_test_score` is 0. It prints as a table, and has `to_frame()`.
    scorer_ : callable
        The scorer that `score` uses.
    refit_time_ : float
        The seconds that the fit of `best_estimator_` took.
    classes_, n_features_in_, feature_names_in_
        Those of `best_estimator_`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastforest import OOBSearch, RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> search = OOBSearch(RandomForestClassifier(random_state=0), {"max_depth": [1, 4]}, scoring="neg_brier_score")
    >>> search.fit(X, y).best_params_
    {'max_depth': 4}
    """

    __module__ = "fastforest"  # Pickles then name the public path.
    # Under metadata routing, `groups` is for the splitter alone, unless set_fit_request(groups=True) asks for it.
    __metadata_request__fit = {"groups": False}

    classes_ = _of_best("classes_")
    n_features_in_ = _of_best("n_features_in_")
    feature_names_in_ = _of_best("feature_names_in_")

    def __init__(self, forest: Any, param_grid: Any, *, scoring: Any = None) -> None:
        self.forest, self.param_grid, self.scoring = forest, param_grid, scoring

    @with_shared_docs
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Score every candidate, and fit the best. Rows count by their weights, in the trees and in the scores.

        Parameters
        ----------
        {X}
        {y}
        {sample_weight}
        groups : array-like of shape (rows,), optional
            A label for each row. Each group is then wholly in or out of bag, so the scores are those for new groups.

        Returns
        -------
        self

        Examples
        --------
        >>> from fastforest import OOBSearch, RandomForestRegressor
        >>> search = OOBSearch(RandomForestRegressor(), {"max_depth": [1, 5]})
        >>> search.fit([[x] for x in range(60)], range(60), groups=[x // 2 for x in range(60)]).best_params_
        {'max_depth': 5}
        """
        check_is_forest(self.forest, "OOBSearch", SURVIVAL)
        scoring, candidates = self._read_scoring(), list(ParameterGrid(self.param_grid))
        if not candidates:
            raise ValueError("param_grid holds no candidate.")
        metric, name = default_metric(task_of(self.forest)) if scoring is None else (scoring, name_of(scoring))
        scores = score_candidates(self.forest, candidates, X, y, sample_weight, groups, metric)
        if np.isnan(scores).all():
            raise ValueError(f"No candidate has an out-of-bag {name}: too few rows or classes were ever left out.")
        results = _tabulate(candidates, scores, name)
        place, start = int(results["rank_test_score"].argmin()), time.perf_counter()
        best = clone(self.forest).set_params(**clone(candidates[place], safe=False))
        self.best_estimator_ = best.fit(X, y, sample_weight, groups=groups)
        self.refit_time_, self.scorer_ = time.perf_counter() - start, scorer_for(best, scoring)
        self.best_index_, self.best_params_, self.best_score_ = place, candidates[place], float(scores[place])
        self.cv_results_ = results
        return self

    def _read_scoring(self) -> Any:
        check_scoring(self.scoring)
        check_direction(self.scoring)
        check_scoring_for(task_of(self.forest), self.scoring)
        own = self.forest.oob_score
        return own if self.scoring is None and isinstance(own, str) else self.scoring

    def _best(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    @with_shared_docs
    def predict(self, X: Any) -> np.ndarray:
        """The `predict` of `best_estimator_`.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (rows,), or with several outputs (rows, outputs)

        Examples
        --------
        >>> from fastforest import OOBSearch, RandomForestClassifier
        >>> search = OOBSearch(RandomForestClassifier(), {"max_depth": [1, 2]}).fit([[0], [1]] * 9, ["a", "b"] * 9)
        >>> search.predict([[1]]).tolist()
        ['b']
        """
        return self._best().predict(X)

    @available_if(lambda search: hasattr(search.forest, "predict_proba"))
    @with_shared_docs
    def predict_proba(self, X: Any) -> Any:
        """The `predict_proba` of `best_estimator_`.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (rows, classes), or with several outputs a list of them

        Examples
        --------
        >>> from fastforest import OOBSearch, RandomForestClassifier
        >>> search = OOBSearch(RandomForestClassifier(), {"max_depth": [1, 2]}).fit([[0], [1]] * 9, ["a", "b"] * 9)
        >>> search.predict_proba([[1]]).round(1)
        array([[0., 1.]])
        """
        return self._best().predict_proba(X)

    @available_if(lambda search: hasattr(search.forest, "predict_log_proba"))
    @with_shared_docs
    def predict_log_proba(self, X: Any) -> Any:
        """The `predict_log_proba` of `best_estimator_`.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (rows, classes), or with several outputs a list of them

        Examples
        --------
        >>> from fastforest import OOBSearch, RandomForestClassifier
        >>> search = OOBSearch(RandomForestClassifier(), {"max_depth": [1, 2]}).fit([[0], [1]] * 9, ["a", "b"] * 9)
        >>> search.predict_log_proba([[1]]).shape
        (1, 2)
        """
        return self._best().predict_log_proba(X)

    @with_shared_docs
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The score of `best_estimator_` on these rows, by the search's scorer.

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
        >>> from fastforest import OOBSearch, RandomForestClassifier
        >>> search = OOBSearch(RandomForestClassifier(), {"max_depth": [1, 2]}).fit([[0], [1]] * 9, ["a", "b"] * 9)
        >>> search.score([[0], [1]], ["a", "a"])
        0.5
        """
        best, weights = self._best(), {} if sample_weight is None else {"sample_weight": sample_weight}
        return self.scorer_(best, X, y, **weights)

    def __sklearn_tags__(self) -> Tags:
        return copy.deepcopy(get_tags(self.forest))
