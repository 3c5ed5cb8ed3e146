"""What work needs of a boosted forest: counts, constraints, class weights, intervals, tiny tables and Ctrl-C."""

import _thread
import io
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.metrics import mean_poisson_deviance

import fastforest as ff
from fastforest.forest import chains
from tests.models.test_boosted import CLASSIFIER, KINDS, REGRESSOR, answer, boosted, draw


def reloaded(model):
    ff.save(model, file := io.BytesIO())
    return ff.load(io.BytesIO(file.getvalue()))


def draw_claims(n_rows, seed):
    rng = np.random.default_rng(seed)
    X, exposure = rng.normal(size=(n_rows, 3)), rng.uniform(0.05, 2, n_rows)
    rates = np.exp(X[:, 0] + 0.7 * (X[:, 1] > 0) - 2)
    return X, rng.poisson(rates * exposure) / exposure, exposure, rates


def test_poisson_finds_the_rates_behind_counts_with_an_exposure():
    (X, y, exposure, _), (new, _, _, rates) = draw_claims(4000, 0), draw_claims(2000, 1)
    poisson, squared = (boosted("numbers", 20, loss=loss).fit(X, y, exposure) for loss in ("poisson", "squared_error"))
    errors = [mean_poisson_deviance(rates, model.predict(new) + 1e-3) for model in (poisson, squared)]
    assert errors[0] < errors[1] and errors[0] < 0.12 * mean_poisson_deviance(rates, np.full(2000, rates.mean()))
    assert np.average(poisson.predict(X), weights=exposure) == pytest.approx(np.average(y, weights=exposure), rel=0.05)
    terms = [weight * forest.predict(new) for weight, forest in zip(poisson.weights_, poisson.forests_, strict=True)]
    assert_allclose(poisson.predict(new), np.exp(poisson.biases_ + sum(terms)))
    assert_array_equal(reloaded(poisson.set_params(loss="squared_error")).predict(new), poisson.predict(new))
    explained = ff.shap_values(poisson, new[:3])
    assert_allclose(explained.values.sum(axis=1) + explained.base_values, poisson.predict(new[:3]))


@pytest.mark.parametrize("max_stages", [1, 6])
def test_the_unit_of_a_rate_does_not_matter(max_stages):
    X, y, exposure, _ = draw_claims(600, 0)
    model = boosted("numbers", 10, loss="poisson", max_stages=max_stages)
    expected = model.fit(X, y, exposure).predict(X)
    assert_allclose(model.fit(X, y * 2.0**40, exposure / 2.0**40).predict(X), expected * 2.0**40, rtol=1e-6)


def test_no_prediction_is_negative_unless_a_target_is():
    X = np.random.default_rng(0).normal(size=(800, 3))
    y = np.maximum(X[:, 0] + X[:, 1] - 1, 0).round()
    model = boosted("numbers", 20).fit(X, y)
    assert model.predict(X).min() == 0 == model.predict_interval(X).min() == reloaded(model).predict(X).min()
    assert model.fit(X, y - 1).predict(X).min() < -1


@pytest.mark.parametrize(("task", "options"), [("numbers", {}), ("numbers", {"loss": "poisson"}), ("two classes", {})])
def test_a_constraint_holds_for_the_whole_model(task, options):
    X, amounts = draw("numbers", 800)
    amounts = amounts + 2 * np.sin(4 * X["a"].to_numpy()) - X["b"].to_numpy()
    y = np.exp(amounts / 3) if task == "numbers" else amounts > 0
    model = boosted(task, 15, monotonic_cst={"a": 1, "b": -1}, **options).fit(X, y)
    free = boosted(task, 15, **options).fit(X, y)

    def least_rise(model, column, sign):
        grid = X.loc[X.index[:20].repeat(60)].assign(**{column: np.tile(np.linspace(-3, 3, 60), 20)})
        return (sign * np.diff(answer(model, grid).reshape(20, 60, -1)[:, :, -1])).min()

    assert min(least_rise(model, "a", 1), least_rise(model, "b", -1)) >= -1e-12 and least_rise(free, "a", 1) < -0.01
    assert model.n_stages_ > 1 and model.score(X, y) > 0.5
    by_position = boosted(task, 15, monotonic_cst=[1, -1, 0, 0, 0], **options).fit(X, y)
    assert_array_equal(answer(by_position, X), answer(reloaded(model), X))


