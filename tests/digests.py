"""Prints a digest of the trees and predictions of some seeded models, to compare processors and builds."""

import hashlib

import numpy as np

import fastforest as ff


def digests():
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
        parts = [
            getattr(tree.tree_, field) for tree in model.estimators_ for field in ("feature", "threshold", "value")
        ]
        parts.append(getattr(model, "predict_proba", model.predict)(X))
        # The sign of a NaN that arithmetic makes differs between processors, and means nothing.
        yield name, hashlib.sha256(b"".join(np.nan_to_num(part).tobytes() for part in parts)).hexdigest()


if __name__ == "__main__":
    for name, digest in digests():
        print(digest, name)
