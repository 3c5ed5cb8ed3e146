"""The expression holds on a table however it was typed: by `to_sql`, by `read_csv` or by CREATE TABLE.

The measure is `predict` on the rows as the driver returns them. Where that refuses a row, so must the database.
"""

import datetime as dt
import sqlite3
import uuid
from contextlib import closing
from functools import cache

import duckdb
import numpy as np
import pandas as pd
import pytest

import fastforest as ff
from tests.io.databases import DATABASE_ERRORS, PostgreSQLError, postgresql_server
from tests.io.exported_models import assert_same

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DAYS = pd.to_datetime(
    ["1969-12-31 23:59:59.5", "2021-03-04", "2021-10-31 02:30", "2021-10-31 02:30:00.000001"], format="ISO8601"
)
BERLIN = pd.to_datetime(
    ["2021-01-05 10:00", "2021-01-05 11:00", "2021-10-31 00:30", "2021-10-31 01:30"], utc=True
).tz_convert("Europe/Berlin")
WAITS = pd.to_timedelta(["-1.5s", "0s", "26h 3min", "400 days 1us"])
UUIDS = [uuid.UUID(int=7**power) for power in (40, 41, 42)]
COLUMNS = {
    "floats": [0.1, 2.6, -1e-7, 1e22, 1 / 3, None],
    "float32": np.float32([0.1, 0.2, 2.6, np.nan]),
    "integers": pd.array([-5, 9, 10, 2**40, None], "Int64"),
    "booleans": pd.array([True, False, None], "boolean"),
    "numbers with a marker": ["1.5", "9", "10.25", "-3e2", "?", "2.6", "100"],
    "dates with a marker": ["2021-03-04", "2021-03-05", "2020-12-31", "2019-01-01", "2022-02-02", "n/a"],
    "durations with a marker": ["1 days 02:30:00", "00:00:01.5", "3 days", "10:00:00", "-1 days +23:00:00", "-"],
    "dates": [*DAYS, None],
    "days": [dt.date(2021, 3, 4), dt.date(2021, 3, 5), None],
    "dates in UTC": [*DAYS.tz_localize("UTC"), None],
    "dates in Berlin": [*BERLIN, None],
    "durations": [*WAITS, None],
    "times of day": [dt.time(9), dt.time(10, 30), dt.time(10, 30, 0, 5), None],
    "words": ["a", "A", "it's", "b ", "b", "?", "纹理", None],
    "yes or no": ["yes", "no", None],
    "True or False as levels": pd.Categorical(["True", "False", None]),
    "category of integers": pd.Categorical([1, 2, 30, None]),
    "category of fractions": pd.Categorical([0.1, 2.5, 3, None]),
    "category of booleans": pd.Categorical([True, False, None]),
    "category of long integers": pd.Categorical([2**60, 2**60 + 1, 5]),
    "category of dates": pd.Categorical([*DAYS, None]),
    "ordered": pd.Categorical(["low", "mid", "high", None], ["low", "mid", "high"], ordered=True),
    "codes": pd.Categorical(["007", "12", "1.50", "-4", None]),
    "codes that are one number": pd.Categorical(["1.1", "1.10", "2"]),
    "dates as levels": pd.Categorical(["2021-03-04", "2021-03-05", None]),
    "local dates as levels": pd.Categorical(["13/03/2021", "14/03/2021", None]),
    "times as levels": pd.Categorical(["09:00", "10:30", None]),
    "words and numbers": [1, "x", 2.5, "y", None],
    "bytes": [b"ab", "é".encode(), None],
    "addresses": ["10.0.0.1", "10.0.0.2", "::1", None],
    "uuids": [*map(str, UUIDS), None],
}


@cache
def fitted(name):
    """A tree that gives each value of the column its own answer, and those values as a frame."""
    values = COLUMNS[name]
    rows = pd.DataFrame({"v": pd.Series(values, dtype=object if name == "words and numbers" else None)})
    y = np.tile(np.arange(len(rows)), 8)
    return ff.DecisionTreeClassifier().fit(rows.iloc[y], y), rows


def answer_of(model, cell):
    try:
        return model.predict({"v": cell})[0]
    except ValueError:
        return "an error"


