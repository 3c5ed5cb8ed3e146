"""Every leaf model answers as the dense table of its tree's values does."""

import numpy as np
import pytest

from fastforest import DecisionTreeClassifier, DecisionTreeRegressor, Tree

MODELS = {
    "ClassProbabilities": DecisionTreeClassifier(),
    "StoredProbabilities": DecisionTreeClassifier(criterion="misclassification"),
    "Means": DecisionTreeRegressor(),
    "StoredMeans": DecisionTreeRegressor(criterion="absolute_error"),
}
RANDOM = np.random.default_rng(0)
X, Y, WEIGHTS = RANDOM.normal(size=(300, 3)), RANDOM.integers(4, size=300), RANDOM.lognormal(size=300)


@pytest.fixture(params=MODELS)
def tree(request):
    tree = MODELS[request.param].set_params(min_samples_leaf=5, random_state=0).fit(X, Y, WEIGHTS).tree_
    assert type(tree.leaf_model).__name__ == request.param
    return tree


def test_leaves_predict_as_the_table_of_values_says(tree):
    value, nodes = tree.arrays()["value"], tree.apply(X)
    predictions = value.argmax(axis=2) if tree.is_classifier else value[:, :, 0]
    np.testing.assert_array_equal(tree.predict(X), value[nodes, 0])
    np.testing.assert_array_equal(tree.leaf_model.predictions_at_leaves(tree.compact, nodes), predictions[nodes])
    np.testing.assert_array_equal(tree.node_predictions(), predictions)
    np.testing.assert_allclose([tree.node_value(node) for node in range(tree.node_count)], value, rtol=1e-14)


def test_a_compact_tree_collapses_as_its_arrays_do(tree):
    by_node = Tree(n_levels=tree.n_levels, n_classes=tree.classes_per_output, **tree.arrays())
    becomes_leaf = tree.ancestry()[1] == 3
    pruned, expected = tree.collapse(becomes_leaf), by_node.collapse(becomes_leaf)
    assert pruned.compact is not None and expected.compact is None and pruned.max_depth == 3
    for name, array in expected.arrays().items():
        np.testing.assert_allclose(pruned.arrays()[name], array, rtol=1e-12, atol=1e-14)


def test_nodes_that_do_not_exist_are_refused(tree):
    with pytest.raises(ValueError, match="one entry for each"):
        tree.collapse([True])
    with pytest.raises(IndexError):
        tree.node_value(tree.node_count)
    with pytest.raises(IndexError):
        tree.paths_to([tree.node_count])
    with pytest.raises(ValueError, match="must be one of"):
        tree.statistic("left")
