"""`predict_interval`: it covers what it promises, and follows the noise."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastforest as ff
from fastforest.uncertainty import intervals as intervals_module


def draw(n_rows, seed=0):
    """The noise is five times as large where the first column is above a half."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 3))
    return X, 3 * X[:, 1] + rng.normal(size=n_rows) * np.where(X[:, 0] > 0.5, 1, 0.2)


def forest(n_trees=60, kind=ff.RandomForestRegressor, **parameters):
    return kind(n_trees, **{"keep_targets": True, "oob_score": True, "bootstrap": True, "random_state": 0} | parameters)


def covers(intervals, y):
    return (intervals[..., 0] <= y) & (y <= intervals[..., 1])


@pytest.mark.parametrize("options", [{}, {"max_depth": 2}, {"kind": ff.ExtraTreesRegressor, "min_samples_leaf": 5}])
def test_intervals_cover_their_share_and_grow_with_it(options):
    model, (X, y) = forest(100, **options).fit(*draw(4000)), draw(6000, seed=1)
    intervals = np.array([model.predict_interval(X, coverage) for coverage in (0.5, 0.8, 0.9, 0.99)])
    assert_allclose(covers(intervals, y).mean(axis=1), [0.5, 0.8, 0.9, 0.99], atol=0.025)
    assert (np.diff(intervals[..., 0], axis=0) < 0).all() and (np.diff(intervals[..., 1], axis=0) > 0).all()


def test_the_width_follows_the_noise_and_beats_a_constant_one():
    model, (X, y) = forest().fit(*draw(4000)), draw(4000, seed=1)
    widths = np.diff(model.predict_interval(X))[:, 0]
    assert widths[X[:, 0] > 0.5].mean() > 2 * widths[X[:, 0] < 0.5].mean()
    assert widths.mean() < 2 * np.quantile(np.abs(y - model.predict(X)), 0.9)


def test_the_interval_is_that_of_a_slow_twin():
    (X, y), new = draw(80), draw(10, seed=1)[0]
    model = forest(25, min_samples_leaf=3).fit(X, y)
    counts, leaves = np.array([np.bincount(rows, minlength=80) for rows in model.estimators_samples_]), model.apply(X).T

    def quantiles(ends, trees):
        mates = (counts * (leaves == ends[:, None]))[trees]
        cumulative = (mates / mates.sum(axis=1, keepdims=True)).mean(axis=0)[np.argsort(y)].cumsum()
        return np.sort(y)[np.searchsorted(cumulative, np.array([0.16, 0.5, 0.84]) - 1e-12)]

    known = np.array([quantiles(leaves[:, row], counts[:, row] == 0) for row in range(80)])
    errors = y - known[:, 1]

    def arms(table, shape):
        return (np.diff(table) / np.abs(errors).mean() + shape[0]) ** shape[1] * [-1, 1]

    def stretch(shape, coverage):
        return np.sort((errors[:, None] / arms(known, shape)).max(axis=1))[int(np.ceil(coverage * 81)) - 1]

    def widths(shape):
        stretches = [stretch(shape, coverage) for coverage in (0.5, 0.7, 0.8, 0.9, 0.95, 0.97)]
        return np.array(stretches) * np.diff(arms(known, shape)).mean()

    close, even = (0.1, 2 / 3), (1, 0.5)
    shape = even if (widths(close) > 1.2 * widths(even)).any() else close
    found = np.array([quantiles(ends, slice(None)) for ends in model.apply(new)])
    assert_allclose(model.predict_interval(new, 0.8), found[:, [1]] + stretch(shape, 0.8) * arms(found, shape))


