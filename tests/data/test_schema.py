"""Schemas: the kinds and levels that a fit learns from each sort of table, and how they are combined."""

import datetime as dt
import json
import pickle
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy import nan
from numpy.testing import assert_array_equal
from scipy import sparse

from fastforest.data.frames import columns
from fastforest.data.limits import MAX_COLUMNS, MAX_ROWS
from fastforest.data.schema import Schema, combine_schemas, learn_schema
from fastforest.exceptions import PrecisionWarning

pytestmark = pytest.mark.filterwarnings("error")

DAY = 86_400e6
TABLE = {
    "text": ["b", None, "a"],
    "integer": [3, 1, None],
    "float": [None, 0.5, 1.5],
    "flag": [True, None, False],
    "date": [dt.date(1970, 1, 2), None, dt.date(1969, 12, 31)],
    "moment": [None, dt.datetime(1970, 1, 1, 0, 0, 1), dt.datetime(1970, 1, 3)],
    "span": [dt.timedelta(days=1), dt.timedelta(microseconds=-1), None],
    "clock": [dt.time(0, 0, 2), None, dt.time(12)],
    "price": [Decimal("1.25"), None, Decimal("2.00")],
    "empty": [None, None, None],
}
ENCODED = np.array(
    [
        [1, 3, nan, 1, DAY, nan, DAY, 2e6, 1.25, nan],
        [nan, 1, 0.5, nan, nan, 1e6, -1, nan, nan, nan],
        [0, nan, 1.5, 0, -DAY, 2 * DAY, nan, DAY / 2, 2, nan],
    ]
)
FRAMES = [
    pd.DataFrame,
    pl.DataFrame,
    pa.table,
    pa.record_batch,
    lambda table: pd.DataFrame(table, dtype=object),
    lambda table: pd.DataFrame(table).convert_dtypes(),
    lambda table: pa.table(table).to_pandas(types_mapper=pd.ArrowDtype),
    lambda table: pa.concat_tables([pa.table(table)[:1], pa.table(table)[1:]]),
]


def rows(table):
    return list(zip(*table.values(), strict=True))


def one(values):
    return pd.DataFrame({"c": values})


@pytest.mark.parametrize("build", [*FRAMES, rows, lambda table: np.array(rows(table), dtype=object)])
def test_every_container_gives_the_same_matrix(build):
    schema, matrix = learn_schema(build(TABLE))
    assert_array_equal(matrix, ENCODED, strict=True)
    assert matrix.flags.c_contiguous
    kinds = "category number number boolean datetime datetime duration duration number number"
    assert [schema.kind(j) for j in range(10)] == kinds.split()
    assert schema.n_levels.tolist() == [2] + [0] * 9 and schema.levels(0) == ("a", "b")
    for i in range(3):
        assert_array_equal(schema.encode(build({name: [TABLE[name][i]] for name in TABLE})), ENCODED[[i]])


@pytest.mark.parametrize("all_categorical", [False, True])
@pytest.mark.parametrize("build", FRAMES)
def test_fit_on_one_library_and_predict_on_another(build, all_categorical):
    schema, matrix = learn_schema(pd.DataFrame(TABLE), all_categorical=all_categorical)
    assert_array_equal(schema.encode(build(TABLE)), matrix)
    assert learn_schema(build(TABLE), all_categorical=all_categorical)[0] == schema


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_arrays_are_not_copied(dtype):
    X = np.arange(24, dtype=dtype).reshape(4, 6)
    X.flags.writeable = False
    for view in (X, X.T, X[::-2, ::2]):
        schema, matrix = learn_schema(view)
        assert matrix is view and schema.encode(view) is view
        assert schema.is_plain and schema.names is None and schema.name(1) == "x1"


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [("?", "f4"), ("i1", "f4"), ("u2", "f4"), ("f2", "f4"), (">f4", "f4"), ("i4", "f8"), (">f8", "f8"), ("g", "f8")],
)
def test_float32_only_where_nothing_is_lost(dtype, expected):
    assert_array_equal(learn_schema(np.eye(2, dtype=dtype))[1], np.eye(2, dtype=expected), strict=True)
    if dtype[0] != ">":
        assert learn_schema(pd.DataFrame({"a": np.ones(2, dtype), "b": ["x", "y"]}))[1].dtype == expected


