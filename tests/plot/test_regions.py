import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib import pyplot
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastforest as ff
from tests.drawn_models import SIZES, make_table, ordered_model

X = np.random.default_rng(0).integers(0, 8, (60, 2)).astype(float)
y = np.where(X[:, 0] > X[:, 1], "$\\frac$", "_under")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def region_under(ax, points):
    mesh = ax.collections[0]
    corners = mesh.get_coordinates()
    columns, rows = np.searchsorted(corners[0, :, 0], points[:, 0]), np.searchsorted(corners[:, 0, 1], points[:, 1])
    return np.asarray(mesh.get_array())[rows - 1, columns - 1]


def drawn_rows(ax):
    """Each row's place, of a plot in which all are test rows."""
    return np.asarray(ax.collections[-1].get_offsets())


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize(
    "model",
    [
        ff.DecisionTreeClassifier(),
        ff.RandomForestClassifier(n_estimators=5, max_depth=2, random_state=0),
        make_pipeline(StandardScaler(), ff.DecisionTreeClassifier(max_depth=2)),
    ],
)
def test_each_cell_has_the_prediction_at_its_centre(model):
    ax = pyplot.subplots()[1]
    assert ff.plot_decision_regions(model.fit(X, y), X, y, resolution=40, ax=ax) is ax
    corners = np.asarray(ax.collections[0].get_coordinates())
    centres = (corners[1:, 1:] / 2 + corners[:-1, :-1] / 2).reshape(-1, 2)
    np.testing.assert_array_equal(model.classes_[region_under(ax, centres)], model.predict(centres))
    np.testing.assert_array_equal(ax.collections[2].get_offsets(), X[y == "_under"])
    ax.figure.canvas.draw()
    assert legend_of(ax) == ["$\\frac$", "_under"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("columns", [["colour", "size"], ["day", "flag"], ["pause", "town"], ["stamp", "colour"]])
def test_rows_of_any_kind_lie_in_their_own_region(convert, columns):
    table, labels, _ = make_table(0)
    table = table.assign(size=table["size"].round(), day=table["day"].dt.floor("D"), pause=table["wait"] * 10**12)
    table = convert(table[columns])
    model = ff.DecisionTreeClassifier(random_state=0).fit(table, labels)
    ax = ff.plot_decision_regions(model, table, labels, test_idx=slice(None), resolution=80)
    np.testing.assert_array_equal(model.classes_[region_under(ax, drawn_rows(ax))], model.predict(table))
    assert [ax.get_xlabel().removesuffix(" (hours)").removesuffix(" (minutes)"), ax.get_ylabel()] == columns
    has_band = "missing" in [label.get_text() for label in ax.get_xticklabels(minor=True)]
    assert has_band == (columns[0] in ("colour", "day"))


@pytest.mark.filterwarnings("ignore:.*C4.5")
@pytest.mark.parametrize("name", ["ID3Classifier", "C45Classifier"])
def test_textbook_trees_on_lists_with_new_levels_and_classes(name):
    rows, labels = [["a", 1], ["b", 2], ["b", 1], ["a", 2]] * 3, [5, 7, 7, 5] * 3
    model = getattr(ff, name)().fit(rows, labels)
    rows, labels = [*rows, ["new", 1]], [*labels, 0]
    ax = ff.plot_decision_regions(model, rows, labels, test_idx=range(13), class_names=["five", "seven"])
    np.testing.assert_array_equal(model.classes_[region_under(ax, drawn_rows(ax))], model.predict(rows))
    assert [label.get_text() for label in ax.get_xticklabels()] == ["a", "b", "new"]
    assert legend_of(ax) == ["five", "seven", "0", "test rows"]


@pytest.mark.parametrize("codes", [[1.0, 1.5, None], [2**60, 2**60 + 1, None]])
def test_numbers_as_levels(codes):
    table = pl.DataFrame({"code": codes, "constant": [1, 1, 1]})
    model = ff.DecisionTreeClassifier(categorical_features=["code"]).fit(table, [0, 1, 2])
    ax = ff.plot_decision_regions(model, table, [0, 1, 2], test_idx=range(3), resolution=2)
    assert region_under(ax, drawn_rows(ax)).tolist() == [0, 1, 2]


def test_an_ordered_column_keeps_its_order_although_x_declares_none():
    model, rows = ordered_model()
    ax = ff.plot_decision_regions(model, rows.assign(x=rows["x"].round()), rows["x"], test_idx=slice(None))
    assert [label.get_text() for label in ax.get_xticklabels()] == [*SIZES, "elsewhere"]
    np.testing.assert_array_equal(region_under(ax, drawn_rows(ax)), model.predict(rows.assign(x=rows["x"].round())))


def test_one_output_of_a_regressor_on_sparse_rows():
    targets = np.c_[X.sum(axis=1), X.prod(axis=1)]
    model = ff.DecisionTreeRegressor().fit(X, targets)
    ax = ff.plot_decision_regions(model, sparse.csr_array(X), targets, output=1, feature_names=["p", "q"])
    np.testing.assert_allclose(region_under(ax, X), targets[:, 1])
    assert ax.get_ylabel() == "q" and len(ax.figure.axes) == 2


@pytest.mark.parametrize("test_idx", [[57, 58, -1], range(57, 60), slice(57, None), np.arange(60) > 56])
def test_test_rows_are_circled(test_idx):
    ax = ff.plot_decision_regions(ff.DecisionTreeClassifier().fit(X, y), X, y, test_idx=test_idx, resolution=5)
    np.testing.assert_array_equal(drawn_rows(ax), X[57:])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"test_idx": [60]}, "test_idx"),
        ({"test_idx": [True]}, "test_idx"),
        ({"y": y[1:]}, "y has 59"),
        ({"X": np.c_[X, X]}, "4 features"),
        ({"X": X * [1, np.nan]}, "only missing values"),
        ({"X": X + [0, np.inf]}, "infinity"),
        ({"output": 1}, "output"),
        ({"resolution": 10**6}, "resolution"),
    ],
)
def test_wrong_input_is_named_and_leaves_no_figure(change, message):
    with pytest.raises(ValueError, match=message):
        ff.plot_decision_regions(ff.DecisionTreeClassifier().fit(X, y), **{"X": X, "y": y} | change)
    assert not pyplot.get_fignums()


def test_the_model_must_have_two_features():
    with pytest.raises(ValueError, match="two features, but this one has 4"):
        ff.plot_decision_regions(ff.DecisionTreeClassifier().fit(np.c_[X, X], y), X, y)


def test_times_with_a_zone_are_coloured_at_their_own_instants():
    times = pd.Series(pd.date_range("2024-06-01", periods=24, freq="h", tz="Asia/Tokyo"))
    colours = []
    for column in (times, times.dt.tz_convert("UTC"), times.dt.tz_convert(None)):
        rows, y = pd.DataFrame({"when": column, "size": 1.0}), np.arange(24) >= 12
        ax = ff.plot_decision_regions(ff.DecisionTreeClassifier().fit(rows, y), rows, y, resolution=20)
        colours.append(ax.collections[0].get_array().tolist())
    assert colours[0] == colours[1] == colours[2] and np.mean(colours[0]) == 0.5