def test_with_groups_new_groups_are_covered():
    def draw_groups(seed):
        X, y = (each.repeat(6, axis=0) for each in draw(600, seed))
        return X, y + np.random.default_rng(seed).normal(0, 0.05, len(y))

    (X, y), (X_new, y_new) = draw_groups(0), draw_groups(1)
    honest, naive = (forest().fit(X, y, groups=np.arange(len(y)) // size) for size in (6, 1))
    assert covers(honest.predict_interval(X_new), y_new).mean() == pytest.approx(0.9, abs=0.04)
    assert covers(naive.predict_interval(X_new), y_new).mean() < 0.75


def test_rows_count_by_their_weight():
    (X, y), (X_new, y_new) = draw(10_000), draw(10_000, seed=1)
    weights, is_junk = np.where(X[:, 0] > 0.5, 1.0, 0.05), np.arange(len(y)) % 4 == 0
    model = forest(100, replace=False).fit(X, np.where(is_junk, -999, y), weights * ~is_junk)
    is_covered = covers(model.predict_interval(X_new, 0.8), y_new)
    assert np.average(is_covered, weights=np.where(X_new[:, 0] > 0.5, 1.0, 0.05)) == pytest.approx(0.8, abs=0.03)


def test_each_output_has_its_own_interval():
    def two_outputs(X, y):
        return X, np.c_[y, 1e6 * np.exp(y)]

    model, (X, y) = forest().fit(*two_outputs(*draw(3000))), two_outputs(*draw(3000, seed=1))
    assert_allclose(covers(model.predict_interval(X, 0.8), y).mean(axis=0), 0.8, atol=0.03)


def test_targets_without_noise_get_exact_intervals():
    X = np.arange(200)[:, None] % 4
    assert_array_equal(forest(30).fit(X, X[:, 0] ** 2).predict_interval([[3], [0]]), [[9, 9], [0, 0]])


def test_every_path_gives_the_same_bits(tmp_path):
    X, y = draw(300)
    model = forest(30).fit(X, y)
    expected = model.predict_interval(X)
    ff.save(model, tmp_path / "model.ff")
    others = [
        ff.load(tmp_path / "model.ff"),
        pickle.loads(pickle.dumps(model)),
        copy.copy(model).set_params(n_jobs=2).fit(sparse.csr_array(X), y),
        forest(20, warm_start=True).fit(X, y).set_params(n_estimators=30).fit(X, y),
    ]
    for other in others:
        assert_array_equal(other.predict_interval(X), expected)
    assert_array_equal(model.predict_interval(X[7:8]), expected[7:8])


def test_too_few_rows_or_groups_promise_nothing():
    X, y = draw(90)
    model = forest().fit(X, y, groups=np.arange(90) // 10)
    assert np.isfinite(model.predict_interval(X, 0.9)).all()
    with pytest.warns(ff.OutOfBagWarning, match=r"finite up to 0\.9\."):
        assert_array_equal(model.predict_interval(X[:1], 0.91), [[-np.inf, np.inf]])


def test_what_cannot_be_honest_is_refused():
    X, y = draw(100)
    model = forest(30).fit(X, y)
    for coverage in (0, 1, 90, np.nan, "0.9", [0.5, 0.9]):
        with pytest.raises(ValueError, match="coverage must be a number between 0 and 1"):
            model.predict_interval(X, coverage)
    with pytest.raises(ValueError, match="predict_interval cannot keep a monotonic_cst"):
        forest(30, monotonic_cst=[0, 1, 0]).fit(X, y).predict_interval(X)
    merged = ff.merge([model, forest(30, random_state=1).fit(X, y)])
    del model.estimators_[3:]
    for other in (model, merged, forest(3, oob_score=False).fit(X, y), forest(30, keep_targets=False).fit(X, y)):
        with pytest.raises(ValueError, match="keep_targets=True and oob_score=True"):
            other.predict_interval(X)


@pytest.mark.parametrize("sign", [1, -1])
def test_no_interval_crosses_zero_where_no_target_does(sign):
    (X, y), (X_new, y_new) = draw(2000), draw(3000, seed=1)
    intervals = forest().fit(X, sign * np.exp(2 * y)).predict_interval(X_new, 0.95)
    assert (sign * intervals).min() == 0
    assert covers(intervals, sign * np.exp(2 * y_new)).mean() == pytest.approx(0.95, abs=0.02)


def test_counts_get_whole_ends_from_zero_up():
    X = draw(6000)[0]
    counts = np.random.default_rng(0).poisson(X[:, 0] / 2)
    intervals = forest().fit(X[:3000], counts[:3000]).predict_interval(X[3000:])
    assert intervals.min() == 0 and (intervals == intervals.round()).all()
    assert covers(intervals, counts[3000:]).mean() >= 0.89


def test_targets_on_both_sides_of_zero_are_not_cut_off():
    X, y = draw(500)
    y = np.abs(y)
    y[0] = -0.01
    assert forest().fit(X, y).predict_interval(X, 0.99).min() < -0.1


def width_over_constant(model, X, y, coverage):
    """The mean width over that of split conformal, which gets to see these very rows."""
    intervals = model.predict_interval(X, coverage)
    assert coverage - 0.02 < covers(intervals, y).mean()
    return np.diff(intervals).mean() / (2 * np.quantile(np.abs(y - model.predict(X)), coverage))


@pytest.mark.parametrize("coverage", [0.9, 0.95, 0.97])
def test_tied_targets_do_not_blow_up_the_width(coverage):
    rng = np.random.default_rng(0)
    X = rng.random((6000, 3))
    y = 0.5 + np.round(2 * X[:, 0]) + rng.choice([-1, 0, 1], 6000, p=[0.04, 0.92, 0.04])
    assert width_over_constant(forest(100).fit(X[:3000], y[:3000]), X[3000:], y[3000:], coverage) < 1.25


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
@pytest.mark.parametrize(
    ("name", "n_trees", "coverage"), [("boosting/wine_quality", 100, 0.95), ("california_housing", 10, 0.9)]
)
def test_real_tables_get_about_the_width_of_split_conformal(shared_data, name, n_trees, coverage):
    X = pd.read_parquet(shared_data / f"{name}.parquet").sample(frac=1, random_state=0)[:8000]
    y = X.pop("target").to_numpy(float)
    assert width_over_constant(forest(n_trees).fit(X[:4500], y[:4500]), X[4500:], y[4500:], coverage) < 1.1


def test_the_fit_reads_a_bounded_sample_of_each_large_leaf(monkeypatch):
    largest, predict_quantiles = [], intervals_module.predict_quantiles

    def note_largest_leaf(ensemble, kept, *arguments):
        largest.append(max(np.diff(each.starts).max() for each in kept))
        return predict_quantiles(ensemble, kept, *arguments)

    monkeypatch.setattr(intervals_module, "predict_quantiles", note_largest_leaf)
    model, (X, y) = forest(100, max_depth=2).fit(*draw(12_000)), draw(3000, seed=1)
    assert covers(model.predict_interval(X), y).mean() == pytest.approx(0.9, abs=0.015)
    at_fit, at_predict = largest
    assert at_fit <= 24 and at_predict > 1500
