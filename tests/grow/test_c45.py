import _thread
import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier
from sklearn.utils.estimator_checks import check_estimator

from fastforest import C45Classifier, ID3Classifier
from fastforest.grow.quinlan import grower as quinlan_grower
from tests import textbook_twins as twins

PLAIN = {"confidence": None, "cut_penalty": False, "min_samples_leaf": 1}
J48_LINE = re.compile(r"^([| ]*)(\S+) (=|<=|>) ([^:\n]+)(?:: (.+) \(([\d.]+)(?:/([\d.]+))?\))?$", re.MULTILINE)
both = pytest.mark.parametrize("cls", [ID3Classifier, C45Classifier])


@pytest.mark.parametrize(
    "options",
    [
        {"cut_penalty": True, "min_samples_leaf": 2},
        {"cut_penalty": False, "min_samples_leaf": 1},
        {"cut_penalty": True, "min_samples_leaf": 5, "max_depth": 3},
        {"cut_penalty": False, "min_samples_leaf": 2, "min_samples_split": 15, "min_gain": 0.15},
    ],
    ids=str,
)
@pytest.mark.parametrize("seed", range(4))
def test_grows_and_predicts_as_its_twin(seed, options):
    rows, frame = twins.random_table(seed, 90, missing=0.15 * (seed % 2), weighted=seed >= 2)
    model = C45Classifier(confidence=None, **options).fit(frame, rows.y, rows.w)
    twin = twins.grow(rows, True, **options)
    twins.assert_same_tree(model.tree_, twin)
    new, new_frame = twins.random_table(seed + 50, 40, missing=0.3)
    assert np.allclose(model.predict_proba(new_frame), [twins.predict(twin, x, True) for x in new.X])


def test_matches_its_twin_where_a_side_needs_25_rows_and_ranks_several_digits():
    rows, frame = twins.random_table(0, 3500)
    rows.y = (rows.X[:, 5] < 12) * 1
    model = C45Classifier(confidence=None, max_depth=1).fit(frame, rows.y)
    twins.assert_same_tree(model.tree_, twins.grow(rows, True, True, 2, max_depth=1))
    assert rows.y.sum() < 25 <= model.tree_.weight[1] < 30


def test_matches_its_twin_where_a_column_has_nearly_a_level_a_row():
    for seed in range(20):
        rows, frame = twins.random_table(seed, 16)
        twins.assert_same_tree(C45Classifier(confidence=None).fit(frame, rows.y).tree_, twins.grow(rows, True, True, 2))


