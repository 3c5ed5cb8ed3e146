"""The rules are read back by a small interpreter, and must predict what the model does."""

import math
import operator
import re
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.exceptions import NotFittedError

import fastforest as ff
from tests.drawn_models import KINDS, ODD_NAMES, SIZES, chain, fitted, odd_model, ordered_model, random_tree, with_tree

RULE = re.compile(r"((?:\|   )*)if (.+?) (<=|>=|<|>|=|not in|in|is) (.+?)( or missing)?(?::| then (.+?)(?: \(.*\))?)")

CUTS = {"<=": operator.le, ">": operator.gt, "<": operator.lt, ">=": operator.ge}


def look_up(subject, row):
    if " * " not in subject:
        return None if row[subject] == "elsewhere" else row[subject]
    total = 0.0
    for term in subject.replace(" - ", " + -").split(" + "):
        weight, name = term.split(" * ")
        value = row[name.split("(")[-1].removesuffix(")")]
        if name.startswith("position("):
            value = SIZES.index(value) if value in SIZES else np.nan
        if name.startswith("microseconds("):
            value = np.nan if pd.isna(value) else value.value / 1000
        total += float(weight) * float(value)
    return total


def holds(value, relation, operand, or_missing):
    if relation == "is":
        return pd.isna(value) == (operand == "missing")
    if pd.isna(value):
        return bool(or_missing)
    if relation in CUTS and operand in SIZES:
        return CUTS[relation](SIZES.index(value), SIZES.index(operand))
    if relation in CUTS:
        threshold = type(value)(operand) if isinstance(value, pd.Timestamp | pd.Timedelta) else float(operand)
        return CUTS[relation](value, threshold)
    return (str(value) in operand.strip("{}").split(", ")) != (relation == "not in")


