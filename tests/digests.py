"""Prints a digest of the trees and predictions of some seeded models, to compare processors and builds."""

import hashlib
import sys

import numpy as np

import fastforest as ff


def digests(all_models=False):
    # Integers, and arithmetic that is rounded once, give the same table on every processor.
    X = np.random.default_rng(0).integers(0, 1000, (2000, 12)) / 8
    X[:, :2] %= 5
    X[:, :2] //= 1
    amount = X[:, 2] + X[:, 3] * X[:, 0] + X[:, 4] % 7
    X[::11, 5] = np.nan
    label = (amount // 90).astype(int)
    shared = {"n_estimators": 5, "categorical_features": [0, 1], "random_state": 0}
    models = {
        "two classes": (ff.RandomForestClassifier(**shared), label > 1),
        "many classes": (ff.RandomForestClassifier(**shared), label),
        "entropy": (ff.RandomForestClassifier(criterion="entropy", **shared), label),
        "squared error": (ff.RandomForestRegressor(**shared), amount),
        "poisson": (ff.RandomForestRegressor(criterion="poisson", **shared), amount),
        "extra trees": (ff.ExtraTreesRegressor(**shared), amount),
    }
    for name, (model, y) in models.items():
        model.fit(X[:1500], y[:1500])
        yield name, digest_of(model, getattr(model, "predict_proba", model.predict)(X))
    screened = ff.RandomForestRegressor(**shared).fit(np.tile(X, (2, 1)), np.append(amount, amount + X[:, 6] / 4))
    yield "screened features", digest_of(screened, screened.predict(X))
    if not all_models:
        return
    # These models' last step may take NumPy's exponential, so only their trees must have the same bits.
    X, amount, label = X[:600], amount[:600], label[:600]
    others = {
        "boosted classes": (ff.BoostedForestClassifier(**shared), label, {}),
        "boosted counts": (ff.BoostedForestRegressor(loss="poisson", **shared), amount, {}),
        "isolation": (ff.IsolationForest(**shared), None, {}),
        "imputer": (ff.ForestImputer(**shared), None, {}),
        "survival": (ff.RandomSurvivalForest(**shared), np.column_stack([X[:, 6] > 30, amount]), {}),
        "causal": (ff.CausalForest(**shared | {"n_estimators": 80}), amount, {"treatment": X[:, 7] % 2 < 1}),
    }
    for name, (model, y, options) in others.items():
        model.fit(X, y, **options)
        yield name, digest_of(model, getattr(model, "weights_", 0))


def digest_of(model, answers):
    trees = [member.tree_ for forest in getattr(model, "forests_", [model]) for member in forest.estimators_]
    parts = [getattr(tree, field) for tree in trees for field in ("feature", "threshold", "value")] + [answers]
    # The sign of a NaN that arithmetic makes differs between processors, and means nothing.
    return hashlib.sha256(b"".join(np.nan_to_num(part).tobytes() for part in parts)).hexdigest()


if __name__ == "__main__":
    for name, digest in digests(all_models="--all" in sys.argv):
        print(digest, name)
