"""Slow, obvious versions of what the kernels do."""

import numpy as np
from scipy.special import xlogy


def weighted_median(y, w):
    order = np.argsort(y)
    return y[order][np.searchsorted(np.cumsum(w[order]), w.sum() / 2)]


def impurity(criterion, y, w):
    """Of one output or several, averaged over them."""
    if y.ndim == 2:
        return np.mean([impurity(criterion, column, w) for column in y.T])
    mean = np.average(y, weights=w)
    if criterion == "squared_error":
        return np.average((y - mean) ** 2, weights=w)
    if criterion == "absolute_error":
        return np.average(abs(y - weighted_median(y, w)), weights=w)
    if criterion == "poisson":
        return np.average(xlogy(y, y / mean), weights=w) if mean else 0.0
    shares = np.bincount(y, w) / w.sum()
    shares = shares[shares > 0]
    if criterion == "gini":
        return 1 - (shares**2).sum()
    if criterion == "misclassification":
        return 1 - shares.max()
    return -(shares * np.log2(shares)).sum()


def split_score(criterion, y, w, goes_left):
    """The decrease of impurity."""
    gain = impurity(criterion, y, w)
    for side in (goes_left, ~goes_left):
        gain -= w[side].sum() / w.sum() * impurity(criterion, y[side], w[side])
    return gain


def _prefix_costs(criterion, y, w):
    """Weight times impurity of the first 1, 2, ... n rows."""
    weight = np.cumsum(w)
    if y.ndim == 2:
        return np.mean([_prefix_costs(criterion, column, w) for column in y.T], axis=0)
    if criterion == "absolute_error":  # The error is least about one of the targets themselves.
        return np.cumsum(w[:, None] * abs(y[:, None] - np.unique(y)), axis=0).min(axis=1)
    if criterion == "poisson":
        total = np.cumsum(w * y)
        costs = np.cumsum(w * xlogy(y, y)) - xlogy(total, total / weight)
        return np.where((total == 0) & y.any(), np.inf, costs)
    if criterion == "squared_error":
        y = y - y.mean()
        return np.cumsum(w * y * y) - np.cumsum(w * y) ** 2 / weight
    shares = np.cumsum((y[:, None] == np.unique(y)) * w[:, None], axis=0) / weight[:, None]
    if criterion == "gini":
        return weight * (1 - (shares**2).sum(axis=1))
    if criterion == "misclassification":
        return weight * (1 - shares.max(axis=1))
    return -weight * xlogy(shares, shares).sum(axis=1) / np.log(2)


def all_cuts(criterion, x, y, w, min_rows=1, min_weight=0.0):
    """The `split_score` of every allowed cut of a column, with missing values on either side, and its left rows."""
    all_scores, sides, n = [], [], len(y)
    for stand_in in (np.inf, -np.inf) if np.isnan(x).any() else (0,):
        filled = np.where(np.isnan(x), stand_in, x)
        order = np.argsort(filled, kind="stable")
        left, right = (_prefix_costs(criterion, y[rows], w[rows]) for rows in (order, order[::-1]))
        scores = (left[-1] - left[:-1] - right[-2::-1]) / w.sum()
        rows, weights = np.arange(1, n), np.cumsum(w[order])[:-1]
        allowed = (filled[order][:-1] < filled[order][1:]) & (scores > -np.inf)
        allowed &= (np.minimum(rows, n - rows) >= min_rows) & (np.minimum(weights, w.sum() - weights) >= min_weight)
        all_scores.append(scores[allowed])
        sides += [order[:count] for count in rows[allowed]]
    return np.concatenate(all_scores), sides


def best_score(criterion, X, y, w, min_rows=1, min_weight=0.0):
    """The best `split_score` of all cuts of all columns; -inf if there is none."""
    return max(all_cuts(criterion, x, y, w, min_rows, min_weight)[0].max(initial=-np.inf) for x in X.T)


def split_entropy(w, left_rows):
    share = w[left_rows].sum() / w.sum()
    return -share * np.log2(share) - (1 - share) * np.log2(1 - share)


def gain_ratio_standard(X, y, w, min_rows=1, min_weight=0.0):
    """The average gain of the columns' best cuts, and the ratio that C4.5's choice reaches however ties are broken."""
    gains, ratios = [], []
    for x in X.T:
        scores, sides = all_cuts("entropy", x, y, w, min_rows, min_weight)
        if len(scores):
            gains.append(scores.max())
            ratios.append(
                min(gains[-1] / split_entropy(w, sides[i]) for i in np.flatnonzero(scores > gains[-1] - 1e-9))
            )
    average = np.mean(gains)
    return average, max((ratio for gain, ratio in zip(gains, ratios, strict=True) if gain > average + 1e-9), default=0)


def goes_left(tree, node, X):
    """The two-way test of a node, on encoded rows."""
    x = X[:, tree.feature[node]].astype(float)
    if len(tree.oblique_start) and tree.oblique_start[node] < tree.oblique_start[node + 1]:
        x = np.zeros(len(X))
        for term in range(tree.oblique_start[node], tree.oblique_start[node + 1]):
            x += tree.oblique_weight[term] * X[:, tree.oblique_feature[term]].astype(float)
    elif len(tree.level_start) and tree.level_start[node] >= 0:
        positions = tree.level_position[tree.level_start[node] + np.nan_to_num(x).astype(int)]
        x = np.where(np.isnan(x) | (positions < 0), np.nan, positions)
    return np.where(np.isnan(x), tree.missing_left[node], x <= tree.threshold[node])


def rows_by_node(tree, X, rows=None):
    """The rows that reach each node of a two-way tree."""
    reached = {0: np.arange(len(X)) if rows is None else rows}
    for node in np.flatnonzero(tree.left >= 0):
        left = goes_left(tree, node, X[reached[node]])
        reached[tree.left[node]], reached[tree.right[node]] = reached[node][left], reached[node][~left]
    return reached


def leaves_of(tree, X):
    leaves = np.empty(len(X), int)
    for node, rows in rows_by_node(tree, X).items():
        if tree.left[node] < 0:
            leaves[rows] = node
    return leaves
