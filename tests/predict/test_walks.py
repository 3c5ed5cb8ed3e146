"""Every walk against a slow twin, on trees and rows that are drawn to be awkward."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import fastforest as ff
from tests.drawn_models import with_tree
from tests.twins import leaves_of

LEVELS = [1, 2, 9, 40, 3000]
EDGES = [0.0, -0.0, 1.0, 0.1, -0.1, 2.5, 1e-50, -1e-50, 1e-40, 2.0**24 + 1, 1e39, -1e39, 1e300, -1e300]
EDGES += [float(np.finfo(np.float32).max), float(np.finfo(np.float32).min), float(np.float32(0.1))]
NUMBERS = np.concatenate([EDGES, np.nextafter(EDGES, np.inf), np.nextafter(EDGES, -np.inf)])


def assert_walks_agree(model, X):
    """Batches and single rows must reach the twin's leaves, and add them up in the trees' order."""
    matrix, trees = model.schema_.encode(X, warn=None), [each.tree_ for each in getattr(model, "estimators_", [model])]
    matrix = matrix.toarray() if sparse.issparse(matrix) else matrix
    leaves = np.column_stack([leaves_of(tree, matrix) for tree in trees])
    assert_array_equal(model.apply(X).reshape(leaves.shape), leaves)
    means = sum(tree.value[own, 0] for tree, own in zip(trees, leaves.T, strict=True)) / len(trees)
    predict = getattr(model, "predict_proba", model.predict)
    assert_array_equal(predict(X).reshape(means.shape), means)
    for row in range(25):
        assert_array_equal(predict(X[row : row + 1]).ravel(), means[row])
        assert_array_equal(model.apply(X[row : row + 1]).ravel(), leaves[row])


def drawn_structure(rng, n_levels, n_splits):
    """A lopsided tree whose category splits share some orders, which overlap and leave levels out."""
    left, open_nodes = np.full(2 * n_splits + 1, -1), [0]
    for split in range(n_splits):
        left[open_nodes.pop(rng.integers(len(open_nodes)))] = 2 * split + 1
        open_nodes += [2 * split + 1, 2 * split + 2]
    feature = np.where(left < 0, -2, rng.integers(0, len(n_levels), len(left)))
    counts = np.where(left < 0, 0, n_levels[feature.clip(0)])
    cuts = rng.integers(-2, 12, len(left)) + rng.choice([0, 0.5], len(left))
    threshold = np.where(counts > 0, cuts, rng.choice(NUMBERS, len(left)))
    arrays = {
        "left": left,
        "feature": feature,
        "threshold": np.where(rng.random(len(left)) < 0.05, rng.choice([np.inf, -np.inf], len(left)), threshold),
        "missing_left": rng.random(len(left)) < 0.5,
    }
    if n_levels.any():
        arrays["level_start"] = np.where(counts > 0, rng.choice([0, 1, 70], len(left)) + 100 * (counts > 100), -1)
        arrays["level_position"] = rng.integers(-1, 11, 20 * n_levels.max())
    return arrays


def drawn_rows(rng, n_levels, n_rows, dtype, missing_share):
    """The level of code k is the number k, and a few rows have one that is unseen."""
    numbers = NUMBERS if dtype == np.float64 else NUMBERS[np.abs(NUMBERS) < 3.5e38]
    columns = [rng.integers(0, n + 1, n_rows) if n else rng.choice(numbers, n_rows) for n in n_levels]
    rows = np.column_stack(columns).astype(dtype)
    return np.where(rng.random(rows.shape) < missing_share, np.nan, rows)


def blank_forest(n_levels, n_trees):
    X = np.column_stack([np.arange(max(n_levels.max(), 2)) % max(n, 1) for n in n_levels])
    forest = ff.RandomForestRegressor(n_trees, max_depth=1, categorical_features=np.flatnonzero(n_levels).tolist())
    return forest.fit(X, np.zeros(len(X)))


@pytest.mark.filterwarnings("ignore::fastforest.TableWarning")
@pytest.mark.parametrize("missing_share", [0, 0.1])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "n_levels", [[0], [0, 0, 0], [0, *LEVELS, 0], LEVELS], ids=["one", "numbers", "both", "levels"]
)
def test_drawn_trees(n_levels, dtype, missing_share):
    rng, n_levels = np.random.default_rng(len(n_levels)), np.array(n_levels)
    forest = blank_forest(n_levels, 6)
    for member, n_splits in zip(forest, [300, 0, 1, 7, 60, 300], strict=True):
        with_tree(member, **drawn_structure(rng, n_levels, n_splits))
    for n_rows in (25, 263, 700):
        assert_walks_agree(forest, drawn_rows(rng, n_levels, n_rows, dtype, missing_share))
    assert all(len(member.tree_.packed.words) for member in forest)


@pytest.mark.filterwarnings("ignore::fastforest.TableWarning")
@pytest.mark.parametrize("oddity", ["codes as numbers", "huge positions", "overlapping orders", "oblique"])
def test_a_tree_that_cannot_be_packed_walks_among_packed_ones(oddity):
    rng, n_levels = np.random.default_rng(0), np.array([0, 40, 0, 3000])
    forest = blank_forest(n_levels, 3)
    drawn = [drawn_structure(rng, n_levels, 200) for _ in forest]
    odd = drawn[1]
    if oddity == "codes as numbers":
        odd["level_start"][::3] = -1
    elif oddity == "huge positions":
        odd["level_position"][::5] = 2**31 - 1
    elif oddity == "overlapping orders":
        odd["level_start"] = np.where(odd["level_start"] < 0, -1, np.arange(401))
    else:
        odd["oblique_start"] = np.append(0, np.cumsum(2 * (odd["feature"] == 0)))
        odd["oblique_feature"] = np.resize([0, 2], odd["oblique_start"][-1])
        odd["oblique_weight"] = rng.normal(size=odd["oblique_start"][-1])
    for member, arrays in zip(forest, drawn, strict=True):
        with_tree(member, **arrays)
    assert_walks_agree(forest, drawn_rows(rng, n_levels, 300, np.float64, 0.1))
    assert [len(member.tree_.packed.words) > 0 for member in forest] == [True, False, True]


@pytest.mark.parametrize("n_splits", [8191, 8192])
def test_nodes_and_columns_on_both_sides_of_what_a_node_can_hold(n_splits):
    rng, n_columns = np.random.default_rng(0), 2**17 - 1
    X = sparse.random_array((30, n_columns), density=0.05, format="csr", random_state=0)
    arrays = drawn_structure(rng, np.zeros(n_columns, int), n_splits)
    arrays["feature"][0], arrays["threshold"][:] = n_columns - 1, rng.choice([-1, 0.3], 2 * n_splits + 1)
    model = with_tree(ff.DecisionTreeRegressor().fit(X, np.zeros(30)), **arrays)
    assert_walks_agree(model, X)
    assert (len(model.tree_.packed.words) > 0) == (n_splits == 8191)


@pytest.mark.filterwarnings("ignore::fastforest.TableWarning")
@pytest.mark.parametrize(
    "model",
    [
        ff.RandomForestClassifier(5, n_jobs=2),
        ff.RandomForestRegressor(3),
        ff.ExtraTreesRegressor(3),
        ff.DecisionTreeRegressor(),
        ff.RandomForestRegressor(3, oblique=True),
    ],
    ids=str,
)
def test_grown_trees_with_missing_and_unseen_levels(model):
    rng = np.random.default_rng(0)
    codes = {f"c{n}": rng.integers(0, n, 9000) for n in LEVELS}
    X = pd.DataFrame(codes).map("level {}".format).assign(x=rng.normal(size=9000).round(1), z=rng.random(9000))
    amount = X["x"] + sum(np.sin(column) for column in codes.values())
    X = X.mask(rng.random(X.shape) < 0.05)
    model.set_params(random_state=0).fit(X[:4000], (amount > 0 if hasattr(model, "voting") else amount)[:4000])
    assert_walks_agree(model, X[4000:])
    is_packed = [len(each.tree_.packed.words) > 0 for each in getattr(model, "estimators_", [model])]
    assert all(is_packed) != model.get_params().get("oblique", False)


@pytest.mark.parametrize("n_rows", [1, 20])
@pytest.mark.parametrize("options", [{}, {"oblique": True}, {"categorical_features": [1]}])
def test_infinity_is_refused(options, n_rows):
    X = np.random.default_rng(0).integers(0, 5, (50, 3)).astype(float)
    forest = ff.RandomForestRegressor(2, random_state=0, **options).fit(X, X.sum(axis=1))
    X[n_rows - 1] = np.nan, np.nan, -np.inf
    with pytest.raises(ValueError, match="Column 2.*infinity"):
        forest.predict(X[:n_rows])
