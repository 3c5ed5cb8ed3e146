"""Sampling, the out-of-bag score, and the curve and the importance that are measured out of bag."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score, mean_absolute_error, r2_score

import fastforest as ff
from fastforest.forest.sampling import draw_seeds
from tests.mixed_tables import is_left_out, mixed_table

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
N = 300
X, TARGETS = mixed_table(N)
WEIGHTS, GROUPS = np.arange(N) % 4 / 2, np.arange(N) % 50
ANALYSES = [ff.oob_curve, ff.oob_permutation_importance]
FORESTS = {
    "votes": (ff.RandomForestClassifier, {"max_depth": 3}, "label", {}),
    "soft": (ff.RandomForestClassifier, {"max_depth": 3, "voting": "soft"}, "label", {}),
    "balanced": (ff.RandomForestClassifier, {"class_weight": "balanced"}, "label", {}),
    "subsample": (ff.RandomForestClassifier, {"class_weight": "balanced_subsample", "max_depth": 4}, "label", {}),
    "pruned": (ff.RandomForestClassifier, {"max_leaf_nodes": 9, "ccp_alpha": 0.01}, "label", {}),
    "labels": (ff.RandomForestClassifier, {"max_depth": 3}, "flags", {}),
    "groups": (ff.RandomForestRegressor, {}, "number", {"groups": GROUPS, "sample_weight": WEIGHTS}),
    "weights": (ff.RandomForestRegressor, {"max_samples": 0.5}, "number", {"sample_weight": WEIGHTS}),
    "outputs": (ff.RandomForestRegressor, {}, "numbers", {}),
    "oblique": (ff.RandomForestRegressor, {"oblique": True}, "number", {}),
    "extra": (ff.ExtraTreesRegressor, {"bootstrap": True}, "number", {}),
}


@pytest.fixture(scope="module", params=FORESTS)
def fitted(request):
    kind, options, target, extras = FORESTS[request.param]
    forest = kind(8, oob_score=True, random_state=0, **options).fit(X, TARGETS[target], **extras)
    forest.weights = extras.get("sample_weight")
    return forest, TARGETS[target]


def is_scored(forest):
    """Rows of weight 0 are not."""
    return np.ones(N, bool) if forest.weights is None else forest.weights > 0


def weights_of(forest):
    return np.ones(N) if forest.weights is None else forest.weights


def slow_scores(forest, y):
    """The score after each tree, and the last mean predictions, from each member's own predictions."""
    left_out, y = is_left_out(forest, N), y.reshape(N, -1)
    scores, sums, votes = [], 0, 0
    for k, member in enumerate(forest):
        n_trees = left_out[: k + 1].sum(axis=0)
        seen = (n_trees > 0) & is_scored(forest)
        if is_classifier(forest):
            shares = np.reshape(member.predict_proba(X), (y.shape[1], N, -1))
            sums = sums + shares * left_out[k, :, None]
            votes = votes + np.eye(shares.shape[2])[shares.argmax(axis=2)] * left_out[k, :, None]
            ranked = np.where(votes == votes.max(axis=2, keepdims=True), sums, -1) if forest.voting == "hard" else sums
            predicted = np.reshape(forest.classes_, (y.shape[1], -1))[np.arange(y.shape[1]), ranked.argmax(axis=2).T]
            scores.append(np.mean((predicted == y).all(axis=1)[seen]))
        else:
            sums = sums + member.predict(X).reshape(N, -1).T[:, :, None] * left_out[k, :, None]
            scores.append(
                r2_score(y[seen], sums[:, seen, 0].T / n_trees[seen, None], sample_weight=weights_of(forest)[seen])
            )
    return scores, (sums / np.where(n_trees > 0, n_trees, np.nan)[:, None]).transpose(1, 2, 0).squeeze()


