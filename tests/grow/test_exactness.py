"""Every node's split is as good as brute force finds. Scores are compared, not cuts, so ties cannot matter."""

import numpy as np
import pytest
from scipy import sparse

from fastforest import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor
from fastforest.grow import grower, splitter_factory
from fastforest.grow.criteria import CRITERIA
from tests import twins

COMMON = [("gini", 2), ("gini", 3), ("gini", 20), ("entropy", 2), ("entropy", 7), ("squared_error", 0), ("poisson", 0)]
EACH = [(name, 3 * (criterion.task == "classes")) for name, criterion in CRITERIA.items() if name != "log_loss"]
ALL = sorted({*COMMON, *EACH})


def make_table(rng, n_rows, n_classes, *, n_features=11, gaps=False, signal=1.0):
    """Columns with from one to all distinct values, so that nodes meet every way of searching."""
    X = rng.normal(size=(n_rows, n_features))
    for j in range(n_features):
        if steps := (0, 1, 4, 0, 40, 0.3, 300)[j % 7]:
            X[:, j] = np.round(X[:, j] * steps)
    X[:, -1] = np.where(rng.random(n_rows) < 0.05, X[:, -1], 0)
    y = signal * (X[:, 0] + np.sign(X[:, 1]) * X[:, 2] / 4) + rng.normal(size=n_rows)
    if gaps:
        X[rng.random(X.shape) < rng.choice([0, 0.1, 0.6], n_features)] = np.nan
        y += np.isnan(X[:, 3])
    if n_classes:
        return X, np.searchsorted(np.quantile(y, np.linspace(0, 1, n_classes + 1)[1:-1]), y)
    return X, np.round(np.maximum(np.exp(y / 2) - 0.5, 0), 1)


def make_weights(rng, kind, n_rows):
    if kind == "whole":
        return rng.integers(0, 4, n_rows).astype(float)
    return rng.lognormal(0, 2, n_rows) * (rng.random(n_rows) > 0.1) if kind == "real" else np.ones(n_rows)


def tree_for(n_classes, **parameters):
    return (DecisionTreeClassifier if n_classes else DecisionTreeRegressor)(random_state=0, **parameters)


def assert_exact(model, X, y, w):
    tree, criterion = model.tree_, model.criterion
    least_weight, depth = model.min_weight_fraction_leaf * w.sum(), tree.ancestry()[1]
    for node, rows in twins.rows_by_node(tree, X, np.flatnonzero(w)).items():
        assert tree.n_samples[node] == len(rows) >= model.min_samples_leaf
        assert tree.weight[node] == pytest.approx(w[rows].sum())
        is_pure = (y[rows] == y[rows[0]]).all()
        impurity = 0.0 if is_pure else twins.impurity(criterion, y[rows], w[rows])
        assert tree.impurity[node] == pytest.approx(impurity, rel=1e-12, abs=1e-9)
        if is_pure or depth[node] == model.max_depth:
            assert tree.left[node] == -1
            continue
        table, limits = (X[rows], y[rows], w[rows]), (model.min_samples_leaf, least_weight)
        if tree.left[node] == -1:
            assert twins.best_score(criterion, *table, *limits) == -np.inf
            continue
        left = twins.goes_left(tree, node, X[rows])
        score, rivals = twins.split_score(criterion, y[rows], w[rows], left), X[rows]
        if criterion == "gain_ratio":
            average_gain, ratio = twins.gain_ratio_standard(*table, *limits)
            assert score >= average_gain - 1e-9 and score / twins.split_entropy(w[rows], left) >= ratio - 1e-7
            rivals = rivals[:, [tree.feature[node]]]
        best = twins.best_score(criterion, rivals, y[rows], w[rows], *limits)
        assert score == pytest.approx(best, rel=1e-7, abs=1e-9)
        x = X[rows, tree.feature[node]]
        if not np.isnan(x[left]).all() and not np.isnan(x[~left]).all():
            assert tree.threshold[node] == pytest.approx((np.nanmax(x[left]) + np.nanmin(x[~left])) / 2)


