import copy

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError

from fastforest import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    RandomForestRegressor,
    Tree,
)
from tests import textbook_twins as twins

MODELS = {
    "classes": DecisionTreeClassifier(random_state=0),
    "numbers": DecisionTreeRegressor(random_state=0, min_samples_leaf=3),
    "oblique": DecisionTreeClassifier(random_state=0, oblique=True),
    "two_class_outputs": DecisionTreeClassifier(random_state=0, min_samples_leaf=3),
    "two_number_outputs": DecisionTreeRegressor(random_state=0, min_samples_leaf=3),
    "id3": ID3Classifier(),
    "c45": C45Classifier(confidence=None, cut_penalty=False),
}
every_tree = pytest.mark.parametrize("name", MODELS)


def split_table(name, seed):
    """Training rows, and validation rows with weights."""
    rows, frame = twins.random_table(seed, 220, numeric=name != "id3", missing=0.12, weighted=seed % 2)
    y = rows.y if is_classifier(MODELS[name]) else rows.y + np.random.default_rng(seed).normal(0, 0.3, 220)
    if name.startswith("two"):
        y = np.c_[y, 100 * (rows.X[:, 1] > 1)]
    return (frame[:130], y[:130]), (frame[130:], y[130:], rows.w[130:])


def with_leaves(model, nodes):
    """A copy in which these nodes are leaves."""
    cut = copy.deepcopy(model)
    cut.tree_ = model.tree_.collapse(np.isin(np.arange(model.tree_.node_count), list(nodes)))
    return cut


def score(model, X, y, weights):
    """The estimator's score, but for rounding in a tie of classes."""
    if isinstance(model, C45Classifier):
        return np.average(model.classes_[model.predict_proba(X).round(11).argmax(axis=1)] == y, weights=weights)
    if is_classifier(model) and model.n_outputs_ > 1:  # which `score` takes for binary labels only
        return np.average((model.predict(X) == y).all(axis=1), weights=weights)
    return model.score(X, y, weights)


def assert_same(tree, expected):
    for name, array in expected.arrays().items():
        assert np.allclose(getattr(tree, name), array, rtol=1e-12), name


def splits_of(tree):
    return np.flatnonzero(tree.left >= 0).tolist()


def slow_stop(model, held_out):
    leaves, parent = set(splits_of(model.tree_)), model.tree_.ancestry()[0]
    best = score(with_leaves(model, leaves), *held_out)
    for node in splits_of(model.tree_):
        if (
            parent[node] not in leaves
            and (trial := score(with_leaves(model, leaves - {node}), *held_out)) > best + 1e-12
        ):
            leaves, best = leaves - {node}, trial
    return with_leaves(model, leaves).tree_


def slow_prune(model, held_out, strict):
    leaves, best = set(), score(model, *held_out)
    for node in reversed(splits_of(model.tree_)):
        if (trial := score(with_leaves(model, leaves | {node}), *held_out)) > best + (1e-12 if strict else -1e-12):
            leaves, best = leaves | {node}, trial
    return with_leaves(model, leaves).tree_


@every_tree
def test_stops_as_its_twin(name):
    n_between = 0
    for seed in range(4):
        training, (X, y, weights) = split_table(name, seed)
        full = clone(MODELS[name]).fit(*training)
        stopped = clone(full).fit(*training, X_val=X, y_val=y, sample_weight_val=weights)
        assert_same(stopped.tree_, slow_stop(full, (X, y, weights)))
        n_between += 1 < stopped.get_n_leaves() < full.get_n_leaves()
    assert n_between


@every_tree
@pytest.mark.parametrize(("seed", "strict"), [(0, False), (1, True), (2, True), (3, False)])
def test_prunes_as_its_twin(name, seed, strict):
    training, (X, y, weights) = split_table(name, seed)
    model = clone(MODELS[name]).fit(*training)
    expected, before, n_nodes = (
        slow_prune(model, (X, y, weights), strict),
        score(model, X, y, weights),
        model.tree_.node_count,
    )
    assert model.prune(X, y, sample_weight=weights, strict=strict) is model
    assert_same(model.tree_, expected)
    assert 1 < model.tree_.node_count < n_nodes
    assert score(model, X, y, weights) >= before


