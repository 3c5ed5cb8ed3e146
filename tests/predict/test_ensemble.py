"""Every reader goes through one checked ensemble, whatever has been done to the model and on whichever thread."""

import copy
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pandas as pd
import pytest

import fastforest as ff

RANDOM = np.random.RandomState(0)
X = RANDOM.normal(size=(120, 4))
AMOUNT = X[:, 0] + X[:, 1] + RANDOM.normal(size=120) / 2
LABEL = np.digitize(AMOUNT, [-0.5, 0.5])

READERS = {
    "predict": lambda model, path: model.predict(X),
    "predict_proba": lambda model, path: model.predict_proba(X),
    "apply": lambda model, path: model.apply(X),
    "decision_path": lambda model, path: model.decision_path(X),
    "feature_importances_": lambda model, path: model.feature_importances_,
    "shap_values": lambda model, path: ff.shap_values(model, X),
    "export_text": lambda model, path: ff.export_text(model),
    "to_sklearn": lambda model, path: ff.to_sklearn(model),
    "save": lambda model, path: ff.save(model, path / "model.ff"),
    "dask": lambda model, path: ff.dask.predict(model, da.from_array(X)),
}
TREE_READERS = READERS | {
    "prune": lambda model, path: model.prune(X, LABEL),
    "node table": lambda model, path: ff.save(model, path / "model.csv"),
}
FOREST_READERS = READERS | {
    "predict_votes": lambda model, path: model.predict_votes(X),
    "proximity": lambda model, path: ff.proximity(model, X),
    "oob_curve": lambda model, path: ff.oob_curve(model, X, LABEL),
    "importance": lambda model, path: ff.oob_permutation_importance(model, X, LABEL),
    "merge": lambda model, path: ff.merge([model]),
}


@pytest.fixture(scope="module", params=["fewer columns", "more columns", "more classes", "numbers", "levels"])
def stranger(request):
    """A fitted tree estimator that does not fit a classifier of X and LABEL."""
    kind, rows, y = {
        "fewer columns": (ff.DecisionTreeClassifier, X[:, :2], LABEL),
        "more columns": (ff.DecisionTreeClassifier, np.c_[np.zeros((120, 200)), X], LABEL),
        "more classes": (ff.DecisionTreeClassifier, X, np.arange(120) % 9),
        "numbers": (ff.DecisionTreeRegressor, X, AMOUNT),
        "levels": (ff.DecisionTreeClassifier, (X > 0).astype(str), LABEL),
    }[request.param]
    return kind().fit(rows, y)


@pytest.mark.parametrize("kind", [ff.DecisionTreeClassifier, ff.C45Classifier])
def test_a_tree_that_does_not_fit_its_estimator_is_refused(kind, stranger, tmp_path):
    model = kind().fit(X, LABEL)
    model.predict(X)
    model.tree_ = stranger.tree_
    for name, read in TREE_READERS.items():
        with pytest.raises(ValueError, match="fitted on other" + "|C4" * (name == "to_sklearn")):
            read(model, tmp_path)


@pytest.mark.parametrize("edit", ["member", "tree"])
def test_a_tree_that_does_not_fit_its_forest_is_refused(edit, stranger, tmp_path):
    forest = ff.RandomForestClassifier(3).fit(X, LABEL)
    forest.predict(X)
    if edit == "member":
        forest.estimators_[1] = stranger
    else:
        forest[1].tree_ = stranger.tree_
    for read in FOREST_READERS.values():
        with pytest.raises(ValueError, match="fitted on other"):
            read(forest, tmp_path)


def test_a_member_that_means_other_levels_by_the_same_codes_is_refused():
    forest = ff.RandomForestRegressor(2).fit([["a"], ["b"]], [0, 1])
    forest.estimators_.append(ff.DecisionTreeRegressor().fit([["b"], ["c"]], [1, 2]))
    with pytest.raises(ValueError, match="other columns, levels or classes"):
        forest.predict([["b"]])


def race(readers, edit, n_edits):
    """Call each reader again and again on a thread of its own, while this thread edits."""
    is_over, interval = threading.Event(), sys.getswitchinterval()

    def keep_reading(read):
        while not is_over.is_set():
            read()

    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(len(readers)) as pool:
        try:
            futures = [pool.submit(keep_reading, read) for read in readers]
            for number in range(n_edits):
                edit(number)
        finally:
            is_over.set()
            sys.setswitchinterval(interval)
    for future in futures:
        future.result()


def reader_of(call, models, shared):
    """A function which checks that the shared model answers as one of these models does."""
    allowed = [call(model) for model in models]

    def read():
        answer = call(shared)
        assert any(np.array_equal(answer, each) for each in allowed)

    return read


def test_a_call_during_an_edit_of_the_members_answers_as_before_or_after():
    forest = ff.RandomForestClassifier(20, random_state=0).fit(X, LABEL)
    models = [copy.copy(forest), copy.copy(forest)]
    models[1].estimators_ = forest.estimators_[:3]
    calls = [lambda m: m.predict_proba(X), lambda m: m.predict_proba(X[:1]), lambda m: m.apply(X)]

    def edit(number):
        forest.estimators_ = models[number % 2].estimators_[:]
        forest.predict(X[:1])

    race([reader_of(call, models, forest) for call in calls], edit, 100)