@pytest.mark.parametrize(
    ("X", "expected"),
    [
        (np.ma.array([[1, 2], [3, 4]], mask=[[0, 1], [0, 0]]), [[1, nan], [3, 4]]),
        (np.ma.array([["b"], ["a"], ["c"]], mask=[[0], [1], [0]]), [[0], [nan], [1]]),
        (sparse.csr_matrix([[1.0, 2]]).todense(), [[1, 2]]),
        (np.array([["1970-01-02"], ["NaT"]], "M8[D]"), [[DAY], [nan]]),
        (np.array([["1970-02"]], "M8[M]"), [[31 * DAY]]),
        (np.array([["b"], ["a"]]), [[1], [0]]),
        (np.array([[b"b"], [b"a"]]), [[1], [0]]),
        (np.array([["b"], [None], ["a"]], np.dtypes.StringDType(na_object=None)), [[1], [nan], [0]]),
        (np.array([(2.5, "b"), (1, "a")], [("p", "f8"), ("q", "U1")]), [[2.5, 1], [1, 0]]),
        ([["b", 10], [nan, 9], ["a", pd.NA], [pd.NaT, np.float32("nan")]], [[1, 10], [nan, 9], [0, nan], [nan, nan]]),
        ([["a"], [10], [9.0], [9], ["9"]], [[3], [1], [0], [0], [2]]),
        ([["a\0b"], ["a\0c"], [""]], [[1], [2], [0]]),
        ([[uuid.UUID(int=2)], [uuid.UUID(int=1)]], [[1], [0]]),
        (one(pd.arrays.SparseArray([0, 2.5, nan])), [[0], [2.5], [nan]]),
        (one(pd.period_range("1970-01", periods=2, freq="M")), [[0], [31 * DAY]]),
        (one(pd.cut([9, 1], [0, 5, np.inf])), [[1], [0]]),
        (pl.DataFrame({"c": ["b", "a", None]}, {"c": pl.Categorical}), [[1], [0], [nan]]),
        (pl.DataFrame({"c": [None, None]}, {"c": pl.String}), [[nan], [nan]]),
        (pl.DataFrame({"c": [1, None]}, {"c": pl.Int128}), [[1], [nan]]),
        (pa.table({"c": pa.array([None, None], pa.string())}), [[nan], [nan]]),
        (pa.table({"c": pa.array(["b", "a"], pa.string_view())}), [[1], [0]]),
        (pa.table({"c": pa.chunked_array([pa.array([v]).dictionary_encode() for v in "ba"])}), [[0], [1]]),
    ],
)
def test_unusual_tables(X, expected):
    schema, matrix = learn_schema(X)
    assert type(matrix) is np.ndarray
    assert_array_equal(matrix, expected)
    assert_array_equal(schema.encode(X), expected)


@pytest.mark.parametrize(
    "X",
    [
        one(pd.Categorical(["low", None, "high"], ["low", "mid", "high"])),
        pl.DataFrame({"c": ["low", None, "high"]}, {"c": pl.Enum(["low", "mid", "high"])}),
        pa.table({"c": pa.DictionaryArray.from_arrays(pa.array([0, None, 2], pa.uint8()), ["low", "mid", "high"])}),
    ],
)
def test_declared_levels_keep_their_order(X):
    schema, matrix = learn_schema(X)
    levels = ("low", "mid", "high") if isinstance(X, pl.DataFrame) else ("low", "high")  # Only an Enum is ordered.
    assert schema.levels(0) == levels
    assert_array_equal(matrix[:, 0], [0, nan, len(levels) - 1])


def test_levels_are_matched_by_value():
    schema, _ = learn_schema(one(pd.Categorical(list("abc"))))
    assert schema.encode(one(["c"])).tolist() == [[2]]
    assert_array_equal(schema.encode(one(pd.Categorical(list("caz"), list("zcba"))))[:, 0], [2, 0, nan])
    schema, _ = learn_schema(one(pd.Categorical([30, 10])))
    assert_array_equal(schema.encode(one([30.0, nan, 10.5, 10]))[:, 0], [1, nan, nan, 0])


@pytest.mark.parametrize("marked", [["q"], "q", [1], np.array([1]), [False, True], pd.Series([False, True])])
def test_categorical_features(marked):
    schema, matrix = learn_schema(pd.DataFrame({"p": [5, 6, 7], "q": [30, nan, 10]}), categorical_features=marked)
    assert_array_equal(matrix, [[5, 1], [6, nan], [7, 0]])
    assert repr(schema.levels(1)) == "(10, 30)" and 1 not in schema.forced


