"""An imputer's values go into a table in its own library and dtypes, and no other cell changes."""

import datetime as dt
import io
import uuid
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import fastforest as ff

N_ROWS, BLANKS = 60, (4, 7)
KEY = [row % 2 for row in range(N_ROWS)]  # It gives away which of its two values a column has.
BERLIN = ZoneInfo("Europe/Berlin")
TIMES = dt.datetime(2024, 1, 5, 8, 30), dt.datetime(2024, 7, 5, 23, 0, 1)
ZONED = tuple(time.replace(tzinfo=BERLIN) for time in TIMES)
DATES, CLOCKS = tuple(time.date() for time in TIMES), tuple(time.time() for time in TIMES)
SPANS = dt.timedelta(days=-2, seconds=5), dt.timedelta(hours=30)
DECIMALS, WORDS, UUIDS = (
    (Decimal("0.10"), Decimal("-12.35")),
    ("red", "a longer word"),
    (uuid.UUID(int=1), uuid.UUID(int=2)),
)
INTERVALS, MONTHS = (pd.Interval(0, 5), pd.Interval(5, 9)), (pd.Period("2024-01"), pd.Period("2024-03"))
TEXTS = [
    ("1.50", "-22.25"),
    ("2024-01-05", "2024-07-05"),
    ("2024-01-05T08:30:00.250Z", "2024-07-05T23:00:01.000Z"),
    ("2024-01-05 08:30+01:00", "2024-07-05 23:00+01:00"),
    ("08:30", "23:05"),
    ("-2 days 00:00:05", "1 days 06:00:00"),
    ("-P2DT5S", "P1DT0S"),
    ("007", "12"),
]
OBJECTS = [(3, 2**40), (0.5, 2.0), (True, False), (b"a", b"\xff\x00"), (1, "a"), WORDS, DECIMALS, UUIDS, *TEXTS]
OBJECTS += [TIMES, ZONED, DATES, CLOCKS, SPANS]
PANDAS = [
    *(((0.5, 2.25), dtype) for dtype in ("float16", "float32", "float64", "Float32", "Sparse[float64]")),
    *(((3, 127), dtype) for dtype in ("Int8", "UInt64", "int32[pyarrow]", "category")),
    *((WORDS, dtype) for dtype in ("str", "string[python]", "category", pd.ArrowDtype(pa.string()))),
    (WORDS, pd.CategoricalDtype([*WORDS, "unused"], ordered=True)),
    ((True, False), "boolean"),
    *((TIMES, dtype) for dtype in ("M8[s]", "M8[ns]", "category")),
    (ZONED, "datetime64[ms, Europe/Berlin]"),
    (SPANS, "m8[ns]"),
    ((pd.Timedelta(10), pd.Timedelta(700)), "m8[ns]"),
    ((TIMES[0], dt.datetime.max), "M8[us]"),
    (MONTHS, "period[M]"),
    (INTERVALS, "category"),
    (INTERVALS, "interval[float64, right]"),
    (DECIMALS, pd.ArrowDtype(pa.decimal128(9, 3))),
    *((pair, object) for pair in [*OBJECTS, INTERVALS]),
]
POLARS = [
    *(((0.5, 2.25), dtype) for dtype in (pl.Float32, pl.Float64)),
    *(((3, 127), dtype) for dtype in (pl.Int8, pl.UInt64, pl.Int128)),
    *((WORDS, dtype) for dtype in (pl.String, pl.Categorical, pl.Enum([*WORDS, "unused"]))),
    *[((True, False), pl.Boolean), ((b"a", b"\xff"), pl.Binary), (DECIMALS, pl.Decimal(9, 3)), (TEXTS[0], pl.String)],
    *[(TIMES, pl.Datetime("ns")), (ZONED, pl.Datetime("ms", "Europe/Berlin")), (DATES, pl.Date), (CLOCKS, pl.Time)],
    (SPANS, pl.Duration("ms")),
]
ARROW = [
    *(((0.5, 2.25), dtype) for dtype in (pa.float32(), pa.float64())),
    *(((3, 127), dtype) for dtype in (pa.int8(), pa.uint64(), pa.run_end_encoded(pa.int32(), pa.int16()))),
    *((WORDS, dtype) for dtype in (pa.string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string()))),
    *[((True, False), pa.bool_()), ((b"a", b"\xff"), pa.binary()), (DECIMALS, pa.decimal128(9, 3)), (UUIDS, pa.uuid())],
    *[(TIMES, pa.timestamp("s")), (ZONED, pa.timestamp("ns", "Europe/Berlin")), (SPANS, pa.duration("s"))],
    *[(DATES, pa.date32()), (DATES, pa.date64()), (CLOCKS, pa.time32("s")), (TEXTS[1], pa.large_string())],
]


