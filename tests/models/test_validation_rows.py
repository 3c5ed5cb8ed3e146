"""`X_val`, `y_val` and `sample_weight_val`: calibration, intervals and a boosted forest's choices come from them."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

import fastforest as ff

MODELS = [
    ff.RandomForestClassifier(30, calibrate=True, random_state=0),
    ff.ExtraTreesClassifier(30, calibrate=True, random_state=0),  # Extra trees have bootstrap=False.
    ff.RandomForestRegressor(30, keep_targets=True, random_state=0),
    ff.ExtraTreesRegressor(30, keep_targets=True, random_state=0),
    ff.BoostedForestClassifier(20, random_state=0),
    ff.BoostedForestRegressor(20, random_state=0),
]


def each_of(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: type(model).__name__)


def draw(model, n_rows, seed, shift=0.0, noise=1.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"size": rng.normal(size=n_rows), "colour": rng.choice(["red", "blue", None], n_rows)})
    y = (X["size"] + (X["colour"] == "red")).to_numpy(float) + shift + rng.normal(0, noise, n_rows)
    return X, np.where(y > 0, "yes", "no") if is_classifier(model) else y


def fit(model, X_val, y_val, **more):
    return clone(model).fit(*draw(model, 600, 0), X_val=X_val, y_val=y_val, **more)


def answers(model, X):
    return getattr(model, "predict_interval", getattr(model, "predict_proba", model.predict))(X)


@each_of([*MODELS[:2], MODELS[4]])
def test_probabilities_follow_the_validation_rows(model):
    X, y = draw(model, 4000, 2, shift=-1.5)
    fitted = fit(model, *draw(model, 1500, 1, shift=-1.5))
    assert fitted.predict_proba(X)[:, 1].mean() == pytest.approx((y == "yes").mean(), abs=0.03)
    unshifted = fit(model, *draw(model, 1500, 1))
    assert log_loss(y, fitted.predict_proba(X)) < 0.7 * log_loss(y, unshifted.predict_proba(X))


@each_of(MODELS[2:4])
def test_intervals_cover_rows_like_the_validation_rows(model):
    X, y = draw(model, 4000, 2, noise=3)
    lower, upper = fit(model, *draw(model, 2000, 1, noise=3)).predict_interval(X, 0.8).T
    assert ((lower <= y) & (y <= upper)).mean() == pytest.approx(0.8, abs=0.03)


def test_a_boosted_forest_takes_its_bias_weights_and_stages_from_them():
    X = np.random.default_rng(0).random((2400, 4))
    y, model = 4 * X[:, 0] * X[:, 1] + np.sin(6 * X[:, 2]), MODELS[5]
    like, shifted, opposed = (
        clone(model).fit(X[:1200], y[:1200], X_val=X[1200:], y_val=each) for each in (y[1200:], y[1200:] + 5, -y[1200:])
    )
    assert like.n_stages_ > 1 and like.oob_score_ == pytest.approx(like.score(X[1200:], y[1200:]), abs=0.02)
    assert (shifted.predict(X) - y).mean() == pytest.approx(5, abs=0.05)
    assert opposed.n_stages_ == 1 and np.std(opposed.predict(X)) < 0.05 * np.std(y)


@each_of(MODELS[:4])
def test_no_tree_grows_on_them(model):
    X, y = draw(model, 200, 1)
    plain = clone(model).set_params(**{"calibrate" if is_classifier(model) else "keep_targets": False})
    assert_array_equal(fit(model, X, y).predict_each(X), fit(plain, None, None).predict_each(X))


@each_of(MODELS)
def test_their_weights_count_and_the_scale_does_not(model):
    (X, y), (_, junk) = draw(model, 600, 1), draw(model, 600, 2, shift=9)
    weights = np.where(np.arange(600) < 300, 1.0 + (X["size"] > 0), 0)
    expected = answers(fit(model, X[:300], y[:300], sample_weight_val=weights[:300]), X)
    for scale in (2.0**-600, 1e9):
        fitted = fit(model, X, np.where(weights > 0, y, junk), sample_weight_val=scale * weights)
        assert_allclose(answers(fitted, X), expected, rtol=1e-9)
    is_heavy = y[:300] == "yes" if is_classifier(model) else y[:300] > 2
    tilted = fit(model, X[:300], y[:300], sample_weight_val=1 + 20.0 * is_heavy)
    assert np.abs(answers(tilted, X) - expected).mean() > 0.1


@each_of(MODELS)
def test_every_path_gives_the_same_bits(model, tmp_path):
    X, y = draw(model, 200, 1)
    fitted = fit(model, X, y)
    ff.save(fitted, tmp_path / "model.ff")
    with sklearn.config_context(enable_metadata_routing=True):
        steps = [("same", FunctionTransformer()), ("model", clone(model).set_fit_request(X_val=True, y_val=True))]
        routed = Pipeline(steps, transform_input=["X_val"]).fit(*draw(model, 600, 0), X_val=X, y_val=y)[-1]
    others = [
        ff.load(tmp_path / "model.ff"),
        pickle.loads(pickle.dumps(fitted)),
        fit(clone(model).set_params(n_jobs=2), X.to_dict("records"), y.tolist()),
        routed,
    ]
    for other in others:
        assert_array_equal(answers(other, X), answers(fitted, X))


@each_of(MODELS[::2])
def test_they_may_be_sparse(model):
    X, y = draw(model, 400, 0)
    X = X[["size"]].to_numpy()
    dense, other = (
        clone(model).fit(X[:200], y[:200], X_val=each, y_val=y[200:]) for each in (X[200:], sparse.csc_array(X[200:]))
    )
    assert_array_equal(answers(other, X), answers(dense, X))


@each_of(MODELS)
def test_bad_rows_get_a_clear_error_and_the_model_stays(model):
    X, y = draw(model, 100, 1)
    fitted = fit(model, X, y)
    before = answers(fitted, X)
    cases = [
        ({"X_val": X}, "y_val is None"),
        ({"y_val": y}, "X_val is None"),
        ({"sample_weight_val": np.ones(100)}, "sample_weight_val .* needs X_val and y_val"),
        ({"X_val": X[["colour"]], "y_val": y}, "(?s)validation rows.*size"),
        ({"X_val": X.assign(size=np.inf), "y_val": y}, "validation rows.*infinit"),
        ({"X_val": X, "y_val": y[:50]}, "validation rows.*50"),
        ({"X_val": X[:0], "y_val": y[:0]}, "validation rows"),
        ({"X_val": X, "y_val": np.c_[y, y]}, "validation rows.*output"),
        ({"X_val": X, "y_val": [None, *y[1:]]}, "validation rows|y_val"),
        ({"X_val": X, "y_val": y, "sample_weight_val": np.zeros(100)}, "validation rows.*weight"),
        ({"X_val": X, "y_val": y, "sample_weight_val": -np.ones(100)}, "validation rows.*weight"),
    ]
    if is_classifier(model):
        cases += [
            ({"X_val": X, "y_val": [*y[1:], "maybe"]}, "y_val has the class 'maybe', which y lacks"),
            ({"X_val": X, "y_val": ["yes"] * 100}, "y_val needs rows of at least two classes"),
        ]
    for arguments, message in cases:
        with pytest.raises(ValueError, match=message):
            fitted.fit(*draw(model, 200, 3), **arguments)
    assert_array_equal(answers(fitted, X), before)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ff.RandomForestClassifier(oob_score=True), "X_val and y_val .* need calibrate=True"),
        (ff.ExtraTreesRegressor(), "X_val and y_val .* need keep_targets=True"),
        (ff.RandomForestRegressor(keep_targets=True, monotonic_cst=[1, 0]), "X_val and y_val .* monotonic_cst"),
    ],
)
def test_rows_that_the_fit_would_not_use_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        fit(model, *draw(model, 50, 1))


@each_of([MODELS[0], MODELS[4]])
def test_a_class_that_they_lack_is_still_predicted(model):
    X = np.random.default_rng(0).random((900, 2))
    y = (3 * X[:, 0]).astype(int)
    rows = 600 + np.flatnonzero(y[600:] != 1)
    assert clone(model).fit(X[:600], y[:600], X_val=X[rows], y_val=y[rows]).score(X[600:], y[600:]) > 0.95


def test_out_of_bag_probabilities_go_through_the_map_of_the_validation_rows():
    model = MODELS[0]
    X, y = draw(model, 1000, 1, shift=-1.5)
    fitted = fit(clone(model).set_params(oob_score=True), X, y)
    assert_array_equal(fitted.predict_proba(X), fit(model, X, y).predict_proba(X))
    assert fitted.oob_decision_function_[:, 1].mean() == pytest.approx((y == "yes").mean(), abs=0.04)


@each_of(MODELS[:4])
def test_a_warm_start_calibrates_on_new_rows_without_new_trees(model):
    X, y = draw(model, 300, 2, shift=1)
    fitted = fit(clone(model).set_params(warm_start=True), *draw(model, 300, 1))
    with pytest.warns(UserWarning, match="does not fit new trees"):
        fitted.fit(*draw(model, 600, 0), X_val=X, y_val=y)
    assert_array_equal(answers(fitted, X), answers(fit(model, X, y), X))
