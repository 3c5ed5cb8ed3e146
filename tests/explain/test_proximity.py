import numpy as np
import pytest

import fastforest as ff
from tests.mixed_tables import is_left_out, mixed_table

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
    shares, expected = ff.proximity(forest, X[:n_rows], oob=False), slow_proximity(forest, X[:n_rows])
    assert np.array_equal(shares.toarray(), expected)
    assert shares.nnz == np.count_nonzero(expected) and shares.has_canonical_format


@pytest.mark.parametrize("n_neighbors", [1, 3, 40, 10**30])
def test_n_neighbors_keeps_the_row_itself_and_then_the_nearest(forest, n_neighbors):
    expected = slow_proximity(forest, X)
    order = np.argsort(-expected - np.eye(len(X)), axis=1, kind="stable")
    np.put_along_axis(expected, order[:, min(n_neighbors, len(X)) :], 0, axis=1)
    shares = ff.proximity(forest, X, n_neighbors=n_neighbors, oob=False)
    assert np.array_equal(shares.toarray(), expected) and shares.nnz == np.count_nonzero(expected)


@pytest.mark.parametrize("n_neighbors", [0, -1, 2.5, True, "all"])
def test_a_bad_n_neighbors_is_refused(forest, n_neighbors):
    with pytest.raises(ValueError, match="n_neighbors"):
        ff.proximity(forest, X, n_neighbors=n_neighbors)


def slow_out_of_bag(forest, rows, is_new):
    left_out = is_left_out(forest, len(X)).T
    counts = (np.ones((len(rows), len(forest)), bool) if is_new else left_out)[:, None] & left_out
    meetings = ((forest.apply(rows)[:, None] == forest.apply(X)) & counts).sum(axis=2)
    return meetings / np.maximum(counts.sum(axis=2), 1)


def keep_highest(shares, n_neighbors, bonus=0):
    np.put_along_axis(shares, np.argsort(-shares - bonus, axis=1, kind="stable")[:, n_neighbors or 9999 :], 0, axis=1)
    return shares


@pytest.mark.parametrize("n_neighbors", [None, 1, 6])
def test_other_rows(forest, n_neighbors):
    expected = keep_highest(slow_proximity(forest, X)[:200, 150:], n_neighbors)
    assert np.array_equal(ff.proximity(forest, X[:200], other=X[150:], n_neighbors=n_neighbors).toarray(), expected)


@pytest.mark.parametrize("n_neighbors", [None, 6])
def test_out_of_bag_it_counts_the_trees_that_drew_neither_row(n_neighbors):
    forest = ff.RandomForestRegressor(40, replace=False, min_samples_leaf=3, n_jobs=2, random_state=0)
    forest.fit(X, TARGETS["number"])
    expected = keep_highest(slow_out_of_bag(forest, X, False), n_neighbors, np.eye(len(X)))
    assert np.array_equal(ff.proximity(forest, X, oob=True, n_neighbors=n_neighbors).toarray(), expected)
    new = mixed_table(50, seed=1)[0]
    expected = slow_out_of_bag(forest, new, True)
    assert np.array_equal(ff.proximity(forest, X, oob=True, other=new).toarray(), expected.T)
    shares = ff.proximity(forest, new, oob=True, other=X, n_neighbors=n_neighbors)
    assert np.array_equal(shares.toarray(), keep_highest(expected, n_neighbors))


def test_a_row_that_every_tree_drew_is_near_to_itself_alone(forest):
    with pytest.warns(ff.OutOfBagWarning, match="get no neighbours"):
        shares = ff.proximity(forest, X, oob=True).toarray()
    never = ~is_left_out(forest, len(X)).any(axis=0)
    assert np.array_equal(shares[never], np.eye(len(X))[never])


def test_out_of_bag_it_does_not_leak_the_labels():
    labels = np.random.default_rng(0).integers(2, size=len(X))
    forest = ff.RandomForestClassifier(60, random_state=0).fit(X, labels)
    agreement = {}
    for oob in (False, True, None):
        nearest = (ff.proximity(forest, X, oob=oob).toarray() - np.eye(len(X))).argmax(axis=1)
        agreement[oob] = np.mean(labels[nearest] == labels)
    assert agreement[False] > 0.7 and abs(agreement[True] - 0.5) < 0.06 and agreement[None] == agreement[True]


def test_the_default_is_out_of_bag_for_the_training_table_alone():
    forest, new = ff.RandomForestRegressor(30, random_state=0).fit(X, TARGETS["number"]), mixed_table(50, seed=1)[0]
    for rows, other, oob in ((X, None, True), (new, X, True), (X, new, True), (new, None, False)):
        assert (ff.proximity(forest, rows, other=other) != ff.proximity(forest, rows, other=other, oob=oob)).nnz == 0


def test_the_default_refuses_training_rows_that_no_tree_left_out():
    extra_trees = ff.ExtraTreesClassifier(2).fit(X, TARGETS["label"])
    parts = [ff.RandomForestClassifier(2).fit(X[rows], TARGETS["label"][rows]) for rows in (slice(500), slice(None))]
    for forest in (extra_trees, ff.merge(parts)):
        with pytest.raises(ValueError, match="on training rows needs.*oob=False"):
            ff.proximity(forest, X)
        assert np.array_equal(ff.proximity(forest, X[:9], other=X).toarray(), slow_proximity(forest, X)[:9])


def test_out_of_bag_it_needs_the_training_rows(forest):
    for rows in (X[:50], X[::-1], X.assign(noise=0.0)):
        with pytest.raises(ValueError, match="needs the X that the forest was fitted on"):
            ff.proximity(forest, rows, oob=True)
    with pytest.raises(ValueError, match="bootstrap=True"):
        ff.proximity(ff.ExtraTreesClassifier(2).fit(X, TARGETS["label"]), X, oob=True)