def cells(pair, blanks=()):
    return [None if row in blanks else pair[key] for row, key in enumerate(KEY)]


def fitted(X, **parameters):
    """An imputer that has been through a file, which must therefore hold all that it needs."""
    ff.save(ff.ForestImputer(5, max_iter=1, random_state=0, **parameters).fit(X), file := io.BytesIO())
    file.seek(0)
    return ff.load(file)


@pytest.mark.parametrize(("pair", "dtype"), PANDAS, ids=str)
def test_pandas(pair, dtype):
    whole, X = (pd.DataFrame({"key": KEY, "x": pd.Series(cells(pair, at), dtype=dtype)}) for at in ((), BLANKS))
    whole.index = X.index = [f"row {row // 2}" for row in range(N_ROWS)]
    before, imputer = X.copy(), fitted(X)
    assert_frame_equal(filled := imputer.transform(X), whole, check_exact=True)
    assert_frame_equal(X, before)
    if dtype is object:
        assert list(map(type, filled["x"])) == list(map(type, whole["x"]))
    if pair is not INTERVALS or dtype == "category":  # An interval is copied from another row.
        assert_frame_equal(imputer.transform(X[7:8]), whole[7:8], check_exact=True)


@pytest.mark.parametrize(("pair", "dtype"), POLARS, ids=str)
def test_polars(pair, dtype):
    whole, X = (pl.DataFrame({"key": KEY, "x": pl.Series(cells(pair, at), dtype=dtype)}) for at in ((), BLANKS))
    imputer = fitted(X)
    for rows in (slice(None), slice(7, 8)):
        assert (filled := imputer.transform(X[rows])).equals(whole[rows]) and filled.schema == whole.schema


@pytest.mark.parametrize(("pair", "dtype"), ARROW, ids=str)
def test_arrow(pair, dtype):
    whole, X = (pa.table({"key": KEY, "x": pa.array(cells(pair, at), dtype)}) for at in ((), BLANKS))
    imputer, X = fitted(X), pa.concat_tables([X[:5], X[5:]])
    for rows in (slice(None), slice(7, 8)):
        filled = imputer.transform(X[rows])
        assert filled.to_pylist() == whole[rows].to_pylist() and filled.schema == whole.schema


@pytest.mark.parametrize("pair", OBJECTS, ids=str)
def test_a_record_alone_gets_a_cell_as_at_fit(pair):
    imputer = fitted([{"key": key, "x": x} for key, x in zip(KEY, cells(pair), strict=True)])
    record = {"x": None, "note": "kept", "key": 1}
    assert repr(imputer.transform(record)) == repr(record | {"x": pair[1]}) and record["x"] is None


@pytest.mark.parametrize("pair", [WORDS, (3, 127), (True, False), TIMES, DATES, ("007", "12")], ids=str)
def test_an_empty_column_whose_reader_could_not_know_its_dtype(pair):
    imputer = fitted(pl.DataFrame({"key": KEY, "x": cells(pair)}))
    row = {"key": [1], "x": [None]}
    assert imputer.transform(pd.read_csv(io.StringIO("key,x\n1,")))["x"].tolist() == [pair[1]]
    assert imputer.transform(pl.DataFrame(row))["x"].to_list() == [pair[1]]
    assert imputer.transform(pa.table(row))["x"].to_pylist() == [pair[1]]


def test_no_present_cell_is_rounded():
    steps = pd.Series(np.arange(N_ROWS) * 1_000_003 + 1, dtype="Int64")
    columns = {
        "count": 2**62 + steps,
        "time": pd.to_datetime(1_700_000_000_000_000_000 + steps.astype("int64")),
        "money": [Decimal(step) / 7 for step in steps.tolist()],
        "text": [f" {step}.0 " for step in steps],
    }
    X = pd.DataFrame(columns)
    for number, name in enumerate(X):
        X.loc[10 + number, name] = None
    filled = fitted(X).transform(X)
    assert filled.notna().all(axis=None)
    assert_frame_equal(filled.mask(X.isna()).astype(str)[X.notna()], X.astype(str)[X.notna()], check_exact=True)


