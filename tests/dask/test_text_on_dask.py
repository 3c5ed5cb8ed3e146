"""Partitions are read as their whole table is, whatever each would look like alone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import fastforest as ff
from tests.data.test_at_predict import BERLIN
from tests.data.test_text_columns import CLEAN_AND_TEXT, DECIMALS, LEVELS, QUANTITIES, small, written

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def plain_dask():
    with dask.config.set({"scheduler": "synchronous", "dataframe.convert-string": False}):
        yield


def fit(frame, n_partitions=12, weights=None, **parameters):
    X = frame if hasattr(frame, "npartitions") else dd.from_pandas(frame, npartitions=n_partitions)
    return ff.dask.fit(small(ff.RandomForestRegressor).set_params(**parameters), X, np.arange(len(X)) % 5, weights)


COLUMNS = {
    **{name: text for name, (_, text) in CLEAN_AND_TEXT.items() if name != "real times and a marker"},
    "integers that repeat only across partitions": written(range(50)) * 12,
    "codes that repeat only across partitions": [f"u{n}" for n in range(50)] * 12,
    "a partition of markers": ["?"] * 60 + written(DECIMALS),
    "a leading zero in one partition": written(range(200)) * 2 + ["007"],
    "codes that merge across partitions": ["1.1"] * 50 + ["1.10"] * 50,
    "tickets": LEVELS["tickets"] * 2,
    "offsets that differ between partitions": written(BERLIN),
    "a zone": BERLIN,
    "unused levels": pd.Categorical(["b"] * 50 + ["z"] * 50, ["z", "unused", "b"]),
    "unused levels in an order": pd.Categorical(["b"] * 50 + ["z"] * 50, ["z", "unused", "b"], ordered=True),
}


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("listed", [None, "c"])
def test_the_schema_is_that_of_the_whole_table(name, listed):
    frame = pd.DataFrame({"c": COLUMNS[name]})
    local = small(ff.RandomForestRegressor).set_params(categorical_features=listed).fit(frame, np.zeros(len(frame)))
    if listed and name.startswith("floats"):
        frame = frame.astype(str)  # Partitions of nothing but floats would have another kind than the rest.
        local.fit(frame, np.zeros(len(frame)))
    assert fit(frame, categorical_features=listed).schema_.fields() == local.schema_.fields()


def test_the_forest_is_that_of_the_clean_table():
    clean, text = (pd.DataFrame({"c": values}) for values in CLEAN_AND_TEXT["a marker"])
    typed_apart = dd.from_map(lambda part: part, [text[:300], clean[300:]], enforce_metadata=False)
    expected = fit(clean, 2).predict(clean)
    for X in (dd.from_pandas(text, npartitions=2), typed_apart):
        assert_array_equal(ff.dask.predict(fit(X), X).compute(), expected)


def test_quantities_are_refused_though_no_partition_has_many():
    frame = pd.DataFrame({"rent": QUANTITIES["R$8,000"], "day": QUANTITIES["19.03.20"]})
    with pytest.raises(ValueError, match="(?s)'rent'.*'day'.*categorical_features"):
        fit(frame, 30)


def test_an_id_is_left_out_though_no_partition_has_many_rows():
    frame = pd.DataFrame({"mail": [f"person{n}@example.org" for n in range(100)], "x": np.arange(100) % 5})
    with pytest.warns(ff.IdColumnWarning, match="'mail'"):
        forest = fit(frame)
    assert forest.schema_.is_id(0) and forest.feature_importances_[0] == 0
    with pytest.raises(ValueError, match="no column to learn from"):
        fit(frame[["mail"]])


def test_weights_are_compared_across_partitions():
    with pytest.raises(ValueError, match="sample_weight.*ratio"):
        fit(pd.DataFrame({"x": range(4)}), 2, np.array([1, 1, 1e16, 1e16]))
    with pytest.raises(ValueError, match="sample_weight sums to"):
        fit(pd.DataFrame({"x": range(4)}), 2, np.full(4, 1e300))
