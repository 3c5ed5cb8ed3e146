import pickle
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
import sklearn.tree
from sklearn.base import clone, is_classifier
from sklearn.inspection import partial_dependence
from sklearn.tree._tree import NODE_DTYPE

import fastforest as ff
from fastforest.io.scikit_learn import _fill_nodes
from tests.drawn_models import ordered_model
from tests.saved_models import fitted, rows

KINDS = [
    f"{family}{task}"
    for family in ("DecisionTree", "RandomForest", "ExtraTrees")
    for task in ("Classifier", "Regressor")
]
random = np.random.default_rng(0)
X, NEW = random.normal(size=(2, 200, 4)).astype(np.float32)
AMOUNT = X[:, 0] + X[:, 1] * X[:, 2]
GAPS, NEW_GAPS = (np.where(random.random(X.shape) < 0.15, np.nan, each) for each in (X, NEW))


@cache
def model_of(kind, has_gaps=True):
    model = getattr(ff, kind)(random_state=0, max_depth=6)
    model.set_params(**{} if "Decision" in kind else {"n_estimators": 4})
    model.set_params(**{"voting": "soft"} if hasattr(model, "voting") else {})
    return model.fit(GAPS if has_gaps else X, np.digitize(AMOUNT, [-1, 1]) * 10 if is_classifier(model) else AMOUNT)


def output(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


@pytest.mark.parametrize("kind", KINDS)
def test_the_real_estimator_predicts_the_same(kind):
    model = model_of(kind)
    converted = pickle.loads(pickle.dumps(ff.to_sklearn(model)))
    assert type(converted) is getattr(sklearn.tree if "Decision" in kind else sklearn.ensemble, kind)
    assert converted.get_params().items() <= model.get_params().items()
    np.testing.assert_allclose(output(converted, NEW_GAPS), output(model, NEW_GAPS), rtol=1e-12)
    np.testing.assert_allclose(converted.feature_importances_, model.feature_importances_, rtol=1e-9)
    assert np.array_equal(converted.apply(NEW_GAPS), model.apply(NEW_GAPS))

    own = clone(converted).fit(X, model.predict(X))
    for ours, theirs in [
        (converted, own),
        *zip(getattr(converted, "estimators_", ()), getattr(own, "estimators_", ()), strict=True),
    ]:
        assert type(ours) is type(theirs)
        assert {name for name in vars(theirs) if not name.startswith("_")} == vars(ours).keys()


def test_names_labels_and_out_of_bag_figures_carry_over():
    frame, y = pd.DataFrame(X, columns=list("abcd")), np.where(AMOUNT > 0, "high", "low")
    model = ff.RandomForestClassifier(40, max_depth=3, oob_score=True, voting="soft", random_state=0).fit(frame, y)
    converted = ff.to_sklearn(model)
    assert np.array_equal(converted.predict(frame), model.predict(frame))
    assert (converted.feature_names_in_.tolist(), converted.oob_score_) == (list("abcd"), model.oob_score_)
    assert "|--- " in sklearn.tree.export_text(converted[0])
    converted.classes_[0] = "x"
    assert model.classes_[0] == "high"


@pytest.mark.parametrize("name", ["multi_output_tree", "multi_output_forest", "single_leaf"])
def test_other_shapes(name):
    X = rows(name).astype(np.float32)
    np.testing.assert_equal(ff.to_sklearn(fitted(name)).predict(X), fitted(name).predict(X))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["DecisionTreeRegressor", "RandomForestRegressor"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("decimals", "offset"), [(0, 0), (1, 0), (2, -3), (3, 500), (2, 9000), (8, 0)])
def test_new_rows_of_decimals_reach_the_same_leaves(kind, dtype, decimals, offset):
    rng = np.random.default_rng(decimals)
    old, new = (rng.integers(-150, 150, (2, 600, 3)) / 10**decimals + offset).round(decimals).astype(dtype)
    model = getattr(ff, kind)(random_state=0, **{} if "Decision" in kind else {"n_estimators": 3})
    model.fit(old, rng.normal(size=600))
    assert np.array_equal(ff.to_sklearn(model).apply(new), model.apply(new))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["RandomForestRegressor", "ExtraTreesRegressor"])
