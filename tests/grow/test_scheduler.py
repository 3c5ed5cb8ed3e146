"""A tree that several threads grow together is the tree that one grows."""

import pickle

import numpy as np
import pytest
from scipy import sparse

from fastforest import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreesRegressor, RandomForestClassifier
from fastforest.grow import scheduler
from fastforest.grow.collector import TreeCollector
from fastforest.grow.grower import Grower

LEVELS = {"categorical_features": [0, 1, 2]}
MODELS = {
    "classes": DecisionTreeClassifier(),
    "numbers": DecisionTreeRegressor(max_features=4),
    "shallow": DecisionTreeRegressor(max_depth=4),
    "limits": DecisionTreeClassifier(min_weight_fraction_leaf=0.002, min_impurity_decrease=1e-5, ccp_alpha=1e-4),
    "poisson": DecisionTreeRegressor(criterion="poisson"),
    "absolute error": DecisionTreeRegressor(criterion="absolute_error", max_depth=7),
    "monotonic": DecisionTreeRegressor(monotonic_cst=[0, 0, 0, 1, -1] + [0] * 7),
    "levels": DecisionTreeClassifier(**LEVELS),
    "oblique": DecisionTreeRegressor(oblique=True, max_depth=8, **LEVELS),
    "each feature once": DecisionTreeClassifier(reuse_features=False),
    "sparse": DecisionTreeClassifier(max_features=20),
    "outputs": DecisionTreeClassifier(),
    "forest": RandomForestClassifier(2, feature_weights=np.arange(12), class_weight="balanced_subsample", **LEVELS),
    "extra trees": ExtraTreesRegressor(1, **LEVELS),
}


def make_table(name, n_rows=12_000):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers([3, 30, 900], size=(n_rows, 3)), rng.normal(size=(n_rows, 9)).round(1)])
    y = np.digitize(X[:, 3] + np.sin(X[:, :3]).sum(axis=1) + rng.normal(size=n_rows), [-1, 1])
    if name == "sparse":
        return sparse.hstack([X, sparse.random_array((n_rows, 300), density=0.01, rng=rng)]), y
    X[rng.random(X.shape) < 0.03] = np.nan
    return X, np.column_stack([y, y[::-1]]) if name == "outputs" else y


@pytest.fixture
def parts_joined(monkeypatch):
    """No tree starts before a thread waits to help, so that trees are shared however busy the machine is."""
    counts, join_parts, run = [], scheduler.join_parts, Grower.run

    def run_with_help(grower, queue, *hand_over):
        while hand_over and queue.n_seeds and not grower.work.has_idle_thread[0]:
            scheduler.threading.Event().wait(0.001)
        return run(grower, queue, *hand_over)

    monkeypatch.setattr(Grower, "run", run_with_help)
    monkeypatch.setattr(
        scheduler, "join_parts", lambda parts, *rest: counts.append(len(parts)) or join_parts(parts, *rest)
    )
    return counts


def trees_as_bytes(model):
    states = [member.tree_.__getstate__() for member in getattr(model, "estimators_", [model])]
    parts = [{**state["_compact"], **state["_compact"]["tests"]} for state in states]
    leaves = [state["_compact"]["leaves"] for state in states]
    arrays = [array for each in parts + leaves for array in each.values() if isinstance(array, np.ndarray)]
    return [(array.dtype, array.shape, array.tobytes()) for array in arrays]


@pytest.mark.parametrize("name", MODELS)
def test_threads_that_share_a_tree_give_the_same_bits(name, parts_joined):
    X, y = make_table(name)
    model, weights = MODELS[name].set_params(random_state=0), np.random.default_rng(1).lognormal(size=len(y))
    alone = trees_as_bytes(model.set_params(n_jobs=1).fit(X, y, weights))
    for n_jobs in (3, 6):
        assert trees_as_bytes(model.set_params(n_jobs=n_jobs).fit(X, y, weights)) == alone
    assert max(parts_joined) > 1


def test_threads_that_share_a_tree_skip_the_same_features(parts_joined):
    """Small nodes have many ties, which fall otherwise if an ancestor has searched other features."""
    X, _ = make_table("numbers", 40_000)
    y = np.nansum(X[:, 3:6], axis=1)
    trees = [DecisionTreeRegressor(n_jobs=n_jobs, random_state=0, **LEVELS).fit(X, y) for n_jobs in (1, 3, 6)]
    assert trees_as_bytes(trees[0]) == trees_as_bytes(trees[1]) == trees_as_bytes(trees[2]) and max(parts_joined) > 1


def test_a_tree_that_grows_best_first_stays_with_one_thread(parts_joined):
    X, y = make_table("classes")
    trees = [DecisionTreeClassifier(max_leaf_nodes=50, n_jobs=n, random_state=0).fit(X, y) for n in (1, 4)]
    assert trees_as_bytes(trees[0]) == trees_as_bytes(trees[1]) and not parts_joined


def test_an_error_in_one_thread_stops_those_that_wait(monkeypatch):
    def fail(collector):
        raise MemoryError("no room for the tree")

    monkeypatch.setattr(TreeCollector, "take", fail)
    with pytest.raises(MemoryError, match="no room"):
        DecisionTreeClassifier(n_jobs=4).fit(*make_table("classes"))


def test_a_tree_keeps_its_threads_for_predicting():
    X, y = make_table("classes")
    tree = pickle.loads(pickle.dumps(DecisionTreeClassifier(n_jobs=2, random_state=0).fit(X, y)))
    assert tree.n_jobs == 2 and tree.score(X, y) == 1
