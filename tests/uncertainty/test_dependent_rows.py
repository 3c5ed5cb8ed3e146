"""Intervals, calibration and boosted forests hold for new rows, on tables with copies, dates and a rare class."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import log_loss

import fastforest as ff
from benchmarks import dependent_tables as tables


def interval_forest(n_trees=50, **parameters):
    return ff.RandomForestRegressor(n_trees, keep_targets=True, oob_score=True, random_state=0, **parameters)


def covered(model, X, y):
    lower, upper = model.predict_interval(X).T
    return ((lower <= y) & (y <= upper)).mean()


def draw_panel():
    """Each day has 30 rows and a level of its own. Every third day is new."""
    rng, days = np.random.default_rng(0), np.arange(4500) // 30
    frame = pd.DataFrame({"x": rng.normal(size=4500), "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")})
    return frame, 3 * frame.x.to_numpy() + rng.normal(0, 2, 150)[days] + rng.normal(size=4500), days % 3 == 1


@pytest.fixture(scope="module")
def series():
    return tables.drifting_series(2000, 0)


def test_intervals_cover_new_rows_after_a_fit_on_copies():
    case = tables.with_copies(tables.noisy_numbers(1200, 0), 0)
    assert 0.87 <= covered(interval_forest(100).fit(case.X, case.y), case.X_test, case.y_test) < 0.94
    as_independent = interval_forest().fit(case.X, case.y, groups=np.arange(len(case.y)))
    assert covered(as_independent, case.X_test, case.y_test) < 0.5


def test_intervals_cover_the_future_of_a_drifting_series():
    splits = [tables.split_in_order(*tables.drifting_series(3000, seed)) for seed in range(5)]
    assert 0.85 <= np.mean([covered(interval_forest().fit(each.X, each.y), *each[2:]) for each in splits]) < 0.98


def test_intervals_cover_the_last_fifth_of_bike_rentals(shared_data):
    case = tables.split_in_order(*tables.bike_timed(shared_data, 1.0))
    assert 0.85 <= covered(interval_forest().fit(case.X, case.y), case.X_test, case.y_test) < 0.97


def test_only_rows_without_neighbours_in_time_get_the_wide_intervals(series):
    frame, y = series
    is_gap, is_picked = np.arange(2000) // 200 == 4, np.random.default_rng(0).random(2000) < 0.25
    training, among = ~is_gap & ~is_picked, ~is_gap & is_picked
    model = interval_forest().fit(frame[training], y[training])
    assert covered(model, frame[among], y[among]) == pytest.approx(0.9, abs=0.04)

    def width(rows):
        return np.median(np.diff(model.predict_interval(rows)))

    year, rows = pd.Timedelta(days=365), frame[among]
    for far in (frame[is_gap], rows.assign(time=rows.time + year), rows.assign(time=rows.time - year)):
        assert width(far) > 1.8 * width(rows)
    assert width(rows.assign(time=rows.time.where(rows.a > 99))) > 1.8 * width(rows)


def test_in_a_panel_a_new_date_has_no_neighbours():
    frame, y, is_new = draw_panel()
    assert covered(interval_forest().fit(frame[~is_new], y[~is_new]), frame[is_new], y[is_new]) >= 0.8


def test_intervals_for_the_future_are_stored_and_checked(series, tmp_path):
    case = tables.split_in_order(*series)
    model = interval_forest(30).fit(case.X, case.y)
    ff.save(model, tmp_path / "model.ff")
    threaded = interval_forest(30, n_jobs=2).fit(case.X, case.y)
    for other in (ff.load(tmp_path / "model.ff"), pickle.loads(pickle.dumps(model)), threaded):
        assert_array_equal(other.predict_interval(series[0]), model.predict_interval(series[0]))
    table = model.calibration_
    for damage in ({"date_column": 5}, {"known_periods": np.zeros(3)}, {"stretches": None}):
        model.calibration_ = table | {"forecast": table["forecast"] | damage}
        with pytest.raises(ValueError, match="does not fit its classes or outputs"):
            model.predict_interval(case.X_test)


@pytest.mark.parametrize("options", [{"class_weight": "balanced"}, {"stratify": "balanced"}])
def test_calibration_undoes_the_balancing_of_a_rare_class(options):
    case = tables.rare_class(5000, 0.01, 0)
    model = ff.RandomForestClassifier(calibrate=True, random_state=0, **options).fit(case.X, case.y)
    probabilities = model.predict_proba(case.X_test)[:, 1]
    assert probabilities.mean() == pytest.approx(0.01, abs=0.003)
    assert log_loss(case.y_test, probabilities) < 0.85 * log_loss(case.y_test, np.full(len(case.y_test), 0.01))


@pytest.mark.parametrize(
    "model",
    [ff.RandomForestClassifier(calibrate=True, random_state=0), ff.BoostedForestClassifier(50, random_state=0)],
)
def test_copies_do_not_make_probabilities_too_sure(model):
    plain = tables.rare_class(1000, 0.5, 0)
    losses = [
        log_loss(case.y_test, clone(model).fit(case.X, case.y).predict_proba(case.X_test))
        for case in (plain, tables.with_copies(plain, 0))
    ]
    assert losses[1] < 1.08 * losses[0]


def test_a_boosted_forest_does_not_overfit_copies_and_says_what_it_found(tmp_path):
    plain = tables.noisy_numbers(1000, 0)
    case, model = tables.with_copies(plain, 0), ff.BoostedForestRegressor(50, random_state=0)
    without_copies = clone(model).fit(plain.X, plain.y)
    score = model.fit(case.X, case.y).score(case.X_test, case.y_test)
    assert score > without_copies.score(case.X_test, case.y_test) - 0.01
    assert model.oob_score_ == pytest.approx(score, abs=0.05)
    found = {"copied_rows": len(case.y) - 1000, "date_column": None, "n_groups": 1000, "further_trees": False}
    ff.save(model, tmp_path / "model.ff")
    assert model.oob_grouping_ == ff.load(tmp_path / "model.ff").oob_grouping_ == found
    assert without_copies.oob_grouping_ == found | {"copied_rows": 0, "n_groups": None}
    assert model.fit(case.X, case.y, groups=range(len(case.y))).oob_score_ > 0.9


@pytest.mark.parametrize("has_classes", [False, True])
def test_dates_change_a_boosted_forests_score_and_not_its_predictions(has_classes):
    kind = ff.BoostedForestClassifier if has_classes else ff.BoostedForestRegressor
    frame, y, is_new = draw_panel()
    y = y > 0 if has_classes else y
    model, as_independent = (
        kind(25, random_state=0).fit(frame[~is_new], y[~is_new], groups=groups)
        for groups in (None, np.arange((~is_new).sum()))
    )
    assert model.oob_grouping_["date_column"] == "day" and model.oob_grouping_["further_trees"]
    assert_array_equal(model.predict(frame), as_independent.predict(frame))
    # Without a day's level, nothing beats the best possible score. A forest that takes another day's does worse.
    least, best_possible = (0.65, 1 - np.arctan(np.sqrt(5) / 3) / np.pi) if has_classes else (0.15, 9 / 14)
    for score in (model.oob_score_, model.score(frame[is_new], y[is_new])):
        assert least < score < best_possible < as_independent.oob_score_


@pytest.mark.parametrize("is_dated", [False, True])
@pytest.mark.parametrize(
    ("model", "method"),
    [
        (interval_forest(30), "predict_interval"),
        (ff.RandomForestClassifier(30, calibrate=True, random_state=0), "predict_proba"),
        (ff.BoostedForestRegressor(15, random_state=0), "predict"),
    ],
)
def test_rows_without_weight_and_the_scale_of_weights_change_nothing(model, method, is_dated, series):
    X, y = series if is_dated else tables.with_copies(tables.noisy_numbers(400, 0), 0)[:2]
    y = y > 0 if method == "predict_proba" else y
    weights = np.random.default_rng(0).choice([0.0, 1.0, 2.0], len(y))
    expected = getattr(clone(model).fit(X, y, weights), method)(X)
    assert_allclose(getattr(clone(model).fit(X, y, weights / 4096), method)(X), expected, rtol=1e-9)
    if method == "predict_interval":
        junk = np.where(weights > 0, y, -999)
        assert_allclose(clone(model).fit(X, junk, weights).predict_interval(X), expected, rtol=1e-9)
