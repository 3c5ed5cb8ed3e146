"""`BorutaSelector`."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib import pyplot
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import fastforest as ff
from tests.mixed_tables import mixed_table

N = 400
X, TARGETS = mixed_table(N)
RNG = np.random.default_rng(1)
X = X.assign(town=RNG.choice(list("abcdefgh"), N), day=pd.to_datetime(RNG.integers(900, size=N), unit="D"), one=1.0)
X.index += 7
Y, USEFUL = TARGETS["number"], ["size", "colour", "gap"]


def selector(forest_options=(), **options):
    return ff.BorutaSelector(ff.RandomForestRegressor(20, random_state=0, **dict(forest_options)), **options)


@pytest.fixture(scope="module")
def fitted():
    return pickle.loads(pickle.dumps(selector().fit(X, Y)))


def test_it_confirms_the_useful_columns_of_a_raw_frame(fitted):
    assert (fitted.confirmed_, fitted.tentative_) == (USEFUL, []) and len(fitted.rejected_) == 4
    assert fitted.get_feature_names_out().tolist() == USEFUL and fitted.get_support(indices=True).tolist() == [0, 1, 2]
    assert not hasattr(fitted.forest, "estimators_")


def test_the_report_follows_the_tests(fitted):
    """Among 7 columns, 10 hits in a row are the fewest that pass the level of 0.01: 7 / 2**10 lies below it."""
    report, frame = fitted.report_, fitted.to_frame()
    assert np.array_equal(report.hits, (report.z_scores > report.shadow_z_scores.clip(0)[:, None]).sum(axis=0))
    assert selector(max_iter=9).fit(X, Y).tentative_[:3] == USEFUL == selector(max_iter=10).fit(X, Y).confirmed_
    assert frame.loc["one", ["decision", "median_z", "hits"]].tolist() == ["rejected", 0, 0]
    assert frame.loc["one", "rounds"] < frame.loc["size", "rounds"] == fitted.n_iter_
    assert repr(report).startswith(f"3 confirmed, 0 tentative, 4 rejected after {fitted.n_iter_} rounds")
    ax = fitted.plot(max_features=4)
    assert {label.get_text() for label in ax.get_yticklabels()} > {*USEFUL, "best shadow"}
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["confirmed", "rejected", "shadow"]
    pyplot.close("all")


def test_a_table_stays_what_it_was(fitted):
    pd.testing.assert_frame_equal(fitted.transform(X), X[USEFUL])
    assert fitted.transform(pl.from_pandas(X)).equals(pl.from_pandas(X[USEFUL]))
    assert fitted.transform(pa.Table.from_pandas(X, preserve_index=False)).column_names == USEFUL
    assert fitted.transform(X.iloc[0].to_dict()) == [X.iloc[0][USEFUL].to_dict()]
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert fitted.transform(X.to_numpy())[:, 1].tolist() == X["colour"].tolist()
    with pytest.raises(ValueError, match="same order"):
        fitted.transform(X.iloc[:, ::-1])
    with pytest.raises(ValueError, match="lacks the key 'gap'"):
        fitted.transform({"size": 1, "colour": "red"})


def test_it_works_in_a_pipeline_and_threads_change_no_bit(fitted):
    pipeline = make_pipeline(selector({"n_jobs": 2}), ff.RandomForestRegressor(5)).fit(X, Y)
    assert pipeline[-1].feature_names_in_.tolist() == USEFUL and pipeline.score(X, Y) > 0.8
    np.testing.assert_array_equal(pipeline[0].report_.z_scores, fitted.report_.z_scores)


def test_the_forests_settings_follow_their_columns():
    options = {"feature_weights": {"gap": 0}, "monotonic_cst": [1] + [0] * 6, "replace": False, "oob_score": True}
    assert selector(options, max_iter=12).fit(X, Y, np.arange(N) % 3).confirmed_ == ["size", "colour"]


def test_sparse_tables_and_classes():
    table = sparse.random_array((N, 6), density=0.5, format="coo", random_state=0)
    y = np.where(table.toarray()[:, 4] > 0.3, "yes", "no")
    found = ff.BorutaSelector(ff.RandomForestClassifier(20), max_iter=10, random_state=0).fit(table, y)
    assert found.confirmed_ == ["x4"] and np.array_equal(found.transform(table).toarray(), table.toarray()[:, [4]])


def test_with_groups_a_column_that_only_names_the_group_is_not_confirmed():
    groups = np.arange(N) // 5
    table, y = RNG.normal(size=(N // 5, 3))[groups], RNG.normal(size=N // 5)[groups]
    assert len(selector(max_iter=10).fit(table, y, groups=range(N)).confirmed_) == 3
    assert selector(max_iter=10).fit(table, table[:, 1], groups=groups).confirmed_ == ["x1"]
    with pytest.warns(UserWarning, match="No features were selected"):
        assert selector(max_iter=10).fit_transform(table, y, groups=groups).shape == (N, 0)


def test_tentative_columns_are_kept_on_request():
    undecided = selector(max_iter=2).fit(X, Y)
    assert not undecided.support_.any() and undecided.set_params(keep_tentative=True).support_.all()


def test_refusals():
    with pytest.raises(NotFittedError):
        selector().transform(X)
    with pytest.raises(TypeError, match="needs a forest"):
        ff.BorutaSelector(ff.DecisionTreeRegressor()).fit(X, Y)
    with pytest.raises(ValueError, match="BorutaSelector needs a forest with bootstrap=True"):
        ff.BorutaSelector(ff.ExtraTreesRegressor()).fit(X, Y)
    with pytest.raises(ValueError, match="'alpha' parameter"):
        selector(alpha=0.5).fit(X, Y)


@pytest.mark.filterwarnings("ignore::fastforest.OutOfBagWarning")
def test_the_selector_and_the_search_pass_the_checks_of_scikit_learn():
    forest = ff.RandomForestClassifier(6, voting="soft", random_state=0)  # The checks expect soft votes.
    reason = "A bootstrap sample follows the weights in distribution only."
    weights = {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    check_estimator(ff.BorutaSelector(forest, max_iter=1, keep_tentative=True), on_skip=None)
    check_estimator(ff.OOBSearch(forest, {"max_depth": [2, None]}), expected_failed_checks=weights, on_skip=None)


def test_columns_are_taken_by_their_labels_and_not_from_an_index():
    signal, noise = np.random.RandomState(0).normal(size=(2, 200))
    years = pd.DataFrame({2019: noise, 2020: signal})
    selector = ff.BorutaSelector(ff.RandomForestRegressor(20, random_state=0), max_iter=10)
    assert list(selector.fit_transform(years, signal)) == [2020]
    with pytest.raises(ValueError, match="2020 stands where 2019 was"):
        selector.transform(years[[2020, 2019]])
    table = pa.table({"__index_level_0__": np.arange(200), "noise": noise, "signal": signal})
    assert selector.fit_transform(table, signal).column_names == ["signal"]
