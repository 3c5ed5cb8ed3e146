"""Category, random and oblique splits, and features that are used once on a path."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from fastforest import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from tests import twins


def mixed_table(rng, n_rows, n_classes, *, levels=(3, 6, 400), n_numeric=4):
    """Level codes and then numbers of very different scales, with gaps. The last column tells all rows apart."""
    codes = np.column_stack([rng.permutation(np.arange(n_rows) % count) for count in levels])
    numbers = rng.normal(size=(n_rows, n_numeric))
    y = sum(rng.normal(size=count)[column] for count, column in zip(levels, codes.T, strict=True)) + numbers.sum(axis=1)
    X = np.column_stack([codes, numbers * np.logspace(-6, 6, n_numeric)])
    gaps = rng.random(X.shape) < 0.08
    gaps[:, -1] = False
    for column, count in enumerate(levels):  # every level keeps a row, so that its code is its number
        gaps[np.unique(codes[:, column], return_index=True)[1][:count], column] = False
    X[gaps] = np.nan
    return X, np.searchsorted(np.quantile(y, np.linspace(0, 1, n_classes + 1)[1:-1]), y) if n_classes else y


def assert_arrays_describe_the_rows(model, X, y, counts=None):
    """The recorded tests send the training rows where the grower sent them."""
    tree, counts = model.tree_, np.ones(len(y)) if counts is None else counts
    for node, rows in twins.rows_by_node(tree, X, np.flatnonzero(counts)).items():
        assert tree.n_samples[node] == len(rows) > 0
        assert tree.impurity[node] == pytest.approx(twins.impurity(model.criterion, y[rows], counts[rows]), abs=1e-9)
    np.testing.assert_array_equal(model.apply(X), twins.leaves_of(tree, X))


@pytest.mark.parametrize("options", [{}, {"splitter": "random"}, {"oblique": True}, {"max_leaf_nodes": 40}], ids=str)
@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_trees_route_their_own_rows(n_classes, options):
    X, y = mixed_table(np.random.default_rng(n_classes), 600, n_classes)
    kind = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    model = kind(categorical_features=[0, 1, 2], random_state=0, **options).fit(X, y)
    assert_arrays_describe_the_rows(model, X, y)
    assert (model.tree_.level_start >= 0).any()
    assert bool(len(model.tree_.oblique_weight)) == ("oblique" in options)
    assert "max_leaf_nodes" in options or (model.predict(X) == y).all()


@pytest.mark.parametrize(
    "forest",
    [
        RandomForestClassifier(),
        RandomForestClassifier(oblique=True),
        RandomForestRegressor(oblique=True),
        ExtraTreesClassifier(),
        ExtraTreesRegressor(bootstrap=True),
    ],
    ids=repr,
)
def test_forests_route_their_own_rows(forest):
    X, y = mixed_table(np.random.default_rng(1), 500, 3 * hasattr(forest, "voting"))
    forest.set_params(n_estimators=3, categorical_features=[0, 1, 2], random_state=0).fit(X, y)
    for member, drawn in zip(forest, forest.estimators_samples_, strict=True):
        assert_arrays_describe_the_rows(member, X, y, np.bincount(drawn, minlength=len(y)).astype(float))


@pytest.mark.parametrize("options", [{}, {"oblique": True}], ids=str)
def test_a_tree_depends_on_its_seed_alone(options):
    """A thread's scratch space serves tree after tree, and must carry nothing over."""
    X, y = mixed_table(np.random.default_rng(2), 300, 4)
    settings = {"categorical_features": [0, 1, 2], "random_state": 0, **options}
    stepwise = RandomForestClassifier(warm_start=True, **settings)
    for n_trees in range(1, 5):
        stepwise.set_params(n_estimators=n_trees).fit(X, y)
    np.testing.assert_array_equal(stepwise.apply(X), RandomForestClassifier(4, **settings).fit(X, y).apply(X))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("criterion", "n_classes"), [("gini", 2), ("entropy", 2), ("squared_error", 0)])
