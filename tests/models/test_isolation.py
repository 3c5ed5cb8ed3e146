"""What an isolation forest calls unusual, and that all its forms agree."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import fastforest as ff
from fastforest.grow.totally_random.path_lengths import average_path_length
from tests.io import test_onnx
from tests.io.databases import run_duckdb, run_sqlite


def orders(n=4000, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "amount": rng.normal(50, 10, n),
            "paid": rng.random(n) < 0.5,
            "shop": rng.choice(["north", "south", "west"], n),
            "coupon": rng.choice(np.array(["ten", "five", None]), n),
            "weight": np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n)),
            "postcode": [f"p{code}" for code in rng.integers(150, size=n)],
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.normal(200, 30, n).round(), "D"),
            "floor": pd.Categorical(rng.choice([1, 2, np.nan], n), [1, 2, 3]),
        }
    )


X = orders()
ODD = {"shop": "moon", "coupon": "free", "postcode": "p999", "floor": 3, "amount": np.nan, "paid": None, "day": pd.NaT}


@pytest.fixture(scope="module")
def forest():
    return ff.IsolationForest(random_state=0).fit(X)


def with_odd_rows(rows):
    return pd.concat([rows, *(rows[:3].assign(**{name: value}) for name, value in ODD.items())], ignore_index=True)


def ranks_among(model, rows, usual):
    """The fraction of the usual rows that score below each row."""
    return np.searchsorted(np.sort(model.score_samples(usual)), model.score_samples(rows)) / len(usual)


@pytest.mark.parametrize(("name", "value"), [*ODD.items(), ("shop", None)])
def test_what_the_fit_never_saw_is_unusual_and_its_column_is_blamed(forest, name, value):
    rows = orders(9, seed=1).assign(**{name: value})
    assert np.median(ranks_among(forest, rows, X)) < 0.01
    assert (ff.shap_values(forest, rows).to_frame().idxmin(axis=1) == name).all()


@pytest.mark.parametrize(("name", "value"), [("shop", "moon"), ("amount", np.nan)])
def test_one_unseen_cell_is_unusual_in_a_wide_table(name, value):
    table = X.join(pd.DataFrame(np.random.default_rng(0).normal(size=(len(X), 70))).add_prefix("noise"))
    model = ff.IsolationForest(random_state=0).fit(table)
    assert np.median(ranks_among(model, table[:9].assign(**{name: value}), table)) < 0.01
    assert ff.IsolationForest(max_samples=2).fit(table).predict(table[:1]).shape == (
        1,
    )  # It has more guards than rows.


@pytest.mark.parametrize("name", ["coupon", "weight", "floor"])
def test_a_missing_value_is_ordinary_where_many_rows_have_one(forest, name):
    assert 0.35 < np.median(ranks_among(forest, X[X[name].isna()], X)) < 0.8


@pytest.mark.parametrize(("name", "value"), [("shop", "east"), ("shop", None), ("amount", np.nan), ("coupon", "one")])
@pytest.mark.parametrize("n_rare", [1, 20])
def test_what_few_training_rows_have_is_unusual(name, value, n_rare):
    table = X.copy()
    table.loc[: n_rare - 1, name] = value
    scores = ff.IsolationForest(random_state=0).fit(table).score_samples(table)
    assert roc_auc_score(table.index < n_rare, -scores) > 0.97


def test_a_level_is_the_more_unusual_the_rarer_it_is():
    counts = {"a": 20000, "b": 2000, "c": 100, "d": 10}
    table = pd.DataFrame({"level": np.repeat(list(counts), list(counts.values()))})
    table["noise"] = np.random.default_rng(0).normal(size=len(table))
    scores = ff.IsolationForest(random_state=0).fit(table).score_samples([{"level": x, "noise": 0} for x in "abcdz"])
    assert (np.diff(scores) < 0).all()


def test_a_new_level_is_ordinary_where_most_rows_have_one_and_an_id_plays_no_part():
    def table(seed):
        codes = np.random.default_rng(seed).integers(3000, size=2000)
        return orders(2000, seed).assign(
            client=[f"c{code}" for code in codes], key=[f"k{seed}{i}" for i in range(2000)]
        )

    with pytest.warns(ff.IdColumnWarning, match="key"):
        model = ff.IsolationForest(random_state=0).fit(table(0))
    with pytest.warns(ff.UnseenLevelsWarning, match="client"):
        assert 0.35 < np.median(ranks_among(model, table(1), table(0))) < 0.65
    assert not ff.shap_values(model, table(0)[:8]).to_frame()["key"].any()
    ff.save(model, file := io.BytesIO())
    assert b"k01234" not in file.getvalue() + pickle.dumps(model)


@pytest.mark.parametrize("column", range(4))
def test_a_missing_value_is_unusual_in_a_whole_table_of_numbers(column):
    rng = np.random.default_rng(0)
    table = np.column_stack([rng.normal(size=2000), rng.random(2000), rng.integers(2, size=2000), np.ones(2000)])
    rows = table[:50].copy()
    rows[:, column] = np.nan
    assert np.median(ranks_among(ff.IsolationForest(random_state=0).fit(table), rows, table)) < 0.03


def test_on_numbers_the_scores_are_those_of_scikit_learn_up_to_chance():
    table = np.random.default_rng(0).standard_t(4, size=(500, 3))
    ours, theirs = (
        kind(n_estimators=300, random_state=0).fit(table) for kind in (ff.IsolationForest, ensemble.IsolationForest)
    )
    assert np.abs(ours.score_samples(table) - theirs.score_samples(table)).mean() < 0.008
    assert max(member.get_depth() for member in ours) == 8


def test_shap_values_add_up_to_the_mean_path_length(forest):
    rows = with_odd_rows(X[:11])
    result, lengths = ff.shap_values(forest, rows), forest.predict_each(rows).mean(axis=1)
    assert_allclose(result.values.sum(axis=1) + result.base_values, lengths, rtol=1e-12)
    assert_allclose(forest.score_samples(rows), -(2 ** (-lengths / average_path_length(256))), rtol=1e-13)
    assert_allclose(ff.shap_interaction_values(forest, rows).values.sum(axis=2), result.values, atol=1e-11)


def test_every_form_of_a_table_gets_the_same_scores(forest):
    rows = with_odd_rows(X[:30]).astype({"floor": float, "paid": "boolean"})
    expected, records = forest.score_samples(rows), rows.to_dict("records")
    for other in (pl.from_pandas(rows), pa.table(rows), records):
        assert_array_equal(forest.score_samples(other), expected)
    assert_array_equal([forest.score_samples(record)[0] for record in records], expected)
    assert_array_equal(
        clone(forest).fit(pl.from_pandas(X.astype({"floor": object}))).schema_.levels(3), ("five", "ten", None)
    )


def test_threads_processes_and_storage_change_no_bit():
    weights, rows = np.arange(len(X)) % 4, with_odd_rows(X[:300])
    for options, weight in (({"max_features": 5}, None), ({"max_samples": 1.0, "n_estimators": 12}, weights)):
        model = ff.IsolationForest(contamination=0.1, random_state=0, **options).fit(X, sample_weight=weight)
        ff.save(model, file := io.BytesIO())
        others = [ff.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model))]
        others.append(clone(model).set_params(n_jobs=3).fit(X, sample_weight=weight))
        for other in others:
            assert_array_equal(other.decision_function(rows), model.decision_function(rows))
            assert_array_equal(other.estimators_samples_, model.estimators_samples_)
            assert_array_equal(other.estimators_features_, model.estimators_features_)
    with parallel_config("multiprocessing"):
        other = clone(model).set_params(n_jobs=2).fit(X, sample_weight=weights)
    assert_array_equal(other.decision_function(rows), model.decision_function(rows))


def test_onnx_and_sql_tell_a_missing_value_from_an_unseen_level():
    model, rows = ff.IsolationForest(n_estimators=8, random_state=0).fit(X), with_odd_rows(X[:40])
    rows = rows.astype({"floor": float, "paid": float})
    assert_allclose(test_onnx.run(model, rows)["score_samples"], model.score_samples(rows), rtol=1e-12)
    for dialect, run in (("sqlite", run_sqlite), ("duckdb", run_duckdb)):
        scores = run(ff.export_sql(model, dialect=dialect, method="score_samples"), rows)
        assert_allclose(scores, model.score_samples(rows), rtol=1e-12)


def test_weights_are_chances_and_count_in_the_contamination():
    table = np.random.default_rng(0).normal(size=(1000, 2))
    table[:100] += 20
    model = ff.IsolationForest(random_state=0)
    plain = model.fit(table).score_samples(table)
    assert_array_equal(model.fit(table, sample_weight=np.full(1000, 7)).score_samples(table), plain)
    weights = np.where(np.arange(1000) < 100, 50.0, 1.0)
    model.set_params(contamination=0.1).fit(table, sample_weight=weights)
    assert model.score_samples(table)[:100].mean() > model.score_samples(table)[100:].mean()
    assert 0.09 < np.average(model.predict(table) == -1, weights=weights) <= 0.1


def test_a_warm_start_ends_where_one_fit_would(forest):
    model = ff.IsolationForest(n_estimators=30, warm_start=True, random_state=0).fit(X)
    assert_array_equal(model.set_params(n_estimators=100).fit(X).score_samples(X), forest.score_samples(X))
    with pytest.warns(UserWarning, match="does not fit new trees"):
        assert (model.set_params(contamination=0.25).fit(X).predict(X) == -1).mean() == 0.25
    model.offset_ = -1.0
    assert (model.predict(X) == 1).all()


@pytest.mark.parametrize("n_rows", [1, 2, 3, 77, 1000])
@pytest.mark.parametrize("cell", [1.5, "a", np.nan])
def test_a_constant_table_has_no_outliers(n_rows, cell):
    table = pd.DataFrame({"a": [cell] * n_rows, "b": 0.0})
    for options in ({}, {"bootstrap": True}, {"contamination": 0.3}):
        model = ff.IsolationForest(n_estimators=7, warm_start=True, **options).fit(table)
        assert (model.score_samples(table) == -0.5).all() and (model.predict(table) == 1).all()
        assert (model.set_params(n_estimators=13, max_samples=0.5).fit(table).predict(table) == 1).all()


@pytest.mark.parametrize(
    "bad",
    [{"contamination": x} for x in (0, 0.6, -1, np.nan, "most", None)]
    + [{"max_samples": x} for x in (0, 1.5, "all")]
    + [{"max_features": x} for x in (0, 9, 1.5)],
    ids=str,
)
def test_a_bad_parameter_is_named_and_the_model_stays_as_it_was(bad):
    model = ff.IsolationForest(n_estimators=3).fit(X)
    expected = model.score_samples(X[:5])
    with pytest.raises(ValueError, match=next(iter(bad))):
        model.set_params(**bad).fit(X[:100])
    assert_array_equal(model.score_samples(X[:5]), expected)


def test_infinity_is_refused_even_in_a_row_that_no_tree_draws():
    table = np.zeros((5000, 2))
    table[17, 1] = np.inf
    with pytest.raises(ValueError, match="olumn 1.*infinit"):
        ff.IsolationForest(n_estimators=1, max_samples=2).fit(table)
