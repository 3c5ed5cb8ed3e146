import numpy as np
import pytest

from fastforest import DecisionTreeRegressor
from fastforest.predict.walkers import CACHED_NODES


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("levels", [None, [0]])
def test_a_tree_beyond_the_cache_gives_each_row_its_own_target(dtype, levels):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(CACHED_NODES * 5 // 8, 4)).astype(dtype), rng.normal(size=CACHED_NODES * 5 // 8)
    X[:, 0], X[::7, 1] = rng.integers(9, size=len(X)), np.nan
    model = DecisionTreeRegressor(categorical_features=levels, random_state=0).fit(X, y)
    assert model.tree_.node_count > CACHED_NODES
    np.testing.assert_array_equal(model.predict(X), y)