@pytest.mark.parametrize(("weights", "gaps"), [("none", False), ("whole", True), ("real", False), ("real", True)])
@pytest.mark.parametrize(("criterion", "n_classes"), ALL)
def test_full_trees(criterion, n_classes, weights, gaps):
    rng = np.random.default_rng([n_classes, len(weights), gaps])
    X, y = make_table(rng, 200, n_classes, gaps=gaps)
    w = make_weights(rng, weights, len(y))
    assert_exact(tree_for(n_classes, criterion=criterion).fit(X, y, w), X, y, w)


@pytest.fixture
def scarce_lanes(monkeypatch):
    """Nodes of a few hundred rows then take their features in turns, as those of a million do."""
    return lambda: monkeypatch.setattr(splitter_factory, "_MIN_KEYS", 1024)


@pytest.mark.parametrize("min_samples_leaf", [1, 20])
@pytest.mark.parametrize(("criterion", "n_classes"), ALL)
def test_nodes_with_room_for_few_lanes(criterion, n_classes, min_samples_leaf, scarce_lanes):
    scarce_lanes()
    rng = np.random.default_rng([n_classes, min_samples_leaf])
    X, y = make_table(rng, 600, n_classes, n_features=7, gaps=True)
    w = make_weights(rng, "real", len(y))
    model = tree_for(n_classes, criterion=criterion, max_depth=3, min_samples_leaf=min_samples_leaf)
    assert_exact(model.fit(X, y, w), X, y, w)


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_room_for_few_lanes_changes_no_category_split(n_classes, scarce_lanes):
    rng = np.random.default_rng(n_classes)
    X = np.column_stack([rng.integers(n_levels, size=3000) for n_levels in (2, 5, 9, 14, 16)]).astype(float)
    y = sum(rng.normal(size=16)[codes] for codes in X.T.astype(int)) + rng.normal(size=len(X))
    y = np.argsort(np.argsort(y)) * n_classes // len(y) if n_classes else y
    X[rng.random(X.shape) < 0.05] = np.nan
    model = tree_for(n_classes, categorical_features=range(5), max_depth=3 if n_classes < 3 else 1)
    with_all_lanes = model.fit(X, y).apply(X)
    scarce_lanes()
    assert len(set(zip(with_all_lanes, model.fit(X, y).apply(X), strict=True))) == len(set(with_all_lanes)) > 1


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("criterion", "n_classes"), ALL)
def test_large_nodes(criterion, n_classes, seed):
    """Without signal the best cut is a chance one, often at an end or inside a bucket: the hard case for bounds."""
    rng = np.random.default_rng([n_classes, seed])
    X, y = make_table(rng, (2000, 9000)[seed == 5], n_classes, gaps=seed % 2, signal=(0, 1, 0.1)[seed // 2])
    w = make_weights(rng, ("none", "whole", "real")[seed % 3], len(y))
    assert_exact(tree_for(n_classes, criterion=criterion, max_depth=4).fit(X, y, w), X, y, w)


@pytest.mark.parametrize(
    "limit", [{"min_samples_leaf": 3}, {"min_samples_leaf": 70}, {"min_weight_fraction_leaf": 0.043}], ids=str
)
@pytest.mark.parametrize(("criterion", "n_classes"), ALL)
@pytest.mark.parametrize("weights", ["whole", "real"])  # A histogram counts rows in one way for each.
def test_limits_on_leaves(criterion, n_classes, limit, weights):
    rng = np.random.default_rng([n_classes, len(str(limit))])
    X, y = make_table(rng, 700, n_classes, gaps=True, signal=0.2)
    w = make_weights(rng, weights, len(y))
    assert_exact(tree_for(n_classes, criterion=criterion, max_depth=7, **limit).fit(X, y, w), X, y, w)


@pytest.mark.parametrize("n_values", [100, 3000])  # With 100 values, each has a bucket of its own.
@pytest.mark.parametrize("n_classes", [0, 2])
def test_a_limit_on_leaves_that_allows_one_cut_only(n_classes, n_values):
    """That cut lies inside a span of buckets, and far better cuts are forbidden."""
    x = np.arange(3000) * n_values // 3000
    y = (np.arange(3000) < 500) * 1
    for weights in None, np.full(3000, 0.3):
        tree = tree_for(n_classes, min_samples_leaf=1500).fit(x[:, None], y, weights).tree_
        assert tree.n_samples.tolist() == [3000, 1500, 1500]


@pytest.mark.parametrize("width", [3, 8, 13, 16])
def test_the_lowest_of_equal_cuts_wins_whether_or_not_it_ends_a_span_of_buckets(width):
    x = np.arange(128).repeat(8)  # With a power of two of rows, the two scores are equal to the last bit.
    y = (x < width) | (x >= 128 - width)
    assert tree_for(2, max_depth=1).fit(x[:, None], y).tree_.threshold[0] == width - 0.5


@pytest.mark.parametrize("n_rows", [1001, 1002])
@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_two_rows_in_a_vector_give_the_tree_that_one_gives(n_classes, n_rows, monkeypatch):
    rng = np.random.default_rng(n_classes)
    X = np.column_stack([*rng.integers([9, 15, 40], size=(n_rows, 3)).T, rng.normal(size=n_rows)])
    y = X[:, 0] % 2 + X[:, 1] % 3 + X[:, 2] % 4 + X[:, 3] + rng.normal(size=n_rows)
    y = np.argsort(np.argsort(y)) * n_classes // n_rows if n_classes else y
    X[rng.random(X.shape) < 0.05] = np.nan
    kind = RandomForestClassifier if n_classes else RandomForestRegressor
    forest = kind(4, max_features=None, max_depth=3, categorical_features=range(3), random_state=0)
    with_two = forest.fit(X, y).apply(X)
    new_splitter = grower.new_splitter

    def with_whole_vectors(*arguments):
        splitter = new_splitter(*arguments)
        splitter.block.may_halve = False
        return splitter

    monkeypatch.setattr(grower, "new_splitter", with_whole_vectors)
    np.testing.assert_array_equal(forest.fit(X, y).apply(X), with_two)


@pytest.mark.parametrize(("n_rows", "depth"), [(90, None), (1500, 3)])
@pytest.mark.parametrize(("criterion", "n_classes"), [*EACH, ("gini", 2)])
def test_several_outputs(criterion, n_classes, n_rows, depth):
    rng = np.random.default_rng(len(criterion))
    X, y = make_table(rng, n_rows, n_classes, n_features=5, gaps=True, signal=0.3)
    y, w = np.column_stack([y, rng.permutation(y), rng.permutation(y) // 2]), make_weights(rng, "real", len(y))
    assert_exact(tree_for(n_classes, criterion=criterion, max_depth=depth).fit(X, y, w), X, y, w)


@pytest.mark.parametrize(("n_rows", "depth"), [(70, None), (900, 2)])
@pytest.mark.parametrize("criterion", ["gini", "entropy", "misclassification"])
def test_more_labels_than_lanes(criterion, n_rows, depth):
    rng = np.random.default_rng(len(criterion))
    X, _ = make_table(rng, n_rows, 2, n_features=4, gaps=True)
    y = np.nan_to_num(X[:, :1]) + rng.normal(size=(n_rows, 11)) > np.linspace(-2, 2, 11)
    y, w = np.column_stack([y, np.zeros(n_rows)]).astype(int), make_weights(rng, "real", n_rows)
    model = tree_for(2, criterion=criterion, max_depth=depth).fit(X, y, w)
    assert_exact(model, X, y, w)
    for node, rows in twins.rows_by_node(model.tree_, X, np.flatnonzero(w)).items():
        shares = np.average(y[rows], axis=0, weights=w[rows])
        np.testing.assert_allclose(model.tree_.value[node], np.column_stack([1 - shares, shares]), atol=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_gini_breaks_the_ties_of_misclassification(seed):
    rng = np.random.default_rng(seed)
    X, y = make_table(rng, 900, 5, n_features=5, gaps=seed, signal=0.3)
    y, w = np.minimum(y, 1 + seed % 2), make_weights(rng, "whole", len(y))
    tree = tree_for(2, criterion="misclassification", max_depth=6).fit(X, y, w).tree_
    for node, rows in twins.rows_by_node(tree, X, np.flatnonzero(w)).items():
        if tree.left[node] >= 0:
            errors, ginis = (
                np.concatenate([twins.all_cuts(criterion, x, y[rows], w[rows])[0] for x in X[rows].T])
                for criterion in ("misclassification", "gini")
            )
            gini = twins.split_score("gini", y[rows], w[rows], twins.goes_left(tree, node, X[rows]))
            assert gini == pytest.approx(ginis[errors > errors.max() - 1e-9].max(), rel=1e-3)


@pytest.mark.parametrize("to_input", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("criterion", "n_classes"), [("gini", 2), ("entropy", 2), ("squared_error", 0), ("poisson", 0)]
)
def test_monotonic_constraints(criterion, n_classes, to_input):
    rng = np.random.default_rng(len(criterion))
    X, y = make_table(rng, 600, n_classes, n_features=5, gaps=to_input is np.asarray, signal=0.5)
    X, signs = np.pad(X * (rng.random(X.shape) < 0.8), [(0, 0), (0, 120)]), [1, -1, 1, 0, -1] + [0] * 120
    w = make_weights(rng, "real", len(y))
    tree = tree_for(n_classes, criterion=criterion, max_depth=5, monotonic_cst=signs).fit(to_input(X), y, w).tree_

    def means(rows, left):
        sides = rows[left], np.delete(rows, left)
        return [np.average(y[side], weights=w[side]) for side in sides]

    def check(node, rows, lower, upper):
        allowed = [-np.inf]
        for x, sign in zip(X[rows, :5].T, signs, strict=False):
            for score, left in zip(*twins.all_cuts(criterion, x, y[rows], w[rows]), strict=True):
                first, second = means(rows, left)[:: sign or 1]
                # Missing values that are cut off by themselves always go right.
                if (sign == 0 or lower <= first <= second <= upper) and not np.isnan(x[left]).all():
                    allowed.append(score)
        left = twins.goes_left(tree, node, X[rows])
        assert twins.split_score(criterion, y[rows], w[rows], left) == pytest.approx(max(allowed), rel=1e-7, abs=1e-9)
        middle, sign = np.mean(means(rows, left)), signs[tree.feature[node]]
        bounds = [(lower, middle), (middle, upper)][::sign] if sign else [(lower, upper)] * 2
        for child, side, (low, high) in zip((tree.left[node], tree.right[node]), (left, ~left), bounds, strict=True):
            assert low - 1e-9 <= tree.value[child, 0, -1] <= high + 1e-9
            if tree.left[child] >= 0:
                check(child, rows[side], low, high)

    check(0, np.flatnonzero(w), -np.inf, np.inf)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_hundreds_of_classes(criterion):
    X, y = make_table(np.random.default_rng(0), 2500, 700, n_features=5)
    assert_exact(tree_for(700, criterion=criterion, max_depth=3).fit(X, y), X, y, np.ones(len(y)))


@pytest.mark.parametrize("n_classes", [0, 2])
def test_ranks_past_two_bytes(n_classes):
    X, y = make_table(np.random.default_rng(0), 70_000, n_classes, n_features=4, signal=0.02)
    assert_exact(tree_for(n_classes, max_depth=2).fit(X, y), X, y, np.ones(len(y)))


def make_sparse_table(rng, n_classes):
    X, y = make_table(rng, 1700, n_classes, n_features=40)
    X[rng.random(X.shape) > np.where(np.arange(40) < 3, 0.7, 0.02)] = 0
    return X, y


@pytest.mark.parametrize("limit", [{}, {"min_samples_leaf": 4}], ids=str)
@pytest.mark.parametrize(("criterion", "n_classes"), EACH)
def test_sparse_input(criterion, n_classes, limit):
    rng = np.random.default_rng(n_classes)
    X, y = make_sparse_table(rng, n_classes)
    w = make_weights(rng, "real", len(y)) * (rng.random(len(y)) < 0.2)
    model = tree_for(n_classes, criterion=criterion, max_depth=6, **limit).fit(sparse.csr_array(X), y, w)
    assert_exact(model, X, y, w)


@pytest.mark.parametrize("to_input", [sparse.csr_array, sparse.csc_array])
def test_few_drawn_features_of_a_sparse_table(to_input):
    X, y = make_sparse_table(np.random.default_rng(0), 2)
    forest = RandomForestClassifier(2, bootstrap=False, random_state=0).fit(to_input(X), y)
    assert_drawn_features_exact(forest, X, y)
    for member in forest:  # A node goes on drawing until it has columns that vary, so only equal rows share a leaf.
        for node, rows in twins.rows_by_node(member.tree_, X).items():
            assert member.tree_.left[node] >= 0 or len(set(y[rows])) == 1 or (X[rows] == X[rows[0]]).all()


@pytest.mark.parametrize(("criterion", "n_classes"), COMMON)
def test_trees_of_a_forest(criterion, n_classes):
    X, y = make_table(np.random.default_rng(n_classes), 400, n_classes, gaps=True)
    kind = RandomForestClassifier if n_classes else RandomForestRegressor
    forest = kind(2, criterion=criterion, max_features=None, random_state=0).fit(X, y)
    for tree, drawn in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        assert_exact(tree, X, y, np.bincount(drawn, minlength=len(y)).astype(float))


@pytest.mark.parametrize(("criterion", "n_classes"), COMMON)
def test_few_drawn_features_are_each_cut_at_their_best(criterion, n_classes):
    X, y = make_table(np.random.default_rng(n_classes), 900, n_classes, gaps=True)
    tree, w = tree_for(n_classes, criterion=criterion, max_features=3).fit(X, y).tree_, np.ones(len(y))
    for node, rows in twins.rows_by_node(tree, X).items():
        if tree.left[node] >= 0:
            best = twins.best_score(criterion, X[rows][:, [tree.feature[node]]], y[rows], w[rows])
            score = twins.split_score(criterion, y[rows], w[rows], twins.goes_left(tree, node, X[rows]))
            assert score == pytest.approx(best, rel=1e-7, abs=1e-9)


@pytest.mark.parametrize("n_features", [3, 40, 75, 100, 2000])
def test_rows_of_every_width(n_features):
    """Ranks are read from short rows by one, two or three shuffles, from long ones singly, and the widest have none."""
    rng = np.random.default_rng(n_features)
    n_rows = 100 if n_features > 100 else 700
    X, y = make_table(rng, n_rows, 2, n_features=max(n_features, 4), gaps=True)
    X[:, 4:] += rng.normal(size=X[:, 4:].shape)
    assert_drawn_features_exact(RandomForestClassifier(3, bootstrap=False, random_state=0).fit(X, y), X, y)


@pytest.mark.parametrize(("n_rows", "n_features", "depth"), [(2500, 1300, 5), (70_000, 120, 2)])
def test_large_nodes_of_wide_tables(n_rows, n_features, depth):
    """They read a copy of the ranks by column, here of none to three bytes each."""
    X, y = make_table(np.random.default_rng(n_rows), n_rows, 2, n_features=n_features, gaps=True, signal=0)
    X[:, 5] = 1
    forest = RandomForestClassifier(3, max_depth=depth, bootstrap=False, random_state=0, n_jobs=2)
    assert_drawn_features_exact(forest.fit(X, y), X, y)


def assert_drawn_features_exact(forest, X, y):
    for tree in (member.tree_ for member in forest):
        for node, rows in twins.rows_by_node(tree, X).items():
            assert tree.n_samples[node] == len(rows)
            if tree.left[node] >= 0:
                w, left = np.ones(len(rows)), twins.goes_left(tree, node, X[rows])
                best = twins.best_score("gini", X[rows][:, [tree.feature[node]]], y[rows], w)
                assert twins.split_score("gini", y[rows], w, left) == pytest.approx(best, rel=1e-7, abs=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_distinct", [1, 2, 256, 257, 625, 626, 5000])
def test_columns_of_few_and_many_values_rank_alike(n_distinct, dtype):
    """Long columns are ranked by hashing until they prove to have too many values, and then by sorting."""
    rng = np.random.default_rng(n_distinct)
    values = np.sort(rng.normal(size=n_distinct).astype(dtype))
    values[1:2] = np.nextafter(values[:1], dtype(np.inf))[: n_distinct - 1]
    y = rng.permutation(np.arange(5000) % n_distinct)
    for x in values[y], np.where(y == 0, np.nan, values[y]):
        X = np.column_stack([np.zeros(5000, dtype), x])
        np.testing.assert_array_equal(DecisionTreeRegressor().fit(X, y).predict(X), y)


@pytest.mark.parametrize("n_values", [[2, 5], [3, 60, 2], [5, 400, 300], [2, 400, 400, 400]], ids=str)
def test_ranks_that_cross_the_bytes_of_a_short_row(n_values):
    rng = np.random.default_rng(0)
    X = rng.integers(n_values, size=(5000, len(n_values))).astype(float)
    for column, values in enumerate(X.T):
        forest = RandomForestRegressor(1, bootstrap=False, feature_weights=np.eye(len(n_values))[column])
        tree = forest.fit(X, values)[0].tree_
        assert sorted(tree.threshold[tree.left >= 0]) == list(np.unique(values)[:-1] + 0.5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_classes", [0, 3])
def test_every_walk_ends_where_the_arrays_say(n_classes, dtype):
    rng = np.random.default_rng(n_classes)
    X, y = make_table(rng, 600, n_classes, gaps=True)
    forest = (RandomForestClassifier if n_classes else RandomForestRegressor)(21, min_samples_leaf=2, random_state=0)
    trees = [member.tree_ for member in forest.fit(X, y)]
    X = make_table(rng, 777, n_classes, gaps=True)[0].astype(dtype)
    on_edge = np.flatnonzero((trees[0].left >= 0) & np.isfinite(trees[0].threshold))[:40]
    for start, towards in enumerate((-np.inf, None, np.inf)):  # values at, just under and just over thresholds
        edges = trees[0].threshold[on_edge].astype(dtype)
        edges = edges if towards is None else np.nextafter(edges, dtype(towards))
        X[start : 3 * len(edges) : 3][np.arange(len(edges)), trees[0].feature[on_edge]] = edges
    leaves = np.column_stack([twins.leaves_of(tree, X) for tree in trees])
    np.testing.assert_array_equal(forest.apply(X), leaves)
    means = np.mean([tree.value[ends, 0] for tree, ends in zip(trees, leaves.T, strict=True)], axis=0)
    predict = forest.predict_proba if n_classes else forest.predict
    np.testing.assert_allclose(predict(X), means if n_classes else means[:, 0], atol=1e-12)
    np.testing.assert_array_equal(np.concatenate([predict(row[None]) for row in X[:150]]), predict(X)[:150])
