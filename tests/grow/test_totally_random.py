"""Every node of a totally random tree, checked by sending its sample down it again."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import fastforest as ff
from fastforest.grow.totally_random.path_lengths import average_path_length


def plain_average_path_length(n):
    return 0 if n < 2 else 1 if n == 2 else 2 * (math.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n


def draw_table(seed):
    """Ties, constant columns, copies of rows and extreme scales; for odd seeds also levels and missing values."""
    rng = np.random.default_rng(seed)
    n = rng.choice([3, 40, 400])
    X = np.column_stack([rng.normal(size=n), rng.integers(3, size=n), np.ones(n), rng.geometric(0.2, n), np.zeros(n)])
    X = (X * [10.0 ** rng.integers(-300, 300), 1, 1, 1, 1])[rng.integers(n, size=n)]
    if seed % 2:
        X[1:][rng.random((n - 1, 5)) < [0.02, 0.3, 0.5, 0.1, 0]] = np.nan
    return X, {"categorical_features": [3] if seed % 2 else None, "random_state": seed, "n_estimators": 4}


def nodes_of(tree, rows):
    """Each node, its rows, and the cuts on its path. A split that all rows pass on the left is no cut for them."""
    pending = [(0, rows, 0)]
    while pending:
        yield (entry := pending.pop())
        node, rows, n_cuts = entry
        if tree.left[node] >= 0:
            values = values_at(tree, node, rows)
            is_left = np.where(np.isnan(values), tree.missing_left[node], values <= tree.threshold[node])
            pending.append((tree.left[node], rows[is_left], n_cuts + (not is_left.all())))
            pending.append((tree.right[node], rows[~is_left], n_cuts + 1))


def values_at(tree, node, rows):
    values = rows[:, tree.feature[node]].astype(float)
    if len(tree.level_start) and tree.level_start[node] >= 0:
        is_known = ~np.isnan(values)
        values[is_known] = tree.level_position[tree.level_start[node] + values[is_known].astype(int)]
    return values


def is_constant(rows):
    return ((rows == rows[:1]) | np.isnan(rows) & np.isnan(rows[:1])).all()


@pytest.mark.parametrize("seed", range(16))
def test_an_isolation_tree_holds_the_path_lengths_of_its_sample(seed):
    X, options = draw_table(seed)
    weights = np.arange(len(X)) % 3 if seed % 5 == 0 else None
    forest = ff.IsolationForest(bootstrap=seed % 3 == 0, max_features=[1.0, 3][seed % 4 > 1], **options)
    matrix = forest.fit(X, sample_weight=weights).schema_.encode(X)
    for member, sample, columns in zip(forest, forest.estimators_samples_, forest.estimators_features_, strict=True):
        tree = member.tree_
        assert len(sample) == forest.max_samples_ and (weights is None or weights[sample].all())
        assert len(set(sample)) == len(sample) or forest.bootstrap or weights is not None
        for node, rows, n_cuts in nodes_of(tree, matrix[sample]):
            assert tree.n_samples[node] == tree.weight[node] == len(rows)
            if tree.left[node] >= 0:
                assert tree.feature[node] in columns and n_cuts < member.max_depth and tree.n_samples[tree.left[node]]
            else:
                assert_allclose(tree.value[node].item(), n_cuts + plain_average_path_length(len(rows)), atol=1e-10)
                assert n_cuts == member.max_depth or is_constant(rows[:, columns]) or len(set(rows[:, 3])) > 1


@pytest.mark.parametrize("seed", range(8))
def test_a_tree_of_an_embedding_cuts_all_rows_until_they_are_equal(seed):
    X, options = draw_table(seed)
    X[:, 3] = np.minimum(X[:, 3], 2)
    weights = np.arange(len(X)) % 3 + 0.5 if seed % 4 > 1 else np.ones(len(X))
    forest = ff.RandomTreesEmbedding(max_depth=None, **options).fit(X, sample_weight=weights)
    for member in forest:
        for node, rows, _ in nodes_of(member.tree_, np.column_stack([forest.schema_.encode(X), weights])):
            assert member.tree_.n_samples[node] == len(rows) > 0 and member.tree_.weight[node] == rows[:, -1].sum()
            assert is_constant(rows[:, :-1]) == (member.tree_.left[node] < 0)


@pytest.mark.parametrize(("centre", "spread"), [(0, 1), (-1e9, 1e4), (1e9, 1), (0, 1e-44), (0, 3e38), (-3.4e38, 1e37)])
def test_the_rounded_copy_of_a_table_changes_no_tree(centre, spread):
    """A sparse table has no such copy."""
    X = np.random.default_rng(0).normal(centre, spread, size=(200, 2))
    model = ff.RandomTreesEmbedding(5, max_depth=None, random_state=0)
    thresholds = [member.tree_.threshold for member in model.fit(X)]
    assert model.transform(X).sum(axis=0).tolist() == [[1] * 1000]
    assert_array_equal([member.tree_.threshold for member in model.fit(sparse.csr_array(X))], thresholds)


def test_the_average_path_length():
    for n in (0, 1, 2, 3, 5, 256, 10**9):
        assert_allclose(average_path_length(n), plain_average_path_length(n), rtol=0, atol=1e-10)


def test_rows_columns_and_thresholds_are_drawn_evenly():
    X = np.zeros((8, 60))  # Most blind draws find a constant column.
    X[:, [3, 30, 31]] = np.linspace(0, 1, 8)[:, None]
    trees = [member.tree_ for member in ff.RandomTreesEmbedding(900, max_depth=1, random_state=0).fit(X)]
    assert stats.chisquare(np.unique([tree.feature[0] for tree in trees], return_counts=True)[1]).pvalue > 0.01
    assert stats.kstest([tree.threshold[0] for tree in trees], "uniform").pvalue > 0.01
    forest = ff.IsolationForest(n_estimators=900, max_samples=3, max_features=7, random_state=0).fit(X)
    for drawn, n in ((forest.estimators_samples_, 8), (forest.estimators_features_, 60)):
        assert stats.chisquare(np.bincount(np.concatenate(drawn), minlength=n)).pvalue > 0.01


@pytest.mark.parametrize("kind", [ff.IsolationForest, ff.RandomTreesEmbedding])
@pytest.mark.parametrize("form", ["csr", "csc"])
def test_a_sparse_table_gives_what_it_gives_dense(kind, form):
    X = sparse.random_array((400, 300), density=0.004, format=form, random_state=0)
    X.data = np.round(4 * X.data - 2)  # Some stored entries are 0.
    model = kind(n_estimators=10, random_state=0, **{"max_features": 0.5} if kind is ff.IsolationForest else {})
    assert_array_equal(model.fit(X).predict_each(X), model.fit(X.toarray()).predict_each(X.toarray()))


@pytest.mark.parametrize("kind", [ff.IsolationForest, ff.RandomTreesEmbedding])
def test_the_layout_and_the_type_of_an_array_change_nothing(kind):
    X = np.random.default_rng(0).integers(1000, size=(300, 4)).astype(float)
    expected = kind(n_estimators=5, random_state=0).fit(X).apply(X)
    for other in (np.asfortranarray(X), X.astype(np.float32), X.astype(int), X[::-1, ::-1].copy()[::-1, ::-1]):
        assert_array_equal(kind(n_estimators=5, random_state=0).fit(other).apply(X), expected)
