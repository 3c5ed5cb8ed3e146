"""`sample_weight` counts in every out-of-bag figure, whatever its scale, and class weights count in none."""

import pickle
from functools import partial

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import metrics

import fastforest as ff

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
RANDOM = np.random.default_rng(0)
X, WEIGHTS = RANDOM.normal(size=(600, 3)), RANDOM.integers(0, 4, 600) / 2
AMOUNT = X[:, 0] + RANDOM.normal(size=600) / 2
LABEL, NAMES = AMOUNT > 0.5, np.where(AMOUNT > 0.5, "fraud", "ok")
classifier = partial(ff.RandomForestClassifier, 60, max_depth=4, voting="soft", random_state=0)
regressor = partial(ff.RandomForestRegressor, 60, max_depth=4, random_state=0)


def mean_error(y_true, y_pred, sample_weight=None):
    return np.average(y_pred - y_true, weights=sample_weight)


def own_scorer(estimator, X, y, **weights):
    return mean_error(y, estimator.predict(X), **weights)


@pytest.mark.parametrize(
    ("metric", "twin"),
    [
        (True, metrics.r2_score),
        ("explained_variance", metrics.explained_variance_score),
        (metrics.make_scorer(metrics.mean_absolute_error), metrics.mean_absolute_error),
        (mean_error, mean_error),
        (own_scorer, mean_error),
    ],
)
@pytest.mark.parametrize("y", [AMOUNT, np.column_stack([AMOUNT, X[:, 1]])], ids=["one", "two"])
def test_a_regressors_score_and_curve(metric, twin, y):
    y = AMOUNT if twin is mean_error else y
    forest = regressor(oob_score=metric).fit(X, y, WEIGHTS)
    assert forest.oob_score_ == pytest.approx(twin(y, forest.oob_prediction_, sample_weight=WEIGHTS))
    assert ff.oob_curve(forest, X, y).scores[-1] == pytest.approx(forest.oob_score_)


@pytest.mark.parametrize("options", [{}, {"class_weight": {0: 1, 1: 2}}, {"stratify": "balanced"}, {"calibrate": True}])
@pytest.mark.parametrize(
    ("metric", "twin"),
    [
        (True, lambda y, p, **weights: metrics.accuracy_score(y, p > 0.5, **weights)),
        ("f1", lambda y, p, **weights: metrics.f1_score(y, p > 0.5, **weights)),
        (metrics.roc_auc_score, metrics.roc_auc_score),
        (metrics.log_loss, metrics.log_loss),
    ],
)
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["equal", "weighted"])
def test_a_classifiers_score_curve_and_search(options, metric, twin, weights):
    forest = classifier(oob_score=metric, **options).fit(X, LABEL, weights)
    assert forest.oob_score_ == pytest.approx(twin(LABEL, forest.oob_decision_function_[:, 1], sample_weight=weights))
    curve = ff.oob_curve(forest, X, LABEL)
    assert curve.scores[-1] == pytest.approx(forest.oob_score_)
    assert curve.strength == pytest.approx(np.average(np.nan_to_num(curve.margins), weights=weights))
    if not callable(metric):
        assert ff.OOBSearch(forest, {}).fit(X, LABEL, weights).best_score_ == pytest.approx(forest.oob_score_)


def test_the_weights_stay_with_the_trees(tmp_path):
    weights = WEIGHTS.copy()
    forest = classifier(oob_score=True, class_weight="balanced").fit(X, LABEL, weights)
    weights[:] = 1
    ff.save(forest, tmp_path / "forest.ff")
    halves = [ff.subforest(forest, part) for part in (slice(30), slice(30, None))]
    for each in (ff.load(tmp_path / "forest.ff"), pickle.loads(pickle.dumps(forest)), ff.merge(halves)):
        assert ff.oob_curve(each, X, LABEL).scores[-1] == pytest.approx(forest.oob_score_)


