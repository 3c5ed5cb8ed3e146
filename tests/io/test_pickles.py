"""Pickles of earlier releases keep opening, and new ones name public paths only."""

import gzip
import importlib
import io
import json
import pickle

import numpy as np
import pytest

import fastforest as ff
from fastforest.old_paths import MOVED
from tests.pickled_models import NamedForest, describe, describe_tools
from tests.saved_models import FIXTURES, RECIPES, answers, fitted, rows, training

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.fixture(params=sorted(FIXTURES.glob("pickles_*")), ids=lambda folder: folder.name)
def release(request):
    """Opens one of a release's pickles, and gives it with the answers that it had then."""

    def read(name):
        return gzip.decompress((request.param / name).read_bytes())

    return lambda name: (pickle.loads(read(f"{name}.pickle.gz")), json.loads(read("answers.json.gz")))


def assert_answers(found, expected):
    assert found.keys() == expected.keys()
    for key, value in expected.items():
        if np.asarray(value).dtype.kind == "f":  # Another processor may fuse or order its sums otherwise.
            np.testing.assert_allclose(found[key], value, rtol=1e-12)
        else:
            assert found[key] == value


def test_released_models_are_whole(release, tmp_path):
    models, expected = release("models")
    assert len({type(model) for model in models.values()}) == (10 if "boosted_regressor" in models else 8)
    for name, model in models.items():
        ff.save(model, tmp_path / "model.ff")
        for again in (model, pickle.loads(pickle.dumps(model)), ff.load(tmp_path / "model.ff")):
            assert_answers(answers(again, name), expected[name])
        assert model.get_params().keys() == type(model)().get_params().keys()
        assert ff.export_text(model.forests_[0] if hasattr(model, "forests_") else model)


def test_a_released_forest_grows_on(release):
    forest, (X, y) = release("models")[0]["entropy_forest"], training("entropy_forest")
    first, incomplete = forest[0].tree_, forest.schema_.incomplete
    forest.set_params(warm_start=True, n_estimators=30, oob_score=True).fit(X, y)
    assert forest[0].tree_ is first and len(forest) == 30 and forest.score(X, y) > 0.9
    assert forest.oob_score_ == ff.oob_curve(forest, X, y).scores[-1]
    assert forest.schema_.incomplete == incomplete


def test_released_pipelines_and_subclasses_are_whole(release):
    wrappers, expected = release("wrappers")
    for name, model in wrappers.items():
        np.testing.assert_allclose(model.predict(rows("extra_regressor")), expected[name], rtol=1e-12)
    subclass = wrappers["subclass"]
    assert (type(subclass), subclass.label, subclass.n_rows_) == (NamedForest, "kept", 48)
    assert release("unfitted")[0].fit(*training("c45")).max_depth == 2


def test_released_results_are_whole(release):
    results, expected = release("results")
    for name, result in results.items():
        np.testing.assert_equal(describe(result), expected[f"{name} result"])
        assert not hasattr(result, "plot") or result.plot() is not None
    assert results["shap_values"]._schema == results["schema"]


@pytest.mark.parametrize("release", sorted(FIXTURES.glob("pickles_*"))[1:], indirect=True, ids=lambda path: path.name)
def test_released_searches_and_selectors_are_whole(release):
    tools, expected = release("tools")
    for again in (tools, pickle.loads(pickle.dumps(tools))):
        assert_answers(describe_tools(**again), expected["tools"])
    assert tools["selector"].plot() is not None and str(tools["search"].cv_results_)


@pytest.mark.parametrize("name", RECIPES)
def test_a_new_pickle_names_public_paths_only(name):
    class Watcher(pickle.Unpickler):
        def find_class(self, module, name):
            assert not module.startswith("fastforest") or (module == "fastforest" and name in ff.__all__)
            return super().find_class(module, name)

    model = fitted(name)
    expected = answers(model, name)
    np.testing.assert_equal(answers(Watcher(io.BytesIO(pickle.dumps(model))).load(), name), expected)


def test_a_newer_pickle_says_so():
    state = fitted("gini_tree").__getstate__() | {"_state_version": 1000}
    with pytest.raises(ValueError, match="newer than this fastforest"):
        ff.DecisionTreeClassifier().__setstate__(state)


@pytest.mark.parametrize("old", MOVED)
def test_an_old_import_path_gives_the_class(old):
    def find(path):
        module, _, name = f"fastforest.{path}".rpartition(".")
        return getattr(importlib.import_module(module), name)

    assert find(old) is find(MOVED[old])
