"""A table at predict is read as the fit's was, or is refused: spellings, zones, labels and Arrow's own columns."""

import datetime as dt
import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

import fastforest as ff
from fastforest.data.schema import learn_schema
from tests.data.test_conversions import forms, one
from tests.data.test_text_columns import ESTIMATORS, small

pytestmark = pytest.mark.filterwarnings("error", "ignore:ID3Classifier makes a branch")


def copies(model, folder):
    ff.save(model, folder / "model.ff")
    return model, ff.load(folder / "model.ff"), pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize(
    ("levels", "cells", "level"),
    [
        (["red", "blue"], ["Red", "red ", " RED\t"], "red"),
        ([" Private", "4"], ["Private", "private"], " Private"),
        (["Straße", "x"], ["STRASSE"], "Straße"),
        (["red", "Red"], ["Red", " Red"], "Red"),
        (["red", "Red"], ["RED"], None),
        (["red", "red "], [" red"], None),
        (["dark red", "x"], ["darkred"], None),
        (["red", 4], ["RED"], "red"),
        (pd.Categorical(["S", "M"], ["S", "M"], ordered=True), ["m"], "M"),
    ],
)
def test_a_level_is_found_across_case_and_outer_spaces(levels, cells, level):
    schema = learn_schema(one(levels))[0]
    for X in (X for cell in cells for X in forms(cell)):
        assert_array_equal(schema.encode(X, warn=None), nan if level is None else schema.levels(0).index(level))


def test_a_schema_of_an_earlier_release_matches_text_exactly():
    assert_array_equal(ff.Schema("t", ["c"], {0: ["red"]}).encode([{"c": "red"}, {"c": "Red"}]), [[0], [nan]])


@pytest.mark.parametrize("cell", [1, 1.0, True, dt.date(2020, 1, 1)])
def test_codes_for_words_are_refused_without_quoting_the_words(cell):
    schema = learn_schema(one(["secret", "hidden", "nan"]))[0]
    for X in forms(cell):
        with pytest.raises(ValueError, match="Column 'c'.*held text at fit.*not their codes") as caught:
            schema.encode(X)
        assert "secret" not in str(caught.value) and "hidden" not in str(caught.value)


# These clock times pass both changes of the clocks, but neither the hour that is skipped nor the one that comes twice.
CLOCK = pd.DatetimeIndex([f"2024-{day} {hour:02}:30" for day in ("03-31", "07-01", "10-27") for hour in (0, 1, 3, 14)])
BERLIN = CLOCK.tz_localize("Europe/Berlin")


def time_tables(times):
    X = one(times)
    yield from (X, X.astype(object), X.astype("category"), X.astype(str), pl.from_pandas(X), pa.table(X))
    yield pa.table(X).to_pandas(types_mapper=pd.ArrowDtype)
    yield [{"c": time} for time in times.to_pydatetime()]


@pytest.mark.parametrize("listed", [None, "c"])
def test_a_time_with_no_zone_is_read_in_the_zone_of_the_fit(listed):
    for fitted in (one(BERLIN), one(BERLIN).astype(object), pl.from_pandas(one(BERLIN)), pa.table(one(BERLIN))):
        schema, matrix = learn_schema(fitted, categorical_features=listed)
        assert schema.zones == {0: "Europe/Berlin"}
        for times in (CLOCK, BERLIN, BERLIN.tz_convert("Asia/Tokyo"), BERLIN.tz_convert("UTC")):
            for X in time_tables(times):
                assert_array_equal(schema.encode(X), matrix)
                assert_array_equal(schema.encode(X[3:5]), matrix[3:5])


def test_a_table_and_its_rows_agree_where_the_clocks_change():
    schema = learn_schema(one(BERLIN))[0]
    times = pd.to_datetime(["2024-03-31 02:30", "2024-10-27 02:30", None] * 4)
    assert_array_equal(schema.encode(one(times)), np.vstack([schema.encode({"c": time}) for time in times]))
    assert schema.format_value(0, schema.encode({"c": times[1]})[0, 0]) == "2024-10-27T00:30"


@pytest.mark.parametrize("listed", [None, "c"])
def test_a_zone_is_refused_after_a_fit_with_none_unless_it_is_utc(listed):
    schema, matrix = learn_schema(one(CLOCK), categorical_features=listed)
    for X, utc in zip(time_tables(BERLIN), time_tables(CLOCK.tz_localize("UTC")), strict=True):
        for rows in (slice(None), slice(1)):
            assert_array_equal(schema.encode(utc[rows]), matrix[rows])
            with pytest.raises(ValueError, match="Column 'c'.*no zone at fit.*tz_convert"):
                schema.encode(X[rows])


def test_several_offsets_name_no_zone():
    schema, matrix = learn_schema(one(BERLIN).astype(str))
    assert_array_equal(schema.encode(one(BERLIN)), matrix)
    for X in time_tables(CLOCK):
        with pytest.raises(ValueError, match="Column 'c'.*Give each time its zone"):
            schema.encode(X)
    with pytest.raises(ValueError, match="several zones, and some with no zone"):
        learn_schema(one([*map(str, BERLIN), "2024-01-01"]))
    assert np.ptp(learn_schema(one(["2024-01-01 10:00-03:30", "2024-01-01 10:00"]))[1]) == 0


