"""Rows that their neighbours in time give away are found, and a date that gives nothing away is left alone."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from fastforest import RandomForestClassifier, RandomForestRegressor
from fastforest.forest.time_blocks import N_TEST_TREES, find_time_blocks, forward_splits

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")

N_ROWS = 3000
DRIFTS = {
    "jumps": lambda random: np.repeat(random.normal(0, 3, N_ROWS // 100), 100),
    "random walk": lambda random: np.cumsum(random.normal(0, 0.2, N_ROWS)),
    "autoregression": lambda random: lfilter([1], [1, -0.95], random.normal(size=N_ROWS)),
    "panel": lambda random: np.repeat(random.normal(0, 2, N_ROWS // 50), 50),
}


def draw(kind, seed=0):
    """The first column is the date."""
    random = np.random.default_rng(seed)
    X = np.c_[np.arange(N_ROWS) // (50 if kind == "panel" else 1), random.normal(size=(N_ROWS, 3))]
    return X, 2 * X[:, 1] + random.normal(size=N_ROWS) + (DRIFTS[kind](random) if kind else 0)


def find(X, y, date_columns=(0,), sample_weight=None, copies=None):
    is_class = y.dtype == bool
    targets = np.c_[~y, y].astype(float) if is_class else y.reshape(len(y), -1)

    def predict_out_of_bag(groups):
        forest = (RandomForestClassifier if is_class else RandomForestRegressor)(N_TEST_TREES, oob_score=True)
        forest.set_params(random_state=0).fit(X, y, sample_weight, groups=groups)
        return forest.oob_decision_function_ if is_class else forest.oob_prediction_.reshape(targets.shape)

    return find_time_blocks(X[:, date_columns], targets, predict_out_of_bag, sample_weight, copies)


def coverage_of_last_fifth(X, y):
    n_rows, frame = len(y) * 4 // 5, pd.DataFrame(X[:, 1:], columns=[f"x{j}" for j in range(1, X.shape[1])])
    frame.insert(0, "date", pd.to_datetime(X[:, 0], unit="D"))
    forest = RandomForestRegressor(keep_targets=True, oob_score=True, random_state=0).fit(frame[:n_rows], y[:n_rows])
    lower, upper = forest.predict_interval(frame[n_rows:]).T
    return np.mean((lower <= y[n_rows:]) & (y[n_rows:] <= upper))


@pytest.mark.parametrize("kind", DRIFTS)
@pytest.mark.parametrize("is_class", [False, True])
def test_a_drift_gives_blocks_that_follow_time_in_shuffled_rows(kind, is_class):
    for seed in range(3):
        X, y = (each[np.random.default_rng(0).permutation(N_ROWS)] for each in draw(kind, seed))
        groups = find(X, y > np.median(y) if is_class else y).groups
        assert len(np.unique(groups)) == groups.max() + 1 >= 5
        assert all(X[groups == block, 0].max() < X[groups == block + 1, 0].min() for block in range(groups.max()))


def test_a_drift_that_never_fades_gets_longer_blocks():
    fading, lasting = ([find(*draw(kind, s)).groups.max() + 1 for s in range(5)] for kind in ("panel", "random walk"))
    assert np.median(fading) == 20 and np.median(lasting) == 5


@pytest.mark.parametrize("effect", [0, 3])
def test_a_birth_date_is_left_alone_even_if_age_counts(effect):
    for seed in range(5):
        X, y = draw(None, seed)
        y += effect * X[:, 0] / N_ROWS
        assert find(X, y) is None and find(X, y > 2) is None and find(X, np.exp(y)) is None


def test_the_date_that_matters_is_chosen_and_may_be_missing():
    (X, y), random = draw("jumps"), np.random.default_rng(0)
    X[:, 2], X[:, 3] = random.permutation(N_ROWS), np.nan
    X[random.random(N_ROWS) < 0.2, 0] = np.nan
    column, groups = find(X, y, date_columns=(3, 2, 0))
    assert column == 2
    assert (np.diff(groups[~np.isnan(X[:, 0])]) >= 0).all()
    assert set(groups[np.isnan(X[:, 0])]) == set(groups)


def test_copies_are_no_drift_and_stay_together():
    copies = np.repeat(np.arange(N_ROWS), 3)
    X, y = draw(None)
    assert find(X[copies], y[copies], copies=copies) is None
    X, y = draw("jumps")
    X[::7, 0] = np.nan
    assert not np.ptp(find(X[copies], y[copies], copies=copies).groups.reshape(-1, 3), axis=1).any()


def test_rows_without_weight_and_units_of_outputs_do_not_count():
    (X, y), calm = draw("jumps"), draw(None)[1]
    is_junk = np.arange(N_ROWS) % 2 == 0
    assert find(X, np.where(is_junk, y, calm), sample_weight=1.0 * ~is_junk) is None
    assert find(X, np.c_[y, 2 * calm, np.zeros(N_ROWS)]) is not None


@pytest.mark.parametrize("dates", [np.zeros((500, 0)), np.ones((500, 1)), np.arange(50.0)[:, None]])
def test_no_tree_is_grown_where_nothing_can_be_told(dates):
    assert find_time_blocks(dates, np.zeros((len(dates), 1)), pytest.fail) is None


def test_a_constant_target_has_no_drift():
    assert find(draw(None)[0], np.full(N_ROWS, 7.0)) is None


def test_forward_splits_look_only_ahead():
    dates = np.random.default_rng(0).choice([np.nan, *range(6)], 1000)
    has_weight = np.arange(1000) % 3 > 0
    splits = list(forward_splits(dates, has_weight))
    assert [dates[ahead].min() for _, ahead in splits] == [1, 2, 3, 4, 5]
    for past, ahead in splits:
        assert dates[past].max() < dates[ahead].min() and has_weight[past].all() and has_weight[ahead].all()


@pytest.mark.parametrize("kind", DRIFTS)
def test_intervals_from_forward_splits_cover_the_future(kind):
    assert 0.85 <= np.mean([coverage_of_last_fifth(*draw(kind, seed)) for seed in range(8)]) < 0.995


def test_they_cover_the_last_fifth_of_bike_rentals(shared_data):
    table = pd.read_parquet(shared_data / "boosting" / "bike_timed.parquet")
    y, dates = table.pop("target").to_numpy(float), (table.pop("ts") - pd.Timestamp(0)) / pd.Timedelta(days=1)
    assert 0.85 <= coverage_of_last_fifth(np.c_[dates, table].astype(float), y) < 0.99