@pytest.mark.parametrize("marked", [["z"], [2], [-1], [True], [0.5], [0, True]])
def test_bad_categorical_features(marked):
    with pytest.raises((ValueError, TypeError), match="categorical_features"):
        learn_schema(pd.DataFrame({"p": [1], "q": [2]}), categorical_features=marked)


def test_all_categorical():
    schema, matrix = learn_schema([[0.5, True, "a"], [0.25, False, "b"]], all_categorical=True)
    assert matrix.tolist() == [[1, 1, 0], [0, 0, 1]]
    assert schema.forced == {0}
    assert repr(schema.levels(1)) == "(False, True)" and not schema.is_plain


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo", None])
def test_one_instant_is_one_number(unit, zone):
    moments = pd.Series(pd.to_datetime([1_700_000_001, None], unit="s", utc=True)).dt.tz_convert(zone).dt.as_unit(unit)
    spans = pd.Series(pd.to_timedelta([90, None], unit="s")).dt.as_unit(unit)
    frame = pd.DataFrame({"moment": moments, "span": spans})
    for X in (frame, frame.astype(object), pa.table(frame), pl.from_pandas(frame)):
        assert_array_equal(learn_schema(X)[1], [[1_700_000_001e6, 90e6], [nan, nan]])


def test_values_are_shown_in_the_terms_of_the_user():
    schema, _ = learn_schema(rows(TABLE))
    for j, x, text in [
        (0, 1, "b"),
        (1, 1_700_000_009.5, "1700000009.5"),
        (2, np.nextafter(1, 2), "1.0000000000000002"),
        (4, DAY, "1970-01-02"),
        (5, 1.5 * DAY, "1970-01-02T12:00"),
        (5, 0.5, "1970-01-01T00:00:00.000000500"),
        (5, np.inf, "inf"),
        (6, -1.5 * DAY, "-1 day, 12:00:00"),
        (6, 10.5e6, "0:00:10.5"),
    ]:
        assert schema.format_value(j, x) == text
    assert learn_schema(rows(TABLE), all_categorical=True)[0].levels(4) == ("1969-12-31", "1970-01-02")


@pytest.mark.parametrize(
    "X",
    [
        np.array([[2**53], [2**53 + 1]]),
        [[2**53, 0.5], [2**53 + 1, 0.5]],
        [[2**70], [2**70 + 1]],
        one([-(2**60), -(2**60) + 1]),
        one(pd.array([2**60, 2**60 + 1, None])),
        pl.DataFrame({"c": [2**60, 2**60 + 1, None]}),
        pa.table({"c": [2**60, 2**60 + 1, None]}),
    ],
)
def test_integers_that_float64_merges_are_refused_unless_they_are_levels(X):
    with pytest.raises(ValueError, match=r"2\*\*53"):
        learn_schema(X)
    schema, matrix = learn_schema(X, categorical_features=[0])
    assert matrix[:2, 0].tolist() == schema.encode(X)[:2, 0].tolist() == [0, 1]


def test_a_few_merged_values_warn():
    learn_schema(np.array([[2**60], [2**61]]))
    with pytest.raises(ValueError, match="Column 'c'"):
        learn_schema(one(pd.to_datetime([17 * 10**17, 17 * 10**17 + 1])))
    with pytest.warns(PrecisionWarning, match="Column 'c'"):
        learn_schema(one(pd.to_datetime([*range(17 * 10**17, 18 * 10**17, 10**15), 17 * 10**17 + 1])))


KINDS = {"number": [1, 2], "text": ["a", "b"], "date": TABLE["moment"][1:], "span": TABLE["span"][:2]}


@pytest.mark.parametrize("all_categorical", [False, True])
@pytest.mark.parametrize("fitted", KINDS)
def test_a_column_may_not_change_its_kind_unless_it_is_empty(fitted, all_categorical):
    schema, _ = learn_schema(one(KINDS[fitted]), all_categorical=all_categorical)
    for values in [KINDS[other] for other in KINDS if other != fitted] + [[1, "z"]] * (fitted != "text"):
        with pytest.raises(ValueError, match="Column 'c' of X held"):
            schema.encode(one(values))
    for empty in ([None], [nan], [pd.NaT], pd.Categorical([None], ["z"]), pd.array([None], "Int8")):
        assert np.isnan(schema.encode(one(empty))).all()
    empty_schema, _ = learn_schema(one([nan, nan]), all_categorical=all_categorical)
    assert empty_schema.encode(one(KINDS[fitted])).shape == (2, 1)


