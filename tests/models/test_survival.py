"""`RandomSurvivalForest` against textbook estimators and known curves."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from joblib import parallel_config
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import make_scorer
from sklearn.model_selection import cross_val_score

import fastforest as ff
from tests.mixed_tables import is_left_out, mixed_table


def draw(n_rows, seed=0):
    """A raw frame, and outcomes with ties and times of 0."""
    (X, targets), random = mixed_table(n_rows, seed), np.random.default_rng(seed)
    time, end = random.exponential(10 * np.exp(-targets["number"])), random.exponential(20, n_rows)
    return X, pd.DataFrame({"event": time <= end, "time": np.minimum(time, end).round(1)})


def textbook_curves(y, weights, times):
    """Kaplan-Meier's and Nelson-Aalen's."""
    time, event = y["time"].to_numpy(), y["event"].to_numpy()
    steps = {t: weights[event & (time == t)].sum() / weights[time >= t].sum() for t in set(time[event & (weights > 0)])}
    passed = [np.array([step for t, step in steps.items() if t <= until]) for until in times]
    return np.array([[(1 - each).prod() for each in passed], [each.sum() for each in passed]])


def curves(forest, X, times=None):
    methods = forest.predict_survival_function, forest.predict_cumulative_hazard_function
    return np.array([method(X, return_array=True, times=times) for method in methods])


@pytest.fixture(scope="module")
def fitted():
    X, y = draw(500)
    return ff.RandomSurvivalForest(30, oob_score=True, random_state=0).fit(X, y), X, y


@pytest.mark.parametrize("weights", [np.ones(80), np.arange(80) % 3 * 1e-30, 1 + 1e12 * (np.arange(80) % 7 == 0)])
def test_one_unsplit_tree_gives_kaplan_meier_and_nelson_aalen(weights):
    X, y = draw(80)
    forest = ff.RandomSurvivalForest(1, bootstrap=False, min_samples_split=81).fit(X, y, weights)
    assert_array_equal(forest.unique_times_, np.unique(y["time"][weights > 0]))
    assert forest.unique_times_[0] == 0
    expected = textbook_curves(y, weights, forest.unique_times_)
    assert_allclose(curves(forest, X[:1])[:, 0], expected, atol=1e-14)
    assert_allclose(forest.predict(X[:1]), expected[1, forest.is_event_time_].sum())


@pytest.mark.parametrize("options", [{}, {"max_leaf_nodes": 4}, {"replace": False}, {"min_samples_leaf": 1}])
def test_curves_and_risks_are_the_means_of_those_of_the_leaves(options):
    (X, y), (X_new, _), times = draw(120), draw(5, seed=1), [3.05, 0, 1000, 0.7, 3.05]
    forest = ff.RandomSurvivalForest(3, random_state=0, **options).fit(X, y)
    counts = np.array([np.bincount(rows, minlength=120) for rows in forest.estimators_samples_])
    in_leaf = forest.apply(X_new)[:, :, None] == forest.apply(X).T
    expected = np.array([[textbook_curves(y, weights, times) for weights in row * counts] for row in in_leaf])
    assert_allclose(curves(forest, X_new, times), expected.mean(axis=1).swapaxes(0, 1), atol=1e-14)
    assert_allclose(forest.predict(X_new), curves(forest, X_new)[1][:, forest.is_event_time_].sum(axis=1))


def test_it_finds_known_curves_though_censoring_depends_on_x():
    random, times = np.random.default_rng(0), np.array([0.25, 0.5, 1])
    X = random.random((4000, 2))
    time, end = random.exponential(np.where(X[:, 0] > 0.5, 0.5, 2)), random.exponential(np.where(X[:, 1] > 0.5, 1, 9))
    forest = ff.RandomSurvivalForest(30, min_samples_leaf=40, random_state=0)
    found = curves(forest.fit(X, np.column_stack([time < end, np.minimum(time, end)])), X, times)[0]
    for rows, rate in [(X[:, 0] > 0.6, 2), (X[:, 0] < 0.4, 0.5)]:
        for half in (X[:, 1] > 0.5, X[:, 1] <= 0.5):
            assert_allclose(found[rows & half].mean(axis=0), np.exp(-rate * times), atol=0.04)


def test_step_functions_and_their_picture(fitted):
    forest, X, _ = fitted
    times = np.array([0, 0.05, 2.34, 1e9])
    functions = forest.predict_survival_function(X[:3]), forest.predict_cumulative_hazard_function(X[:3])
    assert_allclose([[each(times) for each in own] for own in functions], curves(forest, X[:3], times), atol=1e-14)
    assert np.isnan(forest.predict_survival_function(X[:1], times=[5, 9])[0](2))
    ax = ff.plot_survival_curves(functions[0], labels=["_a", "$b$", "c"])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_a", "$b$", "c"]
    assert_array_equal(ax.lines[2].get_ydata(), [1, *functions[0][2].y])
    pyplot.close("all")
    with pytest.raises(TypeError, match="return_array=False"):
        ff.plot_survival_curves(curves(forest, X[:3])[0])


def test_every_form_of_y_gives_the_same_forest(fitted):
    forest, X, y = fitted
    forms = [
        np.rec.fromarrays([y["event"], y["time"]], names="status,days"),
        np.rec.fromarrays([y["time"], y["event"]], names="time,event"),
        y[["time", "event"]].astype({"event": "Int8"}),
        y.astype({"event": "category"}),
        pl.from_pandas(y),
        pa.table(y),
        list(zip(y["event"], y["time"], strict=True)),
    ]
    for form in forms:
        assert_array_equal(ff.RandomSurvivalForest(30, random_state=0).fit(X, form).predict(X), forest.predict(X))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])
def test_durations_are_days(fitted, library):
    forest, X, y = fitted
    hours = library(y.assign(time=pd.to_timedelta((y["time"] * 1440).round(), unit="min")))
    other = ff.RandomSurvivalForest(30, random_state=0).fit(X, hours)
    assert other.time_unit_ == "days"
    assert_allclose(curves(other, X[:3], [pd.Timedelta(hours=30)]), curves(forest, X[:3], 1.25))
    with pytest.raises(ValueError, match="unknown unit"):
        curves(forest, X[:3], [pd.Timedelta(hours=30)])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([(1, 2), (0, -1), (1, 3)], "time is negative in row 1"),
        ([(1, 2), (0, np.nan), (1, 3)], "time is missing in row 1"),
        ([(1, 2), (0, np.inf), (1, 3)], "time is infinite in row 1"),
        ([(1, 2), (None, 4), (1, 3)], "event is missing in row 1"),
        ([(1, 2), (2, 4), (0, 3)], "two-valued.* row 1 has 2"),
        ([("dead", 2), ("alive", 4), ("dead", 3)], "two-valued.* text"),
        ([(0, 2), (0, 4), (0, 3)], "no event"),
        (np.rec.fromarrays([[2.0, 4, 3], [True, False, True]], names="days,status"), "swapped"),
        (pd.DataFrame({"event": [2.0, 4, 3], "time": [1, 0, 1]}), "swapped"),
        (pd.DataFrame({"event": 1, "time": pd.date_range("2020", periods=3)}), "holds dates"),
        (pd.DataFrame({"status": [1, 0, 1], "time": 2}), "its columns are"),
        ([1, 2, 3], "the shape"),
        ([(1, 2)], "inconsistent numbers"),
    ],
)
def test_bad_outcomes_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        ff.RandomSurvivalForest().fit([[0], [1], [2]], y)


def test_the_out_of_bag_score_is_that_of_the_trees_that_left_a_row_out(fitted):
    forest, X, y = fitted
    assert_allclose(forest.oob_prediction_, np.average(forest.predict_each(X), 1, is_left_out(forest, 500).T))
    assert forest.oob_score_ == ff.concordance_index(y["event"], y["time"], forest.oob_prediction_)
    assert forest.oob_score_ == pytest.approx(forest.score(*draw(2000, seed=1)), abs=0.03)
    assert ff.oob_curve(forest, X, y).scores[-1] == pytest.approx(forest.oob_score_)


@pytest.mark.parametrize("groups", [None, np.arange(1500) // 5])
def test_copies_do_not_flatter_the_out_of_bag_score(groups):
    X, y = np.random.default_rng(1).random((300, 4)).repeat(5, axis=0), draw(300)[1].to_numpy(float).repeat(5, axis=0)
    forest = ff.RandomSurvivalForest(40, oob_score=True, random_state=0).fit(X, y, groups=groups)
    assert forest.score(X, y) > 0.75 and forest.oob_score_ == pytest.approx(0.5, abs=0.06)


def test_importance_dependence_and_search(fitted):
    forest, X, y = fitted
    importance = ff.oob_permutation_importance(forest, X, y, random_state=0)
    assert importance.measure == "decrease of concordance_index"
    assert importance.importances_mean[0] > 0.1 > 0.01 > abs(importance.importances_mean[3])
    dependence = ff.partial_dependence(forest, X, "size", grid=[-1, 1])
    assert_allclose(dependence.individual.T, [forest.predict(X.assign(size=value)) for value in (-1, 1)])

    search = ff.OOBSearch(forest, {"max_depth": [1, None], "n_estimators": [20, 30]}).fit(X, y)
    for parameters, score in zip(search.cv_results_["params"], search.cv_results_["mean_test_score"], strict=True):
        own = ff.RandomSurvivalForest(oob_score=True, random_state=0, **parameters).fit(X, y)
        assert score == pytest.approx(own.oob_score_)
    scorer = make_scorer(lambda true, risk: ff.concordance_index(true["event"], true["time"], -risk))
    assert ff.OOBSearch(forest, {}, scoring=scorer).fit(X, y).best_score_ == pytest.approx(1 - forest.oob_score_)
    with pytest.raises(ValueError, match="is for classes or numbers"):
        ff.OOBSearch(forest, {}, scoring="r2").fit(X, y)
    assert cross_val_score(forest, X, y, cv=2).min() > 0.7


def test_curves_are_the_same_after_storage_a_warm_start_and_on_threads(fitted):
    forest, X, y = fitted
    ff.save(forest, file := io.BytesIO())
    file.seek(0)
    warm = ff.RandomSurvivalForest(10, warm_start=True, random_state=0, n_jobs=2).fit(X, y)
    for other in (ff.load(file), pickle.loads(pickle.dumps(forest)), warm.set_params(n_estimators=30).fit(X, y)):
        assert_array_equal(curves(other, X), curves(forest, X))
    with pytest.raises(ValueError, match="the times of the earlier trees"):
        warm.set_params(n_estimators=31).fit(*draw(500, seed=1))


def test_one_tree_is_the_same_when_threads_share_it():
    X, y = draw(5000)
    with parallel_config("threading"):
        one, two = (ff.RandomSurvivalForest(1, n_jobs=n, random_state=0).fit(X, y).predict(X) for n in (1, 2))
    assert_array_equal(one, two)


def test_a_sparse_table_learns():
    X = sparse.random_array((400, 400), density=0.02, format="lil", random_state=0)
    X[:200, 0] = 1
    y = np.column_stack([np.ones(400), np.arange(400) // 200])
    forest = ff.RandomSurvivalForest(3, max_features=None, random_state=0).fit(X.tocsr(), y)
    assert_array_equal(curves(forest, X.tocsr(), 0)[0, :, 0].round(), y[:, 1])


def test_low_memory_gives_risks_but_no_curves(fitted):
    forest, X, y = fitted
    small = ff.RandomSurvivalForest(30, low_memory=True, random_state=0).fit(X, y)
    assert_array_equal(small.predict(X), forest.predict(X))
    with pytest.raises(ValueError, match="low_memory=True"):
        small.predict_survival_function(X)