def check_table(database, dialect, model, *, fails=False):
    """The table t gets the model's answers. With `fails`, some of its rows get an error that names the column."""
    query = f"SELECT {ff.export_sql(model, dialect=dialect)} AS answer FROM t"
    cells = dict(database.execute("SELECT rowid, v FROM t ORDER BY rowid").fetchall())
    expected = [answer_of(model, cell) for cell in cells.values()]
    if not fails:
        assert [row[0] for row in database.execute(f"{query} ORDER BY rowid").fetchall()] == expected
        return
    errors = []
    for place, answer in zip(cells, expected, strict=True):
        try:
            assert database.execute(f"{query} WHERE rowid = {place}").fetchone()[0] == answer
        except DATABASE_ERRORS as error:
            errors.append(str(error))
    assert errors and all("Column v " in error for error in errors)


def connect(dialect):
    if dialect == "sqlite":
        return closing(sqlite3.connect(":memory:"))
    return duckdb.connect(config={"threads": 1}).execute("SET TimeZone = 'UTC'")


def as_text(rows):
    return [None if pd.isna(cell) else str(cell) for cell in rows["v"].astype(object)]


@pytest.mark.parametrize("name", [name for name in COLUMNS if name != "category of dates"])  # pandas cannot write that.
def test_sqlite_after_to_sql(name):
    model, rows = fitted(name)
    with connect("sqlite") as database:
        rows.to_sql("t", database)
        check_table(database, "sqlite", model, fails=name == "durations")  # pandas writes integers of its own unit.


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("sql_type", ["TEXT COLLATE NOCASE", "TEXT COLLATE RTRIM", "NUMERIC", "REAL"])
def test_sqlite_after_an_import_of_text(name, sql_type):
    model, rows = fitted(name)
    fails = name == "codes that are one number" and "TEXT" not in sql_type
    fails |= name == "category of long integers" and sql_type == "REAL"
    with connect("sqlite") as database:
        database.execute(f"CREATE TABLE t (v {sql_type})")
        database.executemany("INSERT INTO t VALUES (?)", [[text] for text in as_text(rows)])
        check_table(database, "sqlite", model, fails=fails)


def check_duckdb(database, model, *, fails=False):
    """Its driver needs pytz for a time with a zone, so such a cell is fetched as its text."""
    if "WITH TIME ZONE" in database.execute("SELECT typeof(v) FROM t").fetchone()[0]:
        found = database.execute(f"SELECT CAST(v AS TEXT), {ff.export_sql(model, dialect='duckdb')} FROM t").fetchall()
        assert [answer for _, answer in found] == [answer_of(model, text) for text, _ in found]
    else:
        check_table(database, "duckdb", model, fails=fails)


@pytest.mark.parametrize("name", COLUMNS)
def test_duckdb_after_read_csv(name, tmp_path):
    model, rows = fitted(name)
    rows.to_csv(tmp_path / "t.csv")
    with connect("duckdb") as database:
        database.execute("CREATE TABLE t AS SELECT * FROM read_csv(?, header = true)", [str(tmp_path / "t.csv")])
        check_duckdb(database, model, fails=name in ("yes or no", "local dates as levels", "codes that are one number"))


# Types that DuckDB and PostgreSQL both have, and that hold a column's values without loss.
TYPES = {
    "floats": ["DOUBLE PRECISION"],
    "integers": ["BIGINT", "NUMERIC(20, 2)"],
    "booleans": ["BOOLEAN"],
    "dates": ["TIMESTAMP", "TIMESTAMPTZ"],
    "days": ["DATE", "TIMESTAMP"],
    "dates in UTC": ["TIMESTAMPTZ"],
    "dates in Berlin": ["TIMESTAMPTZ"],
    "durations": ["INTERVAL"],
    "times of day": ["TIME", "INTERVAL"],
    "yes or no": ["CHAR(9)"],
    "True or False as levels": ["BOOLEAN"],
    "category of integers": ["SMALLINT", "REAL", "CHAR(9)"],
    "category of fractions": ["REAL", "NUMERIC(9, 3)"],
    "category of long integers": ["BIGINT"],
    "codes": ["NUMERIC(9, 3)", "REAL", "CHAR(9)"],
    "dates as levels": ["DATE", "TIMESTAMP"],
    "times as levels": ["TIME"],
    "uuids": ["UUID"],
}
TYPED = [(name, sql_type) for name in COLUMNS for sql_type in ["TEXT", *TYPES.get(name, ())] if name != "bytes"]


