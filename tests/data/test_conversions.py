"""A value means the same, whichever library, dtype or file it came through."""

import datetime as dt
import io
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from fastforest.data.schema import Schema, combine_schemas, learn_schema

pytestmark = pytest.mark.filterwarnings("error")

DAY = 86_400e6
LARGE = 2**53 + 1


def one(values):
    return pd.DataFrame({"c": values})


def learn(values, **options):
    return learn_schema(one(values), warn=None, **options)[0]


def forms(cell):
    """One cell in every sort of table."""
    yield from ({"c": cell}, [{"c": cell}] * 12, one([cell]), one([cell] * 12), one(pd.Categorical([cell] * 12)))
    yield one(pd.Series([cell] * 12, dtype=object))
    yield from (pl.DataFrame({"c": [cell]}), pl.DataFrame({"c": [cell] * 12}), pa.table({"c": [cell]}))


@pytest.mark.parametrize(
    ("levels", "cells", "level"),
    [
        (["2", "4", "5more"], [4, 4.0, "4", "4.0", " 4", "04", Decimal(4), b"4"], "4"),
        (["2", "4", "5more"], [6, "6", 4.5, "four", ""], None),
        ([1, 1, "2", "x"], [2, 2.0], "2"),
        ([1, 1, "2", "x"], ["1", "1.0"], 1),
        ([9, "9"], [9, 9.0], 9),
        ([9, "9"], ["9"], "9"),
        (["007", "7"], ["007"], "007"),
        (["007", "x"], [7, "7"], "007"),
        (["True", "False", "1", "?"], [True, "true", "TRUE"], "True"),
        (["True", "False", "1", "?"], [1, "1.0"], "1"),
        (["0.1", "1e-05", "x"], [0.1, np.float32(0.1)], "0.1"),
        (["0.1", "1e-05", "x"], [1e-5, "0.00001"], "1e-05"),
        (["00e1", "00e2"], ["00e3"], None),
        (["inf", "x"], [np.inf], "inf"),
        ([str(LARGE), str(LARGE - 1), "x"], [LARGE], str(LARGE)),
        ([str(LARGE), "x"], [float(LARGE)], str(LARGE)),
        ([str(LARGE), "x"], [LARGE - 1], None),
        (["2024-01-31", "x"], [dt.date(2024, 1, 31), dt.datetime(2024, 1, 31), "2024-01-31T00:00Z"], "2024-01-31"),
        (["10:30", "x"], [dt.time(10, 30), "10:30:00"], "10:30"),
        (["(0, 5]", "[0, 5)"], ["(0.0, 5.0]"], "(0, 5]"),
        (pd.Categorical([10, 30]), ["30", "30.0", 30.0], 30),
        (pd.Categorical([True, False]), ["true", 1], True),
        (pd.Categorical(np.float32([0.1, 0.2])), [0.1, "0.1"], float(np.float32(0.1))),
        (pd.Categorical([LARGE, LARGE - 1]), [LARGE, str(LARGE)], LARGE),
        (pd.Categorical(pd.to_datetime(["1970-01-02"])), ["1970-01-02", dt.date(1970, 1, 2)], DAY),
    ],
)
def test_a_cell_finds_the_level_of_the_fit(levels, cells, level):
    schema = learn(levels)
    expected = nan if level is None else schema.categories[0].index(level)
    for cell in cells:
        for X in forms(cell):
            assert_array_equal(schema.encode(X, warn=None), expected, err_msg=repr(X))


@pytest.mark.parametrize(
    ("fitted", "cells", "number"),
    [
        ([1.5], ["4", " 4.0 ", "+4e0", b"4", Decimal(4)], 4),
        ([1.5], ["", " ", "nan", "NaN", "?", "N/A"], nan),
        ([True], ["True", "true", "1"], 1),
        ([dt.date(2020, 1, 1)], ["1970-01-02", "1970-01-02T00:00:00.000000+0000"], DAY),
        ([dt.datetime(2020, 1, 1, tzinfo=dt.UTC)], ["1970-01-02", "1970-01-02 09:00+09:00"], DAY),
        ([dt.date(2020, 1, 1)], ["1970-02"], 31 * DAY),
        ([dt.date(2020, 1, 1)], ["1970-01-01T00:00:00.0000015Z"], 1.5),
        ([dt.timedelta(1)], ["1 days 12:00:00", "1 day, 12:00:00", "P1DT12H", "PT129600S", "36:00:00"], 1.5 * DAY),
        ([dt.timedelta(1)], ["-1 days +23:59:58.500000", "P-1DT23H59M58.5S", "-PT1.5S"], -1.5e6),
    ],
)
def test_text_finds_a_number_or_a_time(fitted, cells, number):
    schema = learn(fitted)
    for cell in cells:
        for X in forms(cell):
            assert_array_equal(schema.encode(X), number, err_msg=repr(X))


