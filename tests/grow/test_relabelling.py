"""Every split of a relabelled tree against brute force on the statistic that it stands for."""

import numpy as np
import pytest

import fastforest as ff


def log_rank_gain(time, event, weights, goes_left):
    hazard = np.array(
        [
            sum(weights[event & (time == t)].sum() / weights[time >= t].sum() for t in np.unique(time[time <= own]))
            for own in time
        ]
    )
    left, total = goes_left @ (weights * hazard), weights @ hazard
    excess = goes_left @ (weights * event) - left
    return np.where(
        np.minimum(left, total - left) > 1e-12, excess**2 * total / np.maximum(left * (total - left), 1e-24), 0
    )


def check_every_split(tree, X, rows, gain, least):
    """`gain(rows, goes_left)` scores a (cuts, rows) table of cuts. Returns the number of splits."""
    pending, n_splits = [(0, rows)], 0
    while pending:
        node, rows = pending.pop()
        if tree.left[node] < 0:
            continue
        cuts = np.array([column <= value for column in X[rows].T for value in np.unique(column)])
        cuts = cuts[(cuts.sum(axis=1) >= least) & ((~cuts).sum(axis=1) >= least)]
        goes_left = X[rows, tree.feature[node]] <= tree.threshold[node]
        assert least <= goes_left.sum() <= len(rows) - least
        gains = gain(rows, np.vstack([goes_left, cuts]))
        assert gains[0] == pytest.approx(gains.max(), rel=1e-6, abs=1e-9)
        pending += [(tree.left[node], rows[goes_left]), (tree.right[node], rows[~goes_left])]
        n_splits += 1
    return n_splits


@pytest.mark.parametrize("seed", range(6))
def test_a_survival_tree_takes_the_best_approximate_log_rank_cut(seed):
    random, least = np.random.default_rng(seed), [1, 3][seed % 2]
    X = random.normal(size=(150, 3)).round(seed % 3)
    time, event = (8 * random.exponential(np.exp(X[:, 0] / 2))).round(), random.random(150) < 0.6
    weights = random.choice([0, 0.3, 1, 2], 150) if seed > 1 else np.ones(150)
    forest = ff.RandomSurvivalForest(
        1, bootstrap=False, max_features=None, min_samples_leaf=least, min_samples_split=2, random_state=seed
    ).fit(X, np.column_stack([event, time]), weights)

    def gain(rows, cuts):
        return log_rank_gain(time[rows], event[rows], weights[rows], cuts)

    assert check_every_split(forest[0].tree_, X, np.flatnonzero(weights), gain, least) > 15


@pytest.mark.parametrize("seed", range(4))
def test_a_causal_tree_takes_the_cut_that_lowers_the_r_loss_most(seed):
    random = np.random.default_rng(seed)
    X, treatment = random.normal(size=(400, 3)), random.random(400).round(seed % 2 * 3)
    y, weights = treatment * X[:, 0] + random.normal(size=400), random.choice([0.3, 1, 2], 400)
    with pytest.warns(ff.OutOfBagWarning):
        forest = ff.CausalForest(1, honest=False, min_samples_leaf=6, random_state=seed)
        forest.fit(X, y, weights, treatment=treatment, propensity=random.uniform(0.3, 0.7, 400))
    centring = forest.centring_
    outcomes = centring["outcome"] - centring["constant_effect"] * centring["treatment"]

    def gain(rows, cuts):
        w, y = (
            each[rows] - np.average(each[rows], weights=weights[rows]) for each in (centring["treatment"], outcomes)
        )
        products, squares = weights[rows] * w * y, weights[rows] * w * w
        by_side = ((side @ products) ** 2 / (side @ squares) for side in (cuts, ~cuts))
        return 1 + sum(by_side) - products.sum() ** 2 / squares.sum()

    assert check_every_split(forest[0].tree_, X, forest.estimators_samples_[0], gain, 6) > 15
