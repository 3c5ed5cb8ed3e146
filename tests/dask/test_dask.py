"""fastforest.dask on Dask's own single thread. test_cluster.py shows that a cluster gives the same."""

import pickle
import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import ensemble
from sklearn.exceptions import NotFittedError

import fastforest
from benchmarks.cluster import compare_scores, make_table, sorted_by_label, split, with_local_level
from fastforest import DecisionTreeClassifier, ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor
from fastforest.dask import fit, predict, predict_proba

TABLE = make_table(1200, 0)
X, y = (part.to_numpy() for part in split(TABLE))
LAZY_X = da.from_array(X, chunks=(300, -1))


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="sync", num_workers=1):
        yield


def classifier(n_trees=4, **parameters):
    return RandomForestClassifier(n_trees, random_state=0, **parameters)


def regressor(n_trees=4, **parameters):
    return RandomForestRegressor(n_trees, random_state=0, **parameters)


def frames(*parts):
    """A Dask frame with these very partitions."""
    return dd.from_delayed([dask.delayed(part) for part in parts], meta=parts[0].iloc[:0], verify_meta=False)


def assert_same_trees(forest, other):
    for member, twin in zip(forest, other, strict=True):
        arrays = twin.tree_.arrays()
        for name, array in member.tree_.arrays().items():
            assert array.tobytes() == arrays[name].tobytes(), name


def root_probabilities(forest):
    return np.mean([member.tree_.value[0] for member in forest], axis=0)


def test_dask_is_not_imported_until_it_is_used():
    code = "import sys, fastforest; fastforest.dask.fit; assert not {'dask', 'distributed'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("make", [sorted_by_label, with_local_level])
def test_an_ordered_table_scores_like_a_local_forest(make):
    # One seed's gap has a standard deviation of 0.003, so the bound lies four standard errors out.
    spread, local = compare_scores(make, 20_000, 8, n_estimators=30, max_samples=2000, max_features=None).mean(axis=0)
    assert abs(spread - local) < 0.005
    assert local > 0.7


def test_a_level_of_one_partition_is_learned():
    table = with_local_level(8000, 0)
    forest = fit(classifier(20, max_features=None), *split(dd.from_pandas(table, npartitions=10)))
    assert forest.schema_.levels(8) == ("east", "island", "west")
    assert forest.score(*split(with_local_level(8000, 1).query("site == 'island'"))) > 0.5  # 0.2 if it were not


def test_partitions_that_a_reader_typed_apart_share_their_levels():
    parts = [pd.DataFrame({"doors": doors * 10, "y": [0, 1, 2] * 10}) for doors in (["2", "4", "5more"], [2, 4, 6])]
    with dask.config.set({"dataframe.convert-string": False}):
        table = frames(*parts)
        forest = fit(classifier(bootstrap=False, categorical_features="doors"), table[["doors"]], table["y"])
    assert forest.schema_.levels(0) == (6, "2", "4", "5more")
    assert forest.predict([{"doors": doors} for doors in (2, "2", 4, "6")]).tolist() == [0, 0, 1, 2]


def test_the_result_is_an_ordinary_forest(tmp_path):
    table = TABLE.assign(label=np.array(["c", "a", "b"])[y]).sort_values("label", ignore_index=True)
    (features, labels), forest = split(table), classifier(n_jobs=2, max_samples=0.5)
    assert fit(forest, *split(dd.from_pandas(table, npartitions=5))) is forest
    local = classifier(n_jobs=2, max_samples=0.5).fit(features, labels)
    assert vars(forest).keys() == vars(local).keys()
    assert forest.get_params() == local.get_params()
    assert forest.schema_ == local.schema_
    assert (forest.classes_.dtype, forest.classes_.tolist()) == (local.classes_.dtype, ["a", "b", "c"])
    assert [member.get_params() for member in forest] == [member.get_params() for member in local]
    assert [member.tree_.weight[0] for member in forest] == [600] * 4
    fastforest.save(forest, tmp_path / "forest")
    for twin in pickle.loads(pickle.dumps(forest)), fastforest.load(tmp_path / "forest"):
        np.testing.assert_array_equal(twin.predict_proba(features), forest.predict_proba(features))
    assert len(fastforest.merge([forest, local])) == 8


