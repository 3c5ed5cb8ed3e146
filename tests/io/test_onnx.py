"""The exported graph passes the checker, and ONNX Runtime gives the model's answers."""

import json
import sys
import tracemalloc

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from sklearn.base import is_classifier

import fastforest as ff
from fastforest import to_onnx
from fastforest.io.onnx import graph
from tests.drawn_models import chain, with_tree
from tests.io.exported_models import (
    ANOMALIES,
    ANOMALY_METHODS,
    BOOSTED,
    CASES,
    RAW_TABLES,
    TIED,
    anomaly_case,
    assert_same,
    boosted_case,
    case,
    mixed_rows,
    on_thresholds,
    raw_case,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:fastforest", "ignore::UserWarning:tests")
RUNTIME_VERSION = tuple(map(int, onnxruntime.__version__.split(".")[:2]))


def as_input(column, is_text):
    if is_text:
        return column.astype(object).fillna("").astype(str).to_numpy(object)
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0)
    if column.dtype.kind == "m":
        column = column / pd.Timedelta(1, "us")
    return column.astype("Float64").to_numpy(float, na_value=np.nan)


def run(model, rows):
    """The graph's outputs by name."""
    exported = to_onnx(model)
    if exported.ir_version > graph.IR_VERSION and RUNTIME_VERSION < (1, 23):
        with pytest.raises(Exception, match="Unsupported model IR version"):
            onnxruntime.InferenceSession(exported.SerializeToString())
        pytest.skip("this ONNX Runtime refuses the graph, as it should")
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported.SerializeToString(), options)
    feed = {"X": rows}
    if isinstance(rows, pd.DataFrame):
        assert [each.name for each in session.get_inputs()] == list(rows)
        feed = {each.name: as_input(rows[each.name], "string" in each.type) for each in session.get_inputs()}
    outputs = session.run(None, feed)
    for n_rows in (0, 1):
        for whole, part in zip(outputs, session.run(None, {name: feed[name][:n_rows] for name in feed}), strict=True):
            assert part.shape == whole[:n_rows].shape and (not n_rows or assert_same(part, whole[:n_rows]) is None)
    return dict(zip((each.name for each in session.get_outputs()), outputs, strict=True))


def assert_agrees(model, rows):
    prediction, *probabilities = run(model, rows).values()
    assert_same(prediction, model.predict(rows))
    if is_classifier(model):
        expected = model.predict_proba(rows)
        for found, own in zip(probabilities, expected if model.n_outputs_ > 1 else [expected], strict=True):
            np.testing.assert_array_equal(found, own)  # The last bit can settle a tie.


@pytest.mark.parametrize("name", CASES)
def test_the_graph_predicts_as_the_model(name):
    assert_agrees(*case(name))


@pytest.mark.parametrize("name", TIED)
def test_the_cases_have_ties_that_the_shares_break(name):
    model, rows = case(name)
    assert (model.predict(rows) != model.classes_[model.predict_votes(rows).argmax(axis=1)]).any()
    assert (model.predict(rows) != model.classes_[model.predict_proba(rows).argmax(axis=1)]).any()


@pytest.mark.parametrize("name", RAW_TABLES)
def test_held_out_rows_of_the_public_tables(shared_data, name):
    assert_agrees(*raw_case(shared_data, name, n_estimators=10))


@pytest.mark.parametrize("options", [{}, {"max_depth": 3}, {"max_depth": 3, "voting": "soft"}, {"oblique": True}])
def test_several_outputs(options):
    X, labels, score = mixed_rows(0)
    model = ff.RandomForestClassifier(4, random_state=0, **options).fit(X, np.c_[labels, X["size"] > 0])
    rows = on_thresholds(model, mixed_rows(1)[0])
    assert_agrees(model, rows)
    options = {name: value for name, value in options.items() if name != "voting"}
    assert_agrees(ff.RandomForestRegressor(3, random_state=0, **options).fit(X, np.c_[score, score**2]), rows)


def test_outputs_with_labels_of_different_types_come_apart():
    X = np.arange(3.0)[:, None]
    found = run(ff.DecisionTreeClassifier().fit(X, pd.DataFrame({"a": list("xyz"), "b": [5, 5, 7]})), X)
    assert list(found) == ["label_0", "label_1", "probabilities_0", "probabilities_1"]
    assert (found["label_0"].tolist(), found["label_1"].tolist()) == (list("xyz"), [5, 5, 7])


