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
    assert forest.oob_score_ == pytest.approx(on_new_rows, abs=0.05)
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
def test_rows_are_drawn_in_proportion_to_skewed_weights_and_all_are_scored(n_rows):
    weights = np.exp(2 * np.random.RandomState(0).normal(size=n_rows)) * (np.arange(n_rows) > 0)
    forest = ff.RandomForestRegressor(500, min_samples_split=1000, oob_score=True, random_state=0)
    forest.fit(SMALL[:n_rows], np.log1p(weights), weights)
    drawn = np.bincount(np.concatenate(forest.estimators_samples_), minlength=n_rows)
    assert drawn[0] == 0 and drawn.sum() == 500 * n_rows
    assert_allclose(drawn / drawn.sum(), weights / weights.sum(), atol=0.015)
    assert forest.oob_grouping_["further_trees"] and np.isfinite(forest.oob_prediction_).all()


def test_a_few_rows_with_most_of_the_weight_count_in_the_score():
    def error(seed):
        random = np.random.RandomState(seed)
        table = random.normal(size=(30_000, 4))
        is_heavy = table[:, 0] > 1.85
        y = table[:, 1] + random.normal(size=len(table)) * np.where(is_heavy, 0.8, 0.1)
        weights = np.where(is_heavy, 300.0, 1.0)
        forest = ff.RandomForestRegressor(min_samples_leaf=5, oob_score=True, random_state=0)
        forest.fit(table[:10_000], y[:10_000], weights[:10_000])
        return forest.oob_score_ - forest.score(table[10_000:], y[10_000:], weights[10_000:])

    assert abs(np.mean([error(seed) for seed in range(4)])) < 0.05  # One table has only some 300 heavy rows.


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample"])
def test_balanced_classes_are_scored_as_on_new_rows_and_keep_their_trees(class_weight):
    y = np.arange(60_000) % 100 == 0
    table = np.random.RandomState(0).normal(size=(len(y), 4)) + np.outer(y, [1.5, 1.5, 0, 0])
    asked, unasked = (
        classifier(n_estimators=60, class_weight=class_weight, oob_score=score).fit(table[:20_000], y[:20_000])
        for score in ("balanced_accuracy", False)
    )
    assert asked.oob_grouping_["further_trees"] == (class_weight == "balanced")
    assert_array_equal(asked.predict_proba(table[:1000]), unasked.predict_proba(table[:1000]))
    on_new_rows = metrics.balanced_accuracy_score(y[20_000:], asked.predict(table[20_000:]))
    assert asked.oob_score_ == pytest.approx(on_new_rows, abs=0.05)


@pytest.mark.parametrize(
    "figure",
    [
        lambda forest, X, y: forest.set_params(oob_score=True).fit(X, y).oob_score_,
        lambda forest, X, y: ff.oob_curve(forest.fit(X, y), X, y).scores[-1],
        lambda forest, X, y: ff.OOBSearch(forest, {"max_depth": [None]}).fit(X, y).best_score_,
    ],
    ids=["fit", "curve", "search"],
)
@pytest.mark.parametrize(
    "parameters",
    [{"stratify": "proportional"}, {"max_samples": 5.0}, {"max_samples": 1.0, "replace": False}],
    ids=["a class of one row", "many draws", "every row"],
)
def test_rows_that_are_in_every_sample_are_scored(figure, parameters):
    y = np.r_[2, X[1:, 0] + X[1:, 1] / 2 > np.random.RandomState(1).normal(size=len(X) - 1)]
    forest = classifier(n_estimators=20, **parameters)
    on_new_rows = forest.fit(X[:2000], y[:2000]).score(X[2000:], y[2000:])
    assert figure(forest, X[:2000], y[:2000]) == pytest.approx(on_new_rows, abs=0.03)


@pytest.mark.parametrize("replace", [True, False])
@pytest.mark.parametrize(
    ("n_stray", "groups", "count"), [(1, None, "1 row"), (6, None, "6 rows"), (2, np.arange(400) // 2, "1 group")]
)
def test_a_stray_label_is_refused_in_a_balanced_sample(n_stray, groups, count, replace):
    y = np.array(["typo"] * n_stray + ["a"] * (140 - n_stray) + ["b"] * 130 + ["c"] * 130)
    forest = classifier(n_estimators=2, stratify="balanced", replace=replace)
    with pytest.raises(ValueError, match=f"Class 'typo' has only {count},"):
        forest.fit(SMALL, y, groups=groups)
    assert len(forest.set_params(max_samples=80, replace=True).fit(SMALL, y).estimators_samples_[0]) == 80


def test_a_small_class_is_no_stray_label():
    forest = classifier(n_estimators=2, stratify="balanced")
    assert len(forest.fit(SMALL, np.arange(400) < 8).estimators_samples_[0]) == 16
    assert len(forest.fit(SMALL[:6], [0, 0, 0, 1, 1, 2]).estimators_samples_[0]) == 3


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
