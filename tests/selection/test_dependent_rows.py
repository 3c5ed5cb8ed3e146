"""Every out-of-bag tool on tables whose rows give each other away, against rows that are really new."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import get_scorer

import fastforest as ff
from fastforest.forest import honest

pytestmark = pytest.mark.filterwarnings("error::fastforest.exceptions.OutOfBagWarning")
CLASSIFIER = ff.RandomForestClassifier(60, random_state=0)
REGRESSOR = ff.RandomForestRegressor(60, random_state=0)


def draw(n_rows, seed, positives=0.5, n_columns=4):
    """Only the first column bears on the label."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_columns))
    score = X[:, 0] + 0.5 * random.normal(size=n_rows)
    return X, (score > np.quantile(score, 1 - positives)).astype(int)


def copy_rows(n_rows, seed=0):
    random = np.random.default_rng(seed)
    return random.permutation(np.repeat(np.arange(n_rows), random.integers(1, 7, n_rows)))


def oversample(y):
    return np.append(np.arange(len(y)), np.resize(np.flatnonzero(y), len(y) - 2 * y.sum()))


def copied():
    (X, y), rows = draw(600, 0), copy_rows(600)
    return CLASSIFIER, X[rows], y[rows], *draw(5000, 1)


def oversampled():
    X, y = draw(1500, 0, 0.08)
    return CLASSIFIER, X[oversample(y)], y[oversample(y)], *draw(20_000, 1, 0.08)


def rare():
    forest = clone(CLASSIFIER).set_params(class_weight="balanced", min_samples_leaf=5)
    return forest, *draw(6000, 0, 0.01), *draw(40_000, 1, 0.01)