def test_many_levels_in_an_order_that_splits_share():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"many": rng.integers(0, 400, 1500).astype(str), "few": rng.integers(0, 45, 1500).astype(str)})
    y = X.astype(int).sum(axis=1) % 7 + rng.normal(size=1500)
    for model in (ff.ExtraTreesRegressor(3, random_state=0), ff.DecisionTreeRegressor(random_state=0)):
        assert_agrees(model.fit(X, y), on_thresholds(model, X))


def test_neighbouring_sets_whose_subtrees_differ_only_for_missing_values():
    X = pd.DataFrame({"level": list("abcde") * 2, "x": [0.0] * 5 + [np.nan] * 5})
    model = with_tree(
        ff.DecisionTreeRegressor().fit(X, np.arange(10)),
        left=[1, 3, 5, -1, -1, 7, -1, -1, -1],
        feature=[0, 1, 0, -2, -2, 1, -2, -2, -2],
        threshold=[0.5, 0.5, 1.5, 0, 0, 0.5, 0, 0, 0],
        missing_left=[False, True] + [False] * 7,
    )
    arrays = model.tree_.arrays() | {"value": np.reshape([0, 0, 0, 1, 2, 0, 3, 1, 2], (-1, 1, 1))}
    model.tree_ = ff.Tree(n_levels=model.schema_.n_levels, **arrays)
    assert_agrees(model, X)


def test_a_model_without_names_takes_one_matrix():
    X = np.random.default_rng(0).integers(0, 6, (80, 4)).astype(float) * [1, 0, 1, 1]
    y, rows = X.sum(axis=1), np.where(X > 4, np.nan, X + (X > 3) * 9)
    assert_agrees(ff.DecisionTreeRegressor().fit(X, y), rows)
    assert_agrees(ff.DecisionTreeRegressor(categorical_features=[2]).fit(X, y), rows)
    assert_agrees(chain(2000), np.arange(-1, 2001, 0.5)[:, None])
    X, rows = (np.c_[each.astype(object), np.where(y % 2, "odd", "even")] for each in (X / 3, rows / 3))
    model = ff.DecisionTreeRegressor().fit(X, y % 2 + y / 9)
    assert_same(run(model, rows.astype(str).astype(object))["prediction"], model.predict(rows))


@pytest.mark.parametrize("cells", [[None, None], ["a", "a"], pd.Categorical([None, None], pd.Index([], dtype=str))])
def test_a_tree_without_splits_on_any_first_column(cells):
    X = pd.DataFrame({"first": cells})
    assert_agrees(ff.DecisionTreeClassifier().fit(X, [0, 1]), X)


@pytest.mark.parametrize("levels", [[2**60, 2**60 + 1, 5], [1, "x", 2.5], [True, False, True], [0.1, 0.2, 3]])
def test_levels_of_any_type(levels):
    X = pd.DataFrame({"code": pd.Series(levels)})
    assert_agrees(ff.DecisionTreeRegressor(categorical_features=["code"]).fit(X, [0, 1, 2]), X)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_many_classes_need_no_table_of_nodes_by_classes():
    X, y = np.arange(4_000.0)[:, None], np.arange(4_000) // 2
    model = ff.ExtraTreesClassifier(1, min_samples_leaf=2, random_state=0).fit(X, y)
    assert_agrees(model, X[::40])
    tracemalloc.start()
    try:
        to_onnx(model), ff.export_sql(model)
        assert tracemalloc.get_traced_memory()[1] < model[0].tree_.node_count * 2_000 * 8 / 4
    finally:
        tracemalloc.stop()


def test_outputs_keep_out_of_the_way_of_columns():
    assert list(run(*case("odd names"))) == ["label_", "probabilities"]


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ({"": [0, 1]}, [0, 1], "empty name"),
        ({"a": [9, "9"]}, [0, 1], "column 'a', the levels 9 and '9'"),
        ({"a": ["x\0y", "z"]}, [0, 1], "column 'a', the level 'x.x00y' has a NUL"),
        ({"a": [0, 1]}, np.array([1, "b"], object), "type int and str"),
        ({"a": [0, 1]}, np.arange(2).astype("M8[ns]"), "type datetime64"),
    ],
)
def test_what_onnx_cannot_hold_is_named(X, y, message):
    with pytest.raises(ValueError, match=message):
        to_onnx(ff.DecisionTreeClassifier().fit(pd.DataFrame(X), y))


def test_the_size_limit_and_the_extra_are_named(monkeypatch):
    monkeypatch.setattr(graph, "MAX_BYTES", 20_000)
    with pytest.raises(ValueError, match="limit of 20,000 bytes. Use fewer trees"):
        to_onnx(chain(2000))
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"fastforest-numba\[onnx\]"):
        to_onnx(chain(1))


