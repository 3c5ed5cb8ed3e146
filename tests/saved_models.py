"""Small models of every kind, and the files that keep each format version readable.

`python -m tests.saved_models` writes the files of the current version. Those of a released version never change.
"""

import json
import warnings
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import fastforest as ff
from fastforest.forest import chains
from fastforest.io.model_file.container import VERSION

FIXTURES = Path(__file__).parent / "fixtures"
N_ROWS = 48


@cache
def table(seed=0):
    """Columns of every kind. The legacy generator gives the same numbers in every NumPy."""
    random = np.random.RandomState(seed)
    frame = pd.DataFrame(
        {
            "length": random.uniform(-1, 1, N_ROWS),
            "=gaps": np.where(random.uniform(size=N_ROWS) < 0.2, np.nan, random.uniform(size=N_ROWS)),
            "flag": random.uniform(size=N_ROWS) < 0.5,
            "色泽": random.choice(["青绿", "-dark", "007", "a, b", "new"][: 4 + (seed > 0)], N_ROWS),
            "day": np.datetime64("2024-01-01") + random.randint(0, 9, N_ROWS).astype("m8[D]"),
        }
    )
    frame.loc[::11, "色泽"] = None
    return frame


def training(name):
    frame = table()
    amount = frame["length"] + frame["=gaps"].fillna(1) + frame["色泽"].isin(["-dark", "007"]) + frame["flag"] / 3
    amount = (amount + (frame["day"] > "2024-01-05")).to_numpy()
    label = np.array(["low", "@mid", "高"])[np.digitize(amount, [1, 2])]
    targets = {"label": label, "amount": amount, "labels": np.c_[amount > 1, np.digitize(amount, [1, 2])]}
    targets |= {"amounts": np.c_[amount, amount * amount], "is_high": amount > 2, "count": np.rint(amount + 1)}
    targets |= {"event and time": np.c_[np.arange(N_ROWS) % 4 > 0, np.rint(amount * amount * 4)], None: None}
    return rows(name, 0), targets[RECIPES[name][1]]


def rows(name, seed=1):
    """By default, rows that the model has not seen."""
    frame = table(seed)
    views = {"table": frame, "numbers": frame.iloc[:, :3].to_numpy(float), "levels": frame.iloc[:, 2:4]}
    views["ordered"] = frame.assign(length=pd.cut(frame["length"], 5, labels=["XS", "S", "M", "L", "XL"]))
    if RECIPES[name][0] == "raw":
        return raw_table(frame, seed)
    return views[RECIPES[name][0]]


def raw_table(frame, seed):
    """Columns that releases read in different ways. A stored model must keep to the way of its own release."""
    times = frame["day"].dt.as_unit("us") + pd.Timedelta(hours=1)
    columns = [
        frame["=gaps"].map("{:.1f}".format).replace("nan", "?"),
        [f"u{number}" for number in range(N_ROWS)],
        times if seed else times.dt.tz_localize("Asia/Tokyo"),
        np.where(frame["flag"], "yes", "NO " if seed else "no"),
    ]
    return pd.DataFrame(dict(zip(range(2019, 2023), columns, strict=True)))