def test_a_single_tree_finds_the_best_set_of_levels(criterion, n_classes, seed):
    rng = np.random.default_rng(seed)
    X, y = mixed_table(rng, 120, n_classes, levels=(4, 6))
    X, w = X[:, :2], rng.lognormal(size=len(y))
    kind = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    tree = kind(criterion=criterion, categorical_features=[0, 1], max_depth=4).fit(X, y, w).tree_
    for node, rows in twins.rows_by_node(tree, X).items():
        if tree.left[node] >= 0:
            best = max(
                twins.split_score(criterion, y[rows], w[rows], np.isin(x, chosen))
                for x in np.nan_to_num(X[rows], nan=-1).T
                for size in range(1, len(set(x)))
                for chosen in itertools.combinations(set(x), size)
            )
            found = twins.split_score(criterion, y[rows], w[rows], twins.goes_left(tree, node, X[rows]))
            assert found == pytest.approx(best)


@pytest.mark.parametrize("seed", range(5))
def test_many_classes_are_grouped_by_their_levels(seed):
    """Even levels hold the classes 0 and 1, odd levels the classes 2 and 3."""
    rng = np.random.default_rng(seed)
    level = rng.integers(20, size=2000)
    y = 2 * (level % 2) + (rng.random(2000) < rng.uniform(0.3, 0.7, 20)[level])
    model = DecisionTreeClassifier(max_depth=1, categorical_features=[0], random_state=seed).fit(level[:, None], y)
    np.testing.assert_array_equal(model.predict(level[:, None]) // 2, level % 2)


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, RandomForestClassifier])
def test_one_split_groups_thousands_of_levels(kind):
    rng = np.random.default_rng(0)
    level = rng.integers(3000, size=40_000)
    X, y = pd.DataFrame({"id": level.astype(str)}), rng.integers(2, size=3000)[level]
    assert kind(max_depth=1, random_state=0).fit(X, y).score(X, y) == 1


def test_a_tree_that_outgrows_its_room_is_whole():
    rng = np.random.default_rng(0)
    X, y = np.column_stack([rng.permutation(600) % 250 for _ in range(3)]).astype(float), rng.normal(size=600)
    model = DecisionTreeRegressor(categorical_features=[0, 1, 2], random_state=0).fit(X, y)
    assert len(model.tree_.level_position) > 50 * len(y)
    assert_arrays_describe_the_rows(model, X, y)


@pytest.mark.parametrize("kind", [DecisionTreeRegressor, ExtraTreesRegressor])
def test_levels_are_matched_by_value(kind):
    model = kind().fit(pd.DataFrame({"x": pd.Categorical(list("aaabc"))}), [0, 0, 0, 10, 20])
    for categories in (["c"], ["c", "b", "a"]):
        assert model.predict(pd.DataFrame({"x": pd.Categorical(["c"], categories)})) == 20
    assert model.predict(pd.DataFrame({"x": ["z"]})) == 0  # the heavier side


def test_several_outputs_all_guide_the_levels():
    level = np.arange(240) % 12
    y = np.column_stack([np.zeros(240), level % 2, level % 3])
    model = DecisionTreeRegressor(categorical_features=[0], random_state=0).fit(level[:, None], y)
    np.testing.assert_array_equal(model.predict(level[:, None]), y)


