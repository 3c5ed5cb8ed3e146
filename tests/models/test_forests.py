"""The forests: samples, votes, out-of-bag figures, warm starts, and edits of their trees."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.metrics import f1_score, mean_absolute_error, r2_score
from sklearn.utils.validation import check_is_fitted

from fastforest import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from tests import twins

CLASSIFIERS, REGRESSORS = [RandomForestClassifier, ExtraTreesClassifier], [RandomForestRegressor, ExtraTreesRegressor]
every_forest = pytest.mark.parametrize("kind", CLASSIFIERS + REGRESSORS)


def make_data(kind, n_rows=200, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=n_rows)
    return X, np.array(list("abc"))[np.digitize(y, [-0.5, 1.2])] if kind in CLASSIFIERS else y


def outputs(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def counts_of(forest, n_rows):
    return np.array([np.bincount(rows, minlength=n_rows) for rows in forest.estimators_samples_])


def majority(shares, counted=True):
    """From (trees, rows, classes): the most votes, then the highest share, then the first class."""
    votes = ((shares.argmax(axis=2)[:, :, None] == np.arange(shares.shape[2])) * counted).sum(axis=0)
    return votes, np.where(votes == votes.max(axis=1, keepdims=True), (shares * counted).sum(axis=0), -1).argmax(axis=1)


@every_forest
def test_a_forest_is_the_mean_of_real_trees(kind):
    X, y = make_data(kind)
    forest = kind(7, max_depth=4, random_state=0).fit(X, y)
    assert len(forest) == 7 and list(forest) == forest.estimators_ and forest[-1] is forest.estimators_[-1]
    for member in forest:
        check_is_fitted(member)
        assert type(member) is type(forest.estimator_)
        assert member.get_depth() == member.max_depth == 4
        assert member.splitter == ("random" if "Extra" in kind.__name__ else "best")
    assert len({member.tree_.threshold.tobytes() for member in forest}) == 7
    assert_allclose(outputs(forest, X), np.mean([outputs(member, X) for member in forest], axis=0))
    assert_allclose(forest.feature_importances_, np.mean([member.feature_importances_ for member in forest], axis=0))
    assert_array_equal(forest.apply(X), np.column_stack([twins.leaves_of(member.tree_, X) for member in forest]))
    paths, starts = forest.decision_path(X)
    for member, start, stop in zip(forest, starts[:-1], starts[1:], strict=True):
        for node, rows in twins.rows_by_node(member.tree_, X).items():
            assert_array_equal(paths[:, start:stop][:, node].nonzero()[0], rows)


@every_forest
def test_a_member_grows_again_from_its_seed_and_sample(kind):
    X, y = make_data(kind)
    forest = kind(3, bootstrap=True, random_state=0).fit(X, y)
    for member, counts in zip(forest, counts_of(forest, len(y)), strict=True):
        assert_array_equal(clone(member).fit(X, y, counts).tree_.threshold, member.tree_.threshold)


@every_forest
def test_random_state(kind):
    X, y = make_data(kind)

    def leaves(random_state):
        return kind(3, random_state=random_state).fit(X, y).apply(X).tolist()

    assert leaves(1) == leaves(np.int8(1)) == leaves(np.random.RandomState(1)) != leaves(2)
    assert leaves(None) != leaves(None)


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("n_trees", [2, 4, 31])
def test_the_majority_wins(kind, n_trees):
    X, y = make_data(kind, 600)
    forest = kind(n_trees, max_depth=3, random_state=0).fit(X, y)
    shares = np.array([member.predict_proba(X) for member in forest])
    votes, winners = majority(shares)
    assert_array_equal(forest.predict_votes(X), votes)
    assert_array_equal(forest.predict(X), forest.classes_[winners])
    assert_array_equal([forest.predict(row[None])[0] for row in X], forest.classes_[winners])
    assert_array_equal(forest.predict(sparse.csc_array(X)), forest.classes_[winners])
    soft = shares.sum(axis=0).argmax(axis=1)
    assert_array_equal(forest.set_params(voting="soft").predict(X), forest.classes_[soft])
    assert_allclose(forest.predict_proba(X), shares.mean(axis=0))
    assert n_trees == 2 or (soft != winners).any()


def test_a_tie_goes_to_the_higher_share_and_then_to_the_first_class():
    X, y = np.zeros((2, 1)), ["a", "b"]
    forest = RandomForestClassifier(2).fit(X, y)
    for weights, winner in (([1, 9], "b"), ([2, 3], "a"), ([1, 3], "a")):
        forest.estimators_ = [DecisionTreeClassifier().fit(X, y, each) for each in (weights, [3, 1])]
        assert_array_equal(forest.predict_votes(X[:1]), [[1, 1]])
        assert list(forest.predict(X)) == [winner] * 2 and forest.predict(X[:1]) == winner


def test_a_tie_of_pure_leaves_goes_to_the_first_of_the_tied_classes():
    rng = np.random.default_rng(0)
    X, rows = rng.normal(size=(2, 300, 3))
    forest = RandomForestClassifier(4, random_state=0).fit(X, rng.integers(5, size=len(X)))
    votes = forest.predict_votes(rows)
    assert ((votes == votes.max(axis=1, keepdims=True)).sum(axis=1) > 1).any()
    assert_array_equal(forest.predict(rows), forest.predict_proba(rows).argmax(axis=1))


def test_each_output_has_its_own_vote():
    X, y = make_data(RandomForestClassifier)
    forest = RandomForestClassifier(6, max_depth=2, random_state=0).fit(X, np.column_stack([y, X[:, 3] > X[:, 4]]))
    for output, labels in enumerate(forest.classes_):
        votes, winners = majority(np.array([member.predict_proba(X)[output] for member in forest]))
        assert_array_equal(forest.predict_votes(X)[output], votes)
        assert_array_equal(forest.predict(X)[:, output], labels[winners])


@pytest.mark.parametrize(
    ("max_samples", "weight", "n_draws"),
    [(None, None, 200), (None, 3, 200), (37, 3, 37), (0.3, None, 60), (0.5, 3, 100), (1.5, None, 300)],
)
def test_the_size_of_a_sample(max_samples, weight, n_draws):
    X, y = make_data(RandomForestRegressor)
    forest = RandomForestRegressor(3, max_samples=max_samples).fit(X, y, weight)
    for member, rows in zip(forest, forest.estimators_samples_, strict=True):
        assert len(rows) == member.tree_.weight[0] == n_draws
        assert member.tree_.n_samples[0] == len(set(rows))
        assert member.tree_.value[0, 0, 0] == pytest.approx(y[rows].mean())


def test_weights_are_the_chances_of_a_draw_and_are_not_used_twice():
    X, y = make_data(RandomForestRegressor, 20)
    weights = np.arange(20.0)
    forest = RandomForestRegressor(50, max_samples=4000, max_depth=1, random_state=0).fit(X, y, weights)
    expected = 4000 * weights / weights.sum()
    weights[:] = 1  # the forest has its own copy
    counts = counts_of(forest, 20)
    assert_allclose(counts.mean(axis=0), expected, rtol=0.1)
    assert_allclose([member.tree_.value[0, 0, 0] for member in forest], counts @ y / 4000)


@every_forest
def test_without_bootstrap_every_tree_has_every_row_at_its_weight(kind):
    X, y = make_data(kind)
    forest = kind(2, bootstrap=False).fit(X, y, np.linspace(1, 2, 200))
    assert (counts_of(forest, 200) == 1).all()
    assert_allclose([member.tree_.weight[0] for member in forest], 300)


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("bootstrap", [False, True])
def test_class_weights_are_row_weights(kind, bootstrap):
    X, y = make_data(kind)
    weights, codes = np.random.default_rng(0).integers(1, 4, 200), np.unique(y, return_inverse=True)[1]
    balancing = weights.sum() / (3 * np.bincount(codes, weights))
    cases = [({"a": 5, "c": 0.25}, np.array([5, 1, 0.25])), ("balanced", balancing)]
    for class_weight, by_class in cases + [("balanced_subsample", balancing)] * (not bootstrap):
        forest = kind(5, bootstrap=bootstrap, random_state=0)
        expected = clone(forest).fit(X, y, weights * by_class[codes]).predict_proba(X + 0.1)
        assert_array_equal(
            forest.set_params(class_weight=class_weight).fit(X, y, weights).predict_proba(X + 0.1), expected
        )


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_balanced_subsample_balances_the_classes_that_a_tree_drew(kind, criterion):
    X, y = make_data(kind)
    y[0] = "d"
    forest = kind(12, criterion=criterion, bootstrap=True, class_weight="balanced_subsample", random_state=0).fit(X, y)
    is_drawn = np.array([np.isin(forest.classes_, y[rows]) for rows in forest.estimators_samples_])
    assert 0 < is_drawn[:, 3].sum() < 12
    assert_allclose([member.tree_.value[0, 0] for member in forest], is_drawn / is_drawn.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_out_of_bag_classes_follow_the_voting(kind, container):
    X, y = make_data(kind)
    forest = kind(40, max_depth=3, bootstrap=True, oob_score=True, random_state=0).fit(container(X), y)
    shares, left_out = np.array([member.predict_proba(X) for member in forest]), counts_of(forest, 200)[..., None] == 0
    means, winners = (shares * left_out).sum(axis=0) / left_out.sum(axis=0), majority(shares, left_out)[1]
    codes = np.searchsorted(forest.classes_, y)
    assert_allclose(forest.oob_decision_function_, means)
    assert forest.oob_score_ == np.mean(winners == codes)
    assert clone(forest).set_params(voting="soft").fit(X, y).oob_score_ == np.mean(means.argmax(axis=1) == codes)
    forest.set_params(oob_score=lambda true, predicted: f1_score(true, predicted, average="macro")).fit(X, y)
    assert forest.oob_score_ == pytest.approx(f1_score(codes, winners, average="macro"))


@pytest.mark.parametrize("kind", REGRESSORS)
@pytest.mark.parametrize(("oob_score", "metric"), [(True, r2_score), (mean_absolute_error, mean_absolute_error)])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_out_of_bag_numbers(kind, oob_score, metric, n_outputs):
    X, y = make_data(kind)
    y = y if n_outputs == 1 else np.column_stack([y, X[:, 4]])
    forest = kind(40, max_depth=3, bootstrap=True, oob_score=oob_score, random_state=0).fit(X, y)
    predicted, left_out = np.array([member.predict(X) for member in forest]), counts_of(forest, 200) == 0
    means = np.array([predicted[left_out[:, row], row].mean(axis=0) for row in range(200)])
    assert_allclose(forest.oob_prediction_, means)
    assert forest.oob_score_ == pytest.approx(metric(y, means))
    assert not hasattr(forest.set_params(oob_score=False).fit(X, y), "oob_score_")


@every_forest
def test_a_warm_start_ends_where_a_cold_one_does(kind):
    X, y = make_data(kind)
    cold = kind(40, bootstrap=True, oob_score=True, random_state=0).fit(X, y)
    warm = kind(10, bootstrap=True, warm_start=True, random_state=0).fit(X, y)
    first, _ = warm[0], warm.predict(X)
    warm.set_params(n_estimators=30).fit(X, y)
    assert warm[0] is first
    warm = pickle.loads(pickle.dumps(warm)).set_params(n_estimators=40, oob_score=True).fit(X, y)
    assert_array_equal(outputs(warm, X), outputs(cold, X))
    assert_array_equal(warm.estimators_samples_, cold.estimators_samples_)
    assert warm.oob_score_ == cold.oob_score_


def test_a_warm_start_without_new_trees_scores_out_of_bag_once():
    X, y = make_data(RandomForestRegressor)
    calls = []
    forest = RandomForestRegressor(30, warm_start=True, random_state=0).fit(X, y)
    for _ in range(2):
        with pytest.warns(UserWarning, match="without increasing n_estimators"):
            forest.set_params(oob_score=lambda true, predicted: calls.append(len(true))).fit(X, y)
    assert calls == [200]
    with pytest.raises(ValueError, match="n_estimators=5 must be larger"):
        forest.set_params(n_estimators=5).fit(X, y)


def test_a_warm_start_on_other_rows_keeps_levels_and_classes():
    X, y = pd.DataFrame({"colour": ["blue", "green", "red"] * 20}), np.array(["x", "y", "z"] * 20)
    forest = RandomForestClassifier(2, warm_start=True, random_state=0).fit(X, y)
    forest.set_params(n_estimators=4).fit(X[y != "x"], y[y != "x"])
    assert_array_equal(forest.predict_votes(X[1:3]), [[0, 4, 0], [0, 0, 4]])
    assert [len(rows) for rows in forest.estimators_samples_] == [60, 60, 40, 40]
    forest.set_params(n_estimators=6)
    for parameters, data, message in [
        ({}, (X, np.where(y == "x", "new", y)), "classes that the earlier trees have never seen"),
        ({}, (X, np.column_stack([y, y])), "needs 1 outputs"),
        ({}, (X.rename(columns={"colour": "hue"}), y), "hue"),
        ({"oob_score": True}, (X, y), "this very X and y"),
    ]:
        with pytest.raises(ValueError, match=message):
            forest.set_params(**parameters).fit(*data)
        assert len(forest) == 4


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_verbose_shows_a_bar_and_changes_nothing(n_jobs, capsys):
    X, y = make_data(RandomForestRegressor, 3000)
    quiet = RandomForestRegressor(9, n_jobs=n_jobs, random_state=0).fit(X, y)
    assert capsys.readouterr() == ("", "")
    loud = clone(quiet).set_params(verbose=1).fit(X, y)
    assert "9/9" in capsys.readouterr().err
    assert_array_equal(loud.predict(X), quiet.predict(X))


def refit_member(forest, X, y):
    forest[0].fit(X, -y)


def swap_tree(forest, X, y):
    forest[1].tree_ = DecisionTreeRegressor(max_depth=1).fit(X, y).tree_


EDITS = {
    "pop": lambda forest, X, y: forest.estimators_.pop(),
    "append": lambda forest, X, y: forest.estimators_.append(DecisionTreeRegressor().fit(X, -y)),
    "repeat": lambda forest, X, y: forest.estimators_.__setitem__(0, forest[1]),
    "slice": lambda forest, X, y: setattr(forest, "estimators_", forest[:2]),
    "tuple": lambda forest, X, y: setattr(forest, "estimators_", tuple(forest[1:])),
    "array": lambda forest, X, y: setattr(forest, "estimators_", np.array(forest.estimators_)[[0, 3]]),
    "refit a member": refit_member,
    "swap a tree": swap_tree,
}


@pytest.mark.parametrize("edit", EDITS)
def test_edits_of_the_trees_take_effect(edit):
    X, y = make_data(RandomForestRegressor)
    forest = RandomForestRegressor(5, random_state=0).fit(X, y)
    before = forest.predict(X)
    EDITS[edit](forest, X, y)
    expected = np.mean([member.predict(X) for member in forest], axis=0)
    assert not np.allclose(before, expected)
    assert_allclose(forest.predict(X[:1]), expected[:1])
    assert_allclose(forest.predict(X), expected)


def test_shallow_copies_with_other_trees_do_not_disturb_each_other():
    X, y = make_data(RandomForestRegressor)
    forest = RandomForestRegressor(5, random_state=0).fit(X, y)
    expected, part = forest.predict(X), copy.copy(forest)
    part.estimators_ = forest[:1]
    assert_array_equal(part.predict(X), forest[0].predict(X))
    assert_array_equal(forest.predict(X), expected)


def test_a_tree_that_does_not_belong_is_refused():
    X, y = [["a"], ["b"]], [0, 1]
    forest = RandomForestClassifier(2).fit(X, y)
    for stranger in (
        DecisionTreeClassifier().fit([["a", 0], ["b", 1]], y),
        DecisionTreeClassifier().fit([["b"], ["c"]], y),
        DecisionTreeClassifier().fit(X, [1, 2]),
        DecisionTreeRegressor().fit(X, y),
        sklearn.tree.DecisionTreeClassifier().fit([[0], [1]], y),
    ):
        forest.estimators_[0] = stranger
        with pytest.raises((ValueError, TypeError), match="fitted on other|fastforest's trees only"):
            forest.predict(X)
        assert not hasattr(forest, "estimators_samples_")
    forest.estimators_.clear()
    with pytest.raises(ValueError, match="holds no trees"):
        forest.predict(X)
