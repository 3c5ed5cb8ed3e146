import itertools
import math
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastforest as ff
from fastforest.data import memory
from fastforest.predict.links import EXP, NON_NEGATIVE
from tests.explain.test_shapley import worth
from tests.io.exported_models import with_link
from tests.mixed_tables import mixed_table

X = pd.DataFrame(np.random.default_rng(0).integers(-5, 6, size=(300, 5)), columns=["a", "$b$", "c", "d", "e"])
Y = X["a"] * X["$b$"] + 3 * X["c"]


def brute_force(tree, row):
    """The definition of Lundberg, Erion and Lee (2018), off the diagonal."""
    n = len(row)
    coalitions = [frozenset(some) for size in range(n + 1) for some in itertools.combinations(range(n), size)]
    worths = {known: worth(tree, row, known) for known in coalitions}
    pairs = np.zeros((n, n, tree.value[0].size))
    for (i, j), known in itertools.product(itertools.permutations(range(n), 2), coalitions):
        if not known & {i, j}:
            together = worths[known | {i, j}] - worths[known | {i}] - worths[known | {j}] + worths[known]
            pairs[i, j] += together / (2 * (n - 1) * math.comb(n - 2, len(known)))
    return pairs


def explain(model, rows):
    result, plain = ff.shap_interaction_values(model, rows), ff.shap_values(model, rows)
    assert_allclose(result.values.sum(axis=2), plain.values, atol=1e-12 * abs(plain.values).max())
    assert_array_equal(result.base_values, plain.base_values)
    assert_array_equal(result.values, result.values.swapaxes(1, 2))
    return result


@pytest.mark.parametrize(
    ("name", "options", "target"),
    [
        ("DecisionTreeRegressor", {"max_depth": 7}, "number"),
        ("DecisionTreeRegressor", {"max_depth": 4}, "numbers"),
        ("DecisionTreeClassifier", {"max_depth": 4}, "flags"),
        ("RandomForestClassifier", {"n_estimators": 2, "max_depth": 4, "class_weight": "balanced"}, "label"),
        ("IsolationForest", {"n_estimators": 2, "max_samples": 16, "random_state": 0}, "number"),
        ("ID3Classifier", {}, "label"),
        ("C45Classifier", {}, "label"),
    ],
)
def test_values_are_those_of_brute_force(name, options, target):
    table, targets = mixed_table(120)
    table = table.round() if name == "ID3Classifier" else table
    model = getattr(ff, name)(**options).fit(table, targets[target])
    rows = table.head(9).copy()
    rows.loc[0, "colour"], rows.loc[1, "size"], rows.loc[2, ["colour", "gap"]] = "unseen", np.nan, None
    result = explain(model, rows)
    trees = [member.tree_ for member in getattr(model, "estimators_", [model])]
    expected = np.mean([[brute_force(tree, row) for row in result.data] for tree in trees], axis=0)
    is_pair = ~np.eye(table.shape[1], dtype=bool)
    assert_allclose(result.values.reshape(expected.shape)[:, is_pair], expected[:, is_pair], atol=1e-12)
    assert abs(expected).max() > 0.01


