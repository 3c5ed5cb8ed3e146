"""What `evaluate` adds for rare classes and for counts, and labels that it must refuse."""

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.svm import LinearSVC

import fastforest as ff
from fastforest.evaluation import probability_scores

RANDOM = np.random.RandomState(0)
X = RANDOM.normal(size=(600, 2))
SIGNAL = X[:, 0] + RANDOM.normal(size=600)
WEIGHTS = RANDOM.randint(0, 4, 300) / 3


def fit(y, **parameters):
    return ff.RandomForestClassifier(5, random_state=0, **parameters).fit(X[:300], y[:300])


def in_classes(n_classes):
    return np.argsort(np.argsort(SIGNAL)) * n_classes // 600


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("min_samples_leaf", [1, 10])
@pytest.mark.parametrize("n_classes", [2, 3, 20])
def test_average_precision_is_that_of_scikit_learn(n_classes, min_samples_leaf, weights, monkeypatch):
    monkeypatch.setattr(probability_scores, "CELLS_IN_A_BLOCK", 2000)
    y = in_classes(n_classes)
    model = fit(y, min_samples_leaf=min_samples_leaf)
    by_class = [
        metrics.average_precision_score(y[300:] == label, column, sample_weight=weights)
        for label, column in enumerate(model.predict_proba(X[300:]).T)
    ]
    report = ff.evaluate(model, X[300:], y[300:], sample_weight=weights)
    assert report.average_precision == pytest.approx(by_class[1] if n_classes == 2 else np.mean(by_class))
    assert f"average precision {report.average_precision:.3f}" in str(report)


def test_average_precision_of_several_outputs_and_of_no_positives():
    y = np.column_stack([SIGNAL > 0, X[:, 1] > 1])
    report = ff.evaluate(fit(y), X[300:], y[300:])
    assert report.average_precision == pytest.approx(np.mean([each.average_precision for each in report.outputs]))
    assert np.isnan(ff.evaluate(fit(SIGNAL > 0), X[:5], [False] * 5).average_precision)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_reliability_plot_is_the_calibration_curve(n_classes):
    y, counts = in_classes(n_classes), (3 * WEIGHTS).round().astype(int)
    model = fit(y, min_samples_leaf=10)
    rows = np.repeat(np.arange(300, 600), counts)
    table = model.predict_proba(X[rows])
    pair = (y[rows], table[:, 1]) if n_classes == 2 else (y[rows] == table.argmax(axis=1), table.max(axis=1))
    ax = ff.evaluate(model, X[300:], y[300:], sample_weight=counts).plot_reliability()
    assert_allclose(ax.lines[0].get_data(), calibration_curve(*pair, n_bins=10)[::-1])
    pyplot.close(ax.figure)


def test_a_model_without_probabilities_has_neither():
    report = ff.evaluate(LinearSVC().fit(X, SIGNAL > 0), X, SIGNAL > 0)
    assert report.average_precision is None
    with pytest.raises(ValueError, match="predict_proba"):
        report.plot_reliability()


def test_poisson_deviance_where_targets_and_predictions_allow_it():
    counts = RANDOM.poisson(np.exp(X[:, 0] / 2))
    model = ff.DecisionTreeRegressor(max_depth=2, criterion="poisson").fit(X, counts)
    expected = metrics.mean_poisson_deviance(counts[:300], model.predict(X[:300]), sample_weight=WEIGHTS)
    report = ff.evaluate(model, X[:300], np.where(WEIGHTS, counts[:300], -1), sample_weight=WEIGHTS)
    assert report.poisson_deviance == pytest.approx(expected) == report.to_frame()["poisson_deviance"][0]
    assert "Poisson deviance" in str(report)
    for other in (ff.evaluate(model, X, counts - 1), ff.evaluate(ff.DecisionTreeRegressor().fit(X, counts), X, counts)):
        assert other.poisson_deviance is None and "Poisson" not in str(other)
    both = np.column_stack([counts + 1, counts + 2])
    report = ff.evaluate(model.fit(X, both), X, both)
    assert report.poisson_deviance == pytest.approx(np.mean([each.poisson_deviance for each in report.outputs]))


@pytest.mark.parametrize(
    "tool",
    [ff.evaluate, ff.plot_decision_regions, ff.oob_curve, ff.oob_permutation_importance],
    ids=lambda tool: tool.__name__,
)
@pytest.mark.parametrize(
    ("fitted", "given"),
    [([0, 1], ["0", "1"]), (["0", "1"], [0, 1]), ([0, 1], [0, "1"]), (["no", "yes"], ["No", "Yes"])],
    ids=["text", "numbers", "some", "spelling"],
)
def test_labels_of_another_type_are_refused(tool, fitted, given):
    codes = in_classes(2)
    with pytest.raises(ValueError, match="as they were at fit|differ from the training data"):
        tool(fit(np.array(fitted)[codes]), X[:300], np.array(given, object)[codes[:300]])
    pyplot.close("all")
