"""The warnings for a table that looks misread, and their silence for one that does not."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.pipeline import make_pipeline

from fastforest import ID3Classifier, IdColumnWarning, ReadAsTextWarning, TableWarning, UnseenLevelsWarning
from fastforest.data.schema import learn_schema

pytestmark = pytest.mark.filterwarnings("error")

DECIMALS = [f"{x:.3f}" for x in np.random.default_rng(0).normal(size=600)]
DATES = pd.date_range("2020-01-01", periods=40)
IDS = [f"u{i}" for i in range(100)]


def tables(values):
    yield from (pd.DataFrame({"c": values}), pd.DataFrame({"c": values}, dtype=object), [{"c": v} for v in values])
    if len(set(map(type, values))) == 1:
        yield from (pl.DataFrame({"c": values}), pa.table({"c": values}))


@pytest.mark.parametrize(
    ("values", "category", "message"),
    [
        ([*DECIMALS, " "], ReadAsTextWarning, r"numbers as text, because of the cell ' '.*na_values=\[' '\]"),
        ([*DECIMALS, "1.2.3", "broken"], ReadAsTextWarning, "cells such as '1.2.3'"),
        ([*map(float, DECIMALS), "?"], ReadAsTextWarning, r"the cell '\?'"),
        (DECIMALS, ReadAsTextWarning, "numbers as text, such as '.*to_numeric"),
        ([*map(str, range(18, 80))] * 5, ReadAsTextWarning, "such as '18'"),
        (["1", "2", "3", "4", "?"] * 20, ReadAsTextWarning, r"the cell '\?'"),
        ([text.replace(".", ",") for text in DECIMALS], ReadAsTextWarning, "such as '-0,.*decimal="),
        ([f"${x:,}" for x in range(990, 1030)], ReadAsTextWarning, r"such as '\$1,000'.*thousands="),
        ([f"{x}%" for x in range(40)] * 3, ReadAsTextWarning, "such as '0%'"),
        (DATES.strftime("%Y-%m-%d").tolist() * 3, ReadAsTextWarning, "dates.*'2020-01-01'.*to_datetime"),
        ([*DATES.strftime("%d/%m/%Y %H:%M"), "soon"], ReadAsTextWarning, "'01/01/2020 00:00', and also 'soon'"),
        (DATES.strftime("%b %d, %Y").tolist(), ReadAsTextWarning, "dates"),
        (DATES.strftime("20%d %b").tolist(), ReadAsTextWarning, "dates.*'2001 Feb'"),
        (IDS, IdColumnWarning, "an id or a name: its 100 values have 100 different levels, such as 'u0'.*drop it"),
        ([*IDS, "u0", *[None] * 200], IdColumnWarning, "its 101 values"),
        ([f"{i:05}" for i in range(100)], IdColumnWarning, "'00000'"),
    ],
)
def test_a_fit_warns_once_and_categorical_features_silences_it(values, category, message):
    for X in tables(values):
        with pytest.warns(category, match=f"Column 'c'.*{message}") as caught:
            learn_schema(X)
        assert len(caught) == 1
        learn_schema(X, categorical_features="c")
        learn_schema(X, warn=None)


@pytest.mark.parametrize(("values", "category"), [([*DECIMALS, " "], ReadAsTextWarning), (IDS, IdColumnWarning)])
def test_a_categorical_dtype_does_not_hide_a_misreading(values, category):
    with pytest.warns(category):
        learn_schema(pd.DataFrame({"c": values}, dtype="category"))


@pytest.mark.parametrize(
    "values",
    [
        ["2", "4", "5more"] * 50,
        ["1", "2", "3", "4", "5"] * 50,
        [f"{low}-{low + 4}" for low in range(10, 60, 5)] * 9,
        [f"{i:05}" for i in range(0, 9000, 100)] * 3,
        [str(i) for i in range(10115, 10215)] * 3,
        [f"1.{i}.0" for i in range(30)] * 3,
        [f"{i}A" for i in range(30)] * 3,
        IDS[:20],
        IDS * 2,
        list(range(100)),
    ],
)
def test_ordinary_levels_are_not_doubted(values):
    for X in tables(values):
        assert len(learn_schema(X)[1]) == len(values)


def test_clean_public_tables_raise_no_warning(shared_data):
    for path in sorted(shared_data.rglob("*.parquet")):
        frame = pd.read_parquet(path).iloc[:40_000, :100]
        train = np.random.default_rng(0).random(len(frame)) < 0.8
        for X in (frame, frame.astype(dict.fromkeys(frame.select_dtypes("category"), "str"))):
            assert len(learn_schema(X[train])[0].encode(X[~train])) == np.count_nonzero(~train)


def test_a_batch_of_mostly_unseen_levels_warns_with_an_example_of_each():
    schema = learn_schema(pd.DataFrame({"c": [" Federal", " Private", " State", "0"]}))[0]
    for values, message in [
        (["Private"] * 20, "20 of 20 rows, such as 'Private', where the fit had ' Private'.*Strip"),
        (["0"] * 20 + ["private", "state"], "2 of 22 rows, such as 'private', where the fit had ' Private'"),
        (["new"] * 6 + ["0"] * 4 + [None] * 30, "6 of 10 rows, such as 'new', where the fit had ' Federal'"),
    ]:
        for X in tables(values):
            with pytest.warns(UnseenLevelsWarning, match=f"Column 'c'.*{message}"):
                schema.encode(X)
            schema.encode(X, warn=None)
    for values in (["new"], [7], ["new"] * 9, ["0"] * 20 + ["a", "b", "c"], [None] * 20, [""] * 20):
        for X in tables(values):
            assert np.isnan(schema.encode(X)[-1, 0])


def test_codes_in_place_of_words_warn_even_in_one_row():
    schema = learn_schema(pd.DataFrame({"c": ["a", "b"]}))[0]
    for X in tables([1]):
        with pytest.warns(UnseenLevelsWarning, match="held text at fit, such as 'a', but now holds numbers, such as 1"):
            schema.encode(X)


def test_many_columns_share_one_short_warning():
    collected = []
    learn_schema(np.tile(np.array(IDS)[:, None], 25), warn=collected.append)
    (lines,) = (str(warning).splitlines() for warning in collected)
    assert len(lines) == 11 and "'x9'" in lines[9] and "15 more columns" in lines[10]


def test_a_warning_points_at_the_line_of_the_user():
    X, y = pd.DataFrame({"c": IDS}), np.arange(100) % 2
    with warnings.catch_warnings(record=True, action="always") as caught:
        make_pipeline(ID3Classifier()).fit(X, y).predict(X + "!")
    assert [(each.category, each.filename) for each in caught if issubclass(each.category, TableWarning)] == [
        (IdColumnWarning, __file__),
        (UnseenLevelsWarning, __file__),
    ]