def test_cuts_of_continuous_numbers_stay(kind):
    model = getattr(ff, kind)(3, random_state=0).fit(np.random.default_rng(0).normal(size=(200, 3)), AMOUNT)
    for ours, theirs in zip(model, ff.to_sklearn(model), strict=True):
        assert np.array_equal(ours.tree_.threshold, theirs.tree_.threshold)


@pytest.mark.parametrize("values", [(1_700_000_009.0, 1_700_000_010.0), (37.774928, 37.774929)])
def test_a_cut_that_float32_cannot_make_is_named(values):
    rows = pd.DataFrame({"other": 0, "fine": values})
    with pytest.raises(ValueError, match="'fine' of X is cut more finely than float32"):
        ff.to_sklearn(ff.DecisionTreeClassifier().fit(rows, [0, 1]))


UNIFORM = np.random.default_rng(0).random(600)
TOO_FINE = {
    "seconds of a minute": 1.7e9 + 60 * UNIFORM,
    "seconds of an hour": 1.7e9 + 3600 * UNIFORM,
    "nanoseconds": 1_700_000_000 * 10**9 + (UNIFORM * 6e10).astype(np.int64),
    "Julian days": 2_460_000 + UNIFORM,
    "beyond float32": 1e60 * UNIFORM,
    "below float32": 1e-60 * UNIFORM,
}


@pytest.mark.filterwarnings("ignore::fastforest.PrecisionWarning")
@pytest.mark.parametrize("kind", ["DecisionTreeRegressor", "RandomForestRegressor", "ExtraTreesRegressor"])
@pytest.mark.parametrize("name", TOO_FINE)
@pytest.mark.parametrize("y", [UNIFORM > 0.5, np.arange(600) % 7], ids=["a step", "noise"])
def test_a_column_that_float32_blurs_is_refused(kind, name, y):
    model = getattr(ff, kind)(random_state=0, **{} if "Decision" in kind else {"n_estimators": 3})
    with pytest.raises(ValueError, match="'time' of X is cut more finely than float32"):
        ff.to_sklearn(model.fit(pd.DataFrame({"other": 0, "time": TOO_FINE[name]}), y))


