"""Models and rows on which an export must agree with `predict`, shared by the tests of ONNX and SQL."""

import copy
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pandas as pd

import fastforest as ff
from fastforest.models.base import ensemble_of
from tests.drawn_models import make_table, ordered_model, random_tree

ODD_TEXTS = [
    "it's",
    'a "b"',
    "back\\",
    "\\'; --",
    "/* x */",
    "`t`",
    "a|b",
    "$1 ? %s :x",
    "line\nbreak",
    " 纹理 🌲",
    "t0",
]
RAW_TABLES = ["adult", "bank_marketing", "ames", "diamonds", "amazon_access"]


def mixed_rows(seed, n_rows=150):
    """Every kind of column that a database has too, with missing values, and targets."""
    table, labels, score = make_table(seed, n_rows)
    rng = np.random.default_rng(seed)
    table = table.assign(
        size=table["size"].round(1),
        wait=(table["wait"] * 10**9 + pd.to_timedelta(rng.integers(0, 9, n_rows), "us")).dt.as_unit("us"),
        day=table["day"].dt.as_unit("us") + pd.to_timedelta(rng.integers(0, 999, n_rows), "us"),
        flag=table["flag"].astype("boolean").mask(rng.random(n_rows) < 0.1),
        floor=pd.Categorical(rng.choice([-1, 0, 2, 7, 30 + seed], n_rows)),
        grade=pd.Categorical(rng.choice(["poor", "fair", "good"], n_rows), ["poor", "fair", "good"], ordered=True),
        rank=pd.Categorical(rng.choice([3, 1, 2], n_rows), [3, 1, 2], ordered=True),
    )
    return table, labels, score


def on_thresholds(model, rows, seed=0):
    """The rows with some cells missing, some unseen, and many numbers on a threshold or on the float after it."""
    rng, rows = np.random.default_rng(seed), rows.reset_index(drop=True)
    forests = getattr(model, "forests_", [model])
    trees = [member.tree_ for forest in forests for member in getattr(forest, "estimators_", [forest])[:5]]
    for column, name in enumerate(rows):
        kind, values = model.schema_.kind(column), rows[name]
        cuts = np.concatenate([tree.threshold[tree.feature == column] for tree in trees])
        if kind == "number" and len(cuts := cuts[np.isfinite(cuts)]):
            chosen = rng.choice([*cuts, *np.nextafter(cuts, np.inf)], len(rows))
            values = values.astype(float).mask(rng.random(len(rows)) < 0.5, chosen)
        elif kind == "datetime" and len(cuts := cuts[np.isfinite(cuts)]):
            chosen = (rng.choice(cuts, len(rows)).astype(np.int64) + rng.integers(0, 2, len(rows))).astype("M8[us]")
            values = values.mask(rng.random(len(rows)) < 0.5, chosen)
        elif kind == "category":
            is_text = isinstance(model.schema_.categories[column][0], str)
            values = values.astype(object if is_text else float)
            values = values.mask(rng.random(len(rows)) < 0.05, "unseen" if is_text else 99)
        rows[name] = values.mask(rng.random(len(rows)) < 0.05)
    return rows


MODELS = {
    "tree": lambda: ff.DecisionTreeClassifier(),
    "regression tree": lambda: ff.DecisionTreeRegressor(),
    "oblique tree": lambda: ff.DecisionTreeClassifier(oblique=True),
    "full forest": lambda: ff.RandomForestClassifier(6),
    "hard votes": lambda: ff.RandomForestClassifier(6, max_depth=3),
    "soft votes": lambda: ff.ExtraTreesClassifier(6, max_depth=4, voting="soft"),
    "binary full forest": lambda: ff.RandomForestClassifier(4),
    "binary hard votes": lambda: ff.RandomForestClassifier(4, max_depth=3),
    "binary odd votes": lambda: ff.RandomForestClassifier(5, max_depth=3),
    "binary soft votes": lambda: ff.RandomForestClassifier(4, max_depth=3, voting="soft"),
    "regression forest": lambda: ff.ExtraTreesRegressor(5),
    "oblique regression forest": lambda: ff.RandomForestRegressor(3, oblique=True),
    "numeric forest": lambda: ff.RandomForestClassifier(6),
    "numeric regression forest": lambda: ff.RandomForestRegressor(3),
    "stumps": lambda: ff.RandomForestClassifier(4, min_samples_split=1000),
    "id3": lambda: ff.ID3Classifier(categorical_features=["floor"]),
    "pruned c45": lambda: ff.C45Classifier(),
    "c45": lambda: ff.C45Classifier(confidence=None),
}
TIED = {"tied votes": 3, "binary tied votes": 2}
CASES = [*MODELS, *TIED, "ordered", "ordered oblique", "odd names", "random 0", "random 1", "random 2", "random 3"]


