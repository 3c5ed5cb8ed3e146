import datetime as dt
import enum
from decimal import Decimal
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib import pyplot
from sklearn import metrics
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastforest as ff
from tests.drawn_models import KINDS, ODD_NAMES, fitted


def report_on(true, predicted, **options):
    """The report on a model that has learned `predicted` by heart."""
    X = np.arange(len(true))[:, None]
    return ff.evaluate(ff.DecisionTreeClassifier().fit(X, predicted), X, true, **options)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_class_figures_equal_those_of_scikit_learn(is_weighted):
    rng = np.random.default_rng(0)
    true, predicted = rng.choice(list("abde"), 90), rng.choice(list("bcde"), 90)
    weights = {"sample_weight": rng.random(90) if is_weighted else None}
    report = report_on(true, predicted, **weights)
    assert report.classes == report.confusion_matrix.labels == list("abcde")
    assert report.accuracy == pytest.approx(metrics.accuracy_score(true, predicted, **weights))
    np.testing.assert_allclose(report.confusion_matrix, metrics.confusion_matrix(true, predicted, **weights))
    np.testing.assert_allclose(
        [list(by_class.values()) for by_class in (report.precision, report.recall, report.f1, report.support)],
        metrics.precision_recall_fscore_support(true, predicted, zero_division=np.nan, **weights),
    )


@pytest.mark.parametrize(
    "labels",
    [
        np.array([10, 20, 5]),
        np.array(["b", "c", "a much longer one"]),
        np.array(["2020", "2021", "2019"], "datetime64[ns]"),
        np.array([1, "1", 2.0], object),
        pd.Categorical(["x", "y", "z"]),
    ],
)
def test_the_matrix_is_read_by_labels_of_any_type(labels):
    first, second, new = (np.asarray(labels)[k] for k in range(3))
    report = report_on(labels[[0, 0, 1, 2]], labels[[0, 1, 1, 1]])
    matrix = report.confusion_matrix
    assert [matrix[first, second], matrix[second, first], matrix[new, second]] == [1, 0, 1]
    assert matrix.to_pandas().loc[new, second] == 1
    assert (report.recall[first], report.recall[new], report.precision[second]) == (0.5, 0, 1 / 3)
    assert np.isnan(report.precision[new])


LABELS = {
    "bytes": np.array([b"a", b"\xff", b"c"]),
    "bytes as objects": pd.Series([b"a", b"b", b"c"]),
    "booleans": pl.Series([True, False, False]),
    "nullable": pd.Series([3, 1, 2], dtype="Int64"),
    "large integers": np.array([2**63 + 1, 2**63 + 2, 0], np.uint64),
    "days": pa.chunked_array([[dt.date(2020, 1, day) for day in (1, 2, 3)]]),
    "nanoseconds": pd.Series(np.arange(3).astype("datetime64[ns]")),
    "zoned": pd.Series(pd.date_range("2020", periods=3, tz="UTC")),
    "durations": np.arange(3).astype("timedelta64[ns]"),
    "intervals": pd.cut(pd.Series([1, 5, 9]), 3),
    "enum": list(enum.Enum("Grade", "A B C")),
    "decimals": [Decimal("1.5"), Decimal(2), Decimal(3)],
    "tuples": pd.Series([(1, 2), (1, 3), (2, 2)]),
}


@pytest.mark.parametrize(
    ("name", "is_one_of_two"),
    [*((name, False) for name in LABELS), *((name, True) for name in ("bytes", "days", "zoned", "intervals", "enum"))],
)
def test_whatever_labels_fit_takes_are_evaluated(name, is_one_of_two):
    y = pd.DataFrame({"own": pd.Series(LABELS[name]), "other": [0, 1, 2]}) if is_one_of_two else LABELS[name]
    report = ff.evaluate(ff.DecisionTreeClassifier().fit([[0], [1], [2]], y), [[1], [1], [2]], y)
    assert report.accuracy == pytest.approx(2 / 3) and "0.667" in str(report)


