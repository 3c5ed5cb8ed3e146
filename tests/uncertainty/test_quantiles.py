import pickle

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

import fastforest as ff
from benchmarks import cases
from tests.mixed_tables import mixed_table

X, TARGETS = mixed_table(200)
NEW = mixed_table(40, seed=1)[0]
LEVELS = [0.913, 0, 0.0517, 1, 0.4871]


def slow_quantiles(fits):
    """Meinshausen's weighted distribution, from each (forest, X, y, weights) that gave trees."""
    weights = []
    for forest, table, _, factors in fits:
        samples = zip(forest.apply(table).T, forest.apply(NEW).T, forest.estimators_samples_, strict=True)
        mates = [(new[:, None] == old) * np.bincount(rows, minlength=len(old)) * factors for old, new, rows in samples]
        weights.append(sum(each / each.sum(axis=1, keepdims=True) for each in mates))
    y = np.concatenate([fit[2] for fit in fits])
    rows = np.hstack(weights)
    return np.array([np.quantile(y[w > 0], LEVELS, axis=0, weights=w[w > 0], method="inverted_cdf").T for w in rows])


def grow(kind=ff.RandomForestRegressor, n_estimators=20, **options):
    return kind(n_estimators, min_samples_leaf=4, keep_targets=True, random_state=0, **options)


@pytest.mark.parametrize("y", [TARGETS["number"], TARGETS["number"].round(), TARGETS["numbers"]])
@pytest.mark.parametrize("options", [{}, {"oblique": True}, {"max_leaf_nodes": 8, "ccp_alpha": 0.02}])
def test_quantiles_are_those_of_the_weighted_leaf_mates(y, options):
    forest = grow(**options).fit(X, y)
    assert np.array_equal(forest.predict_quantiles(NEW, LEVELS), slow_quantiles([(forest, X, y, 1)]))


def test_weights_count_without_a_bootstrap():
    y, weights = TARGETS["number"], np.arange(200) % 5
    forest = grow(ff.ExtraTreesRegressor).fit(X, y, weights)
    assert np.array_equal(forest.predict_quantiles(NEW, LEVELS), slow_quantiles([(forest, X, y, weights)]))


def test_a_level_on_the_edge_of_a_step_takes_the_lower_value():
    y = np.arange(10_000.0)
    forest = ff.RandomForestRegressor(3, bootstrap=False, keep_targets=True).fit(np.zeros((len(y), 1)), y)
    assert forest.predict_quantiles([[0]], [0, 0.1, 0.3, 0.5, 0.7, 1]).tolist() == [[0, 999, 2999, 4999, 6999, 9999]]


def test_merged_forests_pool_their_targets(tmp_path):
    other, targets = mixed_table(150, seed=2, colours=("red", "pink", "blue"))
    pairs = [(X, TARGETS["number"]), (other, targets["number"] + 1)]
    fits = [(grow(n_estimators=5).fit(table, y), table, y, 1) for table, y in pairs]
    ff.save(ff.merge(fit[0] for fit in fits), tmp_path / "merged")
    assert np.array_equal(ff.load(tmp_path / "merged").predict_quantiles(NEW, LEVELS), slow_quantiles(fits))


def test_copies_and_threads_give_the_same(tmp_path):
    y = TARGETS["number"].copy()
    forest = grow().fit(X, y)
    expected = forest.predict_quantiles(X, LEVELS)
    threaded = grow(n_jobs=3).fit(X, y)
    y[:] = 0
    ff.save(forest, tmp_path / "forest")
    for same in (forest, threaded, ff.load(tmp_path / "forest"), pickle.loads(pickle.dumps(forest))):
        assert np.array_equal(same.predict_quantiles(X, LEVELS), expected)
    assert np.array_equal(forest.predict_quantiles(X, LEVELS[0]), expected[:, 0])


@pytest.mark.parametrize("levels", [[], 1.1, [0.5, -0.1], [np.nan], "median", [[0.5]], None, True])
def test_bad_levels_are_refused(levels):
    with pytest.raises(ValueError, match="from 0 to 1"):
        grow(n_estimators=1).fit(X, TARGETS["number"]).predict_quantiles(X, levels)


def test_trees_without_their_targets_are_refused():
    forest, y = ff.RandomForestRegressor(1, warm_start=True), TARGETS["number"]
    with pytest.raises(NotFittedError):
        forest.predict_quantiles(X, 0.5)
    with pytest.raises(ValueError, match="keep_targets=True"):
        forest.fit(X, y).set_params(n_estimators=2, keep_targets=True).fit(X, y).predict_quantiles(X, 0.5)
    refitted = grow(n_estimators=1).fit(X, y)
    refitted[0].tree_ = forest[0].tree_
    with pytest.raises(ValueError, match="has changed"):
        refitted.predict_quantiles(X, 0.5)


def test_the_interval_covers_held_out_house_values(shared_data):
    table, y = cases.load_table("california_housing", shared_data)
    forest = ff.RandomForestRegressor(min_samples_leaf=5, keep_targets=True, random_state=0)
    low, high = forest.fit(table[:16_512], y[:16_512]).predict_quantiles(table[16_512:], [0.05, 0.95]).T
    assert 0.87 <= np.mean((low <= y[16_512:]) & (y[16_512:] <= high)) <= 0.95


def test_a_monotonic_constraint_is_refused_since_it_binds_the_means_only():
    X, y = np.arange(20.0)[:, None], np.arange(20) % 7
    free, bound = (ff.RandomForestRegressor(2, keep_targets=True, monotonic_cst=[sign]).fit(X, y) for sign in (0, 1))
    assert free.predict_quantiles(X, 0.5).shape == (20,)
    for forest in (bound, ff.merge([free, bound])):
        with pytest.raises(ValueError, match="monotonic_cst"):
            forest.predict_quantiles(X, 0.5)