def test_score_and_curve_follow_the_samples(fitted):
    forest, y = fitted
    scores, means = slow_scores(forest, y)
    curve = ff.oob_curve(forest, X, y)
    np.testing.assert_allclose(curve.scores, scores)
    assert curve.n_trees.tolist() == list(range(1, 9))
    assert np.array_equal(
        curve.n_rows, np.logical_or.accumulate(is_left_out(forest, N) & is_scored(forest)).sum(axis=1)
    )
    assert forest.oob_score_ == pytest.approx(scores[-1])
    np.testing.assert_allclose(
        forest.oob_decision_function_ if is_classifier(forest) else forest.oob_prediction_, means
    )
    assert (curve.strength is None) == (not is_classifier(forest) or y.ndim == 2)


def test_importance_is_that_of_predicting_the_shuffled_table(fitted):
    forest, y = fitted

    def loss(member, table, true):
        errors = member.predict(table) != true if is_classifier(forest) else (member.predict(table) - true) ** 2
        return np.average(errors, axis=0, weights=weights[rows] * weights[np.roll(rows, -1)]).mean()

    expected, weights = [], weights_of(forest)
    if forest.class_weight == "balanced" if is_classifier(forest) else forest.weights is not None:
        weights = weights / is_left_out(forest, N).sum(axis=0).clip(1)  # These forests draw by weight.
    for member, left_out, seed in zip(forest, is_left_out(forest, N), draw_seeds(5, 8), strict=True):
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(left_out & is_scored(forest)))
        table, donors = (X.iloc[each].reset_index(drop=True) for each in (rows, np.roll(rows, -1)))
        losses = [loss(member, table.assign(**{name: donors[name]}), y[rows]) for name in X]
        expected.append(losses - loss(member, table, y[rows]))
    result = ff.oob_permutation_importance(forest, X, y, random_state=5)
    np.testing.assert_allclose(result.importances.T, expected, atol=1e-12)
    np.testing.assert_allclose(result.importances_mean, np.mean(expected, axis=0), atol=1e-12)
    np.testing.assert_allclose(result.importances_std, np.std(expected, axis=0), atol=1e-12)
    assert result.feature_names == list(X.columns)


def test_saving_and_threads_change_nothing(fitted, tmp_path):
    forest, y = fitted
    ff.save(forest, tmp_path / "forest")
    pair = forest, ff.load(tmp_path / "forest").set_params(n_jobs=3)
    assert np.array_equal(*(ff.oob_curve(each, X, y).scores for each in pair))
    assert np.array_equal(*(ff.oob_permutation_importance(each, X, y, random_state=0).importances for each in pair))


def test_the_recorded_samples_are_those_that_the_trees_grew_on():
    for extras in ({}, {"sample_weight": WEIGHTS}, {"groups": GROUPS}):
        forest = ff.RandomForestRegressor(4, max_depth=1).fit(X, TARGETS["number"], **extras)
        for member, rows in zip(forest, forest.estimators_samples_, strict=True):
            assert member.tree_.n_samples[0] == len(set(rows))
            assert member.tree_.value[0].item() == pytest.approx(TARGETS["number"][rows].mean())


def test_rows_are_drawn_by_their_weight():
    forest = ff.RandomForestRegressor(100, max_depth=1, random_state=0).fit(X, TARGETS["number"], WEIGHTS)
    drawn = np.bincount(np.concatenate(forest.estimators_samples_) % 4)
    assert drawn[0] == 0
    np.testing.assert_allclose(drawn / drawn.sum(), np.arange(4) / 6, atol=0.01)
    rare = np.arange(N) < N // 4
    forest = ff.RandomForestClassifier(100, max_depth=1, class_weight="balanced", random_state=0).fit(X, rare)
    assert rare[np.concatenate(forest.estimators_samples_)].mean() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("labels", [GROUPS * 7 - 20, GROUPS / 3, pd.Series(GROUPS).map("patient {}".format)])
def test_a_group_is_wholly_in_or_out_of_bag(labels):
    forest = ff.RandomForestRegressor(5, max_samples=0.4).fit(X, TARGETS["number"], groups=labels)
    for rows in forest.estimators_samples_:
        counts = np.bincount(rows, minlength=N).reshape(-1, 50)
        assert (counts == counts[0]).all() and counts[0].sum() == 20


