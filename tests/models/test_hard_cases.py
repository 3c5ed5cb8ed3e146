"""Small inputs that have broken other tree libraries, each widened to its whole kind of fault."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import accuracy_score, r2_score

import fastforest
from fastforest import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from tests import twins

pytestmark = pytest.mark.filterwarnings("ignore:The number of unique classes")

TREES = [DecisionTreeClassifier, DecisionTreeRegressor]
FORESTS = [RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor]
every_estimator = pytest.mark.parametrize("kind", TREES + FORESTS)


def unpruned(kind, **parameters):
    """A model that must reproduce y. Two trees, so that their mean is not rounded."""
    if kind in FORESTS:
        parameters = {"n_estimators": 2, "bootstrap": False} | parameters
    return kind(random_state=0, **parameters)


def column(values, dtype=None):
    return np.asarray(values, dtype).reshape(-1, 1)


def assert_reproduces(model, X, y):
    """In a batch and row by row, which are different kernels."""
    assert_array_equal(model.predict(X), y)
    for row in np.linspace(0, len(y) - 1, min(len(y), 12)).astype(int):
        assert model.predict(X[row : row + 1]) == y[row]


def trees_of(model):
    return [member.tree_ for member in getattr(model, "estimators_", [model])]


@every_estimator
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_neighbouring_floats_are_parted(kind, dtype):
    info = np.finfo(dtype)
    for start in (1, -1, -2 * info.smallest_subnormal, info.tiny, 1e30, -info.max, info.max * (1 - 4 * info.eps)):
        x = [dtype(start)]
        for _ in range(5):
            x.append(np.nextafter(x[-1], info.max))
        X, y = column(x, dtype), np.arange(6) % 2
        model = unpruned(kind).fit(X, y)
        assert_reproduces(model, X, y)
        assert_reproduces(model, X.astype(np.float64), y)


@every_estimator
def test_the_widest_gap_and_the_two_zeros(kind):
    largest = np.finfo(float).max
    X = column([-largest, largest])
    assert_reproduces(unpruned(kind).fit(X, [0, 1]), X, [0, 1])
    assert all(tree.node_count == 1 for tree in trees_of(unpruned(kind).fit(column([-0.0, 0.0]), [0, 1])))


@every_estimator
@pytest.mark.parametrize(
    "x",
    [1_700_000_000 + np.arange(20), 2**53 - 20 + np.arange(20), 1 + np.arange(20) * 1e-15, np.arange(20) * 1e-300],
    ids=["seconds", "largest integers", "last digits", "tiny"],
)
def test_features_keep_their_precision(kind, x):
    y = (np.arange(20) >= 10).astype(int)
    assert_reproduces(unpruned(kind).fit(column(x), y), column(x), y)
    assert_array_equal(unpruned(kind).fit(pd.DataFrame({"x": x}), y).predict(pd.DataFrame({"x": x})), y)


@pytest.mark.parametrize("x", [1_700_000_000 + np.arange(20), 1 + np.arange(20) * 1e-15], ids=["seconds", "digits"])
def test_exported_rules_print_enough_digits(x):
    y = np.arange(20) >= 10
    rules = fastforest.export_text(DecisionTreeClassifier().fit(column(x), y))
    printed = float(rules.partition("<=")[2].split()[0])
    assert_array_equal(x > printed, y)


def test_integers_that_float64_merges_are_refused():
    with pytest.raises(ValueError, match=r"Column 0 .* past 2\*\*53"):
        DecisionTreeClassifier().fit(column([2**53, 2**53 + 1]), [0, 1])


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
@pytest.mark.parametrize(("shift", "scale"), [(0, 1e-10), (1e9, 1), (0, 1e-99), (0, 1e99), (2.0**52, 1), (1, 2e-16)])
@pytest.mark.parametrize("n_rows", [8, 1000])
def test_a_step_of_any_size_gets_one_split(criterion, shift, scale, n_rows):
    x = np.arange(n_rows)
    y = shift + scale * ((x >= n_rows // 2) + float(criterion == "poisson"))  # a Poisson leaf may not predict 0
    model = DecisionTreeRegressor(criterion=criterion).fit(column(x), y)
    assert (model.tree_.node_count, model.tree_.threshold[0]) == (3, n_rows / 2 - 0.5)
    assert_reproduces(model, column(x), y)
    assert_array_equal(model.feature_importances_, [1])


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_rescaling_or_shifting_a_target_changes_no_split(criterion, n_outputs):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 3)), rng.integers(0, 1000, (300, n_outputs)).squeeze().astype(float)
    plain = DecisionTreeRegressor(criterion=criterion, random_state=0).fit(X, y)
    for changed in (y * 2.0**-80, y * 2.0**80, y * 2.0**-320, y * 2.0**320):
        model = DecisionTreeRegressor(criterion=criterion, random_state=0).fit(X, changed)
        assert_array_equal(model.tree_.threshold, plain.tree_.threshold)
        assert_allclose(model.feature_importances_, plain.feature_importances_)
    shifted = DecisionTreeRegressor(criterion=criterion, random_state=0).fit(X, y + 2.0**40)
    assert shifted.get_n_leaves() == plain.get_n_leaves()  # rounding may settle a tie between two cuts otherwise
    assert_array_equal(shifted.tree_.threshold[:3], plain.tree_.threshold[:3])


@pytest.mark.parametrize("kind", [DecisionTreeRegressor, RandomForestRegressor])
@pytest.mark.parametrize("y", [[0, 1e101], [-1e200, -1e200], [0, 1e-101]], ids=str)
def test_targets_whose_squares_float64_cannot_hold_are_refused(kind, y):
    with pytest.raises(ValueError, match="Rescale y"):
        kind().fit([[0], [1]], y)


@every_estimator
@pytest.mark.parametrize("heavy", [2**24, 2**31, 2**52])
def test_sums_are_wide(kind, heavy):
    weights = np.array([heavy, 1, 1, 1, 1], np.float32)
    model = unpruned(kind).fit(np.zeros((5, 1)), [0, 1, 1, 1, 1], weights)
    share = model.predict_proba([[0]])[0, 1] if hasattr(model, "classes_") else model.predict([[0]])[0]
    assert share == pytest.approx(4 / (heavy + 4), rel=1e-14, abs=0)
    assert trees_of(model)[0].weight[0] == heavy + 4


@every_estimator
@pytest.mark.parametrize("scale", [2.0**-600, 2.0**-60, 2.0**60, 2.0**600])
def test_the_scale_of_the_weights_changes_nothing(kind, scale):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(200, 3)), rng.integers(0, 3, 200), rng.lognormal(size=200)
    plain, scaled = (unpruned(kind, max_depth=5).fit(X, y, weights * factor) for factor in (1, scale))
    assert_array_equal(scaled.apply(X), plain.apply(X))
    assert_allclose(scaled.feature_importances_, plain.feature_importances_)


def many_nodes():
    x = np.arange(40_000.0)
    return DecisionTreeRegressor, column(x), x


def many_classes():
    return DecisionTreeClassifier, column(np.arange(600.0)), np.arange(600) // 2


def many_columns():
    X, y = np.zeros((8, 70_000), np.float32), np.arange(8)
    X[:, 65_536], X[:, 69_999] = y % 2, y // 2
    return RandomForestClassifier, X, y


def many_nodes_and_columns():
    """A node's number and its column no longer fit one 32-bit word together."""
    x = np.arange(1.0, 9001)
    X = sparse.csr_array((x, (np.arange(9000), np.full(9000, 69_999))), shape=(9000, 70_000))
    return DecisionTreeRegressor, X, x


