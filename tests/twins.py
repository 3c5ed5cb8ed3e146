"""Slow, obvious versions of what the kernels do."""

import numpy as np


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
        return np.inf if mean == 0 else np.average(y * np.log(np.where(y > 0, y, 1) / mean), weights=w)
    shares = np.bincount(y, w) / w.sum()
    shares = shares[shares > 0]
    if criterion == "gini":
        return 1 - (shares**2).sum()
    if criterion == "misclassification":
        return 1 - shares.max()
    return -(shares * np.log2(shares)).sum()


def split_score(criterion, y, w, goes_left):
    """The decrease of impurity; for gain_ratio, over the split's own entropy."""
    gain = impurity(criterion, y, w)
    for side in (goes_left, ~goes_left):
        gain -= w[side].sum() / w.sum() * impurity(criterion, y[side], w[side])
    return gain / impurity("entropy", goes_left.astype(int), w) if criterion == "gain_ratio" else gain


def _prefix_costs(criterion, y, w):
    """Weight times impurity of the first 1, 2, ... n rows."""
    weight = np.cumsum(w)
    if y.ndim == 2 or criterion in ("absolute_error", "poisson"):
        return weight * [impurity(criterion, y[: i + 1], w[: i + 1]) for i in range(len(y))]
    if criterion == "squared_error":
        y = y - y.mean()
        return np.cumsum(w * y * y) - np.cumsum(w * y) ** 2 / weight
    shares = np.cumsum((y[:, None] == np.unique(y)) * w[:, None], axis=0) / weight[:, None]
    if criterion == "gini":
        return weight * (1 - (shares**2).sum(axis=1))
    if criterion == "misclassification":
        return weight * (1 - shares.max(axis=1))
    return -weight * (shares * np.log2(np.where(shares > 0, shares, 1))).sum(axis=1)


def best_score(criterion, X, y, w, min_rows=1, min_weight=0.0):
    """The best `split_score` of all cuts of all columns, with missing values on either side; -inf if there is none."""
    best, n = -np.inf, len(y)
    for x in X.T:
        for stand_in in (np.inf, -np.inf) if np.isnan(x).any() else (0,):
            filled = np.where(np.isnan(x), stand_in, x)
            order = np.argsort(filled, kind="stable")
            left, right = (_prefix_costs(criterion, y[rows], w[rows]) for rows in (order, order[::-1]))
            scores = (left[-1] - left[:-1] - right[-2::-1]) / w.sum()
            rows, weights = np.arange(1, n), np.cumsum(w[order])[:-1]
            if criterion == "gain_ratio":
                share = weights / w.sum()
                scores /= -share * np.log2(share) - (1 - share) * np.log2(1 - share)
            allowed = filled[order][:-1] < filled[order][1:]
            allowed &= (np.minimum(rows, n - rows) >= min_rows) & (np.minimum(weights, w.sum() - weights) >= min_weight)
            best = max(best, scores[allowed].max(initial=-np.inf))
    return best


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