def test_the_printed_tables_line_up_also_in_chinese():
    assert str(report_on(["好瓜", "好瓜", "bad", "new"], ["好瓜", "bad", "bad", "bad"])).splitlines() == [
        "Accuracy 0.500 on 4 rows",
        "      precision  recall     f1  support",
        "bad       0.333   1.000  0.500        1",
        "new           -   0.000  0.000        1",
        "好瓜      1.000   0.500  0.667        2",
        "",
        "ROC AUC 0.639, log loss 18.02, Brier score 1, average precision 0.444",
        "",
        "Confusion matrix (rows: true, columns: predicted)",
        "      bad  new  好瓜",
        "bad     1    0     0",
        "new     1    0     0",
        "好瓜    1    0     1",
    ]


@pytest.mark.filterwarnings("ignore:Glyph")
def test_names_stay_text_in_html_and_plots():
    report = report_on(ODD_NAMES, ODD_NAMES[::-1])
    page = ElementTree.fromstring(f"<body>{report._repr_html_()}</body>")
    assert set(ODD_NAMES) <= {cell.text for cell in page.iter("th")}
    ax = pyplot.subplots()[1]
    assert report.plot(ax=ax) is ax
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_yticklabels()] == sorted(ODD_NAMES)
    assert {text.get_position()[::-1] for text in ax.texts} == set(map(tuple, np.argwhere(report.confusion_matrix)))
    pyplot.close()


def test_many_classes_print_briefly():
    predicted = np.arange(600) // 2
    report = report_on(np.where(predicted == 7, 299, predicted), predicted)
    lines = str(report).splitlines()
    assert len(lines) < 50 and lines[-1].split() == ["299", "7", "2"]
    assert report.plot().images[0].get_array().shape == (300, 300)
    pyplot.close()


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_regression_figures_equal_those_of_scikit_learn(n_outputs):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(80, 3)), rng.normal(size=(80, n_outputs)).squeeze(), rng.random(80)
    model = make_pipeline(StandardScaler(), Ridge()).fit(X, y)
    report, predicted = ff.evaluate(model, X, y, sample_weight=weights), model.predict(X)
    measures = metrics.r2_score, metrics.root_mean_squared_error, metrics.mean_absolute_error
    expected = [measure(y, predicted, sample_weight=weights) for measure in measures]
    assert [report.r2, report.rmse, report.mae] == pytest.approx(expected)
    assert f"{report.r2:.3f}" in str(report) and f"{report.mae:.4g}" in report._repr_html_()
    points = np.c_[y, predicted][:, ::n_outputs]
    np.testing.assert_array_equal(report.plot().collections[0].get_offsets(), points)
    pyplot.close()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_several_outputs_have_a_report_each(frame):
    report = report_on(
        frame({"size": [1, 1, 2, 2], "kind": list("aabb")}), frame({"size": [1, 2, 2, 2], "kind": list("aaba")})
    )
    assert (report.accuracy, [each.accuracy for each in report.outputs]) == (0.5, [0.75, 0.75])
    assert report.recall == [{1: 0.5, 2: 1}, {"a": 1, "b": 0.5}]
    assert "kind: Accuracy 0.750" in str(report)
    assert report.plot(output=1).get_title() == "kind: accuracy 0.750"
    pyplot.close()


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "two outputs"])
def test_the_headline_is_the_score_of_every_estimator(kind):
    model, _, rows = fitted(kind)
    y = model.predict(rows)
    y[:50] = y[:50][::-1]
    report = ff.evaluate(model, rows, y)
    assert (report.accuracy if hasattr(model, "classes_") else report.r2) == pytest.approx(model.score(rows, y))


def test_wrong_input_is_named():
    X, model = [[0], [1]], ff.DecisionTreeClassifier()
    with pytest.raises(NotFittedError):
        ff.evaluate(model, X, [0, 1])
    model.fit(X, [0, 1])
    for y, message in [([0], "X has 2 rows and y has 1"), ([0, None], "missing"), ([[0, 1]] * 2, "but y has 2")]:
        with pytest.raises(ValueError, match=message):
            ff.evaluate(model, X, y)
    with pytest.raises(TypeError, match="classifier or regressor, not list"):
        ff.evaluate(X, model, [0, 1])
    with pytest.raises(ValueError, match=r"it has \['0', '1'\], and the model \[0, 1\]"):
        ff.evaluate(model, X, ["0", "1"])