@pytest.mark.parametrize("model", [ff.RandomForestClassifier(3), ff.DecisionTreeClassifier()], ids=["forest", "tree"])
def test_a_call_during_a_refit_answers_as_before_or_after(model):
    sets = [
        (pd.DataFrame({"x": X[:, 0], "c": np.array(list(levels))[LABEL % len(levels)]}), y)
        for levels, y in (("ab", LABEL > 0), ("0ab", np.array(["u", "v", "w"])[LABEL]))
    ]
    model.set_params(random_state=0)
    models, rows = [copy.copy(model.fit(*each)) for each in sets], sets[0][0]
    calls = [lambda m: m.predict_proba(rows), lambda m: m.predict(rows), lambda m: ff.shap_values(m, rows[:2]).values]
    race([reader_of(call, models, model) for call in calls], lambda number: model.fit(*sets[number % 2]), 20)


def test_a_copy_with_other_trees_keeps_its_own_answers():
    forest = ff.RandomForestRegressor(20, random_state=0).fit(X, AMOUNT)
    forest.predict(X)
    twin = copy.copy(forest)
    twin.estimators_ = forest.estimators_[:2]
    np.testing.assert_allclose(twin.predict(X), np.mean([tree.predict(X) for tree in twin], axis=0))
    expected = forest.predict(X)
    read_twin = reader_of(lambda model: model.predict(X), [twin], twin)
    race([read_twin], lambda _: np.testing.assert_array_equal(forest.predict(X), expected), 200)


def test_kept_targets_do_not_pass_for_those_of_another_tree(tmp_path):
    forest, other = (
        ff.RandomForestRegressor(2, max_depth=1, keep_targets=True, random_state=0).fit(X, y) for y in (AMOUNT, X[:, 3])
    )
    before, own = forest.predict_quantiles(X, 0.5), forest[0].tree_
    assert other[0].tree_.node_count == own.node_count
    forest[0].tree_ = other[0].tree_
    ff.save(forest, tmp_path / "forest.ff")
    for model in (forest, ff.load(tmp_path / "forest.ff"), pickle.loads(pickle.dumps(forest))):
        with pytest.raises(ValueError, match="has lost its targets"):
            model.predict_quantiles(X, 0.5)
        with pytest.raises(ValueError, match="replacement of a member's tree"):
            ff.oob_curve(model, X, AMOUNT)
        assert not hasattr(model, "estimators_samples_")
    forest[0].tree_ = own
    np.testing.assert_array_equal(forest.predict_quantiles(X, 0.5), before)


@pytest.mark.parametrize(
    "edit",
    [
        lambda forest: setattr(forest, "estimators_", forest.estimators_[:20]),
        lambda forest: forest.estimators_.pop(),
        lambda forest: forest[0].prune(X[:5], AMOUNT[:5]),
    ],
    ids=["slice", "pop", "prune"],
)
def test_out_of_bag_figures_go_when_the_trees_change(edit, tmp_path):
    forest = ff.RandomForestRegressor(40, oob_score=True, random_state=0).fit(X, AMOUNT)
    forest.estimators_.reverse()
    assert forest.oob_score_ > 0.5
    edit(forest)
    ff.save(forest, tmp_path / "forest.ff")
    for model in (forest, ff.load(tmp_path / "forest.ff"), pickle.loads(pickle.dumps(forest)), copy.deepcopy(forest)):
        for name in ("oob_score_", "oob_prediction_"):
            with pytest.raises(AttributeError, match="oob_curve"):
                getattr(model, name)
        assert ff.oob_curve(model, X, AMOUNT).scores[-1] > 0.5


@pytest.mark.parametrize("kept", [slice(20, None), slice(None, None, 2), slice(5, 25)])
@pytest.mark.parametrize("on_dask", [False, True])
def test_a_warm_start_never_uses_a_seed_twice(kept, on_dask):
    forest = ff.RandomForestRegressor(40, warm_start=True, random_state=0)

    def fit():
        return ff.dask.fit(forest, da.from_array(X), AMOUNT) if on_dask else forest.fit(X, AMOUNT)

    fit()
    forest.estimators_ = forest.estimators_[kept]
    assert len({member.tree_.threshold.tobytes() for member in fit()}) == 40


def test_merging_the_same_trees_twice_warns():
    parts = [ff.RandomForestRegressor(n, random_state=0).fit(X, AMOUNT) for n in (2, 3)]
    with pytest.warns(UserWarning, match="2 trees repeat"):
        ff.merge(parts)


def test_a_change_of_voting_changes_the_link_of_a_fitted_forest():
    forest = ff.RandomForestClassifier(5, max_depth=2, random_state=0).fit(X, LABEL)
    by_votes, by_probabilities = forest.predict(X), forest.predict_proba(X).argmax(axis=1)
    assert (by_votes != by_probabilities).any()
    np.testing.assert_array_equal(forest.set_params(voting="soft").predict(X), by_probabilities)
    with pytest.raises(ValueError, match="voting must be 'hard' or 'soft', not 'loud'"):
        forest.set_params(voting="loud").predict(X)
    np.testing.assert_array_equal(forest.set_params(voting="hard").predict(X), by_votes)
