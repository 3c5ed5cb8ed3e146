"""Ids and unused levels, which a model must not keep, and the warnings about a table."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline

import fastforest as ff
from fastforest.data.schema import learn_schema
from tests.data.test_text_columns import ESTIMATORS, small, tables

pytestmark = pytest.mark.filterwarnings("error", "ignore:ID3Classifier makes a branch")

IDS = [f"u{i}" for i in range(100)]
ADDRESSES = [f"person{i}@example.org" for i in range(1000)]
X1 = np.arange(1000) % 7


def stored(model, folder):
    """The bytes of every form in which a model is stored."""
    names = ["model.ff", *["model.csv"] * hasattr(model, "tree_")]
    for name in names:
        ff.save(model, folder / name)
    return b"".join([pickle.dumps(model), *((folder / name).read_bytes() for name in names)])


@pytest.mark.parametrize("dtype", ["str", object, "category"])
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_an_id_is_not_split_on_and_not_kept(kind, dtype, tmp_path):
    X = pd.DataFrame({"mail": pd.Series(ADDRESSES, dtype=dtype), "x": X1})
    y = (X1 > 3) ^ (np.arange(1000) % 11 == 0)
    with pytest.warns(ff.IdColumnWarning, match="'mail'.*1,000 values have 1,000 different levels") as caught:
        model = small(kind).fit(X, y)
    assert "example.org" not in str(caught[0].message)
    assert model.schema_.is_id(0) and model.feature_importances_.tolist() == [0, 1]
    assert b"example.org" not in stored(model, tmp_path)
    for other in ("new", 7, None):
        assert_array_equal(ff.load(tmp_path / "model.ff").predict(X.assign(mail=other)), model.predict(X))
        assert model.predict({"mail": other, "x": 0}) == model.predict(X[:1])
    assert b"example.org" in stored(small(kind).set_params(categorical_features=["mail"]).fit(X, y), tmp_path)


@pytest.mark.parametrize("values", [IDS, [*IDS, "u0", *[None] * 200], [f"{i:05}" for i in range(100)]])
def test_a_table_of_nothing_but_ids_is_refused(values):
    for X in (*tables(values), pd.DataFrame({"c": values, "empty": np.nan})):
        with pytest.raises(ValueError, match="no column to learn from.*Column 'c'.*categorical_features"):
            learn_schema(X)
        assert learn_schema(X, categorical_features="c")[0].n_levels[0] == 100


@pytest.mark.parametrize(
    "values", [IDS[:29], IDS * 2, IDS + IDS[:6], list(range(100)), pd.Categorical(IDS, ordered=True)]
)
def test_other_columns_are_no_ids(values):
    assert not np.isnan(learn_schema(pd.DataFrame({"c": values}))[1]).any()


def test_a_forest_that_left_an_id_out_merges_with_one_that_did_not():
    X, y = pd.DataFrame({"c": IDS, "x": X1[:100]}), X1[:100] + np.arange(100) % 2
    with pytest.warns(ff.IdColumnWarning):
        parts = [small(ff.RandomForestRegressor).fit(X[:size], y[:size]) for size in (100, 20)]
    assert np.allclose(ff.merge(parts).predict(X[:20]), np.mean([part.predict(X[:20]) for part in parts], axis=0))


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_levels_that_no_row_had_are_kept_only_in_an_order(kind, tmp_path):
    names = [f"customer{i:03}" for i in range(200)][::-1]
    everyone = pd.DataFrame({"c": pd.Categorical(names * 5, names)})
    X = everyone[everyone["c"].isin(names[:10])]
    y = X["c"].cat.codes % 2
    for table in (X, pa.table(X), pl.from_pandas(X)):
        for listed in (None, ["c"]):
            model = small(kind).set_params(categorical_features=listed).fit(table, y)
            assert set(model.schema_.levels(0)) == set(names[:10]) and b"customer0" not in stored(model, tmp_path)
    assert small(kind).fit(X, y).schema_.levels(0) == tuple(names[:10])
    assert small(kind).fit(X.assign(c=X["c"].cat.as_ordered()), y).schema_.levels(0) == tuple(names)


def test_a_categorical_column_with_no_value_keeps_no_level():
    schema, _ = learn_schema(pd.DataFrame({"c": pd.Categorical([None, None], ["secret"]), "x": [1, 2]}))
    assert schema.kinds == "-n" and not schema.categories


def test_a_batch_of_mostly_unseen_levels_warns_and_quotes_only_the_batch():
    schema = learn_schema(pd.DataFrame({"c": ["Federal", "Private", "0"]}))[0]
    for X in tables(["new"] * 6 + ["0"] * 4 + [None] * 30):
        with pytest.warns(ff.UnseenLevelsWarning, match="Column 'c'.*6 of 10 rows, such as 'new'") as caught:
            schema.encode(X)
        assert "Federal" not in str(caught[0].message)
        schema.encode(X, warn=None)
    for values in (["new"], [7], ["new"] * 9, ["0"] * 20 + ["a", "b", "c"], [None] * 20, [""] * 20):
        for X in tables(values):
            assert np.isnan(schema.encode(X)[-1, 0])


def test_many_columns_share_one_short_warning():
    collected = []
    learn_schema(np.column_stack([*[IDS] * 25, X1[:100]]), warn=collected.append)
    (lines,) = (str(warning).splitlines() for warning in collected)
    assert len(lines) == 11 and "'x9'" in lines[9] and "15 more columns" in lines[10]


def test_a_warning_points_at_the_line_of_the_user():
    X, y = pd.DataFrame({"c": IDS, "d": ["a", "b"] * 50}), np.arange(100) % 2
    with warnings.catch_warnings(record=True, action="always") as caught:
        make_pipeline(ff.ID3Classifier()).fit(X, y).predict(X + "!")
    assert [(each.category, each.filename) for each in caught if issubclass(each.category, ff.TableWarning)] == [
        (ff.IdColumnWarning, __file__),
        (ff.UnseenLevelsWarning, __file__),
    ]
