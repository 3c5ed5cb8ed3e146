"""What `ForestImputer` fills in, and what it promises. tests/data/test_blanks.py has the libraries and the dtypes."""

import _thread
import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import fastforest as ff
from fastforest.models import imputer_rounds


def draw(n_rows, seed=0):
    """A whole table, and the same with a fifth of its cells blank. Only "noise" is unrelated to the others."""
    random = np.random.default_rng(seed)
    size, noise = random.normal(size=(2, n_rows))
    whole = pd.DataFrame({"size": size, "weight": 50 + 10 * size + random.normal(size=n_rows), "noise": noise})
    whole["grade"] = np.array(["low", "mid", "high"])[np.digitize(size, [-0.5, 0.5])]
    whole["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta((100 * size).round(), "D")
    return whole, whole.mask(random.random(whole.shape) < 0.2)


def errors(filled, whole, X):
    def error(name):
        guess, true = filled[name][X[name].isna()], whole[name][X[name].isna()]
        return (guess != true).mean() if name == "grade" else (((guess - true) / true.std()) ** 2).mean() ** 0.5

    return np.array([error(name) for name in X])


def imputer(n_estimators=20, **parameters):
    return ff.ForestImputer(n_estimators, random_state=0, **parameters)


def saved(model):
    ff.save(model, file := io.BytesIO())
    return file.getvalue()


WHOLE, X = draw(1000)
NEW_WHOLE, NEW = draw(1000, seed=1)


@pytest.fixture(scope="module")
def model():
    return imputer(40).fit(X)


def test_it_fills_numbers_levels_and_dates_and_stops_by_itself(model):
    assert (errors(model.transform(X), WHOLE, X) < [0.25, 0.3, 1.3, 0.08, 0.25]).all()
    assert 3 <= model.n_iter_ < model.max_iter and len(model.forests_) == 5 * model.n_iter_
    assert [len(forest) for forest in model.forests_[-6:]] == [5, 40, 40, 40, 40, 40]
    assert list(X.isna().sum().iloc[model.imputation_order_]) == sorted(X.isna().sum())


@pytest.mark.parametrize("max_iter", [1, 2, 10])
def test_fit_transform_is_fit_and_then_transform(max_iter):
    model = imputer(max_iter=max_iter)
    assert_frame_equal(model.fit_transform(X[:300]), model.transform(X[:300]), check_exact=True)
    assert model.n_iter_ <= max_iter


def test_it_fills_columns_that_were_whole_at_fit():
    assert (errors(imputer(40).fit(WHOLE).transform(NEW), NEW_WHOLE, NEW) < [0.3, 0.35, 1.3, 0.1, 0.3]).all()


def test_a_row_does_not_depend_on_its_batch(model):
    filled = model.transform(NEW)
    assert_frame_equal(model.transform(NEW[::-3]), filled[::-3], check_exact=True)
    assert_frame_equal(pd.concat(model.transform(NEW[i : i + 1]) for i in range(20)), filled[:20], check_exact=True)


def test_threads_and_storage_change_no_bit(model):
    for other in (imputer(40, n_jobs=3).fit(X), pickle.loads(pickle.dumps(model)), ff.load(io.BytesIO(saved(model)))):
        assert_frame_equal(other.transform(NEW), model.transform(NEW), check_exact=True)
        assert_array_equal(other.oob_errors_, model.oob_errors_)


def test_the_errors_are_those_of_new_rows(model):
    assert_allclose(model.oob_errors_, errors(model.transform(NEW), NEW_WHOLE, NEW), atol=0.1)


@pytest.mark.parametrize("n_others", [0, 18])
def test_an_error_is_not_flattered_by_blanks_that_were_filled_from_the_cell_itself(n_others):
    """Where a column's twin is blank, as in 40% of the rows, nine guesses in ten must be wrong."""
    random = np.random.default_rng(0)
    twins = np.repeat(random.integers(10, size=(1000, 1)), 2, axis=1)
    table = np.column_stack(
        [np.where(random.random(twins.shape) < 0.4, np.nan, twins), random.random((1000, n_others))]
    )
    found = imputer(max_iter=3, categorical_features=[0, 1]).fit(table).oob_errors_[:2]
    assert (found > 0.3).all() and (n_others or (found < 0.47).all())


def test_an_unseen_level_stays_and_predicts_as_a_blank(model):
    rows = NEW[:5].assign(size=np.nan)
    filled = model.transform(rows.assign(grade="new"))
    assert_frame_equal(filled, model.transform(rows.assign(grade=None)).assign(grade="new"), check_exact=True)


def test_ids_keep_their_blanks_and_stay_out_of_the_file():
    table = X[:200].assign(mail=[f"user{row}@example.org" if row else None for row in range(200)])
    with pytest.warns(ff.IdColumnWarning, match="mail") as caught:
        model = imputer().fit(table)
    filled = model.transform(table)
    assert len(caught) == 1 and filled["mail"].equals(table["mail"]) and filled.isna().sum().sum() == 1
    assert np.isnan(model.oob_errors_[-1]) and b"example.org" not in saved(model) + pickle.dumps(model)


def test_a_stored_imputer_holds_nothing_for_each_row():
    """The trees of these tables are the same stumps, so anything that is kept by row would show in the size."""
    small, large = (imputer().fit([[0.5, "a"], [1.5, "b"]] * n + [[None, "a"]]) for n in (600, 6000))
    for store in (saved, pickle.dumps):
        assert len(store(large)) - len(store(small)) < 1000


def test_only_the_commonest_of_very_many_levels_fill_blanks(monkeypatch):
    monkeypatch.setattr(imputer_rounds, "MAX_FILLED_LEVELS", 10)
    shop = np.concatenate([np.repeat(np.arange(10), 30), np.repeat(np.arange(10, 110), 3)])
    table = pd.DataFrame({"place": shop * 1.0, "shop": pd.Categorical(shop)})
    model = imputer().fit(table)
    filled = model.transform(table.assign(shop=None))["shop"]
    assert filled[:300].tolist() == shop[:300].tolist() and filled.max() < 10
    assert model.oob_errors_[1] == pytest.approx(0.5)


def test_a_column_with_no_value_stays_blank():
    table = X[:100].assign(nothing=np.nan, none=None)
    with pytest.warns(ff.TableWarning, match="no value at all in 'nothing', 'none'"):
        model = imputer().fit(table)
    assert model.transform(table).isna().sum().tolist() == [0] * 5 + [100] * 2
    assert model.transform(table.assign(nothing=2.5))["nothing"].eq(2.5).all() and np.isnan(model.oob_errors_[5:]).all()
    with pytest.warns(ff.TableWarning, match="'x0', 'x1'"):
        assert np.isnan(imputer().fit_transform(np.full((3, 2), np.nan))).all()


@pytest.mark.parametrize(
    ("rows", "blank", "expected", "expected_errors"),
    [
        ([[0.1, "a"]] * 7, [None, None], [0.1, "a"], [0, 0]),
        ([[1e308, "a"]], [None, None], [1e308, "a"], [0, 0]),
        ([[1.0], [np.nan], [4.0]], [np.nan], [2.5], [1]),
        ([["a", 1], ["b", 1], ["b", None], ["b", 1]], [None, None], ["b", 1], [0.25, 0]),
    ],
    ids=["constant", "one row", "one column", "one column that varies"],
)
def test_a_table_with_nothing_to_learn(rows, blank, expected, expected_errors):
    model = ff.load(io.BytesIO(saved(imputer().fit(rows))))
    assert model.transform([blank]).tolist() == [expected] and model.oob_errors_.tolist() == expected_errors


def test_two_rows_and_one_tree():
    filled = imputer(1).fit([[0.0, 5.0], [1.0, 7.0]]).transform([[np.nan, np.nan]])
    assert 0 <= filled[0, 0] <= 1 and 5 <= filled[0, 1] <= 7


def test_bad_input_is_refused_by_name(model):
    for call in (imputer().fit, imputer().fit_transform):
        with pytest.raises(TypeError, match="sample_weight"):
            call(X, sample_weight=np.ones(len(X)))
    for call in (imputer().fit, model.transform):
        with pytest.raises(TypeError, match="ForestImputer cannot fill a sparse X"):
            call(sparse.eye_array(5, format="csr"))
        with pytest.raises(ValueError, match="Column 'noise' of X contains infinity"):
            call(X.assign(noise=np.inf))
    with pytest.raises(ValueError, match=r"Column 'noise' of X cannot be the y of a forest.*limit"):
        imputer().fit(X.assign(noise=X["noise"] * 1e200))
    with pytest.raises(ValueError, match="max_iter"):
        imputer(max_iter=0).fit(X)


TOOLS = {
    **{name: () for name in ("to_onnx", "to_sklearn", "export_text", "export_graphviz", "plot_tree")},
    **{name: (X,) for name in ("shap_values", "shap_interaction_values", "proximity")},
    **{
        name: (X, X["size"])
        for name in ("evaluate", "oob_curve", "oob_permutation_importance", "plot_decision_regions")
    },
    "partial_dependence": (X, "size"),
    "subforest": ([0],),
}


@pytest.mark.parametrize(
    "call",
    [
        *(lambda model, name=name: getattr(ff, name)(model, *TOOLS[name]) for name in TOOLS),
        lambda model: ff.export_sql(model, dialect="sqlite"),
        lambda model: ff.merge([model, model]),
        lambda model: ff.OOBSearch(model, {"max_iter": [1]}).fit(X, WHOLE["size"]),
        lambda model: ff.BorutaSelector(model).fit(X, WHOLE["size"]),
        lambda model: ff.dask.fit(model, X, WHOLE["size"]),
        lambda model: ff.dask.predict(model, X),
    ],
    ids=[*TOOLS, "export_sql", "merge", "OOBSearch", "BorutaSelector", "dask.fit", "dask.predict"],
)
def test_the_tools_refuse_it_by_name(model, call):
    with pytest.raises((TypeError, ValueError), match="ForestImputer"):
        call(model)


@pytest.mark.parametrize(
    "edit",
    [
        {"imputation_order_": np.array([0, 1, 2, 3, 5])},
        {"imputation_order_": np.array([3, 3, 3, 3, 3])},
        {"plain_values_": np.array([0.0, 0, 0, 3, 0])},
        {"plain_values_": np.zeros(4)},
        {"cell_formats_": [("float", 10**9, "")] * 5},
        {"n_iter_": 1},
    ],
    ids=str,
)
def test_attributes_that_do_not_fit_are_neither_saved_nor_loaded(model, edit, monkeypatch):
    vars(edited := pickle.loads(pickle.dumps(model))).update(edit)
    with pytest.raises(ValueError, match="do not fit its columns"):
        saved(edited)
    with monkeypatch.context() as patch:
        patch.setattr(ff.ForestImputer, "_check_parts", lambda self: None)
        content = saved(edited)
    with pytest.raises(ValueError, match=r"damaged.*do not fit its columns"):
        ff.load(io.BytesIO(content))


def test_ctrl_c_leaves_it_as_it_was(monkeypatch):
    model, predict, calls = imputer().fit(X[:100]), imputer_rounds.predict_cells, []
    before = dict(vars(model))

    def interrupt_at_third(*arguments):
        calls.append(None)
        if len(calls) == 3:
            _thread.interrupt_main()
        return predict(*arguments)

    monkeypatch.setattr(imputer_rounds, "predict_cells", interrupt_at_third)
    with pytest.raises(KeyboardInterrupt):
        model.fit(NEW)
    assert len(calls) == 3 and all(vars(model)[name] is value for name, value in before.items())


def test_one_progress_bar_counts_every_tree(capsys):
    imputer().fit(X[:200])
    assert capsys.readouterr().err == ""
    n_trees = sum(map(len, imputer(verbose=1).fit(X[:200]).forests_))
    printed = capsys.readouterr().err
    assert f"{n_trees}/{n_trees}" in printed.split("\r")[-1] and printed.count("\n") == 1


def test_in_a_pipeline():
    names = ["size", "weight", "noise"]
    pipeline = make_pipeline(imputer(), LinearRegression()).fit(X[names], WHOLE["size"])
    assert pipeline.score(NEW[names], NEW_WHOLE["size"]) > 0.9
    assert pipeline[:-1].get_feature_names_out().tolist() == names


def test_set_output_names_the_library_and_keeps_the_types():
    table = X[:100]
    model = imputer().fit(table)
    expected, records = model.transform(table), table[table.columns[::-1]].to_dict("records")
    for given in (table, pl.from_pandas(table), pa.table(table), records):
        assert_frame_equal(model.set_output(transform="pandas").transform(given), expected)
        assert model.set_output(transform="polars").transform(given).equals(pl.from_pandas(expected))


@estimator_checks.parametrize_with_checks([ff.ForestImputer(3, max_iter=2)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    ["dataframe_column_names_consistency", "transformer_get_feature_names_out_pandas", "set_output_transform"],
)
def test_further_scikit_learn_checks(check):
    getattr(estimator_checks, f"check_{check}")("ForestImputer", ff.ForestImputer(2, max_iter=1))
