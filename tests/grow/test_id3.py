import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fastforest import C45Classifier, DecisionTreeClassifier, ID3Classifier
from fastforest.grow.quinlan import grower as quinlan_grower
from tests import textbook_twins as twins

DATA = Path(__file__).parents[2] / "examples" / "data"


@pytest.fixture
def watermelon():
    table = pd.read_csv(DATA / "watermelon.csv")
    return table.drop(columns="好瓜"), table["好瓜"]


def columns_tested(model):
    return [model.feature_names_in_[j] for j in model.tree_.feature if j >= 0]


def test_watermelon_gives_the_textbook_tree(watermelon):
    X, y = watermelon[0].drop(columns="编号"), watermelon[1]
    model = ID3Classifier().fit(X, y)
    depths = model.tree_.ancestry()[1][model.tree_.feature >= 0]
    tests = set(zip(depths, columns_tested(model), strict=True))
    assert tests == {(0, "纹理"), (1, "根蒂"), (1, "触感"), (2, "色泽"), (3, "触感")}
    assert (model.predict(X) == y).sum() == 17


def test_id3_falls_for_the_row_id_and_c45_does_not(watermelon):
    assert columns_tested(ID3Classifier(categorical_features=["编号"]).fit(*watermelon)) == ["编号"]
    for options in {}, {"min_samples_leaf": 1, "confidence": None, "cut_penalty": False}:
        assert columns_tested(C45Classifier(categorical_features=["编号"], **options).fit(*watermelon))[0] == "纹理"


def test_cart_on_edu_exp():
    table = pd.read_csv(DATA / "edu_exp.csv")
    X, y, is_held_out = table[["edu", "exp"]], table["label"], table.index.isin([1, 2, 5, 17])
    model = DecisionTreeClassifier(random_state=0).fit(X[~is_held_out], y[~is_held_out])
    assert columns_tested(model) == ["exp", "edu"]
    assert model.tree_.threshold[model.tree_.feature >= 0].tolist() == [74, 2.5]
    assert (model.predict(X) == y).all()


@pytest.mark.parametrize(
    "options", [{}, {"min_gain": 0.3}, {"max_depth": 2}, {"min_samples_split": 12}, {"min_samples_leaf": 4}], ids=str
)
@pytest.mark.parametrize("seed", range(4))
def test_matches_its_twin(seed, options):
    rows, frame = twins.random_table(seed, 90, numeric=False, missing=0.15 * (seed % 2), weighted=seed >= 2)
    model, twin = ID3Classifier(**options).fit(frame, rows.y, rows.w), twins.grow(rows, False, **options)
    twins.assert_same_tree(model.tree_, twin)
    new, new_frame = twins.random_table(seed + 50, 60, numeric=False, missing=0.2)
    assert np.allclose(model.predict_proba(new_frame), [twins.predict(twin, x, False) for x in new.X])


@pytest.mark.parametrize("value", ["z", None])
def test_an_unseen_level_gets_the_majority_of_its_node(value):
    model = ID3Classifier().fit([["a"], ["a"], ["a"], ["b"]], [1, 1, 1, 0])
    assert model.predict([[value], ["b"]]).tolist() == [1, 0]
    assert model.apply([[value]]).tolist() == [0]


def test_an_empty_branch_predicts_as_its_parent():
    X = [["p", "a"], ["p", "a"], ["p", "b"], *[["q", level] for level in "aabbc"]]
    model = ID3Classifier().fit(X, [1, 1, 0, 0, 0, 0, 0, 0])
    (leaf,) = model.apply([["p", "c"]])
    assert (model.tree_.left[leaf], model.tree_.weight[leaf], model.tree_.n_samples[leaf]) == (-1, 0, 0)
    assert np.allclose(model.predict_proba([["p", "c"]]), [1 / 3, 2 / 3])


def test_splits_without_gain_unless_told_not_to():
    X, xor = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert ID3Classifier().fit(X, xor).predict(X).tolist() == xor
    assert ID3Classifier(min_gain=1e-6).fit(X, xor).get_n_leaves() == 1
    assert ID3Classifier(min_gain=1.0).fit(X, [0, 0, 1, 1]).get_n_leaves() == 2


@pytest.mark.parametrize("values", [[0.5, 1.5] * 6, range(12), pd.date_range("2024-01-01", periods=12)])
def test_warns_of_a_continuous_column(values):
    X, y = pd.DataFrame({"size": values, "code": [1, 2, 3] * 4}), [0, 1] * 6
    with pytest.warns(UserWarning, match=r"continuous 'size'\. C45Classifier") as caught:
        assert ID3Classifier().fit(X, y).score(X, y) == 1
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        ID3Classifier(categorical_features=["size"]).fit(X, y)


def test_refuses_a_tree_of_mostly_empty_branches(monkeypatch):
    monkeypatch.setattr(quinlan_grower, "MAX_TREE_BYTES", 100_000)
    X = pd.DataFrame({"pair": np.arange(200) // 2, "other": (np.arange(200) + 1) % 200 // 2}).astype(str)
    with pytest.raises(ValueError, match="splits on 'other', each of which has 100 branches"):
        ID3Classifier().fit(X, np.arange(200) % 2)
