import numpy as np
import pytest

import fastforest as ff
from tests.mixed_tables import mixed_table

X, TARGETS = mixed_table(1100)
X.iloc[1:6] = X.iloc[[0] * 5].to_numpy()


@pytest.fixture(scope="module")
def forest():
    return ff.RandomForestClassifier(9, min_samples_leaf=3, n_jobs=2, random_state=0).fit(X, TARGETS["label"])


def slow_proximity(forest, rows):
    leaves = forest.apply(rows)
    return (leaves[:, None] == leaves).mean(axis=2)


@pytest.mark.parametrize("n_rows", [1, 1100])
def test_it_is_the_share_of_trees_in_which_rows_meet(forest, n_rows):
    shares, expected = ff.proximity(forest, X[:n_rows]), slow_proximity(forest, X[:n_rows])
    assert np.array_equal(shares.toarray(), expected)
    assert shares.nnz == np.count_nonzero(expected) and shares.has_canonical_format


@pytest.mark.parametrize("n_neighbors", [1, 3, 40, 10**30])
def test_n_neighbors_keeps_the_row_itself_and_then_the_nearest(forest, n_neighbors):
    expected = slow_proximity(forest, X)
    order = np.argsort(-expected - np.eye(len(X)), axis=1, kind="stable")
    np.put_along_axis(expected, order[:, min(n_neighbors, len(X)) :], 0, axis=1)
    shares = ff.proximity(forest, X, n_neighbors=n_neighbors)
    assert np.array_equal(shares.toarray(), expected) and shares.nnz == np.count_nonzero(expected)


@pytest.mark.parametrize("n_neighbors", [0, -1, 2.5, True, "all"])
def test_a_bad_n_neighbors_is_refused(forest, n_neighbors):
    with pytest.raises(ValueError, match="n_neighbors"):
        ff.proximity(forest, X, n_neighbors=n_neighbors)