def many_levels():
    codes = np.arange(70_000)
    return DecisionTreeRegressor, column([f"level {code:05}" for code in codes]), codes // 10_000


@pytest.mark.parametrize("case", [many_nodes, many_classes, many_columns, many_nodes_and_columns, many_levels])
def test_indices_are_wide(case, tmp_path):
    kind, X, y = case()
    listed = [0] if case is many_levels else None  # The column would be left out as an id.
    model = unpruned(kind, categorical_features=listed).fit(X, y)
    fastforest.save(model, tmp_path / "model")
    for copy in (model, pickle.loads(pickle.dumps(model)), fastforest.load(tmp_path / "model")):
        assert_reproduces(copy, X, y)


def test_a_very_deep_tree_needs_no_recursion():
    X, y = column(np.arange(3000.0)), np.arange(3000) % 2
    model = pickle.loads(pickle.dumps(DecisionTreeClassifier().fit(X, y)))
    assert model.get_depth() == 2999
    assert_reproduces(model, X, y)
    assert model.decision_path(X).sum(axis=1).max() == 3000


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("n_rows", [40, 400])
@pytest.mark.parametrize("seed", range(3))
def test_no_state_leaks_between_candidates(splitter, n_rows, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(n_rows, 3)), rng.normal(size=n_rows)
    X[::3, 0] = np.nan
    tree = DecisionTreeRegressor(splitter=splitter, random_state=seed).fit(X, y).tree_
    for node, rows in twins.rows_by_node(tree, X).items():
        assert tree.impurity[node] == pytest.approx(y[rows].var())
        assert tree.value[node, 0, 0] == pytest.approx(y[rows].mean())