@pytest.mark.parametrize(("name", "sql_type"), [*TYPED, ("float32", "REAL"), ("words", "TEXT COLLATE NOCASE")])
def test_duckdb_after_create_table(name, sql_type):
    model, rows = fitted(name)
    texts = [text and text.replace(" +", " ") for text in as_text(rows)]  # DuckDB reads no plus in an interval.
    with connect("duckdb") as database:
        database.execute(f"CREATE TABLE t (v {sql_type})")
        database.executemany("INSERT INTO t VALUES (?)", [[text] for text in texts])
        check_duckdb(database, model)


@pytest.fixture(scope="module")
def postgresql():
    with postgresql_server() as run:

        def answers(model, sql_type, texts, setup="SET TimeZone = 'UTC';"):
            rows = pd.DataFrame({"v": pd.Series(texts, dtype=object)})
            return run(ff.export_sql(model, dialect="postgresql"), rows, {"v": sql_type}, setup)

        yield answers


@pytest.mark.parametrize(("name", "sql_type"), [*TYPED, ("addresses", "inet"), ("yes or no", "bytea")])
def test_postgresql_after_create_table(postgresql, name, sql_type):
    model, rows = fitted(name)
    texts = as_text(rows)
    expected = [answer_of(model, text) for text in texts] if name == "float32" else model.predict(rows).tolist()
    assert postgresql(model, sql_type, texts) == expected


def test_postgresql_gives_a_real_as_its_shortest_decimal(postgresql):
    model = ff.DecisionTreeClassifier().fit([{"v": 0.0}, {"v": 0.2}], [0, 1])
    assert postgresql(model, "real", ["0.1", "0.11"]) == model.predict([{"v": 0.1}, {"v": 0.11}]).tolist() == [0, 1]


@pytest.mark.parametrize("width", [3, 4, 9])
def test_postgresql_with_levels_that_were_fitted_from_padded_text(postgresql, width):
    model = ff.DecisionTreeClassifier().fit([{"v": "a   "}, {"v": "bb  "}, {"v": "ccc "}] * 2, [0, 1, 2] * 2)
    assert postgresql(model, f"char({width})", ["a", "bb", "ccc"]) == [0, 1, 2]


def test_postgresql_with_types_and_settings_of_the_users_own(postgresql):
    setup = "CREATE TYPE pg_temp.answer AS ENUM ('no', 'yes'); CREATE DOMAIN pg_temp.code AS char(5);"
    for sql_type in ("pg_temp.answer", "pg_temp.code"):
        assert postgresql(fitted("yes or no")[0], sql_type, ["yes", "no"], setup) == [0, 1]
    model, rows = fitted("dates in Berlin")
    setup = "SET DateStyle = German; SET TimeZone = 'America/St_Johns';"
    assert postgresql(model, "timestamptz", as_text(rows), setup) == model.predict(rows).tolist()


@pytest.mark.parametrize(
    ("name", "sql_type", "text"),
    [
        ("yes or no", "boolean", "yes"),
        ("yes or no", "integer", "1"),
        ("yes or no", "text[]", "{yes}"),
        ("floats", "float8", "Infinity"),
        ("floats", "money", "1"),
        ("floats", "date", "2021-03-04"),
        ("dates", "date", "infinity"),
        ("dates", "bigint", "20210304"),
        ("durations", "interval", "1 year"),
        ("durations", "bigint", "1000"),
        ("times of day", "timetz", "10:00+02"),
    ],
)
def test_postgresql_fails_on_a_type_without_a_clear_meaning(postgresql, name, sql_type, text):
    with pytest.raises(PostgreSQLError, match="Column v "):
        postgresql(fitted(name)[0], sql_type, [text])


@pytest.fixture(params=["sqlite", "duckdb", "postgresql"])
def on_texts(request):
    """A function from a model and the cells of a column of text to the database's answers."""
    if request.param == "postgresql":
        return lambda model, texts: request.getfixturevalue("postgresql")(model, "text", texts)

    def answers(model, texts):
        with connect(request.param) as database:
            database.execute("CREATE TABLE t (v TEXT)")
            database.executemany("INSERT INTO t VALUES (?)", [[text] for text in texts])
            query = f"SELECT {ff.export_sql(model, dialect=request.param)} AS answer FROM t ORDER BY rowid"
            return [row[0] for row in database.execute(query).fetchall()]

    return answers


