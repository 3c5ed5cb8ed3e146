"""A large node of a regression tree skips features by their bounds, and still finds the best cut of all."""

import numpy as np
import pytest

from fastforest import DecisionTreeRegressor, RandomForestRegressor
from fastforest.grow import splitter_factory
from fastforest.grow.search.screening import ScreeningSplitter
from tests.grow.test_exactness import assert_exact, make_weights

N_ROWS = 4000


def rivals(rng):
    """Several columns explain about as much, each by a cut that lies inside a bucket."""
    X = rng.normal(size=(N_ROWS, 19))
    X[:, 4:8] = X[:, 4:8].round()
    return X, (X[:, :6] > 0.3).sum(axis=1) + rng.normal(size=N_ROWS) / 4


def few_large_targets(rng):
    """The best cut sets apart a few rows at one end of a column, which no cut between two buckets does."""
    X, y = rivals(rng)
    for column, order in (9, 1), (17, -1):
        y[np.argsort(order * X[:, column])[:3]] += 30
    return X, y


def missing_values(rng):
    """The missing values belong with the lowest values in some columns, and with the highest in others."""
    X, y = rivals(rng)
    for column in range(6):
        X[(rng.random(N_ROWS) < 0.6) & ((X[:, column] > 0.3) == column % 2), column] = np.nan
    return X, y


def one_outlier(rng):
    """Beside it, the other targets round to two grades, which follow the second best column."""
    X = (rng.random((N_ROWS, 8)) < [0, 0.5, 0.1, 0.5, 0.5, 0.5, 0.5, 0.5]).astype(float)
    y = 0.49 * X[:, 1] + 0.51 * X[:, 2]
    X[:9, 0], y[:9] = 1, 2**20 - 1
    return X, y


@pytest.fixture(autouse=True)
def screened(monkeypatch):
    """Each test must reach the code that it is about."""
    built, build = [], ScreeningSplitter.__init__
    monkeypatch.setattr(ScreeningSplitter, "__init__", lambda self, **parts: built.append(build(self, **parts)))
    yield
    assert built


@pytest.mark.parametrize("weights", ["none", "whole", "real"])
@pytest.mark.parametrize("make", [rivals, few_large_targets, missing_values, one_outlier])
def test_the_best_cut_is_found(make, weights):
    rng = np.random.default_rng(len(weights))
    (X, y), w = make(rng), make_weights(rng, weights, N_ROWS)
    assert_exact(DecisionTreeRegressor(max_depth=4, random_state=0).fit(X, y, w), X, y, w)


@pytest.mark.parametrize("limit", [{"min_samples_leaf": 300}, {"min_weight_fraction_leaf": 0.1}], ids=str)
def test_a_limit_may_forbid_the_best_cut_between_buckets(limit):
    X, y = rivals(np.random.default_rng(0))
    y[np.argsort(X[:, 12])[:128]] += 6
    assert_exact(DecisionTreeRegressor(max_depth=3, random_state=0, **limit).fit(X, y), X, y, np.ones(N_ROWS))


@pytest.mark.parametrize(
    "options",
    [{"categorical_features": [19, 20, 21]}, {"monotonic_cst": [-1, -1, -1] + [0] * 19}, {"reuse_features": False}],
    ids=lambda options: next(iter(options)),
)
@pytest.mark.parametrize("scale", [1e-90, 1, 1e90])
def test_the_tree_is_that_of_a_search_without_bounds(options, scale, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = missing_values(rng)
    codes = rng.integers([5, 40, 150], size=(N_ROWS, 3))
    X, y = np.column_stack([X, codes]), (y + (codes % 2 * [1.1, 1.0, 1.2]).sum(axis=1)) * scale
    model = DecisionTreeRegressor(max_depth=4, random_state=0, **options)
    with_bounds = model.fit(X, y).predict(X)
    monkeypatch.setattr(splitter_factory, "_is_worth_screening", lambda *_: False)
    np.testing.assert_allclose(with_bounds, model.fit(X, y).predict(X), rtol=1e-12)


@pytest.mark.parametrize("noise", [0, 30])
def test_a_root_that_is_large_enough_to_be_sampled_first(noise):
    rng = np.random.default_rng(noise)
    X, y = map(np.concatenate, zip(*(rivals(rng) for _ in range(3)), strict=True))
    y += noise * rng.normal(size=len(y))
    assert_exact(DecisionTreeRegressor(max_depth=2, random_state=0).fit(X, y), X, y, np.ones(len(y)))


def test_equal_columns_are_chosen_equally_often():
    X = np.random.default_rng(0).normal(size=(N_ROWS, 8))
    X[:, 1] = -X[:, 0]
    forest = RandomForestRegressor(200, max_depth=1, random_state=0).fit(X, X[:, 0] > 0.5)
    counts = np.bincount([member.tree_.feature[0] for member in forest])
    assert len(counts) == 2 and counts.min() > 70
