"""`calibrate=True`: its shares are real frequencies, and nothing disagrees with them in silence."""

import copy
import pickle

import dask.array as da
import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.metrics import log_loss

import fastforest as ff
from fastforest.predict.links import OFFSETS


def draw(n_rows, biases, seed=0):
    """Rows, labels, and the chances from which the labels were drawn."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    chances = softmax(1.5 * X[:, : len(biases)] + biases, axis=1)
    return X, (chances.cumsum(axis=1) < rng.random((n_rows, 1))).sum(axis=1), chances


def forest(n_trees=60, **parameters):
    return ff.RandomForestClassifier(n_trees, **{"calibrate": True, "random_state": 0} | parameters)


@pytest.fixture
def fitted():
    X, y, _ = draw(300, [0, 0, -1])
    return forest(20, stratify="balanced", min_samples_leaf=3).fit(X, y), X, y


@pytest.mark.parametrize("biases", [[0, 0], [0, -1, 1, 0]], ids=["two", "four"])
@pytest.mark.parametrize("kind", [ff.RandomForestClassifier, ff.ExtraTreesClassifier])
def test_shares_come_closer_to_the_true_chances_and_the_trees_stay(kind, biases):
    (X, y, _), (X_test, _, chances) = draw(3000, biases), draw(2000, biases, seed=1)
    options = {"max_depth": 3, "bootstrap": True, "random_state": 0}
    plain, calibrated = (kind(60, calibrate=calibrate, **options).fit(X, y) for calibrate in (False, True))
    errors = [np.abs(model.predict_proba(X_test) - chances).mean() for model in (plain, calibrated)]
    assert errors[1] < 0.8 * errors[0]
    assert_array_equal(calibrated.set_params(calibrate=False).predict_proba(X_test), plain.predict_proba(X_test))


def test_no_map_of_its_form_has_a_clearly_lower_out_of_bag_loss():
    X, y, _ = draw(2000, [0, -2, 1])
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    options = {"oob_score": True, "replace": False}
    logs = np.log(forest(calibrate=False, **options).fit(X, y, weights).oob_decision_function_[:, :, None] + OFFSETS)

    def loss(values):
        return -np.average(log_softmax(logs @ values[:2] + values[2:], axis=1)[np.arange(len(y)), y], weights=weights)

    least = minimize(loss, np.ones(5), bounds=[(0, None)] * 2 + [(None, None)] * 3).fun
    found = log_loss(y, forest(**options).fit(X, y, weights).oob_decision_function_, sample_weight=weights)
    assert least - 1e-6 < found < least + 5e-4


@pytest.mark.parametrize(
    "biases, balancing",
    [
        ([0, -5], {"stratify": "balanced"}),
        ([0, -5], {"class_weight": "balanced_subsample"}),
        ([0, -1.5], {"class_weight": "balanced"}),
        ([0, -2, -4], {"stratify": "balanced"}),
        ([0, -2, -4], {"class_weight": {0: 1, 1: 3, 2: 20}, "replace": False}),
    ],
)
def test_the_shift_from_balancing_is_undone(biases, balancing):
    (X, y, _), X_test = draw(4000, biases), draw(8000, biases, seed=1)[0]
    model, frequencies = forest(100, min_samples_leaf=20, **balancing).fit(X, y), np.bincount(y) / len(y)
    assert_allclose(model.predict_proba(X_test).mean(axis=0), frequencies, rtol=0.12)
    assert model.set_params(calibrate=False).predict_proba(X_test)[:, -1].mean() > 1.3 * frequencies[-1]


def test_sample_weights_are_part_of_the_real_frequencies():
    X, y = np.zeros((1000, 1)), np.arange(1000) % 2
    shares = forest(stratify="balanced").fit(X, y, np.where(y, 3e-200, 1e-200)).predict_proba(X[:1])
    assert_allclose(shares, [[0.25, 0.75]], atol=0.01)


def test_groups_keep_twins_from_making_the_forest_look_sure():
    rng = np.random.default_rng(0)
    X, y, groups = (each.repeat(5, axis=0) for each in (rng.random((200, 3)), rng.integers(0, 2, 200), np.arange(200)))
    new = rng.random((300, 3))
    assert forest().fit(X, y, groups=groups).predict_proba(new)[:, 1].std() < 0.12
    assert forest().fit(X, y).predict_proba(new)[:, 1].std() < 0.12
    assert forest().fit(X, y, groups=np.arange(1000)).predict_proba(new)[:, 1].std() > 0.25


@pytest.mark.parametrize("n_classes", [2, 30])
def test_no_share_is_0_or_1_even_where_no_row_is_wrong(n_classes):
    y = np.arange(3000) % n_classes
    shares = forest(20).fit(y[:, None], y).predict_proba(y[:, None])
    assert shares.min() > 0 and 0.99 < shares.max() < 1
    assert_allclose(shares.sum(axis=1), 1, rtol=1e-14)


def test_a_monotonic_constraint_survives():
    X, y, _ = draw(500, [0, 0])
    line = np.linspace(-3, 3, 200)[:, None] * [0, 1, 0, 0, 0]
    assert np.diff(forest(monotonic_cst=[0, 1, 0, 0, 0]).fit(X, y).predict_proba(line)[:, 1]).min() >= -1e-15


def test_predict_and_the_out_of_bag_figures_follow_the_map():
    X, y, _ = draw(600, [0, -3])
    model = forest(stratify="balanced", oob_score=True).fit(X, y)
    assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))
    assert (model.predict(X) != model.predict_votes(X).argmax(axis=1)).any()
    assert model.oob_score_ == np.mean(model.oob_decision_function_.argmax(axis=1) == y)
    assert model.oob_decision_function_[:, 1].mean() == pytest.approx(y.mean(), rel=0.02)


def test_every_path_gives_the_same_bits(fitted, tmp_path):
    model, X, y = fitted
    expected = model.predict_proba(X)
    ff.save(model, tmp_path / "model.ff")
    warm = copy.copy(model).set_params(n_estimators=10, calibrate=False).fit(X, y)
    others = [
        ff.load(tmp_path / "model.ff"),
        pickle.loads(pickle.dumps(model)),
        copy.copy(model).set_params(n_jobs=2).fit(sparse.csr_array(X), y),
        warm.set_params(n_estimators=20, warm_start=True, calibrate=True).fit(X, y),
    ]
    for other in others:
        assert_array_equal(other.predict_proba(X), expected)
    assert_array_equal([model.predict_proba(row[None])[0] for row in X[:20]], expected[:20])
    assert_array_equal(ff.dask.predict_proba(model, da.from_array(X, (100, 5))), expected)


def test_onnx_holds_the_map_and_to_sklearn_refuses_it(fitted):
    model, X, _ = fitted
    labels, shares = onnxruntime.InferenceSession(ff.to_onnx(model).SerializeToString()).run(None, {"X": X})
    assert_array_equal(labels, model.predict(X))
    assert_allclose(shares, model.predict_proba(X), rtol=1e-12)
    with pytest.raises(ValueError, match="to_sklearn cannot hold the map of calibrate=True"):
        ff.to_sklearn(model)
    assert ff.to_sklearn(copy.copy(model).set_params(calibrate=False, voting="soft"))


def test_partial_dependence_and_the_search_apply_the_map(fitted):
    model, X, y = fitted
    curves = ff.partial_dependence(model, X, 0, grid=[-1.0, 0.5]).individual
    assert_allclose(curves[:, 1], model.predict_proba(np.c_[np.full(len(X), 0.5), X[:, 1:]]), atol=1e-12)
    for scoring in ("neg_log_loss", "accuracy"):
        grid = {"calibrate": [False, True], "n_estimators": [20, 30]}
        results = ff.OOBSearch(model, grid, scoring=scoring).fit(X, y).cv_results_
        fits = [copy.copy(model).set_params(oob_score=scoring, **each).fit(X, y) for each in results["params"]]
        assert_allclose(results["mean_test_score"], [each.oob_score_ for each in fits])


def test_the_tools_that_look_at_the_trees_ignore_the_map(fitted):
    model, X, y = fitted
    tools = [
        lambda each: each.predict_votes(X),
        lambda each: each.predict_each(X),
        lambda each: ff.oob_curve(each, X, y).margins,
        lambda each: ff.oob_permutation_importance(each, X, y, random_state=0).importances,
        lambda each: ff.BorutaSelector(each, max_iter=3, random_state=0).fit(X, y).get_support(),
    ]
    for tool in tools:
        assert_array_equal(tool(model), tool(copy.copy(model).set_params(calibrate=False)))


def test_a_map_never_serves_other_trees(fitted):
    model, X, y = fitted
    plain, other = copy.copy(model).set_params(calibrate=False), forest(5, calibrate=False, random_state=1).fit(X, y)
    for call in (lambda: ff.merge([other, model]), lambda: ff.subforest(model, slice(3))):
        with pytest.raises(ValueError, match="cannot hold the map.*warm_start=True"):
            call()
    merged, part = ff.merge([plain, other]), ff.subforest(plain, slice(3))
    with pytest.warns(UserWarning, match="does not fit new trees"):
        again = copy.copy(merged).set_params(warm_start=True, calibrate=True).fit(X, y)
    assert again.predict_proba(X).min() > 0
    assert merged.predict_proba(X).min() == part.predict_proba(X).min() == 0
    model.predict(X)
    model.estimators_ = model.estimators_[:5]
    for stale in (model, pickle.loads(pickle.dumps(model)), merged.set_params(calibrate=True)):
        for call in (stale.predict, stale.predict_proba):
            with pytest.raises(ValueError, match="Fit it again, or set calibrate=False"):
                call(X)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        assert model.set_params(n_estimators=5, warm_start=True).fit(X, y).predict_proba(X).min() > 0


def test_a_map_of_the_wrong_shape_is_refused(fitted):
    model, X, _ = fitted
    model.calibration_ = model.calibration_ | {"biases": np.zeros(1)}
    with pytest.raises(ValueError, match="does not fit its classes"):
        model.predict(X)


def test_a_class_that_every_tree_draws_is_calibrated_to_its_frequency():
    X, y, _ = draw(1000, [0, -1])
    probabilities = forest(stratify="proportional").fit(X, [2, *y[1:]]).predict_proba(draw(1000, [0, -1], 1)[0])
    assert 0 < probabilities[:, 2].mean() < 0.005


def test_what_cannot_be_calibrated_is_refused_by_name():
    X, y, _ = draw(1000, [0, -5])
    with pytest.raises(ValueError, match="needs bootstrap=True"):
        ff.ExtraTreesClassifier(calibrate=True).fit(X, y)
    with pytest.raises(ValueError, match="needs one output"):
        forest().fit(X, np.c_[y, y])
    with pytest.raises(ValueError, match="other data, set calibrate=False"):
        forest(5, warm_start=True).fit(X, y).set_params(n_estimators=9).fit(-X, y)
    with pytest.raises(ValueError, match="calibrate=True is not available on Dask"):
        ff.dask.fit(forest(), da.from_array(X), y)