def test_names_and_counts_are_checked():
    frame = pd.DataFrame({"p": [1.0], "q": [2.0]})
    named, plain = learn_schema(frame)[0], learn_schema(pd.DataFrame([[1.0, 2]]))[0]
    assert named.names.dtype == object and named.names.tolist() == ["p", "q"] and plain.is_plain
    with pytest.raises(ValueError, match="same order as they were in fit.\n- 'q' stands where 'p' was"):
        named.encode(frame[["q", "p"]])
    with pytest.raises(ValueError, match="unseen at fit time:\n- r\n.*missing:\n- q\n"):
        named.encode(frame.rename(columns={"q": "r"}))
    with pytest.warns(UserWarning, match="X does not have valid feature names, but Model was"):
        named.encode([[1, 2]], "Model")
    with pytest.warns(UserWarning, match="X has feature names, but Model was"):
        plain.encode(frame, "Model")
    with pytest.raises(ValueError, match="X has 1 features, but Model is expecting 2 features as input"):
        plain.encode([[1]], "Model")


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ([1, 2], ValueError, "Reshape your data"),
        (pd.Series([1, 2]), ValueError, "Reshape your data"),
        (None, ValueError, "Expected 2D array"),
        (np.zeros((1, 1, 1)), ValueError, "dim 3"),
        (np.zeros((0, 3)), ValueError, "0 sample"),
        (np.zeros((3, 0)), ValueError, r"0 feature\(s\) \(shape=\(3, 0\)\) while a minimum of 1 is required."),
        (one([]), ValueError, "0 sample"),
        ([[1, 2], [3]], ValueError, "rows of X must have one length"),
        ([[1j]], ValueError, "Complex data not supported"),
        (one([1j]), ValueError, "Complex data not supported"),
        (one([{"a": 1}, 1]), TypeError, "'c'.*argument must be .* string.* number"),
        (one([object()]), TypeError, "'c'.*object"),
        (pl.DataFrame({"c": [[1]]}), TypeError, "'c'.*list"),
        (one([dt.date(2020, 1, 1), 3]), ValueError, "'c' of X mixes dates and numbers"),
        ([[10**400]], ValueError, "x0.*too large"),
        (one(pd.Categorical([1, np.inf])), ValueError, "'c'.*infinity"),
        (pd.DataFrame([[1, 2]], columns=["a", 1]), TypeError, "string names"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), ValueError, "'a' 2 times"),
        (pa.table([[1], [2]], names=["a", "a"]), ValueError, "'a' 2 times"),
        (pl.LazyFrame({"c": [1]}), TypeError, "collected"),
        (np.broadcast_to(1, (MAX_ROWS + 1, 50)), ValueError, "1,000,000,001 rows"),
        (sparse.coo_array((1, MAX_COLUMNS + 1)), ValueError, "100,000,001 columns"),
        (sparse.csr_array([[1, nan]]), ValueError, "Input X contains NaN.*x1"),
        (sparse.csc_array([[1, np.inf]]), ValueError, "x1.*infinity"),
        (sparse.csr_array([[1j]]), ValueError, "Complex data not supported"),
    ],
)
def test_bad_tables(X, error, message):
    with pytest.raises(error, match=message):
        learn_schema(X)


@pytest.mark.parametrize("values", [[1, 2, 3], ["a", "b", "c"]])
def test_too_many_levels(values, monkeypatch):
    monkeypatch.setattr(columns, "MAX_LEVELS", 2)
    with pytest.raises(ValueError, match="'c' of X has 3 levels"):
        learn_schema(one(values), all_categorical=True)


def test_infinity_names_its_column():
    frame = pd.DataFrame({"p": [nan, nan], "q": [nan, -np.inf], "r": [np.inf, 1]})
    schema, matrix = learn_schema(frame)
    schema.refuse_infinity(matrix[:, :1])
    with pytest.raises(ValueError, match="'q' of X contains infinity"):
        schema.refuse_infinity(matrix)
    with pytest.raises(ValueError, match="'q' of X contains infinity"):
        learn_schema(frame, all_categorical=True)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("dtype", [bool, np.int64, np.float32])
