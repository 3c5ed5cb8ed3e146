"""Weights whose sums float64 cannot hold are refused, and those within the limits give the usual model."""

import numpy as np
import pytest
from sklearn.ensemble import AdaBoostClassifier

import fastforest as ff
from tests.data.test_text_columns import ESTIMATORS, small

X = np.random.default_rng(0).normal(size=(60, 2))
WEIGHTS = 1.0 + np.arange(60) % 3


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_weights_too_far_apart_are_refused(kind):
    with pytest.raises(ValueError, match=r"sample_weight runs from 1 to 1e\+16.*ratio of 2\*\*53"):
        small(kind).fit(X > 0, X[:, 0] > 0, sample_weight=[0, 1e16, *[1] * 58])


@pytest.mark.parametrize("kind", [ff.DecisionTreeRegressor, ff.ExtraTreesRegressor, ff.RandomForestRegressor])
@pytest.mark.parametrize(("weight", "target"), [(1e300, 1e6), (1e-300, 1e-20)])
def test_a_weighted_variance_past_float64_is_refused(kind, weight, target):
    with pytest.raises(ValueError, match="sample_weight sums to.*Rescale the weights"):
        small(kind).fit(X, X[:, 0] * target, sample_weight=WEIGHTS * weight)


@pytest.mark.parametrize("kind", [ff.DecisionTreeClassifier, ff.RandomForestClassifier])
def test_class_weights_have_the_same_limits(kind):
    with pytest.raises(ValueError, match="class_weight.*ratio"):
        kind(class_weight={False: 1, True: 1e16}).fit(X, X[:, 0] > 0)


@pytest.mark.parametrize("kind", [ff.DecisionTreeRegressor, ff.ExtraTreesRegressor, ff.RandomForestRegressor])
def test_the_largest_weights_and_targets_give_the_usual_figures(kind):
    usual, y = small(kind).fit(X, X[:, 0], sample_weight=WEIGHTS), X[:, 0] * 2.0**320
    model = small(kind).fit(X, y, sample_weight=WEIGHTS * 2.0**324)
    assert model.feature_importances_ == pytest.approx(usual.feature_importances_)
    assert model.score(-X, -y, WEIGHTS * 1e300) == pytest.approx(usual.score(-X, -X[:, 0], WEIGHTS))


def test_the_weights_of_adaboost_stay_within_the_limits():
    weights = np.r_[1e-300, 1e-30, np.ones(58)]  # AdaBoost raises each weight to at least 2**-52 of their sum.
    boosted = AdaBoostClassifier(ff.DecisionTreeClassifier(max_depth=2), n_estimators=20, random_state=0)
    assert len(boosted.fit(X, X[:, 0] * X[:, 1] > 0, sample_weight=weights).estimators_) > 1
