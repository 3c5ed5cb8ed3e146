"""Boosted forests: they beat the plain forest where they can, and are never clearly worse."""

import copy
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn.base import is_classifier
from sklearn.datasets import make_friedman1
from sklearn.metrics import log_loss, r2_score
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import fastforest as ff
from fastforest.data import training

CLASSIFIER, REGRESSOR = KINDS = ff.BoostedForestClassifier, ff.BoostedForestRegressor
TASKS = {"numbers": None, "two classes": [0.0], "three classes": [-0.7, 0.7]}  # where the amounts are cut
each_task = pytest.mark.parametrize("task", TASKS)


def draw(task, n_rows=400, seed=0):
    """A raw frame, with text and gaps, and its targets. The column `noise` means nothing."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=["a", "b", "c", "noise"])
    X["colour"] = rng.choice(["red", "green", "blue"], n_rows)
    amounts = (X["a"] + X["b"] * X["c"] / 2 + (X["colour"] == "red") + rng.normal(size=n_rows) / 5).to_numpy()
    X.loc[::9, "c"] = np.nan
    return X, amounts if task == "numbers" else np.array(["x", "y", "z"])[np.digitize(amounts, TASKS[task])]


def boosted(task, n_trees=30, **parameters):
    return (REGRESSOR if task == "numbers" else CLASSIFIER)(n_trees, **{"random_state": 0} | parameters)


def answer(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def loss(model, X, y):
    return log_loss(y, model.predict_proba(X)) if is_classifier(model) else np.mean((model.predict(X) - y) ** 2)


def expected_failures(estimator):
    reason = "a sample of weighted rows is not a sample of repeated rows"
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@parametrize_with_checks([kind(8) for kind in KINDS], expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", KINDS)
def test_column_names_are_checked_in_scikit_learns_words(kind):
    check_dataframe_column_names_consistency(kind.__name__, kind(8))


def test_stages_remove_much_of_a_forests_error():
    X, y = make_friedman1(3000, noise=0.5, random_state=0)
    models = [
        ff.RandomForestRegressor(40, random_state=0),
        boosted("numbers", 40, max_stages=1),
        boosted("numbers", 40),
    ]
    plain, blended, staged = (loss(model.fit(X[:1500], y[:1500]), X[1500:], y[1500:]) for model in models)
    assert staged < 0.75 * blended < 0.75 * plain
    assert models[1].n_stages_ == 1 < models[2].n_stages_
    assert models[2].oob_score_ == pytest.approx(r2_score(y[1500:], models[2].predict(X[1500:])), abs=0.03)


@pytest.mark.parametrize("task", ["two classes", "three classes"])
def test_probabilities_beat_a_calibrated_forests(task):
    data, held_out = draw(task, 2000), draw(task, 3000, seed=1)
    plain = ff.RandomForestClassifier(40, calibrate=True, random_state=0).fit(*data)
    model = boosted(task, 40).fit(*data)
    assert loss(model, *held_out) < 0.99 * loss(plain, *held_out)
    assert_array_equal(model.predict(held_out[0]), model.classes_[model.predict_proba(held_out[0]).argmax(axis=1)])


@each_task
def test_pure_noise_gets_about_the_constant_answer(task):
    X, y = draw(task, 1000)[0], draw(task, 1000, seed=1)[1]
    model = boosted(task).fit(X, y)
    constant = y.mean() if task == "numbers" else np.unique(y, return_counts=True)[1] / len(y)
    assert np.abs(answer(model, draw(task, seed=2)[0]) - constant).mean() < 0.05
    assert model.n_stages_ <= 2


@pytest.mark.parametrize("n_trees", [1, 3, 10])
@pytest.mark.parametrize("task", ["numbers", "three classes"])
def test_rows_that_every_tree_drew_do_not_mislead_the_blend(task, n_trees):
    data, held_out = draw(task, 1000), draw(task, 1000, seed=1)
    model = boosted(task, n_trees).fit(*data)
    plain = (ff.RandomForestRegressor if task == "numbers" else ff.RandomForestClassifier)(n_trees, random_state=0)
    assert loss(model, *held_out) < loss(plain.fit(*data), *held_out)
    assert model.oob_score_ < model.score(*held_out) + 0.05


@each_task
def test_the_answer_is_the_documented_sum_of_the_forests(task):
    model, X = boosted(task).fit(*draw(task, 2500)), draw(task, 50, seed=1)[0]
    scores = np.tile(model.biases_, (len(X), 1))
    for weight, forest in zip(model.weights_, model.forests_, strict=True):
        term = np.log(forest.predict_proba(X) + 0.01) if is_classifier(forest) else forest.predict(X).reshape(50, -1)
        scores += weight * (np.c_[-term, term] if term.shape[1] < scores.shape[1] else term)
    assert model.n_stages_ > 1 and model.weights_.min() >= 0
    assert_allclose(answer(model, X), scores[:, 0] if task == "numbers" else softmax(scores, axis=1), atol=1e-12)


@each_task
def test_every_path_gives_the_same_bits(task, tmp_path):
    X, y = draw(task, 700)
    options = {"sample_weight": 1.0 + np.arange(700) % 3, "groups": np.arange(700) // 2}
    model = boosted(task).fit(X, y, **options)
    ff.save(model, tmp_path / "model.ff")
    others = [
        ff.load(tmp_path / "model.ff"),
        pickle.loads(pickle.dumps(model)),
        boosted(task, n_jobs=2).fit(X, y, **options),
        boosted(task).fit(X.to_dict("records"), y, **options),
    ]
    for other in others:
        assert_array_equal(answer(other, X), answer(model, X))
    assert_array_equal([answer(model, row)[0] for row in X[:10].to_dict("records")], answer(model, X[:10]))


def test_processes_grow_the_same_model():
    X, y = draw("numbers")
    with joblib.parallel_config(backend="loky"):
        model = boosted("numbers", 10, n_jobs=2).fit(X, y)
    assert_array_equal(model.predict(X), boosted("numbers", 10).fit(X, y).predict(X))


@each_task
def test_the_targets_of_rows_without_weight_do_not_count(task):
    X, y = draw(task)
    weights = np.arange(len(y)) % 4
    other = np.where(weights > 0, y, 1e6 if task == "numbers" else "x")
    first, second = (boosted(task).fit(X, targets, weights) for targets in (y, other))
    assert_allclose(answer(first, X), answer(second, X), atol=1e-9)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_weights_are_part_of_the_frequencies(scale):
    X, y = np.zeros((1000, 1)), np.arange(1000) % 2
    weights = scale * (1 + 2 * y)
    assert_allclose(CLASSIFIER(20, random_state=0).fit(X, y, weights).predict_proba(X[:1]), [[0.25, 0.75]], atol=0.01)
    assert_allclose(REGRESSOR(20, random_state=0).fit(X, y, weights).predict(X[:1]), [0.75], atol=0.01)


@pytest.mark.parametrize(("scale", "shift"), [(1e-80, 0), (1e80, 0), (1, 1e7)])
def test_the_unit_of_the_target_does_not_matter(scale, shift):
    X, y = draw("numbers")
    expected = boosted("numbers").fit(X, y).oob_score_
    assert boosted("numbers").fit(X, y * scale + shift).oob_score_ == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("kind", KINDS)
def test_groups_keep_twins_from_passing_for_a_signal(kind):
    rng = np.random.default_rng(0)
    X, y, groups = (each.repeat(5, axis=0) for each in (rng.random((200, 3)), rng.integers(0, 2, 200), np.arange(200)))
    new = rng.random((300, 3))
    honest, fooled = (kind(30, random_state=0).fit(X, y, groups=each) for each in (groups, range(1000)))
    assert answer(honest, new).std() < 0.1 and answer(fooled, new).std() > 0.2
    assert honest.oob_score_ < 0.65 and fooled.oob_score_ > 0.9


@pytest.mark.parametrize("n_classes", [1, 2, 5, 40])
def test_no_probability_is_0_even_where_no_row_is_wrong(n_classes):
    y = np.arange(1200) % n_classes
    model = CLASSIFIER(15, random_state=0).fit(y[:, None], y)
    shares = model.predict_proba(y[:, None])
    assert 0 < shares.min() <= shares.max() < 1 and shares[np.arange(1200), y].min() > 0.95
    assert_allclose(shares.sum(axis=1), 1, rtol=1e-14)


@pytest.mark.parametrize("y", [np.full(100, 3.0), np.arange(100) // 50 * 1e-95], ids=["constant", "tiny steps"])
def test_targets_that_leave_no_residual(y):
    assert_allclose(REGRESSOR(15, random_state=0).fit(y[:, None], y).predict(y[:, None]), y, atol=1e-6 * y.max())


def test_a_sparse_table():
    X = sparse.random_array((600, 300), density=0.02, format="csr", random_state=0)
    y = X[:, :20].sum(axis=1)
    model = boosted("numbers", 15).fit(X, y)
    assert model.oob_score_ > 0.5
    assert_array_equal(model.predict(X), model.predict(X.toarray()))


def test_the_table_is_ranked_once(monkeypatch):
    calls, rank = [], training.rank_columns
    monkeypatch.setattr(training, "rank_columns", lambda *arguments: calls.append(1) or rank(*arguments))
    assert boosted("numbers").fit(*draw("numbers")).n_stages_ > 1 == len(calls)


def test_one_bar_counts_the_forests(capsys):
    boosted("numbers", 10, verbose=1).fit(*draw("numbers"))
    shown = capsys.readouterr().err
    assert "100%" in shown and "forest" in shown and shown.count("\n") == 1


def test_a_refused_fit_names_its_cause_and_changes_nothing():
    X, y = draw("numbers")
    model = boosted("numbers", 10).fit(X, y)
    expected = model.predict(X)
    with pytest.raises(ValueError, match="takes one output"):
        model.fit(X, np.c_[y, y])
    with pytest.raises(ValueError, match="at least two rows, or two groups"):
        model.fit(X, y, groups=np.zeros(len(y)))
    with pytest.raises(ValueError, match="'max_stages' parameter"):
        model.set_params(max_stages=0).fit(X, y)
    assert_array_equal(model.predict(X), expected)


def test_parts_that_do_not_fit_are_refused():
    X, y = draw("numbers")
    model = boosted("numbers", 10).fit(X, y)
    shorter, mixed = copy.copy(model), copy.copy(model)
    shorter.forests_ = model.forests_[1:]
    mixed.forests_ = [ff.RandomForestRegressor(2).fit(X[["a"]], y), *model.forests_[1:]]
    with pytest.raises(ValueError, match="do not fit its forests"):
        shorter.predict(X)
    with pytest.raises(ValueError, match="fitted on other columns"):
        mixed.predict(X)
