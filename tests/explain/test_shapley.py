import itertools
import math

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import sparse
from sklearn.exceptions import NotFittedError

import fastforest as ff
from tests.mixed_tables import mixed_table
from tests.twins import goes_left


def row_shares(tree, node, row, cover):
    """How much of a row goes to each child of a split."""
    x = row[tree.feature[node]]
    if np.isnan(x) and tree.missing != "learned":
        return cover * (tree.missing == "share")
    branch = int(x) if tree.many_way[node] else int(not goes_left(tree, node, row[None])[0])
    return np.eye(len(cover))[branch]


def worth(tree, row, known, node=0):
    """The prediction when the tests of the other columns are averaged by the training weight."""
    if tree.left[node] < 0:
        return tree.value[node].ravel()
    children = np.arange(tree.left[node], tree.right[node] + 1)
    cover = tree.weight[children] / tree.weight[children].sum()
    shares = row_shares(tree, node, row, cover) if tree.feature[node] in known else cover
    if not shares.any():
        return tree.value[node].ravel()
    return sum(share * worth(tree, row, known, child) for share, child in zip(shares, children, strict=True) if share)


def brute_force(tree, row):
    n = len(row)
    coalitions = [frozenset(some) for size in range(n + 1) for some in itertools.combinations(range(n), size)]
    worths = {known: worth(tree, row, known) for known in coalitions}
    return [
        sum(
            (worths[known | {j}] - worths[known]) / n / math.comb(n - 1, len(known))
            for known in worths
            if j not in known
        )
        for j in range(n)
    ]


def assert_adds_up(model, X):
    result = ff.shap_values(model, X)
    output = getattr(model, "predict_proba", model.predict)(X)
    output = np.hstack(output) if isinstance(output, list) else output
    assert result.base_values.shape == output.shape
    assert abs(result.values.sum(axis=1) + result.base_values - output).max() <= 1e-9 * abs(output).max()
    return result


@pytest.mark.parametrize(
    ("name", "options", "target"),
    [
        ("DecisionTreeRegressor", {"max_depth": 6}, "number"),
        ("DecisionTreeRegressor", {"max_depth": 4, "criterion": "absolute_error"}, "numbers"),
        ("DecisionTreeClassifier", {"max_depth": 6}, "label"),
        ("DecisionTreeClassifier", {"max_depth": 4}, "flags"),
        ("RandomForestClassifier", {"n_estimators": 3, "max_depth": 4, "class_weight": "balanced"}, "label"),
        ("ExtraTreesRegressor", {"n_estimators": 3, "max_depth": 4}, "number"),
        ("ID3Classifier", {}, "label"),
        ("C45Classifier", {}, "label"),
    ],
)
def test_values_are_the_brute_force_shapley_values(name, options, target):
    X, targets = mixed_table(120)
    X = X.round() if name == "ID3Classifier" else X
    model = getattr(ff, name)(**options).fit(X, targets[target])
    rows = X.head(11).copy()
    rows.loc[0, "colour"], rows.loc[1, "size"], rows.loc[2, ["colour", "gap"]] = "unseen", np.nan, None
    result = assert_adds_up(model, rows)
    trees = [member.tree_ for member in getattr(model, "estimators_", [model])]
    expected = np.mean([[brute_force(tree, row) for row in result.data] for tree in trees], axis=0)
    np.testing.assert_allclose(result.values.reshape(expected.shape), expected, atol=1e-12)
    assert abs(expected).max() > 0.05


def test_a_path_through_hundreds_of_columns_keeps_its_digits():
    n = 400
    X, y = np.eye(n), 1.3 ** (np.arange(n) / 4)
    tree = ff.DecisionTreeRegressor().fit(X, y)
    assert tree.get_depth() > 100
    rows = np.vstack([X[:3], X[-3:], np.zeros(n), np.ones(n), np.arange(n) % 2])
    assert_adds_up(tree, rows)
    labels = ff.DecisionTreeClassifier().fit(X, np.arange(n) % 2)
    assert labels.get_depth() == n // 2
    assert_adds_up(labels, rows)


def test_a_chain_of_a_thousand_columns_keeps_its_digits():
    n, rng = 1000, np.random.default_rng(0)
    nodes = np.arange(2 * n + 1)
    is_split = (nodes % 2 == 0) & (nodes < 2 * n)
    weight = np.where(nodes % 2, 1, n + 1 - nodes // 2)
    model = ff.DecisionTreeRegressor().fit(np.eye(2, n), [0.0, 1.0])
    model.tree_ = ff.Tree(
        n_levels=np.zeros(n),
        left=np.where(is_split, nodes + 1, -1),
        right=np.where(is_split, nodes + 2, -1),
        feature=np.where(is_split, nodes // 2, -2),
        threshold=np.full(len(nodes), 0.5),
        value=rng.normal(size=(len(nodes), 1, 1)),
        weight=weight,
        n_samples=weight,
        impurity=np.ones(len(nodes)),
    )
    assert_adds_up(model, 1.0 * (rng.random((5, n)) < [[0], [0.5], [0.99], [0.999], [1]]))


def test_a_shift_of_the_target_changes_no_value():
    X = np.random.default_rng(0).integers(5, size=(200, 3)).astype(float)
    y = X[:, 0] * X[:, 1] + 32 * X[:, 2]
    near, far = (ff.shap_values(ff.DecisionTreeRegressor(random_state=0).fit(X, y + shift), X) for shift in (0, 2**40))
    np.testing.assert_allclose(far.values, near.values, atol=1e-9)


def test_threads_and_sparse_input_change_nothing():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300, 12)) * (rng.random((300, 12)) < 0.5)
    forest = ff.RandomForestClassifier(7, random_state=0).fit(X, X[:, :4].argmax(axis=1))
    values = assert_adds_up(forest, X).values
    assert np.array_equal(ff.shap_values(forest.set_params(n_jobs=3), sparse.csc_array(X)).values, values)
    assert np.array_equal(ff.shap_values(forest, X[5:6]).values, values[5:6])


