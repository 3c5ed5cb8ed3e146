"""A column of many levels wins a split only by what new rows would show too."""

import numpy as np
import pandas as pd
import pytest

import fastforest as ff

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # Identifiers get a warning, which has its own tests.
MODELS = {
    "shallow forest": lambda task: getattr(ff, f"RandomForest{task}")(40, max_depth=4, random_state=0),
    "deep forest": lambda task: getattr(ff, f"RandomForest{task}")(40, random_state=0),
    "extra trees": lambda task: getattr(ff, f"ExtraTrees{task}")(40, random_state=0),
    "shallow tree": lambda task: getattr(ff, f"DecisionTree{task}")(max_depth=4, random_state=0),
    "deep tree": lambda task: getattr(ff, f"DecisionTree{task}")(random_state=0),
}
N_TRAINING, N_ROWS = 4000, 24_000


def held_out_score(model, X, y):
    return model.fit(X[:N_TRAINING], y[:N_TRAINING]).score(X[N_TRAINING:], y[N_TRAINING:])


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
@pytest.mark.parametrize("name", MODELS)
def test_identifiers_and_noise_cost_next_to_nothing(name, task):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(N_ROWS, 4)), columns=list("abcd"))
    y = X.a + X.b + 0.8 * rng.normal(size=N_ROWS)
    y = y > 0 if task == "Classifier" else y
    without = held_out_score(MODELS[name](task), X, y)
    for codes in np.arange(N_ROWS), rng.integers(500, size=N_ROWS):
        assert held_out_score(MODELS[name](task), X.assign(key=[f"u{code}" for code in codes]), y) > without - 0.01


@pytest.mark.parametrize("name", ["shallow forest", "deep forest", "shallow tree"])
def test_a_real_effect_of_many_levels_is_found(name):
    rng = np.random.default_rng(0)
    codes = rng.integers(300, size=N_ROWS)
    X = pd.DataFrame(rng.normal(size=(N_ROWS, 2)), columns=list("ab")).assign(key=[f"u{code}" for code in codes])
    y = rng.normal(size=300)[codes] + 0.3 * X.a + 0.5 * rng.normal(size=N_ROWS)
    assert held_out_score(MODELS[name]("Regressor"), X, y) > 0.65  # No model can pass 0.82, and `a` alone gives 0.07.


@pytest.mark.parametrize("like", ["low", "middle", "high"])
def test_a_forest_sends_missing_values_with_the_level_that_they_resemble(like):
    means = {"low": 0.0, "middle": 5.0, "high": 10.0}
    levels = pd.DataFrame({"size": [*means, None] * 50})
    y = levels["size"].fillna(like).map(means)
    forest = ff.RandomForestRegressor(5, max_depth=2, random_state=0).fit(levels, y)
    np.testing.assert_array_equal(forest.predict(levels), y)