def test_weights_within_a_group_still_count():
    y = TARGETS["number"]
    forest = ff.RandomForestRegressor(3, max_depth=1).fit(X, y, WEIGHTS, groups=GROUPS)
    factors = WEIGHTS / (np.bincount(GROUPS, WEIGHTS) / 6)[GROUPS]
    for member, rows in zip(forest, forest.estimators_samples_, strict=True):
        assert member.tree_.value[0].item() == pytest.approx(np.average(y[rows], weights=factors[rows]))


def test_groups_stop_repeated_measurements_from_flattering_the_score():
    rng = np.random.default_rng(0)
    table, y = rng.normal(size=(50, 4))[GROUPS], rng.integers(2, size=50)[GROUPS]
    forest = ff.RandomForestClassifier(40, oob_score=True, random_state=0)
    assert forest.fit(table, y, groups=range(N)).oob_score_ > 0.95
    assert forest.fit(table, y, groups=GROUPS).oob_score_ < 0.7


@pytest.mark.parametrize("groups", [GROUPS[1:], np.where(GROUPS, GROUPS, np.nan), np.ones((N, 2)), [None, "a"] * 150])
def test_bad_groups_are_refused(groups):
    with pytest.raises(ValueError, match="groups needs one label"):
        ff.RandomForestRegressor(2).fit(X, TARGETS["number"], groups=groups)


def test_rows_that_were_never_left_out_are_not_scored():
    x = np.arange(40.0)[:, None]
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        forest = ff.RandomForestRegressor(2, oob_score=True, random_state=0).fit(x, 1000 + x[:, 0])
    assert np.array_equal(np.isnan(forest.oob_prediction_), ~is_left_out(forest, 40).any(axis=0))
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        assert ff.oob_curve(forest, x, 1000 + x[:, 0]).scores[-1] == pytest.approx(forest.oob_score_)
    assert forest.oob_score_ > 0.9


def test_a_forest_that_left_nothing_out():
    y = TARGETS["label"]
    forest = ff.RandomForestClassifier(2, oob_score=True).fit(X, y, groups=np.zeros(N))
    curve = ff.oob_curve(forest, X, y)
    assert np.isnan([forest.oob_score_, *curve.scores, curve.strength, curve.correlation]).all()
    with pytest.raises(ValueError, match="nothing to shuffle"):
        ff.oob_permutation_importance(forest, X, y)


@pytest.mark.parametrize("kind", [ff.RandomForestClassifier, ff.RandomForestRegressor])
def test_a_constant_target(kind):
    forest = kind(3, oob_score=True).fit(X, np.ones(N))
    assert ff.oob_curve(forest, X, np.ones(N)).scores.tolist() == [forest.oob_score_] * 3 == [1] * 3
    assert not ff.oob_permutation_importance(forest, X, np.ones(N)).importances.any()


@pytest.mark.parametrize(
    ("kind", "metric", "target"),
    [(ff.RandomForestRegressor, mean_absolute_error, "number"), (ff.RandomForestClassifier, accuracy_score, "label")],
)
def test_the_curve_uses_the_forests_own_metric(kind, metric, target):
    y = TARGETS[target]
    curve = ff.oob_curve(kind(5, oob_score=metric, random_state=0).fit(X, y), X, y)
    assert curve.scores.tolist() == [
        kind(n, oob_score=metric, random_state=0).fit(X, y).oob_score_ for n in range(1, 6)
    ]
    assert curve.metric == metric.__name__


