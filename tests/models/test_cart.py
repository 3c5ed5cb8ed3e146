"""The parameters and methods of the CART trees. scikit-learn is the reference wherever ties cannot make two differ."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastforest import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor
from tests import twins


def make_data(criterion="gini", *, n_rows=400, n_outputs=1, gaps=False, seed=0):
    """float32 columns, which scikit-learn does not round, and real weights, under which different cuts never tie."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4)).astype(np.float32)
    y = X[:, :n_outputs] + np.sin(3 * X[:, [3]]) + rng.normal(size=(n_rows, n_outputs))
    y = np.digitize(y, [-0.7, 0.7]) if criterion in ("gini", "entropy", "log_loss") else np.exp(y / 3)
    if gaps:
        X[rng.random(X.shape) < 0.1] = np.nan
    return X, y.squeeze(), rng.uniform(0.5, 2, n_rows)


def tree_for(criterion, library=None, **parameters):
    kind = DecisionTreeClassifier if criterion in ("gini", "entropy", "log_loss") else DecisionTreeRegressor
    return (getattr(library, kind.__name__) if library else kind)(criterion=criterion, random_state=0, **parameters)


def outputs(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


def assert_same_as_scikit_learn(criterion, X, y, weights, **parameters):
    ours, theirs = (tree_for(criterion, library, **parameters).fit(X, y, weights) for library in (None, sklearn.tree))
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    assert ours.get_n_leaves() > 3
    assert_allclose(outputs(ours, X), outputs(theirs, X), atol=1e-12)
    assert_allclose(ours.predict(X).astype(float), theirs.predict(X).astype(float))
    for name in ("impurity", "n_node_samples", "weighted_n_node_samples"):  # along each row's path
        assert_allclose(*(model.decision_path(X) @ getattr(model.tree_, name) for model in (ours, theirs)))


@pytest.mark.parametrize("criterion", ["gini", "log_loss", "squared_error", "poisson"])
@pytest.mark.parametrize(
    "limit",
    [
        {"max_depth": 4},
        {"min_samples_split": 50},
        {"min_samples_split": 0.121},
        {"min_samples_leaf": 17},
        {"min_samples_leaf": 0.031},
        {"min_weight_fraction_leaf": 0.04},
        {"min_impurity_decrease": 0.002, "min_samples_split": 30},
        {"max_leaf_nodes": 13},
        {"max_leaf_nodes": 11, "max_depth": 4},
        {"max_leaf_nodes": 300, "min_samples_leaf": 15},
        {"ccp_alpha": 0.002, "min_samples_split": 30},
    ],
    ids=str,
)
def test_limits_mean_what_they_do_in_scikit_learn(criterion, limit):
    assert_same_as_scikit_learn(criterion, *make_data(criterion), **limit)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
@pytest.mark.parametrize("data", [{"n_outputs": 3}, {"gaps": True}], ids=str)
@pytest.mark.parametrize("limit", [{"max_depth": 3}, {"max_leaf_nodes": 9}], ids=str)
def test_several_outputs_and_missing_values(criterion, data, limit):
    assert_same_as_scikit_learn(criterion, *make_data(criterion, **data), **limit)


@pytest.mark.parametrize(
    ("n_outputs", "class_weight"),
    [(1, "balanced"), (1, {0: 5, 2: 0.3}), (1, {0: 1, 1: 0, 2: 2}), (2, "balanced"), (2, [{0: 3}, {1: 0.5}])],
    ids=str,
)
def test_class_weights(n_outputs, class_weight):
    assert_same_as_scikit_learn("gini", *make_data(n_outputs=n_outputs), max_depth=3, class_weight=class_weight)


@pytest.mark.parametrize("criterion", ["gini", "squared_error", "poisson"])
def test_monotonic_constraints_choose_the_splits_that_scikit_learn_does(criterion):
    X, y, weights = make_data(criterion)
    y = y > 0 if criterion == "gini" else y
    no_idle_splits = {"min_impurity_decrease": 1e-9}  # rounding makes scikit-learn split some pure nodes
    assert_same_as_scikit_learn(criterion, X, y, weights, max_depth=4, monotonic_cst=[1, 0, -1, 1], **no_idle_splits)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_importances_are_scikit_learns(criterion):
    data = make_data(criterion)
    ours, theirs = (tree_for(criterion, library, max_depth=3).fit(*data) for library in (None, sklearn.tree))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_)
    assert_allclose(*(model.tree_.compute_feature_importances(normalize=False) for model in (ours, theirs)))


