"""A small result needs no table of nodes by classes, or of rows by classes."""

import pickle
import tracemalloc

import numpy as np
import pytest

import fastforest as ff

N_CLASSES = 3000
X, Y = np.random.RandomState(0).normal(size=(6000, 4)), np.arange(6000) % N_CLASSES
CALLS = {
    "predict": lambda forest: forest.predict(X),
    "soft votes": lambda forest: forest.set_params(voting="soft").predict(X),
    "a tree's predict": lambda forest: forest[0].predict(X),
    "score": lambda forest: forest.score(X, Y),
    "feature_importances_": lambda forest: forest.feature_importances_,
    "n_node_samples": lambda forest: forest[0].tree_.n_node_samples,
    "impurity": lambda forest: forest[0].tree_.impurity,
    "export_text": lambda forest: ff.export_text(forest, max_depth=2),
    "ccp_alpha": lambda forest: forest.set_params(ccp_alpha=2e-4).fit(X, Y),
    "prune": lambda forest: forest[0].prune(X, Y),
}


@pytest.fixture(scope="module")
def pickled():
    return pickle.dumps(ff.RandomForestClassifier(2, random_state=0).fit(X, Y))


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_call_takes_far_less_than_a_table_by_classes(call, pickled):
    call(pickle.loads(pickled))  # This compiles, before memory is watched.
    forest = pickle.loads(pickled)
    tracemalloc.start()
    try:
        call(forest)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(X) * N_CLASSES * 8 / 4


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_sums_over_many_classes_equal_those_from_the_table(criterion):
    rows, y = X[:400], Y[:400] % 70
    model = ff.DecisionTreeClassifier(criterion=criterion, ccp_alpha=0.004, random_state=0).fit(rows, y)
    counts = model.decision_path(rows).T @ np.eye(70)[y]
    shares = counts / counts.sum(axis=1, keepdims=True)
    terms = shares * (1 - shares if criterion == "gini" else -np.log2(np.where(shares > 0, shares, 1)))
    np.testing.assert_allclose(model.tree_.impurity, terms.sum(axis=1), atol=1e-12)
    np.testing.assert_allclose(model.tree_.value[:, 0], shares, atol=1e-12)
    np.testing.assert_array_equal(model.predict(rows), shares[model.apply(rows)].argmax(axis=1))
