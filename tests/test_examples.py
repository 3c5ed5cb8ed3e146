"""Every script in examples/ runs, in a temporary folder."""

import runpy
import sys
from pathlib import Path

import pytest
from matplotlib import pyplot

EXAMPLES = Path(__file__).parents[1] / "examples"
PRINTS = {
    "anomalies.py": ": country = Atlantis (-",
    "experiments.py": "noise 0, noise 1",
    "from_csv.py": "The loaded forest predicts the same: True",
    "iris.py": "then setosa (35 rows, 100%)",
    "pruning.py": "after: cost complexity",
    "serve.py": '{"predictions": ["cherry"]}',
    "watermelon.py": "if 纹理 = 模糊 then 否 (3 rows, 100%)",
}
WRITES = {
    "from_csv.py": {"edu_exp.fastforest"},
    "iris.py": {"iris_tree.png", "iris_tree.dot", "iris_regions.png"},
    "watermelon.py": {"watermelon.png"},
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run_script(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    yield run_script
    pyplot.close("all")


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_the_example_runs(name, run, tmp_path):
    before = set(EXAMPLES.rglob("*"))
    output = run(name)
    assert output and PRINTS.get(name, "") in output
    assert {path.name for path in tmp_path.iterdir()} >= WRITES.get(name, set())
    assert set(EXAMPLES.rglob("*")) == before


def test_a_table_of_ones_own(run, tmp_path, capsys):
    (tmp_path / "own.csv").write_text((EXAMPLES / "data" / "watermelon.csv").read_text("utf-8"), "gbk")
    assert "RMSE" in run("from_csv.py", "own.csv", "编号", "--regression", "--encoding", "gbk")
    for arguments, message in [([], "as a CSV table in utf-8"), (["价格", "--encoding", "gbk"], "好瓜")]:
        with pytest.raises(SystemExit):
            run("from_csv.py", "own.csv", *arguments)
        assert message in capsys.readouterr().err


EDUCATION = (EXAMPLES / "data" / "edu_exp.csv").read_text("utf-8")
HEADER, BODY = EDUCATION.split("\n", 1)


@pytest.mark.parametrize(
    "text",
    [
        EDUCATION.replace(",", ";"),
        EDUCATION.replace(",", "\t"),
        EDUCATION.replace(",", ", "),
        EDUCATION.replace("\n", ",\n"),
        f"{HEADER}\n,,\n{BODY},,\n",
        "".join(f"{number or ''},{line}\n" for number, line in enumerate(EDUCATION.splitlines())),
    ],
    ids=["semicolons", "tabs", "spaces", "a blank column", "blank rows", "an index"],
)
def test_a_table_as_a_spreadsheet_saves_it_gives_the_same_report(text, run, tmp_path):
    (tmp_path / "edu_exp.csv").write_text(text, "utf-8")
    assert run("from_csv.py", "edu_exp.csv") == run("from_csv.py")


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (EDUCATION, ["other.csv"], "cannot read other.csv"),
        (EDUCATION, ["own.csv", "lable"], "no column 'lable', but ['edu', 'exp', 'label']"),
        ("", ["own.csv"], "cannot read own.csv"),
        (HEADER, ["own.csv"], "rows below it"),
        (f"Staff,,\n{EDUCATION}", ["own.csv"], "a first line that names each"),
        (f"{HEADER}\nyears,months,\n{BODY}", ["own.csv"], "row 1 has no 'label'"),
        (f"{HEADER},verdict\n{BODY}", ["own.csv"], "row 1 has no 'verdict'"),
        (f"{HEADER}\nabout 3,70,1\n{BODY}", ["own.csv"], "about 3"),
        ("city,label\nlima.,1\n" + "Lima,1\nOslo,0\n" * 10, ["own.csv"], "'lima.' in row 1"),
        (EDUCATION.replace(",1\n", ",0.5\n"), ["own.csv"], "use a regressor"),
    ],
    ids=["path", "column", "empty", "no rows", "title", "units", "no labels", "stray text", "spelling", "fractions"],
)
def test_a_mistake_gets_one_line(text, arguments, message, run, tmp_path, capsys):
    (tmp_path / "own.csv").write_text(text, "utf-8")
    with pytest.raises(SystemExit, match="2"):
        run("from_csv.py", *arguments)
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