WEIGHTS, GROUPS = 0.1 + np.arange(N_ROWS) % 7 / 3, np.arange(N_ROWS) // 3
# The columns, the target, the class, its parameters, and those of its fit.
RECIPES = {
    "gini_tree": ("table", "label", "DecisionTreeClassifier", {"class_weight": {"low": 1.7, "@mid": 1, "高": 0.3}}, {}),
    "regression_tree": ("table", "amount", "DecisionTreeRegressor", {"max_depth": 4}, {"sample_weight": WEIGHTS}),
    "pruned_tree": ("table", "label", "DecisionTreeClassifier", {"ccp_alpha": 0.03}, {}),
    "ordered_tree": ("ordered", "amount", "DecisionTreeRegressor", {"max_depth": 3}, {}),
    "oblique_tree": ("numbers", "amount", "DecisionTreeRegressor", {"oblique": True, "max_depth": 3}, {}),
    "multi_output_tree": ("numbers", "labels", "DecisionTreeClassifier", {"max_depth": 3}, {}),
    "raw_tree": ("raw", "amount", "DecisionTreeRegressor", {"max_depth": 4}, {}),
    "raw_forest": ("raw", "amount", "RandomForestRegressor", {"max_depth": 4, "max_features": 1}, {}),
    "single_leaf": ("numbers", "label", "DecisionTreeClassifier", {"min_samples_split": 100}, {}),
    "id3": ("levels", "label", "ID3Classifier", {}, {}),
    "c45": ("table", "label", "C45Classifier", {"confidence": None}, {}),
    "forest": ("table", "label", "RandomForestClassifier", {"oob_score": True}, {"groups": GROUPS}),
    "subsampled_forest": (
        *("table", "label", "RandomForestClassifier"),
        {"oob_score": True, "replace": False, "stratify": "proportional", "feature_weights": {"length": 3}},
        {"sample_weight": WEIGHTS},
    ),
    "balanced_forest": ("numbers", "label", "RandomForestClassifier", {"oob_score": True, "stratify": "balanced"}, {}),
    "calibrated_forest": ("table", "label", "RandomForestClassifier", {"calibrate": True, "max_depth": 3}, {}),
    "interval_forest": (
        *("numbers", "amounts", "RandomForestRegressor"),
        {"keep_targets": True, "oob_score": True, "max_depth": 2},
        {"sample_weight": WEIGHTS},
    ),
    "entropy_forest": ("numbers", "label", "RandomForestClassifier", {"criterion": "entropy", "voting": "soft"}, {}),
    "quantile_forest": (
        *("numbers", "amount", "RandomForestRegressor"),
        {"keep_targets": True, "min_samples_leaf": 3, "oob_score": True},
        {"sample_weight": WEIGHTS},
    ),
    "multi_output_forest": ("numbers", "amounts", "RandomForestRegressor", {"keep_targets": True, "max_depth": 2}, {}),
    "extra_classifier": ("table", "label", "ExtraTreesClassifier", {"max_depth": 4}, {}),
    "extra_regressor": ("numbers", "amount", "ExtraTreesRegressor", {"max_depth": 3}, {}),
    "boosted_classifier": ("table", "label", "BoostedForestClassifier", {}, {}),
    "boosted_two_classes": ("table", "is_high", "BoostedForestClassifier", {}, {"groups": GROUPS}),
    "boosted_regressor": ("table", "amount", "BoostedForestRegressor", {}, {"sample_weight": WEIGHTS}),
    "boosted_counts": ("numbers", "count", "BoostedForestRegressor", {"loss": "poisson"}, {"sample_weight": WEIGHTS}),
    "merged_forest": ("table", "amount", "RandomForestRegressor", {"keep_targets": True, "max_depth": 3}, {}),
    "isolation_forest": ("table", None, "IsolationForest", {"max_samples": 16, "contamination": 0.2}, {}),
    "embedding": ("table", None, "RandomTreesEmbedding", {"max_depth": 3}, {}),
    "imputer": ("table", None, "ForestImputer", {"max_iter": 2}, {}),
    "survival_forest": (
        *("table", "event and time", "RandomSurvivalForest"),
        {"oob_score": True, "min_samples_leaf": 4},
        {"sample_weight": WEIGHTS},
    ),
    "causal_forest": (
        *("numbers", "amount", "CausalForest"),
        {"n_estimators": 32, "min_samples_leaf": 2},
        {"treatment": ["drug", "placebo"] * (N_ROWS // 2), "propensity": 0.5},
    ),
}
TREES = [name for name, recipe in RECIPES.items() if recipe[2].startswith(("DecisionTree", "ID3", "C45"))]


@cache
def fitted(name):
    _, _, kind, parameters, options = RECIPES[name]
    model, (X, y) = getattr(ff, kind)(**parameters), training(name)
    shared = {"random_state": 0, "n_estimators": 3}
    model.set_params(**{key: shared[key] for key in shared.keys() & model.get_params() - parameters.keys()})
    # Short chains keep the files of boosted forests small.
    with warnings.catch_warnings(), mock.patch.multiple(chains, RUN_ROUNDS=2, RUN_DEPTHS=(2, 3), RUN_RATES=(0.6, 0.6)):
        warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
        warnings.filterwarnings("ignore", category=ff.TableWarning)
        model.fit(X, y, **options)
    if name != "merged_forest":
        return model
    known = X["色泽"] != "007"  # other levels, other parameters, pruned trees, and no targets
    other = ff.RandomForestRegressor(2, ccp_alpha=0.005, max_leaf_nodes=12, random_state=1)
    return ff.merge([model, other.fit(X[known], y[known])])


def answers(model, name):
    """What the model says of new rows and of its training, as plain lists."""
    found = predictions(model, name)
    if hasattr(model, "oob_score_") and hasattr(model, "estimators_"):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
            found |= {"oob_score_": model.oob_score_, "oob_curve": ff.oob_curve(model, *training(name)).scores}
        found["estimators_samples_"] = np.concatenate(model.estimators_samples_)
    return {key: np.asarray(value).tolist() for key, value in found.items()}


def predictions(model, name):
    """The answers that need no training data."""
    X = rows(name)
    if isinstance(model, ff.ForestImputer):
        return {"transform": model.transform(X).astype(str), "oob_errors_": model.oob_errors_}
    if isinstance(model, ff.RandomTreesEmbedding):
        return {"transform": model.transform(X).indices}
    found = {"predict": model.predict(X)}
    if isinstance(model, ff.IsolationForest):
        return found | {"decision_function": model.decision_function(X)}
    if hasattr(model, "forests_"):
        found |= {"feature_importances_": model.feature_importances_, "oob_score_": model.oob_score_}
    else:
        found["apply"] = model.apply(X)
    if hasattr(model, "classes_"):
        probabilities = model.predict_proba(X)
        found["predict_proba"] = np.hstack(probabilities) if isinstance(probabilities, list) else probabilities
    if getattr(model, "keep_targets", False):
        found["predict_quantiles"] = model.predict_quantiles(X, [0.1, 0.5])
    if name in ("interval_forest", "boosted_counts", "causal_forest"):
        found["predict_interval"] = model.predict_interval(X, 0.8)
    if isinstance(model, ff.RandomSurvivalForest):
        found["survival"] = model.predict_survival_function(X, return_array=True, times=[2, 20])
    if isinstance(model, ff.CausalForest):
        found |= {"average_effect": model.average_effect().interval(0.9), "oob_prediction_": model.oob_prediction_}
    return found


def kept(name, suffix=".ff"):
    return FIXTURES / f"format_{VERSION}" / f"{name}{suffix}"


if __name__ == "__main__":
    kept("").parent.mkdir(parents=True, exist_ok=True)
    for name in RECIPES:
        ff.save(fitted(name), kept(name))
        if name in TREES:
            ff.save(fitted(name), kept(name, ".csv"))
    lines = [f"{json.dumps(name)}: {json.dumps(answers(fitted(name), name))}" for name in RECIPES]
    kept("answers", ".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