GOOD_TEXTS = {
    "floats": ["True", "false", "nan", " N/A ", "?", " 2.6 ", "+.1", "5.", "1E22", "-0.0000001", "0.3333333333333333"],
    "category of integers": ["1.0", "2.00", "3e1", "7", "?", "true"],
    "codes": ["7", "7.0", "12.0", "1.5", "-4.0", "13", "1.2.3", "-", "12e0"],
    "dates in UTC": ["2021-03", "2021-10-31T02", "2021-10-31 02:30Z", "2021-10-31 02:30:00.000001+00", "NaT"]
    + ["2021-10-30 23:00:00.000001-0330", "2021-10-31T03:30 +01:00", "2021-10-31 02:30:00.000000750 UTC"],
    "durations": ["1 day", "400 days, 0:00:00.000001", "26:03", "-1 days +23:59:58.5", "9600:00:00", "NaT"],
}
BAD_TEXTS = {
    "floats": ["12 kg", "1,234", "inf", "1e999", "0x10", "1_000", "2021-03-04", "1e", "+"],
    "category of long integers": ["many"],
    "dates": ["2021-02-30", "03/04/2021", "2021-03-04 1", "2021-03-04 10:00+01", "2021-03-04 10:00 CET", "now", "2021"],
    "durations": ["5", "1 month", "1:2", "-02:00:00", "1 days 02:61:00", "1-2 days"],
}


@pytest.mark.parametrize("name", GOOD_TEXTS)
def test_text_is_read_as_predict_reads_it(on_texts, name):
    model, texts = fitted(name)[0], GOOD_TEXTS[name]
    assert on_texts(model, texts) == [answer_of(model, text) for text in texts]


@pytest.mark.parametrize("name", BAD_TEXTS)
def test_text_that_predict_refuses_stops_the_query(on_texts, name):
    for text in BAD_TEXTS[name]:
        assert answer_of(fitted(name)[0], text) == "an error"
        with pytest.raises(DATABASE_ERRORS):
            on_texts(fitted(name)[0], [text])


@pytest.mark.parametrize("zone", ["Europe/Berlin", dt.timezone(dt.timedelta(hours=-3.5))])
def test_a_time_with_no_zone_is_read_in_that_of_the_fit(request, on_texts, zone):
    """The clocks of Berlin skip 2:30 on the first of these days, and show it twice on the second."""
    days = ("2021-03-28", "2021-10-31")
    times = [time for day in days for time in pd.date_range(day, periods=24, freq="20min", tz="UTC").tz_convert(zone)]
    model = ff.DecisionTreeRegressor().fit(pd.DataFrame({"v": times}), range(len(times)))
    texts = [f"{day} 0{hour}:30" for day in days for hour in range(5)]
    if isinstance(zone, str) and "sqlite" in request.node.name:
        with pytest.raises(sqlite3.OperationalError, match="each needs its offset"):
            on_texts(model, texts)
    else:
        assert on_texts(model, texts) == [answer_of(model, text) for text in texts]


@pytest.mark.parametrize("name", ["adult", "bank_marketing", "ames"])
def test_a_public_table_that_the_model_and_duckdb_read_from_one_file(shared_data, tmp_path, name):
    pd.read_parquet(shared_data / f"{name}.parquet")[::15].to_csv(path := tmp_path / "t.csv", index=False)
    X = pd.read_csv(path)
    model = ff.DecisionTreeRegressor(random_state=0).fit(X.drop(columns="target"), X["target"].factorize()[0])
    query, expected = (
        f"SELECT {ff.export_sql(model, dialect='duckdb')} AS answer",
        model.predict(X.drop(columns="target")),
    )
    with connect("duckdb") as database:
        for options in ("", ", all_varchar = true"):
            run = f"{query} FROM read_csv('{path}'{options})"
            if name == "bank_marketing" and not options:  # DuckDB types its columns of yes and no as BOOLEAN.
                with pytest.raises(duckdb.Error, match="Store it as text"):
                    database.execute(run).fetchall()
            else:
                assert_same([row[0] for row in database.execute(run).fetchall()], expected)
