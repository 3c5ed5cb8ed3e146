"""Batches that are large enough to go through the tops of trees, against the slow twin and against small batches."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastforest as ff
from fastforest.predict import forest_table, pack
from fastforest.predict.tops import LEAST_ROWS, LEAST_SAMPLED_ROWS, MAX_LEVELS, WHOLE_SPLITS, TreeTop
from fastforest.predict.walkers import CACHED_NODES, TILE
from tests.drawn_models import with_tree
from tests.predict.test_walks import assert_walks_agree, blank_forest, drawn_rows, drawn_structure
from tests.twins import leaves_of


@pytest.fixture
def tops(monkeypatch):
    """The tops that the test's blocks have used. Each still holds the moves of its last tree."""
    made = []

    def make(*arguments):
        made.append(TreeTop(*arguments))
        return made[-1]

    monkeypatch.setattr(forest_table, "TreeTop", make)
    return made


@pytest.mark.filterwarnings("ignore::fastforest.TableWarning")
@pytest.mark.parametrize("missing_share", [0, 0.1])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_levels", [[0], [0, 0, 0], [0, 2, 9, MAX_LEVELS + 1], [1, MAX_LEVELS]], ids=str)
def test_drawn_trees(n_levels, dtype, missing_share, tops):
    rng, n_levels = np.random.default_rng(len(n_levels)), np.array(n_levels)
    sizes = [0, 1, 2, 7, 30, WHOLE_SPLITS // 2, WHOLE_SPLITS, WHOLE_SPLITS + 1, 300] * 2 + [5]
    forest = blank_forest(n_levels, len(sizes))
    for member, n_splits in zip(forest, sizes, strict=True):
        with_tree(member, **drawn_structure(rng, n_levels, n_splits))
    for n_rows in (LEAST_ROWS + 3, max(LEAST_SAMPLED_ROWS, TILE) + 5):
        assert_walks_agree(forest, drawn_rows(rng, n_levels, n_rows, dtype, missing_share))
    assert tops
    assert all(top.n_moves for top in tops)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("options", [{"max_depth": 6}, {"max_depth": 9}, {"min_samples_leaf": 5}, {}], ids=str)
@pytest.mark.parametrize("n_classes", [2, 5])
def test_a_majority_that_stops_early_is_that_of_all_trees(n_classes, options, dtype, tops):
    rng = np.random.default_rng(0)
    # Many of these values are midway between two others, where a rounded key cannot decide.
    X = rng.normal(size=(6000, 3)).round(1).astype(dtype)
    y = (X.sum(axis=1) + rng.normal(size=len(X))).astype(int) % n_classes
    forest = ff.RandomForestClassifier(31, random_state=0, **options).fit(X[:2000], y[:2000])
    X = X[2000:]
    votes = sum(np.eye(n_classes)[member.tree_.node_predictions()[leaves_of(member.tree_, X), 0]] for member in forest)
    is_clear = (votes == votes.max(axis=1, keepdims=True)).sum(axis=1) == 1
    labels = forest.predict(X)
    assert tops
    assert_array_equal(labels[is_clear], votes.argmax(axis=1)[is_clear])
    assert_array_equal(labels, np.concatenate([forest.predict(rows) for rows in np.split(X, 40)]))
    assert_array_equal(forest.set_params(n_jobs=2).predict(X), labels)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_tree_beyond_the_cache_goes_on_from_its_top(dtype, tops):
    rng, n_levels = np.random.default_rng(0), np.array([0, 0])
    forest = blank_forest(n_levels, 9)
    with_tree(forest[8], **drawn_structure(rng, n_levels, CACHED_NODES // 2))
    assert_walks_agree(forest, drawn_rows(rng, n_levels, LEAST_SAMPLED_ROWS + 1, dtype, 0.1))
    assert tops[-1].n_moves


def test_leaves_whose_codes_have_no_room_for_their_votes(monkeypatch):
    """That takes some ten thousand classes, so the packing is told that a vote is as wide as theirs and more."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 3)), rng.integers(5, size=600)
    forest = ff.RandomForestClassifier(9, min_samples_leaf=5, random_state=0)
    labels, probabilities = forest.fit(X, y).predict(X), forest.predict_proba(X)
    assert forest[0].tree_.packed.row[pack.VOTE_BITS] == 3

    pack_rows = pack._pack_rows
    monkeypatch.setattr(pack, "_pack_rows", lambda *arguments: pack_rows(*arguments[:3], 28, arguments[4]))
    assert forest.fit(X, y)[0].tree_.packed.row[pack.VOTE_BITS] == 0
    assert_array_equal(forest.predict(X), labels)
    assert_array_equal(forest.predict(X[:1]), labels[:1])
    assert_array_equal(forest.predict_proba(X), probabilities)
