"""`OOBSearch`, against an ordinary fit for each candidate."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import ParameterGrid, cross_val_score

import fastforest as ff
from fastforest.selection import truncated_trees
from tests.mixed_tables import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
N = 600
X, TARGETS = mixed_table(N, colours=[f"c{number}" for number in range(20)])
TARGETS["flag"] = np.where(TARGETS["number"] > 1, "yes", "no")
CUTS = {"n_estimators": [6, 3], "max_depth": [2, None, 5], "min_samples_split": [2, 0.05]}
EXTRAS = {"sample_weight": np.arange(N) % 4 / 2, "groups": np.arange(N) % 150}
CLASSIFIER, REGRESSOR = ff.RandomForestClassifier, ff.RandomForestRegressor


def assert_scores_are_those_of_fits(forest, grid, table, y, scoring=None, **extras):
    search = ff.OOBSearch(forest, grid, scoring=scoring).fit(table, y, **extras)
    assert search.cv_results_["params"] == list(ParameterGrid(grid))
    fits = [
        clone(forest).set_params(oob_score=scoring or True, **parameters).fit(table, y, **extras)
        for parameters in ParameterGrid(grid)
    ]
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], [fit.oob_score_ for fit in fits], rtol=1e-9)
    assert search.best_score_ == search.cv_results_["mean_test_score"].max()
    assert np.array_equal(search.predict(table), fits[search.best_index_].predict(table))


@pytest.mark.parametrize(
    ("kind", "options", "target", "scoring", "extras"),
    [
        (CLASSIFIER, {}, "label", None, {}),
        (CLASSIFIER, {"voting": "soft", "stratify": "balanced", "reuse_features": False}, "label", "f1_macro", {}),
        (CLASSIFIER, {"class_weight": "balanced_subsample", "criterion": "gain_ratio"}, "label", "neg_log_loss", {}),
        (CLASSIFIER, {"monotonic_cst": [1, 0, 0, -1]}, "flag", "neg_brier_score", {}),
        (CLASSIFIER, {}, "flags", None, {}),
        (REGRESSOR, {"min_samples_leaf": 4, "replace": False}, "number", None, EXTRAS),
        (REGRESSOR, {"max_features": 2, "feature_weights": [1, 2, 3, 0]}, "numbers", "neg_mean_absolute_error", {}),
        (REGRESSOR, {"oblique": True, "min_impurity_decrease": 0.002}, "number", None, {}),
        (REGRESSOR, {"criterion": "absolute_error"}, "number", None, {}),
        (ff.ExtraTreesRegressor, {"bootstrap": True}, "number", None, {}),
    ],
)
def test_a_forest_that_is_cut_short_scores_as_one_that_was_grown_so(kind, options, target, scoring, extras):
    assert_scores_are_those_of_fits(kind(random_state=0, **options), CUTS, X, TARGETS[target], scoring, **extras)


def test_sparse_tables_and_several_passes(monkeypatch):
    monkeypatch.setattr(truncated_trees, "_MOST_CELLS", 4 * N)
    table = sparse.random_array((N, 200), density=0.05, format="csc", random_state=0)
    assert_scores_are_those_of_fits(REGRESSOR(max_features=9, random_state=0), CUTS, table, TARGETS["number"])


def test_other_parameters_grow_forests_of_their_own():
    grid = [
        {"max_features": [1, 1.0], "max_depth": [2, 4]},
        {"max_leaf_nodes": [None, 6], "ccp_alpha": [0.0, 0.03], "max_depth": [2, 5], "n_estimators": [3, 4]},
        {"categorical_features": [None, ["gap"]], "feature_weights": [{"size": 0}, [1, 1, 1, 0]]},
        {"random_state": [np.random.RandomState(1), 2], "max_samples": [0.3]},
    ]
    assert_scores_are_those_of_fits(REGRESSOR(4, random_state=0), grid, X.round(0), TARGETS["number"])


def test_threads_change_no_bit():
    table, targets = mixed_table(5000)
    searches = (ff.OOBSearch(REGRESSOR(n_jobs=n_jobs, random_state=0), CUTS) for n_jobs in (1, 2))
    assert np.array_equal(*(search.fit(table, targets["number"]).cv_results_["mean_test_score"] for search in searches))


def test_it_is_an_estimator_with_the_attributes_of_a_grid_search(capsys):
    forest, y = CLASSIFIER(20, oob_score="roc_auc", verbose=1, random_state=0), TARGETS["flag"]
    search = ff.OOBSearch(forest, [{"max_depth": [1, 6]}, {"max_samples": [0.02]}])
    with pytest.raises(NotFittedError):
        search.predict(X)
    search = pickle.loads(pickle.dumps(search.fit(X, y)))
    best, results = search.best_estimator_, search.cv_results_
    assert "3/3" in capsys.readouterr().err and not hasattr(forest, "estimators_")
    assert search.best_params_ == {"max_depth": 6} and search.best_score_ == pytest.approx(best.oob_score_)
    assert search.score(X, y) == metrics.roc_auc_score(y, search.predict_proba(X)[:, 1])
    assert is_classifier(search) and search.classes_.tolist() == ["no", "yes"] and search.n_features_in_ == 4
    assert ff.evaluate(search, X, y).accuracy == best.score(X, y)
    assert results["param_max_depth"].tolist() == [1, 6, None] and len(pd.DataFrame(results)) == 3
    assert results.to_frame().iloc[0][["max_depth", "rank"]].tolist() == [6, 1]
    title, header, first, *_ = repr(results).splitlines()
    assert title == "Out-of-bag roc_auc of 3 candidates"
    assert header.split() == ["rank", "score", "max_depth", "max_samples"] and first.split()[::2] == ["1", "6"]
    assert cross_val_score(search, X, y, cv=2).min() > 0.8
    assert not hasattr(ff.OOBSearch(REGRESSOR(), {}), "predict_proba")


@pytest.mark.parametrize(
    ("forest", "grid", "scoring", "message"),
    [
        (ff.DecisionTreeClassifier(), {}, None, "needs a forest"),
        (ff.ExtraTreesClassifier(), {}, None, "bootstrap=True"),
        (CLASSIFIER(), {"bootstrap": [True, False]}, None, "bootstrap=True"),
        (CLASSIFIER(), {"depth": [1]}, None, "Invalid parameter 'depth'"),
        (CLASSIFIER(), {"max_depth": [1, 0]}, None, "'max_depth' parameter"),
        (CLASSIFIER(), [], None, "no candidate"),
        (CLASSIFIER(), {}, ["f1", "accuracy"], "one scorer"),
        (CLASSIFIER(), {}, metrics.log_loss, "make_scorer"),
    ],
)
def test_refusals(forest, grid, scoring, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ff.OOBSearch(forest, grid, scoring=scoring).fit(X, TARGETS["label"])
