"""Models, pipelines and results whose pickles must open in every later release.

`python -m tests.pickled_models FOLDER` writes them with the code of the current checkout. The folder of a release
never changes.
"""

import gzip
import json
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import fastforest as ff
from tests.saved_models import RECIPES, answers, fitted, rows, training


class NamedForest(ff.RandomForestRegressor):
    """A user's subclass, with a parameter and a fitted attribute of its own."""

    def __init__(self, n_estimators=3, *, label="mine"):
        super().__init__(n_estimators, random_state=0, max_depth=3)
        self.label = label

    def fit(self, X, y):
        super().fit(X, y)
        self.n_rows_ = len(y)
        return self


def results():
    """One object of each class that a public call returns."""
    forest, (X, y) = fitted("forest"), training("forest")
    found = {
        "oob_curve": ff.oob_curve(forest, X, y),
        "importances": ff.oob_permutation_importance(forest, X, y, random_state=0),
        "shap_values": ff.shap_values(forest, X[:4]),
        "partial_dependence": ff.partial_dependence(forest, X, "length", grid=[-0.5, 0.5]),
        "tree": forest[0].tree_,
        "schema": forest.schema_,
    }
    for name in ("forest", "regression_tree", "multi_output_tree", "multi_output_forest"):
        found[f"report of {name}"] = ff.evaluate(fitted(name), *training(name))
    return found


def tools():
    """The fitted estimators that hold a forest and report on it."""
    forest, data = ff.RandomForestRegressor(12, max_depth=3, random_state=0), training("regression_tree")
    return {
        "search": ff.OOBSearch(forest, {"max_features": [1, 3]}).fit(*data),
        "selector": ff.BorutaSelector(forest, max_iter=12, keep_tentative=True, random_state=0).fit(*data),
    }


def describe_tools(search, selector):
    X = rows("regression_tree")
    return {
        "predict": search.predict(X).tolist(),
        "best_params_": search.best_params_,
        "best_score_": search.best_score_,
        "scores": search.cv_results_.to_frame()["score"].tolist(),
        "selected": list(selector.transform(X)),
        "decisions": selector.to_frame()["decision"].tolist(),
    }


def describe(result):
    """What a result says, as plain lists and text."""
    if isinstance(result, ff.Tree):
        return {name: array.tolist() for name, array in result.arrays().items()}
    if hasattr(result, "levels"):
        return {result.name(j): [result.kind(j), *result.levels(j)] for j in range(result.n_features)}
    arrays = ("scores", "strength", "importances", "values", "base_values", "feature_names")
    return {name: np.asarray(getattr(result, name)).tolist() for name in arrays if name in vars(result)} or str(result)


def write(folder):
    numbers = training("extra_regressor")
    wrappers = {
        "pipeline": make_pipeline(FunctionTransformer(np.negative), ff.ExtraTreesRegressor(2, max_depth=3)),
        "subclass": NamedForest(label="kept"),
    }
    models = {name: fitted(name) for name in RECIPES}
    expected = {name: answers(model, name) for name, model in models.items()}
    expected |= {name: each.fit(*numbers).predict(rows("extra_regressor")).tolist() for name, each in wrappers.items()}
    expected |= {name + " result": describe(result) for name, result in results().items()}
    objects = {"models": models, "wrappers": wrappers, "results": results(), "unfitted": ff.C45Classifier(max_depth=2)}
    objects["tools"] = tools()
    expected["tools"] = describe_tools(**objects["tools"])
    folder.mkdir(parents=True)
    for name, content in objects.items():
        (folder / f"{name}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(content), mtime=0))
    (folder / "answers.json.gz").write_bytes(gzip.compress(json.dumps(expected).encode(), mtime=0))


if __name__ == "__main__":
    from tests import pickled_models  # The subclass must be pickled under this module's name, and not under __main__.

    warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
    pickled_models.write(Path(sys.argv[1]))
