"""Random cuts: uniform thresholds, rows that go where the threshold says, and the best of the drawn cuts."""

import numpy as np
import pytest
from scipy import stats

from fastforest import DecisionTreeRegressor, ExtraTreesClassifier, ExtraTreesRegressor
from fastforest.grow import splitter_factory
from fastforest.jit.decorators import kernel
from fastforest.jit.lane_memory import load, store
from fastforest.jit.lanes import LANES, rounded_down
from tests import twins

DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])
PROBLEMS = pytest.mark.parametrize(
    ("criterion", "n_classes", "n_outputs"),
    [
        ("gini", 2, 1),
        ("gini", 12, 1),
        ("gini", 3, 2),
        ("entropy", 2, 1),
        ("entropy", 4, 1),
        ("misclassification", 3, 1),
        ("squared_error", 0, 1),
        ("squared_error", 0, 3),
        ("poisson", 0, 1),
    ],
)


def make_targets(rng, X, n_classes, n_outputs):
    scores = np.nan_to_num(X) @ rng.normal(size=(X.shape[1], n_outputs)) + rng.normal(size=(len(X), n_outputs))
    ranks = scores.argsort(axis=0).argsort(axis=0).squeeze()
    return ranks * n_classes // len(X) if n_classes else ranks + 1.0


def one_tree(n_classes, **parameters):
    return (ExtraTreesClassifier if n_classes else ExtraTreesRegressor)(1, random_state=0, **parameters)


@kernel
def round_all_down(numbers, rounded):
    for start in range(0, len(numbers), LANES):
        store(rounded, start, rounded_down(load(numbers, start), rounded))


@DTYPES
def test_rounding_down_gives_the_largest_number_that_is_not_above(dtype):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=400) * 10 ** rng.uniform(-48, 37, 400)
    numbers = np.concatenate([numbers, numbers.astype(np.float32), [0, -0.0, 1e-300, -1e-300, 1, -1, np.inf, -np.inf]])
    rounded, nearest = np.empty(len(numbers), dtype), numbers.astype(dtype)
    round_all_down(numbers, rounded)
    np.testing.assert_array_equal(rounded, np.where(nearest > numbers, np.nextafter(nearest, dtype(-np.inf)), nearest))


@DTYPES
@pytest.mark.parametrize("n_columns", [3, 70])
def test_thresholds_are_uniform_in_the_range_of_their_node(dtype, n_columns):
    rng = np.random.default_rng(0)
    X = (rng.lognormal(size=(3000, n_columns)) - 2).astype(dtype)
    tree = one_tree(0, max_features=1).fit(X, rng.normal(size=3000))[0].tree_
    pairs, larger = [], []
    for node, rows in twins.rows_by_node(tree, X).items():
        if tree.left[node] >= 0:
            values = X[rows, tree.feature[node]].astype(float)
            (pairs if len(rows) == 2 else larger).append((tree.threshold[node] - values.min()) / np.ptp(values))
    for fractions in (pairs, larger):
        assert len(fractions) > 500 and min(fractions) >= 0 and max(fractions) < 1
        assert stats.kstest(fractions, "uniform").pvalue > 1e-3


@DTYPES
@pytest.mark.parametrize("start", [-1.0, 0.0, 1.0, 2.0**100])
def test_neighbouring_floats_go_where_the_threshold_says(dtype, start):
    rng = np.random.default_rng(0)
    X = (start + rng.integers(-6, 6, (400, 3)) * np.spacing(dtype(abs(start)))).astype(dtype)
    tree = DecisionTreeRegressor(splitter="random", random_state=0).fit(X, rng.normal(size=400)).tree_
    assert np.count_nonzero(tree.left < 0) == len(np.unique(X, axis=0))
    for node, rows in twins.rows_by_node(tree, X.astype(float)).items():
        assert tree.n_samples[node] == len(rows)


@PROBLEMS
@pytest.mark.parametrize("weights", [[1.0], [0.5, 1.5]], ids=["counted", "with a mean of 1"])
def test_the_best_cut_wins_among_columns_of_two_values(criterion, n_classes, n_outputs, weights):
    """Every threshold cuts such a column alike, so brute force knows the best."""
    rng = np.random.default_rng(0)
    X = ((rng.random((300, 11)) < 0.4) * rng.normal(size=11)).astype(np.float32)
    y, w = make_targets(rng, X, n_classes, n_outputs), np.resize(weights, 300)
    tree = one_tree(n_classes, criterion=criterion, max_features=None).fit(X, y, w)[0].tree_
    assert tree.node_count > 50
    for node, rows in twins.rows_by_node(tree, X).items():
        if tree.left[node] >= 0:
            score = twins.split_score(criterion, y[rows], w[rows], twins.goes_left(tree, node, X[rows]))
            assert score == pytest.approx(twins.best_score(criterion, X[rows], y[rows], w[rows]), rel=1e-7, abs=1e-9)


@PROBLEMS
@DTYPES
def test_scoring_values_grows_the_tree_that_searching_keys_does(criterion, n_classes, n_outputs, dtype, monkeypatch):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(5000, 20)) * (rng.random((5000, 20)) < np.linspace(0.01, 1, 20))).astype(dtype)
    X[:, 0], y = rng.integers(5, size=5000), make_targets(rng, X, n_classes, n_outputs)
    gaps = np.where((rng.random(X.shape) < 0.02) & (np.arange(20) == 1), np.nan, X)
    cases = [
        (X, {}),
        (X, {"bootstrap": True, "max_features": 10}),
        (X, {"min_samples_leaf": 4, "max_features": 2}),
        (X, {"min_weight_fraction_leaf": 0.002, "reuse_features": False}),
        (gaps, {"categorical_features": [0], "max_features": 3}),
    ]
    if n_classes <= 2 and n_outputs == 1:
        cases.append((X, {"monotonic_cst": [0, 1, -1, 0] * 5}))

    def grow():
        return [one_tree(n_classes, criterion=criterion, **options).fit(table, y)[0].tree_ for table, options in cases]

    scored = grow()
    monkeypatch.setattr(splitter_factory, "SCORERS", {})
    for tree, keyed in zip(scored, grow(), strict=True):
        assert tree.node_count > 10
        for name in ("feature", "threshold", "n_samples", "missing_left"):
            np.testing.assert_array_equal(getattr(tree, name), getattr(keyed, name))


@pytest.mark.parametrize("n_columns", [30, 300])
def test_constant_columns_do_not_count_towards_max_features(n_columns):
    rng = np.random.default_rng(0)
    X = np.zeros((200, n_columns), np.float32)
    X[:, [4, 17, 29]] = rng.random((200, 3)) < 0.5
    forest = ExtraTreesClassifier(30, max_features=3, random_state=0).fit(X, X[:, 17])
    assert {(member.tree_.feature[0], member.tree_.node_count) for member in forest.estimators_} == {(17, 3)}


@pytest.mark.parametrize("n_columns", [20, 100])
def test_a_pair_is_split_as_the_search_would_split_it(n_columns):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(500, n_columns)) * (rng.random((500, n_columns)) < 0.1), rng.normal(size=500)
    tree = one_tree(0, max_features=6).fit(X, y)[0].tree_
    searched = one_tree(0, max_features=6, min_weight_fraction_leaf=1e-9).fit(X, y)[0].tree_
    np.testing.assert_array_equal(tree.feature, searched.feature)
    np.testing.assert_array_equal(tree.threshold, searched.threshold)