def tied_forest(n_classes):
    """Four trees that each vote for the class in a column of their own, and rows with every combination of votes.

    Only the first tree is sure. So its class is the likeliest in a tie of votes, and often when it is outvoted.
    """
    columns, votes, parts = list("abcd"), np.repeat(np.arange(n_classes), 5), []
    for number, column in enumerate(columns):
        X = pd.DataFrame(0.0, range(len(votes)), columns).assign(**{column: votes.astype(float)})
        labels = (votes + (number > 0) * np.tile([0, 0, 0, 1, 1], n_classes)) % n_classes
        forest = ff.RandomForestClassifier(1, bootstrap=False, max_features=None, random_state=number)
        parts.append(forest.fit(X, labels))
    return ff.merge(parts), pd.DataFrame(product(range(n_classes), repeat=4), columns=columns, dtype=float)


@cache
def case(name):
    """A fitted model of one output, and rows that it has not seen."""
    if name in TIED:
        return tied_forest(TIED[name])
    if name.startswith("ordered"):
        return ordered_model("oblique" in name)
    if name.startswith("random"):
        return random_tree(int(name[-1]), 63, oblique=name[-1] in "01")
    if name == "odd names":
        rng = np.random.default_rng(0)
        X = pd.DataFrame({name: rng.choice(ODD_TEXTS, 300) for name in [*ODD_TEXTS, "label", "column1", "true"]})
        model = ff.RandomForestClassifier(4, max_depth=4, random_state=0).fit(X, rng.choice(ODD_TEXTS, 300))
        return model, on_thresholds(model, X.replace(ODD_TEXTS[0], "a"))
    (X, labels, score), model = mixed_rows(0), MODELS[name]()
    columns = list(X)
    if name == "id3" or "numeric" in name:
        columns = ["colour", "flag", "town", "floor"] if name == "id3" else ["size", "narrow", "day", "flag"]
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    model.fit(X[columns], score if "regression" in name else labels == "mid" if "binary" in name else labels)
    return model, on_thresholds(model, mixed_rows(1, 400)[0][columns])


BOOSTED = ["numbers", "two classes", "three classes", "oblique numbers", "unweighted numbers", "unweighted classes"]
BOOSTED += ["poisson numbers", "non-negative numbers"]


@cache
def boosted_case(name):
    """A boosted forest in which every forest counts, or if "unweighted" none, and rows that it has not seen."""
    X, labels, score = mixed_rows(0, 300)
    kind = ff.BoostedForestRegressor if "numbers" in name else ff.BoostedForestClassifier
    y = score if "numbers" in name else labels == "mid" if name == "two classes" else labels
    model = kind(8, max_stages=2, oblique="oblique" in name, random_state=0)
    if name in ("poisson numbers", "non-negative numbers"):
        y, model.loss = np.maximum(score - np.median(score), 0), "poisson" if "poisson" in name else "squared_error"
    model.fit(X, y)
    model.weights_ = 0 * model.weights_ if "unweighted" in name else model.weights_ + 0.1
    rows = on_thresholds(model, mixed_rows(1, 200)[0])
    if "non-negative" in name:
        model.biases_ = model.biases_ - 0.2
        assert 0 < np.mean(model.predict(rows) == 0) < 1
    return model, rows


def with_ensemble(model, ensemble):
    twin = copy.copy(model)
    twin._ensemble = lambda: ensemble
    return twin


def with_link(model, link):
    return with_ensemble(model, replace(ensemble_of(model), link=link))


ANOMALIES = ["mixed", "tied", "constant", "one row"]
ANOMALY_METHODS = ["predict", "score_samples", "decision_function"]


@cache
def anomaly_case(name):
    """An isolation forest, and rows for it. Unless "mixed", many of them have the very score of its offset."""
    if name == "mixed":
        forest = ff.IsolationForest(n_estimators=8, contamination=0.3, random_state=0).fit(mixed_rows(0)[0])
        return forest, on_thresholds(forest, mixed_rows(1)[0])
    X = pd.DataFrame(np.random.default_rng(0).integers(3, size=(100, 2)), columns=["a", "b"], dtype=float)
    fitted, contamination = {"tied": (X, 0.3), "constant": (0 * X, "auto"), "one row": (X[:1], "auto")}[name]
    forest = ff.IsolationForest(n_estimators=110, contamination=contamination, random_state=0).fit(fitted)
    assert (forest.decision_function(X) == 0).sum() > 5
    return forest, X


def raw_case(folder, name, n_rows=2_000, **options):
    """A forest on four fifths of so many rows of a public table, and the other fifth."""
    table = pd.read_parquet(folder / f"{name}.parquet").sample(frac=1, random_state=0)[:n_rows]
    y, n_fitted = table.pop("target"), len(table) * 4 // 5
    forest = ff.RandomForestRegressor if name in ("ames", "diamonds") else ff.RandomForestClassifier
    model = forest(random_state=0, **options).fit(table[:n_fitted], y[:n_fitted])
    return model, on_thresholds(model, table[n_fitted:])


def assert_same(found, expected):
    if np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(np.asarray(found, float), expected, rtol=1e-12, atol=1e-12 * np.abs(expected).max())
    else:
        assert np.asarray(found).tolist() == np.asarray(expected).tolist()
