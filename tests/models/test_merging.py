import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import fastforest as ff
from tests.mixed_tables import mixed_table

X, TARGETS = mixed_table(200)
Y = TARGETS["label"]


def grow(table=X, y=Y, n_estimators=2, kind=ff.RandomForestClassifier, **options):
    return kind(n_estimators, **options).fit(table, y)


def test_the_trees_of_all_vote_and_the_parts_stay_as_they_were():
    parts = [grow(n_estimators=30, oob_score=True, random_state=0), ff.ExtraTreesClassifier(3).fit(X[:100], Y[:100])]
    merged = ff.merge(parts)
    assert type(merged) is ff.RandomForestClassifier and merged.n_estimators == len(merged) == 33
    assert np.array_equal(merged.predict_votes(X), sum(part.predict_votes(X) for part in parts))
    assert not hasattr(merged, "oob_score_") and list(merged.feature_names_in_) == list(X.columns)
    before = parts[0].predict_proba(X)
    merged[0].fit(X[:50], Y[:50])
    assert len(parts[0]) == 30 and np.array_equal(parts[0].predict_proba(X), before)


def test_forests_of_the_same_data_keep_their_out_of_bag_rows():
    whole = grow(n_estimators=30, random_state=0)
    halves = [grow(n_estimators=30, random_state=0) for _ in range(2)]
    del halves[0].estimators_[10:], halves[1].estimators_[:10]
    assert np.array_equal(ff.oob_curve(ff.merge(halves), X, Y).scores, ff.oob_curve(whole, X, Y).scores)
    with pytest.raises(ValueError, match="saw different data"):
        ff.oob_curve(ff.merge([whole, grow(X[:100], Y[:100])]), X, Y)


@pytest.mark.parametrize("options", [{}, {"oblique": True}, {"max_leaf_nodes": 12}, {"kind": ff.ExtraTreesClassifier}])
def test_each_tree_reads_levels_as_it_did(options, tmp_path):
    other, targets = mixed_table(200, seed=1, colours=("pink", "red"))
    backwards = X.astype({"colour": pd.CategoricalDtype(["red", "grey", "green", "blue"])})
    parts = [grow(**options), grow(other, targets["label"], **options), grow(backwards, **options)]
    rows = pd.concat([X, other, X.assign(colour="unseen")])
    merged = ff.merge(parts)
    ff.save(merged, tmp_path / "merged")
    for forest in (merged, ff.load(tmp_path / "merged")):
        assert np.array_equal(forest.apply(rows), np.hstack([part.apply(rows) for part in parts]))
        np.testing.assert_allclose(forest.predict_proba(rows), np.mean([p.predict_proba(rows) for p in parts], axis=0))
    assert np.array_equal(merged[2].predict(rows), parts[1][0].predict(rows))


def test_a_level_is_the_same_in_parts_that_spell_it_differently():
    tables = [pd.DataFrame({"doors": doors * 10}) for doors in ([2, 4, 4], ["2", "4", "5more"])]
    parts = [grow(table, [0, 1, 1] * 10, categorical_features="doors", bootstrap=False) for table in tables]
    for table in tables:
        assert ff.merge(parts).predict_proba(table[:2]).tolist() == [[1, 0], [0, 1]]


def test_equal_codes_of_different_levels_are_different_data():
    renamed = X.assign(colour="z" + X["colour"])
    with pytest.raises(ValueError, match="saw different data"):
        ff.oob_curve(ff.merge([grow(), grow(renamed)]), X, Y)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: grow(X[Y != "low"], Y[Y != "low"]), "different classes"),
        (lambda: grow(y=TARGETS["flags"][:, 0]), "different classes"),
        (lambda: grow(y=TARGETS["flags"]), "1 and 2 outputs"),
        (lambda: grow(X.drop(columns="gap")), "4 and 3 columns"),
        (lambda: grow(X.iloc[:, ::-1]), "'size' in one and 'noise' in the other"),
        (lambda: grow(X.assign(colour=1.5)), "'colour' is a category in one and a number"),
        (lambda: grow(X.assign(colour=1.5).to_numpy()), "column names"),
        (lambda: ff.RandomForestRegressor(1).fit(X, TARGETS["number"]), "regressor"),
    ],
)
def test_forests_that_differ_are_refused(make, cause):
    with pytest.raises(ValueError, match=f"Forests 0 and 1 cannot be merged: .*{cause}"):
        ff.merge([grow(), make()])


def test_only_a_list_of_fitted_forests_is_taken():
    with pytest.raises(ValueError, match="at least one"):
        ff.merge([])
    with pytest.raises(TypeError, match="list of forests"):
        ff.merge(grow())
    with pytest.raises(TypeError, match="needs a forest"):
        ff.merge([grow()[0]])
    with pytest.raises(NotFittedError):
        ff.merge([grow(), ff.RandomForestClassifier()])


def test_a_subforest_reads_only_the_trees_that_it_takes(monkeypatch):
    X, y = np.arange(40.0)[:, None], np.arange(40) % 2
    forest, read = ff.RandomForestClassifier(50, oob_score=True, random_state=0).fit(X, y), set()

    def note(member, name):
        read.add(id(member))
        return object.__getattribute__(member, name)

    monkeypatch.setattr(ff.DecisionTreeClassifier, "__getattribute__", note, raising=False)
    part = ff.subforest(forest, [7])
    assert read & set(map(id, forest.estimators_)) == {id(forest[7])}
    assert np.array_equal(part.predict_proba(X), forest[7].predict_proba(X)) and hasattr(forest, "oob_score_")