@pytest.mark.parametrize("subtree_raising", [True, False])
def test_prunes_as_its_twin(subtree_raising):
    n_raised = 0
    for seed in range(12):
        rows, frame = twins.random_table(seed, 100, missing=0.1 * (seed % 2), weighted=seed % 4 == 3)
        confidence = (0.25, 0.05, 0.5)[seed // 4]
        model = C45Classifier(confidence=confidence, subtree_raising=subtree_raising).fit(frame, rows.y, rows.w)
        twin, count = twins.prune_by_errors(twins.grow(rows, True, True, 2), rows, confidence, subtree_raising)
        twins.assert_same_tree(model.tree_, twin)
        n_raised += count
    assert n_raised >= 3 or not subtree_raising


def assert_is_j48_tree(model, X, lines):
    tree, (parent, depth) = model.tree_, model.tree_.ancestry()
    pending = [*range(tree.right[0], 0, -1)]
    for bars, name, sign, value, label, weight, errors in lines:
        node = pending.pop()
        split, branch = parent[node], node - tree.left[parent[node]]
        assert (depth[split], X.columns[tree.feature[split]]) == (bars.count("|"), name)
        if sign == "=":
            assert X[name].cat.categories[branch] == value
        else:  # J48 lowers a cut to a training value
            assert (branch, X[name][X[name] <= tree.threshold[split] + 1e-9].max()) == (sign == ">", float(value))
        if label:
            hand_over = tree.value[node, 0, list(model.classes_).index(label)]
            assert tree.left[node] < 0 and hand_over == tree.value[node].max()
            assert np.allclose(
                tree.weight[node] * np.array([1, 1 - hand_over]), [float(weight), float(errors or 0)], 0, 0.005
            )
        else:
            pending += range(tree.right[node], tree.left[node] - 1, -1)
    assert not pending


@pytest.mark.parametrize(
    "name", ["contact-lenses", "diabetes", "glass", "iris", "labor", "vote", "weather.nominal", "weather.numeric"]
)
def test_builds_the_trees_of_j48(shared_data, name):
    X, text = (
        pd.read_parquet(shared_data / "c45" / f"{name}.parquet"),
        (shared_data / "c45" / f"{name}.j48.txt").read_text(),
    )
    y, lines = X.pop("target"), J48_LINE.findall(text)
    if name == "glass":
        # J48 does not cut between values 1e-5 apart. In one node that lowers its penalty enough for a split on RI.
        first = lines.index(("|   " * 3, "Si", ">", "72.49", "", "", ""))
        lines[first : first + 9] = [(*lines[first][:4], "build wind non-float", "39", "6")]
    model = C45Classifier().fit(X, y)
    assert_is_j48_tree(model, X, lines)
    assert name == "glass" or f"training rows: {(model.predict(X) == y).sum()} of" in text


def test_a_missing_value_takes_every_branch_by_its_weight():
    X = np.array([0, 0, 0, 0, 0, 0, 1, 1, np.nan])[:, None]
    model = C45Classifier(confidence=None).fit(X, [0] * 6 + [1] * 3)
    assert model.tree_.weight.tolist() == [9, 6.75, 2.25]
    assert np.allclose(model.predict_proba([[0], [1], [np.nan]])[:, 1], [0.75 / 6.75, 1, 3 / 9])


@pytest.mark.parametrize(
    "x",
    [
        [np.nextafter(1, 2), np.nextafter(np.nextafter(1, 2), 2)],
        np.float32([1, np.nextafter(np.float32(1), 2)]),
        [1.6e308, 1.7e308],
        [5e-324, 1e-323],
        1_700_000_000 + np.arange(20),
    ],
)
def test_cuts_between_any_two_values(x):
    X, y = np.array(x)[:, None], np.arange(len(x)) >= len(x) // 2
    assert C45Classifier(**PLAIN).fit(X, y).score(X, y) == 1


def test_a_chain_deeper_than_any_recursion_limit():
    X, y = np.arange(1500.0)[:, None], np.arange(1500) % 2
    model = C45Classifier(**PLAIN).fit(X, y)
    assert model.get_depth() == 1499 and model.score(X, y) == 1
    assert np.allclose(model.predict_proba([[np.nan]]), 0.5)


@both
def test_many_classes_and_levels(cls):
    y = np.arange(1200) % 300
    X = pd.DataFrame({"x": y.astype(str), "blank": np.nan, "same": "a"})
    assert cls().fit(X, y).score(X, y) == 1


@both
def test_weights_count_as_rows(cls):
    rows, frame = twins.random_table(1, 80, numeric=cls is C45Classifier, missing=0.1)
    counts = np.random.default_rng(0).integers(4, size=80)
    repeated = np.repeat(np.arange(80), counts)
    expected = cls().fit(frame.iloc[repeated], rows.y[repeated]).predict_proba(frame)
    assert np.allclose(cls().fit(frame, rows.y, counts).predict_proba(frame), expected)
    by_class = cls(class_weight={0: 3}).fit(frame, rows.y).predict_proba(frame)
    assert np.allclose(by_class, cls().fit(frame, rows.y, np.where(rows.y, 1, 3)).predict_proba(frame))


@both
def test_tiny_and_huge_weights(cls):
    rows, frame = twins.random_table(1, 80, numeric=False)
    plain, tiny = cls().fit(frame, rows.y).tree_, cls().fit(frame, rows.y, 1e-300).tree_
    assert np.array_equal(tiny.feature, plain.feature) and np.allclose(tiny.weight * 1e300, plain.weight)
    huge = cls().fit(frame, rows.y, 1e306).tree_
    assert huge.feature[0] == plain.feature[0] >= 0 and huge.weight[0] == pytest.approx(8e307)


def test_can_be_boosted():
    rows, _ = twins.random_table(0, 200)
    stump = C45Classifier(max_depth=1)
    boosted = AdaBoostClassifier(stump, n_estimators=20).fit(rows.X, rows.y)
    assert boosted.score(rows.X, rows.y) > stump.fit(rows.X, rows.y).score(rows.X, rows.y) + 0.03


def test_ctrl_c_stops_a_long_fit_and_keeps_the_old_model(monkeypatch):
    X, y = np.arange(20_000.0)[:, None], np.arange(20_000) % 2  # a chain, whose nodes hold 200 million rows in all
    model, stretches, resume_growth = C45Classifier(**PLAIN).fit(X[:2], y[:2]), [], quinlan_grower.resume_growth

    def interrupted(*arguments):
        stretches.append(resume_growth(*arguments))
        _thread.interrupt_main()
        return stretches[-1]

    monkeypatch.setattr(quinlan_grower, "resume_growth", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    ((depth, _),) = stretches
    assert 0 < depth < 200 and model.get_n_leaves() == 2


def test_reads_any_layout():
    rows, _ = twins.random_table(1, 80, missing=0.1)
    model = C45Classifier(categorical_features=[0, 2, 4]).fit(rows.X, rows.y)
    X = np.asfortranarray(rows.X, np.float32)
    X.flags.writeable = False
    assert np.array_equal(clone(model).fit(X, rows.y).predict_proba(X), model.predict_proba(rows.X))
    assert np.array_equal(model.predict(X), model.predict(rows.X))


@both
def test_bad_input_is_named(cls):
    X, y = pd.DataFrame({"p": [0.0, 0, 1, 1]}), [0, 0, 1, 1]
    with pytest.raises(ValueError, match="'p'"):
        cls().fit(X.replace(1, np.inf), y)
    with pytest.raises(ValueError, match="'p'"):
        cls().fit(X, y).predict(X.replace(1, np.inf))
    with pytest.raises(ValueError, match="2 outputs"):
        cls().fit(X, np.c_[y, y])
    with pytest.raises((TypeError, ValueError), match="toarray"):
        cls().fit(sparse.csr_array(X), y)
    with pytest.raises(ValueError, match="min_gain"):
        cls(min_gain=-1).fit(X, y)


@both
@pytest.mark.filterwarnings("ignore:ID3Classifier makes a branch", "ignore::sklearn.exceptions.SkipTestWarning")
def test_passes_the_checks_of_scikit_learn(cls):
    results = check_estimator(cls(), on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    assert sum(r["status"] == "passed" for r in results) > 50