@pytest.mark.parametrize("criterion", ["gini", "squared_error", "absolute_error"])
def test_best_first_takes_the_best_leaf_next(criterion):
    X, y, weights = make_data(criterion, n_rows=60, gaps=True)
    last_cost = best_gain = None
    for n_leaves in range(2, 9):
        tree = tree_for(criterion, max_leaf_nodes=n_leaves).fit(X, y, weights).tree_
        cost = (tree.weight * tree.impurity)[tree.left < 0].sum()
        assert tree.n_leaves == n_leaves
        assert last_cost is None or last_cost - cost == pytest.approx(best_gain)
        leaves = [rows for node, rows in twins.rows_by_node(tree, X).items() if tree.left[node] < 0 and len(rows) > 1]
        gains = [weights[rows].sum() * twins.best_score(criterion, X[rows], y[rows], weights[rows]) for rows in leaves]
        last_cost, best_gain = cost, max(gains)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "absolute_error", "poisson"])
@pytest.mark.parametrize("options", [{}, {"splitter": "random"}, {"max_leaf_nodes": 40}], ids=str)
def test_predictions_are_monotonic(criterion, options):
    X, y, weights = make_data(criterion, gaps=True)
    is_classifier = y.dtype.kind == "i"
    model = tree_for(criterion, monotonic_cst=[1, 0, 0, -1], **options).fit(X, y > 0 if is_classifier else y, weights)
    for feature, sign in ((0, 1), (3, -1)):
        grid = np.repeat(X[:100], 41, axis=0)
        grid[:, feature] = np.tile(np.linspace(-3, 3, 41), 100)
        predicted = model.predict_proba(grid)[:, 1] if is_classifier else model.predict(grid)
        assert (sign * np.diff(predicted.reshape(100, 41)) >= 0).all()
    assert model.feature_importances_[0] > 0


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_whole_weights_are_repeated_rows(criterion):
    X, y, _ = make_data(criterion)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    weighted = tree_for(criterion, max_depth=3).fit(X, y, counts)
    repeated = tree_for(criterion, max_depth=3).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(outputs(weighted, X), outputs(repeated, X))


@pytest.mark.parametrize(
    ("max_features", "count"), [(None, 30), ("sqrt", 5), ("log2", 4), (7, 7), (0.25, 7), (0.01, 1)]
)
def test_features_are_drawn_without_replacement(max_features, count):
    """Only one column is of use, so a root finds it as often as it is drawn."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 30))
    forest = RandomForestClassifier(1500, max_features=max_features, max_depth=1, bootstrap=False, random_state=0)
    roots = np.array([member.tree_.feature[0] for member in forest.fit(X, X[:, 11] > 0)])
    assert forest[0].max_features_ == count
    assert DecisionTreeRegressor(max_features=max_features).fit(X, X[:, 0]).max_features_ == count
    assert np.mean(roots == 11) == pytest.approx(count / 30, abs=0.035)


def test_a_random_cut_is_uniform_between_the_ends():
    X, y = np.array([[0.0], [1], [2], [100]]), np.arange(4.0)
    trees = (DecisionTreeRegressor(splitter="random", max_depth=1, random_state=seed) for seed in range(300))
    cuts = np.sort([tree.fit(X, y).tree_.threshold[0] for tree in trees])
    assert cuts[0] >= 0 and cuts[-1] < 100
    assert_allclose(cuts, np.linspace(0, 100, 300), atol=12)


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, RandomForestClassifier])
@pytest.mark.parametrize(
    "labels",
    [
        np.array([-7, 10**15]),
        np.array([False, True]),
        np.array(["no", "是"]),
        np.array([b"a", b"b"]),
        np.array([1.0, 3.0], np.float32),
        np.array(["2020-01-01", "2021-01-01"], "M8[D]"),
        np.array([1, "one"], object),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_come_back_as_they_were_given(kind, labels):
    X, y = np.arange(40.0)[:, None] // 20, labels.repeat(20)
    model = kind(random_state=0).fit(X, y)
    assert_array_equal(model.classes_, labels, strict=True)
    assert_array_equal(model.predict(X), y, strict=True)
    assert_array_equal(model.predict(X[-1:]), y[-1:], strict=True)


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, RandomForestClassifier])
def test_outputs_with_different_classes(kind):
    X = np.arange(60.0)[:, None] // 20
    y = pd.DataFrame({"size": np.repeat(["s", "m", "l"], 20), "sold": np.repeat([0, 1, 1], 20), "same": 4})
    model = kind(random_state=0).fit(X, y)
    assert_array_equal(model.predict(X), y.to_numpy())
    assert_array_equal(model.n_classes_, [3, 2, 1])
    assert [shares.shape for shares in model.predict_proba(X[:1])] == [(1, 3), (1, 2), (1, 1)]
    for shares, logs in zip(model.predict_proba(X), model.predict_log_proba(X), strict=True):
        assert_allclose(np.exp(logs), shares)


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier])
def test_one_row_or_one_label(kind):
    for X, y in (([[1.0, 2]], [5]), ([[0.0, 0], [1, 1]], [5, 5]), ([[np.nan, np.nan]] * 2, [5, 5])):
        model = kind().fit(X, y)
        assert_array_equal(model.predict([[9, 9], [np.nan, 0]]), [5, 5])
        assert model.predict(np.zeros((1, 2))) == [5]
        assert_array_equal(model.feature_importances_, [0, 0])
        assert not model.apply(X).any()


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_the_side_of_missing_values_is_learned(splitter):
    X = np.array([[0], [0], [0], [1], [np.nan], [np.nan]])
    for y in ([0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 0, 0], [0, 0, 0, 0, 1, 1]):
        model = DecisionTreeClassifier(splitter=splitter, random_state=0).fit(X, y)
        assert_array_equal(model.predict(X), y)
        assert model.get_depth() == 1 or splitter == "random"


def sparse_data(n_rows=600, n_columns=300):
    """Too large and too empty to be grown as an array."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns)) * (
        rng.random((n_rows, n_columns)) < np.where(np.arange(n_columns) < 4, 0.6, 0.02)
    )
    return X, np.exp(X[:, :2] / 2 + X[:, [2]] / 3 + rng.normal(size=(n_rows, 2)) / 5), rng.uniform(0.5, 2, n_rows)