@pytest.mark.parametrize("scale", [2.0**-40, 1 / WEIGHTS.sum(), 1e12])
def test_the_scale_of_the_weights_changes_nothing(scale):
    def figures(weights):
        forest = regressor(oob_score=True, max_samples=0.5).set_params(n_estimators=15)
        yield ff.dask.fit(regressor(max_samples=0.5).set_params(n_estimators=3), lazy, AMOUNT, weights).predict(X)
        yield ff.oob_curve(forest.fit(X, AMOUNT, weights), X, AMOUNT).scores
        yield forest.oob_score_
        for scoring in (None, "neg_mean_absolute_error"):
            yield ff.oob_permutation_importance(forest, X, AMOUNT, scoring=scoring, random_state=0).importances
        yield ff.OOBSearch(forest, {"max_depth": [2, 4]}).fit(X, AMOUNT, weights).cv_results_["mean_test_score"]
        yield ff.BorutaSelector(forest, max_iter=2).fit(X, AMOUNT, weights).report_.z_scores

    lazy = da.from_array(X, chunks=(250, 3))
    for scaled, plain in zip(figures(WEIGHTS * scale), figures(WEIGHTS), strict=True):
        assert_allclose(scaled, plain, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize(
    ("metric", "name"),
    [
        ("neg_max_error", "neg_max_error"),
        (metrics.make_scorer(metrics.max_error), "max_error"),
        (lambda y, p: 1, "<lambda>"),
    ],
)
def test_a_metric_without_weights_is_refused_only_if_they_differ(metric, name):
    fitted = regressor().fit(X, AMOUNT, WEIGHTS)
    calls = [lambda: regressor(oob_score=metric).fit(X, AMOUNT, WEIGHTS)]
    calls.append(lambda: ff.oob_curve(fitted, X, AMOUNT, scoring=metric))
    if name != "<lambda>":
        calls.append(lambda: ff.OOBSearch(regressor(), {}, scoring=metric).fit(X, AMOUNT, WEIGHTS))
        calls.append(lambda: ff.oob_permutation_importance(fitted, X, AMOUNT, scoring=metric))
    for call in calls:
        with pytest.raises(ValueError, match=f"{name} takes no sample_weight"):
            call()
    assert np.isfinite(regressor(oob_score=metric).fit(X, AMOUNT, 0.3 * (WEIGHTS > 0)).oob_score_)


@pytest.mark.parametrize("model", [regressor(), ff.BoostedForestRegressor(random_state=0)], ids=["forest", "boosted"])
@pytest.mark.parametrize("scoring", [None, "r2"])
def test_importance_follows_the_heavy_rows(model, scoring):
    is_heavy = X[:, 2] > 0
    y = np.where(is_heavy, X[:, 0], 2 * X[:, 1])
    model.set_params(**{"max_depth": None} if "max_depth" in model.get_params() else {})
    for weights, first in ((None, 1), (np.where(is_heavy, 20.0, 1.0), 0)):
        result = ff.oob_permutation_importance(model.fit(X, y, weights), X, y, scoring=scoring, random_state=0)
        assert result.importances_mean[:2].argmax() == first


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize(
    ("options", "scoring"), [({"voting": "hard"}, "accuracy"), ({}, "roc_auc"), ({"calibrate": True}, "neg_log_loss")]
)
def test_with_a_scorer_importance_is_what_the_whole_forest_loses(form, options, scoring):
    table = form(np.column_stack([X[:, 0], np.zeros(len(X))]))
    forest = classifier(oob_score=scoring, **options).fit(table, NAMES)
    result = ff.oob_permutation_importance(forest, table, NAMES, scoring=scoring, random_state=0)
    by_chance = np.mean([metrics.get_scorer(scoring)(forest, table, np.roll(NAMES, step)) for step in range(1, 9)])
    assert result.importances_mean[0] == pytest.approx(forest.oob_score_ - by_chance, rel=0.15)
    assert not result.importances[1].any() and result.measure == f"decrease of {scoring}"
    assert "over 3 shuffles" in str(result)


def test_a_boosted_classifier_takes_a_scorer_and_a_plain_function_is_refused():
    model = ff.BoostedForestClassifier(random_state=0).fit(X, NAMES)
    result = ff.oob_permutation_importance(model, X, NAMES, scoring="neg_log_loss", random_state=0)
    assert result.importances_mean[0] > 0.3 > 5 * np.abs(result.importances_mean[1:]).max()
    with pytest.raises(ValueError, match="does not say whether higher is better"):
        ff.oob_permutation_importance(model, X, NAMES, scoring=metrics.log_loss)


@pytest.mark.parametrize("name", ["recall", "precision", "f1", "jaccard", "average_precision"])
@pytest.mark.parametrize("y", [NAMES, LABEL + 2], ids=["text", "numbers"])
def test_the_positive_class_is_never_guessed(name, y):
    fitted = classifier().fit(X, y)
    for call in (
        lambda: classifier(oob_score=name).fit(X, y),
        lambda: ff.OOBSearch(classifier(), {}, scoring=name).fit(X, y),
        lambda: ff.oob_curve(fitted, X, y, scoring=name),
        lambda: ff.oob_permutation_importance(fitted, X, y, scoring=name),
    ):
        with pytest.raises(ValueError, match=rf"make_scorer\({name}_score, pos_label="):
            call()


@pytest.mark.parametrize(
    ("scoring", "name"),
    [(metrics.make_scorer(metrics.recall_score, pos_label="fraud"), "recall"), ("neg_brier_score", "neg_brier_score")],
)
def test_a_search_on_text_labels_scores_as_on_numbers(scoring, name):
    on_text = ff.OOBSearch(classifier(), {}, scoring=scoring).fit(X, NAMES, WEIGHTS)
    on_numbers = ff.OOBSearch(classifier(), {}, scoring=name).fit(X, LABEL, WEIGHTS)
    assert on_text.best_score_ == pytest.approx(on_numbers.best_score_, abs=1e-3)  # The order of classes breaks ties.
    assert on_text.score(X, NAMES, WEIGHTS) == pytest.approx(on_numbers.score(X, LABEL, WEIGHTS), abs=1e-3)


def test_a_curve_says_that_a_forest_has_lost_its_map():
    forest = classifier(calibrate=True).fit(X, LABEL)
    forest.estimators_ = forest.estimators_[:9]
    with pytest.raises(ValueError, match="set calibrate=False"):
        ff.oob_curve(forest, X, LABEL)


@pytest.mark.parametrize("scoring", [None, "neg_mean_poisson_deviance"])
def test_a_search_on_rates_picks_the_leaves_that_are_best_on_new_rows(scoring):
    """A row of short exposure has a wild rate, and small leaves predict a rate of 0, which a deviance refuses."""
    random = np.random.default_rng(0)
    table = random.normal(size=(24_000, 3))
    exposure = np.where((table[:, 0] < 0) & (random.random(24_000) < 0.5), 0.05, 1)
    rates = random.poisson(0.3 * np.exp(table[:, 0].clip(-2, 2)) * exposure + 0.1 * (exposure < 1)) / exposure
    old, new, sizes = slice(8000), slice(8000, None), [1, 100, 3000]
    forest, data = ff.RandomForestRegressor(20, random_state=0), (table[old], rates[old], exposure[old])
    search = ff.OOBSearch(forest, {"min_samples_leaf": sizes}, scoring=scoring).fit(*data)
    predictions = (forest.set_params(min_samples_leaf=size).fit(*data).predict(table[new]) for size in sizes)
    deviances = [metrics.mean_poisson_deviance(rates[new], p + 1e-9, sample_weight=exposure[new]) for p in predictions]
    assert search.best_index_ == np.argmin(deviances) == 1 and np.isfinite(search.cv_results_["mean_test_score"]).all()


@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error"])
def test_a_heavy_row_is_shuffled_as_so_many_rows_would_be(scoring):
    """Half of the rows have a 1, but only a quarter of the weight has. So a shuffle changes 2 * 1/4 * 3/4 of it."""
    y = np.arange(4000) % 2.0
    forest = regressor().fit(y[:, None], y, 3 - 2 * y)
    result = ff.oob_permutation_importance(forest, y[:, None], y, scoring=scoring, random_state=0)
    assert result.importances_mean[0] == pytest.approx(3 / 8, abs=0.02)


@pytest.mark.parametrize(
    "options", [{"class_weight": {0: 3, 1: 1}}, {"class_weight": "balanced"}, {"stratify": "balanced"}]
)
def test_class_weights_do_not_weigh_importance(options):
    y = np.arange(4000) % 4 == 0
    forest = classifier(**options).fit(table := y[:, None] * 1.0, y)
    result = ff.oob_permutation_importance(forest, table, y, random_state=0)
    assert result.importances_mean[0] == pytest.approx(3 / 8, abs=0.02)
