import csv
import io
import re

import numpy as np
import pandas as pd
import pytest

import fastforest as ff
from tests.saved_models import TREES, answers, fitted, kept, rows

NAMES = ["=1+1", "+a", "-b", "@c", "\t=d", " =e", "'f", "f", "F", "1-2", "007", "TRUE", "Mar 1", 'a;="b",\nc', "", "é"]


def read_cells(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.fixture
def resaved(tmp_path):
    def write_and_load(cells, *, above="", encoding="utf-8", **dialect):
        csv.writer(text := io.StringIO(), **dialect).writerows(cells)
        (tmp_path / "again.csv").write_bytes((above + text.getvalue()).encode(encoding, "replace"))
        return ff.load(tmp_path / "again.csv")

    return write_and_load


def like_a_spreadsheet(cell, digits=15, point="."):
    """Numbers lose digits, truth values and dates are respelled, and a leading apostrophe is taken as a mark."""
    assert not re.match(r"\s*([=+@]|-\D)", cell), "this would run as a formula"
    if re.fullmatch(r"-?[\d.]+(e[+-]\d+)?", cell):
        return f"{float(cell):.{digits}G}".replace(".", point)
    if re.fullmatch(r"\d+-\d+|Mar \d|true|false", cell, re.I):
        return "converted"
    return cell.removeprefix("'")


def edited(name, node, /, **changes):
    cells = read_cells(kept(name, ".csv"))
    for heading, text in changes.items():
        cells[node + 1][cells[0].index(heading.replace("_", " "))] = text
    return cells


def assert_same_tree(model, name):
    np.testing.assert_equal(model.tree_.arrays(), ff.load(kept(name, ".csv")).tree_.arrays())


@pytest.mark.parametrize("name", TREES)
def test_a_table_has_a_row_a_node_and_gives_the_same_answers(name, tmp_path):
    model, path = fitted(name), tmp_path / "tree.CSV"
    ff.save(model, path)
    table, loaded = pd.read_csv(path), ff.load(path)
    assert table["node"].tolist() == list(range(model.tree_.node_count))
    assert table["samples"].tolist() == model.tree_.n_samples.tolist()
    assert answers(loaded, name) == answers(model, name)
    assert (type(loaded), loaded.get_params(), loaded.schema_) == (type(model), model.get_params(), model.schema_)
    assert np.array_equal(loaded.feature_importances_, model.feature_importances_)


def test_a_table_reads_in_the_users_words(tmp_path):
    X = pd.DataFrame({"sky": ["sun", "sun", "rain", "rain"], "wind": [1.0, 2.0, 1.0, 2.0]})
    ff.save(ff.DecisionTreeClassifier(max_depth=1).fit(X, ["go", "go", "stay", "stay"]), tmp_path / "tree.csv")
    table = pd.read_csv(tmp_path / "tree.csv")
    assert (table["feature"][0], table["split"][0], table["share: go"][0]) == ("sky", "levels", 0.5)
    rules = dict(zip(table["branch"][1:].str.removesuffix(" or missing"), table["prediction"][1:], strict=True))
    assert rules == {"sky = sun": "go", "sky = rain": "stay"}


def test_a_forest_is_refused_and_its_member_is_not(tmp_path):
    forest, X = fitted("forest"), rows("forest")
    with pytest.raises(ValueError, match=r"single tree.*forest\[0\]"):
        ff.save(forest, tmp_path / "tree.csv")
    ff.save(forest[1], tmp_path / "tree.csv")
    assert np.array_equal(ff.load(tmp_path / "tree.csv").predict_proba(X), forest[1].predict_proba(X))


def test_weighted_leaves_keep_their_bits(tmp_path):
    random = np.random.default_rng(0)
    X, y, weights = random.normal(size=(2000, 3)), random.integers(0, 3, 2000), random.lognormal(size=2000)
    model = ff.DecisionTreeClassifier(max_depth=12).fit(X, y, weights)
    ff.save(model, tmp_path / "tree.csv")
    assert np.array_equal(ff.load(tmp_path / "tree.csv").predict_proba(X), model.predict_proba(X))


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("names", [NAMES, NAMES[:7] + NAMES[9:14]], ids=["alike", "distinct"])
@pytest.mark.parametrize("role", ["column", "level", "branch"])
def test_any_name_stays_text(role, names, tmp_path, resaved):
    X = pd.DataFrame(np.eye(len(names)), columns=names) if role == "column" else pd.DataFrame({"-x": names})
    model = ff.ID3Classifier() if role == "branch" else ff.DecisionTreeClassifier()
    ff.save(model.fit(X, names), tmp_path / "tree.csv")
    cells = [list(map(like_a_spreadsheet, row)) for row in read_cells(tmp_path / "tree.csv")]
    assert resaved(cells).predict(X).tolist() == names


def test_long_lists_go_on_in_further_columns(tmp_path, resaved):
    X, y = pd.DataFrame({"id": [f"={number:040}" for number in range(2000)]}), np.arange(2000) % 2
    ff.save(ff.DecisionTreeClassifier(categorical_features=[0]).fit(X, y), tmp_path / "tree.csv")
    cells = [[like_a_spreadsheet(cell[:32_767]) for cell in row] for row in read_cells(tmp_path / "tree.csv")]
    assert {"left levels 2", "model 2"} < set(cells[0])
    assert np.array_equal(resaved(cells).predict(X), y)


@pytest.mark.parametrize("name", TREES)
def test_a_table_that_was_saved_again_loads_the_same(name, resaved, tmp_path):
    cells = read_cells(kept(name, ".csv"))
    for digits, point, delimiter in ((15, ".", ","), (6, ",", ";"), (9, ",", "\t"), (9, ",", ",")):
        changed = [[like_a_spreadsheet(cell, digits, point) for cell in row] for row in cells]
        assert_same_tree(resaved(changed, delimiter=delimiter, lineterminator="\r"), name)
    shuffled = [["my notes", *map(str.upper, cells[0][::-1]), ""], [], *(["", *row[::-1], ""] for row in cells[:0:-1])]
    assert_same_tree(resaved([*shuffled, [""] * 5], above="My tree\n\n"), name)
    pd.read_csv(kept(name, ".csv")).to_csv(tmp_path / "pandas.csv")
    assert_same_tree(ff.load(tmp_path / "pandas.csv"), name)


def test_a_number_is_edited_on_purpose_or_not_at_all(resaved):
    with pytest.raises(ValueError, match="line 2, threshold is 0.25, but was saved as .* 'exact'"):
        resaved(edited("c45", 0, threshold="0.25"))
    assert resaved(edited("c45", 0, threshold="0.25", exact="")).tree_.threshold[0] == 0.25


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"feature": "width"}, "line 2, the model has no feature 'width'"),
        ({"feature": "色泽"}, "does not suit its feature"),
        ({"threshold": "#####"}, "threshold is '#####', which is not a plain number"),
        ({"threshold": "1,234", "exact": ""}, "not a plain number"),
        ({"prediction": "none"}, "the highest share"),
        ({"missing": ""}, "not left or right"),
        ({"split": ""}, "split is ''"),
        ({"left": "0"}, "children must follow their parent"),
        ({"node": "1"}, "node 1 appears again, after line 2"),
        ({"model": ""}, "no row has the model's description"),
        ({"model": '{"version": 1, "no'}, "under 'model' is empty, cut short or changed"),
        ({"model": '{"version": 99}'}, "newer"),
        ({"split": "levels", "feature": "色泽", "left_levels": '["007"]', "right_levels": "[]"}, "each level must"),
    ],
)
def test_a_wrong_cell_is_named(changes, message, resaved):
    cut = {"split": "cut", "feature": "length", "threshold": "0", "exact": ""}
    with pytest.raises(ValueError, match=message):
        resaved(edited("gini_tree", 0, **cut | changes))


def test_a_wrong_table_is_named(resaved):
    cells = read_cells(kept("gini_tree", ".csv"))
    for wrong, options, message in [
        (cells[:-1], {}, "is cut short.*lacks node"),
        ([*cells[:-1], cells[-1][:-2]], {}, "the row is cut short"),
        ([row[:-2] + row[-1:] for row in cells], {}, "no column 'exact'"),
        ([row[1:] for row in cells], {}, "no column 'node'"),
        ([row + row[:1] for row in cells], {}, "more than one column 'node'"),
        (edited("gini_tree", 1, parent="2"), {}, "line 3, parent is 2"),
        (cells, {"encoding": "gbk"}, "CSV UTF-8"),
        (cells, {"encoding": "utf-16"}, "CSV UTF-8"),
        (cells, {"encoding": "cp1252"}, "no column 'share: 高'"),
        ([["a", "b"], [1, 2]], {}, "not a node table"),
        ([], {}, "not a node table"),
    ]:
        with pytest.raises(ValueError, match=message):
            resaved(wrong, **options)
