"""Every public tool works on the forests without a target, or refuses them by name."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastforest as ff
from tests.mixed_tables import mixed_table

X, TARGETS = mixed_table(200)
Y, NUMBERS = TARGETS["number"], X[["size", "noise"]].to_numpy()
KINDS = [ff.IsolationForest, ff.RandomTreesEmbedding]
REFUSED = {
    "evaluate": lambda model: ff.evaluate(model, NUMBERS, Y),
    "oob_curve": lambda model: ff.oob_curve(model, NUMBERS, Y),
    "oob_permutation_importance": lambda model: ff.oob_permutation_importance(model, NUMBERS, Y),
    "OOBSearch": lambda model: ff.OOBSearch(model, {"n_estimators": [2, 3]}).fit(NUMBERS, Y),
    "BorutaSelector": lambda model: ff.BorutaSelector(model).fit(NUMBERS, Y),
    "dask.fit": lambda model: ff.dask.fit(model, da.from_array(NUMBERS), da.from_array(Y)),
    "dask.predict_proba": lambda model: ff.dask.predict_proba(model, da.from_array(NUMBERS)),
    "merge": lambda model: ff.merge([model, model]),
    "subforest": lambda model: ff.subforest(model, [0]),
    "to_sklearn": ff.to_sklearn,
    "export_text": ff.export_text,
    "export_graphviz": ff.export_graphviz,
    "plot_tree": ff.plot_tree,
    "plot_decision_regions": lambda model: ff.plot_decision_regions(model, NUMBERS, Y),
}
FOR_ISOLATION = {
    "shap_values": lambda model: ff.shap_values(model, NUMBERS),
    "shap_interaction_values": lambda model: ff.shap_interaction_values(model, NUMBERS),
    "partial_dependence": lambda model: ff.partial_dependence(model, NUMBERS, 0),
    "to_onnx": ff.to_onnx,
    "export_sql": ff.export_sql,
    "dask.predict": lambda model: ff.dask.predict(model, da.from_array(NUMBERS)),
}


@pytest.mark.parametrize(
    ("kind", "tool"),
    [(kind, tool) for kind in KINDS for tool in REFUSED] + [(KINDS[1], tool) for tool in FOR_ISOLATION],
)
def test_a_tool_that_cannot_take_the_model_names_it(kind, tool):
    with pytest.raises(TypeError, match=kind.__name__):
        (REFUSED | FOR_ISOLATION)[tool](kind(n_estimators=3).fit(NUMBERS))


@pytest.mark.parametrize("kind", KINDS)
def test_proximity_is_the_fraction_of_shared_leaves(kind):
    leaves = (model := kind(n_estimators=6).fit(X)).apply(X)
    assert_allclose(ff.proximity(model, X).toarray(), (leaves[:, None] == leaves).mean(axis=2))


def test_partial_dependence_is_the_mean_score():
    model, levels = ff.IsolationForest(n_estimators=6).fit(X), ["red", None]
    expected = [model.score_samples(X.assign(colour=level)).mean() for level in levels]
    assert_allclose(np.ravel(ff.partial_dependence(model, X, "colour", grid=levels).average), expected)


def test_dask_predicts_outliers():
    model = ff.IsolationForest(n_estimators=6).fit(NUMBERS)
    lazy = ff.dask.predict(model, da.from_array(NUMBERS, chunks=(70, 2)))
    assert_array_equal(lazy.compute(scheduler="sync"), model.predict(NUMBERS))


def test_the_rules_of_a_member_tell_a_missing_value_from_an_unseen_level():
    table = [["a"], ["b"], [None]] * 20
    rules = ff.export_text(ff.IsolationForest(n_estimators=1, random_state=0).fit(table)[0])
    assert "is unseen then 1 (0 rows)" in rules and "= missing" in rules and "nan" not in rules