def test_a_tie_prunes_unless_strict():
    X, y = np.arange(4.0)[:, None], [0, 0, 1, 1]
    tie = [[3], [3], [3]], [0, 0, 1]
    for strict, n_leaves in (False, 1), (True, 2):  # 0.1 + 0.2 is not quite 0.3
        model = DecisionTreeClassifier().fit(X, y).prune(*tie, sample_weight=[0.1, 0.2, 0.3], strict=strict)
        assert model.get_n_leaves() == n_leaves
    assert DecisionTreeClassifier().fit(X, y, X_val=[[0]], y_val=[0]).get_n_leaves() == 1


def test_predictions_follow_the_pruned_tree():
    model = DecisionTreeClassifier().fit([[0], [1], [2]], ["a", "a", "b"])
    assert model.predict([[2]]) == "b"
    assert model.prune([[2], [0]], ["a", "new"]).predict([[2]]) == "a"


def test_pruning_a_member_changes_its_forest():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(80, 2)), rng.normal(size=80)
    forest = RandomForestRegressor(2, random_state=0).fit(X[:40], y[:40])
    before = forest.predict(X)
    after = np.mean([member.prune(X[40:], y[40:]).predict(X) for member in forest.estimators_], axis=0)
    assert np.allclose(forest.predict(X), after) and not np.allclose(before, after)


@pytest.mark.parametrize(
    ("scale", "shift", "form"), [(1e-40, 0, np.array), (1, 1e6, np.array), (1, 0, sparse.csr_array)]
)
def test_pruning_ignores_the_scale_of_y_and_the_form_of_x(scale, shift, form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = X[:, 0] + rng.normal(0, 0.3, 200)
    model = DecisionTreeRegressor(min_samples_leaf=5, random_state=0)
    expected = clone(model).fit(X[:100], y[:100]).prune(X[100:], y[100:]).tree_
    y = y * scale + shift
    assert np.array_equal(model.fit(X[:100], y[:100]).prune(form(X[100:]), y[100:]).tree_.feature, expected.feature)


def test_rejected_splits_do_not_use_up_max_leaf_nodes():
    X = np.arange(8.0)[:, None]
    y = np.array([0, 0, 10, 10, 100, 100, 101, 101.0])
    y_val = np.where(y < 50, 5, y)  # speaks against the second best split
    model = DecisionTreeRegressor(max_leaf_nodes=3)
    assert model.fit(X, y, X_val=X, y_val=y_val).predict(X).tolist() == y_val.tolist()
    assert model.fit(X, y, X_val=X, y_val=y).predict(X).tolist() == np.where(y < 50, y, 100.5).tolist()
    assert model.max_leaf_nodes == 3


def test_c45_prunes_by_errors_after_stopping():
    X, y = np.arange(12.0)[:, None] // 6, [0, 0, 0, 0, 1, 1, 0, 0, 1, 1, 1, 1]
    for confidence, n_leaves in (None, 2), (0.001, 1):
        assert C45Classifier(confidence=confidence).fit(X, y, X_val=X, y_val=y).get_n_leaves() == n_leaves


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y_val": None}, "y_val is None"),
        ({"X_val": None}, "X_val is None"),
        ({"y_val": ["a"]}, "X_val.*inconsistent numbers"),
        ({"y_val": [0, 1]}, "X_val.*No label in y is a class"),
        ({"y_val": ["a", None]}, "X_val.*missing"),
        ({"y_val": [["a", "a"], ["b", "b"]]}, "X_val.*2 outputs"),
        ({"X_val": pd.DataFrame({"q": [0, 1]})}, "X_val.*feature names"),
        ({"X_val": pd.DataFrame({"p": [0, np.inf]})}, "X_val.*'p'"),
        ({"sample_weight_val": [1, -1]}, "X_val.*Negative"),
    ],
)
def test_bad_validation_rows_are_named_and_change_nothing(changes, message):
    X, y = pd.DataFrame({"p": [0, 1]}), ["a", "b"]
    model = DecisionTreeClassifier().fit(X, y)
    tree, given = model.tree_, {"X_val": X, "y_val": y, "sample_weight_val": None} | changes
    with pytest.raises(ValueError, match=message):
        model.fit(X, y, **given)
    with pytest.raises(ValueError, match=message):
        model.prune(given["X_val"], given["y_val"], sample_weight=given["sample_weight_val"])
    assert model.tree_ is tree