def follow(text, rows):
    """For each row, the outcomes of all the rules that it meets."""
    rules = [match.groups() for match in map(RULE.fullmatch, text.splitlines()) if match]
    for row in rows.to_dict("records"):
        outcomes, open_depth = [], 0
        for indent, subject, *condition, outcome in rules:
            if (depth := len(indent) // 4) <= open_depth:
                is_met = holds(look_up(subject, row), *condition)
                open_depth = depth + (is_met and not outcome)
                outcomes += [outcome] * bool(is_met and outcome)
        yield outcomes


def as_printed(prediction):
    texts = [str(each).removesuffix(".0") for each in np.atleast_1d(prediction)]
    return texts[0] if len(texts) == 1 else f"[{', '.join(texts)}]"


@pytest.mark.parametrize("kind", KINDS)
def test_each_row_meets_one_rule_which_predicts_as_the_model(kind):
    model, index, rows = fitted(kind)
    tree = model if index is None else model.estimators_[index]
    expected = [[as_printed(prediction)] for prediction in tree.predict(rows)]
    if kind == "c45":  # a row that lacks a value meets no rule, and the last line says why
        expected = [
            each if at_leaf else []
            for each, at_leaf in zip(expected, tree.tree_.left[tree.apply(rows)] < 0, strict=True)
        ]
        assert "every branch" in ff.export_text(model).splitlines()[-1]
    assert tree.get_depth() > 2
    assert ("*" in ff.export_text(model)) == ("oblique" in kind)
    assert list(follow(ff.export_text(model, tree_index=index, show_missing=True), rows)) == expected


@pytest.mark.parametrize("seed", range(8))
def test_rules_agree_with_random_trees_of_every_two_way_split(seed):
    model, rows = random_tree(seed)
    assert list(follow(ff.export_text(model), rows)) == [[as_printed(leaf)] for leaf in model.predict(rows)]


@pytest.mark.parametrize(
    "x",
    [
        1_700_000_000 + np.arange(20),
        1 + np.arange(20) * 2.0**-52,
        (1 + np.arange(20) * 2.0**-23).astype(np.float32),
        np.arange(20) * 1e-300,
        np.datetime64("2024-02-29T23:59:59.999990") + np.arange(20),
        np.arange(20).astype("timedelta64[ns]"),
    ],
)
@pytest.mark.parametrize("first", [10, 11])
def test_thresholds_part_neighbouring_values(x, first):
    rows, y = pd.DataFrame({"x": x}), np.arange(20) >= first
    text = ff.export_text(ff.DecisionTreeClassifier().fit(rows, y))
    assert list(follow(text, rows)) == [[str(label)] for label in y]


@pytest.mark.parametrize("oblique", [False, True])
def test_an_ordered_column_is_cut_at_its_levels(oblique):
    model, rows = ordered_model(oblique)
    text = ff.export_text(model)
    assert ("* position(size)" if oblique else "if size <= S") in text
    assert list(follow(text, rows)) == [[as_printed(leaf)] for leaf in model.predict(rows)]
    assert oblique or '" <= S ' in ff.export_graphviz(model)


def test_a_cut_prints_as_the_shortest_number_that_parts_the_same_floats():
    model = ff.DecisionTreeRegressor().fit([[0], [1]], [0, 1])
    ends = np.random.default_rng(0).integers(-999, 999, (300, 2)) / 10
    relations = set()
    for cut in [*(ends / 2).sum(axis=1).tolist(), 0.0, -5e-324, 1e23, sys.float_info.max]:
        with_tree(model, left=[1, -1, -1], feature=[0, -2, -2], threshold=[cut, 0, 0])
        text, following = ff.export_text(model), math.nextafter(cut, math.inf)
        assert list(follow(text, pd.DataFrame({"x0": [cut, following]}))) == [["1"], ["2"]]
        _, _, relation, number, *_ = text.split()
        assert len(number) <= min(len(repr(x)) for x in (cut, following) if math.isfinite(x))
        relations.add(relation)
    assert relations == {"<", "<="}


def test_the_short_cut_is_the_same_in_every_form(tmp_path):
    model = ff.DecisionTreeClassifier().fit([[1.9], [3.3]], [0, 1])
    ff.save(model, tmp_path / "tree.csv")
    assert pd.read_csv(tmp_path / "tree.csv")["branch"][1].startswith("x0 < 2.6")
    assert "if x0 >= 2.6" in ff.export_text(model) and "if x0 < 2.6" in ff.export_text(model, digits=3)
    assert "if x0 <= 3" in ff.export_text(model, digits=1)
    assert '" < 2.6 ' in ff.export_graphviz(model)
    assert any(text.get_text().startswith("≥ 2.6") for text in ff.plot_tree(model, ax=Figure().subplots()).texts)


def test_a_cut_of_dates_is_as_short():
    rows = pd.DataFrame({"day": pd.to_datetime(["2021-01-01T23:59:59.999999", "2021-01-02T00:00:00.000000"])})
    model, midnight = ff.DecisionTreeRegressor().fit(rows, [0, 1]), rows["day"][1].value / 1000
    with_tree(model, left=[1, -1, -1], feature=[0, -2, -2], threshold=[math.nextafter(midnight, 0), 0, 0])
    assert ff.export_text(model).startswith("if day < 2021-01-02 then 1")
    assert model.predict(rows).tolist() == [1, 2]


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "ID3Classifier", "C45Classifier"])
def test_by_default_only_columns_with_gaps_speak_of_missing_values(name):
    X = pd.DataFrame({"whole": list("aaaaaaaabbbbbbbb"), "gappy": [*"cccddd", None, None] * 2})
    y = [0, 0, 0, 1, 1, 1, 1, 1] + [2] * 8
    model = getattr(ff, name)().fit(X, y)
    lines, all_lines = (ff.export_text(model, show_missing=shown).splitlines() for shown in (None, True))
    if name == "C45Classifier":
        assert "every branch" in lines[-1]
    else:
        assert {line.split("if ")[1].split()[0] for line in lines if "missing" in line} == {"gappy"}
        assert {line.split("if ")[1].split()[0] for line in all_lines if "missing" in line} == {"gappy", "whole"}
    model.fit(X.fillna("d"), y)
    assert (
        ff.export_text(model) == ff.export_text(model, show_missing=False) != ff.export_text(model, show_missing=True)
    )
    assert "missing" not in ff.export_graphviz(model)


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, pd.DataFrame])
@pytest.mark.parametrize("model", [ff.DecisionTreeClassifier(), ff.ExtraTreesClassifier(3)], ids=["tree", "forest"])
def test_the_same_holds_for_tables_of_plain_numbers(model, form):
    X = np.c_[np.repeat([0, 1], 8), [0, 0, 0, 1, 1, 1, np.nan, np.nan] * 2]
    lines = ff.export_text(model.fit(form(X), [0, 0, 0, 1, 1, 1, 1, 1] + [2] * 8)).splitlines()
    assert {line.split("if ")[1].split()[0] for line in lines if "missing" in line} == {"x1"}