@pytest.mark.parametrize(
    ("fitted", "good", "bad", "remedy"),
    [
        ([1.5], "1", "1.2.3", "to_numeric"),
        ([1.5], "1", "1,234", "to_numeric"),
        ([1.5], "1", "1_000", "to_numeric"),
        ([1.5], "1", "broken", "to_numeric"),
        (pd.Categorical([1, 2]), "1", "x", "to_numeric"),
        ([dt.date(2020, 1, 1)], "2020-01-01", "01/02/2024", "ISO 8601"),
        ([dt.date(2020, 1, 1)], "2020-01-01", "2024-02-30", "ISO 8601"),
        ([dt.date(2020, 1, 1)], None, 20240101, "ISO 8601"),
        ([dt.timedelta(1)], "P1D", "P1M", "to_timedelta"),
        (["007", "7", "8"], 8, 7, "dtype=str"),
        (["007", "7", "8"], "7", "07", "dtype=str"),
        (pd.Categorical([LARGE, LARGE - 1]), 1.0, float(LARGE), "dtype=str"),
    ],
)
def test_an_error_names_the_column_the_cell_and_the_remedy(fitted, good, bad, remedy):
    schema, cells = learn(fitted), [good, good, bad]
    tables = one(cells), one(pd.Series(cells, dtype=object)), pl.DataFrame({"c": cells}), pa.table({"c": cells})
    for X in (*tables, [{"c": cell} for cell in cells]):
        with pytest.raises(ValueError, match=f"Column 'c'.*{bad}.* in row 2.*{remedy}"):
            schema.encode(X)


def test_a_declared_level_that_no_row_has_is_not_refused():
    assert learn([1.5]).encode(one(pd.Categorical(["2"] * 12, ["x", "2"]))).tolist() == [[2]] * 12


def test_a_uuid_is_the_same_as_its_bytes():
    X = one([uuid.UUID(int=1), uuid.UUID(int=2**127)])
    for fitted, given in [(X, pl.from_pandas(X)), (pl.from_pandas(X), X)]:
        assert learn_schema(fitted)[0].encode(given).tolist() == [[0], [1]]


def test_partitions_that_a_reader_typed_apart_share_their_levels():
    numbers, text = learn([2, 4], categorical_features="c"), learn(["2", "4", "5more"])
    assert combine_schemas([numbers, text], same_table=True) == text
    merged = combine_schemas([numbers, text]).categories[0]
    assert merged == (2, 4, "2", "4", "5more")
    assert numbers.find_codes(0, merged).tolist() == [0, 1, 0, 1, -1]
    assert text.find_codes(0, merged).tolist() == [0, 1, 0, 1, 2]


MONTHS = pd.period_range("2020-01", periods=2, freq="M")
QUARTERS = pd.period_range("2020-01", periods=2, freq="Q")


@pytest.mark.parametrize(
    "values",
    [
        pd.cut([1, 7], [0, 5, 10]),
        pd.cut([1, 7], [0, 5.5, np.inf], right=False),
        pd.cut(MONTHS.to_timestamp(), pd.to_datetime(["2019-01-01", "2020-01-15", "2021-01-01"])),
        pd.arrays.IntervalArray.from_breaks([0, 1, 2]),
        MONTHS,
        QUARTERS,
        pd.Categorical(QUARTERS),
    ],
)
def test_intervals_and_periods_in_every_library(values):
    X = one(values)
    schema, matrix = learn_schema(X)
    assert matrix[0, 0] < matrix[1, 0]
    for other in (X, pa.table(X), pl.from_pandas(X)):
        assert_array_equal(schema.encode(other), matrix)
        assert_array_equal(schema.encode(other[1:]), matrix[1:])
    assert learn_schema(pa.table(X))[0] == schema


def test_schemas_of_the_first_release_read_arrow_extensions_as_they_did():
    pairs = Schema("t", ["c"], {0: ["{'left': 0, 'right': 5}", "{'left': 5, 'right': 10}"]})
    assert pairs.encode(pa.table(one(pd.cut([7, 1], [0, 5, 10])))).tolist() == [[1], [0]]
    assert Schema("n", ["c"]).encode(pa.table(one(MONTHS))).tolist() == [[600], [601]]