def test_prune_needs_a_fit():
    with pytest.raises(NotFittedError):
        ID3Classifier().prune([[0]], [0])


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
@pytest.mark.parametrize("seed", range(3))
def test_cost_complexity_equals_that_of_scikit_learn(criterion, seed):
    rng = np.random.default_rng(seed)
    # Weights break the ties. They are whole, since scikit-learn splits pure nodes where their sums round.
    X, weights = rng.normal(size=(300, 4)).astype(np.float32), rng.integers(200, 800, 300)
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=300)
    cls = DecisionTreeRegressor if criterion == "squared_error" else DecisionTreeClassifier
    y = y if criterion == "squared_error" else np.digitize(y, [-0.7, 0.7])
    options = {"criterion": criterion, "min_samples_leaf": 4, "ccp_alpha": 0.01}
    ours, theirs = cls(**options), getattr(sklearn.tree, cls.__name__)(**options)
    path, expected = (model.cost_complexity_pruning_path(X, y, weights) for model in (ours, theirs))
    assert len(path.ccp_alphas) == len(expected.ccp_alphas) > 15 and not hasattr(ours, "tree_")
    assert np.allclose(path.ccp_alphas, expected.ccp_alphas, 1e-9, 1e-12)
    assert np.allclose(path.impurities, expected.impurities, 1e-9, 1e-12)
    assert np.allclose(ours.fit(X, y, weights).predict(X), theirs.fit(X, y, weights).predict(X))


def least_cost(tree: Tree, alpha, node=0):
    """The least impurity plus alpha a leaf of all subtrees, and the fewest leaves that reach it."""
    as_leaf = tree.weight[node] / tree.weight[0] * tree.impurity[node] + alpha, 1
    if tree.left[node] < 0:
        return as_leaf
    below = [least_cost(tree, alpha, child) for child in range(tree.left[node], tree.right[node] + 1)]
    cost, n_leaves = map(sum, zip(*below, strict=True))
    return as_leaf if as_leaf[0] <= cost * (1 + 1e-12) else (cost, n_leaves)


@every_tree
def test_each_alpha_of_the_path_gives_the_cheapest_subtree(name):
    training, _ = split_table(name, 1)
    full = clone(MODELS[name]).fit(*training)
    path = full.cost_complexity_pruning_path(*training)
    assert (np.diff(path.ccp_alphas) >= 0).all()
    steps = np.flatnonzero(np.diff(path.ccp_alphas, append=np.inf) > 1e-9)[1:]
    for alpha, impurity in zip(path.ccp_alphas[steps], path.impurities[steps], strict=True):
        n_leaves = clone(full).set_params(ccp_alpha=alpha).fit(*training).get_n_leaves()
        assert (impurity + alpha * n_leaves, n_leaves) == pytest.approx(least_cost(full.tree_, alpha))
    assert n_leaves == 1


@pytest.mark.parametrize("name", ["numbers", "c45"])
def test_cost_complexity_comes_after_stopping(name):
    training = split_table(name, 2)[0]
    X, y = (part[::2] for part in training)
    stopped = clone(MODELS[name]).fit(*training, X_val=X, y_val=y)
    for alpha in 0.01, 0.05, 0.2:
        model = clone(stopped).set_params(ccp_alpha=alpha).fit(*training, X_val=X, y_val=y)
        assert model.get_n_leaves() == least_cost(stopped.tree_, alpha)[1]
    assert model.get_n_leaves() < stopped.get_n_leaves()
