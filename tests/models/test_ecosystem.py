"""The estimators inside scikit-learn's checks and tools."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    BaggingRegressor,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from fastforest import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

ESTIMATORS = [
    DecisionTreeClassifier(),
    DecisionTreeRegressor(),
    RandomForestClassifier(5),
    RandomForestRegressor(5),
    ExtraTreesClassifier(5),
    ExtraTreesRegressor(5),
]
with_processes = pytest.mark.parametrize("n_jobs", [1, 2], ids=["serial", "processes"])


def expected_failures(estimator):
    """Those that scikit-learn expects of its own random forests."""
    reason = "a bootstrap of weighted rows is like one of repeated rows in distribution only"
    kinds = ("dense", "sparse") if getattr(estimator, "bootstrap", False) else ()
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in kinds}


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names_are_checked_in_scikit_learns_words(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def make_data(n_rows=400):
    """Only the first two columns matter, the first more."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 5))
    return X, 2 * X[:, 0] - X[:, 1] + rng.normal(size=n_rows) / 4


def forest(kind=RandomForestClassifier, **parameters):
    return kind(20, n_jobs=2, random_state=0, **parameters)


@with_processes
def test_a_pipeline_in_cross_validation(n_jobs):
    X, y = make_data()
    model = make_pipeline(
        StandardScaler(), SelectFromModel(forest(RandomForestRegressor)), forest(RandomForestRegressor)
    )
    by_hand = [clone(model).fit(X[a], y[a]).score(X[b], y[b]) for a, b in KFold(3).split(X)]
    assert_array_equal(cross_val_score(model, X, y, cv=3, n_jobs=n_jobs), by_hand)
    assert min(by_hand) > 0.6


@with_processes
def test_a_grid_search_on_a_raw_table_nested_in_cross_validation(n_jobs):
    X, _ = make_data()
    table = pd.DataFrame({"size": X[:, 0], "colour": np.where(X[:, 1] > 0, "red", None)})
    y = np.where((X[:, 0] > 0) ^ (X[:, 1] > 0), "yes", "no")
    search = GridSearchCV(forest(), {"max_depth": [1, None]}, scoring="roc_auc", cv=2, n_jobs=n_jobs)
    assert cross_val_score(search, table, y, cv=2, n_jobs=n_jobs, error_score="raise").min() > 0.95
    assert search.fit(table, y).best_params_ == {"max_depth": None}


@with_processes
@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_calibration(n_jobs, method):
    X, y = make_data(1000)
    train, test, stumps = slice(500), slice(500, None), forest(max_depth=1)
    calibrated = CalibratedClassifierCV(stumps, method=method, cv=3, n_jobs=n_jobs)
    raw_loss, loss = (
        brier_score_loss(y[test] > 0, model.fit(X[train], y[train] > 0).predict_proba(X[test])[:, 1])
        for model in (stumps, calibrated)
    )
    assert loss < 0.9 * raw_loss


@with_processes
def test_permutation_importance(n_jobs):
    X, y = make_data()
    model = forest(RandomForestRegressor).fit(X, y)
    importances = permutation_importance(model, X, y, n_jobs=n_jobs, random_state=0).importances_mean
    assert importances[0] > importances[1] > 10 * importances[2:].max()


def test_partial_dependence():
    X, y = make_data()
    table = pd.DataFrame(X[:, :2]).add_prefix("x").assign(colour=np.where(X[:, 2] > 0, "red", "blue"))
    model = forest(RandomForestRegressor).fit(table, y + 5 * (X[:, 2] > 0))
    result = partial_dependence(model, table, ["x0"], grid_resolution=5)
    by_hand = [model.predict(table.assign(x0=value)).mean() for value in result["grid_values"][0]]
    assert_allclose(result["average"][0], by_hand)
    assert (np.diff(by_hand) > 0).all()
    blue, red = partial_dependence(model, table, ["colour"], categorical_features=["colour"])["average"][0]
    assert red > blue + 1
    shares = partial_dependence(forest().fit(X, y > 0), X, [0, 1], grid_resolution=3, kind="both")
    assert shares["individual"].shape == (1, 400, 3, 3)
    assert shares["average"][0, 0, 2] < 0.2 and shares["average"][0, 2, 0] > 0.8


@with_processes
def test_recursive_feature_elimination(n_jobs):
    X, y = make_data()
    search = GridSearchCV(RFE(forest(RandomForestRegressor)), {"n_features_to_select": [1, 2]}, cv=2, n_jobs=n_jobs)
    assert_array_equal(search.fit(X, y).best_estimator_.support_, [True, True, False, False, False])


@pytest.mark.parametrize(
    "model",
    [
        AdaBoostClassifier(DecisionTreeClassifier(max_depth=1), random_state=0),
        BaggingRegressor(DecisionTreeRegressor(), random_state=0),
        VotingClassifier([("forest", forest()), ("tree", DecisionTreeClassifier(random_state=0))], voting="soft"),
        StackingClassifier([("forest", forest())]),
    ],
    ids=lambda model: type(model).__name__,
)
def test_scikit_learns_ensembles_of_ours(model):
    X, y = make_data()
    assert cross_val_score(model, X, y > 0 if sklearn.base.is_classifier(model) else y, cv=2).min() > 0.85


@pytest.mark.parametrize("kind", [AdaBoostClassifier, BaggingClassifier])
def test_encoded_levels_stay_levels_inside_scikit_learns_ensembles(kind):
    X, y = pd.DataFrame({"level": ["a", "b", "c", "d", np.nan] * 20}), [0, 1, 0, 1, 0] * 20
    stump = DecisionTreeClassifier(max_depth=1, categorical_features=[0])
    model = make_pipeline(OrdinalEncoder(encoded_missing_value=-1), kind(stump, n_estimators=1, random_state=0))
    assert model.fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("model", [DecisionTreeRegressor(max_depth=2), forest(RandomForestRegressor)], ids=repr)
def test_metadata_routing(model):
    X, y = make_data()
    weights = X[:, 0] > 0
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(clone(model).set_fit_request(sample_weight=True)).fit(X, y, sample_weight=weights)
        assert_array_equal(routed.predict(X), clone(model).fit(X, y, weights).predict(X))


def test_a_notebook_can_show_a_model():
    assert "max_depth" in forest(max_depth=3).fit([[0], [1]], [0, 1])._repr_html_()


@pytest.mark.parametrize("model", [DecisionTreeClassifier(random_state=0), forest(max_leaf_nodes=30)], ids=repr)
def test_threads_share_a_model_from_its_first_prediction(model):
    X, y = make_data(3000)
    calls = [
        lambda model: model.predict(X),
        lambda model: model.predict_proba(X.astype(np.float32)),
        lambda model: [model.predict_proba(X[row : row + 1]) for row in range(300)],
        lambda model: model.apply(X),
        lambda model: model.feature_importances_,
        lambda model: getattr(model, "estimators_", [model])[0].decision_path(X).indices,
    ]
    reference, barrier = clone(model).fit(X, y > 0), threading.Barrier(len(calls))

    def together(call, model):
        barrier.wait()
        return call(model)

    with ThreadPoolExecutor(len(calls)) as pool:
        for _ in range(5):
            results = pool.map(together, calls, [clone(model).fit(X, y > 0)] * len(calls))
            for call, result in zip(calls, results, strict=True):
                assert_array_equal(result, call(reference))
