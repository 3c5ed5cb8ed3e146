"""`predict_each` and `subforest`."""

import numpy as np
import pytest
from scipy import sparse

import fastforest as ff
from tests.mixed_tables import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
X, TARGETS = mixed_table(300)
Y = TARGETS["number"]


def regressor(n_trees):
    return ff.RandomForestRegressor(n_trees, keep_targets=True, oob_score=True, random_state=0).fit(X, Y)


@pytest.mark.parametrize(
    ("kind", "options", "target"),
    [
        (ff.RandomForestClassifier, {"max_depth": 3}, "label"),
        (ff.RandomForestClassifier, {"max_depth": 3}, "flags"),
        (ff.RandomForestRegressor, {"ccp_alpha": 0.01}, "number"),
        (ff.RandomForestRegressor, {}, "numbers"),
    ],
)
def test_each_answer_is_that_of_the_member(kind, options, target):
    forest, rows = kind(5, n_jobs=2, **options).fit(X, TARGETS[target]), mixed_table(2100, seed=1)[0]
    expected = np.stack([member.predict(rows) for member in forest], axis=1)
    np.testing.assert_array_equal(forest.predict_each(rows), expected, strict=True)
    np.testing.assert_array_equal(forest.predict_each(rows.iloc[0].to_dict()), expected[:1], strict=True)


def test_each_answer_for_sparse_rows():
    rows = sparse.random_array((60, 5), density=0.5, format="csc", random_state=0)
    forest = ff.RandomForestRegressor(4).fit(rows, Y[:60])
    np.testing.assert_allclose(forest.predict_each(rows).mean(axis=1), forest.predict(rows))


def test_the_first_trees_are_the_smaller_forest(tmp_path):
    whole, small = regressor(12), regressor(5)
    ff.save(ff.subforest(whole, slice(5)), tmp_path / "part.ff")
    part = ff.load(tmp_path / "part.ff")
    assert part.get_params() == small.get_params() and not hasattr(part, "oob_score_")
    assert np.array_equal(part.predict_quantiles(X, [0.1, 0.9]), small.predict_quantiles(X, [0.1, 0.9]))
    assert ff.oob_curve(part, X, Y).scores[-1] == pytest.approx(small.oob_score_)
    assert np.array_equal(part.set_params(n_estimators=12, warm_start=True).fit(X, Y).predict(X), whole.predict(X))


@pytest.mark.parametrize("index", [slice(None, None, -2), [4, -1, 4], range(2), np.arange(6) % 3 == 0, (1, 2)])
def test_an_index_chooses_as_in_numpy_and_shares_no_member(index):
    forest = regressor(6)
    each, score = forest.predict_each(X), forest.oob_score_
    part = ff.subforest(forest, index)
    assert np.array_equal(part.predict_each(X), each[:, index])
    part[0].fit(X, -Y)
    assert np.array_equal(forest.predict_each(X), each) and forest.oob_score_ == score


def test_merge_undoes_it_and_renamed_classes_stay():
    forest = ff.RandomForestClassifier(6).fit(X, TARGETS["label"])
    forest.classes_ = np.array(["H", "L", "M"])
    merged = ff.merge([ff.subforest(forest, slice(2)), ff.subforest(forest, slice(2, None))])
    assert np.array_equal(merged.predict_each(X), forest.predict_each(X)) and set(merged.predict(X)) == set("HLM")


@pytest.mark.parametrize(
    ("index", "error", "message"),
    [
        ([], ValueError, "no tree"),
        (slice(3, None), ValueError, "no tree"),
        ([False] * 3, ValueError, "no tree"),
        ([True], ValueError, "mask of 1 booleans"),
        ([0, 3], IndexError, "position 3"),
        ([0.5], TypeError, "must be a slice"),
        (None, TypeError, "must be a slice"),
    ],
)
def test_a_bad_index_is_refused(index, error, message):
    with pytest.raises(error, match=message):
        ff.subforest(regressor(3), index)