def test_a_schema_that_does_not_know_its_zone_reads_as_in_utc():
    schema = ff.Schema("d", ["c"])
    assert_array_equal(schema.encode(one(BERLIN)), schema.encode(one(BERLIN.tz_convert(None))))


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_stored_model_keeps_its_zone_and_its_labels(kind, tmp_path):
    X, y = pd.DataFrame({2019: BERLIN, 2020: np.zeros(12)}), CLOCK.hour > 1
    fitted = small(kind).fit(X, y)
    for model in copies(fitted, tmp_path):
        assert_array_equal(model.predict(pd.DataFrame({2019: CLOCK, 2020: 0})), fitted.predict(X))
        with pytest.raises(ValueError, match="2020 stands where 2019 was"):
            model.predict(X[[2020, 2019]])


@pytest.mark.parametrize(
    "labels",
    [[2019, 2020, 2021], range(3), [0.5, 1.5, 2.5], CLOCK[:3], pd.MultiIndex.from_product([["a"], [1, 2, 3]])],
)
def test_labels_of_any_type_are_checked(labels):
    X = pd.DataFrame(np.eye(3), columns=labels)
    model = ff.DecisionTreeRegressor().fit(X, [0, 1, 2])
    assert not hasattr(model, "feature_names_in_")
    assert model.predict(X).tolist() == model.predict(X.to_numpy()).tolist() == [0, 1, 2]
    for other in (X.iloc[:, ::-1], X.iloc[:1, ::-1], X.set_axis([7, 8, 9], axis=1)):
        with pytest.raises(ValueError, match="column labels should match"):
            model.predict(other)


def test_labels_are_held_against_their_text():
    X = pd.DataFrame(np.eye(3), columns=[2019, 2020, 2021])
    text = pd.read_csv(io.StringIO(X.to_csv(index=False)))
    for fitted, given in [(X, text), (text, X), (X, X.rename(columns=float))]:
        model = ff.DecisionTreeRegressor().fit(fitted, [0, 1, 2])
        assert model.predict(given).tolist() == [0, 1, 2]
        with pytest.raises(ValueError, match="2021 stands where 2019 was"):
            model.predict(given.iloc[:, ::-1])


def test_forests_with_other_labels_or_zones_do_not_merge():
    X = pd.DataFrame({1: BERLIN, 2: CLOCK})
    for other, message in [(X.rename(columns={2: 3}), "labels"), (pd.DataFrame({1: CLOCK, 2: CLOCK}), "zone")]:
        with pytest.raises(ValueError, match=message):
            ff.merge([small(ff.RandomForestRegressor).fit(table, range(12)) for table in (X, other)])


def test_the_index_of_pandas_is_no_column():
    frame = pd.DataFrame({"x": np.arange(50.0)}).sample(frac=1, random_state=0)
    arrow, named = pa.table(frame), pa.table(frame.rename_axis("row"))
    assert arrow.num_columns == named.num_columns == 2
    for X in (arrow, named, arrow.to_batches()[0], pl.from_arrow(arrow)):
        schema, matrix = learn_schema(X)
        assert schema.names.tolist() == ["x"]
        assert_array_equal(schema.encode(X), matrix)
        assert_array_equal(schema.encode(frame), matrix)
    assert ff.Schema("nn", arrow.column_names).encode(arrow)[:, 1].tolist() == frame.index.tolist()


@pytest.mark.parametrize("values", [["b", None, "a"] * 4, ["1.5", "?", "2"] * 4])
def test_the_newer_types_of_arrow(values):
    expected, matrix = learn_schema(one(values))
    views = pa.array(values, pa.string_view())
    arrays = [views, pyarrow.compute.run_end_encode(values)]
    for array in arrays:
        for X in (pa.table({"c": array}), one(pd.arrays.ArrowExtensionArray(array))):
            assert learn_schema(X)[0] == expected
            assert_array_equal(expected.encode(X), matrix)
            assert_array_equal(expected.encode(X[:2]), matrix[:2])


def test_views_of_bytes_dictionaries_of_views_and_labels():
    views = pa.array(["b", "a"], pa.string_view())
    for array in (pa.array([b"b", b"a"], pa.binary_view()), pa.DictionaryArray.from_arrays([0, 1], views), views):
        for X in (pa.table({"c": array}), one(pd.arrays.ArrowExtensionArray(array))):
            for y in (views, pd.Series(pd.arrays.ArrowExtensionArray(views))):
                assert ff.DecisionTreeClassifier().fit(X, y).predict(X).tolist() == ["b", "a"]


@pytest.mark.parametrize("X", [[], (), one([]), pl.DataFrame({"c": []}), np.empty((0, 1))])
def test_no_rows_are_called_so(X):
    with pytest.raises(ValueError, match="no rows"):
        ff.DecisionTreeRegressor().fit(one([1, 2]), [1, 2]).predict(X)