@pytest.mark.parametrize("kind", TREES + FORESTS[:2])
def test_nan_first_met_at_predict_follows_the_heavier_child(kind):
    x = np.arange(10)
    cases = [(x >= 7, None, 0), (x >= 3, None, 1), (x >= 7, np.where(x >= 7, 5, 1), 1)]
    for y, weights, expected in cases:
        model = unpruned(kind).fit(column(x), y.astype(int), weights)
        for dtype in (np.float32, np.float64):
            assert_reproduces(model, column([np.nan, np.nan], dtype), [expected, expected])


@pytest.mark.parametrize("kind", [ExtraTreesClassifier, ExtraTreesRegressor])
def test_so_it_does_at_random_cuts(kind):
    rng = np.random.default_rng(0)
    for tree in trees_of(unpruned(kind).fit(rng.normal(size=(99, 2)), rng.integers(0, 2, 99), rng.random(99))):
        splits = tree.left >= 0
        assert_array_equal(tree.missing_left[splits], tree.weight[tree.left[splits]] > tree.weight[tree.right[splits]])


@every_estimator
@pytest.mark.parametrize("infinity", [-np.inf, np.inf])
@pytest.mark.parametrize("as_frame", [False, True])
def test_infinity_is_refused_by_its_column(kind, infinity, as_frame):
    good, y = np.arange(12.0).reshape(4, 3), [0, 0, 1, 1]
    bad = np.where(good == 1, infinity, good)
    if as_frame:
        good, bad = (pd.DataFrame(X, columns=["p", "q", "r"]) for X in (good, bad))
    message = "Column 'q' .* infinity" if as_frame else "Column 1 .* infinity"
    with pytest.raises(ValueError, match=message):
        unpruned(kind).fit(bad, y)
    model = unpruned(kind).fit(good, y)
    for method in ("predict", "predict_proba", "predict_votes", "apply", "decision_path"):
        for rows in (bad, bad[:1]) if hasattr(model, method) else ():
            with pytest.raises(ValueError, match=message):
                getattr(model, method)(rows)


@every_estimator
@pytest.mark.parametrize("dtype", ["category", "str", object])
def test_levels_are_matched_by_value(kind, dtype):
    model = unpruned(kind).fit(pd.DataFrame({"x": list("abc") * 2}, dtype=dtype), [0, 10, 20] * 2)
    for x in (["c"], pd.Categorical(["c"]), pd.Categorical(["c"], list("cba")), pd.Categorical(["c"], list("zc"))):
        assert model.predict(pd.DataFrame({"x": x})) == [20]


@every_estimator
def test_an_unseen_level_is_a_missing_value(kind):
    assert unpruned(kind).fit(column(list("aaab")), [1, 1, 1, 0]).predict([["z"]]) == [1]
    assert unpruned(kind).fit(column(["a", "a", "a", None]), [1, 1, 1, 0]).predict([["z"]]) == [0]