def test_strength_and_correlation_are_breimans():
    y = TARGETS["label"]
    forest = ff.RandomForestClassifier(30, max_depth=4, random_state=0).fit(X, y)
    left_out, votes = is_left_out(forest, N), np.array([member.predict(X) for member in forest])
    margins, rivals = [], []
    for row in range(N):
        shares = {label: np.mean(votes[left_out[:, row], row] == label) for label in forest.classes_}
        right = shares.pop(y[row])
        rivals.append(max(shares, key=shares.get))
        margins.append(right - shares[rivals[-1]])
    raw = (votes == y).astype(int) - (votes == rivals)
    curve = ff.oob_curve(forest, X, y)
    assert curve.strength == pytest.approx(np.mean(margins))
    assert curve.correlation == pytest.approx(np.var(margins) / raw.std(axis=1, where=left_out).mean() ** 2)


def test_noise_with_thousands_of_values_scores_about_zero():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"signal": rng.integers(2, size=4000), "noise": rng.random(4000)})
    table["code"] = rng.integers(2000, size=4000).astype(str)
    y = table["signal"] ^ (rng.random(4000) < 0.15)
    forest = ff.RandomForestClassifier(20, random_state=0).fit(table, y)
    signal, *noises = ff.oob_permutation_importance(forest, table, y, random_state=0).importances_mean
    assert forest.feature_importances_[1:].sum() > 0.2
    assert signal > 0.15 and np.abs(noises).max() < 0.01


def test_sparse_rows_that_span_several_blocks():
    table = sparse.random_array((900, 5000), density=0.002, rng=0, format="lil")
    table[:, 4321] = y = np.arange(900) % 2
    forest = ff.RandomForestClassifier(3, max_features=None, oob_score=True, random_state=0).fit(table, y)
    assert ff.oob_curve(forest, table.tocsc(), y).scores[-1] == forest.oob_score_ == 1
    means = ff.oob_permutation_importance(forest, table.tocsr(), y, random_state=0).importances_mean
    assert np.flatnonzero(means).tolist() == [4321] and means[4321] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("analyse", ANALYSES)
def test_other_data_is_refused(analyse):
    y = TARGETS["label"]
    forest = ff.RandomForestClassifier(3).fit(X, y)
    swapped = np.r_[np.flatnonzero(y == y[0])[1], 1:N]
    swapped[swapped[0]] = 0
    others = [
        (X[1:], y[1:]),
        (X.iloc[swapped], y),
        (X.assign(size=2 * X["size"]), y),
        (X, y[::-1]),
        (X, np.char.add(y, "!")),
        (X, TARGETS["flags"]),
    ]
    for table, labels in others:
        with pytest.raises(ValueError, match="X and y that the forest was fitted on"):
            analyse(forest, table, labels)


@pytest.mark.parametrize("analyse", ANALYSES)
def test_forests_without_one_out_of_bag_set_are_refused(analyse):
    y = TARGETS["number"]
    forest = ff.RandomForestRegressor(2, warm_start=True).fit(X, y)
    analyse(forest.set_params(n_estimators=3).fit(X, y), X, y)
    with pytest.raises(ValueError, match="saw different data"):
        analyse(forest.set_params(n_estimators=4).fit(X, -y), X, y)
    with pytest.raises(ValueError, match="bootstrap=True"):
        analyse(ff.RandomForestRegressor(2, bootstrap=False).fit(X, y), X, y)
    with pytest.raises(TypeError, match="needs a forest"):
        analyse(forest[0], X, y)
    with pytest.raises(NotFittedError):
        analyse(ff.RandomForestRegressor(), X, y)


def test_plots_show_the_figures_and_the_names_as_written():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    table, y = X.rename(columns={"size": r"$\size_$"}), TARGETS["number"]
    forest = ff.RandomForestRegressor(10, random_state=0).fit(table, y)
    curve, result = ff.oob_curve(forest, table, y), ff.oob_permutation_importance(forest, table, y, random_state=0)
    assert np.array_equal(curve.plot(label="all").lines[0].get_ydata(), curve.scores)
    ax = result.plot(max_features=2)
    ax.figure.canvas.draw()
    assert ax.get_yticklabels()[0].get_text() == r"$\size_$"
    assert [bar.get_width() for bar in ax.patches] == sorted(result.importances_mean)[:1:-1]
    pyplot.close("all")
