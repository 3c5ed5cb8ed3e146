"""Every link is followed by SHAP and the exports, or refused by name."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastforest as ff
from fastforest.data.tasks import Regression
from fastforest.models.base import ensemble_of
from fastforest.predict.links import EXP, NON_NEGATIVE, Link
from tests.io.exported_models import case, with_ensemble, with_link

TOOLS = ["shap_values", "to_onnx", "export_sql"]


def use(tool, model, rows):
    return getattr(ff, tool)(model, *[rows] * tool.startswith("shap"))


@pytest.mark.parametrize("name", ["regression forest", "soft votes"])
@pytest.mark.parametrize("tool", TOOLS)
def test_an_unknown_link_is_refused(tool, name):
    model, rows = case(name)
    with pytest.raises(TypeError, match=f"{tool} cannot take this Extra.*no rule for the link 'square'"):
        use(tool, with_link(model, Link("square", np.square)), rows)


@pytest.mark.parametrize("tool", [*TOOLS, "shap_interaction_values", "to_sklearn", "export_text"])
def test_an_unknown_task_is_refused(tool):
    model, rows = case("regression forest")
    other = with_ensemble(model, replace(ensemble_of(model), task=Regression(), owner="OtherForest"))
    with pytest.raises(TypeError, match=f"{tool} cannot take this OtherForest: it is for classifiers"):
        use(tool, other, rows)


@pytest.mark.parametrize("name", ["RandomTreesEmbedding", "RandomSurvivalForest", "CausalForest", "ForestImputer"])
@pytest.mark.parametrize("tool", [*TOOLS, "shap_interaction_values"])
def test_a_model_whose_leaves_are_no_predictions_is_refused(tool, name):
    X, model = np.random.default_rng(0).random((80, 2)), getattr(ff, name)(60, random_state=0)
    if name == "CausalForest":
        model.fit(X, X[:, 1], treatment=np.arange(80) % 2, propensity=0.5)
    else:
        model.fit(X, pd.DataFrame({"event": X[:, 0] < 0.7, "time": X[:, 1]}))
    with pytest.raises(TypeError, match=f"{tool} cannot take this {name}|a {name} does not"):
        use(tool, model, X)


@pytest.mark.parametrize("link", [EXP, NON_NEGATIVE], ids=lambda link: link.name)
@pytest.mark.parametrize("shift", [-0.5, 0.5])
def test_shap_values_add_up_through_a_link(link, shift):
    X = np.random.default_rng(0).normal(size=(200, 3))
    forest = ff.RandomForestRegressor(5, random_state=0).fit(X, X[:, 0] + X[:, 1] + shift)
    model = with_link(forest, link)
    result = ff.shap_values(model, X)
    assert_allclose(result.values.sum(axis=1) + result.base_values, model.predict(X), atol=1e-12)
    if link is NON_NEGATIVE and shift > 0:
        is_kept = forest.predict(X) > 0
        assert 0 < is_kept.mean() < 1
        assert_array_equal(result.values[is_kept], ff.shap_values(forest, X).values[is_kept])