def test_a_root_with_a_leaf_and_a_split_as_children():
    """ONNX Runtime 1.21 to 1.23 took such a root for a leaf, if both children had the same number."""
    X = np.array([[0.0], [1], [2]])
    for y in ([0, 1, 10], [10, 1, 0]):
        for n_trees in (1, 2, 3, 6):
            assert run(ff.RandomForestRegressor(n_trees, bootstrap=False).fit(X, y), X)["prediction"].tolist() == y


@pytest.mark.parametrize("seed", range(8))
def test_forests_of_tiny_trees_of_every_shape(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=5), "level": rng.choice(list("abcd"), 5)})
    for columns in (["x"], ["level"], ["x", "level"]):
        for forest in (ff.RandomForestRegressor, ff.ExtraTreesClassifier):
            model = forest(12, bootstrap=True, random_state=seed).fit(X[columns], [0, 0, 0, 1, 2])
            assert_agrees(model, X[columns])


@pytest.mark.parametrize(
    "y", [["b", 'a "纹"', "c"], [3, 1, 2**60], [True, False, True], [["x", "p"], ["y", "q"], ["z", "p"]]]
)
def test_the_metadata_names_the_columns_of_the_probabilities(y):
    model = ff.DecisionTreeClassifier().fit([[0], [1], [2]], y)
    metadata = onnxruntime.InferenceSession(to_onnx(model).SerializeToString()).get_modelmeta().custom_metadata_map
    expected = (
        {"classes": model.classes_} if model.n_outputs_ == 1 else {f"classes_{i}": model.classes_[i] for i in (0, 1)}
    )
    assert {key: json.loads(text) for key, text in metadata.items()} == {k: v.tolist() for k, v in expected.items()}


@pytest.mark.parametrize("categorical", [None, [0]])
@pytest.mark.parametrize("table", [np.array, lambda rows: pd.DataFrame(rows, columns=["x"])])
def test_infinity_fails_the_run(categorical, table):
    model = ff.DecisionTreeRegressor(categorical_features=categorical).fit(table([[0.0], [1.0]]), [0, 1])
    with pytest.raises(Exception, match="An input holds infinity"):
        run(model, table([[0.0], [-np.inf]]))


@pytest.mark.parametrize("text", ["1,234", "12 kg", "2020-01-01", "0x10"])
def test_text_that_only_starts_as_a_number_fails_the_run(text):
    model = ff.DecisionTreeRegressor().fit(np.array([[0, "a"], [5, "a"]], object), [0, 1])
    with pytest.raises(Exception, match="holds other text"):
        run(model, np.array([[text, "a"]], object))


@pytest.mark.parametrize(("fitted", "given"), [(np.float32, float), (float, np.float32)])
def test_a_level_is_found_across_float32(fitted, given):
    X = pd.DataFrame({"dose": [0.1, 0.2, 0.3]})
    model = ff.DecisionTreeRegressor(categorical_features=["dose"]).fit(X.astype(fitted), [1, 2, 3])
    assert run(model, X.astype(given).astype(float))["prediction"].tolist() == [1, 2, 3]


def test_a_graph_that_would_exhaust_an_old_runtime_is_marked_as_too_new_for_it():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({name: rng.choice(list("abcdefghijklmnop"), 3000) for name in "uvwxyz"}), rng.normal(size=3000)
    shallow, deep = (ff.RandomForestRegressor(3, max_depth=depth, random_state=0).fit(X, y) for depth in (3, None))
    assert (to_onnx(shallow).ir_version, to_onnx(deep).ir_version) == (10, 11)
    assert_agrees(shallow, X)
    assert_agrees(deep, X)


@pytest.mark.parametrize("name", BOOSTED)
def test_a_boosted_forest(name):
    model, rows = boosted_case(name)
    prediction, *probabilities = run(model, rows).values()
    assert_same(prediction, model.predict(rows))
    if is_classifier(model):
        assert_same(probabilities[0], model.predict_proba(rows))


@pytest.mark.parametrize("name", ANOMALIES)
def test_the_outputs_of_an_isolation_forest(name):
    model, rows = anomaly_case(name)
    outputs = run(model, rows)
    assert list(outputs) == ["label", "score_samples", "decision_function"]
    for found, method in zip(outputs.values(), ANOMALY_METHODS, strict=True):
        np.testing.assert_allclose(found, getattr(model, method)(rows), rtol=0, atol=1e-12)
