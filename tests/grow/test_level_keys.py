"""A node's levels get the keys of the tree's order, whether that order is packed into two words or kept as a table."""

import numpy as np
import pandas as pd
import pytest

from fastforest import RandomForestRegressor
from fastforest.grow import splitter_factory
from fastforest.grow.search.sorting_network import NETWORK_ROWS
from fastforest.jit.lanes import LANES


def level_table(n_levels, has_missing, n_rows=250):
    """Two categorical columns beside a numeric one."""
    rng = np.random.default_rng(n_levels)
    codes = rng.integers(-has_missing, [n_levels, 3], size=(n_rows, 2))
    X = pd.DataFrame(codes, columns=["a", "b"]).where(codes >= 0).astype("category")
    X["number"] = rng.normal(size=n_rows)
    return X, 10 * rng.permutation(n_levels + 1)[codes[:, 0]] + 3 * codes[:, 1] + X["number"].to_numpy()


@pytest.mark.parametrize("has_missing", [False, True])
@pytest.mark.parametrize("n_levels", [2, 3, 7, 8, 14, 15, 16])
def test_every_row_reaches_the_leaf_that_it_grew(n_levels, has_missing):
    X, y = level_table(n_levels, has_missing)
    forest = RandomForestRegressor(3, bootstrap=False, max_features=2, random_state=0).fit(X, y)
    np.testing.assert_allclose(forest.predict(X), y)


@pytest.mark.parametrize("has_missing", [False, True])
@pytest.mark.parametrize("n_levels", [7, 8, 14, 15, 16])
def test_packed_orders_give_the_trees_that_tables_give(n_levels, has_missing, monkeypatch):
    X, y = level_table(n_levels, has_missing, n_rows=6 * NETWORK_ROWS)
    forest = RandomForestRegressor(3, max_depth=4, random_state=0)
    packed = forest.fit(X, y).apply(X)
    # With so little room for keys, the top nodes have fewer lanes, which they look up one by one.
    monkeypatch.setattr(splitter_factory, "_count_keys", lambda *_: LANES * NETWORK_ROWS)
    np.testing.assert_array_equal(forest.fit(X, y).apply(X), packed)


@pytest.mark.parametrize("n_levels", [2, 20])
def test_a_sample_of_two_rows_is_split_by_its_levels(n_levels):
    codes = np.arange(2 * n_levels) % n_levels
    forest = RandomForestRegressor(20, max_samples=2, categorical_features=[0], random_state=0)
    forest.fit(codes[:, None], codes.astype(float))
    for member, rows in zip(forest, forest.estimators_samples_, strict=True):
        np.testing.assert_array_equal(member.predict(codes[rows, None]), codes[rows])
