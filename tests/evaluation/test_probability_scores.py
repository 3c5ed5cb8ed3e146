"""The scores of class shares in `evaluate`'s reports, and the reports as frames."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.multioutput import ClassifierChain

import fastforest as ff
from fastforest.evaluation import probability_scores


def noisy_classes(n_classes, n_rows=400):
    rng = np.random.default_rng(n_classes)
    y = rng.permutation(n_rows) % n_classes
    return np.c_[y + rng.normal(size=n_rows), rng.normal(size=n_rows)], y


def scores(report):
    return [report.roc_auc, report.log_loss, report.brier_score]


def expected_scores(y, shares, weights=None):
    positive = shares[:, 1] if shares.shape[1] == 2 else shares
    return [
        metrics.roc_auc_score(y, positive, multi_class="ovr", sample_weight=weights),
        metrics.log_loss(y, shares, sample_weight=weights),
        metrics.brier_score_loss(y, positive, sample_weight=weights),
    ]


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("model", [ff.RandomForestClassifier(5, random_state=0), LogisticRegression()], ids=str)
def test_the_scores_equal_those_of_scikit_learn(model, n_classes, is_weighted):
    X, y = noisy_classes(n_classes)
    weights = np.arange(200) % 4 * 0.3 if is_weighted else None
    report = ff.evaluate(model.fit(X[:200], y[:200]), X[200:], y[200:], sample_weight=weights)
    assert scores(report) == pytest.approx(expected_scores(y[200:], model.predict_proba(X[200:]), weights), rel=1e-12)
    assert f"ROC AUC {report.roc_auc:.3f}" in str(report) and "Brier score" in report._repr_html_()
    assert scores(pickle.loads(pickle.dumps(report))) == scores(report)


@pytest.mark.parametrize("form", [np.array, sparse.coo_array, np.ndarray.tolist, pd.DataFrame, pl.DataFrame, pa.table])
def test_many_classes_are_scored_in_blocks(form, monkeypatch):
    X, y = noisy_classes(20)
    table = form({"a": X[:, 0], "b": X[:, 1]} if form in (pd.DataFrame, pl.DataFrame, pa.table) else X)
    model = ff.DecisionTreeClassifier(max_depth=4).fit(X if form is sparse.coo_array else table, y)
    monkeypatch.setattr(probability_scores, "CELLS_IN_A_BLOCK", 20 * 70)
    assert scores(ff.evaluate(model, table, y)) == pytest.approx(expected_scores(y, model.predict_proba(table)))


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_no_table_of_all_the_shares_is_built():
    X, y = noisy_classes(1_000, 6_000)
    model = ff.RandomForestClassifier(2, random_state=0).fit(X, y)
    ff.evaluate(model, X[:600], y[:600])
    tracemalloc.start()
    try:
        scores_in_blocks, peak = scores(ff.evaluate(model, X, y)), tracemalloc.get_traced_memory()[1]
        tracemalloc.reset_peak()
        model.predict(X)
        assert peak < tracemalloc.get_traced_memory()[1] + 6_000 * 1_000 * 8 / 2 and scores_in_blocks[0] > 0.5
    finally:
        tracemalloc.stop()


def test_classes_that_only_y_or_only_the_model_has():
    model = ff.DecisionTreeClassifier().fit([[0], [1], [2]], ["b", "c", "d"])
    report = ff.evaluate(model, [[0], [1], [1]], ["b", "c", "a"])
    assert scores(report) == pytest.approx([(0.5 + 1 + 0.75) / 3, -np.log(2**-52) / 3, 2 / 3])
    report = ff.evaluate(model, [[0], [1]], ["b", "c"], sample_weight=[1, 0])
    assert np.isnan(report.roc_auc) and "ROC AUC -, log loss 0, Brier score 0" in str(report)


def test_a_model_without_shares_has_no_such_scores():
    X, y = noisy_classes(2)
    for model, labels in [(RidgeClassifier(), y), (ClassifierChain(LogisticRegression()), np.c_[y, 1 - y])]:
        report = ff.evaluate(model.fit(X, labels), X, labels)
        assert scores(report) == [None] * 3 and "ROC" not in str(report)


def test_several_outputs_have_their_own_scores_and_the_means():
    X, y = noisy_classes(3)
    Y = pd.DataFrame({"three": y, "two": y % 2})
    model = ff.DecisionTreeClassifier(max_depth=2).fit(X, Y)
    report, expected = ff.evaluate(model, X, Y), list(map(expected_scores, Y.T.to_numpy(), model.predict_proba(X)))
    np.testing.assert_allclose([*map(scores, report.outputs), scores(report)], [*expected, np.mean(expected, axis=0)])
    frame = report.to_frame()
    assert frame.index.names == ["output", "class"] and frame.loc[("two", 1), "recall"] == report.recall[1][1]


def test_reports_as_frames():
    X = [[0], [1], [1]]
    report = ff.evaluate(ff.DecisionTreeClassifier().fit(X, ["no", "yes", "yes"]), X, ["no", "no", "yes"])
    assert report.to_frame().loc["no"].to_dict() == {"precision": 1, "recall": 0.5, "f1": 2 / 3, "support": 2}
    assert report.confusion_matrix.to_frame().loc["no", "yes"] == 1
    Y = pd.DataFrame({"a": [0, 2, 2], "b": [0, 1, 3]})
    report = ff.evaluate(ff.DecisionTreeRegressor().fit(X, Y), X, Y)
    assert report.to_frame()["mae"].to_dict() == {"a": 0, "b": 2 / 3}
    assert report.outputs[0].to_frame().to_dict("records") == [{"r2": 1, "rmse": 0, "mae": 0}]