def dated(n_rows=2000, seed=0):
    """The level jumps every 100 rows, so that the date says much about a row's neighbours and nothing of new days."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=["signal", "a", "b"])
    levels = np.repeat(random.normal(size=n_rows // 100), 100)
    y = X["signal"].to_numpy() + levels + 0.2 * random.normal(size=n_rows)
    return X.assign(day=pd.date_range("2020-01-01", periods=n_rows)), y


TABLES = pytest.mark.parametrize("table", [copied, oversampled, rare])


@TABLES
def test_the_curve_of_a_forest_that_asked_for_nothing(table):
    forest, X, y, X_new, y_new = table()
    curve = ff.oob_curve(fitted := clone(forest).fit(X, y), X, y, scoring="balanced_accuracy")
    assert curve.scores[-1] == pytest.approx(get_scorer("balanced_accuracy")(fitted, X_new, y_new), abs=0.05)
    assert curve.scores[-1] == clone(forest).set_params(oob_score="balanced_accuracy").fit(X, y).oob_score_
    assert not np.isnan(curve.margins).any()


@TABLES
def test_a_calibrated_curve_ends_at_the_score(table):
    forest, X, y, *_ = table()
    forest = clone(forest).set_params(calibrate=True, oob_score="neg_log_loss").fit(X, y)
    assert ff.oob_curve(forest, X, y).scores[-1] == pytest.approx(forest.oob_score_)


@TABLES
@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_noise_has_no_importance(table, scoring):
    forest, X, y, *_ = table()
    means = ff.oob_permutation_importance(
        clone(forest).fit(X, y), X, y, scoring=scoring, random_state=0
    ).importances_mean
    assert means[0] > 0 and np.abs(means[1:]).max() < 0.15 * means[0]


@TABLES
def test_a_search_scores_as_new_rows_do_and_fits_an_ordinary_forest(table, monkeypatch):
    forest, X, y, X_new, y_new = table()
    searches, find_copies = [], honest.find_copies
    monkeypatch.setattr(honest, "find_copies", lambda *arguments: searches.append(1) or find_copies(*arguments))
    grid = {"min_samples_leaf": [1, 40], "max_depth": [3, None]}
    search = ff.OOBSearch(forest, grid, scoring="balanced_accuracy").fit(X, y)
    assert len(searches) == 1
    fits = [clone(forest).set_params(**parameters).fit(X, y) for parameters in search.cv_results_["params"]]
    held_out = np.array([search.scorer_(fit, X_new, y_new) for fit in fits])
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], held_out, atol=0.06)
    assert held_out[search.best_index_] > held_out.max() - 0.05
    assert np.array_equal(search.predict_proba(X_new), fits[search.best_index_].predict_proba(X_new))


@TABLES
def test_boruta_confirms_the_signal_alone(table):
    forest, X, y, *_ = table()
    assert ff.BorutaSelector(clone(forest).set_params(n_estimators=30), max_iter=12).fit(X, y).confirmed_ == ["x0"]


@pytest.mark.parametrize("kind", ["copied", "oversampled", "sparse", "numbers"])
def test_boruta_confirms_at_most_one_in_twenty_columns_of_copied_noise(kind):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(300, 20)), (random.random(300) < (0.1 if kind == "oversampled" else 0.5)).astype(int)
    rows = oversample(y) if kind == "oversampled" else copy_rows(300)
    X = sparse.csc_array(np.maximum(X, 0)[rows]) if kind == "sparse" else X[rows]
    forest = clone(REGRESSOR if kind == "numbers" else CLASSIFIER).set_params(n_estimators=30)
    assert len(ff.BorutaSelector(forest, max_iter=20).fit(X, y[rows]).confirmed_) <= 1


def label_agreement(proximities, originals, y):
    """How often the nearest row that is no copy has the same label, as a mean over the two classes."""
    nearest = np.where(originals[:, None] == originals, -1, proximities.toarray()).argmax(axis=1)
    return np.mean([np.mean(y[nearest[y == label]] == label) for label in (0, 1)])


@pytest.mark.parametrize("kind", ["copied", "oversampled"])
def test_copies_leak_no_label_into_proximity(kind):
    X, y = draw(600, 0, 0.2 if kind == "oversampled" else 0.5)
    y = np.random.default_rng(1).permutation(y)
    rows = oversample(y) if kind == "oversampled" else copy_rows(600)
    X, y = X[rows], y[rows]
    forest = clone(CLASSIFIER).set_params(n_estimators=100).fit(X, y)
    assert label_agreement(ff.proximity(forest, X, oob=False), rows, y) > 0.7
    assert label_agreement(proximities := ff.proximity(forest, X), rows, y) == pytest.approx(0.5, abs=0.07)
    assert (proximities != ff.proximity(forest, X, y=y)).nnz == 0
    regressor = clone(REGRESSOR).fit(X, y)
    with pytest.raises(ValueError, match="copies of rows.*Pass y="):
        ff.proximity(regressor, X)
    with pytest.raises(ValueError, match="differ from the training data"):
        ff.proximity(regressor, X, y=1 - y)
    assert label_agreement(ff.proximity(regressor, X, y=y), rows, y) == pytest.approx(0.5, abs=0.07)


def test_the_rows_of_a_rare_class_have_neighbours():
    X, y = draw(2000, 0, 0.01)
    forest = clone(CLASSIFIER).set_params(class_weight="balanced").fit(X, y)
    assert ff.proximity(forest, X, n_neighbors=5, y=y)[y == 1].getnnz(axis=1).min() == 5


def test_a_dated_series_is_judged_on_other_days():
    X, y = dated()
    forest, by_rows = clone(REGRESSOR).fit(X, y), clone(REGRESSOR).fit(X, y, groups=range(len(y)))
    curve, asked = ff.oob_curve(forest, X, y), clone(REGRESSOR).set_params(oob_score=True).fit(X, y)
    assert curve.scores[-1] == pytest.approx(asked.oob_score_)
    assert curve.scores[-1] < 0.55 and ff.oob_curve(by_rows, X, y).scores[-1] > 0.8

    honest_means, leaky_means = (
        ff.oob_permutation_importance(each, X, y, random_state=0).importances_mean for each in (forest, by_rows)
    )
    assert honest_means[3] < 0.3 * honest_means[0] and leaky_means[3] > 0.4 * leaky_means[0]

    search = ff.OOBSearch(REGRESSOR, {"min_samples_leaf": [1]}).fit(X, y)
    assert search.best_score_ == pytest.approx(asked.oob_score_)
    assert np.array_equal(search.predict(X), forest.predict(X))
    assert ff.BorutaSelector(clone(REGRESSOR).set_params(n_estimators=20), max_iter=12).fit(X, y).confirmed_ == [
        "signal"
    ]
    assert (ff.proximity(forest, X, n_neighbors=3, y=y).getnnz(axis=1) == 3).all()


def test_a_boosted_forests_importance_on_copies_and_on_other_days():
    _, X, y, *_ = copied()
    model = ff.BoostedForestClassifier(20, random_state=0).fit(X, y)
    means = ff.oob_permutation_importance(model, X, y, random_state=0).importances_mean
    assert np.abs(means[1:]).max() < 0.15 * means[0]
    X, y = dated()
    models = (ff.BoostedForestRegressor(20, random_state=0).fit(X, y, groups=each) for each in (None, range(len(y))))
    by_days, by_rows = (ff.oob_permutation_importance(each, X, y, random_state=0).importances_mean for each in models)
    assert by_days[3] < 0.3 * by_days[0] and by_rows[3] > 0.4 * by_rows[0]


def test_a_dated_series_with_copies():
    (X, y), rows = dated(), copy_rows(2000)
    X, y = X.iloc[rows], y[rows]
    assert ff.BorutaSelector(clone(REGRESSOR).set_params(n_estimators=20), max_iter=12).fit(X, y).confirmed_ == [
        "signal"
    ]


@pytest.mark.parametrize("name", ["X_val", "y_val", "sample_weight_val"])
def test_validation_rows_are_refused_by_name(name):
    X, y = draw(50, 0)
    calls = [ff.OOBSearch(CLASSIFIER, {}).fit, ff.BorutaSelector(CLASSIFIER).fit]
    for fit in [*calls, lambda *arguments, **options: ff.dask.fit(CLASSIFIER, *arguments, **options)]:
        with pytest.raises(TypeError, match=name):
            fit(X, y, **{name: y})
