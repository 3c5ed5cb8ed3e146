"""Models of every kind, for the tests of rules and pictures."""

from functools import cache

import numpy as np
import pandas as pd

import fastforest as ff

ODD_NAMES = [
    'say "hi"',
    "back\\slash\\",
    "\\N\\G\\l",
    "<b>&amp;&lt;</b>",
    "$\\frac{1$",
    "$x^2$",
    "_private",
    "{a|b} -> c;",
    "纹理 é %s",
]


def make_table(seed, n_rows=150):
    """Every kind of column, with missing values, and labels that depend on all of them."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows),
            "stamp": 1_700_000_000 + rng.integers(0, 20, n_rows),
            "narrow": rng.normal(size=n_rows).astype(np.float32),
            "colour": rng.choice(["red", "green", "blue", None], n_rows),
            "town": rng.choice([f"town{k}" for k in range(25)], n_rows),
            "flag": rng.random(n_rows) < 0.5,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 10**9, n_rows), "ms"),
            "wait": pd.to_timedelta(rng.integers(0, 12, n_rows), "ns"),
        }
    )
    table.loc[rng.random(n_rows) < 0.2, "size"] = np.nan
    table.loc[rng.random(n_rows) < 0.1, "day"] = pd.NaT
    score = 3 * table["size"].isna() + table["narrow"] + table["flag"] + (table["colour"] == "red")
    score = score + rng.normal(size=n_rows)
    return table, np.array(["low", "mid", "high"])[np.digitize(score, [0.5, 2])], score.to_numpy()


KINDS = ["cart", "regressor", "oblique", "extra trees", "oblique forest", "id3", "c45", "two outputs", "two numbers"]


@cache
def fitted(kind):
    """A model, the tree to show, and rows that it has not seen."""
    X, labels, score = make_table(0)
    columns = ["colour", "flag", "town"] if kind == "id3" else list(X)
    model, y = {
        "cart": lambda: (ff.DecisionTreeClassifier(random_state=0), labels),
        "regressor": lambda: (ff.DecisionTreeRegressor(random_state=0), score),
        "oblique": lambda: (ff.DecisionTreeClassifier(oblique=True, random_state=0), labels),
        "extra trees": lambda: (ff.ExtraTreesClassifier(n_estimators=2, random_state=0), labels),
        "oblique forest": lambda: (ff.RandomForestClassifier(n_estimators=2, oblique=True, random_state=0), labels),
        "id3": lambda: (ff.ID3Classifier(), labels),
        "c45": lambda: (ff.C45Classifier(confidence=None), labels),
        "two outputs": lambda: (ff.DecisionTreeClassifier(random_state=0), np.c_[labels, X["flag"]]),
        "two numbers": lambda: (ff.DecisionTreeRegressor(random_state=0), np.c_[score, -score]),
    }[kind]()
    model.fit(X[columns], y)
    rows = pd.concat([X, make_table(1)[0]], ignore_index=True)[columns]
    rows.loc[::7, "town"] = "elsewhere"
    return model, 1 if hasattr(model, "estimators_") else None, rows


def odd_model():
    """The names serve as column, level and class names, in a tree that shows every one."""
    X = pd.DataFrame({name: [name if name == other else "-" for other in ODD_NAMES] * 2 for name in ODD_NAMES})
    return ff.DecisionTreeClassifier(random_state=0).fit(X, ODD_NAMES * 2)


SIZES = ["XS", "S", "M", "L", "XL"]


@cache
def ordered_model(oblique=False):
    """A regressor that cuts the column "size" in its declared order, and rows for it. No row at fit had XL."""
    rng = np.random.default_rng(0)
    codes, x = rng.integers(-1, 4, 200), rng.normal(size=200)
    X = pd.DataFrame({"size": pd.Categorical.from_codes(codes, SIZES, ordered=True), "x": x})
    model = ff.DecisionTreeRegressor(max_depth=5, oblique=oblique, random_state=0).fit(X, codes + x)
    return model, pd.DataFrame({"size": rng.choice([*SIZES, "elsewhere", None], 200), "x": x})


def random_tree(seed, n_splits=31, oblique=True):
    """A regressor with splits of every two-way kind, also those that no grower makes, and rows for it."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {"a": rng.normal(size=200), "b": rng.normal(size=200), "c": rng.choice(list("ABCDEFGHIJKLMNOP"), 200)}
    )
    rows = rows.mask(rng.random(rows.shape) < 0.2)
    model = ff.DecisionTreeRegressor(max_depth=1).fit(rows, np.zeros(200))
    nodes = np.arange(2 * n_splits + 1)
    feature = np.where(nodes < n_splits, rng.integers(0, 3, len(nodes)), -2)
    threshold = np.where(feature == 2, rng.integers(0, 15, len(nodes)) + 0.5, rng.normal(size=len(nodes)))
    n_terms = rng.integers(1, 4, len(nodes)) * (feature == 1) * oblique
    with_tree(
        model,
        left=np.where(nodes < n_splits, 2 * nodes + 1, -1),
        feature=feature,
        threshold=np.where(rng.random(len(nodes)) < 0.2, rng.choice([np.inf, -np.inf], len(nodes)), threshold),
        missing_left=rng.random(len(nodes)) < 0.5,
        level_start=np.where((feature == 2) & (nodes % 4 > 0), 16 * nodes, -1),
        level_position=rng.integers(-1, 16, 16 * len(nodes)),
        oblique_start=np.append(0, np.cumsum(n_terms)),
        oblique_feature=np.arange(n_terms.sum()) % 2,
        oblique_weight=rng.normal(size=n_terms.sum()),
    )
    return model, rows


def with_tree(model, *, missing="learned", **arrays):
    """The fitted one-output model, with a tree of this structure. Node k predicts k."""
    left = np.array(arrays["left"])
    ones = np.ones(len(left))
    arrays = {
        "right": np.where(left < 0, -1, left + 1),
        "n_samples": ones,
        "weight": ones,
        "impurity": 0 * ones,
    } | arrays
    value = np.arange(len(left)).reshape(-1, 1, 1)
    model.tree_ = ff.Tree(n_levels=model.schema_.n_levels, missing=missing, value=value, **arrays)
    return model


def chain(depth):
    """A tree that peels off one leaf at each depth."""
    nodes = np.arange(2 * depth + 1)
    left = np.where((nodes % 2 == 0) & (nodes < 2 * depth), nodes + 1, -1)
    model = ff.DecisionTreeRegressor().fit([[0], [1]], [0, 1])
    return with_tree(model, left=left, feature=np.where(left < 0, -2, 0), threshold=nodes / 2)
