"""ID3 and C4.5 as the textbooks give them: recursive, on nested nodes, with every quantity worked out afresh."""

import math
from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np


@dataclass
class Node:
    counts: np.ndarray
    n_rows: int
    feature: int = -2
    threshold: float | None = None  # None for a branch a level
    children: list = field(default_factory=list)


@dataclass
class Rows:
    X: np.ndarray  # numbers and level codes
    y: np.ndarray
    w: np.ndarray
    n_levels: list
    n_classes: int

    def counts(self, chosen=slice(None)):
        return np.bincount(self.y[chosen], self.w[chosen], self.n_classes)

    def leaf(self):
        return Node(self.counts(), len(self.y))

    def branches(self, feature, threshold):
        x = self.X[:, feature]
        return [x == c for c in range(self.n_levels[feature])] if threshold is None else [x <= threshold, x > threshold]

    def split(self, node):
        missing = np.isnan(self.X[:, node.feature])
        for chosen in self.branches(node.feature, node.threshold):
            w = self.w * np.where(missing, self.w[chosen].sum() / self.w[~missing].sum(), chosen)
            yield Rows(self.X[w > 0], self.y[w > 0], w[w > 0], self.n_levels, self.n_classes)


def random_table(seed, n_rows, *, numeric=True, missing=0.0, weighted=False):
    """Rows whose labels depend on several columns, and the same as a frame."""
    import pandas as pd

    rng = np.random.default_rng(seed)
    n_levels = [3, 0, 2, 0, 6, 0] if numeric else [3, 4, 2, 2, 6]
    X = np.column_stack([rng.integers(k or (4, 40, 4000)[j // 2], size=n_rows) for j, k in enumerate(n_levels)]) * 1.0
    signal = np.sin(X / X.max(axis=0) * rng.uniform(1, 5, len(n_levels))) @ rng.normal(size=len(n_levels))
    signal += rng.normal(size=n_rows) * signal.std() / 3
    n_classes = 2 + seed % 3
    y = signal.argsort().argsort() * n_classes // n_rows
    X[rng.random(X.shape) < missing] = np.nan
    w = rng.uniform(0.5, 3, n_rows) if weighted else np.ones(n_rows)
    # An ordered column keeps the levels that no row has, as the twins do.
    columns = [pd.Categorical(x, range(k), ordered=True) if k else x for x, k in zip(X.T, n_levels, strict=True)]
    frame = pd.DataFrame({f"c{j}": column for j, column in enumerate(columns)})
    return Rows(X, y, w, n_levels, n_classes), frame


def entropy(counts):
    total = sum(counts)
    return -sum(c / total * math.log2(c / total) for c in counts if c > 0)


def gain_and_sizes(rows, feature, threshold):
    table = np.array([rows.counts(chosen) for chosen in rows.branches(feature, threshold)])
    sizes = table.sum(axis=1)
    left_over = sum(size * entropy(counts) for size, counts in zip(sizes, table, strict=True))
    return (sizes.sum() * entropy(table.sum(axis=0)) - left_over) / rows.w.sum(), sizes


def best_test(rows, feature, min_leaf, cut_penalty):
    """The gain, gain ratio and threshold of a column, or None if it has no admissible split."""
    x, thresholds, least = rows.X[:, feature], [None], min_leaf
    if is_numeric := not rows.n_levels[feature]:
        values = np.unique(x[~np.isnan(x)])
        thresholds = (values[1:] + values[:-1]) / 2
        if cut_penalty:
            least = max(least, min(25, 0.1 * rows.w[~np.isnan(x)].sum() / rows.n_classes))
    tests = [(*gain_and_sizes(rows, feature, threshold), threshold) for threshold in thresholds]
    tests = [test for test in tests if (test[1] >= least - 1e-9).sum() >= 2]
    if not tests:
        return None
    gain, sizes, threshold = max(tests, key=lambda test: round(test[0], 9))
    if is_numeric and cut_penalty:
        gain -= math.log2(len(tests)) / rows.w.sum()
        if gain < 1e-9:
            return None
    return gain, gain / entropy([*sizes, rows.w[np.isnan(x)].sum()]), threshold


def grow(rows, by_ratio, cut_penalty=False, min_samples_leaf=1, min_samples_split=2, min_gain=0, max_depth=math.inf):
    min_leaf = min_samples_leaf if min_samples_leaf > 1 else min(1, rows.w.min())
    averaged = [j for j, k in enumerate(rows.n_levels) if not cut_penalty or k < 0.3 * rows.w.sum()]

    def build(rows, depth, features):
        node = rows.leaf()
        too_light = min_samples_split > 2 and rows.w.sum() < min_samples_split - 1e-9
        if len(set(rows.y)) < 2 or depth >= max_depth or too_light:
            return node
        tests = {j: test for j in features if (test := best_test(rows, j, min_leaf, cut_penalty))}
        if by_ratio:
            average = np.mean([tests[j][0] for j in tests if j in averaged] or [math.inf])
            least = max(average - (1e-3 if cut_penalty else 1e-9), 1e-9)
            tests = {j: test for j, test in tests.items() if test[0] >= least}
        tests = {j: test for j, test in tests.items() if test[0] >= min_gain - 1e-9}
        if tests:
            node.feature = max(tests, key=lambda j: round(tests[j][by_ratio], 9))
            node.threshold = tests[node.feature][2]
            unused = [j for j in features if j != node.feature or not rows.n_levels[j]]
            node.children = [build(part, depth + 1, unused) for part in rows.split(node)]
        return node

    return build(rows, 0, range(len(rows.n_levels)))


def leaves(node):
    return [leaf for child in node.children for leaf in leaves(child)] or [node]


def errors(node):
    return node.counts.sum() - node.counts.max()


def upper_errors(n, e, confidence):
    if n == 0:
        return 0
    if e < 1:
        none = n * (1 - confidence ** (1 / n))
        return none + e * (upper_errors(n, 1, confidence) - none)
    if e + 0.5 >= n:
        return max(n, e)
    z, f = NormalDist().inv_cdf(1 - confidence), (e + 0.5) / n
    return n * (f + z**2 / (2 * n) + z * math.sqrt(f / n - f**2 / n + z**2 / (4 * n**2))) / (1 + z**2 / n)


def prune_by_errors(root, rows, confidence, subtree_raising):
    """Returns the tree, and how many subtrees were raised."""
    raised = []

    def without_idle_splits(node):
        if sum(map(errors, leaves(node))) >= errors(node) - 1e-3:
            return Node(node.counts, node.n_rows)
        return Node(node.counts, node.n_rows, node.feature, node.threshold, [*map(without_idle_splits, node.children)])

    def refill(node, rows):
        if not node.children:
            return rows.leaf()
        children = [refill(*pair) for pair in zip(node.children, rows.split(node), strict=True)]
        return Node(rows.counts(), len(rows.y), node.feature, node.threshold, children)

    def expected(node):
        return sum(upper_errors(leaf.counts.sum(), errors(leaf), confidence) for leaf in leaves(node))

    def prune(node, rows):
        if not node.children:
            return node
        node.children = [prune(*pair) for pair in zip(node.children, rows.split(node), strict=True)]
        branch = refill(max(reversed(node.children), key=lambda child: round(child.counts.sum(), 9)), rows)
        if_raised = expected(branch) if subtree_raising else math.inf
        if expected(rows.leaf()) <= min(expected(node), if_raised) + 0.1:
            return rows.leaf()
        if if_raised <= expected(node) + 0.1:
            raised.append(node)
            return prune(branch, rows)
        return node

    return prune(without_idle_splits(root), rows), len(raised)


def predict(node, x, by_fractions):
    shares = node.counts / node.counts.sum()
    if not node.children:
        return shares
    if np.isnan(x[node.feature]):
        parts = [child.counts.sum() * predict(child, x, True) for child in node.children if child.n_rows]
        return sum(parts) / node.counts.sum() if by_fractions else shares
    child = node.children[int(x[node.feature] if node.threshold is None else x[node.feature] > node.threshold)]
    return predict(child, x, by_fractions) if child.n_rows else shares


def assert_same_tree(tree, twin, node=0):
    assert (tree.feature[node], tree.n_samples[node]) == (twin.feature, twin.n_rows)
    assert np.allclose(tree.value[node, 0] * tree.weight[node], twin.counts, rtol=1e-9)
    assert abs(tree.impurity[node] - entropy(twin.counts)) < 1e-9
    if twin.children:
        assert tree.many_way[node] if twin.threshold is None else tree.threshold[node] == twin.threshold
        for child, twin_child in zip(range(tree.left[node], tree.right[node] + 1), twin.children, strict=True):
            assert_same_tree(tree, twin_child, child)