@pytest.mark.parametrize("to_input", [np.asarray, sparse.csr_array])
def test_random_thresholds_are_even_between_the_values_not_the_ranks(to_input):
    X = np.zeros((300, 300))
    X[:, 0] = x = np.random.default_rng(0).permutation(np.linspace(0, 1, 300) ** 6 * 10 - 2)
    forest = ExtraTreesRegressor(300, max_depth=1, random_state=0).fit(to_input(X), x)
    thresholds = np.array([member.tree_.threshold[0] for member in forest])
    assert stats.kstest(thresholds, "uniform", (-2, 10)).pvalue > 0.01
    assert [member.tree_.n_samples[1] for member in forest] == [(x <= t).sum() for t in thresholds]


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("kind", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_one_oblique_split_finds_a_boundary_across_scales(kind, offset):
    X = np.random.default_rng(0).normal(size=(4000, 2)) * [1, 1e-3]
    y = (X[:, 0] + 1000 * X[:, 1] > 0).astype(int)
    model = kind(max_depth=1, oblique=True).fit(X[:1000] + offset, y[:1000])
    assert np.mean(np.round(model.predict(X[1000:] + offset)) == y[1000:]) >= 0.98


def test_an_oblique_tree_picks_its_columns_from_many():
    X = np.random.default_rng(0).normal(size=(4000, 100))
    y = X[:, 60] - X[:, 70] + X[:, 99] > 0
    assert DecisionTreeClassifier(max_depth=1, oblique=True).fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.96


def test_an_oblique_tree_keeps_a_plain_cut_that_is_as_good():
    X = np.random.default_rng(0).normal(size=(500, 3))
    tree = DecisionTreeClassifier(oblique=True).fit(X, X[:, 1] > 0.3).tree_
    assert (tree.node_count, tree.feature[0], len(tree.oblique_weight)) == (3, 1, 0)


def test_an_oblique_forest_ignores_scales_and_beats_axes_on_a_slope():
    X = np.random.default_rng(0).normal(size=(2300, 4))
    y, scales = X.sum(axis=1) > 0, 2.0 ** np.array([-40, 0, 13, 60])

    def predictions(X, **options):
        return RandomForestClassifier(30, random_state=0, **options).fit(X[:300], y[:300]).predict(X[300:])

    np.testing.assert_array_equal(predictions(X * scales, oblique=True), predictions(X, oblique=True))
    assert np.mean(predictions(X, oblique=True) == y[300:]) > np.mean(predictions(X) == y[300:]) + 0.02


def test_an_oblique_forest_still_finds_a_plain_cut():
    X = np.random.default_rng(0).normal(size=(500, 6))
    forest = RandomForestRegressor(10, oblique=True, random_state=0).fit(X, X[:, 1] > 0.3)
    assert {(tree.tree_.node_count, len(tree.tree_.oblique_weight)) for tree in forest.estimators_} == {(3, 0)}


def test_an_oblique_forest_sums_only_distinct_columns_that_vary():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(600, 8)), np.ones(600), np.full(600, np.nan)])
    y = (X[:, :8] @ rng.normal(size=(8, 5))).argmax(axis=1)
    tree = RandomForestClassifier(1, oblique=True, random_state=0).fit(X, y).estimators_[0].tree_
    sums = np.split(tree.oblique_feature, tree.oblique_start[1:-1])
    assert all(len(set(terms)) == len(terms) != 1 for terms in sums)
    assert set(tree.oblique_feature) == set(range(8)) and max(map(len, sums)) > 4


@pytest.mark.parametrize("kind", [DecisionTreeRegressor, RandomForestRegressor])
def test_oblique_splits_survive_extreme_values(kind):
    rng = np.random.default_rng(0)
    X, y = rng.uniform(-1, 1, (200, 4)) * [1.7e308, 1e-320, 1, 1e150], rng.normal(size=200)
    model = kind(oblique=True, **({"bootstrap": False, "n_estimators": 2} if kind is RandomForestRegressor else {}))
    np.testing.assert_allclose(model.fit(X, y).predict(X), y)


@pytest.mark.parametrize("options", [{}, {"max_features": 2}, {"max_leaf_nodes": 60}, {"splitter": "random"}], ids=str)
def test_no_feature_is_reused_on_a_path(options):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 5)), rng.normal(size=3000)
    tree = DecisionTreeRegressor(reuse_features=False, random_state=0, **options).fit(X, y).tree_
    above = {0: set()}
    for node in range(tree.node_count):
        if tree.left[node] >= 0:
            assert tree.feature[node] not in above[node]
            above[tree.left[node]] = above[tree.right[node]] = above[node] | {tree.feature[node]}
        else:
            assert len(above[node]) == 5 or tree.n_samples[node] == 1


def test_oblique_splits_cannot_spend_features():
    with pytest.raises(ValueError, match="reuse_features"):
        DecisionTreeRegressor(oblique=True, reuse_features=False).fit([[0, 1], [1, 0]], [0, 1])


def test_small_nodes_of_a_forest_cut_common_levels_in_the_order_of_their_targets():
    codes = np.repeat(np.arange(20), 10)[:, None]
    y = np.random.default_rng(0).permutation(20)[codes[:, 0]]
    forest = RandomForestRegressor(20, max_depth=3, bootstrap=False, categorical_features=[0], random_state=0)
    for leaves in forest.fit(codes, y).apply(codes)[np.argsort(y)].T:
        assert np.count_nonzero(np.diff(leaves)) + 1 == len(set(leaves)) == 8
