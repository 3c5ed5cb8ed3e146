"""An export holds no value of an id column, and no level that the training rows lacked."""

import numpy as np
import pandas as pd
import pytest

import fastforest as ff
from tests.io.databases import run_sqlite
from tests.io.test_onnx import assert_agrees

pytestmark = pytest.mark.filterwarnings("ignore::fastforest.TableWarning")

CUSTOMERS = [f"customer{i:03}" for i in range(200)]
X = pd.DataFrame(
    {
        "email": [f"person{i}@example.org" for i in range(300)],
        "customer": pd.Categorical(CUSTOMERS[:10] * 30, CUSTOMERS),
        "age": np.arange(300) % 47,
    }
)
Y = np.arange(300) % 10 % 3


@pytest.mark.parametrize(
    "model",
    [
        ff.RandomForestClassifier(3, random_state=0),
        ff.ExtraTreesRegressor(2, random_state=0),
        ff.DecisionTreeClassifier(min_samples_split=1000),
        ff.C45Classifier(),
        ff.ID3Classifier(),
    ],
)
def test_no_address_and_no_unused_level_is_exported(model):
    model.fit(X, Y)
    exported = [ff.export_sql(model, dialect=dialect).encode() for dialect in ("sqlite", "duckdb", "postgresql")]
    for content in [*exported, ff.to_onnx(model).SerializeToString()]:
        assert b"example.org" not in content
        assert not [name for name in CUSTOMERS[10:] if name.encode() in content]
    assert_agrees(model, X)
    assert run_sqlite(ff.export_sql(model), X.drop(columns="email")) == model.predict(X).tolist()
