"""Out-of-bag figures stand on the right rows, by the right metric, or say that they do not."""

import warnings
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn import metrics

import fastforest as ff
from fastforest.exceptions import OutOfBagWarning

pytestmark = pytest.mark.filterwarnings("error::fastforest.exceptions.OutOfBagWarning")

RANDOM = np.random.RandomState(0)
X = RANDOM.normal(size=(1000, 3))
AMOUNT = X[:, 0] + RANDOM.normal(size=1000) / 3
LABEL = AMOUNT > 0


def classifier(**parameters):
    return ff.RandomForestClassifier(50, max_depth=5, random_state=0, **parameters)


@pytest.mark.parametrize("groups", [None, np.arange(1000) // 4], ids=["rows", "groups"])
def test_rows_of_weight_zero_are_not_scored(groups):
    counts = np.arange(1000) % 10 > 0
    forests, importances = [], []
    for filler in (-999, 5):
        y = np.where(counts, AMOUNT, filler)
        forests.append(forest := ff.RandomForestRegressor(40, oob_score=True, random_state=0))
        forest.fit(X, y, counts * 1.0, groups=groups)
        assert forest.oob_score_ == pytest.approx(metrics.r2_score(y[counts], forest.oob_prediction_[counts]))
        curve = ff.oob_curve(forest, X, y)
        assert curve.scores[-1] == pytest.approx(forest.oob_score_) and curve.n_rows[-1] == 900
        importances.append(ff.oob_permutation_importance(forest, X, y, random_state=0).importances_mean)
    assert min(forest.oob_score_ for forest in forests) > 0.8
    np.testing.assert_allclose(*importances, atol=0.05)


def test_rows_of_weight_zero_have_no_margin():
    counts = np.arange(1000) % 2
    y = np.where(counts, LABEL, ~LABEL)
    forest = classifier(oob_score=True, max_samples=500).fit(X, y, counts)
    curve = ff.oob_curve(forest, X, y)
    assert curve.scores[-1] == forest.oob_score_ > 0.8 and curve.strength > 0.5


@pytest.mark.parametrize(
    ("name", "y", "expected"),
    [
        ("roc_auc", np.where(LABEL, "up", "down"), lambda shares: metrics.roc_auc_score(LABEL, shares[:, 1])),
        ("f1", 2 - LABEL, lambda shares: metrics.f1_score(LABEL, shares[:, 0] >= shares[:, 1])),
        ("neg_log_loss", AMOUNT.round().clip(-1, 1), lambda s: -metrics.log_loss(AMOUNT.round().clip(-1, 1), s)),
        ("roc_auc", X[:, :2] > 0, lambda shares: metrics.roc_auc_score(X[:, :2] > 0, shares[:, 1])),
    ],
)
def test_a_scorer_gets_shares_or_labels_as_it_needs(name, y, expected, tmp_path):
    ff.save(classifier(oob_score=name, voting="soft").fit(X, y), tmp_path / "forest.ff")
    forest = ff.load(tmp_path / "forest.ff")
    assert forest.oob_score_ == pytest.approx(expected(forest.oob_decision_function_))
    curve = ff.oob_curve(forest, X, y)
    assert curve.metric == name and curve.scores[-1] == pytest.approx(forest.oob_score_)
    with pytest.warns(OutOfBagWarning, match="Some inputs"):
        assert curve.scores[2] == pytest.approx(forest.set_params(n_estimators=3).fit(X, y).oob_score_)
    assert ff.to_sklearn(forest).oob_score is True


def test_a_regressor_takes_a_scorer_and_an_unknown_name_is_refused():
    forest = ff.RandomForestRegressor(40, oob_score="neg_mean_absolute_error", random_state=0).fit(X, AMOUNT)
    assert forest.oob_score_ == pytest.approx(-np.abs(forest.oob_prediction_ - AMOUNT).mean())
    assert ff.oob_curve(forest, X, AMOUNT).scores[-1] == pytest.approx(forest.oob_score_)
    with pytest.raises(ValueError, match="oob_score"):
        forest.set_params(oob_score="auc").fit(X, AMOUNT)


@pytest.mark.parametrize("on_dask", [False, True])
@pytest.mark.parametrize("weight", [0.001, 200_000.0])
def test_a_fraction_is_of_the_rows_whatever_they_weigh(on_dask, weight):
    forest = ff.RandomForestRegressor(1, max_samples=0.1)
    fit = partial(ff.dask.fit, forest, da.from_array(X)) if on_dask else partial(forest.fit, X)
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert fit(AMOUNT, np.full(1000, weight))[0].tree_.weight[0] == 100


@pytest.mark.parametrize(
    "y",
    [
        np.where(LABEL, b"up", b"down"),
        np.where(LABEL, b"up", b"down").astype(object),
        np.array(["none", 1], object)[LABEL * 1],
        np.datetime64("2024-01-01", "ns") + LABEL * np.timedelta64(1, "D"),
        pd.cut(pd.Series(AMOUNT), [-9, 0, 9]),
        pa.array(np.where(LABEL, "up", "down")).dictionary_encode(),
        pd.DataFrame({"word": np.where(LABEL, "up", "down"), "sign": X[:, 1] > 0}),
    ],
    ids=["bytes", "objects", "mixed", "dates", "intervals", "arrow", "two outputs"],
)
def test_every_tool_takes_the_labels_that_fit_takes(y):
    tree, forest = ff.DecisionTreeClassifier().fit(X, y), classifier(oob_score=True).fit(X, y)
    assert tree.score(X, y) == ff.evaluate(tree, X, y).accuracy == tree.prune(X, y).score(X, y) == 1
    assert forest.score(X, y) > ff.oob_curve(forest, X, y).scores[-1] == forest.oob_score_ > 0.8
    assert ff.oob_permutation_importance(forest, X, y, random_state=0).importances_mean[0] > 0.1


def test_a_regressor_scores_the_numbers_that_fit_takes():
    y = AMOUNT.round(2).astype(bytes)
    assert ff.DecisionTreeRegressor().fit(X, y).score(X, y) == pytest.approx(1)
