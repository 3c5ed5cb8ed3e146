"""`oob_curve` with a scorer, and the margins that it gives."""

import numpy as np
import pytest
from sklearn import metrics

import fastforest as ff
from tests.mixed_tables import is_left_out, mixed_table

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
X, TARGETS = mixed_table(300)
Y = np.where(TARGETS["number"] > 1, "yes", "no")


def fit(n_trees, y=Y, weights=None, **options):
    return ff.RandomForestClassifier(n_trees, max_depth=4, random_state=0, **options).fit(X, y, weights)


def share_of_yes(forest, X, y):
    return forest.predict_proba(X)[y == "yes", 1].mean()


@pytest.mark.parametrize(
    ("scoring", "name", "twin"),
    [
        ("roc_auc", "roc_auc", metrics.roc_auc_score),
        (metrics.get_scorer("neg_log_loss"), "neg_log_loss", lambda y, shares: -metrics.log_loss(y, shares)),
        (
            metrics.make_scorer(metrics.recall_score, pos_label="no"),
            "recall_score",
            lambda y, shares: np.mean(shares[y == "no"] <= 0.5),
        ),
        (share_of_yes, "share_of_yes", lambda y, shares: shares[y == "yes"].mean()),
        (metrics.recall_score, "recall_score", lambda y, shares: np.mean(shares[y == "yes"] > 0.5)),
    ],
)
def test_each_point_is_the_score_of_so_many_trees(scoring, name, twin):
    curve = ff.oob_curve(fit(8, voting="soft", oob_score="f1_macro"), X, Y, scoring=scoring)
    assert curve.metric == name
    for n_trees in (3, 8):
        shares = fit(n_trees, oob_score=True).oob_decision_function_[:, 1]
        assert curve.scores[n_trees - 1] == pytest.approx(twin(Y[~np.isnan(shares)], shares[~np.isnan(shares)]))


def test_a_regressor_has_scorers_and_no_margins():
    y = TARGETS["number"]
    forest = ff.RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, y)
    curve = ff.oob_curve(forest, X, y, scoring="neg_mean_absolute_error")
    assert curve.scores[-1] == pytest.approx(-np.abs(forest.oob_prediction_ - y).mean()) and curve.margins is None


def test_a_margin_is_the_lead_of_the_true_class_in_the_votes_out_of_bag():
    y, weights = TARGETS["label"], np.arange(300) % 5 > 0
    forest = fit(6, y, weights)
    answers, left_out, expected = forest.predict_each(X), is_left_out(forest, 300).T, np.full(300, np.nan)
    for row in np.flatnonzero(left_out.any(axis=1) & weights):
        shares = {label: np.mean(answers[row, left_out[row]] == label) for label in forest.classes_}
        expected[row] = shares.pop(y[row]) - max(shares.values())
    curve = ff.oob_curve(forest, X, y)
    np.testing.assert_allclose(curve.margins, expected, atol=1e-12)
    assert curve.strength == pytest.approx(np.nanmean(expected))


def test_bad_scorings():
    for scoring in ("auc", ["f1"], True):
        with pytest.raises(ValueError, match="scoring must be one scorer"):
            ff.oob_curve(fit(2), X, Y, scoring=scoring)
