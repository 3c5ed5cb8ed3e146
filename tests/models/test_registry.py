"""What every registered model does. A model that is added to the registry is tested here with no further edit."""

import copy
import io
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import has_fit_parameter

import fastforest as ff
from fastforest.data.no_target import NO_TARGET
from fastforest.data.treatment import TREATMENT_EFFECT
from fastforest.models.base import Model
from fastforest.models.registry import MODELS, stored_parts
from tests.mixed_tables import mixed_table
from tests.models import added_model

ADDED = {"BornAgainTreeRegressor": added_model.BornAgainTreeRegressor}


def draw(kind, n_rows, seed):
    """A raw frame with text and missing values, and its targets. The numbers are whole, so that ID3 can learn too."""
    X, targets = mixed_table(n_rows, seed)
    if kind is ff.RandomSurvivalForest:
        return X.round(), np.column_stack([np.arange(n_rows) % 4 > 0, np.exp(targets["number"])])
    return X.round(), targets["label" if kind._task.has_classes else "number"]


def set_if_present(model, **parameters):
    return model.set_params(**{name: parameters[name] for name in parameters.keys() & model.get_params()})


def answers(model, X):
    if isinstance(model, ff.ForestImputer):
        return [model.transform(X)]
    return [
        getattr(model, name)(X)
        for name in ("predict", "predict_proba", "score_samples", "apply")
        if hasattr(model, name)
    ]


@pytest.mark.parametrize("name", MODELS | ADDED)
def test_a_model_learns_and_answers_the_same_on_threads_and_after_storage(name, monkeypatch):
    kind = (MODELS | ADDED)[name]
    monkeypatch.setitem(MODELS, name, kind)
    (X, y), (X_new, y_new) = draw(kind, 800, seed=0), draw(kind, 300, seed=1)
    weights = [1.0 + np.arange(len(y)) % 3] if has_fit_parameter(kind(), "sample_weight") else []
    model = set_if_present(kind(), n_estimators=80 if kind is ff.CausalForest else 20, random_state=0)
    with pytest.raises(NotFittedError):
        answers(model, X)

    treatment = {"treatment": np.arange(len(y)) % 2} if kind is ff.CausalForest else {}
    assert model.fit(X, y, *weights, **treatment) is model and hasattr(model, stored_parts(model))
    task, expected = model._task, answers(model, X_new)
    if task not in (NO_TARGET, TREATMENT_EFFECT):
        assert model.score(X_new, y_new) == pytest.approx(task.metric(y_new, expected[0]))
        assert model.score(X_new, y_new) > 0.6

    ff.save(model, file := io.BytesIO())
    file.seek(0)
    stored = [ff.load(file), pickle.loads(pickle.dumps(model)), copy.deepcopy(model)]
    assert all(type(other) is kind and other.get_params() == model.get_params() for other in stored)
    for other in (*stored, set_if_present(clone(model), n_jobs=2).fit(X, y, *weights, **treatment)):
        for actual, wanted in zip(answers(other, X_new), expected, strict=True):
            assert_array_equal(actual, wanted)
    for actual, wanted in zip(answers(model, X_new[:1]), expected, strict=True):
        assert_array_equal(actual, wanted[:1])


def test_the_registry_has_every_public_model_under_its_name():
    public = {name: value for name in ff.__all__ if isinstance(value := getattr(ff, name), type)}
    assert {name: kind for name, kind in public.items() if issubclass(kind, Model)} == MODELS


def test_a_model_that_is_not_registered_is_not_saved():
    model = added_model.BornAgainTreeRegressor(n_estimators=2).fit([[0], [1]], [0, 1])
    with pytest.raises(TypeError, match="use pickle"):
        ff.save(model, io.BytesIO())


def test_the_manual_shows_the_added_model():
    source = Path(added_model.__file__).read_text("utf-8")
    assert f"```python\n{source}```" in (Path(__file__).parents[2] / "docs/contributing/architecture.md").read_text(
        "utf-8"
    )
    assert source.count("\n") < 60