def test_a_lone_leaf_explains_nothing():
    result = assert_adds_up(ff.DecisionTreeRegressor().fit([[0.0], [1.0]], [3.0, 3.0]), [[5.0]])
    assert result.values.tolist() == [[0]]


@pytest.mark.parametrize("name", ["RandomForestClassifier", "RandomForestRegressor"])
def test_the_shap_package_agrees(name):
    shap = pytest.importorskip("shap")
    X = np.random.default_rng(2).integers(20, size=(300, 9)).astype(float)
    forest = getattr(ff, name)(4, random_state=0).fit(X, (X[:, :5].sum(axis=1) // 15).astype(int))
    ours, theirs = ff.shap_values(forest, X[:20]), shap.TreeExplainer(ff.to_sklearn(forest))(X[:20])
    assert (ours.values.shape, ours.base_values.shape) == (theirs.values.shape, theirs.base_values.shape)
    np.testing.assert_allclose(ours.values, theirs.values, atol=1e-9)
    np.testing.assert_allclose(ours.base_values, theirs.base_values)


def test_shap_plots_show_the_users_names():
    shap, pyplot = pytest.importorskip("shap"), pytest.importorskip("matplotlib.pyplot")
    X, targets = mixed_table(80)
    explanation = ff.shap_values(ff.RandomForestClassifier(3, random_state=0).fit(X, targets["label"]), X).to_shap()
    ax = shap.plots.beeswarm(explanation[:, :, "high"], show=False)
    assert {label.get_text() for label in ax.get_yticklabels()} == set(X.columns)
    pyplot.close("all")
    row = X["colour"].first_valid_index()
    shap.plots.waterfall(explanation[row, :, 0], show=False)
    labels = [label.get_text() for ax in pyplot.gcf().axes for label in ax.get_yticklabels()]
    assert f"{X['colour'][row]} = colour" in labels
    pyplot.close("all")


def test_what_cannot_be_explained_is_refused():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["p", "q"])
    y = X["p"] + X["q"]
    with pytest.raises(ValueError, match="oblique"):
        ff.shap_values(ff.RandomForestRegressor(2, oblique=True, random_state=0).fit(X, y), X)
    with pytest.raises(NotFittedError):
        ff.shap_values(ff.DecisionTreeRegressor(), X)
    with pytest.raises(TypeError, match="tree or a forest"):
        ff.shap_values(X, X)
    with pytest.raises(ValueError, match="'q'"):
        ff.shap_values(ff.DecisionTreeRegressor().fit(X, y), X.assign(q=np.inf))


def test_dates_and_durations_get_a_readable_axis_and_keep_their_text():
    shap = pytest.importorskip("shap")
    steps = np.arange(300) * np.timedelta64(1, "D")
    X = pd.DataFrame({"day": np.datetime64("2024-01-01") + steps, "wait": steps[::-1] * 2})
    X.loc[7, "day"] = None
    explanation = ff.shap_values(ff.RandomForestRegressor(3, max_depth=3).fit(X, np.arange(300)), X).to_shap()
    for name, (low, high) in {"day": (2023.5, 2025.5), "wait": (-100, 700)}.items():
        ax = pyplot.subplots()[1]
        shap.plots.scatter(explanation[:, name], ax=ax, show=False)
        assert len(ax.get_xticks()) < 15 and low < ax.get_xlim()[0] < ax.get_xlim()[1] < high
    pyplot.figure()
    shap.plots.waterfall(explanation[31], show=False)
    assert any("2024-02-01" in label.get_text() for label in pyplot.gcf().axes[0].get_yticklabels())
    shap.plots.bar(explanation[31], show=False)
    pyplot.close("all")


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.filterwarnings("error")
def test_the_values_of_a_calibrated_forest_add_up_to_its_probabilities(n_classes):
    rows = np.random.RandomState(0).uniform(size=(400, 4))
    y, rows[:, 2:] = (rows[:, :3].mean(axis=1) * n_classes).astype(int), 0
    forest = ff.RandomForestClassifier(30, calibrate=True, random_state=0).fit(rows, y)
    result = ff.shap_values(forest, rows[:50])
    totals = result.values.sum(axis=1) + result.base_values
    np.testing.assert_allclose(totals, forest.predict_proba(rows[:50]), atol=1e-9)
    np.testing.assert_allclose(result.values.sum(axis=2), 0, atol=1e-9)
    assert not result.values[:, 2:].any()
    if n_classes == 2:  # Each row's values are those of the trees, times one positive number.
        ratios = (
            result.values[:, :2, 1] / ff.shap_values(forest.set_params(calibrate=False), rows[:50]).values[:, :2, 1]
        )
        assert ratios.min() > 0 and np.allclose(*ratios.T)
