"""Dicts as rows, and the quick path for a few rows against the general one."""

import collections
import datetime as dt
import json
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from fastforest import DecisionTreeClassifier
from fastforest.data.schema import learn_schema
from tests.data.test_conversions import LARGE, random_frame

FRAME = pd.DataFrame({"age": [30, 40], "city": ["Oslo", "Lima"], "day": pd.to_datetime(["1970-01-01", "1970-01-02"])})
SCHEMA = learn_schema(FRAME)[0]
RECORD = json.loads('{"note": [1], "day": "1970-01-02", "city": "Oslo", "age": null}')


@pytest.mark.parametrize("n_rows", [1, 2, 50])
def test_keys_match_by_name_and_others_are_ignored(n_rows):
    for record in (RECORD, collections.OrderedDict(RECORD)):
        assert_array_equal(SCHEMA.encode(record), [[nan, 1, 86_400e6]])
        assert_array_equal(SCHEMA.encode([record] * n_rows), [[nan, 1, 86_400e6]] * n_rows)


def test_unnamed_columns_go_by_the_names_that_rules_show():
    assert learn_schema(np.eye(2))[0].encode({"x1": 5, "x0": 4}).tolist() == [[4, 5]]


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ({"age": 1, "City": "Oslo", "day": None}, ValueError, "Row 0 of X lacks the key 'city', though it has 'City'"),
        ([RECORD, {"city": "Oslo"}], ValueError, "Row 1 of X lacks the keys 'age', 'day'"),
        (collections.defaultdict(int, age=1, day=None), ValueError, "lacks the key 'city'"),
        ([RECORD, [1, 2, 3]], TypeError, "row 1 is"),
        (RECORD | {"age": [1]}, TypeError, r"'age'.*list, \[1\] in row 0"),
        (RECORD | {"city": {"a": 1}}, TypeError, "'city'.*dict"),
        (RECORD | {"city": (1, 2)}, TypeError, "'city'.*tuple"),
        (RECORD | {"age": 10**400}, ValueError, "'age'.*too large"),
        (FRAME.to_dict("list"), TypeError, r"A dict is one row.*pd.DataFrame\(X\)"),
        ([], ValueError, "no rows"),
    ],
)
def test_bad_records(X, error, message):
    with pytest.raises(error, match=message):
        SCHEMA.encode(X)


def test_a_fit_takes_records():
    records = FRAME.to_dict("records")
    schema, matrix = learn_schema([records[0], dict(reversed(records[1].items()))])
    assert schema == SCHEMA
    assert_array_equal(matrix, SCHEMA.encode(FRAME))
    with pytest.raises(ValueError, match="Row 0 of X lacks the key 'extra'"):
        learn_schema([records[0], records[1] | {"extra": 1}])
    with pytest.raises(TypeError, match="must be strings"):
        learn_schema([{0: 1}])


@pytest.mark.parametrize("build", [pd.DataFrame, pl.from_pandas, pa.table, lambda frame: frame.to_records(False)])
@pytest.mark.parametrize("frame", [FRAME[["city", "age", "day"]], FRAME.assign(select=1)])
def test_the_remedy_for_other_columns_works(build, frame):
    X, model = build(frame), collections.namedtuple("Model", "feature_names_in_")(SCHEMA.names)
    with pytest.raises(ValueError, match="feature names should match") as caught:
        SCHEMA.encode(X)
    remedy = str(caught.value).splitlines()[-1].removeprefix("Pass ").removesuffix(".")
    assert_array_equal(SCHEMA.encode(eval(remedy, {"X": X, "model": model})), SCHEMA.encode(FRAME))


def outcome(encode, X):
    """The numbers and the warnings of an encoding, or its error."""
    warned = []
    try:
        return repr(encode(X, "the model", warned.append).tolist()), list(map(str, warned))
    except (TypeError, ValueError) as error:
        return repr(error)


def assert_paths_agree(schema, X):
    assert outcome(schema._encoder.encode, X) == outcome(schema._encoder.encode_by_columns, X), X


CELLS = [
    *(None, nan, float("nan"), pd.NA, pd.NaT, np.float32("nan"), "", "nan", np.inf, "inf", 10**400, 1j, [1], (1,)),
    *(0, 1, True, 4, 4.0, np.int8(4), np.float32(3.5), Decimal("3.5"), 42, 10115, LARGE, float(LARGE), str(LARGE)),
    *("4", "5more", "true", "M", np.str_("M"), b"M", "new", "1.2.3", "2024-01-31", "01:02:00", "(0.0, 5.0]"),
    *(dt.date(2024, 1, 31), pd.Timestamp("2020-02-29"), np.datetime64("2020-02-29"), dt.time(1, 2), dt.timedelta(1)),
    *(pd.Interval(0, 5), pd.Period("2020-02-29")),
]


