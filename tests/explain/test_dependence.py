"""`partial_dependence`, against its definition."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from scipy import sparse

import fastforest as ff
from tests.mixed_tables import mixed_table

N = 200
X, TARGETS = mixed_table(N)
RNG = np.random.default_rng(0)
X = X.assign(
    day=pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(900, size=N), "D"),
    wait=pd.to_timedelta(RNG.integers(9, size=N), "h"),
    flag=RNG.random(N) < 0.5,
    grade=pd.cut(X["noise"], 3, labels=["S", "M", "L"]),
).drop(columns="noise")
TARGETS["uneven"] = np.column_stack([X["size"] > 0, np.digitize(TARGETS["number"], [0, 1])])
ROWS = X[:30]


@pytest.fixture(scope="module")
def forest():
    yield ff.RandomForestRegressor(5, max_features=2, random_state=0).fit(X, TARGETS["number"])
    pyplot.close("all")


def assert_is_brute_force(model, result, rows=ROWS):
    grids = result.grid if isinstance(result.grid, tuple) else [result.grid]
    for places in itertools.product(*(range(len(grid)) for grid in grids)):
        changed = rows.assign(
            **{n: [g[i]] * len(rows) for n, g, i in zip(result.feature_names, grids, places, strict=True)}
        )
        expected = getattr(model, "predict_proba", model.predict)(changed)
        expected = np.hstack(expected) if isinstance(expected, list) else expected
        np.testing.assert_allclose(result.individual[:, *places], expected, atol=1e-12, strict=True)
        np.testing.assert_allclose(result.average[places], expected.mean(axis=0), atol=1e-12)


@pytest.mark.parametrize("features", [*X.columns, ["size", "gap"], ["colour", "day"], ("grade", 1), ["flag", "colour"]])
def test_every_kind_of_column(forest, features):
    result = ff.partial_dependence(forest, ROWS, features, grid=5)
    assert_is_brute_force(forest, result)
    assert np.ptp(result.average) > 0 and result.to_frame().shape == (result.average.size, 1)
    assert result.plot().get_xlabel().startswith(result.feature_names[0])
    assert repr(result).startswith(f"Partial dependence on {result.feature_names[0]}")


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (ff.RandomForestClassifier(4, min_samples_leaf=3), "label"),
        (ff.RandomForestClassifier(4), "uneven"),
        (ff.RandomForestRegressor(4), "numbers"),
        (ff.RandomForestRegressor(4, oblique=True), "number"),
        (ff.DecisionTreeRegressor(min_samples_split=N + 1), "number"),
        (ff.C45Classifier(), "label"),
    ],
)
def test_every_kind_of_model(model, target):
    model.fit(X, TARGETS[target])
    for features in ("gap", ["size", "colour"]):
        result = ff.partial_dependence(model, ROWS, features, grid=3)
        assert_is_brute_force(model, result)
        assert result.plot() and result._repr_html_()
        pyplot.close("all")


@pytest.mark.parametrize(
    ("features", "grid"),
    [
        ("gap", [1, -1, None, 1, 0.25]),
        (["gap"], [np.array([0.5, 0])]),
        ("colour", pl.Series(["red", None, "blue"])),
        ("day", pd.date_range("2024-01-01", periods=3, freq="300D", tz="UTC")),
        (["day", "gap"], (["2025-03-01", None], [np.nan, 0, 1])),
        (["colour", "size"], {"size": range(2)}),
    ],
)
def test_a_grid_of_ones_own(forest, features, grid):
    result = ff.partial_dependence(forest, ROWS, features, grid=grid)
    assert_is_brute_force(forest, result)
    assert result.plot() and repr(result)


def test_the_grid_keeps_the_order_given_and_a_threshold_goes_left():
    model = ff.DecisionTreeRegressor().fit([[0], [1]], [0, 10])
    result = ff.partial_dependence(model, [[7]], 0, grid=[0.6, 0.5, -1])
    assert result.grid.tolist() == [0.6, 0.5, -1] and result.average.tolist() == [10, 0, 0]


def test_the_default_grid(forest):
    def grid(feature, size=None):
        return ff.partial_dependence(forest, X, feature, grid=size).grid

    np.testing.assert_allclose(grid("size"), np.linspace(*X["size"].quantile([0.05, 0.95]), 100))
    assert grid("grade").tolist() == ["S", "M", "L"] and grid("flag").tolist() == [False, True]
    assert set(grid("colour", 2)) == set(X["colour"].value_counts().index[:2])
    assert np.array_equal(grid("wait"), np.unique(X["wait"]))
    assert np.array_equal(grid("day"), grid("day").astype("datetime64[D]")) and len(grid("day")) == 100
    assert list(map(len, grid(["size", "gap"]))) == [20, 20]
    hours = ff.partial_dependence(
        forest, X.assign(day=X["day"].dt.tz_localize("Europe/Oslo").dt.tz_convert("UTC")), "day"
    ).grid
    assert np.array_equal(hours, hours.astype("datetime64[h]"))


def test_a_weight_counts_as_so_many_copies_of_a_row(forest):
    weights, call = np.arange(len(ROWS)) % 3, partial(ff.partial_dependence, forest, features=["size", "colour"])
    grid = call(ROWS, grid=4).grid
    copies = call(ROWS.iloc[np.repeat(np.arange(len(ROWS)), weights)], grid=grid)
    np.testing.assert_allclose(call(ROWS, grid=grid, sample_weight=weights).average, copies.average)
    for bad in (weights[1:], -weights, 0 * weights):
        with pytest.raises(ValueError, match="weight"):
            call(ROWS, sample_weight=bad)


def test_sparse_rows_and_threads_change_no_bit():
    table = sparse.random_array((300, 6), density=0.5, format="csc", dtype=np.float32, random_state=0)
    model = ff.RandomForestRegressor(3, random_state=0).fit(table, RNG.random(300))
    dense = ff.partial_dependence(model, table.toarray(), [0, 3])
    assert np.array_equal(ff.partial_dependence(model.set_params(n_jobs=2), table, [0, 3]).individual, dense.individual)


def test_a_plot_is_in_the_users_own_names():
    model = ff.RandomForestClassifier(3).fit(X, TARGETS["label"])
    result = ff.partial_dependence(model, X, "grade")
    ax = result.plot()
    assert [text.get_text() for text in ax.get_xticklabels()] == ["S", "M", "L"]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["high", "low", "mid"]
    ax = result.plot(output="low", n_curves=7)
    assert ax.get_ylabel() == "share of low" and len(ax.lines) == 8
    assert np.array_equal(ax.lines[-1].get_ydata(), result.average[:, 1])
    with pytest.raises(ValueError, match="output must be one of"):
        result.plot(output="top")


@pytest.mark.parametrize(
    ("features", "grid", "message"),
    [
        ("color", None, "names 'color'"),
        ([0, 1, 2], None, "one column or two"),
        ([], None, "one column or two"),
        (["size", 0], None, "twice"),
        ("colour", ["red", "mauve"], "'mauve' for the column 'colour'"),
        ("size", ["big"], "grid does not suit"),
        ("size", [np.inf], "infinity"),
        ("size", [], "no value"),
        ("size", 1, "count of 2 or more"),
        ("size", {"gap": 3}, "not among features"),
        (["size", "gap"], [1, 2, 3], "an entry for each"),
    ],
)
def test_refusals(forest, features, grid, message):
    with pytest.raises(ValueError, match=message):
        ff.partial_dependence(forest, ROWS, features, grid=grid)


@pytest.mark.parametrize("features", [[0], [0, 1]])
@pytest.mark.parametrize("outlier", [1e15, -1e9])
def test_a_huge_target_leaves_the_other_points_exact(outlier, features):
    rows = np.random.RandomState(0).uniform(size=(200, 3))
    y = np.where(rows[:, 0] == rows[:, 0].min(), outlier, rows.sum(axis=1))
    forest, grid = ff.RandomForestRegressor(10, random_state=0).fit(rows, y), np.linspace(0, 1, 7)
    found = ff.partial_dependence(forest, rows, features, grid=dict.fromkeys(features, grid)).individual
    for point in np.ndindex(found.shape[1:]):
        changed = rows.copy()
        changed[:, features] = grid[list(point)]
        np.testing.assert_allclose(found[:, *point], forest.predict(changed), rtol=1e-11)


def test_a_grid_of_times_is_read_in_the_zone_of_the_fit():
    rows = pd.DataFrame({"when": pd.date_range("2024-06-01", periods=24, freq="h", tz="Asia/Tokyo")})
    tree = ff.DecisionTreeRegressor().fit(rows, np.arange(24))
    assert ff.partial_dependence(tree, rows, "when", grid=["2024-06-01 05:00"]).average.tolist() == [5]
    whole = ff.partial_dependence(tree, rows, "when")
    assert list(whole.to_frame().index) == list(rows["when"])
    assert ff.partial_dependence(tree, rows, "when", grid=whole.grid).average.tolist() == list(range(24))
