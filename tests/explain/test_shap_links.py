"""SHAP values through the logarithms and the softmax of a boosted classifier or a calibrated forest."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastforest as ff

X = np.random.default_rng(0).normal(size=(500, 4)) * [1, 1, 1, 0]
SIGNAL = 2 * X[:, 0] + X[:, 1] + np.random.default_rng(1).normal(size=500) / 2
LABELS = {2: np.where(SIGNAL > 0, "yes", "no"), 3: np.digitize(SIGNAL, [-1, 1])}


def boosted(n_classes):
    return ff.BoostedForestClassifier(random_state=0).fit(X, LABELS[n_classes])


def explain_and_add_up(model, rows):
    result = ff.shap_values(model, rows)
    assert_allclose(result.values.sum(axis=1) + result.base_values, model.predict_proba(rows), atol=1e-10)
    assert_allclose(result.values.sum(axis=2), 0, atol=1e-10)
    return result


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_boosted_classifier_adds_up_to_its_probabilities(n_classes):
    model = boosted(n_classes)
    result = explain_and_add_up(model, X[:40])
    assert result.output_names == list(map(str, model.classes_))
    assert np.argsort(-np.abs(result.values).mean(axis=(0, 2))).tolist() == [0, 1, 2, 3]
    assert not result.values[:, 3].any()
    assert np.corrcoef(result.values[:, 0, -1], X[:40, 0])[0, 1] > 0.7
    assert_array_equal(ff.shap_values(model.set_params(n_jobs=2), sparse.csr_array(X[:40])).values, result.values)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("weight", [0.0, 0.5, 20.0])
def test_every_forest_counts_by_its_weight(n_classes, weight):
    model = boosted(n_classes)
    assert len(model.forests_) > 1
    model.weights_ = np.full(len(model.forests_), weight)
    assert explain_and_add_up(model, X[:40]).values.any() == bool(weight)


def test_a_calibrated_forest_adds_up_where_its_probabilities_are_clipped():
    forest = ff.RandomForestClassifier(30, calibrate=True, random_state=0).fit(X, LABELS[3])
    forest.calibration_ = {**forest.calibration_, "weights": np.array([8.0, 8.0])}
    assert forest.predict_proba(X[:40]).min() == 1e-15
    explain_and_add_up(forest, X[:40])


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_a_boosted_model_of_counts_adds_up(loss):
    counts = np.random.default_rng(2).poisson(np.exp(SIGNAL / 2) * (X[:, 0] > 0))
    model = ff.BoostedForestRegressor(20, loss=loss, random_state=0).fit(X, counts)
    model.biases_ -= 0.1  # Some sums are then below 0.
    result, predicted = ff.shap_values(model, X), model.predict(X)
    assert_allclose(result.values.sum(axis=1) + result.base_values, predicted, atol=1e-10)
    assert np.abs(result.values).mean(axis=0).argmax() == 0
    if loss == "poisson":
        with pytest.raises(ValueError, match="shap_interaction_values cannot take this BoostedForestRegressor"):
            ff.shap_interaction_values(model, X)
    else:
        assert 0 < np.mean(predicted == 0) < 1
        assert_allclose(ff.shap_interaction_values(model, X).values.sum(axis=2), result.values, atol=1e-10)
