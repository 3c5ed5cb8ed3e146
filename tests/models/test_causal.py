"""`CausalForest` against known effects."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import fastforest as ff
from fastforest.forest.causal.bags import _HalvedSampling
from fastforest.models.base import ensemble_of
from tests.mixed_tables import is_left_out, mixed_table


def draw(n_rows, seed=0):
    """A raw frame, outcomes, treatments and true effects. "gap" raises both the outcome and the chance of treatment."""
    X, random = mixed_table(n_rows, seed)[0], np.random.default_rng(seed + 100)
    is_high, effect = (X["gap"] > 0).to_numpy(), np.where(X["size"] > 0, 2.0, 0.0)
    treated = random.random(n_rows) < np.where(is_high, 0.75, 0.25)
    return X, 4 * is_high + treated * effect + random.normal(size=n_rows), treated, effect


def fit(X, y, treatment, *, n_trees=100, control=None, **arguments):
    return ff.CausalForest(n_trees, control=control, random_state=0).fit(X, y, treatment=treatment, **arguments)


@pytest.fixture(scope="module")
def fitted():
    X, y, treated, effect = draw(1500)
    return fit(X, y, treated, n_trees=200), X, y, treated, effect


def test_it_finds_the_effects_despite_confounding(fitted):
    forest, X, y, treated, effect = fitted
    assert y[treated].mean() - y[~treated].mean() > effect.mean() + 1.5
    assert np.abs(forest.oob_prediction_ - effect).mean() < 0.2
    for subset in (None, X["size"] > 0, np.flatnonzero(X["size"] < 0)):
        average = forest.average_effect(subset)
        low, high = average.interval(0.99)
        assert low < effect[slice(None) if subset is None else subset].mean() < high and 0.05 < average.std_error < 0.12
    X_new, _, _, effect_new = draw(300, seed=1)
    low, high = forest.predict_interval(X_new, 0.95).T
    assert ((low < effect_new) & (effect_new < high)).mean() > 0.9 and np.median(high - low) < 1.5
    assert forest.effect_spread_ == pytest.approx(effect.std(), abs=0.1)
    assert_allclose((low + high) / 2, forest.predict(X_new))
    assert "Do the effects differ? Yes" in str(forest.summary())


def test_an_effect_is_the_slope_over_the_rows_that_fill_its_leaves():
    (X, y, treated, _), weights = draw(200), 1.0 + np.arange(200) % 3
    forest = fit(X, y, treated, n_trees=80, sample_weight=weights)
    leaves, bags = forest.apply(X).T, ~is_left_out(forest, 200)
    halved, shares = _HalvedSampling(**ensemble_of(forest).origins[0].sampling.fields), []
    for number, (member, own) in enumerate(zip(forest, leaves, strict=True)):
        seed = member.random_state + number % 4
        splits, fills = halved.counts(seed) > 0, next(halved.leaf_weights([seed])) > 0
        assert_array_equal(splits ^ fills, bags[number])
        assert splits.sum() == fills.sum() == member.tree_.n_samples[0] == 50
        together = (own[:5, None] == own) & fills
        shares.append(weights * together / np.maximum(together.sum(axis=1, keepdims=True), 1))
    for row in range(5):
        for trees, found in [(slice(None), forest.predict(X)), (~bags[:, row], forest.oob_prediction_)]:
            root = np.sqrt(np.array(shares)[trees, row].sum(axis=0))
            slope = np.polyfit(forest.centring_["treatment"], forest.centring_["outcome"], 1, w=root)[0]
            assert found[row] == pytest.approx(slope)


def test_standard_errors_match_the_spread_over_tables():
    estimates, errors, rejections = [], [], 0
    for seed in range(25):
        random = np.random.default_rng(seed)
        X, treated = random.random((300, 2)), random.random(300) < 0.5
        forest = fit(X, X[:, 0] + treated + random.normal(size=300), treated, n_trees=80)
        (low, high), summary = forest.predict_interval([[0.5, 0.5]], 0.6827)[0], forest.summary()
        estimates.append([summary.average.estimate, (low + high) / 2])
        errors.append([summary.average.std_error, (high - low) / 2])
        rejections += summary.heterogeneity.p_value < 0.05
    of_average, of_row = np.mean(errors, axis=0) / np.sqrt(np.square(np.array(estimates) - 1).mean(axis=0))
    assert 0.75 < of_average < 1.3 and 0.8 < of_row < 2.2 and rejections <= 3


def test_a_continuous_treatment_has_its_effect_per_unit():
    random = np.random.default_rng(0)
    X = random.random((2000, 3))
    dose, effect = 50 + 20 * X[:, 0] + random.normal(0, 5 + 5 * X[:, 2]), np.where(X[:, 1] > 0.5, 0.3, 0.1)
    forest = fit(X, 5 * X[:, 0] + effect * (dose - 60) + random.normal(size=2000), dose)
    assert forest.arms_ is None and np.abs(forest.oob_prediction_ - effect).mean() < 0.02
    assert forest.average_effect().estimate == pytest.approx(effect.mean(), abs=0.015)


@pytest.mark.parametrize(
    ("arms", "control", "column"),
    [
        ((0, 1), None, list),
        ((1, 2), None, np.array),
        ((-0.5, 0.5), None, pl.Series),
        ((1, 0), 1, pd.Series),
        ((False, True), None, lambda values: pd.array(values, "boolean")),
        (("placebo", "drug"), None, pd.Categorical),
        (("No E-Mail", "Mens E-Mail"), None, lambda values: pd.Categorical(values, ["Mens E-Mail", "x", "No E-Mail"])),
        (("control", "treated"), None, pa.array),
        (("B", "A"), "B", lambda values: pd.DataFrame({"arm": values})),
    ],
)
def test_the_control_arm_sets_the_sign(arms, control, column):
    X, y, treated, _ = draw(100)
    forest = fit(X, y, column([arms[each] for each in treated.tolist()]), control=control, n_trees=60)
    assert forest.arms_ == arms
    assert_array_equal(forest.predict(X), fit(X, y, treated, n_trees=60).predict(X))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"treatment": [1] * 12}, "only one value"),
        ({"treatment": [0, 1] * 6, "sample_weight": [0, 1] * 6}, "only one value"),
        ({"treatment": [1] + [0] * 11}, "Only one row or group has the treatment 1"),
        ({"treatment": ["a", "b", "c"] * 4}, "3 arms"),
        ({"treatment": pd.Categorical([1, 2, 3] * 4)}, "3 arms"),
        ({"treatment": ["A", "B"] * 6}, "which is the control"),
        ({"treatment": ["A", "B"] * 6, "control": "C"}, "neither of the arms"),
        ({"treatment": [0, 1, 2] * 4, "control": 0}, "two arms"),
        ({"treatment": [0, 1, None] * 4}, "treatment is missing in row 2"),
        ({"treatment": [0, 1]}, "treatment has 2 rows"),
        ({"treatment": pd.date_range("2020", periods=12)}, "not dates"),
        ({"treatment": [0, 1] * 6, "propensity": [0.5, 1] * 6}, r"propensity must lie in \(0, 1\), but row 1"),
        ({"treatment": [0, 1] * 6, "propensity": 0}, r"propensity must lie in \(0, 1\)"),
        ({"treatment": [0, 1] * 6, "propensity": [0.5, np.nan] * 6}, "propensity is missing"),
        ({"treatment": [0, 1] * 6, "groups": [0, 1, 2] * 4}, "at least 4 rows or groups"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        fit(np.arange(12)[:, None], np.arange(12), **arguments)


@pytest.mark.parametrize("fraction", [0.1, 0.5])
def test_without_overlap_the_average_is_refused_until_it_is_restricted(fraction):
    random = np.random.default_rng(0)
    X = random.random((2000, 3))
    treated = (X[:, 0] > fraction) & (random.random(2000) < 0.5)
    forest = fit(X, X[:, 0] + treated + random.normal(size=2000), treated)
    with pytest.raises(ValueError, match=r"do not overlap.*subset=forest\.has_overlap_"):
        forest.average_effect()
    assert "refused" in str(forest.summary())
    assert (forest.has_overlap_ == (X[:, 0] > fraction)).mean() > 0.95
    assert forest.average_effect(forest.has_overlap_).estimate == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("treat", [lambda X: X[:, 0] > 0.5, lambda X: X[:, 0] + X[:, 1] > 1, lambda X: 3 * X[:, 0]])
def test_a_treatment_that_x_decides_has_no_average(treat):
    X = np.random.default_rng(0).random((1000, 3))
    with pytest.raises(ValueError, match="do not overlap"):
        fit(X, X[:, 2], treat(X)).average_effect()


def test_a_rare_treatment_is_no_lack_of_overlap():
    random = np.random.default_rng(0)
    X, treated = random.random((3000, 3)), random.random(3000) < 0.015
    low, high = fit(X, treated + random.normal(size=3000), treated).average_effect().interval(0.99)
    assert 0 < low < 1 < high


def test_a_tiny_arm_has_the_error_of_its_few_rows():
    X, y, rows = np.zeros((300, 1)), np.random.default_rng(0).normal(size=300), np.arange(300)
    average = fit(X, y, rows < 4).average_effect()
    assert 1 < average.std_error / np.hypot(stats.sem(y[:4]), stats.sem(y[4:])) < 1.4  # Welch gives the lower end.
    assert average.degrees_of_freedom == pytest.approx(3, abs=0.2)
    with pytest.raises(ValueError, match="only about 2 of these rows"):
        fit(X, y, rows < 2).average_effect()


def test_a_subset_cannot_be_one_arm_or_ambiguous(fitted):
    forest, _, _, treated, _ = fitted
    for subset, message in [(treated, "all treated"), (treated.astype(int), "distinct positions"), ([3], "two")]:
        with pytest.raises(ValueError, match=message):
            forest.average_effect(subset)


@pytest.mark.parametrize(("is_discrete", "groups"), [(False, None), (True, None), (False, np.arange(2000) // 5)])
def test_copies_of_rows_do_not_shrink_the_standard_error(is_discrete, groups):
    random = np.random.default_rng(0)
    X, y, treated = random.random((400, 3)).round(0 if is_discrete else 9), random.normal(size=400), np.arange(400) % 2
    summary = fit(*(each.repeat(5, axis=0) for each in (X, y, treated)), groups=groups).summary()
    assert summary.n_groups == 400 and summary.heterogeneity.p_value > 0.01
    assert summary.average.std_error == pytest.approx(0.1, rel=0.15)


def test_a_trial_that_assigns_clusters_has_the_error_of_their_means():
    random, groups = np.random.default_rng(0), np.arange(1200) // 20
    y, treated = random.normal(size=60)[groups] + random.normal(size=1200), groups % 2
    average = fit(random.random((1200, 2)), y, treated, groups=groups).average_effect()
    by_arm = y.reshape(30, 2, 20).mean(axis=2)
    assert average.std_error == pytest.approx(np.sqrt(by_arm.var(axis=0, ddof=1).sum() / 30), rel=0.1)
    assert average.degrees_of_freedom == pytest.approx(59, abs=2)


def test_weights_say_whom_the_average_is_for_and_their_scale_is_nothing(fitted):
    _, X, y, treated, effect = fitted
    weights = np.where(effect > 0, 9.0, 1.0) * (np.arange(1500) % 10 > 0)
    average = fit(X, y, treated, sample_weight=weights).average_effect()
    assert average.estimate == pytest.approx(np.average(effect, weights=weights), abs=2.5 * average.std_error)
    other = fit(X, np.where(weights > 0, y, 1e6), treated, sample_weight=weights * 2.0**-200).average_effect()
    assert other == average


def test_a_known_propensity_is_enough_without_a_model_of_the_outcome(fitted):
    _, X, y, treated, effect = fitted
    known = np.where(X["gap"] > 0, 0.75, 0.25)
    forest = ff.CausalForest(100, center=False, random_state=0).fit(X, y, treatment=treated, propensity=known)
    assert_array_equal(forest.propensity_, known)
    low, high = forest.average_effect().interval(0.99)
    assert low < effect.mean() < high < low + 1


def test_importance_and_dependence_are_those_of_the_effect(fitted):
    forest, X, y, _, _ = fitted
    assert forest.feature_importances_[0] > 0.6 and forest.feature_importances_.sum() == pytest.approx(1)
    importance = ff.oob_permutation_importance(forest, X, y, random_state=0)
    assert importance.importances_mean[0] > 0.2 and np.abs(importance.importances_mean[1:]).max() < 0.02
    dependence = ff.partial_dependence(forest, X[:50], "size", grid=[-1, 1])
    assert_allclose(
        dependence.individual.T, [forest.predict(X[:50].assign(size=value)) for value in (-1, 1)], atol=1e-9
    )


def test_every_answer_is_the_same_after_storage_and_on_threads(fitted, capsys):
    forest, X, y, treated, _ = fitted
    ff.save(forest, file := io.BytesIO())
    file.seek(0)
    threaded = ff.CausalForest(200, random_state=0, n_jobs=2, verbose=1).fit(X, y, treatment=treated)
    assert "200/200" in capsys.readouterr().err
    for other in (ff.load(file), pickle.loads(pickle.dumps(forest)), threaded):
        assert_array_equal(other.predict_interval(X[:20]), forest.predict_interval(X[:20]))
        assert_array_equal(other.predict(X[:1]), forest.predict(X)[:1])
        assert other.average_effect() == forest.average_effect() and str(other.summary()) == str(forest.summary())


def test_a_sparse_table_learns():
    X = sparse.random_array((400, 400), density=0.02, format="lil", random_state=0)
    X[:200, 0], treated = 1, np.arange(400) % 2
    forest = fit(X.tocsr(), treated * (np.arange(400) < 200), treated, n_trees=60)
    assert_array_equal(forest.predict(X.tocsr()[[0, -1]]).round(), [1, 0])


def test_intervals_need_honest_trees(fitted):
    _, X, y, treated, _ = fitted
    with pytest.raises(ValueError, match="honest=True"):
        ff.CausalForest(30, honest=False, random_state=0).fit(X, y, treatment=treated).predict_interval(X)
