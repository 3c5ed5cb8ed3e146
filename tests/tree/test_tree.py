"""`Tree`: its arrays, scikit-learn's names for them, and the checks on a tree that is built by hand."""

import pickle

import numpy as np
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal

from fastforest import DecisionTreeClassifier, DecisionTreeRegressor, Tree


def make_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    X[:, 2] = rng.integers(0, 5, 200)
    y = np.digitize(X[:, 0] + X[:, 1] + X[:, 2] % 2 + rng.normal(size=200), [0, 1])
    X[::7] = np.nan
    return X, y


MODELS = [
    DecisionTreeClassifier(random_state=0),
    DecisionTreeRegressor(random_state=0),
    DecisionTreeClassifier(random_state=0, categorical_features=[2], max_leaf_nodes=12),
]


def rebuilt(tree, **changes):
    n_classes = tree.n_classes if tree.is_classifier else None
    return Tree(**{"n_levels": tree.n_levels, "n_classes": n_classes} | tree.arrays() | changes)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_the_arrays_describe_a_tree(model):
    tree = model.fit(*make_data()).tree_
    splits, (parent, depth) = np.flatnonzero(tree.left >= 0), tree.ancestry()
    left, right, is_leaf = tree.left[splits], tree.right[splits], tree.left < 0
    assert_array_equal(right, left + 1)
    assert_array_equal([parent[left], parent[right], depth[left] - 1], [splits, splits, depth[splits]])
    assert (tree.node_count, tree.n_leaves, tree.max_depth) == (2 * len(splits) + 1, len(splits) + 1, depth.max())
    for array, at_leaves in ((tree.left, -1), (tree.right, -1), (tree.feature, -2), (tree.threshold, -2)):
        assert (array[is_leaf] == at_leaves).all()
    for sums in (tree.n_samples, tree.weight, tree.weight[:, None, None] * tree.value):
        assert_allclose(sums[splits], sums[left] + sums[right])


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_no_array_can_be_changed(model):
    tree = model.fit(*make_data()).tree_
    for each in (tree, rebuilt(tree), pickle.loads(pickle.dumps(rebuilt(tree)))):
        for name in [*each.arrays(), "children_left", "n_node_samples", "n_levels", "n_classes"]:
            with pytest.raises(ValueError, match="read-only"):
                getattr(each, name)[...] = 0
        for name in ("left", "children_left", "node_count"):
            with pytest.raises(AttributeError):
                setattr(each, name, 0)


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_scikit_learns_names(kind):
    X, y = np.array([[0], [1], [2], [np.nan], [5], [5], [5]], np.float32), [0, 0, 0, 0, 1, 2, 2]
    ours, theirs = (cls().fit(X, y).tree_ for cls in (kind, getattr(sklearn.tree, kind.__name__)))
    for name in {name for name in dir(theirs) if not name.startswith("_")} - {"compute_partial_dependence"}:
        found, expected = getattr(ours, name), getattr(theirs, name)
        if callable(found):
            found, expected = (each() if name.startswith("compute") else each(X) for each in (found, expected))
        if name == "decision_path":
            found, expected = found.toarray(), expected.toarray()
        assert np.shape(found) == np.shape(expected), name
        assert_allclose(np.asarray(found, float), expected, atol=1e-15, err_msg=name)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_tree_rebuilt_from_its_arrays_predicts_the_same(model):
    X, y = make_data()
    tree, expected = model.fit(X, y).tree_, model.predict(X)
    model.tree_ = rebuilt(tree)
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(model.tree_.apply(X), tree.apply(X))
    model.tree_ = rebuilt(tree, value=tree.value[:, :, ::-1] if tree.is_classifier else -tree.value)
    assert_allclose(model.tree_.predict(X), tree.predict(X)[:, ::-1] if tree.is_classifier else -tree.predict(X))
    assert not np.array_equal(model.predict(X), expected)


def test_a_tree_takes_only_encoded_rows():
    tree = MODELS[2].fit(*make_data()).tree_
    for row in ([0, 0], [0, 0, 5], [0, 0, -1], [0, 0, 0.5], [0, 0, "a"], [np.inf, 0, 0]):
        with pytest.raises(ValueError, match="encoded rows|level codes|infinity"):
            tree.apply([row])


def test_a_tree_that_tests_levels_of_a_numeric_column_is_refused():
    tree = MODELS[2].fit(*make_data()).tree_
    with pytest.raises(ValueError, match="not a tree"):
        rebuilt(tree, n_levels=[0, 0, 0])


@pytest.mark.parametrize("name", ["left", "right", "feature", "level_start"])
@pytest.mark.parametrize("wrong", [-3, 10**6, 2**31 - 1, 2**32 + 1])
def test_an_index_out_of_range_is_refused(name, wrong):
    tree = MODELS[2].fit(*make_data()).tree_
    for node in np.flatnonzero(tree.left >= 0):
        array = getattr(tree, name).astype(np.int64)
        array[node] = wrong
        with pytest.raises(ValueError, match="not a tree"):
            rebuilt(tree, **{name: array})


def test_arrays_of_the_wrong_shape_are_refused():
    tree = MODELS[2].fit(*make_data()).tree_
    for name, array in tree.arrays().items():
        for wrong in (array[:-1] if len(array) else [0], array[..., None]):
            with pytest.raises(ValueError, match="not a tree"):
                rebuilt(tree, **{name: wrong})
    with pytest.raises(TypeError, match="no array called 'colour'"):
        rebuilt(tree, colour=[])
    with pytest.raises(TypeError, match="needs the array"):
        Tree(n_levels=[0])
