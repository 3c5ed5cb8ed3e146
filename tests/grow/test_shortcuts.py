"""What the grower does only for speed or memory changes no tree."""

import numpy as np
import pytest

from fastforest import DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor
from fastforest.forest import fit
from fastforest.grow import collector, grower
from fastforest.grow.search.inside_buckets import MAX_ROWS_SORTED_AT_ONCE
from tests.grow.test_scheduler import LEVELS, make_table, trees_as_bytes

FORESTS = {
    "classes": RandomForestClassifier(),
    "numbers": RandomForestRegressor(max_features=4),
    "poisson": RandomForestRegressor(criterion="poisson"),
    "levels": RandomForestClassifier(**LEVELS),
    "oblique": RandomForestClassifier(oblique=True, max_depth=6, **LEVELS),
    "strata": RandomForestClassifier(stratify="balanced", replace=False, max_samples=0.5),
    "no bootstrap": RandomForestClassifier(bootstrap=False),
    "sparse": RandomForestClassifier(),
    "outputs": RandomForestClassifier(),
}


@pytest.mark.parametrize("scale", [1.0, 1e40])
@pytest.mark.parametrize("name", FORESTS)
def test_trees_that_grow_in_one_call_are_those_that_grow_one_by_one(name, scale, monkeypatch):
    X, y = make_table(name, n_rows=500)
    weights = scale * np.random.default_rng(1).lognormal(size=len(y))
    forest = FORESTS[name].set_params(n_estimators=40, random_state=0)
    together = trees_as_bytes(forest.fit(X, y, weights)), forest.predict(X).tobytes()
    # With these, a bundle holds one tree, is full after a few, and is too small for any tree at first.
    for module, limit, value in (
        (fit, "MAX_BUNDLE_TREES", 1),
        (collector, "_SIZE_MARGIN", 1.0),
        (collector, "_MAX_BUNDLE_BYTES", 8),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(module, limit, value)
            patch.setattr(collector, "_LEAF_BYTES", 1)
            assert (trees_as_bytes(forest.fit(X, y, weights)), forest.predict(X).tobytes()) == together


def test_a_bundle_keeps_no_memory_beyond_its_trees():
    forest = RandomForestRegressor(10, random_state=0).fit(*make_table("classes", n_rows=500))
    used = sum(len(data) for _, _, data in trees_as_bytes(forest))
    assert used <= forest[0].tree_.bundled.bundle.buffer.nbytes < 1.02 * used


@pytest.mark.parametrize("criterion", ["gini", "entropy", "gain_ratio", "squared_error"])
def test_two_rows_part_as_the_search_would_part_them(criterion, monkeypatch):
    X, y = make_table("classes", n_rows=1000)
    X[np.random.default_rng(1).random(X.shape) < 0.3] = np.nan
    X[:40] = X[40:80]  # Some pairs cannot be parted at all.
    kind = RandomForestRegressor if criterion == "squared_error" else RandomForestClassifier
    forest = kind(5, criterion=criterion, max_features=2, random_state=0)
    unscored = trees_as_bytes(forest.fit(X, y))
    tree = forest[0].tree_
    assert np.isinf(tree.threshold[tree.n_samples == 2]).any() and (tree.n_samples[tree.left < 0] > 1).any()
    monkeypatch.setattr(grower, "_are_all_cuts_equal", lambda *_: False)
    assert trees_as_bytes(forest.fit(X, y)) == unscored


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
@pytest.mark.parametrize("max_features", [1, 3, None])
def test_two_rows_part_by_their_levels_as_the_search_would_part_them(kind, max_features, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.integers([2, 3, 15, 40, 300, 50], size=(600, 6)).astype(float)  # Many levels of noise are discounted.
    y = (X[:, 2] + rng.integers(5, size=600)) // 7
    X[rng.random(X.shape) < 0.2] = np.nan
    forest = kind(5, max_features=max_features, categorical_features=[0, 1, 2, 3, 4], random_state=0)
    unscored = trees_as_bytes(forest.fit(X, y))
    assert (forest[0].tree_.level_start[forest[0].tree_.n_samples == 2] >= 0).any()
    monkeypatch.setattr(grower, "_are_all_cuts_equal", lambda *_: False)
    assert trees_as_bytes(forest.fit(X, y)) == unscored


@pytest.mark.parametrize("sorts_in_sweeps", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_a_node_with_thousands_of_buckets_finds_the_best_cut(seed, sorts_in_sweeps):
    rng, n = np.random.default_rng(seed), MAX_ROWS_SORTED_AT_ONCE + 1000
    X, y = rng.normal(size=(n, 3)), rng.normal(size=n)
    if sorts_in_sweeps:  # Targets that alternate leave every cut next to no gain, so no bound rules a bucket out.
        X, y = np.arange(n)[:, None], ((-1) ** np.arange(n) + y / 20) * np.sin(np.linspace(0, np.pi, n))
    order, n_left = X.argsort(axis=0), np.arange(1, n)[:, None]
    scores = (y - y.mean())[order].cumsum(axis=0)[:-1] ** 2 / (n_left * (n - n_left))
    place, feature = np.unravel_index(scores.argmax(), scores.shape)
    tree = DecisionTreeRegressor(max_depth=1).fit(X, y).tree_
    assert (tree.feature[0], tree.n_samples[1]) == (feature, place + 1)