@every_estimator
def test_columns_in_another_order_are_refused_by_name(kind):
    X = pd.DataFrame({"price": [0, 1], "quantity": [1, 0]})
    model = unpruned(kind).fit(X, [0, 1])
    for method in (model.predict, model.apply, model.decision_path):
        with pytest.raises(ValueError, match="(?s)order.*quantity"):
            method(X[["quantity", "price"]])


@every_estimator
@pytest.mark.parametrize("filler", [0.0, np.nan])
@pytest.mark.parametrize("n_rows", [40, 1000])
def test_constant_features_do_not_use_up_the_draw(kind, filler, n_rows):
    X, y = np.full((n_rows, 30), filler), np.arange(n_rows) % 4
    X[:, 17], X[:, 3] = y % 2, y // 2  # each is constant below its own split
    model = unpruned(kind, max_features=1, **{"n_estimators": 20} if kind in FORESTS else {}).fit(X, y)
    for member in getattr(model, "estimators_", [model]):
        assert_reproduces(member, X, y)


@pytest.mark.parametrize("kind", FORESTS)
def test_rows_never_out_of_bag_are_not_scored(kind):
    x = np.arange(40)
    is_classifier = hasattr(kind, "predict_proba")
    y = 1 + x // 20 if is_classifier else 1000 + x
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        forest = kind(2, bootstrap=True, oob_score=True, random_state=0).fit(column(x), y)
    never = np.isin(x, np.intersect1d(*forest.estimators_samples_))
    assert 0 < never.sum() < 40
    if is_classifier:
        assert_array_equal(np.isnan(forest.oob_decision_function_), np.column_stack([never, never]))
        expected = accuracy_score(y[~never], 1 + forest.oob_decision_function_[~never].argmax(axis=1))
    else:
        assert_array_equal(np.isnan(forest.oob_prediction_), never)
        expected = r2_score(y[~never], forest.oob_prediction_[~never])
    assert forest.oob_score_ == pytest.approx(expected) and expected > 0.8


@pytest.mark.parametrize("kind", FORESTS)
def test_threads_change_no_bit(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 5))
    y = X[:, 0] + rng.normal(size=2000)
    y, method = (y > 0, "predict_proba") if hasattr(kind, "predict_proba") else (y, "predict")

    def results(n_jobs):
        forest = kind(64, min_samples_leaf=3, bootstrap=True, oob_score=True, n_jobs=n_jobs, random_state=0).fit(X, y)
        out_of_bag = getattr(forest, "oob_prediction_", None), getattr(forest, "oob_decision_function_", None)
        return joblib.hash([getattr(forest, method)(X), forest.apply(X), forest.feature_importances_, out_of_bag])

    assert results(1) == results(2) == results(4)


@every_estimator
def test_no_bin_swallows_a_tail(kind):
    x = np.r_[np.linspace(0, 1, 5000), 100, 200, 300]
    y = np.floor(x / 100) if hasattr(kind, "predict_proba") else x
    for sign in (1, -1):
        assert_reproduces(unpruned(kind).fit(column(sign * x), y), column(sign * x), y)


@every_estimator
@pytest.mark.parametrize("limit", [{}, {"max_leaf_nodes": 9}], ids=str)
def test_read_only_arrays_and_models(kind, limit, tmp_path):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(100, 3)), rng.integers(0, 3, 100).astype(float), rng.random(100)
    expected = unpruned(kind, **limit).fit(*data)
    joblib.dump((data, expected), tmp_path / "all")
    mapped_data, mapped = joblib.load(tmp_path / "all", mmap_mode="r")
    assert not any(array.flags.writeable for array in mapped_data)
    for model in (unpruned(kind, **limit).fit(*mapped_data), mapped):
        assert_reproduces(model, mapped_data[0], expected.predict(data[0]))
        assert_array_equal(model.apply(mapped_data[0]), expected.apply(data[0]))
        assert_array_equal(model.feature_importances_, expected.feature_importances_)