@pytest.mark.parametrize(
    ("task", "options", "words"),
    [
        ("numbers", {"loss": "poisson"}, 'loss="poisson" .* cannot be negative, but y has'),
        ("numbers", {"loss": "gamma"}, "'loss' parameter"),
        ("numbers", {"monotonic_cst": {"colour": 1}}, "must be 0 for 'colour'"),
        ("numbers", {"monotonic_cst": [0, 0, 0, 0, 1]}, "must be 0 for 'colour'"),
        ("numbers", {"monotonic_cst": [1, 0]}, "each of 5 columns"),
        ("numbers", {"monotonic_cst": [2, 0, 0, 0, 0]}, "-1, 0 or 1, but has 2 for 'a'"),
        ("numbers", {"monotonic_cst": {"age": 1}}, "'age'"),
        ("numbers", {"monotonic_cst": {"a": 1}, "oblique": True}, "oblique"),
        ("three classes", {"monotonic_cst": {"a": 1}}, "monotonic_cst .* y has 3 classes"),
        ("two classes", {"class_weight": "balanced_subsample"}, "'class_weight' parameter"),
        ("two classes", {"class_weight": {"w": 2}}, "not in class_weight"),
    ],
)
def test_a_bad_combination_is_named(task, options, words):
    with pytest.raises(ValueError, match=words):
        boosted(task, **options).fit(*draw(task, 60))


def test_poisson_refuses_only_zeros_and_negative_validation_targets():
    X, model = np.arange(60.0)[:, None], REGRESSOR(loss="poisson")
    with pytest.raises(ValueError, match="needs a positive target"):
        model.fit(X, np.zeros(60))
    with pytest.raises(ValueError, match="y_val has -1.0 in row 0"):
        model.fit(X, np.ones(60), X_val=X, y_val=-np.ones(60))


@pytest.mark.parametrize("has_validation", [False, True])
def test_class_weights_shift_the_probabilities_and_not_the_score(has_validation):
    X, y = np.zeros((1000, 1)), np.where(np.arange(1000) % 5, "common", "rare")
    validation = {"X_val": X, "y_val": y} if has_validation else {}
    for class_weight, chance in ((None, 0.2), ("balanced", 0.5), ({"rare": 16}, 0.8), ({"rare": 0}, 0)):
        model = CLASSIFIER(10, class_weight=class_weight, random_state=0).fit(X, y, **validation)
        assert model.predict_proba(X[:1])[0, 1] == pytest.approx(chance, abs=0.02)
        if class_weight == {"rare": 16}:
            assert model.oob_score_ == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[1], [2], [3], [4]], [0, 1, 2, 3]),
        ([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]),
        ([[1], [2]], [0, 1]),
    ],
)
def test_a_tiny_table_gets_the_plain_forests_answer(X, y):
    assert CLASSIFIER(random_state=0).fit(X, y).predict(X).tolist() == y
    for loss in ("squared_error", "poisson"):
        plain = ff.RandomForestRegressor(criterion=loss, random_state=0).fit(X, y)
        assert_array_equal(REGRESSOR(loss=loss, random_state=0).fit(X, y).predict(X), plain.predict(X))


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_classes_of_one_row_each_are_a_tiny_table_too():
    y = np.arange(60)
    assert_array_equal(CLASSIFIER(random_state=0).fit(y[:, None], y).predict(y[:, None]), y)