def test_what_needs_the_rows_of_each_tree_is_refused():
    with pytest.raises(ValueError, match="oob_score is not available on Dask"):
        fit(classifier(oob_score=True), LAZY_X, y)
    forest = fit(classifier(), LAZY_X, y)
    for tool in fastforest.oob_curve, fastforest.oob_permutation_importance:
        with pytest.raises(ValueError, match="saw different data"):
            tool(forest, X, y)
    assert not hasattr(forest, "estimators_samples_")


def test_samples_are_bootstraps_of_the_whole_table():
    """With the row's number as its target, a fully grown tree's leaves list its sample."""
    rows = np.arange(60.0)
    weights = np.where(rows < 10, 0, 1 + rows // 30 * 2)
    lazy = da.from_array(rows[:, None], chunks=((10, 3, 0, 40, 7), 1))
    counts = np.zeros((400, 60))
    for tree, member in enumerate(fit(regressor(400, max_samples=50), lazy, rows, weights)):
        is_leaf = member.tree_.left < 0
        counts[tree, member.tree_.value[is_leaf, 0, 0].round().astype(int)] = member.tree_.weight[is_leaf]
    expected = 400 * 50 * weights / weights.sum()
    assert (counts.sum(axis=1) == 50).all()
    assert (np.abs(counts.sum(axis=0) - expected) <= 4 * np.sqrt(expected)).all()
    fraction = weights[53:].sum() / weights.sum()
    assert counts[:, 53:].sum(axis=1).var() == pytest.approx(50 * fraction * (1 - fraction), rel=0.25)


def test_the_forest_does_not_depend_on_the_rounds_or_the_threads():
    expected = fit(classifier(12, max_samples=500), LAZY_X, y)
    reads = []
    counted = LAZY_X.map_blocks(lambda block: reads.append(1) or block, meta=X[:0])
    assert_same_trees(fit(classifier(12, max_samples=500), counted, y), expected)
    assert len(reads) == 2 * 4
    assert_same_trees(fit(classifier(12, max_samples=500), counted, y, memory_limit="2 MB"), expected)
    assert len(reads) > 8 * 4
    with dask.config.set(scheduler="threads", num_workers=3):
        assert_same_trees(fit(classifier(12, max_samples=500), LAZY_X, y), expected)
    other = fit(classifier(12, max_samples=500).set_params(random_state=1), LAZY_X, y)
    assert not np.array_equal(other.predict_proba(X), expected.predict_proba(X))


def test_a_default_sample_shrinks_to_fit_and_says_how_to_repeat_it():
    with pytest.warns(UserWarning, match="of the 1,200 rows") as caught:
        forest = fit(classifier(), LAZY_X, y, memory_limit="4 MB")
    n_draws = int(forest[0].tree_.weight[0])
    assert 100 < n_draws < 1200
    assert f"max_samples={n_draws}" in str(caught[0].message)
    assert_same_trees(fit(classifier(max_samples=n_draws), LAZY_X, y), forest)


def test_without_a_bootstrap_trees_take_every_row_or_distinct_rows_from_everywhere():
    weights = np.arange(1200) % 3 / 2
    for forest in classifier(bootstrap=False), ExtraTreesClassifier(4, random_state=0):
        np.testing.assert_array_equal(fit(forest, LAZY_X, y).predict_proba(X), np.eye(3)[y])
    whole = fit(classifier(bootstrap=False), LAZY_X, y, weights)[0].tree_
    assert (whole.n_samples[0], whole.weight[0]) == (800, 600)
    with pytest.warns(UserWarning, match="to fit a worker's memory"):
        forest = fit(classifier(bootstrap=False), LAZY_X, np.arange(1200) // 300, memory_limit="4 MB")
    assert all(member.tree_.n_samples[0] == member.tree_.weight[0] < 1200 for member in forest)
    np.testing.assert_allclose(root_probabilities(forest), 0.25, atol=0.01)


@pytest.mark.parametrize(
    "labels",
    [
        y.tolist(),
        pd.Series(y, index=np.arange(1200)[::-1]),
        da.from_array(y, chunks=((0, 100, 0, 850, 250, 0),)),
        da.from_array(y[:, None], chunks=500),
        dd.from_pandas(pd.Series(y), npartitions=7),
        da.from_array(np.r_[y, -1], chunks=70)[da.arange(1201, chunks=70) < 1200],
    ],
    ids=["list", "pandas", "other chunks", "column", "series", "unknown chunks"],
)
def test_rows_are_matched_by_position(labels):
    expected = fit(classifier(), LAZY_X, da.from_array(y, chunks=300))
    assert_same_trees(fit(classifier(), LAZY_X.rechunk((300, 3)), labels), expected)
    assert_same_trees(fit(classifier(), dd.from_pandas(split(TABLE)[0], npartitions=4), labels), expected)


def test_rows_stay_with_their_labels_through_filters_and_shuffles(tmp_path):
    dd.from_pandas(TABLE.assign(label=(X[:, 0] > 0).astype(int)), npartitions=12).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path)
    for changed in table, table[table.x1 > 0], table.shuffle("x2"), table.sort_values("x3"), table.sample(frac=0.5):
        forest = fit(classifier(max_features=None), *split(changed))
        assert [member.tree_.node_count for member in forest] == [3] * 4


def test_one_schema_covers_partitions_that_differ():
    first = pd.DataFrame({"count": [1, 2], "note": [np.nan, np.nan], "size": pd.Categorical(["s", "s"]), "zip": [7, 9]})
    second = pd.DataFrame({"count": [0.5, None], "note": ["b", "a"], "size": pd.Categorical(["l", "m"]), "zip": [8, 7]})
    first["day"], second["day"] = pd.to_datetime(["2020-01-01", None]), pd.to_datetime(["2021-01-01", "2022-01-01"])
    forest = fit(regressor(bootstrap=False, categorical_features=["zip"]), frames(first, first[:0], second), range(4))
    assert [forest.schema_.levels(j) for j in range(4)] == [(), ("a", "b"), ("l", "m", "s"), (7, 8, 9)]
    assert predict(forest, frames(first, first[:0], second)).compute().tolist() == [0, 1, 2, 3]


def test_sparse_blocks_give_the_forest_of_dense_ones():
    dense = np.where(np.abs(X) > 1, X, 0)
    blocks = da.from_array(dense, chunks=(300, -1))
    forest = fit(classifier(), blocks.map_blocks(sparse.csr_matrix), y)
    assert_same_trees(forest, fit(classifier(), blocks, y))
    np.testing.assert_array_equal(predict(forest, blocks.map_blocks(sparse.csr_matrix)), forest.predict(dense))


@pytest.mark.parametrize(
    ("class_weight", "sample_weight", "probabilities"),
    [
        (None, None, [0.75, 0.25]),
        ("balanced", None, [0.5, 0.5]),
        ("balanced", np.arange(1200.0), [0.5, 0.5]),
        ("balanced_subsample", None, [0.5, 0.5]),
        ({"b": 9}, None, [0.25, 0.75]),
        ({"a": 0, "b": 1}, None, [0, 1]),
        (None, np.repeat([0, 0, 1, 3], 300), [0.25, 0.75]),
    ],
)
def test_weights_are_of_the_whole_table_though_each_partition_has_one_class(class_weight, sample_weight, probabilities):
    forest = fit(classifier(8, class_weight=class_weight), LAZY_X, np.repeat(list("aaab"), 300), sample_weight)
    np.testing.assert_allclose(root_probabilities(forest)[0], probabilities, atol=0.02)


def test_fractions_are_of_the_whole_table():
    forest = fit(classifier(max_samples=0.25, min_samples_leaf=0.05), LAZY_X, y, np.full(1200, 2.0))
    assert {member.tree_.weight[0] for member in forest} == {300}
    assert 60 <= min(member.tree_.n_samples.min() for member in forest) < 90
    assert forest[0].min_samples_leaf == 0.05


def test_subsamples_and_feature_weights():
    weights = np.arange(X.shape[1])
    for max_samples, size in [(None, 568), (0.5, 450), (100, 100)]:
        forest = classifier(replace=False, max_samples=max_samples, feature_weights=weights)
        for member in fit(forest, LAZY_X, y, np.repeat([0, 2, 2, 2], 300)):
            assert (member.tree_.n_samples[0], member.tree_.weight[0]) == (size, 2 * size)
            assert 0 not in member.tree_.feature
    with pytest.raises(ValueError, match="stratify='balanced' is not available on Dask"):
        fit(classifier(stratify="balanced"), LAZY_X, y)


def test_several_outputs():
    labels = np.column_stack([np.repeat([5, 5, 5, 6], 300), y])
    forest = fit(classifier(class_weight=[{5: 1, 6: 3}, {0: 1, 1: 1, 2: 1}]), LAZY_X, da.from_array(labels, (500, 1)))
    assert [classes.tolist() for classes in forest.classes_] == [[5, 6], [0, 1, 2]]
    np.testing.assert_allclose(root_probabilities(forest)[0], [0.5, 0.5, 0], atol=0.04)
    np.testing.assert_array_equal(predict(forest, LAZY_X), forest.predict(X))
    for lazy, probabilities in zip(predict_proba(forest, LAZY_X), forest.predict_proba(X), strict=True):
        assert lazy.shape == probabilities.shape
        np.testing.assert_array_equal(lazy, probabilities)


def test_poisson_judges_the_table_and_not_a_sample():
    rare = (np.arange(1200) == 7).astype(float)
    forest = fit(regressor(criterion="poisson", max_samples=20), LAZY_X, rare)
    assert min(member.tree_.value.max() for member in forest) == 0
    with pytest.raises(ValueError, match="negative"):
        fit(regressor(criterion="poisson", max_samples=20), LAZY_X, -rare)


def test_kept_targets_give_quantiles():
    noisy = np.random.default_rng(0).normal(X[:, 0])
    forest = fit(regressor(20, keep_targets=True, min_samples_leaf=20), LAZY_X[:900], noisy[:900])
    low, high = forest.predict_quantiles(X[900:], [0.1, 0.9]).T
    assert np.mean((low <= noisy[900:]) & (noisy[900:] <= high)) == pytest.approx(0.8, abs=0.08)


def test_a_warm_start_adds_the_trees_of_one_larger_fit():
    forest = fit(classifier(2, warm_start=True), LAZY_X, y)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        fit(forest, LAZY_X, y)
    assert_same_trees(fit(forest.set_params(n_estimators=5), LAZY_X, y), fit(classifier(5), LAZY_X, y))
    assert fit(forest.set_params(n_estimators=6), LAZY_X, y.clip(1))[5].tree_.value[0, 0, 0] == 0
    with pytest.raises(ValueError, match="never seen"):
        fit(forest.set_params(n_estimators=7), LAZY_X, y + 1)
    with pytest.raises(ValueError, match="larger or equal to len.estimators_.=6"):
        fit(forest.set_params(n_estimators=3), LAZY_X, y)


def with_last(array, value):
    return np.concatenate([array[:-1], np.full_like(array[-1:], value, dtype=float)])


NUMBERS, WORDS = pd.DataFrame({"a": [1.0, 2.0]}), pd.DataFrame({"a": ["p", "q"]})


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"X": X}, TypeError, "must be a Dask array or DataFrame"),
        ({"X": LAZY_X[:, 0]}, ValueError, "2 dimensions"),
        ({"X": LAZY_X[:0], "y": y[:0]}, ValueError, "no rows"),
        ({"X": da.from_array(with_last(X, np.inf), (300, -1))}, ValueError, "x0.* contains infinity"),
        ({"X": frames(NUMBERS, WORDS), "y": [0, 1, 0, 1]}, ValueError, "'a' of X changes its kind"),
        ({"X": frames(NUMBERS, NUMBERS), "y": frames(WORDS, WORDS[:1])}, ValueError, "Partition 1 has 2 rows of X"),
        ({"y": None}, ValueError, "y is None"),
        ({"y": y[1:]}, ValueError, "X has 1200 rows and y has 1199"),
        ({"y": with_last(y, np.nan)}, ValueError, "NaN"),
        ({"y": with_last(y, 0.5)}, ValueError, "continuous"),
        ({"sample_weight": with_last(y, -1)}, ValueError, "Negative"),
        ({"sample_weight": np.zeros(1200)}, ValueError, "sample_weight the rows weigh 0"),
        ({"memory_limit": 0.5}, ValueError, "memory_limit must be"),
        ({"forest": classifier(max_samples=1000), "memory_limit": "100 kB"}, ValueError, "has room for about"),
        ({"forest": classifier(max_depth=0)}, ValueError, "max_depth"),
        ({"forest": classifier(monotonic_cst=[1])}, ValueError, "monotonic_cst has shape"),
        ({"forest": classifier(class_weight=[{0: 1}, {0: 1}])}, ValueError, "each of the 1 outputs"),
        ({"forest": DecisionTreeClassifier()}, TypeError, "dask.fit needs a forest"),
        ({"forest": ensemble.RandomForestClassifier()}, TypeError, "not a sklearn"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_fit(arguments, error, message):
    arguments = {"forest": classifier(), "X": LAZY_X, "y": y} | arguments
    with pytest.raises(error, match=message):
        fit(**arguments)
    assert not hasattr(arguments["forest"], "classes_")


def test_data_that_changes_between_passes_is_refused():
    lengths = iter([100, 90])
    table = dd.from_map(lambda _: TABLE[: next(lengths)], [0], meta=TABLE[:0])
    with pytest.raises(ValueError, match="changed between two passes"):
        fit(classifier(), *split(table))


def test_predictions_are_lazy_and_by_partition():
    reads = []
    counted = LAZY_X.map_blocks(lambda block: reads.append(1) or block, meta=X[:0])
    forest = classifier().fit(X, np.array(["low", "middle", "high"])[y])
    labels, probabilities = predict(forest, counted), predict_proba(forest, counted)
    expected = forest.predict(X), forest.predict_proba(X)
    forest.fit(X, y[::-1])
    assert not reads
    assert (labels.dtype, labels.chunks, probabilities.chunks) == (expected[0].dtype, ((300,) * 4,), ((300,) * 4, (3,)))
    np.testing.assert_array_equal(labels[300:600], expected[0][300:600])
    assert len(reads) == 1
    np.testing.assert_array_equal(probabilities, expected[1])


def test_predictions_join_the_frame_that_they_came_from(tmp_path):
    dd.from_pandas(TABLE, npartitions=12).to_parquet(tmp_path)
    table, columns = dd.read_parquet(tmp_path), ["x0", "x1"]
    table, forest = table[table.x2 > 0], regressor().fit(TABLE[columns], y)
    result = table.assign(predicted=predict(forest, table[columns])).compute()
    np.testing.assert_array_equal(result["predicted"], forest.predict(result[columns]))


def test_a_prediction_that_cannot_work_is_refused_at_once():
    features = dd.from_pandas(split(TABLE)[0], npartitions=2)
    with pytest.raises(NotFittedError):
        predict(classifier(), LAZY_X)
    with pytest.raises(ValueError, match="X has 3 features"):
        predict(classifier().fit(X, y), LAZY_X[:, :3])
    with pytest.raises(ValueError, match="same order"):
        predict(classifier().fit(*split(TABLE)), features[list(features.columns[::-1])])
    with pytest.raises(TypeError, match="needs a classifier"):
        predict_proba(regressor().fit(X, y), LAZY_X)
    with pytest.raises(TypeError, match="must be a Dask array"):
        predict(classifier().fit(X, y), X)