@pytest.mark.parametrize("values", [1 + 1e-6 * UNIFORM, 1.7e9 + 3e7 * (np.arange(600) // 60) + 100 * UNIFORM])
def test_fine_cuts_are_found_at_any_size_and_in_bursts(values):
    with pytest.raises(ValueError, match="more finely than float32"):
        ff.to_sklearn(ff.DecisionTreeRegressor().fit(values[:, None], np.arange(600) % 7))


@pytest.mark.parametrize("values", [1.7e9 + 3e8 * UNIFORM, (1e9 * UNIFORM).round(), (37 + UNIFORM).round(6)])
def test_long_numbers_that_lie_far_apart_convert(values):
    model = ff.DecisionTreeRegressor().fit(values[:300, None], np.arange(300) % 7)
    assert (ff.to_sklearn(model).predict(values[:, None]) == model.predict(values[:, None])).mean() > 0.99


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "rule", [{"max_depth": 3}, {"min_samples_leaf": 5}, {"max_leaf_nodes": 6}, {"ccp_alpha": 0.02}]
)
def test_a_majority_vote_of_impure_leaves_is_refused(rule):
    y = np.digitize(AMOUNT, [-1, 1])
    model, full = (ff.RandomForestClassifier(8, random_state=0, **each).fit(X, y) for each in (rule, {"max_depth": 99}))
    for forest in (model, ff.merge([full.set_params(random_state=1).fit(X, y), model])):
        with pytest.raises(ValueError, match='voting="soft"'):
            ff.to_sklearn(forest)
    for forest in (model.set_params(voting="soft"), full):
        assert np.array_equal(ff.to_sklearn(forest).predict(NEW), forest.predict(NEW))


def test_the_vote_on_vehicle(shared_data):
    table = pd.read_parquet(shared_data / "vehicle.parquet")
    y = table.pop("target")
    with pytest.raises(ValueError, match='voting="soft"'):
        ff.to_sklearn(ff.RandomForestClassifier(20, max_depth=3, random_state=0).fit(table, y))
    forest = ff.RandomForestClassifier(20, random_state=0).fit(table[::2], y[::2])
    assert np.array_equal(ff.to_sklearn(forest).predict(table), forest.predict(table))


def test_a_full_forest_on_equal_rows_with_different_labels_converts():
    forest = ff.RandomForestClassifier(4, random_state=0).fit(X > 0, AMOUNT > 0)
    with pytest.warns(UserWarning, match='voting="soft"'):
        converted = ff.to_sklearn(forest)
    np.testing.assert_allclose(converted.predict_proba(NEW > 0), forest.predict_proba(NEW > 0))


def test_the_node_fields_of_other_versions_are_filled_or_refused():
    arrays = model_of("DecisionTreeRegressor").tree_.arrays()
    fields = {name: NODE_DTYPE[name] for name in NODE_DTYPE.names}
    fields |= {"left_cat_bitset": np.dtype((np.uint32, 8)), "split_kind": np.int8}
    nodes = _fill_nodes(arrays, np.dtype(list(fields.items())))
    assert np.array_equal(nodes["split_kind"], np.where(nodes["left_child"] == -1, -1, 0))
    assert np.array_equal(nodes["left_child"], arrays["left"]) and not nodes["left_cat_bitset"].any()
    with pytest.raises(RuntimeError, match=re.escape(f"{sklearn.__version__} have the unknown field 'margin'")):
        _fill_nodes(arrays, np.dtype([*fields.items(), ("margin", float)]))
    with pytest.raises(RuntimeError, match="no field 'left_child'"):
        _fill_nodes(arrays, np.dtype(list(fields.items())[1:]))


def test_a_criterion_of_ours_becomes_the_nearest():
    model = ff.DecisionTreeClassifier(criterion="gain_ratio", ccp_alpha=0.01).fit(X, AMOUNT > 0)
    converted = ff.to_sklearn(model)
    assert (converted.criterion, converted.get_depth()) == ("entropy", model.get_depth())
    assert np.array_equal(converted.predict(NEW), model.predict(NEW))


def test_partial_dependence_by_recursion():
    model = ff.DecisionTreeRegressor(max_depth=1).fit(X, X[:, 0] > 0)
    found = partial_dependence(ff.to_sklearn(model), X, [0], method="recursion", grid_resolution=4)
    assert found["average"].tolist() == [[0, 0, 1, 1]]


@pytest.mark.parametrize(
    ("name", "message"),
    [("id3", "many-way"), ("c45", "many-way"), ("forest", "'色泽' of X is a category"), ("oblique_tree", "oblique")],
)
def test_what_scikit_learn_cannot_hold_is_refused(name, message):
    with pytest.raises(ValueError, match=message):
        ff.to_sklearn(fitted(name))


def test_dates_and_strangers_are_refused():
    with pytest.raises(ValueError, match="'day' of X is a datetime"):
        ff.to_sklearn(ff.DecisionTreeRegressor().fit(rows("forest")[["day"]], np.arange(48)))
    with pytest.raises(ValueError, match="'size' of X is a category"):
        ff.to_sklearn(ordered_model()[0])
    with pytest.raises(TypeError, match="must be a fastforest"):
        ff.to_sklearn(sklearn.tree.DecisionTreeRegressor())
    with pytest.raises(ValueError, match="not fitted"):
        ff.to_sklearn(ff.RandomForestRegressor())


@pytest.mark.parametrize("kind", KINDS)
def test_shap(kind):
    shap, model = pytest.importorskip("shap"), model_of(kind)
    explanation = shap.TreeExplainer(ff.to_sklearn(model))(NEW_GAPS)
    total = explanation.values.sum(axis=1) + explanation.base_values
    np.testing.assert_allclose(total, output(model, NEW_GAPS), atol=1e-9)


@pytest.mark.parametrize("kind", KINDS[2:])  # treelite imports no single trees
def test_treelite(kind):
    treelite, model = pytest.importorskip("treelite"), model_of(kind)
    found = treelite.gtil.predict(treelite.sklearn.import_model(ff.to_sklearn(model)), NEW_GAPS)
    np.testing.assert_allclose(found.squeeze(), output(model, NEW_GAPS), atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_onnx(kind):
    skl2onnx, runtime = pytest.importorskip("skl2onnx"), pytest.importorskip("onnxruntime")
    model = model_of(kind, has_gaps=False)
    graph = skl2onnx.to_onnx(ff.to_sklearn(model), X[:1], options={"zipmap": False} if is_classifier(model) else None)
    found = runtime.InferenceSession(graph.SerializeToString(), providers=["CPUExecutionProvider"]).run(
        None, {"X": NEW}
    )
    np.testing.assert_allclose(found[-1].squeeze(), output(model, NEW), atol=1e-5)
