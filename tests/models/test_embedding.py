"""The code that `RandomTreesEmbedding` gives, and what both forests without a target share."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import ensemble
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import fastforest as ff
from tests.mixed_tables import mixed_table

KINDS = [ff.IsolationForest, ff.RandomTreesEmbedding]
X, TARGETS = mixed_table(3000)


def expected_failures(model):
    if isinstance(model, ff.RandomTreesEmbedding):
        return {}
    reason = "A weight is a chance of being drawn, so it equals copies of a row only on average."
    return {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}


@parametrize_with_checks([kind(n_estimators=5) for kind in KINDS], expected_failed_checks=expected_failures)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", KINDS)
def test_column_names_are_checked(kind):
    check_dataframe_column_names_consistency(kind.__name__, kind(n_estimators=3))


def test_the_code_is_the_one_hot_form_of_the_leaves():
    model = ff.RandomTreesEmbedding(random_state=0)
    code, leaves = model.fit_transform(X), model.apply(X)
    assert (code != model.one_hot_encoder_.transform(leaves)).nnz == (code != model.transform(X)).nnz == 0
    assert code.sum(axis=0).min() > 0
    names = model.get_feature_names_out()[model.transform(X.iloc[7].to_dict()).indices]
    assert names.tolist() == [f"randomtreesembedding_{tree}_{node}" for tree, node in enumerate(leaves[7])]


def test_threads_warm_starts_and_storage_change_no_bit():
    model = ff.RandomTreesEmbedding(20, random_state=0).fit(X)
    ff.save(model, file := io.BytesIO())
    others = [ff.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model))]
    others.append(clone(model).set_params(n_jobs=3).fit(X))
    others.append(clone(model).set_params(n_estimators=5, warm_start=True).fit(X))
    others[-1].transform(X[:1])
    others[-1].set_params(n_estimators=20).fit(X)
    for other in others:
        assert (other.transform(X) != model.transform(X)).nnz == 0


def test_a_linear_model_learns_from_the_code_of_a_raw_frame():
    new, targets = mixed_table(500, seed=1)
    pipeline = make_pipeline(ff.RandomTreesEmbedding(30, random_state=0), LogisticRegression(max_iter=500))
    assert pipeline.fit(X[:1000], TARGETS["number"][:1000] > 1).score(new, targets["number"] > 1) > 0.85


def test_a_dense_code_can_be_a_frame():
    model = ff.RandomTreesEmbedding(3, sparse_output=False).set_output(transform="pandas")
    frame = model.fit_transform(X[10:20])
    assert list(frame.index) == list(range(10, 20))
    assert_array_equal(frame.columns, model.get_feature_names_out())


def test_a_code_that_memory_cannot_hold_is_refused():
    table = np.arange(400_000.0)[:, None]
    model = ff.RandomTreesEmbedding(2, max_depth=None, sparse_output=False).fit(table)
    with pytest.raises(ValueError, match="would take.*sparse_output=True"):
        model.transform(table)


@pytest.mark.parametrize("limit", [{}, {"min_impurity_decrease": 1e-5}, {"min_samples_leaf": 3}], ids=str)
def test_the_trees_are_as_large_as_those_of_scikit_learn(limit):
    table, kinds = (
        np.random.default_rng(0).normal(size=(300, 3)),
        (ff.RandomTreesEmbedding, ensemble.RandomTreesEmbedding),
    )
    ours, theirs = (kind(200, random_state=0, **limit).fit_transform(table).shape[1] for kind in kinds)
    assert ours == pytest.approx(theirs, rel=0.15)
