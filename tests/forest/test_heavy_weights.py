"""Weights of any scale and skew leave the samples, and the out-of-bag figures, right."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.datasets import make_classification

import fastforest as ff

pytestmark = pytest.mark.filterwarnings("error::fastforest.OutOfBagWarning")

ALL_X, ALL_Y = make_classification(30_000, 6, n_informative=4, weights=[0.99], flip_y=0, class_sep=0.7, random_state=1)
X, Y, NEW_X, NEW_Y = ALL_X[:8000], ALL_Y[:8000], ALL_X[8000:], ALL_Y[8000:]
SMALL, LABEL = X[:400], X[:400, 0] + X[:400, 1] / 2 > np.random.RandomState(0).normal(size=400)


def classifier(**parameters):
    return ff.RandomForestClassifier(**{"n_estimators": 100, "min_samples_leaf": 10, "random_state": 0} | parameters)


@pytest.mark.parametrize("groups", [None, np.arange(400) // 4], ids=["rows", "groups"])
@pytest.mark.parametrize("total", [1, 1e-9, 1e12])
@pytest.mark.filterwarnings("error")
def test_the_scale_of_the_weights_changes_no_sample(total, groups):
    weights = np.random.RandomState(0).uniform(0.5, 1.5, 400)
    scaled, plain = (
        classifier(n_estimators=5, max_samples=0.5).fit(SMALL, LABEL, weights * scale / weights.sum(), groups=groups)
        for scale in (total, 400)
    )
    assert_array_equal(scaled.estimators_samples_, plain.estimators_samples_)
    assert len(scaled.estimators_samples_[0]) == 200
    assert_allclose(scaled.predict_proba(SMALL), plain.predict_proba(SMALL), atol=1e-12)


@pytest.mark.parametrize(
    ("parameters", "options"),
    [
        ({"class_weight": "balanced"}, {}),
        ({"class_weight": {1: 100}}, {"groups": np.arange(8000) // 2}),
        ({}, {"sample_weight": np.where(Y, 100, 1)}),
    ],
    ids=["balanced", "groups", "sample_weight"],
)
def test_a_heavy_rare_class_is_scored_as_on_new_rows(parameters, options, tmp_path):
    forest = classifier(oob_score="balanced_accuracy", **parameters).fit(X, Y, **options)
    on_new_rows = metrics.balanced_accuracy_score(NEW_Y, forest.predict(NEW_X))
    assert forest.oob_score_ == pytest.approx(on_new_rows, abs=0.07)
    assert not np.isnan(forest.oob_decision_function_).any()
    assert np.mean([member.tree_.value[0, 0, 1] for member in forest]) == pytest.approx(0.5, abs=0.03)
    ff.save(forest, tmp_path / "forest.ff")
    assert ff.oob_curve(ff.load(tmp_path / "forest.ff"), X, Y).scores[-1] == forest.oob_score_


def test_a_heavy_rare_class_is_searched_and_calibrated_rightly():
    search = ff.OOBSearch(classifier(), {"class_weight": [None, "balanced"]}, scoring="roc_auc").fit(X, Y)
    for parameters, score in zip(search.cv_results_["params"], search.cv_results_["mean_test_score"], strict=True):
        probabilities = classifier(**parameters).fit(X, Y).predict_proba(NEW_X)[:, 1]
        assert score == pytest.approx(metrics.roc_auc_score(NEW_Y, probabilities), abs=0.05)
    calibrated = classifier(class_weight="balanced", calibrate=True).fit(X, Y)
    assert calibrated.predict_proba(NEW_X)[:, 1].mean() == pytest.approx(NEW_Y.mean(), abs=0.004)


@pytest.mark.parametrize("n_rows", [12, 25, 400])
def test_skewed_weights_count_in_full_and_hide_no_row(n_rows):
    weights = np.exp(2 * np.random.RandomState(0).normal(size=n_rows)) * (np.arange(n_rows) > 0)
    y = np.log1p(weights)
    forest = ff.RandomForestRegressor(500, min_samples_split=1000, oob_score=True, random_state=0)
    forest.fit(SMALL[:n_rows], y, weights)
    roots = [(member.tree_.value[0].item(), member.tree_.weight[0]) for member in forest]
    assert np.average(*np.transpose(roots)[:1], weights=np.transpose(roots)[1]) == pytest.approx(
        np.average(y, weights=weights), rel=0.03
    )
    n_samples_holding = np.bincount(np.concatenate(list(map(np.unique, forest.estimators_samples_))))
    assert n_samples_holding[0] == 0 and n_samples_holding.max() < 0.93 * 500


@pytest.mark.parametrize(
    "figure",
    [
        lambda forest, y: forest.set_params(oob_score=True).fit(SMALL, y).oob_score_,
        lambda forest, y: ff.oob_curve(forest.fit(SMALL, y), SMALL, y).scores,
        lambda forest, y: ff.oob_permutation_importance(forest.fit(SMALL, y), SMALL, y).importances_mean,
        lambda forest, y: (
            ff.OOBSearch(forest, [{}, {"max_samples": [0.5], "stratify": [None]}])
            .fit(SMALL, y)
            .cv_results_["mean_test_score"][0]
        ),
    ],
    ids=["fit", "curve", "importance", "search"],
)
@pytest.mark.parametrize(
    ("parameters", "y", "cause"),
    [({"stratify": "proportional"}, [2, *LABEL[1:]], "class 2"), ({"max_samples": 5.0}, LABEL, "100% of the rows")],
    ids=["a class of one row", "many draws"],
)
def test_a_figure_that_would_miss_a_class_or_many_rows_is_nan(figure, parameters, y, cause):
    with pytest.warns(ff.OutOfBagWarning, match=f"{cause} are rarely out of bag.*so it is NaN"):
        assert np.isnan(figure(classifier(n_estimators=40, **parameters), y)).all()


def test_boruta_refuses_a_class_that_is_never_out_of_bag():
    with pytest.raises(ValueError, match="cannot judge the columns. The rows of class 2"):
        ff.BorutaSelector(classifier(stratify="proportional")).fit(SMALL, [2, *LABEL[1:]])


def mean_claim(y_true, y_score):
    return y_score[y_true == 1].mean()


@pytest.mark.parametrize(
    "metric",
    [
        metrics.roc_auc_score,
        metrics.average_precision_score,
        metrics.brier_score_loss,
        partial(metrics.log_loss, normalize=False),
        mean_claim,
    ],
)
def test_a_metric_of_probabilities_gets_probabilities(metric):
    y = np.where(LABEL, "yes", "no")
    forest = classifier(oob_score=metric).fit(SMALL, y)
    assert forest.oob_score_ == pytest.approx(metric(LABEL * 1, forest.oob_decision_function_[:, 1]))
    assert ff.oob_curve(forest, SMALL, y, scoring=metric).scores[-1] == pytest.approx(forest.oob_score_)


@pytest.mark.parametrize(
    ("y", "metric", "name"),
    [
        (LABEL + 2 * (SMALL[:, 2] > 0), metrics.roc_auc_score, "roc_auc_ovr"),
        (LABEL + 2 * (SMALL[:, 2] > 0), partial(metrics.roc_auc_score, multi_class="ovo"), "roc_auc_ovo"),
        (np.column_stack([LABEL, SMALL[:, 2] > 0]), metrics.roc_auc_score, "roc_auc"),
    ],
    ids=["classes", "one against one", "outputs"],
)
def test_a_metric_of_probabilities_takes_several_classes_or_outputs(y, metric, name):
    scores = [classifier(oob_score=each).fit(SMALL, y).oob_score_ for each in (metric, name)]
    assert scores[0] == scores[1] > 0.7
