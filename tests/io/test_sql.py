"""The exported expression gives the model's answers in SQLite, DuckDB and PostgreSQL."""

import sqlite3
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

import fastforest as ff
from fastforest import export_sql
from fastforest.io.sql.dialects import DIALECTS
from fastforest.io.sql.export import SPARE_DEPTH
from tests.drawn_models import chain, with_tree
from tests.io.databases import postgresql_server, run_duckdb, run_sqlite
from tests.io.exported_models import (
    ANOMALIES,
    ANOMALY_METHODS,
    BOOSTED,
    CASES,
    RAW_TABLES,
    anomaly_case,
    assert_same,
    boosted_case,
    case,
    mixed_rows,
    on_thresholds,
    raw_case,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:fastforest", "ignore::UserWarning:tests")


class Database:
    def __init__(self, dialect, run):
        self.dialect, self.run = dialect, run

    def assert_agrees(self, model, rows):
        expected = model.predict(rows if hasattr(model, "feature_names_in_") else rows.to_numpy())
        assert_same(self.run(export_sql(model, dialect=self.dialect), rows), expected)

    def assert_same_probabilities(self, model, rows, codes=None):
        expected = model.predict_proba(rows if hasattr(model, "feature_names_in_") else rows.to_numpy())
        for code in codes or range(len(model.classes_)):
            expression = export_sql(model, dialect=self.dialect, probability_of=model.classes_[code])
            np.testing.assert_allclose(self.run(expression, rows), expected[:, code], rtol=1e-12, atol=1e-15)


@pytest.fixture(scope="module", params=["sqlite", "duckdb", "postgresql"])
def database(request):
    embedded = {"sqlite": run_sqlite, "duckdb": run_duckdb}.get(request.param)
    with nullcontext(embedded) if embedded else postgresql_server() as run:
        yield Database(request.param, run)


@pytest.mark.parametrize("name", CASES)
def test_the_expression_predicts_as_the_model(database, name):
    database.assert_agrees(*case(name))


@pytest.mark.parametrize("name", RAW_TABLES)
def test_held_out_rows_of_the_public_tables(shared_data, database, name):
    database.assert_agrees(*raw_case(shared_data, name, n_estimators=4, max_depth=8))


def test_every_float_is_written_exactly(database):
    rng = np.random.default_rng(0)
    numbers = [*rng.normal(size=300) * 10.0 ** rng.integers(-300, 300, 300), *rng.integers(0, 10**6, 300) / 1e4]
    numbers = [*map(float, numbers), 0.0, 5e-324, 1.7976931348623157e308, 1e22, 2.0**53]
    write = DIALECTS[database.dialect].number
    arms = " ".join(f"WHEN i = {i} THEN {write(x)}" for i, x in enumerate(numbers))
    found = database.run(f"CASE {arms} END", pd.DataFrame({"i": range(len(numbers))}))
    assert list(map(float, found)) == numbers


@pytest.mark.parametrize("y", [[0, 1, 1, 1], [0, 0, 0, 1]])
def test_nan_counts_as_missing(database, y):
    model = ff.DecisionTreeClassifier().fit([[0], [1], [2], [3]], y)
    nan = "9e999 - 9e999" if database.dialect == "sqlite" else "CAST('NaN' AS DOUBLE PRECISION)"
    expression = f"(SELECT {export_sql(model, dialect=database.dialect)} FROM (SELECT {nan} AS x0) AS one)"
    assert database.run(expression, pd.DataFrame({"a": [0]})) == model.predict([[np.nan]]).tolist() == [y[1]]


def test_a_float32_column_is_compared_in_float64(database):
    model = ff.DecisionTreeClassifier().fit([[0.0], [0.2]], [0, 1])
    database.assert_agrees(model, pd.DataFrame({"x0": np.float32([0.1, 0.09])}))


def test_sqlite_reads_dates_in_any_iso_form():
    X = pd.DataFrame({"day": pd.to_datetime(["2020-01-01T23:59:59.9996", "2020-01-01T23:59:59.9998"], utc=True)})
    texts = ["2020-01-01", "2020-01-02", "2020-01-01 23:59:59.9997", "2020-01-01T23:59:59.999701Z"]
    texts += ["2020-01-02T01:59:59.9997+02:00", "2020-01-01T22:00-02:00", "2020-01-02 00:00"]
    expression = export_sql(ff.DecisionTreeClassifier().fit(X, [0, 1]))
    assert run_sqlite(expression, pd.DataFrame({"day": texts})) == [0, 1, 0, 1, 0, 1, 1]


def test_a_column_that_sqlite_lacks_is_an_error():
    with pytest.raises(sqlite3.OperationalError, match="no such column: x0"):
        run_sqlite(export_sql(chain(1)), pd.DataFrame({"other": [0]}))


def test_a_deep_tree_is_no_deep_expression(database):
    database.assert_agrees(chain(1500), pd.DataFrame({"x0": [-1, 0, 700.5, 1499, 2000, np.nan]}))


def test_a_bushy_forest_of_dates_fits_the_parser(database):
    """Nesting is at its deepest here: full trees, the longest test, and the subquery that sorts the classes."""
    X = pd.DataFrame({"day": pd.date_range("2020", periods=512, unit="us")})
    forest = ff.RandomForestClassifier(2, random_state=0).fit(X, np.arange(512) % 3)
    nodes, days = np.arange(1023), X["day"].astype(np.int64).to_numpy()
    depths = np.log2(nodes + 1).astype(int)
    middles = ((nodes + 1 - 2**depths + 0.5) * 2.0 ** (9 - depths)).astype(int)
    model = with_tree(
        ff.DecisionTreeRegressor(max_depth=1).fit(X, np.zeros(512)),
        left=np.where(nodes < 511, 2 * nodes + 1, -1),
        feature=np.where(nodes < 511, 0, -2),
        threshold=days[middles] - 0.25,
        missing_left=nodes % 2 == 0,
    )
    arrays = model.tree_.arrays() | {"value": np.eye(3)[nodes % 3, None]}
    for member in forest:
        member.tree_ = ff.Tree(n_levels=[0], n_classes=[3], **arrays)
    assert len(set(model.predict(X))) == 512
    database.assert_agrees(forest, X[::7])
    forest.calibration_ = {"weights": np.array([0.5, 0.2]), "biases": np.array([0.1, 0, -0.1])}
    database.assert_agrees(forest.set_params(calibrate=True), X[::7])


def test_as_many_trees_as_the_depth_limit_allows(database):
    limit = DIALECTS[database.dialect].max_depth
    most = limit - SPARE_DEPTH if limit else 1_100  # That is past DuckDB's limit, which its lists avoid.
    X = pd.DataFrame({"x": [0.0, 1, 2, 3]})
    forest = ff.RandomForestClassifier(1, max_depth=1, bootstrap=False).fit(X, [0, 1, 1, 2])
    forest.estimators_ = list(forest) * most
    database.assert_agrees(forest.set_params(voting="soft"), X)
    binary = ff.RandomForestClassifier(1, bootstrap=False).fit(X, [0, 0, 1, 1])
    binary.estimators_ = list(binary) * most
    database.assert_agrees(binary, X)
    if limit:
        forest.estimators_ = [*forest, forest[0]]
        with pytest.raises(ValueError, match=f"over {most:,} trees, but this model needs {most + 1:,}. Use fewer"):
            export_sql(forest, dialect=database.dialect)


def test_a_regressor_may_have_more_trees_than_that():
    X = pd.DataFrame({"x": [0.0, 1, 2, 3]})
    forest = ff.RandomForestRegressor(2, max_depth=1, random_state=0).fit(X, X["x"])
    forest.estimators_ = list(forest) * 501
    Database("sqlite", run_sqlite).assert_agrees(forest, X)


def test_sqlite_compares_numbers_that_it_holds_as_text():
    model = ff.DecisionTreeClassifier().fit([[1], [8], [9], [10], [11]], [0, 1, 1, 2, 2])
    rows = pd.DataFrame({"x0": ["1", "9", "10", "100", ""]})
    assert run_sqlite(export_sql(model), rows) == model.predict([[1], [9], [10], [100], [np.nan]]).tolist()


def test_shares_are_added_in_the_order_of_the_trees(database):
    """0.1 + 0.2 + 0.3 is more than 0.3 + 0.2 + 0.1, so the last bit chooses between the first two classes."""
    X = pd.DataFrame({"x": [0.0] * 5})
    forest = ff.RandomForestClassifier(3, bootstrap=False, voting="soft").fit(X, range(5))
    for first, second in [(0, 1), (1, 0)]:
        for member, probability, other in zip(forest, [0.1, 0.2, 0.3], [0.3, 0.2, 0.1], strict=True):
            value = np.full((1, 1, 5), 0.1)
            value[0, 0, [first, second]] = probability, other
            member.tree_ = ff.Tree(n_levels=[0], n_classes=[5], **member.tree_.arrays() | {"value": value})
        database.assert_agrees(forest, X)


def test_the_size_limit_is_named(monkeypatch):
    monkeypatch.setattr(DIALECTS["sqlite"], "max_bytes", 1000)
    with pytest.raises(ValueError, match="limit of 1,000 bytes for a statement of SQLite. Use fewer trees"):
        export_sql(chain(100))


@pytest.mark.parametrize(
    ("X", "y", "dialect", "message"),
    [
        ({"a": [0, 1, 2]}, [0, 1, 2], "mysql", "'sqlite', 'duckdb', 'postgresql', not 'mysql'"),
        ({"a": [0, 1, 2]}, np.eye(3), "sqlite", "has 3 outputs"),
        ({"a": [0, 1, 1], "A": [0, 0, 1]}, [0, 1, 2], "duckdb", "same name to DuckDB"),
        ({"n" * 63 + "a": [0, 1, 1], "n" * 64: [0, 0, 1]}, [0, 1, 2], "postgresql", "same name to PostgreSQL"),
        ({"a": ["x\0y", "z", "z"]}, [0, 1, 1], "postgresql", "has a NUL"),
        ({"a": [9, "9", 9]}, [0, 1, 0], "duckdb", "levels 9 and '9'"),
        ({"a": [0, 1, 2]}, [b"a", b"b", b"c"], "sqlite", "type bytes"),
    ],
)
def test_what_sql_cannot_hold_is_named(X, y, dialect, message):
    with pytest.raises(ValueError, match=message):
        export_sql(ff.DecisionTreeClassifier().fit(pd.DataFrame(X), y), dialect=dialect)


@pytest.mark.parametrize("value", ["DATE '2020-01-02'", "TIMESTAMPTZ '2020-01-01 23:00:00-01:00'"])
def test_dates_of_the_other_types(database, value):
    value = value.split(" ", 1)[1] if database.dialect == "sqlite" else value
    X = pd.DataFrame({"day": pd.Timestamp("2020-01-02", tz="UTC") + pd.to_timedelta([-1, 0, 1], "s")})
    expression = export_sql(ff.DecisionTreeClassifier().fit(X, [0, 1, 2]), dialect=database.dialect)
    assert database.run(f"(SELECT {expression} FROM (SELECT {value} AS day) AS one)", pd.DataFrame({"a": [0]})) == [1]


@pytest.mark.parametrize("extra", ["z", "", "|"])
def test_an_unseen_level_matches_no_part_of_a_long_list(database, extra):
    X = pd.DataFrame({"level": [extra, *(letter * 2 for letter in "abcdefghijklm")] * 9})
    unseen = pd.DataFrame({"level": ["a", "aa|bb", "aa}bb", "ll|mm", "ll}mm", "aa|", "|", "||", "}", "~", "ab", None]})
    for n_first in (6, 8):  # The shorter list is written, which is now the first levels and now the last.
        model = ff.DecisionTreeClassifier().fit(X, X.index % 14 < n_first)
        database.assert_agrees(model, pd.concat([X[:14], unseen], ignore_index=True))


@pytest.mark.parametrize("name", ["tree", "hard votes", "binary full forest", "stumps", "id3", "c45", "odd names"])
def test_the_probability_of_a_class(database, name):
    database.assert_same_probabilities(*case(name), codes=[0, -1])


@pytest.mark.parametrize("is_binary", [False, True])
def test_a_calibrated_forest(database, is_binary):
    X, labels, _ = mixed_rows(0, 400)
    model = ff.RandomForestClassifier(25, max_depth=2, calibrate=True, class_weight="balanced", random_state=0)
    model.fit(X, labels == "mid" if is_binary else labels)
    rows = on_thresholds(model, mixed_rows(1)[0])
    database.assert_agrees(model, rows)
    database.assert_same_probabilities(model, rows)
    model.calibration_ = model.calibration_ | {"weights": np.array([900.0, 900.0])}  # exp would overflow.
    database.assert_same_probabilities(model, rows, codes=[0])


@pytest.mark.parametrize(("name", "label"), [("tree", "none"), ("tree", ["mid"]), ("tree", 0), ("regression tree", 0)])
def test_a_class_that_the_model_lacks_is_named(name, label):
    with pytest.raises(ValueError, match="probability_of (must be one of the classes .*'mid'|needs a classifier)"):
        export_sql(case(name)[0], probability_of=label)


def test_columns_may_have_the_names_that_the_expression_uses(database):
    names = ["x1", "x0", "cell", "inputs", "kind", "chars", "number", "means", "p0"]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, len(names))), columns=names)
    database.assert_agrees(ff.RandomForestClassifier(3, random_state=0).fit(X, np.arange(60) % 3), X)


@pytest.mark.parametrize("name", BOOSTED)
def test_a_boosted_forest(database, name):
    model, rows = boosted_case(name)
    if model.oblique and database.dialect == "postgresql":  # It raises an error where a product underflows.
        rows = rows.replace(np.nextafter(0, 1), 0.0)
    database.assert_agrees(model, rows)
    if "classes" in name:
        database.assert_same_probabilities(model, rows, codes=[1])


@pytest.mark.parametrize("name", ANOMALIES)
def test_each_method_of_an_isolation_forest(database, name):
    model, rows = anomaly_case(name)
    for method in ANOMALY_METHODS:
        found = database.run(export_sql(model, dialect=database.dialect, method=method), rows)
        np.testing.assert_allclose(found, getattr(model, method)(rows), rtol=0, atol=1e-12)


def test_a_method_that_the_model_lacks_is_refused():
    with pytest.raises(ValueError, match="method must be 'predict', not 'predict_proba'. For a probability, pass"):
        export_sql(case("tree")[0], method="predict_proba")