def test_sparse_layouts(layout, dtype):
    dense = np.array([[0, 2, 0], [1, 0, 3]], dtype)
    schema, matrix = learn_schema(sparse.csr_matrix(dense).asformat(layout))
    assert schema.is_plain and matrix.format == ("csc" if layout == "csc" else "csr")
    assert_array_equal(matrix.toarray(), learn_schema(dense)[1], strict=True)


def test_sparse_duplicates_are_summed_in_a_copy():
    X = sparse.csr_array(([1.0, 2, 4], [2, 0, 2], [0, 3]), shape=(1, 3))
    matrix = learn_schema(X)[1]
    assert (matrix.indices.tolist(), matrix.data.tolist()) == ([0, 2], [2, 5])
    assert (X.indices.tolist(), X.data.tolist()) == ([2, 0, 2], [1, 2, 4])


@pytest.mark.parametrize("layout", ["csr", "csc", "bsr"])
@pytest.mark.parametrize(
    ("part", "values"),
    [("indices", [0, 2]), ("indices", [-1, 0]), ("indptr", [0, 5, 0]), ("indptr", [0, 1, 3]), ("indptr", [0, 2])],
)
def test_damaged_sparse_structure(layout, part, values):
    X = sparse.csr_array(np.eye(2)).asformat(layout)
    setattr(X, part, np.array(values, np.int32))
    with pytest.raises(ValueError, match="damaged"):
        learn_schema(X)


def test_sparse_has_no_categories():
    with pytest.raises(ValueError, match="sparse"):
        learn_schema(sparse.eye_array(2), categorical_features=[0])
    with pytest.raises(ValueError, match="x1.*sparse"):
        learn_schema([[1, "a"]])[0].encode(sparse.eye_array(2))


@pytest.mark.parametrize("all_categorical", [False, True])
def test_a_schema_survives_pickle_and_json(all_categorical):
    schema, matrix = learn_schema(pd.DataFrame(TABLE), all_categorical=all_categorical)
    for copy in (pickle.loads(pickle.dumps(schema)), Schema(**json.loads(json.dumps(schema.fields())))):
        assert copy == schema != learn_schema(rows(TABLE))[0]
        assert not copy.n_levels.flags.writeable
        assert_array_equal(copy.encode(pd.DataFrame(TABLE)), matrix)
    with pytest.raises(AttributeError):
        schema.n_features = 1


@pytest.mark.parametrize(
    "fields",
    [
        ("",),
        ("n?n",),
        ("t",),
        ("nn", ["a"]),
        ("n", [1]),
        ("n", None, {1: [1]}),
        ("n", None, {0: ["a"]}),
        ("n", None, {0: [[1]]}),
        ("t", None, {0: ["a", "a"]}),
        ("n", None, {}, [0]),
    ],
)
def test_damaged_fields(fields):
    with pytest.raises(ValueError, match="schema"):
        Schema(*fields)


@pytest.mark.parametrize("all_categorical", [False, True])
def test_partitions_give_the_schema_of_the_whole(all_categorical):
    table = TABLE | {"grade": ["z", "a", nan], "mixed": ["a", 1, None]}
    parts = [pd.DataFrame({name: [table[name][i]] for name in table}) for i in range(3)]
    schemas = [learn_schema(part, all_categorical=all_categorical, categorical_features="mixed")[0] for part in parts]
    assert combine_schemas(schemas) == learn_schema(pd.DataFrame(table), all_categorical=all_categorical)[0]


def test_partitions_keep_a_declared_order_and_must_agree():
    declared, empty, number = (learn_schema(one(v))[0] for v in (pd.Categorical(["a"], ["z", "a"]), [nan], [1]))
    assert combine_schemas([empty, declared]) == declared
    with pytest.raises(ValueError, match="'c' of X changes its kind"):
        combine_schemas([declared, number])
    with pytest.raises(ValueError, match="same columns"):
        combine_schemas([number, learn_schema([[1]])[0]])


def test_selected_columns_are_encoded_as_in_the_whole_table():
    clock = pd.to_datetime(["2024-01-01", "2024-07-01"])
    X = pd.DataFrame({"x": ["1.5", "?"], "c": ["a", "b"], "t": clock.tz_localize("Europe/Berlin")})
    schema, matrix = learn_schema(X)
    part = schema.select([2, 1])
    assert part == learn_schema(X[["t", "c"]])[0] and schema.select([1, 0]).from_text == {1}
    assert_array_equal(part.encode(pd.DataFrame({"t": clock, "c": ["A", "B"]})), matrix[:, [2, 1]])
