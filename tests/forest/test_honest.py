"""On tables with copies or dates, out-of-bag figures are near those of new rows, and the model stays as it is."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import balanced_accuracy_score, root_mean_squared_error

import fastforest as ff

pytestmark = pytest.mark.filterwarnings("error::fastforest.OutOfBagWarning")

RANDOM = np.random.RandomState(0)
TABLE = RANDOM.normal(size=(6000, 5))
NUMBERS = TABLE[:, 0] + TABLE[:, 1] + RANDOM.normal(size=6000)
WEIGHTS = RANDOM.uniform(0.5, 2, 6000)
COPIED, NEW = RANDOM.permutation(np.repeat(np.arange(1200), RANDOM.randint(1, 7, 1200))), np.arange(1200, 6000)
FEW = np.repeat(np.arange(150), 4)
NOTHING_FOUND = {"copied_rows": 0, "date_column": None, "n_groups": None, "further_trees": False}


def regressor(n_trees=60, **parameters):
    return ff.RandomForestRegressor(n_trees, **{"oob_score": True, "random_state": 0} | parameters)


def classifier(n_trees=60, **parameters):
    return ff.RandomForestClassifier(n_trees, **{"oob_score": True, "random_state": 0} | parameters)


def dated(jump, seed=1):
    """Hourly rows, whose level changes by about `jump` every 100 rows."""
    frame = pd.DataFrame(TABLE[:, :3], columns=list("abc")).assign(at=pd.date_range("2020", periods=6000, freq="h"))
    return frame, NUMBERS + np.repeat(np.random.RandomState(seed).normal(0, jump, 60), 100)


@pytest.mark.parametrize(
    ("forest", "y", "convert", "weights"),
    [
        (regressor(), NUMBERS, np.asarray, None),
        (regressor(replace=False), NUMBERS, np.asarray, None),
        (regressor(max_samples=0.3), NUMBERS, np.asarray, None),
        (regressor(), NUMBERS, np.asarray, WEIGHTS),
        (regressor(min_samples_leaf=8), np.c_[NUMBERS, TABLE[:, 2]], pd.DataFrame, None),
        (ff.ExtraTreesRegressor(60, bootstrap=True, oob_score=True, random_state=0), NUMBERS, np.asarray, None),
        (classifier(), NUMBERS > 0, lambda X: sparse.csr_array(np.pad(X, ((0, 0), (0, 25)))), None),
        (classifier(stratify="balanced", replace=False), NUMBERS > 1, np.asarray, WEIGHTS),
        (classifier(stratify="proportional"), np.digitize(NUMBERS, [-1, 1]), np.asarray, None),
        (classifier(class_weight="balanced_subsample"), np.c_[NUMBERS > 1, TABLE[:, 2] > 0], np.asarray, None),
    ],
    ids=["plain", "subsample", "fraction", "weights", "outputs", "extra", "sparse", "balanced", "strata", "labels"],
)
def test_copied_rows_are_scored_as_new_rows(forest, y, convert, weights):
    own_weights, new_weights = (None, None) if weights is None else (weights[COPIED], weights[NEW])
    forest.fit(X := convert(TABLE[COPIED]), y[COPIED], own_weights)
    new_X = convert(TABLE[NEW])
    assert forest.oob_score_ == pytest.approx(forest.score(new_X, y[NEW], new_weights), abs=0.05)
    found = {"copied_rows": len(COPIED) - 1200, "n_groups": 1200, "further_trees": True}
    assert forest.oob_grouping_ == NOTHING_FOUND | found
    unasked = clone(forest).set_params(oob_score=False).fit(X, y[COPIED], own_weights)
    assert_array_equal(unasked.apply(new_X), forest.apply(new_X))
    assert not hasattr(unasked, "oob_grouping_")
    assert ff.oob_curve(unasked, X, y[COPIED]).scores[-1] == pytest.approx(forest.oob_score_)


def test_an_oversampled_class_is_scored_as_new_rows():
    y = NUMBERS > 2.6
    rows = np.r_[np.arange(3000), np.random.RandomState(0).choice(np.flatnonzero(y[:3000]), 2600)]
    forest = classifier(oob_score="balanced_accuracy").fit(TABLE[rows], y[rows])
    assert forest.oob_score_ == pytest.approx(balanced_accuracy_score(y[3000:], forest.predict(TABLE[3000:])), abs=0.05)


def test_intervals_from_copied_rows_cover_new_rows():
    lower, upper = regressor(keep_targets=True).fit(TABLE[COPIED], NUMBERS[COPIED]).predict_interval(TABLE[NEW]).T
    assert 0.87 <= np.mean((lower <= NUMBERS[NEW]) & (NUMBERS[NEW] <= upper)) <= 0.94


def test_rows_that_repeat_by_nature_are_scored_by_the_forests_own_trees():
    X = np.random.RandomState(0).randint(4, size=(10_000, 3))
    y = np.random.RandomState(1).normal(size=64)[X @ [1, 4, 16]] + np.random.RandomState(2).normal(size=10_000)
    forest = regressor(30).fit(X[:5000], y[:5000])
    assert forest.oob_grouping_ == NOTHING_FOUND
    assert forest.oob_score_ == pytest.approx(forest.score(X[5000:], y[5000:]), abs=0.05)


def test_rows_in_time_order_are_scored_as_later_rows():
    """One series is one draw of the future, so the errors are averaged over several."""
    errors = []
    for frame, y in (dated(3, seed) for seed in range(16)):
        forest = regressor(20).fit(frame[:2000], y[:2000])
        later = root_mean_squared_error(y[2000:], forest.predict(frame[2000:]))
        errors.append([root_mean_squared_error(y[:2000], forest.oob_prediction_), later])
    out_of_bag, later = np.sqrt(np.mean(np.square(errors), axis=0))
    assert out_of_bag == pytest.approx(later, rel=0.2)


def test_blocks_of_time_leave_the_model_as_it_is():
    frame, y = dated(jump=3)
    forest, unasked = (regressor(20, oob_score=score).fit(frame[:2000], y[:2000]) for score in (True, False))
    assert forest.oob_grouping_["date_column"] == "at"
    assert_array_equal(unasked.predict(frame), forest.predict(frame))
    assert ff.oob_curve(unasked, frame[:2000], y[:2000]).scores[-1] == pytest.approx(forest.oob_score_)


@pytest.mark.parametrize(("jump", "column"), [(0, None), (3, "at")])
def test_a_classifier_gets_blocks_of_time_only_if_its_dates_matter(jump, column):
    frame, y = dated(jump)
    assert classifier(30).fit(frame[:2000], np.digitize(y[:2000], [-1, 1])).oob_grouping_["date_column"] == column


def test_times_of_day_are_not_cut_into_blocks():
    frame, y = dated(jump=3)
    frame["at"] = pd.date_range("2020", periods=6000, freq="10s").time
    assert regressor(30).fit(frame[:2000], y[:2000]).oob_grouping_ == NOTHING_FOUND


def test_given_groups_turn_the_search_off():
    frame, y = dated(jump=3)
    forest = regressor(30).fit(frame.iloc[COPIED], y[COPIED], groups=range(len(COPIED)))
    assert forest.oob_grouping_ == NOTHING_FOUND | {"n_groups": len(COPIED)}
    assert forest.oob_score_ > 0.95
    assert ff.oob_curve(forest, frame.iloc[COPIED], y[COPIED]).scores[-1] == pytest.approx(forest.oob_score_)


def test_threads_and_a_warm_start_change_no_bit():
    X, y = TABLE[COPIED], NUMBERS[COPIED]
    whole, grown = regressor(14).fit(X, y), regressor(5, warm_start=True).fit(X, y)
    for other in grown.set_params(n_estimators=14).fit(X, y), regressor(14, n_jobs=3).fit(X, y):
        assert_array_equal(other.oob_prediction_, whole.oob_prediction_)


def test_further_trees_have_the_settings_of_the_members():
    X, y = TABLE[FEW], NUMBERS[FEW]
    stumps = regressor(8, max_depth=1).fit(X, y)
    score = stumps.oob_score_
    assert ff.oob_curve(stumps.set_params(max_depth=None), X, y).scores[-1] == pytest.approx(score)
    stumps.set_params(n_estimators=16, warm_start=True).fit(X, y)
    assert ff.oob_curve(stumps, X, y).scores[7] == pytest.approx(score)


def test_a_stored_forest_keeps_the_users_weights_and_what_was_found():
    X, y, weights = TABLE[FEW], NUMBERS[FEW] > 1, WEIGHTS[FEW] ** 3
    forest = classifier(12, class_weight="balanced").fit(X, y, weights)
    weights[:] = 1
    ff.save(forest, file := io.BytesIO())
    file.seek(0)
    for twin in forest, ff.load(file), pickle.loads(pickle.dumps(forest)):
        assert twin.oob_grouping_ == forest.oob_grouping_
        assert ff.oob_curve(twin, X, y).scores[-1] == pytest.approx(forest.oob_score_)
    is_right = forest.set_params(voting="soft").fit(X, y, WEIGHTS[FEW]).oob_decision_function_.argmax(axis=1) == y
    assert forest.oob_score_ == pytest.approx(np.average(is_right, weights=WEIGHTS[FEW]))


@pytest.mark.parametrize("scale", [1 / WEIGHTS[FEW].sum(), 1e9])
def test_the_scale_of_the_weights_changes_no_figure(scale):
    forest = regressor(12, max_samples=0.5)
    plain, scaled = (clone(forest).fit(TABLE[FEW], NUMBERS[FEW], WEIGHTS[FEW] * by) for by in (1, scale))
    assert_allclose(scaled.oob_prediction_, plain.oob_prediction_)
    assert scaled.oob_score_ == pytest.approx(plain.oob_score_)


def test_rows_without_weight_get_a_prediction_and_give_nothing_away():
    weights = (FEW % 3 > 0) * 1.0
    scores = [regressor(12).fit(TABLE[FEW], np.where(weights, NUMBERS[FEW], y), weights) for y in (0, 1000)]
    assert_allclose(scores[0].oob_prediction_, scores[1].oob_prediction_, equal_nan=False)
