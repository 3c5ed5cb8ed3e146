"""The estimators work under metadata routing, `set_output` and without a console, and take constraints by name."""

import pickle
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline

import fastforest as ff

RANDOM = np.random.RandomState(0)
X = pd.DataFrame({"age": RANDOM.normal(size=200), "debt": RANDOM.normal(size=200), "city": ["Lima", "Oslo"] * 100})
AMOUNT = X["age"] - X["debt"] + 3 * (X["city"] == "Oslo") + RANDOM.normal(size=200) / 2
GROUPS = np.arange(200) // 5


def forest(**parameters):
    return ff.RandomForestRegressor(30, random_state=0, **parameters)


TAKING_GROUPS = {
    "forest": forest(),
    "extra trees": ff.ExtraTreesRegressor(5, random_state=0),
    "boosted": ff.BoostedForestRegressor(10, random_state=0),
    "search": ff.OOBSearch(forest(), {"max_depth": [1, 3]}),
    "selector": make_pipeline(ff.BorutaSelector(forest(), max_iter=2, keep_tentative=True), forest()),
}


@pytest.mark.parametrize("model", TAKING_GROUPS.values(), ids=TAKING_GROUPS)
def test_routed_groups_go_to_the_splitter_alone(model):
    expected = cross_validate(model, X, AMOUNT, cv=GroupKFold(2), groups=GROUPS)
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(model, X, AMOUNT, cv=GroupKFold(2), params={"groups": GROUPS})
    assert_array_equal(found["test_score"], expected["test_score"])


def test_routed_groups_reach_a_forest_that_asks_for_them():
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(forest().set_fit_request(groups=True)).fit(X, AMOUNT, groups=GROUPS)
    assert_array_equal(routed.predict(X), forest().fit(X, AMOUNT, groups=GROUPS).predict(X))


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
@pytest.mark.parametrize(
    "convert",
    [pd.DataFrame, pa.table, pa.record_batch, pl.from_pandas, lambda frame: frame.to_dict("records")],
    ids=["pandas", "arrow", "batch", "polars", "records"],
)
def test_a_selector_gives_the_frame_that_set_output_names(convert, library):
    selector = ff.BorutaSelector(forest(), max_iter=12).set_output(transform=library.__name__)
    selected = selector.fit_transform(convert(X.assign(same=0.0)), AMOUNT)
    assert isinstance(selected, library.DataFrame) and list(selected.columns) == list(X)
    assert all(selected[name].to_list() == X[name].to_list() for name in X)
    assert selected["age"].to_numpy().dtype == np.float64


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.fit(X, AMOUNT).predict(X),
        lambda model: ff.BoostedForestRegressor(10, random_state=0, verbose=model.verbose).fit(X, AMOUNT).predict(X),
        lambda model: ff.OOBSearch(model, {"max_depth": [1, 3]}).fit(X, AMOUNT).best_score_,
        lambda model: ff.BorutaSelector(model, max_iter=2).fit(X, AMOUNT).report_.z_scores,
        lambda model: ff.oob_curve(model.fit(X, AMOUNT), X, AMOUNT).scores,
        lambda model: ff.oob_permutation_importance(model.fit(X, AMOUNT), X, AMOUNT, random_state=0).importances,
        lambda model: ff.partial_dependence(model.fit(X, AMOUNT), X, "age").average,
        lambda model: ff.proximity(model.fit(X, AMOUNT), X).toarray(),
    ],
    ids=["fit", "boosted", "search", "selector", "curve", "importance", "dependence", "proximity"],
)
def test_verbose_needs_no_console(call, monkeypatch):
    expected = call(forest())
    monkeypatch.setattr(sys, "stderr", None)
    monkeypatch.setattr(sys, "stdout", None)
    assert_array_equal(call(forest(verbose=1)), expected)


@pytest.mark.parametrize("kind", [ff.RandomForestRegressor, ff.ExtraTreesRegressor, ff.RandomForestClassifier])
@pytest.mark.parametrize("signs", [{"debt": -1, "age": 1}, {1: -1, 0: 1}, pd.Series({"debt": -1, "age": 1})], ids=str)
def test_monotonic_cst_by_name_is_that_by_position(kind, signs):
    y = AMOUNT > 1 if kind is ff.RandomForestClassifier else AMOUNT
    named = clone(kind(5, monotonic_cst=signs, random_state=0)).fit(X, y)
    expected = kind(5, monotonic_cst=[1, -1, 0], random_state=0).fit(X, y).apply(X)
    assert_array_equal(named.apply(X), expected)
    assert_array_equal(pickle.loads(pickle.dumps(named)).fit(X, y).apply(X), expected)
    assert not np.array_equal(kind(5, random_state=0).fit(X, y).apply(X), expected)


def test_monotonic_cst_by_name_works_with_the_other_features(tmp_path):
    named, listed = forest(monotonic_cst={"debt": -1}, keep_targets=True), forest(monotonic_cst=[0, -1, 0])
    ff.save(named.fit(X, AMOUNT), tmp_path / "forest.ff")
    assert ff.load(tmp_path / "forest.ff").monotonic_cst == {"debt": -1}
    for tool, result in [
        (lambda model: ff.OOBSearch(model, {"max_depth": [2, 4]}), lambda search: search.best_score_),
        (lambda model: ff.BorutaSelector(model, max_iter=2), lambda selector: selector.report_.z_scores),
    ]:
        assert_array_equal(result(tool(named).fit(X, AMOUNT)), result(tool(listed).fit(X, AMOUNT)))
    with pytest.raises(ValueError, match="cannot keep a monotonic_cst"):
        named.predict_quantiles(X, 0.5)
    assert named.set_params(monotonic_cst={"debt": 0}).fit(X, AMOUNT).predict_quantiles(X, 0.5).shape == (200,)


@pytest.mark.parametrize(
    ("signs", "message"),
    [
        ({"wage": 1}, "names 'wage', but X has no such column"),
        ({"age": 2}, "has 2 for 'age'"),
        ({"age": "up"}, "has 'up' for 'age'"),
        ({"city": 1}, "must be 0 for 'city'"),
        ({"age": 1, 0: -1}, "'age' twice"),
    ],
)
def test_a_bad_monotonic_cst_names_the_column(signs, message):
    with pytest.raises(ValueError, match=message):
        forest(monotonic_cst=signs).fit(X, AMOUNT)


@pytest.mark.parametrize("signs", [{"debt": -1}, pd.Series({"debt": -1, "age": 0})], ids=["dict", "series"])
@pytest.mark.parametrize("kind", [ff.DecisionTreeRegressor, ff.RandomForestRegressor])
def test_monotonic_cst_by_name_is_saved_and_converted(kind, signs, tmp_path):
    numbers = X[["age", "debt"]]
    expected = kind(monotonic_cst=[0, -1], random_state=0).fit(numbers, AMOUNT).predict(numbers)
    ff.save(kind(monotonic_cst=signs, random_state=0).fit(numbers, AMOUNT), tmp_path / "model.ff")
    loaded = ff.load(tmp_path / "model.ff")
    assert_array_equal(clone(loaded).fit(numbers, AMOUNT).predict(numbers), expected)
    assert ff.to_sklearn(loaded).fit(numbers, AMOUNT).monotonic_cst == [0, -1]


def test_monotonic_cst_by_name_on_dask():
    lazy = dd.from_pandas(X, npartitions=2)
    named, listed = (ff.dask.fit(forest(monotonic_cst=signs), lazy, AMOUNT) for signs in ({"debt": -1}, [0, -1, 0]))
    assert_array_equal(named.predict(X), listed.predict(X))
