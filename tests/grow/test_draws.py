"""What a node draws: fair chances for the features, from a stream that is the node's own."""

from collections import Counter
from math import comb

import joblib
import numpy as np
import pytest
from scipy import sparse, stats

from fastforest import DecisionTreeRegressor, ExtraTreesClassifier, ExtraTreesRegressor, RandomForestRegressor
from tests import twins


def splits_by_path(tree):
    found, paths = {}, {0: ""}
    for node in np.flatnonzero(tree.left >= 0):
        found[paths[node]] = tree.feature[node], tree.threshold[node], tree.n_samples[tree.left[node]]
        paths |= {tree.left[node]: paths[node] + "<", tree.right[node]: paths[node] + ">"}
    return found


@pytest.mark.parametrize("stop", [{"max_leaf_nodes": 60}, {"max_depth": 5}, {"min_samples_split": 30}], ids=str)
@pytest.mark.parametrize("kind", ["few", "many", "levels", "random", "oblique", "sparse"])
def test_a_node_does_not_depend_on_the_order_of_growth(kind, stop):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 4, (600, {"many": 90, "sparse": 300}.get(kind, 12))).astype(float)
    X *= rng.random(X.shape) < (0.05 if kind == "sparse" else 0.6)
    X, y = sparse.csr_array(X) if kind == "sparse" else X, X[:, :4].sum(axis=1) + rng.normal(size=600)
    options = {"levels": {"categorical_features": [0, 5]}, "random": {"splitter": "random"}}
    options = (options | {"oblique": {"oblique": True}}).get(kind, {}) | {"max_features": 3, "random_state": 1}
    whole, part = (splits_by_path(DecisionTreeRegressor(**options, **more).fit(X, y).tree_) for more in ({}, stop))
    assert 3 < len(part) < len(whole) and part.items() <= whole.items()


@pytest.mark.parametrize(("n_features", "n_drawn"), [(3, 1), (7, 2), (14, 3), (14, 11), (32, 5), (40, 6), (70, 8)])
def test_every_set_of_features_is_drawn_equally_often(n_features, n_drawn):
    """Each column is better than the next, so a stump shows the first of those that were drawn."""
    y = (np.arange(200) >= 100).astype(float)
    X = np.column_stack([np.where(np.arange(200) < column, 1, y) for column in range(n_features)])
    forest = RandomForestRegressor(2000, max_depth=1, max_features=n_drawn, bootstrap=False, random_state=0).fit(X, y)
    counts = np.bincount([member.tree_.feature[0] for member in forest], minlength=n_features)
    chances = [comb(n_features - 1 - first, n_drawn - 1) / comb(n_features, n_drawn) for first in range(n_features)]
    assert min(stats.binomtest(count, 2000, p).pvalue for count, p in zip(counts, chances, strict=True)) > 1e-4


@pytest.mark.parametrize("n_features", [5, 12, 40])
def test_equal_columns_share_the_splits_of_one_tree(n_features):
    rng = np.random.default_rng(0)
    X = np.tile(rng.normal(size=(4000, 1)), n_features)
    tree = DecisionTreeRegressor(random_state=0).fit(X, rng.normal(size=4000)).tree_
    counts = Counter(tree.feature[tree.left >= 0].tolist())
    assert len(counts) == n_features and stats.chisquare(list(counts.values())).pvalue > 1e-3


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n_classes", "n_outputs"), [(0, 1), (0, 2), (2, 1), (4, 1)])
def test_the_best_random_cut_wins_in_nodes_of_every_size(n_classes, n_outputs, dtype):
    """Every threshold cuts a column of two values alike, so the choice among such columns can be checked."""
    rng = np.random.default_rng(n_classes)
    X = ((rng.random((700, 11)) < 0.4) * rng.normal(size=11)).astype(dtype)
    y = (X @ rng.normal(size=(11, n_outputs)) + rng.normal(size=(700, n_outputs))).squeeze()
    y, w = (y.argsort().argsort() * n_classes // 700 if n_classes else y), rng.lognormal(size=700)
    forest = (ExtraTreesClassifier if n_classes else ExtraTreesRegressor)(1, max_features=None, random_state=0)
    tree, criterion = forest.fit(X, y, w)[0].tree_, forest.criterion
    for node, rows in twins.rows_by_node(tree, X).items():
        assert tree.n_samples[node] == len(rows)
        if tree.left[node] >= 0:
            score = twins.split_score(criterion, y[rows], w[rows], twins.goes_left(tree, node, X[rows]))
            assert score == pytest.approx(twins.best_score(criterion, X[rows], y[rows], w[rows]), rel=1e-7, abs=1e-9)


def test_a_preference_for_processes_gives_the_same_forest():
    X = np.random.default_rng(0).normal(size=(70_000, 8))
    forest = RandomForestRegressor(100, max_depth=1, n_jobs=2, random_state=0)
    expected = forest.fit(X, X[:, 0]).predict(X[:50])
    with joblib.parallel_config(prefer="processes"):
        np.testing.assert_array_equal(forest.fit(X, X[:, 0]).predict(X[:50]), expected)