@pytest.mark.parametrize("name", ["RandomForestClassifier", "RandomForestRegressor"])
def test_the_shap_package_agrees_and_draws_them(name):
    shap = pytest.importorskip("shap")
    forest = getattr(ff, name)(3, random_state=0).fit(X, Y // 20)
    ours = explain(forest, X[:20]).to_shap()
    theirs = shap.TreeExplainer(ff.to_sklearn(forest)).shap_interaction_values(X[:20])
    assert_allclose(ours.values, theirs, atol=1e-9, strict=True)
    assert ours[3].values.shape == theirs.shape[1:]
    if ours.values.ndim == 3:
        shap.dependence_plot(("a", "c"), ours.values, ours.data, feature_names=ours.feature_names, show=False)
        assert pyplot.gcf().axes[0].get_xlabel() == "a"
        pyplot.close("all")


def test_a_path_through_more_columns_than_one_pass_takes():
    """The model is the product of 70 columns, so every pair has the same value, which is a simple integral."""
    n, nodes = 70, np.arange(141)
    is_split, weight = (nodes % 2 == 0) & (nodes < 2 * n), 2.0 ** -((nodes + 1) // 2)
    model = ff.DecisionTreeRegressor().fit(np.eye(2, n), [0.0, 1.0])
    model.tree_ = ff.Tree(
        n_levels=np.zeros(n),
        left=np.where(is_split, nodes + 1, -1),
        right=np.where(is_split, nodes + 2, -1),
        feature=np.where(is_split, nodes // 2, -2),
        threshold=np.full(len(nodes), 0.5),
        value=1.0 * (nodes == 2 * n)[:, None, None],
        weight=weight,
        n_samples=np.ones(len(nodes)),
        impurity=np.ones(len(nodes)),
    )
    values = explain(model, np.ones((1, n))).values[0]
    assert_allclose(values[np.triu_indices(n, 1)], (1 - 0.5 ** (n - 1)) / (4 * (n - 1)), rtol=1e-11)


def test_threads_batches_and_sparse_input_change_no_bit():
    rows = X.to_numpy(float)
    forest = ff.RandomForestClassifier(40, random_state=0).fit(rows, Y // 20)
    values = explain(forest, rows[:45]).values
    in_threads = ff.shap_interaction_values(forest.set_params(n_jobs=3), sparse.csc_array(rows[:45]))
    assert_array_equal(pickle.loads(pickle.dumps(in_threads)).values, values)
    assert_array_equal(ff.shap_interaction_values(forest, rows[13:14]).values, values[13:14])


def test_a_boosted_regressor_is_the_weighted_sum_of_its_forests():
    model = ff.BoostedForestRegressor(10, random_state=0).fit(X, Y)
    parts = [ff.shap_interaction_values(forest, X[:9]).values for forest in model.forests_]
    assert np.count_nonzero(model.weights_) > 1
    assert_allclose(explain(model, X[:9]).values, np.tensordot(model.weights_, parts, 1), atol=1e-10)


def test_a_prediction_that_is_raised_to_zero_still_adds_up():
    forest = ff.RandomForestRegressor(3, random_state=0).fit(X, Y + 5)
    values, is_kept = explain(with_link(forest, NON_NEGATIVE), X).values, forest.predict(X) > 0
    ratios = (values / ff.shap_interaction_values(forest, X).values)[:, 0, :2]
    assert_array_equal(ratios[is_kept], 1)
    assert_allclose(*ratios.T)
    assert 0 < ratios.min() < 0.5


def test_what_is_not_exact_is_refused_by_name():
    calibrated = ff.RandomForestClassifier(30, calibrate=True, random_state=0).fit(X, Y > 0)
    for model, cause in [
        (calibrated, "RandomForestClassifier.*calibrate=False"),
        (ff.BoostedForestClassifier(10, random_state=0).fit(X, Y > 0), "BoostedForestClassifier.*softmax"),
        (with_link(ff.DecisionTreeRegressor().fit(X, Y), EXP), "exp link"),
        (ff.RandomForestRegressor(3, oblique=True, random_state=0).fit(X, Y), "oblique"),
    ]:
        with pytest.raises(ValueError, match=f"shap_interaction_values cannot .*{cause}"):
            ff.shap_interaction_values(model, X)


def test_a_result_too_large_for_memory_is_refused_before_it_is_allocated():
    rows = sparse.eye_array(50_000, 5_000, format="csr")
    tree = ff.DecisionTreeRegressor().fit(rows[:4], np.arange(4))
    ff.shap_values(tree, rows[:1])
    tracemalloc.start()
    with pytest.raises(ValueError, match="50,000 rows and 5,000 columns would take 10,000.0 GB.*fewer rows"):
        ff.shap_interaction_values(tree, rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e7


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    tree, limit = ff.DecisionTreeRegressor().fit(X, Y), tmp_path / "memory.max"
    monkeypatch.setattr(memory, "_CONTAINER_LIMIT", limit)
    limit.write_text("max\n")
    assert ff.shap_interaction_values(tree, X).values.nbytes == 60_000
    limit.write_text("100000\n")
    with pytest.raises(ValueError, match="half of the"):
        ff.shap_interaction_values(tree, X)


def test_the_table_and_the_plot_put_the_strongest_pair_first():
    result = ff.shap_interaction_values(ff.RandomForestRegressor(10, random_state=0).fit(X, Y), X)
    frame, strength = result.to_frame(), 2 * abs(result.values[:, 0, 1]).mean()
    assert frame.index[0] == ("a", "$b$") and len(frame) == 10 and frame.iloc[0, 0] == pytest.approx(strength)
    assert str(result).splitlines()[2].startswith("a × $b$")
    ax = result.plot(max_pairs=3)
    assert len(ax.patches) == 3 and ax.patches[0].get_width() == pytest.approx(strength)
    assert ax.get_yticklabels()[0].get_text() == "a × $b$" and not ax.get_yticklabels()[0].get_parse_math()
    with pytest.raises(ValueError, match="max_pairs must be"):
        result.plot(max_pairs=0)
    pyplot.close("all")


def test_the_plot_of_one_row_keeps_the_sign_for_a_class():
    model = ff.DecisionTreeClassifier(random_state=0).fit(X, np.array(["low", "mid", "high"])[np.sign(Y) + 1])
    result = ff.shap_interaction_values(model, X[:1])
    for output in ("low", 1):
        ax = result.plot(output=output, max_pairs=None)
        assert ax.get_xlabel() == "SHAP interaction for low"
        assert_allclose(sorted(bar.get_width() for bar in ax.patches), np.sort(result.to_frame()["low"]))
    assert result.plot().get_xlabel() == "mean absolute SHAP interaction"
    with pytest.raises(ValueError, match="output must be one of"):
        result.plot(output="top")
    pyplot.close("all")


def test_one_column_and_a_lone_leaf():
    result = ff.shap_interaction_values(ff.DecisionTreeClassifier().fit([[0], [1]], [3, 3]), [[5], [6]])
    assert result.values.tolist() == [[[[0]]]] * 2 and result.to_frame().empty and "of 2 rows" in str(result)
    with pytest.raises(ValueError, match="only one column"):
        result.plot()