@pytest.mark.parametrize("all_categorical", [False, True])
def test_any_cell_in_any_column_takes_both_paths_alike(all_categorical):
    frame = random_frame(np.random.default_rng(0)).assign(mixed=[4, "M"] * 20, empty=nan, words=["a", "b"] * 20)
    for name in frame:
        schema = learn_schema(frame[[name]], all_categorical=all_categorical)[0]
        for cell in CELLS:
            assert_paths_agree(schema, {name: cell})


def test_short_frames_take_both_paths_alike():
    rng = np.random.default_rng(0)
    frame = random_frame(rng).assign(
        narrow=np.float32(0.1),
        yes=pd.Categorical([True, None] * 20),
        no=False,
        exact=pd.to_datetime([1, 1501] * 20),
        month=pd.period_range("2020-01", periods=40, freq="M"),
        code=[LARGE, LARGE - 1] * 20,
        masked=pd.array([1.5, None] * 20, "Float32"),
        masked_code=pd.array([LARGE - 1, None] * 20, "Int64"),
        masked_flag=pd.array([True, None] * 20, "boolean"),
        zoned=pd.to_datetime([1, None] * 20, utc=True).tz_convert("Asia/Tokyo"),
        waits=pd.to_timedelta([1501, None] * 20),
        days=pd.Categorical(pd.to_datetime([1501, None] * 20)),
        mostly_zero=pd.arrays.SparseArray([0, 2.5] * 20),
        arrow_text=pd.array(["a", None] * 20, pd.ArrowDtype(pa.string())),
        arrow_time=pd.array([1501, None] * 20, pd.ArrowDtype(pa.timestamp("ns"))),
        arrow_narrow=pd.array([0.1, None] * 20, pd.ArrowDtype(pa.float32())),
    )
    n_quick = 0
    for _ in range(250):
        part = frame[rng.choice(frame.columns, rng.choice([1, 2, 2, 3, 8]), replace=False)]
        marked = [name for name in part if name == "code" or rng.random() < 0.2]
        schema = learn_schema(part, categorical_features=marked, warn=None)[0]
        rows = part.iloc[rng.choice(40, rng.integers(1, 10))]
        dense = rows.astype({"mostly_zero": float}) if "mostly_zero" in rows else rows
        for X in (rows, pl.from_pandas(dense), rows.to_dict("records")):
            assert_paths_agree(schema, X)
            n_quick += schema._encoder._row_encoder().encode(X) is not None
    assert n_quick > 600


def test_threads_share_a_schema_from_its_first_use():
    frame = random_frame(np.random.default_rng(0))
    schema, matrix = learn_schema(frame)
    records = [record | {"doors": 4} for record in frame.to_dict("records")]
    matrix[:, frame.columns.get_loc("doors")] = 1
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            for _ in range(10):
                fresh = pickle.loads(pickle.dumps(schema))
                assert_array_equal(np.vstack(list(pool.map(fresh.encode, records))), matrix)
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
@pytest.mark.parametrize("cells", [["Oslo", None, "4.0", "", "Rome"], [" Oslo", " Lima", "4"], ["Oslo", "1.0"]])
@pytest.mark.parametrize("n_repeats", [10, 500])
def test_short_and_long_polars_columns_are_read_as_pandas_columns_are(dtype, cells, n_repeats):
    frame = pd.DataFrame({"c": cells * n_repeats})
    for fitted in (["Oslo", "Lima", "4", "1", "01"], [1.5, 2.5]):
        encode = learn_schema(pd.DataFrame({"c": fitted}))[0]._encoder.encode
        assert outcome(encode, pl.from_pandas(frame).cast(dtype)) == outcome(encode, frame)


def test_a_row_that_is_a_series_is_refused_with_the_remedy():
    frame = pd.DataFrame({"size": [1, 2], "colour": ["red", "green"]})
    with pytest.raises(ValueError, match=r"one row is a dict, or frame.iloc\[\[i\]\]"):
        learn_schema(frame)[0].encode(frame.iloc[0])


@pytest.mark.parametrize("other", [[0.5, 0.5], ["a", "a"]], ids=["numbers", "text"])
def test_one_row_of_a_frame_keeps_levels_that_float64_would_merge(other):
    X = pd.DataFrame({"key": [2**60, 2**60 + 1], "other": other})
    tree = DecisionTreeClassifier(categorical_features=["key"]).fit(X, [0, 1])
    assert [tree.predict(X.iloc[[row]])[0] for row in (0, 1)] == [0, 1]
