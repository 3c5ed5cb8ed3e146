"""The chains against a slow twin, which boosts round by round with the trees' own predictions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax

import fastforest as ff
from fastforest.data.schema import learn_schema
from fastforest.data.targets import Targets
from fastforest.data.tasks import REGRESSION
from fastforest.forest import chains
from fastforest.forest.boosting_losses import ClassLoss, PoissonLoss, SquaredLoss
from fastforest.forest.fit import ForestData
from fastforest.forest.out_of_bag import OutOfBag
from fastforest.forest.small_leaves import rewrite_leaves
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.forest_table import ForestTable

N_ROWS, N_FOLDS = 300, 3
FOLDS = np.arange(N_ROWS) % N_FOLDS


def draw(kind, form="dense", seed=0):
    rng = np.random.default_rng(seed)
    if form == "sparse":
        X = sparse.random_array((N_ROWS, 300), density=0.05, format="csr", random_state=seed)
        signal, options = 2 * X[:, :10].sum(axis=1), {}
    else:
        X = np.column_stack([rng.normal(size=(N_ROWS, 2)), rng.integers(0, 6, N_ROWS)])
        signal, options = X[:, 0] + (X[:, 2] % 2) * X[:, 1], {"categorical_features": [2]}
        X[rng.random(X.shape) < 0.1] = np.nan
    weights, noisy = rng.choice([0.0, 1.0, 2.5], N_ROWS, p=[0.1, 0.6, 0.3]), signal + rng.normal(size=N_ROWS) / 3
    loss = {
        "numbers": lambda: SquaredLoss(noisy, weights),
        "counts": lambda: PoissonLoss(rng.poisson(np.exp(signal / 2)).astype(float), weights),
        "two classes": lambda: ClassLoss(np.digitize(noisy, [0.5]), weights, 2),
        "four classes": lambda: ClassLoss(np.digitize(noisy, [0, 0.5, 1]), weights, 4),
    }[kind]()
    schema, matrix = learn_schema(X, owner="test", **options)
    return ForestData(schema, matrix, Targets(noisy[:, None], None), weights, task=REGRESSION), loss


def grow(data, loss, n_rounds=None):
    tree = ff.DecisionTreeRegressor(**chains.tree_parameters(N_ROWS, data.schema.n_features))
    return chains.ChainPlan(data, loss.chain_start(), tree).grow(FOLDS, 0, n_rounds)


def slopes(kind, start, sums):
    """Each row's negative gradient and curvature, after these sums of steps."""
    true = start.true[:, None]
    if kind == "four classes":
        probabilities = softmax(start.scores + sums, axis=1)
        return (true == np.arange(4)) - probabilities, probabilities * (1 - probabilities)
    if kind == "numbers":
        return true - sums, np.ones_like(sums)
    if kind == "counts":
        return true - np.exp(sums), np.exp(sums) + start.min_curvature
    probabilities = 1 / (1 + np.exp(-sums) / start.predictions)
    return true - probabilities, probabilities * (1 - probabilities) + start.min_curvature


@pytest.mark.parametrize("form", ["dense", "sparse"])
@pytest.mark.parametrize("kind", ["numbers", "counts", "two classes", "four classes"])
def test_each_leaf_holds_newtons_step_for_the_rows_of_its_chain(kind, form):
    data, loss = draw(kind, form)
    start, n_rounds = loss.chain_start(), chains.RUN_ROUNDS + 3  # The last rounds are in a second run.
    grown, all_weights = grow(data, loss, n_rounds), loss.weights / loss.weights[loss.weights > 0].mean()
    for fold in range(N_FOLDS):
        weights, sums = all_weights * (fold != FOLDS), np.zeros_like(grown.held_out)
        for number, origin in enumerate(grown.origins[fold::N_FOLDS]):
            leaves, (gradients, curvatures) = (
                ForestTable([origin.tree]).leaves(data.matrix)[:, 0],
                slopes(kind, start, sums),
            )
            steps = origin.tree.value[leaves, :, 0] / (n_rounds * start.unit)
            in_leaf = (leaves[:, None] == leaves) * weights
            exact = in_leaf @ gradients / (in_leaf @ curvatures + chains.LEAF_PENALTY * start.dispersion)
            expected = chains.RUN_RATES[number // chains.RUN_ROUNDS] * exact.clip(-start.max_step, start.max_step)
            assert_allclose(steps, expected, rtol=1 / 8 + 1e-9, atol=1e-12)  # A step keeps three bits.
            assert_allclose(origin.tree.weight[leaves], in_leaf.sum(axis=1), rtol=1e-3)
            sums += steps
        assert_allclose(grown.held_out[fold == FOLDS], sums[fold == FOLDS] * start.unit, atol=1e-12)


def test_each_tree_has_the_best_cut_for_the_residuals(monkeypatch):
    monkeypatch.setattr(chains, "SAMPLE_FRACTION", 1.0)
    x = np.random.default_rng(0).random(N_ROWS)
    y, is_seen = np.sin(9 * x), FOLDS != 0
    data = ForestData(*learn_schema(x[:, None], owner="test"), Targets(y[:, None], None), task=REGRESSION)
    residuals = y - y.mean()
    for origin in grow(data, SquaredLoss(y, np.ones(N_ROWS)), 6).origins[::N_FOLDS]:
        stump = ff.DecisionTreeRegressor(**chains.tree_parameters(N_ROWS, 1) | {"max_depth": 1})
        assert origin.tree.threshold[0] == stump.fit(x[is_seen, None], residuals[is_seen]).tree_.threshold[0]
        residuals = residuals - origin.tree.value[ForestTable([origin.tree]).leaves(x[:, None])[:, 0], 0, 0] / 6


def test_a_row_is_out_of_bag_for_its_own_chain_alone():
    data, loss = draw("numbers")
    grown = grow(data, loss)
    trees = tuple(origin.tree for origin in grown.origins)
    description = {"owner": "test", "schema": data.schema, "task": REGRESSION, "classes": None, "n_outputs": 1}
    ensemble = Ensemble.of_trees(trees=trees, origins=tuple(grown.origins), **description)
    assert_allclose(OutOfBag(ensemble, data.matrix, 1).means(), grown.held_out, atol=1e-12)


def test_chains_stop_soon_on_noise_and_go_on_while_they_learn():
    data, loss = draw("numbers")
    noise = SquaredLoss(np.random.default_rng(1).normal(size=N_ROWS), loss.weights)
    assert grow(data, noise).n_rounds <= 3 and grow(data, loss).n_rounds >= 10


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_rewritten_leaves_keep_a_forests_predictions_and_importances(n_outputs):
    X = np.random.default_rng(0).normal(size=(200, 3))
    forest = ff.RandomForestRegressor(3, random_state=0).fit(X, (X * [3, 2, 1])[:, :n_outputs].squeeze())
    for member, origin in zip(forest, rewrite_leaves([member._origin for member in forest]), strict=True):
        old, new = member.tree_, origin.tree
        assert_array_equal(new.threshold, old.threshold)
        assert_allclose(new.value, old.value, rtol=0.01, atol=0.03)
        assert_allclose(new.compute_feature_importances(), old.compute_feature_importances(), atol=0.01)
