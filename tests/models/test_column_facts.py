"""Declared orders and the columns with missing values reach the model, and stay with it wherever it goes."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import fastforest as ff

SIZES = pd.CategoricalDtype(["XS", "S", "M", "L", "XL"], ordered=True)
X = pd.DataFrame({"size": pd.Series(["XS", "S", "L"] * 20, dtype=SIZES), "gaps": [1, np.nan, 1, 1] * 15, "flat": 0.0})
Y = np.array([0, 0, 9] * 20)
EVERY_SIZE = pd.DataFrame({"size": pd.Series(SIZES.categories, dtype=SIZES), "gaps": 1.0, "flat": 0.0})


def on_dask(forest, X, y):
    return ff.dask.fit(forest, dd.from_pandas(X, npartitions=3), y)


@pytest.mark.parametrize("kind", [ff.DecisionTreeRegressor, ff.RandomForestRegressor, ff.RandomForestClassifier])
def test_a_declared_order_is_split_in_its_order(kind):
    predicted = kind(random_state=0).fit(X, Y).predict(EVERY_SIZE)
    assert predicted[[0, 1, 3, 4]].tolist() == [0, 0, 9, 9]


@pytest.mark.parametrize("kind", [ff.DecisionTreeRegressor, ff.RandomForestRegressor, ff.ExtraTreesRegressor])
def test_a_declared_order_takes_a_monotonic_constraint(kind):
    predicted = kind(monotonic_cst=[1, 0, 0], random_state=0).fit(X, [3, 0, 9] * 20).predict(EVERY_SIZE)
    assert (np.diff(predicted) >= 0).all() and predicted[0] < predicted[-1]


@pytest.mark.parametrize("kind", [ff.ID3Classifier, ff.C45Classifier])
def test_the_textbook_trees_keep_a_branch_for_each_level(kind):
    model = kind().fit(X, Y)
    assert model.tree_.many_way[0] and not model.schema_.is_ordered(0)
    assert model.schema_.incomplete == {1}


@pytest.mark.parametrize("way", ["model.ff", "model.csv", "pickle"])
def test_both_facts_are_stored(way, tmp_path):
    model = ff.DecisionTreeRegressor().fit(X, Y)
    if way == "pickle":
        again = pickle.loads(pickle.dumps(model))
    else:
        ff.save(model, tmp_path / way)
        again = ff.load(tmp_path / way)
    assert (again.schema_.ordered, again.schema_.incomplete) == ({0}, {1})
    assert ff.export_text(again) == ff.export_text(model)
    np.testing.assert_array_equal(again.predict(EVERY_SIZE), model.predict(EVERY_SIZE))


@pytest.mark.parametrize("fit", [ff.RandomForestRegressor.fit, on_dask], ids=["local", "dask"])
def test_a_forest_knows_the_missing_values_of_all_its_fits(fit):
    forest = fit(ff.RandomForestRegressor(3, warm_start=True, random_state=0), X, Y)
    assert (forest.schema_.ordered, forest.schema_.incomplete) == ({0}, {1})
    assert forest.predict(EVERY_SIZE)[-1] == 9
    other = X.assign(gaps=1.0, flat=[np.nan] + [0.0] * 59)
    assert ff.merge([forest, ff.RandomForestRegressor(2).fit(other, Y)]).schema_.incomplete == {1, 2}
    assert fit(forest.set_params(n_estimators=5), other, Y).schema_.incomplete == {1, 2}


def test_forests_that_declare_different_orders_merge_with_their_own_predictions():
    backwards = X.assign(size=X["size"].cat.reorder_categories(SIZES.categories[::-1]))
    parts = [ff.RandomForestRegressor(3, random_state=seed).fit(rows, Y) for seed, rows in enumerate([X, backwards])]
    expected = np.mean([part.predict(EVERY_SIZE) for part in parts], axis=0)
    np.testing.assert_allclose(ff.merge(parts).predict(EVERY_SIZE), expected)