def dictionary_column(*dictionaries, ordered=False):
    chunks = [
        pa.DictionaryArray.from_arrays(pa.array([*range(len(levels)), None], pa.int8()), levels, ordered=ordered)
        for levels in dictionaries
    ]
    return pa.table({"c": pa.chunked_array(chunks)})


def test_chunks_may_hold_more_levels_than_their_indices_can():
    X = dictionary_column([f"a{i}" for i in range(100)], [f"b{i}" for i in range(100)])
    for table in (X, X.to_pandas(types_mapper=pd.ArrowDtype)):
        schema, matrix = learn_schema(table, categorical_features="c")
        assert schema.n_levels[0] == 200
        assert_array_equal(matrix[:, 0], [*range(100), nan, *range(100, 200), nan])
        assert_array_equal(schema.encode(table), matrix)


def test_chunks_declare_an_order_only_if_they_agree():
    schema, matrix = learn_schema(dictionary_column(["S", "L"], ["S", "M", "L"], ordered=True), keep_order=True)
    assert schema.is_ordered(0) and schema.levels(0) == ("S", "M", "L")
    assert_array_equal(matrix[:, 0], [0, 2, nan, 0, 1, 2, nan])
    assert not learn_schema(dictionary_column(["S", "L"], ["L", "S"], ordered=True), keep_order=True)[0].is_ordered(0)


def random_frame(rng, n_rows=40):
    def draw(*values):
        return rng.choice(np.array([*values, None], dtype=object), n_rows).tolist()

    return pd.DataFrame(
        {
            "row": np.arange(n_rows),
            "decimal": rng.normal(size=n_rows).round(2),
            "count": pd.array(draw(0, 3, 70_000), "Int64"),
            "flag": pd.array(draw(True, False), "boolean"),
            "doors": draw("2", "4", "5more"),
            "ticket": draw("0042", "1601", "3.5", "PC 17599", "-1"),
            "answer": draw("True", "False", "maybe"),
            "when": draw("2024-01-31", "2024-02-01", "never"),
            "zip": pd.Categorical(draw(10115, 80331)),
            "key": pd.Categorical(draw(LARGE, 2 * LARGE + 5)),
            "size": pd.Categorical(draw("S", "M", "L"), ["S", "M", "L"], ordered=True),
            "day": pd.to_datetime(draw("2020-02-29", "1969-07-20")),
            "moment": pd.to_datetime(draw(1_700_000_000_123, 5), unit="ms", utc=True).tz_convert("Asia/Tokyo"),
            "span": pd.to_timedelta(draw(-1.5, 90_000), unit="s"),
            "clock": draw(dt.time(1, 2), dt.time(23, 4, 5)),
            "band": pd.cut(rng.uniform(0, 10, n_rows), [0, 5, 10]).astype("interval"),
        }
    )


def read_back(frame):
    """The frame as each library reads it from CSV and from Parquet, and as records."""
    csv, parquet = frame.to_csv(index=False).encode(), frame.to_parquet(index=False)
    for options in ({}, {"dtype": str}, {"dtype": "category"}, {"dtype_backend": "pyarrow"}):
        yield pd.read_csv(io.BytesIO(csv), **options)
    for options in ({}, {"infer_schema": False}, {"try_parse_dates": True}):
        yield pl.read_csv(csv, **options)
    yield pyarrow.csv.read_csv(io.BytesIO(csv))
    yield from (read(io.BytesIO(parquet)) for read in (pd.read_parquet, pl.read_parquet, pyarrow.parquet.read_table))
    yield frame.to_dict("records")


@pytest.mark.parametrize("all_categorical", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_any_rows_read_back_by_any_library_are_encoded_alike(seed, all_categorical):
    rng = np.random.default_rng(seed)
    frame = random_frame(rng)
    schema, matrix = learn_schema(frame, all_categorical=all_categorical, keep_order=True)
    for size in (1, 1, 1, 1, 2, 3, 5, 40):
        rows = rng.choice(len(frame), size, replace=False)
        for X in read_back(frame.iloc[rows]):
            assert_array_equal(schema.encode(X), matrix[rows], err_msg=repr(X))


def test_a_fit_on_what_one_reader_gives_takes_what_any_other_gives():
    frame = random_frame(np.random.default_rng(0)).drop(columns="key")  # A float column cannot hold its levels.
    tables = list(read_back(frame))
    for fitted in tables:
        schema, matrix = learn_schema(fitted, warn=None)
        # Arrow reads an empty cell as the empty text, which is then a level and no longer a missing value.
        kept = [j for j in range(schema.n_features) if "" not in schema.levels(j)]
        for X in tables:
            assert_array_equal(schema.encode(X)[:, kept], matrix[:, kept], err_msg=repr(X))
