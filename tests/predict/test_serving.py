"""Records through the public methods, as a service calls them."""

import json
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastforest as ff
from tests.drawn_models import make_table

TABLE, LABELS, AMOUNTS = make_table(0)
TABLE = TABLE.drop(columns=["narrow", "wait"])
ROWS = make_table(1, 40)[0][list(TABLE)]
ROWS.loc[::7, "town"] = "elsewhere"
ROWS["size"] = ROWS["size"].round(3)


def as_json(frame):
    """With the keys in another order, and one more."""
    text = frame[list(frame)[::-1]].assign(order=17).to_json(orient="records", date_format="iso", double_precision=15)
    return json.loads(text)


METHODS = {
    "predict": lambda model, X: model.predict(X),
    "predict_proba": lambda model, X: model.predict_proba(X),
    "predict_votes": lambda model, X: model.predict_votes(X),
    "predict_quantiles": lambda model, X: model.predict_quantiles(X, [0.1, 0.9]),
    "apply": lambda model, X: model.apply(X),
    "shap_values": lambda model, X: ff.shap_values(model, X).values,
}
MODELS = [
    ff.RandomForestClassifier(5, random_state=0),
    ff.RandomForestRegressor(5, keep_targets=True, random_state=0),
    ff.DecisionTreeClassifier(random_state=0),
    ff.C45Classifier(),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_every_method_answers_for_records_as_for_their_frame(model):
    model.fit(TABLE, LABELS if hasattr(model, "predict_proba") else AMOUNTS)
    records = as_json(ROWS)
    for name, call in METHODS.items():
        if name == "shap_values" or hasattr(model, name):
            expected = call(model, ROWS)
            assert_array_equal(call(model, records), expected, strict=True)
            for row in range(8):
                assert_array_equal(call(model, records[row]), expected[row : row + 1], strict=True)
            with pytest.raises(ValueError, match="lacks the key 'town'"):
                call(model, {key: cell for key, cell in records[0].items() if key != "town"})


def test_a_fit_on_records_gives_the_forest_of_their_frame():
    forests = [ff.RandomForestRegressor(3, random_state=0).fit(X, AMOUNTS) for X in (TABLE, TABLE.to_dict("records"))]
    assert_array_equal(*(forest.predict(ROWS) for forest in forests))


def test_eight_threads_predict_single_records_from_a_models_first_use():
    forest = ff.RandomForestClassifier(10, random_state=0).fit(TABLE, LABELS)
    records, expected, interval = (
        as_json(ROWS) * 5,
        np.tile(forest.predict_proba(ROWS), (5, 1)),
        sys.getswitchinterval(),
    )
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            for _ in range(5):
                fresh = pickle.loads(pickle.dumps(forest))
                assert_array_equal(np.vstack(list(pool.map(fresh.predict_proba, records))), expected)
    finally:
        sys.setswitchinterval(interval)
