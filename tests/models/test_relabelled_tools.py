"""The tools that have no rule for a survival or a causal forest say so by name."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastforest as ff

X, TREATED = np.random.default_rng(0).random((60, 2)), np.arange(60) % 2
REFUSING = {
    "evaluate": lambda model, y: ff.evaluate(model, X, y),
    "shap_values": lambda model, y: ff.shap_values(model, X),
    "shap_interaction_values": lambda model, y: ff.shap_interaction_values(model, X),
    "to_onnx": lambda model, y: ff.to_onnx(model),
    "export_sql": lambda model, y: ff.export_sql(model, dialect="sqlite"),
    "to_sklearn": lambda model, y: ff.to_sklearn(model),
    "BorutaSelector": lambda model, y: ff.BorutaSelector(model).fit(X, y),
    "merge": lambda model, y: ff.merge([model, model]),
    "subforest": lambda model, y: ff.subforest(model, [0]),
    "dask.fit": lambda model, y: ff.dask.fit(model, da.from_array(X), da.from_array(y)),
    "plot_tree": lambda model, y: ff.plot_tree(model, tree_index=0),
    "export_text": lambda model, y: ff.export_text(model),
    "export_graphviz": lambda model, y: ff.export_graphviz(model, tree_index=0),
    "plot_decision_regions": lambda model, y: ff.plot_decision_regions(model, X, y),
}
FOR_SURVIVAL_ONLY = {
    "proximity": lambda model, y: ff.proximity(model, X),
    "oob_curve": lambda model, y: ff.oob_curve(model, X, y),
    "OOBSearch": lambda model, y: ff.OOBSearch(model, {}).fit(X, y),
    "predict_each": lambda model, y: model.predict_each(X),
}


@pytest.fixture(scope="module")
def survival():
    y = np.column_stack([TREATED, X[:, 0]])
    return ff.RandomSurvivalForest(30, min_samples_leaf=3, random_state=0).fit(X, y), y


@pytest.fixture(scope="module")
def causal():
    return ff.CausalForest(60, random_state=0).fit(X, X[:, 0] * TREATED, treatment=TREATED), X[:, 0] * TREATED


@pytest.mark.parametrize("tool", REFUSING)
def test_a_tool_refuses_a_survival_forest(survival, tool):
    with pytest.raises(TypeError, match="RandomSurvivalForest"):
        REFUSING[tool](*survival)


@pytest.mark.parametrize("tool", REFUSING | FOR_SURVIVAL_ONLY)
def test_a_tool_refuses_a_causal_forest(causal, tool):
    with pytest.raises((TypeError, AttributeError), match="cannot take this CausalForest|not CausalForest"):
        (REFUSING | FOR_SURVIVAL_ONLY)[tool](*causal)


def test_proximity_counts_the_leaves_of_a_survival_forest(survival):
    leaves = survival[0].apply(X)
    assert ff.proximity(survival[0], X, oob=False).toarray() == pytest.approx((leaves[:, None] == leaves).mean(axis=2))


def test_dask_predicts_risks_and_effects(survival, causal):
    for model, _ in (survival, causal):
        assert_array_equal(ff.dask.predict(model, da.from_array(X, chunks=(20, 2))).compute(), model.predict(X))