def test_the_wording():
    model = ff.DecisionTreeClassifier().fit([[1 / 3], [1], [1], [1], [np.nan]], [0, 1, 1, 0, 2], [1, 1, 1, 1, 2.5])
    assert ff.export_text(model, feature_names=["age"], class_names=list("ABC"), digits=2).splitlines() == [
        "if age is present:",
        "|   if age <= 0.67 then A (1 row, 100%)",
        "|   if age > 0.67 then B (3 rows, 66.7%)",
        "if age is missing then C (1 row, weight 2.5, 100%)",
    ]
    assert ff.export_text(model, max_depth=0) == "always 2 (5 rows, weight 6.5, 38.5%) ... 4 more nodes\n"
    assert ff.export_text(model, max_depth=1).splitlines()[0].endswith("(4 rows, 50%) ... 2 more nodes")


@pytest.mark.parametrize("kind", ["id3", "c45", "cart"])
def test_without_missing_values_there_is_a_line_a_branch(kind):
    model = fitted(kind)[0]
    text = ff.export_text(model, show_missing=False)
    assert "or missing" not in text
    assert (text.count("\n"), text.count(" then ")) == (model.tree_.node_count - 1, model.get_n_leaves())


def test_a_forest_gives_all_its_trees_or_one():
    forest = fitted("extra trees")[0]
    first, last = map(ff.export_text, forest.estimators_)
    assert ff.export_text(forest) == f"tree 0\n{first}\ntree 1\n{last}"
    assert ff.export_text(forest, tree_index=-1) == last != first


def test_names_stay_as_they_are_and_on_one_line():
    text = ff.export_text(odd_model())
    assert all(f"then {name} (" in text for name in ODD_NAMES)
    model = ff.DecisionTreeClassifier().fit(pd.DataFrame({"a\nb\x1b": [0, 1]}), ["\ud800", ""])
    assert ff.export_text(model, show_missing=False).splitlines() == [
        r"if a\nb\x1b <= 0.5 then \ud800 (1 row, 100%)",
        r'if a\nb\x1b > 0.5 then "" (1 row, 100%)',
    ]


def test_levels_that_could_be_misread_are_quoted():
    X = [[9, "missing"], ["9", "a, b"], [9, ""], ["9", "plain"]]
    text = ff.export_text(ff.ID3Classifier().fit([row[:1] for row in X], [0, 1, 0, 1]))
    text += ff.export_text(ff.ID3Classifier().fit([row[1:] for row in X], range(4)))
    assert re.findall("= (.*) then", text) == ["9", '"9"', '""', '"a, b"', '"missing"', "plain"]


def test_depth_is_no_limit():
    lines = ff.export_text(chain(5000), show_missing=True).splitlines()
    assert len(lines) == 10_000 and max(map(len, lines)) < 250
    assert lines[-1].endswith("[depth 5000] if x0 > 4999 or missing then 10000 (1 row)")


@pytest.mark.parametrize("export", ["export_text", "export_graphviz", "plot_tree"])
@pytest.mark.parametrize(
    ("kind", "options", "error", "message"),
    [
        ("extra trees", {"tree_index": 2}, ValueError, "tree_index must be from -2 to 1"),
        ("extra trees", {"tree_index": 0.0}, TypeError, "tree_index"),
        ("cart", {"tree_index": 1}, ValueError, "tree_index"),
        ("cart", {"max_depth": -1}, ValueError, "max_depth"),
        ("cart", {"digits": 0}, ValueError, "digits"),
        ("cart", {"feature_names": ["a"]}, ValueError, "feature_names needs 8 names"),
        ("cart", {"class_names": "abc"}, TypeError, "class_names"),
        ("two outputs", {"class_names": ["a", "b"]}, TypeError, "class_names"),
        ("regressor", {"class_names": ["a"]}, ValueError, "for classifiers"),
    ],
)
def test_wrong_options_are_named(export, kind, options, error, message):
    with pytest.raises(error, match=message):
        getattr(ff, export)(fitted(kind)[0], **options)


def test_the_model_must_be_a_fitted_estimator():
    with pytest.raises(NotFittedError):
        ff.export_text(ff.RandomForestClassifier())
    with pytest.raises(TypeError, match="estimator, not Tree"):
        ff.export_text(fitted("cart")[0].tree_)
