"""Many small trees, in batches and for one row, alone and in a weighted sum of forests."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import fastforest as ff
from fastforest.models.base import ensemble_of
from fastforest.predict import joined_trees
from tests.drawn_models import with_tree
from tests.io.exported_models import BOOSTED, boosted_case
from tests.predict.test_walks import assert_walks_agree, blank_forest, drawn_rows, drawn_structure

pytestmark = pytest.mark.filterwarnings("ignore::fastforest.TableWarning")


@pytest.mark.parametrize("missing_share", [0, 0.1])
@pytest.mark.parametrize("cuts", [np.float32, np.float64])
@pytest.mark.parametrize("n_levels", [[0, 0], [0, 2, 9, 40]], ids=str)
def test_drawn_trees(n_levels, cuts, missing_share):
    rng, n_levels = np.random.default_rng(0), np.array(n_levels)
    forest = blank_forest(n_levels, 45)
    for member in forest:
        drawn = drawn_structure(rng, n_levels, rng.integers(9))
        with np.errstate(over="ignore"):
            with_tree(member, **drawn | {"threshold": drawn["threshold"].astype(cuts).astype(float)})
    assert ensemble_of(forest).groups[0].packed.has_fine_cuts == (cuts is np.float64)
    assert_walks_agree(forest, drawn_rows(rng, n_levels, 300, np.float64, missing_share))


@pytest.mark.parametrize("limit", [joined_trees.MAX_MASKS, 100])
def test_columns_of_many_levels_with_and_without_room_for_their_masks(limit, monkeypatch):
    monkeypatch.setattr(joined_trees, "MAX_MASKS", limit)
    rng, n_levels = np.random.default_rng(1), np.array([3000, 0, 1])
    forest = blank_forest(n_levels, 270)
    for member in forest:
        with_tree(member, **drawn_structure(rng, n_levels, 3))
    assert_walks_agree(forest, drawn_rows(rng, n_levels, 25, np.float64, 0.1))
    assert bool(ensemble_of(forest).groups[0].packed.row_walk.joined.n_inputs) == (limit > 100)


@pytest.mark.parametrize("max_depth", [3, None])
@pytest.mark.parametrize("target", ["one number", "three numbers", "eleven numbers", "classes"])
def test_hundreds_of_trees(target, max_depth):
    X = np.random.default_rng(0).normal(size=(1100, 3))
    y = {
        "one number": X[:, 0],
        "three numbers": X,
        "eleven numbers": np.tile(X, 4)[:, 1:],
        "classes": X.argmax(axis=1),
    }[target]
    kind = ff.ExtraTreesClassifier if target == "classes" else ff.ExtraTreesRegressor
    forest = kind(259, max_depth=max_depth, random_state=0).fit(X[:100], y[:100])
    predict, leaves = getattr(forest, "predict_proba", forest.predict), forest.apply(X)
    answers = predict(X)
    assert_array_equal(answers[:200], predict(X[:200]))  # So few rows take no top of a tree.
    assert_array_equal(leaves[-200:], forest.apply(X[-200:]))
    for row in range(200, 220):
        assert_array_equal(predict(X[[row]]), answers[[row]])
        assert_array_equal(forest.apply(X[[row]]), leaves[[row]], strict=True)


@pytest.mark.parametrize("kind", [ff.ExtraTreesClassifier, ff.ExtraTreesRegressor])
def test_a_sparse_table_with_far_more_columns_than_the_trees_read(kind):
    X = sparse.random_array((150, 3000), density=0.1, format="csr", random_state=0)
    forest = kind(9, max_depth=5, bootstrap=True, random_state=0).fit(X, np.arange(150) % 3)
    assert_walks_agree(forest, X)
    assert_array_equal(forest.predict(X), forest.predict(X.toarray()))
    X.data[X.indptr[7]] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        forest.predict(X)


def answers_of(model, rows):
    return getattr(model, "predict_proba", model.predict)(rows)


@pytest.mark.parametrize("name", BOOSTED)
def test_a_row_of_a_weighted_sum_has_the_bits_of_a_batch(name):
    model, rows = boosted_case(name)
    for method in (lambda rows: answers_of(model, rows), model.predict):
        assert_array_equal(np.concatenate([method(rows[row : row + 1]) for row in range(40)]), method(rows[:40]))


def test_a_row_sees_an_edit_of_the_weights():
    model, rows = copy.deepcopy(boosted_case("three classes"))
    before = answers_of(model, rows[:1])
    model.weights_[0], model.biases_[1] = 0, 1
    assert_array_equal(answers_of(model, rows[:1]), answers_of(model, rows[:2])[:1])
    assert not np.array_equal(answers_of(model, rows[:1]), before)


def test_infinity_in_a_row_of_a_weighted_sum_is_named():
    model, rows = boosted_case("numbers")
    with pytest.raises(ValueError, match="'size'.*infinity|infinity.*'size'"):
        model.predict(rows[:1].assign(size=np.inf))