@pytest.mark.parametrize(
    ("criterion", "options"),
    [
        ("gini", {}),
        ("entropy", {"class_weight": "balanced"}),
        ("squared_error", {"monotonic_cst": [1, -1] + [0] * 298}),
        ("squared_error", {"min_weight_fraction_leaf": 0.06}),
        ("poisson", {}),
        ("absolute_error", {}),
    ],
)
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_sparse_input_grows_the_dense_tree(criterion, options, n_outputs):
    X, y, weights = sparse_data()
    y = y[:, 0] if n_outputs == 1 or "monotonic_cst" in options else y
    y = np.digitize(y, [0.8, 1.2]) if criterion in ("gini", "entropy") else y
    dense = tree_for(criterion, max_depth=3, min_samples_leaf=20, **options).fit(X, y, weights)
    for container in (sparse.csr_array, sparse.csc_matrix, sparse.coo_array):
        model = copy.copy(dense).fit(container(X), y, weights)
        assert_allclose(model.tree_.impurity, dense.tree_.impurity)
        assert_allclose(outputs(model, container(X)), outputs(dense, X))
        assert (model.decision_path(container(X)) != model.decision_path(X)).nnz == 0


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_sparse_input_is_never_made_dense(splitter):
    """As an array, this X would take 320 GB."""
    rng, size = np.random.default_rng(0), 200_000
    y = np.arange(size) < 40
    rows, columns = np.r_[:40, rng.integers(40, size, 30)], np.r_[[size - 1] * 40, rng.integers(0, 1000, 30)]
    X = sparse.csr_array((np.ones(70), (rows, columns)), shape=(size, size))
    model = DecisionTreeClassifier(splitter=splitter).fit(X, y)
    assert model.tree_.feature[0] == size - 1
    assert_array_equal(model.predict(X[:100]), y[:100])


@pytest.mark.parametrize("kind", [DecisionTreeRegressor, RandomForestRegressor])
@pytest.mark.parametrize("options", [{}, {"max_leaf_nodes": 9}, {"criterion": "poisson"}, {"oblique": True}], ids=str)
def test_a_copy_outlives_its_original(kind, options):
    X, y, _ = make_data("poisson", n_rows=80, gaps=True)
    X = pd.DataFrame(X, columns=list("pqrs")).assign(colour=np.where(y > 1, "red", "blue"))
    X = X.iloc[:, :4] if "oblique" in options else X
    model = kind(random_state=0, **options).fit(X, y)
    size, expected = len(pickle.dumps(model)), (model.predict(X), model.feature_importances_)
    assert len(pickle.dumps(model)) <= 1.05 * size  # what predicting has derived is not stored
    copies = [pickle.loads(pickle.dumps(model, protocol)) for protocol in (2, 5)] + [copy.deepcopy(model)]
    del model
    for model in copies:
        assert_array_equal(model.predict(X), expected[0])
        assert_array_equal(model.feature_importances_, expected[1])


def test_a_new_fit_forgets_the_old_one():
    model = DecisionTreeClassifier().fit(pd.DataFrame({"p": [0, 1]}), ["a", "b"])
    model.predict(pd.DataFrame({"p": [0]}))
    model.fit([[0, 0], [1, 0]], [1, 0])
    assert not hasattr(model, "feature_names_in_")
    assert_array_equal(model.predict([[0, 0], [1, 0]]), [1, 0])
