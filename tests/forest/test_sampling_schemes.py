"""`replace`, `stratify` and `feature_weights`."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import fastforest as ff
from tests.mixed_tables import is_left_out, mixed_table

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
N = 300
X, TARGETS = mixed_table(N)
SKEWED = np.random.default_rng(0).permutation(np.repeat(["a", "b", "c"], [210, 70, 20]))
WEIGHTS = np.arange(N) % 4 / 2
SCHEMES = [
    {"replace": False},
    {"stratify": "proportional"},
    {"stratify": "balanced"},
    {"stratify": "balanced", "replace": False, "feature_weights": pd.Series({"noise": 0, "gap": 3})},
]


def classifier(n_trees=8, **options):
    return ff.RandomForestClassifier(n_trees, random_state=0, **options)


def draws_by_class(forest, y):
    return {tuple(np.count_nonzero(y[rows] == c) for c in forest.classes_) for rows in forest.estimators_samples_}


def assert_same_forest(forest, other):
    assert np.array_equal(forest.predict_proba(X), other.predict_proba(X))
    assert all(map(np.array_equal, forest.estimators_samples_, other.estimators_samples_))


@pytest.mark.parametrize(("max_samples", "size"), [(None, 189), (0.5, 150), (7, 7), (1.0, 300)])
def test_a_subsample_has_distinct_rows(max_samples, size):
    forest = ff.ExtraTreesRegressor(4, bootstrap=True, replace=False, max_samples=max_samples).fit(X, TARGETS["number"])
    for member, rows in zip(forest, forest.estimators_samples_, strict=True):
        assert len(set(rows)) == len(rows) == member.tree_.n_samples[0] == size
        assert member.tree_.value[0].item() == pytest.approx(TARGETS["number"][rows].mean())


def test_every_subsample_is_equally_likely():
    forest = ff.RandomForestRegressor(2000, replace=False, max_samples=2, random_state=0).fit([[0]] * 5, [0] * 5)
    _, counts = np.unique(forest.estimators_samples_, axis=0, return_counts=True)
    assert len(counts) == 10 and np.abs(counts - 200).max() < 50


@pytest.mark.parametrize(
    ("options", "quotas"),
    [
        ({"stratify": "proportional"}, (210, 70, 20)),
        ({"stratify": "proportional", "replace": False}, (132, 44, 13)),
        ({"stratify": "proportional", "max_samples": 5}, (3, 1, 1)),
        ({"stratify": "proportional", "max_samples": 0.1, "class_weight": "balanced"}, (21, 7, 2)),
        ({"stratify": "balanced"}, (20, 20, 20)),
        ({"stratify": "balanced", "replace": False}, (12, 12, 12)),
        ({"stratify": "balanced", "max_samples": 0.5}, (10, 10, 10)),
        ({"stratify": "balanced", "max_samples": 100}, (33, 33, 33)),
    ],
)
def test_each_class_gives_its_quota_and_each_row_has_its_turn(options, quotas):
    forest = classifier(40, max_depth=1, **options).fit(X, SKEWED)
    assert draws_by_class(forest, SKEWED) == {quotas}
    assert all(len(set(rows)) == len(rows) for rows in forest.estimators_samples_) or forest.replace
    left_out = is_left_out(forest, N)[:, SKEWED == "c"]
    assert left_out.any(axis=0).all() and (quotas[2] < 10 or not left_out.all(axis=0).any())


@pytest.mark.parametrize("options", SCHEMES[:2])
def test_rows_keep_their_weights_and_those_without_are_not_drawn(options):
    forest = classifier(class_weight={"a": 1, "b": 2, "c": 5}, **options).fit(X, SKEWED, WEIGHTS)
    weights = WEIGHTS * pd.Series(SKEWED).map(forest.class_weight).to_numpy()
    for member, rows in zip(forest, forest.estimators_samples_, strict=True):
        assert weights[rows].all() and len(rows) == (225 if forest.replace else 142)
        by_class = [weights[rows][SKEWED[rows] == label].sum() for label in "abc"]
        np.testing.assert_allclose(member.tree_.value[0, 0] * member.tree_.weight[0], by_class)


def test_weights_do_not_upset_a_balance():
    weights = (1 + WEIGHTS) * np.where(SKEWED == "a", 9, 1)
    forest = classifier(60, stratify="balanced", max_depth=1).fit(X, SKEWED, weights)
    np.testing.assert_allclose(np.mean([member.tree_.value[0, 0] for member in forest], axis=0), 1 / 3, atol=0.01)


@pytest.mark.parametrize("options", SCHEMES)
def test_groups_stay_whole(options):
    groups = np.arange(N) // 5
    y = np.repeat(["a", "b"], [250, 50])
    forest = classifier(**options).fit(X, y, groups=groups)
    for rows in forest.estimators_samples_:
        assert not np.ptp(np.bincount(rows, minlength=N).reshape(-1, 5), axis=1).any()
    if forest.stratify:
        quotas = (250, 50) if forest.stratify == "proportional" else (50, 50) if forest.replace else (30, 30)
        assert draws_by_class(forest, y) == {quotas}


@pytest.mark.parametrize("options", SCHEMES)
def test_a_scheme_survives_threads_storage_merging_and_a_warm_start(options, tmp_path):
    forest = classifier(12, oob_score=True, **options).fit(X, SKEWED, WEIGHTS)
    half = classifier(6, warm_start=True, n_jobs=2, **options).fit(X, SKEWED, WEIGHTS)
    ff.save(half, tmp_path / "half.ff")
    for copy in (ff.load(tmp_path / "half.ff"), pickle.loads(pickle.dumps(half))):
        whole = copy.set_params(n_estimators=12).fit(X, SKEWED, WEIGHTS)
        assert_same_forest(forest, whole)
        assert ff.oob_curve(ff.merge([whole]), X, SKEWED).scores[-1] == forest.oob_score_
    left_out = is_left_out(forest, N)
    shares = sum(member.predict_proba(X) * out[:, None] for member, out in zip(forest, left_out, strict=True))
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(forest.oob_decision_function_, shares / left_out.sum(axis=0)[:, None])


def test_a_class_of_one_row_is_scored_by_trees_that_lack_it():
    forest = classifier(30, stratify="proportional", oob_score=True).fit(X, ["z", *SKEWED[1:]])
    assert all(sample[0] == 0 for sample in forest.estimators_samples_)
    assert forest.oob_decision_function_[0, -1] == 0 and forest.oob_decision_function_[0].sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("options", "extras", "message"),
    [
        ({"replace": False, "bootstrap": False}, {}, "replace=False.*bootstrap=True"),
        ({"stratify": "balanced", "bootstrap": False}, {}, "stratify='balanced'.*bootstrap=True"),
        ({"stratify": "balanced", "class_weight": "balanced"}, {}, "stratify.*class_weight"),
        ({"stratify": "balanced"}, {"groups": np.arange(N) % 9}, "stratify.*groups hold several classes"),
        ({"stratify": "balanced"}, {"y": TARGETS["flags"]}, "stratify.*one output"),
        ({"stratify": "balanced", "max_samples": 2}, {}, "too few for the 3 classes"),
        ({"stratify": "balanced", "replace": False, "max_samples": 90}, {}, "rarest class allows 60"),
        ({"replace": False, "max_samples": 250}, {"sample_weight": WEIGHTS}, "only 225 have any weight"),
        ({"stratify": "even"}, {}, "'stratify' parameter"),
        ({"feature_weights": [1, 2]}, {}, r"feature_weights has shape \(2,\)"),
        ({"feature_weights": [0, 0, 0, 0]}, {}, "0 for every column"),
        ({"feature_weights": [1, -1, 1, 1]}, {}, "has -1 for 'colour'"),
        ({"feature_weights": {"gap": np.nan}}, {}, "has nan for 'gap'"),
        ({"feature_weights": {"color": 1}}, {}, "names 'color', but X has no such column"),
        ({"feature_weights": {4: 1}}, {}, "columns run from 0 to 3"),
        ({"feature_weights": {0: 1, "size": 2}}, {}, "'size' twice"),
    ],
)
def test_refusals_name_their_cause(options, extras, message):
    with pytest.raises(ValueError, match=message):
        classifier(**options).fit(X, **{"y": SKEWED} | extras)


def test_a_regressor_has_no_classes_to_stratify_by():
    with pytest.raises(ValueError, match="stratify='proportional'.*regressor"):
        ff.RandomForestRegressor(stratify="proportional").fit(X, TARGETS["number"])


def test_feature_weights_go_by_name_or_by_position():
    spellings = [[1, 1, 6, 0], {"noise": 0, 2: 6}, pd.Series({"noise": 0, "gap": 3, "size": 0.5, "colour": 0.5})]
    first, *others = (classifier(feature_weights=each).fit(X, SKEWED) for each in spellings)
    for other in others:
        assert_same_forest(first, other)
    assert_same_forest(classifier().fit(X, SKEWED), classifier(feature_weights=[2] * 4).fit(X, SKEWED))


WIDE = sparse.random_array((400, 200), density=0.03, format="csr", random_state=0)


@pytest.mark.parametrize("is_even", [True, False])
@pytest.mark.parametrize(
    ("options", "table"),
    [
        ({}, WIDE.toarray()),
        ({}, WIDE),
        ({"oblique": True}, WIDE.toarray()),
        ({"max_leaf_nodes": 30}, WIDE.toarray()),
    ],
)
def test_a_column_of_weight_zero_is_never_tested(options, table, is_even):
    weights = np.arange(200) % 2 * (1.0 if is_even else np.logspace(-200, 200, 200))
    forest = ff.RandomForestRegressor(2, max_features=3, bootstrap=False, feature_weights=weights, **options)
    y = np.arange(400.0)
    for member in forest.fit(table, y):
        tree = member.tree_
        assert weights[tree.feature[tree.left >= 0]].all() and weights[tree.oblique_feature].all()
        assert tree.n_leaves == (forest.max_leaf_nodes or len(np.unique(WIDE.toarray()[:, 1::2], axis=0)))


@pytest.mark.parametrize("is_sparse", [False, True])
def test_features_are_drawn_in_proportion_to_their_weights(is_sparse):
    """With one feature drawn, it is the one that is split on. A constant column, however heavy, is passed over."""
    weights, rng = np.array([1, 2, 0, 5, 12, 50]), np.random.default_rng(0)
    table = np.column_stack([rng.random((2000, 5)), np.zeros((2000, 45))])
    forest = ff.RandomForestRegressor(8, max_features=1, feature_weights=np.append(weights, [1] * 44), random_state=0)
    forest.fit(sparse.csr_array(table) if is_sparse else table, rng.random(2000))
    tested = np.concatenate([member.tree_.feature[member.tree_.left >= 0] for member in forest])
    np.testing.assert_allclose(np.bincount(tested) / len(tested), weights[:5] / 20, atol=0.015)


def test_two_features_are_drawn_without_replacement():
    """Column 0 wins whenever it is drawn, first or second."""
    weights, table = np.array([1, 3, 6]), np.random.default_rng(0).random((40, 3))
    forest = classifier(1500, max_features=2, feature_weights=weights, bootstrap=False, max_depth=1)
    roots = [member.tree_.feature[0] for member in forest.fit(table, table[:, 0] > 0.5)]
    pairs = (pair for pair in itertools.permutations(range(3), 2) if 0 in pair)
    chance = sum(weights[a] / 10 * weights[b] / (10 - weights[a]) for a, b in pairs)
    assert np.mean(np.equal(roots, 0)) == pytest.approx(chance, abs=0.04)


def test_a_weighted_tree_does_not_depend_on_those_that_its_thread_grew_before():
    forest = classifier(4, feature_weights=[1, 7, 0.3, 2], max_leaf_nodes=40).fit(X, SKEWED)
    stepwise = clone(forest).set_params(warm_start=True)
    for n_trees in range(1, 5):
        stepwise.set_params(n_estimators=n_trees).fit(X, SKEWED)
    assert_same_forest(forest, stepwise)