def draw_uneven_noise(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, 3 * X[:, 0] + rng.normal(size=n_rows) * np.where(X[:, 1] > 0, 2.0, 0.4)


def covered(model, X, y, coverage):
    lower, upper = model.predict_interval(X, coverage).T
    return (lower <= y) & (y <= upper)


def test_intervals_cover_and_follow_the_noise():
    model, (X, y) = boosted("numbers").fit(*draw_uneven_noise(2000, 0)), draw_uneven_noise(4000, 1)
    is_noisy = X[:, 1] > 0
    for coverage in (0.5, 0.9):
        is_covered = covered(model, X, y, coverage)
        assert is_covered.mean() == pytest.approx(coverage, abs=0.04)
        assert is_covered[is_noisy].mean() == pytest.approx(coverage, abs=0.08)
    widths = np.diff(intervals := model.predict_interval(X))
    assert widths[is_noisy].mean() > 3 * widths[~is_noisy].mean()
    for stored in (reloaded(model), pickle.loads(pickle.dumps(model))):
        assert_array_equal(stored.predict_interval(X), intervals)
    with pytest.warns(ff.OutOfBagWarning, match="too few rows"):
        assert np.isinf(model.predict_interval(X[:1], 0.9999)).all()
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict_interval(X, 90)


@pytest.mark.parametrize("are_given", [False, True])
def test_twins_fool_neither_the_chains_nor_the_intervals(are_given):
    (X, y), new = (each.repeat(3, axis=0) for each in draw_uneven_noise(400, 0)), draw_uneven_noise(3000, 1)
    X = X + are_given * 1e-6 * np.random.default_rng(0).normal(size=X.shape)  # Only `groups` can tell these apart.
    model = boosted("numbers", 20).fit(X, y, groups=np.arange(1200) // 3 if are_given else None)
    assert covered(model, *new, 0.8).mean() == pytest.approx(0.8, abs=0.06)
    assert model.oob_score_ == pytest.approx(model.score(*new), abs=0.05)


def test_intervals_for_later_dates_allow_for_a_level_that_drifts():
    rng = np.random.default_rng(0)
    days, x = np.arange(1500) // 5, rng.normal(size=1500)
    y = x + np.cumsum(rng.normal(size=300))[days] / 2 + rng.normal(size=1500) / 4
    X = pd.DataFrame({"day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"), "x": x})
    model = boosted("numbers", 15).fit(X[:1200], y[:1200])
    assert covered(model, X[1200:], y[1200:], 0.9).mean() > 0.8
    assert np.diff(model.predict_interval(X[1200:])).mean() > 3 * np.diff(model.predict_interval(X[:1200])).mean()


def test_an_interval_for_whole_numbers_holds_its_prediction():
    X, y = draw_uneven_noise(600, 0)
    model = boosted("numbers", 15).fit(X, (y / 4).round())
    intervals, predictions = model.predict_interval(X, 0.5), model.predict(X)[:, None]
    assert (intervals[:, :1] <= predictions).all() and (predictions <= intervals[:, 1:]).all()
    assert ((intervals == intervals.round()) | (intervals == predictions)).all()


@pytest.mark.parametrize("max_stages", [1, 2, 3])
def test_max_stages_bounds_the_members_that_fit_residuals(max_stages):
    model = boosted("numbers", 15, max_stages=max_stages).fit(*draw("numbers", 1000))
    assert min(max_stages, 2) <= model.n_stages_ <= max_stages
    assert any(hasattr(forest, "n_rounds_") for forest in model.forests_) == (max_stages > 1)


def test_the_chains_do_not_inflate_the_importance_of_weak_columns():
    X = np.random.default_rng(0).normal(size=(1000, 4))
    assert boosted("numbers", 15).fit(X, 10 * X[:, 0] + X[:, 1]).feature_importances_[0] > 0.75


def test_an_edit_of_a_part_reaches_the_next_prediction():
    X, y = draw("numbers")
    model = boosted("numbers", 10).fit(X, y)
    record, before = X.iloc[1].to_dict(), model.predict(X.iloc[1].to_dict())
    model.biases_ = model.biases_ + 1
    assert_allclose(model.predict(record), before + 1)
    heaviest = model.forests_[model.weights_.argmax()]
    heaviest.estimators_ = heaviest.estimators_[:1]
    assert not np.allclose(model.predict(record), before + 1)


@pytest.mark.parametrize("kind", KINDS)
def test_ctrl_c_in_the_chains_leaves_the_model_as_it_was(kind, monkeypatch):
    X, y = draw("two classes" if is_classifier(kind()) else "numbers")
    model, n_runs, grow = kind(10, random_state=0).fit(X, y), [], chains._GrowingChain.grow
    expected = answer(model, X)

    def interrupted(chain, *run):
        n_runs.append(1)
        _thread.interrupt_main()
        while not chain.grower.work.limits.cancelled[0]:
            pass
        return grow(chain, *run)

    monkeypatch.setattr(chains._GrowingChain, "grow", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[::2], y[::2])
    assert len(n_runs) == 1
    assert_array_equal(answer(model, X), expected)


def test_a_file_holds_little_for_each_row():
    def file_size(n_rows):
        X, y = np.arange(n_rows)[:, None] % 4, np.random.default_rng(0).normal(size=n_rows)
        ff.save(boosted("numbers", 10).fit(X, X[:, 0] + y, groups=np.arange(n_rows)), file := io.BytesIO())
        return file.tell()

    assert file_size(12_000) - file_size(2000) < 5 * 10_000  # A row's group takes two bytes, and its fold one.