def test_a_value_has_the_precision_of_its_column_unless_that_holds_floats():
    random = np.random.default_rng(0)
    whole = random.integers(100, size=(N_ROWS, 4))
    X = pd.DataFrame({"float": whole[:, 0] * 1.0, "int": pd.array(whole[:, 1]), "text": (whole[:, 2] / 10).astype(str)})
    X["day"] = pd.to_datetime(whole[:, 3], unit="D")
    X.iloc[0] = None
    row = fitted(X).transform(X).iloc[0]
    assert row["float"] % 1 and len(row["text"].split(".")[1]) == 1 and row["day"] == row["day"].normalize()


def test_a_marker_is_a_blank_among_numbers_and_a_level_among_words():
    X = pd.DataFrame({"key": KEY, "number": cells(("1.5", "2.5")), "word": cells(WORDS)})
    X.loc[7, "number"] = X.loc[8, "word"] = "?"
    assert fitted(X).transform(X)[7:9].to_numpy().tolist() == [[1, "2.5", WORDS[1]], [0, "1.5", "?"]]
    assert fitted(X).transform({"key": 1, "number": "2.5", "word": ""})["word"] == WORDS[1]


def test_a_batch_gains_a_category_that_it_lacks_unless_they_are_ordered():
    imputer = fitted(pd.DataFrame({"key": KEY, "x": cells(WORDS)}))
    X = pd.DataFrame({"key": [0, 1], "x": pd.Categorical(["red", None])})
    assert imputer.transform(X)["x"].tolist() == imputer.transform(pa.table(X))["x"].to_pylist() == list(WORDS)
    ordered = X.assign(x=X["x"].cat.as_ordered())
    for frame in (
        ordered,
        pa.table(ordered),
        pl.DataFrame({"key": [0, 1], "x": pl.Series(["red", None], dtype=pl.Enum(["red"]))}),
    ):
        with pytest.raises(ValueError, match="Column 'x' of X has a dtype that cannot hold") as caught:
            imputer.transform(frame)
        assert WORDS[1] not in str(caught.value)


def test_a_time_is_written_in_the_zone_of_its_column():
    imputer = fitted(pd.DataFrame({"key": KEY, "x": cells(ZONED)}))
    X = pd.DataFrame({"key": [0, 1], "x": [ZONED[0], None]})
    assert imputer.transform(X.assign(x=X["x"].dt.tz_localize(None)))["x"].tolist() == list(TIMES)
    in_lima = imputer.transform(X.assign(x=X["x"].dt.tz_convert("America/Lima")))["x"]
    assert in_lima.tolist() == list(ZONED) and str(in_lima.dt.tz) == "America/Lima"


def test_a_value_is_kept_within_the_range_of_its_integers():
    imputer = fitted(pd.DataFrame({"key": KEY, "x": cells((-5.0, 1000.0))}))
    X = pd.DataFrame({"key": [0, 1], "x": pd.array([None, None], "UInt8")})
    assert imputer.transform(X)["x"].tolist() == [0, 255]


def test_arrow_keeps_its_index_columns_and_its_batches():
    frame = pd.DataFrame({"key": KEY, "x": cells(MONTHS, BLANKS)}, index=np.arange(N_ROWS)[::-1] ** 2)
    imputer, expected = fitted(frame), frame.assign(x=cells(MONTHS))
    assert_frame_equal(imputer.transform(pa.table(frame)).to_pandas(), expected)
    assert_frame_equal(imputer.transform(pa.RecordBatch.from_pandas(frame)).to_pandas(), expected)
    assert isinstance(imputer.transform(pa.RecordBatch.from_pandas(frame)), pa.RecordBatch)


def test_arrays_stay_arrays():
    whole = np.column_stack([KEY, cells((1, 250))])
    is_blank = np.zeros(whole.shape, bool)
    is_blank[BLANKS, 1] = True
    given = [np.where(is_blank, np.nan, whole).astype(dtype) for dtype in (np.float32, np.float64)]
    given += [np.where(is_blank, None, whole), np.ma.array(whole.astype(np.uint8), mask=is_blank, hard_mask=True)]
    for X in given:
        before, filled = X.copy(), fitted(X).transform(X)
        assert (type(filled), filled.dtype, filled.tolist()) == (type(X), X.dtype, whole.tolist())
        assert repr(X) == repr(before)
    assert_array_equal(fitted(given[1]).transform(given[1].tolist()), whole)
    assert fitted(given[1]).transform(np.array([["1", "?"]])).tolist() == [["1", "250"]]
    assert fitted(given[1]).transform([[1e20, np.nan]]).dtype == float
    assert fitted(given[1]).transform([[2**60 + 1, np.nan]]).tolist() == [[2**60 + 1, 250]]
    fields = np.rec.fromarrays(given[1].T, names="key,x")
    assert fitted(fields).transform(fields)["x"].tolist() == whole[:, 1].tolist()
