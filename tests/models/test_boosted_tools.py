"""Each public tool either takes a boosted forest as a whole, or refuses it by name."""

import functools

import dask.array as da
import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier

import fastforest as ff
from tests.models.test_boosted import answer, boosted, draw, each_task

REFUSING = {
    "to_sklearn": lambda model, X, y: ff.to_sklearn(model),
    "export_text": lambda model, X, y: ff.export_text(model),
    "export_graphviz": lambda model, X, y: ff.export_graphviz(model, tree_index=0),
    "plot_tree": lambda model, X, y: ff.plot_tree(model, tree_index=0),
    "merge": lambda model, X, y: ff.merge([model, model]),
    "subforest": lambda model, X, y: ff.subforest(model, [0]),
    "oob_curve": ff.oob_curve,
    "proximity": lambda model, X, y: ff.proximity(model, X),
    "OOBSearch": lambda model, X, y: ff.OOBSearch(model, {"max_stages": [1, 2]}).fit(X, y),
    "BorutaSelector": lambda model, X, y: ff.BorutaSelector(model).fit(X, y),
    "fastforest.dask.fit": lambda model, X, y: ff.dask.fit(model, da.ones((len(y), 2)), y),
}


@functools.cache
def fitted(task):
    X, y = draw(task, 600)
    return boosted(task).fit(X, y), X, y


@pytest.mark.parametrize("task", ["numbers", "two classes"])
@pytest.mark.parametrize("tool", REFUSING)
def test_a_tool_for_plain_forests_refuses_by_name(tool, task):
    with pytest.raises(TypeError, match=f"{tool} (cannot take this |needs a forest .*)BoostedForest") as refusal:
        REFUSING[tool](*fitted(task))
    assert "forests_" not in str(refusal.value)  # One forest of the sum is no stand-in for the model.


def test_the_chains_do_not_pass_for_a_plain_forest():
    (chains,) = (forest for forest in fitted("numbers")[0].forests_ if hasattr(forest, "n_rounds_"))
    with pytest.raises(ValueError, match="subforest cannot take the chains"):
        ff.subforest(chains, [0])


def test_a_node_table_is_refused(tmp_path):
    with pytest.raises(ValueError, match="Save a BoostedForestRegressor under another ending"):
        ff.save(fitted("numbers")[0], tmp_path / "model.csv")


def test_shapley_values_add_up_to_the_prediction():
    model, X, _ = fitted("numbers")
    result = ff.shap_values(model, X[:20])
    assert_allclose(result.values.sum(axis=1) + result.base_values, model.predict(X[:20]), atol=1e-12)
    sizes = np.abs(result.values).mean(axis=0)
    assert (result.feature_names[sizes.argmax()], result.feature_names[sizes.argmin()]) == ("a", "noise")


def test_shapley_values_explain_a_classifier_and_refuse_oblique_splits():
    model, X, _ = fitted("three classes")
    for forest in (model, *model.forests_):
        result = ff.shap_values(forest, X[:2])
        assert_allclose(result.values.sum(axis=1) + result.base_values, answer(forest, X[:2]), atol=1e-12)
    X = np.random.default_rng(0).normal(size=(300, 4))
    with pytest.raises(ValueError, match="cannot explain oblique splits"):
        ff.shap_values(boosted("numbers", 15, oblique=True).fit(X, X.sum(axis=1)), X[:2])


@each_task
def test_both_importances_tell_signal_from_noise(task):
    model, X, y = fitted(task)
    result = ff.oob_permutation_importance(model, X, y, random_state=0)
    means = result.to_frame()["mean"]
    assert means.idxmax() == "a" and abs(means["noise"]) < 0.1 * means["a"] and means["colour"] > 0.15 * means["a"]
    assert "3 shuffles" in str(result)
    assert model.feature_importances_.argmax() == 0 and model.feature_importances_.sum() == pytest.approx(1)
    with pytest.raises(ValueError, match="differ from the training data"):
        ff.oob_permutation_importance(model, X, y[::-1])


def test_importance_is_the_rise_of_the_whole_models_error():
    X = np.random.default_rng(0).normal(size=(1000, 2))
    y = 3 * X[:, 0] + X[:, 1]
    result = ff.oob_permutation_importance(boosted("numbers").fit(X, y), X, y, random_state=0)
    assert_allclose(result.importances_mean, 2 * np.var(X * [3, 1], axis=0), rtol=0.1)


def test_importance_takes_a_sparse_table():
    X = sparse.random_array((50, 3), density=0.5, format="csr", random_state=0)
    model = boosted("numbers", 10).fit(X, y := X.sum(axis=1))
    of_sparse, of_dense = (ff.oob_permutation_importance(model, each, y, random_state=0) for each in (X, X.toarray()))
    assert_allclose(of_sparse.importances, of_dense.importances)
    assert of_dense.importances_mean.min() > 0


@pytest.mark.filterwarnings("ignore::fastforest.OutOfBagWarning")  # The first forest may keep only ten trees.
def test_a_forest_of_residuals_does_not_pass_for_one_of_the_targets():
    model, X, y = fitted("numbers")
    assert ff.oob_curve(model.forests_[0], X, y).scores[-1] > 0
    with pytest.raises(ValueError, match="one X and y"):
        ff.oob_curve(model.forests_[1], X, y)


@each_task
def test_partial_dependence_is_that_of_the_whole_model(task):
    model, X, _ = fitted(task)
    result = ff.partial_dependence(model, X[:30], ["a", "colour"], grid=[[0.5, -1.0], ["red", "blue"]])
    assert_allclose(result.individual[:, 1, 0], answer(model, X[:30].assign(a=-1.0, colour="red")), atol=1e-9)


@each_task
def test_the_tools_that_only_predict(task):
    _, X, y = fitted(task)
    X = X[["a", "b"]].to_numpy()
    model = boosted(task, 10).fit(X, y)
    lazy = ff.dask.predict_proba if is_classifier(model) else ff.dask.predict
    assert_array_equal(lazy(model, da.from_array(X, (200, 2))), answer(model, X))
    report = ff.evaluate(model, X, y)
    assert (report.accuracy if is_classifier(model) else report.r2) == pytest.approx(model.score(X, y))
    assert ff.plot_decision_regions(model, X, y).collections
    pyplot.close("all")
